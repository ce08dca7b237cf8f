"""The verdicts on time, tokens and cost. Failed trials count, because they cost money too.

A difference is the logarithm of one task's mean under the candidate over that under the baseline.
"""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from . import paired
from .arms import Pair, Rules
from .estimates import ALPHA
from .looks import Looks, known, running_means, tables
from .ratios import RESOURCES, Ratio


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
