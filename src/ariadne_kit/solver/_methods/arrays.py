"""Evaluates a system and its sparse Jacobian at many points at once.

Equations of the same shape share one pass, so 10,000 alike cost a few dozen array operations.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._numbers import store
from .._tree import Node, walk

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


def _round(x: Array, places: Any = 0) -> Array:
    scale = 10.0**places
    return np.asarray(np.sign(x) * np.floor(abs(x) * scale + 0.5) / scale)


# Each gives its value, and from that value and its arguments, its partial derivatives.
_RULES: dict[str, tuple[Callable[..., Any], Callable[..., Sequence[Any]]]] = {
    "neg": (np.negative, lambda v, x: [-1.0]),
    "inv": (np.reciprocal, lambda v, x: [-v * v]),
    "abs": (np.abs, lambda v, x: [np.where(x < 0, -1.0, 1.0)]),
    "sqrt": (np.sqrt, lambda v, x: [0.5 / v]),
    "exp": (np.exp, lambda v, x: [v]),
    "log": (np.log, lambda v, x: [1 / x]),
    "log10": (np.log10, lambda v, x: [1 / (x * math.log(10))]),
    "sin": (np.sin, lambda v, x: [np.cos(x)]),
    "cos": (np.cos, lambda v, x: [-np.sin(x)]),
    "tan": (np.tan, lambda v, x: [1 + v * v]),
    "asin": (np.arcsin, lambda v, x: [1 / np.sqrt(1 - x * x)]),
    "acos": (np.arccos, lambda v, x: [-1 / np.sqrt(1 - x * x)]),
    "atan": (np.arctan, lambda v, x: [1 / (1 + x * x)]),
    "atan2": (np.arctan2, lambda v, y, x: [x / (x * x + y * y), -y / (x * x + y * y)]),
    "floor": (np.floor, lambda v, x: [0.0]),
    "ceil": (np.ceil, lambda v, x: [0.0]),
    "round": (_round, lambda v, *xs: [0.0] * len(xs)),
    "//": (np.floor_divide, lambda v, a, b: [0.0, 0.0]),
    "%": (np.mod, lambda v, a, b: [1.0, -np.floor_divide(a, b)]),
    "min": (lambda *xs: reduce(np.minimum, xs), lambda v, *xs: [1.0 * (x == v) for x in xs]),
    "max": (lambda *xs: reduce(np.maximum, xs), lambda v, *xs: [1.0 * (x == v) for x in xs]),
    "+": (lambda *xs: reduce(np.add, xs), lambda v, *xs: [1.0] * len(xs)),
    "*": (lambda *xs: reduce(np.multiply, xs), lambda v, *xs: _cofactors(xs)),
    "**": (np.power, lambda v, a, b: [b * a ** (b - 1), v * np.log(np.where(a > 0, a, 1.0))]),
    "square": (np.square, lambda v, x: [2 * x]),
    "cube": (lambda x: x * x * x, lambda v, x: [3 * x * x]),
}
_FAST_POWERS = {2: "square", 3: "cube"}


def _cofactors(xs: Sequence[Any]) -> Sequence[Any]:
    """For each factor, the product of the others, without dividing by one that may be zero."""
    if len(xs) == 2:
        return xs[::-1]
    before, after = [1.0], [1.0]
    for first, last in zip(xs[:-1], xs[:0:-1], strict=True):
        before.append(before[-1] * first)
        after.append(after[-1] * last)
    return [a * b for a, b in zip(before, reversed(after), strict=True)]


class _Operation(NamedTuple):
    op: str
    args: list[int]
    data: Any
    """A column of constants or of variable indexes, with a row for each term of this shape."""


class _Group:
    """Terms of one shape, as a list of operations in the order that they can be done."""

    def __init__(self, shape: Node, rows: list[int], leaves: list[list[Any]]) -> None:
        self.rows = np.array(rows)
        self.operations: list[_Operation] = []
        self._columns = iter(zip(*leaves, strict=True))
        self._record(shape)

    def _record(self, node: Node) -> int:
        op, data = node.op, None
        if op == "var":
            data = np.array(next(self._columns))
        elif op == "const":
            data = np.array(next(self._columns))[:, None]
        args = [self._record(arg) for arg in node.args]
        if op == "**" and self.operations[args[1]].op == "const":
            exponents = set(self.operations[args[1]].data.ravel().tolist())
            if len(exponents) == 1 and (fast := _FAST_POWERS.get(exponents.pop())):
                op, args = fast, args[:1]
        self.operations.append(_Operation(op, args, data))
        return len(self.operations) - 1

    def forward(self, x: Array) -> list[Any]:
        values: list[Any] = []
        for op, args, data in self.operations:
            if data is None:
                values.append(_RULES[op][0](*[values[arg] for arg in args]))
            else:
                values.append(x[data] if op == "var" else data)
        return values

    def backward(self, values: list[Any]) -> tuple[list[Array], Array]:
        """The slope by each use of a variable, and the size of the largest part that was added."""
        slopes: dict[int, Any] = {len(values) - 1: np.ones_like(values[-1])}
        largest = abs(values[-1])
        for index in reversed(range(len(values))):
            op, args, _ = self.operations[index]
            if args:
                partials = _RULES[op][1](values[index], *[values[arg] for arg in args])
                for arg, partial in zip(args, partials, strict=True):
                    if op == "+":
                        largest = np.fmax(largest, abs(slopes[index] * values[arg]))
                    if self.operations[arg].op != "const":
                        slopes[arg] = slopes[index] * partial
        return [slopes[i] for i, step in enumerate(self.operations) if step.op == "var"], largest


def _terms(tree: Node, negated: bool = False) -> list[Node]:
    if tree.op == "+":
        return [term for arg in tree.args for term in _terms(arg, negated)]
    if tree.op == "neg":
        return _terms(tree.args[0], not negated)
    return [Node("neg", (tree,)) if negated else tree]


class System:
    """Folded trees over numbered unknowns. Each column of `x` is one point."""

    def __init__(self, equations: Sequence[Node], names: Sequence[str]) -> None:
        from scipy.sparse import csr_matrix

        self.shape = (len(equations), len(names))
        index = {name: position for position, name in enumerate(names)}
        shapes: dict[tuple[object, ...], tuple[Node, list[int], list[list[Any]]]] = {}
        constants, constant_sizes = [0.0] * len(equations), [0.0] * len(equations)
        for row, equation in enumerate(equations):
            for term in _terms(equation):
                nodes = list(walk(term))
                leaves = [
                    index[node.value] if node.op == "var" else float(store(node.value))
                    for node in nodes
                    if not node.args
                ]
                if len(leaves) == 1 and nodes[-1].op == "const":
                    constants[row] += leaves[0] * (-1 if term.op == "neg" else 1)
                    constant_sizes[row] += abs(leaves[0])
                    continue
                key = tuple([(node.op, len(node.args)) for node in nodes])
                _, rows, columns = shapes.setdefault(key, (term, [], []))
                rows.append(row)
                columns.append(leaves)
        self._constants, self._constant_sizes = np.array([constants, constant_sizes])[:, :, None]
        self._groups = [_Group(*parts) for parts in shapes.values()]
        owners = np.concatenate([group.rows for group in self._groups])
        self._sum_terms = csr_matrix(
            (np.ones(len(owners)), (owners, np.arange(len(owners)))), (len(equations), len(owners))
        )
        uses = [
            (g.rows, step.data) for g in self._groups for step in g.operations if step.op == "var"
        ]
        cells = np.concatenate([rows * len(names) + columns for rows, columns in uses])
        unique, cell_of = np.unique(cells, return_inverse=True)
        self.rows, self.columns = np.divmod(unique, len(names))
        self._sum_uses = csr_matrix((np.ones(len(cells)), (cell_of, np.arange(len(cells)))))
        self.sum_rows = csr_matrix(
            (np.ones(len(unique)), (self.rows, np.arange(len(unique)))),
            (len(equations), len(unique)),
        )
        self.cost = sum(len(group.rows) * len(group.operations) for group in self._groups)

    def residuals(self, x: Array) -> Array:
        terms = np.concatenate([group.forward(x)[-1] for group in self._groups])
        return np.asarray(self._sum_terms @ terms + self._constants)

    def linearise(self, x: Array) -> tuple[Array, Array, Array]:
        """The residuals, the Jacobian's entries at `rows` and `columns`, and the terms' sizes."""
        terms, slopes, sizes = [], [], []
        for group in self._groups:
            values = group.forward(x)
            by_use, largest = group.backward(values)
            terms.append(values[-1])
            slopes += by_use
            sizes.append(largest)
        return (
            self._sum_terms @ np.concatenate(terms) + self._constants,
            self._sum_uses @ np.concatenate(slopes),
            self._sum_terms @ np.concatenate(sizes) + self._constant_sizes,
        )
