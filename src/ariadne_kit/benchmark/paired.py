"""Two agents on the same tasks: whether they differ, and how many tasks it takes to tell.

A difference is one task's pass rate under the candidate minus that under the baseline.
"""

import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

from .estimates import ALPHA, Interval, t_quantile

POWER = 0.8

# Only many tasks with many different numbers of scored trials reach this many distinct sums.
_MOST_SUMS = 40_000
# The most steps of counting, which take a fraction of a second. Only thousands of tasks that
# differ reach it.
_MOST_WORK = 2_000_000
_SAMPLES = 50_000
# Past this, Student's t is as good as normal.
_MANY_TASKS = 1000


class PValue(NamedTuple):
    value: float
    exact: bool = True


def sign_flip(differences: Sequence[Fraction]) -> PValue:
    """The share of all ways to flip the signs whose sum is at least as far from 0 as this one.

    Counted exactly, in two halves that meet. Where even those are too large, a seeded sample of
    the flips gives a p-value that is still valid (Phipson and Smyth, 2010).
    """
    scale = math.lcm(*(difference.denominator for difference in differences))
    # Simple fractions first: their sums coincide, which keeps a half small.
    steps = [
        d.numerator * scale // d.denominator
        for d in sorted(differences, key=lambda d: d.denominator)
        if d
    ]
    observed = abs(sum(steps))
    if not observed:
        return PValue(1.0)
    first, rest = _signed_sums(steps)
    second, rest = _signed_sums(rest)
    if rest:
        return PValue(_sampled(steps, observed), exact=False)
    sums = sorted(second)
    at_least = [*accumulate((second[total] for total in reversed(sums)), initial=0)][::-1]
    upper = sum(n * at_least[bisect_left(sums, observed - total)] for total, n in first.items())
    return PValue(2 * upper / (1 << len(steps)))


def _signed_sums(steps: list[int]) -> tuple[dict[int, int], list[int]]:
    """How often each sum arises from as many of the steps as fit, and the steps left over."""
    sums, work = {0: 1}, 0
    for used, step in enumerate(steps):
        work += len(sums)
        if len(sums) > _MOST_SUMS or work > _MOST_WORK:
            return sums, steps[used:]
        grown = {total + step: ways for total, ways in sums.items()}
        for total, ways in sums.items():
            grown[total - step] = grown.get(total - step, 0) + ways
        sums = grown
    return sums, []


def _sampled(steps: list[int], observed: int) -> float:
    """Estimate the sign-flip p-value from random flips.

    Steps of equal size are flipped in one draw, with one random bit for each.
    """
    coins, equal = random.Random(0).getrandbits, Counter(map(abs, steps)).items()
    sums = (
        sum(step * (2 * coins(count).bit_count() - count) for step, count in equal)
        for _ in range(_SAMPLES)
    )
    return (sum(abs(total) >= observed for total in sums) + 1) / (_SAMPLES + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false winner among them stays at `ALPHA` (Holm, 1979)."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, (len(p_values) - rank) * p_values[index]))
    return adjusted


def difference_interval(differences: Sequence[Fraction]) -> Interval | None:
    """The approximate t interval. None if all tasks agree, where it would shrink to a point."""
    if len(set(differences)) < 2:
        return None
    low, high = t_interval(list(map(float, differences)))
    return max(low, -1.0), min(high, 1.0)


def t_interval(values: Sequence[float]) -> Interval:
    """For their mean. It needs two values."""
    centre, count = fmean(values), len(values)
    reach = t_quantile(1 - ALPHA / 2, count - 1) * stdev(values) / math.sqrt(count)
    return centre - reach, centre + reach


def spread(differences: Sequence[Fraction]) -> float:
    """Their standard deviation; 0 for fewer than two."""
    return stdev(map(float, differences)) if len(differences) > 1 else 0.0


def typical_spread(trials: int) -> float:
    """The spread to assume before any is seen: 0.3 at five trials.

    Agents truly differ by 0.2 from task to task, and chance adds what it does when pass rates
    follow Beta(0.5, 0.5), that is, when most tasks are either easy or hard.
    """
    return math.sqrt(0.2**2 + 0.25 / trials)


def fewest_tasks(comparisons: int = 1) -> int:
    """How many tasks must differ, all one way, before there can be a verdict: six for one pair."""
    return math.floor(math.log2(2 * comparisons / ALPHA)) + 1


def detectable_gap(tasks: int, deviation: float, comparisons: int = 1) -> float:
    """The smallest true difference that is found with a chance of `POWER`. Needs two tasks."""
    levels = (1 - ALPHA / (2 * comparisons), POWER)
    if tasks > _MANY_TASKS:
        quantiles = [NormalDist().inv_cdf(level) for level in levels]
    else:
        quantiles = [t_quantile(level, tasks - 1) for level in levels]
    return sum(quantiles) * deviation / math.sqrt(tasks)


def tasks_to_detect(gap: float, deviation: float, comparisons: int = 1) -> int:
    """The inverse of `detectable_gap`, and never fewer than can give a verdict."""
    many = _MANY_TASKS + 1
    if_normal = many * (detectable_gap(many, deviation, comparisons) / gap) ** 2
    tasks = max(math.ceil(if_normal), fewest_tasks(comparisons))
    while detectable_gap(tasks, deviation, comparisons) > gap:
        tasks += 1
    return tasks
