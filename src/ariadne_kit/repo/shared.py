"""The workspace in which a task works on the user's own checkout."""

import os
from pathlib import Path

import trio
from msgspec.structs import replace

from .capture import ArtifactWriter
from .checkout import STATE_FOLDER, read_head, require_checkout
from .claims import claim, pass_on_claim, snapshot_folder
from .files import remove_tree
from .git_workspace import GitWorkspace
from .globs import Globs
from .shadow import Shadow
from .snapshots import Snapshotter, TreeSnapshot
from .workspace import Capture, Snapshot, WorkspaceRequest


class SharedWorkspace(GitWorkspace):
    """The user's checkout. Its index, refs and objects are only ever read."""

    def __init__(self, root: Path, request: WorkspaceRequest) -> None:
        super().__init__(root, request, f"shared-{request.run_id}")

    async def create(self) -> None:
        source = await require_checkout(self.path)
        self._top = source.top
        if os.access(source.git_dir, os.W_OK):
            self._scratch = snapshot_folder(source, self._id)
        await trio.to_thread.run_sync(claim, self.path, self._id)
        # It has its own objects, so uncommitted files never enter the user's repository.
        shadow = Shadow(self._scratch / "git", source.top, source.prefix)
        await shadow.borrow(source, await trio.to_thread.run_sync(read_head, self.path))
        self._snapshots = Snapshotter(shadow, Globs(self._request.forbidden))
        self._snapshots.never_visit(f"{source.prefix}{STATE_FOLDER}")
        await trio.to_thread.run_sync(self._snapshots.start, source.git_dir / "index")
        await self._snapshots.reveal_hidden_edits()

    async def baseline(self, *, prepared: bool) -> Snapshot:
        return self._snapshots.measure_from(await self.snapshot())

    async def _capture(
        self, before: TreeSnapshot, after: TreeSnapshot, writer: ArtifactWriter
    ) -> Capture:
        return await writer.write_diff(before.tree, after.tree, self._scratch)

    async def close(self, *, passed: bool) -> None:
        try:
            await trio.to_thread.run_sync(remove_tree, self._scratch)
            await trio.to_thread.run_sync(pass_on_claim, self.path, self._id)
        except OSError as error:
            self.record = replace(self.record, cleanup_error=str(error))
