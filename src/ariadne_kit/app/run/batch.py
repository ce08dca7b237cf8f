"""Runs a batch: its locks, journal and bridge around the supervisor."""

import ctypes
import gc
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    contextmanager,
    suppress,
)

import trio
from msgspec import to_builtins
from msgspec.structs import replace

from ariadne_kit import __version__
from ariadne_kit.attempt import AttemptRequest, run_attempt
from ariadne_kit.attempt.agents import prepare_agents
from ariadne_kit.batch.supervisor import supervise
from ariadne_kit.documents import write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.fingerprints import fingerprints
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.batch import batch_outcome, batch_status, record_of
from ariadne_kit.records.briefs import write_brief
from ariadne_kit.records.events import (
    BATCH_ADDRESS,
    AttemptStarted,
    BatchFinished,
    BatchStarted,
    BatchWarning,
)
from ariadne_kit.records.history import History
from ariadne_kit.records.locks import hold_batch, hold_checkout
from ariadne_kit.records.paths import HOME, JOURNAL_NAME, LIVE_NAME, new_id
from ariadne_kit.records.run import Environment
from ariadne_kit.records.state import BatchState, UnitState
from ariadne_kit.records.store import Store
from ariadne_kit.repo import Source, inspect_source, read_head
from ariadne_kit.repo.inventory import remove_idle_folders, remove_stale_workspaces
from ariadne_kit.runtime import (
    Actor,
    Journal,
    Owner,
    Redactor,
    dismiss_idle_wardens,
    open_runtime,
    warm_up,
)
from ariadne_kit.views.batch import BatchView
from ariadne_kit.views.json_shapes import Json

from ..records import Records, Warn
from ..reports import write_report
from .bridge import BridgeOptions, bind_bridge, serve_batch
from .identities import VersionWatch, survey_setups
from .launch import Launch, check_repository, within_file_limit
from .references import Runner, keep_references, try_references
from .requests import on_earlier_work, request_for
from .sandboxes import ready_sandbox, trials_refusals
from .sealing import Sealer, seal_trials

_M_ARENA_MAX = -8  # From glibc's malloc.h.

Display = Callable[[Actor, BatchState], AbstractAsyncContextManager[object]]
"""Given the root actor and the live state, for as long as the batch runs."""


async def run_batch(
    launch: Launch, *, bridge: BridgeOptions, watch: Display, warn: Warn
) -> tuple[BatchState, BatchView]:
    """Run to the end and record it. An AriadneError means that nothing was started.

    The view is the one that the report was made from, so a benchmark's answer is worked out once.
    """
    _share_one_heap()
    store, launch = Store(launch.project.root), within_file_limit(launch, warn)
    await prepare_agents(launch.project, launch.agents, launch.budget)
    warm_up(1 if launch.cluster else min(launch.plan.concurrency, len(launch.units)))
    async with AsyncExitStack() as stack:
        # All that can refuse comes before anything is recorded.
        port = stack.enter_context(bind_bridge(bridge, warn))
        if launch.relation and launch.relation.kind == "resume":
            await stack.enter_async_context(hold_batch(store, launch.relation.source_batch_id))
        await _clean_up_after_crashes(store, warn)
        stack.push_async_callback(remove_idle_folders, store.root)
        source = await check_repository(launch)
        launch = replace(launch, warnings=(*launch.warnings, *await ready_sandbox(launch)))
        origin = launch.regrade or source
        sealer = Sealer(launch.project, origin.head if origin else None)
        seals = await seal_trials(sealer, launch)
        setups, doubts = await survey_setups(launch, sealer.setups)
        cluster = None
        if launch.cluster:
            from .clusters import join_cluster

            cluster = await stack.enter_async_context(join_cluster(launch, warn))
        store.prepare()
        if launch.works_in_checkout:
            await stack.enter_async_context(hold_checkout(store))

        started = replace(_batch_started(launch, source, seals), setups=setups)
        await stack.enter_async_context(hold_batch(store, started.batch_id))
        folder = store.batches / started.batch_id
        if launch.brief:
            write_brief(store, started.batch_id, launch.brief)
        journal = Journal(folder / JOURNAL_NAME, redactor=Redactor(os.environ))
        root = await stack.enter_async_context(open_runtime(journal))
        state = BatchState(journal.append(started, BATCH_ADDRESS))
        stack.enter_context(journal.listen(lambda event, _: state.apply(event)))
        store.write_batch(record_of(state))
        if launch.kind == "trials":
            await trio.to_thread.run_sync(keep_references, launch.project, state)
        await stack.enter_async_context(serve_batch(folder, port, warn))
        stack.enter_context(_short_collections())

        batch = _Running(launch, sealer, state, journal, cluster.run if cluster else _run_here)
        async with watch(root, state):
            doubts += await batch.versions.before_resuming()
            batch.note(*launch.project.warnings, *launch.warnings, *doubts)
            serving = cluster.serving if cluster else None
            await supervise(
                state, batch.attempt, serving=serving, look=batch.look, conclude=batch.conclude
            )
            view = await batch.finish(source, warn)
    return state, view


async def _run_here(request: AttemptRequest) -> AttemptResult:
    return AttemptResult.of(await run_attempt(request))


