"""Functions in any direction, conditions and discrete unknowns."""

import math
import runpy
from random import Random

import pytest

import ariadnet as an
from ariadnet.tools import Toolkit
from tests.solver.models import MODELS
from tests.solver.support import EXAMPLES, each, kinds, model, solve

approx = pytest.approx


@pytest.mark.parametrize("family", MODELS)
def test_nothing_false_is_said_of_a_random_model(family):
    for seed in range(40):
        assert not list(family(Random(seed))), seed


def function(output, expr):
    return f'kind: function, output: {output}, expr: "{expr}"'


def called(output, fn, inputs, invertible=True):
    return (
        f"kind: function, output: {output}, fn: {fn}, inputs: [{inputs}], invertible: {invertible}"
    )


def heater(cp, **options):
    variables = "Tin: , Tout: {min: 250, max: 500}, Tm: , cp: , Q: , m: "
    return model(variables, cp, "Tm = (Tin + Tout)/2", "Q = m*cp*(Tout - Tin)", **options).session()


HEATED = {"Tin": 300, "Q": 100_000, "m": 0.5}
OUTLET = 347.8247447949513  # By scipy's brentq.


def test_an_expression_is_solved_inside_a_loop_and_not_asked_for():
    session = heater(function("cp", "4180 + 0.01*(Tm - 310)**2"))
    session.update({"Tin": 300, "m": 0.5})
    assert ("Q",) in session.missing_for("Tout")
    solution = session.update(HEATED)
    assert (solution["Tout"], solution.records["Tout"].proved) == (approx(OUTLET), True)


@pytest.mark.parametrize("invertible", [True, False])
def test_a_python_function_runs_backwards_only_if_marked_and_proves_nothing(invertible):
    calls = []

    def cp(t):
        calls.append(t)
        return 4180 + 0.01 * (t - 310) ** 2

    session = heater(called("cp", "cp", "Tm", invertible), functions={"cp": cp})
    solution = session.update(HEATED)
    if not invertible:
        assert (calls, solution.issues) == ([], ())
        assert "runs only forwards: mark it 'invertible: true'" in solution.undetermined["Tout"]
        return
    assert solution["Tout"] == approx(OUTLET, rel=1e-12)
    assert "the only root found, not proved unique" in session.explain("Tout")
    assert len(calls) < 100
    (issue,) = session.set("Q", 1e9).issues
    assert (issue.kind, issue.proved) == ("no_solution", False)
    assert issue.message.startswith("no solution was found")


def backwards(fn, y, x="{min: -10, max: 10}"):
    return model(f"x: {x}, y: ", called("y", "f", "x"), functions={"f": fn}).session().set("y", y)


def test_a_search_lists_each_root_that_it_finds_and_takes_no_jump_for_one():
    assert backwards(math.cos, 0.5, "{min: 0, max: 7}").issues[0].candidates == approx(
        [math.pi / 3, 5 * math.pi / 3]
    )
    assert backwards(lambda x: (x - 1.03) ** 2, 1e-4).issues[0].candidates == approx([1.02, 1.04])
    assert backwards(lambda x: math.sqrt(x - 1.3), 0.05)["x"] == approx(1.3025)
    assert backwards(math.log, 12, "{}")["x"] == approx(math.exp(12))
    assert backwards(lambda x: x * x, 1234**2, "{type: integer, min: 0, max: 9999}")["x"] == 1234
    assert (
        kinds(backwards(math.floor, 0.5))
        == kinds(backwards(lambda x: 1 / (x - 0.1), 0))
        == ["no_solution"]
    )
    assert "a whole range" in backwards(math.floor, 2).undetermined["x"]
    assert "ZeroDivisionError" in backwards(lambda x: 1 / 0, 2).issues[0].message


