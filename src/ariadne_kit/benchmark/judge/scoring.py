"""Judges a batch's work once its attempts are over, and stores each judgement with its run.

A judgement needs only what is on disk, so whatever a stop leaves unjudged, `resume` can take up.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from ariadne_kit import agent as sdk
from ariadne_kit.attempt.agents.readiness import client_for
from ariadne_kit.batch.budget import stop_if_over_budget
from ariadne_kit.documents import printable, write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Project
from ariadne_kit.records.events import AttemptJudged, BatchWarning
from ariadne_kit.records.history import History
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.records.paths import artifacts_folder
from ariadne_kit.records.run import Stage
from ariadne_kit.records.state import BatchState, UnitState
from ariadne_kit.runtime import current_actor, open_nursery, timestamp

from .calling import call_judge
from .judgement import JUDGEMENT_VERSION, AppliedPolicy, Judgement, PacketSummary, stored_judgement
from .packet import benchmark_fingerprint, build_packet


async def judge_batch(project: Project, history: History, state: BatchState) -> Judgement | None:
    """Judge all the work that awaits it, as the batch's actor.

    If the batch is a single judged run and not trials, this returns its judgement.
    """
    actor, judge = current_actor(), project.config.benchmarking.judge
    if judge and judge.builtin and not actor.cancel_reason:
        with suppress(AriadneError):  # Each judgement records it.
            await trio.to_thread.run_sync(sdk.preload, client_for(judge.builtin))
    waiting = iter(await trio.to_thread.run_sync(list, awaiting_judgement(project, history, state)))

    async def work() -> None:
        while not actor.cancel_reason and (unit := next(waiting, None)):
            if stop_if_over_budget(actor, state):
                return
            try:
                await _judge(project, history, unit)
            except (AriadneError, OSError) as error:
                problem = printable(AriadneError.of(error).message)
                actor.emit(BatchWarning(message=f"{unit.task.id} was not judged: {problem}"))

    async with open_nursery() as nursery:
        for _ in range(state.started.plan.concurrency):
            nursery.start_soon(work)
    if state.started.kind == "trials":
        return None
    unit = next(unit for unit in state.units if unit.task.selected)
    found = stored_judgement(history, unit.attempts[-1].run_id) if unit.attempts else None
    return found or _unscored(project, unit)


def awaiting_judgement(
    project: Project, history: History, state: BatchState
) -> Iterator[UnitState]:
    """Units whose work can be judged and has no score yet. A score is never asked for twice."""
    for unit in state.units:
        measured = unit.task.selected and unit.spec.serves is None
        if not (measured and unit.attempts and project.tasks[unit.task.id].benchmark):
            continue
        if (last := unit.attempts[-1]).outcome not in UNSCORED:
            found = stored_judgement(history, last.run_id)
            if found is None or found.status == "failed":
                yield unit


async def _judge(project: Project, history: History, unit: UnitState) -> None:
    actor, config, task = current_actor(), project.config, project.tasks[unit.task.id]
    run = history.run(unit.attempts[-1].run_id)
    result, artifacts = run.result, project.root / artifacts_folder(run.run_id, task.id)
    assert result is not None
    stages = [Stage(stage="benchmark_packet", at=timestamp(), task_id=task.id)]
    agent, blind = config.agents[unit.spec.agent], config.benchmarking.blind_candidate_identity
    packet = await trio.to_thread.run_sync(
        partial(build_packet, project.root, artifacts, task, result, agent, blind=blind)
    )
    path = artifacts.parent / "benchmark" / "judge-packet.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, packet.line, sync=False, mode=0o600)
    stages.append(Stage(stage="judging", at=timestamp(), task_id=task.id))
    address = actor.next_name(f"{task.id}/judge")
    call, failure = await call_judge(project, address, path.parent, packet.line)
    stages.append(Stage(stage="benchmark_scoring", at=timestamp(), task_id=task.id))
    summary = PacketSummary(
        artifact=history.store.relative(path),
        included_changed_files=tuple(file.path for file in packet.exhibits.changed_files),
        included_context_files=tuple(file.path for file in packet.exhibits.context_files),
        omissions=packet.exhibits.omissions,
        more_omissions=packet.more_omissions,
    )
    judgement = replace(
        _unscored(project, unit),
        status="failed" if failure else "scored",
        execution_outcome=result.outcome,
        fingerprints=packet.fingerprints,
        packet=summary,
        judge=call,
        failure=failure,
    )
    judgement = _scored(project, judgement)
    result = replace(result, benchmark=msgspec.to_builtins(judgement))
    run = replace(run, results=(result,), lifecycle=(*run.lifecycle, *stages))
    await trio.to_thread.run_sync(history.store.write_run, run)
    actor.emit(
        AttemptJudged(
            unit=unit.index,
            task_id=task.id,
            run_id=run.run_id,
            score=judgement.score,
            failure=failure.message if failure else None,
            usage=call.usage,
        )
    )


def _unscored(project: Project, unit: UnitState) -> Judgement:
    task, benchmarking = project.tasks[unit.task.id], project.config.benchmarking
    assert task.benchmark is not None
    assert benchmarking.judge is not None
    return Judgement(
        schema_version=JUDGEMENT_VERSION,
        benchmark_id=task.benchmark.id,
        task_id=task.id,
        execution_outcome=unit.outcome or "interrupted",
        policy_score=unit.attempts[-1].score if unit.attempts else None,
        status="unscored",
        qualification="unscored",
        candidate_model=project.config.agents[unit.spec.agent].model_label,
        judge_model=benchmarking.judge.model_label,
        blind_candidate_identity=benchmarking.blind_candidate_identity,
        fingerprints={"benchmark": benchmark_fingerprint(task)},
    )


def _scored(project: Project, judgement: Judgement) -> Judgement:
    """Add the scores to a judgement, from the judge's reply and the task's failure policy."""
    reply = judgement.judge.response if judgement.judge else None
    benchmark, outcome = project.tasks[judgement.task_id].benchmark, judgement.execution_outcome
    if reply is None or benchmark is None:
        return judgement
    policy = None
    if outcome != "passed":
        policy = AppliedPolicy(outcome, getattr(benchmark.failure_policy, outcome))
    score = policy.applied_to(reply.score) if policy else reply.score
    return replace(
        judgement,
        qualification="disqualified" if score is None else "qualified",
        raw_score=reply.score,
        effective_score=score,
        failure_policy=policy,
        reason=reply.reason,
        evidence=reply.evidence,
    )
