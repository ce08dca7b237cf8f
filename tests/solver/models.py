"""Seeded random models in the richer syntax, with answers worked out without the solver.

A family takes a `Random` and yields what the solver got wrong.
"""

import itertools
import math
import re
from fractions import Fraction

import ariadnet as an


def stated(solution, names, roots, *, endless=False):
    """`roots` are all the solutions, or with `endless`, some of infinitely many."""
    proved = all(issue.proved for issue in solution.issues)
    for place, name in enumerate(names):
        if name in solution and not (roots and all(near(solution[name], r[place]) for r in roots)):
            yield f"{name} = {solution[name]}, but the roots are {roots[:5]}"
    for issue in solution.issues:
        if issue.kind in ("error", "timeout"):
            yield issue.message
        elif issue.kind in ("no_solution", "conflict") and roots:
            yield f"{issue.message}, but the roots are {roots[:5]}"
        elif issue.kind == "ambiguous" and not endless:
            count = len(
                {tuple(r[names.index(n)] for n in issue.variables if n in names) for r in roots}
            )
            if len(roots) < 2 or (proved and len(issue.candidates) != count):
                yield f"{issue.message}, but the roots are {roots[:5]}"
    if len(roots) == 1 and not endless and not all(name in solution for name in names):
        yield f"missed {roots}"
    if not roots and not (solution.issues and proved):
        yield "no proof that there is no root"


def near(a, b):
    return a == b or (not isinstance(a, str) and math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12))


def conditions(draw):
    """Straight pieces with whole coefficients, so every root is a multiple of 1/12."""

    def line():
        return f"({draw.randint(-2, 2)}*x + {draw.randint(-4, 4)})"

    def condition():
        test = f"{line()} {draw.choice(['<', '<=', '>', '>=', '==', '!='])} {draw.randint(-3, 3)}"
        return draw.choice([test, test, f"not {test}", f"{test} and x < 3", f"x > 1 or {test}"])

    def pieces(depth):
        return (
            f"({pieces(depth - 1)} if {condition()} else {pieces(draw.randrange(depth))})"
            if depth
            else line()
        )

    expr = draw.choice(["{0} + {1}", "{0} + sign({1})", "{0} + (x > 1)"]).format(pieces(2), line())
    y, code = draw.randint(-4, 4), compile(expr, "", "eval")
    grid = (Fraction(k, 120) for k in range(-8 * 120, 8 * 120 + 1, 5))
    roots = [(x,) for x in grid if eval(code, {"x": x, "sign": lambda v: (v > 0) - (v < 0)}) == y]
    as_function = draw.random() < 0.5
    relation = an.Function("f", "y", expr) if as_function else an.Equation("e", f"y = {expr}")
    graph = an.Graph([an.Variable("x", min=-8, max=8), an.Variable("y")], [relation])
    solution = graph.session().set("y", y)
    endless = any(x * 12 % 1 for (x,) in roots)
    for fault in stated(solution, ["x"], roots, endless=endless):
        # A stretch that is zero throughout need not be shown to be ruled out.
        if not (fault.startswith("no proof") and solution.issues):
            yield f"{y} = {expr}: {fault}"


def joint_conditions(draw):
    """Two lines that each switch on a condition. The answer is from trying each pair of lines."""

    def line():
        return [draw.randint(-3, 3) for _ in range(3)]

    def text(a, b, c):
        return f"{a}*x + {b}*y + {c}"

    rows = [(line(), line(), line()) for _ in range(2)]
    texts = [f"({text(*yes)} if {text(*test)} > 0 else {text(*no)}) == 0" for yes, no, test in rows]
    roots = set()
    for (a, b, c), (d, e, f) in itertools.product(*(row[:2] for row in rows)):
        if a * e == b * d:
            return
        x, y = Fraction(b * f - c * e, a * e - b * d), Fraction(c * d - a * f, a * e - b * d)
        roots |= {(x, y)} if all(eval(each, {"x": x, "y": y}) for each in texts) else set()
    equations = [an.Equation(f"e{i}", each) for i, each in enumerate(texts)]
    solution = an.Graph(map(an.Variable, "xy"), equations).session().solution
    yield from (f"{texts}: {fault}" for fault in stated(solution, ["x", "y"], sorted(roots)))