def test_a_python_function_is_searched_in_a_loop_with_a_table():
    rows = "[{T: {max: 50}, k: 1}, {T: '*', k: 2}]"
    session = model(
        "T: {min: 0, max: 200}, cp: , k: , Q: ",
        called("cp", "cp", "T"),
        f"kind: table, inputs: [T], outputs: [k], rows: {rows}",
        "Q = k*cp*T",
        functions={"cp": lambda t: 4 + t / 100},
    ).session()
    assert ("Q",) in session.missing_for("T")
    low, high, gap = session.sweep("Q", [129, 1000, 300])
    assert (low["T"], high["T"], high.records["T"].proved) == (approx(30), approx(100), False)
    assert [(issue.kind, issue.proved) for issue in gap.issues] == [("no_solution", False)]


def test_two_python_functions_are_solved_together():
    functions = {"f": lambda a, b: a * b, "g": lambda a, b: a + math.exp(b)}
    variables = "a: {min: 3, max: 9}, b: {min: 0, max: 1}, p: , q: "
    graph = model(
        variables, called("p", "f", "a, b"), called("q", "g", "a, b"), functions=functions
    )
    solution = graph.session().update({"p": 2, "q": 4 + math.exp(0.5)})
    assert (solution["a"], solution["b"]) == approx((4, 0.5))


@pytest.mark.limit("Solver: calls of an `invertible` function")
def test_a_search_ends_at_a_thousand_calls():
    calls = []
    solution = backwards(lambda x: calls.append(x) or (1 if math.sin(7.5 * x) > 0 else -1), 0)
    assert (len(calls), kinds(solution)) == (1_000, ["no_solution"])
    assert "the search stopped at 1,000 calls" in solution.issues[0].message


def test_a_default_gives_way_to_a_function_run_backwards():
    session = model("x: {default: 1}, y: ", function("y", "3*x")).session()
    assert (session.solution["y"], session.set("y", 12)["x"], session.solution.issues) == (3, 4, ())


@pytest.mark.parametrize(
    "rows",
    ["{code: A, off: 10}", "{code: A, off: 10}, {code: B, off: 20}", "{code: [A, B], off: 0}"],
)
def test_a_default_stands_in_for_a_table_that_lacks_its_input(rows):
    graph = model(
        "code: {type: string}, off: {default: 0}, price: , total: ",
        f"kind: table, inputs: [code], outputs: [off], rows: [{rows}]",
        "total = price - off",
        'kind: constraint, expr: "off <= price"',
    )
    solution = graph.session().set("price", 100)
    assert (solution.known, solution.issues) == ({"off": 0, "price": 100, "total": 100}, ())


def test_a_default_gives_way_to_a_result_that_needs_no_further_input():
    graph = model("a: , b: , fee: {default: 2}", function("fee", "b if a > 2 else 1"))
    assert graph.session().set("a", 1)["fee"] == 1


def test_a_default_that_stands_in_overrules_no_other_default():
    variables = "age: , rate: {default: 3}, off: {default: 2}"
    graph = model(variables, function("off", "rate if age > 65 else 0"))
    solution = graph.session().solution
    assert (solution.known, solution.issues) == ({"rate": 3, "off": 2}, ())


