"""The sign-flip test for data that are looked at after every round.

Every look uses the same sign assignments. By each look, a planned share of the level is spent on
the most extreme assignments that have not crossed yet, and the test rejects once the real data are
among them. Its level then holds whenever the benchmark stops, and for whatever reason.

The assignments are a subgroup of all of them, which keeps the level exact without a random draw
(Koning and Hemerik, 2024). Up to 13 tasks, the subgroup is all of them.

This is plain Python, because importing NumPy would cost a benchmark more than all the sums do.
"""

import math
import random
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import cycle, filterfalse, islice
from operator import add, sub

from .arms import Pair, Rules, Scored

Table = list[list[float]]
"""A row for each round, and in it a figure for each task. NaN is no figure."""

_BITS = 12
_ASSIGNMENTS = 1 << _BITS
# Sums that are closer than this are equal but for rounding.
_TIE = 1e-9


class _Look:
    """The sum of the tasks' differences under every assignment. The first one flips nothing."""

    def __init__(self, differences: Iterable[float]) -> None:
        # Assignment n flips each task whose code shares an odd number of bits with n. So the sums
        # are the Walsh-Hadamard transform of the differences placed at their codes.
        sums = [0.0] * _ASSIGNMENTS
        for code, difference in zip(cycle(_codes()), differences):
            sums[code] += difference
        for _ in range(_BITS):
            even, odd = sums[::2], sums[1::2]
            sums = [*map(add, even, odd), *map(sub, even, odd)]
        self.real_sum = sums[0]
        self.sizes = array("d", [*map(abs, sums)])
        as_large = self.sizes[0] - _TIE
        self.rank = len([size for size in self.sizes if size >= as_large])

    @cached_property
    def largest_first(self) -> Sequence[int]:
        return array("H", sorted(range(_ASSIGNMENTS), key=self.sizes.__getitem__, reverse=True))


_look = lru_cache(1024)(_Look)  # After each round, all the earlier looks are needed again.


class Looks:
    def __init__(self, differences: Table, spent: Sequence[float]) -> None:
        """Each row of `differences` covers all rounds up to its own.

        `spent` is the share of the level that may be used by each of those looks.
        """
        self._spent = spent
        self._looks = [_look(tuple(0 if math.isnan(d) else d for d in row)) for row in differences]

    def rejects(self, level: float) -> bool:
        """Whether the real data have crossed, on the side where they are now."""
        allowed = [int(level * share * _ASSIGNMENTS) for share in self._spent]
        looks = list(zip(self._looks, allowed, strict=True))
        if all(look.rank > most for look, most in looks):
            return False
        crossed: set[int] = set()
        for look, most in looks:
            if most == len(crossed):
                continue
            waiting = filterfalse(crossed.__contains__, look.largest_first)
            *crossing, first_to_stay = islice(waiting, most - len(crossed) + 1)
            while crossing and look.sizes[crossing[-1]] <= look.sizes[first_to_stay] + _TIE:
                crossing.pop()
            crossed.update(crossing)
            if 0 in crossed:
                return look.real_sum * self._looks[-1].real_sum > 0
        return False

    @property
    def p_value(self) -> float:
        """The lowest level at which it rejects, and never less than one look at the end gives."""
        levels, least = range(_ASSIGNMENTS), self._looks[-1].rank
        found = bisect_left(levels, True, least, key=lambda n: self.rejects(n / _ASSIGNMENTS))
        return found / _ASSIGNMENTS


def looks_at_passes(pair: Pair, rules: Rules) -> Looks:
    """Each round may spend an equal share of the level."""
    assert rules.planned_rounds
    differences = gaps(*map(running_means, tables(pair, "passed")))
    spent = [look / rules.planned_rounds for look in range(1, len(differences) + 1)]
    return Looks(differences, spent)


def tables(pair: Pair, figure: str) -> list[Table]:
    """One field of `Scored` for each side, on the tasks that both have.

    An unscored trial is NaN, and a figure that is unknown is infinite.
    """

    def value(trial: Scored | None) -> float:
        found = getattr(trial, figure) if trial else math.nan
        return math.inf if found is None else found

    shared = [task for task in pair[0].rounds if task in pair[1].rounds]
    by_task = ([arm.rounds[task] for task in shared] for arm in pair)
    return [[[*map(value, row)] for row in zip(*side, strict=True)] for side in by_task]


def gaps(old: Table, new: Table) -> Table:
    return [[*map(sub, after, before)] for before, after in zip(old, new, strict=True)]


def known(figures: Iterable[float]) -> list[float]:
    return list(filterfalse(math.isnan, figures))


def running_means(figures: Table) -> Table:
    """For each round and task, the mean of its figures so far."""
    means: Table = [[] for _ in figures]
    for of_task in zip(*figures, strict=True):
        total, count = 0.0, 0
        for row, figure in zip(means, of_task, strict=True):
            if not math.isnan(figure):
                total, count = total + figure, count + 1
            row.append(total / count if count else math.nan)
    return means


@cache
def _codes() -> list[int]:
    """One task may keep its sign, because only the size of a sum counts."""
    first = [0, *(1 << bit for bit in range(_BITS))]
    rest = [code for code in range(_ASSIGNMENTS) if code not in first]
    return first + random.Random(0).sample(rest, len(rest))
