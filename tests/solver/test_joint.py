"""Several unknowns: every root, and no denial without a proof."""

import math
import random

import numpy as np
import pytest

import ariadnet as an
from ariadne_kit.solver._evaluate import evaluate
from ariadne_kit.solver._methods.enclosures import Enclosures
from ariadne_kit.solver._methods.messages import pose_trees
from ariadne_kit.solver._methods.problem import Problem
from ariadne_kit.solver._methods.relaxation import Relaxation
from ariadne_kit.solver._methods.system import System
from ariadne_kit.solver._numbers import Undefined
from ariadne_kit.solver._operators import OPERATORS
from ariadne_kit.solver._tree import Node, call, const
from ariadne_kit.solver._variables import Domain
from tests.solver.support import between, chain, each, graph_of, kinds, model, solve
from tests.solver.systems import FAMILIES, faults, is_proved, solve_case


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_false_is_said_of_a_random_system(family):
    for seed in range(20):
        assert not list(faults(*solve_case(family, seed))), seed


def random_tree(draw, depth):
    if not depth:
        return draw.choice([Node("var", (), "x"), Node("var", (), "y"), const(draw.randint(1, 5))])
    op = draw.choice(
        [name for name, each in OPERATORS.items() if each.arity or not name.isalpha()]
        + ["neg", "inv"]
    )
    count = (OPERATORS[op].arity or (1 if op in ("neg", "inv") else 2,))[0]
    args = [random_tree(draw, draw.randrange(depth)) for _ in range(count)]
    if op == "**" and draw.random() < 0.7:
        args[1] = const(draw.choice([2, 3, 4, -1, -2, 0.5, 1.5, 21]))
    return call(op, *args)


@pytest.mark.parametrize("seed", range(3))
def test_no_operator_loses_a_root_from_a_box(seed):
    draw, widths = random.Random(seed), np.random.default_rng(seed)
    x, y = Node("var", (), "x"), Node("var", (), "y")
    for _ in range(100):
        tree, root = call("+", random_tree(draw, 3), x), [draw.uniform(-4, 4) for _ in "xy"]
        try:
            value = evaluate(tree, dict(zip("xy", root, strict=True)))
        except Undefined:
            continue
        if abs(value) > 1e100:
            continue
        point = np.array(root)[:, None]
        below, above = 10 ** widths.uniform(-9, 2, (2, 2, 40)) * (widths.random((2, 2, 40)) > 0.1)
        low, high = point - below, point + above
        equations = call("+", tree, const(-value)), call("+", y, const(-root[1]))
        with np.errstate(all="ignore"):
            bounds = Enclosures({x: (low[:1], high[:1]), y: (low[1:], high[1:])})
            bounds.of(equations[0])
            bounds.narrow(equations[0], (0.0, 0.0))
            system = System.of(pose_trees(Problem(equations, dict.fromkeys("xy", Domain()), {}, 0)))
            relaxed = Relaxation(system).shrink(low, high) if system.is_reliable else (low, high)
        assert not np.any(bounds.void), tree
        for least, most in (np.hstack([bounds.known[x], bounds.known[y]]), relaxed[:2]):
            assert ((least <= point) & (point <= most)).all(), tree


def test_every_root_in_a_box_is_proved_even_on_its_bounds():
    system = "sin(x)*cos(y) + 2*cos(x)*sin(y) = 0; cos(x)*sin(y) + 2*sin(x)*cos(y) = 0"
    (issue,) = solve(system, every=between(0, 2 * math.pi)).issues
    quarters = {tuple(round(v / math.pi * 2, 12) for v in c.values()) for c in issue.candidates}
    assert quarters == {(a, b) for a in range(5) for b in range(5) if (a - b) % 2 == 0}
    assert (len(issue.candidates), issue.proved) == (13, True)


def test_a_box_without_a_root_is_denied_with_a_proof():
    (issue,) = solve("sin(x) + cos(y) = 1.9; x*y = 3", every=between(0, 3)).issues
    assert (issue.kind, issue.proved) == ("no_solution", True)
    assert issue.message.startswith("no value of x, y satisfies")


def test_a_search_that_finds_nothing_says_so_first_and_what_would_help():
    (issue,) = solve("sqrt(x**2 + y**2 + 1) = x*cos(y); x*sin(y) = y*cos(x)").issues
    assert (issue.kind, issue.proved) == ("no_solution", False)
    assert issue.message.startswith("no solution was found for x, y in e0")
    assert issue.message.endswith("bounds (min and max) or a guess for x, y may help")


def test_a_tangent_root_is_listed_once_and_the_list_is_not_called_complete():
    (issue,) = solve("x = cos(4*pi*y); x**2 + y**2 = 1", every=between(-1, 1)).issues
    assert (len(issue.candidates), issue.proved) == (15, False)
    assert {"x": 1, "y": 0} in issue.candidates
    assert issue.message.endswith("a search found these, and there may be others")


def test_roots_that_agree_in_a_value_to_the_last_place_are_both_kept():
    solution = solve(chain("(3 - 2*{1})*{1} - {0} - 2*{2} = -1", 20), every=between(-2, 3))
    assert (solution.known, kinds(solution)) == ({}, ["ambiguous"])
    assert len(solution.issues[0].candidates) == 2


