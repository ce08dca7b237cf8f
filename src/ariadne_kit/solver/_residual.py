"""Decides whether values satisfy an equation. Every candidate root passes through here.

A tree is measured for its value, its largest term, and a bound on its rounding error. Floats
settle nearly every case; where underflow, cancellation or a pole leaves doubt, mpmath decides.
"""

import math
import sys
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from . import _numbers as numbers
from ._evaluate import evaluate
from ._numbers import Precise, Real, Undefined, is_exact
from ._operators import OPERATORS
from ._tree import Node

STRICT = 1e-14
"""The tolerance for a point that only touches zero, where no change of sign vouches for it."""

_EPSILON = sys.float_info.epsilon
_TINY = 5e-324
_SWAMPED = 1e-3
_JUMPS = frozenset(name for name, each in OPERATORS.items() if each.jumps)
_Measure: TypeAlias = tuple[Real, Real, Real]


class _Unsure(Undefined):
    """Rounding hides whether the expression is defined here."""


class _Arithmetic(NamedTuple):
    lift: Callable[[Real], Real]
    functions: Mapping[str, Callable[..., Real]]
    rounding: float
    underflow: float
    stored_error: float
    """The relative error of a stored float."""


_FLOAT_FUNCTIONS = {name: each.floats for name, each in OPERATORS.items() if each.floats}
_WIDE_FUNCTIONS = {name: each.exact for name, each in OPERATORS.items()}
_FLOATS = _Arithmetic(float, _FLOAT_FUNCTIONS, _EPSILON, _TINY, 4 * _EPSILON)
_WIDE = _Arithmetic(numbers.wide, _WIDE_FUNCTIONS, 2.0 ** (14 - numbers.WIDE_BITS), 0, 4 * _EPSILON)
_WIDE_LITERAL = _WIDE._replace(stored_error=0)
_CARRIED = _WIDE._replace()
"""Trusts a `Precise` value beyond its float."""
# Leaves room for what the steps before this one lost of their 160 bits.
_CARRIED_ERROR = 2.0**-100
_PRINTED = _WIDE._replace(stored_error=5e-15)
"""For values that were written out to 15 digits."""


def holds(residual: Node, values: Mapping[str, Real], tolerance: float) -> bool:
    """Whether `residual` is defined and zero, to within `tolerance` of its largest term."""
    try:
        value, term, error = _measure(residual, values, _FLOATS)
        if abs(value) + error <= tolerance * term < math.inf:
            return True
        if math.inf > abs(value) - 2 * error > tolerance * term:
            return False
    except (ArithmeticError, ValueError):
        pass
    try:
        value, term, error = _measure(residual, values, _WIDE)
    except _Unsure:
        return _is_exactly_zero(residual, values)
    except Undefined:
        return False
    return bool(abs(value) <= tolerance * term + error)


def is_only_noise(residual: Node, values: Mapping[str, Real]) -> bool:
    """Whether the rounding of earlier steps is all that keeps `residual` from zero."""
    if not holds(residual, values, 0):
        return False
    try:
        value, _, error = _measure(residual, values, _CARRIED)
    except Undefined:
        return True
    return bool(abs(value) <= error)


def holds_as_printed(residual: Node, values: Mapping[str, Real], tolerance: float) -> bool:
    """Whether the last place of long decimals explains the gap: `sin(3.14159265358979)` is 0."""
    rounded = {name: float(value) for name, value in values.items() if _is_long(value)}
    if not rounded:
        return False
    try:
        value, term, error = _measure(residual, {**values, **rounded}, _PRINTED)
    except Undefined:
        return False
    return bool(abs(value) <= tolerance * term + error)


def _is_long(value: Real) -> bool:
    return type(value) is Fraction and float(f"{float(value):.13g}") != float(value)


def sign(residual: Node, values: Mapping[str, Real]) -> int | None:
    """-1, 0 or 1, or None where even 160 bits cannot tell. Raises `Undefined`."""
    try:
        value, _, error = _measure(residual, values, _FLOATS)
        if math.inf > abs(value) > 2 * error:
            return 1 if value > 0 else -1
    except (ArithmeticError, ValueError):
        pass
    try:
        value, _, error = _measure(residual, values, _WIDE_LITERAL)
        if abs(value) > 2 * error:
            return 1 if value > 0 else -1
    except _Unsure:
        pass
    value = evaluate(residual, values)
    return (value > 0) - (value < 0) if is_exact(value) else None


