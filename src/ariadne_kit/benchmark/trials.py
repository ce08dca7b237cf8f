"""Lays trials out as a batch's units, and reads the units back as trials.

A trial is one try of a task, with the dependencies that were run for it.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.agent import Usage
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import DEFAULT_AGENT, Project
from ariadne_kit.project.plan import Plan, PlannedTask, Unit
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.batch import BatchRecord, BatchTask
from ariadne_kit.records.causes import FailureCause, cause_by_outcome
from ariadne_kit.records.outcomes import UNSCORED, Outcome
from ariadne_kit.records.spending import at_least
from ariadne_kit.records.state import BatchState, UnitState

from .arms import Arm, Pair, Scored
from .estimates import Tally

Standing = Literal["passed", "failed", "unscored"]


# A batch holds a few kilobytes for each, and a slip in --trials must not take all the memory.
MOST_UNITS = 100_000


class Trial(Struct, frozen=True, kw_only=True):
    task_id: str
    agent: str
    number: int
    standing: Standing
    outcome: Outcome | Literal["not_run", "task_broken"]
    reason: str | None
    """Why it did not pass."""
    decisive: AttemptResult | None
    """The attempt that settled it: the task's last, or that of the dependency that stopped it."""
    reached_task: bool
    """Whether `decisive` is an attempt at the task itself."""
    attempts: tuple[AttemptResult, ...]
    """Every attempt that was made for it, reruns included."""
    commands_seen: bool = False
    """Whether the agent reported the commands that it ran."""
    failed_on_commands: bool = False
    """Whether a forbidden command of the agent's is all that kept it from passing."""

    @property
    def duration_ms(self) -> int:
        """In a regrade, the time that the agent's own attempts took."""
        return sum((attempt.regraded or attempt).duration_ms for attempt in self._counted)

    @property
    def cause(self) -> FailureCause | None:
        """Why it failed. None if it passed, or is unscored."""
        if not (last := self.decisive) or self.standing != "failed":
            return None
        return last.cause or cause_by_outcome(last.outcome, broke_policy=bool(last.failed_policies))

    @property
    def scored(self) -> Scored | None:
        if self.standing == "unscored":
            return None
        times, usage = [attempt.agent_ms for attempt in self._counted], self.usage
        return Scored(
            passed=self.standing == "passed",
            failed_on_commands=self.failed_on_commands,
            time=None if None in times else max(sum(filter(None, times)), 1),
            tokens=usage.total_tokens,
            cost=usage.cost_usd,
        )

    @property
    def usage(self) -> Usage:
        return Usage.sum(attempt.usage or Usage() for attempt in self._counted)

    @property
    def known_usage(self) -> Usage | None:
        """A lower bound on the usage, for when part of `usage` is unknown, as after a timeout."""
        return at_least(attempt.partial_usage or attempt.usage for attempt in self._counted)

    @property
    def lost_attempts(self) -> int:
        """How many of its attempts were unscored, and so say nothing about the agent."""
        return sum(attempt.outcome in UNSCORED for attempt in self.attempts)

    @property
    def failed_policies(self) -> tuple[str, ...]:
        return self.decisive.failed_policies if self.decisive and self.standing == "failed" else ()

    @property
    def false_success(self) -> bool:
        """The agent exited with 0 on work that failed."""
        exit_code = self.decisive.agent_exit_code if self.decisive else None
        return self.standing == "failed" and exit_code == 0

    @property
    def _counted(self) -> Iterator[AttemptResult]:
        return (attempt for attempt in self.attempts if attempt.outcome not in UNSCORED)


def trials_of(batch: BatchRecord) -> list[Trial]:
    """A batch's trials: by task in plan order, then by agent as they were named, then by number."""
    assert batch.plan is not None
    assert batch.measurement is not None
    trials, steps = [], []
    broken = {task.task_id for task in batch.broken_tasks}
    for unit in batch.tasks:
        steps.append(unit)
        if unit.serves is None:
            trials.append(_trial(steps, broken))
            steps = []
    tasks = {task.id: task.order for task in batch.plan.tasks}
    agents = {name: place for place, name in enumerate(batch.measurement.agents)}
    return sorted(trials, key=lambda t: (tasks[t.task_id], agents.get(t.agent, 0), t.number))


