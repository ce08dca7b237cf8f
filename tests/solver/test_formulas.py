"""Textbook formulas under `units: convert`: each is right, or says what it guessed, or is refused.

The answers are worked out here in SI units, by hand, and owe nothing to the solver or to pint.
"""

import json
import re
from math import exp, log, pi, sin, sqrt, tau

import pytest

import ariadnet as an
from tests.solver.support import each, model

PSI, ATM, ZERO = 6894.757293168, 101_325, 273.15
N = 1500 / 60
"""1500 rpm in turns a second."""
W = tau * N

# Each row has a formula, the unit of `y`, the other variables as name=value:unit, and `y`.
RIGHT = [
    ("y = 2*pi*n*T", "kW", "n=1500:rpm T=40:Nm", W * 40 / 1e3),
    ("y = 6.2832*n*T", "kW", "n=1500:rpm T=40:Nm", 6.2832 * N * 40 / 1e3),
    ("y = T*w", "kW", "w=1500:rpm T=40:Nm", W * 40 / 1e3),
    ("P = T*y", "rpm", "P=5:kW T=40:Nm", 5e3 / 40 / tau * 60),
    ("y = P/(2*pi*n)", "Nm", "P=5:kW n=1500:rpm", 5e3 / W),
    ("y = T*w + p*pi*d**2/4*v", "W", "T=4:Nm w=1500:rpm p=2:bar d=20:mm v=3:m/s", 4 * W + 60 * pi),
    ("y = J*w/t", "Nm", "J=2:kg*m2 w=1500:rpm t=10:s", W / 5),
    ("y = pi*d*n", "m/min", "d=80:mm n=1500:rpm", pi * 0.08 * 1500),
    ("y = v/(2*pi*r)", "rpm", "v=72:km/h r=30:cm", 20 / (tau * 0.3) * 60),
    ("y = F*pi*d*n", "W", "F=10:N d=0.2:m n=1500:rpm", 2 * pi * N),
    ("y = D*n", "l/min", "D=20:cm3/rev n=1500:rpm", 30),
    ("y = p*D/(2*pi)", "Nm", "p=100:bar D=20:cm3/rev", 200 / tau),
    ("y = D*w", "l/s", "D=20:cm3/rev w=100:rad/s", 2 / tau),
    ("y = k*n", "V", "k=12:V/krpm n=1500:rpm", 18),
    ("y = 2*pi*n", "rad/s", "n=1500:rpm", W),
    ("y = n", "rad/s", "n=1500:rpm", W),
    ("y = 2*pi*f", "rad/s", "f=50:Hz", tau * 50),
    ("y = 2*pi*f", "rpm", "f=50:Hz", 3000),
    ("y = w/(2*pi)", "Hz", "w=1500:rpm", N),
    ("y = 2*pi/w", "s", "w=1500:rpm", 1 / N),
    ("y = n*poles/2", "Hz", "n=1500:rpm poles=4:", 50),
    ("y = n*d/D", "rpm", "n=1500:rpm d=100:mm D=0.4:m", 375),
    ("y = n*t", "rev", "n=1500:rpm t=4:s", 100),
    ("y = a*sin(w*t + pi/6)", "mm", "a=2:mm w=1500:rpm t=1:ms", 2 * sin(W / 1e3 + pi / 6)),
    ("y = sin(2*pi*f*t)", "", "f=50:Hz t=1:ms", sin(tau / 20)),
    ("y = 2*pi*f*L", "ohm", "f=50:Hz L=20:mH", tau),
    ("y = sqrt(k/m)/(2*pi)", "rpm", "k=4:N/mm m=10:kg", 20 / tau * 60),
    ("y = radians(w)*r", "m/s", "w=1500:rpm r=20:cm", W / 5),
    ("y = 16*P/(pi*d**3*radians(w))", "MPa", "P=5:kW d=20:mm w=1500:rpm", 1e4 / pi / W),
    ("y = pi/4*d**2*s*cycles(n)", "l/s", "d=10:cm s=8:cm n=1500:rpm", pi / 5 * N),
    ("y = r*a", "mm", "r=2:m a=30:deg", 2e3 * pi / 6),
    ("y = m*c*(T2 - T1)", "kJ", "m=2:kg c=4186:J/kg/K T2=80:degC T1=68:degF", 502.32),
    ("y = m*c*(T2 - T1)", "kJ", "m=2:kg c=4186:J/kg/K T2=80:degC T1=293.15:K", 502.32),
    ("y = m*c*(T - 20)", "kJ", "m=2:kg c=4186:J/kg/K T=80:degC", 502.32),
    ("y = m*c*rise", "kJ", "m=2:kg c=4186:J/kg/K rise=108:delta_degF", 502.32),
    ("y = (a*T1 + b*T2)/(a + b)", "degC", "a=1:kg T1=80:degC b=3:kg T2=20:degC", 35),
    ("y = T + P*R", "degC", "T=25:degC P=10:W R=4:K/W", 65),
    ("y = s*(T**4 - S**4)", "W", "s=5e-8:W/K**4 T=226.85:degC S=26.85:degC", 2720),
    ("y*V = n*R*absolute(T)", "kPa", "V=10:l n=2:mol R=8.314:J/mol/K T=26.85:degC", 498.84),
    ("y*V = n*R*(T + 273.15)", "kPa", "V=10:l n=2:mol R=8.314:J/mol/K T=26.85:degC", 498.84),
    ("y = R*(1 + a*relative(T))", "ohm", "R=100:ohm a=0.004:1/K T=50:degC", 120),
    ("y = p", "kPa", "p=30:psig", (30 * PSI + ATM) / 1e3),
    ("y = p - rho*g*h", "psig", "p=30:psig rho=1000:kg/m3 g=10:m/s2 h=2:m", 30 - 2e4 / PSI),
    ("y = (p2 - p1)*Q", "W", "p2=50:psig p1=20:psig Q=2:l/s", 30 * PSI * 2e-3),
    ("y = relative(p)*A", "N", "p=6:barg A=10:cm2", 600),
    ("y = relative(p) + atm", "bar", "p=6:barg atm=0.9:bar", 6.9),
]
# These also have the name that the warning must give.
RIGHT_BY_A_GUESS = [
    ("y*V = n*R*T", "kPa", "V=10:l n=2:mol R=8.314:J/mol/K T=26.85:degC", 498.84, "T"),
    ("p*V = n*R*y", "degC", "p=498.84:kPa V=10:l n=2:mol R=8.314:J/mol/K", 26.85, "y"),
    ("y = p/(R*T)", "kg/m3", "p=30:psig R=287:J/kg/K T=300:K", (30 * PSI + ATM) / 86100, "p"),
    ("y*V = n*R*(T + 5)", "kPa", "V=10:l n=2:mol R=8.314:J/mol/K T=21.85:degC", 498.84, "T"),
    ("p*a = y*b", "psig", "p=30:psig a=2:l b=1:l", 60 + ATM / PSI, "p"),
    ("y = 1 - C/H", "%", "C=26.85:degC H=326.85:degC", 50, "C"),
    ("y = sqrt(k*R*T)", "m/s", "k=1.4: R=287:J/kg/K T=15:degC", sqrt(401.8 * (15 + ZERO)), "T"),
    ("y = exp(-E/(R*T))", "", "E=5:kJ/mol R=8:J/mol/K T=80.33:degF", exp(-5e3 / 2400), "T"),
    ("y = D*n", "l/min", "D=20:cm3 n=1500:rpm", 30, "n"),
    ("y = pi/4*d**2*s*n", "l/s", "d=10:cm s=8:cm n=1500:rpm", pi / 5 * N, "n"),
    ("y = 1/n", "s", "n=1500:rpm", 1 / N, "n"),
]
WRONG_BY_A_GUESS = [
    ("y = m*c*rise", "kJ", "m=2:kg c=4186:J/kg/K rise=60:degC", 502.32, "rise"),
    ("Q = m*c*y", "degC", "Q=502.32:kJ m=2:kg c=4186:J/kg/K", 60, "y"),
    ("p*y = n*R*rise", "l", "p=1:bar n=1:mol R=8:J/mol/K rise=10:degC", 0.8, "rise"),
    ("y = E*a*rise", "MPa", "E=200:GPa a=1e-5:1/K rise=50:degC", 100, "rise"),
    ("y = (a - b)/log(a/b)", "K", "a=40:degC b=10:degC", 30 / log(4), "a"),
    ("y = hot - cold", "degC", "hot=350:K cold=300:K", 50, "y"),
    ("y = C*(a + b)", "J", "C=2:J/K a=10:degC b=5:degC", 30, "a"),
    ("y = p*r/t", "MPa", "p=10:barg r=1:m t=10:mm", 100, "p"),
    ("y = p*A - q*B", "N", "p=6:barg A=10:cm2 q=1:barg B=8:cm2", 520, "p"),
    ("y = (p > k*q)", "", "p=1:barg k=3: q=0.5:bar", 0, "p"),
    ("y = w*t", "", "w=1500:rpm t=1:s", W, "w"),
    ("y = K*rho*n**2*D**5", "Nm", "K=0.03: rho=1000:kg/m3 n=1500:rpm D=1:m", 30 * N**2, "n"),
    ("y = pi/4*T*w", "W", "T=40:Nm w=1500:rpm", 10 * pi * W, "w"),
]
# Each has a formula, the units, and the remedy that its refusal must give.
REFUSED = [
    ("y = w*r", "y:m/s w:rpm r:m", r"radians\(w\)"),
    ("y = m*w**2*r", "y:N m:kg w:rpm r:m", r"radians\(w\)"),
    ("y = s*pi*d**3/16*w", "y:kW s:MPa d:mm w:rpm", r"radians\(w\)"),
    ("y = rho*pi*r**4*h*w**2/4", "y:J rho:kg/m3 r:m h:m w:rpm", r"radians\(w\)"),
    ("y = 2*pi*r**2*L*s*w", "y:W r:m L:m s:Pa w:rpm", r"radians\(w\)"),
    ("y = 2*pi*n", "y:rpm n:rpm", r"cycles\(n\)"),
    ("T*w = p*V*n", "T:Nm w:rpm p:bar V:l n:rpm", r"cycles\(n\)"),
    ("y = 2*pi*n*T/60", "y:kW n:rpm T:Nm", "leave the factor out"),
    ("y = pi*d*n/60", "y:m/s d:mm n:rpm", "leave the factor out"),
    ("y = a/360*pi*r**2", "y:m2 a:deg r:mm", "leave the factor out"),
    ("y = m*c*dT", "y:J m:kg c:J/kg/K dT:degC", "delta_degC"),
    ("y = max(rise, least)", "y:K rise:degC least:delta_degC", "delta_degC"),
    ("y = p*A", "y:N p:psig A:cm2", r"relative\(p\)"),
    ("y = p + atm", "y:psia p:psig atm:psia", r"relative\(p\)"),
    ("y = absolute(x)", "y: x:", "takes a value that has a unit"),
]


