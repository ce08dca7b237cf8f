"""The verdicts on time, tokens and cost. Failed trials count, because they cost money too.

A difference is the logarithm of one task's mean under the candidate over that under the baseline.
"""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from ariadne_kit.documents import Record

from . import paired
from .arms import Pair, Rules
from .estimates import ALPHA, Interval
from .looks import Looks, known, running_means, tables

# For each, how to say that it is lower, higher, and several times as high.
RESOURCES = {
    "cost": ("costs {} less", "costs {} more", "costs {} as much"),
    "tokens": ("uses {} fewer tokens", "uses {} more tokens", "uses {} as many tokens"),
    "time": ("takes {} less time", "takes {} more time", "takes {} as long"),
}


class Ratio(Record, frozen=True, kw_only=True):
    """What a candidate takes of time, tokens or money, as a multiple of the baseline's."""

    ratio: float | None
    """The geometric mean of the tasks' ratios. None if the baseline takes nothing at all."""
    interval: Interval | None
    """An approximate interval, which plays no part in the verdict."""
    verdict: Literal["lower", "higher", "inconclusive"]
    p_value: float
    """Adjusted by Holm's method."""
    tasks: int
    unknown: int = 0
    """The tasks that are left out of the ratio, because some trial's figure is unknown."""
    total_differs: bool = False
    """Whether the sum over its tasks, which the dearest decide, leans the other way."""

    def in_words(self, resource: str) -> str:
        """Such as `costs 40% less` or `takes 2.5 times as long`."""
        if not self.total_differs:
            return self._size(resource)
        less = "fewer" if resource == "tokens" else "less"
        other_way = "more" if self.verdict == "lower" else less
        return f"{self._size(resource)} on a typical task but {other_way} in all"

    def _size(self, resource: str) -> str:
        lower, higher, multiple = RESOURCES[resource]
        if self.ratio is None:
            return higher.replace("{} ", "")
        if self.ratio >= 1.995:
            return multiple.format(f"{self.ratio:,.{1 if self.ratio < 10 else 0}f} times")
        percent = round(abs(self.ratio - 1) * 100)
        size = "under 1%" if not percent else f"{percent}%"
        return (lower if self.ratio < 1 else higher).format(
            "over 99%" if 0 < self.ratio < 0.005 else size
        )


def compare_resources(pairs: Sequence[Pair], rules: Rules) -> list[dict[str, Ratio | None]]:
    """For each pair, each of `RESOURCES`. All that are known are corrected as one family."""
    found = [{name: _ratio(pair, name, rules) for name in RESOURCES} for pair in pairs]
    measured = [(each, name, ratio) for each in found for name, ratio in each.items() if ratio]
    adjusted = paired.holm([ratio.p_value for _, _, ratio in measured])
    for (each, name, ratio), p_value in zip(measured, adjusted, strict=True):
        verdict = ratio.verdict if p_value < ALPHA else "inconclusive"
        each[name] = replace(ratio, p_value=p_value, verdict=verdict)
    return found


def _ratio(pair: Pair, name: str, rules: Rules) -> Ratio | None:
    """Before the correction, so its verdict only says which way it leans."""
    sides = tables(pair, name)
    if any(all(map(math.isinf, chain(*side))) for side in sides):
        return None
    old, new = map(running_means, sides)
    spent = [1.0]
    if planned := rules.planned_rounds:
        # Half at the first look, because another question decides when the benchmark stops.
        spent = [(1 + look / planned) / 2 for look in range(1, len(old) + 1)]
    else:
        old, new = old[-1:], new[-1:]
    differences = list(map(_log_ratios, old, new))
    if not (last := known(differences[-1])):
        return None
    centre = fmean(last)
    leaning: Literal["lower", "higher"] = "lower" if centre < 0 else "higher"
    # A figure is often unknown because the trial timed out, and those are the dearest. So such a
    # task counts against the side that looks cheaper, as heavily as any other task counts.
    penalty = math.copysign(max(map(abs, last)), -centre)
    against = [
        [penalty if math.isinf(mean) else each for mean, each in zip(means, row, strict=True)]
        for means, row in zip(new if centre < 0 else old, differences, strict=True)
    ]
    holds = sum(known(against[-1])) * centre > 0
    finals = list(zip(old[-1], new[-1], strict=True))
    rise = sum(after - before for before, after in finals if math.isfinite(before + after))
    ratio = Ratio(
        ratio=math.exp(centre),
        interval=_interval(last),
        verdict=leaning,
        p_value=Looks(against, spent).p_value if holds else 1.0,
        tasks=len(last),
        unknown=sum(math.inf in final for final in finals),
        total_differs=rise * centre < 0,
    )
    old_is_free, new_is_free = (not any(known(side[-1])) for side in (old, new))
    if old_is_free != new_is_free:
        return replace(ratio, ratio=0.0 if new_is_free else None, interval=None)
    return ratio


def _log_ratios(old: Sequence[float], new: Sequence[float]) -> list[float]:
    """NaN where a side is unknown. Against a mean of 0, as large as the largest of the others."""

    def log_ratio(before: float, after: float) -> float:
        if not math.isfinite(before + after):
            return math.nan
        if before and after:
            return round(math.log(after) - math.log(before), 9)
        return 0.0 if before == after else math.copysign(math.inf, after - before)

    logs = list(map(log_ratio, old, new))
    largest = max([math.log(2), *map(abs, filter(math.isfinite, logs))])
    return [math.copysign(largest, each) if math.isinf(each) else each for each in logs]


def _interval(differences: Sequence[float]) -> tuple[float, float] | None:
    """The approximate t interval. None if all tasks agree, where it would shrink to a point."""
    if max(differences) - min(differences) < 1e-8:
        return None
    low, high = paired.t_interval(differences)
    return math.exp(low), math.exp(high)
