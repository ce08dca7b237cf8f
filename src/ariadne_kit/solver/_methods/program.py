"""A block, compiled: its equations as a sparse matrix of coefficients times a vector of terms.

A term is what is left of a summand without its known factors, such as `x*y` or `exp(u)`. Terms of
one shape are evaluated as one array expression, so 100,000 alike cost a few array operations. A
`Program` holds all that does not depend on the inputs, so a worker keeps it from solve to solve.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._evaluate import has_conditions
from .._numbers import Real
from .._operators import CONSTANTS, derivative
from .._shapes import filled, is_number
from .._tree import LOGIC, ONE, Node, call, const, size, substitute, var, walk
from .enclosures import EPSILON, has_unknowns
from .intervals import of_number
from .messages import Block
from .problem import Problem, is_wide_extreme

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

MAX_DENSE = 100
"""The most unknowns for a search through boxes, which works with dense matrices."""
_LITERAL_POWER = 16
_UNKNOWN, _KNOWN = -1, -2
LONE_UNKNOWN = var(0)
"""The shape of the first terms, which are the unknowns themselves."""


class Terms(NamedTuple):
    """Terms of one shape. Leaf `i` of term `t` is `unknowns[i, t]` or `knowns[i, t]`."""

    tree: Node
    unknowns: Indexes
    knowns: Indexes
    slopes: list[Node]
    span: slice
    """Their places among all the terms."""


class _Summands:
    """Summands that share a tree, each with its leaves and its place in the matrix."""

    def __init__(self) -> None:
        self.unknowns: list[Indexes] = []
        self.knowns: list[Indexes] = []
        self.entries: list[Indexes] = []


def _summands(node: Node, factors: tuple[Node, ...] = ()) -> Iterator[tuple[Node, Node]]:
    """Each coefficient with its term."""
    moving = [arg for arg in node.args if has_unknowns(arg)]
    if node.op == "+" and moving:
        for arg in node.args:
            yield from _summands(arg, factors)
    elif node.op == "neg":
        yield from _summands(node.args[0], (*factors, const(-1)))
    elif node.op == "*" and moving:
        factors += tuple(arg for arg in node.args if not has_unknowns(arg))
        if len(moving) == 1:
            yield from _summands(moving[0], factors)
        else:
            yield _product(factors), call("*", *moving)
    else:
        yield (_product(factors), node) if has_unknowns(node) else (_product((*factors, node)), ONE)


def _product(factors: tuple[Node, ...]) -> Node:
    rest = [factor for factor in factors if factor != const(-1)]
    product = call("*", *rest) if len(rest) > 1 else rest[0] if rest else ONE
    return call("neg", product) if (len(factors) - len(rest)) % 2 else product


def _renumbered(node: Node, slots: dict[str, dict[int, int]]) -> Node:
    if node.op in slots:
        return Node(node.op, (), slots[node.op].setdefault(node.value, len(slots[node.op])))
    return Node(node.op, tuple([_renumbered(arg, slots) for arg in node.args]), node.value)


@functools.lru_cache(1_024)
def _parts(tree: Node) -> list[tuple[tuple[Node, list[int], list[int]], ...]]:
    """For each summand, its coefficient and its term: a tree, and the slots of its leaves."""

    def standard(part: Node) -> tuple[Node, list[int], list[int]]:
        slots: dict[str, dict[int, int]] = {"var": {}, "known": {}}
        return _renumbered(part, slots), list(slots["var"]), list(slots["known"])

    return [tuple(map(standard, pair)) for pair in _summands(tree)]


def _starts(sorted_rows: Indexes, count: int) -> Indexes:
    return np.concatenate([[0], np.bincount(sorted_rows, minlength=count).cumsum()])


class Program:
    """A block as its trees. What `compile` adds is there only once a `System` has been made."""

    def __init__(self, data: bytes) -> None:
        block = msgspec.msgpack.decode(data, type=Block)
        self.leaves, self.tolerance = block.leaves, block.tolerance
        self.domains = [allowed.domain() for allowed in block.domains]
        self.domain_of = np.frombuffer(block.domain_of, np.intc)
        self.names = block.leaves[: len(self.domain_of)]
        self.families = []
        self.is_indexed = any(family.by_column for family in block.families)
        for family in block.families:
            rows = np.frombuffer(family.rows, np.intc).astype(np.intp)
            leaves = np.frombuffer(family.leaves, np.intc)
            leaves = leaves.reshape((-1, len(rows)), order="C" if family.by_column else "F")
            self.families.append((family.tree, rows, leaves.astype(np.intp, "C")))
        self.shape = sum(len(rows) for _, rows, _ in self.families), len(self.names)
        self.terms: list[Terms] = []
        self.kept: dict[object, Any] = {}
        """What a method has worked out from the pattern alone, for its next run."""

    @functools.cached_property
    def _ops(self) -> set[str]:
        return {node.op for tree, _, _ in self.families for node in walk(tree)}

    @functools.cached_property
    def has_conditions(self) -> bool:
        """A `max` or `min` of many values counts, since it too is solved branch by branch."""
        if self._ops.isdisjoint({*LOGIC, "max", "min"}):
            return False
        trees = [tree for tree, _, _ in self.families]
        return any(has_conditions(t) or any(map(is_wide_extreme, walk(t))) for t in trees)

    @property
    def has_branches(self) -> bool:
        return self.has_conditions or "sign" in self._ops

    @functools.cached_property
    def is_linear(self) -> bool:
        def degree(node: Node, moving: list[bool]) -> int:
            if node.op == "var":
                return moving[node.value]
            degrees = [degree(arg, moving) for arg in node.args]
            if node.op in ("+", "neg"):
                return max(degrees)
            return sum(degrees) if node.op == "*" else 2 * any(degrees)

        return all(
            degree(tree, (leaves.min(axis=1) < len(self.names)).tolist()) <= 1
            for tree, _, leaves in self.families
        )

    def compile(self) -> None:
        """Does nothing the second time. Exact methods need only the trees."""
        if self.terms:
            return
        coefficients: dict[Node, _Summands] = {}
        terms: dict[Node, _Summands] = {LONE_UNKNOWN: _Summands()}
        owners, count = [], 0
        for tree, rows, leaves in self._uniform_families():
            for pair in _parts(tree):
                entries = np.arange(count, count + len(rows))
                for table, (part, unknowns, knowns) in zip(
                    (coefficients, terms), pair, strict=True
                ):
                    summands = table.get(part) or table.setdefault(part, _Summands())
                    summands.unknowns.append(leaves[unknowns])
                    summands.knowns.append(leaves[knowns] - len(self.names))
                    summands.entries.append(entries)
                owners.append(rows)
                count += len(rows)
        self.order = np.argsort(np.concatenate(owners), kind="stable")
        self.entry_rows = np.concatenate(owners)[self.order]
        self.row_starts = _starts(self.entry_rows, self.shape[0])
        self.coefficients = [
            (tree, np.hstack(each.knowns), np.concatenate(each.entries))
            for tree, each in coefficients.items()
        ]
        self._gather_terms(terms, count)
        self._find_pattern()
        numbers = [
            self._number(leaf) if is_number(leaf) else (0.0, 0.0, 0.0)
            for leaf in self.leaves[len(self.names) :]
        ]
        self.numbers = np.array(numbers).reshape(-1, 3).T
        self.inputs = [
            (place, leaf)
            for place, leaf in enumerate(self.leaves[len(self.names) :])
            if not is_number(leaf)
        ]
        self.largest_tree = max(size(tree) for tree, _, _ in self.families)

    @staticmethod
    def _number(text: str) -> tuple[float, float, float]:
        value = float(text)
        exact = len(text) < 16 and text.removesuffix(".0").lstrip("-").isdigit()
        error = 0 if exact or not value else abs(value) * EPSILON + 5e-324
        return value, value - error, value + error

    def _uniform_families(self) -> Iterator[tuple[Node, Indexes, Indexes]]:
        """Families split so that each slot is always unknown, always known, or one exponent."""
        unknowns = len(self.names)
        for tree, rows, leaves in self.families:
            kinds = np.where(leaves < unknowns, np.int8(_UNKNOWN), np.int8(_KNOWN))
            for node in walk(tree):
                if node.op == "**" and node.args[1].op == "var":
                    column = leaves[slot := node.args[1].value]
                    for leaf in np.unique(column[column >= unknowns]).tolist():
                        if self.leaves[leaf].isdigit() and int(self.leaves[leaf]) <= _LITERAL_POWER:
                            kinds[slot, column == leaf] = int(self.leaves[leaf])
            waiting = np.arange(len(rows))
            while len(waiting):
                alike = (kinds == kinds[:, waiting[:1]]).all(axis=0)[waiting]
                chosen, waiting = waiting[alike], waiting[~alike]
                columns = leaves if len(chosen) == len(rows) else leaves[:, chosen]
                first: dict[bytes, int] = {}
                nodes = [
                    const(kind)
                    if kind >= 0
                    else Node("known", (), slot)
                    if kind == _KNOWN
                    else var(first.setdefault(columns[slot].tobytes(), slot))
                    for slot, kind in enumerate(kinds[:, chosen[0]].tolist())
                ]
                yield substitute(tree, nodes.__getitem__), rows[chosen], columns

    def _gather_terms(self, table: dict[Node, _Summands], entries: int) -> None:
        """In a small block, a term that several equations hold is one term, so it can cancel."""
        term_of, start = np.empty(entries, np.intp), 0
        for tree, each in table.items():
            if tree is LONE_UNKNOWN:
                leaves, count = np.arange(len(self.names))[None], 1
                places = np.hstack([np.empty((1, 0), np.intp), *each.unknowns])[0]
            else:
                count = len(each.unknowns[0])
                leaves = np.vstack([np.hstack(each.unknowns), np.hstack(each.knowns)])
                places = np.arange(leaves.shape[1])
                if not len(leaves):
                    leaves, places = leaves[:, :1], places * 0
                elif len(self.names) <= MAX_DENSE:
                    seen: dict[tuple[int, ...], int] = {}
                    columns = map(tuple, leaves.T.tolist())
                    places = np.array([seen.setdefault(column, len(seen)) for column in columns])
                    leaves = np.array(list(seen)).T
            if each.entries:
                term_of[np.concatenate(each.entries)] = start + places
            span = slice(start, start + leaves.shape[1])
            slopes = [derivative(tree, slot) for slot in range(count)]
            self.terms.append(Terms(tree, leaves[:count], leaves[count:], slopes, span))
            start = span.stop
        self.term_count = start
        self.entry_terms = term_of[self.order]
        self.cost = entries + sum(size(t.tree) * (t.span.stop - t.span.start) for t in self.terms)

    def _find_pattern(self) -> None:
        """The Jacobian's cells, and which entry times which slope adds to each.

        A use is one unknown in one term; there is a slope for each.
        """
        entries, uses, start = [], [], 0
        for terms in self.terms:
            span = terms.span
            own = np.flatnonzero((self.entry_terms >= span.start) & (self.entry_terms < span.stop))
            for _ in terms.slopes:
                entries.append(own)
                uses.append(self.entry_terms[own] + (start - span.start))
                start += span.stop - span.start
        self.use_columns = np.concatenate([terms.unknowns.ravel() for terms in self.terms])
        entry, use = np.concatenate(entries), np.concatenate(uses)
        cells = self.entry_rows[entry] * self.shape[1] + self.use_columns[use]
        order = np.argsort(cells, kind="stable")
        cells, self.cell_entries, self.cell_uses = cells[order], entry[order], use[order]
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        self.cell_starts = np.append(firsts, len(cells))
        self.rows, self.columns = np.divmod(cells[firsts], self.shape[1])
        self.first_cells = _starts(self.rows, self.shape[0])
        count = len(firsts)
        self.sum_rows = csr_array(
            (np.ones(count), np.arange(count), self.first_cells), (self.shape[0], count)
        )
        self.longest_sum = int(max(np.diff(self.row_starts).max(), np.diff(self.cell_starts).max()))

    @functools.cached_property
    def box(self) -> tuple[Array, Array]:
        """The bounds of the unknowns, rounded outwards."""
        bounds = [
            (
                -np.inf if domain.low is None else of_number(domain.low)[0],
                np.inf if domain.high is None else of_number(domain.high)[1],
            )
            for domain in self.domains
        ]
        low, high = np.array(bounds)[self.domain_of].T
        return low.copy(), high.copy()

    @functools.cached_property
    def start(self) -> Array:
        """The guesses; for want of one, the middle of the bounds."""
        low, high = self.box
        guesses = np.array([np.nan if d.guess is None else d.guess for d in self.domains])
        middle = np.where(np.isfinite(high - low), (low + high) / 2, np.clip(0, low + 1, high - 1))
        guesses = guesses[self.domain_of]
        return np.asarray(np.clip(np.where(np.isnan(guesses), middle, guesses), low, high))

    def trees(
        self, inputs: Mapping[str, Real], wanted: Indexes | None = None
    ) -> Iterator[tuple[int, Node]]:
        """The equations as they were written, each with its row."""
        taken = {*inputs, *self.names}
        special = {name: call(name) for name in CONSTANTS - taken}
        special |= {name: const(value) for name, value in inputs.items() if name[0] == "@"}
        for tree, rows, leaves in self.families:
            chosen = slice(None) if wanted is None else np.isin(rows, wanted)
            for row, places in zip(rows[chosen].tolist(), leaves.T[chosen].tolist(), strict=True):
                yield row, filled(tree, [self.leaves[place] for place in places], special)

    def problem(self, inputs: Mapping[str, Real]) -> Problem:
        trees = dict(self.trees(inputs))
        domains = [self.domains[place] for place in self.domain_of.tolist()]
        unknowns = dict(zip(self.names, domains, strict=True))
        equations = tuple(trees[row] for row in range(len(trees)))
        return Problem(equations, unknowns, dict(inputs), self.tolerance)
