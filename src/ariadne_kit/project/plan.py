"""Which tasks a batch will run, in what order and under which settings."""

import os
from collections.abc import Iterable, Sequence
from itertools import groupby

import msgspec

from ariadne_kit.documents import Record
from ariadne_kit.errors import AriadneError, ExitCode, closest
from ariadne_kit.runtime import Redactor, timestamp

from .config import (
    DEFAULT_AGENT,
    MAX_CONCURRENCY,
    FailureMode,
    Isolation,
    ProcessSpec,
    Project,
    Retention,
    Retry,
    Task,
    WorkspaceMode,
)
from .fingerprints import digest, fingerprints
from .masking import masked

PLAN_VERSION = 2


class Overrides(msgspec.Struct, frozen=True, kw_only=True):
    """What a caller chose in place of the configuration."""

    concurrency: int | None = None
    failure_mode: FailureMode | None = None
    isolation: Isolation | None = None
    allow_dirty_base: bool = False
    agent: str | None = None
    """The agent for the tasks that do not name one."""


class Edge(Record, frozen=True):
    dependency: str = msgspec.field(name="from")
    dependent: str = msgspec.field(name="to")


class PlannedTask(Record, frozen=True, kw_only=True):
    id: str
    name: str
    file: str
    dependencies: tuple[str, ...]
    level: int
    order: int
    selected: bool
    workspace_mode: WorkspaceMode
    retry: Retry
    verification: tuple[ProcessSpec, ...]
    agent: str | None = None


class Plan(Record, frozen=True, kw_only=True):
    schema_version: int
    plan_id: str
    created_at: str
    config_fingerprint: str
    selected_roots: tuple[str, ...]
    included_tasks: tuple[str, ...]
    edges: tuple[Edge, ...]
    levels: tuple[tuple[str, ...], ...]
    concurrency_groups: tuple[tuple[str, ...], ...]
    order: tuple[str, ...]
    tasks: tuple[PlannedTask, ...]
    concurrency: int
    failure_mode: FailureMode
    isolation: Isolation
    retention: Retention
    dirty_base_acknowledged: bool


class Unit(Record, frozen=True, kw_only=True):
    """What the scheduler schedules: one task, by one agent, in one trial."""

    task_id: str
    agent: str
    trial: int
    needs: tuple[int, ...] = ()
    """Positions in the batch's list of units, all before this one."""
    exclusive: bool = False
    """It may change a tree that others share, so it runs alone."""
    serves: str | None = None
    """For a dependency in a benchmark: the task whose trial it is a part of."""


def select_tasks(project: Project, names: Sequence[str]) -> list[str]:
    """The ids that `names` stand for. No names means every task that is not just for trials."""
    if names:
        return list(dict.fromkeys(project.task(name).id for name in names))
    if ids := [task.id for task in project.tasks.values() if task.base is None]:
        return ids
    raise AriadneError(
        "TASK_NOT_FOUND",
        "Every task has a `base`, which makes it a benchmark task.",
        correction="Run them with `ariadne benchmark --all --trials N`, or name one.",
        exit_code=ExitCode.NOT_FOUND,
    )


