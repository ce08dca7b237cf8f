"""Makes the request for an attempt: of a unit that the scheduler chose, or outside any batch."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.attempt import AttemptRequest, feedback_from
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import AgentConfig, Project, Task
from ariadne_kit.records.events import AttemptStarted
from ariadne_kit.records.history import History
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.records.paths import artifacts_folder, new_id
from ariadne_kit.records.run import RunRecord
from ariadne_kit.records.state import BatchState, UnitState
from ariadne_kit.records.store import Store
from ariadne_kit.repo import InheritedResult, Seal, Source, WorkspaceRequest
from ariadne_kit.repo.records import Strategy

from .launch import Launch
from .sealing import Sealer

_LONE = "lone"


async def request_for(
    sealer: Sealer,
    state: BatchState,
    unit: UnitState,
    started: AttemptStarted,
    saved: str | None = None,
) -> AttemptRequest:
    """`saved` is the id of an earlier attempt, whose patch then takes the agent's place."""
    project = sealer.project
    config, plan, task = project.config, state.started.plan, project.tasks[unit.task.id]
    earlier = await trio.to_thread.run_sync(_take_over, project, saved, started) if saved else None
    seal = await _seal(sealer, state, unit, earlier) if state.started.kind == "trials" else None
    base = seal.base.commit if seal else None
    overlay = None if earlier else await sealer.setups.overlay(started.agent, base)
    return AttemptRequest(
        root=str(project.root),
        run_id=started.run_id,
        batch_id=state.batch_id,
        plan_id=plan.plan_id,
        attempt=started.attempt,
        trial=started.trial,
        task=task,
        agent_name=None if earlier else started.agent,
        regrades=earlier,
        config=config,
        config_path=project.config_path,
        workspace=replace(
            _workspace(project, task, started.run_id, "sealed" if seal else plan.isolation),
            source=state.started.source,
            retention=plan.retention,
            dirty_base_acknowledged=plan.dirty_base_acknowledged,
            inherited=() if plan.isolation == "shared" else _ancestors_results(state, unit),
            seal=seal,
            overlay=overlay or None,
        ),
        feedback=_feedback(project, unit) if task.retry.feedback else None,
        compatibility_warnings=project.warnings,
        concurrency=plan.concurrency,
        keep_exhibits=bool(state.started.measurement and state.started.measurement.judge),
    )


async def lone_request(
    sealer: Sealer,
    task: Task,
    *,
    agent: AgentConfig | None,
    after: Sequence[tuple[str, Path]] = (),
    serves: Task | None = None,
    root: Path | None = None,
    patch: Path | None = None,
) -> AttemptRequest:
    """A sealed attempt outside any batch. Its record goes under `root`, or else the project's.

    Without an agent, `patch` is the change that it checks.
    """
    seal = await sealer.seal(task, serves=serves, after=after, change=patch)
    workspace = replace(_workspace(sealer.project, task, new_id(), "sealed"), seal=seal)
    return _outside_batches(sealer.project, task, workspace, agent, root)


def check_request(
    project: Project,
    task: Task,
    strategy: Strategy,
    source: Source | None,
    results: Sequence[InheritedResult] = (),
) -> AttemptRequest:
    """Preparation and a task's checks alone, on `source` with `results`, as under `run`.

    It is not sealed, because a seal lacks the history and the tasks folder.
    """
    workspace = _workspace(project, task, new_id(), strategy)
    return _outside_batches(
        project, task, replace(workspace, source=source, inherited=tuple(results))
    )


def _outside_batches(
    project: Project,
    task: Task,
    workspace: WorkspaceRequest,
    agent: AgentConfig | None = None,
    root: Path | None = None,
) -> AttemptRequest:
    return AttemptRequest(
        root=str(root or project.root),
        origin=str(project.root),
        run_id=workspace.run_id,
        batch_id=workspace.run_id,
        plan_id=_LONE,
        task=task,
        agent_name=_LONE if agent else None,
        config=replace(project.config, agents={_LONE: agent} if agent else {}),
        config_path=project.config_path,
        workspace=workspace,
    )


def _workspace(project: Project, task: Task, run_id: str, strategy: Strategy) -> WorkspaceRequest:
    """What the configuration and the task decide of a workspace. It is not kept afterwards."""
    worktree = project.config.execution.worktree
    return WorkspaceRequest(
        run_id=run_id,
        task_id=task.id,
        strategy=strategy,
        source=None,
        retention="never",
        forbidden=project.config.checks.forbidden_files,
        read_only=task.workspace_mode == "read-only",
        lfs_pointers=worktree.lfs == "pointers",
        private=worktree.private,
    )


def _take_over(project: Project, saved: str, started: AttemptStarted) -> RunRecord:
    """Read an earlier attempt, and copy its agent's output, so that its batch may be pruned."""
    source, target = (
        project.root / artifacts_folder(run_id, started.task_id)
        for run_id in (saved, started.run_id)
    )
    target.mkdir(parents=True, exist_ok=True)
    for path in source.glob("agent.*"):
        shutil.copy(path, target)
    return History(Store(project.root)).run(saved)


async def _seal(
    sealer: Sealer, state: BatchState, unit: UnitState, earlier: RunRecord | None
) -> Seal:
    project = sealer.project
    own = earlier.change_artifact.patch_artifact if earlier and earlier.change_artifact else None
    runs = [(each.task.id, each.attempts[-1].run_id) for each in state.ancestors(unit)]

    def patches() -> list[tuple[str, Path]]:
        history = History(Store(project.root))
        changes = ((task_id, history.run(run_id).change_artifact) for task_id, run_id in runs)
        return [
            (task_id, project.root / change.patch_artifact)
            for task_id, change in changes
            if change and change.patch_artifact
        ]

    return await sealer.seal(
        project.tasks[unit.task.id],
        serves=project.tasks.get(unit.spec.serves or ""),
        after=await trio.to_thread.run_sync(patches) if runs else (),
        change=project.root / own if own else None,
    )


def on_earlier_work(request: AttemptRequest, launch: Launch) -> AttemptRequest:
    """The request without the results that HEAD has gained, and from where a revision begins."""
    workspace, feedback = request.workspace, request.feedback
    unapplied = (each for each in workspace.inherited if each.run_id not in launch.landed)
    workspace = replace(workspace, inherited=tuple(unapplied))
    if start := launch.start:
        feedback = "\n\n".join(filter(None, (start.words, feedback)))
        if start.commit and workspace.source:
            workspace = replace(
                workspace,
                source=replace(workspace.source, head=start.commit),
                inherited=start.inherited,
                draft=start.draft,
                revises=start.revises,
            )
    return replace(request, workspace=workspace, feedback=feedback)


def _ancestors_results(state: BatchState, unit: UnitState) -> tuple[InheritedResult, ...]:
    return tuple(
        InheritedResult(task_id=ancestor.task.id, run_id=last.run_id, result_revision=revision)
        for ancestor in state.ancestors(unit)
        if ancestor.state == "succeeded"  # One behind an applied result need not have.
        if (revision := (last := ancestor.attempts[-1]).result_revision)
    )


def _feedback(project: Project, unit: UnitState) -> str | None:
    for attempt in reversed(unit.attempts):
        if attempt.outcome not in UNSCORED:
            with suppress(AriadneError):
                return feedback_from(History(Store(project.root)).run(attempt.run_id))
    return None
