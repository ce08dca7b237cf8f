"""Interval arithmetic on arrays: bounds on a tree over many boxes at once, forwards and backwards.

Every result is rounded outwards by more than its error, a library function being trusted to four
places. A lower bound is never +inf, an upper bound never -inf, and neither is NaN. The last axis of
an array runs over the boxes.
"""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from .._operators import ARGUMENT, OPERATORS, Operator
from .._tree import Node, holds_op
from .intervals import of_number

Bounds: TypeAlias = tuple[Any, Any]

EPSILON = 2.0**-52
TINY = 1e-300
"""More than any error of underflow."""
LARGEST = float(np.finfo(float).max)
_LIBRARY = 8 * EPSILON
_INF = np.inf
_MULTIPLIED_POWER = 16


def outward(low: Any, high: Any, error: Any = EPSILON) -> Bounds:
    low, high = np.minimum(low, LARGEST), np.maximum(high, -LARGEST)
    return low - abs(low) * error, high + abs(high) * error


def padded(low: Any, high: Any, error: Any = EPSILON) -> Bounds:
    """Rounded outwards after an operation that can underflow, or give NaN for "anything"."""
    low, high = outward(low, high, error)
    return np.fmax(low - TINY, -_INF), np.fmin(high + TINY, _INF)


def add(x: Bounds, y: Bounds) -> Bounds:
    return outward(x[0] + y[0], x[1] + y[1])


def negate(x: Bounds) -> Bounds:
    return -x[1], -x[0]


def multiply(x: Bounds, y: Bounds) -> Bounds:
    a, b, c, d = x[0] * y[0], x[0] * y[1], x[1] * y[0], x[1] * y[1]
    low, high = padded(np.fmin(np.fmin(a, b), np.fmin(c, d)), np.fmax(np.fmax(a, b), np.fmax(c, d)))
    return _not_below_zero(low, (x[0] >= 0) & (y[0] >= 0)), high


def _not_below_zero(low: Any, where: Any) -> Any:
    """Padding must not put a pole inside `1/(a*b)` for positive `a` and `b`."""
    lost = where & (low < 0)
    return np.where(lost, 0.0, low) if lost.any() else low


def reciprocal(x: Bounds) -> Bounds:
    low, high = padded(1 / x[1], 1 / x[0])
    zero = (x[0] <= 0) & (x[1] >= 0)
    if zero.any():
        low = np.where(zero & ((x[0] < 0) | (x[1] == 0)), -_INF, low)
        high = np.where(zero & ((x[1] > 0) | (x[0] == 0)), _INF, high)
    return _not_below_zero(low, (x[0] >= 0) & (x[1] > 0)), high


def absolute(x: Bounds) -> Bounds:
    return np.maximum(np.maximum(x[0], -x[1]), 0.0), np.maximum(-x[0], x[1])


def meet(x: Bounds, y: Bounds) -> Bounds:
    return np.fmax(x[0], y[0]), np.fmin(x[1], y[1])


def _choose(where: Any, x: Bounds, y: Bounds) -> Bounds:
    return np.where(where, x[0], y[0]), np.where(where, x[1], y[1])


def _is_whole(x: Bounds) -> Any:
    return (x[0] == x[1]) & (np.floor(x[0]) == x[0])


def _whole_power(x: Bounds, exponent: Any) -> Bounds:
    count = abs(exponent)
    even = count % 2 == 0
    ends = absolute(x) if even.all() else _choose(even, absolute(x), x) if even.any() else x
    if np.ndim(count) == 0 and 0 < count <= _MULTIPLIED_POWER:
        low, high = (reduce(np.multiply, [end] * int(count)) for end in ends)
        low, high = padded(low, high, count * EPSILON)
    else:
        low, high = padded(np.power(ends[0], count), np.power(ends[1], count), _LIBRARY)
    result = _not_below_zero(low, ends[0] >= 0), high
    return _choose(exponent < 0, reciprocal(result), result) if (exponent < 0).any() else result


def _positive_power(x: Bounds, y: Bounds) -> Bounds:
    corners = [np.power(abs(base), exponent) for base in x for exponent in y]
    low, high = padded(reduce(np.minimum, corners), reduce(np.maximum, corners), _LIBRARY)
    return np.maximum(low, 0.0), high