def integers(draw):
    names, top = list("abc"[: draw.randint(2, 3)]), draw.randint(3, 7)
    terms = [
        "{0}",
        "{0}",
        "{0}*{1}",
        "{0}**2",
        "({0} % 3)",
        "({0} if {1} > 2 else 1)",
        "({0} // 2)",
    ]
    sides = [
        " + ".join(
            f"{draw.randint(-5, 9) or 1}*{draw.choice(terms).format(n, draw.choice(names))}"
            for n in names
        )
        for _ in range(draw.randint(1, 2))
    ]
    planted = {name: draw.randint(-1, top) for name in names}
    texts = [f"{side} == {eval(side, dict(planted)) + (draw.random() < 0.2)}" for side in sides]
    code = compile(" and ".join(texts), "", "eval")
    points = itertools.product(range(-1, top + 1), repeat=len(names))
    roots = [point for point in points if eval(code, dict(zip(names, point, strict=True)))]
    variables = [an.Variable(name, type="integer", min=-1, max=top) for name in names]
    graph = an.Graph(variables, [an.Equation(f"e{i}", text) for i, text in enumerate(texts)])
    solution = graph.session().solution
    yield from (
        f"{texts}: {fault}" for fault in stated(solution, names, roots, endless=len(roots) > 64)
    )


def tables(draw):
    plans = ["a", "b", "c"]
    rows = [
        {
            "plan": draw.choice(["*", draw.choice(plans), draw.sample(plans, 2)]),
            "seats": draw.choice(["*", {"max": draw.randint(1, 40)}, {"min": draw.randint(1, 40)}]),
            "price": draw.choice([2, 3, 4, 6]),
        }
        for _ in range(draw.randint(1, 5))
    ]

    def price(plan, seats):
        for row in rows:
            limits = {} if row["seats"] == "*" else row["seats"]
            if (row["plan"] == "*" or plan in row["plan"]) and limits.get(
                "min", 0
            ) <= seats <= limits.get("max", 999):
                return row["price"]
        return math.nan

    total = draw.randint(2, 120)
    roots = [(p, s) for p in plans for s in range(1, 121) if s * price(p, s) == total]
    variables = [
        an.Variable("plan", type="string", choices=plans),
        an.Variable("seats", type="integer", min=1),
    ]
    cost = draw.choice(
        [
            an.Equation("e", "total = seats*price"),
            an.Function("f", "total", "round(seats*price, 2)"),
        ]
    )
    graph = an.Graph(
        [*variables, *map(an.Variable, ["price", "total"])],
        [an.Table("t", ["plan", "seats"], ["price"], rows), cost],
    )
    solution = graph.session().set("total", total)
    yield from (f"{rows}, {total}: {fault}" for fault in stated(solution, ["plan", "seats"], roots))


