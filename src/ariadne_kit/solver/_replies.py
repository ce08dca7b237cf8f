"""What the tools answer. A reply stays small however long an array is."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._arrays import FEW, abridged, by_stem, nested, span_of
from ._errors import InputError
from ._methods.problem import MAX_ROOTS
from ._numbers import public
from ._solution import ALIKE_ISSUES, CAUTION, Issue, Json, JsonObject, Solution, alike, warnings_of

MAX_VALUES = 200
"""Elements that one call may ask for."""
_SHORT_ARRAY = 24
_ENDS = 2


def state(solution: Solution) -> JsonObject:
    scope, facts = solution._model.variables, solution._facts
    unproved, sources = solution._unproved(), solution._sources()
    reply: JsonObject = {
        "known": {name: value_of(solution, name) for name in by_stem(filter(facts.get, scope))},
        "issues": _issues(solution.issues),
        "unknown": [*abridged(solution.unknown)],
        "sources": _few(sources),
        "unproved": [*_few(unproved)],
    }
    reply |= _caution([*unproved], solution.issues) | warnings(solution)
    reasons = _few(solution._whole(solution.undetermined))
    return reply | {"undetermined": reasons} if reasons else reply


def warnings(solution: Solution) -> JsonObject:
    return {"warnings": [*solution.warnings]} if solution.warnings else {}


def _caution(unproved: Sequence[object], issues: Iterable[Issue]) -> JsonObject:
    return {"caution": CAUTION} if unproved or not all(issue.proved for issue in issues) else {}


def value_of(solution: Solution, name: str, most: int = _SHORT_ARRAY) -> Json:
    """A value; a list, with null for what is unknown; or the summary of a long one."""
    names, shape = solution._model.variables.select(name)
    known = {n: public(fact.value) for n in names if (fact := solution._facts.get(n))}
    if not known or not shape:
        return known.get(names[0])
    if len(names) <= most:
        return nested([*map(known.get, names)], shape)
    order: list[Any] = list(known)
    summary: JsonObject = {"shape": [*shape], "known": len(known)}
    summary |= {n: known[n] for n in (*order[:_ENDS], *order[-_ENDS:])}
    values: list[Any] = list(known.values())
    return (
        summary
        if isinstance(values[0], str | bool)
        else summary | {"min": min(values), "max": max(values)}
    )


def elements(solution: Solution, names: Sequence[str]) -> JsonObject:
    """Raises `InputError`."""
    count = sum(len(solution._model.variables.select(name)[0]) for name in names)
    if count > MAX_VALUES:
        raise InputError(
            f"that is {count:,} values, and one call gives at most {MAX_VALUES}; "
            'ask for a slice, such as "u[0:100]"'
        )
    return {name: value_of(solution, name, MAX_VALUES) for name in names}


def about(solution: Solution, name: str) -> JsonObject:
    names = solution._model.variables.select(name)[0]
    facts = [solution._facts[each] for each in names if each in solution._facts]
    reply: JsonObject = {"name": name, "value": value_of(solution, name)}
    source = ", ".join([*dict.fromkeys(fact.source for fact in facts)][:FEW])
    return reply | {"source": source, "proved": all(f.proved for f in facts)} if facts else reply


def sweep(
    name: str, values: Sequence[Json], solutions: Sequence[Solution], shown: Sequence[str]
) -> JsonObject:
    rows: list[Json] = []
    doubts: JsonObject = {}
    for value, solution in zip(values, solutions, strict=True):
        replies = [about(solution, each) for each in shown]
        unproved = [reply["name"] for reply in replies if reply.get("proved") is False]
        reasons = (solution.undetermined.get(each) for each in shown)
        row: JsonObject = {
            "issues": [
                {"kind": issue.kind, "message": issue.message, "proved": issue.proved}
                for issue in solution.issues[:ALIKE_ISSUES]
            ],
            "unproved": unproved,
            "undetermined": [*dict.fromkeys(filter(None, reasons))],
        }
        known = {each: reply["value"] for each, reply in zip(shown, replies, strict=True)}
        rows.append({"value": value, "known": known, **{key: v for key, v in row.items() if v}})
        doubts |= _caution(unproved, solution.issues)
    if warned := warnings_of(name, solutions):
        doubts["warnings"] = [*warned]
    return {"name": name, "rows": rows, **doubts}


def _few(labels: Mapping[str, str]) -> JsonObject:
    """A label for each name; the first speaks for many elements of one array."""
    merged: JsonObject = {}
    for group in by_stem(labels).values():
        is_few = len(group) <= FEW
        merged |= {n: labels[n] for n in group} if is_few else {span_of(group): labels[group[0]]}
    return merged


def _issues(issues: Sequence[Issue]) -> list[Json]:
    replies: list[Json] = []
    for shown, rest in alike(issues):
        group = [*map(_issue, shown)]
        group[-1] |= {"more_like_it": rest} if rest else {}
        replies += group
    return replies


def _issue(issue: Issue) -> JsonObject:
    def few(names: Iterable[str]) -> set[str]:
        return {name for group in by_stem(names).values() if len(group) <= FEW for name in group}

    named = few(value.name for value in issue.values)
    first = issue.candidates[0] if issue.candidates else None
    shown = (few(first) or {*[*first][:FEW]}) if isinstance(first, Mapping) else set()
    reply = dataclasses.replace(
        issue,
        relations=tuple(abridged(issue.relations)),
        variables=tuple(abridged(issue.variables)),
        values=tuple(value for value in issue.values if value.name in named),
        candidates=tuple(
            {n: v for n, v in c.items() if n in shown} if isinstance(c, Mapping) else c
            for c in issue.candidates[:MAX_ROOTS]
        ),
        inputs=tuple(abridged(issue.inputs)),
        retract=tuple(abridged(issue.retract)),
    ).to_json()
    # A joint system may have hundreds of roots.
    more = len(issue.candidates) - MAX_ROOTS
    return reply | {"more_candidates": more} if more > 0 else reply
