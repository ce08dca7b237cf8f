"""Arrays, indexed relations, sums and sweeps."""

import json

import pytest

import ariadnet as an
from ariadne_kit.solver._bulk import plan_in_bulk
from ariadne_kit.solver._planner import make_plan
from tests.solver.support import EXAMPLES, each, kinds, model

approx = pytest.approx
PATIENT = "{timeout: 600}"


def doubling(length=4):
    growth = each(f"i in range({length - 1})", "u[i + 1] = 2*u[i]")
    return model(f"u: {{shape: {length}, min: 0}}, total: ", growth, "total = sum(u)")


def test_an_array_is_given_and_returned_as_a_list_or_by_element():
    session = doubling().session()
    solution = session.set("u[2]", 12)
    assert solution.known == {"u": [3, 6, 12, 24], "total": 45}
    assert (solution["u[-1]"], solution["u[1:3]"], solution.records["u[3]"].via) == (
        24,
        [6, 12],
        ("e0[2]",),
    )
    assert session.unset("u").unknown == ("u", "total")
    assert session.set("total", 30)["u"] == [2, 4, 8, 16]
    assert kinds(session.set("u", [1, None, None, None])) == ["conflict"]
    grid = model("m: {shape: [2, 2], default: 7}, t: ", "t = m[0, 1] - m[1, 0]").session()
    assert grid.set("m[0, :]", [1, 2]).known == {"m": [[1, 2], [7, 7]], "t": -5}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("u", [1, 2], "u takes a list of 4 values, but one has 2"),
        ("u", 1, r"u\[:\] sets them all alike"),
        ("u", [1, 2, -3, 4], r"u\[2\] must be at least 0"),
        ("u[4]", 1, r"u runs from u\[0\] to u\[3\]"),
        ("u[1, 2]", 1, "there is no"),
        ("total[0]", 1, "total is not an array"),
    ],
)
def test_bad_values(name, value, message):
    with pytest.raises(an.InputError, match=message):
        doubling().session().set(name, value)


def test_every_kind_of_relation_takes_a_for():
    rows = "[{'w[i]': {max: 5}, 'p[i]': 3}, {'w[i]': '*', 'p[i]': 8}]"
    graph = model(
        "w: {shape: 3}, p: {shape: 3}, q: {shape: 3}",
        f"kind: table, for: i in range(3), inputs: ['w[i]'], outputs: ['p[i]'], rows: {rows}",
        "kind: function, for: i in range(3), output: 'q[i]', fn: neg, inputs: ['p[2 - i]']",
        "kind: constraint, for: i in range(len(w)), expr: 'w[i] < 9'",
        functions={"neg": lambda p: -p},
    )
    solution = graph.session().set("w", [1, 6, 10])
    assert (solution["q"], [issue.relations for issue in solution.issues]) == (
        [-8, -8, -3],
        [("e2[2]",)],
    )


@pytest.mark.parametrize(
    ("loops", "expr", "message"),
    [
        (
            "i in range(4)",
            "u[i - 1] = x",
            r"an index of u is -1 where i = 0, but u runs from u\[0\]",
        ),
        ("i in range(4)", "u[i/2] = x", "is a whole number, not 0.5 where i = 1"),
        ("i in range(x)", "u[i] = 1", "may hold only numbers, loop indices and len"),
        ("x in range(4)", "u[x] = 1", "has the name of a variable"),
        ("i in u", "u[i] = 1", "a loop is written"),
        ("i in range(0)", "u[i] = 1", "gives no rows"),
        ("i in range(4)", "u = i", "u is an array"),
        ("i in range(10**12)", "x = i", "1,000,000,000,000 rows .* the limit is 250,000"),
        ("i in range(9**9**9)", "x = i", "too large"),
        (
            "i in range(1)",
            "x = " + "sum(" * 3 + "1" + "".join(f" for {k} in range(9999))" for k in "jkl"),
            "the limit is",
        ),
        ("i in range(1)", "x = " + "interp(" * 30 + "x" + ", u, u)" * 30, "interp comes to more"),
    ],
)
def test_refusals_name_the_line_and_the_cause(loops, expr, message):
    with pytest.raises(an.GraphError, match=message) as caught:
        model("u: {shape: 4}, x: ", each(loops, expr))
    assert "4" in str(caught.value.line)


