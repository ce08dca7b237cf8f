"""Writes out a relation's `for`, its sums and its subscripts.

All the rows of a relation are worked on at once: a loop index is a column of numbers, and a leaf
such as `u[i - 1]` becomes a column of names. So 100,000 rows cost a few passes over lists.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, compress, repeat
from typing import Any, NamedTuple, TypeAlias

from ._arrays import Scope
from ._errors import GraphError
from ._evaluate import evaluate
from ._numbers import Undefined, is_exact, show
from ._shapes import EquationShape, Leaf, as_shape, number_as_leaves
from ._tree import Node, call, const, holds_op, is_fixed, var, walk

MAX_ROWS = 250_000
MAX_TERMS = 10_000_000
"""Names, numbers and operations, were every row of every relation written out in full."""
MAX_BUILT = 1_000_000
"""The same, but counting rows that differ only in their names and numbers once."""

_LARGEST_INDEX = 10**15
_MAX_SPLITS = 12
_EMPTY = {"sum": const(0), "prod": const(1)}
_JOINED_BY = {"sum": "+", "prod": "*"}
_ON_COLUMNS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": min,
    "max": max,
}

_Column: TypeAlias = Any
"""A list with a number for each row, or one number for them all."""


class Rows(NamedTuple):
    """Rows of one shape."""

    shape: EquationShape
    leaves: list[Leaf]
    indices: "Indices"
    diagonals: list[list[str]]
    """The columns of leaves such as `u[i]`, which name the unknown that a row is about."""

    def each(self) -> Iterator[tuple[str, ...]]:
        """The leaves of each row."""
        count = self.indices.rows
        columns = (repeat(leaf, count) if isinstance(leaf, str) else leaf for leaf in self.leaves)
        return zip(*columns, strict=True) if self.leaves else repeat((), count)


class Indices(NamedTuple):
    """The value of each loop index in each row."""

    rows: int
    columns: Mapping[str, _Column]

    def listed(self, column: _Column) -> list[Any]:
        return column if type(column) is list else [column] * self.rows

    def only(self, rows: Sequence[int]) -> "Indices":
        picked = {
            name: [column[row] for row in rows] if type(column) is list else column
            for name, column in self.columns.items()
        }
        return Indices(len(rows), picked)

    def ids(self, id: str) -> list[str]:
        """Such as `heat[3]`."""
        if len(self.columns) == 1:
            return [f"{id}[{index}]" for index in self.listed(*self.columns.values())]
        rows = zip(*(map(str, self.listed(c)) for c in self.columns.values()), strict=True)
        return [f"{id}[{row}]" for row in map(",".join, rows)] if self.columns else [id]

    def where(self, row: int) -> str:
        values = (f"{name} = {self.listed(c)[row]}" for name, c in self.columns.items())
        return f" where {', '.join(values)}" if self.columns else ""

    def value(self, node: Node) -> _Column:
        """Of a tree that holds only numbers and loop indices. Raises `GraphError`."""
        try:
            return self._value(node)
        except (Undefined, ZeroDivisionError) as error:
            raise GraphError(f"an index or its condition is undefined: {error}") from None

    def _value(self, node: Node) -> _Column:
        if node.op == "at":
            return self.columns[node.value]
        if not holds_op(node, "at"):
            return evaluate(node, {})
        op = node.value[0] if node.op == "compare" and len(node.args) == 2 else node.op
        if op == "neg":
            return self._value(call("*", const(-1), *node.args))
        if op not in _ON_COLUMNS:
            return self._row_by_row(node)
        result, *others = map(self._value, node.args)
        for other in others:
            if not all(type(each) is list or is_exact(each) for each in (result, other)):
                return self._row_by_row(node)
            if type(result) is list or type(other) is list:
                result = list(map(_ON_COLUMNS[op], self.listed(result), self.listed(other)))
            else:
                result = _ON_COLUMNS[op](result, other)
            if op == "*" and max(map(abs, self.listed(result)), default=0) > _LARGEST_INDEX:
                raise Undefined("it is too large")
        return result

    def _row_by_row(self, node: Node) -> _Column:
        used = list({part.value for part in walk(node) if part.op == "at"})
        rows = list(zip(*(self.listed(self.columns[name]) for name in used), strict=True))
        results = {row: evaluate(node, dict(zip(used, row, strict=True))) for row in set(rows)}
        if not all(map(is_exact, results.values())):
            raise Undefined("it must be worked out exactly, from whole numbers")
        return [results[row] for row in rows]

    def whole(self, node: Node, what: str) -> _Column:
        column = self.value(node)
        values = column if type(column) is list else [column]
        if set(map(type, values)) - {int}:
            for row, value in enumerate(values):
                if not is_exact(value) or value % 1:
                    problem = f"{what} is a whole number, not {show(value)}{self.where(row)}"
                    raise GraphError(problem, correction="Divide with // rather than /.")
            return [*map(int, column)] if type(column) is list else int(column)
        return column

    def ranges(self, loop: Node) -> list[range]:
        ends = [self.listed(self.whole(end, "an end or step of a range")) for end in loop.args]
        if 0 in ends[2] or any(abs(f(e, default=0)) > _LARGEST_INDEX for e in ends for f in _ENDS):
            raise GraphError("a range needs a step that is not 0, and ends below 1e15")
        return list(map(range, *ends))

    def within(self, loops: Sequence[Node], most: int, what: str) -> "Indices":
        """A row for each turn of these loops, in each of the rows so far."""
        indices = self
        for loop in loops:
            if loop.op == "where":
                kept = indices.listed(indices.value(loop.args[0]))
                indices = indices.only(list(compress(range(indices.rows), kept)))
                continue
            ranges = indices.ranges(loop)
            lengths = list(map(len, ranges))
            if sum(lengths) > most:
                raise _too_many(sum(lengths), most, what)
            columns = {
                name: list(chain.from_iterable(map(repeat, indices.listed(column), lengths)))
                for name, column in indices.columns.items()
            }
            indices = Indices(sum(lengths), {**columns, loop.value: [*chain.from_iterable(ranges)]})
        return indices


_ENDS = (min, max)
_ROWS, _TERMS = "rows of indexed relations", "terms, once its sums and rows are written out"
_BUILT = "terms in its sums"


def _too_many(count: int, most: int, what: str) -> GraphError:
    return GraphError(
        f"the graph would have at least {count:,} {what}, and the limit is {most:,}",
        correction="Shorten a range, or keep a running total in an array.",
    )


class _Uneven(Exception):
    """The rows differ in shape. Those with equal `keys` agree on the point at issue."""

    def __init__(self, keys: Sequence[object]) -> None:
        self.keys = keys


def write_out(tree: Node, loops: Sequence[Node], scope: Scope) -> list[Rows]:
    """A resolved tree's rows, by shape. Raises `GraphError`."""
    every = Indices(1, {}).within(loops, MAX_ROWS, _ROWS)
    counted = bool(loops) or holds_op(tree, "over", "undefined")
    if not every.rows:
        raise GraphError("its 'for' gives no rows")
    if counted:
        _spend(scope, every.rows, MAX_ROWS, _ROWS)
        terms = _count_terms(tree, every.rows, lambda: every, scope) // every.rows
        if terms > MAX_BUILT:
            raise _too_many(terms, MAX_BUILT, _BUILT)
    waiting = [(every, 0)]
    written = []
    for indices, splits in waiting:
        writer = _Writer(scope, indices, counted)
        try:
            shape = as_shape(writer.write(tree, indices), len(writer.leaves))
        except _Uneven as uneven:
            groups: dict[object, list[int]] = {}
            for row, key in enumerate(uneven.keys):
                # Rows that keep parting ways are quicker to write one by one.
                groups.setdefault(key if splits < _MAX_SPLITS else row, []).append(row)
            alone = indices.only([rows[0] for rows in groups.values() if len(rows) == 1])
            if (least := scope.spent.get(_BUILT, 0) + _fewest_terms(tree, alone)) > MAX_BUILT:
                raise _too_many(least, MAX_BUILT, _BUILT) from None
            waiting += [(indices.only(rows), splits + 1) for rows in groups.values()]
        else:
            written.append(Rows(shape, writer.leaves, indices, writer.diagonals))
    return written


