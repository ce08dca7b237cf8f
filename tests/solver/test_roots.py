import math
import random

import pytest

import ariadnet as an
from tests.solver.support import POSITIVE, graph_of, kinds, solve

# Far away these hold ever more nearly, so that intervals cannot rule the distance out.
ONLY_FOUND = (
    "sqrt(x**2 + y**2) = d; sqrt((x - 10)**2 + y**2) = d + 2; sqrt(x**2 + (y - 10)**2) = d + 1"
)


def between(low, high, **more):
    return {"min": low, "max": high, **more}


def roots_of(solution, name="x"):
    if name in solution:
        assert not solution.issues
        return [solution[name]]
    (issue,) = solution.issues
    assert issue.kind == ("ambiguous" if issue.candidates else "no_solution")
    return list(issue.candidates)


@pytest.mark.parametrize(
    ("equation", "domain", "roots"),
    [
        ("x**2 = 4", {}, [-2, 2]),
        ("x**2 = 4", {"guess": 2}, [-2, 2]),
        ("x**3 = -8", {}, [-2]),
        ("exp(-x) = 0", {}, []),
        ("1/x = 0", {}, []),
        ("0*x = 5", {}, []),
        ("asin(x) = 2", {}, []),
        ("sin(x) = 1", between(0, 3), [math.pi / 2]),
        ("cos(2*x) = 0", between(100, 102), [32.25 * math.pi]),
        ("2**x = 1024", {"type": "integer"}, [10]),
        ("2*x = 5", {"type": "integer"}, []),
        ("x // 2 = 3", {"type": "integer"}, [6, 7]),
        ("x % 7 = 3", between(0, 9, type="integer"), [3]),
        ("x**2 = 4", {"choices": [1, 2]}, [2]),
        ("max(x, 0) = 5", {}, [5]),
        ("atan2(x, 2) = 0.5", {}, [2 * math.tan(0.5)]),
        ("x**3 - 3*x**2 + 3*x = 1", {}, [1]),
        ("x**2 - 2*pi*x + pi**2 = 0", {}, [math.pi]),
        ("x**2 - 2.0000001*x + 1.0000001 = 0", {}, [1, 1.0000001]),
        ("(x**2 - 1)/(x - 1) = 2", {}, []),
        ("x + 1/(x**2 - 2) = sqrt(2) + 1/(x**2 - 2)", {}, []),
        ("(floor(x)**2 - 4)/(floor(x) - 2) = 4", {}, []),
        ("sqrt(x + 5) = x - 1", {}, [4]),
        ("sqrt(x) + sqrt(x - 2) = sqrt(2)", {}, [2]),
        ("log(x - 3) + log(x) = log(4)", {}, [4]),
        ("x**x = 27", POSITIVE, [3]),
        ("exp(x) = 1 + x", {}, [0]),
        ("x = sin(x)", POSITIVE, []),
        ("x*exp(x) = -exp(-1)", {}, [-1]),
        ("2**x = x**2", {}, [-0.766664695962123, 2, 4]),
        ("tan(x) = x", between(1, 5), [4.493409457909064]),
        ("sqrt(x**2 + 1) = x", {}, []),
        ("atan2(x, x*x) = 1", {}, [1 / math.tan(1)]),
        ("10 = 1000*x/(1 - (1 + x)**-100)", POSITIVE, []),
    ],
)
def test_one_unknown_has_exactly_these_roots(equation, domain, roots):
    assert roots_of(solve(equation, x=domain)) == pytest.approx(roots, rel=1e-13)


@pytest.mark.parametrize(
    "equation", ["0 = 0*x", "x/x = 1", "x/x*pi = 3.141592653589793", "sin(x)**2 + cos(x)**2 = 1"]
)
def test_an_identity_leaves_the_unknown_without_an_issue_and_says_why(equation):
    solution = solve(equation)
    assert (solution.known, solution.issues) == ({}, ())
    assert solution.undetermined == {"x": f"e0 ({equation}) holds whatever x is"}


@pytest.mark.parametrize(
    "equation",
    [
        "abs(x) = x",
        "floor(x) = 3",
        "exp(floor(x)) = 20.085536923187668",
        "min(x, pi) = 3.141592653589793",
        "sin(x) = 0.5",
        "sqrt((x - 200)**2) + x = 200",
    ],
)
def test_endless_roots_are_ambiguous_and_the_list_says_it_is_partial(equation):
    (issue,) = solve(equation).issues
    assert (issue.kind, issue.proved) == ("ambiguous", False)
    assert "such as" in issue.message


