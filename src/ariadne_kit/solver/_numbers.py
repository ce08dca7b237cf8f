"""Arithmetic that is exact while it can be, and has 160 bits after that.

An `int` or a `Fraction` is exact. A `float` is a stored value that has been rounded. A *wide*
number is mpmath's: it neither underflows nor loses a float's digits to cancellation. A `Precise`
float carries one from the step that found it to the steps that use it.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, Self, TypeAlias, final

from ._errors import quote

Exact: TypeAlias = int | Fraction
Number: TypeAlias = int | Fraction | float
Stored: TypeAlias = Number | bool | str
Scalar: TypeAlias = int | float | bool | str
"""A value as callers see it."""
Real: TypeAlias = Any
"""A `Number` or a wide number; mpmath has no types."""

EXACT_BITS = 4096
WIDE_BITS = 160
# A sum this many bits below its largest term is rounding noise: `sqrt(2)**2 - 2` is zero.
_NOISE_BITS = WIDE_BITS - 12
# Reducing a larger argument of `exp` would take unbounded time.
_ARGUMENT_BITS = 1100
_ANGLE_BITS = 90
_LARGEST = int(sys.float_info.max)
_EXACT_TYPES = frozenset({int, Fraction, bool})


class Undefined(ArithmeticError):
    """An expression has no real value here."""


class TooLarge(Undefined):
    def __init__(self) -> None:
        super().__init__("the result is too large (over 1.8e308)")


@final
class Precise(float):
    """A float that keeps the wide number it was rounded from, so that `gamma - 1` has digits."""

    __slots__ = ("wide",)
    wide: Real

    def __new__(cls, wide: Real) -> Self:
        self = super().__new__(cls, wide)
        self.wide = wide
        return self

    def __eq__(self, other: object) -> bool:
        # A change below a float's last place must still reach the values that depend on it.
        return bool(self.wide == other.wide if type(other) is Precise else float(self) == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


@functools.cache
def mp() -> Any:
    """Our own mpmath context, so that nobody else's precision applies."""
    import mpmath

    context = mpmath.MPContext()
    context.prec = WIDE_BITS
    return context


def is_exact(value: Real) -> bool:
    return type(value) in _EXACT_TYPES


def wide(value: Real) -> Real:
    if type(value) is Precise:
        return value.wide
    if type(value) is Fraction:
        return mp().convert(value)
    return mp().mpf(value) if isinstance(value, (int, float)) else value


def decimal(value: float) -> Exact:
    """The number that a person means by this float: 0.1 is one tenth."""
    digits, _, exponent = repr(value).partition("e")
    whole, _, part = digits.partition(".")
    shift = int(exponent or 0) - len(part)
    numerator = int(whole + part)
    return int(numerator * 10**shift) if shift >= 0 else tidy(Fraction(numerator, 10**-shift))


def rational(value: Real) -> Exact:
    """The exact value of any number within the range of floats."""
    if isinstance(value, int | Fraction):
        return value
    if isinstance(value, float):
        return tidy(Fraction(value))
    if value and abs(mp().mag(value)) > EXACT_BITS:
        raise TooLarge
    sign, mantissa, exponent, _ = value._mpf_
    return tidy((-1) ** sign * int(mantissa) * Fraction(2) ** exponent)


def tidy(value: Exact) -> Exact:
    return value.numerator if value.denominator == 1 else value


def magnitude(value: Real) -> Real:
    """`abs`, for any kind of number; type checkers lose track of it on a union."""
    return abs(value)


def bits(value: Exact) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def store(value: Real) -> Number:
    """The form in which a variable holds a result."""
    if type(value) in _EXACT_TYPES:
        size = value.numerator.bit_length()
        if size > 1000 and magnitude(value) > _LARGEST:
            raise TooLarge
        is_short = size <= EXACT_BITS >= value.denominator.bit_length()
        return tidy(value) if is_short else float(value)
    rounded = float(value)
    if not math.isfinite(rounded):
        raise TooLarge
    return rounded + 0.0


