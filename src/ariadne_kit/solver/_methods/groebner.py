"""Small polynomial systems: sympy's Gröbner bases reduce them to one polynomial in one unknown.

This runs only in a worker, where a timer can interrupt sympy and the pool can kill it.
"""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

from .. import _numbers as numbers
from .._clock import Clock, OutOfTime
from .._tree import Node, walk
from .polynomials import approximate, integral
from .problem import Point, Problem, Roots

_MAX_UNKNOWNS = 8
_MAX_DEGREE = 12
_MAX_BEZOUT = 64
_CPU_SECONDS = 1.5
# The basis has huge coefficients that cancel, so a root goes in with far more than 160 bits.
_ROOT_BITS = 1_200


def solve_polynomial(problem: Problem, clock: Clock) -> Roots | None:
    """Every real root, or None if the system is not small, polynomial and finite in roots."""
    if not len(problem.unknowns) <= min(_MAX_UNKNOWNS, len(problem.equations)):
        return None
    if not all(_is_rational(node) for tree in problem.equations for node in walk(tree)):
        return None
    degrees = sorted(max(1, _degree(tree)) for tree in problem.equations)
    if math.prod(degrees[: len(problem.unknowns)]) > _MAX_BEZOUT:
        return None
    import sympy

    try:
        with _cpu_limit():
            return _solve(sympy, problem, clock)
    except OutOfTime:
        return None


def _is_rational(node: Node) -> bool:
    if node.op == "**":
        exponent = node.args[1].value
        return type(exponent) is int and abs(exponent) <= _MAX_DEGREE
    return node.op in ("var", "const", "+", "*", "neg", "inv")


def _degree(node: Node) -> int:
    degrees = [_degree(arg) for arg in node.args]
    if node.op == "**":
        return degrees[0] * abs(int(node.args[1].value))
    return sum(degrees) if node.op == "*" else max(degrees, default=int(node.op == "var"))


@contextmanager
def _cpu_limit() -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise OutOfTime

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _solve(sympy: Any, problem: Problem, clock: Clock) -> Roots | None:
    symbols = {name: sympy.Symbol(f"x{index}") for index, name in enumerate(problem.unknowns)}
    ratios = [
        sympy.fraction(sympy.together(_convert(sympy, t, symbols))) for t in problem.equations
    ]
    system, unknowns = [top for top, _ in ratios], list(symbols.values())
    divisors = {bottom for _, bottom in ratios if bottom.free_symbols}
    if divisors:
        # Without this, clearing denominators would turn every pole into a root.
        unknowns.append(sympy.Symbol("z"))
        system.append(unknowns[-1] * sympy.Mul(*divisors) - 1)
    # A mix of the unknowns that takes a different value at each root, so that it labels them.
    label = sympy.Symbol("t")
    system.append(label - sum((3**i + 4 * i) * x for i, x in enumerate(symbols.values())))
    for _ in range(2):
        basis = sympy.groebner(system, *unknowns, label, order="grevlex", domain="QQ")
        if basis.exprs == [1]:
            return Roots([], "groebner", contradiction=True)
        if not basis.is_zero_dimensional:
            return None
        *definitions, last = basis.fglm("lex").exprs
        leads = [sympy.Poly(each, *unknowns).terms()[0] for each in definitions]
        if len(definitions) == len(unknowns) and all(sum(m) == 1 and c == 1 for m, c in leads):
            values = [
                _coefficients(sympy, x - d, label)
                for x, d in zip(unknowns, definitions, strict=True)
            ]
            return _read_roots(_coefficients(sympy, last, label), values, problem, clock)
        system = [*basis.exprs, sympy.sqf_part(last)]
    return None


def _convert(sympy: Any, node: Node, symbols: dict[str, Any]) -> Any:
    if node.op == "var":
        return symbols[node.value]
    if node.op == "const":
        return sympy.Rational(numbers.settle(node.value))
    args = [_convert(sympy, arg, symbols) for arg in node.args]
    if node.op in ("neg", "inv"):
        return -args[0] if node.op == "neg" else 1 / args[0]
    return {"+": sympy.Add, "*": sympy.Mul, "**": sympy.Pow}[node.op](*args)


def _coefficients(sympy: Any, polynomial: Any, symbol: Any) -> list[Fraction]:
    return [Fraction(c.p, c.q) for c in reversed(sympy.Poly(polynomial, symbol).all_coeffs())]


def _read_roots(
    labels: list[Fraction], values: list[list[Fraction]], problem: Problem, clock: Clock
) -> Roots:
    constants = [n.value for tree in problem.equations for n in walk(tree) if n.op == "const"]
    exact_system = all(map(numbers.is_exact, constants))
    points = []
    for label, exact in approximate(integral([*labels]), clock, _ROOT_BITS):
        point: Point = {}
        for name, polynomial in zip(problem.unknowns, values, strict=False):
            terms = [c * label**power for power, c in enumerate(polynomial)]
            value = sum(terms, Fraction(0))
            if not exact and abs(value) * 2 ** (_ROOT_BITS - 100) < max(map(abs, terms)):
                value = Fraction(0)
            point[name] = numbers.tidy(value) if exact and exact_system else numbers.wide(value)
        points.append(point)
    return Roots(points, "groebner")
