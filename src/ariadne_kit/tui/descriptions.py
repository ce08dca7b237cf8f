"""Batches, tasks and results as lines and cells, the same on every screen."""

from collections.abc import Sequence
from typing import NamedTuple

from ariadne_kit.text import ago, counted, listed, short_id, shortened
from ariadne_kit.views.attempt import AttemptView, Attention
from ariadne_kit.views.batch import BatchView
from ariadne_kit.views.diffs import FileView

from .look import Line, Part, badge, dotted, facts, heading, marked, styled
from .panes import Column

BATCH_COLUMNS = (
    Column("Status"),
    Column("Tasks", flexible=True),
    Column("Passed", spare=1),
    Column("Started", spare=2),
    Column("Batch", spare=3),
)
_MOST_TASKS = 200
# A stored diff has at most 8 MiB, but that can be millions of short lines.
_DIFF_ROOM = 16 * 2**20
_LONGEST_LINE = 2**20
_LOOKS = {"add": ("+", "green"), "del": ("-", "red"), "same": (" ", "")}


class DrawnDiff(NamedTuple):
    file: FileView
    lines: Sequence[Line]


def batch_cells(batch: BatchView) -> Sequence[Part]:
    kind = "benchmark" if batch.is_benchmark else batch.relation.kind if batch.relation else ""
    return (
        badge(batch.status),
        styled((kind and f"{kind}: ", "dim"), listed(batch.roots, 3)),
        styled(batch.passes.removesuffix(" trials"), (" !" if batch.flagged else "", "yellow")),
        (ago(batch.started_at), "dim"),
        (short_id(batch.batch_id), "dim"),
    )


def describe_batch(batch: BatchView) -> tuple[str, list[Line]]:
    origin, tasks = batch.relation, batch.tasks
    lines = facts(
        ("Status", dotted(badge(batch.status), batch.attention_words, ago(batch.started_at))),
        ("Took", batch.took),
        ("Usage", batch.spent),
        ("Ran", batch.isolation and f"{batch.isolation}, {batch.concurrency} at once"),
        ("Origin", f"{origin.kind} of {short_id(origin.source_batch_id)}" if origin else None),
    )
    lines += (marked("failed", failure.message) for failure in batch.failures)
    for task in batch.flagged[:_MOST_TASKS]:
        lines += attention_lines(task.attention, None, task.label)
    lines += heading(counted(len(tasks), "trial" if batch.has_trials else "task"))
    lines += (
        marked(task.task.state, styled(task.label, "  ", (shortened(task.reason, 70), "dim")))
        for task in tasks[:_MOST_TASKS]
    )
    if (rest := len(tasks) - _MOST_TASKS) > 0:
        lines.append(Line(f"and {rest:,} more", "dim"))
    return f"Batch {short_id(batch.batch_id)}", lines


def trial_cell(agent: str | None, trial: int | None) -> Part:
    """The trial has a column of its own, so that a long task's name does not push it out."""
    return f"{agent} #{trial}" if trial else ""


def result_badge(attempt: AttemptView) -> Part:
    """What has become of its result, or its verdict where there is nothing to apply."""
    state = attempt.landing.shown
    return badge(attempt.verdict if state == "not-applicable" else state)


def attention_cell(flags: Sequence[Attention]) -> Part:
    return badge("warning", "needs attention") if flags else ""


def attention_lines(
    flags: Sequence[Attention], last_words: str | None, task: str = ""
) -> list[Line]:
    """Why a pass needs a look, and then what the agent had to say."""
    lines = [
        marked("warning", f"{task}: {flag.message}" if task else flag.message) for flag in flags
    ]
    if flags and last_words:
        lines.append(Line("The agent said:", "dim", "  "))
        lines += (Line(line, lead=("  │ ", "dim")) for line in last_words.splitlines())
    return lines


def draw_diffs(attempt: AttemptView) -> list[DrawnDiff]:
    """Each changed file, as numbered and coloured lines. This blocks."""
    files = attempt.read_diffs(attempt.changes, _DIFF_ROOM, _LONGEST_LINE)
    return [DrawnDiff(file, _diff_lines(file)) for file in files]


def _diff_lines(file: FileView) -> list[Line]:
    lines = [Line(file.note, "dim")] if file.note else []
    if file.section is None:
        return [*lines, Line(file.absence, "yellow")]
    for kind, old, new, text in file.section.lines:
        if look := _LOOKS.get(kind):
            sign, style = look
            lines.append(Line(text, style, (f"{new or old:>4} {sign} ", style or "dim")))
        else:
            lines.append(Line(text, "cyan"))
    if file.is_cut:
        lines.append(Line("This diff is cut short. The exported patch is whole.", "yellow"))
    return lines
