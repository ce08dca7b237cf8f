"""Solves for an unknown that appears once, by undoing each operation above it, on every branch."""

import math
from collections.abc import Mapping
from itertools import repeat

from .. import _numbers as numbers
from .._evaluate import evaluate, fold
from .._numbers import Number, Real, Undefined
from .._operators import ARGUMENT, OPERATORS
from .._residual import STRICT, holds, is_only_noise
from .._tree import Node
from .._variables import Domain
from .intervals import Enclosure
from .problem import FREE, Extent, Roots

MAX_BRANCHES = 512
_PERIODS = 16
"""How many periods are listed when there are too many to list all."""


class _Anything(Exception):
    """Every value of the unknown will do, as in `0 = 0*R`."""


class _NotInvertible(Exception):
    pass


def invert(residual: Node, name: str, domain: Domain, known: Mapping[str, Number]) -> Roots | None:
    """The candidates. None unless the unknown appears once, and only under operations that have
    an inverse, as `floor` has not."""
    if len(paths := _paths_to(residual, name)) != 1:
        return None
    inversion = _Inversion(domain, known)
    node = residual
    targets: list[Real] = [0]
    try:
        for index in paths[0]:
            targets = inversion.undo(node, index, targets)
            node = node.args[index]
    except _Anything:
        return FREE
    except _NotInvertible:
        return None
    if inversion.stretched:
        targets = [x for x in targets if holds(residual, {**known, name: x}, STRICT)]
    may_cancel = inversion.added and any(map(isinstance, known.values(), repeat(float)))
    if len(targets) == 1 and may_cancel and is_only_noise(residual, {**known, name: 0}):
        # What is left of a difference of rounded values is noise, not a tiny root.
        targets = [0.0]
    return Roots([{name: target} for target in targets], "inversion", inversion.extent)


def _paths_to(node: Node, name: str, above: tuple[int, ...] = ()) -> list[tuple[int, ...]]:
    """For each use of the name, the argument to follow at each level."""
    if node.op == "var":
        return [above] if node.value == name else []
    paths = []
    for index, arg in enumerate(node.args):
        if arg.args or arg.value == name:
            paths += _paths_to(arg, name, (*above, index))
    return paths


class _Inversion:
    def __init__(self, domain: Domain, known: Mapping[str, Number]) -> None:
        self._domain = domain
        self._known = known
        self.extent = Extent.ALL
        self.stretched = False
        """Whether a target beyond an operation's range was moved to the edge of it."""
        self.added = False
        """Whether a sum was undone, in which rounded values may have cancelled."""

    def undo(self, node: Node, index: int, targets: list[Real]) -> list[Real]:
        """The values of argument `index` that give `node` one of these values."""
        if not targets:
            return []
        op = node.op
        others = [evaluate(arg, self._known) for i, arg in enumerate(node.args) if i != index]
        if op == "+":
            rest = -numbers.add(others)
            self.added = True
            return [numbers.add((target, rest)) for target in targets]
        if op == "*":
            rest = numbers.multiply(others)
            if rest:
                return [numbers.divide(target, rest) for target in targets]
            if not all(targets):
                raise _Anything
            return []
        results = []
        wave = OPERATORS[op].form in ("wave", "tangent")
        turns = self._turns(node, MAX_BRANCHES // len(targets) // 2) if wave else []
        for target in targets:
            try:
                if op == "**":
                    results += (self._exponents if index else self._bases)(others[0], target)
                elif wave:
                    results += self._angles(op, target, turns)
                else:
                    results += self._arguments(op, target)
            except numbers.TooLarge:
                raise
            except Undefined:
                continue
            if len(results) > MAX_BRANCHES:
                self.extent = Extent.FIRST
                break
        return results[:MAX_BRANCHES]

    def _clamp(self, target: Real, low: Real, high: Real = math.inf) -> Real:
        if low <= target <= high:
            return target
        self.stretched = True
        return low if target < low else high

    def _arguments(self, op: str, target: Real) -> list[Real]:
        operator = OPERATORS[op]
        if operator.inverse is None:
            raise _NotInvertible
        if operator.form == "even" or op == "sqrt":
            target = self._clamp(target, int(operator.image[0]))
        # A target beyond the principal range of `asin` gives a candidate that fails its check.
        argument = evaluate(operator.inverse, {ARGUMENT.value: target})
        return _both_signs(argument) if operator.form == "even" else [argument]

    def _bases(self, exponent: Real, target: Real) -> list[Real]:
        if not exponent:
            if target == 1:
                raise _Anything
            return []
        inverse = numbers.reciprocal(exponent)
        whole = numbers.is_whole(exponent)
        if whole and exponent % 2:
            root = numbers.power(abs(target), inverse)
            return [-root if target < 0 else root]
        root = numbers.power(self._clamp(target, 0), inverse)
        return _both_signs(root) if whole else [root]

    def _exponents(self, base: Real, target: Real) -> list[Real]:
        if base == 1:
            if target == 1:
                raise _Anything
            return []
        if base in (0, -1):
            raise _NotInvertible
        exponent = numbers.divide(numbers.log(abs(target)), numbers.log(abs(base)))
        whole = round(numbers.store(exponent))
        exact = numbers.is_exact(base) and numbers.is_exact(target)
        if base < 0 or (exact and abs(exponent - whole) < 1e-30):
            return [whole] if base < 0 or numbers.power(base, whole) == target else [exponent]
        return [exponent]

    def _angles(self, op: str, target: Real, turns: list[int]) -> list[Real]:
        pi = +numbers.mp().pi
        if op == "tan":
            angles, period = [numbers.atan(target)], pi
        else:
            target = self._clamp(target, -1, 1)
            first = numbers.asin(target) if op == "sin" else numbers.acos(target)
            second = numbers.add((pi, -first)) if op == "sin" else -first
            angles, period = [first] if abs(target) == 1 else [first, second], 2 * pi
        return [numbers.add((a, numbers.multiply((k, period)))) for k in turns for a in angles]

    def _turns(self, wave: Node, room: int) -> list[int]:
        """The periods that the wave's argument can reach while the unknown stays in its domain."""
        bounds = Enclosure(fold(wave.args[0], self._known)).over(*self._domain.span)
        if bounds is None:
            return []
        period = math.pi if wave.op == "tan" else math.tau
        low, high = (max(-1e15, min(end / period, 1e15)) for end in bounds)
        first, last = math.floor(low) - 1, math.ceil(high) + 1
        if last - first > room:
            self.extent = Extent.FIRST
            centre = min(max(0, first), last)
            first, last = max(first, centre - _PERIODS), min(last, centre + _PERIODS)
        return sorted(range(first, last + 1), key=abs)


def _both_signs(value: Real) -> list[Real]:
    return [-value, value] if value else [value]
