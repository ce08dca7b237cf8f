"""A workspace that is a detached worktree, and whose change becomes a result commit."""

import os
from collections.abc import Mapping
from pathlib import Path

import trio
from msgspec.structs import asdict, replace

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import Owner, open_nursery, timestamp

from . import _administration as administration
from ._capture import ArtifactWriter, draft_artifact
from ._checkout import STATE_FOLDER, Checkout, project_path, require_checkout
from ._deltas import GITLINK, Delta
from ._files import changed_names
from ._git import Git, without_git_location
from ._globs import Globs
from ._includes import copy_included
from ._objects import Base, layer, listed, result_ref, store_result, transplant
from ._patches import Redact
from ._records import WORKSPACE_VERSION, WorkspaceFile
from ._shared_state import read_shared_state
from ._snapshots import Snapshotter, TreeSnapshot
from ._submodules import fill_submodules, holds_commit
from ._support import no_commit_error
from ._workspace import Capture, Difference, Snapshot, WorkspaceRequest, first_record


class WorktreeWorkspace:
    _base: Base
    _pristine: TreeSnapshot | None
    _pointer: bytes
    _shared_state: dict[str, object]
    _snapshots: Snapshotter

    def __init__(self, root: Path, request: WorkspaceRequest) -> None:
        self._root = root
        self._request = request
        self._id = f"ws-{request.run_id}"
        self._top = administration.checkout_folder(root, self._id)
        self._source: Checkout | None = None
        self._created_at = timestamp()
        self._holds_unsaved_work = False
        self.path = self._top
        self.warnings: list[str] = []
        folder = f"{administration.WORKTREES}/{self._id}"
        self.record = replace(
            first_record(request, self._id, f"{folder}/checkout"),
            metadata_path=f"{folder}/workspace.json",
        )

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        # Without a ceiling, Git in a worktree that lost its `.git` file finds the user's checkout.
        ceilings = [str(self._top.parent), inherited.get("GIT_CEILING_DIRECTORIES")]
        ceiling = os.pathsep.join(filter(None, ceilings))
        return without_git_location(inherited) | {"GIT_CEILING_DIRECTORIES": ceiling}

    async def create(self) -> None:
        try:
            await self._create()
        except OSError as error:
            raise AriadneError(
                "WORKSPACE_CREATION_FAILED",
                f"The worktree could not be made: {printable(str(error))}",
                exit_code=ExitCode.WORKSPACE,
            ) from error

    async def _create(self) -> None:
        request = self._request
        if request.source is None or request.source.head is None:
            raise no_commit_error()
        source = await require_checkout(self._root)
        self._base = await trio.to_thread.run_sync(
            layer, source, request.source.head, request.inherited
        )
        self.record = replace(self.record, prepared_revision=self._base.commit)
        self._source = source
        await trio.to_thread.run_sync(self._claim)
        git_dir = await administration.add_worktree(source, self._top, self._base.commit)
        self._pointer = (self._top / ".git").read_bytes()
        git = Git(self._top).using(GIT_DIR=git_dir, GIT_WORK_TREE=self._top)
        if request.lfs_pointers:
            git = git.using(GIT_LFS_SKIP_SMUDGE="1")
        await git.setting("checkout.workers=0").run("read-tree", "--reset", "-u", self._base.commit)

        index = administration.scratch_folder(self._root, self._id) / "index"
        self._snapshots = Snapshotter(git, index, source.prefix, Globs(request.forbidden))
        self._pristine = await self._snapshots.start_fresh(git_dir / "index", self._base.tree)
        if empty := await fill_submodules(git, source.top, source.git_dir):
            self.warnings.append(
                f"Submodules that your checkout has not initialised are empty: {listed(empty)}."
            )
        if included := await copy_included(source, self._top):
            self._snapshots.set_aside(included)
            self._pristine = None
        self.path = self._top / source.prefix
        self.path.mkdir(parents=True, exist_ok=True)
        self.record = replace(self.record, state="running")
        await trio.to_thread.run_sync(self._save)

    def _claim(self) -> None:
        administration.claim(self._root, self._id)
        self._save()

    def _save(self) -> None:
        stored = WorkspaceFile(
            **asdict(self.record),
            schema_version=WORKSPACE_VERSION,
            run_id=self._request.run_id,
            task_id=self._request.task_id,
            created_at=self._created_at,
            owner=Owner.current(),
        )
        administration.save_workspace(self._root, stored)

    async def baseline(self, *, prepared: bool) -> Snapshot:
        self._shared_state = await self._read_shared_state()
        if prepared:
            self._snapshots.set_aside(await self._snapshots.new_folders())
        elif self._pristine:
            return self._pristine
        return await self._snapshots.take()

    async def snapshot(self) -> Snapshot:
        if not self._top.is_dir():
            raise AriadneError(
                "WORKSPACE_MISSING",
                "The worktree was deleted while the task ran.",
                source=self.record.workspace_path,
                exit_code=ExitCode.WORKSPACE,
            )
        # Verification may use Git too.
        if not os.path.lexists(self._top / ".git"):
            (self._top / ".git").write_bytes(self._pointer)
        return await self._snapshots.take()

    async def compare(self, before: Snapshot, after: Snapshot) -> Difference:
        return await self._snapshots.compare(before, after)

    async def capture(
        self, before: Snapshot, after: Snapshot, artifacts: Path, redact: Redact
    ) -> Capture:
        assert isinstance(before, TreeSnapshot) and isinstance(after, TreeSnapshot)
        assert self._source is not None and self.record.source_revision is not None
        self._holds_unsaved_work = True
        writer = ArtifactWriter(self._snapshots, self._root, artifacts, redact)
        kept, omitted = await writer.sort(before.tree, after.tree)
        tree = after.tree
        if omitted or before.tree != self._base.tree:
            tree = await self._without_preparation(self._source, kept)
        left_out = await self._submodule_work(self._source, before, after, kept)
        draft = replace(
            draft_artifact(changed=tree != self._base.tree, omitted=omitted, left_out=left_out),
            source_revision=self.record.source_revision,
            prepared_revision=self._base.commit,
        )
        async with open_nursery() as nursery:
            nursery.start_soon(writer.write_patch, self._base.tree, tree)
            nursery.start_soon(self._warn_of_side_effects, before, after)
            if tree != self._base.tree:
                run_id = self._request.run_id
                revision = await trio.to_thread.run_sync(
                    store_result,
                    self._source,
                    run_id,
                    self._base,
                    tree,
                    self.record.source_revision,
                )
                draft = replace(draft, result_revision=revision, result_ref=result_ref(run_id))
        capture = await writer.write_result(self._base.tree, tree, draft)
        self._holds_unsaved_work = left_out is not None
        return capture

    async def _without_preparation(self, source: Checkout, deltas: list[Delta]) -> str:
        if not deltas:
            return self._base.tree
        tree, mixed = await trio.to_thread.run_sync(transplant, source, self._base.tree, deltas)
        if mixed:
            self.warnings.append(
                f"Preparation and the agent edited the same lines of {self._listed(mixed)}, "
                "so the result holds both edits."
            )
        return tree

    async def _submodule_work(
        self, source: Checkout, before: TreeSnapshot, after: TreeSnapshot, deltas: list[Delta]
    ) -> str | None:
        """Says what exists only in this workspace's submodules, and so in no result."""
        paths = changed_names(before.in_submodules, after.in_submodules)
        for old, new, *_ in deltas:
            moved = old and new and old.mode == new.mode == GITLINK
            if new and moved and not await holds_commit(source.top / new.path, new.object_id):
                paths.append(new.path)
        if not paths:
            return None
        message = f"A result cannot hold work done inside a submodule: {self._listed(paths)}."
        self.warnings.append(message)
        return message

    async def _warn_of_side_effects(self, before: TreeSnapshot, after: TreeSnapshot) -> None:
        if paths := changed_names(before.set_aside, after.set_aside):
            self.warnings.append(
                f"The result leaves out changes to {self._listed(paths)}: it never holds folders "
                f"made by preparation, copies from .worktreeinclude, {STATE_FOLDER}/ "
                "or unreadable files."
            )
        if names := changed_names(self._shared_state, await self._read_shared_state()):
            self.warnings.append(
                "Worktrees share refs and settings with your repository, and these changed while "
                f"the agent ran: {listed(names)}."
            )

    async def _read_shared_state(self) -> dict[str, object]:
        assert self._source is not None and self._request.source is not None
        return await trio.to_thread.run_sync(
            read_shared_state, self._source.common_dir, self._request.source.branch
        )

    def _listed(self, paths: list[str]) -> str:
        return listed([project_path(path, self._snapshots.prefix) for path in paths])

    async def close(self, *, passed: bool) -> None:
        if self._source is None:
            self.record = replace(self.record, state="failed", metadata_path=None)
            return
        if reason := self._retention_reason(passed):
            self.record = replace(self.record, state="retained", retention_reason=reason)
        else:
            await self._remove()
        try:
            await trio.to_thread.run_sync(self._save_and_release)
        except OSError as error:
            self._note_failure(error)

    def _retention_reason(self, passed: bool) -> str | None:
        retention = self._request.retention
        if self.record.state == "creating" or retention == "never" or not self._top.is_dir():
            return None
        if self._holds_unsaved_work:
            return administration.UNSAVED_WORK
        if retention == "always":
            return "Retention is set to always."
        return None if passed else "The attempt did not pass."

    async def _remove(self) -> None:
        self.record = replace(self.record, state="removing")
        try:
            await administration.remove_worktree(self._root, self._source, self._id)
        except (OSError, AriadneError) as error:
            self.record = replace(self.record, state="failed")
            self._note_failure(error)
        else:
            now = timestamp()
            self.record = replace(self.record, state="removed", cleanup_at=now)

    def _save_and_release(self) -> None:
        self._save()
        administration.release(self._root, self._id)

    def _note_failure(self, error: Exception) -> None:
        self.record = replace(self.record, cleanup_error=printable(str(error)))
        self.warnings.append(
            f"The workspace could not be cleaned up ({self.record.cleanup_error}). "
            f"Try `ariadne worktree remove {self._id}`."
        )
