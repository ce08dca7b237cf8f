"""Runs a batch in the foreground: its progress while it runs, and then its summary."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from ariadne_kit.app.run.bridge import BridgeOptions
from ariadne_kit.app.run.foreground import Show, run_in_foreground
from ariadne_kit.app.run.launch import Launch
from ariadne_kit.errors import ExitCode
from ariadne_kit.views.progress import DETAIL, LiveBatch, News

from .summaries import print_next, print_summary
from .terminal import terminal


async def run_and_report(launch: Launch, bridge: BridgeOptions) -> int:
    """The one way in for `run`, `benchmark`, `resume` and `rerun`."""
    if launch.measurement:
        from ariadne_kit.app.run.announcing import announcement, gaps_in

        for line in announcement(launch):
            terminal.note(line)
        for gap in gaps_in(launch):
            terminal.warn(gap)
    batch, code, problem = await run_in_foreground(launch, bridge, terminal.warn, progress())
    try:
        print_summary(batch)
        sys.stdout.flush()
    except OSError as error:
        if terminal.give_up_stdout(error):
            code = code or ExitCode.INTERNAL
    if not terminal.json:
        print_next(batch.next_steps, batch.report)
    if problem:
        terminal.error(problem, as_result=False)
    return code


def progress() -> Show | None:
    """A live display on a terminal, lines in a log, and nothing with --quiet."""
    if terminal.quiet:
        return None
    if sys.stderr.isatty() and not terminal.err.is_dumb_terminal:
        from .display import show_live

        return show_live
    return _show_lines


@asynccontextmanager
async def _show_lines(_: LiveBatch) -> AsyncIterator[Callable[[News], None]]:
    def tell(news: News) -> None:
        if news.status != DETAIL or terminal.verbose:
            terminal.note(news.logged)

    yield tell
