"""Records in the shapes that `--json` and `list` promise."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ariadne_kit.errors import AriadneError
from ariadne_kit.records.batch import BatchTask
from ariadne_kit.records.causes import cause_of
from ariadne_kit.records.run import Failure, ProcessRecord, TaskResult, Verification

from .attempt import AttemptView
from .batch import BatchView

Json = dict[str, Any]

RUN_COLUMNS: dict[str, Callable[[AttemptView], object]] = {
    "started_at": lambda run: run.started_at,
    "status": lambda run: run.record.status,
    "outcome": lambda run: run.record.summary.outcome,
    "task_id": lambda run: run.task_id,
    "task_name": lambda run: run.task_name,
    "batch_id": lambda run: run.batch_id,
    "attempt": lambda run: run.record.workflow and run.number,
    "duration_ms": lambda run: run.record.duration_ms,
    "score": lambda run: run.record.result and run.record.result.score.value,
    "violations": lambda run: run.violations,
    "promotion": lambda run: run.promotion,
    "run_id": lambda run: run.run_id,
    "path": lambda run: run.manifest,
}
BATCH_COLUMNS: dict[str, Callable[[BatchView], object]] = {
    "started_at": lambda batch: batch.started_at,
    "status": lambda batch: batch.record.batch_status,
    "outcome": lambda batch: batch.record.outcome,
    "selected_roots": lambda batch: ",".join(batch.roots),
    "total": lambda batch: batch.summary.total,
    "succeeded": lambda batch: batch.summary.succeeded,
    "failed": lambda batch: batch.summary.failed,
    "blocked": lambda batch: batch.summary.blocked,
    "retried": lambda batch: batch.summary.retried,
    "duration_ms": lambda batch: batch.record.duration_ms,
    "score": lambda b: int(s) if (s := b.summary.score) is not None and s % 1 == 0 else s,
    "relation": lambda b: f"{r.kind}:{r.source_batch_id}" if (r := b.relation) else "original",
    "batch_id": lambda batch: batch.batch_id,
    "path": lambda batch: batch.manifest,
}
BENCHMARK_HEAD = {"kind": "benchmark", "schemaVersion": 1}


def batch_json(view: BatchView) -> Json:
    batch, plan, promotions = view.record, view.record.plan, view.promotions
    blocking: dict[tuple[object, ...], list[str]] = {}
    for task in batch.tasks:
        if task.block_reason:
            blocking.setdefault(_lane(task, task.block_reason.dependency_id), []).append(task.id)
    run_ids = [attempt.run_id for task in batch.tasks for attempt in task.attempts]
    return present(
        kind="batch",
        schemaVersion=batch.schema_version,
        runId=batch.batch_id,
        batchId=batch.batch_id,
        status=batch.status,
        outcome=batch.outcome,
        batchStatus=batch.batch_status,
        startedAt=batch.started_at,
        completedAt=batch.completed_at,
        durationMs=batch.duration_ms,
        concurrency=plan and plan.concurrency,
        failureMode=plan and plan.failure_mode,
        isolation=plan and plan.isolation,
        retention=plan and plan.retention,
        selectedRoots=plan.selected_roots if plan else (),
        graph=plan
        and {
            "planId": plan.plan_id,
            "edges": plan.edges,
            "levels": plan.levels,
            "concurrencyGroups": plan.concurrency_groups,
            "order": plan.order,
        },
        configFingerprint=batch.config_fingerprint,
        sourceHead=batch.source_head,
        environment=str(batch.environment),
        tasks=[_batch_task(task, blocking.get(_lane(task, task.id), [])) for task in batch.tasks],
        summary=batch.summary,
        warnings=batch.warnings,
        failures=_failure_lines(batch.failures),
        lifecycle=batch.lifecycle,
        relation=batch.relation,
        benchmark=batch.benchmark,
        manifestPath=batch.artifacts.manifest,
        promotions=[record for run_id in run_ids for record in promotions.of(run_id)],
    ) | {"score": batch.summary.score}


def benchmark_json(view: BatchView) -> Json:
    """For a batch of trials, or a single run that was judged."""
    if answer := view.answer:
        found = {"reliability": answer.reliability, "gates": answer.gates}
        return {
            **BENCHMARK_HEAD,
            **found,
            "suspects": answer.suspects,
            "settings": answer.measurement,
            "batch": batch_json(view),
        }
    shape = {**BENCHMARK_HEAD, "benchmark": view.judgement, "batch": batch_json(view)}
    if last := view.tasks[-1].last:  # The judged task comes after all that it depends on.
        with suppress(AriadneError):
            shape["run"] = attempt_json(view.attempt(last.run_id), with_transcript=False)
    return shape


def attempt_json(view: AttemptView, *, with_transcript: bool = True) -> Json:
    run = view.record
    return present(
        schemaVersion=run.schema_version,
        runId=run.run_id,
        status=run.status,
        outcome=run.summary.outcome,
        startedAt=run.started_at,
        completedAt=run.completed_at,
        durationMs=run.duration_ms,
        ariadneVersion=run.ariadne_version,
        environment=str(run.environment) + (f", worker {run.worker.label}" if run.worker else ""),
        warnings=(*run.compatibility_warnings, *run.warnings),
        failures=_failure_lines(run.failures),
        lifecycle=run.lifecycle,
        manifestPath=run.artifacts.manifest,
        workflow=run.workflow,
        workspace=run.workspace,
        changeArtifact=run.change_artifact,
        promotions=view.promotions,
        tasks=[_run_task(run.result)] if run.result else [],
        transcript=(view.read_transcript() or None) if with_transcript else None,
    )


def changes_json(view: AttemptView) -> Json:
    assert view.artifact is not None
    stored_reason = view.artifact.ineligible_reason if view.has_ended else None
    return present(
        kind="changes",
        runId=view.run_id,
        state=view.artifact.state,
        applicable=view.applicable,
        sourceRevision=view.artifact.source_revision,
        preparedRevision=view.artifact.prepared_revision,
        resultRevision=view.artifact.result_revision,
        resultRef=view.artifact.result_ref,
        changes=view.artifact.changes,
        omittedSensitive=view.artifact.omitted_sensitive,
        ineligibleReason=stored_reason or view.ineligible_reason,
        promotion=view.promotion,
        workspace=view.record.workspace,
        resultState=view.promotion,
        attention=view.attention,
    )


def status_json(view: AttemptView) -> Json:
    return present(
        runId=view.run_id,
        applicable=view.applicable,
        changeState=view.artifact and view.artifact.state,
        promotion=view.promotion,
        events=view.promotions,
        attention=view.attention,
    )


def _lane(task: BatchTask, task_id: str) -> tuple[object, ...]:
    return (task_id, task.agent, task.trial, task.serves or task.id) if task.trial else (task_id,)


def _batch_task(task: BatchTask, blocking: list[str]) -> Json:
    last = task.attempts[-1] if task.attempts else None
    return present(
        id=task.id,
        name=task.name,
        agent=task.agent,
        trial=task.trial,
        serves=task.serves,
        dependencies=task.dependencies,
        workspaceMode=task.workspace_mode,
        retryLimit=task.retry.attempts,
        status=task.state,
        outcome=task.final_outcome or "not_run",
        reason=task.reason,
        attempts=len(task.attempts),
        finalAttempt=task.final_attempt,
        durationMs=sum(attempt.duration_ms for attempt in task.attempts),
        score=last and last.score,
        runId=last and last.run_id,
        manifest=last and last.manifest,
        blockedBy=task.block_reason and task.block_reason.dependency_id,
        blocking=blocking,
        warnings=task.warnings,
        history=task.attempts,
        workspaceId=last and last.workspace_id,
        resultRevision=last and last.result_revision,
        applicable=last and last.applicable,
        tests=last and last.tests,
        failingTests=last.failing_tests if last and last.tests else None,
        weakCheck=last and last.weak_check,
        attention=last.attention if last and task.state == "succeeded" else (),
    )


def _run_task(result: TaskResult) -> Json:
    trace = result.trace
    changes = trace.task_changes if trace else ()
    preexisting = trace.preexisting_changes if trace else ()
    return present(
        id=result.task.id,
        name=result.task.name,
        status=result.status,
        outcome=result.outcome,
        cause=cause_of(result),
        prompt=result.task.prompt,
        regraded=result.regraded,
        durationMs=result.duration_ms,
        agent=result.agent and _process(result.agent),
        verification=[_check(check) for check in result.verification],
        required=result.required,
        rechecks=[_check(check) for check in result.rechecks] or None,
        changedFiles=[change.path for change in changes],
        preexistingFiles=preexisting,
        morePreexistingFiles=(trace and trace.more_preexisting_changes) or None,
        changes=changes,
        preexistingEntries=[{"path": path} for path in preexisting],
        diffLineCount=trace.diff_line_count if trace else 0,
        observedCommands=trace and trace.observed_commands,
        policies=result.policies,
        score=result.score.value,
        usage=result.usage,
        partialUsage=result.partial_usage,
        outage=result.outage,
        agentVersion=result.agent_version,
        models=result.models,
        attention=result.attention,
        transcriptArtifact=result.transcript_artifact,
        benchmark=result.benchmark,
        failures=_failure_lines(result.failures),
        lifecycle=result.lifecycle,
        diffArtifact=trace and trace.diff_artifact,
    )


def _check(check: Verification) -> Json:
    if not (process := check.command):
        return present(
            command=check.display_command, status="skipped", skipReason=check.skip_reason
        )
    return _process(process) | present(
        status=check.status if process.status in ("passed", "failed") else None,
        role=check.role,
        tests=check.tests,
        failure=check.failure,
        doubt=check.doubt,
        weak=check.weak,
        purpose=check.purpose,
    )


def _process(process: ProcessRecord) -> Json:
    view = present(
        command=process.display_command,
        status=process.status,
        durationMs=process.duration_ms,
        spawnError=process.spawn_error,
        cleanup=process.cleanup,
    ) | {"exitCode": process.exit_code, "signal": process.signal}
    for stream, preview, artifact in (
        ("stdout", process.stdout_preview, process.stdout_artifact),
        ("stderr", process.stderr_preview, process.stderr_artifact),
    ):
        view[f"{stream}Preview"] = preview.text
        view[f"{stream}Bytes"] = preview.bytes
        view[f"{stream}HadDecodingReplacement"] = preview.had_decoding_replacement
        view[f"{stream}Artifact"] = artifact
    return view


def _failure_lines(failures: tuple[Failure, ...]) -> list[str]:
    return [f"[{failure.code}] {failure.message}" for failure in failures]


def present(**fields: object) -> Json:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value is not None}