def public(value: Stored) -> Scalar:
    return float(value) if isinstance(value, Fraction | Precise) else value


def show(value: Stored) -> str:
    """A value for a message, without the noise in a float's last digits."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return quote(value)
    return str(value) if isinstance(value, int) and abs(value) < 10**21 else f"{float(value):.15g}"


def close(a: Real, b: Real, tolerance: float) -> bool:
    if is_exact(a) != is_exact(b) or type(a) is not type(b):
        a, b = _comparable(a), _comparable(b)
    return bool(a == b or abs(a - b) / max(abs(a), abs(b)) <= tolerance)


def _comparable(value: Real) -> Real:
    return value if is_exact(value) else rational(store(value))


def settle(value: Real) -> Exact:
    """What to round or compare: `log10(1000)` must not be a hair under 3."""
    return value if is_exact(value) else decimal(float(store(value)))


def add(terms: Iterable[Real]) -> Real:
    total: Exact = 0
    inexact = []
    for term in terms:
        if type(term) not in _EXACT_TYPES:
            inexact.append(wide(term))
            continue
        total = total + term if total else term
        if type(total) is Fraction and total.denominator.bit_length() > EXACT_BITS:
            inexact.append(wide(total))
            total = 0
    if not inexact:
        return tidy(total)
    if total:
        inexact.append(wide(total))
    if len(inexact) == 1:
        return inexact[0]
    context = mp()
    result = sum(inexact[1:], inexact[0])
    if result and context.mag(result) < max(map(context.mag, inexact)) - _NOISE_BITS:
        return context.zero
    return result


def multiply(factors: Iterable[Real]) -> Real:
    numerator, denominator, inexact = 1, 1, None
    for factor in factors:
        if type(factor) in _EXACT_TYPES:
            top, bottom = factor.as_integer_ratio()
            numerator *= top
            denominator *= bottom
            if numerator.bit_length() <= EXACT_BITS >= denominator.bit_length():
                continue
            reduced = Fraction(numerator, denominator)
            if bits(reduced) <= EXACT_BITS:
                numerator, denominator = reduced.numerator, reduced.denominator
                continue
            factor, numerator, denominator = reduced, 1, 1
        inexact = wide(factor) if inexact is None else inexact * wide(factor)
    if inexact is None or numerator == 0:
        return numerator if denominator == 1 else tidy(Fraction(numerator, denominator))
    if numerator == denominator:
        return inexact
    inexact = inexact if numerator == 1 else inexact * numerator
    return inexact if denominator == 1 else inexact / denominator


def reciprocal(value: Real) -> Real:
    if not value:
        raise Undefined("division by zero")
    if is_exact(value):
        return tidy(Fraction(value.denominator, value.numerator))
    return 1 / wide(value)


def divide(a: Real, b: Real) -> Real:
    return multiply((a, reciprocal(b)))


def is_whole(value: Real) -> bool:
    return bool(value.denominator == 1 if is_exact(value) else mp().isint(value))


def power(base: Real, exponent: Real) -> Real:
    if not base:
        if exponent < 0:
            raise Undefined("division by zero")
        return base if exponent else 1
    if is_exact(base) and is_exact(exponent):
        root = _exact_root(base, exponent.denominator)
        count = exponent.numerator
        if root is not None and (bits(root) - 1) * abs(count) <= EXACT_BITS and bits(count) < 64:
            return root**count if count >= 0 else reciprocal(root**-count)
    if not is_whole(exponent) and base < 0:
        raise Undefined("a fractional power of a negative number")
    base, exponent = wide(base), wide(exponent)
    if mp().mag(exponent) < 32 and abs(mp().mag(base)) < 2**32:
        return base**exponent
    odd = base < 0 and _bounded(exponent) % 2 == 1
    return (-1 if odd else 1) * exp(exponent * mp().ln(abs(base)))


def _exact_root(value: Exact, degree: int) -> Exact | None:
    if degree == 1:
        return value
    if value < 0 or (degree > 2 and bits(value) > 1000):
        return None
    roots = []
    for part in (value.numerator, value.denominator):
        if part > 1 and degree > part.bit_length():
            return None
        root = math.isqrt(part) if degree == 2 else round(part ** (1 / degree))
        if root**degree != part:
            return None
        roots.append(root)
    return tidy(Fraction(*roots))


def _bounded(value: Real) -> Real:
    value = wide(value)
    if mp().mag(value) > _ARGUMENT_BITS:
        raise TooLarge
    return value


def sqrt(value: Real) -> Real:
    if value < 0:
        raise Undefined("the square root of a negative number")
    root = _exact_root(value, 2) if is_exact(value) else None
    return mp().sqrt(wide(value)) if root is None else root


def log(value: Real) -> Real:
    if value <= 0:
        raise Undefined("the logarithm of a number that is not positive")
    return 0 if value == 1 else mp().ln(wide(value))


def log10(value: Real) -> Real:
    result = log(value) / mp().ln10
    whole = round(float(result)) if is_exact(value) else None
    return whole if whole is not None and Fraction(10) ** whole == value else result


def _wave(name: str, value: Real) -> Real:
    angle = wide(value)
    if mp().mag(angle) > _ANGLE_BITS:
        raise Undefined("the angle is too large to place on the circle")
    result = getattr(mp(), name)(angle)
    noise = mp().mag(result) < min(mp().mag(angle) - _NOISE_BITS, -64)
    return mp().zero if noise else result


def sin(value: Real) -> Real:
    return _wave("sin", value) if value else 0


def cos(value: Real) -> Real:
    return _wave("cos", value) if value else 1


def tan(value: Real) -> Real:
    return divide(sin(value), cos(value))


def _within_one(value: Real) -> Real:
    if abs(value) > 1:
        raise Undefined("asin or acos of a number outside [-1, 1]")
    return wide(value)


def atan2(y: Real, x: Real) -> Real:
    return 0 if not y and x >= 0 else mp().atan2(wide(y), wide(x))


def _levelled(value: Real) -> Real:
    """Beyond this, 160 bits cannot tell `tanh` or `erf` from 1."""
    return wide(max(-1_000, min(value, 1_000)))


def _from_one(value: Real) -> Real:
    if value < 1:
        raise Undefined("cosh is at least 1")
    return wide(value)


def _short_of_one(value: Real) -> Real:
    if abs(value) >= 1:
        raise Undefined("tanh and erf lie between -1 and 1")
    return wide(value)


def _of_mpmath(
    name: str, guard: Callable[[Real], Real], exact: tuple[int, int] = (0, 0)
) -> Callable[[Real], Real]:
    """mpmath's function of a guarded argument, but for the one point where its value is `exact`."""
    at, there = exact
    return lambda value: there if value == at else getattr(mp(), name)(guard(value))