def indices(draw):
    """Python itself reads the same text, except that it lets an index below zero wrap round."""

    def index(own):
        return draw.choice(
            ["{0}", "{0}", "{0} + 1", "{0} - 1", "({0} + 2) % 6", "{0} // 2", "5 - {0}", "3"]
        ).format(draw.choice(own))

    def term(own, depth):
        inner = "jkl"[len(own) - 1] if depth else ""
        ends = draw.choice(
            ["3", draw.choice(own), "1, 5, 2", f"{draw.choice(own)}, 5", "4, 0, -1", "len(u) - 1"]
        )
        loop = f"for {inner} in range({ends}){draw.choice(['', f' if {inner} != i'])}"
        options = [
            lambda: f"u[{index(own)}]",
            lambda: f"m[{index(own)}, {index(own)}]",
            lambda: f"({draw.choice(own)} - 2.5)",
            lambda: f"({term(own, depth - 1)} {draw.choice('+-*')} {term(own, depth - 1)})",
            lambda: f"({term(own, depth - 1)} if {index(own)} > 2 else {term(own, depth - 1)})",
            lambda: f"({term(own, depth - 1)} if {own[0]} > 0 and u[{own[0]} - 1] > 0 else 1)",
            lambda: f"{draw.choice(['sum', 'max', 'prod'])}({term(own + inner, depth - 1)} {loop})",
        ]
        return draw.choice(options[3:] if depth else options[:3])()

    u = [draw.randint(-4, 4) for _ in range(6)]
    m = [[draw.randint(-3, 3) for _ in range(6)] for _ in range(6)]
    arrays = {"u": dict(enumerate(u)), "m": {(i, j): m[i][j] for i in range(6) for j in range(6)}}
    expr = term("i", draw.randint(1, 3))
    try:
        expected = eval(f"[{expr} for i in range(1, 5)]", {**arrays, "prod": math.prod})
    except (KeyError, ValueError):
        expected = None
    variables = [
        an.Variable("u", shape=6),
        an.Variable("m", shape=[6, 6]),
        an.Variable("y", shape=4),
    ]
    loops = {"for_": "i in range(1, 5)"}
    relation = draw.choice(
        [
            an.Equation("e", f"y[i - 1] = {expr}", **loops),
            an.Function("f", "y[i - 1]", expr, **loops),
        ]
    )
    try:
        found = an.Graph(variables, [relation]).session().update({"u": u, "m": m}).get("y")
    except an.GraphError as error:
        # An index is checked even on a branch that these values do not take.
        if (expected is not None and "> 0 else" not in expr) or not re.search(
            "runs from|no values", error.message
        ):
            yield f"{expr}: {error.message}"
        return
    if expected is None or found is None or not all(map(near, found, expected)):
        yield f"{expr}: {found}, not {expected}"


_UNITS = {
    "L": {"m": 1, "km": 1000, "ft": 0.3048, "mm": 0.001},
    "T": {"s": 1, "min": 60, "h": 3600},
    "V": {"m/s": 1, "km/h": 1 / 3.6, "knot": 1852 / 3600},
    "K": {"K": 1, "degC": 1, "degF": 5 / 9},
}
_ZEROS = {"degC": 273.15, "degF": 459.67 * 5 / 9}
_LAWS = [
    "L1 = V1*T1 + L2",
    "L1 = sqrt(L2**2 + (V1*T1)**2)",
    "V1 = (L1 + 2*L2)/(T1 + T2)",
    "T1 = T2*exp(L1/(L1 + L2))",
    "L1 = max(L2, V1*T1) if T1 < T2 else min(L2, V1*T2)",
    "K1 = (K2 + K3)/2",
    "K1 = max(K2, K3)",
    "L1 = L2*K1/K2",
    "L1 = L2*(K1 - K2)/K3",
    "K1 = K2 + (K3 - K2)*exp(-T1/T2)",
    "K1 = (L1*K2 + L2*K3)/(L1 + L2)",
]


def units(draw):
    """Whatever units are declared, the result is the one that SI units give."""
    law = draw.choice(_LAWS)
    output, *inputs = names = list(dict.fromkeys(re.findall(r"[A-Z]\d", law)))
    unit = {name: draw.choice(list(_UNITS[name[0]])) for name in names}
    si = {name: draw.uniform(200, 400) for name in inputs}
    formula = law.partition(" = ")[2]
    si[output] = eval(formula, {**si, "sqrt": math.sqrt, "exp": math.exp})
    values = {n: (si[n] - _ZEROS.get(unit[n], 0)) / _UNITS[n[0]][unit[n]] for n in names}
    relation = draw.choice([an.Equation("e", law), an.Function("f", output, formula)])
    variables = [an.Variable(name, unit=unit[name]) for name in names]
    given = {name: values[name] for name in inputs}
    converted = an.Graph(variables, [relation], settings=an.Settings(units="convert"))
    if not near(found := converted.session().update(given).get(output, 0), values[output]):
        yield f"{law} in {unit}: {found}, not {values[output]}"
    plain = an.Graph(variables, [relation])
    if not (near(plain.session().update(given).get(output, 0), found) or an.check(plain).warnings):
        yield f"{law} in {unit}: no warning"