def graph(expr, units, mode="convert"):
    variables = [an.Variable(name, unit=unit or None) for name, unit in units.items()]
    return an.Graph(variables, [an.Equation("e", expr)], settings=an.Settings(units=mode))


def solved(expr, unit, given):
    rows = [each.replace("=", ":").split(":") for each in given.split()]
    units = {"y": unit} | {name: unit for name, _, unit in rows}
    return graph(expr, units).session().update({name: value for name, value, _ in rows})


@pytest.mark.parametrize(("expr", "unit", "given", "answer"), RIGHT)
def test_a_reading_that_the_units_settle_is_right_without_a_warning(expr, unit, given, answer):
    solution = solved(expr, unit, given)
    assert (solution["y"], solution.warnings) == (pytest.approx(answer, rel=1e-9), ())


@pytest.mark.parametrize("row", RIGHT_BY_A_GUESS + WRONG_BY_A_GUESS, ids=lambda row: row[0])
def test_a_guess_is_named_in_the_solution_and_its_remedy_gives_the_answer(row):
    expr, unit, given, answer, name = row
    solution = solved(expr, unit, given)
    assert (solution["y"] == pytest.approx(answer, rel=1e-9)) == (row in RIGHT_BY_A_GUESS)
    remedies = ("absolute", "relative") if "from" in solution.warnings[0] else ("cycles", "radians")
    assert all(f"{remedy}({name})" in solution.warnings[0] for remedy in remedies)
    units = {"y": unit} | {v.split("=")[0]: v.split(":")[1] for v in given.split()}
    doubted = "|".join(n for n, u in units.items() if u in ("rpm", "degC", "degF", "psig", "barg"))
    told = [solved(re.sub(rf"\b({doubted})\b", rf"{r}(\1)", expr), unit, given) for r in remedies]
    assert pytest.approx(answer, rel=1e-9) in [each["y"] for each in told]
    assert not any(each.warnings for each in told)


