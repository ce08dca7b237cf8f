"""A long chain of equations that hangs on one unknown, as a loan's balances do on its rate.

With that unknown as a symbol, the equations give the others one after another, each as a ratio of
polynomials. What is left over is one polynomial, for `descartes`. One equation of high degree is
the shortest such chain.
"""

from collections import Counter, deque
from typing import Any, NamedTuple

import flint

from .. import _numbers as numbers
from .._clock import Clock, OutOfTime
from .._evaluate import fold
from .._matching import users_of
from .._numbers import Real, Undefined
from .._tree import Node, names_in
from .._variables import Domain
from .descartes import fraction, root_ranges, sign_changes
from .problem import FREE, Point, Problem, Roots

MAX_UNKNOWNS = 5_000
_MAX_DEGREE = 1_000
# Of a coefficient in a power, which cannot be interrupted.
_MAX_BITS = 100_000
_SYMBOLS_TRIED = 3


class _Stuck(Exception):
    pass


class _Ratio(NamedTuple):
    top: Any
    bottom: Any

    def plus(self, other: "_Ratio") -> "_Ratio":
        if self.bottom == other.bottom:
            return _reduced(self.top + other.top, self.bottom)
        top = self.top * other.bottom + other.top * self.bottom
        return _reduced(top, self.bottom * other.bottom)

    def times(self, other: "_Ratio") -> "_Ratio":
        return _reduced(self.top * other.top, self.bottom * other.bottom)


_ONE = flint.fmpq_poly([1])
_NOTHING, _UNITY = _Ratio(_ONE * 0, _ONE), _Ratio(_ONE, _ONE)


