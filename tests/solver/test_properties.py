import math
import random
from itertools import combinations

import pytest

import ariadnet as an
from tests.solver.support import POSITIVE, graph_of, kinds, solve

SHAPES = ["{} + {}", "{} * {}", "{} / {}", "2*{} + 3*{}", "{}**2 + {}", "sqrt({}) * {}"]


def python_value(expr, values):
    """An independent check: Python's own floats, on text that the test itself wrote."""
    return eval(expr, {**vars(math), "abs": abs}, dict(values))


def planted(seed, shapes=SHAPES, count=4):
    """Equations that each define a variable from two others, and a point that satisfies them."""
    draw = random.Random(seed)
    point = {name: draw.randint(11, 49) / 10 for name in "abc"}
    equations = []
    for index in range(count):
        expr = draw.choice(shapes).format(*draw.sample(sorted(point), 2))
        point[f"v{index}"] = python_value(expr, point)
        equations.append(f"v{index} = {expr}")
    graph = graph_of(";".join(equations), every=POSITIVE)
    return draw, graph, {name: point[name] for name in graph.variables}


def summary(solution):
    return solution.known, dict(solution.records), solution.issues


@pytest.mark.parametrize("seed", range(40))
def test_every_derived_value_satisfies_its_relations(seed):
    draw, graph, point = planted(seed)
    given = {name: point[name] for name in draw.sample(sorted(point), draw.randint(2, 5))}
    honest = seed % 2
    if not honest:
        given[min(given)] *= 1.3
    solution = graph.session().update(given)
    for relation in graph.relations:
        if set(relation.variables) <= set(solution) and not set(relation.variables) <= set(given):
            left, right = (python_value(side, solution) for side in relation.expr.split("="))
            assert left == pytest.approx(right, rel=1e-8)
    if honest:
        assert set(kinds(solution)) <= {"ambiguous"}
        assert solution.known == pytest.approx({name: point[name] for name in solution}, rel=1e-7)


TERMS = [
    "x",
    "x**2",
    "x**3",
    "1/x",
    "sqrt(x)",
    "exp(x/3)",
    "log(x)",
    "sin(x)",
    "atan(x)",
    "abs(x - 2)",
]


@pytest.mark.parametrize("seed", range(40))
def test_a_planted_root_is_found_or_listed(seed):
    draw = random.Random(seed)
    expr = " + ".join(f"{draw.choice([-3, -1, 1, 2])}*{term}" for term in draw.sample(TERMS, 3))
    root = draw.randint(1, 90) / 10
    solution = solve(f"y = {expr}", {"y": python_value(expr, {"x": root})}, x={"min": 0, "max": 50})
    found = [solution["x"]] if "x" in solution else solution.issues[0].candidates
    assert pytest.approx(root, rel=1e-6) in list(found)


@pytest.mark.parametrize("seed", range(8))
def test_a_planted_root_of_a_system_is_found_or_listed(seed):
    draw = random.Random(seed)
    root = {name: draw.randint(5, 40) / 10 for name in "uvw"}
    sides = [
        " + ".join(
            draw.choice(TERMS[1:])
            .replace("(x", "(#")
            .replace("x**", "#**")
            .replace("/x", "/#")
            .replace("#", name)
            for name in root
        )
        for _ in root
    ]
    text = ";".join(f"{side} = {python_value(side, root)!r}" for side in sides)
    solution = solve(text, every={"min": 0.1, "max": 5})
    candidates = solution.issues[0].candidates if solution.issues else [{}]
    assert pytest.approx(root, rel=1e-6) in [{**solution.known, **c} for c in candidates]


@pytest.mark.parametrize("seed", range(25))
def test_the_order_of_relations_and_of_updates_changes_nothing(seed):
    draw, graph, point = planted(seed, SHAPES[:4])
    given = {name: round(point[name], 2) for name in draw.sample(sorted(point), draw.randint(2, 4))}
    shuffled = an.Graph(
        graph.variables.values(), draw.sample(graph.relations, len(graph.relations))
    )
    session = shuffled.session()
    detour = draw.choice(sorted(point))
    session.set(detour, 7)
    for name in draw.sample(sorted(given), len(given)):
        session.set(name, 1)
    if detour not in given:
        session.unset(detour)
    for name in draw.sample(sorted(given), len(given)):
        session.set(name, given[name])
    assert summary(session.solution) == summary(graph.session().update(given))


@pytest.mark.parametrize("seed", range(30))
def test_missing_for_gives_sets_that_are_sufficient_and_minimal(seed):
    draw, graph, point = planted(seed, ["1.7*{} + {}", "2*{} + 3*{}", "{} + 5.3*{}"], count=3)
    target = draw.choice(sorted(point))

    def gives_target(names):
        return target in graph.session().update({name: point[name] for name in names})

    options = graph.session().missing_for(target)
    assert options and not options.truncated
    for names in options:
        assert gives_target(names)
        assert not any(map(gives_target, combinations(names, len(names) - 1)))


@pytest.mark.parametrize("seed", range(15))
def test_a_conflict_names_minimal_sets(seed):
    draw, graph, point = planted(seed, ["{} + {}", "2*{} + 3*{}"])
    graph = an.Graph(map(an.Variable, graph.variables), graph.relations)
    given = {name: draw.randint(1, 99) for name in draw.sample(sorted(point), len(point) - 2)}

    def conflicts(names):
        return "conflict" in kinds(graph.session().update({name: given[name] for name in names}))

    issues = graph.session().update(given).issues
    assert issues
    for issue in issues:
        assert conflicts(issue.inputs)
        assert not any(map(conflicts, combinations(issue.inputs, len(issue.inputs) - 1)))
    kept = set(given) - {name for issue in issues for name in issue.retract}
    assert not conflicts(kept)
    assert all(conflicts({*kept, name}) for name in set(given) - kept)
