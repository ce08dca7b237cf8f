"""Plans a benchmark, and says when one may be resumed. It then runs like any other batch."""

from collections.abc import Callable, Sequence

import trio
from msgspec.structs import replace

from ariadne_kit.attempt.agents import prepare_agents
from ariadne_kit.benchmark.gates import require_enough_tasks
from ariadne_kit.benchmark.trials import awaiting_reference, trial_units, trials_of
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import Project
from ariadne_kit.project.plan import Overrides, choose_agent, make_plan, workflow_units
from ariadne_kit.records.batch import record_of
from ariadne_kit.records.events import Measurement
from ariadne_kit.records.history import History
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.records.state import BatchState
from ariadne_kit.repo.past import Past
from ariadne_kit.text import listed

from ..tasks import everyday_tasks, unfair_tasks
from .identities import survey_setups
from .launch import Launch, check_repository, not_resumable
from .sandboxes import ready_sandbox
from .sealing import Sealer, missing_base

MAX_TRIALS = 1000


def launch_benchmark(
    project: Project, names: Sequence[str], measurement: Measurement, overrides: Overrides
) -> Launch:
    """Of the named tasks, or all but the everyday and unfair ones. This writes nothing."""
    left_out = () if names else {*everyday_tasks(project), *unfair_tasks(project)}
    ids = dict.fromkeys(project.task(name).id for name in names or project.tasks)
    roots = [task_id for task_id in ids if task_id not in left_out]
    if ids and not roots:
        raise AriadneError(
            "TASK_NOT_FOUND",
            f"Every task for trials is set aside as unfair: {listed(unfair_tasks(project))}.",
            correction="Edit their prompts, or name them. `ariadne tasks validate` says why.",
            exit_code=ExitCode.NOT_FOUND,
        )
    _check_agents(project, measurement.agents)
    if measurement.judge:
        _check_judging(project, roots)
        with_rubric = tuple(task_id for task_id in roots if project.tasks[task_id].benchmark)
        measurement = replace(measurement, judged_tasks=with_rubric)
    overrides = replace(overrides, agent=next(iter(measurement.agents), None))
    if measurement.trials is None:
        plan = make_plan(project, roots, replace(overrides, concurrency=1))
        return Launch(
            project=project, plan=plan, units=workflow_units(plan), measurement=measurement
        )
    _check_trials(measurement, measurement.trials, len(roots))
    overrides = replace(overrides, failure_mode="continue", isolation="worktree")
    plan = make_plan(project, roots, overrides)
    if all(project.tasks[task_id].base for task_id in plan.order):
        plan = replace(plan, dirty_base_acknowledged=True)  # No task starts from HEAD.
    units = trial_units(plan, measurement.agents, measurement.trials, measurement.seed)
    return Launch(project=project, plan=plan, units=units, kind="trials", measurement=measurement)


async def rehearse(launch: Launch, warn: Callable[[str], None]) -> None:
    """Raises the AriadneError that would keep the trials from starting. Writes nothing."""
    project = launch.project
    await prepare_agents(project, launch.agents, launch.budget)
    try:
        await check_repository(launch)
    except AriadneError as error:
        if error.code != "DIRTY_WORKTREE_BASE":
            raise
        warn(f"{error.message} {error.correction}")
    past, tasks = await Past.of(project.root), map(project.task, launch.plan.order)
    lost = await trio.to_thread.run_sync(
        lambda: [task for task in tasks if task.base and not past.resolve(task.base)]
    )
    if lost:
        raise missing_base(listed([task.id for task in lost]), lost[0].file, lost[0].base)
    _, doubts = await survey_setups(launch, Sealer(project).setups)
    for doubt in (*await ready_sandbox(launch), *doubts):
        warn(doubt)


