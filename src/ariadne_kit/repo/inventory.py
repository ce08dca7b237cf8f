"""Lists a project's workspaces and removes them: by hand, or after their process has died."""

from contextlib import suppress
from pathlib import Path

import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import abandoned_folders, timestamp

from .administration import (
    UNSAVED_WORK,
    WORKTREES,
    checkout_folder,
    load_workspace,
    remove_worktree,
    save_workspace,
)
from .checkout import PREPARATION_CACHE, find_checkout
from .claims import dead_claims, is_in_use, release, release_spares, scratch_folder, snapshot_folder
from .files import remove_tree
from .hideout import remove_hideout, vacate_slots
from .objects import base_ref
from .records import WorkspaceFile, WorkspaceState


class StoredWorkspace(Struct, frozen=True, kw_only=True):
    workspace_id: str
    record: WorkspaceFile | None
    """None when it cannot be read; `problem` then says why."""
    problem: str | None = None
    state: WorkspaceState
    """As recorded, but `stale` where the owner has died."""
    in_use: bool

    @property
    def holds_unsaved_work(self) -> bool:
        reason = self.record.retention_reason if self.record else None
        return self.state == "retained" and reason == UNSAVED_WORK


def list_workspaces(root: Path) -> list[StoredWorkspace]:
    """Newest first. This blocks."""
    names = sorted((folder.name for folder in (root / WORKTREES).glob("ws-*")), reverse=True)
    return [found for name in names if (found := find_workspace(root, name))]


def find_workspace(root: Path, workspace_id: str) -> StoredWorkspace | None:
    if "/" in workspace_id or not workspace_id.startswith("ws-"):
        return None
    if not (root / WORKTREES / workspace_id).is_dir():
        return None
    in_use = is_in_use(root, workspace_id)
    try:
        record = load_workspace(root, workspace_id)
    except AriadneError as error:
        state: WorkspaceState = "failed"
        if not checkout_folder(root, workspace_id).exists():
            state = "creating" if in_use else "removed"
        return StoredWorkspace(
            workspace_id=workspace_id,
            record=None,
            problem=error.message,
            state=state,
            in_use=in_use,
        )
    state = record.state
    if state not in ("retained", "removed", "failed"):
        # The TypeScript tool names its owner in the record, and makes no claim.
        unclaimed = not scratch_folder(root, workspace_id).exists()
        in_use = in_use or (unclaimed and record.owner is not None and record.owner.is_alive())
        state = state if in_use else "stale"
    return StoredWorkspace(workspace_id=workspace_id, record=record, state=state, in_use=in_use)


async def remove_workspace(root: Path, workspace: StoredWorkspace, *, forget: bool = False) -> None:
    """Remove the checkout, and with `forget` its record too. Raises OSError or AriadneError."""
    name, record = workspace.workspace_id, workspace.record
    if workspace.state != "removed":
        await trio.to_thread.run_sync(remove_hideout, scratch_folder(root, name))
        source = await trio.to_thread.run_sync(find_checkout, root)
        await remove_worktree(root, source, name)
        if source and record and record.private:
            await source.git.ask("update-ref", "-d", base_ref(record.run_id))
        if record and not forget:
            removed = replace(record, state="removed", cleanup_at=timestamp(), cleanup_error=None)
            save_workspace(root, removed)
    if forget:
        remove_tree(root / WORKTREES / name)
    await trio.to_thread.run_sync(release, root, name)


async def remove_idle_folders(root: Path) -> None:
    """Remove what is kept between attempts: spare claims, and prepared folders in their slots."""
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(release_spares, root)
        await trio.to_thread.run_sync(vacate_slots, root / PREPARATION_CACHE)


async def remove_stale_workspaces(root: Path) -> list[str]:
    """Remove the workspaces whose owner died mid-attempt, and return their ids.

    One that cannot be removed is left for `ariadne worktree clean` to report.
    """
    removed = []
    await remove_idle_folders(root)
    await trio.to_thread.run_sync(_remove_temporaries)
    for name in await trio.to_thread.run_sync(dead_claims, root):
        with suppress(OSError):
            found = find_workspace(root, name)
            if found and not (found.record and found.state in ("retained", "removed")):
                await remove_workspace(root, replace(found, state="stale"), forget=not found.record)
                removed.append(name)
            elif await trio.to_thread.run_sync(_remove_claimed, root, name):
                removed.append(name)
    return removed


def _remove_temporaries() -> None:
    for folder in abandoned_folders():
        with suppress(OSError):
            remove_tree(folder)


def _remove_claimed(root: Path, name: str) -> bool:
    """Remove a claim, with a trial's files or a shared checkout's snapshots. True for a trial."""
    had_hideout = remove_hideout(scratch_folder(root, name))
    if source := find_checkout(root):
        remove_tree(snapshot_folder(source, name))
    release(root, name)
    return had_hideout
