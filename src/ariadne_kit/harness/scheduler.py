"""The rules of a batch, as pure functions of its state and the time.

`consequences` says what follows from what has happened; once nothing does, `startable` says what
may begin, and `next_wakeup` when to look again.
"""

import math

from ariadne_kit.runtime import seconds_of, timestamp

from .config import MAX_RETRY_DELAY_MS
from .events import (
    AgentPaused,
    AgentStopped,
    BatchEvent,
    BatchStopping,
    TaskFinished,
    TaskRetrying,
)
from .outcomes import UNSCORED, Outcome, TaskState
from .records import Outage
from .spending import dollars
from .state import WAITING, BatchState, UnitState

MAX_BACKOFF_SECONDS = 300
MAX_RERUNS = 2
"""Of a trial that failed for reasons that are not the agent's."""


def consequences(state: BatchState, now: float) -> list[BatchEvent]:
    """The next events. Apply them and ask again, until there are none."""
    if state.undecided:
        return _rule_on(state, state.units[next(iter(state.undecided))], now)
    if state.stopping is None:
        return _reasons_to_stop(state)
    if state.running:
        return []
    waiting = (unit for unit in state.units if unit.state in WAITING)
    return [_verdict(unit, "skipped", None, state.stopping.message) for unit in waiting]


def startable(state: BatchState, now: float) -> list[UnitState]:
    """The units to start now, in plan order."""
    if state.stopping or any(unit.spec.exclusive for unit in state.running.values()):
        return []
    free = state.concurrency - len(state.running)
    chosen: list[UnitState] = []
    for index in state.queue:
        unit = state.units[index]
        if len(chosen) >= free:
            break
        if _not_before(state, unit) > now:
            continue
        if unit.spec.exclusive:
            # It waits for an idle tree, and nothing overtakes it.
            return chosen if chosen or state.running else [unit]
        chosen.append(unit)
    return chosen


def next_wakeup(state: BatchState, now: float) -> float:
    """When a retry delay or a pause next ends; infinity if none is running."""
    ends = [agent.paused_until for agent in state.agents.values()]
    if state.counts["retry_wait"]:
        ends += (state.units[index].retry_at for index in state.queue)
    return min((end for end in ends if end > now), default=math.inf)


def over_budget(state: BatchState) -> str | None:
    """Why nothing more may be spent, if that is so."""
    cost, tokens = state.started.budget.max_cost_usd, state.started.budget.max_tokens
    if cost is not None and state.cost_usd >= cost:
        return f"Spent {dollars(state.cost_usd)} of a budget of {dollars(cost)}."
    if tokens is not None and state.tokens >= tokens:
        return f"Used {state.tokens:,} tokens of a budget of {tokens:,}."
    if unit := state.unmetered:
        usage = unit.attempts[-1].usage
        missing = "cost. Give it a `price`" if usage and usage.total_tokens else "usage"
        return (
            f"The budget cannot be enforced: for {unit.task.id}, the agent {unit.spec.agent} "
            f"did not report its {missing}."
        )
    return None


def _not_before(state: BatchState, unit: UnitState) -> float:
    return max(unit.retry_at, state.agents[unit.spec.agent].paused_until)


def _reasons_to_stop(state: BatchState) -> list[BatchEvent]:
    if not any(state.counts[waiting] for waiting in WAITING) and not state.running:
        return []
    if state.first_failure and state.started.plan.failure_mode == "fail-fast":
        message = f"Stopped because {state.first_failure.task.id} failed (fail-fast)."
        return [BatchStopping(reason="fail-fast", message=message)]
    if state.queue and (overspent := over_budget(state)):
        return [BatchStopping(reason="budget", message=overspent)]
    return []


def _rule_on(state: BatchState, unit: UnitState, now: float) -> list[BatchEvent]:
    if unit.spoiled_by and unit.attempts[-1].outcome != "interrupted":
        last = unit.attempts[-1]
        if last.failed_policies:
            return [_verdict(unit, "failed", last.outcome, last.failure)]
        reason = (
            f"[PARALLEL_SAFETY_VIOLATION] The read-only task {unit.spoiled_by} changed the shared "
            "tree while this task was running."
        )
        outcome = "policy_failed" if last.outcome == "passed" else last.outcome
        return [_verdict(unit, "failed", outcome, reason)]
    if unit.state == "running":
        return _after_attempt(state, unit, now)
    return [_without_another_attempt(state, unit)]


