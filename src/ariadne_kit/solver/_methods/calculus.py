"""Derivatives of trees, and the last digits of a root."""

from collections.abc import Callable
from fractions import Fraction

from .. import _numbers as numbers
from .._evaluate import evaluate
from .._numbers import Real, Undefined
from .._tree import ONE, ZERO, Node, call, const

_HALF = const(Fraction(1, 2))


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


def _arc_slope(x: Node) -> Node:
    return call("inv", call("sqrt", _sum(ONE, _negative(_square(x)))))


_SLOPES: dict[str, Callable[[Node], Node]] = {
    "inv": lambda x: _negative(call("inv", _square(x))),
    "abs": lambda x: call("sign", x),
    "sqrt": lambda x: _product(_HALF, call("inv", call("sqrt", x))),
    "exp": lambda x: call("exp", x),
    "log": lambda x: call("inv", x),
    "log10": lambda x: call("inv", _product(x, const(numbers.log(10)))),
    "sin": lambda x: call("cos", x),
    "cos": lambda x: _negative(call("sin", x)),
    "tan": lambda x: _sum(ONE, _square(call("tan", x))),
    "asin": _arc_slope,
    "acos": lambda x: _negative(_arc_slope(x)),
    "atan": lambda x: call("inv", _sum(ONE, _square(x))),
}


def derivative(node: Node, name: str) -> Node:
    """The derivative wherever there is one. A step function's is zero."""
    op, args = node.op, node.args
    if op == "var":
        return ONE if node.value == name else ZERO
    slopes = [derivative(arg, name) for arg in args]
    if op in ("floor", "ceil", "round", "//", "sign") or all(slope is ZERO for slope in slopes):
        return ZERO
    if op == "+":
        return _sum(*slopes)
    if op == "neg":
        return _negative(slopes[0])
    if op == "*":
        moving = [(i, slope) for i, slope in enumerate(slopes) if slope is not ZERO]
        return _sum(*(_product(slope, *args[:i], *args[i + 1 :]) for i, slope in moving))
    if op in _SLOPES:
        return _product(_SLOPES[op](args[0]), slopes[0])
    if op in ("min", "max"):
        return _extreme(op, args, slopes)
    (a, b), (da, db) = args, slopes
    if op == "%":
        return _sum(da, _negative(_product(db, call("//", a, b))))
    if op == "atan2":
        cross = _sum(_product(b, da), _negative(_product(a, db)))
        return _product(cross, call("inv", _sum(_square(a), _square(b))))
    lowered = const(numbers.add((b.value, -1))) if b.op == "const" else _sum(b, const(-1))
    return _sum(_product(b, call("**", a, lowered), da), _product(node, call("log", a), db))


def _extreme(op: str, args: tuple[Node, ...], slopes: list[Node]) -> Node:
    """From `max(a, b) = (a + b + abs(a - b)) / 2`, on halves of the list."""
    if len(args) == 1:
        return slopes[0]
    middle = len(args) // 2
    a, b = (
        part[0] if len(part) == 1 else call(op, *part) for part in (args[:middle], args[middle:])
    )
    da, db = (
        _extreme(op, args[:middle], slopes[:middle]),
        _extreme(op, args[middle:], slopes[middle:]),
    )
    side = call("sign", _sum(a, _negative(b)) if op == "max" else _sum(b, _negative(a)))
    first, second = _sum(ONE, side), _sum(ONE, _negative(side))
    return _product(_HALF, _sum(_product(first, da), _product(second, db)))


def polish(f: Node, slope: Node, name: str, root: float) -> Real:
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
