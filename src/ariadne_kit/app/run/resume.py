"""New batches from old ones: `resume` keeps what has finished, `rerun` starts afresh."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import Project
from ariadne_kit.project.fingerprints import fingerprints
from ariadne_kit.project.plan import Overrides, make_plan
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.batch import BatchRecord, batch_status
from ariadne_kit.records.briefs import Brief, read_brief
from ariadne_kit.records.events import Inherited, Relation
from ariadne_kit.records.history import History
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.records.paths import ID_PATTERN
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.records.spending import dollars
from ariadne_kit.records.state import BatchState, UnitState
from ariadne_kit.repo.branches import Gains, gains_since
from ariadne_kit.repo.objects import result_exists
from ariadne_kit.text import listed

from .briefs import launch_brief, load_briefed
from .clusters import cluster_concurrency, on_cluster, resumed_concurrency
from .launch import Launch, changed_since, launch_workflow, not_resumable
from .regrade import resume_regrade

RerunScope = Literal["failed", "blocked", "all"] | Sequence[str]
"""Which of a batch's tasks to run again: by what became of them, or by name."""


def launch_resume(
    history: History,
    batch_id: str,
    asked: Overrides,
    *,
    config: str | None = None,
    cluster: str | None = None,
    is_capped: bool = False,
) -> Launch:
    """Raises AriadneError, saying why not and what has changed. Writes nothing."""
    state = _resumable_state(history, batch_id)
    started, old = state.started, state.started.plan
    root, brief = history.store.root, read_brief(history.store, batch_id)
    project = load_briefed(root, config or started.config_path, brief)
    _check_unchanged(project, state)
    began_at = started.source.head if started.source else None
    is_workflow = started.kind == "workflow"
    landed = _applied_since_first(history, batch_id) if is_workflow else frozenset()
    gains = Promotions(root).gains_since(began_at) if is_workflow else None
    later = _later_results(history, state, gains, brief) if gains else {}
    inherited = _inherit(history, state, landed, later)
    if started.measurement:
        from .benchmarks import check_resumable

        check_resumable(project, history, state)
    elif state.finished and sum(bool(entry.verdict) for entry in inherited) == len(state.units):
        if all(entry.verdict == "succeeded" for entry in inherited):
            raise AriadneError(
                "BATCH_ALREADY_SUCCEEDED",
                f"Every task of batch {batch_id} has passed since, so there is nothing to resume.",
                exit_code=ExitCode.NOT_FOUND,
            )
        raise _only_rerun(batch_id, "its failures are of kinds that are never retried", "failed")
    unassigned = (task.agent for task in old.tasks if project.tasks[task.id].agent is None)
    from_head = started.kind == "trials"  # The first batch has fixed what trials start from.
    concurrency = asked.concurrency
    if concurrency is None:
        concurrency = resumed_concurrency(old.concurrency, started.cluster, cluster)
    overrides = Overrides(
        concurrency=concurrency,
        failure_mode=old.failure_mode,
        isolation=old.isolation,
        allow_dirty_base=asked.allow_dirty_base or old.dirty_base_acknowledged or from_head,
        agent=next(unassigned, None),
    )
    # An agent that works in the checkout may commit there, and that is not the user's doing.
    attempts = [attempt for unit in state.units for attempt in unit.attempts]
    attempts.sort(key=lambda attempt: attempt.completed_at)
    left_at = [attempt.checkout_head for attempt in attempts if attempt.checkout_head][-1:]
    heads = [began_at, *left_at]
    moves = [gains_since(root, head) for head in heads if is_workflow]
    heads[:0] = (move.head for move in moves if move.is_all_applied)
    launch = Launch(
        project=project,
        plan=make_plan(project, old.selected_roots, overrides),
        units=started.units,
        kind=started.kind,
        measurement=started.measurement,
        relation=Relation("resume", batch_id),
        inherited=inherited,
        allowed_heads=tuple(heads),
        landed=landed,
        seals=started.seals,
        setups=started.setups,
        warnings=(
            *(_unchecked_work(state) if started.works_in_checkout else ()),
            *(() if is_capped or state.finished else _dropped_caps(state)),
        ),
    )
    if launch.regrade:
        launch = resume_regrade(history, replace(launch, warnings=tuple(state.warnings)))
    if brief:
        start = launch_brief(root, project.config_path, brief, overrides).start
        # A revision is made afresh, on whatever the branch has become.
        heads = [] if start else heads
        launch = replace(launch, brief=brief, start=start, allowed_heads=tuple(heads))
    return on_cluster(launch, cluster)