def _after_attempt(state: BatchState, unit: UnitState, now: float) -> list[BatchEvent]:
    last, retry = unit.attempts[-1], unit.task.retry
    if last.outcome == "passed":
        return [_verdict(unit, "succeeded", "passed", None)]
    if last.outcome == "interrupted":
        ended: TaskState = "incomplete" if last.status == "incomplete" else "interrupted"
        stopping = state.stopping
        reason = stopping.message if stopping and stopping.reason == "budget" else last.failure
        return [_verdict(unit, ended, "interrupted", reason)]
    events = _pause_or_stop(state, unit, last.outage, now) if last.outage else []
    delay_ms = 0
    if last.outage and last.outage.kind == "limit":
        counted, again = False, True
    elif state.started.kind == "trials":
        counted, again = True, last.outcome in UNSCORED and unit.tries_used < MAX_RERUNS
    elif last.outage:
        counted, again = False, True
    else:
        counted, again = True, last.retry_eligible and unit.tries_used + 1 < retry.attempts
        factor = 2**unit.tries_used if retry.backoff == "exponential" else 1
        delay_ms = min(retry.delay_ms * factor, MAX_RETRY_DELAY_MS)
    if not again or any(isinstance(event, AgentStopped) for event in events):
        return [_verdict(unit, "failed", last.outcome, last.failure), *events]
    if unit.cancelled or state.stopping or state.agents[unit.spec.agent].stopped:
        return [_without_another_attempt(state, unit), *events]
    retrying = TaskRetrying(
        unit=unit.index,
        task_id=unit.task.id,
        retry_at=timestamp(now + delay_ms / 1000),
        delay_ms=delay_ms,
        counted=counted,
    )
    return [*events, retrying]


def _pause_or_stop(
    state: BatchState, unit: UnitState, outage: Outage, now: float
) -> list[BatchEvent]:
    name, agent = unit.spec.agent, state.agents[unit.spec.agent]
    if outage.kind == "machine" or agent.stopped or state.stopping:
        return []
    if outage.kind == "credentials":
        return [AgentStopped(agent=name, reason=outage.message)]
    reset = seconds_of(outage.reset_at) if outage.reset_at else 0.0
    if now < agent.paused_until >= reset:
        return []  # Another attempt has already met this outage.
    since = now if agent.unavailable_since is None else agent.unavailable_since
    until = max(reset, now + min(2**agent.pauses, MAX_BACKOFF_SECONDS))
    if (until - since) * 1000 > state.started.max_pause_ms:
        reason = f"{outage.message} Waiting for it would exceed execution.max_pause_ms."
        return [AgentStopped(agent=name, reason=reason)]
    return [
        AgentPaused(
            agent=name, since=timestamp(since), until=timestamp(until), reason=outage.message
        )
    ]


def _without_another_attempt(state: BatchState, unit: UnitState) -> TaskFinished:
    """The verdict on a unit that would have run, had something else not come first."""
    if unit.cancelled:
        return _verdict(unit, "interrupted", "interrupted", "Cancelled.")
    needs = [state.units[index] for index in unit.spec.needs]
    for needed in needs:
        if needed.state in ("failed", "blocked", "interrupted", "incomplete"):
            ended = "failed" if needed.state == "failed" else f"is {needed.state}"
            reason = f"It depends on {needed.task.id}, which {ended}."
            return _verdict(unit, "blocked", needed.outcome, reason, needed.index)
    if unit.state in ("running", "retry_wait"):
        if state.stopping and state.stopping.reason in ("signal", "user"):
            return _verdict(unit, "interrupted", "interrupted", state.stopping.message)
        return _verdict(unit, "failed", unit.attempts[-1].outcome, unit.attempts[-1].failure)
    skipped = next((needed.reason for needed in needs if needed.state == "skipped"), None)
    return _verdict(unit, "skipped", None, state.agents[unit.spec.agent].stopped or skipped)


def _verdict(
    unit: UnitState,
    state: TaskState,
    outcome: Outcome | None,
    reason: str | None,
    blocked_by: int | None = None,
) -> TaskFinished:
    return TaskFinished(
        unit=unit.index,
        task_id=unit.task.id,
        state=state,
        outcome=outcome,
        reason=reason,
        blocked_by=blocked_by,
    )
