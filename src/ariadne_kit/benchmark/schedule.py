"""Lays a benchmark's trials out as the units of a batch."""

import random
from collections.abc import Sequence

from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.config import DEFAULT_AGENT
from ariadne_kit.harness.plan import Plan, PlannedTask, Unit

# A batch holds a few kilobytes for each, and a slip in --trials must not take all the memory.
MOST_UNITS = 100_000


def trial_units(plan: Plan, agents: Sequence[str], trials: int, seed: int) -> tuple[Unit, ...]:
    """Round after round, each in a new order. With no `agents`, each task has its planned one.

    The agents meet a task at about the same time, so that a provider's bad hour hurts them alike,
    and a benchmark that is cut short has covered its tasks evenly. Raises AriadneError.
    """
    shuffler = random.Random(seed)
    tasks = {task.id: task for task in plan.tasks}
    chains = [_with_dependencies(tasks, task_id) for task_id in plan.selected_roots]
    arms: Sequence[str | None] = agents or [None]
    if (count := trials * len(arms) * sum(map(len, chains))) > MOST_UNITS:
        raise AriadneError(
            "BENCHMARK_TOO_LARGE",
            f"That is {count:,} attempts, and one benchmark may have {MOST_UNITS:,}.",
            correction="Lower --trials, which beyond ten or so adds little, or name fewer tasks.",
        )
    units: list[Unit] = []
    for trial in range(1, trials + 1):
        for chain in shuffler.sample(chains, len(chains)):
            for agent in shuffler.sample(arms, len(arms)):
                units += _one_trial(chain, agent, trial, len(units))
    return tuple(units)


def _one_trial(chain: list[PlannedTask], agent: str | None, trial: int, first: int) -> list[Unit]:
    """No two trials share a dependency's run: one lucky draw would count as several tasks'."""
    positions = {task.id: first + offset for offset, task in enumerate(chain)}
    return [
        Unit(
            task_id=task.id,
            agent=agent or task.agent or DEFAULT_AGENT,
            trial=trial,
            needs=tuple(sorted(positions[needed] for needed in task.dependencies)),
            serves=None if task is chain[-1] else chain[-1].id,
        )
        for task in chain
    ]


def _with_dependencies(tasks: dict[str, PlannedTask], task_id: str) -> list[PlannedTask]:
    """In plan order, which puts the task itself last."""
    found: set[str] = set()
    stack = [task_id]
    while stack:
        if (name := stack.pop()) not in found:
            found.add(name)
            stack += tasks[name].dependencies
    return sorted((tasks[name] for name in found), key=lambda task: task.order)
