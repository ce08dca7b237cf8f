"""Shrinks a small nonlinear system by solving for variables that appear only linearly."""

from collections import Counter
from collections.abc import Sequence

from .. import _numbers as numbers
from .._evaluate import evaluate, fold
from .._tree import Node, call, const, height, occurrences, replace, size
from .expansion import as_tree, as_variable, expand, monomial_names
from .problem import Point

_MAX_NODES = 400
_MAX_HEIGHT = 60


class Reduction:
    """What is left of a system of folded trees, and how to get the other variables back."""

    def __init__(self, equations: Sequence[Node], unknowns: Sequence[str]) -> None:
        self.equations = list(equations)
        self.unknowns = list(unknowns)
        self._definitions: list[tuple[str, Node]] = []
        while len(self.unknowns) > 1 and len(self.equations) > 1 and self._eliminate_one():
            pass

    def _eliminate_one(self) -> bool:
        uses = Counter(name for equation in self.equations for name in occurrences(equation))
        options = [
            ((uses[name] - 1) * size(tree), index, name, tree)
            for index, equation in enumerate(self.equations)
            for name, tree in _definitions(equation)
        ]
        if not options:
            return False
        _, index, name, tree = min(options, key=lambda option: option[:3])
        others = self.equations[:index] + self.equations[index + 1 :]
        others = [_simplify(replace(equation, {name: tree})) for equation in others]
        if any(size(other) > _MAX_NODES or height(other) > _MAX_HEIGHT for other in others):
            return False
        self.equations = others
        self.unknowns.remove(name)
        self._definitions.append((name, tree))
        return True

    def extend(self, point: Point) -> Point | None:
        """The point with the eliminated variables, or None if one is undefined there."""
        point = dict(point)
        try:
            for name, tree in reversed(self._definitions):
                point[name] = evaluate(tree, point)
        except numbers.Undefined:
            return None
        return point


def _simplify(tree: Node) -> Node:
    """Multiplied out only if that is shorter, which means that something cancelled."""
    tree = fold(tree, {})
    return min(tree, fold(as_tree(expand(tree)), {}), key=size)


def _definitions(equation: Node) -> list[tuple[str, Node]]:
    """Each variable that the equation holds only as a constant multiple, with its value."""
    form = expand(equation)
    uses = Counter(name for monomial in form for name in monomial_names(monomial))
    counts = Counter(occurrences(equation))
    found = []
    for monomial, factor in form.items():
        name = as_variable(monomial)
        if name is None or uses[name] > 1:
            continue
        rest = as_tree({other: value for other, value in form.items() if other != monomial})
        if counts[name] == 1:
            # The tree as written keeps `(x - 1)**8` from being multiplied out.
            rest = min(fold(equation, {name: 0}), rest, key=size)
        found.append((name, fold(call("*", const(-numbers.reciprocal(factor)), rest), {})))
    return found
