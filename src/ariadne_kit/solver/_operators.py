"""The one table of numeric operators.

The parser, exact evaluation, the check of a result, derivatives, inversion, the check of dimensions
and both kinds of interval arithmetic read it. An operator whose `form` already exists needs nothing
but its row.
"""

import functools
import importlib
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from math import inf
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _numbers as numbers
from ._numbers import Real, is_exact, settle
from ._tree import ONE, ZERO, Node, call, const, var

Form: TypeAlias = Literal[
    "sum",
    "product",
    "negation",
    "reciprocal",
    "power",
    "monotone",
    "even",
    "wave",
    "tangent",
    "angle",
    "extreme",
    "steps",
    "sign",
    "rounding",
    "quotient",
    "remainder",
    "constant",
]
"""The look of an operator's graph, from which its bounds over a range follow."""

Dimension: TypeAlias = Fraction | Literal["same", "compared", "pure", "product", "ratio", "power"]
"""A fraction is the power to which the first argument's dimension is raised."""

_Derivative: TypeAlias = Callable[[Node, Sequence[Node]], Node]

ARGUMENT = var("x")
"""What an `inverse` is written in."""


class Operator(NamedTuple):
    form: Form
    exact: Callable[..., Real]
    """Its value: exact where that is possible, else to 160 bits."""
    floats: Callable[..., Real] | None
    """Its value in floats, unless that needs `exact` or is plain arithmetic."""
    array: str | None
    """The name of numpy's function for it, or else scipy's."""
    derivative: _Derivative
    """From the node, and the derivatives of its arguments."""
    dimension: Dimension
    arity: tuple[int, float] | None = (1, 1)
    """The least and most arguments, or None if it is not written as a call."""
    inverse: Node | None = None
    """The argument that gives a value. An even function also has its opposite."""
    domain: tuple[float, float] = (-inf, inf)
    image: tuple[float, float] = (-inf, inf)
    """Holds all its values."""
    falls: bool = False
    """Whether a monotone function decreases, or an extreme is the least argument."""
    crest: float = 0.0
    """Where a wave is highest."""
    piecewise: bool = False
    """Whether its behaviour on one stretch says nothing of another."""

    @property
    def on_arrays(self) -> Any:
        """Its function on arrays, which only workers ask for."""
        return _array_function(self.array)

    @property
    def jumps(self) -> bool:
        return self.form in ("steps", "sign", "rounding", "quotient", "remainder")


@functools.cache
def _array_function(name: str) -> Any:
    library = "scipy.special" if name in ("erf", "erfinv") else "numpy"
    return getattr(importlib.import_module(library), name)


def derivative(node: Node, name: object) -> Node:
    """The derivative wherever there is one. A step function's is zero."""
    if node.op == "var":
        return ONE if node.value == name else ZERO
    slopes = [derivative(arg, name) for arg in node.args]
    if all(slope is ZERO for slope in slopes):
        return ZERO
    return OPERATORS[node.op].derivative(node, slopes)


def _product(*factors: Node) -> Node:
    if any(factor is ZERO for factor in factors):
        return ZERO
    kept = [factor for factor in factors if factor is not ONE] or [ONE]
    return kept[0] if len(kept) == 1 else call("*", *kept)


def _sum(*terms: Node) -> Node:
    kept = [term for term in terms if term is not ZERO] or [ZERO]
    return kept[0] if len(kept) == 1 else call("+", *kept)


def _negative(node: Node) -> Node:
    return ZERO if node is ZERO else call("neg", node)


def _square(node: Node) -> Node:
    return call("**", node, const(2))


def _chain(slope: Callable[[Node], Node]) -> _Derivative:
    return lambda node, slopes: _product(slope(node.args[0]), slopes[0])


def _undoing(op: str) -> _Derivative:
    """For the inverse of `op`: one over the slope that `op` has at the result."""
    return lambda node, slopes: _product(
        call("inv", OPERATORS[op].derivative(call(op, node), [ONE])), slopes[0]
    )


def _flat(node: Node, slopes: Sequence[Node]) -> Node:
    return ZERO


def _arc_slope(x: Node) -> Node:
    return call("inv", call("sqrt", _sum(ONE, _negative(_square(x)))))


def _bell(x: Node) -> Node:
    scale = _product(const(2), call("inv", call("sqrt", call("pi"))))
    return _product(scale, call("exp", _negative(_square(x))))


def _of_product(node: Node, slopes: Sequence[Node]) -> Node:
    moving = [(i, slope) for i, slope in enumerate(slopes) if slope is not ZERO]
    return _sum(*(_product(slope, *node.args[:i], *node.args[i + 1 :]) for i, slope in moving))


