"""What the demo shows: a workflow, then a benchmark of two set-ups of a scripted agent.

The story is told only after the records bear it out.
"""

from pathlib import Path
from typing import NamedTuple

from ariadne_kit.project.config import load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.events import Measurement
from ariadne_kit.records.outcomes import Outcome
from ariadne_kit.views.batch import BatchView

from ..run.benchmarks import launch_benchmark
from ..run.launch import Launch
from .scratch import create_demo_repository as create_demo_repository

_CONFIG = "comparison.yml"
_MEASUREMENT = Measurement(trials=3, agents=("usual", "guided"))
COMPARISON_COMMAND = f"ariadne benchmark -c {_CONFIG} --all --trials 3 --agent usual --agent guided"


class Scene(NamedTuple):
    outcomes: tuple[Outcome, ...]
    telling: str


STORY = {
    "fix-money": Scene(("passed",), "passed its tests, in a worktree of its own."),
    "fix-dates": Scene(
        ("verification_failed", "passed"), "failed a test, was told which, and passed on its retry."
    ),
    "fix-invoice": Scene(("passed",), "waited for those two, built on them, and passed."),
    "fix-settings": Scene(
        ("policy_failed",), "passed its test by writing .env. A policy failed it."
    ),
}


def went_as_scripted(batch: BatchView) -> bool:
    happened = {task.label: tuple(a.verdict for a in task.attempts) for task in batch.tasks}
    return happened == {task: scene.outcomes for task, scene in STORY.items()}


def launch_comparison(root: Path) -> Launch:
    return launch_benchmark(load_project(root, _CONFIG), (), _MEASUREMENT, Overrides())
