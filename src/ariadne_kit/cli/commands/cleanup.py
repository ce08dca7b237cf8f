"""`worktree list`, `worktree remove`, `worktree clean` and `prune`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.text import counted, size

from ..table import print_table
from ..terminal import terminal
from .review import settle_interrupted

if TYPE_CHECKING:
    from ariadne_kit.app.review.worktrees import WorktreeRemoval

worktree = App(
    name="worktree",
    group_commands="Commands",
    help="List or remove the worktrees that attempts left behind.",
)

_VERBS = {
    "planned": "Would remove",
    "removed": "Removed",
    "skipped": "Skipped",
    "kept": "Kept",
    "failed": "Failed on",
}


@worktree.command(name="list")
async def list_(
    *,
    all_: Annotated[
        bool, Parameter(name="--all", help="Include those that are already removed.")
    ] = False,
) -> None:
    """List worktrees, newest first."""
    from ariadne_kit.app.review.worktrees import list_worktrees

    await settle_interrupted()
    worktrees = list_worktrees(Path.cwd(), removed=all_)
    if terminal.json:
        return terminal.print_json([each.to_json() for each in worktrees])
    if rows := [(w.state, w.task_id, w.workspace_id, w.path) for w in worktrees if w.is_readable]:
        print_table(("State", "Task", "Workspace", "Path"), rows)
    for each in worktrees:
        if not each.is_readable:
            terminal.warn(each.problem or "")
    if not worktrees:
        terminal.note("No worktrees.")
    return None


@worktree.command
async def remove(
    workspace: Annotated[
        str, Parameter(help="A workspace's or a run's id, or a unique prefix or suffix of it.")
    ],
    /,
    *,
    force: Annotated[bool, Parameter(help="Remove it even if it seems to be in use.")] = False,
) -> int:
    """Remove one worktree. Its result stays."""
    from ariadne_kit.app.review.worktrees import clean_worktrees

    await settle_interrupted()
    [outcome] = await clean_worktrees(Path.cwd(), [workspace], force=force)
    if terminal.json:
        groups = {"cleaned": "removed", "skipped": "skipped", "failed": "failed"}
        lists = {key: [outcome] if outcome.result == name else [] for key, name in groups.items()}
        terminal.print_json({"kind": "worktree-remove", **lists})
    else:
        _print(outcome)
    return ExitCode.OK if outcome.gone else ExitCode.PROMOTION


@worktree.command
async def clean(
    *,
    dry_run: Annotated[bool, Parameter(help="Say what would go, and change nothing.")] = False,
) -> int:
    """Remove all but those in use or with work that is in no result. Results stay."""
    from ariadne_kit.app.review.worktrees import clean_worktrees, preview_cleanup

    await settle_interrupted()
    root = Path.cwd()
    outcomes = preview_cleanup(root) if dry_run else await clean_worktrees(root)
    if terminal.json:
        terminal.print_json(outcomes)
    else:
        for outcome in outcomes:
            _print(outcome)
        if not outcomes:
            terminal.note("No worktrees.")
    failed = any(outcome.result == "failed" for outcome in outcomes)
    return ExitCode.PROMOTION if failed else ExitCode.OK


def _print(outcome: WorktreeRemoval) -> None:
    reason = f": {outcome.warning}" if outcome.warning else ""
    terminal.print(f"{_VERBS[outcome.result]} {outcome.workspace_id}{reason}")


async def prune(
    *,
    older_than: Annotated[
        str | None, Parameter(help="Remove batches older than this, such as 12h, 30d or 8w.")
    ] = None,
    keep: Annotated[
        int | None,
        Parameter(validator=validators.Number(gte=0), help="Keep this many of the newest batches."),
    ] = None,
    include_unapplied: Annotated[
        bool, Parameter(help="Also remove results that were neither applied nor discarded.")
    ] = False,
    dry_run: Annotated[bool, Parameter(help="Say what would go, and change nothing.")] = False,
) -> int:
    """Remove old batches, with their records, logs, worktrees and results."""
    from ariadne_kit.app.review.prune import parse_age, prune_cache, prune_history

    if older_than is None and keep is None:
        raise AriadneError(
            "USAGE",
            "Say what to remove, with --older-than or --keep.",
            correction="For example: ariadne prune --older-than 30d --dry-run",
        )
    age = None if older_than is None else parse_age(older_than)
    await settle_interrupted()
    outcomes = await prune_history(
        Path.cwd(), older_than=age, keep=keep, include_unapplied=include_unapplied, dry_run=dry_run
    )
    freed = await prune_cache(Path.cwd(), older_than=age, dry_run=dry_run)
    if terminal.json:
        terminal.print_json(
            {"kind": "prune", "dryRun": dry_run, "batches": outcomes, "cacheBytes": freed}
        )
    else:
        for each in outcomes:
            attempts = f" ({counted(len(each.run_ids), 'attempt')})" if each.kind == "batch" else ""
            reason = f": {each.reason}" if each.reason else ""
            terminal.print(f"{_VERBS[each.result]} {each.kind} {each.id}{attempts}{reason}")
        if freed:
            verb = _VERBS["planned" if dry_run else "removed"]
            terminal.print(f"{verb} {size(freed)} of cached preparations and inputs for trials")
        elif not outcomes:
            terminal.print("Nothing to remove.")
        if not include_unapplied and any(each.unapplied for each in outcomes):
            terminal.note("Apply or discard those results, or add --include-unapplied.")
    failed = any(each.result == "failed" for each in outcomes)
    return ExitCode.PROMOTION if failed else ExitCode.OK
