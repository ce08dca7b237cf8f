"""What a solve gives back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias, final

import msgspec

from ariadne_kit.text import listed

from ._arrays import by_stem, nested, stem
from ._errors import InputError
from ._matching import reach
from ._model import Model
from ._numbers import Scalar, Stored, public

IssueKind = Literal["conflict", "violation", "ambiguous", "no_solution", "timeout", "error"]
Json: TypeAlias = "Scalar | list[Json] | dict[str, Json] | None"
JsonObject: TypeAlias = dict[str, Json]

DERIVED, DEFAULT = "derived", "default"
ALIKE_ISSUES = 3
CAUTION = (
    "What is listed as unproved, or has proved: false, is only what a search found. Other "
    "solutions may exist. Do not say that there is none, or no other."
)


class Fact(msgspec.Struct, frozen=True, gc=False):
    """A `Value` as the solver holds it, with its number still exact."""

    value: Stored
    source: str
    via: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    method: str | None = None
    unique: bool = True
    """Whether this step had no other root."""
    proved: bool = True
    """Whether that is also so of every step that it rests on."""
    warning: str = ""
    """What was guessed in reading it."""


def ancestors(
    names: Iterable[str], facts: dict[str, Fact], through: Callable[[str], bool] = lambda name: True
) -> list[str]:
    """These names and all that they were derived from, passing only `through` some."""
    steps: set[int] = set()

    def inputs(name: str) -> Iterable[str]:
        # Values that were found together share their list of inputs, which is read only once.
        if not through(name) or id(facts[name].inputs) in steps:
            return ()
        steps.add(id(facts[name].inputs))
        return filter(through, facts[name].inputs)

    return list(reach(names, inputs))


def relations_behind(names: Iterable[str], facts: dict[str, Fact]) -> list[str]:
    """The relations that gave these values."""
    lists = {id(facts[name].via): facts[name].via for name in names}
    return sorted({relation for via in lists.values() for relation in via})


@dataclass(frozen=True)
class Value:
    """A known value, and where it came from."""

    name: str
    value: Scalar
    source: str
    """`derived`, `default`, or what was given when it was set."""
    via: tuple[str, ...] = ()
    """The relations that gave it."""
    inputs: tuple[str, ...] = ()
    method: str | None = field(default=None, repr=False, compare=False)
    proved: bool = field(default=True, repr=False, compare=False)
    """False if it, or a value that it rests on, is only the one root that a search found."""
    exact: bool = field(default=True, repr=False, compare=False)
    """Whether it was worked out without rounding."""


@dataclass(frozen=True)
class Issue:
    """Something that the values do not settle, or that is wrong with them."""

    kind: IssueKind
    message: str
    relations: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """The variables that are unknown because of it."""
    values: tuple[Value, ...] = ()
    """The known values involved."""
    candidates: tuple[Scalar | Mapping[str, Scalar], ...] = ()
    """For `ambiguous`: values of the one variable, or a mapping for each root of several."""
    inputs: tuple[str, ...] = ()
    """For `conflict`: inputs that cannot all hold."""
    retract: tuple[str, ...] = ()
    """For `conflict`: inputs to unset, to end it and those linked with it. None is needless."""
    proved: bool = True
    """False if there may be other roots, or if `inputs` and `retract` may not be minimal."""

    def to_json(self) -> JsonObject:
        lists: dict[str, list[Json]] = {
            "relations": [*self.relations],
            "variables": [*self.variables],
            "values": [{"name": v.name, "value": v.value, "source": v.source} for v in self.values],
            "candidates": [{**c} if isinstance(c, Mapping) else c for c in self.candidates],
            "inputs": [*self.inputs],
            "retract": [*self.retract],
        }
        present = {key: items for key, items in lists.items() if items}
        return {"kind": self.kind, "message": self.message, **present, "proved": self.proved}


def alike(issues: Iterable[Issue]) -> list[tuple[list[Issue], int]]:
    """The rows of one relation may have many issues: a few of each group, and how many more."""
    groups: dict[object, list[Issue]] = {}
    for issue in issues:
        groups.setdefault((issue.kind, frozenset(map(stem, issue.relations))), []).append(issue)
    return [(group[:ALIKE_ISSUES], len(group[ALIKE_ISSUES:])) for group in groups.values()]


def record(name: str, fact: Fact) -> Value:
    value, source, via, inputs, method, _, proved, _ = msgspec.structs.astuple(fact)
    exact = not isinstance(value, float)
    return Value(name, public(value), source, via, inputs, method, proved, exact)


@final
class Solution(Mapping[str, Any]):
    """Everything that follows from a session's values at one moment, as a mapping by name.

    An array whose elements are all known is one entry, a list. Otherwise those that are known are
    entries of their own. `solution["u[3]"]` and `solution["u[2:5]"]` work in either case.
    """

    def __init__(
        self,
        model: Model,
        facts: dict[str, Fact],
        issues: tuple[Issue, ...],
        undetermined: Mapping[str, str],
    ) -> None:
        self._model = model
        self._facts = facts
        self.issues = issues
        self.undetermined = undetermined
        """Why a variable with enough equations is still unknown, as `R` is in `0 = 0*R`."""

    def __getitem__(self, name: str) -> Any:
        if (fact := self._facts.get(name)) is not None:
            return public(fact.value)
        if not self._model.variables.shapes:
            raise KeyError(name)
        try:
            names, shape = self._model.variables.select(name)
            values = [public(self._facts[each].value) for each in names]
        except (InputError, KeyError):
            raise KeyError(name) from None
        return nested(values, shape) if shape else values[0]

    def _entries(self, *, known: bool) -> Iterator[str]:
        """The names with a value, or those without; an array's own if that holds for all of it."""
        scope, facts = self._model.variables, self._facts
        for name in scope.declared:
            if name in scope.elements:
                chosen = [each for each in scope.elements[name] if (each in facts) == known]
                yield from [name] if len(chosen) == len(scope.elements[name]) else chosen
            elif (name in facts) == known:
                yield name

    def __iter__(self) -> Iterator[str]:
        return self._entries(known=True)

    def __len__(self) -> int:
        return sum(1 for _ in self) if self._model.variables.shapes else len(self._facts)

    @property
    def known(self) -> dict[str, Any]:
        """The values, in the order that their variables were declared."""
        return {name: self[name] for name in self}

    @property
    def unknown(self) -> tuple[str, ...]:
        return tuple(self._entries(known=False))

    @cached_property
    def records(self) -> Mapping[str, Value]:
        """Of each single value: an array's are under the names of its elements."""
        return {name: record(name, fact) for name, fact in self._in_order()}

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Each guess about a unit that it rests on, in an input or a relation, with the remedy."""
        facts, tolerance = self._facts, self._model.settings.tolerance
        inputs = {stem(name): fact.warning for name, fact in facts.items() if fact.warning}
        failed = {id for issue in self.issues for id in issue.relations}
        guesses = (g for g in self._model.guesses if g.matters(facts, failed, tolerance))
        return (*inputs.values(), *(warning for guess in guesses for warning in guess.warnings))

    def _whole(self, labels: Mapping[str, str]) -> dict[str, str]:
        """Labels by name, with one for an array whose elements all have the same."""
        elements, merged = self._model.variables.elements, {}
        for name, group in by_stem(labels).items():
            alike = (
                len(group) == len(elements.get(name, ())) and len({labels[n] for n in group}) == 1
            )
            merged.update({name: labels[group[0]]} if alike else {n: labels[n] for n in group})
        return merged

    def _in_order(self) -> Iterator[tuple[str, Fact]]:
        facts = self._facts
        return ((name, facts[name]) for name in self._model.variables if name in facts)

    def _unproved(self) -> dict[str, str]:
        return self._whole({name: "" for name, fact in self._in_order() if not fact.proved})

    def _sources(self) -> dict[str, str]:
        return self._whole(
            {n: fact.source for n, fact in self._in_order() if fact.source != DERIVED}
        )

    def to_json(self) -> JsonObject:
        unproved = self._unproved()
        doubt = unproved or not all(issue.proved for issue in self.issues)
        return {
            "known": {**self.known},
            "issues": [issue.to_json() for issue in self.issues],
            "unknown": [*self.unknown],
            "sources": {**self._sources()},
            "unproved": [*unproved],
            **({"caution": CAUTION} if doubt else {}),
            **({"warnings": [*warnings]} if (warnings := self.warnings) else {}),
            **({"undetermined": {**self._whole(self.undetermined)}} if self.undetermined else {}),
        }

    def __repr__(self) -> str:
        return f"Solution(known={self.known!r}, issues={self.issues!r})"


def results_of(solutions: Sequence[Solution]) -> list[str]:
    """What a sweep shows by default: the single values that it does not assert, but bears on."""
    scope = solutions[0]._model.variables

    def is_result(name: str, solution: Solution) -> bool:
        fact = solution._facts.get(name)
        return fact.source in (DERIVED, DEFAULT) if fact else name in solution.undetermined

    singles = (name for name in scope.declared if name in scope)
    return [name for name in singles if any(is_result(name, each) for each in solutions)]


def warnings_of(name: str, solutions: Sequence[Solution]) -> list[str]:
    """Each warning in a sweep of `name` once, with the values that it holds for if not all."""
    rows: dict[str, list[Solution]] = {}
    for solution in solutions:
        for warning in solution.warnings:
            rows.setdefault(warning, []).append(solution)
    return [
        warning
        if len(some) == len(solutions)
        else f"where {name} is {listed([str(each.get(name)) for each in some])}: {warning}"
        for warning, some in rows.items()
    ]
