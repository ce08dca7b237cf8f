"""The flags of a run, a resume or a rerun."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.config import load_project
from ariadne_kit.harness.plan import MAX_CONCURRENCY, Overrides
from ariadne_kit.harness.spending import dollars

from ..draft import Draft
from ..layouts import ListPage
from ..look import Line, Part, heading
from ..page import Keys, key
from ..panes import Column

Value = str | float | bool | None

_CONCURRENCIES = (*range(1, 17), 24, 32, 48, 64, 128, MAX_CONCURRENCY)
_BUDGETS = (None, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0)
_RESUME_FIELDS = ("concurrency", "allow_dirty_base", "max_cost")


class Option(NamedTuple):
    title: str
    field: str
    values: Sequence[Value]
    usual: Value
    """What holds when the flag is left out."""
    meaning: str


class OptionsPage(ListPage[Sequence[Option], Option]):
    about = "These override the configuration for this batch only."
    BINDINGS: ClassVar[Keys] = [
        key("l,right,space", "change(1)", "next value", "The next value"),
        key("h,left", "change(-1)", "previous", "The previous value"),
        key("enter", "back", "done", "Back to the plan, with these options"),
    ]
    columns = (Column(), Column(flexible=True))
    follows_records = False

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft.bench, "Options", "Options")
        self.draft = draft

    async def load(self) -> Sequence[Option]:
        return await asyncio.to_thread(self._options)

    def _options(self) -> list[Option]:
        order, root = self.draft.order, self.bench.root
        launch = None
        with suppress(AriadneError):
            launch = replace(order, overrides=Overrides()).preview(root)
        config = (launch.project if launch else load_project(root, order.config)).config
        usual = launch.plan if launch else config.execution
        agent = "default" if "default" in config.agents else None
        options = [
            Option(
                "Concurrency",
                "concurrency",
                sorted({*_CONCURRENCIES, usual.concurrency}),
                usual.concurrency,
                "Attempts to run at once. In a shared checkout, only read-only tasks overlap.",
            ),
            Option(
                "On failure",
                "failure_mode",
                ("continue", "fail-fast"),
                usual.failure_mode,
                "Whether other tasks still start after one has failed.",
            ),
            Option(
                "Isolation",
                "isolation",
                ("shared", "worktree"),
                usual.isolation,
                "Shared: agents edit your checkout. Worktree: each attempt has its own, and you "
                "review its result.",
            ),
            Option(
                "Dirty base",
                "allow_dirty_base",
                (False, True),
                False,
                "Whether worktrees may start from HEAD, without your uncommitted changes.",
            ),
            Option("Agent", "agent", list(config.agents), agent, "For the tasks that name none."),
            Option(
                "Budget", "max_cost", _BUDGETS, None, "The batch stops once this much is spent."
            ),
        ]
        if order.command == "resume":
            return [option for option in options if option.field in _RESUME_FIELDS]
        fixed = ("failure_mode", "isolation", "agent") if launch and launch.kind == "trials" else ()
        return [option for option in options if option.field not in fixed]

    def show(self, loaded: Sequence[Option]) -> None:
        self.table.show(loaded)

    def _value(self, option: Option) -> Value:
        order = self.draft.order
        value: Value = getattr(
            order if option.field == "max_cost" else order.overrides, option.field
        )
        return option.usual if value is None else value

    def cells(self, item: Option) -> Sequence[Part]:
        value = self._value(item)
        words = dollars(value) if isinstance(value, float) else str(value or "none")
        words = ("refuse", "allow")[value] if isinstance(value, bool) else words
        return item.title, (f"← {words} →", "" if value == item.usual else "bold yellow")

    def key_of(self, item: Option) -> Hashable:
        return item.field

    def describe(self, item: Option) -> tuple[str, Sequence[Line]]:
        command = Line(str(self.draft.order), lead=("$ ", "dim"))
        return item.title, [Line(item.meaning), *heading("As a command"), command]

    def action_change(self, step: int) -> None:
        if (option := self.table.chosen) is None:
            return
        values, now, order = option.values, self._value(option), self.draft.order
        at = values.index(now) + step if now in values else 0
        is_scale = option.field in ("concurrency", "max_cost")
        value = values[max(0, min(at, len(values) - 1)) if is_scale else at % len(values)]
        if option.field == "max_cost":
            self.draft.order = replace(order, max_cost=value)
        else:
            unset = getattr(Overrides(), option.field)
            change = {option.field: unset if value == option.usual else value}
            self.draft.order = replace(order, overrides=replace(order.overrides, **change))
        self.repaint()