def _passes(x: Bounds, offset: float, period: float) -> Any:
    """Whether the range may hold `offset` plus a whole number of periods."""
    slack = 2e-15 * (np.maximum(-x[0], x[1]) + 4)
    return np.ceil((x[0] - slack - offset) / period) <= (x[1] + slack - offset) / period


class Enclosures:
    """Bounds on the parts of one tree, each worked out once, from those of its leaves."""

    def __init__(self, known: dict[Node, Bounds]) -> None:
        self.known = known
        self.rough: Any = False
        """Where a part so far may be undefined or discontinuous."""
        self.void: Any = False
        """Where a part so far is undefined throughout, or cannot take the value it must."""

    def of(self, node: Node) -> Bounds:
        if (bounds := self.known.get(node)) is None:
            if node.op == "const":
                low, high = of_number(node.value)
                bounds = np.float64(low), np.float64(high)
            else:
                operator = OPERATORS[node.op]
                rule: Callable[..., Bounds] = getattr(self, f"_{operator.form}")
                bounds = rule(operator, *map(self.of, node.args))
            self.known[node] = bounds
        return bounds

    def of_constant(self, node: Node) -> Bounds:
        """For a part without unknowns. Whole numbers stay points, as an exponent must."""
        if node.args and node not in self.known:
            args = [self.of_constant(arg) for arg in node.args]
            bounds = self.of(node)
            if node.op in ("+", "*"):
                combine = np.add if node.op == "+" else np.multiply
                sizes = reduce(combine, [abs(low) for low, _ in args])
                exact = reduce(np.logical_and, map(_is_whole, args)) & (sizes < 2**53)
                if node.op == "*":
                    exact = reduce(np.logical_or, [(a == 0) & (b == 0) for a, b in args], exact)
                value = reduce(combine, [low for low, _ in args])
                self.known[node] = _choose(exact & (value == value), (value, value), bounds)
        return self.of(node)

    def _sum(self, _: Operator, *terms: Bounds) -> Bounds:
        return reduce(add, terms)

    def _product(self, _: Operator, *factors: Bounds) -> Bounds:
        return reduce(multiply, factors)

    def _negation(self, _: Operator, x: Bounds) -> Bounds:
        return negate(x)

    def _constant(self, operator: Operator) -> Bounds:
        return outward(*[float(operator.exact())] * 2)

    def _reciprocal(self, _: Operator, x: Bounds) -> Bounds:
        self.rough = self.rough | ((x[0] <= 0) & (x[1] >= 0))
        return reciprocal(x)

    def _power(self, _: Operator, x: Bounds, y: Bounds) -> Bounds:
        whole = _is_whole(y)
        if (y[0] <= 0).any():
            self.rough = self.rough | ((x[0] <= 0) & (x[1] >= 0) & (y[0] <= 0) & (y[0] != y[1]))
            self.rough = self.rough | ((x[0] <= 0) & (x[1] >= 0) & (y[0] < 0))
        if whole.all():
            return _whole_power(x, y[0])
        self.rough = self.rough | (~whole & (x[0] < 0))
        bounds = _positive_power((np.maximum(x[0], 0.0), np.maximum(x[1], 0.0)), y)
        # A negative base has a value at each whole exponent.
        reaches_whole = np.ceil(y[0]) <= y[1]
        self.void = self.void | (~reaches_whole & (x[1] < 0))
        if (signed := reaches_whole & (x[0] < 0)).any():
            reach = _positive_power(absolute(x), y)[1]
            bounds = _choose(signed, (-reach, reach), bounds)
        return _choose(whole, _whole_power(x, y[0]), bounds) if whole.any() else bounds

    def _monotone(self, operator: Operator, x: Bounds) -> Bounds:
        function, (start, end) = operator.on_arrays, operator.domain
        if start > -_INF:
            self.rough = self.rough | (x[0] < start) | (x[1] > end)
            self.void = self.void | (x[1] < start) | (x[0] > end)
            # A logarithm goes on falling below the least float.
            edge = 0.0 if start > 0 and start < TINY else start
            x = np.clip(x[0], edge, end), np.clip(x[1], start, end)
        low, high = function(x[0]), function(x[1])
        low, high = padded(high, low, _LIBRARY) if operator.falls else padded(low, high, _LIBRARY)
        return np.maximum(low, operator.image[0]), np.minimum(high, operator.image[1])

    def _even(self, operator: Operator, x: Bounds) -> Bounds:
        return absolute(x) if operator.floats is abs else self._monotone(operator, absolute(x))

    def _wave(self, operator: Operator, x: Bounds) -> Bounds:
        a, b = map(operator.on_arrays, x)
        low, high = padded(np.minimum(a, b), np.maximum(a, b), _LIBRARY)
        top, bottom = (_passes(x, operator.crest + turn, math.tau) for turn in (0, math.pi))
        return np.where(bottom, -1.0, np.maximum(low, -1)), np.where(top, 1.0, np.minimum(high, 1))

    def _tangent(self, _: Operator, x: Bounds) -> Bounds:
        pole = _passes(x, math.pi / 2, math.pi)
        self.rough = self.rough | pole
        return _choose(pole, (-_INF, _INF), padded(np.tan(x[0]), np.tan(x[1]), _LIBRARY))

    def _angle(self, operator: Operator, y: Bounds, x: Bounds) -> Bounds:
        cut = (x[0] <= 0) & (y[0] <= 0) & (y[1] >= 0)
        self.rough = self.rough | cut
        corners = [np.arctan2(a, b) for a in y for b in x]
        bounds = padded(reduce(np.minimum, corners), reduce(np.maximum, corners), _LIBRARY)
        return _choose(cut, operator.image, bounds)

    def _extreme(self, operator: Operator, *xs: Bounds) -> Bounds:
        pick = operator.on_arrays
        return reduce(pick, [x[0] for x in xs]), reduce(pick, [x[1] for x in xs])

    def _steps(self, operator: Operator, x: Bounds) -> Bounds:
        # The exact value is taken of the nearest decimal, which may lie across a step.
        low, high = map(operator.on_arrays, outward(*x))
        self.rough = self.rough | (low != high)
        return low, high

    def _sign(self, _: Operator, x: Bounds) -> Bounds:
        self.rough = self.rough | ((x[0] <= 0) & (x[1] >= 0))
        return np.where(x[0] > 0, 1.0, -1.0), np.where(x[1] < 0, -1.0, 1.0)

    def _rounding(self, operator: Operator, x: Bounds, places: Bounds | None = None) -> Bounds:
        places = places or (np.float64(0), np.float64(0))
        self.rough = self.rough | (places[0] != places[1])
        scale = _positive_power((10.0, 10.0), places)
        count = self._steps(OPERATORS["floor"], add(multiply(x, scale), (0.5, 0.5)))
        return multiply(count, reciprocal(scale))

    def _quotient(self, operator: Operator, x: Bounds, y: Bounds) -> Bounds:
        return self._steps(OPERATORS["floor"], multiply(x, self._reciprocal(operator, y)))

    def _remainder(self, operator: Operator, x: Bounds, y: Bounds) -> Bounds:
        bounds = add(x, negate(multiply(self._quotient(operator, x, y), y)))
        return meet(bounds, (np.minimum(y[0], 0.0), np.maximum(y[1], 0.0)))

    def narrow(self, node: Node, target: Bounds) -> None:
        """After `of`: shrinks the bounds of the unknowns to where `node` can lie in `target`."""
        low, high = meet(self.known[node], target)
        if (empty := low > high).any():
            self.void = self.void | empty
            low, high = _choose(empty, self.known[node], (low, high))
        target = self.known[node] = low, high
        moving = [i for i, arg in enumerate(node.args) if has_unknowns(arg)]
        if not moving:
            return
        operator, args = OPERATORS[node.op], [self.known[arg] for arg in node.args]
        if operator.form in ("sum", "product"):
            others = _all_but_one(args, add if operator.form == "sum" else multiply, moving)
            for i, rest in zip(moving, others, strict=True):
                if operator.form == "sum":
                    self.narrow(node.args[i], add(target, negate(rest)))
                else:
                    self.narrow(node.args[i], _factor(target, rest, args[i]))
            return
        for i in moving:
            self.narrow(node.args[i], _argument(operator, target, args, i))


