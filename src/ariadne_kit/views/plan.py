"""Tasks that have not run yet: as a project defines them, and as a plan would run them."""

from collections.abc import Iterable

from ariadne_kit.project.config import Project, Task
from ariadne_kit.project.plan import PlannedTask, select_tasks


class TaskSheet:
    """A task as it is defined, with its prompt, or as it is planned, with its checks."""

    def __init__(self, task: Task | PlannedTask) -> None:
        self.id, self.file, self.agent = task.id, task.file, task.agent
        self.title = task.name if task.name != task.id else None
        """Its name, where that says more than its id."""
        self.mode, self.tries = task.workspace_mode, task.retry.attempts
        defined, planned = (task, None) if isinstance(task, Task) else (None, task)
        self.needs = task.depends_on if isinstance(task, Task) else task.dependencies
        self.prompt, self.base = (defined.prompt, defined.base) if defined else ("", None)
        self.checks = [check.display for check in planned.verification] if planned else []
        self.level = planned.level if planned else 0
        self.selected = planned.selected if planned else True
        """False if it runs only because another task needs it."""


class ProjectView:
    def __init__(self, project: Project) -> None:
        self._project, config = project, project.config
        self.warnings, self.isolation = project.warnings, config.execution.isolation
        self.models = [agent.model_label or name for name, agent in config.agents.items()]
        self.tasks = [*map(TaskSheet, project.tasks.values())]
        """Each after those that it needs."""

    def needed_by(self, task_ids: Iterable[str]) -> set[str]:
        """The tasks that these depend on, directly or not."""
        chosen, needed = set(task_ids), set[str]()
        for task in reversed(self.tasks):
            if task.id in chosen or task.id in needed:
                needed.update(task.needs)
        return needed

    def everything(self) -> set[str]:
        """What `ariadne run --all` chooses. Raises AriadneError if that is nothing."""
        return set(select_tasks(self._project, ()))
