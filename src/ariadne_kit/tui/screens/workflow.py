"""A batch that is over: what became of each task, and the ways to go on."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import ClassVar, Literal, NamedTuple

from ariadne_kit.app.detached import Order
from ariadne_kit.harness.batch_record import BatchRecord, BatchTask
from ariadne_kit.harness.history import History
from ariadne_kit.harness.promotions import Promotions
from ariadne_kit.harness.spending import describe
from ariadne_kit.text import counted, duration

from ..layouts import ListPage, TextPage
from ..look import BLANK, Line, Part, ago, badge, dotted, facts, heading, marked, short_id, styled
from ..page import Keys, key
from ..panes import Column
from ..wording import batch_standing, batch_usage, describe_batch, is_unfinished, tally, task_label
from ..workbench import Workbench
from .attempt import AttemptPage
from .plan import PlanPage
from .result import ResultPage


class Finished(NamedTuple):
    batch: BatchRecord
    promotions: Promotions
    findings: Sequence[Line]
    """A benchmark's answer."""


class WorkflowPage(ListPage[Finished, BatchTask]):
    about = "What became of each task. Resuming and rerunning show a preview first."
    BINDINGS: ClassVar[Keys] = [
        key("enter,a", "attempts", "attempts", "The task's attempts, with their output"),
        key("v", "review", "review", "Review the task's changes, to apply or discard them"),
        key("R", "resume", "resume", "Go on with the batch, keeping what has finished"),
        key("f", "rerun_failed", "rerun failed", "Run the failed tasks afresh"),
        key(
            "F",
            "rerun_blocked",
            "rerun blocked",
            "Run the blocked tasks afresh, and what they need",
        ),
        key("B", "rerun_branch", "rerun branch", "Run this task afresh, and what it needs"),
        key("A", "rerun_all", "rerun all", "Run the whole batch afresh"),
        key("s", "summary", "summary", "The batch's settings, findings and report"),
    ]
    columns = (
        Column("State"),
        Column("Task", flexible=True),
        Column("Tries", spare=3),
        Column("Time", spare=2),
        Column("Result", spare=1),
    )

    def __init__(self, bench: Workbench, batch_id: str, cursor: int | None = None) -> None:
        super().__init__(bench, f"Batch {short_id(batch_id)}", "Tasks")
        self.batch_id, self._first_cursor = batch_id, cursor

    async def load(self) -> Finished:
        return await asyncio.to_thread(self._read_batch)

    def _read_batch(self) -> Finished:
        batch = self.bench.history.batch(self.batch_id)
        findings = _findings(self.bench.history, batch) if batch.has_trials else []
        return Finished(batch, Promotions(self.bench.root), findings)

    def show(self, loaded: Finished) -> None:
        batch = loaded.batch
        headline = dotted(
            badge(batch_standing(batch), batch_standing(batch).replace("_", " ")),
            None if self.has_class("narrow") else tally(batch),
            None if batch.duration_ms is None else duration(batch.duration_ms),
            batch_usage(batch),
            (ago(batch.started_at), "dim"),
        )
        lines = [Line(headline), *loaded.findings[:1]]
        if batch.status in ("running", "abandoned") and self.batch_id not in self.bench.running:
            lines.append(marked("warning", "No active runtime is attached to this batch."))
        self.summary.show([*lines, *(marked("failed", each.message) for each in batch.failures)])
        is_first = not self.table.items
        self.table.show(batch.tasks, "It ended before any task was planned.")
        if is_first:
            failed = (at for at, task in enumerate(batch.tasks) if task.state == "failed")
            self.table.move(next(failed, 0) if self._first_cursor is None else self._first_cursor)

    def cautions(self) -> Sequence[str]:
        if self.loaded is None:
            return ()
        batch = self.loaded.batch
        return [*batch.warnings, *(f"{t.id}: {each}" for t in batch.tasks for each in t.warnings)]

    def _promotion(self, task: BatchTask) -> Part:
        last = task.attempts[-1] if task.attempts else None
        if not (last and last.applicable and self.loaded):
            return ""
        return badge(self.loaded.promotions.state(last.run_id, applicable=True))

    def cells(self, item: BatchTask) -> Sequence[Part]:
        state = badge(item.final_outcome or "failed" if item.state == "failed" else item.state)
        tries = len(item.attempts)
        took = duration(sum(attempt.duration_ms for attempt in item.attempts)) if tries else ""
        return (
            state,
            task_label(item),
            (str(tries or ""), "dim"),
            (took, "dim"),
            self._promotion(item),
        )

    def key_of(self, item: BatchTask) -> Hashable:
        return item.id, item.agent, item.trial, item.serves

    def describe(self, item: BatchTask) -> tuple[str, Sequence[Line]]:
        lines = facts(
            ("Name", item.name if item.name != item.id else None),
            ("State", badge(item.state)),
            ("Why", item.reason or item.skip_reason),
            ("Needs", ", ".join(item.dependencies)),
            ("Part of", item.serves),
            ("Result", self._promotion(item)),
        )
        for attempt in item.attempts:
            files, usage = attempt.changed_files, attempt.usage
            lines += heading(f"Attempt {attempt.attempt}")
            words = dotted(
                badge(attempt.outcome),
                duration(attempt.duration_ms),
                None if files is None else f"{counted(files, 'file')} changed",
                describe(usage, attempt.partial_usage) if usage else None,
            )
            lines.append(Line(words))
            if attempt.failure and attempt.failure != item.reason:
                lines.append(Line(attempt.failure, "dim"))
        return task_label(item), lines

    def offers(self, action: str) -> bool:
        assert self.loaded is not None
        batch, task = self.loaded.batch, self.table.chosen
        return {
            "attempts": bool(task and task.attempts),
            "review": bool(task and task.attempts and task.attempts[-1].changed_files),
            "resume": is_unfinished(batch) or batch.summary.succeeded < batch.summary.total,
            "rerun_failed": batch.summary.failed > 0,
            "rerun_blocked": batch.summary.blocked > 0,
            "rerun_branch": task is not None,
        }.get(action, True)

    def action_attempts(self) -> None:
        if task := self.table.chosen:
            self.open(AttemptPage(self.bench, task.attempts[-1].run_id))

    def action_review(self) -> None:
        if task := self.table.chosen:
            self.open(ResultPage(self.bench, task.attempts[-1].run_id))

    def action_summary(self) -> None:
        if self.loaded:
            batch, findings = self.loaded.batch, self.loaded.findings
            where = facts(("Batch", batch.batch_id), ("Report", batch.artifacts.report))
            self.open(
                TextPage(self.bench, "Summary", [*findings, *where, *describe_batch(batch)[1]])
            )

    def action_resume(self) -> None:
        self.open(PlanPage(self.bench, Order(command="resume", batch_id=self.batch_id)))

    def action_rerun_failed(self) -> None:
        self._rerun("failed")

    def action_rerun_blocked(self) -> None:
        self._rerun("blocked")

    def action_rerun_all(self) -> None:
        self._rerun("all")

    def action_rerun_branch(self) -> None:
        if task := self.table.chosen:
            self._rerun("all", task.serves or task.id)

    def _rerun(self, scope: Literal["failed", "blocked", "all"], *tasks: str) -> None:
        order = Order(command="rerun", batch_id=self.batch_id, scope=scope, tasks=tasks)
        self.open(PlanPage(self.bench, order))


def _findings(history: History, batch: BatchRecord) -> list[Line]:
    from ariadne_kit.benchmark import wording
    from ariadne_kit.benchmark.answer import answer_of

    answer = answer_of(history, batch)
    lines = [Line(verdict, "bold") for verdict in wording.verdicts(answer.reliability)]
    lines += [*(Line(wording.gate_line(gate)) for gate in answer.gates), BLANK]
    (_, *agents), rows = wording.agents_table(answer.reliability)
    width = max((len(row[0]) for row in rows), default=0)
    for measure, *cells in rows:
        figures = (styled((f"{a} ", "dim"), cell) for a, cell in zip(agents, cells, strict=True))
        lines.append(Line(dotted((measure.ljust(width), "bold"), *figures)))
    return [*lines, BLANK, *map(Line, wording.remarks(answer)), BLANK]
