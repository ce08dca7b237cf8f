"""What a run, a benchmark, a resume or a rerun would do."""

from collections.abc import Hashable, Sequence
from typing import ClassVar

from ariadne_kit.app.detached import Order
from ariadne_kit.harness.plan import PlannedTask

from ..draft import Draft, Preview, refusal_lines, settings_line
from ..layouts import ListPage
from ..look import Line, Part, badge, command_line, facts, heading
from ..page import Keys, key
from ..panes import Column
from ..workbench import Workbench
from .launch import LaunchPage
from .options import OptionsPage


class PlanPage(ListPage[Preview, PlannedTask]):
    about = "Tasks of one level may run together. Nothing starts before you confirm."
    BINDINGS: ClassVar[Keys] = [
        key("enter", "proceed", "continue", "On to the confirmation"),
        key("e", "options", "options", "Change the agent, the concurrency, the budget and more"),
    ]
    columns = (
        Column("Level", spare=2),
        Column("Task", flexible=True),
        Column("Will"),
        Column("Needs", spare=3, flexible=True),
    )

    def __init__(self, bench: Workbench, order: Order) -> None:
        super().__init__(bench, "Plan" if order.command == "run" else order.command.title(), "Plan")
        self.draft = Draft(bench, order)

    async def load(self) -> Preview:
        return await self.draft.preview()

    def show(self, loaded: Preview) -> None:
        self.summary.show([*refusal_lines(loaded), settings_line(self.draft.order, loaded)])
        self.table.show(loaded.launch.plan.tasks)

    def cautions(self) -> Sequence[str]:
        return self.loaded.launch.project.warnings if self.loaded else ()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # An option, such as the agent, may be the very reason that there is no plan.
        if action == "options" and self.problem:
            is_changed = self.draft.order != self.draft.first_order
            return is_changed or self.problem.code.startswith(("AGENT_", "CLUSTER_"))
        return super().check_action(action, parameters)

    def cells(self, item: PlannedTask) -> Sequence[Part]:
        will: Part = "run" if item.selected else ("run, as needed", "dim")
        if verdict := self.loaded.kept.get(item.id) if self.loaded else None:
            will = badge(verdict, "be kept")
        return str(item.level), item.id, will, (", ".join(item.dependencies), "dim")

    def key_of(self, item: PlannedTask) -> Hashable:
        return item.id

    def describe(self, item: PlannedTask) -> tuple[str, Sequence[Line]]:
        lines = facts(
            ("Name", item.name if item.name != item.id else None),
            ("Needs", ", ".join(item.dependencies)),
        )
        if self.loaded and self.loaded.launch.kind != "trials":
            lines += facts(
                ("Agent", item.agent), ("Mode", item.workspace_mode), ("Tries", item.retry.attempts)
            )
        checks = [command_line(check.display) for check in item.verification]
        none = Line("None: it passes if the agent exits with 0 and breaks no policy.", "yellow")
        return item.id, [*lines, *heading("Verification")[not lines :], *(checks or [none])]

    def action_options(self) -> None:
        self.loaded = None  # It is previewed again on the way back.
        self.open(OptionsPage(self.draft))

    def action_proceed(self) -> None:
        self.open(LaunchPage(self.draft, self.loaded))