@pytest.mark.parametrize(("expr", "units", "remedy"), REFUSED)
def test_with_no_usual_reading_the_graph_is_refused(expr, units, remedy):
    with pytest.raises(an.GraphError, match=remedy):
        graph(expr, dict(each.split(":") for each in units.split()))


@pytest.mark.parametrize(
    ("expr", "unit", "given", "factor"),
    [("y = Q*dp/540", "kW", "Q=60:l/min dp=180:bar", 540), ("y = 72/r", "", "r=6:%", 72)],
)
def test_a_rule_of_thumb_whose_number_may_convert_already_is_warned_of(expr, unit, given, factor):
    (warning,) = solved(expr, unit, given).warnings
    assert f"its factor {factor} may do that already: set 'convert: false'" in warning


def test_a_reading_cannot_be_asked_for_without_converting():
    with pytest.raises(an.GraphError, match=r"absolute\(\) says how to convert"):
        graph("y = absolute(T)", {"y": "K", "T": "degC"}, "label")


def test_a_variable_that_stands_for_pi_is_read_as_pi():
    variables = "P: {unit: W}, n: {unit: rpm}, T: {unit: Nm}, pi: {default: 3.1416}"
    session = model(variables, "P = 2*pi*n*T", settings="{units: convert}").session()
    assert session.update({"n": 60, "T": 1})["P"] == 6.2832