def readings(draw):
    """With neither a warning nor a refusal, where a unit's zero lies makes no difference.

    The exceptions are a plain conversion and a bare number, which these formulas do not hold.
    """

    def formula(depth):
        if not depth:
            return draw.choice("abc")
        a, b = formula(depth - 1), formula(draw.randrange(depth))
        shapes = ("({}+{})", "({}-{})", "{}*{}", "{}/{}", "max({},{})", "{}*({}>c)", "2*{}-{}")
        return draw.choice(shapes).format(a, b)

    def solved(text):
        variables = [an.Variable(name, unit=unit[name] or None) for name in unit]
        settings = an.Settings(units="convert")
        graph = an.Graph(variables, [an.Equation("e", text)], settings=settings)
        return graph.session().update({"a": 3, "b": 7, "c": 19})

    unit = {name: draw.choice(["degC", "degC", "delta_degC", ""]) for name in "yabc"}
    text = f"y = {formula(draw.randint(1, 3))}"
    doubted = "|".join(name for name in unit if unit[name] == "degC") or "none"
    try:
        plain, told = solved(text), solved(re.sub(rf"\b({doubted})\b", r"relative(\1)", text))
    except an.GraphError:
        return
    if not (plain.warnings or near(plain.get("y", 0), told.get("y", 0))):
        yield f"{text} in {unit}: {plain.get('y')} without a warning, or else {told.get('y')}"


_WORDS = """u m x s on i j 0 1 -1 2.5 9 1e9 1e308 ( ) [ ] ] , , : + - * / // % ** < == = if else and
not in 'a' for range( range( sum( prod( max( len( interp( sign( erf( u[i] m[i, [1,2] pi"""
_SEEDS = [
    "x = sum( u[i] * i for i in range( 1 , len( u ) ) if i < 9 )",
    "u[i] = interp( x , [ 0 , 1 , 9 ] , u ) if s == 'a' and on else m[i, 0 ]",
    "x = max( m[i, j ] for j in range( 2 ) ) ** sign( x ) + prod( u )",
    "i in range( 0 , 2 ) for j in range( i , 2 ) if j < 9",
]


def garbled(draw):
    """Any text is either refused with a short message, or solved without a traceback."""

    def mutated(text):
        words = text.split()
        for _ in range(draw.choice([0, 1, 1, 2, 4])):
            place = draw.randrange(len(words))
            words[place : place + draw.randint(0, 1)] = draw.sample(
                _WORDS.split(), draw.randint(0, 1)
            )
        return " ".join(words)

    text, loops = (
        mutated(draw.choice(_SEEDS[:3])),
        draw.choice([None, "i in range(2)", mutated(_SEEDS[3])]),
    )
    variables = [
        an.Variable("u", shape=3, unit=draw.choice([None, "degC", "km"])),
        an.Variable("m", shape=[2, 2], unit=draw.choice([None, "m"])),
        an.Variable("x", unit=draw.choice([None, "%", "rpm"]), min=-9, max=9),
        an.Variable("s", type="string", choices=["a", "b"]),
        an.Variable("on", type="boolean"),
    ]
    left, _, right = text.partition(" = ")
    given = {"u": [1, 2, 3], "m": [[1, 0], [2, 5]], "x": 0.5, "s": "a", "on": True}
    settings = an.Settings(units=draw.choice(["label", "convert"]))
    try:
        relation = draw.choice(
            [
                lambda: an.Equation("e", text, for_=loops),
                lambda: an.Function("e", left, right, for_=loops),
                lambda: an.Constraint("e", f"{left} < {right}", for_=loops),
            ]
        )()
        graph = an.Graph(variables, [relation], settings=settings)
    except an.GraphError as error:
        yield from [f"{text}: a long message"] * (len(str(error)) > 600)
        return
    an.check(graph)
    toolkit, absent = an.Toolkit(graph), given.pop(name := draw.choice(list(given)))
    calls = [
        ("set_values", {"values": given}),
        ("explain", {"name": name}),
        ("missing_for", {"name": name}),
        ("set_values", {"values": {name: absent}}),
    ]
    for call in calls:
        reply = toolkit.call(*call)
        if "error" in reply or "Error:" in str(reply):
            yield f"{text} for {loops} without {name}: {reply}"


MODELS = [conditions, joint_conditions, integers, tables, indices, units, readings, garbled]