def test_cancellation_costs_no_digits_and_leaves_no_noise():
    assert solve("y = 1 - exp(-x)", {"x": 1e-12})["y"] == pytest.approx(
        -math.expm1(-1e-12), 1e-15, 0
    )
    assert solve("y = sqrt(2); z = y*y; w = z - 2")["w"] == 0


@pytest.mark.parametrize("forward", [False, True])
def test_digits_beyond_a_float_reach_the_next_relation(forward):
    gamma = "1/sqrt(1 - v**2/299792458**2)"
    first = an.Function("g", "g", gamma) if forward else an.Equation("g", f"g = {gamma}")
    energy = an.Equation("k", "K = (g - 1)*2*299792458**2")
    session = an.Graph(map(an.Variable, "vgK"), [first, energy]).session()
    for speed in (1, 2):  # `g` is the float 1.0 both times.
        assert repr(session.set("v", speed).known) == repr({"v": speed, "g": 1.0, "K": speed**2.0})
    assert not session.solution.records["K"].exact


def test_a_worker_is_given_those_digits_too():
    solution = solve("g = sqrt(1 + 2e-20); sin(x) + y**3 = (g - 1)*1e20; x**3 + exp(y) = 2")
    assert solution["x"] == pytest.approx(-1.1331394090692752, rel=1e-13)


def test_a_stretch_that_is_zero_only_to_within_rounding_is_not_one_root():
    assert kinds(solve("asin(sin(x)) = x", x=between(-1, 1))) == ["ambiguous"]


@pytest.mark.parametrize("system", ["y = 1/(2 - 2)", "a/(b + c) = 2; b + c = 0"])
def test_an_equation_without_a_value_says_why(system):
    solution = solve(system)
    assert (solution.known, kinds(solution)) == ({}, ["no_solution"])
    assert solution.issues[0].message.endswith(": division by zero")


def test_a_value_shared_along_a_curve_does_not_refute_that_curve():
    solution = solve("exp(x)*exp(y) = 2; x + y = z")
    assert (solution.known, solution.issues) == ({"z": pytest.approx(math.log(2))}, ())
    assert list(solution.undetermined) == ["x", "y"]


def test_an_issue_that_rests_on_a_search_is_not_proved():
    (issue,) = solve(f"{ONLY_FOUND}; z = sqrt(-d)").issues
    assert issue.message.startswith("no solution was found for z in e3")
    assert (issue.kind, issue.proved) == ("no_solution", False)


@pytest.mark.parametrize(
    ("system", "known"),
    [
        ("a + b = 10; a - b = 2", {"a": 6, "b": 4}),
        ("a + b + c = 10; a + b = 4", {"c": 6}),
        ("a + b = 4; 2*a + 2*b = 8; a + b + c = 10", {"c": 6}),
        ("x*y + c = 10; x*y = 4", {"c": 6}),
        ("(a + b)*c = 12; a + b = 4", {"c": 3}),
        ("a/b = 2; a - 2*b + c = 3", {"c": 3}),
        ("a/(a + b) = 0.4; 3*a - 2*b + c = 7", {"c": 7}),
        ("v = 2*d; d/(d + v) = 0.3333333333333333", {}),
        ("d = max(1e12, c); t = d + c", {}),
        ("d = (7 + c + sqrt((7 - c)**2))/2; t = d + c", {}),
        ("i = 0; 5 = i*r + c", {"i": 0, "c": 5}),
        ("pi*a + b = 1; 2*pi*a + 2*b = 2", {}),
        ("x*y = 6; 2*x*y = 12", {}),
        ("12 = i*r; p = 12*i; p = i**2*r", {}),
        ("x**2 = 4; y = x + 1; x*y = 6", {"x": 2, "y": 3}),
        ("x**2 = 4; y**2 = 9; x + y = -1", {"x": 2, "y": -3}),
        ("0*x = 0; x + y = 3; x - y = 1", {"x": 2, "y": 1}),
        ("x**2 + y**2 = 1; (x - 2)**2 + y**2 = 1", {"x": 1, "y": 0}),
        ("1.5 = x*(1 - y); 2.25 = x*(1 - y**2); 2.625 = x*(1 - y**3)", {"x": 3, "y": 0.5}),
    ],
)
def test_a_system_gives_all_that_it_determines_and_no_more(system, known):
    solution = solve(system)
    assert (solution.known, solution.issues) == (known, ())


