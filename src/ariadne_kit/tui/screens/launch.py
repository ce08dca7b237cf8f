"""The last look before a batch starts."""

import asyncio
from typing import ClassVar

import trio

from ariadne_kit.app.detached import start_detached
from ariadne_kit.text import listed

from ..draft import Draft, Preview, refusal_lines, settings_line
from ..layouts import ReadingPage
from ..look import BLANK, Line, command_line, heading, marked
from ..page import Keys, key
from ..workbench import on_trio
from .options import OptionsPage


class LaunchPage(ReadingPage[Preview]):
    about = "The batch starts as a process of its own, and goes on if you quit."
    BINDINGS: ClassVar[Keys] = [
        key("enter", "launch", "start", "Start the batch, and watch it"),
        key("e", "options", "options", "Change the agent, the concurrency, the budget and more"),
    ]
    # What is confirmed must be what was read.
    follows_records = False
    holds_exit = False  # Sealing, or reaching a cluster, can take minutes.

    def __init__(self, draft: Draft, preview: Preview | None) -> None:
        super().__init__(draft.bench, "Confirm")
        self.draft, self.loaded = draft, preview

    async def load(self) -> Preview:
        return await self.draft.preview()

    def show(self, loaded: Preview) -> None:
        launch, order = loaded.launch, self.draft.order
        agents = launch.project.config.agents
        measured = launch.measurement.agents if launch.measurement else ()
        names = measured or dict.fromkeys(unit.agent for unit in launch.units)
        labels = [agents[name].model_label or name for name in names if name in agents]
        where = marked("passed", "Each attempt has its own copy. Your checkout is left alone.")
        if launch.works_in_checkout:
            where = marked("warning", "Agents edit your checkout itself.")
        question = Line(f"Start {loaded.extent} with {listed(labels)}?", "bold yellow")
        self.pager.show(
            [
                *(refusal_lines(loaded) or [question]),
                BLANK,
                settings_line(order, loaded),
                where,
                *(marked("warning", warning) for warning in launch.warnings),
                *heading("As a command"),
                command_line(str(order)),
            ]
        )

    def offers(self, action: str) -> bool:
        return action != "launch" or bool(self.loaded and not self.loaded.refusal)

    def action_options(self) -> None:
        self.loaded = None  # It is previewed again on the way back.
        self.open(OptionsPage(self.draft))

    def action_launch(self) -> None:
        self.act("Checking the plan", self._launch)

    async def _launch(self) -> None:
        from .live import LivePage

        seen, self.loaded = self.loaded, await self.draft.preview()
        if not seen or seen.launch.plan.plan_id != self.loaded.launch.plan.plan_id:
            self.repaint()
            self.say("The plan has just changed. Look again, then press Enter.", "warning")
            return
        self.busy = "Starting. It goes on if you quit with q"
        root, order = self.bench.root, self.draft.order
        # Python waits for asyncio's threads when it exits, and not for Trio's.
        started = await on_trio(lambda: trio.to_thread.run_sync(start_detached, root, order))
        for warning in started.warnings:
            self.bench.warn(warning)
        await asyncio.to_thread(self.bench.take_pulse)
        self.start_over(LivePage(self.bench, started.batch_id))
