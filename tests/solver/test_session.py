import math
from decimal import Decimal

import pytest

import ariadnet as an
from tests.solver.support import EXAMPLES, graph_of, kinds, solve


@pytest.fixture
def session():
    return an.load(EXAMPLES / "electrical.yaml").session()


def test_values_follow_changes_and_retractions(session):
    first = session.update({"V": 12, "R": 6})
    assert repr(first.known) == "{'V': 12, 'I': 2, 'R': 6, 'P': 24}"
    expected = "Value(name='I', value=2, source='derived', via=('ohm',), inputs=('V', 'R'))"
    assert repr(first.records["I"]) == expected
    assert session.set("R", 3, source="document")["P"] == 48
    assert session.asserted["R"].source == "document"
    assert session.unset("R").known == {"V": 12}
    assert session.missing_for("P") == [("I",), ("R",)]
    assert first["P"] == 24


def test_explain(session):
    session.update({"V": 12})
    assert session.explain("P") == "P is unknown\n  power (P = V * I) also lacks I"
    session.set("R", 6, "document")
    assert session.explain("P").splitlines() == [
        "P = 24 watt  from power (P = V * I) by rearranging it; proved the only root",
        "├─ V = 12 volt  [user]",
        "└─ I = 2 ampere  from ohm (V = I * R) by rearranging it; proved the only root",
        "   ├─ V = 12 volt  [user]",
        "   └─ R = 6 ohm  [document]",
    ]


def test_what_its_equations_leave_open_is_explained_and_can_be_asked_for_another_way():
    session = graph_of("V = I*R; R = rho*L").session()
    reason = "e0 (V = I*R) holds whatever R is, given V = 0 (user), I = 0 (user)"
    assert session.update({"V": 0, "I": 0}).to_json()["undetermined"] == {"R": reason}
    assert reason in session.explain("R")
    assert session.missing_for("R") == [("rho", "L")]
    assert session.update({"rho": 2, "L": 3}).undetermined == {}
    assert solve("a + b = 1; 2*a + 2*b = 2").undetermined["a"].endswith("do not fix a, b")


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("12 mV", 0.012),
        ("1.5kV", 1500),
        ("1e-3", 0.001),
        (Decimal("0.1"), 0.1),
        ("1/4", 0.25),
        ("6 W/A", 6),
    ],
)
def test_values_are_read_as_meant(session, given, value):
    assert session.set("V", given)["V"] == value


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"Vx": 1}, r"unknown variable 'Vx'; did you mean 'V'\?"),
        ({"V": "1,000"}, "V is given as '1,000', which can be read in more than one way"),
        ({"V": "1 000"}, "more than one way"),
        ({"V": math.nan}, "V must be a finite number, not nan"),
        ({"V": "inf"}, "V must be a finite number"),
        ({"V": True}, "V must be a finite number"),
        ({"V": 10**5000}, "too large"),
        ({"V": "9" * 10**6}, "over 10,000 characters"),
        ({"V": "3 kg"}, "V is in volt, and 'kg' cannot be converted"),
        ({"V": "1 V**9**9**9"}, "cannot be converted"),
        ({"V": 1, "R": 0}, "R must be positive, not 0"),
    ],
)
def test_a_bad_value_is_refused_by_name_and_changes_nothing(session, values, message):
    with pytest.raises(an.InputError, match=message):
        session.update(values)
    assert session.solution.known == {}


def test_offset_units_labels_and_percentages():
    units = {"t": {"unit": "kelvin"}, "p": {"unit": "EUR"}}
    session = graph_of("t = p*r", **units).session()
    assert session.update({"t": "25 degC", "r": "6%"}).known["t"] == 298.15
    assert session.update({"p": "5 EUR"}).known == {"t": 298.15, "p": 5, "r": 0.06}
    with pytest.raises(an.InputError, match="p is in EUR, and 'USD' cannot be converted"):
        session.set("p", "5 USD")


def test_a_conflict_names_its_values_and_withholds_what_it_puts_in_doubt(session):
    (issue,) = session.update({"V": 12, "I": 2, "R": 5}).issues
    assert issue.message.startswith("known values contradict ohm (V = I * R): V = 12 (user), I = 2")
    solution = solve("b = a + 1; c = b + 1; d = c + 1; x = 2*b; y = 2*a", {"a": 0, "d": 9})
    assert (solution.known, kinds(solution)) == ({"a": 0, "d": 9, "y": 0}, ["conflict"])