def make_plan(project: Project, roots: Sequence[str], overrides: Overrides) -> Plan:
    """Plan the tasks with the ids `roots`, and all that they depend on."""
    execution = project.config.execution
    concurrency = execution.concurrency if overrides.concurrency is None else overrides.concurrency
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise AriadneError(
            "USAGE", f"--concurrency must be from 1 to {MAX_CONCURRENCY}.", value=str(concurrency)
        )
    isolation = overrides.isolation or execution.isolation
    tasks = _planned_tasks(project, roots, overrides.agent)
    by_level = sorted(tasks, key=lambda task: task.level)
    levels = [list(group) for _, group in groupby(by_level, key=lambda task: task.level)]
    plan = Plan(
        schema_version=PLAN_VERSION,
        plan_id="",
        created_at="",
        config_fingerprint=digest(fingerprints(project)),
        selected_roots=tuple(task.id for task in tasks if task.selected),
        included_tasks=tuple(task.id for task in tasks),
        edges=tuple(Edge(needed, task.id) for task in tasks for needed in task.dependencies),
        levels=tuple(tuple(task.id for task in level) for level in levels),
        concurrency_groups=tuple(
            tuple(group) for level in levels for group in _groups(level, concurrency, isolation)
        ),
        order=tuple(task.id for task in tasks),
        tasks=tuple(tasks),
        concurrency=concurrency,
        failure_mode=overrides.failure_mode or execution.failure_mode,
        isolation=isolation,
        retention=execution.worktree.retention,
        dirty_base_acknowledged=overrides.allow_dirty_base,
    )
    return msgspec.structs.replace(plan, plan_id=digest(plan)[:24], created_at=timestamp())


def workflow_units(plan: Plan) -> tuple[Unit, ...]:
    """The units of a workflow: each planned task once, by its own agent."""
    positions = {task.id: task.order for task in plan.tasks}
    return tuple(
        Unit(
            task_id=task.id,
            agent=task.agent or DEFAULT_AGENT,
            trial=1,
            needs=tuple(sorted(positions[needed] for needed in task.dependencies)),
            exclusive=_is_exclusive(task, plan.isolation),
        )
        for task in plan.tasks
    )


def choose_agent(project: Project, name: str | None) -> str:
    """The agent called `name`; with none, the default one, or else the only one."""
    agents = project.config.agents
    if name is None or (name == DEFAULT_AGENT and name not in agents):
        name = project.config.default_agent or name
    if name is None and len(agents) == 1:
        return next(iter(agents))
    if (name or DEFAULT_AGENT) in agents:
        return name or DEFAULT_AGENT
    guess = name and closest(name, agents)
    raise AriadneError(
        "AGENT_NOT_FOUND",
        f"There is no agent named {name!r}." if name else "No agent is the default.",
        source=project.config_path,
        expected=f"one of {', '.join(agents)}",
        correction=f"Did you mean {guess!r}?"
        if guess
        else "Choose one with --agent NAME, or with `default_agent` in the configuration.",
    )


def _planned_tasks(project: Project, roots: Sequence[str], agent: str | None) -> list[PlannedTask]:
    selected, included = set(roots), set(roots)
    for task in reversed(project.tasks.values()):
        if task.id in included:
            included.update(task.depends_on)
    if agent:
        choose_agent(project, agent)
    redactor = Redactor(os.environ)
    inherited = tuple(masked(spec, redactor) for spec in project.config.verification.commands)
    levels: dict[str, int] = {}

    def planned(task: Task, order: int) -> PlannedTask:
        levels[task.id] = max((levels[needed] + 1 for needed in task.depends_on), default=0)
        own = task.verify and tuple(masked(spec, redactor) for spec in task.verify)
        return PlannedTask(
            id=task.id,
            name=task.name,
            file=task.file,
            dependencies=task.depends_on,
            level=levels[task.id],
            order=order,
            selected=task.id in selected,
            workspace_mode=task.workspace_mode,
            retry=task.retry,
            verification=inherited if own is None else own,
            agent=choose_agent(project, task.agent or agent),
        )

    tasks = (task for task in project.tasks.values() if task.id in included)
    return [planned(task, order) for order, task in enumerate(tasks)]


def _groups(
    level: Iterable[PlannedTask], concurrency: int, isolation: Isolation
) -> list[list[str]]:
    """The tasks of one level that may run at the same time."""
    groups: list[list[str]] = []
    room = 0
    for task in level:
        alone = _is_exclusive(task, isolation)
        if alone or not room:
            groups.append([])
            room = 1 if alone else concurrency
        groups[-1].append(task.id)
        room -= 1
    return groups


def _is_exclusive(task: PlannedTask, isolation: Isolation) -> bool:
    return isolation == "shared" and task.workspace_mode == "mutable"
