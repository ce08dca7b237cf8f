"""Backward planning: the smallest sets of inputs from which a target would follow.

Joint systems count, by their rank. The values to come are not known yet, so a set can still lead
to an issue, as when a table has no row for it.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import combinations, filterfalse
from typing import final

from ._arrays import FEW, by_stem, stem
from ._matching import decompose, peel, reach
from ._model import Model
from ._operators import OPERATORS
from ._planner import Planner, SolveStep
from ._relations import Equation
from ._solution import Solution
from ._tree import LOGIC, Node, var

MAX_OPTIONS = 64
# Uses of a variable that the planner may look at, over all the sets tried: about a second.
_WORK = 400_000


@final
class Options(list[tuple[str, ...]]):
    """Sets of names, smallest first. Each is enough, and would not be with a name left out."""

    def __init__(self, sets: Iterable[tuple[str, ...]] = (), *, truncated: bool = False) -> None:
        super().__init__(sets)
        self.truncated = truncated
        """Whether the search stopped early, so that there may be other sets."""


class _Exhausted(Exception):
    pass


class _Foresight(Planner):
    """Does not count on a real number that an equation holds only in steps or conditions.

    The number of crates says in what range the weight lies, and not what it is.
    """

    def _open(self, id: str) -> int:
        count, equation = super()._open(id), self._model.equations.get(id)
        if count == 1 and equation is not None and equation.shape.has_steps:
            (name,) = self._unknowns_of(id)
            is_discrete = self._model.variables[name]._is_discrete
            return int(is_discrete or _varies_with(equation._residual, name))
        return count


def _varies_with(node: Node, name: str) -> bool:
    if node.op == "if":
        return any(_varies_with(branch, name) for branch in node.args[1:])
    if node.op in LOGIC or (node.op in OPERATORS and OPERATORS[node.op].jumps and node.op != "%"):
        return False
    return node == var(name) or any(_varies_with(arg, name) for arg in node.args)


def missing_for(model: Model, solution: Solution, name: str) -> Options:
    """For an array, what would give all of it. Raises `InputError`."""
    targets = [each for each in model.variables.select(name)[0] if each not in solution._facts]
    if not targets:
        return Options()
    search = _InputSearch(model, solution, targets)
    truncated = False
    try:
        search.run()
    except _Exhausted:
        truncated = True
    ends = {first: group for first, group in search.members.items() if first != stem(first)}
    sets = [
        model.in_order(e for n in names for e in ends.get(n, [n]))
        for names in search.found
        if names
    ]
    sets.sort(key=lambda names: (len(names), [model.position[each] for each in names]))
    if not sets and model.variables[targets[0]].askable:
        sets = [(name,)]
    return Options(sets[:MAX_OPTIONS], truncated=truncated or len(sets) > MAX_OPTIONS)


class _InputSearch:
    def __init__(self, model: Model, solution: Solution, targets: list[str]) -> None:
        from ._rank import slopes_at_a_solution

        self._model, self._targets, facts = model, targets, solution._facts
        self.members: dict[str, list[str]] = {}
        """Many elements that are asked for together, under their array's name or the first's."""
        # A relation that has already failed to give its values will not do so on being asked again.
        failed = {id for issue in solution.issues for id in issue.relations}
        failed.update(
            id
            for name in solution.undetermined
            for id in model.touching[name]
            if all(other == name or other in facts for other in model.relations[id].variables)
        )
        ids = model.connected(
            targets,
            lambda name: name not in facts,
            lambda id: id not in failed and bool(model.relations[id].targets),
        )
        self._known = {name for name in model.names_of(ids) if name in facts}
        self._ids = ids
        self._slopes = slopes_at_a_solution(model, solution, ids)
        self._cost = 10 + sum(len(model.relations[id].variables) + 4 for id in ids)
        self._work = _WORK
        self._verdicts: dict[tuple[str, ...], bool] = {}
        self.found: list[frozenset[str]] = []

    def _askable(self) -> list[str]:
        """Nearest to the target first."""
        model = self._model
        waiting = {id: model.relations[id].variables for id in self._ids}

        def beside(name: str) -> Iterable[str]:
            linked = (other for id in model.touching[name] for other in waiting.pop(id, ()))
            return filterfalse(self._known.__contains__, linked)

        nearest = [*reach(self._targets, beside)][len(self._targets) :]
        askable = [name for name in nearest if model.variables[name].askable]
        rows = (
            rows for r in model.written.values() if isinstance(r, Equation) for rows in r._written
        )
        inner = {name for each in rows for column in each.diagonals for name in column}
        names = []
        for array, group in by_stem(askable).items():
            # The elements that have no row of their own are a grid's boundary, or a chain's start.
            ends = [name for name in group if name not in inner]
            if len(group) <= FEW or len(ends) <= FEW:
                names += group if len(group) <= FEW else ends
            elif len(ends) < len(group):
                self.members[ends[0]] = ends
                names.append(ends[0])
            if len(group) > FEW and array != stem(self._targets[0]):
                self.members[array] = group
                names.append(array)
        return names

    def _suffices(self, names: Iterable[str]) -> bool:
        chosen = frozenset(names)
        key = tuple(sorted(chosen))  # A tenth of the memory, where sets have thousands of names.
        if key not in self._verdicts:
            if any(found <= chosen for found in self.found):
                return True
            # The first set is worth a longer wait than the rest.
            if self._work < (0 if self.found else -16 * _WORK):
                raise _Exhausted
            self._work -= self._cost
            self._verdicts[key] = self._reaches_target(
                self._known.union(*(self.members.get(n, (n,)) for n in chosen))
            )
        return self._verdicts[key]

    def _reaches_target(self, known: set[str]) -> bool:
        from ._rank import determined

        planner = _Foresight(self._model, self._ids, known)
        planner.reverse()
        planner.propagate()
        while self._slopes is not None and not planner.derived.issuperset(self._targets):
            equations = planner.open_equations()
            core = {id: equations[id] for id in peel(equations)}
            self._work -= len(core) * sum(map(len, core.values()))
            names = determined(self._slopes, core)
            if names is None:
                break
            if not names:
                return False
            planner.add(SolveStep("solve", (), names, ()))
            planner.propagate()
        planner.advance()
        while not planner.derived.issuperset(self._targets) and (
            names := self._from_tables(planner, known)
        ):
            planner.add(SolveStep("cases", (), names, ()))
            planner.advance()
        return planner.derived.issuperset(self._targets)

    def _from_tables(self, planner: Planner, known: set[str]) -> tuple[str, ...]:
        """What trying the rows would give: by a table run backwards, or by one inside a loop."""
        tables, rows = self._model.tables, {}
        for id in (id for id in self._ids if id in tables):
            table = tables[id]
            inputs, outputs = (
                [name for name in names if name not in known and name not in planner.derived]
                for names in (table.inputs, table.outputs)
            )
            if inputs and (names := table._told_apart(inputs, outputs)):
                return names
            rows.update({f"{id} {name}": [*inputs, name] for name in outputs})
        parts = decompose({**planner.open_equations(), **rows}) if rows else None
        for block in (*parts.over, *parts.square)[:1] if parts else ():
            linked = {**planner.open_equations(), **rows}
            return tuple({name: None for key in block for name in linked[key]})
        return ()

    def run(self) -> None:
        askable = self._askable()
        if self._suffices(()) or not self._suffices(askable):
            return
        self.found.append(self._shrink([], askable))
        # The shortest sets first, while that is cheap, in case the search is cut short.
        for size in (1, 2, 3):
            if len(askable) ** size * self._cost <= size * _WORK // 2:
                for names in map(frozenset, combinations(askable, size)):
                    if not any(found <= names for found in self.found) and self._suffices(names):
                        self.found.append(names)
        self._find_the_rest(askable)

    def _find_the_rest(self, askable: list[str]) -> None:
        """Any other set lacks a name from each one found, so try each way of leaving names out."""
        queue: deque[frozenset[str]] = deque([frozenset()])
        seen: set[frozenset[str]] = set()
        hopeless: list[frozenset[str]] = []
        while queue:
            barred = queue.popleft()
            self._work -= 1 + (len(self.found) + len(hopeless)) // 16
            if self._work < 0 or len(self.found) > 4 * MAX_OPTIONS:
                raise _Exhausted
            if any(names <= barred for names in hopeless):
                continue
            option = min((f for f in self.found if f.isdisjoint(barred)), key=len, default=None)
            if option is None:
                allowed = [name for name in askable if name not in barred]
                if not self._suffices(allowed):
                    hopeless.append(barred)
                    continue
                option = self._shrink([], allowed)
                self.found.append(option)
            fresh = [more for name in sorted(option) if (more := barred | {name}) not in seen]
            seen.update(fresh)
            queue += fresh

    def _shrink(self, base: list[str], names: Sequence[str]) -> frozenset[str]:
        """A minimal part of `names` that suffices beside `base`, by halving (QuickXplain)."""
        if len(names) == 1:
            return frozenset(names)
        near, far = names[: len(names) // 2], names[len(names) // 2 :]
        if self._suffices([*base, *near]):
            return self._shrink(base, near)
        needed = self._shrink([*base, *near], far)
        if self._suffices([*base, *needed]):
            return needed
        return needed | self._shrink([*base, *needed], near)