def launch_rerun(
    history: History,
    batch_id: str,
    scope: RerunScope,
    overrides: Overrides,
    *,
    config: str | None = None,
    cluster: str | None = None,
) -> Launch:
    """The chosen tasks and their unapplied dependencies, as configured today. Writes nothing."""
    batch = history.batch(batch_id)
    names = _rerun_selection(batch, scope)
    root, brief = history.store.root, read_brief(history.store, batch_id)
    project = load_briefed(root, config or batch.config_path, brief)
    overrides = replace(overrides, concurrency=cluster_concurrency(cluster, overrides.concurrency))
    if batch.measurement and batch.plan:
        from .benchmarks import relaunch_benchmark

        roots = batch.plan.selected_roots
        names = names if batch.has_trials else list(roots)
        whole = set(names) == set(roots)
        launch = relaunch_benchmark(project, names, batch.measurement, overrides, whole=whole)
    elif brief:
        launch = launch_brief(root, project.config_path, brief, overrides)
    else:
        launch = _keeping_applied(history, batch_id, launch_workflow(project, names, overrides))
    return on_cluster(replace(launch, relation=Relation("rerun", batch_id)), cluster)


def _keeping_applied(history: History, batch_id: str, launch: Launch) -> Launch:
    """Keeps each dependency whose result HEAD has, unless its task was named or has changed."""
    if not history.has_journal(batch_id) or not (landed := _applied_since_first(history, batch_id)):
        return launch
    then, now = history.state(batch_id).started.fingerprints, fingerprints(launch.project)
    results = _results_by_task(history, landed)
    inherited = tuple(
        Inherited(unit=task.order, attempts=(result,), verdict="succeeded", outcome="passed")
        for task in launch.plan.tasks
        if (result := results.get(task.id)) and not task.selected
        if then.get(f"task {task.id}") == now[f"task {task.id}"]
    )
    return replace(launch, inherited=inherited, landed=landed)


def _applied_since_first(history: History, batch_id: str) -> frozenset[str]:
    """The runs that HEAD has gained since the first batch of those that this one goes on from."""
    batch = history.batch(batch_id)
    with suppress(AriadneError):
        while batch.relation and batch.relation.source_batch_id < batch.batch_id:
            batch = history.batch(batch.relation.source_batch_id)
    return Promotions(history.store.root).gains_since(batch.source_head).applied


def _results_by_task(history: History, run_ids: Iterable[str]) -> dict[str, AttemptResult]:
    """The newest of each task. A trailer may name a run that is not recorded here."""
    results = {}
    for run_id in sorted(filter(ID_PATTERN.fullmatch, run_ids)):
        with suppress(AriadneError):
            if (record := history.run(run_id)).result:
                results[record.task_id] = AttemptResult.of(record)
    return results


def _later_results(
    history: History, state: BatchState, gains: Gains, brief: Brief | None
) -> dict[str, AttemptResult]:
    """By task: a result that was applied since the batch began, or else a revision of its own."""
    promotions = Promotions(history.store.root)
    lasts = (unit.attempts[-1].run_id for unit in state.units if unit.attempts)
    revisions = filter(None, map(promotions.successor, lasts))
    applied = (run_id for run_id in gains.applied if not brief or _answers(history, run_id, brief))
    return _results_by_task(history, revisions) | _results_by_task(history, applied)


def _answers(history: History, run_id: str, brief: Brief) -> bool:
    """Whether a run was asked all that `brief` asks. Prompts that begin alike share a task's id."""
    with suppress(AriadneError):
        link = history.run(run_id).workflow if ID_PATTERN.fullmatch(run_id) else None
        if link and (other := read_brief(history.store, link.batch_id)):
            asked, told = (set(b.revision.comments if b.revision else ()) for b in (brief, other))
            return other.prompt == brief.prompt and asked <= told
    return False


def _resumable_state(history: History, batch_id: str) -> BatchState:
    batch = history.batch(batch_id)
    if batch.batch_status in ("succeeded", "succeeded_with_warnings") and not batch.measurement:
        raise AriadneError(
            "BATCH_ALREADY_SUCCEEDED",
            f"Batch {batch_id} succeeded, so there is nothing to resume.",
            correction=f"To run it again: ariadne rerun {batch_id} --all",
            exit_code=ExitCode.NOT_FOUND,
        )
    if not history.has_journal(batch_id):
        raise _only_rerun(batch_id, "it has no journal (the TypeScript tool keeps none)", "all")
    state = history.state(batch_id)
    if not state.finished and batch_status(state) != "abandoned":
        owner = state.started.owner
        raise not_resumable(
            f"Batch {batch_id} is still running, as process {owner.pid} on {owner.hostname}.",
            f"Watch it with `ariadne ps`, or stop it with `ariadne cancel {batch_id}`.",
        )
    return state


def _only_rerun(batch_id: str, reason: str, rerun_flag: str) -> AriadneError:
    return not_resumable(
        f"Batch {batch_id} cannot be resumed: {reason}.",
        f"To run its tasks afresh: ariadne rerun {batch_id} --{rerun_flag}",
    )


def _check_unchanged(project: Project, state: BatchState) -> None:
    then, now = state.started.fingerprints, fingerprints(project)
    changes = [
        f"{part} ({'added' if part not in then else 'removed' if part not in now else 'changed'})"
        for part in {**then, **now}
        if then.get(part) != now.get(part)
    ]
    if changes:
        message = f"The project has changed since that batch ran: {listed(changes, 20)}."
        raise changed_since(state.batch_id, message, project.config_path)


