"""What a batch is to do, and what must be true of the repository before it may begin."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.attempt.sandboxing import shared_sandbox_error
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import Project
from ariadne_kit.project.plan import Overrides, Plan, Unit, make_plan, select_tasks, workflow_units
from ariadne_kit.records.briefs import Brief
from ariadne_kit.records.events import (
    AgentSetup,
    BatchKind,
    Budget,
    Inherited,
    Measurement,
    Regrading,
    Relation,
)
from ariadne_kit.repo import InheritedResult, Source, inspect_source
from ariadne_kit.repo.support import check_worktree_support
from ariadne_kit.runtime import allow_open_files
from ariadne_kit.text import listed

from .setups import refuse_files_in_checkout, unseen_changes

# A command has a warden, three pipes and two logs, and what preparation starts keeps them.
_FILES_PER_COMMAND = 6
_FILES_PER_ATTEMPT = 4
# Its holder, and the connections of an installer through its proxy.
_FILES_PER_SANDBOX = 64
_SPARE_FILES = 128


class StartingPoint(Struct, frozen=True, kw_only=True):
    """Where a revision begins. See `WorkspaceRequest` for `inherited`, `draft` and `revises`."""

    commit: str | None = None
    """None in the shared checkout."""
    inherited: tuple[InheritedResult, ...] = ()
    draft: str | None = None
    revises: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    words: str
    """What follows the task's prompt."""


class Launch(Struct, frozen=True, kw_only=True):
    project: Project
    plan: Plan
    units: tuple[Unit, ...]
    kind: BatchKind = "workflow"
    budget: Budget = Budget()
    measurement: Measurement | None = None
    cluster: str | None = None
    relation: Relation | None = None
    inherited: tuple[Inherited, ...] = ()
    allowed_heads: tuple[str | None, ...] = ()
    """When resuming: the commits that HEAD may be at."""
    landed: frozenset[str] = frozenset()
    """Those of the inherited attempts whose results HEAD already has."""
    brief: Brief | None = None
    start: StartingPoint | None = None
    seals: dict[str, str] = {}
    """When resuming trials: what they were made from."""
    setups: dict[str, AgentSetup] = {}
    """When resuming or regrading trials: what their agents were."""
    warnings: tuple[str, ...] = ()
    saved: dict[int, str] = {}
    """In a regrade: for each unit that is to run, the id of the attempt whose patch it checks."""

    @property
    def regrade(self) -> Regrading | None:
        return self.measurement.regrade if self.measurement else None

    @property
    def agents(self) -> list[str]:
        """Those that it will start. A regrade starts none."""
        return [] if self.regrade else list(dict.fromkeys(unit.agent for unit in self.units))

    @property
    def works_in_checkout(self) -> bool:
        return self.kind == "workflow" and self.plan.isolation == "shared"


def launch_workflow(project: Project, names: Sequence[str], overrides: Overrides) -> Launch:
    """The named tasks, or all. This only plans: it reads and writes nothing."""
    plan = make_plan(project, select_tasks(project, names), overrides)
    return Launch(project=project, plan=plan, units=workflow_units(plan))


def _refuse_trial_tasks(project: Project, plan: Plan) -> None:
    """On HEAD the work is already done, and without the hidden files nothing would check it."""
    if task := next((each for each in map(project.task, plan.order) if each.base), None):
        raise AriadneError(
            "TASK_IS_FOR_TRIALS",
            f"The task {task.id} has a `base`, so it runs only as a trial, sealed at that commit.",
            source=task.file,
            field="base",
            correction=f"Try it once with `ariadne benchmark {task.id} --trials 1`.",
        )


def within_file_limit(launch: Launch, warn: Callable[[str], None]) -> Launch:
    """The launch, with no more attempts at once than this process may open the files for."""
    wanted = min(launch.plan.concurrency, len(launch.units))
    preparation = launch.project.config.execution.worktree.preparation.commands
    each = _FILES_PER_COMMAND * (1 + len(preparation)) + _FILES_PER_ATTEMPT
    if launch.project.config.sandbox:
        each += _FILES_PER_SANDBOX
    allowed = allow_open_files(_SPARE_FILES + wanted * each)
    fitting = max(1, (allowed - _SPARE_FILES) // each)
    if fitting >= wanted or launch.cluster:
        return launch
    warn(
        f"Running {fitting} at a time, not {wanted}: only {allowed} files may be open (ulimit -n)."
    )
    return replace(launch, plan=replace(launch.plan, concurrency=fitting))


async def check_repository(launch: Launch) -> Source | None:
    """The checkout as it is now. Raises AriadneError if the batch cannot run on it."""
    project, config = launch.project, launch.project.config
    if config.sandbox and launch.works_in_checkout:
        raise shared_sandbox_error(project.config_path)
    if launch.kind == "workflow":
        _refuse_trial_tasks(project, launch.plan)
    if launch.works_in_checkout:
        refuse_files_in_checkout(project, launch.agents)
    else:
        pointers = config.execution.worktree.lfs == "pointers"
        await check_worktree_support(project.root, lfs_pointers=pointers)
    source = await inspect_source(project.root, [project.config_path])
    head = source.head if source else None
    if launch.allowed_heads and head not in launch.allowed_heads:
        then = (launch.allowed_heads[-1] or "no commit")[:12]
        raise AriadneError(
            "RESUME_HEAD_CHANGED",
            f"HEAD has moved from {then} to {(head or 'no commit')[:12]} since that batch ran, "
            "and not only by `ariadne apply`.",
            correction=f"Check out {then} and resume, or start afresh with `ariadne rerun`.",
            exit_code=ExitCode.REPOSITORY,
        )
    limits = (config.checks.max_changed_files, config.checks.max_diff_lines)
    if source is None and limits != (None, None):
        raise AriadneError(
            "GIT_REQUIRED",
            "checks.max_changed_files and checks.max_diff_lines need a Git repository.",
            source=project.config_path,
            correction="Run `git init`, or remove the limits.",
            exit_code=ExitCode.REPOSITORY,
        )
    acknowledged = launch.works_in_checkout or launch.plan.dirty_base_acknowledged
    dirty = () if acknowledged or not source else source.dirty_paths
    if unseen := unseen_changes(project, dirty, in_trials=launch.kind == "trials"):
        raise AriadneError(
            "DIRTY_WORKTREE_BASE",
            "Tasks start from HEAD, and would not see the uncommitted changes to "
            f"{listed(unseen)}.",
            correction="Commit or stash them, or go on without them with --allow-dirty-base.",
            exit_code=ExitCode.REPOSITORY,
        )
    return source


def not_resumable(message: str, correction: str) -> AriadneError:
    code = ExitCode.NOT_FOUND
    return AriadneError("BATCH_NOT_RESUMABLE", message, correction=correction, exit_code=code)


def changed_since(batch_id: str, message: str, source: str | None = None) -> AriadneError:
    """The refusal to resume a batch whose remaining attempts would not be like its earlier ones."""
    correction = f"Undo that, or start afresh: ariadne rerun {batch_id} --all"
    return AriadneError("RESUME_CONFIG_CHANGED", message, source=source, correction=correction)
