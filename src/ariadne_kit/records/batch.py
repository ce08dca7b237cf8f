"""`batch.json`: what a batch's state adds up to, as it is stored."""

from typing import Any

from ariadne_kit.agent import Usage
from ariadne_kit.documents import Record
from ariadne_kit.errors import ExitCode
from ariadne_kit.project.config import Retry, WorkspaceMode
from ariadne_kit.project.plan import Plan
from ariadne_kit.runtime import Owner, seconds_of

from .attempt_result import AttemptResult
from .events import AgentSetup, Measurement, Relation
from .outcomes import EXIT_CODES, BatchStatus, Outcome, RunStatus, TaskState, run_status, worst
from .paths import HOME, JOURNAL_NAME
from .run import Artifacts, Environment, Failure, ProjectInfo, Stage
from .spending import at_least, partial_usage
from .state import BatchState, UnitState

BATCH_VERSION = 3
# A chain of 10,000 blocked tasks would otherwise be stored 10,000 times.
_LONGEST_CHAIN = 32


class BlockReason(Record, frozen=True, kw_only=True):
    dependency_id: str
    dependency_state: TaskState
    run_id: str | None = None
    outcome: Outcome | None = None
    chain: tuple[str, ...]
    message: str


class BatchTask(Record, frozen=True, kw_only=True):
    id: str
    name: str
    file: str
    agent: str | None = None
    trial: int | None = None
    serves: str | None = None
    """For a dependency in a benchmark: the task whose trial it is a part of."""
    dependencies: tuple[str, ...]
    workspace_mode: WorkspaceMode
    retry: Retry
    state: TaskState
    final_outcome: Outcome | None = None
    attempts: tuple[AttemptResult, ...]
    final_attempt: int | None = None
    block_reason: BlockReason | None = None
    skip_reason: str | None = None
    reason: str | None = None
    """Why it did not succeed, whatever its state."""
    warnings: tuple[str, ...]


class BrokenTask(Record, frozen=True, kw_only=True):
    """A task that no trial passed, and that its own reference solution fails."""

    task_id: str
    failure: str
    logs: str | None = None


class BatchSummary(Record, frozen=True, kw_only=True):
    total: int
    succeeded: int
    failed: int
    blocked: int
    skipped: int
    interrupted: int
    incomplete: int
    retried: int
    score: float | None
    status: BatchStatus
    outcome: Outcome
    usage: Usage | None = None
    partial_usage: Usage | None = None
    """A lower bound, where a figure of `usage` is not known."""


class BatchRecord(Record, frozen=True, kw_only=True):
    schema_version: int
    kind: str
    run_id: str
    batch_id: str
    status: RunStatus
    batch_status: BatchStatus
    outcome: Outcome
    started_at: str
    updated_at: str
    completed_at: str | None = None
    duration_ms: int | None = None
    ariadne_version: str
    environment: Environment
    owner: Owner
    project: ProjectInfo
    config_path: str | None = None
    config_fingerprint: str | None = None
    source_head: str | None = None
    source_dirty: bool | None = None
    dirty_base_acknowledged: bool | None = None
    excluded_source_changes: tuple[str, ...] | None = None
    more_excluded_source_changes: int = 0
    repository_id: str | None = None
    plan: Plan | None = None
    """Absent only where the TypeScript tool failed before planning."""
    tasks: tuple[BatchTask, ...]
    lifecycle: tuple[Stage, ...]
    failures: tuple[Failure, ...]
    warnings: tuple[str, ...]
    relation: Relation | None = None
    measurement: Measurement | None = None
    setups: dict[str, AgentSetup] | None = None
    stopped_early: str | None = None
    """Why the later rounds were not needed. `tasks` does not have them."""
    broken_tasks: tuple[BrokenTask, ...] = ()
    benchmark: dict[str, Any] | None = None
    summary: BatchSummary
    artifacts: Artifacts

    @property
    def has_trials(self) -> bool:
        return bool(self.measurement and self.measurement.trials)