def test_degrees_given_for_a_variable_in_kelvin_are_a_guess_unless_its_bounds_settle_it():
    variables = "rise: {unit: K}, T: {unit: K, min: 200}"
    session = model(variables, "T = 2*rise", settings="{units: convert}").session()
    assert session.set("T", "60 degC").warnings == ()
    assert session.set("rise", "60 degC").warnings == (
        "rise = '60 degC' was taken as 333.15 K, but a difference would be 60 K; give it in K",
    )


HEAT = "C: {unit: J/K, default: 2}, rise: {unit: degC}, Q: {unit: J, max: 900}"


@pytest.mark.parametrize(
    ("relation", "quiet", "warned"),
    [
        ("Q = C*rise", {}, {"rise": 10}),
        ("Q = C*rise", {}, {"rise": 400}),
        ('kind: function, output: Q, expr: "C*rise"', {}, {"rise": 10}),
        ('kind: constraint, expr: "C*rise < Q"', {"rise": 10, "Q": 800}, {"Q": 100}),
    ],
)
def test_a_guess_is_told_to_a_model_just_when_a_value_or_an_issue_rests_on_it(
    relation, quiet, warned
):
    tools = an.Toolkit(model(HEAT, relation, settings="{units: convert}"))
    assert "warnings" not in tools.call("set_values", {"values": quiet})
    replies = [tools.call("set_values", {"values": warned})]
    replies += [tools.call(tool, {"name": "Q"}) for tool in ("explain", "missing_for")]
    replies += [tools.call("sweep", {"name": "C", "values": [2, 3]})]
    assert all(json.dumps(each).count("counts rise from absolute zero") == 1 for each in replies)


def test_the_rows_of_an_array_have_one_warning_and_a_mean_of_readings_has_none():
    variables = (
        "T: {shape: 3, unit: degC}, mean: {unit: degC}, C: {unit: J/K}, Q: {shape: 3, unit: J}"
    )
    relations = "mean = sum(T)/len(T)", each("i in range(3)", "Q[i] = C*T[i]")
    session = model(variables, *relations, settings="{units: convert}").session()
    solution = session.set("T", [10, 20, 60])
    assert (solution["mean"], solution.warnings) == (30, ())
    assert len(session.set("C", 2).warnings) == 1


def test_check_gives_the_guess_behind_a_test_that_fails_and_once_for_those_that_pass():
    heat = model(HEAT, "Q = C*rise", settings="{units: convert}")
    tests = [an.Example({"rise": 10}, {"Q": 20}), *[an.Example({"rise": 10}, {"Q": 566.3})] * 2]
    tested = an.Graph(heat.variables.values(), heat.relations, settings=heat.settings, tests=tests)
    report = an.check(tested)
    assert "delta_degC" in report.failures[0].problems[-1]
    assert (len(report.failures), report.warnings) == (1, report.failures[0].problems[-1:])
