"""Discrete unknowns: tries each row of a table, and each value of a choice or a small integer.

It starts where the plan and its recovery end. In each case the ordinary steps derive what they can,
and a case that meets a contradiction is dropped. What all the other cases agree on is known.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import TypeAlias, cast

from ariadne_kit.text import listed

from ._arrays import abridged
from ._clock import OutOfTime
from ._evaluate import decide, fold, has_conditions
from ._matching import components
from ._methods.expansion import UNIT, as_variable, expand
from ._methods.problem import MAX_ROOTS, Extent, NeedsWorker, Problem
from ._model import Model
from ._numbers import Number, Stored, Undefined, rational, show, store
from ._planner import SolveStep
from ._recovery import MAX_DEPTH, Recovery, conclude
from ._relations import Forward
from ._running import Context, PlanRun, StepResult, facts_from
from ._solution import DERIVED, Fact
from ._steps import NOTHING, Outcome, Values, shared
from ._tables import RowCell
from ._tree import Node, names_in, replace, size
from ._variables import Domain

_Facts: TypeAlias = dict[str, Fact]
_Cells: TypeAlias = tuple[tuple[str, RowCell], ...]
"""What the rows that a case has chosen ask of their tables' inputs."""

_MAX_OPTIONS = 10_000
_FEW_OPTIONS = 32
_MAX_RELATIONS = 200
_MAX_SUBSTITUTED = 400
_COST_OF_CALLING = 200
"""What a case counts for if it may search one of the caller's functions."""
_DENIALS = ("conflict", "no_solution")


def settle(context: Context, run: PlanRun, facts: _Facts) -> list[StepResult]:
    """Like `conclude`, and then searches the discrete unknowns that are left."""
    model, findings = context.model, conclude(context, run, facts)
    while seeds := [name for name in model.discrete if name not in facts]:
        count, results = len(facts), list(findings)
        for step in _searches(context, seeds, run.plan.scope, findings, facts):
            values = {name: facts[name].value for name in step.inputs}
            outcome = context.memo.get(step, values) or context.accept(
                step, values, _CaseSearch(context, step).run(values)
            )
            rest = [f for f in results if set(step.relations).isdisjoint(f.step.relations)]
            if outcome.values:
                facts.update(facts_from(step, outcome, facts))
                ids = model.connected(
                    outcome.values, lambda n: n not in facts, run.plan.scope.__contains__
                )
                findings = [f for f in findings if set(ids).isdisjoint(f.step.relations)]
                findings += Recovery(context, ids, facts, 0).run()
                break
            if len(rest) == len(results) or (outcome.issue and outcome.extent is Extent.ALL):
                results = [*rest, StepResult(step, outcome)] if outcome != NOTHING else results
        if len(facts) == count:
            return results
    return findings


def _searches(
    context: Context,
    seeds: list[str],
    scope: Container[str],
    findings: list[StepResult],
    facts: _Facts,
) -> Iterator[SolveStep]:
    """The caller's invertible functions prove nothing, so they join in only where the rest fail."""
    model = context.model
    yield from _groups(model, seeds, lambda id: id in scope and model.is_pure(id), findings, facts)
    if model.searched and not context.probing:

        def is_usable(id: str) -> bool:
            return id in scope and (model.is_pure(id) or id in model.searched)

        for step in _groups(model, seeds, is_usable, findings, facts):
            ids = set(step.relations)
            if ids & model.searched and ids & model.tables.keys():
                yield step


