"""One unknown in a ratio of polynomials of low degree, whose coefficients may be rounded."""

import math
from fractions import Fraction
from functools import reduce

from .. import _numbers as numbers
from .._clock import Clock
from .._numbers import Exact, Real
from .._residual import STRICT, holds
from .._tree import Node
from .expansion import UNIT, Form, Monomial, collect, expand, product
from .problem import FREE, Roots

MAX_DEGREE = 24
# Finding the roots costs about the square of the degree times the size of the coefficients.
_MAX_WORK = 60_000
_ONE: Form = {UNIT: 1}


class _NotPolynomial(Exception):
    pass


def solve_ratio(f: Node, name: str, clock: Clock) -> Roots | None:
    """The candidates for a folded tree, poles included, or None if it is not such a ratio."""
    try:
        numerator = {_degree(monomial): c for monomial, c in _ratio(f)[0].items()}
    except _NotPolynomial:
        return None
    if not numerator:
        return FREE
    exact = all(map(numbers.is_exact, numerator.values()))
    p = integral([numbers.rational(numerator.get(k, 0)) for k in range(max(numerator) + 1)])
    if len(p) ** 2 * max(c.bit_length() for c in p) > _MAX_WORK:
        return None
    roots = _real_roots(p, clock)
    # Rounded inputs can lift a double root just clear of zero, or split it in two.
    if len(roots) + 1 < len(p) or not exact:
        for turn in _real_roots([power * c for power, c in enumerate(p)][1:], clock):
            near = [root for root in roots if numbers.close(root, turn, 1e-6)]
            if not (near and exact) and holds(f, {name: turn}, STRICT):
                roots = [root for root in roots if root not in near] + [numbers.wide(turn)]
    values = roots if exact else [numbers.wide(root) if root else 0 for root in roots]
    return Roots([{name: value} for value in values], "polynomial")


def _real_roots(p: list[int], clock: Clock) -> list[Real]:
    """The distinct real roots, in order: exact where rational, else wide."""
    if len(p) <= 2:
        return [numbers.tidy(Fraction(-p[0], p[1]))] if len(p) == 2 else []
    if len(p) == 3:
        return _quadratic_roots(*p)
    from .descartes import roots_of

    return roots_of(p, clock)


def _quadratic_roots(c: int, b: int, a: int) -> list[Real]:
    discriminant = b * b - 4 * a * c
    if discriminant <= 0:
        return [] if discriminant else [numbers.tidy(Fraction(-b, 2 * a))]
    # Scaled up, the whole part of the square root has more good bits than a wide number holds.
    scale = 4 << numbers.WIDE_BITS
    square = discriminant * scale**2
    root = math.isqrt(square)
    # The formula in the form that adds numbers of one sign, so that no digits cancel.
    q = -b * scale + (root if b < 0 else -root)
    roots = sorted([Fraction(q, 2 * a * scale), Fraction(2 * c * scale, q)])
    return [*map(numbers.tidy if root**2 == square else numbers.wide, roots)]


def _ratio(node: Node) -> tuple[Form, Form]:
    """The numerator and the denominator. Terms that cancel but for rounding are gone."""
    op = node.op
    if op in ("var", "const"):
        return expand(node), _ONE
    if op == "**" and node.args[1].op == "const" and numbers.is_whole(node.args[1].value):
        if abs(node.args[1].value) > MAX_DEGREE:
            raise _NotPolynomial
        count = int(node.args[1].value)
        parts = [_ratio(node.args[0])] * abs(count)
    elif op in ("+", "*", "neg", "inv"):
        count, parts = -1 if op == "inv" else 1, [*map(_ratio, node.args)]
    else:
        raise _NotPolynomial
    if op != "+":
        top = reduce(_times, (above for above, _ in parts), {UNIT: -1} if op == "neg" else _ONE)
        bottom = reduce(_times, (below for _, below in parts), _ONE)
        if count < 0 and not top:
            raise numbers.Undefined("division by zero")
        return (bottom, top) if count < 0 else (top, bottom)
    # Terms over the same denominator go together first, which keeps the degree down.
    over: dict[frozenset[tuple[Monomial, Real]], list[tuple[Monomial, Real]]] = {}
    for above, below in parts:
        over.setdefault(frozenset(below.items()), []).extend(above.items())
    top, bottom = {}, _ONE
    for divisor, terms in over.items():
        if above := collect(terms):
            top = collect([*_times(top, dict(divisor)).items(), *_times(above, bottom).items()])
            bottom = _times(bottom, dict(divisor))
    return top, bottom


def _degree(monomial: Monomial) -> int:
    return sum(power for _, power in monomial)


def _times(p: Form, q: Form) -> Form:
    result = q if p == _ONE else p if q == _ONE else product([p, q])
    if result is None or any(_degree(monomial) > MAX_DEGREE for monomial in result):
        raise _NotPolynomial
    return result


def integral(p: list[Exact]) -> list[int]:
    """The polynomial scaled by a positive number to coprime integers."""
    scale = math.lcm(*(c.denominator for c in p))
    whole = [c.numerator * (scale // c.denominator) for c in p]
    common = math.gcd(*whole) or 1
    return [c // common for c in whole]
