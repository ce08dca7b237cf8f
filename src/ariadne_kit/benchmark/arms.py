"""One side of a comparison, and the rules that were chosen for it before the trials ran."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from .estimates import Tally


class Rules(NamedTuple):
    margin: float | None = None
    """How much worse a candidate may be, as a rate from 0 to 1."""
    planned_rounds: int | None = None
    """Given only if the benchmark may stop before that many."""
    gates_on_regression: bool = False


class Scored(NamedTuple):
    """What one scored trial showed. None is a figure that is unknown."""

    passed: bool
    failed_on_commands: bool = False
    time: float | None = None
    tokens: float | None = None
    cost: float | None = None


class Arm(Struct, frozen=True, dict=True):
    name: str
    rounds: Mapping[str, Sequence[Scored | None]]
    """Each task's trials in their order. None is one that is unscored."""
    commands_seen: bool = False

    @cached_property
    def tasks(self) -> dict[str, Tally]:
        return {task: Tally.of(t and t.passed for t in own) for task, own in self.rounds.items()}

    def by_checks_alone(self) -> "Arm":
        """As it would be if no command were forbidden."""
        if not self.commands_seen:
            return self
        return self._with(lambda t: t and t._replace(passed=t.passed or t.failed_on_commands))

    def assuming(self, *, passed: bool) -> "Arm":
        """As it would be if all its unscored trials had passed, or all had failed."""
        return self._with(lambda trial: trial or Scored(passed))

    def _with(self, change: Callable[[Scored | None], Scored | None]) -> "Arm":
        return Arm(self.name, {task: list(map(change, own)) for task, own in self.rounds.items()})


Pair = tuple[Arm, Arm]
"""A baseline and a candidate."""


def on_equal_terms(baseline: Arm, candidate: Arm) -> Pair:
    """The two sides, with forbidden commands ignored unless both agents report their commands.

    Otherwise the agent that reports them would be penalised for what the other may do unseen.
    """
    if baseline.commands_seen and candidate.commands_seen:
        return baseline, candidate
    return baseline.by_checks_alone(), candidate.by_checks_alone()
