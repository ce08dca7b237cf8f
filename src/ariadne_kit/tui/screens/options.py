"""The flags of the command that will start a batch."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import ClassVar

from ariadne_kit.app.run.options import Option, options_of, stepped, value_of, words_for
from ariadne_kit.app.run.order import Order, OrderPreview

from ..look import Line, Part, command_line, heading
from ..page import Keys, ListPage, key
from ..panes import Column
from ..workbench import Workbench, on_trio

_WORDS = {
    "concurrency": (
        "Concurrency",
        "Attempts to run at once. In a shared checkout, only read-only tasks overlap.",
    ),
    "failure_mode": ("On failure", "Whether other tasks still start after one has failed."),
    "isolation": (
        "Isolation",
        "Shared: agents edit your checkout. Worktree: each attempt has its own, and you review "
        "its result.",
    ),
    "allow_dirty_base": (
        "Dirty base",
        "Whether worktrees may start from HEAD, without your uncommitted changes.",
    ),
    "agent": ("Agent", "For the tasks that name none."),
    "max_cost": ("Budget", "The batch stops once this much is spent."),
    "deadline": ("Deadline", "Nothing new starts after this long. You can resume the rest."),
    "keep_base": (
        "Start from",
        "On today's branch, the agent also meets whatever has been committed since.",
    ),
    "trials": ("Trials", "Of each task, by each agent."),
    "rivals": ("Against", "An agent to compare with."),
    "cluster": ("Cluster", "The one that it ran on, or none for this machine."),
}


class LaunchDraft:
    """An order that is still being put together, shared by the screens that show and edit it."""

    def __init__(self, bench: Workbench, order: Order) -> None:
        self.bench, self.order = bench, order
        self.first_order = order
        """The order as it was before any option was changed."""

    async def preview(self) -> OrderPreview:
        return await on_trio(lambda: self.order.preview(self.bench.root))


class OptionsPage(ListPage[Sequence[Option], Option]):
    about = "These override the configuration for this batch only."
    BINDINGS: ClassVar[Keys] = [
        key("l,right,space", "change(1)", "next value", "The next value"),
        key("h,left", "change(-1)", "previous", "The previous value"),
        key("enter", "back", "done", "Back to the plan, with these options"),
    ]
    columns = (Column(), Column(flexible=True))
    follows_records = False

    def __init__(self, draft: LaunchDraft) -> None:
        super().__init__(draft.bench, "Options", "Options")
        self.draft = draft

    async def load(self) -> Sequence[Option]:
        return await asyncio.to_thread(options_of, self.draft.first_order, self.bench.root)

    def show(self, loaded: Sequence[Option]) -> None:
        self.table.show(loaded)

    def cells(self, item: Option) -> Sequence[Part]:
        order = self.draft.order
        style = "" if value_of(order, item) == item.usual else "bold yellow"
        return _WORDS[item.field][0], (f"← {words_for(order, item)} →", style)

    def key_of(self, item: Option) -> Hashable:
        return item.field

    def describe(self, item: Option) -> tuple[str, Sequence[Line]]:
        title, meaning = _WORDS[item.field]
        return title, [Line(meaning), *heading("As a command"), command_line(str(self.draft.order))]

    def action_change(self, step: int) -> None:
        if option := self.table.chosen:
            self.draft.order = stepped(self.draft.order, option, step)
            self.repaint()
