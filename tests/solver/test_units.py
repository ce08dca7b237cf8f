import math

import pytest

import ariadnet as an
from ariadnet.tools import Toolkit


def graph(expr, units, mode="convert", **options):
    variables = [
        an.Variable(*pair[:1], unit=pair[1] or None)
        for pair in (each.split(":") for each in units.split())
    ]
    relation = an.Equation("e", expr, **options) if " = " in expr else an.Constraint("e", expr)
    return an.Graph(variables, [relation], settings=an.Settings(units=mode))


@pytest.mark.parametrize(
    ("given", "unit", "expected"),
    [
        ("60 rpm", "Hz", 1),
        ("60 rpm", "rad/s", math.tau),
        ("1 Hz", "rad/s", math.tau),
        ("3000 1/min", "rpm", 3000),
        ("3.6 m3/h", "l/s", 1),
        ("1 gpm", "l/min", 3.785411784),
        ("0 psig", "kPa", 101.325),
        ("1 barg", "psig", 14.503773773),
        ("2 kNm", "N*m", 2000),
        ("80 EUR/MWh", "EUR/kWh", 0.08),
        ("2 kEUR", "EUR", 2000),
        ("5 W/(m2*K)", "kW/m**2/K", 0.005),
        ("18 degF", "delta_degC", 10),
        ("212 degF", "degC", 100),
        ("2 ton", "ton", 2),
        ("2 k€", "EUR", 2000),
        ("1 m/(l/s)**2", "m*s**2/l**2", 1),
        ("100 mbarg", "kPa", 111.325),
    ],
)
def test_the_spellings_of_the_trade(given, unit, expected):
    assert graph("y = x", f"x:{unit} y:", "label").session().set("x", given)["y"] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("given", "unit", "message"),
    [
        ("2 ton", "kg", "'ton' is ambiguous; write tonne, short_ton or long_ton"),
        ("2 MBtu", "kWh", "'MBtu' is ambiguous"),
        ("60 1/min", "rad/s", "ambiguous whether a turn is 1 or 2"),
        ("60 rpm", "1/s", "ambiguous whether a turn is 1 or 2"),
        ("20 C", "K", "write degC"),
        ("5 delta_degC", "degC", "a difference is not a temperature"),
        ("5 USD/MWh", "EUR/kWh", "cannot be converted"),
    ],
)
def test_an_ambiguous_unit_is_refused_by_name(given, unit, message):
    with pytest.raises(an.InputError, match=message):
        graph("y = x", f"x:{unit} y:", convert=False).session().set("x", given)


@pytest.mark.parametrize(
    ("given", "unit", "released"),
    [
        ("2 ton", "kg", 1814.36948),
        ("63 gallon", "bbl", 2),
        ("60 rpm", "1/s", math.tau),
        ("5 kVA", "W", 5000),
    ],
)
def test_without_convert_an_ambiguous_unit_keeps_its_meaning_and_warns(given, unit, released):
    plain = an.Graph([an.Variable("x", unit=unit, default=given), an.Variable("y")])
    assert plain.session().solution["x"] == pytest.approx(released)
    assert "ambiguous" in an.check(plain).warnings[0]
    solution, tools = plain.session().set("x", given), Toolkit(plain)
    assert solution["x"] == pytest.approx(released)
    assert "'units: convert'" in solution.warnings[0]
    tools.call("set_values", {"values": {"x": given}}, session_id="s")
    assert tools.call("get_state", {}, session_id="s")["warnings"] == [*solution.warnings]
    with pytest.raises(an.GraphError, match="ambiguous"):
        an.Graph(plain.variables.values(), settings=an.Settings(units="convert"))


def test_only_a_reading_that_matters_is_in_doubt_and_a_millitonne_is_never_meant():
    solution = graph("y = x", "x:ton/day y:", convert=False).session().set("x", "2 ton/h")
    assert (solution["x"], solution.warnings) == (48, ())
    with pytest.raises(an.InputError, match="'mt' is ambiguous"):
        graph("y = x", "x:kg y:", "label").session().set("x", "2 mt")


