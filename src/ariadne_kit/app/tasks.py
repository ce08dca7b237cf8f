"""What a benchmark should know of its tasks: which to leave out, and which to warn of.

Mining and validation are slow to import, so that is done only for a project that has used them.
"""

from collections.abc import Sequence

import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Project, Task
from ariadne_kit.records.paths import VALIDATIONS
from ariadne_kit.repo.past import Past
from ariadne_kit.text import listed

_DOUBTS = {
    "invalid": "These tasks failed validation, so their results mean little",
    "stale": "These tasks, or the environment, changed since they were validated",
}


def everyday_tasks(project: Project) -> list[str]:
    """What `benchmark --all` leaves out: beside mined tasks, such as these would be free passes."""
    if not _has_past(project):
        return []
    from ariadne_kit.benchmark.validation.targets import is_mined

    tasks = project.tasks.values()
    if not any(map(is_mined, tasks)):
        return []
    return [task.id for task in tasks if not (is_for_trials(task) or task.benchmark)]


def unfair_tasks(project: Project) -> list[str]:
    """Those that are set aside, which `benchmark --all` leaves out too. This blocks."""
    if not _has_past(project):
        return []
    from ariadne_kit.benchmark.mining.authors import is_set_aside

    return [task.id for task in project.tasks.values() if is_set_aside(project, task)]


async def doubts_about(project: Project, task_ids: Sequence[str]) -> list[str]:
    """Warnings of the tasks whose checks, or whose last validation here, cannot be relied on."""
    if not _has_past(project):
        return []
    from ariadne_kit.benchmark.mining.authors import is_set_aside
    from ariadne_kit.benchmark.validation.targets import is_outdated

    unfair = [name for name in task_ids if is_set_aside(project, project.tasks[name])]
    warnings = await _doubts_from_validation(project, [n for n in task_ids if n not in unfair])
    if unfair:
        warnings.append(
            f"These tasks were set aside as unfair, so a failure means little: {listed(unfair)}. "
            "`ariadne tasks validate` says why."
        )
    if outdated := [name for name in task_ids if is_outdated(project.tasks[name])]:
        warnings.append(
            "An earlier release mined these tasks, with checks that miss much: "
            f"{listed(outdated)}. Run `ariadne tasks upgrade`."
        )
    return warnings


async def _doubts_from_validation(project: Project, task_ids: Sequence[str]) -> list[str]:
    if not (project.root / VALIDATIONS).is_dir():
        return []
    from ariadne_kit.benchmark.validation import Receipts

    receipts = Receipts(project, await Past.of(project.root))
    try:
        found = await trio.to_thread.run_sync(
            lambda: {name: receipts.standing(project.tasks[name]) for name in task_ids}
        )
    except AriadneError as error:
        return [f"{error.message} Upgrade, or run `ariadne tasks validate`."]
    return [
        f"{words}: {listed(ids)}. Run `ariadne tasks validate`."
        for doubt, words in _DOUBTS.items()
        if (ids := [task_id for task_id in task_ids if found[task_id] == doubt])
    ]


def is_for_trials(task: Task) -> bool:
    return bool(task.base or task.hidden_files or task.solution)


def _has_past(project: Project) -> bool:
    """Whether any task may have been mined or validated."""
    has_metadata = any(task.metadata for task in project.tasks.values())
    return has_metadata or (project.root / VALIDATIONS).is_dir()