def record_of(state: BatchState) -> BatchRecord:
    started, source, plan = state.started, state.started.source, state.started.plan
    status, outcome = batch_status(state), batch_outcome(state)
    folder = f"{HOME}/batches/{state.batch_id}"
    elapsed_ms = round((seconds_of(state.updated_at) - seconds_of(started.time)) * 1000)
    excluded = source if plan.isolation != "shared" else None
    return BatchRecord(
        schema_version=BATCH_VERSION,
        kind="batch",
        run_id=state.batch_id,
        batch_id=state.batch_id,
        status=_run_status(status, outcome),
        batch_status=status,
        outcome=outcome,
        started_at=started.time,
        updated_at=state.updated_at,
        completed_at=None if status in ("running", "abandoned") else state.updated_at,
        duration_ms=None if status == "running" else elapsed_ms,
        ariadne_version=started.ariadne_version,
        environment=started.environment,
        owner=started.owner,
        project=ProjectInfo.of(started.config_path, source),
        config_path=started.config_path,
        config_fingerprint=plan.config_fingerprint,
        source_head=source.head if source else None,
        source_dirty=bool(source.dirty_paths) if source else None,
        dirty_base_acknowledged=plan.dirty_base_acknowledged,
        excluded_source_changes=excluded.dirty_paths if excluded else (),
        more_excluded_source_changes=excluded.more_dirty_paths if excluded else 0,
        repository_id=source.repository_id if source else None,
        plan=plan,
        tasks=tuple(_task(state, unit) for unit in state.units),
        lifecycle=_lifecycle(state, status),
        failures=_failures(state),
        warnings=tuple(state.warnings),
        relation=started.relation,
        measurement=started.measurement,
        setups=started.setups or None,
        stopped_early=state.stopped_early,
        broken_tasks=tuple(
            BrokenTask(task_id=tried.task_id, failure=tried.failure, logs=tried.logs)
            for tried in state.references.values()
            if tried.failure
        ),
        summary=_summary(state, status, outcome),
        artifacts=Artifacts(
            manifest=f"{folder}/batch.json",
            report=f"{folder}/report.html",
            journal=f"{folder}/{JOURNAL_NAME}",
        ),
    )


def _run_status(status: BatchStatus, outcome: Outcome) -> RunStatus:
    match status:
        case "running" | "interrupted" | "incomplete" | "abandoned":
            return status
    return "failed" if outcome == "interrupted" else run_status(outcome)


def _task(state: BatchState, unit: UnitState) -> BatchTask:
    task = unit.task
    return BatchTask(
        id=task.id,
        name=task.name,
        file=task.file,
        agent=unit.spec.agent,
        trial=unit.spec.trial if state.started.kind == "trials" else None,
        serves=unit.spec.serves,
        dependencies=task.dependencies,
        workspace_mode=task.workspace_mode,
        retry=task.retry,
        state=unit.state,
        final_outcome=unit.outcome,
        attempts=tuple(unit.attempts),
        final_attempt=unit.attempts[-1].attempt if unit.attempts else None,
        block_reason=_block_reason(state, unit),
        skip_reason=unit.reason if unit.state == "skipped" else None,
        reason=unit.reason,
        warnings=tuple(dict.fromkeys(w for attempt in unit.attempts for w in attempt.warnings)),
    )


def _block_reason(state: BatchState, unit: UnitState) -> BlockReason | None:
    chain = [unit]
    while chain[-1].blocked_by is not None and len(chain) < _LONGEST_CHAIN:
        chain.append(state.units[chain[-1].blocked_by])
    if len(chain) == 1:
        return None
    return BlockReason(
        dependency_id=chain[1].task.id,
        dependency_state=chain[1].state,
        run_id=chain[-1].attempts[-1].run_id if chain[-1].attempts else None,
        outcome=unit.outcome,
        chain=tuple(link.task.id for link in reversed(chain)),
        message=unit.reason or "",
    )


def _lifecycle(state: BatchState, status: BatchStatus) -> tuple[Stage, ...]:
    stages = [Stage(stage=s, at=state.started.time) for s in ("created", "planning", "running")]
    if (stopping := state.stopping) and stopping.reason != "abandoned":
        stages.append(Stage(stage="cancelling", at=stopping.time, detail=stopping.message))
    if status not in ("running", "abandoned"):
        stages += (Stage(stage=s, at=state.updated_at) for s in ("persisting", "completed"))
    return tuple(stages)


