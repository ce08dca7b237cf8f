"""`ariadne demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ariadne_kit.errors import ExitCode

from ._terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.harness.batch_record import BatchRecord


async def demo(folder: Path | None = None, /) -> int:
    """Run a workflow in a scratch repository. The agent is scripted: no key, no network.

    Parameters
    ----------
    folder
        A new or empty folder for the repository. By default, a temporary one.
    """
    from ariadne_kit.app.demo import create_demo_repository, went_as_scripted
    from ariadne_kit.app.launch import launch_workflow
    from ariadne_kit.app.live import BridgeOptions
    from ariadne_kit.harness.batch_record import snapshot
    from ariadne_kit.harness.config import load_project
    from ariadne_kit.harness.plan import Overrides
    from ariadne_kit.harness.promotions import Promotions
    from ariadne_kit.harness.views import batch_view

    from ._running import run_in_foreground

    root = await create_demo_repository(folder)
    terminal.note(
        f"Made a billing library with four bugs, and their tests, in {root}\n"
        "The agent is scripted: it replays prepared edits, and no model is involved.\n"
        "The worktrees, tests, retries and policies are real.\n"
    )
    launch = launch_workflow(load_project(root), (), Overrides())
    ended = await run_in_foreground(launch, BridgeOptions(enabled=False))
    batch = snapshot(ended.state)
    as_scripted = went_as_scripted(batch)
    if terminal.json:
        view = batch_view(batch, Promotions(root))
        report = f"{root}/{batch.artifacts.report}"
        terminal.print_json({"kind": "demo", "root": str(root), "report": report, "batch": view})
    else:
        _print_ending(root, batch, as_scripted=as_scripted)
    return ExitCode.OK if as_scripted else ended.exit_code or ExitCode.INTERNAL


def _print_ending(root: Path, batch: "BatchRecord", *, as_scripted: bool) -> None:
    from ariadne_kit.app.demo import STORY

    from ._summaries import print_batch

    if as_scripted:
        terminal.print("\nWhat happened:")
        for task, scene in STORY.items():
            terminal.print(f"  {task:<14}{scene.telling}")
    else:
        print_batch(batch)
    report = root / str(batch.artifacts.report)
    terminal.print(f"\nThe report, with each attempt's diff and logs:\n  {report}")
    if not as_scripted:
        return
    runs = {task.id: task.attempts[-1].run_id[-10:] for task in batch.tasks}
    steps = {
        f"ariadne report --run {runs['fix-settings']}": "why fix-settings failed",
        f"ariadne diff {runs['fix-invoice']}": "what the agent changed",
        f"ariadne apply {runs['fix-invoice']}": "commit it, with the two fixes under it",
    }
    terminal.print(f"\nTry next:\n  cd {shlex.quote(str(root))}")
    for command, purpose in steps.items():
        terminal.print(f"  {command:<33}# {purpose}")
    terminal.print("\nThen run `ariadne init` in a project of your own.")
