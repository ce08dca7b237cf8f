"""Orders relations into the smallest steps, from the known names alone. It computes no values."""

import functools
from collections import deque
from collections.abc import Callable, Collection, Container, Sequence
from typing import Literal

import msgspec

from ._arrays import by_stem
from ._matching import components, decompose, is_one_block, peel
from ._model import Model
from ._relations import Equation, Forward

StepKind = Literal["solve", "loose", "compute", "check", "default", "cases"]

_MANY = 64
_LOOSE_ROWS = 40


class SolveStep(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """`solve` has enough equations for its unknowns, and `loose` may have too few.

    No plan holds `cases`, which is a search through tables' rows and discrete values.
    """

    kind: StepKind
    relations: tuple[str, ...]
    unknowns: tuple[str, ...]
    inputs: tuple[str, ...]


class SolvePlan:
    def __init__(self, steps: list[SolveStep], scope: Callable[[], Sequence[str]]) -> None:
        """`scope` lists the relations planned for. For a large grid, that takes making its rows."""
        self.steps = steps
        self._ids = scope
        self.readers: dict[str, list[int]] = {}
        for index, step in enumerate(steps):
            for name in step.inputs:
                self.readers.setdefault(name, []).append(index)

        self._read: dict[int, list[str]] = {}

    def read_from(self, index: int) -> list[str]:
        """The unknowns of a step that other steps read."""
        if index not in self._read:
            self._read[index] = [*filter(self.readers.__contains__, self.steps[index].unknowns)]
        return self._read[index]

    @functools.cached_property
    def scope(self) -> dict[str, int | None]:
        """The relations planned for, each with the index of its step if it has one."""
        indexes = {id: index for index, step in enumerate(self.steps) for id in step.relations}
        return {**dict.fromkeys(self._ids()), **indexes}


def make_plan(
    model: Model,
    ids: Sequence[str],
    known: Container[str],
    *,
    idle: Container[str] = (),
    defaults: Collection[str] = (),
) -> SolvePlan:
    """A plan for the relations `ids`. Those that are `idle` may be checked but derive nothing."""
    is_all = _MANY < len(ids) == len(model.equations) == len(model.relations)
    is_plain = is_all and not (idle or defaults or model.reversible or model.has_words)
    if is_plain and (step := _as_one_block(model, list(model.equations), known, ())):
        return SolvePlan([step], lambda: ids)
    return SolvePlan(Planner(model, ids, known, idle).plan(defaults), lambda: ids)


def _as_one_block(
    model: Model, ids: list[str], known: Container[str], derived: Container[str]
) -> SolveStep | None:
    """The step for these equations, if they are quickly seen to be one square block."""
    names_of = [model.equations[id].variables for id in ids]
    used = set[str]().union(*names_of)
    unknowns = [n for n in model.variables if n in used and n not in known and n not in derived]
    if len(ids) < 2 or not is_one_block(names_of, unknowns):
        return None
    inputs = model.in_order(used.difference(unknowns))
    return SolveStep("solve", tuple(sorted(ids)), tuple(unknowns), inputs)


class Planner:
    _outline = False
    """Whether it leaves out the rows of large indexed equations."""

    def __init__(
        self,
        model: Model,
        ids: Sequence[str],
        known: Container[str],
        idle: Container[str] = (),
    ) -> None:
        self._model, self._known, self._idle = model, known, idle
        self._backwards = False
        """Whether functions may now be solved for their inputs."""
        self.steps: list[SolveStep] = []
        self.derived: set[str] = set()
        relations, is_known = model.relations, known.__contains__
        self._missing = {
            id: len(names := relations[id].variables) - sum(map(is_known, names)) for id in ids
        }
        """How many unknowns are left in each relation that has no step yet."""
        self._computable: deque[str] = deque()
        self._solvable: deque[str] = deque()
        self._changed: set[str] = set()
        """Equations that have lost an unknown since the last search for joint blocks."""
        for id, missing in self._missing.items():
            if missing > 1 and type(relations[id]) is Equation and id not in idle:
                self._changed.add(id)
            else:
                self._consider(id)

    @functools.cached_property
    def _touching(self) -> dict[str, list[str]]:
        return self._model.outline_touching if self._outline else self._model.touching

    def plan(self, defaults: Collection[str]) -> list[SolveStep]:
        self.advance()
        # A default is a last resort, least of all for what a function could still compute.
        for names in sorted(by_stem(defaults).values(), key=self._is_computed):
            if unknown := tuple(filter(self._is_unknown, names)):
                self.add(SolveStep("default", (), unknown, ()))
                self.advance()
        # Running a function backwards comes later still, since it may give many values or none.
        self.reverse()
        self.advance()
        return [*self.steps, *self._remainder()]

    def reverse(self) -> None:
        self._backwards = True
        for id in sorted(self._model.reversible & self._missing.keys()):
            self._consider(id)

    def _is_computed(self, names: Sequence[str]) -> bool:
        relations = (self._model.relations[id] for id in self._touching[names[0]])
        return any(isinstance(r, Forward) and names[0] in r.targets for r in relations)

    def _consider(self, id: str) -> None:
        missing, relation = self._missing[id], self._model.relations[id]
        if not missing or id in self._idle:
            return
        if type(relation) is not Equation:
            at_once = len(relation.targets) if isinstance(relation, Forward) else 1
            if missing <= at_once and {*self._unknowns_of(id)}.issubset(relation.targets):
                self._computable.append(id)
                return
        if self._open(id) == 1:
            self._solvable.append(id)
        elif self._open(id):
            self._changed.add(id)

    def add(self, step: SolveStep) -> None:
        self.steps.append(step)
        deque(map(self._missing.pop, step.relations), 0)
        fresh = [name for name in step.unknowns if self._is_unknown(name)] if self._missing else []
        self.derived.update(step.unknowns)
        touched = [id for name in fresh for id in self._touching[name] if id in self._missing]
        for id in touched:
            self._missing[id] -= 1
        for id in touched:
            self._consider(id)

    def advance(self) -> None:
        """Add every step that can now be taken, those of one unknown first."""
        self.propagate()
        while self._add_joint_blocks():
            self.propagate()

    def propagate(self) -> None:
        while True:
            if self._computable:
                id = self._computable.popleft()
                if self._missing.get(id):
                    self.add(self._step("compute", [id]))
            elif self._solvable:
                id = self._solvable.popleft()
                for name in self._unknowns_of(id) if id in self._missing else ():
                    alone = [id for id in self._touching[name] if self._open(id) == 1]
                    # The caller's own functions are searched only where no equation will do.
                    written = [id for id in alone if id in self._model.equations]
                    self.add(self._step("solve", written or alone[:1]))
            else:
                return

    def _open(self, id: str) -> int:
        """How many unknowns an equation still has, if it may derive them."""
        model = self._model
        if id not in self._missing or id in self._idle:
            return 0
        if type(model.relations[id]) is not Equation and not (
            self._backwards and id in model.reversible
        ):
            return 0
        # Text and booleans are never solved for, so a condition on them must wait.
        if model.has_words and not all(
            model.variables[n].is_numeric for n in self._unknowns_of(id)
        ):
            return 0
        return self._missing[id]

    def _is_unknown(self, name: str) -> bool:
        return name not in self._known and name not in self.derived

    def _unknowns_of(self, id: str) -> list[str]:
        known, derived = self._known, self.derived
        return [
            n for n in self._model.relations[id].variables if n not in known and n not in derived
        ]

    def _unknowns(self, ids: Sequence[str]) -> dict[str, tuple[str, ...]]:
        return {id: self._model.in_order(self._unknowns_of(id)) for id in ids}

    def _add_joint_blocks(self) -> bool:
        if len(self._changed) > _MANY and self._add_as_one_block():
            return True
        seeds = [name for id in self._changed if self._open(id) for name in self._unknowns_of(id)]
        self._changed.clear()
        if not seeds:
            return False
        ids = self._model.connected(
            seeds, self._is_unknown, lambda id: self._open(id) > 0, outline=self._outline
        )
        if len(ids) < 2:
            return False
        parts = decompose(self._unknowns(ids))
        for block in (*parts.over, *parts.square):
            forwards = len(block) == 1 and block[0] in self._model.reversible
            forwards = (
                forwards
                and (*self._unknowns_of(block[0]),) == self._model.relations[block[0]].targets
            )
            self.add(self._step("compute" if forwards else "solve", block))
        return bool(parts.over or parts.square)

    def _add_as_one_block(self) -> bool:
        """A short cut for the usual large model, where all the open equations are one block."""
        model, missing = self._model, self._missing
        if self._backwards or model.has_words:
            return False
        if any(self._open(id) for id in missing.keys() - self._changed):
            return False
        ids = [id for id in model.equations if id in self._changed and missing.get(id)]
        if (step := _as_one_block(model, ids, self._known, self.derived)) is None:
            return False
        self._changed.clear()
        self.add(step)
        return True

    def _step(self, kind: StepKind, ids: Sequence[str]) -> SolveStep:
        model = self._model
        names = model.names_of(ids)
        unknowns = tuple([name for name in names if self._is_unknown(name)])
        inputs = tuple([name for name in names if not self._is_unknown(name)])
        return SolveStep(kind, tuple(ids), unknowns, inputs)

    def open_equations(self) -> dict[str, tuple[str, ...]]:
        """The equations that have no step yet, with their unknowns."""
        return self._unknowns([id for id in self._missing if self._open(id)])

    def _remainder(self) -> list[SolveStep]:
        """The checks, and the equations that are too few for their unknowns."""
        checks = [self._step("check", [id]) for id, missing in self._missing.items() if not missing]
        model, loose = self._model, self.open_equations()
        if functions := model.reversible & loose.keys():
            # A function that can add nothing is left out, to spare the work on it.
            core = set(peel(loose))
            for id in functions:
                equation = model.equations.get(id)
                if equation is None or (id not in core and equation.shape.is_arithmetic):
                    del loose[id]
        # A grid or a chain that lacks inputs would be searched at length, and for nothing.
        groups = (
            ids
            for ids in components(loose)
            if sum(id not in model.written for id in ids) <= _LOOSE_ROWS
        )
        return checks + [self._step("loose", ids) for ids in groups]
