"""Warns where a solution rests on a guess about a unit, by trying the other reading on it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from ._arrays import Scope
from ._binding import as_arithmetic, interpolated
from ._dimensions import Readings
from ._evaluate import compare, evaluate
from ._indexing import write_out
from ._numbers import Stored, Undefined
from ._residual import holds
from ._shapes import filled
from ._tree import Node, names_in


class _Known(Protocol):
    """What is needed here of a solution's facts."""

    @property
    def value(self) -> Stored: ...

    @property
    def via(self) -> tuple[str, ...]: ...


class Guess:
    """A relation as it was read, and as it might have been, row by row."""

    def __init__(
        self, id: str, title: str, readings: Readings, loops: Sequence[Node], scope: Scope
    ) -> None:
        self.warnings = [f"{title} {guess}" for guess in readings.guesses]
        trees = [interpolated(readings.chosen), interpolated(readings.rival)]
        if readings.chosen.op == "+":
            trees = [as_arithmetic(tree, scope.declared) for tree in trees]
        chosen, rival = (
            {
                row: filled(rows.shape.tree, leaves, {})
                for rows in write_out(tree, loops, scope.unspent())
                for row, leaves in zip(rows.indices.ids(id), rows.each(), strict=True)
            }
            for tree in trees
        )
        self._rows = [(row, tree, rival[row], names_in(tree)) for row, tree in chosen.items()]

    def matters(
        self, facts: Mapping[str, _Known], failed: Collection[str], tolerance: float
    ) -> bool:
        """Whether the other reading might give other values, or other issues.

        It does not in a weighted mean of temperatures. `failed` are the relations with an issue.
        """
        for row, chosen, rival, names in self._rows:
            values = {name: facts[name].value for name in names if name in facts}
            if len(values) < len(names):
                # A condition can let a relation give a value while one of its names stays unknown.
                if row in failed or any(row in facts[name].via for name in values):
                    return True
            elif _is_met(chosen, values, tolerance) != _is_met(rival, values, tolerance):
                return True
        return False


def _is_met(tree: Node, values: Mapping[str, Stored], tolerance: float) -> bool:
    """Of an equation's residual, a function's `assign` or a constraint's condition."""
    if tree.op == "+":
        return holds(tree, values, tolerance)
    try:
        if tree.op != "assign":
            return bool(evaluate(tree, values, tolerance))
        output, result = (evaluate(side, values) for side in tree.args)
        return compare(output, "==", result, tolerance)
    except Undefined:
        return False
