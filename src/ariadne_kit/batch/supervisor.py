"""The batch: the actor that supervises attempts and carries out the scheduler's rulings."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress

import trio

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.events import (
    BATCH_ADDRESS,
    AttemptFinished,
    AttemptStarted,
    BatchStopping,
    RoundFinished,
    StopReason,
    TaskCancelled,
)
from ariadne_kit.records.journal import unrecorded_result
from ariadne_kit.records.paths import new_id
from ariadne_kit.records.state import UNFINISHED, BatchState, UnitState
from ariadne_kit.runtime import (
    Actor,
    BaseEvent,
    CancelReason,
    Entry,
    Message,
    Stopped,
    current_actor,
    is_within,
    open_actor,
)

from . import scheduler
from .budget import is_about_to_spend, stop_if_over_budget

# The wall clock jumps when a laptop wakes up, and a timer does not notice.
_LONGEST_SLEEP_SECONDS = 30

Attempter = Callable[[UnitState, AttemptStarted], Awaitable[AttemptResult]]
"""Runs one attempt. It must wind down and return a result when its actor is cancelled."""
Looker = Callable[[int], Awaitable[str | None]]
"""Given the round that has ended, says why the benchmark may stop there, if it may."""


class LookAgain(Message, frozen=True):
    """Tells the batch that what it may do has changed, as when a cluster gains a worker."""


def wake(batch: Actor) -> None:
    with suppress(trio.WouldBlock):  # With a full mailbox it is about to look again anyway.
        batch.send_nowait(LookAgain())


async def supervise(
    state: BatchState,
    attempt: Attempter,
    clock: Callable[[], float] = time.time,
    *,
    serving: Callable[[Actor, BatchState], AbstractContextManager[None]] | None = None,
    look: Looker | None = None,
    conclude: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Run every unit to its verdict. `state` must be listening to the current journal.

    `serving` is entered meanwhile, so that a cluster can send the batch its messages.
    `conclude` then runs as the batch's own actor, so that whatever cancels the batch cancels it.
    """
    async with open_actor(BATCH_ADDRESS, winds_down=True) as actor:
        batch = _Batch(actor, state, attempt, clock)
        with (
            actor.journal.listen(batch.hold_to_budget),
            serving(actor, state) if serving else nullcontext(),
        ):
            await batch.run(look)
        if conclude:
            await conclude()
            batch.settle()


class _Batch:
    def __init__(
        self, actor: Actor, state: BatchState, attempt: Attempter, clock: Callable[[], float]
    ) -> None:
        self.actor = actor
        self.state = state
        self.attempt = attempt
        self.clock = clock
        self.children: dict[Actor, AttemptStarted] = {}
        self.cancel_noted = False
        self.synced_seq = 0
        actor.cancel_pending = self.cancel_task

    async def run(self, look: Looker | None) -> None:
        while True:
            now = self.settle()
            if not self.state.unfinished:
                return
            if look and (ended := scheduler.round_to_look_at(self.state)):
                self.actor.emit(RoundFinished(round=ended, stop=await look(ended)))
                continue
            for unit in scheduler.startable(self.state, now):
                self.start(unit)
            sleep = min(scheduler.next_wakeup(self.state, now) - now, _LONGEST_SLEEP_SECONDS)
            with (
                trio.move_on_after(sleep),
                nullcontext() if self.cancel_noted else self.actor.interruptible(),
            ):
                if isinstance(message := await self.actor.receive(), Stopped):
                    self.finish(message)

    def settle(self) -> float:
        if self.actor.cancel_reason and not self.cancel_noted:
            self.cancel_noted = True
            if self.actor.cancel_reason == "signal":
                self.stop("signal", "Interrupted by a signal.")
            else:
                self.stop("user", "The batch was cancelled.")
        now = self.clock()
        while events := scheduler.consequences(self.state, now):
            for event in events:
                self.actor.emit(event)
        return now

    def stop(self, reason: StopReason, message: str) -> None:
        self.actor.emit(BatchStopping(reason=reason, message=message))

    def hold_to_budget(self, event: BaseEvent, _: Entry) -> None:
        """End an attempt whose agent is about to spend more, if nothing is left.

        A listener, not a message, so that the attempt is cancelled before its request is sent.
        """
        if not is_about_to_spend(event):
            return
        for child in self.children:
            if is_within(event.actor, child.address) and stop_if_over_budget(
                self.actor, self.state
            ):
                child.cancel("budget")

    def start(self, unit: UnitState) -> None:
        started = AttemptStarted(
            unit=unit.index,
            task_id=unit.task.id,
            run_id=new_id(),
            agent=unit.spec.agent,
            trial=unit.spec.trial,
            attempt=len(unit.attempts) + 1,
        )
        name = f"{unit.task.id}/{self.state.attempts_by_task[unit.task.id] + 1}"
        child = self.actor.spawn(name, self.attempt_durably, unit, winds_down=True)
        self.children[child] = child.emit(started)

    async def attempt_durably(self, unit: UnitState) -> AttemptResult:
        started = self.children[current_actor()]
        result = await self.attempt(unit, started)
        # After a power cut, the attempt's record is found through its `attempt.started`. The end
        # of another attempt may already have put that on the disk.
        if started.seq > self.synced_seq:
            last = self.actor.journal.last_seq
            try:
                await self.actor.journal.sync()
                self.synced_seq = last
            except OSError as error:
                self.cannot_record(error)
        return result

    def finish(self, stopped: Stopped) -> None:
        started, result = self.children.pop(stopped.actor), stopped.result
        if stopped.error:
            failure = printable(AriadneError.of(stopped.error).message)
            result = unrecorded_result(started, "internal_failed", "failed", failure)
            if isinstance(stopped.error, OSError):
                self.cannot_record(stopped.error)
        cancelled = stopped.actor.cancel_reason is not None
        stopped.actor.emit(AttemptFinished.of(started, result, cancelled=cancelled))

    def cannot_record(self, error: OSError) -> None:
        if not (self.state.stopping and self.state.stopping.reason in ("error", "signal", "user")):
            self.stop("error", f"Records cannot be written: {AriadneError.of(error).message}")

    def cancel_task(self, address: str, reason: CancelReason) -> bool:
        task_id = address.removeprefix(f"{self.actor.address}/")
        if not any(u.task.id == task_id and u.state in UNFINISHED for u in self.state.units):
            return False
        self.actor.emit(TaskCancelled(task_id=task_id, reason=reason))
        self.settle()
        wake(self.actor)
        return True