@lru_cache(100_000)
def has_unknowns(node: Node) -> bool:
    return holds_op(node, "var")


def _all_but_one(
    args: list[Bounds], combine: Callable[[Bounds, Bounds], Bounds], wanted: list[int]
) -> list[Bounds]:
    before = [None, *accumulate(args[: wanted[-1]], combine)]
    after = [None, *accumulate(args[: wanted[0] : -1], combine)]
    pairs = ([part for part in (before[i], after[len(args) - 1 - i]) if part] for i in wanted)
    return [reduce(combine, parts) for parts in pairs]


def _factor(product: Bounds, other: Bounds, x: Bounds) -> Bounds:
    bounds = multiply(product, reciprocal(other))
    zero = (other[0] <= 0) & (other[1] >= 0)
    if not zero.any():
        return bounds
    least = absolute(product)[0]
    bounds = _choose(zero & (least == 0), x, meet(bounds, x))
    gap = np.fmax(padded(least / absolute(other)[1], 0.0)[0], 0.0)
    return _with_size(bounds, (np.where(least > 0, gap, 0.0), _INF))


def _with_size(x: Bounds, size: Bounds) -> Bounds:
    """The part of `x` whose absolute value lies in `size`."""
    low = np.where(x[0] > -size[0], np.maximum(x[0], size[0]), np.maximum(x[0], -size[1]))
    high = np.where(x[1] < size[0], np.minimum(x[1], -size[0]), np.minimum(x[1], size[1]))
    return low, high


