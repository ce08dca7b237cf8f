"""Finds every root of one equation in one unknown by splitting its domain.

A range is done with when its bounds miss zero, or when the tree is monotonic on it. If that
settles the whole domain, the list of roots is proved complete. Whatever is left is sampled with
160 bits, and the list is then only what was found.
"""

import math
import sys
from collections import deque
from fractions import Fraction
from itertools import pairwise

from .. import _numbers as numbers
from .._clock import Clock
from .._evaluate import evaluate
from .._numbers import Real, Undefined
from .._operators import PIECEWISE, derivative
from .._residual import STRICT, holds, sign
from .._tree import Node, walk
from .._variables import Domain
from . import intervals
from .intervals import Enclosure, Interval
from .problem import FREE, MAX_ROOTS, Extent, Roots

_MAX_SPLITS = 1_000
_SAMPLES = 600
_MAX_TURNS = 40
_STRIDE = 8
_LARGEST = sys.float_info.max


def isolate(f: Node, name: str, domain: Domain, clock: Clock) -> Roots:
    """The candidates for a folded tree."""
    search = _Isolation(f, name, domain, clock)
    if search.is_identity():
        return FREE
    unsettled = search.split()
    search.sample(unsettled)
    if unsettled and not search.flat:
        search.look_beside_roots()
    search.look_beyond_bounds()
    extent = Extent.FOUND if unsettled or search.doubtful else Extent.ALL
    if search.flat:
        extent = Extent.SAMPLES
    elif len(search.roots) >= MAX_ROOTS:
        extent = Extent.FIRST
    return Roots([{name: root} for root in search.roots], "isolation", extent)


def _middle(low: float, high: float) -> float:
    """A point to split at, which reaches ordinary magnitudes long before extreme ones."""
    if low < 0 < high:
        return 0.0
    if high <= 0:
        return -_middle(-high, -low)
    if high <= 4 * low:
        return low / 2 + high / 2
    if low < 1 < high:
        return 1.0
    geometric = math.sqrt(low) * math.sqrt(high)
    if low >= 1:
        return min(geometric, 4 * low * low)
    return max(geometric, high * high / 4) or min(high / 2, 1e-300)


def _spread(low: float, high: float, depth: int) -> list[float]:
    points = [low, high]
    for _ in range(depth):
        points = sorted({*points, *(_middle(a, b) for a, b in pairwise(points))})
    return points


def _misses_zero(bounds: Interval | None) -> bool:
    return bounds is None or bounds[0] > 0 or bounds[1] < 0


def _polished(f: Node, slope: Node, name: str, root: float) -> Real:
    """A root that is right to a float's last place, exact if it is a short fraction, else wide."""
    for short in (numbers.decimal(float(f"{root:.12g}")), Fraction(root).limit_denominator(1000)):
        try:
            value = evaluate(f, {name: short}) if numbers.close(short, root, 1e-14) else 1.0
        except Undefined:
            continue
        if not value:
            return numbers.tidy(short) if numbers.is_exact(value) else numbers.wide(short)
    point = numbers.wide(root)
    try:
        for _ in range(2):
            step = numbers.divide(evaluate(f, {name: point}), evaluate(slope, {name: point}))
            if abs(numbers.wide(step)) > 1e-12 * abs(root):
                break
            point -= numbers.wide(step)
    except Undefined:
        pass
    return point