def _of_power(node: Node, slopes: Sequence[Node]) -> Node:
    (a, b), (da, db) = node.args, slopes
    lowered = const(numbers.add((b.value, -1))) if b.op == "const" else _sum(b, const(-1))
    rest = a if lowered == ONE else call("**", a, lowered)
    return _sum(_product(b, rest, da), _product(node, call("log", a), db))


def _of_remainder(node: Node, slopes: Sequence[Node]) -> Node:
    return _sum(slopes[0], _negative(_product(slopes[1], call("//", *node.args))))


def _of_angle(node: Node, slopes: Sequence[Node]) -> Node:
    (a, b), (da, db) = node.args, slopes
    cross = _sum(_product(b, da), _negative(_product(a, db)))
    return _product(cross, call("inv", _sum(_square(a), _square(b))))


def _of_extreme(node: Node, slopes: Sequence[Node]) -> Node:
    """From `max(a, b) = (a + b + abs(a - b)) / 2`, on halves of the list."""
    if len(slopes) == 1:
        return slopes[0]
    op, middle = node.op, len(slopes) // 2
    a, b = (
        part[0] if len(part) == 1 else call(op, *part)
        for part in (node.args[:middle], node.args[middle:])
    )
    da, db = _of_extreme(a, slopes[:middle]), _of_extreme(b, slopes[middle:])
    side = call("sign", _sum(a, _negative(b)) if op == "max" else _sum(b, _negative(a)))
    first, second = _sum(ONE, side), _sum(ONE, _negative(side))
    return _product(_HALF, _sum(_product(first, da), _product(second, db)))


def _order(values: tuple[Real, ...]) -> Callable[[Real], Real]:
    return settle if all(map(is_exact, values)) else numbers.wide


_HALF = const(Fraction(1, 2))
_POSITIVE = (math.ulp(0), inf)
_NOT_NEGATIVE = (0.0, inf)
_UNIT = (-1.0, 1.0)
# The float nearest to pi is below it.
_PI = math.nextafter(math.pi, inf)