def _argument(operator: Operator, value: Bounds, args: list[Bounds], index: int) -> Bounds:
    """Bounds on one argument, given those on the value."""
    x = args[index]
    if operator.inverse is not None:
        if operator.form == "reciprocal":
            return _factor((np.float64(1), np.float64(1)), value, x)
        bounds = Enclosures({ARGUMENT: value}).of(operator.inverse)
        return _with_size(x, bounds) if operator.form == "even" else bounds
    if operator.form == "power":
        return _exponent(value, *args) if index else _base(value, *args)
    if operator.form == "wave":
        angles = np.arccos(np.clip(value[1], -1, 1)), np.arccos(np.clip(value[0], -1, 1))
        crest = operator.crest
        return _first_angle(x[0], crest, angles), -_first_angle(-x[1], -crest, angles)
    if operator.form == "extreme":
        return (value[0], _INF) if operator.falls else (-_INF, value[1])
    return add(value, (-1.5, 1.5)) if operator.form == "steps" else x


def _base(value: Bounds, x: Bounds, y: Bounds) -> Bounds:
    whole = _is_whole(y)
    if not (whole.all() and (y[0] != 0).all()):
        root = _positive_power(absolute(value), reciprocal(y))
        return _choose((x[0] >= 0) | (np.ceil(y[0]) > y[1]), _choose(y[0] * y[1] > 0, root, x), x)
    count = abs(y[0])
    if (y[0] < 0).any():
        value = _choose(y[0] < 0, reciprocal(value), value)
    if (count == 2).all():
        size = absolute(value)
        return _with_size(x, outward(np.sqrt(size[0]), np.sqrt(size[1])))
    even = count % 2 == 0
    ends = _choose(even, absolute(value), value)
    # The rounding of `1/count` is magnified by the logarithm of the value.
    low, high = (np.copysign(abs(end) ** (1 / count), end) for end in ends)
    root = padded(low, high, 1e-12)
    return _choose(even, _with_size(x, (np.maximum(root[0], 0.0), root[1])), root)


def _exponent(value: Bounds, x: Bounds, y: Bounds) -> Bounds:
    logs = [Enclosures({})._monotone(OPERATORS["log"], each) for each in (value, x)]
    return _choose(x[0] > 0, _factor(logs[0], logs[1], y), y)


def _first_angle(start: Any, crest: float, angles: Bounds) -> Any:
    """The least point from `start` on whose distance from some crest lies in `angles`."""
    slack = 1e-14 * (abs(start) + 10)
    near, far = angles[0] - slack, angles[1] + slack
    phase = start - crest - np.floor((start - crest) / math.tau) * math.tau
    goal = np.where((phase > far) & (phase < math.tau - far), math.tau - far, near)
    goal = np.where(phase > math.tau - near, math.tau + near, goal)
    return np.where(abs(start) < 1e9, start + np.maximum(goal - phase - slack, 0.0), start)
