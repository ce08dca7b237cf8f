"""What the demo is meant to show. It is told only after the records bear it out."""

from typing import NamedTuple

from ariadne_kit.harness.batch_record import BatchRecord
from ariadne_kit.harness.outcomes import Outcome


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


def went_as_scripted(batch: BatchRecord) -> bool:
    happened = {task.id: tuple(a.outcome for a in task.attempts) for task in batch.tasks}
    return happened == {task: scene.outcomes for task, scene in STORY.items()}
