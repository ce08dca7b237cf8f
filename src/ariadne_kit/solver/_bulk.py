"""Plans a model whose large indexed equations form one block, without making their rows.

That is the usual case for a grid, and it keeps the work for each row to a few passes over lists.
Unless equations are left over, the plan is the one that `_planner` would make, so that recovery can
take over from it without solving again.
"""

from collections.abc import Collection, Container, Sequence
from itertools import chain, filterfalse
from operator import attrgetter

from ._matching import is_one_block, match, needing
from ._methods.messages import pose
from ._model import Model
from ._planner import Planner, SolvePlan, SolveStep
from ._shapes import is_number


def plan_in_bulk(
    model: Model, known: Container[str], defaults: Collection[str]
) -> SolvePlan | None:
    """None if the large equations are not one block, and yet may determine something."""
    planner = _BulkPlanner(model, known)
    steps = planner.plan(defaults)
    if planner.is_placed:
        return SolvePlan(steps, lambda: model.outline_ids)
    return SolvePlan(steps, lambda: model.ids) if planner.lacks_inputs() else None


class _BulkPlanner(Planner):
    _outline = True

    def __init__(self, model: Model, known: Container[str]) -> None:
        super().__init__(model, model.outline_ids, known)
        self.is_placed = False
        self._rows = [rows for equation in model.bulk for rows in equation._written]
        leaves = {id(leaf): leaf for rows in self._rows for leaf in rows.leaves}.values()
        columns = [[leaf] if isinstance(leaf, str) else leaf for leaf in leaves]
        self._open_names = set[str]().union(*(c for c in columns if not is_number(c[0])))
        self._inputs = [*filter(known.__contains__, self._open_names)]
        self._open_names.difference_update(self._inputs)

    def advance(self) -> None:
        super().advance()
        if not self.is_placed and self._place():
            self.is_placed = True
            super().advance()

    def _place(self) -> bool:
        """Adds the block, with the few other equations that close it, such as a boundary's."""
        model, opened = self._model, self._open_names
        self._inputs += (derived := opened & self.derived)
        opened -= derived
        others = {
            id: names
            for id, names in self.open_equations().items()
            if opened.issuperset(names) and id in model.equations
        }
        lacking = len(opened) - sum(rows.indices.rows for rows in self._rows)
        if not 0 <= lacking <= len(others):
            return False
        unknowns = tuple(filter(opened.__contains__, model.variables))
        closing: dict[str, tuple[str, ...]] = {}
        if lacking or not self._is_chain(unknowns):
            owned = self._paired(opened)
            # Any that are left over are checked afterwards.
            spare = {id: [n for n in names if n not in owned] for id, names in others.items()}
            for name, id in match(spare).items():
                owned[name] = closing[id] = others[id]
            if len(closing) != lacking or len(owned) < len(unknowns):
                return False
            if not is_one_block([*map(owned.__getitem__, unknowns)], unknowns):
                return False
        self.add(SolveStep("solve", tuple(closing), tuple(opened.intersection(self._touching)), ()))
        self.derived |= opened
        rows = (r.indices.ids(equation.id) for equation in model.bulk for r in equation._written)
        names = (name for id in closing for name in model.relations[id].variables)
        inputs = model.in_order([*self._inputs, *filterfalse(opened.__contains__, names)])
        step = SolveStep("solve", tuple(sorted(chain(*rows, closing))), unknowns, inputs)
        self.steps[-1] = step
        equations = [model.equations[id] for id in closing]
        if all(equation.shape.is_arithmetic for equation in equations):
            model.questions[step] = pose(
                [(equation.shape, equation.leaves) for equation in equations],
                unknowns,
                [*map(attrgetter("allowed"), map(model.variables.__getitem__, unknowns))],
                model.settings.tolerance,
                [(rows.shape, rows.leaves, rows.indices.rows) for rows in self._rows],
            )
        return True

    def lacks_inputs(self) -> bool:
        """Whether no part of the large equations has as many equations as unknowns."""
        opened = self._open_names
        owned = self._paired(opened)
        if len(owned) < sum(rows.indices.rows for rows in self._rows):
            return False
        others = self.open_equations()
        spare = match({id: [n for n in names if n not in owned] for id, names in others.items()})
        if len(spare) < len(others):
            return False
        closing = {name: others[id] for name, id in spare.items()}
        free = needing(closing, opened.union(*others.values()).difference(owned, closing))
        # A parameter that is in every row spares following the rows one by one.
        in_all = (name for name in free if all(name in rows.leaves for rows in self._rows))
        return any(in_all) or needing(owned | closing, free).issuperset(owned)

    def _is_chain(self, unknowns: tuple[str, ...]) -> bool:
        """Whether there is one row for each unknown, which holds the one before it and the next."""
        columns = [tuple(leaf) for leaf in self._rows[0].leaves if not isinstance(leaf, str)]
        return (
            unknowns in columns
            and any(column[1:] == unknowns[:-1] for column in columns)
            and any(column[:-1] == unknowns[1:] for column in columns)
        )

    def _paired(self, opened: set[str]) -> dict[str, Sequence[str]]:
        """The names in each row, by the unknown that the row is about."""
        owned: dict[str, Sequence[str]] = {}
        for rows in self._rows:
            free = (c for c in rows.diagonals if c[0] not in owned and opened.issuperset(c))
            if (diagonal := next(free, None)) is None:
                # An element in the middle is known, so its row must be about some other unknown.
                each = (leaves for rows in self._rows for leaves in rows.each())
                names = [sorted(opened.intersection(leaves)) for leaves in each]
                return {name: names[row] for name, row in match(dict(enumerate(names))).items()}
            columns = [leaf for leaf in rows.leaves if not isinstance(leaf, str)]
            owned.update(zip(diagonal, zip(*columns, strict=True), strict=True))
        return owned