# fmt: off
OPERATORS: dict[str, Operator] = {
    "+": Operator(
        "sum", lambda *xs: numbers.add(xs), None, "add",
        lambda node, slopes: _sum(*slopes), "same", None,
    ),
    "*": Operator(
        "product", lambda *xs: numbers.multiply(xs), None, "multiply", _of_product, "product", None,
    ),
    "neg": Operator(
        "negation", operator.neg, None, "negative",
        lambda node, slopes: _negative(slopes[0]), "same", None, call("neg", ARGUMENT),
    ),
    "inv": Operator(
        "reciprocal", numbers.reciprocal, None, "reciprocal",
        _chain(lambda x: _negative(call("inv", _square(x)))), Fraction(-1), None,
        call("inv", ARGUMENT),
    ),
    "**": Operator("power", numbers.power, math.pow, "power", _of_power, "power", None),
    "//": Operator(
        "quotient", numbers.floor_divide, None, "floor_divide", _flat, "ratio", None,
        piecewise=True,
    ),
    "%": Operator(
        "remainder", numbers.remainder, None, "mod", _of_remainder, "same", None, piecewise=True,
    ),
    "abs": Operator(
        "even", abs, abs, "abs", _chain(lambda x: call("sign", x)), "same",
        inverse=ARGUMENT, image=_NOT_NEGATIVE, piecewise=True,
    ),
    "sqrt": Operator(
        "monotone", numbers.sqrt, math.sqrt, "sqrt",
        _chain(lambda x: _product(_HALF, call("inv", call("sqrt", x)))), Fraction(1, 2),
        inverse=_square(ARGUMENT), domain=_NOT_NEGATIVE, image=_NOT_NEGATIVE,
    ),
    "exp": Operator(
        "monotone", numbers.exp, math.exp, "exp", _chain(lambda x: call("exp", x)), "pure",
        inverse=call("log", ARGUMENT), image=_NOT_NEGATIVE,
    ),
    "log": Operator(
        "monotone", numbers.log, math.log, "log", _chain(lambda x: call("inv", x)), "pure",
        (1, 2), call("exp", ARGUMENT), domain=_POSITIVE,
    ),
    "log10": Operator(
        "monotone", numbers.log10, math.log10, "log10",
        _chain(lambda x: call("inv", _product(x, call("log", const(10))))), "pure",
        inverse=call("**", const(10), ARGUMENT), domain=_POSITIVE,
    ),
    "sin": Operator(
        "wave", numbers.sin, math.sin, "sin", _chain(lambda x: call("cos", x)), "pure",
        image=_UNIT, crest=math.pi / 2,
    ),
    "cos": Operator(
        "wave", numbers.cos, math.cos, "cos", _chain(lambda x: _negative(call("sin", x))), "pure",
        image=_UNIT,
    ),
    "tan": Operator(
        "tangent", numbers.tan, math.tan, "tan",
        _chain(lambda x: _sum(ONE, _square(call("tan", x)))), "pure",
    ),
    "asin": Operator(
        "monotone", numbers.asin, math.asin, "arcsin", _chain(_arc_slope), "pure",
        inverse=call("sin", ARGUMENT), domain=_UNIT, image=(-_PI / 2, _PI / 2),
    ),
    "acos": Operator(
        "monotone", numbers.acos, math.acos, "arccos",
        _chain(lambda x: _negative(_arc_slope(x))), "pure",
        inverse=call("cos", ARGUMENT), domain=_UNIT, image=(0.0, _PI), falls=True,
    ),
    "atan": Operator(
        "monotone", numbers.atan, math.atan, "arctan",
        _chain(lambda x: call("inv", _sum(ONE, _square(x)))), "pure",
        inverse=call("tan", ARGUMENT), image=(-_PI / 2, _PI / 2),
    ),
    "atan2": Operator(
        "angle", numbers.atan2, math.atan2, "arctan2", _of_angle, "compared", (2, 2),
        image=(-_PI, _PI),
    ),
    "floor": Operator(
        "steps", lambda x: math.floor(settle(x)), math.floor, "floor", _flat, "same",
        piecewise=True,
    ),
    "ceil": Operator(
        "steps", lambda x: math.ceil(settle(x)), math.ceil, "ceil", _flat, "same", piecewise=True,
    ),
    "round": Operator(
        "rounding", numbers.round_half_away, None, None, _flat, Fraction(1), (1, 2), piecewise=True,
    ),
    "min": Operator(
        "extreme", lambda *xs: min(xs, key=_order(xs)), min, "minimum", _of_extreme, "same",
        (2, inf), falls=True, piecewise=True,
    ),
    "max": Operator(
        "extreme", lambda *xs: max(xs, key=_order(xs)), max, "maximum", _of_extreme, "same",
        (2, inf), piecewise=True,
    ),
    "sinh": Operator(
        "monotone", numbers.sinh, math.sinh, "sinh", _chain(lambda x: call("cosh", x)), "pure",
        inverse=call("asinh", ARGUMENT),
    ),
    "cosh": Operator(
        "even", numbers.cosh, math.cosh, "cosh", _chain(lambda x: call("sinh", x)), "pure",
        inverse=call("acosh", ARGUMENT), image=(1.0, inf),
    ),
    "tanh": Operator(
        "monotone", numbers.tanh, math.tanh, "tanh",
        _chain(lambda x: call("inv", _square(call("cosh", x)))), "pure",
        inverse=call("atanh", ARGUMENT), image=_UNIT,
    ),
    "erf": Operator(
        "monotone", numbers.erf, math.erf, "erf", _chain(_bell), "pure",
        inverse=call("erfinv", ARGUMENT), image=_UNIT,
    ),
    "sign": Operator(
        "sign", lambda x: (x > 0) - (x < 0), None, "sign", _flat, Fraction(0), image=_UNIT,
        piecewise=True,
    ),
    # Only inverses hold these four.
    "asinh": Operator("monotone", numbers.asinh, None, "arcsinh", _undoing("sinh"), "pure", None),
    "acosh": Operator(
        "monotone", numbers.acosh, None, "arccosh", _undoing("cosh"), "pure", None,
        domain=(1.0, inf), image=_NOT_NEGATIVE,
    ),
    "atanh": Operator(
        "monotone", numbers.atanh, None, "arctanh", _undoing("tanh"), "pure", None, domain=_UNIT,
    ),
    "erfinv": Operator(
        "monotone", numbers.erfinv, None, "erfinv", _undoing("erf"), "pure", None, domain=_UNIT,
    ),
    "pi": Operator(
        "constant", lambda: +numbers.mp().pi, lambda: math.pi, None, _flat, "pure", None,
    ),
    "e": Operator("constant", lambda: +numbers.mp().e, lambda: math.e, None, _flat, "pure", None),
}
# fmt: on

PIECEWISE = frozenset(name for name, each in OPERATORS.items() if each.piecewise)
CONSTANTS = frozenset(name for name, each in OPERATORS.items() if each.form == "constant")