def _reduced(top: Any, bottom: Any) -> _Ratio:
    if max(top.degree(), bottom.degree()) > _MAX_DEGREE:
        raise _Stuck
    common = top.gcd(bottom) if bottom.degree() else bottom
    return _Ratio(top // common, bottom // common)


def solve_recurrence(problem: Problem, clock: Clock) -> Roots | None:
    """Every root, or None if the equations are no such chain."""
    try:
        trees = [fold(tree, problem.known) for tree in problem.equations]
    except Undefined:
        return None
    names = [names_in(tree) for tree in trees]
    for symbol, _ in Counter(n for each in names for n in each).most_common(_SYMBOLS_TRIED):
        order = _order(names, symbol)
        if len(order) + 1 == len(problem.unknowns) == len(trees):
            try:
                return _Chain(symbol, clock).solve(trees, order, problem)
            except _Stuck:
                return None
    return None


def _order(names: list[tuple[str, ...]], symbol: str) -> dict[int, str]:
    """The unknown that each equation gives, in turn, once `symbol` is known."""
    users = users_of(dict(enumerate(names)))
    missing = [set(each) - {symbol} for each in names]
    queue, order = deque(i for i, each in enumerate(missing) if len(each) == 1), {}
    while queue:
        if missing[index := queue.pop()]:
            order[index] = name = missing[index].pop()
            for user in users[name]:
                missing[user].discard(name)
                queue += [user] * (len(missing[user]) == 1)
    return order


class _Chain:
    def __init__(self, symbol: str, clock: Clock) -> None:
        self._symbol, self._clock = symbol, clock
        self._values = {symbol: _Ratio(flint.fmpq_poly([0, 1]), _ONE)}
        self.is_exact = True

    def linear(self, node: Node) -> tuple[_Ratio, _Ratio]:
        """The tree as a slope times its one unknown without a value, plus a rest."""
        self._clock.check()
        op = node.op
        if op == "var":
            value = self._values.get(node.value)
            return (_UNITY, _NOTHING) if value is None else (_NOTHING, value)
        if op == "const":
            self.is_exact = self.is_exact and numbers.is_exact(node.value)
            number = numbers.settle(node.value)
            return _NOTHING, _Ratio(_ONE * flint.fmpq(number.numerator, number.denominator), _ONE)
        if op not in ("+", "*", "neg", "inv", "**"):
            raise _Stuck
        (slope, rest), *others = map(self.linear, node.args)
        for other_slope, other_rest in others if op != "**" else ():
            if op == "+":
                slope, rest = slope.plus(other_slope), rest.plus(other_rest)
            elif slope.top and other_slope.top:
                raise _Stuck
            else:
                slope = slope.times(other_rest).plus(rest.times(other_slope))
                rest = rest.times(other_rest)
        if op == "neg":
            return _Ratio(-slope.top, slope.bottom), _Ratio(-rest.top, rest.bottom)
        if op in ("+", "*"):
            return slope, rest
        power = -1 if op == "inv" else node.args[1].value
        degree = max(1, *(part.degree() for part in rest))
        if slope.top or type(power) is not int or abs(power) * degree > _MAX_DEGREE or not rest.top:
            raise _Stuck
        if abs(power) * max(part.numer().height_bits() for part in rest) > _MAX_BITS:
            raise _Stuck
        return _NOTHING, _reduced(*(part ** abs(power) for part in rest[:: 1 if power > 0 else -1]))

    def solve(self, trees: list[Node], order: dict[int, str], problem: Problem) -> Roots:
        slopes = []
        for index, name in order.items():
            slope, rest = self.linear(trees[index])
            if not slope.top:
                raise _Stuck
            self._values[name] = _Ratio(-rest.top, rest.bottom).times(_reduced(*slope[::-1]))
            if slope.top not in slopes:
                slopes.append(slope.top)
        (last,) = set(range(len(trees))) - order.keys()
        polynomial = self.linear(trees[last])[1].top
        domain = problem.unknowns[self._symbol]
        # Where a slope is zero, its equation does not give its unknown, and a root could hide.
        if not polynomial or any(root_ranges(slope, domain, 64, self._clock) for slope in slopes):
            raise _Stuck
        return Roots(self.points(polynomial, domain), "recurrence")

    def points(self, polynomial: Any, domain: Domain) -> list[Point]:
        """The values at each root of `polynomial` at which they are all defined."""
        polynomial //= polynomial.gcd(polynomial.derivative())
        for ratio in self._values.values():
            polynomial //= polynomial.gcd(ratio.bottom)
        # Enough bits for the cancellation in the polynomials of the highest degree.
        bits = 256 + 4 * max(part.degree() for ratio in self._values.values() for part in ratio)
        return [
            {name: self._value(ratio, low, high, bits) for name, ratio in self._values.items()}
            for low, high in root_ranges(polynomial, domain, bits, self._clock)
        ]

    def _value(self, ratio: _Ratio, low: Any, high: Any, bits: int) -> Real:
        if low == high:
            exact = fraction(ratio.top(low) / ratio.bottom(low))
            return exact if self.is_exact else numbers.wide(exact)
        with flint.ctx.workprec(2 * bits):
            root = flint.arb(low).union(flint.arb(high))
            ball = flint.arb_poly(ratio.top)(root) / flint.arb_poly(ratio.bottom)(root)
        if ball.rel_accuracy_bits() > 64:
            return numbers.mp().mpf(tuple(map(int, ball.mid().man_exp())))
        if not float(ball.abs_upper()) < 1e-50:
            raise _Stuck
        return 0.0


def solve_high_degree(f: Node, name: str, clock: Clock) -> Roots | None:
    """The candidates for a ratio of polynomials in one unknown that is of high degree."""
    chain = _Chain(name, clock)
    try:
        top = chain.linear(f)[1].top
        return Roots(chain.points(top, Domain()), "polynomial") if top else FREE
    except _Stuck:
        return None


def holds_every_root(f: Node, name: str, found: list[Real], domain: Domain, clock: Clock) -> bool:
    """Whether Descartes' rule of signs leaves a ratio of high degree no root but these."""
    chain = _Chain(name, clock)
    try:
        p = chain.linear(f)[1].top
    except (_Stuck, OutOfTime, Undefined):
        return False
    if not (p and chain.is_exact) or (not p[0] and 0 in domain and 0 not in found):
        return False
    roots = [flint.fmpq(*float(root).as_integer_ratio()) for root in found]
    low, high = domain.span
    for side in [-1] * (low < 0) + [1] * (high > 0):
        crossings = sum(p(x - x / 2**42) * p(x + x / 2**42) < 0 for x in roots if x * side > 0)
        if crossings != sign_changes(c * side**power for power, c in enumerate(p.coeffs())):
            return False
    return True
