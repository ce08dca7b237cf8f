"""Every real root of a polynomial, by Descartes' rule of signs, in FLINT's exact arithmetic."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from flint import arb, arb_poly, ctx, fmpq, fmpq_poly, fmpz_poly

from .. import _numbers as numbers
from .._clock import Clock
from .._numbers import Exact, Real
from .._variables import Domain

# Up to this degree the work is so slight that it is done even after the deadline.
_QUICK_DEGREE = 4
_EXACT_DEGREE = 24


def roots_of(coefficients: Sequence[int], clock: Clock) -> list[Real]:
    """The distinct real roots: exact where rational, else wide. The constant comes first."""
    ranges = root_ranges(fmpq_poly(list(coefficients)), Domain(), numbers.WIDE_BITS, clock)
    return [fraction(low) if low == high else numbers.wide(fraction(low)) for low, high in ranges]


def fraction(value: Any) -> Exact:
    return numbers.tidy(Fraction(int(value.p), int(value.q)))


def sign_changes(coefficients: Iterable[Real]) -> int:
    return sum(a != b for a, b in pairwise(c > 0 for c in coefficients if c))


def root_ranges(polynomial: Any, domain: Domain, bits: int, clock: Clock) -> list[tuple[Any, Any]]:
    """A range of `bits` good bits round each real root in the domain; a point if it is rational."""
    found, clock = [], clock if polynomial.degree() > _QUICK_DEGREE else Clock()
    for p, _ in polynomial.numer().factor()[1]:
        far = _reach(p.coeffs())
        # A little beyond each bound, since the rounding of an input may have put a root there.
        low, high = (
            side * far if math.isinf(end) else _short(end + side * (1e-6 * abs(end) or 2.0**-40))
            for end, side in zip(domain.span, (-1, 1), strict=True)
        )
        if p.degree() == 1:
            root = fmpq(-p[0], p[1])
            found += [(root, root)] if low <= root <= high else []
            continue
        # The roots of this factor are simple and irrational, so none lies at the end of a range.
        near = 1 / _reach(p.coeffs()[::-1])
        sides = [(max(low, -far), min(high, -near)), (max(low, near), min(high, far))]
        found += [_refined(p, *ends, bits, clock) for ends in _isolated(p, sides, clock)]
    return sorted(found)


def _reach(coefficients: list[Any]) -> Any:
    """Fujiwara's bound on the size of the roots."""
    *sizes, leading = (abs(c).bit_length() for c in coefficients)
    top = max((size - leading + 1) // (len(sizes) - k) for k, size in enumerate(sizes))
    return fmpq(2) ** (max(top, 0) + 3)


def _short(value: float) -> Any:
    """A short fraction near a float, which keeps the polynomials' coefficients small."""
    mantissa, exponent = math.frexp(value)
    return fmpq(round(mantissa * 2**26)) * fmpq(2) ** (exponent - 26)


def _isolated(p: Any, waiting: list[tuple[Any, Any]], clock: Clock) -> Iterator[tuple[Any, Any]]:
    """Splits ranges that each lie on one side of zero, into those that hold one root."""
    while waiting:
        clock.check()
        low, high = waiting.pop()
        if low >= high:
            continue
        # The roots between the ends become the positive roots of this polynomial.
        inside = fmpq_poly(p)(fmpq_poly([low, high - low])).numer()
        changes = sign_changes(fmpz_poly(inside.coeffs()[::-1])(fmpz_poly([1, 1])).coeffs())
        if changes == 1:
            yield low, high
        elif changes:
            a, b = (abs(end.p).bit_length() - end.q.bit_length() for end in (low, high))
            by_size = fmpq(2) ** ((a + b) // 2) * (1 if low > 0 else -1)
            middle = by_size if abs(a - b) > 3 else (low + high) / 2
            waiting += [(low, middle), (middle, high)]


def _refined(p: Any, low: Any, high: Any, bits: int, clock: Clock) -> tuple[Any, Any]:
    """Narrows a range over which `p` changes sign once, by Abbott's quadratic refinement.

    The chord points to one of `2**power` equal parts. Each time that it is right, the number of
    parts is squared, and each time that it is wrong they are fewer, down to plain halving.
    """
    at_low, at_high, power = _value(p, low, bits), _value(p, high, bits), 2
    falls = at_low > 0
    # From here on the ends are whole numbers over `scale`, which spares reducing fractions.
    low, high, scale = int(low.p * high.q), int(high.p * low.q), int(low.q * high.q)
    while left := (((high - low) << bits) // min(abs(low), abs(high))).bit_length():
        clock.check()
        power, width = min(power, left), high - low
        low, high, scale = low << power, high << power, scale << power
        above, below = int(at_low.p * at_high.q), int(at_high.p * at_low.q)
        start = low + (above << power) // (above - below) * width
        for x in (start, start + width):
            if low < x < high and ((value := _value(p, fmpq(x, scale), bits)) > 0) == falls:
                low, at_low = x, value
            elif low < x < high:
                high, at_high = x, value
        power = 2 * power if high - low == width else max(1, power // 2)
    return fmpq(low, scale), fmpq(high, scale)


def _value(p: Any, x: Any, bits: int) -> Any:
    """`p(x)`, with the right sign. At a high degree it is rounded, which is far quicker."""
    if p.degree() <= _EXACT_DEGREE:
        return p(x)
    with ctx.workprec(3 * bits):
        ball = arb_poly(p)(arb(x))
        return p(x) if ball.contains(0) else ball.mid().fmpq()