def test_what_every_candidate_agrees_on_is_known():
    solution = solve("x**2 = 4; y = abs(x); z = x + 1")
    assert (solution.known, kinds(solution)) == ({"y": 2}, ["ambiguous"])


def test_a_constraint_never_chooses_a_root():
    relations = [an.Equation("e", "x**2 = 4"), an.Constraint("c", "x > 0")]
    assert kinds(an.Graph([an.Variable("x")], relations).session().solution) == ["ambiguous"]


def test_a_joint_system_lists_every_root():
    (issue,) = solve("x**2 + y**2 = 25; x*y = 12", every=POSITIVE).issues
    assert (issue.candidates, issue.proved) == (({"x": 3, "y": 4}, {"x": 4, "y": 3}), True)


def test_spare_equations_with_rounded_inputs_are_not_a_conflict():
    x, y = 0.7, 1.3
    sides = math.sin(x) + y**3, x**3 + math.exp(y), math.cos(x * y)
    given = {name: float(f"{side:.12g}") for name, side in zip("abc", sides, strict=True)}
    solution = solve("sin(x) + y**3 = a; x**3 + exp(y) = b; cos(x*y) = c", given)
    assert (solution["x"], solution["y"]) == pytest.approx((x, y), rel=1e-9)


def test_a_search_says_that_uniqueness_is_unproved_and_so_does_what_rests_on_it():
    session = graph_of(f"{ONLY_FOUND}; z = 2*x; w = cos(w)").session()
    assert session.solution.to_json()["unproved"] == ["x", "y", "d", "z"]
    assert "only what a search found" in session.solution.to_json()["caution"]
    assert "Newton's method from many starting points; the only root found" in session.explain("z")
    assert "isolating the roots on its domain; proved the only root" in session.explain("w")


def test_a_search_finds_a_second_root_that_differs_only_at_one_end():
    rows = (
        f"(3 - 2*x{i})*x{i}{f' - x{i - 1}' * (i > 0)}{f' - 2*x{i + 1}' * (i < 29)} = -1"
        for i in range(30)
    )
    solution = solve(";".join(rows))
    assert (solution.known, kinds(solution)) == ({}, ["ambiguous"])


def test_a_large_linear_system_keeps_short_answers_exact():
    rows = (f"3*x{i} - x{(i + 1) % 400} - x{(i + 7) % 400} = 0.1" for i in range(400))
    records = solve(";".join(rows)).records.values()
    assert {(r.value, r.method, r.exact) for r in records} == {(0.1, "sparse", True)}


def test_an_ill_conditioned_system_falls_back_to_exact_elimination():
    size = range(42)
    rows = (" + ".join(f"(x{j} - {j})/{i + j + 1}" for j in size) + " = 0" for i in size)
    assert list(solve(";".join(rows)).values()) == list(size)


def test_max_system_size_is_reported_when_it_bites():
    (issue,) = solve("a + b = 10; a - b = 2", settings=an.Settings(max_system_size=1)).issues
    assert "more than settings.max_system_size (1)" in issue.message


@pytest.mark.parametrize(
    ("equation", "root"),
    [
        ("(exp(2/x) - exp(-2/x))/(exp(2/x) + exp(-2/x)) = 0.5", 2 / math.atanh(0.5)),
        ("exp(1000*x)/(1 + exp(1000*x)) = 0.25", -math.log(3) / 1000),
        ("2**x + 4**x = 72", 3),
        ("exp(x - 5000) + exp(2*x - 10000) = 2", 5000),
        ("atan(x)**2 + atan(x) = 2.64", math.tan(1.2)),
        ("log(x/(1 - x)) = 2", 1 / (1 + math.exp(-2))),
        ("atan(x/(3*x - 2)) = 0.1", 2 * math.tan(0.1) / (3 * math.tan(0.1) - 1)),
    ],
)
def test_an_unknown_inside_one_part_has_a_proved_root(equation, root):
    solution = solve(equation)
    assert solution["x"] == pytest.approx(root, rel=1e-13)
    assert solution.records["x"].proved


def test_points_at_infinity_are_not_roots():
    solution = solve(ONLY_FOUND)
    assert solution["d"] == pytest.approx(5.706547254496771)
    assert not solution.issues


def test_a_multiple_root_of_a_system_is_one_root():
    system = "sqrt(x**2 + y**2) = x + 1; sqrt(x**2 + (y - 1)**2) = x + 2"
    solution = solve(system, settings=an.Settings(timeout=600))
    assert (solution.known, solution.issues) == ({"x": 0, "y": -1}, ())


