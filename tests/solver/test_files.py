import json

import pytest

import ariadnet as an

HEAD = "variables:\n  x: a length\n  y: {min: 0}\nrelations:\n"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (HEAD + "  - {id: a, kind: equation, expr: y = xx}", 5, "did you mean 'x'"),
        (HEAD + "  - id: a\n    kind: equation\n    expr: y = x ^ 2", 7, r"power as \*\*"),
        (HEAD + "  - {id: a, kind: equatoin, expr: y = x}", 5, "Did you mean 'equation'"),
        (HEAD + "  - {id: a, kind: equation, exp: y = x}", 5, "Did you mean 'expr'"),
        (HEAD + "  - {id: a, kind: equation, expr: y = x}\n" * 2, 6, "the same id"),
        (HEAD + "  - {id: a, kind: constraint, expr: x + 1}", 5, "a constraint is a condition"),
        (
            HEAD + "  - {id: a, kind: function, output: y, fn: f, inputs: [x]}",
            5,
            "'f' was not passed in",
        ),
        (HEAD + "  - {id: a, kind: function, output: y, expr: y + 1}", 5, "an input and an output"),
        (
            HEAD
            + "  - {id: a, kind: table, inputs: [x], outputs: [y], rows:\n"
            + "    [{x: 1, y: 1},\n {x: 2}]}",
            7,
            "row 2: y is missing",
        ),
        (HEAD + "tests:\n  - given: {x: 1,000}", 6, "x is written '1,000'"),
        (HEAD + "tests:\n  - expect: {z: 1}", 6, "unknown variable 'z'"),
        (HEAD + "tests:\n  - expect_issues: [conflcit]", 6, "Did you mean 'conflict'"),
        ("variables:\n  x: {max: 1,000}", 2, "max is written '1,000'"),
        ("variables:\n  x: {min: 2, max: 1}", 2, "allow no value"),
        ("variables:\n  x: {min: 1}\n  y: {min: true}", 3, "finite number"),
        ("variables:\n  x: {min: 1}\n  if: {min: 1}", 3, "'if' is a keyword"),
        ("variables:\n  x: {min: .nan}", 2, "finite number"),
        ("variables:\n  x: {domain: positive, default: 0}", 2, "x must be positive"),
        ("variables:\n  if: a keyword", 2, "'if' is a keyword"),
        ("variables:\n  my-name: text", 2, "'my-name' cannot name a variable"),
        ("variables: {x: }\nsettings: {timeout: .inf}", 2, "timeout"),
        ("variables: {x: [1", 1, "not valid YAML"),
    ],
)
def test_a_fault_is_reported_with_its_line(text, line, message):
    with pytest.raises(an.GraphError, match=message) as caught:
        an.loads(text)
    assert caught.value.line == line


def test_yaml_1_1_traps_are_read_as_meant():
    graph = an.loads(
        """
        version: 1.10
        variables: {on: {}, N: {}, y: {}, zip: {type: string, choices: [01234, NO, true]}}
        relations: [{id: 1, kind: equation, expr: y = on * N}]
        tests: [{given: {on: 1e-3, N: 1_000, zip: 01234}, expect: {y: 1, zip: "01234"}}]
        """
    )
    assert (graph.version, graph.variables["zip"].choices) == ("1.10", ("01234", "NO", "true"))
    assert an.check(graph).ok


def test_check_reports_each_way_that_a_test_can_fail():
    tests = """
  - {id: a, kind: equation, expr: y = 2*x}
tests:
  - {given: {x: 1e-20}, expect: {y: 2.1e-20}}
  - {given: {x: 1}, expect: {y: null}, expect_issues: [conflict]}
  - {given: {x: -1}, expect: {y: -2}}
  - {given: {y: -1}}
"""
    problems = [failure.problems for failure in an.check(an.loads(HEAD + tests)).failures]
    assert problems[0] == ("y should be 2.1e-20, but is 2e-20",)
    assert problems[1] == ("y should stay unknown, but is 2", "expected an issue of kind conflict")
    assert "y would be -2, but must be at least 0" in problems[2][1]
    assert problems[3] == ("y must be at least 0, not -1",)


@pytest.mark.parametrize(
    ("expr", "warning"),
    [
        ("d = v*t + 2", None),
        ("d = sqrt((v*t)**2) * cost", None),
        ("d = v/t", "length (from d) against length·time^-2 (from v, t)"),
        ("d = v*t*exp(t)", "the argument of exp is time, not a pure number"),
        ("d = v*t*sin(tilt)", "sin takes radians, so write tilt*pi/180"),
        ("d = v*t*sin(tilt*pi/180)", None),
    ],
)
def test_check_warns_where_dimensions_certainly_disagree(expr, warning):
    units = {"d": "km", "v": "m/s", "t": "hour", "cost": "EUR", "tilt": "deg"}
    graph = an.Graph([an.Variable(n, unit=u) for n, u in units.items()], [an.Equation("e", expr)])
    report = an.check(graph)
    found = [text.partition("disagree: ")[2] for text in report.warnings if "disagree" in text]
    assert report.ok
    assert found == ([warning] if warning else [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ('"x1": {', '"x0": {'),
        ('"min": 0', '"min": "0"'),
        ('"min": 0', '"min": NaN'),
        ('"min": 0', '"mni": 0'),
        ('"e1"', "1.10"),
        ("x1 = ", "x1 = 007*"),
        ("x1 = ", "y = "),
    ],
)
def test_large_json_is_read_just_as_yaml_is(old, new):
    def read(text):
        try:
            graph = an.loads(text)
        except an.GraphError as error:
            return error.message
        return dict(graph.variables), repr(graph.relations), graph.settings

    text = json.dumps(
        {
            "variables": {f"x{i}": {"min": 0, "unit": "m"} for i in range(400)},
            "relations": [
                {"id": f"e{i}", "kind": "equation", "expr": f"x{i} = 2*x{i - 1}"}
                for i in range(1, 400)
            ],
        }
    ).replace(old, new, 1)
    assert read(text) == read(f"{text} # This is not JSON.")
