"""What a run, a benchmark, a resume or a rerun would do, and the last look before it starts."""

import asyncio
from collections.abc import Sequence
from typing import Any, ClassVar

import trio
from textual.message import Message

from ariadne_kit.app.run.detached import start_detached
from ariadne_kit.app.run.options import Option, options_of, stepped, value_of, words_for
from ariadne_kit.app.run.order import Order, OrderPreview
from ariadne_kit.text import listed
from ariadne_kit.views.plan import TaskSheet

from ..look import BLANK, Line, Part, badge, command_line, dotted, facts, heading, marked
from ..page import Details, Keys, ListPage, Offers, Page, ReadingPage, key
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


class Launched(Message):
    """Tells the application that a batch has started, for it to open the batch's live screen."""

    def __init__(self, batch_id: str) -> None:
        super().__init__()
        self.batch_id = batch_id


class LaunchDraft:
    """An order that is still being put together, shared by the screens that show and edit it."""

    def __init__(self, bench: Workbench, order: Order) -> None:
        self.bench, self.order = bench, order
        self.first_order = order
        """The order as it was before any option was changed."""

    async def preview(self) -> OrderPreview:
        return await on_trio(lambda: self.order.preview(self.bench.root))


class PlanPage(ListPage[OrderPreview, TaskSheet]):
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
    caption, identity = "Plan", "id"

    def __init__(self, order: Order) -> None:
        super().__init__()
        self.crumb = "Plan" if order.command == "run" else order.command.title()
        self.draft = LaunchDraft(self.bench, order)

    async def load(self) -> OrderPreview:
        return await self.draft.preview()

    def show(self, loaded: OrderPreview) -> None:
        self.summary.show([*_refusal_lines(loaded), _settings_line(loaded)])
        self.table.show(loaded.tasks)

    def cautions(self) -> Sequence[str]:
        return self.loaded.launch.project.warnings if self.loaded else ()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # An option, such as the agent, may be the very reason that there is no plan.
        if action == "options" and self.problem:
            is_changed = self.draft.order != self.draft.first_order
            return is_changed or self.problem.code.startswith(("AGENT_", "CLUSTER_"))
        return super().check_action(action, parameters)

    def cells(self, item: TaskSheet) -> Sequence[Part]:
        will: Part = "run" if item.selected else ("run, as needed", "dim")
        if verdict := self.loaded.kept.get(item.id) if self.loaded else None:
            will = badge(verdict, "be kept")
        return str(item.level), item.id, will, (", ".join(item.needs), "dim")

    def describe(self, item: TaskSheet) -> Details:
        lines = facts(("Name", item.title), ("Needs", ", ".join(item.needs)))
        if self.loaded and not self.loaded.has_trials:
            lines += facts(("Agent", item.agent), ("Mode", item.mode), ("Tries", item.tries))
        checks = [command_line(check) for check in item.checks]
        none = Line("None: it passes if the agent exits with 0 and breaks no policy.", "yellow")
        lines += [*heading("Verification"), *(checks or [none])]
        return item.id, lines[1:] if lines[0] == BLANK else lines

    def action_options(self) -> None:
        self.loaded = None  # It is previewed again on the way back.
        self.open(OptionsPage(self.draft))

    def action_proceed(self) -> None:
        self.open(LaunchPage(self.draft, self.loaded))


class LaunchPage(ReadingPage[OrderPreview]):
    about = "The batch starts as a process of its own, and goes on if you quit."
    BINDINGS: ClassVar[Keys] = [
        key("enter", "launch", "start", "Start the batch, and watch it"),
        key("e", "options", "options", "Change the agent, the concurrency, the budget and more"),
    ]
    # What is confirmed must be what was read.
    follows_records = False
    holds_exit = False  # Sealing, or reaching a cluster, can take minutes.
    crumb = "Confirm"

    def __init__(self, draft: LaunchDraft, preview: OrderPreview | None) -> None:
        super().__init__()
        self.draft, self.loaded = draft, preview

    async def load(self) -> OrderPreview:
        return await self.draft.preview()

    def show(self, loaded: OrderPreview) -> None:
        launch, order = loaded.launch, self.draft.order
        where = marked("passed", "Each attempt has its own copy. Your checkout is left alone.")
        if launch.works_in_checkout:
            where = marked("warning", "Agents edit your checkout itself.")
        question = Line(f"Start {loaded.extent} with {listed(loaded.models)}?", "bold yellow")
        told = launch.start.words.splitlines()[2:] if launch.start else []
        self.pager.show(
            [
                *(_refusal_lines(loaded) or [question]),
                BLANK,
                _settings_line(loaded),
                where,
                *(marked("warning", warning) for warning in launch.warnings),
                *heading("As a command"),
                command_line(str(order)),
                *(heading("After its task, the agent is told") if told else ()),
                *map(Line, told),
            ]
        )

    def offers(self) -> Offers:
        return {"launch": not self.current.refusal}

    def action_options(self) -> None:
        self.loaded = None  # It is previewed again on the way back.
        self.open(OptionsPage(self.draft))

    def action_launch(self) -> None:
        self.act("Checking the plan", self._launch)

    async def _launch(self) -> None:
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
        self.post_message(Launched(started.batch_id))


REVISE_KEY = key("m", "revise", "revise", "Send it back to the agent, with a comment")


def ask_to_revise(page: Page[Any], run_id: str) -> None:
    def plan(comment: str) -> None:
        config = page.bench.settings.config
        order = Order(command="revise", run_id=run_id, comment=comment.strip(), config=config)
        page.open(LaunchPage(LaunchDraft(page.bench, order), None))

    page.ask("Comment:", plan)


def _settings_line(preview: OrderPreview) -> Line:
    return Line(dotted((f"{preview.extent} to run", "bold"), *preview.settings))


def _refusal_lines(preview: OrderPreview) -> list[Line]:
    if (refusal := preview.refusal) is None:
        return []
    remedy = refusal.correction or ""
    if refusal.code == "DIRTY_WORKTREE_BASE":
        remedy = "Commit or stash them, or press e and allow a dirty base."
    return [marked("failed", f"{refusal.message} {remedy}")]


class OptionsPage(ListPage[Sequence[Option], Option]):
    about = "These override the configuration for this batch only."
    BINDINGS: ClassVar[Keys] = [
        key("l,right,space", "change(1)", "next value", "The next value"),
        key("h,left", "change(-1)", "previous", "The previous value"),
        key("enter", "back", "done", "Back to the plan, with these options"),
    ]
    columns = (Column(), Column(flexible=True))
    follows_records = False
    crumb, caption, identity = "Options", "Options", "field"

    def __init__(self, draft: LaunchDraft) -> None:
        super().__init__()
        self.draft = draft

    def read(self) -> Sequence[Option]:
        return options_of(self.draft.first_order, self.bench.root)

    def show(self, loaded: Sequence[Option]) -> None:
        self.table.show(loaded)

    def cells(self, item: Option) -> Sequence[Part]:
        order = self.draft.order
        style = "" if value_of(order, item) == item.usual else "bold yellow"
        return _WORDS[item.field][0], (f"← {words_for(order, item)} →", style)

    def describe(self, item: Option) -> Details:
        title, meaning = _WORDS[item.field]
        return title, [Line(meaning), *heading("As a command"), command_line(str(self.draft.order))]

    def action_change(self, step: int) -> None:
        if option := self.table.chosen:
            self.draft.order = stepped(self.draft.order, option, step)
            self.repaint()
