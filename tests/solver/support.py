import random
import re
from pathlib import Path

import ariadnet as an

EXAMPLES = Path(__file__).parents[2] / "examples"
POSITIVE = {"domain": "positive"}


def graph_of(text, every=None, settings=None, **variables):
    """Equations separated by `;`, named e0, e1 and so on. `every` applies to other variables."""
    names = dict.fromkeys(re.findall(r"(?<![\w.])[A-Za-z_]\w*\b(?!\()", text))
    return an.Graph(
        [
            an.Variable(n, **variables.get(n, every or {}))
            for n in names
            if n not in ("pi", "e", "if", "else")
        ],
        [an.Equation(f"e{i}", expr) for i, expr in enumerate(text.split(";"))],
        settings=settings,
    )


def solve(text, given=None, **options):
    return graph_of(text, **options).session().update(given or {})


def between(low, high):
    return {"min": low, "max": high}


def chain(row, size):
    """Equations in u0, u1 and so on, with 0 beyond each end."""
    names = [0, *(f"u{i}" for i in range(size)), 0]
    return ";".join(row.format(*names[i : i + 3]) for i in range(size))


def kinds(solution):
    return [issue.kind for issue in solution.issues]


def endless_block():
    """Equations in `k` and h0 to h46 whose exact elimination takes many minutes."""
    draw = random.Random(0)
    return ";".join(
        " + ".join(f"{draw.randint(500, 999)}**100*h{j}" for j in range(47)) + " = k"
        for _ in range(46)
    )


def as_yaml(text):
    graph = graph_of(text)
    variables = ", ".join(f"{name}: {{}}" for name in graph.variables)
    relations = (f"  - {{id: {r.id}, kind: equation, expr: '{r.expr}'}}\n" for r in graph.relations)
    return (
        f"settings: {{timeout: 100}}\nvariables: {{{variables}}}\nrelations:\n{''.join(relations)}"
    )


def model(variables, *relations, settings="{}", functions=None):
    """A graph from the text of its variables. A relation without a kind is an equation."""
    written = (r if "kind:" in r else f'kind: equation, expr: "{r}"' for r in relations)
    lines = "".join(f"  - {{id: e{index}, {text}}}\n" for index, text in enumerate(written))
    text = f"settings: {settings}\nvariables: {{{variables}}}\nrelations:\n{lines}"
    return an.loads(text, functions=functions)


def each(loops, expr):
    return f'kind: equation, for: "{loops}", expr: "{expr}"'
