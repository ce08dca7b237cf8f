"""Places a batch's attempts in time. Positions and widths are percentages."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from ariadne_kit.errors import AriadneError
from ariadne_kit.text import instant
from ariadne_kit.views.batch import AttemptSummary, BatchView, TaskView

# Past this many tasks, a line is one of the slots that they took turns in, and shows no phases.
MOST_TASK_LINES = 40
_MOST_TICKS = 6
# So that an attempt of a second can be seen beside one of an hour.
_LEAST_BAR, _LEAST_BAR_IN_SLOT = 1.5, 0.05
_TICK_SECONDS = (
    0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30,
    60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200,
)  # fmt: skip
_PHASES = {
    "preparing": "preparation",
    "agent_running": "agent",
    "verifying": "verification",
    "judging": "judge",
}


class Phase(NamedTuple):
    name: str
    x: float
    width: float
    duration_ms: float


class Bar(NamedTuple):
    row: TaskView
    attempt: AttemptSummary
    x: float
    width: float
    phases: Sequence[Phase]


class Timeline(Struct, frozen=True):
    lines: dict[TaskView | int, list[Bar]]
    """By task, or by slot."""
    by_task: bool
    ticks: list[tuple[float, str]]
    phases: list[str]
    """The names of those that appear."""
    peak: int
    load: str
    """A path for how many ran at once, in a box 100 wide and `peak` high."""
    inherited: int
    """Attempts from the batch that this one resumes, which are not drawn."""


class _Span(NamedTuple):
    start: float
    end: float
    row: TaskView
    attempt: AttemptSummary


def draw_timeline(batch: BatchView) -> Timeline | None:
    """None if nothing ran."""
    origin, rows = instant(batch.started_at), batch.tasks
    every = sorted(_spans(rows), key=lambda span: span.start)
    if origin is None or not (spans := [span for span in every if span.start >= origin]):
        return None
    length = max(max(span.end for span in spans) - origin, 0.001)
    by_task = len(rows) <= MOST_TASK_LINES

    def bar(span: _Span) -> Bar:
        phases = _phases(batch, span.attempt.run_id, origin, length) if by_task else ()
        x, width = _percent(span.start - origin, length), _percent(span.end - span.start, length)
        width = max(width, _LEAST_BAR if by_task else _LEAST_BAR_IN_SLOT)
        x = min(x, round(100 - width, 3))
        return Bar(span.row, span.attempt, x, width, phases)

    slots = list(_slots(spans))
    lines: dict[TaskView | int, list[Bar]] = {}
    for span, slot in zip(spans, slots, strict=True):
        lines.setdefault(span.row if by_task else slot, []).append(bar(span))
    names = {phase.name for bars in lines.values() for bar in bars for phase in bar.phases}
    peak = max(slots) + 1
    return Timeline(
        lines=lines,
        by_task=by_task,
        ticks=_ticks(length),
        phases=[name for name in _PHASES.values() if name in names],
        peak=peak,
        load=_load(spans, origin, length, peak) if by_task and peak > 1 else "",
        inherited=len(every) - len(spans),
    )


def _phases(batch: BatchView, run_id: str, origin: float, length: float) -> list[Phase]:
    """The phases of an attempt. What is left between them is Ariadne's own work."""
    try:
        stages = batch.attempt(run_id).stages
    except AriadneError:
        return []
    times = [(stage.stage, at) for stage in stages if (at := instant(stage.at)) is not None]
    return [
        Phase(
            _PHASES[stage],
            _percent(start - origin, length),
            _percent(end - start, length),
            (end - start) * 1000,
        )
        for (stage, start), (_, end) in pairwise(times)
        if stage in _PHASES
    ]


def _percent(part: float, whole: float) -> float:
    return round(min(max(100 * part / whole, 0), 100), 3)


def _spans(rows: Sequence[TaskView]) -> Iterator[_Span]:
    for row in rows:
        for attempt in row.attempts:
            if (start := instant(attempt.started_at)) is not None:
                completed = instant(attempt.ended.completed_at) if attempt.ended else None
                end = completed or start + attempt.duration_ms / 1000
                yield _Span(start, max(start, end), row, attempt)


def _slots(spans: Sequence[_Span]) -> Iterator[int]:
    busy: list[tuple[float, int]] = []
    for span in spans:
        slot = heapq.heappop(busy)[1] if busy and busy[0][0] <= span.start else len(busy)
        heapq.heappush(busy, (span.end, slot))
        yield slot


def _load(spans: Sequence[_Span], origin: float, length: float, peak: int) -> str:
    changes = sorted(change for span in spans for change in ((span.start, -1), (span.end, 1)))
    steps = (f"H{_percent(at - origin, length)}v{step}" for at, step in changes)
    return f"M0 {peak}{''.join(steps)}Z"


def _ticks(length: float) -> list[tuple[float, str]]:
    least = length / _MOST_TICKS
    step = next((each for each in _TICK_SECONDS if each >= least), (least // 86400 + 1) * 86400)
    unit, scale = ("h", 3600) if step >= 3600 else ("m", 60) if step >= 60 else ("s", 1)
    # A label at the very end would be cut off.
    times = (step * number for number in range(int(length * 0.92 / step) + 1))
    return [(_percent(at, length), f"{at / scale:g}{unit}") for at in times]
