"""Pass rates and their intervals. The task is the unit of evidence, not the trial.

Trials of one task resemble each other, so pooling them gives an interval that is far too narrow.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist, mean
from typing import NamedTuple

ALPHA = 0.05
"""Every interval is a 95% one, and every test is at this level."""

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


class Tally(NamedTuple):
    """One agent's trials of one task."""

    passes: int
    scored: int
    unscored: int = 0

    @classmethod
    def of(cls, passes: Iterable[bool | None]) -> "Tally":
        """None stands for a trial that is unscored."""
        each = list(passes)
        return cls(each.count(True), len(each) - each.count(None), each.count(None))

    @property
    def rate(self) -> Fraction:
        return Fraction(self.passes, self.scored)

    def assuming(self, *, passed: bool) -> "Tally":
        """As it would be if all its unscored trials had passed, or all had failed."""
        return Tally(self.passes + self.unscored * passed, self.scored + self.unscored)


class Estimate(NamedTuple):
    value: float | None
    """None where there is nothing to estimate it from."""
    interval: Interval | None


def pass_rate(tallies: Sequence[Tally]) -> Estimate:
    """The mean of the tasks' rates, with Wilson's interval at their effective sample size.

    After Korn and Graubard (1998). The size is never below the number of tasks, nor above that of
    trials. A lone task gets Wilson's interval on its trials, which speaks of that task alone.
    """
    scored = [tally for tally in tallies if tally.scored]
    if not scored:
        return Estimate(None, None)
    # In whole parts, so that a mean of exactly 0.6 meets a minimum of 0.6.
    whole = math.lcm(*(tally.scored for tally in scored))
    parts = [tally.passes * whole // tally.scored for tally in scored]
    total, tasks, trials = sum(parts), len(scored), sum(tally.scored for tally in scored)
    rate = total / (whole * tasks)
    if tasks == 1:
        return Estimate(rate, wilson(rate, trials))
    scatter = tasks * sum(part * part for part in parts) - total * total
    squared_error = scatter / ((whole * tasks) ** 2 * (tasks - 1))
    size = rate * (1 - rate) / squared_error if scatter else tasks
    return Estimate(rate, across_tasks(rate, min(max(size, tasks), trials), tasks))


def pass_hat_k(tallies: Sequence[Tally], k: int) -> Estimate:
    """The chance that all of `k` trials pass, over the tasks with at least `k` scored ones.

    The unbiased estimator of Yao et al. (2024), which the rate raised to `k` is not.
    """
    if k == 1:
        return pass_rate(tallies)
    chances = [Fraction(math.comb(c, k), math.comb(n, k)) for c, n, _ in tallies if n >= k]
    if not chances:
        return Estimate(None, None)
    value = float(mean(chances))
    if len(chances) > 1:
        return Estimate(value, across_tasks(value, len(chances), len(chances)))
    if len(scored := [tally for tally in tallies if tally.scored]) > 1:
        return Estimate(value, None)
    low, high = wilson(float(scored[0].rate), scored[0].scored)
    return Estimate(value, (min(low**k, value), high**k))


def pass_at_k(tallies: Sequence[Tally], k: int) -> Estimate:
    """The chance that at least one of `k` trials passes (Chen et al., 2021): not all fail."""
    if k == 1:
        return pass_rate(tallies)
    value, interval = pass_hat_k([Tally(n - c, n) for c, n, _ in tallies], k)
    return Estimate(
        None if value is None else 1 - value, interval and (1 - interval[1], 1 - interval[0])
    )


def across_tasks(rate: float, size: float, tasks: int) -> Interval:
    """Wilson's interval, widened because the spread between so few tasks is itself a guess."""
    return wilson(rate, size, t_quantile(1 - ALPHA / 2, tasks - 1))


def wilson(rate: float, size: float, quantile: float = _Z) -> Interval:
    pull = quantile**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    reach = quantile * math.sqrt(rate * (1 - rate) / size + pull / (4 * size)) / (1 + pull)
    return (0.0 if rate == 0 else centre - reach, 1.0 if rate == 1 else centre + reach)


@lru_cache(maxsize=4096)
def t_quantile(probability: float, degrees: int) -> float:
    """Of Student's t, for a probability over one half. Importing scipy for it takes a second."""
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        angle = (low + high) / 2
        if _central_mass(angle, degrees) < 2 * probability - 1:
            low = angle
        else:
            high = angle
    return math.sqrt(degrees) * math.tan((low + high) / 2)


def _central_mass(angle: float, degrees: int) -> float:
    """P(|t| < sqrt(degrees) tan(angle)), by Abramowitz and Stegun 26.7.3 and 26.7.4."""
    odd, cosine = degrees % 2, math.cos(angle)
    term, total = cosine**odd, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if odd else total