exp = _of_mpmath("exp", _bounded, (0, 1))
asin = _of_mpmath("asin", _within_one)
acos = _of_mpmath("acos", _within_one, (1, 0))
atan = _of_mpmath("atan", wide)
sinh = _of_mpmath("sinh", _bounded)
cosh = _of_mpmath("cosh", _bounded, (0, 1))
tanh = _of_mpmath("tanh", _levelled)
erf = _of_mpmath("erf", _levelled)
asinh = _of_mpmath("asinh", wide)
acosh = _of_mpmath("acosh", _from_one, (1, 0))
atanh = _of_mpmath("atanh", _short_of_one)
erfinv = _of_mpmath("erfinv", _short_of_one)


def floor_divide(a: Real, b: Real) -> int:
    return math.floor(settle(divide(a, b)))


def remainder(a: Real, b: Real) -> Real:
    return add((a, multiply((-floor_divide(a, b), b))))


def round_half_away(value: Real, places: Real = 0) -> Exact:
    if not is_whole(places) or abs(places) > 400:
        raise Undefined("round takes a whole number of places, up to 400")
    scale = Fraction(10) ** int(places)
    rounded = math.floor(magnitude(settle(value)) * scale + Fraction(1, 2)) / scale
    return tidy(-rounded if value < 0 else rounded)