def relaunch_benchmark(
    project: Project,
    names: Sequence[str],
    earlier: Measurement,
    overrides: Overrides,
    *,
    whole: bool,
) -> Launch:
    """Afresh, with its settings. Agents run, even if that batch was a regrade."""
    if earlier.trials and (overrides.failure_mode or overrides.isolation):
        raise AriadneError(
            "USAGE",
            "--failure-mode and --isolation do not apply to a benchmark: every trial runs, sealed.",
        )
    measurement = replace(earlier, regrade=None)
    if overrides.agent:
        measurement = measurement.for_one_agent(overrides.agent)
    if not whole:
        measurement = measurement.for_some_tasks()
    return launch_benchmark(project, names, measurement, overrides)


def check_resumable(project: Project, history: History, state: BatchState) -> None:
    """Raises AriadneError if nothing is left to do, or if going on would roll a trial again."""
    batch_id, measurement = state.batch_id, state.started.measurement
    assert measurement is not None
    if successor := history.resumed_as(batch_id):
        raise not_resumable(
            f"Batch {batch_id} was already resumed, as {successor}. "
            "Resuming it twice would give its trials a second chance.",
            f"Go on from there: ariadne resume {successor}",
        )
    unjudged = None
    if measurement.judge:
        from ariadne_kit.benchmark.judge.scoring import awaiting_judgement

        _check_judging(project, state.started.plan.selected_roots)
        unjudged = next(awaiting_judgement(project, history, state), None)
    if state.finished and not unjudged and not _has_unscored_work(project, state):
        raise not_resumable(
            f"Benchmark {batch_id} is complete, and what is scored is never tried again.",
            f"See its answer with `ariadne report --batch {batch_id}`, "
            f"or measure afresh with `ariadne rerun {batch_id} --all`.",
        )


def _has_unscored_work(project: Project, state: BatchState) -> bool:
    if state.started.kind == "trials":
        unscored = any(trial.standing == "unscored" for trial in trials_of(record_of(state)))
        return unscored or bool(awaiting_reference(project, state))
    return any(unit.outcome in (None, *UNSCORED) for unit in state.units)


def _check_agents(project: Project, agents: Sequence[str]) -> None:
    for name in agents:
        if agents.count(choose_agent(project, name)) > 1:
            raise AriadneError(
                "USAGE",
                f"The agent {name} is named twice.",
                correction="To compare an agent with itself, give it a second name under `agents`.",
            )


def _check_judging(project: Project, roots: Sequence[str]) -> None:
    from ariadne_kit.benchmark.judge.calling import check_judge

    check_judge(project)
    if not any(project.tasks[task_id].benchmark for task_id in roots):
        lone = project.tasks[roots[0]] if len(roots) == 1 else None
        raise AriadneError(
            "BENCHMARK_RUBRIC_MISSING",
            f"{f'The task {lone.id} has no' if lone else 'None of the tasks has a'} `benchmark` "
            "block, so a judge has no rubric to go by.",
            source=lone.file if lone else None,
            field="benchmark",
            correction="Add one, or measure a pass rate, which needs none: use --trials N "
            "without --judge.",
        )


def _check_trials(measurement: Measurement, trials: int, tasks: int) -> None:
    if not 1 <= trials <= MAX_TRIALS:
        raise AriadneError("USAGE", f"--trials must be from 1 to {MAX_TRIALS}.", value=str(trials))
    if measurement.stop_early and measurement.min_pass_rate is not None:
        raise AriadneError(
            "USAGE",
            "--stop-early cannot be used with --min-pass-rate: stopping on what the trials show "
            "would bias the pass rates that it gates on.",
            correction="Leave one of them out, or gate with --margin and --require-no-worse.",
        )
    if (measurement.margin or measurement.stop_early) and len(measurement.agents) < 2:
        raise AriadneError(
            "USAGE",
            f"{'--margin' if measurement.margin else '--stop-early'} needs two agents: "
            "--agent BASELINE --agent CANDIDATE.",
        )
    if not measurement.fail_on_regression:
        return
    if len(measurement.agents) < 2:
        raise AriadneError(
            "USAGE",
            "--fail-on-regression needs two agents: --agent BASELINE --agent CANDIDATE.",
            correction="To hold one agent to an earlier benchmark, use "
            "`ariadne compare OLD NEW --fail-on-regression`.",
        )
    require_enough_tasks(tasks, len(measurement.agents) - 1)