def _inherit(
    history: History, state: BatchState, landed: frozenset[str], later: dict[str, AttemptResult]
) -> tuple[Inherited, ...]:
    entries: dict[int, Inherited] = {}
    for unit in state.units:
        attempts = [*unit.attempts]
        if result := later.get(unit.task.id):
            attempts = [each for each in attempts if each.run_id != result.run_id]
            attempts.append(replace(result, attempt=len(attempts) + 1))
        if not attempts:
            continue
        if result or attempts[-1].run_id in landed:
            entries[unit.index] = Inherited(
                unit=unit.index, attempts=tuple(attempts), verdict="succeeded", outcome="passed"
            )
            continue
        # A verdict was reached on top of its dependencies' results, and falls with them.
        needs = (entries.get(index) for index in unit.spec.needs)
        founded = all(needed and needed.verdict == "succeeded" for needed in needs)
        verdict = _standing_verdict(history, state, unit) if founded else None
        entries[unit.index] = Inherited(
            unit=unit.index,
            attempts=tuple(unit.attempts),
            verdict=verdict,
            outcome=unit.outcome if verdict else None,
        )
        if state.started.works_in_checkout and (breach := _interrupted_breach(unit)):
            entries[unit.index] = replace(
                entries[unit.index], verdict="failed", outcome="policy_failed", reason=breach
            )
    return tuple(entries.values())


def _interrupted_breach(unit: UnitState) -> str | None:
    """Another try would start from the offending change, and no policy would see it."""
    last = unit.attempts[-1]
    if last.outcome == "interrupted" and last.failed_policies:
        return f"It broke {listed(last.failed_policies)} before it was interrupted."
    return None


def _unchecked_work(state: BatchState) -> tuple[str, ...]:
    return tuple(
        f"Ariadne was killed while {unit.task.id} ran. What it changed is still in the checkout, "
        "and no policy has checked it: look at `git status`."
        for unit in state.units
        if unit.state == "incomplete" and unit.task.workspace_mode == "mutable"
    )


def _dropped_caps(state: BatchState) -> Iterator[str]:
    """A cap holds for one command, which someone who only means to go on may not expect."""
    budget = state.started.budget
    if cap := budget.max_cost_usd:
        yield (
            f"That batch was killed after spending at least {dollars(state.cost_usd)} of its "
            f"{dollars(cap)}. This one has no cap: give --max-cost to set one."
        )
    if cap := budget.max_tokens:
        yield (
            f"That batch was killed after using at least {state.tokens:,} of its {cap:,} tokens. "
            "This one has no cap: give --max-tokens to set one."
        )


def _standing_verdict(
    history: History, state: BatchState, unit: UnitState
) -> Literal["succeeded", "failed"] | None:
    last, root = unit.attempts[-1], history.store.root
    if state.started.kind == "trials":
        # A trial that was scored is never rolled again.
        reference = state.references.get(unit.task.id)
        is_excused = reference and reference.failure and last.may_be_the_tasks_fault
        if last.outcome in UNSCORED or is_excused:
            return None
        return "succeeded" if last.outcome == "passed" else "failed"
    if unit.state == "succeeded":
        try:
            history.run(last.run_id)
        except AriadneError:
            return None
        revision = last.result_revision
        return "succeeded" if not revision or result_exists(root, last.run_id, revision) else None
    final = unit.state == "failed" and not last.retry_eligible
    return "failed" if final and not _machine_failed(history, last) else None


def _machine_failed(history: History, attempt: AttemptResult) -> bool:
    """Whether the failure says nothing of the task, as when a full disk stopped its checkout."""
    if attempt.outcome == "preparation_failed":
        with suppress(AriadneError):
            return any(each.code == "GIT_FAILED" for each in history.run(attempt.run_id).failures)
    return attempt.outcome == "internal_failed"


def _rerun_selection(batch: BatchRecord, scope: RerunScope) -> list[str]:
    ids = {task.id.lower(): task.id for task in batch.tasks}
    if scope == "all":
        names = list(batch.plan.selected_roots if batch.plan else ())
    elif isinstance(scope, str):
        names = [task.serves or task.id for task in batch.tasks if task.state == scope]
    elif strangers := [name for name in scope if name.lower() not in ids]:
        raise AriadneError(
            "RERUN_TASK_NOT_IN_BATCH",
            f"Batch {batch.batch_id} has no task {strangers[0]!r}.",
            expected=f"one of {listed(list(ids.values()), 20)}",
            exit_code=ExitCode.NOT_FOUND,
        )
    else:
        names = [ids[name.lower()] for name in scope]
    if not names:
        raise AriadneError(
            "RERUN_SELECTION_EMPTY",
            f"Batch {batch.batch_id} has no {'' if scope == 'all' else f'{scope} '}tasks.",
            correction=f"See what became of them: ariadne report --batch {batch.batch_id}",
            exit_code=ExitCode.NOT_FOUND,
        )
    return names
