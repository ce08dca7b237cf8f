"""Removes worktrees that attempts left behind. Their results are not touched."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import trio

from ariadne_kit.documents import Record, printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.promotions import record_action
from ariadne_kit.records.store import Store
from ariadne_kit.repo.inventory import (
    StoredWorkspace,
    find_workspace,
    list_workspaces,
    remove_workspace,
)
from ariadne_kit.views.worktrees import WorktreeView

from .management import managing

_ALREADY_REMOVED = "It was already removed."


class WorktreeRemoval(Record, frozen=True, kw_only=True):
    workspace_id: str
    action: Literal["remove", "skip"]
    result: Literal["planned", "removed", "skipped", "failed"]
    warning: str | None = None
    """Why it was skipped, or how it failed."""

    @property
    def gone(self) -> bool:
        return self.result == "removed" or self.warning == _ALREADY_REMOVED


def list_worktrees(root: Path, *, removed: bool = False) -> list[WorktreeView]:
    """Newest first; with `removed`, also those of which only a record is left."""
    Store.find(root)
    return [
        WorktreeView(each) for each in list_workspaces(root) if removed or each.state != "removed"
    ]


def preview_cleanup(
    root: Path, names: Sequence[str] | None = None, *, force: bool = False
) -> list[WorktreeRemoval]:
    """What `clean_worktrees` would do. Nothing is written."""
    return [_plan(each, named=names is not None, force=force) for each in _select(root, names)]


async def clean_worktrees(
    root: Path, names: Sequence[str] | None = None, *, force: bool = False
) -> list[WorktreeRemoval]:
    """Remove the named worktrees, or all that are safe to remove.

    A name is a workspace's id, or a unique prefix or suffix of that or of its run's id. `force`
    also removes one that seems to be in use, as one does whose owner was on another machine.
    """
    if not await trio.to_thread.run_sync(_select, root, names):
        return []
    async with managing(root):
        outcomes = []
        for workspace in await trio.to_thread.run_sync(_select, root, names):
            plan = _plan(workspace, named=names is not None, force=force)
            outcomes.append(await _remove(root, workspace) if plan.action == "remove" else plan)
        _record(root, outcomes)
        return outcomes


def _select(root: Path, names: Sequence[str] | None) -> list[StoredWorkspace]:
    Store.find(root)
    if names is None:
        return [each for each in list_workspaces(root) if each.state != "removed"]
    return [_find(root, name) for name in names]


def _find(root: Path, name: str) -> StoredWorkspace:
    if exact := find_workspace(root, name):
        return exact
    part = name.removeprefix("ws-")
    matches = [
        each
        for each in list_workspaces(root)
        if part and (each.workspace_id.startswith(f"ws-{part}") or each.workspace_id.endswith(part))
    ]
    if len(matches) == 1:
        return matches[0]
    raise AriadneError(
        "WORKSPACE_AMBIGUOUS" if matches else "WORKSPACE_NOT_FOUND",
        f"{len(matches)} worktrees match {name!r}." if matches else f"No worktree is {name!r}.",
        correction="See `ariadne worktree list`.",
        exit_code=ExitCode.USAGE if matches else ExitCode.NOT_FOUND,
    )


def _plan(workspace: StoredWorkspace, *, named: bool, force: bool) -> WorktreeRemoval:
    name, reason = workspace.workspace_id, None
    by_name = f"Use `ariadne worktree remove {name}` to remove it anyway."
    if workspace.state == "removed":
        reason = _ALREADY_REMOVED
    elif workspace.in_use and not force:
        reason = "A running attempt is using it."
    elif workspace.holds_unsaved_work and not named:
        reason = f"It holds work that is in no result. {by_name}"
    elif workspace.problem and not named:
        reason = f"{workspace.problem} {by_name}"
    if reason:
        return WorktreeRemoval(workspace_id=name, action="skip", result="skipped", warning=reason)
    return WorktreeRemoval(workspace_id=name, action="remove", result="planned")


async def _remove(root: Path, workspace: StoredWorkspace) -> WorktreeRemoval:
    name = workspace.workspace_id
    try:
        await remove_workspace(root, workspace)
    except (OSError, AriadneError) as error:
        warning = printable(error.message if isinstance(error, AriadneError) else str(error))
        return WorktreeRemoval(workspace_id=name, action="remove", result="failed", warning=warning)
    return WorktreeRemoval(workspace_id=name, action="remove", result="removed")


def _record(root: Path, outcomes: list[WorktreeRemoval]) -> None:
    removed = tuple(each.workspace_id for each in outcomes if each.result == "removed")
    errors = tuple(f"{e.workspace_id}: {e.warning}" for e in outcomes if e.result == "failed")
    if removed or errors:
        record_action(root, "workspace-cleanup", workspace_ids=removed, errors=errors)