def _spend(scope: Scope, count: int, most: int, what: str) -> None:
    scope.spent[what] = total = scope.spent.get(what, 0) + count
    if total > most:
        raise _too_many(total, most, what)


def _count_terms(tree: Node, rows: int, indices: Callable[[], Indices], scope: Scope) -> int:
    """Charges for a tree before its rows are even listed, so that a refusal is quick."""
    nodes = [tree]
    for node in nodes:
        nodes += node.args[1:2] if node.op == "over" else node.args
    total = len(nodes) * rows
    _spend(scope, total, MAX_TERMS, _TERMS)
    for node in (node for node in nodes if node.op == "over"):
        (body, loop, *rest), outer = node.args, indices()
        # Each further clause counts as a sum of its own, inside this one.
        inside = Node("over", (body, *rest)) if rest else body
        turns = outer.rows if loop.op == "where" else sum(map(len, outer.ranges(loop)))
        total += _count_terms(
            inside, turns, partial(outer.within, [loop], MAX_TERMS, _TERMS), scope
        )
    return total


def _fewest_terms(node: Node, indices: Indices) -> int:
    """What it takes at least to write these rows one by one."""
    if not indices.rows or node.op == "index":
        return indices.rows
    if node.op == "over":
        return _fewest_terms(node.args[0], indices.within(node.args[1:], MAX_TERMS, _TERMS))
    if node.op in ("if", "and", "or") and is_fixed(node.args[0]):
        return 2 * indices.rows
    return indices.rows + sum(_fewest_terms(arg, indices) for arg in node.args)


