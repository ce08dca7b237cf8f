"""Each limit, at its value and just past it. The slow ones are in tests/limits/solver.py."""

import itertools
import sys

import pytest

import ariadnet as an
from tests.solver.support import graph_of, kinds, solve


def value_of(expr, x=1):
    relations = [an.Function("f", "y", expr)]
    return an.Graph(map(an.Variable, "xy"), relations).session().set("x", x)["y"]


@pytest.mark.limit("Solver: expression length / nesting / digits in a number")
@pytest.mark.parametrize(
    ("expr", "limit", "message"),
    [
        (lambda n: "x".ljust(n), 200_000, "longer than 200,000 characters"),
        (lambda n: "abs(" * (n - 1) + "x" + ")" * (n - 1), 100, "nested more than 100 deep"),
        (lambda n: "1.".ljust(n, "0"), 400, "out of range"),
    ],
)
def test_expressions(expr, limit, message):
    assert value_of(expr(limit)) == 1
    with pytest.raises(an.GraphError, match=message):
        value_of(expr(limit + 1))


@pytest.mark.limit("Solver: a name or source / a string value / a session id")
def test_texts():
    name = "n" * 100
    toolkit = an.Toolkit(an.Graph([an.Variable(name, type="string")]))

    def call(value=10_000, source=100, session=200):
        arguments = {"values": {name: "v" * value}, "source": "s" * source}
        return toolkit.call("set_values", arguments, "i" * session)

    assert call()["known"] == {name: "v" * 10_000}
    assert f"the value of {name} is over 10,000 characters" in call(value=10_001)["error"]
    assert "a source is a label of up to 100 characters" in call(source=101)["error"]
    assert "a session id is 1 to 200 characters" in call(session=201)["error"]
    with pytest.raises(an.GraphError, match="cannot name a variable"):
        an.Variable(name + "n")


@pytest.mark.limit("Solver: magnitude of a value")
def test_magnitude():
    largest = int(sys.float_info.max)
    assert solve("y = x", {"x": largest})["y"] == largest
    assert kinds(solve("y = x + 1", {"x": largest})) == ["error"]
    with pytest.raises(an.InputError, match="the value of x is too large"):
        solve("y = x", {"x": largest + 1})


@pytest.mark.limit("Solver: exact fractions")
def test_exact_fractions():
    def record(bits):
        return solve(f"y = 1 + 0.5**{bits - 1}").records["y"]

    assert record(4_096).exact
    assert (record(4_097).value, record(4_097).exact) == (1.0, False)


@pytest.mark.limit("Solver: candidates in an `ambiguous` issue")
@pytest.mark.parametrize(("roots", "proved"), [(64, True), (65, False)])
def test_candidates(roots, proved):
    (issue,) = solve("x // 100 = 0", x={"type": "integer", "min": 1, "max": roots}).issues
    assert (issue.candidates, issue.proved) == (tuple(range(1, 65)), proved)


@pytest.mark.limit("Solver: candidates followed through other equations")
@pytest.mark.parametrize(("count", "issues"), [(511, ["ambiguous"]), (512, ["ambiguous"] * 2)])
def test_followed_candidates(count, issues):
    """`a` uses up the allowance first; following `x` would show that it is 2."""
    a = {"type": "integer", "min": 1, "max": count}
    solution = solve("a // 1000 = 0; b = 2*a; x**2 = 4; y = x + 1", a=a, y={"min": 0})
    assert (kinds(solution), "x" in solution) == (issues, len(issues) == 1)


@pytest.mark.limit("Solver: candidates from a relation of your own")
def test_endless_candidates_from_a_custom_relation():
    class Endless(an.Relation):
        def solve(self, target, values):
            return itertools.count(1)

        def check(self, values, tolerance):
            return values["x"] >= 1_000

    solution = an.Graph([an.Variable("x")], [Endless("e", ["x"])]).session().solution
    assert (solution["x"], solution.records["x"].proved) == (1_000, False)


@pytest.mark.limit("Solver: `missing_for`")
@pytest.mark.parametrize(("ways", "truncated"), [(64, False), (65, True)])
def test_sets_from_missing_for(ways, truncated):
    names = [f"x{i}" for i in range(ways)]
    relations = [an.Function(name, "y", name) for name in names]
    options = an.Graph(map(an.Variable, ["y", *names]), relations).session().missing_for("y")
    assert (len(options), options.truncated) == (64, truncated)


@pytest.mark.limit("Solver: the `explain` tool")
def test_lines_of_an_explanation():
    toolkit = an.Toolkit(graph_of(";".join(f"x{i + 1} = x{i} + 1" for i in range(200))))
    toolkit.call("set_values", {"values": {"x0": 0}})
    whole, cut = (toolkit.call("explain", {"name": n})["explanation"] for n in ("x199", "x200"))
    assert (len(whole.splitlines()), whole.endswith("x0 = 0  [user]")) == (200, True)
    assert cut.splitlines()[200:] == ["… cut short; explain one of the values above for the rest"]


@pytest.mark.limit("Solver: a unit")
def test_a_long_unit_is_a_label():
    session = graph_of("y = x", x={"unit": "dimensionless"}).session()
    longest = "kilometer/millimeter*millisecond/second*milliampere/ampere*kilogram/kilogram*ppm"
    assert (len(longest), session.set("x", f"1 {longest}")["y"]) == (80, 1e-6)
    for unit in (longest.replace("*ppm", "* ppm"), "*".join(["m/m"] * 5)):
        with pytest.raises(an.InputError, match="cannot be converted"):
            session.set("x", f"1 {unit}")