def _groups(
    model: Model,
    seeds: list[str],
    is_usable: Callable[[str], bool],
    findings: list[StepResult],
    facts: _Facts,
) -> Iterator[SolveStep]:
    """The linked relations that could rule out some value of a discrete unknown."""
    failed, listed_in_full = set[str](), list[set[str]]()
    for step, outcome in findings:
        if outcome.issue == "ambiguous" and outcome.extent is Extent.ALL:
            listed_in_full.append(set(step.relations))
        elif outcome.issue not in (None, "ambiguous") and outcome.extent is Extent.ALL:
            failed.update(step.relations)
    ids = model.connected(
        seeds,
        lambda n: n not in facts,
        lambda id: id not in failed and is_usable(id),
    )
    unknowns = {id: [n for n in model.relations[id].variables if n not in facts] for id in ids}
    for group in components(_binding(model, unknowns)):
        names = model.names_of(group)
        inputs = tuple(name for name in names if name in facts)
        step = SolveStep("cases", tuple(group), tuple(n for n in names if n not in facts), inputs)
        # Definitions with nothing given only lack their inputs.
        is_asked = inputs or not all(_defined_by(model, id) for id in group)
        is_new = not any(ids.issuperset(group) for ids in listed_in_full)
        if is_asked and is_new and not model.discrete.keys().isdisjoint(step.unknowns):
            yield step


