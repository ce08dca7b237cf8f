"""The HTML report of a batch of trials."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ariadne_kit.benchmark.answer import Answer
from ariadne_kit.benchmark.reliability import Reliability
from ariadne_kit.benchmark.trials import Trial, tally
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.text import status_words
from ariadne_kit.views import benchmark as wording
from ariadne_kit.views.batch import BatchView
from ariadne_kit.views.checks import CAUSES

from ..evidence import Evidence
from ..page import write_page
from . import charts

_TONES = {"passed": "good", "failed": "bad", "unscored": "warn"}


class Cell(NamedTuple):
    anchor: str
    trial: Trial

    @property
    def tone(self) -> str:
        return _TONES[self.trial.standing] if self.trial.decisive else "idle"

    @property
    def label(self) -> str:
        return f"{self.trial.task_id}, {self.trial.agent}, trial {self.trial.number}"

    @property
    def words(self) -> str:
        cause = self.trial.cause
        return CAUSES[cause] if cause else status_words(self.trial.outcome)

    @property
    def other_attempts(self) -> list[AttemptResult]:
        decisive = self.trial.decisive and self.trial.decisive.run_id
        return [attempt for attempt in self.trial.attempts if attempt.run_id != decisive]


def write_benchmark_page(view: BatchView, answer: Answer, path: Path) -> None:
    reliability = answer.reliability
    cells = [Cell(f"trial-{number}", trial) for number, trial in enumerate(answer.trials, 1)]
    write_page(
        Path(__file__).with_name("benchmark.html"),
        path,
        answer=answer,
        batch=answer.batch,
        steps=view.next_steps,
        reliability=reliability,
        wording=wording,
        charts=charts,
        tone=_tone(answer),
        tally=tally,
        grid=_grid(reliability, cells),
        suspects={suspect.task_id for suspect in answer.suspects},
        cells=_most_telling_first(cells),
        evidence=Evidence(view),
    )


def _most_telling_first(cells: list[Cell]) -> list[Cell]:
    """The page's room goes to whatever asks first, so each way of failing a task gets a turn."""
    seen: Counter[tuple[str, ...]] = Counter()

    def rank(cell: Cell) -> tuple[bool, int, int]:
        task, kind = (cell.trial.task_id,), (cell.trial.task_id, cell.trial.agent, cell.words)
        is_passed = cell.trial.standing == "passed"
        seen.update([kind] if is_passed else [kind, task])
        return is_passed, seen[kind], seen[task]

    return sorted(cells, key=rank)


def _grid(reliability: Reliability, cells: list[Cell]) -> dict[str, dict[str, list[Cell]]]:
    """By task and then by agent."""
    grid: dict[str, dict[str, list[Cell]]] = {
        task_id: {agent.name: [] for agent in reliability.agents}
        for task_id in wording.worst_first(reliability)
    }
    for cell in cells:
        grid[cell.trial.task_id][cell.trial.agent].append(cell)
    return grid


def _tone(answer: Answer) -> str:
    comparisons = answer.reliability.comparisons
    if len(comparisons) == 1:
        return charts.tone(comparisons[0])
    return "warn" if answer.reliability.unscored else "live"
