"""Every real root of a ratio of polynomials in one unknown, by Sturm's theorem, in integers.

A polynomial is its list of coefficients, constant first, with no zero at the end.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise, zip_longest

from .. import _numbers as numbers
from .._clock import Clock
from .._numbers import Exact, Real
from .._residual import STRICT, holds
from .._tree import Node
from .._variables import Domain
from .problem import FREE, Roots

MAX_DEGREE = 24
_MAX_SIGNED_DEGREE = 1_000
_MAX_PRODUCTS = 10_000
# Sturm sequences cost about the square of the degree times the size of the coefficients.
_MAX_WORK = 60_000
_Ratio = tuple[list[Real], list[Real]]


class _NotPolynomial(Exception):
    pass


def solve_ratio(f: Node, name: str, clock: Clock) -> Roots | None:
    """The candidates for a folded tree, poles included, or None if it is not such a ratio."""
    try:
        numerator, _ = _ratio(f)
    except _NotPolynomial:
        return None
    if not numerator:
        return FREE
    exact = all(map(numbers.is_exact, numerator))
    polynomial = integral([numbers.rational(c) for c in numerator])
    if len(polynomial) ** 2 * max(c.bit_length() for c in polynomial) > _MAX_WORK:
        return None
    roots = _real_roots(polynomial, clock)
    # Rounded inputs can lift a double root just clear of zero, or split it in two.
    is_doubtful = len(roots) + 1 < len(polynomial) or not exact
    for turn in _real_roots(_slope(polynomial), clock) if is_doubtful else []:
        near = [root for root in roots if numbers.close(root, turn, 1e-6)]
        if not (near and exact) and holds(f, {name: turn}, STRICT):
            roots = [root for root in roots if root not in near] + [numbers.wide(turn)]
    values = roots if exact else [numbers.wide(root) if root else 0 for root in roots]
    return Roots([{name: value} for value in values], "polynomial")


def holds_every_root(f: Node, found: list[Real], domain: Domain) -> bool:
    """Whether Descartes' rule of signs leaves a ratio of high degree no root but these."""
    try:
        top, bottom = _ratio(f, _MAX_SIGNED_DEGREE)
    except (_NotPolynomial, numbers.Undefined):
        return False
    if not all(map(numbers.is_exact, top)):
        return False
    p = integral(top)
    if not p or (not p[0] and bottom[0] and 0 in domain and 0 not in found):
        return False
    roots = [Fraction(float(root)) for root in found]
    low, high = domain.span
    for side in [-1] * (low < 0) + [1] * (high > 0):
        beside = [(x - x / 2**42, x + x / 2**42) for x in roots if x * side > 0]
        crossings = sum(_scaled_value(p, a) * _scaled_value(p, b) < 0 for a, b in beside)
        if crossings != sign_changes([c * side**power for power, c in enumerate(p)]):
            return False
    return True


def sign_changes(coefficients: Iterable[Real]) -> int:
    return sum(a != b for a, b in pairwise(c > 0 for c in coefficients if c))


def _ratio(node: Node, most: int = MAX_DEGREE) -> _Ratio:
    op = node.op
    if op == "var":
        return [0, 1], [1]
    if op == "const":
        return _trim([node.value]), [1]
    if op == "**" and node.args[1].op == "const" and numbers.is_whole(node.args[1].value):
        if abs(node.args[1].value) > most:
            raise _NotPolynomial
        count, base = int(node.args[1].value), _ratio(node.args[0], most)
        top, bottom = base if count >= 0 else _flip(base)
        return _raised(top, abs(count), most), _raised(bottom, abs(count), most)
    if op not in ("+", "*", "neg", "inv"):
        raise _NotPolynomial
    parts = [_ratio(arg, most) for arg in node.args]
    if op == "*":
        return _product(parts, most)
    top, bottom = parts[0]
    if op != "+":
        return ([-c for c in top], bottom) if op == "neg" else _flip(parts[0])
    # Terms over the same denominator go together first, which keeps the degree down.
    over: dict[tuple[Real, ...], list[Real]] = {}
    for above, below in parts:
        over[tuple(below)] = _plus(over.get(tuple(below), []), above)
    top, bottom = [], [1]
    for divisor, above in over.items():
        if above:
            top = _plus(_times(top, list(divisor), most), _times(above, bottom, most))
            bottom = _times(bottom, list(divisor), most)
    return top, bottom


def _flip(ratio: _Ratio) -> _Ratio:
    if not ratio[0]:
        raise numbers.Undefined("division by zero")
    return ratio[1], ratio[0]


def _raised(p: list[Real], count: int, most: int) -> list[Real]:
    if count <= MAX_DEGREE:
        return _product([(p, [1])] * count, most)[0]
    if len(p) > 2 or not all(numbers.is_exact(c) and numbers.bits(c) < 8 for c in p):
        raise _NotPolynomial
    a, b = (*p, 0, 0)[:2]
    return _trim([math.comb(count, k) * a ** (count - k) * b**k for k in range(count + 1)])


def _product(parts: list[_Ratio], most: int) -> _Ratio:
    top: list[Real] = [1]
    bottom: list[Real] = [1]
    for above, below in parts:
        top, bottom = _times(top, above, most), _times(bottom, below, most)
    return top, bottom


def _trim(p: list[Real]) -> list[Real]:
    while p and not p[-1]:
        p.pop()
    return p


def _plus(p: list[Real], q: list[Real]) -> list[Real]:
    return _trim([numbers.add(pair) for pair in zip_longest(p, q, fillvalue=0)])


