"""The results of attempts in worktrees."""

from collections.abc import Sequence
from typing import ClassVar

from ariadne_kit.text import ago, short_id, status_words
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.diffs import summarise
from ariadne_kit.views.landing import beyond_doubt

from ..descriptions import attention_lines, result_badge
from ..look import Part, badge, change_lines, dotted, facts, heading, styled
from ..page import Details, Keys, ListPage, Offers, key
from ..panes import Column
from .apply import ApplyPage
from .plan import REVISE_KEY, ask_to_revise
from .result import ResultPage

_FILTERS = ("unapplied", "applied", "reverted", "discarded", "revised", "not-applicable", None)


class ResultsPage(ListPage[Sequence[AttemptView], AttemptView]):
    about = "What attempts changed in their worktrees. None of it is yours until you apply it."
    BINDINGS: ClassVar[Keys] = [
        key("enter", "open", "review", "Review the result"),
        key("space", "pick", "choose", "Choose it. Results are applied in the order of choosing"),
        key("A", "pick_all", "choose all", "Choose all that need no attention, oldest first"),
        key("a", "apply", "apply", "Preview committing those chosen, or else this one"),
        REVISE_KEY,
        key("f", "filter", "filter", "The next state, such as applied or discarded, or all"),
    ]
    columns = (
        Column(),
        Column("Result"),
        Column("Task", flexible=True),
        Column("Changes", spare=1),
        Column("Made", spare=2),
    )
    crumb, caption, identity = "Results", "Results", "run_id"

    def __init__(self, shown: str | None) -> None:
        super().__init__()
        self.shown = shown
        self.picked: list[str] = []

    def read(self) -> Sequence[AttemptView]:
        results = self.bench.records.results(self.shown)
        for result in results:  # Git is read here, so that drawing the rows does not wait for it.
            _ = result.landing.shown
        return results

    def show(self, loaded: Sequence[AttemptView]) -> None:
        waiting = {result.run_id for result in loaded if result.landing.state == "unapplied"}
        self.picked = [run_id for run_id in self.picked if run_id in waiting]
        self.table.caption = f"Results: {status_words(self.shown or 'all')} ({len(loaded):,})"
        self.table.show(loaded, "None. Press f for the next filter.")

    def cells(self, item: AttemptView) -> Sequence[Part]:
        made = (ago(item.started_at), "dim")
        box: Part = ("[ ]", "dim") if item.landing.state == "unapplied" else ""
        if item.run_id in self.picked:
            box = (f"[{self.picked.index(item.run_id) + 1}]", "bold green")
        task = styled(("! " if item.attention else "", "yellow"), item.task_id)
        return box, result_badge(item), task, summarise(item.changes), made

    def describe(self, item: AttemptView) -> Details:
        lines = facts(
            ("Status", dotted(badge(item.verdict), ago(item.started_at))),
            ("Result", badge(item.landing.shown)),
            ("Note", item.landing.since_applied),
            ("Why not", item.ineligible_reason),
            ("Verified", "It failed `apply --verify`." if item.landing.is_blamed else None),
            ("Builds on", ", ".join(each.task_id for each in item.ancestors)),
            ("Id", short_id(item.run_id)),
        )
        if item.attention:
            lines += [
                *heading("Needs attention"),
                *attention_lines(item.attention, item.last_words),
            ]
        return f"{item.task_id}, attempt {item.number}", [*lines, *change_lines(item.changes)]

    def offers(self) -> Offers:
        result = self.table.chosen
        is_waiting = result is not None and result.landing.state == "unapplied"
        return {
            "pick": is_waiting,
            "pick_all": self.shown == "unapplied" and result is not None,
            "apply": is_waiting or self.picked,
            "revise": result and result.landing.can_be_revised,
        }

    def action_pick(self) -> None:
        others = [run_id for run_id in self.picked if run_id != self.item.run_id]
        self.picked = others if others != self.picked else [*others, self.item.run_id]
        self.repaint()

    def action_pick_all(self) -> None:
        results = self.table.items[::-1]
        builds_on = {each.run_id: [a.run_id for a in each.ancestors] for each in results}
        doubtful = (each.run_id for each in results if each.attention or each.landing.hindrance())
        self.picked = beyond_doubt(builds_on, doubtful)
        self.repaint()

    def action_apply(self) -> None:
        self.open(ApplyPage(self.picked or [self.item.run_id]))

    def action_revise(self) -> None:
        ask_to_revise(self, self.item.run_id)

    def action_open(self) -> None:
        if result := self.table.chosen:
            self.open(ResultPage(result.run_id))

    def action_filter(self) -> None:
        self.shown = _FILTERS[(_FILTERS.index(self.shown) + 1) % len(_FILTERS)]
        self.reload()