class _Running:
    """What the supervisor leaves to its caller: how an attempt is run, and how the batch ends."""

    def __init__(
        self, launch: Launch, sealer: Sealer, state: BatchState, journal: Journal, run: Runner
    ) -> None:
        self._launch = launch
        self._sealer = sealer
        self._state = state
        self._journal = journal
        self._run = run
        self._store = Store(launch.project.root)
        self._live_path = self._store.batches / state.batch_id / LIVE_NAME
        self._live = self._live_path.read_bytes() if self._live_path.exists() else None
        self._judgement: Json | None = None
        self.versions = VersionWatch(launch)

    async def attempt(self, unit: UnitState, started: AttemptStarted) -> AttemptResult:
        saved = self._launch.saved[unit.index] if self._launch.regrade else None
        request = await request_for(self._sealer, self._state, unit, started, saved)
        request = on_earlier_work(request, self._launch)
        try:
            result = await self._run(request)
        finally:
            self._restore_records_after(unit.task.id)
        if upgrade := self.versions.note(started.agent, result.agent_version):
            self.note(upgrade)
        if request.workspace.revises and result.applicable:
            from ..review.management import note_revision

            await note_revision(self._store.root, request.workspace.revises, result.run_id)
        if self._launch.works_in_checkout and self._state.started.source:
            return replace(result, checkout_head=read_head(self._store.root))
        return result

    def _restore_records_after(self, task_id: str) -> None:
        with suppress(OSError):  # The attempt's own record has met the same trouble, and says so.
            if not self._journal.restore():
                return
            self.note(
                f"Records in {HOME}/ were deleted while {task_id} ran, as `git clean -x` and "
                "`git stash --all` do. This batch's journal is restored; earlier attempts' "
                "records and logs may be gone. Worktree isolation keeps an agent away from them."
            )
            self._store.prepare()
            self._store.write_batch(record_of(self._state))
            if self._live:
                write_atomic(self._live_path, self._live, sync=False, mode=0o600)

    def note(self, *warnings: str) -> None:
        for message in warnings:
            self._journal.append(BatchWarning(message=message), BATCH_ADDRESS)

    async def look(self, last_round: int) -> str | None:
        from ariadne_kit.benchmark.answer import reason_to_stop

        history, record = History(self._store), record_of(self._state)
        return await trio.to_thread.run_sync(reason_to_stop, history, record, last_round)

    async def conclude(self) -> None:
        if self._launch.kind == "trials":
            await try_references(self._sealer, self._state, self._run)
        if self._launch.measurement and self._launch.measurement.judge:
            await self._judge()

    async def _judge(self) -> None:
        from ariadne_kit.benchmark.judge.scoring import judge_batch

        judgement = await judge_batch(self._launch.project, History(self._store), self._state)
        self._judgement = to_builtins(judgement)

    async def finish(self, source: Source | None, warn: Warn) -> BatchView:
        """`source` is the checkout as it was when the batch began."""
        state, journal = self._state, self._journal
        if not self._launch.works_in_checkout and await self._checkout_changed(source):
            self.note(
                "The main checkout changed during the batch. Tasks ran on the commit it began at."
            )
        dismiss_idle_wardens()
        self.note(*trials_refusals(state))
        finished = BatchFinished(
            batch_id=state.batch_id, batch_status=batch_status(state), outcome=batch_outcome(state)
        )
        view = await trio.to_thread.run_sync(self._final_view, warn)
        try:
            # First, so that whoever hears `batch.finished` can read them.
            await trio.to_thread.run_sync(self._write_summary, view)
        except Exception as error:
            problem = AriadneError.of(error).message
            warn(f"The batch's summary or report was not written: {problem} Try `ariadne report`.")
        journal.append(finished, BATCH_ADDRESS)
        journal.close()
        return view

    def _final_view(self, warn: Warn) -> BatchView:
        record = replace(record_of(self._state), benchmark=self._judgement)
        return Records(self._store.root, warn).view_of(record)

    def _write_summary(self, view: BatchView) -> None:
        self._store.write_batch(view.record)
        write_report(view)

    async def _checkout_changed(self, source: Source | None) -> bool:
        try:
            now = await inspect_source(self._store.root, [self._launch.project.config_path])
        except AriadneError:
            return True
        return now != source


async def _clean_up_after_crashes(store: Store, warn: Warn) -> None:
    if (store.home / "promotions").exists():
        from ..review.management import recover

        for message in await recover(store.root):
            warn(message)
    await remove_stale_workspaces(store.root)


def _batch_started(launch: Launch, source: Source | None, seals: dict[str, str]) -> BatchStarted:
    return BatchStarted(
        batch_id=new_id(),
        kind=launch.kind,
        ariadne_version=__version__,
        environment=Environment.current(),
        owner=Owner.current(),
        config_path=launch.project.config_path,
        source=source and source.as_recorded(),
        fingerprints=fingerprints(launch.project),
        seals=seals,
        plan=launch.plan,
        units=launch.units,
        inherited=launch.inherited,
        relation=launch.relation,
        budget=launch.budget,
        measurement=launch.measurement,
        cluster=launch.cluster,
        max_pause_ms=launch.project.config.execution.max_pause_ms,
    )


def _share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and what is free in one is of no use to the rest.

    Python's threads take turns anyway, so they lose nothing by sharing.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def _short_collections() -> Iterator[None]:
    """Hide modules and the plan from the garbage collector, whose scan of them stops the loop."""
    before = gc.get_threshold()
    gc.freeze()
    # What an attempt leaves has reached the oldest generation. Collecting that often keeps each
    # pause short, and Python still skips it until the generation has grown by a quarter.
    gc.set_threshold(2_000, 2, 1)
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*before)