@pytest.mark.limit("Solver: elements of arrays / rows of indexed relations")
def test_sizes():
    assert an.Graph([an.Variable("u", shape=[500, 500])])
    with pytest.raises(an.GraphError, match="250,001 elements in all"):
        an.Graph([an.Variable("u", shape=[500, 500]), an.Variable("v", shape=1)])
    with pytest.raises(an.GraphError, match="250,001 rows"):
        model("x: ", each("i in range(250001)", "x = i"))


@pytest.mark.limit("Solver: terms, with every row and sum written out / in sums alone")
def test_terms():
    with pytest.raises(an.GraphError, match="the limit is 10,000,000"):
        model("x: ", each("i in range(5000)", "x = sum(i*j for j in range(5000))"))
    with pytest.raises(an.GraphError, match="the limit is 1,000,000"):
        model("x: ", "x = sum(j*j*j*j*j*j*j*j*j for j in range(100000))")


def bratu(n, *ends):
    heat = each(f"i in range(1, {n})", f"2*u[i] - u[i-1] - u[i+1] = k/{n}**2*exp(u[i])")
    variables = f"k: , u: {{shape: {n + 1}, min: 0, max: 1}}, top: "
    return model(variables, heat, f"top = u[{n // 2}]", *ends, settings=PATIENT)


@pytest.mark.parametrize("end", ["u[300] = 0", "u[300] = u[299]/2"])
def test_a_large_block_is_planned_alike_with_or_without_its_rows(end):
    graph = bratu(300, "u[0] = 0", end)._model
    quick = plan_in_bulk(graph, {"k"}, ())
    assert quick.steps == make_plan(graph, graph.ids, {"k"}).steps


@pytest.mark.parametrize(
    "given", [{}, {"k": 1}, {"u[0]": 0, "u[300]": 0}, {"u[70]": 0.1}, {"k": 1, "u[70]": 0.1}]
)
def test_the_rows_of_a_grid_that_lacks_inputs_are_never_made(given):
    graph = bratu(300)
    assert graph.session().update(given).known == given
    assert "e0[5]" not in graph._model.relations


@pytest.mark.parametrize(
    ("given", "is_one_block"),
    [
        ({"u[0]", "u[70]", "u[300]"}, True),
        ({"k", "u[0]", "u[70]"}, False),
        ({"u[69]", "u[70]", "u[71]"}, False),
    ],
)
def test_an_element_in_the_middle_is_planned_in_bulk_only_if_it_leaves_one_block(
    given, is_one_block
):
    graph = bratu(300)._model
    quick = plan_in_bulk(graph, given, ())
    assert (quick and quick.steps) == (
        make_plan(graph, graph.ids, given).steps if is_one_block else None
    )


def test_a_grid_is_solved_once_too_few_equations_have_fixed_its_input():
    heat = each("i in range(1, 300)", "2*u[i] - u[i-1] - u[i+1] = k")
    others = "k + a + b = 3", "a + b = 1", "u[0] = 0", "u[300] = 0"
    graph = model("k: , a: , b: , u: {shape: 301}", heat, *others, settings=PATIENT)
    assert graph.session().solution["u[150]"] == approx(150**2)


@pytest.mark.limit("Solver: values in a `max` or `min` inside a joint block")
@pytest.mark.parametrize(
    ("source", "k", "proved"), [("1", 0.8, True), ("exp(u[i])", 0.7359, False)]
)
def test_the_peak_of_an_array_is_solved_for_inside_its_block(source, k, proved):
    heat = each("i in range(1, 20)", f"2*u[i] - u[i-1] - u[i+1] = k/400*{source}")
    variables = "k: {min: 0, max: 3}, u: {shape: 21, min: 0, max: 1}"
    graph = model(variables, heat, "0.1 = max(u)", "u[0] = 0", "u[20] = 0", settings=PATIENT)
    record = graph.session().solution.records["k"]
    assert (record.value, record.proved) == (approx(k, abs=1e-4), proved)


