"""The one reducer: a batch's state is the fold of its events, and of nothing else."""

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.agent import Usage
from ariadne_kit.project.plan import PlannedTask, Unit
from ariadne_kit.runtime import BaseEvent, seconds_of

from .attempt_result import AttemptResult
from .events import (
    AgentPaused,
    AgentStopped,
    AttemptFinished,
    AttemptJudged,
    AttemptPhase,
    AttemptPlaced,
    AttemptStarted,
    AttemptUsage,
    BatchCapacity,
    BatchFinished,
    BatchStarted,
    BatchStopping,
    BatchWarning,
    MissingFigure,
    Phase,
    ReferenceTried,
    RoundFinished,
    TaskCancelled,
    TaskFinished,
    TaskRetrying,
)
from .outcomes import UNSCORED, Outcome, TaskState

WAITING: tuple[TaskState, ...] = ("pending", "ready", "retry_wait")
UNFINISHED: tuple[TaskState, ...] = (*WAITING, "running")
_CUT_SHORT: tuple[Outcome, ...] = ("infra_failed", "interrupted", "timeout")


class UnitState(Struct, eq=False):
    index: int
    spec: Unit
    task: PlannedTask
    state: TaskState = "pending"
    outcome: Outcome | None = None
    reason: str | None = None
    blocked_by: int | None = None
    attempts: list[AttemptResult] = []
    """Finished attempts, those of the batches that this one resumes included."""
    running: AttemptStarted | None = None
    phase: Phase | None = None
    worker: str | None = None
    spent: Usage | None = None
    """What the running attempt has spent, as far as is known."""
    is_metered: bool = False
    """Whether a gateway counts `spent`."""
    tries_used: int = 0
    retry_at: float = 0.0
    cancelled: bool = False
    spoiled_by: str | None = None
    """A read-only task that changed the shared tree while this one's last attempt was running."""
    finished_seq: int = 0
    dependents: list[int] = []
    unmet_needs: int = 0


class AgentState(Struct):
    paused_until: float = 0.0
    unavailable_since: float | None = None
    pauses: int = 0
    """How many times in a row the agent was paused, with no attempt getting through."""
    pause_reason: str | None = None
    stopped: str | None = None
    """Why no more of this agent's attempts may start, if that is so."""


