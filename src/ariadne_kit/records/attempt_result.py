"""What a batch keeps of an attempt, in its journal and in `batch.json`."""

from ariadne_kit.agent import Usage
from ariadne_kit.checks.results import CaseCounts
from ariadne_kit.documents import Record
from ariadne_kit.text import shortened

from .causes import FailureCause, cause_of
from .outcomes import AttemptStatus, Outcome
from .run import Attention, Outage, Regraded, RunRecord

BREAKS_PREPARATION = "The change breaks the preparation"
"""How the message of that failure begins."""
_MOST_TESTS = 10


class AttemptResult(Record, frozen=True, kw_only=True):
    """What a batch needs to know about an attempt: a digest of its `run.json`."""

    attempt: int
    run_id: str
    manifest: str
    report: str | None = None
    status: AttemptStatus
    outcome: Outcome
    score: int | None = None
    started_at: str
    completed_at: str
    duration_ms: int
    retry_eligible: bool
    retry_reason: str | None = None
    retry_delay_ms: int | None = None
    workspace_id: str | None = None
    result_revision: str | None = None
    applicable: bool | None = None
    failure: str | None = None
    """Why it did not pass, in one line."""
    failed_policies: tuple[str, ...] = ()
    agent_exit_code: int | None = None
    changed_files: int | None = None
    checkout_head: str | None = None
    """Where an attempt in the user's own checkout left HEAD."""
    usage: Usage | None = None
    partial_usage: Usage | None = None
    outage: Outage | None = None
    warnings: tuple[str, ...] = ()
    worker: str | None = None
    tests: CaseCounts | None = None
    failing_tests: tuple[str, ...] = ()
    """The ids of the first few that count against it."""
    weak_check: str | None = None
    cause: FailureCause | None = None
    """What its failure is counted under. Older batches lack it."""
    regraded: Regraded | None = None
    agent_ms: int | None = None
    """The agent's own step, without preparation and checks."""
    agent_version: str | None = None
    models: tuple[str, ...] = ()
    attention: tuple[Attention, ...] = ()

    @property
    def may_be_the_tasks_fault(self) -> bool:
        """Whether a task that nobody can pass would explain it. It explains no crash or breach."""
        is_own = self.failed_policies or (self.failure or "").startswith(BREAKS_PREPARATION)
        return self.outcome in ("verification_failed", "timeout") and not is_own

    @classmethod
    def of(cls, record: RunRecord) -> "AttemptResult":
        """The digest of a finished attempt."""
        result, change = record.result, record.change_artifact
        assert result is not None
        failed_policies = tuple(p.rule_id for p in result.policies if p.outcome == "fail")
        retryable = (
            result.outcome in ("agent_failed", "verification_failed", "timeout")
            and not failed_policies
            and not any(f.code.endswith(("_SPAWN_FAILED", "_UNCONFIRMED")) for f in result.failures)
        )
        failed = (check.tests for check in result.verification if check.tests and check.failure)
        failing = [case for tests in failed for case in tests.failures]
        failing = list(result.required.unmet) if result.required else failing
        return cls(
            attempt=record.workflow.attempt if record.workflow else 1,
            run_id=record.run_id,
            manifest=record.artifacts.manifest,
            report=record.artifacts.report,
            status=result.status,
            outcome=result.outcome,
            score=result.score.value,
            started_at=result.started_at,
            completed_at=result.completed_at,
            duration_ms=result.duration_ms,
            retry_eligible=retryable or result.outcome == "infra_failed",
            workspace_id=record.workspace.workspace_id if record.workspace else None,
            result_revision=change.result_revision if change else None,
            applicable=change.applicable if change else None,
            failure=result.failures[0].message if result.failures else None,
            failed_policies=failed_policies,
            agent_exit_code=result.agent.exit_code if result.agent else None,
            changed_files=len(result.trace.task_changes) if result.trace else None,
            usage=result.usage,
            partial_usage=result.partial_usage,
            outage=result.outage,
            warnings=record.warnings,
            worker=record.worker.label if record.worker else None,
            tests=result.test_counts,
            failing_tests=tuple(shortened(case.id, 300) for case in failing[:_MOST_TESTS]),
            weak_check=result.weak_check,
            cause=cause_of(result),
            regraded=result.regraded,
            agent_ms=result.agent.duration_ms if result.agent else None,
            agent_version=result.agent_version,
            models=result.models,
            attention=result.attention,
        )
