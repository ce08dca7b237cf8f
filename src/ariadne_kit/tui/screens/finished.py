"""A batch that is over: what became of each task, and the ways to go on."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

from ariadne_kit.app.run.order import Order
from ariadne_kit.text import ago, counted, short_id, status_words
from ariadne_kit.views.batch import BatchView, TaskView

from ..descriptions import attention_lines, describe_batch, trial_cell
from ..look import BLANK, Line, Part, badge, dotted, facts, heading, marked, styled
from ..page import Details, Keys, ListPage, Offers, TextPage, key
from ..panes import Column
from .apply import ApplyPage
from .attempt import AttemptPage
from .plan import REVISE_KEY, PlanPage, ask_to_revise
from .result import ResultPage

_RERUN_BLOCKED = "Run the blocked tasks afresh, and what they need"


class Finished(NamedTuple):
    batch: BatchView
    cluster: str | None
    is_worth_resuming: bool
    verdict: str | None
    """A benchmark's answer."""
    last_words: dict[str, str | None]
    """Of each task that needs attention, by its label."""
    results: dict[str, str | None]
    """What has become of each task's result, by its label."""
    new_to_apply: list[TaskView]


class FinishedPage(ListPage[Finished, TaskView]):
    about = "What became of each task. Resuming and rerunning show a preview first."
    BINDINGS: ClassVar[Keys] = [
        key("enter,a", "attempts", "attempts", "The task's attempts, with their output"),
        key("v", "review", "review", "Review the task's changes, to apply or discard them"),
        REVISE_KEY,
        key("L", "apply", "apply all", "Preview committing every result that needs no attention"),
        key("R", "resume", "resume", "Go on with the batch, keeping what has finished"),
        key("f", "rerun('failed')", "rerun failed", "Run the failed tasks afresh"),
        key("F", "rerun('blocked')", "rerun blocked", _RERUN_BLOCKED),
        key("B", "rerun_branch", "rerun task", "Run this task afresh, and what it needs"),
        key("A", "rerun('all')", "rerun all", "Run the whole batch afresh"),
        key("s", "summary", "summary", "The batch's settings, findings and report"),
    ]
    columns = (
        Column("Status"),
        Column("Task", flexible=True),
        Column("Trial"),
        Column("Tries", spare=3),
        Column("Time", spare=2),
        Column("Result", spare=1),
    )
    caption, identity = "Tasks", "label"

    def __init__(self, batch_id: str, first: str | None = None) -> None:
        """The cursor starts at the unit named `first`, or else at the first that failed."""
        super().__init__()
        self.crumb = f"Batch {short_id(batch_id)}"
        self.batch_id, self._first = batch_id, first

    def read(self) -> Finished:
        batch, verdict = self.bench.records.batch(self.batch_id), None
        if batch.answer:
            from ariadne_kit.views.benchmark import foremost_verdict

            verdict = foremost_verdict(batch.answer.reliability)
        said = {task.label: batch.last_words(task) for task in batch.flagged}
        results = {task.label: batch.result_of(task) for task in batch.tasks}
        cluster, ready = batch.read_cluster(), batch.new_to_apply
        return Finished(batch, cluster, batch.is_worth_resuming, verdict, said, results, ready)

    def show(self, loaded: Finished) -> None:
        batch = loaded.batch
        tally = (badge(name, f"{n:,} {status_words(name)}") for name, n in batch.counts.items())
        headline = dotted(
            badge(batch.status),
            *(() if self.has_class("narrow") else tally),
            batch.attention_words and badge("warning", batch.attention_words),
            batch.took,
            batch.spent,
            (ago(batch.started_at), "dim"),
        )
        lines = [Line(headline), *([Line(loaded.verdict, "bold")] if loaded.verdict else [])]
        if batch.status in ("running", "abandoned") and self.batch_id not in self.bench.running:
            lines.append(marked("warning", "No active runtime is attached to this batch."))
        self.summary.show([*lines, *(marked("failed", each.message) for each in batch.failures)])
        is_first, tasks = not self.table.items, batch.tasks
        if batch.has_trials:  # They ran in a shuffled order.
            self.table.caption = "Trials"
            tasks = sorted(tasks, key=lambda t: (t.goal, t.task.agent or "", t.task.trial or 0))
        self.table.show(tasks, "It ended before any task was planned.")
        if is_first:
            failed = (task.label for task in tasks if task.task.state == "failed")
            flagged = (task.label for task in batch.flagged)
            self.table.choose(self._first or next(failed, None) or next(flagged, None))

    def cautions(self) -> Sequence[str]:
        warnings = self.loaded.batch.warnings if self.loaded else []
        return [f"{task.label}: {words}" if task else words for task, words in warnings]

    def cells(self, item: TaskView) -> Sequence[Part]:
        result = self.current.results.get(item.label)
        # The whole wording, which the details have, would not fit beside them.
        brief = result and status_words(result).removeprefix("applied, ")
        return (
            badge(item.verdict),
            styled(("! " if item.attention else "", "yellow"), item.task.id),
            trial_cell(item.task.agent, item.task.trial),
            (str(len(item.attempts) or ""), "dim"),
            (item.took or "", "dim"),
            badge(result, brief) if result else "",
        )

    def describe(self, item: TaskView) -> Details:
        result = self.current.results.get(item.label)
        lines = facts(
            ("Name", item.task.name if item.task.name != item.task.id else None),
            ("Status", badge(item.verdict)),
            ("Why", item.reason),
            ("Needs", ", ".join(item.task.dependencies)),
            ("Result", badge(result) if result else None),
        )
        if item.attention and self.loaded:
            said = self.loaded.last_words.get(item.label)
            lines += [*heading("Needs attention"), *attention_lines(item.attention, said)]
        for attempt in item.attempts:
            files = attempt.changed_files
            words = dotted(
                badge(attempt.verdict),
                attempt.took,
                None if files is None else f"{counted(files, 'file')} changed",
                attempt.spent,
            )
            lines += [*heading(f"Attempt {attempt.number}"), Line(words)]
            if attempt.failure and attempt.failure != item.reason:
                lines.append(Line(attempt.failure, "dim"))
        return item.label, lines

    def offers(self) -> Offers:
        batch, task = self.current.batch, self.table.chosen
        return {
            "attempts": task and task.attempts,
            "review": task and task.last and task.last.changed_files,
            "revise": task and task.attempts and not batch.has_trials,
            "apply": self.current.new_to_apply,
            "rerun('failed')": batch.counts["failed"],
            "rerun('blocked')": batch.counts["blocked"],
            "rerun_branch": task,
        }

    def hints_at(self, action: str) -> bool:
        """The key for resuming always works, since a refusal says why."""
        is_pointless = action == "resume" and self.loaded and not self.loaded.is_worth_resuming
        return not is_pointless and super().hints_at(action)

    def action_attempts(self) -> None:
        self.open(AttemptPage(self.item.attempts[-1].run_id))

    def action_review(self) -> None:
        self.open(ResultPage(self.item.attempts[-1].run_id))

    def action_revise(self) -> None:
        ask_to_revise(self, self.item.attempts[-1].run_id)

    def action_apply(self) -> None:
        ready = self.current.new_to_apply
        self.open(ApplyPage([task.attempts[-1].run_id for task in ready]))

    def action_summary(self) -> None:
        self.open(SummaryPage(self.current.batch))

    def action_resume(self) -> None:
        order = Order(command="resume", batch_id=self.batch_id, cluster=self.current.cluster)
        self.open(PlanPage(order))

    def action_rerun_branch(self) -> None:
        self.action_rerun("all", self.item.goal)

    def action_rerun(self, scope: Literal["failed", "blocked", "all"], *tasks: str) -> None:
        cluster = self.current.cluster
        order = Order(
            command="rerun", batch_id=self.batch_id, scope=scope, tasks=tasks, cluster=cluster
        )
        self.open(PlanPage(order))


