"""Plans a regrade: a batch that checks a benchmark's saved patches again, and starts no agent."""

import hashlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import Project, load_project
from ariadne_kit.project.plan import Overrides, Unit, make_plan
from ariadne_kit.records.batch import BatchRecord, BatchTask
from ariadne_kit.records.events import NOT_REGRADED, Inherited, Regrading, Relation
from ariadne_kit.records.history import History
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.records.run import RunRecord, TaskResult
from ariadne_kit.repo import Globs
from ariadne_kit.repo.past import Past
from ariadne_kit.text import listed, short_id

from .clusters import cluster_concurrency, on_cluster
from .launch import Launch, not_resumable


class _CannotRegradeError(Exception):
    """Its message says why a trial's saved work cannot stand for today's task."""


def launch_regrade(
    history: History,
    batch_id: str,
    names: Sequence[str] = (),
    *,
    config: str | None = None,
    concurrency: int | None = None,
    cluster: str | None = None,
    junit: str | None = None,
    markdown: str | None = None,
) -> Launch:
    """The trials of the named tasks, or all. Raises AriadneError, and writes nothing."""
    batch = _measured_batch(history, batch_id)
    assert batch.measurement is not None
    assert batch.plan is not None
    earlier, asked = batch.measurement, batch.plan.selected_roots
    project = load_project(history.store.root, config or batch.config_path)
    chosen = [project.task(name).id for name in names] or list(asked)
    if strangers := [task_id for task_id in chosen if task_id not in asked]:
        raise _refusal(batch, f"it did not measure {listed(strangers)}")
    gone = _gone_or_rearranged(project, batch)
    if not (roots := [task_id for task_id in chosen if task_id not in gone]):
        raise _refusal(batch, "its tasks are gone, or depend on other tasks now")
    # The agents need not exist any more, but a plan names one for each task.
    agents = project.config.agents
    agent = next(
        name for name in (*earlier.agents, batch.tasks[0].agent, *agents) if name in agents
    )
    overrides = Overrides(
        concurrency=cluster_concurrency(cluster, concurrency),
        failure_mode="continue",
        isolation="worktree",
        allow_dirty_base=True,
        agent=agent,
    )
    head = earlier.regrade.head if earlier.regrade else batch.source_head
    measurement = replace(
        earlier,
        regrade=Regrading(batch_id=batch.batch_id, head=head),
        judge=False,
        judged_tasks=(),
        junit=junit,
        markdown=markdown,
    )
    launch = Launch(
        project=project,
        plan=make_plan(project, roots, overrides),
        units=_units_of([unit.spec for unit in history.state(batch.batch_id).units], roots),
        kind="trials",
        measurement=measurement.for_some_tasks() if names else measurement,
        relation=Relation("regrade", batch.batch_id),
        setups=batch.setups or {},
    )
    launch = _with_saved_work(history, launch)
    if not launch.saved:
        kept = "The agent crashed, timed out or broke a policy."
        reasons = (entry.reason or kept for entry in launch.inherited)
        why = " ".join(list(dict.fromkeys(r.removeprefix(NOT_REGRADED) for r in reasons))[:3])
        raise _refusal(batch, f"no trial has a patch whose verdict could change. {why[:-1]}")
    left_out = [task_id for task_id in chosen if task_id in gone]
    launch = on_cluster(launch, cluster)
    return replace(launch, warnings=tuple(_warnings(history, launch, batch, left_out)))


def _with_saved_work(history: History, launch: Launch) -> Launch:
    """Give each unit that has no verdict yet a patch to check, its old failure, or no score."""
    assert launch.regrade is not None
    batch = history.batch(history.find("batch", launch.regrade.batch_id))
    earlier = {(task.id, task.agent, task.trial, task.serves): task for task in batch.tasks}
    entries = {entry.unit: entry for entry in launch.inherited}
    saved: dict[int, str] = {}
    past = Past.at(launch.project.root)
    for index, unit in enumerate(launch.units):
        if index in entries and entries[index].verdict:
            continue
        task = earlier[unit.task_id, unit.agent, unit.trial, unit.serves]
        try:
            if any(entries[n].verdict == "skipped" for n in unit.needs if n in entries):
                raise _CannotRegradeError("A task that it depends on cannot be regraded.")
            record = _record_to_check(history, past, launch, task)
        except _CannotRegradeError as why:
            reason = f"{NOT_REGRADED}{why}"
            entries[index] = Inherited(unit=index, attempts=(), verdict="skipped", reason=reason)
            continue
        if record is None:
            entries[index] = Inherited(
                unit=index, attempts=task.attempts, verdict="failed", outcome=task.final_outcome
            )
            continue
        saved[index] = record.run_id
        # What unscored attempts cost is still a part of what the agent cost.
        if lost := tuple(each for each in task.attempts if each.outcome in UNSCORED):
            entries.setdefault(index, Inherited(unit=index, attempts=lost))
    return replace(launch, inherited=tuple(entries.values()), saved=saved)


def resume_regrade(history: History, launch: Launch) -> Launch:
    """A resumed batch, made to check what is left. Raises AriadneError if nothing is."""
    launch = _with_saved_work(history, launch)
    assert launch.regrade is not None
    if not launch.saved:
        raise not_resumable(
            "That regrade has checked every patch that it can, and a regrade starts no agent.",
            _try_again(launch.regrade.batch_id),
        )
    return launch


