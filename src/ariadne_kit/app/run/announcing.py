"""What someone should hear about a benchmark before the money is spent."""

import shutil
from collections.abc import Iterator

from ariadne_kit.attempt.agents.readiness import client_for
from ariadne_kit.benchmark.forecast import Forecast, explain, forecast, margin_reach, reach
from ariadne_kit.project.config import Task
from ariadne_kit.records.events import Budget
from ariadne_kit.text import counted, listed
from ariadne_kit.views.json_shapes import BENCHMARK_HEAD, Json

from .launch import Launch


def announcement(launch: Launch) -> list[str]:
    """How large a new batch of trials is, and how small a difference it could detect."""
    measurement = launch.measurement
    if launch.regrade:
        saved = counted(len(launch.saved), "saved attempt")
        return [f"Checking {saved} again, {launch.plan.concurrency} at a time. No agent starts."]
    if not (measurement and measurement.trials) or launch.inherited:
        return []
    ahead = _forecast(launch)
    is_comparison = len(measurement.agents) > 1 and not measurement.margin
    return [_extent(launch, ahead), *([reach(ahead)] if is_comparison else []), *_rules(launch)]


def _rules(launch: Launch) -> Iterator[str]:
    assert launch.measurement is not None
    if launch.measurement.margin:
        yield margin_reach(_forecast(launch), launch.measurement.margin)
    if launch.measurement.stop_early:
        yield "It looks after each round, and stops once the answer is settled or out of reach."


def forecast_in_words(launch: Launch) -> tuple[str, list[str]]:
    """For a dry run: a heading, and sentences on what the benchmark could detect."""
    ahead, tasks = _forecast(launch), listed(launch.plan.selected_roots, 12)
    return f"{_extent(launch, ahead)}\nTasks: {tasks}\n", [*explain(ahead), *_rules(launch)]


def forecast_json(launch: Launch) -> Json:
    planned = {"forecast": _forecast(launch), "plan": launch.plan, "units": launch.units}
    return {**BENCHMARK_HEAD, "dryRun": True, **planned}


def _forecast(launch: Launch) -> Forecast:
    assert launch.measurement is not None
    return forecast(launch.units, launch.measurement.agents)


def gaps_in(launch: Launch) -> Iterator[str]:
    """Warnings of what would make a benchmark say less than it seems to."""
    assert launch.measurement is not None
    for name in () if launch.cluster else launch.agents:
        command = launch.project.config.agents[name].command
        if command and "/" not in (program := command.argv[0]) and not shutil.which(program):
            yield f"The agent {name} can only fail: {program} is not on the PATH."
    measured = [task for task in launch.plan.tasks if task.selected]
    unchecked = [task.id for task in measured if not task.verification]
    if unchecked and launch.measurement.trials:
        yield f"Nothing verifies {listed(unchecked)}: an agent passes by exiting with 0."
    if launch.measurement.trials:
        yield from _flattery(launch, [launch.project.tasks[task.id] for task in measured])
    judge, budget = launch.project.config.benchmarking.judge, launch.budget
    if not (judge and launch.measurement.judge):
        return
    if bare := [task.id for task in measured if not launch.project.tasks[task.id].benchmark]:
        yield f"With no `benchmark` block, these will not be judged: {listed(bare)}."
    if judge.command and budget != Budget():
        yield "The judge is a command, so the budget cannot count what it spends."
    elif judge.builtin and budget.max_cost_usd is not None:
        if client_for(judge.builtin, judge.price).knows_cost:
            return
        yield "The judge has no `price`, so --max-cost cannot count what it spends."


def _flattery(launch: Launch, tasks: list[Task]) -> Iterator[str]:
    """What the user chose, and that can make a pass rate too high."""
    if narrow := [task.id for task in tasks if any(spec.only for spec in task.verify or ())]:
        yield f"These run only some tests, so a change that breaks others passes: {listed(narrow)}."
    for name in launch.agents:
        if own := [task.id for task in tasks if (task.metadata or {}).get("promptBy") == name]:
            yield f"{name} wrote the prompts of {listed(own)}, and may do better on them for that."
    if launch.project.config.benchmarking.verify_in_place:
        yield "With `verify_in_place`, an edit to a file that Git ignores can fake a pass."


def _extent(launch: Launch, ahead: Forecast) -> str:
    assert launch.measurement is not None
    extra = ahead.attempts - ahead.total_trials
    pace = f"{launch.plan.concurrency} at a time"
    if launch.cluster:
        pace = f"on the cluster {launch.cluster}, at most {pace}"
    return (
        f"{counted(ahead.total_trials, 'trial')}: {ahead.trials} of each of "
        f"{counted(ahead.tasks, 'task')}, by {', '.join(ahead.agents)}"
        + (f", and {counted(extra, 'attempt')} at their dependencies" if extra else "")
        + f"; {pace}, seed {launch.measurement.seed}."
    )
