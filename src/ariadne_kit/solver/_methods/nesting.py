"""Sees an equation as an outer one in some repeated part, such as `cos(x)` or `exp(k*x)`.

Where the outer one is a ratio of polynomials, that settles what intervals cannot: a hyperbolic
tangent written with `exp` overflows on most of the real line.
"""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from .. import _numbers as numbers
from .._numbers import Real
from .._tree import Node, call, const, occurrences, swap, var, walk
from .expansion import UNIT, Monomial, as_tree, expand
from .polynomials import MAX_DEGREE


class Nesting(NamedTuple):
    """The tree is `outer`, with `inner` in the place of the unknown."""

    outer: Node
    inner: Node


class _Growth(NamedTuple):
    """`exp(rate * along + offset)`."""

    along: Monomial
    rate: Real
    offset: Real


def nestings(f: Node, name: str) -> Iterator[Nesting]:
    """The ways to write a folded tree so that its unknown appears only inside one part."""
    unknown, uses = var(name), len(occurrences(f))
    if (exponential := _exponential(f, unknown)) is not None:
        yield exponential
    for part, count in Counter(node for node in walk(f) if node.args).items():
        if count > 1 and count * len(occurrences(part)) == uses:
            yield Nesting(swap(f, {part: unknown}), part)
    if (inner := _wrapped(f)) is not None:
        yield Nesting(swap(f, {inner: unknown}), inner)


def _wrapped(node: Node) -> Node | None:
    """The innermost argument of a function that holds every use, as in `log(x/(1 - x)) - 2`."""
    inner = None
    while len(holders := [arg for arg in node.args if occurrences(arg)]) == 1:
        if node.op not in ("+", "*", "neg") and holders[0].args:
            inner = holders[0]
        node = holders[0]
    return inner


def _exponential(f: Node, unknown: Node) -> Nesting | None:
    """If the unknown is only in two or more whole powers of one exponential."""
    found = [(node, growth) for node in walk(f) if (growth := _growth(node)) is not None]
    growths = dict(found)
    if len(found) < 2 or len({growth.along for growth in growths.values()}) != 1:
        return None
    if occurrences(swap(f, dict.fromkeys(growths, const(1)))):
        return None
    slowest = min(growths.values(), key=lambda growth: abs(growth.rate))
    ratios = {}
    for node, growth in growths.items():
        ratio = numbers.divide(growth.rate, slowest.rate)
        if abs(ratio) > MAX_DEGREE:
            return None
        ratios[node] = Fraction(numbers.rational(ratio)).limit_denominator(MAX_DEGREE)
        if numbers.add((ratio, -ratios[node])):
            return None
    unit = lcm(*(ratio.denominator for ratio in ratios.values()))
    powers = {
        node: call(
            "*",
            const(numbers.exp(growths[node].offset)),
            call("**", unknown, const(int(ratio * unit))),
        )
        for node, ratio in ratios.items()
    }
    exponent = as_tree({slowest.along: numbers.divide(slowest.rate, unit)})
    return Nesting(swap(f, powers), call("exp", exponent))


def _growth(node: Node) -> _Growth | None:
    if node.op == "exp":
        scale = 1
    elif node.op == "**" and node.args[0].op == "const" and 0 < node.args[0].value != 1:
        scale = numbers.log(node.args[0].value)
    else:
        return None
    form = {m: numbers.multiply((scale, c)) for m, c in expand(node.args[-1]).items()}
    offset = form.pop(UNIT, 0)
    if len(form) != 1:
        return None
    ((along, rate),) = form.items()
    return _Growth(along, rate, offset)
