"""Results that may not mean what they seem to: tasks that nobody passes, and doubtful passes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ariadne_kit.documents import Record
from ariadne_kit.project.plan import Plan

from .trials import Trial

# One failure is an ordinary event, and says nothing about the task.
_FEWEST_TRIALS = 2


class Suspect(Record, frozen=True, kw_only=True):
    """A task that no trial passed."""

    task_id: str
    trials: int
    """How many were scored."""
    tests: tuple[str, ...]
    """Those that did not pass in any trial whose tests ran. Only each trial's first ten count."""


def suspects_among(trials: Iterable[Trial]) -> list[Suspect]:
    """A crash, or the failure of a dependency, is no evidence against a task."""
    by_task: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.standing != "unscored":
            by_task[trial.task_id].append(trial)
    return [
        Suspect(task_id=task_id, trials=len(own), tests=_never_passed(own))
        for task_id, own in by_task.items()
        if len(own) >= _FEWEST_TRIALS and all(trial.standing == "failed" for trial in own)
        if any(trial.reached_task and trial.cause != "crash" for trial in own)
    ]


def doubtful_passes(trials: Iterable[Trial], plan: Plan) -> Iterator[tuple[Trial, str]]:
    """The trials that count as passes and may not deserve to, each with the reason."""
    read_only = {task.id for task in plan.tasks if task.workspace_mode == "read-only"}
    for trial in trials:
        if trial.standing != "passed" or not (last := trial.decisive):
            continue
        if flags := [flag.message for attempt in trial.attempts for flag in attempt.attention]:
            yield trial, f"{trial.task_id}: {' '.join(flags)}"
        elif last.changed_files == 0 and trial.task_id not in read_only:
            yield trial, "It changed nothing. `ariadne tasks validate` finds tasks that allow that."


def _never_passed(trials: list[Trial]) -> tuple[str, ...]:
    attempts = (trial.decisive for trial in trials if trial.decisive and trial.reached_task)
    tested = [each.failing_tests for each in attempts if each.tests or each.failing_tests]
    if len(tested) < _FEWEST_TRIALS:
        return ()
    return tuple(name for name in tested[0] if all(name in failing for failing in tested))