class _Isolation:
    def __init__(self, f: Node, name: str, domain: Domain, clock: Clock) -> None:
        self._f, self._name, self._domain, self._clock = f, name, domain, clock
        self._slope = derivative(f, name)
        self._values, self._slopes = Enclosure(f), Enclosure(self._slope)
        self._turns = 0
        self._blind = 0
        """How many points in a row have had a slope whose sign could not be told."""
        self._slope_signs: dict[float, int | None] = {}
        self.roots: list[Real] = []
        self.flat = False
        self.doubtful = False

    def is_identity(self) -> bool:
        if any(node.op in PIECEWISE for node in walk(self._f)):
            return False
        # The far ones tell `sqrt((x - 200)**2) + x = 200` from an identity.
        probes = (0.137, 0.618, 1.713, 7.31, 113.7, -0.731, -3.17, 6.18e19, -6.18e19)
        zeros = 0
        for value in map(self._value, probes):
            if value:
                return False
            zeros += value is not None
        return zeros > 1

    def _value(self, x: float) -> Real | None:
        try:
            return evaluate(self._f, {self._name: numbers.decimal(x)})
        except Undefined:
            return None

    def split(self) -> list[Interval]:
        """Settles what it can, and returns the ranges that are left."""
        low, high = self._domain.span
        queue, left = deque([(max(low, -_LARGEST), min(high, _LARGEST))]), []
        for _ in range(_MAX_SPLITS):
            if not queue or len(self.roots) >= MAX_ROOTS:
                break
            self._clock.check()
            low, high = queue.popleft()
            if self._settle(low, high):
                continue
            middle = _middle(low, high)
            narrow = high - low <= 1e-9 * abs(middle) or not low < middle < high
            if narrow or all(map(self._is_murky, (middle, low, high))):
                left.append((low, high))
            else:
                queue += [(low, middle), (middle, high)]
        return [*left, *queue]

    def _settle(self, low: float, high: float) -> bool:
        if self._domain.integer and high - low <= 4:
            for whole in range(math.ceil(low), math.floor(high) + 1):
                if holds(self._f, {self._name: whole}, STRICT):
                    self._keep(whole)
            return True
        if _misses_zero(self._values.over(low, high)):
            return True
        if not self._values.smooth:
            return self._values.avoids_zero_beside_poles(low, high)
        slopes = self._slopes.over(low, high)
        if slopes is None:
            return False
        if _misses_zero(slopes):
            return self._settle_monotonic(low, high)
        middle = _middle(low, high)
        at_middle = self._values.over(middle, middle)
        rise = intervals.multiply(slopes, intervals.add((low, high), (-middle, -middle)))
        return at_middle is not None and _misses_zero(intervals.add(at_middle, rise))

    def _settle_monotonic(self, low: float, high: float) -> bool:
        at_low, at_high = self._sign_or_crossing(low), self._sign_or_crossing(high)
        if at_low is None or at_high is None:
            return False
        if at_low and at_high:
            if at_low != at_high:
                self._close_in(low, high, at_low)
        else:
            self._keep(self._polish(high if at_low else low))
        return True

    def _sign_or_crossing(self, x: float) -> int | None:
        """Zero also where `x` is too near a root to tell, but lies between opposite signs."""
        here = self._sign(self._f, x)
        if here is None:
            step = abs(x) * 1e-14 or 1e-30
            beside = {
                self._sign(self._f, near)
                for near in (max(x - step, -_LARGEST), min(x + step, _LARGEST))
            }
            return 0 if beside == {-1, 1} else None
        return here

    def _is_murky(self, x: float) -> bool:
        """Whether floats cannot tell the tree from zero here, so that splitting gains nothing."""
        return not self._domain.integer and not _misses_zero(self._values.over(x, x))

    def _sign(self, tree: Node, x: float) -> int | None:
        """None where the tree is undefined, or too near zero to tell."""
        enclosure = self._values if tree is self._f else self._slopes
        bounds = enclosure.over(x, x)
        if bounds is None:
            return None
        if enclosure.smooth and _misses_zero(bounds):
            return 1 if bounds[0] > 0 else -1
        try:
            return sign(tree, {self._name: Fraction(x)})
        except Undefined:
            return None

    def _bisect(self, tree: Node, low: float, high: float, at_low: int) -> float:
        """A point where the sign stops being `at_low`."""
        while low < (middle := _middle(low, high)) < high:
            here = self._sign(tree, middle)
            if not here:
                return middle
            low, high = (middle, high) if here == at_low else (low, middle)
        return low if abs(low) < abs(high) else high

    def _close_in(self, low: float, high: float, at_low: int) -> None:
        self._clock.check()
        x = self._bisect(self._f, low, high, at_low)
        # A sign also changes across a pole or a step.
        if holds(self._f, {self._name: x}, 1e-9):
            self._keep(self._polish(x))
        else:
            self.doubtful = self.doubtful or self._values.smooth

    def _polish(self, x: float) -> Real:
        return _polished(self._f, self._slope, self._name, x)

    def _keep(self, root: Real) -> None:
        if len(self.roots) < MAX_ROOTS and not any(
            numbers.close(root, r, 1e-12) for r in self.roots
        ):
            self.roots.append(root)

    def sample(self, ranges: list[Interval]) -> None:
        depth = max(1, min(6, int(math.log2(_SAMPLES / (len(ranges) or 1)))))
        runs: list[list[float]] = []
        for low, high in sorted(ranges):
            points = _spread(low, high, depth)
            if runs and runs[-1][-1] == low:
                runs[-1] += points[1:]
            else:
                runs.append(points)
        for run in sorted(runs, key=lambda run: min(abs(math.log(abs(x) or 1)) for x in run)):
            if len(self.roots) < MAX_ROOTS:
                self._sample_run(run)

    def look_beyond_bounds(self) -> None:
        """The rounding of an input can put a root that lies on a bound just outside it."""
        for bound, side in ((self._domain.low, -1), (self._domain.high, 1)):
            if bound is None or self._domain.integer or abs(float(bound)) > 1e300:
                continue
            near = (abs(float(root) - float(bound)) <= 1e-14 for root in self.roots)
            if any(near) or not holds(self._f, {self._name: bound}, 1e-12):
                continue
            beyond = float(bound) + side * (1e-12 * abs(float(bound)) or 1e-14)
            if {self._sign(self._f, x) for x in (beyond, 2 * float(bound) - beyond)} == {-1, 1}:
                self._keep(bound)

    def look_beside_roots(self) -> None:
        """On a stretch that is zero only to within rounding, as of `asin(sin(x)) - x`, no sign
        can be told, and sampling finds just one point."""
        for root in map(float, self.roots[:8]):
            for step in (-0.01 * (abs(root) or 1), 0.01 * (abs(root) or 1)):
                near = [numbers.decimal(float(f"{root + k * step:.6g}")) for k in (1, 2)]
                if all(x in self._domain and self._value(float(x)) == 0 for x in near):
                    self.flat = True
                    for x in near:
                        self._keep(x)

    def _sample_run(self, points: list[float]) -> None:
        signs = []
        for x in points:
            self._clock.check()
            level = self._is_level_at_zero(x)
            self.flat = self.flat or level
            signs.append((x, 0 if level else self._sign(self._f, x)))
        zeros = [x for x, here in signs if here == 0]
        for x in sorted(zeros, key=lambda x: (len(repr(x)), abs(x)))[:8]:
            self._keep(numbers.decimal(x))
        if zeros and not numbers.close(zeros[0], zeros[-1], 1e-9):
            self.flat = self.flat or any(a == b == 0 for (_, a), (_, b) in pairwise(signs))
        certain = [(x, here) for x, here in signs if here is not None]
        for (low, at_low), (high, at_high) in pairwise(certain):
            if at_low and at_high and len(self.roots) < MAX_ROOTS:
                if at_low != at_high:
                    self._close_in(low, high, at_low)
                else:
                    self._look_at_turn(low, high, at_low)
        if not zeros:
            self._try_edges(signs)

    def _is_level_at_zero(self, x: float) -> bool:
        """Whether `x` is on a flat stretch, as of `floor`, that is zero but for rounding."""
        if not 1e-9 < abs(x) < 1e15 or _misses_zero(self._slopes.over(x, x)):
            return False
        for near in (x, x * (1 + 1e-11)):
            point = {self._name: Fraction(near)}
            try:
                slope = evaluate(self._slope, point) if holds(self._f, point, STRICT) else 1
            except Undefined:
                return False
            if slope or not numbers.is_exact(slope):
                return False
        return True

    def _look_at_turn(self, low: float, high: float, side: int) -> None:
        """Between two points on one side of zero, the tree may touch it or cross it twice."""
        if self._turns >= _MAX_TURNS:
            return
        if self._slope_sign(low) != -side or self._slope_sign(high) != side:
            return
        self._turns += 1
        turn = self._bisect(self._slope, low, high, -side)
        if self._sign(self._f, turn) == -side:
            self._close_in(low, turn, side)
            self._close_in(turn, high, -side)
        else:
            self._try_touch(turn)

    def _slope_sign(self, x: float) -> int | None:
        """Where floats overflow, or even 160 bits have cancelled at point after point, the slope
        is costly and the tree has long since levelled off."""
        if x not in self._slope_signs:
            bounds = self._slopes.over(x, x)
            overflowed = bounds is not None and math.isinf(bounds[1] - bounds[0])
            resting = self._blind > _STRIDE and self._blind % _STRIDE
            lost = (overflowed or resting) and not _misses_zero(bounds)
            self._slope_signs[x] = None if lost else self._sign(self._slope, x)
            self._blind = self._blind + 1 if self._slope_signs[x] is None else 0
        return self._slope_signs[x]

    def _try_edges(self, signs: list[tuple[float, int | None]]) -> None:
        """A root can lie where the tree stops being defined, or on a bound, with no sign change."""
        for (low, at_low), (high, at_high) in pairwise(signs):
            if (at_low is None) != (at_high is None) and high - low <= 1e-9 * abs(low):
                inside, outside = (low, high) if at_high is None else (high, low)
                if self._value(outside) is not None:
                    continue
                while (middle := inside / 2 + outside / 2) not in (inside, outside):
                    defined = self._sign(self._f, middle) is not None
                    inside, outside = (middle, outside) if defined else (inside, middle)
                self._try_touch(inside)
        for x, here in signs:
            if here is None and (not x or x in self._domain.span) and self._value(x) == 0:
                self._keep(self._polish(x))

    def _try_touch(self, x: float) -> None:
        # Near zero a tree can fade into its rounding without a root: only zero itself counts.
        x = x if abs(x) > 1e-20 else 0.0
        if holds(self._f, {self._name: x}, STRICT):
            self._keep(self._polish(x))