@pytest.mark.parametrize(
    ("expr", "units", "given", "expected"),
    [
        ("y = v*t", "y:km v:m/s t:min", (10, 1), 0.6),
        ("y = v*t + 5", "y:km v:m/s t:min", (10, 1), 5.6),
        ("y = round(v*t, 1)", "y:km v:m/s t:min", (11, 1), 0.7),
        ("y = R*T", "y:J/mol R:J/mol/K T:degC", (8, 26.85), 2400),
        ("y = c*(a - b)", "y:kJ c:J/K a:degC b:degC", (500, 30, 20), 5),
        ("y = c*(a - 20)", "y:kJ c:J/K a:degC", (500, 30), 5),
        ("y = a - b", "y:delta_degF a:degC b:degC", (30, 20), 18),
        ("y = a + d", "y:degC a:degC d:delta_degF", (20, 9), 25),
        ("y = a", "y:bar a:barg", (1,), 2.01325),
        ("y = p*V/T", "y:J/K p:barg V:l T:degC", (1, 3, 26.85), 2.01325),
        ("y = p*E", "y:EUR p:EUR/MWh E:kWh", (80, 500), 40),
        ("y = M*n", "y:kW M:Nm n:rpm", (1000, 60), math.tau),
        ("y = 2*pi*n*M", "y:kW n:rpm M:Nm", (60, 1000), math.tau),
        ("y = 1/n", "y:s n:rpm", (120,), 0.5),
        ("y = sin(a)", "y: a:deg", (30,), 0.5),
        ("y = p*(1 - d)", "y:EUR p:EUR d:%", (200, 25), 150),
        ("y = a/b", "y:% a:m b:km", (50, 1), 5),
        ("y = interp(a, [0, 10], [0, 4])*b", "y:m a:degC b:cm", (5, 100), 2),
    ],
)
def test_conversion_counts_and_check_warns_without_it(expr, units, given, expected):
    converted = graph(expr, units)
    values = dict(zip(list(converted.variables)[1:], given, strict=True))
    assert converted.session().update(values)["y"] == pytest.approx(expected, rel=1e-14)
    assert not an.check(converted).warnings
    assert an.check(graph(expr, units, "label")).warnings
    assert not an.check(graph(expr, units, "label", convert=False)).warnings


@pytest.mark.parametrize(
    ("expr", "units"),
    [
        ("y = v*t", "y:km v:km/h t:h"),
        ("y = (a + b)/2", "y:degC a:degC b:degC"),
        ("y = 0", "y:degC"),
        ("y <= 100", "y:degC"),
        ("y = x/1000", "y:km x:m"),
        ("y = M*n/9550", "y:kW M:Nm n:rpm"),
        ("y = sin(a*pi/180)", "y: a:deg"),
    ],
)
def test_units_that_fit_get_no_warning(expr, units):
    assert not an.check(graph(expr, units, "label")).warnings


@pytest.mark.parametrize(
    ("expr", "units", "message"),
    [
        ("y = a - b", "y:degC a:degC b:degC", "such as delta_degC"),
        ("y = a + 273.15", "y:K a:degC", "which of y, a and its numbers are differences"),
        ("y = x/1000", "y:km x:m", "already holds the factor 1000"),
        ("y = x + 5", "y:km x:m", "the unit of a number beside y, x is unclear"),
        ("y = rho*9.81*h", "y:kPa rho:kg/m3 h:m", "as a variable with a default"),
        ("y = n*r", "y:m/s n:rpm r:m", "ambiguous whether a turn of n is 1 or 2"),
        ("y = x", "y:EUR x:USD", "rate of exchange"),
        ("y = x + 2*z", "y:EUR x:EUR z:USD", "rate of exchange"),
        ("y = p*E*(1 + vat)", "y:EUR p:cent/kWh E:kWh vat:", "rate of exchange"),
        ("y = M*n", "y:W M:Nm n:1/min", "whether 1/min counts turns"),
        ("y = p*(1 + r)**n", "y:EUR p:EUR r:%/year n:", "1 is added to a rate in %/year"),
        ("y = p*(r + 2)", "y:EUR p:EUR r:%", "may be in % or a fraction"),
        ("y = x", "y:kg x:ton", "'ton' is ambiguous"),
        ("y = M*n/9550", "y:kW M:Nm n:rpm", "already holds the factor 9549.29"),
        ("y = n*pi/30", "y:rad/s n:rpm", "already holds the factor"),
        ("y = q*p/3600/1000", "y:kW q:m3/h p:Pa", "already holds the factor 3600000"),
        ("y = p*(1 + r/1200)", "y:EUR p:EUR r:%", "already holds the factor 100"),
        ("y = C*dT", "y:J C:J/K dT:degC", "whether dT counts from absolute zero"),
        ("y = R*(1 + a*T)", "y:ohm R:ohm a:1/degC T:degC", "whether T counts from absolute zero"),
        ("y = P*R", "y:degC P:W R:degC/W", "whether y counts from absolute zero"),
        ("y = p*A", "y:kN p:barg A:cm2", "whether p counts from vacuum"),
        ("y = sqrt(k/m)", "y:rpm k:N/m m:kg", "whether a turn of y is 1 or 2"),
        ("y = M*n", "y:W M:Nm n:Hz", "whether a turn of n is 1 or 2"),
        ("y = p*E", "y:EUR p:cent/kWh E:kWh", "rate of exchange"),
        ("y = x", "y:Pa x:inWCg", "give each variable a unit"),
    ],
)
def test_what_can_be_read_in_two_ways_is_not_converted(expr, units, message):
    with pytest.raises(an.GraphError, match=message):
        graph(expr, units)
    assert graph(expr, units, convert=False)