def test_one_wrong_input_is_singled_out(session):
    solution = session.update({"V": 13, "I": 2, "R": 6, "P": 24})
    assert [issue.retract for issue in solution.issues] == [("V",), ("V",)]


def test_a_conflict_in_a_joint_system_blames_only_the_inputs_that_clash():
    (issue,) = solve("a + b = s; 2*a + 2*b = t; a - b = d", {"s": 1, "t": 3, "d": 5}).issues
    assert (issue.kind, issue.inputs, issue.retract) == ("conflict", ("s", "t"), ("t",))


def test_a_default_yields_to_what_is_given_or_derived():
    session = graph_of("gross = net*(1 + tax)", tax={"default": 0.2}).session()
    assert session.set("net", 100).records["tax"].source == "default"
    assert session.solution["gross"] == 120
    assert session.set("gross", 110).known["tax"] == 0.1


def test_a_function_is_called_only_when_its_inputs_change_or_it_failed():
    calls = []

    def rate(currency):
        calls.append(currency)
        return {"USD": 1.1}[currency]

    variables = [an.Variable("currency", type="string"), *map(an.Variable, ["rate", "a", "b"])]
    relations = [
        an.Function("fx", "rate", fn=rate, inputs=["currency"]),
        an.Equation("e", "b = a*rate"),
    ]
    session = an.Graph(variables, relations).session()
    session.set("currency", "USD")
    assert session.set("a", 3)["b"] == 3.3
    assert kinds(session.set("rate", 2)) == ["conflict"]
    session.unset("rate")
    assert calls == ["USD"]
    (issue,) = session.set("currency", "XXX").issues
    assert (issue.kind, "KeyError: 'XXX'" in issue.message) == ("error", True)
    session.set("a", 4)
    assert calls == ["USD", "XXX", "XXX"]


class Square(an.Relation):
    kind = "square"
    calls = 0

    def solve(self, target, values):
        Square.calls += 1
        (value,) = values.values()
        return [value**2] if target == self.variables[1] else [-(value**0.5), value**0.5]


def test_a_custom_kind_from_a_file():
    text = "variables: {x: , y: }\nrelations: [{id: s, kind: square, of: [x, y]}]"
    graph = an.loads(text, kinds={"square": lambda spec: Square(spec["id"], spec["of"])})
    assert graph.session().set("x", 3)["y"] == 9
    assert graph.session().set("y", 9).issues[0].candidates == (-3, 3)
    assert kinds(graph.session().update({"x": 2, "y": 9})) == ["conflict"]


def test_a_long_chain_needs_no_recursion_and_a_change_runs_only_what_depends_on_it():
    size = 3_000
    variables = [an.Variable(name) for name in ["a", "b", *(f"x{i}" for i in range(size + 1))]]
    links = [an.Equation(f"e{i}", f"x{i + 1} = x{i} + 1") for i in range(size)]
    session = an.Graph(variables, [*links, Square("s", ["a", "b"])]).session()
    assert session.missing_for(f"x{size}").truncated
    session.update({"a": 2, "x0": 0})
    calls = Square.calls
    assert session.set("x0", 5)[f"x{size}"] == size + 5
    assert Square.calls == calls
    assert len(session.explain(f"x{size}").splitlines()) == size + 1


def test_missing_for_counts_joint_systems_but_not_restated_equations():
    assert graph_of("a + b = s; a - b = d").session().missing_for("a")[0] == ("b", "s")
    assert ("s", "d") in graph_of("a + b = s; a - b = d").session().missing_for("a")
    options = graph_of("V = I*R; P = V*I; P = I**2*R").session().missing_for("P")
    assert options == [("V", "I"), ("V", "R"), ("I", "R")]


def test_missing_for_respects_askable_and_defaults():
    session = an.load(EXAMPLES / "pricing.yaml").session()
    assert session.missing_for("total") == [("plan", "seats", "country")]
    assert session.missing_for("plan") == [("plan",)]
    assert session.missing_for("nonprofit") == []


@pytest.mark.limit("Solver: `missing_for`")
def test_missing_for_on_a_dense_graph_is_cut_and_says_so():
    rows = (" + ".join(f"{(i + 2) ** j % 97}*x{j}" for j in range(24)) + " = 1" for i in range(12))
    options = graph_of(";".join(rows)).session().missing_for("x0")
    assert options.truncated
    assert {len(names) for names in options} == {12}
