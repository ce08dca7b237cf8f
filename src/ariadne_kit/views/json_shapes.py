"""Records in the shapes that `--json` and `list` promise."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.batch import BatchTask
from ariadne_kit.records.causes import cause_of
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.records.run import Failure, ProcessRecord, TaskResult, Verification

from .attempt import AttemptView
from .batch import BatchView
from .landing import shown_state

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
    "result": lambda run: run.landing.shown,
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
_CAPITAL = re.compile("(?=[A-Z])")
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
        **_copied(batch, "schemaVersion batchId status outcome batchStatus"),
        runId=batch.batch_id,
        **_copied(batch, "startedAt completedAt durationMs"),
        **_copied(plan, "concurrency failureMode isolation retention"),
        selectedRoots=plan.selected_roots if plan else (),
        graph=plan and _copied(plan, "planId edges levels concurrencyGroups order"),
        **_copied(batch, "configFingerprint sourceHead"),
        environment=str(batch.environment),
        tasks=[
            _batch_task(task, blocking.get(_lane(task, task.id), []), promotions)
            for task in batch.tasks
        ],
        **_copied(batch, "summary warnings lifecycle relation benchmark"),
        failures=_failure_lines(batch.failures),
        manifestPath=batch.artifacts.manifest,
        promotions=[record for run_id in run_ids for record in promotions.of(run_id)],
    ) | {"score": batch.summary.score}


def benchmark_json(view: BatchView) -> Json:
    """For a batch of trials, or a single run that was judged."""
    if answer := view.answer:
        found = _copied(answer, "reliability gates suspects")
        return BENCHMARK_HEAD | found | {"settings": answer.measurement, "batch": batch_json(view)}
    shape = {**BENCHMARK_HEAD, "benchmark": view.judgement, "batch": batch_json(view)}
    if last := view.tasks[-1].last:  # The judged task comes after all that it depends on.
        with suppress(AriadneError):
            shape["run"] = attempt_json(view.attempt(last.run_id), with_transcript=False)
    return shape


def attempt_json(view: AttemptView, *, with_transcript: bool = True) -> Json:
    run = view.record
    return present(
        **_copied(run, "schemaVersion runId status startedAt completedAt durationMs"),
        **_copied(run, "ariadneVersion lifecycle workflow workspace changeArtifact"),
        outcome=run.summary.outcome,
        environment=str(run.environment) + (f", worker {run.worker.label}" if run.worker else ""),
        warnings=(*run.compatibility_warnings, *run.warnings),
        failures=_failure_lines(run.failures),
        manifestPath=run.artifacts.manifest,
        promotions=view.promotions,
        result=view.landing.shown,
        tasks=[_run_task(run.result)] if run.result else [],
        transcript=(view.read_transcript() or None) if with_transcript else None,
    )


def changes_json(view: AttemptView) -> Json:
    assert view.artifact is not None
    stored_reason = view.artifact.ineligible_reason if view.has_ended else None
    return present(
        kind="changes",
        **_copied(view, "runId applicable promotion attention"),
        **_copied(view.artifact, "state sourceRevision preparedRevision resultRevision resultRef"),
        **_copied(view.artifact, "changes omittedSensitive"),
        ineligibleReason=stored_reason or view.ineligible_reason,
        workspace=view.record.workspace,
        resultState=view.promotion,
        result=view.landing.shown,
    )


def status_json(view: AttemptView) -> Json:
    landing = view.landing
    undone = [{"path": printable(path), "commit": by} for path, by in landing.undone_parts.items()]
    return present(
        **_copied(view, "runId applicable promotion attention"),
        changeState=view.artifact and view.artifact.state,
        events=view.promotions,
        result=landing.shown,
        sinceApplied=landing.since_applied,
        undoneParts=undone,
    )


def _lane(task: BatchTask, task_id: str) -> tuple[object, ...]:
    return (task_id, task.agent, task.trial, task.serves or task.id) if task.trial else (task_id,)


def _batch_task(task: BatchTask, blocking: list[str], promotions: Promotions) -> Json:
    last = task.attempts[-1] if task.attempts else None
    applicable = bool(last and last.applicable and last.result_revision)
    return present(
        **_copied(task, "id name agent trial serves dependencies workspaceMode"),
        **_copied(task, "reason finalAttempt warnings"),
        **_copied(last, "score runId manifest workspaceId resultRevision applicable"),
        **_copied(last, "tests weakCheck"),
        retryLimit=task.retry.attempts,
        status=task.state,
        outcome=task.final_outcome or "not_run",
        attempts=len(task.attempts),
        durationMs=sum(attempt.duration_ms for attempt in task.attempts),
        blockedBy=task.block_reason and task.block_reason.dependency_id,
        blocking=blocking,
        history=task.attempts,
        result=last and shown_state(promotions, last.run_id, applicable=applicable),
        failingTests=last.failing_tests if last and last.tests else None,
        attention=last.attention if last and task.state == "succeeded" else (),
    )


def _run_task(result: TaskResult) -> Json:
    trace = result.trace
    changes = trace.task_changes if trace else ()
    preexisting = trace.preexisting_changes if trace else ()
    return present(
        **_copied(result.task, "id name prompt"),
        **_copied(result, "status outcome regraded durationMs required policies usage"),
        **_copied(result, "partialUsage outage agentVersion models attention transcriptArtifact"),
        **_copied(result, "benchmark lifecycle"),
        **_copied(trace, "observedCommands diffArtifact"),
        cause=cause_of(result),
        agent=result.agent and _process(result.agent),
        verification=[_check(check) for check in result.verification],
        rechecks=[_check(check) for check in result.rechecks] or None,
        changedFiles=[change.path for change in changes],
        preexistingFiles=preexisting,
        morePreexistingFiles=(trace and trace.more_preexisting_changes) or None,
        changes=changes,
        preexistingEntries=[{"path": path} for path in preexisting],
        diffLineCount=trace.diff_line_count if trace else 0,
        score=result.score.value,
        failures=_failure_lines(result.failures),
    )


def _check(check: Verification) -> Json:
    if not (process := check.command):
        return present(
            command=check.display_command, status="skipped", skipReason=check.skip_reason
        )
    verdict = present(status=check.status if process.status in ("passed", "failed") else None)
    return _process(process) | verdict | _copied(check, "role tests failure doubt weak purpose")


def _process(process: ProcessRecord) -> Json:
    view = _copied(process, "status durationMs spawnError cleanup stdoutArtifact stderrArtifact")
    view |= {"command": process.display_command}
    view |= {"exitCode": process.exit_code, "signal": process.signal}
    for stream, preview in (("stdout", process.stdout_preview), ("stderr", process.stderr_preview)):
        view[f"{stream}Preview"] = preview.text
        view[f"{stream}Bytes"] = preview.bytes
        view[f"{stream}HadDecodingReplacement"] = preview.had_decoding_replacement
    return view


def _failure_lines(failures: tuple[Failure, ...]) -> list[str]:
    return [f"[{failure.code}] {failure.message}" for failure in failures]


def _copied(source: object, keys: str) -> Json:
    """Those of `keys` that `source` has a value for, under the same name in snake case."""
    names = {key: _CAPITAL.sub("_", key).lower() for key in keys.split() if source is not None}
    return present(**{key: getattr(source, name) for key, name in names.items()})


def present(**fields: object) -> Json:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value is not None}