def test_no_value_is_picked_from_the_range_behind_a_python_function_that_rounds():
    def backwards(x, fn, y):
        graph = model(f"x: {x}, y: ", called("y", "f", "x"), functions={"f": fn})
        return graph.session().set("y", y)

    real = backwards("{min: 0, max: 100}", lambda x: round(x, 2), 7.13)
    assert "x" not in real and "a whole range" in real.undetermined["x"]
    whole = backwards("{type: integer, min: 0, max: 100000}", lambda x: x // 10, 77)
    assert "x" not in whole and kinds(whole) == ["ambiguous"]
    assert backwards("{min: -1, max: 2.3}", math.exp, 1)["x"] == approx(0)


@pytest.mark.parametrize(
    ("condition", "roots"), [("x in [2, 17.5]", (2, 17.5)), ("x**3 == 4*x", (-2, 0, 2))]
)
def test_a_condition_that_holds_at_single_points_gives_those(condition, roots):
    (issue,) = model("x: ", f"1 = (1 if {condition} else 2)").session().solution.issues
    assert issue.candidates == roots and "range" not in issue.message


def test_bounds_on_a_real_number_single_out_an_integer():
    graph = model("n: {type: integer, min: 0, max: 5}, x: {min: 0, max: 0.5}, t: ", "n + x = t")
    assert graph.session().set("t", 3.25).known == {"n": 3, "x": 0.25, "t": 3.25}
    assert kinds(graph.session().set("t", 3.75)) == ["no_solution"]


@pytest.mark.parametrize("steps", ["ceil(w/20)", "1 if w < 5 else 2"])
def test_the_output_of_steps_is_not_asked_for_to_find_their_input(steps):
    session = model("w: , n: , c: ", function("n", steps), "c = 5*n").session()
    assert (session.missing_for("w"), session.missing_for("c")) == ([("w",)], [("w",), ("n",)])


def test_rows_that_all_differ_are_refused_before_they_are_written_out():
    rows = each("k in range(1000)", "t[k] = sum(c[i] if i > k else 0 for i in range(1000))")
    with pytest.raises(an.GraphError, match=r"at least 2,\d+,\d+ terms in its sums"):
        model("c: {shape: 1000}, t: {shape: 1000}", rows)


def test_every_root_of_a_joint_system_is_listed_and_a_tool_counts_those_it_leaves_out():
    graph = model(
        "x: {min: 1, max: 30}, y: {min: 1, max: 30}", "sin(x + y) = 0.5", "sin(x - y) = 0.5"
    )
    angles = [a + k * math.tau for a in (math.pi / 6, 5 * math.pi / 6) for k in range(-9, 11)]
    count = sum(2 <= a + b <= 60 and 2 <= a - b <= 60 for a in angles for b in angles)
    (issue,) = graph.session().solution.issues
    assert len(issue.candidates) == count > 64
    (reply,) = Toolkit(graph).call("get_state", {}, session_id="s")["issues"]
    assert (len(reply["candidates"]), reply["more_candidates"]) == (64, count - 64)


def test_the_steam_cycle_is_solved_for_its_inlet_temperature():
    props = pytest.importorskip("CoolProp.CoolProp").PropsSI
    graph = an.load(
        EXAMPLES / "steam/cycle.yaml", functions=runpy.run_path(EXAMPLES / "steam/properties.py")
    )
    h1, density = (props(key, "P", 8e3, "Q", 0, "Water") for key in "HD")
    h3, s3 = (props(key, "P", 8e6, "T", 480 + 273.15, "Water") for key in "HS")
    pump, turbine = (8e6 - 8e3) / density, 0.85 * (h3 - props("H", "P", 8e3, "S", s3, "Water"))
    efficiency = 100 * (turbine - pump) / (h3 - h1 - pump)
    given = {"p_boiler": "8 MPa", "p_condenser": "8 kPa", "eta_turbine": 0.85, "power": 100}
    solution = graph.session().update({**given, "efficiency": efficiency})
    assert (solution["T_inlet"], solution["flow"]) == approx((480, 3.6e8 / (turbine - pump)))
    assert not solution.records["T_inlet"].proved
    assert an.check(graph).ok


def test_each_branch_is_solved_and_its_condition_held_against_the_root():
    fee = "x = z - y + (10 if z <= 10000 else 20)"
    assert solve(fee, {"x": 15_000, "y": 100})["z"] == 15_080
    (gap,) = solve(fee, {"x": 9_915, "y": 100}).issues
    (both,) = solve("y = x if x < 5 else x - 3", {"y": 4}).issues
    (flat,) = solve("y = 1 if x < 5 else x", {"y": 1}).issues
    assert (gap.kind, gap.proved, both.candidates, both.proved) == (
        "no_solution",
        True,
        (4, 7),
        True,
    )
    assert "a whole range" in flat.message
    for test in ("x**2 < 0.5", "4.1 < x**2 < 4.2"):
        assert "a whole range" in solve(f"y = 1 if {test} else 0", {"y": 1}).issues[0].message
    assert solve("y = 1/x if x != 0 else 0", {"x": 0})["y"] == 0


def test_conditions_in_a_loop_on_text_and_on_a_branch_that_is_not_taken():
    variables = "plan: {type: string, choices: [a, b]}, net: , fee: , gross: , quote: "
    fee = "fee = quote if plan == 'b' else 5 if gross < 100 else 0.1*gross"
    session = model(variables, fee, "gross = net + fee").session()
    assert session.set("net", 180).known == {"net": 180}
    solution = session.set("plan", "a")
    assert (solution["gross"], solution.records["gross"].proved, solution.issues) == (200, True, ())


def test_tax_bands_are_solved_backwards_at_a_kink_and_beyond_the_top_rate():
    taxed = "taxed = max(0, pay - max(0, 12570 - max(0, pay - 100000)/2))"
    tax = "tax = 0.2*min(taxed, 37700) + 0.4*max(0, taxed - 37700) + 0.05*max(0, taxed - 125140)"
    variables = "pay: {min: 0}, taxed: , tax: , share: "
    session = model(variables, taxed, tax, "share = tax/pay").session()
    kink, beyond = session.sweep("share", ["42516/125140", 0.46])
    assert (kink["pay"], kink.records["pay"].proved) == (125_140, True)
    assert [(issue.kind, issue.proved) for issue in beyond.issues] == [("no_solution", True)]


def test_a_choice_is_found_with_the_number_on_its_branch():
    variables = "plan: {type: string, choices: [a, b]}, fee: , quote: "
    solution = model(variables, "fee = quote if plan == 'b' else 5").session().set("fee", 7)
    assert solution.known == {"plan": "b", "fee": 7, "quote": 7}


@pytest.mark.limit("Solver: branches of a block's conditions")
def test_too_many_branches_give_a_root_that_is_only_found():
    names = [0, *(f"u{i}" for i in range(14)), 0]
    rows = (
        "3*{1} - {0} - {2} = (1 if {1} > 0.5 else 0.9)".format(*names[i : i + 3]) for i in range(14)
    )
    solution = solve(";".join(rows), settings=an.Settings(timeout=600))
    assert (solution["u7"], solution.records["u7"].proved) == (approx(1, abs=0.01), False)


@pytest.mark.parametrize("name", ["sinh", "cosh", "tanh", "erf"])
def test_new_functions_in_both_directions(name):
    value = getattr(math, name)(0.7)
    assert solve(f"y = {name}(x)", {"x": 0.7})["y"] == approx(value, rel=1e-15)
    for text, y in ((f"y = {name}(x)", value), (f"y = {name}(x) + x", value + 0.7)):
        solution = solve(text, {"y": y}, x={"min": 0, "max": 50})
        assert (solution["x"], solution.records["x"].proved) == (approx(0.7, rel=1e-14), True)


def test_sign_and_interpolation():
    assert solve("h = 2*sign(q)*q**2", {"h": -18})["q"] == -3
    assert [issue.proved for issue in solve("x + sign(x) = 0.5").issues] == [True]
    (issue,) = solve("x - sign(x - 0.1) - sign(3*x - 1) - sign(x - 2) - sign(x - 3) = 4/3").issues
    assert (issue.candidates, issue.proved) == (approx([-8 / 3, 1 / 3, 4 / 3, 16 / 3]), True)
    curve = "y = interp(x, [0, 10, 30], [5, 25, 15])"
    assert (solve(curve, {"x": 4})["y"], solve(curve, {"y": 7})["x"]) == (13, 1)
    assert solve(curve, {"y": 20}).issues[0].candidates == (7.5, 20)
    assert "outside the table" in solve(curve, {"x": 31}).issues[0].message
    assert solve(f"{curve}; y = 0.2*x**2 + 5", x={"min": 1})["x"] == 10
    with pytest.raises(an.GraphError, match="must rise"):
        solve("y = interp(x, [0, 0], [1, 2])")


def test_a_variable_may_still_have_the_name_of_a_new_word():
    names = ["sum", "for", "range", "sign", "len", "interp"]
    graph = an.Graph(
        map(an.Variable, ["y", *names]), [an.Equation("e", f"y = pi*0 + {'+'.join(names)}")]
    )
    assert graph.session().update(dict.fromkeys(names, 2))["y"] == 12


def test_small_integers_are_searched_completely():
    count = {"type": "integer", "min": 0}
    solution = solve("7*a + 11*b = 58", every=count)
    assert (solution.known, solution.records["a"].proved) == ({"a": 2, "b": 4}, True)
    (two,), (none,) = (solve(f"7*a + 11*b = {total}", every=count).issues for total in (77, 59))
    assert (two.candidates, two.proved) == (({"a": 0, "b": 7}, {"a": 11, "b": 0}), True)
    assert (none.kind, none.proved) == ("no_solution", True)
    assert not solve("n = a + b", every={**count, "max": 3}).issues
    unbounded = solve("7*a + 11*b = 58", every={"type": "integer"})
    assert (unbounded.issues, "tighter bounds" in unbounded.undetermined["a"]) == ((), True)


@pytest.mark.limit("Solver: cases of discrete unknowns")
@pytest.mark.parametrize("top", [10_000, 10_001])
def test_a_range_that_is_too_wide_is_not_searched(top):
    solution = solve("a*b = 0", every={"type": "integer", "min": 0, "max": top})
    assert ("too many cases" in solution.undetermined["a"]) == (top > 10_000)


def test_a_table_runs_backwards():
    rows = "[{tier: basic, price: 10}, {tier: pro, price: 25}, {tier: [ent, gov], price: 60}]"
    table = f"kind: table, inputs: [tier], outputs: [price], rows: {rows}"
    session = model(
        "tier: {type: string}, price: , count: , total: ", table, "total = count*price"
    ).session()
    assert session.update({"count": 80, "total": 2_000})["tier"] == "pro"
    assert session.set("total", 4_800).issues[0].candidates == ("ent", "gov")
    (issue,) = session.set("total", 1_000).issues
    assert (issue.kind, issue.proved, "no row fits" in issue.message) == ("no_solution", True, True)


def test_a_quote_is_solved_for_its_seats():
    graph = an.load(EXAMPLES / "quote.yaml")
    assert an.check(graph).ok
    assert ("total",) in graph.session().missing_for("seats")
    totals = {n: n * (120 if n < 50 else 100 if n < 200 else 85) for n in range(1, 400)}
    session = graph.session()
    session.set("support", "standard")
    for solution in session.sweep(
        "total", [120, 4_900, 5_000, 5_880, 6_000, 17_000, 19_900, 25_500]
    ):
        fitting = [n for n, total in totals.items() if total == solution["total"]]
        listed = [c["seats"] for issue in solution.issues for c in issue.candidates]
        assert (listed or [solution.get("seats")] * ("seats" in solution)) == fitting
        assert all(issue.proved for issue in solution.issues)


def test_seats_are_found_behind_rounded_totals():
    session = an.load(EXAMPLES / "pricing.yaml").session()
    solution = session.update({"country": "DE", "total": 7704.77})
    assert (solution["plan"], solution["seats"], solution.issues) == ("team", 60, ())


def test_a_rounded_result_leaves_its_input_open_without_an_issue():
    solution = model("x: , y: ", function("y", "round(1.19*x, 2)")).session().set("y", 2)
    assert (solution.issues, "a whole range of values of x" in solution.undetermined["x"]) == (
        (),
        True,
    )
