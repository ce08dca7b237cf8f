"""The verdicts on time, tokens and cost. Failed trials count, because they cost money too.

A difference is the logarithm of one task's mean under the candidate over that under the baseline.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from . import paired
from .arms import Pair, Rules
from .estimates import ALPHA
from .looks import Looks, Table, running_means, tables
from .ratios import RESOURCES, Ratio


def compare_resources(pairs: Sequence[Pair], rules: Rules) -> list[dict[str, Ratio | None]]:
    """For each pair, each of `RESOURCES`. All that are known are corrected as one family."""
    found = [{name: _ratio(pair, name, rules) for name in RESOURCES} for pair in pairs]
    known = [(each, name, ratio) for each in found for name, ratio in each.items() if ratio]
    adjusted = paired.holm([ratio.p_value for _, _, ratio in known])
    for (each, name, ratio), p_value in zip(known, adjusted, strict=True):
        verdict = ratio.verdict if p_value < ALPHA else "inconclusive"
        each[name] = replace(ratio, p_value=p_value, verdict=verdict)
    return found


def _ratio(pair: Pair, name: str, rules: Rules) -> Ratio | None:
    """Before the correction, so its verdict only says which way it leans."""
    old, new = tables(pair, name)
    if not old.size or np.isinf(old).all() or np.isinf(new).all():
        return None
    old, new = running_means(old), running_means(new)
    spent = [1.0]
    if planned := rules.planned_rounds:
        # Half at the first look, because another question decides when the benchmark stops.
        spent = [(1 + look / planned) / 2 for look in range(1, old.shape[1] + 1)]
    else:
        old, new = old[:, -1:], new[:, -1:]
    differences = _log_ratios(old, new)
    known = ~np.isnan(differences[:, -1])
    last = differences[known, -1]
    if not last.size:
        return None
    centre = float(last.mean())
    leaning: Literal["lower", "higher"] = "lower" if centre < 0 else "higher"
    # A figure is often unknown because the trial timed out, and those are the dearest. So such a
    # task counts against the side that looks cheaper, as heavily as any other task counts.
    hidden = np.isinf(new if centre < 0 else old)
    against = np.where(hidden, -np.sign(centre) * np.abs(last).max(), differences)
    holds = np.nansum(against[:, -1]) * centre > 0
    ratio = Ratio(
        ratio=math.exp(centre),
        interval=_interval(last),
        verdict=leaning,
        p_value=Looks(against, spent).p_value if holds else 1.0,
        tasks=last.size,
        unknown=int((np.isinf(old) | np.isinf(new))[:, -1].sum()),
        total_differs=bool((new[known, -1].sum() - old[known, -1].sum()) * centre < 0),
    )
    old_is_free, new_is_free = (not np.nan_to_num(side[:, -1]).any() for side in (old, new))
    if old_is_free != new_is_free:
        return replace(ratio, ratio=0.0 if new_is_free else None, interval=None)
    return ratio


def _log_ratios(old: Table, new: Table) -> Table:
    """NaN where a side is unknown. Against a mean of 0, as large as the largest of the others."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where(old == new, 0.0, np.log(new) - np.log(old)).round(9)
    logs[np.isinf(old) | np.isinf(new)] = np.nan
    largest = np.where(np.isfinite(logs), np.abs(logs), 0).max(axis=0, initial=math.log(2))
    bounded: Table = np.clip(logs, -largest, largest)
    return bounded


def _interval(differences: Table) -> tuple[float, float] | None:
    """The approximate t interval. None if all tasks agree, where it would shrink to a point."""
    if np.ptp(differences) < 1e-8:
        return None
    low, high = paired.t_interval(differences.tolist())
    return math.exp(low), math.exp(high)
