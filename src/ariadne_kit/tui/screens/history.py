"""Every batch, or every attempt, newest first."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from ariadne_kit.text import ago, short_id
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.batch import CUT_SHORT, BatchView

from ..descriptions import BATCH_COLUMNS, batch_cells, describe_batch
from ..look import Part, badge
from ..page import Details, Keys, ListPage, key
from ..panes import Column
from .attempt import AttemptPage, attempt_lines
from .live import batch_page

Entry = BatchView | AttemptView

# Each is also told whether a later batch has resumed or rerun this one.
_BATCH_FILTERS: dict[str, Callable[[BatchView, bool], bool]] = {
    "all": lambda batch, _: True,
    "running": lambda batch, _: batch.status == "running",
    "failed, not rerun": lambda batch, redone: batch.status.endswith("failed") and not redone,
    "cut short, not resumed": lambda batch, redone: (
        batch.status in CUT_SHORT and not redone and batch.is_worth_resuming
    ),
    "passed": lambda batch, _: batch.status.startswith("succeeded"),
    "benchmarks": lambda batch, _: batch.is_benchmark,
}
_RUN_FILTERS = {
    "all": (),
    "running": ("running",),
    "failed": ("failed",),
    "cut short": CUT_SHORT,
    "passed": ("passed",),
}
_RUN_COLUMNS = (
    Column("Status"),
    Column("Task", flexible=True),
    Column("Started", spare=1),
    Column("Id", spare=2),
)


def filter_batches(batches: Sequence[BatchView], name: str) -> list[BatchView]:
    redone = {batch.relation.source_batch_id for batch in batches if batch.relation}
    return [batch for batch in batches if _BATCH_FILTERS[name](batch, batch.batch_id in redone)]


class HistoryPage(ListPage[Sequence[Entry], Entry]):
    about = "Every batch, or every attempt at a task, newest first."
    BINDINGS: ClassVar[Keys] = [
        key("enter", "open", "open", "Open the batch or the attempt"),
        key("tab,shift+tab", "switch", "batches/attempts", "Between batches and attempts at tasks"),
        key("f", "filter", "filter", "The next filter"),
    ]
    crumb, caption, identity = "History", "Batches", "manifest"

    def __init__(self, shown: str = "all") -> None:
        super().__init__()
        self.lists_batches, self.shown, self.table.keeps_to_newest = True, shown, True

    def read(self) -> Sequence[Entry]:
        records, shown = self.bench.records, self.shown
        if self.lists_batches:
            return filter_batches(list(records.batches()), shown)
        wanted = _RUN_FILTERS[shown]
        return [run for run in records.attempts() if not wanted or run.status in wanted]

    def show(self, loaded: Sequence[Entry]) -> None:
        # By what was loaded, which may lag behind what was last asked for.
        are_batches = isinstance(loaded[0], BatchView) if loaded else self.lists_batches
        self.table.columns = BATCH_COLUMNS if are_batches else _RUN_COLUMNS
        self.table.caption = (
            f"{'Batches' if are_batches else 'Attempts'}: {self.shown} ({len(loaded):,})"
        )
        hint = (
            "Nothing has run yet." if self.shown == "all" else "None. Press f for the next filter."
        )
        self.table.show(loaded, hint)

    def cells(self, item: Entry) -> Sequence[Part]:
        if isinstance(item, BatchView):
            return batch_cells(item)
        started, run = (ago(item.started_at), "dim"), (short_id(item.run_id), "dim")
        return badge(item.verdict), item.label, started, run

    def describe(self, item: Entry) -> Details:
        if isinstance(item, BatchView):
            return describe_batch(item)
        return item.label, attempt_lines(item.whole)

    def action_open(self) -> None:
        if isinstance(item := self.table.chosen, BatchView):
            self.open(batch_page(self.bench, item.batch_id, running=item.status == "running"))
        elif item:
            self.open(AttemptPage(item.run_id))

    def action_switch(self) -> None:
        self.lists_batches, self.shown = not self.lists_batches, "all"
        self.table.jump(to_end=False)
        self.reload()

    def action_filter(self) -> None:
        names = list(_BATCH_FILTERS if self.lists_batches else _RUN_FILTERS)
        self.shown = names[(names.index(self.shown) + 1) % len(names)]
        self.reload()