class _Writer:
    def __init__(self, scope: Scope, indices: Indices, counted: bool) -> None:
        self._scope, self._indices, self._counted = scope, indices, counted
        self._columns: dict[Node, Leaf] = {}
        self.leaves: list[Leaf] = []
        self.diagonals: list[list[str]] = []

    def _leaf(self, leaf: Leaf) -> Node:
        self.leaves.append(leaf)
        return var(len(self.leaves) - 1)

    def write(self, node: Node, indices: Indices) -> Node:
        """The tree whose variables are places in `leaves`."""
        if self._counted:
            _spend(self._scope, 1, MAX_BUILT, _BUILT)
        op, args = node.op, node.args
        if op == "var":
            return self._leaf(node.value)
        if op == "const":
            is_number = not isinstance(node.value, str | bool)
            return number_as_leaves(node.value, self._leaf) if is_number else node
        if op == "at":
            column = indices.columns[node.value]
            return self._leaf(list(map(str, column)) if type(column) is list else str(column))
        if op == "index":
            if indices is not self._indices:
                return self._leaf(self._element(node, indices))
            # A column that is written twice is one list, which spares later work on it.
            if node not in self._columns:
                self._columns[node] = self._element(node, indices)
            return self._leaf(self._columns[node])
        if op == "over":
            return self._over(node, indices)
        # A condition on the indices picks its branch here, so the other may be out of range.
        if op == "if" and is_fixed(args[0]):
            return self.write(args[1] if _truth(args[0], indices) else args[2], indices)
        if op in ("and", "or") and is_fixed(args[0]):
            rest = args[1] if len(args) == 2 else call(op, *args[1:])
            return self.write(
                args[0] if _truth(args[0], indices) == (op == "or") else rest, indices
            )
        return Node(op, tuple([self.write(arg, indices) for arg in args]), node.value)

    def _element(self, node: Node, indices: Indices) -> Leaf:
        scope, array = self._scope, node.value
        place: _Column = 0
        for subscript, extent in zip(node.args, scope.shapes[array], strict=True):
            column = indices.whole(subscript, f"an index of {array}")
            values = column if type(column) is list else [column]
            # `u[-1]` is the last, but `u[i - 1]` must not wrap round unnoticed.
            least = 0 if holds_op(subscript, "at") else -extent
            if min(values) < least or max(values) >= extent:
                row = next(row for row, value in enumerate(values) if not least <= value < extent)
                raise GraphError(
                    f"an index of {array} is {show(values[row])}{indices.where(row)}, "
                    f"but {scope.extent_of(array)}"
                )
            if type(place) is list or (type(column) is list and place):
                pairs = zip(indices.listed(place), indices.listed(column), strict=True)
                place = [before * extent + index % extent for before, index in pairs]
            else:
                place = column if type(column) is list else place * extent + column % extent
        names = scope.elements[array]
        if type(place) is not list:
            return names[place]
        column = list(map(names.__getitem__, place))
        if all(subscript.op in ("at", "const") for subscript in node.args):
            self.diagonals.append(column)
        return column

    def _over(self, node: Node, indices: Indices) -> Node:
        body, *loops = node.args
        terms = [self.write(body, turn) for turn in _turns(loops, indices)]
        if not terms and node.value not in _EMPTY:
            raise GraphError(f"{node.value} is taken of no values{indices.where(0)}")
        terms = terms or [self.write(_EMPTY[node.value], indices)]
        return (
            terms[0] if len(terms) == 1 else call(_JOINED_BY.get(node.value) or node.value, *terms)
        )


def _truth(condition: Node, indices: Indices) -> bool:
    truths = list(map(bool, indices.listed(indices.value(condition))))
    if any(truths) != all(truths):
        raise _Uneven(truths)
    return truths[0]


def _turns(loops: Sequence[Node], indices: Indices) -> Iterator[Indices]:
    """The indices for each term of a sum in turn."""
    own = [loop.value for loop in loops if loop.op == "for"]
    # Loops that are the same in every row are run through once.
    varies = any(n.op == "at" and n.value not in own for loop in loops for n in walk(loop))
    outer = indices if varies else Indices(1, {})
    numbered = Indices(outer.rows, {**outer.columns, "#row": list(range(outer.rows))})
    inner = numbered.within(loops, MAX_TERMS, _TERMS)
    counts = Counter[int](inner.columns["#row"])
    if len(set(lengths := [counts[row] for row in range(outer.rows)])) > 1:
        raise _Uneven(lengths)
    for term in range(lengths[0]):
        columns = {name: inner.columns[name][term :: lengths[0]] for name in own}
        short = {n: c[0] if c.count(c[0]) == len(c) else c for n, c in columns.items()}
        yield Indices(indices.rows, {**indices.columns, **short})
