"""Which inputs are to blame for a conflict, and which derived values it puts in doubt."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from ._cases import settle
from ._matching import reach, users_of
from ._model import Model
from ._planner import make_plan
from ._relations import Forward
from ._running import Context, PlanRun, StepResult
from ._solution import DEFAULT, DERIVED, Fact, IssueKind, ancestors, relations_behind

# In expression nodes, over all the solves that try inputs out: a few seconds.
_WORK = 400_000


class Blame(NamedTuple):
    inputs: tuple[str, ...]
    retract: tuple[str, ...]
    minimal: bool


def _is_computed(fact: Fact) -> bool:
    return fact.method in ("function", "table")


def contested(model: Model, conflict: StepResult, facts: dict[str, Fact]) -> set[str]:
    """The derived values that would be different had the other side of a conflict been believed."""
    relation = model.relations[conflict.step.relations[0]]
    names: Sequence[str] = conflict.step.inputs
    if isinstance(relation, Forward) and conflict.step.kind in ("compute", "check"):
        names = [name for name in relation.targets if name in names]
    elif conflict.step.unknowns:
        names = [name for name in names if not _is_computed(facts[name])]
    behind = ancestors(names, facts, lambda name: not _is_computed(facts[name]))
    return {name for name in behind if facts[name].source == DERIVED}


def with_dependents(names: set[str], facts: dict[str, Fact]) -> set[str]:
    """These names and all that was derived from them."""
    found: dict[int, list[str]] = {}
    for name, fact in facts.items() if names else ():
        found.setdefault(id(fact.inputs), []).append(name)
    steps = users_of({step: facts[together[0]].inputs for step, together in found.items()})
    return set(reach(names, lambda name: chain(*(found.pop(s, ()) for s in steps.get(name, ())))))


class Inquiry:
    """Finds minimal sets of inputs by solving again without some of them."""

    def __init__(self, context: Context, given: dict[str, Fact], facts: dict[str, Fact]) -> None:
        self._context, self._model, self._given, self._facts = context, context.model, given, facts
        self._work = _WORK

    def blame(self, conflicts: list[StepResult]) -> list[Blame]:
        self._context.probing = True
        cores = [self._core(conflict) for conflict in conflicts]
        suspicion = Counter(name for core, _ in cores for name in core)
        repairs: dict[str, tuple[tuple[str, ...], bool]] = {}
        blames = []
        for conflict, (core, minimal) in zip(conflicts, cores, strict=True):
            first = conflict.step.relations[0]
            if first not in repairs:
                ids = self._model.connected(self._model.relations[first].variables, lambda _: True)
                repairs.update(dict.fromkeys(ids, self._repair(ids, suspicion)))
            retract, verified = repairs[first]
            blames.append(Blame(core, retract if core else (), minimal and verified))
        return blames

    def _issues(self, ids: Sequence[str], names: Iterable[str]) -> set[IssueKind | None] | None:
        """The kinds of issue that these inputs have in these relations; None if out of time."""
        model, context = self._model, self._context
        if self._work < 0 or context.clock.remaining < 0:
            return None
        self._work -= sum(model.equations[id].size if id in model.equations else 10 for id in ids)
        facts = {name: self._given[name] for name in names}
        defaults = [name for name in model.names_of(ids) if name in model.defaults]
        sweep = PlanRun(make_plan(model, ids, facts, defaults=defaults), facts)
        sweep.run_all(context)
        kinds = {finding.outcome.issue for finding in settle(context, sweep, facts)}
        return None if "timeout" in kinds else kinds

    def _core(self, conflict: StepResult) -> tuple[tuple[str, ...], bool]:
        """Inputs that conflict, and would not with any one of them left out."""
        facts = self._facts
        behind = ancestors(conflict.step.inputs, facts)
        ids = sorted({*conflict.step.relations, *relations_behind(behind, facts)})
        core = self._model.in_order(n for n in behind if facts[n].source not in (DERIVED, DEFAULT))
        for name in core:
            rest = tuple(other for other in core if other != name)
            kinds = self._issues(ids, rest)
            if kinds is None:
                return core, False
            if "conflict" in kinds:
                core = rest
        return core, True

    def _repair(self, ids: list[str], suspicion: Counter[str]) -> tuple[tuple[str, ...], bool]:
        """Inputs whose removal ends every conflict in these relations, with none to spare."""
        inputs = [name for name in self._model.names_of(ids) if name in self._given]
        suspects = sorted(
            (n for n in reversed(inputs) if suspicion[n]), key=lambda n: -suspicion[n]
        )
        # Best is one input whose variable can then be derived, rather than becoming impossible.
        for name in suspects:
            kinds = self._issues(ids, (other for other in inputs if other != name))
            if kinds is None:
                return (suspects[0],), False
            if not kinds & {"conflict", "no_solution"}:
                return (name,), True
        dropped = suspects
        kinds = self._issues(ids, set(inputs) - set(dropped))
        if kinds is not None and "conflict" in kinds:
            dropped = [*suspects, *(name for name in inputs if not suspicion[name])]
        for name in reversed(dropped):
            fewer = [other for other in dropped if other != name]
            kinds = self._issues(ids, set(inputs) - set(fewer))
            if kinds is None:
                return self._model.in_order(dropped), False
            if "conflict" not in kinds:
                dropped = fewer
        return self._model.in_order(dropped), True
