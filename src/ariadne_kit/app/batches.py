"""Runs a batch: its locks, journal and bridge around the harness's supervisor."""

import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from functools import partial

import trio
from msgspec import to_builtins
from msgspec.structs import replace

from ariadne_kit import __version__
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.attempt import AttemptRequest
from ariadne_kit.harness.attempt.agents import prepare_agents
from ariadne_kit.harness.batch import BATCH_ADDRESS, supervise
from ariadne_kit.harness.batch_record import batch_outcome, batch_status, snapshot
from ariadne_kit.harness.events import AttemptStarted, BatchFinished, BatchStarted, BatchWarning
from ariadne_kit.harness.history import History
from ariadne_kit.harness.locks import hold_batch, hold_checkout
from ariadne_kit.harness.plan import fingerprints
from ariadne_kit.harness.records import AttemptResult, Environment
from ariadne_kit.harness.state import BatchState, UnitState
from ariadne_kit.harness.store import Store, new_id
from ariadne_kit.harness.views import Json
from ariadne_kit.repo import Source, inspect_source, read_head, remove_stale_workspaces
from ariadne_kit.runtime import Actor, Journal, Owner, Redactor, open_runtime, warm_up

from .launch import Launch, check_repository, within_file_limit
from .live import BridgeOptions, bind_bridge, serve_batch
from .reports import write_report
from .requests import request_for
from .safekeeping import Safekeeping
from .sealing import Sealer, seal_trials

Runner = Callable[[AttemptRequest], Awaitable[AttemptResult]]
Watcher = Callable[[Actor, BatchState], AbstractAsyncContextManager[object]]
"""Given the root actor and the live state, for as long as the batch runs."""
Warn = Callable[[str], None]


async def run_batch(
    launch: Launch, *, bridge: BridgeOptions, watch: Watcher, warn: Warn
) -> BatchState:
    """Run to the end and record it. An AriadneError means that nothing was started."""
    store, launch = Store(launch.project.root), within_file_limit(launch, warn)
    await prepare_agents(
        launch.project, dict.fromkeys(u.agent for u in launch.units), launch.budget
    )
    warm_up(1 if launch.cluster else min(launch.plan.concurrency, len(launch.units)))
    async with AsyncExitStack() as stack:
        port = stack.enter_context(bind_bridge(bridge, warn))
        await _settle_the_past(store, launch, stack, warn)
        source = await check_repository(launch)
        sealer = Sealer(launch.project, source.head if source else None)
        seals = await seal_trials(sealer, launch)
        cluster = None
        if launch.cluster:
            from .clusters import join_cluster

            cluster = await stack.enter_async_context(join_cluster(launch, warn))
        store.prepare()
        if launch.works_in_checkout:
            await stack.enter_async_context(hold_checkout(store))
        batch_id = new_id()
        await stack.enter_async_context(hold_batch(store, batch_id))
        folder = store.batches / batch_id
        journal = Journal(folder / "events.jsonl", redactor=Redactor(os.environ))
        root = await stack.enter_async_context(open_runtime(journal))
        announcement = replace(_announcement(launch, batch_id, source), seals=seals)
        state = BatchState(journal.append(announcement, BATCH_ADDRESS))
        stack.enter_context(journal.listen(lambda event, _: state.apply(event)))
        store.write_batch(snapshot(state))
        await stack.enter_async_context(serve_batch(folder, port, warn))
        async with watch(root, state):
            for message in launch.project.warnings:
                journal.append(BatchWarning(message=message), BATCH_ADDRESS)
            with cluster.serving(journal, state) if cluster else nullcontext():
                run = cluster.run if cluster else Safekeeping(store, state, journal).run_attempt
                judgement = await _supervise(launch, sealer, state, run)
            await _finish(launch, state, journal, judgement, warn)
    return state


async def _supervise(launch: Launch, sealer: Sealer, state: BatchState, run: Runner) -> Json | None:
    """Every attempt, and then the judge if one was asked for. Gives the batch's `benchmark`."""
    judgement: Json | None = None

    async def judge() -> None:
        from ariadne_kit.benchmark.judge import judge_batch

        nonlocal judgement
        history = History(Store(launch.project.root))
        judgement = to_builtins(await judge_batch(launch.project, history, state))

    judged = launch.measurement and launch.measurement.judge
    await supervise(
        state, partial(_attempt, launch, sealer, state, run), conclude=judge if judged else None
    )
    return judgement


async def _settle_the_past(store: Store, launch: Launch, stack: AsyncExitStack, warn: Warn) -> None:
    """Wait out, and clean up after, any command that was killed here."""
    if launch.relation and launch.relation.kind == "resume":
        await stack.enter_async_context(hold_batch(store, launch.relation.source_batch_id))
    if (store.home / "promotions").exists():
        from .review import recover

        for message in await recover(store.root):
            warn(message)
    await remove_stale_workspaces(store.root)


def _announcement(launch: Launch, batch_id: str, source: Source | None) -> BatchStarted:
    return BatchStarted(
        batch_id=batch_id,
        kind=launch.kind,
        ariadne_version=__version__,
        environment=Environment.current(),
        owner=Owner.current(),
        config_path=launch.project.config_path,
        source=source,
        fingerprints=fingerprints(launch.project),
        plan=launch.plan,
        units=launch.units,
        inherited=launch.inherited,
        relation=launch.relation,
        budget=launch.budget,
        measurement=launch.measurement,
        cluster=launch.cluster,
        max_pause_ms=launch.project.config.execution.max_pause_ms,
    )


async def _attempt(
    launch: Launch,
    sealer: Sealer,
    state: BatchState,
    run: Runner,
    unit: UnitState,
    started: AttemptStarted,
) -> AttemptResult:
    result = await run(await request_for(sealer, state, unit, started))
    if launch.works_in_checkout and state.started.source:
        return replace(result, checkout_head=read_head(launch.project.root))
    return result


async def _finish(
    launch: Launch, state: BatchState, journal: Journal, judgement: Json | None, warn: Warn
) -> None:
    if not launch.works_in_checkout and await _checkout_changed(launch, state.started.source):
        message = "The main checkout changed during the batch. Tasks ran on the commit it began at."
        journal.append(BatchWarning(message=message), BATCH_ADDRESS)
    finished = BatchFinished(
        batch_id=state.batch_id, batch_status=batch_status(state), outcome=batch_outcome(state)
    )
    store, record = Store(launch.project.root), replace(snapshot(state), benchmark=judgement)
    try:
        # First, so that whoever hears `batch.finished` can read them.
        await trio.to_thread.run_sync(store.write_batch, record)
        await trio.to_thread.run_sync(write_report, History(store), record)
    except Exception as error:
        problem = AriadneError.of(error).message
        warn(f"The batch's summary or report was not written: {problem} Try `ariadne report`.")
    journal.append(finished, BATCH_ADDRESS)
    journal.close()


async def _checkout_changed(launch: Launch, before: Source | None) -> bool:
    try:
        return await inspect_source(launch.project.root, [launch.project.config_path]) != before
    except AriadneError:
        return True