def _is_exactly_zero(residual: Node, values: Mapping[str, Real]) -> bool:
    try:
        value = evaluate(residual, values)
    except Undefined:
        return False
    return is_exact(value) and not value


def _measure(node: Node, values: Mapping[str, Real], using: _Arithmetic) -> _Measure:
    op = node.op
    if op == "var" or op == "const":
        given = values[node.value] if op == "var" else node.value
        value = using.lift(given)
        size = abs(value)
        if type(given) is Precise and using is _CARRIED:
            return value, size, size * _CARRIED_ERROR
        if isinstance(given, float) and using.stored_error:
            return value, size, size * using.stored_error + _TINY
        return value, size, size * using.rounding + using.underflow if value or given else 0
    if op == "+":
        total = largest = error = 0
        for arg in node.args:
            value, term, slack = _measure(arg, values, using)
            total += value
            error += slack + abs(total) * using.rounding
            if term > largest:
                largest = term
        return total, largest, error
    if op == "*":
        total, largest, error = _measure(node.args[0], values, using)
        for arg in node.args[1:]:
            value, term, slack = _measure(arg, values, using)
            before, size = abs(total), abs(value)
            total *= value
            largest = max(largest * size, before * term)
            error = error * (size + slack) + before * slack + before * size * using.rounding
            if before and size:
                error += using.underflow
        return total, largest, error
    if op == "neg":
        value, term, error = _measure(node.args[0], values, using)
        return -value, term, error
    if op == "inv":
        value, _, error = _measure(node.args[0], values, using)
        size = abs(value)
        if size <= 2 * error:
            raise _Unsure
        return 1 / value, 1 / size, (2 * error / size + using.rounding) / size + using.underflow
    if op == "if":
        return _measure(node.args[1 if evaluate(node.args[0], values) else 2], values, using)
    if op in _JUMPS or op == "undefined":
        # Rounding to cents must see the exact decimal, not its nearest float.
        value = using.lift(evaluate(node, values))
        size = abs(value)
        term = abs(using.lift(evaluate(node.args[0], values))) if op == "%" else size
        return value, term, size * using.rounding
    return _measure_function(node, [_measure(arg, values, using) for arg in node.args], using)


def _measure_function(node: Node, args: list[_Measure], using: _Arithmetic) -> _Measure:
    op, function = node.op, using.functions[node.op]
    point = [value for value, _, _ in args]
    if OPERATORS[op].form == "extreme":
        result = function(*point)
        errors = [error for value, _, error in args if abs(value - result) <= 2 * error]
        if not errors:  # A search has run off to infinity.
            raise _Unsure
        return result, abs(result), max(errors)
    if op in ("log", "log10", "tan") or (op == "**" and point[1] < 0):
        distance = using.functions["cos"](point[0]) if op == "tan" else point[0]
        if abs(distance) <= 2 * args[0][2]:
            raise _Unsure
    # The error is how far the result moves when each argument moves by its own.
    nearby = []
    for index, (value, _, error) in enumerate(args):
        if not error or (op == "**" and index == 1 and point[0] <= 0):
            continue
        for moved in (value - error, value + error):
            try:
                nearby.append(function(*point[:index], moved, *point[index + 1 :]))
            except (Undefined, ValueError):
                if using is _FLOATS:
                    raise
    try:
        result = using.lift(function(*point))
    except Undefined:
        if not nearby:
            raise
        # On the edge of its domain, to within rounding: `sqrt(x**2 - 2)` at the root of 2.
        result = using.lift(nearby[0])
        nearby.append(0 if op in ("sqrt", "**") else result)
    size = abs(result)
    error = len(args) * max([abs(other - result) for other in nearby], default=0)
    if _is_swamped(op, args, size, error):
        raise _Unsure
    term = args[0][1] if op == "abs" else size
    return result, term, error + 2 * size * using.rounding + using.underflow


def _is_swamped(op: str, args: list[_Measure], size: Real, error: Real) -> bool:
    """Whether an argument's last place decides the result, so that any value would seem to fit."""
    if op in ("sin", "cos", "tan", "exp", "sinh", "cosh"):
        return bool(args[0][2] > _SWAMPED and (op != "exp" or args[0][0] > 0))
    if op == "**":
        base, _, slack = args[0]
        if abs(base) <= slack:
            return bool(error > _SWAMPED)
        return bool(slack < _SWAMPED * abs(base) and size > 1 and error > 100 * _SWAMPED * size)
    return op == "atan2" and error > _SWAMPED
