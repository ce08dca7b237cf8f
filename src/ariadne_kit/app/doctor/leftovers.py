"""What a killed process may have left behind."""

from pathlib import Path

from ariadne_kit.harness.promotions import Promotion, Promotions
from ariadne_kit.repo import list_workspaces
from ariadne_kit.text import counted

from .findings import Finding, passed, warning


def check_leftovers(root: Path) -> list[Finding]:
    return [_worktrees(root), _promotions(root)]


def _worktrees(root: Path) -> Finding:
    check = "worktrees.stale"
    stale = [workspace for workspace in list_workspaces(root) if workspace.state == "stale"]
    if not stale:
        return passed(check, "No worktree is left from a process that died.")
    message = f"A process that died left {counted(len(stale), 'worktree')}."
    return warning(check, message, "Run `ariadne worktree clean`.")


def _promotions(root: Path) -> Finding:
    check = "promotion.incomplete"
    cut_short = [record for record in Promotions(root).unfinished() if _is_abandoned(record)]
    if not cut_short:
        return passed(check, "No apply or discard was cut short.")
    first = cut_short[0]
    message = f"`ariadne {first.kind}` of {first.run_id} was cut short."
    return warning(check, message, f"Run `ariadne status {first.run_id}`, which settles it.")


def _is_abandoned(record: Promotion) -> bool:
    return record.owner is None or not record.owner.is_alive()
