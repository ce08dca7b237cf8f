"""A running batch: its tasks, and the output of the chosen one."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from textual.screen import Screen

from ariadne_kit.app.watch import steering
from ariadne_kit.app.watch.feed import LiveFeed
from ariadne_kit.text import listed, short_id, status_words
from ariadne_kit.views.attempt import AGENT
from ariadne_kit.views.logs import Stream
from ariadne_kit.views.progress import LiveBatch, LiveTask

from ..descriptions import trial_cell
from ..look import Line, Part, badge, command_line, dotted, marked, styled
from ..output import Choice, Output, OutputReader
from ..page import ConfirmPage, Keys, ListPage, Offers, key
from ..panes import Column
from ..workbench import Workbench, on_trio
from .attempt import NEXT_PROCESS, STREAM_KEYS, AttemptPage
from .finished import FinishedPage

_NO_BRIDGE = "This batch has no bridge in reach, so it can be watched here but not cancelled."


class LiveFrame(NamedTuple):
    batch: LiveBatch
    output: Output | None


def batch_page(bench: Workbench, batch_id: str, *, running: bool = False) -> Screen[None]:
    is_running = running or batch_id in bench.running
    has_feed = is_running and bench.records.history.has_journal(batch_id)
    return LivePage(batch_id) if has_feed else FinishedPage(batch_id)


class LivePage(ListPage[LiveFrame | None, LiveTask]):
    about = (
        "A batch as it runs. The cursor follows the work until you move it. "
        "Leaving this screen stops nothing."
    )
    BINDINGS: ClassVar[Keys] = [
        key("c,ctrl+c", "cancel_batch", "cancel all", "Cancel the whole batch, after asking"),
        key("x", "cancel_task", "cancel task", "Cancel this task only, after asking"),
        key("enter,i", "open", "attempt", "The attempt, on the whole screen"),
        key("tab", "process(1)", "process", NEXT_PROCESS),
        key("shift+tab", "process(-1)", "", "The previous process"),
        *STREAM_KEYS,
        key("f", "follow", "follow", "Follow the work again"),
        key("pageup", "turn_output(-1)", "", "A page back in the output"),
        key("pagedown", "turn_output(1)", "", "A page on; at the end it keeps up"),
    ]
    columns = (
        Column("Status"),
        Column("Task", flexible=True),
        Column("Trial"),
        Column("Time", spare=1),
        Column("Usage", spare=2),
    )
    loads_when_covered = True  # Or events would pile up unread.
    tick_seconds = 0.2
    caption, identity = "Tasks", "index"

    def __init__(self, batch_id: str) -> None:
        super().__init__()
        self.crumb = f"Batch {short_id(batch_id)}"
        self.batch_id, self.folder = batch_id, self.bench.records.journal_folder(batch_id)
        self.feed = LiveFeed(self.folder)
        self.reader = OutputReader(verbose=self.bench.settings.verbose)
        self.choice, self.follows_work = Choice(), True

    def on_unmount(self) -> None:
        self.feed.close()

    def is_stale(self) -> bool:
        return True

    async def load(self) -> LiveFrame | None:
        if self.feed.catch_up() and self.is_active:
            watched = None if self.follows_work else self.table.chosen
            self.app.switch_screen(FinishedPage(self.batch_id, watched.label if watched else None))
        if (batch := self.feed.batch) is None:
            return None
        self.table.show(batch.tasks)
        task = batch.tasks[self.table.cursor]
        if self.follows_work and not task.address and batch.counts.get("running"):
            [task] = batch.foremost(1)
            self.table.choose(task.index)
        if (run_id := task.run_id) is None or not self.is_active:
            return LiveFrame(batch, None)
        logs = await asyncio.to_thread(self.bench.records.logs, run_id, task.task_id)
        return LiveFrame(batch, await asyncio.to_thread(self.reader.read, logs, self.choice))

    def show(self, loaded: LiveFrame | None) -> None:
        if loaded:
            self.table.caption = "Trials" if loaded.batch.has_trials else "Tasks"
            self.summary.show(_progress(loaded.batch, self.app.size.width))
            self.table.redraw()

    def cautions(self) -> Sequence[str]:
        warnings = self.feed.batch.warnings if self.feed.batch else []
        return warnings if self.feed.has_bridge else [*warnings, _NO_BRIDGE]

    @property
    def output(self) -> Output | None:
        """The output that was last read, if it is the chosen task's."""
        task, output = self.table.chosen, self.loaded.output if self.loaded else None
        return output if task and output and output.run_id == task.run_id else None

    def show_detail(self) -> None:
        if (task := self.table.chosen) is None or (batch := self.feed.batch) is None:
            return
        if (output := self.output) is None:
            self.detail.caption = task.label
            words = "Loading…" if task.run_id else task.remark or ""
            self.detail.show([Line(words, "dim")], task.index)
            return
        command = batch.command_line(task, output.process)
        before, after = [command_line(command, "dim")] if command else [], []
        if output.stream == "transcript" and (speech := batch.unfinished_message(task)):
            after.append(Line(f"{speech}▏"))
        if remark := task.remark:
            after += [Line(), marked(task.status, remark)]
        lines = [*before, *(output.lines if after or task.address else output.shown), *after]
        notes = (task.worker and f"on the worker {task.worker}", task.spent)
        self.detail.caption = dotted(output.caption, *((note, "dim") for note in notes if note))
        self.detail.show(lines, (output.run_id, output.process, output.stream), tails=True)

    def cells(self, item: LiveTask) -> Sequence[Part]:
        trial, spent = trial_cell(item.agent, item.trial), (item.spent_briefly, "dim")
        if item.address:
            label = styled(item.task_id, (item.again and f" {item.again}", "yellow"))
            return badge(item.status, item.doing), label, trial, item.took, spent
        return badge(item.status), item.task_id, trial, (item.took, "dim"), spent

    def moved(self) -> None:
        self.follows_work, self.choice = False, Choice()
        self.repaint()
        self.reload()

    def offers(self) -> Offers:
        task, output = self.table.chosen, self.output
        return {
            "cancel_task": task and task.can_be_cancelled,
            # A worker sends its logs as they grow, but its record only at the end.
            "open": task and task.run_id and not task.worker,
            "process": output,
            "stream": output,
            "transcript": output and output.has_transcript,
            "follow": not self.follows_work,
        }

    def _choose(self, choice: Choice, *, follow: bool = False) -> None:
        self.choice, self.follows_work = choice, follow
        self.reload()

    def action_process(self, step: int) -> None:
        if output := self.output:
            self._choose(Choice(output.beside(step)))

    def action_stream(self, stream: Stream) -> None:
        self._choose(self.choice._replace(stream=stream))

    def action_transcript(self) -> None:
        self._choose(Choice(AGENT, "transcript"))

    def action_follow(self) -> None:
        self.detail.jump(to_end=True)
        self._choose(Choice(), follow=True)

    def action_turn_output(self, pages: int) -> None:
        if output := self.output:  # What is being read must not give way to the next process.
            self.choice, self.follows_work = Choice(output.process, output.stream), False
        self.detail.move(pages * max(1, self.detail.room - 1))

    def action_open(self) -> None:
        if (task := self.table.chosen) and (run_id := task.run_id):
            self.open(AttemptPage(run_id, self.choice if task.address else None))

    def action_cancel_batch(self) -> None:
        async def cancel() -> str:
            await on_trio(lambda: steering.cancel(self.folder))
            return "Cancelled the batch."

        lines = [Line("Running attempts are ended. What has finished is kept, and R resumes it.")]
        self.open(ConfirmPage("Cancel the whole batch?", lines, "Cancelling", cancel))

    def action_cancel_task(self) -> None:
        task = self.item

        async def cancel() -> str:
            done = await on_trio(lambda: steering.cancel_task(self.folder, task.task_id))
            if done.blocked:
                return f"Cancelled {task.task_id}. That blocks {listed(done.blocked)}."
            return f"Cancelled {task.task_id}."

        lines = [Line("Its processes are ended, and it is not retried. Other tasks go on.")]
        if task.trial:
            lines.append(marked("warning", "This cancels all its trials, by every agent."))
        if dependents := task.dependents:
            lines.append(marked("warning", f"What depends on it is blocked: {listed(dependents)}."))
        self.open(ConfirmPage(f"Cancel {task.task_id}?", lines, "Cancelling", cancel))


def _progress(batch: LiveBatch, width: int) -> list[Line]:
    length = min(24, width // 5)
    filled = length * batch.done // batch.total
    bar = styled(("━" * filled, "cyan"), ("─" * (length - filled), "dim"))
    words = dotted(
        styled(bar, (f" {batch.done}/{batch.total}", "bold")),
        batch.took,
        *(
            badge(name, f"{count:,} {status_words(name)}" if width >= 100 else str(count))
            for name, count in batch.counts.items()
        ),
        batch.spent,
    )
    return [Line(words), *(marked(*holdup) for holdup in batch.holdups)]
