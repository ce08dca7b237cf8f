"""A workspace for a trial: a repository of its own, with one commit, outside the project."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import asdict, replace

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import timestamp

from . import _administration as administration
from ._archives import archived_paths, lay_archive
from ._capture import ArtifactWriter, draft_artifact
from ._checkout import STATE_FOLDER, project_path
from ._deltas import SYMLINK, Delta, Entry, describe
from ._files import changed_names, remove_tree
from ._git import without_git_location
from ._globs import Globs
from ._hideout import make_hideout, remove_hideout
from ._objects import listed, transplant
from ._patches import Redact
from ._rebuild import Rebuilder
from ._records import WORKSPACE_VERSION, FileChange, WorkspaceFile
from ._sealed_store import SealedStore
from ._snapshots import Snapshotter, TreeSnapshot
from ._workspace import Capture, Difference, Snapshot, WorkspaceRequest, first_record

# Shells and package managers leave the way back to the project in these.
_TRAILS = ("OLDPWD", "INIT_CWD")
_LARGEST_READ = 2**24


class Edit(NamedTuple):
    """One path before and after the agent. None is a file that is not there."""

    change: FileChange
    old: bytes | None
    new: bytes | None


class SealedWorkspace:
    """After `capture`: `rewind`, or else `start_over`, preparation and `replay`; `lay_hidden`."""

    _top: Path
    _store: SealedStore
    _snapshots: Snapshotter
    _pristine: TreeSnapshot | None
    _rebuilder: Rebuilder
    _deltas: list[Delta]

    def __init__(self, root: Path, request: WorkspaceRequest) -> None:
        assert request.seal is not None
        self._root = root
        self._request = request
        self._seal = request.seal
        self._id = f"ws-{request.run_id}"
        self._scratch = administration.scratch_folder(root, self._id)
        self.path = self._scratch
        self.warnings: list[str] = []
        self.hidden_paths: frozenset[str] = frozenset()
        """From the project root."""
        self.record = replace(
            first_record(request, self._id, ""), source_revision=self._seal.base.commit
        )

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        kept = {k: v for k, v in without_git_location(inherited).items() if k not in _TRAILS}
        return {
            # Through a hard link, an edit in `.venv/` would reach uv's cache and every later trial.
            "UV_LINK_MODE": "copy",
            **kept,
            "GIT_CEILING_DIRECTORIES": str(self._top.parent),
            "TMPDIR": str(self._top.parent / "tmp"),
        }

    async def create(self) -> None:
        try:
            await self._create()
        except OSError as error:
            raise AriadneError(
                "WORKSPACE_CREATION_FAILED",
                f"The sealed workspace could not be made: {printable(str(error))}",
                exit_code=ExitCode.WORKSPACE,
            ) from error

    async def _create(self) -> None:
        seal = self._seal
        await trio.to_thread.run_sync(self._claim)
        store = self._store = SealedStore(seal, self._scratch, self._top)
        await store.create()
        await store.check_out()
        forbidden = Globs(self._request.forbidden)
        self._snapshots = Snapshotter(store.git, self._scratch / "index", seal.prefix, forbidden)
        self._pristine = await self._snapshots.start_fresh(store.index, store.tree)
        if included := await trio.to_thread.run_sync(self._furnish):
            self._snapshots.set_aside(included)
            self._pristine = None
        if empty := seal.base.empty_submodules:
            self.warnings.append(
                f"Submodules that your checkout has not initialised are empty: {listed(empty)}."
            )
        self.record = replace(self.record, state="running", workspace_path=str(self._top))

    def _claim(self) -> None:
        administration.claim(self._root, self._id)
        self._top = make_hideout(self._root, self._scratch) / "workspace"
        self._top.mkdir()
        self.path = self._top / self._seal.prefix
        if hidden := self._seal.hidden:
            self.hidden_paths = frozenset(archived_paths(self._seal.file(hidden)))

    def _furnish(self) -> list[str]:
        self.path.mkdir(parents=True, exist_ok=True)
        name = self._seal.included
        return lay_archive(self._seal.file(name), self._top, overwrite=False) if name else []

    async def baseline(self, *, prepared: bool) -> Snapshot:
        if prepared:
            # Also what is ignored, which an edit to `.gitignore` must not bring into the change.
            ignored = await self._snapshots.git.fields(
                "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
            )
            self._snapshots.set_aside([*ignored, *await self._snapshots.new_folders()])
        before = self._pristine if self._pristine and not prepared else await self._snapshots.take()
        self._rebuilder = await trio.to_thread.run_sync(
            Rebuilder, self._store, self._top, before.tree
        )
        return before

    async def snapshot(self) -> Snapshot:
        # An agent that removes its workspace has deleted every file: that is its result.
        if self._top.is_symlink() or not self._top.is_dir():
            await trio.to_thread.run_sync(self._empty)
        return await self._snapshots.take()

    def _empty(self) -> None:
        remove_tree(self._top)
        self._top.mkdir(parents=True)
        (self._top.parent / "tmp").mkdir(exist_ok=True)

    async def compare(self, before: Snapshot, after: Snapshot) -> Difference:
        return await self._snapshots.compare(before, after)

    async def capture(
        self, before: Snapshot, after: Snapshot, artifacts: Path, redact: Redact
    ) -> Capture:
        assert isinstance(before, TreeSnapshot) and isinstance(after, TreeSnapshot)
        start = self._store.tree
        writer = ArtifactWriter(self._snapshots, self._root, artifacts, redact)
        kept, omitted = await writer.sort(before.tree, after.tree)
        self._deltas = await self._snapshots.deltas(before.tree, after.tree)
        result = await self._transplant(before.tree, kept) if omitted else after.tree
        tree = result if before.tree == start else await self._transplant(start, kept)
        captured = _paths(kept)
        left_out = _paths(self._deltas) - captured
        await trio.to_thread.run_sync(self._rebuilder.note_result, result, captured, left_out)
        if paths := changed_names(before.set_aside, after.set_aside):
            self.warnings.append(
                f"The result leaves out changes to {self._listed(paths)}: it never holds what "
                f"preparation made, copies from .worktreeinclude, {STATE_FOLDER}/ "
                "or unreadable files."
            )
        draft = draft_artifact(changed=tree != start, omitted=omitted)
        draft = replace(
            draft,
            source_revision=self._seal.base.commit,
            applicable=False,
            ineligible_reason=draft.ineligible_reason or "A trial leaves a patch, but no commit.",
        )
        await writer.write_patch(start, tree)
        return await writer.write_result(start, tree, draft)

    async def _transplant(self, tree: str, deltas: list[Delta]) -> str:
        tree, mixed = await trio.to_thread.run_sync(transplant, self._store.checkout, tree, deltas)
        if mixed:
            self.warnings.append(
                f"Preparation and the agent edited the same lines of {self._listed(mixed)}, "
                "so the result holds both edits."
            )
        return tree

    def _listed(self, paths: list[str]) -> str:
        return listed([project_path(path, self._seal.prefix) for path in paths])

    def edits(self, watches: Callable[[str], bool]) -> list[Edit]:
        """What the agent did to the watched paths, and the ignored ones it made. This blocks."""
        prefix = self._seal.prefix

        def wanted(path: str) -> bool:
            return watches(project_path(path, prefix))

        edits = []
        for delta in (each for each in _without_renames(self._deltas) if wanted(each.paths[0])):
            old, new = self._store.content(delta.old), self._store.content(delta.new)
            if delta.new and delta.new.mode == SYMLINK:
                new = self._read(delta.new.path) or new
            edits.append(Edit(describe(delta, prefix), old, new))
        for path in filter(wanted, self._rebuilder.new_ignored_files()):
            change = describe(Delta(None, Entry(path, 0o100644, "")), prefix)
            change = replace(change, change_type="ignored", new=None)
            edits.append(Edit(change, None, self._read(path)))
        return edits

    def _read(self, path: str) -> bytes:
        """What a program would find there, through any link."""
        with suppress(OSError):
            if (self._top / path).is_file():
                with (self._top / path).open("rb") as file:
                    return file.read(_LARGEST_READ)
        return b""

    async def rewind(self, *, has_services: bool) -> bool:
        """Undo all that the agent did and the result does not hold.

        False, with nothing done, if only a new preparation can: the agent changed what the first
        one made, or there is no telling its files from those of a process that is still running.
        """
        return await self._rebuilder.rewind(has_services=has_services)

    async def start_over(self) -> None:
        """The workspace as `create` left it, at the same path: environments hold absolute ones."""
        await trio.to_thread.run_sync(self._empty)
        await self._store.check_out()
        await trio.to_thread.run_sync(self._furnish)

    async def replay(self) -> None:
        """Make the captured change again, after `start_over` and preparation."""
        rebuilder = self._rebuilder
        deltas = await self._snapshots.deltas(rebuilder.prepared_tree, rebuilder.result_tree)
        await rebuilder.rewrite(_paths(deltas))

    async def lay_hidden(self) -> None:
        """The hidden files, over whatever is at their paths."""

        def lay() -> None:
            with suppress(FileExistsError):
                self.path.mkdir(parents=True)
            if name := self._seal.hidden:
                lay_archive(self._seal.file(name), self._top, self._seal.prefix, overwrite=True)

        await trio.to_thread.run_sync(lay)

    async def close(self, *, passed: bool) -> None:
        """Only `always` retains it, and then in the project, where later trials do not look."""
        try:
            await trio.to_thread.run_sync(self._close, abandon_on_cancel=True)
        except OSError as error:
            problem = printable(str(error))
            self.record = replace(self.record, state="failed", cleanup_error=problem)
            self.warnings.append(f"The sealed workspace could not be cleaned up ({problem}).")

    def _close(self) -> None:
        if self._request.retention == "always" and self.record.state == "running":
            self._retain()
        else:
            self.record = replace(self.record, state="removed", cleanup_at=timestamp())
        remove_hideout(self._scratch)
        administration.release(self._root, self._id)

    def _retain(self) -> None:
        folder = f"{administration.WORKTREES}/{self._id}"
        (self._root / folder).mkdir(parents=True)
        # A socket or a pipe cannot be copied to another disk, and is no loss.
        with suppress(shutil.Error):
            shutil.move(self._top, self._root / folder / "checkout")
        self.record = replace(
            self.record,
            state="retained",
            retention_reason="Retention is set to always.",
            workspace_path=f"{folder}/checkout",
            metadata_path=f"{folder}/workspace.json",
        )
        stored = WorkspaceFile(
            **asdict(self.record),
            schema_version=WORKSPACE_VERSION,
            run_id=self._request.run_id,
            task_id=self._request.task_id,
            created_at=timestamp(),
        )
        administration.save_workspace(self._root, stored)


def _paths(deltas: Iterable[Delta]) -> set[str]:
    return {path for delta in deltas for path in delta.paths}


def _without_renames(deltas: Iterable[Delta]) -> Iterable[Delta]:
    for delta in deltas:
        if len(delta.paths) == 2:
            yield from (Delta(delta.old, None), Delta(None, delta.new))
        else:
            yield delta
