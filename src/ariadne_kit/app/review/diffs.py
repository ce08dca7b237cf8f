"""A result's diffs: the ones that are safe to show, and the exact patch for export."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

import trio
from msgspec import Struct

from ariadne_kit.documents import printable, write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.promotions import record_action
from ariadne_kit.records.store import Store
from ariadne_kit.repo import ChangeArtifact
from ariadne_kit.text import short_id
from ariadne_kit.views.attempt import AttemptView

from .management import managing, refusal


class FileComparison(Struct, frozen=True):
    path: str
    verdict: Literal["same", "different", "only-first", "only-second"]


def require_artifact(result: AttemptView) -> ChangeArtifact:
    if result.artifact is None:
        raise refusal(
            "CHANGE_ARTIFACT_MISSING",
            f"{result.run_id} has no result. {result.ineligible_reason}",
            f"What it changed is in {result.diff_artifact}." if result.diff_artifact else None,
        )
    return result.artifact


def read_diff(root: Path, result: AttemptView, *, preview: bool = False) -> str:
    """The whole diff or its first 128 KiB, with secrets hidden. Pass it through `text.visible`."""
    artifact = require_artifact(result)
    if artifact.preview_artifact is None:
        return ""
    whole = None if preview else result.diff_artifact
    with _open(root, whole or artifact.preview_artifact) as file:
        return file.read().decode(errors="replace")


def compare_results(first: AttemptView, second: AttemptView) -> list[FileComparison]:
    """How two tries differ, file by file."""
    ours = {change.path: change for change in first.changes if first.artifact}
    theirs = {change.path: change for change in second.changes if second.artifact}

    def compare(path: str) -> FileComparison:
        a, b = ours.get(path), theirs.get(path)
        if a is None or b is None:
            return FileComparison(path, "only-first" if a else "only-second")
        same = (a.new, a.original_path, a.additions) == (b.new, b.original_path, b.additions)
        return FileComparison(path, "same" if same else "different")

    return [compare(path) for path in sorted(ours | theirs)]


def open_patch(root: Path, result: AttemptView) -> BinaryIO:
    """The exact patch, in which nothing is hidden."""
    artifact = require_artifact(result)
    if artifact.patch_artifact is None:
        raise refusal("PATCH_MISSING", f"{result.run_id} has no patch. {result.ineligible_reason}")
    return _open(root, artifact.patch_artifact)


def default_export_path(result: AttemptView) -> str:
    return f".ariadne/exports/{result.task_id}-{short_id(result.run_id)}.patch"


async def export_patch(
    root: Path, result: AttemptView, output: str | None = None, *, force: bool = False
) -> str:
    """Copy the patch to a file in the project, whole or not at all, and return its path."""
    output = output or default_export_path(result)
    target = _export_target(root, output)
    name = printable(target.relative_to(root.resolve()).as_posix())
    with open_patch(root, result) as patch:
        async with managing(root):
            try:
                await trio.to_thread.run_sync(_copy, patch, target, force)
            except FileExistsError:
                raise AriadneError(
                    "EXPORT_TARGET_EXISTS",
                    f"{name} already exists."
                    if target.exists()
                    else f"A file is in the way of {name}.",
                    correction="Choose another path, or add --force to replace the file.",
                ) from None
            record_action(root, "patch-export", run_ids=[result.run_id], output_path=name)
    return name


def _export_target(root: Path, output: str) -> Path:
    target = Store.find(root).inside(output)
    if target.is_dir() or output.endswith("/"):
        raise AriadneError(
            "OUTPUT_PATH_INVALID", "The output path is a folder, not a file.", value=output
        )
    return target


def _copy(patch: BinaryIO, target: Path, force: bool) -> None:
    def chunks() -> Iterator[bytes]:
        while chunk := patch.read(2**20):
            yield chunk
        if not force:
            # Takes the name, or fails if another program has just done so.
            target.touch(exist_ok=False)

    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(target, chunks(), sync=False)


def _open(root: Path, name: str) -> BinaryIO:
    if file := Store(root).open_artifact(name):
        return file
    raise refusal("ARTIFACT_MISSING", f"{name} is no longer among the project's records.")