class SummaryPage(TextPage):
    def __init__(self, batch: BatchView) -> None:
        where = facts(("Batch", batch.batch_id), ("Report", batch.report))
        super().__init__("Summary", [*where, *describe_batch(batch)[1]])
        self._batch = batch

    def show(self, loaded: Sequence[Line]) -> None:
        self.pager.show([*_findings(self._batch, self.app.size.width - 2), *loaded])


def _findings(batch: BatchView, width: int) -> list[Line]:
    """A benchmark's agents side by side, or one after another where they do not fit."""
    if (answer := batch.answer) is None:
        return []
    from ariadne_kit.views import benchmark as wording

    lines = [Line(verdict, "bold") for verdict in wording.verdicts(answer.reliability)]
    lines += (Line(wording.gate_line(gate)) for gate in answer.gates)
    header, rows = wording.agents_table(answer.reliability)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) <= width:
        titles, *others = ("  ".join(map(str.ljust, row, widths)) for row in (header, *rows))
        lines += [*heading(titles), *map(Line, others)]
    else:
        for at, agent in enumerate(header[1:], 1):
            lines += [*heading(agent), *(Line(styled((f"{r[0]}: ", "dim"), r[at])) for r in rows)]
    told = {failure.message for failure in batch.failures}  # With the batch, below.
    remarks = [marked("warning", each) for each in wording.remarks(answer) if each not in told]
    if caveat := wording.what_a_pass_proves(answer.reliability):
        lines += [BLANK, Line(caveat, "dim")]
    return [*lines, BLANK, *remarks, *([BLANK] if remarks else [])]
