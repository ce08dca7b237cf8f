"""Turns the difference between two snapshots into an attempt's artifacts."""

import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.documents import encode_record, printable

from .archives import write_archive
from .checkout import shown_path
from .deltas import Delta, TreeEntry, describe
from .files import FileReader, sync_path
from .overlap import compute, together
from .patches import (
    Redact,
    ShownDiff,
    joined,
    omission_reason,
    preview,
    shown_diffs,
    write_patch,
    write_private,
)
from .records import CHANGE_ARTIFACT_VERSION, ChangeArtifact, FileChange, FileDiff, Omission
from .snapshots import Snapshotter
from .workspace import Capture

_PATCH = "changes.patch"
_LEFT_OUT = "left-out.tar"
_LEFT_OUT_BYTES = 4 * 2**20
# Past this, a file's diff is still in the whole diff, but has no file of its own.
_FILE_DIFFS_LIMIT = 2000


class ArtifactWriter:
    """Writes one attempt's diffs into `folder`, and names them relative to `root`."""

    def __init__(self, snapshots: Snapshotter, root: Path, folder: Path, redact: Redact) -> None:
        self._snapshots = snapshots
        self._root = root
        self._folder = root / folder
        self._folder.mkdir(parents=True, exist_ok=True)
        self._redact = redact

    async def sort(self, old: str, new: str) -> tuple[list[Delta], list[Omission]]:
        """The changes that a result may hold, and those that it may not."""
        deltas = await self._snapshots.deltas(old, new)
        reasons = await self._reasons(deltas)
        prefix = self._snapshots.prefix
        pairs = list(zip(deltas, reasons, strict=True))
        omitted = [
            Omission(path=shown_path(delta.paths[-1], prefix), reason=reason)
            for delta, reason in pairs
            if reason
        ]
        return [delta for delta, reason in pairs if not reason], omitted

    async def write_diff(self, old: str, new: str, scratch: Path) -> Capture:
        """Only the diff to show, for a workspace that has no result."""
        if old == new:
            return Capture(None, None)
        hidden = [
            bool(each) for each in await self._reasons(await self._snapshots.deltas(old, new))
        ]
        patch = scratch / "patch"
        await write_patch(self._snapshots.git, old, new, patch, binary=False)

        def write() -> str:
            diffs = shown_diffs(patch, hidden, self._redact)
            return self._write("repository.diff", joined(diffs, hidden))

        return Capture(await trio.to_thread.run_sync(write), None)

    async def write_result(
        self,
        old: str,
        new: str,
        draft: ChangeArtifact,
        store: Callable[[], Awaitable[tuple[str, str]]] | None = None,
    ) -> Capture:
        """The exact patch, its shown forms, and last the manifest: `draft` completed with them.

        `store` runs meanwhile if the trees differ, and gives the result's commit and its ref.
        """
        deltas = await self._snapshots.deltas(old, new)
        diff, stored = None, dict[str, str]()

        async def write_diffs() -> None:
            nonlocal diff, draft
            await write_patch(self._snapshots.git, old, new, self._folder / _PATCH, binary=True)
            if deltas:
                diff, draft = await trio.to_thread.run_sync(self._write_shown, deltas, draft)

        async def commit() -> None:
            if store:
                stored["result_revision"], stored["result_ref"] = await store()

        if old != new:
            await together(commit, write_diffs)
        manifest = self._name(self._folder / "changes.json")
        artifact = replace(draft, **stored, manifest_artifact=manifest)
        await compute(len(deltas), lambda: self._write("changes.json", encode_record(artifact)))
        return Capture(diff, artifact)

    def write_left_out(self, paths: Sequence[str]) -> str | None:
        """An archive of those of these files that may be kept, smallest first. This blocks."""
        snapshots, room, chosen = self._snapshots, _LEFT_OUT_BYTES, []
        reader = FileReader(snapshots.git.cwd)
        sizes = {path: stamp.size for path in paths if (stamp := reader.stamp(path))}
        for path in sorted(sizes, key=sizes.__getitem__):
            added = Delta(None, TreeEntry(path, 0, ""))
            is_readable = os.access(snapshots.git.cwd / path, os.R_OK) and path[-1] != "/"
            if is_readable and not omission_reason(added, snapshots.prefix, snapshots.forbidden):
                room -= sizes[path]
                chosen += [path] if room >= 0 else []
        if not chosen:
            return None
        write_private(self._folder / _LEFT_OUT, b"")
        write_archive(self._folder / _LEFT_OUT, snapshots.git.cwd, chosen)
        return self._name(self._folder / _LEFT_OUT)

    async def _reasons(self, deltas: Sequence[Delta]) -> list[str | None]:
        prefix, forbidden = self._snapshots.prefix, self._snapshots.forbidden
        return await compute(
            len(deltas), lambda: [omission_reason(delta, prefix, forbidden) for delta in deltas]
        )

    def _write_shown(
        self, deltas: list[Delta], draft: ChangeArtifact
    ) -> tuple[str, ChangeArtifact]:
        sync_path(patch := self._folder / _PATCH)
        hidden = [False] * len(deltas)
        diffs = shown_diffs(patch, hidden, self._redact)
        text = joined(diffs, hidden)
        (self._folder / "changes" / "files").mkdir(parents=True, exist_ok=True)
        changes = [describe(delta, self._snapshots.prefix) for delta in deltas]
        changes[:_FILE_DIFFS_LIMIT] = map(self._with_diff, changes[:_FILE_DIFFS_LIMIT], diffs)
        artifact = replace(
            draft,
            changes=tuple(changes),
            patch_artifact=self._name(patch),
            preview_artifact=self._write("changes.preview.diff", preview(text)),
        )
        return self._write("repository.diff", text), artifact

    def _with_diff(self, change: FileChange, shown: ShownDiff | None) -> FileChange:
        if shown is None:
            return change
        diff = FileDiff(
            artifact=self._write(f"changes/files/{change.change_id}.diff", shown.text),
            bytes=len(shown.text),
            sha256=shown.sha256,
            truncated=shown.truncated,
        )
        return replace(change, diff=diff)

    def _write(self, name: str, data: bytes) -> str:
        write_private(self._folder / name, data)
        return self._name(self._folder / name)

    def _name(self, path: Path) -> str:
        return printable(os.path.relpath(path, self._root))


def draft_artifact(
    *, changed: bool, omitted: Sequence[Omission], left_out: str | None = None
) -> ChangeArtifact:
    """An artifact's verdict. `left_out` says what work, other than `omitted`, it cannot hold."""
    reason = left_out
    if omitted:
        reason = "The task changed sensitive or forbidden files, which the result leaves out."
    elif not changed and not left_out:
        reason = "The task changed nothing."
    return ChangeArtifact(
        schema_version=CHANGE_ARTIFACT_VERSION,
        state="incomplete" if left_out else "captured" if changed else "empty",
        changes=(),
        omitted_sensitive=tuple(omitted),
        applicable=reason is None,
        ineligible_reason=reason,
    )