def _binding(model: Model, unknowns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Without the relations that any values would satisfy, through an unknown of their own."""
    uses = Counter(name for names in unknowns.values() for name in names)
    kept, queue = dict(unknowns), list(unknowns)
    for id in queue:
        relation, own = model.relations[id], {n for n in kept.get(id, ()) if uses[n] == 1}
        is_free = isinstance(relation, Forward) and own.issuperset(relation.targets)
        if id in model.equations and not all(model.variables[name]._is_discrete for name in own):
            # On some branch of a condition, that unknown may play no part.
            is_free |= _defined_by(model, id) in own or (
                model.equations[id].shape.is_arithmetic
                and not all(math.isfinite(end) for n in own for end in _span(model, n))
            )
        for name in kept.pop(id) if is_free else ():
            uses[name] -= 1
            if uses[name] == 1:
                queue += [other for other in model.touching[name] if other in kept]
    return kept


def _span(model: Model, name: str) -> tuple[float, ...]:
    """The bounds of a real number. Between finite ones it cannot make up for any other value."""
    variable = model.variables[name]
    return () if variable._is_discrete else variable.allowed.span


def _defined_by(model: Model, id: str) -> str | None:
    """The variable that stands alone on the left of a relation."""
    relation = model.relations[id]
    if isinstance(relation, Forward):
        return relation.targets[0]
    left, *rest = model.equations[id]._residual.args
    return (
        cast(str, left.value) if left.op == "var" and len(rest) == 1 and names_in(rest[0]) else None
    )


class _Enough(Exception):
    """The search was cut short."""


class _CaseSearch:
    def __init__(self, context: Context, step: SolveStep) -> None:
        self._context, self._model, self._step = context, context.model, step
        self._survivors: list[Values] = []
        self._calls_out = not self._model.searched.isdisjoint(step.relations)
        self._is_sure = not self._calls_out
        """Whether every case that was dropped, and every value on the way, rests on a proof."""
        self._has_dropped = False
        self._too_wide: str | None = None

    def run(self, values: Values) -> Outcome:
        cut = len(self._step.relations) > _MAX_RELATIONS
        try:
            if not cut:
                self._visit({name: Fact(value, DERIVED) for name, value in values.items()}, (), ())
        except OutOfTime:
            return Outcome(issue="timeout", retry=True)
        except _Enough:
            cut = True
        survivors, unknowns = self._survivors, self._step.unknowns
        extent = Extent.ALL if self._is_sure and not cut else Extent.FOUND
        if not survivors and not cut:
            only_tables = self._model.tables.keys() >= set(self._step.relations)
            return Outcome({}, "cases", extent, "no_solution", "no row fits" if only_tables else "")
        whole = [each for each in survivors if len(each) == len(unknowns)]
        if (
            not cut
            and (extent is Extent.ALL or len(survivors) == 1)
            and (common := shared(survivors))
        ):
            return Outcome(common, "cases", extent)
        spare = sum(
            len(self._model.relations[id].targets) if id in self._model.tables else 1
            for id in self._step.relations
        )
        if 1 < len(whole) == len(survivors) <= MAX_ROOTS and (
            self._has_dropped or spare >= len(unknowns)
        ):
            ordered = sorted(whole, key=lambda each: list(each.values()))
            return Outcome({}, "cases", extent, "ambiguous", candidates=ordered)
        return Outcome(extent=extent, detail=self._why_open(cut, whole))

    def _why_open(self, cut: bool, whole: list[Values]) -> str:
        names = listed(abridged(self._step.unknowns), 8)
        if len(whole) > 1:
            return f"can be satisfied by more than one value of {names}"
        if not (cut or self._too_wide):
            return f"did not single out a value of {names}"
        found = listed([f"{n} = {show(v)}" for each in whole for n, v in each.items()], 8)
        found = f"{found} fits, but other values may too; " if found else ""
        return (
            f"had too many cases to try them all ({found}tighter bounds for "
            f"{self._too_wide or names} may help)"
        )

    def _visit(self, facts: _Facts, cells: _Cells, chosen: tuple[str, ...]) -> None:
        """`chosen` are the tables whose row this case has settled on."""
        context, model = self._context, self._model
        context.clock.check()
        context.cases_left -= _COST_OF_CALLING if self._calls_out else 1
        if context.cases_left < 0:
            raise _Enough
        findings = Recovery(context, self._step.relations, facts, MAX_DEPTH).run()
        values = {name: fact.value for name, fact in facts.items()}
        self._is_sure = self._is_sure and all(fact.proved for fact in facts.values())
        for step, outcome in findings:
            if outcome.issue == "timeout":
                raise OutOfTime
            if outcome.issue in _DENIALS or (outcome.issue == "error" and step.kind != "solve"):
                self._is_sure = self._is_sure and outcome.extent is Extent.ALL
                self._has_dropped = True
                return
        if not all(cell.matches(values[name]) for name, cell in cells if name in values):
            self._has_dropped = True
            return
        for id in self._step.relations:
            table = model.tables.get(id)
            if table is not None and id not in chosen and not values.keys() >= set(table.inputs):
                rows = list(table._open_rows(values, model.settings.tolerance))
                self._has_dropped = self._has_dropped or len(rows) < len(table.rows)
                for inputs, outputs in rows:
                    self._visit(_with(facts, outputs), (*cells, *inputs.items()), (*chosen, id))
                return
        options = self._next_options(values, cells, findings)
        if options is None:
            self._keep({name: values[name] for name in self._step.unknowns if name in values})
        for option in options or ():
            self._visit(_with(facts, option), cells, chosen)

    def _keep(self, survivor: Values) -> None:
        if not any(
            len(shared([survivor, other])) == len(survivor) == len(other)
            for other in self._survivors
        ):
            self._survivors.append(survivor)
        if len(self._survivors) > MAX_ROOTS:
            raise _Enough

    def _next_options(
        self, values: Values, cells: _Cells, findings: list[StepResult]
    ) -> Sequence[Values] | None:
        """The cases to split this one into; None if it cannot be split."""
        for _, outcome in findings:
            if outcome.issue == "ambiguous" and outcome.extent in (Extent.ALL, Extent.FOUND):
                self._is_sure = self._is_sure and outcome.extent is Extent.ALL
                return outcome.candidates
        unknown = [name for name in self._step.unknowns if name not in values]
        variables = self._model.variables
        domains = {name: variables[name].allowed for name in unknown if variables[name].is_numeric}
        for name, cell in cells:
            if name in domains:
                domains[name] = domains[name].narrowed(cell.low, cell.high)
        trees = self._open_equations(values) if domains else {}
        for tree in trees.values():
            _tighten(domains, tree, values, self._model.settings.tolerance)
        counts = {}
        for name in unknown:
            own = [cell for other, cell in cells if other == name]
            listed_by_row = next((cell.options for cell in own if cell.options is not None), None)
            if listed_by_row is not None:
                options: Sequence[Stored] | None = [
                    v for v in listed_by_row if variables[name].admit(v) is not None
                ]
            elif name in domains:
                options = domains[name].options(_MAX_OPTIONS)
            else:
                options = variables[name].choices or (
                    (False, True) if variables[name].type == "boolean" else None
                )
            if options is not None:
                counts[name] = options, own
        best = min(counts, key=lambda name: len(counts[name][0]), default=None)
        if best is None or len(counts[best][0]) > _FEW_OPTIONS:
            for name in (name for name, domain in domains.items() if domain.integer):
                if (roots := self._by_substitution(name, domains[name], trees, values)) is not None:
                    self._has_dropped = True
                    return [{name: root} for root in roots]
                if best is None:
                    self._too_wide = name
        if best is None:
            return None
        options, own = counts[best]
        self._has_dropped = self._has_dropped or (
            best in domains and domains[best] != variables[best].allowed
        )
        return [{best: option} for option in options if all(cell.matches(option) for cell in own)]

    def _open_equations(self, values: Values) -> dict[str, Node]:
        model = self._model
        return {
            id: decide(equation._residual, values)
            for id in self._step.relations
            if (equation := model.equations.get(id)) is not None
            and not values.keys() >= set(equation.variables)
        }

    def _by_substitution(
        self, name: str, domain: Domain, trees: dict[str, Node], values: Values
    ) -> list[Number] | None:
        """The only values that an integer can have, if the definitions lead from it to a known one.

        That finds the seats behind a rounded total without trying every number of seats.
        """
        definitions: dict[str, Node] = {}
        waiting = dict(trees)
        while True:
            for id, tree in waiting.items():
                tree = replace(tree, definitions)
                unknown = {n for n in names_in(tree) if n not in values}
                if size(tree) > _MAX_SUBSTITUTED:
                    return None
                if unknown == {name}:
                    return self._roots(tree, name, domain, values)
                defined = _defined_by(self._model, id)
                if unknown - {name} == {defined} and defined not in names_in(tree.args[1]):
                    definitions[defined or ""] = tree.args[1].args[0]
                    del waiting[id]
                    break
            else:
                return None

    def _roots(self, tree: Node, name: str, domain: Domain, values: Values) -> list[Number] | None:
        from ._methods.branches import solve_branches

        problem = Problem(
            (tree,), {name: domain}, cast(dict[str, Number], values), self._model.settings.tolerance
        )
        with suppress(NeedsWorker, Undefined):
            roots = solve_branches(problem, self._context.clock, inline=True)
            if roots.extent is Extent.ALL and {} not in roots.points:
                admitted = (domain.admit(store(point[name])) for point in roots.points)
                return [value for value in admitted if value is not None]
        return None


def _with(facts: _Facts, values: Values) -> _Facts:
    return {**facts, **{name: Fact(value, DERIVED) for name, value in values.items()}}


def _tighten(domains: dict[str, Domain], tree: Node, values: Values, tolerance: float) -> None:
    """Narrows each integer in a linear equation to what the others' bounds leave for it."""
    if has_conditions(tree):
        return
    try:
        form = {
            monomial: Fraction(rational(v)) for monomial, v in expand(fold(tree, values)).items()
        }
    except Undefined:
        return
    constant = form.pop(UNIT, Fraction(0))
    slopes = {as_variable(monomial) or "": slope for monomial, slope in form.items()}
    if "" in slopes:
        return
    ends = {
        name: (domains[name].low, domains[name].high)[:: 1 if slope > 0 else -1]
        for name, slope in slopes.items()
    }
    for name in (name for name in slopes if domains[name].integer):
        bounds = []
        for side, outwards in ((0, -1), (1, 1)):
            others = [(slopes[n], ends[n][side]) for n in slopes if n != name]
            terms = [constant, *(slope * end for slope, end in others if end is not None)]
            slack = outwards * Fraction(tolerance + 1e-12) * sum(map(abs, terms))
            bounds.append(
                -(sum(terms) + slack) / slopes[name] if len(terms) > len(others) else None
            )
        low, high = bounds if slopes[name] < 0 else bounds[::-1]
        domains[name] = domains[name].narrowed(
            None if low is None else math.ceil(low), None if high is None else math.floor(high)
        )