def _times(p: list[Real], q: list[Real], most: int) -> list[Real]:
    if p == [1] or q == [1]:
        return q if p == [1] else p
    if len(p) + len(q) - 2 > most or len(p) * len(q) > _MAX_PRODUCTS:
        raise _NotPolynomial
    sums: list[list[Real]] = [[] for _ in range(len(p) + len(q) - 1)]
    for i, a in enumerate(p):
        for j, b in enumerate(q):
            if a and b:
                sums[i + j].append(numbers.multiply((a, b)))
    return _trim([numbers.add(terms) for terms in sums])


def integral(p: list[Exact]) -> list[int]:
    """The polynomial scaled by a positive number to coprime integers."""
    scale = math.lcm(*(c.denominator for c in p))
    whole = [c.numerator * (scale // c.denominator) for c in p]
    common = math.gcd(*whole) or 1
    return [c // common for c in whole]


def _slope(p: list[int]) -> list[int]:
    return [power * c for power, c in enumerate(p)][1:]


def _divide(p: list[int], q: list[int]) -> tuple[list[int], list[int]]:
    """The quotient and remainder, each scaled by a positive number."""
    rest, quotient = list(p), [0] * (len(p) - len(q) + 1)
    scale, sign = abs(q[-1]), 1 if q[-1] > 0 else -1
    while len(rest) >= len(q):
        shift, factor = len(rest) - len(q), rest[-1] * sign
        quotient = [c * scale for c in quotient]
        quotient[shift] = factor
        rest = [
            c * scale - (factor * q[i - shift] if i >= shift else 0) for i, c in enumerate(rest)
        ]
        _trim(rest)
    return integral([*quotient]), integral([*rest])


def _sturm(p: list[int]) -> list[list[int]]:
    chain = [p, _slope(p)]
    while len(chain[-1]) > 1 and (rest := _divide(chain[-2], chain[-1])[1]):
        chain.append([-c for c in rest])
    return chain


def _scaled_value(p: list[int], x: Fraction) -> int:
    """`p(x)` times the denominator of x to the degree, so it has the same sign."""
    total, scale, top, bottom = 0, 1, x.numerator, x.denominator
    for c in reversed(p):
        total = total * top + c * scale
        scale *= bottom
    return total


def _real_roots(p: list[int], clock: Clock) -> list[Real]:
    """The distinct real roots: exact where rational, else wide."""
    roots: list[Real] = [0] if len(p) > 1 and not p[0] else []
    while p and not p[0]:
        p = p[1:]
    if len(p) > 2 and len(common := _sturm(p)[-1]) > 1:
        p = _divide(p, common)[0]
    if len(p) <= 2:
        return [*roots, numbers.tidy(Fraction(-p[0], p[1]))] if len(p) == 2 else roots
    for side in (-1, 1):
        mirrored = [c * side**power for power, c in enumerate(p)]
        roots += [side * _refine(mirrored, low, high) for low, high in _brackets(mirrored, clock)]
    return roots


def _middle(low: Fraction, high: Fraction) -> Fraction:
    if high < 8 * low:
        return (low + high) / 2
    sizes = (x.numerator.bit_length() - x.denominator.bit_length() for x in (low, high))
    return Fraction(2) ** (sum(sizes) // 2)


def _brackets(p: list[int], clock: Clock) -> list[tuple[Fraction, Fraction]]:
    """Ranges (low, high] that each hold one positive root of a square-free polynomial."""
    if all(c >= 0 for c in p) or all(c <= 0 for c in p):
        return []
    chain = _sturm(p)

    def changes(x: Fraction) -> int:
        return sign_changes(_scaled_value(q, x) for q in chain)

    # Cauchy's bound on the roots, and on their reciprocals.
    largest = max(c.bit_length() for c in p) + 2
    low = Fraction(1, 2 ** (largest - p[0].bit_length()))
    high = Fraction(2 ** (largest - p[-1].bit_length()))
    found, stack = [], [(low, changes(low), high, changes(high))]
    while stack:
        low, at_low, high, at_high = stack.pop()
        if at_low - at_high == 1:
            found.append((low, high))
        elif at_low > at_high:
            if len(p) > 5:
                clock.check()
            middle = _middle(low, high)
            at_middle = changes(middle)
            stack += [(low, at_low, middle, at_middle), (middle, at_middle, high, at_high)]
    return found


def _refine(p: list[int], low: Fraction, high: Fraction) -> Real:
    at_high = _scaled_value(p, high)
    while at_high and high >= 8 * low:
        middle = _middle(low, high)
        value = _scaled_value(p, middle)
        if value and (value > 0) != (at_high > 0):
            low = middle
        else:
            high, at_high = middle, value
    if not at_high:
        return numbers.tidy(high)
    # From here the ends are integers over one power of two, so no fraction is ever reduced.
    unit = max(low.denominator, high.denominator) << numbers.WIDE_BITS
    scaled = [c * unit ** (len(p) - 1 - power) for power, c in enumerate(p)][::-1]
    below, above = int(low * unit), int(high * unit)
    while above - below > 1:
        half, value = (below + above) // 2, 0
        for c in scaled:
            value = value * half + c
        if value and (value > 0) != (at_high > 0):
            below = half
        else:
            above = half
    root = Fraction(above, unit)
    for simple in (Fraction(round(root * p[-1]), p[-1]), root.limit_denominator(10**18)):
        if low < simple <= high and not _scaled_value(p, simple):
            return numbers.tidy(simple)
    return numbers.wide(root)
