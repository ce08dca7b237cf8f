"""The provenance of a value, as a tree of text."""

from collections.abc import Iterator
from fractions import Fraction

from ._arrays import FEW, by_stem, span_of
from ._issues import listed, name_relations
from ._model import Model
from ._numbers import show
from ._solution import DERIVED, Fact, Solution, ancestors

# Deeper levels are not indented further, or a long chain would take quadratic space.
_MAX_INDENT = 24

_METHODS = {
    "inversion": "by rearranging it",
    "polynomial": "as a root of a polynomial",
    "isolation": "by isolating the roots on its domain",
    "enumeration": "by trying every allowed value",
    "elimination": "by elimination",
    "sparse": "by sparse elimination",
    "substitution": "by substitution down to one unknown",
    "groebner": "by a Gröbner basis",
    "boxes": "by ruling out the rest of the bounds with interval arithmetic",
    "certified": "by Newton's method, with a certificate for all of the bounds",
    "newton": "by Newton's method from many starting points",
    "filtering": "by ruling out the other candidates",
    "agreement": "as the same for every candidate",
    "recurrence": "by following the chain down to one polynomial",
    "branches": "branch by branch",
    "cases": "by trying each row or allowed value",
    "search": "by calling the function with trial values",
    "evaluation": "as the one value that its bounds allow",
    "function": "by evaluating it",
    "table": "by its first matching row",
    "custom": "by the relation's own method",
}


def explain(model: Model, solution: Solution, name: str) -> Iterator[str]:
    """The lines of the tree. A value that is used twice is explained once, and so is an array.

    Raises `InputError`.
    """
    facts, asked = solution._facts, model.variables.select(name)[0]
    if unknown := [each for each in asked if each not in facts]:
        yield from _why_unknown(model, solution, unknown)
        return
    behind = set(ancestors(asked, facts)).difference(asked) if model.variables.shapes else ()
    # Many elements of one array are one node of the tree, under the name of the first.
    groups = {
        group[0]: group
        for group in (asked, *by_stem(model.in_order(behind)).values())
        if group is asked or len(group) > FEW
    }
    leader = {each: first for first, group in groups.items() for each in group}
    shown: set[str] = set()
    expanded: dict[int, str] = {}
    stack = [(asked[0], "", "")]
    while stack:
        name, branch, indent = stack.pop()
        group = groups.get(name, [name])
        head = branch + _headline(model, group, facts)
        # Values that were found together share their lists, which need reading only once.
        steps = list({id(facts[each].via): facts[each] for each in group}.values())
        derived = [fact for fact in steps if fact.source == DERIVED]
        sources = dict.fromkeys(
            facts[each].source for each in group if facts[each].source != DERIVED
        )
        if not derived:
            yield f"{head}  [{listed(sources)}]"
        elif name in shown:
            yield f"{head}  [see above]"
        else:
            shown.add(name)
            relations = name_relations(
                model, [*dict.fromkeys(id for fact in derived for id in fact.via)]
            )
            weakest = min(
                derived,
                key=lambda fact: (fact.unique, fact.proved, type(fact.value) in (int, Fraction)),
            )
            yield f"{head}  from {relations} {_how(weakest)}" + (
                f"; in part [{listed(sources)}]" if sources else ""
            )
            inputs = [*dict.fromkeys(leader.get(n, n) for fact in derived for n in fact.inputs)]
            inputs = [each for each in inputs if each != name]
            if (
                len(inputs) > _MAX_INDENT
                and expanded.setdefault(id(derived[0].inputs), name) != name
            ):
                yield f"{indent}└─ the same inputs as {expanded[id(derived[0].inputs)]}"
                continue
            for position, source in enumerate(reversed(inputs)):
                fork, rail = ("├─ ", "│  ") if position else ("└─ ", "   ")
                stack.append((source, indent + fork, (indent + rail)[: 3 * _MAX_INDENT]))


def _headline(model: Model, names: list[str], facts: dict[str, Fact]) -> str:
    values, unit = [facts[name].value for name in names], model.variables[names[0]].unit
    if len(names) <= FEW:
        text = f"{', '.join(names)} = {', '.join(map(show, values))}"
    else:
        text = f"{span_of(names)} = {show(values[0])}, {show(values[1])} … {show(values[-1])}"
    return f"{text} {unit}" if unit else text


def _how(fact: Fact) -> str:
    how = _METHODS[fact.method or "custom"]
    if fact.method not in ("function", "table", "custom"):
        how += (
            "; proved the only root" if fact.unique else "; the only root found, not proved unique"
        )
    if fact.unique and not fact.proved:
        how += ", given inputs that are not proved unique"
    return how + ("; rounded" if isinstance(fact.value, float) else "")


def _why_unknown(model: Model, solution: Solution, names: list[str]) -> Iterator[str]:
    """Of several elements, the first speaks for the rest."""
    name = names[0]
    yield f"{listed(names)} {'are' if names[1:] else 'is'} unknown"
    if name in solution.undetermined:
        yield f"  {solution.undetermined[name]}"
    for issue in [issue for issue in solution.issues if name in issue.variables][:_MAX_INDENT]:
        yield f"  {issue.kind}: {issue.message}"
    for id in (id for rows in by_stem(model.touching[name]).values() for id in rows[:2]):
        relation = model.relations[id]
        others = [n for n in relation.variables if n != name and n not in solution._facts]
        if others and (name in relation.targets or id in model.reversible or id in model.tables):
            yield f"  {name_relations(model, [id])} also lacks {listed(others)}"
