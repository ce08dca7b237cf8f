"""A finished batch as a whole, with what a benchmark found."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ariadne_kit.harness.batch_record import BatchRecord

from ..descriptions import describe_batch
from ..layouts import TextPage
from ..look import BLANK, Line, facts, heading, marked, styled
from ..workbench import Workbench

if TYPE_CHECKING:
    from ariadne_kit.benchmark.answer import Answer


class SummaryPage(TextPage):
    def __init__(self, bench: Workbench, batch: BatchRecord, answer: "Answer | None") -> None:
        where = facts(("Batch", batch.batch_id), ("Report", batch.artifacts.report))
        super().__init__(bench, "Summary", [*where, *describe_batch(batch)[1]])
        self._answer = answer

    def show(self, loaded: Sequence[Line]) -> None:
        findings = _findings(self._answer, self.app.size.width - 2) if self._answer else []
        self.pager.show([*findings, *loaded])


def verdict_lines(answer: "Answer") -> list[Line]:
    from ariadne_kit.benchmark import wording

    return [Line(verdict, "bold") for verdict in wording.verdicts(answer.reliability)]


def _findings(answer: "Answer", width: int) -> list[Line]:
    """The agents side by side, or one after another where they do not fit."""
    from ariadne_kit.benchmark import wording

    lines = [*verdict_lines(answer), *(Line(wording.gate_line(gate)) for gate in answer.gates)]
    header, rows = wording.agents_table(answer.reliability)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) <= width:
        titles, *others = ("  ".join(map(str.ljust, row, widths)) for row in (header, *rows))
        lines += [*heading(titles), *map(Line, others)]
    else:
        for at, agent in enumerate(header[1:], 1):
            lines += [*heading(agent), *(Line(styled((f"{r[0]}: ", "dim"), r[at])) for r in rows)]
    told = {failure.message for failure in answer.batch.failures}  # With the batch, below.
    remarks = [marked("warning", each) for each in wording.remarks(answer) if each not in told]
    return [*lines, BLANK, *remarks, *[BLANK] * bool(remarks)]
