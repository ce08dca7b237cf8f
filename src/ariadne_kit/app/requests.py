"""Turns a unit that the scheduler has chosen into a request for an attempt."""

from contextlib import suppress

from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.attempt import AttemptRequest, feedback_from
from ariadne_kit.harness.config import Project
from ariadne_kit.harness.events import AttemptStarted
from ariadne_kit.harness.history import History
from ariadne_kit.harness.outcomes import UNSCORED
from ariadne_kit.harness.state import BatchState, UnitState
from ariadne_kit.harness.store import Store
from ariadne_kit.repo import InheritedResult, WorkspaceRequest


def request_for(
    project: Project, state: BatchState, unit: UnitState, started: AttemptStarted
) -> AttemptRequest:
    config, plan, task = project.config, state.started.plan, project.tasks[unit.task.id]
    return AttemptRequest(
        root=str(project.root),
        run_id=started.run_id,
        batch_id=state.batch_id,
        plan_id=plan.plan_id,
        attempt=started.attempt,
        trial=started.trial,
        task=task,
        agent_name=started.agent,
        config=config,
        config_path=project.config_path,
        workspace=WorkspaceRequest(
            run_id=started.run_id,
            task_id=task.id,
            strategy=plan.isolation,
            source=state.started.source,
            retention=plan.retention,
            dirty_base_acknowledged=plan.dirty_base_acknowledged,
            inherited=() if plan.isolation == "shared" else _ancestors_results(state, unit),
            forbidden=config.checks.forbidden_files,
            read_only=task.workspace_mode == "read-only",
            lfs_pointers=config.execution.worktree.lfs == "pointers",
        ),
        feedback=_feedback(project, unit) if task.retry.feedback else None,
        compatibility_warnings=project.warnings,
        keep_exhibits=bool(state.started.measurement and state.started.measurement.judge),
    )


def _ancestors_results(state: BatchState, unit: UnitState) -> tuple[InheritedResult, ...]:
    return tuple(
        InheritedResult(task_id=ancestor.task.id, run_id=last.run_id, result_revision=revision)
        for ancestor in state.ancestors(unit)
        if (revision := (last := ancestor.attempts[-1]).result_revision)
    )


def _feedback(project: Project, unit: UnitState) -> str | None:
    for attempt in reversed(unit.attempts):
        if attempt.outcome not in UNSCORED:
            with suppress(AriadneError):
                return feedback_from(History(Store(project.root)).run(attempt.run_id))
    return None
