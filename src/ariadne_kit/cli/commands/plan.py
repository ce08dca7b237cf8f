"""`ariadne plan`."""

from pathlib import Path
from typing import TYPE_CHECKING

from ariadne_kit.text import counted, short_command

from ..flags import AllFlag, ConfigFlag, OverrideFlags, TaskFlag, TaskIds, chosen_tasks
from ..table import print_table
from ..terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.app.run.order import OrderPreview

_GUIDE = """
Reading a plan (shown once)
  A task starts when all that it depends on has passed, and sees their changes.
  Tasks of one level may run together, up to the concurrency. In a shared checkout only
  read-only tasks overlap; in worktrees any may, and your checkout is left alone.
  A task passes when its agent exits with 0, its checks pass and it breaks no policy.
  Nothing has run yet. Start with `ariadne run`."""


async def plan(
    *ids: TaskIds,
    task: TaskFlag = (),
    everything: AllFlag = False,
    config: ConfigFlag = None,
    overrides: OverrideFlags = OverrideFlags(),
) -> None:
    """Show what would run, and in what order. Runs no task and makes no record."""
    from ariadne_kit.app.projects import is_first_time
    from ariadne_kit.app.run.order import Order

    names = chosen_tasks((*ids, *task), everything)
    preview = await Order(command="run", tasks=names, config=config, **vars(overrides)).preview(
        Path.cwd()
    )
    project = preview.launch.project
    for warning in project.warnings:
        terminal.warn(warning)
    if preview.refusal:
        terminal.warn(f"`ariadne run` would refuse this plan. {preview.refusal}")
    if terminal.json:
        terminal.print_json(preview.launch.plan)
        return
    _print_plan(preview)
    if not terminal.quiet and is_first_time(project.root, "plan-guide"):
        terminal.print(_GUIDE)


def _print_plan(preview: "OrderPreview") -> None:
    plan = preview.launch.plan
    isolation = plan.isolation
    terminal.print(
        f"Plan: {plan.plan_id}\n"
        f"Tasks: {len(plan.tasks)}, in {counted(len(plan.levels), 'level')}\n"
        f"Concurrency: {plan.concurrency}\n"
        f"Failure mode: {plan.failure_mode}\n"
        f"Isolation: {isolation}{f' (kept: {plan.retention})' if isolation != 'shared' else ''}\n"
    )
    rows = [
        (
            task.level,
            task.id if task.selected else f"{task.id} (needed)",
            ", ".join(task.needs) or None,
            task.agent,
            task.mode,
            task.tries,
            short_command("; ".join(task.checks), 60) or None,
        )
        for task in preview.tasks
    ]
    print_table(("Level", "Task", "Depends on", "Agent", "Mode", "Tries", "Checks"), rows)