def test_circles_that_touch_but_for_rounding_meet_once():
    solution = solve("x**2 + y**2 = 1; (x - a)**2 + (y - a)**2 = 1", {"a": math.sqrt(2)})
    assert solution["x"] == pytest.approx(math.sqrt(0.5))


def test_a_common_factor_cancels_only_if_it_cannot_be_zero():
    falling = "E = m*50; E = m*v**2/2"
    assert solve(falling, every=POSITIVE).known == {"v": 10}
    assert solve(falling, v=POSITIVE).known == {}


def test_the_last_place_of_a_long_decimal_is_no_conflict():
    assert kinds(solve("y = sin(x)", {"x": 3.14159265358979, "y": 0})) == []
    assert kinds(solve("y = sin(x)", {"x": 3.14159, "y": 0})) == ["conflict"]


def test_counts_have_no_tolerance():
    whole = {"type": "integer"}
    assert kinds(solve("y = x + 1", {"x": 10**12, "y": 10**12 + 7}, every=whole)) == ["conflict"]
    assert kinds(solve("y = x**2", {"y": 10**14 + 1}, every=whole)) == ["no_solution"]


def test_underflow_is_not_a_lack_of_solutions():
    (issue,) = solve("y = exp(-x)", {"x": 1000}, every=POSITIVE).issues
    assert issue.kind == "error" and "too small" in issue.message


def test_a_sparse_lu_does_not_take_dependent_rows_for_regular():
    from ariadne_kit.solver._methods.sparse import _solve

    # The third row is the sum of the first two, and rounding leaves its pivot not quite zero.
    rows = [([0, 1, 2], row, -sum(row)) for row in ([10, 3, 3], [7, 2, -1], [17, 5, 2])]
    rows += [([3], [1], -1), *(([i - 1, i], [1, -1], 0) for i in range(4, 60))]
    assert _solve(rows) is None


def test_the_rate_of_an_annuity_is_proved_although_it_is_0_over_0_at_zero():
    solution = solve("p = 300000*r/(1 - (1 + r)**-360)", {"p": 1798.65}, every=POSITIVE)
    assert (solution["r"], solution.records["r"].proved) == (pytest.approx(0.005, rel=1e-5), True)


@pytest.mark.parametrize("seed", range(5))
def test_the_real_roots_of_a_polynomial_are_found_however_far_apart_their_sizes_are(seed):
    draw = random.Random(seed)
    squares = [draw.choice([2, 3, 7]) * 100 ** draw.randint(0, 20) + k for k in (0, 10)]
    scale, whole = 10 ** draw.randint(1, 20), draw.randint(-9, 9)
    factors = [f"(x**2 - {square})" for square in squares]
    factors += [f"(({scale}*x)**2 - 5)", f"(x - {whole})**2", "(x**2 + x + 1)"]
    # The sum keeps it from being solved factor by factor.
    (issue,) = solve(f"{'*'.join(factors)} + x = x").issues
    sizes = [*map(math.sqrt, squares), math.sqrt(5) / scale]
    roots = [whole, *sizes, *(-size for size in sizes)]
    assert issue.proved
    for these, those in ((roots, issue.candidates), (issue.candidates, roots)):
        assert all(any(math.isclose(a, b, rel_tol=1e-11) for b in those) for a in these)


def test_the_quadratic_formula_agrees_with_the_general_method_to_the_last_wide_places():
    from ariadne_kit.solver._clock import Clock
    from ariadne_kit.solver._methods.descartes import roots_of as general
    from ariadne_kit.solver._methods.polynomials import _quadratic_roots

    draw = random.Random(0)
    small = [(c, b, a) for c in range(-4, 5) for b in range(-4, 5) for a in (-2, 1, 4)]
    far_apart = [
        [draw.choice([-1, 1]) * draw.randint(1, 10 ** draw.randint(0, 80)) for _ in range(3)]
        for _ in range(100)
    ]
    for coefficients in (*small, *far_apart):
        pairs = zip(_quadratic_roots(*coefficients), general(coefficients, Clock()), strict=True)
        for ours, theirs in pairs:
            assert type(ours) is type(theirs)
            assert abs(ours - theirs) <= abs(theirs) / 2**157


def test_the_small_root_of_a_quadratic_keeps_its_digits():
    solution = solve("x**2 - 1e40*x + 3 = 0", x={"max": 1})
    assert solution["x"] == pytest.approx(3e-40, rel=1e-15, abs=0)
