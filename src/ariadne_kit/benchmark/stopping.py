"""Says after a round whether a benchmark may stop.

No rule here can make a verdict false more often: the tests allow a stop after any round. The rules
only decide how many trials are saved, and how often a true verdict is given up too soon.
"""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import NormalDist
from typing import NamedTuple

from . import paired
from .arms import Arm, Pair, Rules, on_equal_terms
from .comparison import compare_passes
from .estimates import ALPHA
from .looks import gaps, known, looks_at_passes, tables
from .margin import PairCounts, margin_p_value, margin_tests

# A verdict is out of reach if the remaining rounds would have to be this many standard deviations
# kinder to it than those so far. That happens about once in forty times.
_LUCK = 2.0
# A lead of fewer standard deviations than this is not worth putting to the test.
_CLEAR = 1.5


class _Lead(NamedTuple):
    """One side's lead in passes."""

    is_clear: bool
    """Whether it would be a verdict, but for other comparisons and unscored trials."""
    is_in_reach: bool
    """Whether the remaining rounds could yet make it one."""


def why_stop(given: Sequence[Pair], rules: Rules) -> str | None:
    """The end of a sentence, once every comparison is settled or out of reach."""
    pairs = [on_equal_terms(*pair) for pair in given]
    if rules.margin is None:
        leads = [_lead(pair, rules, len(pairs)) for pair in pairs]
        question, hopeful = "a verdict", [lead.is_in_reach for lead in leads]
        settled = _verdicts(pairs, leads, rules)
    else:
        question, hopeful = "'no worse'", [_margin_in_reach(pair, rules) for pair in pairs]
        settled = [test.shown for test in margin_tests(pairs, rules)]
    if any(hope and not done for hope, done in zip(hopeful, settled, strict=True)):
        return None
    if rules.gates_on_regression and rules.margin is not None:
        # That gate passes for want of a verdict, so stopping now could wave a regression through.
        is_behind = any(_passes(new) < _passes(old) for old, new in pairs)
        if is_behind and not why_stop(given, rules._replace(margin=None)):
            return None
    if all(settled):
        return "the answer was settled"
    unsettled = [new.name for (_, new), done in zip(pairs, settled, strict=True) if not done]
    if not any(settled):
        return f"{question} was out of reach"
    return f"{question} was out of reach for {', '.join(unsettled)}, and the rest was settled"


def _passes(arm: Arm) -> int:
    return sum(tally.passes for tally in arm.tasks.values())


def _verdicts(pairs: Sequence[Pair], leads: Sequence[_Lead], rules: Rules) -> list[bool]:
    if not any(lead.is_clear for lead in leads) or any(
        lead.is_in_reach and not lead.is_clear for lead in leads
    ):
        return [False] * len(pairs)  # The usual case, and far cheaper than the whole comparison.
    return [each.verdict != "inconclusive" for each in compare_passes(pairs, rules)]


def _lead(pair: Pair, rules: Rules, family: int) -> _Lead:
    """By the normal approximation to the sign-flip test."""
    tasks = [known(task) for task in zip(*gaps(*tables(pair, "passed")), strict=True)]
    done, planned = sum(map(len, tasks)), len(tasks) * (rules.planned_rounds or 0)
    if len(tasks) < paired.fewest_tasks(family) or not done:
        return _Lead(is_clear=False, is_in_reach=len(tasks) >= paired.fewest_tasks(family))
    lead, scatter = abs(sum(map(sum, tasks))), sum(sum(task) ** 2 for task in tasks)
    left, variance = planned - done, _variance(sum(map(abs, chain(*tasks))), done)
    at_best = lead * planned / done + left * _luck(variance, done, left)
    needed = NormalDist().inv_cdf(1 - ALPHA / 2) * math.sqrt(scatter + left * variance)
    return _Lead(
        is_clear=lead > _CLEAR * math.sqrt(scatter) and looks_at_passes(pair, rules).rejects(ALPHA),
        is_in_reach=at_best >= max(needed, paired.fewest_tasks()),
    )


def _margin_in_reach(pair: Pair, rules: Rules) -> bool:
    assert rules.margin is not None and rules.planned_rounds
    so_far = PairCounts.of(pair, unscored_wins=True)
    done, planned = sum(so_far), len(pair[0].rounds) * rules.planned_rounds
    left = planned - done
    wins, _, losses = so_far.scaled(left / done)
    gain = left * _luck(_variance(so_far.wins + so_far.losses, done), done, left)
    wins, losses = min(wins + max(gain - losses, 0), left), max(losses - gain, 0)
    wins, losses = so_far.wins + wins, so_far.losses + losses
    at_best = PairCounts(wins, planned - wins - losses, losses)
    return margin_p_value(at_best, rules.margin, planned) < ALPHA


def _variance(disagreements: float, pairs: float) -> float:
    """Of one pair's difference. Never 0, because ties so far do not rule out a difference."""
    return (disagreements + 1) / (pairs + 1)


def _luck(variance: float, done: float, left: float) -> float:
    """By how much the mean of the pairs that are left might exceed that of those that are done."""
    return _LUCK * math.sqrt(variance * (1 / done + 1 / left))
