"""Work that runs in this process, where Ctrl-C, SIGTERM and SIGHUP cancel its actor tree."""

import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import NamedTuple

import trio

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.batch import exit_code
from ariadne_kit.records.events import AttemptPhase
from ariadne_kit.records.state import BatchState
from ariadne_kit.runtime import (
    Actor,
    BaseEvent,
    Entry,
    adopt_orphans,
    open_nursery,
    open_runtime,
    skip_grace,
    warm_up,
)
from ariadne_kit.text import short_id
from ariadne_kit.views.batch import BatchView
from ariadne_kit.views.progress import LiveBatch, News

from ..records import Warn
from .bridge import BridgeOptions
from .launch import Launch

Show = Callable[[LiveBatch], AbstractAsyncContextManager[Callable[[News], None]]]
"""Shows a batch for as long as it runs, and gives the function that is told its news."""


class BatchEnding(NamedTuple):
    batch: BatchView
    exit_code: int
    problem: AriadneError | None = None
    """What the user must hear beside the batch's summary."""


async def run_in_foreground(
    launch: Launch, bridge: BridgeOptions, warn: Warn, show: Show | None
) -> BatchEnding:
    """Run a batch to its end. An AriadneError means that nothing was started."""
    warm_up(1)  # It starts while the rest is imported.
    from .batch import run_batch

    signals: list[int] = []

    @asynccontextmanager
    async def watch(root: Actor, state: BatchState) -> AsyncIterator[None]:
        def hear(event: BaseEvent, _: Entry) -> None:
            live.hear(event)
            if news := live.news(event):
                tell(news)

        async with _stop_on_signals(root, signals), AsyncExitStack() as stack:
            if show:
                tell = await stack.enter_async_context(show(live := LiveBatch(state)))
                stack.enter_context(root.journal.listen(hear))
            yield

    state, batch = await run_batch(launch, bridge=bridge, watch=watch, warn=warn)
    reason = state.stopping.reason if state.stopping else None
    code = 128 + signals[0] if signals and reason == "signal" else exit_code(state)
    if not batch.is_benchmark:
        return BatchEnding(batch, code)
    by_answer = _conclude_benchmark(batch, warn)
    if reason in (None, "budget", "deadline") and (batch.has_trials or not code):
        code = by_answer
    if state.stopping and reason == "cluster":
        again = f"ariadne resume {short_id(state.batch_id)}"
        advice = f"Go on with `{again} --cluster ADDRESS`, or on this machine with `{again}`."
        lost = AriadneError("CLUSTER_LOST", state.stopping.message, correction=advice)
        return BatchEnding(batch, code, lost)
    return BatchEnding(batch, code)


def _conclude_benchmark(batch: BatchView, warn: Warn) -> ExitCode:
    """Write the files that CI asked for, and give the exit code that the answer calls for."""
    from ..reports import write_ci_files

    is_scored = batch.judgement and batch.judgement.status == "scored"
    code = batch.answer.exit_code if batch.answer else ExitCode.OK if is_scored else ExitCode.JUDGE
    try:
        write_ci_files(batch)
    except OSError as error:
        warn(f"{error.filename} was not written: {error.strerror}.")
        return code or ExitCode.INTERNAL
    return code


@asynccontextmanager
async def interruptible(
    on_phase: Callable[[str], None] = lambda _: None,
) -> AsyncIterator[list[int]]:
    """A runtime for attempts outside any batch. Gives the list of the signals that have come."""
    signals: list[int] = []

    def hear(event: BaseEvent, _: Entry) -> None:
        if isinstance(event, AttemptPhase):
            on_phase(event.phase)

    async with open_runtime() as root, _stop_on_signals(root, signals):
        with root.journal.listen(hear):
            yield signals


@asynccontextmanager
async def _stop_on_signals(root: Actor, received: list[int]) -> AsyncIterator[None]:
    """The first signal cancels the tree. The second skips the grace period, and nothing else."""
    adopt_orphans()
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` asks for it to be ignored.
        signals.append(signal.SIGHUP)

    async def listen(receiver: AsyncIterator[int]) -> None:
        async for number in receiver:
            received.append(number)
            root.cancel("signal")
            # A closing terminal sends its hang-up twice, and that is not impatience.
            if len(received) > 1 and number != signal.SIGHUP:
                skip_grace()

    with trio.open_signal_receiver(*signals) as receiver:
        async with open_nursery() as nursery:
            nursery.start_soon(listen, receiver)
            yield
            nursery.cancel_scope.cancel()
    if received:  # One more must not cut off the summary of what was just saved.
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