def awaiting_reference(project: Project, state: BatchState) -> list[UnitState]:
    """A failed unit of each task that has a solution, and that nothing has yet shown passable."""
    ended = [(unit, unit.attempts[-1]) for unit in state.units if unit.attempts]
    settled = {unit.task.id for unit, last in ended if last.outcome == "passed"}
    failed = {unit.task.id: unit for unit, last in ended if last.may_be_the_tasks_fault}
    return [
        unit
        for task_id, unit in failed.items()
        if task_id not in settled and task_id not in state.references
        if all(project.tasks[each.task.id].solution for each in (*state.ancestors(unit), unit))
    ]


def tally(trials: Iterable[Trial]) -> Tally:
    return Tally.of(None if t.standing == "unscored" else t.standing == "passed" for t in trials)


def grouped(trials: Iterable[Trial], key: Callable[[Trial], str]) -> dict[str, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups


def arm_of(name: str, trials: Sequence[Trial]) -> Arm:
    """One agent's trials, which are in the order of `trials_of`, as a side of a comparison."""
    by_task = grouped(trials, lambda trial: trial.task_id)
    rounds = {task: [trial.scored for trial in own] for task, own in by_task.items()}
    return Arm(name, rounds, commands_seen=any(trial.commands_seen for trial in trials))


def rivalries(trials: Sequence[Trial], rivals: Sequence[str]) -> list[Pair]:
    """The first of `rivals`, which is the baseline, with each of the others."""
    arms = [arm_of(name, [trial for trial in trials if trial.agent == name]) for name in rivals]
    return [(arms[0], candidate) for candidate in arms[1:]]


def _trial(steps: list[BatchTask], broken: Collection[str]) -> Trial:
    task = steps[-1]
    ended = [step for step in steps if step.attempts]
    stopped = [step for step in ended if step.attempts[-1].outcome != "passed"]
    # A dependency's real failure settles the trial, whatever became of the others.
    stopped.sort(key=lambda step: step.attempts[-1].outcome in UNSCORED)
    step = stopped[0] if stopped else task
    last = step.attempts[-1] if step.attempts else None
    reason = last.failure if last else step.reason or "It has not run."
    if step is not task:
        reason = f"Its dependency {step.id}: {reason}"
    trial = Trial(
        task_id=task.id,
        agent=task.agent or "",
        number=task.trial or 1,
        standing=_standing(last),
        outcome=last.outcome if last else "not_run",
        reason=reason,
        decisive=last,
        reached_task=step is task and last is not None,
        attempts=tuple(attempt for each in steps for attempt in each.attempts),
    )
    if last and last.may_be_the_tasks_fault and step.id in broken:
        reason = f"The reference solution of {step.id} fails here too."
        return replace(trial, standing="unscored", outcome="task_broken", reason=reason)
    return trial


def _standing(last: AttemptResult | None) -> Standing:
    if last is None or last.outcome in UNSCORED:
        return "unscored"
    return "passed" if last.outcome == "passed" else "failed"


def trial_units(plan: Plan, agents: Sequence[str], trials: int, seed: int) -> tuple[Unit, ...]:
    """Plan the trials in rounds, each shuffled. With no `agents`, each task has its planned one.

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
    """The units of one trial: the task, and its own copy of each dependency.

    If trials shared a dependency's run, one lucky draw would count for several tasks.
    """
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
    """A task and all that it depends on, in plan order, which puts the task itself last."""
    found: set[str] = set()
    stack = [task_id]
    while stack:
        if (name := stack.pop()) not in found:
            found.add(name)
            stack += tasks[name].dependencies
    return sorted((tasks[name] for name in found), key=lambda task: task.order)
