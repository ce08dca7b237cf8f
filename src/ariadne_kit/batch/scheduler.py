"""The rules of a batch, as pure functions of its state and the time.

`consequences` says what follows from what has happened; once nothing does, `startable` says what
may begin, and `next_wakeup` when to look again.
"""

import math

from ariadne_kit.records.events import BatchEvent, BatchStopping
from ariadne_kit.records.state import WAITING, BatchState, UnitState
from ariadne_kit.records.verdicts import next_verdicts
from ariadne_kit.text import instant, moment

from .budget import over_budget


def consequences(state: BatchState, now: float) -> list[BatchEvent]:
    """The next events. Apply them and ask again, until there are none."""
    if state.undecided or state.stopping:
        return next_verdicts(state, now)
    return [] if round_to_look_at(state) else _reasons_to_stop(state, now)


def round_to_look_at(state: BatchState) -> int | None:
    """The round that has just ended, if the benchmark must look at it before the next begins."""
    if state.running or state.stopping or state.undecided or not state.queue:
        return None
    is_over = state.units[state.queue[0]].spec.trial > state.last_round
    return int(state.last_round) if is_over else None


def startable(state: BatchState, now: float) -> list[UnitState]:
    """The units to start now, in plan order."""
    if state.stopping or any(unit.spec.exclusive for unit in state.running.values()):
        return []
    free = state.concurrency - len(state.running)
    chosen: list[UnitState] = []
    for index in state.queue:
        unit = state.units[index]
        if len(chosen) >= free or unit.spec.trial > state.last_round:
            break
        if _not_before(state, unit) > now:
            continue
        if unit.spec.exclusive:
            # It waits for an idle tree, and nothing overtakes it.
            return chosen if chosen or state.running else [unit]
        chosen.append(unit)
    return chosen


def next_wakeup(state: BatchState, now: float) -> float:
    """When a retry delay or a pause next ends, or the deadline comes; else infinity."""
    ends = [_deadline(state), *(agent.paused_until for agent in state.agents.values())]
    if state.counts["retry_wait"]:
        ends += (state.units[index].retry_at for index in state.queue)
    return min((end for end in ends if end > now), default=math.inf)


def _deadline(state: BatchState) -> float:
    return instant(state.started.budget.deadline) or math.inf


def _not_before(state: BatchState, unit: UnitState) -> float:
    return max(unit.retry_at, state.agents[unit.spec.agent].paused_until)


def _reasons_to_stop(state: BatchState, now: float) -> list[BatchEvent]:
    if not any(state.counts[waiting] for waiting in WAITING) and not state.running:
        return []
    if state.first_failure and state.started.plan.failure_mode == "fail-fast":
        message = f"Stopped because {state.first_failure.task.id} failed (fail-fast)."
        return [BatchStopping(reason="fail-fast", message=message)]
    if state.queue and (overspent := over_budget(state)):
        return [BatchStopping(reason="budget", message=overspent)]
    if state.queue and now >= _deadline(state):
        message = f"The deadline, {moment(state.started.budget.deadline)}, has passed."
        return [BatchStopping(reason="deadline", message=message)]
    return []