_STOP_FAILURES = {
    "signal": ("user_interruption", "BATCH_INTERRUPTED"),
    "user": ("user_interruption", "BATCH_CANCELLED"),
    "budget": ("budget", "BUDGET_REACHED"),
    "deadline": ("deadline", "DEADLINE_REACHED"),
    "cluster": ("infrastructure", "CLUSTER_LOST"),
    "error": ("persistence", "PERSISTENCE_FAILED"),
    "abandoned": ("internal", "BATCH_ABANDONED"),
}


def _failures(state: BatchState) -> tuple[Failure, ...]:
    found = [
        ("infrastructure", "AGENT_STOPPED", f"The agent {name} was stopped: {agent.stopped}")
        for name, agent in state.agents.items()
        if agent.stopped
    ]
    if state.stopping and state.stopping.reason in _STOP_FAILURES:
        found.insert(0, (*_STOP_FAILURES[state.stopping.reason], state.stopping.message))
    found += (
        ("policy_violation", "PARALLEL_SAFETY_VIOLATION", message)
        for name in dict.fromkeys(unit.spoiled_by for unit in state.units if unit.spoiled_by)
        for message in [f"Files changed while the read-only task {name} overlapped others."]
    )
    return tuple(Failure(category=c, code=k, stage="running", message=m) for c, k, m in found)


def _summary(state: BatchState, status: BatchStatus, outcome: Outcome) -> BatchSummary:
    finals = [unit.attempts[-1] for unit in state.units if unit.attempts]
    scores = [attempt.score for attempt in finals if attempt.score is not None]
    attempts = [attempt for unit in state.units for attempt in unit.attempts]
    if (measurement := state.started.measurement) and measurement.regrade:
        attempts = []  # All that they used was spent, and is counted, in the regraded batch.
    usages = [attempt.usage for attempt in attempts if attempt.usage]
    usage = Usage.sum(usages) if usages else None
    return BatchSummary(
        total=len(state.units),
        succeeded=state.counts["succeeded"],
        failed=state.counts["failed"],
        blocked=state.counts["blocked"],
        skipped=state.counts["skipped"],
        interrupted=state.counts["interrupted"],
        incomplete=state.counts["incomplete"],
        retried=sum(len(unit.attempts) > 1 for unit in state.units),
        score=round(sum(scores) / len(scores), 2) if scores else None,
        status=status,
        outcome=outcome,
        usage=usage,
        partial_usage=partial_usage(usage, at_least(a.partial_usage or a.usage for a in attempts)),
    )


def batch_outcome(state: BatchState) -> Outcome:
    if state.stopping and state.stopping.reason in ("signal", "user", "abandoned"):
        return "interrupted"
    if state.stopping and state.stopping.reason == "error":
        return "internal_failed"
    outcome = worst(unit.outcome for unit in state.units if unit.outcome)
    return "interrupted" if outcome == "passed" and state.counts["skipped"] else outcome


def batch_status(state: BatchState) -> BatchStatus:
    """The status that the batch has, or would have if it finished now with nothing unfinished."""
    reason = state.stopping.reason if state.stopping else None
    if reason == "abandoned":
        return "abandoned"
    if state.unfinished:
        return "running"
    if reason in ("signal", "user"):
        return "interrupted"
    if reason == "error" or _was_cut_short(state):
        return "incomplete"
    if state.counts["succeeded"] < len(state.units):
        return "partially_failed" if state.counts["succeeded"] else "failed"
    uneventful = all(len(u.attempts) == 1 and not u.attempts[0].warnings for u in state.units)
    return "succeeded" if uneventful and not state.warnings else "succeeded_with_warnings"


def exit_code(state: BatchState) -> ExitCode:
    reason = state.stopping.reason if state.stopping else None
    if reason not in ("signal", "user", "error") and _was_cut_short(state):
        return ExitCode.UNFINISHED
    return EXIT_CODES[batch_outcome(state)]


def _was_cut_short(state: BatchState) -> bool:
    reason = state.stopping.reason if state.stopping else None
    stopped = reason in ("budget", "deadline", "cluster")
    return stopped or any(agent.stopped for agent in state.agents.values())