def test_bratu_is_proved_and_its_replies_stay_small():
    toolkit = an.Toolkit(bratu(2_000, "u[0] = 0", "u[2000] = 0"))
    empty = toolkit.call("missing_for", {"name": "top"})
    state = toolkit.call("set_values", {"values": {"k": 1}})
    # The continuous problem's peak is 2*log(cosh(t/4)), where t = sqrt(2)*cosh(t/4).
    assert (state["known"]["top"], state["unproved"]) == (approx(0.14053921, rel=1e-6), [])
    assert toolkit.call("get_state", {"names": ["u[999:1002]"]})["values"]["u[999:1002]"] == approx(
        [0.1405391] * 3, rel=1e-6
    )
    replies = [toolkit.call("explain", {"name": name}) for name in ("u", "u[5]", "top")]
    (compiled,) = toolkit.graph._model.questions.values()
    replies += [empty, state, toolkit.call("sweep", {"name": "k", "values": [0.5, 2]})]
    assert [block is compiled for block in toolkit.graph._model.questions.values()] == [True]
    replies += [toolkit.call("set_values", {"values": {"top": 0.2}})]
    assert ["k"] in empty["options"]
    assert replies[-1]["issues"]
    assert max(len(json.dumps(reply)) for reply in replies) < 2_000
    assert len(json.dumps([toolkit.definitions(), toolkit.system_prompt()])) < 5_500


def test_many_issues_of_one_relation_are_one_short_reply():
    rule = "kind: constraint, for: i in range(500), expr: 'u[i] < 0'"
    reply = an.Toolkit(model("u: {shape: 500}", rule)).call("set_values", {"values": {"u[:]": 1}})
    assert [issue.get("more_like_it") for issue in reply["issues"]] == [None, None, 497]


def test_a_loan_of_360_periods_is_solved_for_its_rate():
    text = (EXAMPLES / "amortisation.yaml").read_text()
    graph = an.loads(f"settings: {PATIENT}\n{text}")
    payment = 250_000 * 0.0045 / (1 - 1.0045**-360)
    solution = graph.session().update({"principal": 250_000, "payment": payment})
    assert (solution["annual_rate"], solution.records["annual_rate"].proved) == (
        approx(0.054, rel=1e-12),
        True,
    )
    assert solution["balance"][120] == approx(payment * (1 - 1.0045**-240) / 0.0045, rel=1e-12)


def test_the_rate_of_an_annuity_is_proved():
    given = {"principal": 300_000, "payment": 1798.65, "years": 30}
    assert an.load(EXAMPLES / "loan.yaml").session().update(given).records["annual_rate"].proved


def test_a_sweep_leaves_the_session_as_it_was():
    toolkit = an.Toolkit(graph := model("x: , y: , a: ", "y = a*x**2"))
    session = graph.session()
    before = session.update({"a": 2, "x": 1})
    assert [solution["y"] for solution in session.sweep("x", range(3))] == [0, 2, 8]
    with pytest.raises(an.InputError):
        session.sweep("x", [1, "many"])
    assert session.solution is before
    toolkit.call("set_values", {"values": {"a": 2}})
    zero, two = toolkit.call("sweep", {"name": "y", "values": [0, 8]})["rows"]
    assert (zero, two["issues"][0]["kind"]) == ({"value": 0, "known": {"x": 0}}, "ambiguous")
    assert toolkit.call("get_state")["known"] == {"a": 2}


@pytest.mark.limit("Solver: values in a sweep / in the `sweep` tool / from `get_state`")
def test_lengths_of_sweeps_and_slices():
    toolkit = an.Toolkit(model("u: {shape: 300}, x: ", "x = u[0]"))
    with pytest.raises(an.InputError, match="at most 10,000"):
        toolkit.graph.session().sweep("x", range(10**12))
    for extra in (0, 1):
        assert (
            "error" in toolkit.call("sweep", {"name": "x", "values": [1] * (50 + extra)})
        ) == extra
        assert ("error" in toolkit.call("get_state", {"names": [f"u[:{200 + extra}]"]})) == extra


def test_a_grid_that_lacks_inputs_has_no_issue_and_asks_for_its_boundary():
    session = bratu(300).session()
    assert (session.solution.issues, session.solution.unknown) == ((), ("k", "u", "top"))
    assert ("k", "u[0]", "u[300]") in session.missing_for("top")