def test_a_root_next_to_a_round_one_is_not_taken_for_it():
    system = "(x - 1)*(x - 1.00000005)*exp(y) = sin(y - 2); (y - 2)**3 + exp(x)*(y - 2) = 0"
    (issue,) = solve(system, every=between(0, 3)).issues
    assert (issue.candidates, issue.proved) == ((1, 1.00000005), True)


def test_a_value_that_varies_along_one_of_two_curves_is_not_stated():
    solution = solve("sin(x)*(y - 1) = 0; sin(x)*exp(y)*(y - 1) = 0", every=between(-1, 2))
    assert solution.known == {}
    assert all(why.startswith("no single value") for why in solution.undetermined.values())


def test_an_equation_said_twice_may_still_fix_its_unknowns():
    assert solve("x**2 + y**2 = 0; 2*x**2 + 2*y**2 = 0").known == {"x": 0, "y": 0}


def test_a_line_of_roots_that_bounds_may_cut_to_a_point_is_not_said_to_be_free():
    twice = "x + y = k; 2*x + 2*y = 2*k"
    assert "do not fix" in solve(twice, {"k": 9}, every={"min": 0}).undetermined["x"]
    assert "not proved" in solve(twice, {"k": 0}, every={"min": 0}).undetermined["x"]


def test_what_is_found_by_the_deadline_is_not_called_proved():
    rows = chain("2*{1} - {0} - {2} = exp({1})/61**2", 60)
    solution = solve(rows, every=between(0, 20), settings=an.Settings(timeout=1))
    # How far it gets depends on the machine, but there are two roots.
    assert kinds(solution) in (["ambiguous"], ["timeout"], [])
    assert not any(record.proved for record in solution.records.values())


def test_a_rate_over_480_cash_flows():
    flows = " + ".join(f"787.735232517999/(1 + r)**{period}" for period in range(1, 481))
    (issue,) = solve(f"172545.848122807 = {flows}", settings=an.Settings(timeout=600)).issues
    assert issue.candidates == pytest.approx([-1.98741653746, 0.00384010481257], rel=1e-10)
    assert issue.proved


def test_a_large_system_is_certified_for_each_input_and_matches_the_closed_form():
    size = 1_999
    rows = chain(f"2*{{1}} - {{0}} - {{2}} = k*exp({{1}})/{size + 1}**2", size)
    session = graph_of(rows, every=between(0, 1), k={}).session()
    for theta in (1.0, 1.5):
        middle = session.set("k", theta**2 / 2 / math.cosh(theta / 4) ** 2).records["u999"]
        assert middle.value == pytest.approx(2 * math.log(math.cosh(theta / 4)), rel=1e-6)
        assert (middle.method, middle.proved) == ("certified", True)


def test_a_large_grid_that_is_solved_for_its_parameter_is_proved():
    graph = model(
        "k: {min: 0, max: 3}, u: {shape: 2001, min: 0, max: 1}",
        each("i in range(1, 2000)", "2*u[i] - u[i-1] - u[i+1] = k*exp(u[i])/2000**2"),
        each("i in range(0, 2001, 2000)", "u[i] = 0"),
    )
    k = graph.session().set("u[1000]", 2 * math.log(math.cosh(1 / 4))).records["k"]
    assert (k.value, k.proved) == (pytest.approx(1 / 2 / math.cosh(1 / 4) ** 2, rel=1e-6), True)


def test_no_certificate_is_given_where_the_bounds_hold_a_second_root():
    rows = chain("2*{1} - {0} - {2} = exp({1})/201**2", 200)
    solution = solve(rows, every={**between(0, 5), "guess": 0.1})
    assert (solution.known, kinds(solution)) == ({}, ["ambiguous"])


@pytest.mark.parametrize(
    "system",
    [
        "(x**2 - y**2)/(x - y) + x*y = 3; x**2 + y**2 = 2",
        "1/(1/(x - 1)) + y**2 = 1; x**2 + y**2 = 2*x*y",
    ],
)
def test_clearing_denominators_does_not_make_a_pole_a_root(system):
    solution = solve(system)
    roots = [c for issue in solution.issues for c in issue.candidates] or [solution.known]
    assert {"x": 1, "y": 1} not in roots
    assert is_proved(solution)


@pytest.mark.parametrize(
    "factor", ["x + y - sqrt(2)", "x + sqrt(3)*y - 2", "x**3 + y**3 - 1 + sqrt(2)*x*y"]
)
def test_a_root_that_a_rounded_constant_would_hide_is_found(factor):
    system = f"x**2 + y**2 = 1; ({factor})*(x**2 - 5*y**2) = 0"
    (issue,) = solve(system, every={"min": 0}).issues
    assert len(issue.candidates) == (3 if "**" in factor else 2)


def test_the_points_around_one_double_root_do_not_crowd_out_another():
    system = "x**2 + y**2 = 3; (x**3 + y**3 - 3*sqrt(3))*(x**2 - 2*y**2) = 0"
    (issue,) = solve(system, every={"min": 0}).issues
    # Nor are they taken for a curve, of which these would be mere samples.
    assert (len(issue.candidates), "a search found these" in issue.message) == (3, True)


def test_a_root_at_the_very_edge_of_a_functions_domain_is_found():
    assert solve("asin(x) + asin(y) = pi; x*exp(y) = y*exp(x)").known == {"x": 1, "y": 1}