def _measured_batch(history: History, batch_id: str) -> BatchRecord:
    """The batch, or for a regrade the one in which the agents ran, which may have more patches."""
    batch = history.batch(batch_id)
    if not batch.has_trials or not batch.measurement:
        raise AriadneError(
            "BATCH_NOT_A_BENCHMARK",
            f"Batch {batch_id} has no trials to regrade.",
            correction="Name a batch made by `ariadne benchmark --trials N`.",
        )
    if batch.batch_status == "running":
        raise _refusal(batch, "it is still running")
    if (origin := batch.measurement.regrade) and origin.batch_id in history.ids("batch"):
        return history.batch(origin.batch_id)
    return batch


def _gone_or_rearranged(project: Project, batch: BatchRecord) -> set[str]:
    """The measured tasks for which the batch's trials have no place in today's project."""
    return {
        task.serves or task.id
        for task in batch.tasks
        if task.id not in project.tasks
        or set(project.tasks[task.id].depends_on) != set(task.dependencies)
    }


def _units_of(units: Sequence[Unit], roots: Sequence[str]) -> tuple[Unit, ...]:
    kept = [index for index, unit in enumerate(units) if (unit.serves or unit.task_id) in roots]
    places = {old: new for new, old in enumerate(kept)}
    return tuple(replace(units[i], needs=tuple(places[n] for n in units[i].needs)) for i in kept)


def _record_to_check(
    history: History, past: Past, launch: Launch, earlier: BatchTask
) -> RunRecord | None:
    """None if it failed in a way that no check could change. Raises _CannotRegradeError."""
    assert launch.regrade is not None
    if not earlier.attempts or earlier.attempts[-1].outcome in UNSCORED:
        raise _CannotRegradeError("It had no scored attempt, and so left no patch.")
    try:
        record = history.run(earlier.attempts[-1].run_id)
    except AriadneError:
        raise _CannotRegradeError("Its record is missing or damaged.") from None
    result, change, project = record.result, record.change_artifact, launch.project
    if result is None:
        raise _CannotRegradeError("Its record is missing or damaged.")
    task = project.tasks[earlier.id]
    if hashlib.sha256(task.prompt.encode()).hexdigest() != result.task.prompt_sha256:
        raise _CannotRegradeError(f"The prompt of {task.id} has changed since the agent saw it.")
    base = task.base or project.tasks[earlier.serves or task.id].base
    commit = past.resolve(base) if base else launch.regrade.head
    # A base that is no commit at all is refused, with its file and field, when it is sealed.
    if commit and record.workspace and commit != record.workspace.source_revision:
        raise _CannotRegradeError(
            f"The base of {task.id} has changed since the agent worked on it."
        )
    if any(failure.category.startswith("agent_") for failure in result.failures):
        return None
    if not _patch_holds_what_policies_saw(record, result):
        return None
    patch = change and change.patch_artifact and history.store.open_artifact(change.patch_artifact)
    if patch:
        patch.close()
    elif not change or change.patch_artifact:
        raise _CannotRegradeError("Its saved patch is missing.")
    forbidden = Globs(project.config.checks.forbidden_files)
    if change and any(forbidden.matches(each.path) for each in change.omitted_sensitive):
        raise _CannotRegradeError(
            "It changed a file that is forbidden now, and is not in its patch."
        )
    in_place = (record.config or {}).get("benchmarking", {}).get("verify_in_place")
    if (
        in_place
        and result.trace
        and (result.trace.left_out or (change and change.omitted_sensitive))
    ):
        raise _CannotRegradeError("It was checked in place, with files that its patch lacks.")
    return record


def _patch_holds_what_policies_saw(record: RunRecord, result: TaskResult) -> bool:
    """A patch leaves out forbidden files, so checking it again would forgive touching them."""
    broken = {policy.rule_id for policy in result.policies if policy.outcome == "fail"}
    if not result.trace or broken <= {"commands.forbidden"}:
        return True
    trace, change = result.trace, record.change_artifact
    by_checks = {each.path for each in trace.verification_changes}
    seen = {each.path for each in trace.forbidden_file_changes} - by_checks
    seen |= {each.path for each in trace.task_changes}
    changes = change.changes if change else ()
    return seen <= {path for each in changes for path in (each.path, each.original_path)}


def _warnings(
    history: History, launch: Launch, batch: BatchRecord, left_out: list[str]
) -> Iterator[str]:
    assert launch.regrade is not None
    if left_out:
        yield f"Left out, as gone or now depending on other tasks: {listed(left_out)}."
    project, head = launch.project, launch.regrade.head
    from_head = [
        task_id for task_id in launch.plan.selected_roots if not project.tasks[task_id].base
    ]
    if from_head and head and head != Past.at(project.root).resolve("HEAD"):
        yield (
            f"Patches for {listed(from_head)} are checked on {head[:12]}, where the agents "
            "started, so tests that were committed since do not count. Put mended tests in the "
            "task's hidden files."
        )
    if batch.measurement and batch.measurement.judge:
        yield "The judge is not asked again, so this batch has no judge's scores."
    if not launch.cluster and any(each.worker for task in batch.tasks for each in task.attempts):
        yield (
            "That batch ran on a cluster, and its patches are now checked on this machine, whose "
            "tools may differ. To check them there, give --cluster."
        )
    if batch.stopped_early:
        yield (
            "That batch stopped early on what the old checks showed, so its trials may be too few "
            "to settle the question under the new ones."
        )
    if later := history.resumed_as(batch.batch_id):
        yield f"That batch was resumed. For its later trials too: ariadne regrade {short_id(later)}"


def _refusal(batch: BatchRecord, reason: str) -> AriadneError:
    return AriadneError(
        "BATCH_NOT_REGRADABLE",
        f"Batch {batch.batch_id} cannot be regraded: {reason}.",
        correction=_try_again(batch.batch_id),
        exit_code=ExitCode.NOT_FOUND,
    )


def _try_again(batch_id: str) -> str:
    return f"To have the agents try again: ariadne rerun {short_id(batch_id)} --all"