@pytest.mark.parametrize(
    ("expr", "units", "quiet", "warned", "message"),
    [
        ("y = x", "y:psig x:psig", "30 psia", "30 psi", "it would be 30 psig if both are gauge"),
        ("y = min(x, 0.3)", "y:% x:%", 0.2, 25, "takes 0.3 to be in %, not a fraction"),
    ],
)
def test_a_doubtful_reading_is_told_where_it_matters(expr, units, quiet, warned, message):
    session = graph(expr, units).session()
    assert not session.set("x", quiet).warnings
    assert message in session.set("x", warned).warnings[0]


def test_a_power_that_varies_is_taken_in_si_units_and_says_so_unless_the_units_cancel():
    leak = graph("y = x**n", "y: x:kPa n:").session().update({"x": 10, "n": 0.5})
    assert (leak["y"], "in SI units" in leak.warnings[0]) == (100, True)
    gas = graph("y*V**k = p*W**k", "y:bar V:l k: p:bar W:l").session()
    assert not gas.update({"V": 1, "k": 1.5, "p": 1, "W": 4}).warnings


@pytest.mark.parametrize(
    ("expr", "units", "given", "pure", "own", "quoted"),
    [
        ("y = Q/P", "Q:Btu/h P:W", (12_000, 1_000), 3.51685, "Btu/h/W", 12),
        ("Q = y*P", "Q:Btu/h P:W", (12_000, 1_000), 3.51685, "Btu/h/W", 12),
        ("y = Q/(V*I)", "Q:Btu/h V:V I:A", (12_000, 200, 5), 3.51685, "Btu/h/W", 12),
        ("y = round(a/b, 3)", "a:g b:kg", (16, 2), 0.008, "g/kg", 8),
    ],
)
def test_a_ratio_without_a_unit_is_a_guess_that_either_unit_settles(
    expr, units, given, pure, own, quoted
):
    for unit, expected in (("", pure), ("dimensionless", pure), (own, quoted)):
        converted = graph(expr, f"{units} y:{unit}")
        solution = converted.session().update(dict(zip(converted.variables, given, strict=False)))
        assert solution["y"] == pytest.approx(expected, rel=1e-5)
        told = ["declare y with the unit 'dimensionless'" in each for each in solution.warnings]
        assert told == ([] if unit else [True])


def test_a_ratio_that_is_held_against_a_number_is_a_guess_where_that_decides():
    session = graph("Q/P >= 10", "Q:Btu/h P:W").session()
    assert not session.update({"Q": 5_000, "P": 1_000}).warnings
    assert "takes a ratio to be a pure number" in session.set("Q", 12_000).warnings[0]


@pytest.mark.parametrize(
    ("expr", "units"),
    [
        ("y = a/b", "a:kW b:kW"),
        ("y = 1 - a/b", "a:W b:kW"),
        ("y = exp(-a/b)", "a:s b:min"),
        ("y = ceil(a/b)", "a:m b:cm"),
        ("y = a*b/c", "a:m/s b:mm c:cSt"),
        ("a = y*b*c", "a:hp b:gpm c:psi"),
    ],
)
def test_a_ratio_that_can_only_be_a_pure_number_is_no_guess(expr, units):
    converted = graph(expr, f"{units} y:")
    solution = converted.session().update({n: 2 for n in converted.variables if n != "y"})
    assert ("y" in solution, solution.warnings) == (True, ())