class BatchState:
    """Only `apply` changes it, at a cost that does not grow with the batch."""

    def __init__(self, started: BatchStarted) -> None:
        self.started = started
        self.updated_at = started.time
        self.stopping: BatchStopping | None = None
        self.finished: BatchFinished | None = None
        self.warnings: list[str] = []
        self.concurrency = 0 if started.cluster else started.plan.concurrency
        """The plan's, or as much of it as a cluster has slots for."""
        self.agents: defaultdict[str, AgentState] = defaultdict(AgentState)
        self.cost_usd = 0.0
        self.tokens = 0
        """Like `cost_usd`, a lower bound on what this batch has used, running attempts included."""
        self.tokens_unknown = self.cost_unknown = False
        """Whether an attempt has ended without a figure."""
        self.unmetered: tuple[UnitState, MissingFigure] | None = None
        """An agent worked on this unit without the figure that the budget needs."""
        tasks = {task.id: task for task in started.plan.tasks}
        self.units = [
            UnitState(index, spec, tasks[spec.task_id], unmet_needs=len(spec.needs))
            for index, spec in enumerate(started.units)
        ]
        self.counts: Counter[TaskState] = Counter({"pending": len(self.units)})
        self.attempts_by_task: Counter[str] = Counter()
        self.running: dict[str, UnitState] = {}
        """The units that have a running attempt, by its run id."""
        self.queue: list[int] = []
        """Units that are ready or waiting to retry, in plan order."""
        self.undecided: dict[int, None] = {}
        """Units to which something has happened, in that order, that the scheduler must rule on."""
        self.references: dict[str, ReferenceTried] = {}
        """The tries of reference solutions, by task id."""
        self.first_failure: UnitState | None = None
        for unit in self.units:
            for needed in unit.spec.needs:
                self.units[needed].dependents.append(unit.index)
            if not unit.spec.needs:
                self._move(unit, "ready")
        for inherited in started.inherited:
            unit = self.units[inherited.unit]
            unit.attempts += inherited.attempts
            self.attempts_by_task[unit.task.id] += len(inherited.attempts)
            if inherited.verdict:
                unit.outcome = inherited.outcome
                unit.reason = inherited.reason or unit.attempts[-1].failure
                self._finish(unit, inherited.verdict)
        self.last_round: float = math.inf
        """No unit of a later round may start before this one has been looked at."""
        self.stopped_early: str | None = None
        if (asked := started.measurement) and asked.stop_early and not asked.regrade:
            begun = (started.units[each.unit].trial for each in started.inherited)
            self.last_round = max(begun, default=1)

    @property
    def batch_id(self) -> str:
        return self.started.batch_id

    @property
    def unfinished(self) -> int:
        return sum(self.counts[state] for state in UNFINISHED)

    def apply(self, event: BaseEvent) -> None:
        """Fold in one event. Those of other packages change nothing but `updated_at`."""
        if not isinstance(event, BatchFinished):  # `batch.json` is written before that one.
            self.updated_at = event.time or self.updated_at
        match event:
            case AttemptStarted():
                unit = self.running[event.run_id] = self.units[event.unit]
                unit.running, unit.spoiled_by = event, None
                self.attempts_by_task[unit.task.id] += 1
                self._move(unit, "running")
            case AttemptPlaced() if event.run_id in self.running:
                self.running[event.run_id].worker = event.worker
            case AttemptPhase() if event.run_id in self.running:
                self.running[event.run_id].phase = event.phase
            case AttemptUsage() if event.run_id in self.running:
                unit = self.running[event.run_id]
                unit.is_metered = event.metered
                self._spend(unit, event.usage)
                self._note_missing(unit, event.missing)
            case AttemptFinished():
                self._attempt_finished(self.running.pop(event.run_id), event)
            case AttemptJudged(usage=Usage() as used):
                self._count(used, before=Usage())
            case TaskRetrying():
                self._retrying(self.units[event.unit], event)
            case TaskFinished():
                unit = self.units[event.unit]
                unit.outcome, unit.reason = event.outcome, event.reason
                unit.blocked_by = event.blocked_by
                self._finish(unit, event.state)
                if event.state == "failed":
                    self.first_failure = self.first_failure or unit
            case TaskCancelled():
                for unit in self.units:
                    if unit.task.id == event.task_id and unit.state in UNFINISHED:
                        unit.cancelled = True
                        self._reconsider(unit)
            case ReferenceTried():
                self.references[event.task_id] = event
            case AgentPaused():
                agent = self.agents[event.agent]
                agent.paused_until, agent.pause_reason = seconds_of(event.until), event.reason
                agent.unavailable_since = seconds_of(event.since)
                agent.pauses += 1
            case AgentStopped():
                self.agents[event.agent].stopped = event.reason
                for unit in self.units:
                    if unit.spec.agent == event.agent:
                        self._reconsider(unit)
            case BatchStopping():
                self.stopping = event
                for index in self.queue:
                    if self.units[index].state == "retry_wait":
                        self._reconsider(self.units[index])
            case RoundFinished(stop=None):
                self.last_round = event.round + 1
            case RoundFinished():
                self.stopped_early = event.stop
                self._drop_rounds_after(event.round)
            case BatchCapacity():
                self.concurrency = min(event.slots, self.started.plan.concurrency)
            case BatchWarning():
                self.warnings.append(event.message)
            case BatchFinished():
                self.finished = event

    def _drop_rounds_after(self, last: int) -> None:
        """Their units are the last ones, so the others keep their places."""
        while self.units[-1].spec.trial > last:
            unit = self.units.pop()
            self._move(unit, "skipped")
            self.counts["skipped"] -= 1

    def _attempt_finished(self, unit: UnitState, event: AttemptFinished) -> None:
        result, started_seq = event.result, unit.running.seq if unit.running else 0
        # A worker's agent may have begun, and spent, before word of that arrived.
        may_have_spent = unit.spent or unit.phase == "agent_running" or unit.worker
        if result.score is None and may_have_spent:
            # It left no record, and the journal has all that is known.
            result = replace(result, usage=Usage(), partial_usage=unit.spent)
        if not result.regraded:  # Its usage is that of an agent which ran in another batch.
            self._settle_spending(unit, result)
        unit.attempts.append(result)
        unit.running, unit.phase, unit.finished_seq = None, None, event.seq
        unit.worker = None
        unit.cancelled |= event.cancelled
        self.undecided[unit.index] = None
        if result.outage is None and result.outcome not in UNSCORED:
            agent = self.agents[unit.spec.agent]
            agent.unavailable_since, agent.pauses = None, 0
        if self.started.works_in_checkout and "workspace.read-only" in result.failed_policies:
            for other in self.units:
                if other is not unit and (other.running or other.finished_seq > started_seq):
                    other.spoiled_by = other.spoiled_by or unit.task.id
                    if other.state in ("succeeded", "retry_wait"):
                        self.undecided[other.index] = None

    def _spend(self, unit: UnitState, so_far: Usage | None) -> None:
        self._count(so_far or Usage(), before=unit.spent or Usage())
        unit.spent = so_far

    def _count(self, now: Usage, *, before: Usage) -> None:
        self.cost_usd = round(self.cost_usd + (now.cost_usd or 0) - (before.cost_usd or 0), 10)
        self.tokens += (now.total_tokens or 0) - (before.total_tokens or 0)

    def _settle_spending(self, unit: UnitState, result: AttemptResult) -> None:
        self._spend(unit, result.partial_usage or result.usage)
        was_metered, unit.spent, unit.is_metered = unit.is_metered, None, False
        if (usage := result.usage) is None:
            return
        self.tokens_unknown |= usage.total_tokens is None
        self.cost_unknown |= usage.cost_usd is None
        has_finished = result.agent_exit_code == 0 and result.outcome not in _CUT_SHORT
        if has_finished and not was_metered:
            lacks_cost: MissingFigure | None = "cost" if usage.cost_usd is None else None
            self._note_missing(unit, "usage" if usage.total_tokens is None else lacks_cost)

    def _note_missing(self, unit: UnitState, missing: MissingFigure | None) -> None:
        budget = self.started.budget
        needs_tokens = missing == "usage" and budget.max_tokens is not None
        if missing and (needs_tokens or budget.max_cost_usd is not None):
            self.unmetered = self.unmetered or (unit, missing)

    def _retrying(self, unit: UnitState, event: TaskRetrying) -> None:
        last = unit.attempts[-1]
        unit.attempts[-1] = replace(last, retry_reason=last.outcome, retry_delay_ms=event.delay_ms)
        unit.retry_at = seconds_of(event.retry_at)
        unit.tries_used += event.counted
        self.undecided.pop(unit.index, None)
        self._move(unit, "retry_wait")

    def _finish(self, unit: UnitState, verdict: TaskState) -> None:
        self.undecided.pop(unit.index, None)
        self._move(unit, verdict)
        for dependent in (self.units[index] for index in unit.dependents):
            if verdict != "succeeded":
                self._reconsider(dependent)
                continue
            dependent.unmet_needs -= 1
            if not dependent.unmet_needs and dependent.state == "pending":
                self._move(dependent, "ready")

    def _reconsider(self, unit: UnitState) -> None:
        if unit.state in WAITING:
            self.undecided[unit.index] = None

    def _move(self, unit: UnitState, state: TaskState) -> None:
        if unit.state in ("ready", "retry_wait"):
            del self.queue[bisect_left(self.queue, unit.index)]
        if state in ("ready", "retry_wait"):
            insort(self.queue, unit.index)
        self.counts[unit.state] -= 1
        self.counts[state] += 1
        unit.state = state

    def ancestors(self, unit: UnitState) -> list[UnitState]:
        """All that `unit` depends on, directly or not, in plan order."""
        found: set[int] = set()
        stack = list(unit.spec.needs)
        while stack:
            if (index := stack.pop()) not in found:
                found.add(index)
                stack += self.units[index].spec.needs
        return [self.units[index] for index in sorted(found)]
