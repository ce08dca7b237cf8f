"""The first screen: what needs attention, and the latest batches."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from textual.containers import Vertical
from textual.screen import Screen

from ariadne_kit.app.projects import view_project
from ariadne_kit.app.review.worktrees import list_worktrees
from ariadne_kit.app.run.order import Order
from ariadne_kit.errors import AriadneError
from ariadne_kit.text import counted
from ariadne_kit.views.batch import BatchView
from ariadne_kit.views.diffs import summarise

from ..descriptions import BATCH_COLUMNS, attention_cell, batch_cells, describe_batch
from ..look import BLANK, Line, Part, badge, dotted, marked, styled
from ..page import Details, Keys, ListPage, key
from ..panes import Column, TablePane
from ..workbench import Workbench
from .history import HistoryPage, filter_batches
from .live import batch_page
from .plan import PlanPage
from .planner import PlannerPage
from .results import ResultsPage
from .workspaces import WorkspacesPage

_RECENT = 50


class Category(NamedTuple):
    title: str
    status: str
    advice: str
    members: Sequence[Line]
    page: Callable[[], Screen[None]]


class DashboardFacts(NamedTuple):
    project: Line
    warnings: Sequence[str]
    categories: Sequence[Category]
    batches: Sequence[BatchView]


class Dashboard(ListPage[DashboardFacts, BatchView]):
    about = "What needs your attention, and the latest batches, whoever started them."
    BINDINGS: ClassVar[Keys] = [
        key("p", "plan", "plan and run", "Choose tasks, and run or benchmark them"),
        key("n", "prompt", "new task", "Run a task that has no file, from a line that you type"),
        key("enter", "open", "open", "Open the batch or the category"),
        key(
            "tab,shift+tab", "switch", "switch list", "Between the batches and what needs attention"
        ),
        key("h", "app.history", "history", "History of batches and attempts"),
        key("q,ctrl+c", "app.quit", "quit", "Quit; a running batch goes on"),
    ]
    columns = BATCH_COLUMNS
    caption, identity = "Recent batches", "batch_id"

    def __init__(self) -> None:
        super().__init__()
        self.crumb = self.bench.root.name
        columns = (Column(), Column(flexible=True))
        self.attention = TablePane(
            "Needs attention", columns, _category_cells, "title", id="attention"
        )
        self.attention.has_cursor, self.table.keeps_to_newest = False, True
        self.panes[0] = Vertical(self.attention, self.table, id="lists")

    def read(self) -> DashboardFacts:
        bench = self.bench
        batches = list(bench.records.batches())
        try:
            project = view_project(bench.root, bench.settings.config)
        except AriadneError as error:
            line = marked("failed", f"{error.message} Press p for the details.")
            warnings: Sequence[str] = [str(error)]
        else:
            tasks, warnings = counted(len(project.tasks), "task"), project.warnings
            line = Line(dotted(tasks, project.isolation, ", ".join(project.models)))
        return DashboardFacts(line, warnings, _categories(bench, batches), batches[:_RECENT])

    def show(self, loaded: DashboardFacts) -> None:
        self.summary.show([loaded.project])
        self.attention.show(loaded.categories)
        self.table.show(
            loaded.batches, "Nothing has run yet. Press p to choose tasks and run them."
        )

    def cautions(self) -> Sequence[str]:
        return self.loaded.warnings if self.loaded else ()

    def cells(self, item: BatchView) -> Sequence[Part]:
        return batch_cells(item)

    def describe(self, item: BatchView) -> Details:
        return describe_batch(item)

    def details(self) -> tuple[Hashable, Details] | None:
        if not self.attention.has_cursor or (category := self.attention.chosen) is None:
            return super().details()
        lines = [Line(category.advice, "dim"), BLANK, *(category.members or [Line("None.")])]
        return category.title, (category.title, lines)

    def action_switch(self) -> None:
        self.table.has_cursor = self.attention.has_cursor
        self.attention.has_cursor = not self.table.has_cursor
        self.scrolled = self.table if self.table.has_cursor else self.attention
        if self.attention.has_cursor and (now := self.attention.chosen) and not now.members:
            self.attention.choose(next((c.title for c in self.attention.items if c.members), None))
        self.repaint()

    def action_open(self) -> None:
        if self.attention.has_cursor and (category := self.attention.chosen):
            self.open(category.page())
        elif batch := self.table.chosen:
            self.open(batch_page(self.bench, batch.batch_id, running=batch.status == "running"))

    def action_plan(self) -> None:
        self.open(PlannerPage())

    def action_prompt(self) -> None:
        def plan(prompt: str) -> None:
            order = Order(command="run", prompt=prompt, config=self.bench.settings.config)
            self.open(PlanPage(order))

        self.ask("Task:", plan)


def _category_cells(category: Category) -> Sequence[Part]:
    if not category.members:
        return ("  0", "dim"), (category.title, "dim")
    return badge(category.status, f"{len(category.members):,}"), category.title


def _categories(bench: Workbench, batches: Sequence[BatchView]) -> list[Category]:
    def of_batches(title: str, status: str, name: str, advice: str) -> Category:
        chosen = filter_batches(batches, name)
        members = [marked(status, dotted(*batch_cells(batch)[1:])) for batch in chosen]
        page: Callable[[], Screen[None]] = partial(HistoryPage, name)
        if len(chosen) == 1:
            page = partial(batch_page, bench, chosen[0].batch_id, running=name == "running")
        return Category(title, status, advice, members, page)

    results = [
        marked(
            "unapplied", styled(result.task_id, "  ", size, "  ", attention_cell(result.attention))
        )
        for result in bench.records.results("unapplied")
        for size in [(summarise(result.changes), "dim")]
    ]
    kept = [marked(w.state, w.title) for w in list_worktrees(bench.root) if not w.in_use]
    return [
        of_batches("Running now", "running", "running", "Open one to watch or to stop it."),
        Category(
            "Results to review",
            "unapplied",
            "These passed, and are neither applied nor discarded.",
            results,
            partial(ResultsPage, "unapplied"),
        ),
        of_batches(
            "Failed batches", "failed", "failed, not rerun", "Open one to see why, or to rerun it."
        ),
        of_batches(
            "Batches to resume",
            "interrupted",
            "cut short, not resumed",
            "Resuming keeps what has finished.",
        ),
        Category(
            "Kept workspaces",
            "retained",
            "Worktrees that attempts left for you to look at.",
            kept,
            partial(WorkspacesPage),
        ),
    ]
