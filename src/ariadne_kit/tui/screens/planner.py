"""Choosing the tasks to run, or to measure agents on."""

from collections.abc import Sequence
from typing import ClassVar

from ariadne_kit.app.projects import view_project
from ariadne_kit.app.run.order import Order
from ariadne_kit.errors import AriadneError
from ariadne_kit.views.plan import ProjectView, TaskSheet

from ..look import Line, Part, facts, heading
from ..page import Details, Keys, ListPage, key
from ..panes import Column
from .plan import PlanPage

_FIRST_TRIALS = 5


class PlannerPage(ListPage[ProjectView, TaskSheet]):
    about = "Choose tasks. Those that they depend on, marked [+], run too. Nothing starts yet."
    BINDINGS: ClassVar[Keys] = [
        key(
            "enter", "plan", "plan", "See the plan; with nothing chosen, for the task at the cursor"
        ),
        key("m", "measure", "benchmark", "Measure agents on them; with nothing chosen, on all"),
        key("space", "toggle_task", "choose", "Choose the task, or leave it out"),
        key("a", "all", "all", "Choose all that `ariadne run --all` would"),
        key("x", "clear", "clear", "Choose none"),
    ]
    columns = (Column(), Column("Task", flexible=True), Column("Needs", spare=1, flexible=True))
    crumb, caption, identity = "Choose tasks", "Tasks", "id"

    def __init__(self) -> None:
        super().__init__()
        self.picked: set[str] = set()
        self._needed: set[str] = set()
        self._everything: set[str] = set()
        """What `a` chose, for which the command need only say --all."""

    def read(self) -> ProjectView:
        return view_project(self.bench.root, self.bench.settings.config)

    def show(self, loaded: ProjectView) -> None:
        self.picked &= {task.id for task in loaded.tasks}
        self._needed = loaded.needed_by(self.picked)
        extra = f", {count} needed" if (count := len(self._needed - self.picked)) else ""
        self.table.caption = f"Tasks: {len(self.picked)} chosen{extra}"
        self.table.show(loaded.tasks)

    def cautions(self) -> Sequence[str]:
        return self.loaded.warnings if self.loaded else ()

    def cells(self, item: TaskSheet) -> Sequence[Part]:
        box = ("[+]", "cyan") if item.id in self._needed else ("[ ]", "dim")
        box = ("[x]", "bold green") if item.id in self.picked else box
        return box, item.id, (", ".join(item.needs), "dim")

    def describe(self, item: TaskSheet) -> Details:
        lines = facts(
            ("Name", item.title),
            ("File", item.file),
            ("Needs", ", ".join(item.needs)),
            ("Agent", item.agent),
            ("Mode", item.mode),
            ("Tries", item.tries),
            ("Base", item.base and f"{item.base} (for benchmarks)"),
        )
        return item.id, [*lines, *heading("Prompt"), *map(Line, item.prompt.splitlines())]

    def action_toggle_task(self) -> None:
        if task := self.table.chosen:
            self.picked ^= {task.id}
            self.repaint()

    def action_all(self) -> None:
        try:
            self._everything = self.current.everything()
            self.picked = set(self._everything)
        except AriadneError as error:
            self.refused(error)
        self.repaint()

    def action_clear(self) -> None:
        self.picked = set()
        self.repaint()

    @property
    def _chosen_ids(self) -> tuple[str, ...]:
        return tuple(task.id for task in self.table.items if task.id in self.picked)

    def action_plan(self) -> None:
        if task := self.table.chosen:
            is_all = self.picked and self.picked == self._everything
            names = () if is_all else self._chosen_ids or (task.id,)
            order = Order(command="run", tasks=names, config=self.bench.settings.config)
            self.open(PlanPage(order))

    def action_measure(self) -> None:
        names, config = self._chosen_ids, self.bench.settings.config
        order = Order(command="benchmark", tasks=names, trials=_FIRST_TRIALS, config=config)
        self.open(PlanPage(order))
