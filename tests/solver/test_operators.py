"""Each row of the table of operators has several forms, which must all be the same function."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from ariadne_kit.solver._evaluate import evaluate
from ariadne_kit.solver._methods.enclosures import Enclosures
from ariadne_kit.solver._methods.intervals import Enclosure
from ariadne_kit.solver._methods.system import _in_floats
from ariadne_kit.solver._numbers import Undefined, wide
from ariadne_kit.solver._operators import ARGUMENT, OPERATORS, derivative
from ariadne_kit.solver._parser import parse
from ariadne_kit.solver._residual import holds
from ariadne_kit.solver._tree import Node, call, const

X = Node("var", (), "x")
# Floats hold these exactly, and none is at a jump or a corner.
POINTS = [Fraction(n, 64) for n in (-301, -83, -41, -5, 7, 45, 79, 211)]
OTHERS = [2, -3, Fraction(3, 4)]
ONLY_IN_INVERSES = ("asinh", "acosh", "atanh", "erfinv")
"""No equation holds these, so they are never checked, or bounded for one unknown."""
STEP = Fraction(1, 10**12)
every_operator = pytest.mark.parametrize("op", OPERATORS)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def trees(op):
    """The operator with `x` in each of its places, and numbers in the others."""
    operator = OPERATORS[op]
    if operator.form == "constant":
        return [call("*", X, call(op))]
    if op == "round":
        return [call(op, X), call(op, X, const(1))]
    if op.isalnum() and (operator.arity or (1,))[0] == 1:
        return [call(op, X)]
    return [call(op, *pair) for n in map(const, OTHERS) for pair in ((X, n), (n, X))]


def value(tree, x):
    try:
        return evaluate(tree, {"x": x})
    except Undefined:
        return None


def samples(op):
    every = [(tree, x, value(tree, x)) for tree in trees(op) for x in POINTS]
    defined = [sample for sample in every if sample[2] is not None]
    assert len(defined) > 1
    return defined


def near(number):
    return pytest.approx(float(number), rel=1e-13, abs=1e-15)


@every_operator
def test_floats_arrays_and_the_check_of_a_result_agree_with_the_exact_value(op):
    floats = OPERATORS[op].floats
    for tree, x, exact in samples(op):
        if floats and tree.op == op:
            assert floats(*(float(value(arg, x)) for arg in tree.args)) == near(exact)
        assert _in_floats(tree, {X: np.array([float(x)])})[0] == near(exact)
        for gap in () if op in ONLY_IN_INVERSES else (0, Fraction(1, 10**6)):
            residual = call("+", tree, const(-exact), const(gap))
            assert holds(residual, {"x": x}, 1e-12) == (not gap)


@every_operator
def test_the_derivative_is_the_slope_of_the_exact_value(op):
    for tree, x, _ in samples(op):
        rise = wide(value(tree, x + STEP)) - wide(value(tree, x - STEP))
        assert float(value(derivative(tree, "x"), x)) == near(rise / wide(2 * STEP))


@every_operator
def test_both_kinds_of_interval_hold_every_value_and_are_tight_at_a_point(op):
    for tree, (start, end) in itertools.product(
        trees(op), itertools.combinations_with_replacement(POINTS, 2)
    ):
        inside = [value(tree, start + (end - start) * Fraction(k, 8)) for k in range(9)]
        defined = [wide(each) for each in inside if each is not None]
        many = Enclosures({X: (np.array([float(start)]), np.array([float(end)]))})
        ranges, smooth = [np.hstack(many.of(tree)).tolist()], [not np.any(many.rough)]
        if op not in ONLY_IN_INVERSES:
            one = Enclosure(tree)
            ranges.append(one.over(float(start), float(end)))
            smooth.append(one.smooth and ranges[-1] is not None)
        for low, high in ranges if defined else ():
            assert low <= min(defined) <= max(defined) <= high
            assert start < end or (low, high) == (near(defined[0]),) * 2
        assert len(defined) == len(inside) or not any(smooth)


@every_operator
def test_the_inverse_the_domain_and_the_image_are_those_of_the_exact_value(op):
    operator = OPERATORS[op]
    for tree, x, exact in samples(op):
        assert operator.image[0] <= wide(exact) <= operator.image[1]
        assert operator.domain[0] <= x <= operator.domain[1]
        if operator.inverse is not None:
            back = evaluate(operator.inverse, {ARGUMENT.value: exact})
            assert float(back) == near(abs(x) if operator.form == "even" else x)
            bounds = Enclosures({X: (np.array([-9.0]), np.array([9.0]))})
            bounds.of(tree)
            bounds.narrow(tree, (float(exact) - 1e-12, float(exact) + 1e-12))
            assert bounds.known[X][0] <= float(x) <= bounds.known[X][1]


@pytest.mark.parametrize("op", [name for name, each in OPERATORS.items() if each.arity])
def test_the_written_form_is_the_function_that_sympy_knows_by_that_name(op):
    import sympy

    # sympy spells these otherwise.
    special = {"log10": "log(x, 10)", "round": "sign(x)*floor(abs(x) + 1/2)", "ceil": "ceiling(x)"}
    text = f"{op}({', '.join(['x', '2'][: OPERATORS[op].arity[0]])})"
    formula = sympy.sympify(special.get(op, text))
    for x in POINTS:
        theirs, ours = formula.subs("x", x).evalf(30), value(parse(text), x)
        assert float(ours) == near(theirs) if theirs.is_real else ours is None
