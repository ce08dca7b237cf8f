"""The workers that a batch may use, as they come and go, and the function that runs an attempt."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import trio

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.harness.attempt import AttemptRequest
from ariadne_kit.harness.batch import BATCH_ADDRESS
from ariadne_kit.harness.events import (
    BatchCapacity,
    BatchEvent,
    BatchStopping,
    BatchWarning,
    Budget,
)
from ariadne_kit.harness.records import AttemptResult
from ariadne_kit.harness.state import BatchState
from ariadne_kit.runtime import Journal, Redactor, current_actor, open_nursery
from ariadne_kit.text import duration

from .checks import differences, versions
from .connection import Connection, Listed, SchedulerLostError, WorkerLostError, connect
from .local import start_local
from .luggage import left_behind
from .member import Member
from .messages import Leave, Needs
from .trial import INTERRUPTED, Loss, Trial

_ROLL_CALL_SECONDS = 1
# The scheduler goes on listing a dead worker for a moment, and a dead machine for longer.
_RETRY_SECONDS = 2
_RECHECK_SECONDS = 30
_LEAVE_SECONDS = 2
# Pieces in flight, so that on a slow line each still arrives in time.
_UPLOADS = 4


@asynccontextmanager
async def open_cluster(address: str, needs: Needs, local_slots: int) -> AsyncIterator["Cluster"]:
    """Connect, and check the workers that are there. Raises AriadneError if none of them will do.

    The address `local` starts a cluster with `local_slots`.
    """
    async with AsyncExitStack() as stack:
        reachable, security = address, None
        if address == "local":
            reachable, security = await stack.enter_async_context(start_local(local_slots))
        connection = await stack.enter_async_context(connect(reachable, security))
        nursery = await stack.enter_async_context(open_nursery())
        cluster = Cluster(reachable, connection, needs, nursery)
        await cluster.muster()
        yield cluster
        await cluster.leave()
        nursery.cancel_scope.cancel()


class Cluster:
    """A batch starts an attempt only while a slot is free, so none is timed while it queues."""

    def __init__(
        self, address: str, connection: Connection, needs: Needs, nursery: trio.Nursery
    ) -> None:
        self._address = address
        self._connection = connection
        self._needs = needs
        self._nursery = nursery
        self._redactor = Redactor(os.environ)
        self._uploads = trio.Semaphore(_UPLOADS)
        self._members: dict[Member, trio.CancelScope] = {}
        self._attended: set[str] = set()
        self._retired: set[str] = set()
        self._checking = 0
        self._refusals: dict[str, str] = {}
        self._first: Member | None = None
        self._lost: str | None = None
        self._changed = trio.lowlevel.ParkingLot()
        self._unsaid: list[BatchEvent] = []
        self._say: Callable[[BatchEvent], object] = self._unsaid.append
        self._capacity: BatchCapacity | None = None
        self._state: BatchState | None = None
        self._has_warned = False

    async def muster(self) -> None:
        await self._call_roll()
        while self._checking and not self._lost:
            await self._changed.park()
        if self._lost:
            raise AriadneError("CLUSTER_UNREACHABLE", self._lost, exit_code=ExitCode.UNFINISHED)
        if self._refusals and not self._members:
            reasons = [f"\n  {name}: {why}." for name, why in sorted(self._refusals.items())]
            raise AriadneError(
                "CLUSTER_WORKERS_UNFIT",
                f"No worker at {self._address} can run these trials.{''.join(reasons)}",
                correction="Give each worker this version of Ariadne, and the programs and keys "
                "that the trials use, then start it again.",
            )
        self._nursery.start_soon(self._keep_calling_roll)

    @contextmanager
    def serving(self, journal: Journal, state: BatchState) -> Iterator[None]:
        """Tell a batch how many attempts it may run, and what becomes of its workers."""

        def say(event: BatchEvent) -> None:
            if state.unfinished and not state.stopping:
                journal.append(event, BATCH_ADDRESS)

        self._state, self._say, self._capacity = state, say, None
        for event in self._unsaid:
            if not isinstance(event, BatchCapacity):
                say(event)
        self._note_change()
        try:
            yield
        finally:
            self._say = lambda _: None

    async def run(self, request: AttemptRequest) -> AttemptResult:
        """Takes the place of `run_attempt`."""
        trial = Trial(request, self._redactor)
        if not self._has_warned and (warning := left_behind(request)):
            self._has_warned = True
            self._say(BatchWarning(message=warning))
        # Only if a worker has gone since the batch began this attempt is there a wait.
        with current_actor().interruptible():
            while not (self._lost or self._roomiest()):
                await self._changed.park()
        if self._lost:
            trial.end(Loss("CLUSTER_LOST", self._lost))
        elif member := self._roomiest():
            await self._run_on(member, trial)
        else:
            trial.end(INTERRUPTED)
        return await trial.record()

    async def leave(self) -> None:
        with trio.move_on_after(_LEAVE_SECONDS):
            async with open_nursery() as nursery:
                for member in self._members:
                    nursery.start_soon(_dismiss, member)

    async def _run_on(self, member: Member, trial: Trial) -> None:
        member.trials[trial.request.run_id] = trial
        try:
            with self._noting_losses(member):
                await trial.run_on(member, self._allowance())
            if isinstance(trial.ending, Loss) and trial.ending.code == "WORKER_FAILED":
                self._retire(member, trial.ending.message)
        finally:
            del member.trials[trial.request.run_id]
            self._note_change()

    def _allowance(self) -> Budget:
        assert self._state
        cost, tokens = (
            self._state.started.budget.max_cost_usd,
            self._state.started.budget.max_tokens,
        )
        return Budget(
            max_cost_usd=cost and cost - self._state.cost_usd,
            max_tokens=tokens and tokens - self._state.tokens,
        )

    def _roomiest(self) -> Member | None:
        free = [member for member in self._members if len(member.trials) < member.slots]
        return min(free, key=lambda member: len(member.trials) / member.slots, default=None)

    async def _keep_calling_roll(self) -> None:
        waited = 0
        while not self._lost:
            await trio.sleep(_ROLL_CALL_SECONDS)
            await self._call_roll()
            idle = not any(member.slots for member in self._members)
            waited = waited + _ROLL_CALL_SECONDS if idle else 0
            if self._state and waited * 1000 > self._state.started.max_pause_ms:
                how_long = duration(self._state.started.max_pause_ms)
                self._lose(
                    f"The cluster at {self._address} has had no usable worker for {how_long} "
                    "(execution.max_pause_ms)."
                )

    async def _call_roll(self) -> None:
        try:
            present = await self._connection.workers()
        except SchedulerLostError as error:
            self._lose_scheduler(error)
            return
        for member in list(self._members):
            if entry := present.get(member.worker.address):
                member.listed = entry
            else:
                self._drop(member, "it has left the cluster")
        self._retired &= present.keys()
        for address in present.keys() - self._attended - self._retired:
            if present[address].status == "running":
                self._attended.add(address)
                self._checking += 1
                self._nursery.start_soon(self._attend, address, present[address])
        self._note_change()

    async def _attend(self, address: str, entry: Listed) -> None:
        """One worker, from its check until it is lost. If it is still there, it starts afresh."""
        member = Member(self._connection, address, entry, self._uploads)
        try:
            problems = await member.enlist(self._needs)
        except WorkerLostError as error:
            problems = (str(error),)
        except SchedulerLostError as error:
            self._lose_scheduler(error)
            return
        self._checking -= 1
        if problems:
            self._refuse(member, "; ".join(problems))
            await trio.sleep(_RECHECK_SECONDS)
            self._attended.discard(address)
            return
        self._compare(member)
        with trio.CancelScope() as self._members[member], self._noting_losses(member):
            self._note_change()
            await member.follow()
        if not self._lost:
            with trio.move_on_after(_LEAVE_SECONDS):
                await _dismiss(member)
        await trio.sleep(_RETRY_SECONDS)
        self._attended.discard(address)

    @contextmanager
    def _noting_losses(self, member: Member) -> Iterator[None]:
        try:
            yield
        except* SchedulerLostError as group:
            self._lose_scheduler(group.exceptions[0])
        except* WorkerLostError as group:
            self._drop(member, str(group.exceptions[0]))

    def _refuse(self, member: Member, why: str) -> None:
        label = member.worker.label
        if self._refusals.get(label) != why:
            self._refusals[label] = why
            self._say(BatchWarning(message=f"Worker {label} gets no trials: {why}."))
        self._note_change()

    def _compare(self, member: Member) -> None:
        first = self._first = self._first or member
        found = [
            *differences(member.versions, versions(), "this machine"),
            *differences(member.worker.programs, first.worker.programs, first.worker.label),
        ]
        if found:
            message = f"Worker {member.worker.label} differs: {'; '.join(found)}."
            self._say(BatchWarning(message=message))

    def _retire(self, member: Member, why: str) -> None:
        """A worker with a full disk would fail trials faster than the others can run them."""
        if not member.retired:
            member.retired = True
            self._retired.add(member.worker.address)
            self._say(BatchWarning(message=f"{why} It gets no more trials."))

    def _drop(self, member: Member, why: str) -> None:
        if not (following := self._members.pop(member, None)):
            return
        following.cancel()
        message = f"Worker {member.worker.label} was lost: {why}."
        self._say(BatchWarning(message=message))
        self._note_change()
        for trial in member.trials.values():
            trial.end(Loss("WORKER_LOST", message))

    def _lose_scheduler(self, error: BaseException) -> None:
        self._lose(f"The Dask scheduler at {self._address} was lost: {error}.")

    def _lose(self, message: str) -> None:
        if self._lost:
            return
        self._lost = message
        self._say(BatchStopping(reason="cluster", message=message))
        for member, following in self._members.items():
            following.cancel()
            for trial in member.trials.values():
                trial.end(Loss("CLUSTER_LOST", message))
        self._members.clear()
        self._note_change()

    def _note_change(self) -> None:
        self._changed.unpark_all()
        capacity = BatchCapacity(
            slots=sum(member.slots for member in self._members),
            workers=sum(bool(member.slots) for member in self._members),
        )
        if capacity != self._capacity:
            self._capacity = capacity
            self._say(capacity)


async def _dismiss(member: Member) -> None:
    """A courtesy: a session that is not asked for news ends by itself."""
    with suppress(SchedulerLostError, WorkerLostError):
        await member.order(Leave())
