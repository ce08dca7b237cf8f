"""A block, compiled: its equations as a sparse matrix of coefficients times a vector of terms.

A term is what is left of a summand without its known factors, such as `x*y` or `exp(u)`. Terms of
one shape are evaluated as one array expression, so 100,000 alike cost a few array operations. A
`Program` holds all that does not depend on the inputs; a `System` is a program with their values.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._evaluate import evaluate, has_conditions
from .._numbers import Real, is_exact
from .._operators import CONSTANTS, OPERATORS, derivative
from .._residual import holds
from .._shapes import filled, is_number
from .._tree import ONE, Node, call, const, size, unflatten, walk
from .enclosures import EPSILON, TINY, Bounds, Enclosures, has_unknowns, outward
from .intervals import of_number
from .messages import Block, Question
from .problem import Problem, is_wide_extreme

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

MAX_DENSE = 100
"""The most unknowns for a search through boxes, which works with dense matrices."""
_LITERAL_POWER = 16
_UNKNOWN, _KNOWN = -1, -2
# Terms and coefficients are held below this, so that no product or sum of them can overflow.
_HUGE = 1e140
_X = Node("var", (), 0)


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


def _with_leaves(node: Node, leaves: list[Node]) -> Node:
    if node.op == "var":
        return leaves[node.value]  # type: ignore[no-any-return]
    return Node(node.op, tuple([_with_leaves(arg, leaves) for arg in node.args]))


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
            self.families.append((unflatten(family.tree)[0], rows, leaves.astype(np.intp)))
        self.shape = sum(len(rows) for _, rows, _ in self.families), len(self.names)
        self.kept: dict[object, Any] = {}
        """What a method has worked out from the pattern alone, for its next run."""

    @functools.cached_property
    def has_conditions(self) -> bool:
        """A `max` or `min` of many values counts, since it too is solved branch by branch."""
        trees = [tree for tree, _, _ in self.families]
        return any(has_conditions(t) or any(map(is_wide_extreme, walk(t))) for t in trees)

    @property
    def has_branches(self) -> bool:
        nodes = (node for tree, _, _ in self.families for node in walk(tree))
        return self.has_conditions or any(node.op == "sign" for node in nodes)

    @functools.cached_property
    def is_linear(self) -> bool:
        def degree(node: Node, moving: list[bool]) -> int:
            if node.op == "var":
                return moving[node.value]  # type: ignore[no-any-return]
            degrees = [degree(arg, moving) for arg in node.args]
            if node.op in ("+", "neg"):
                return max(degrees)
            return sum(degrees) if node.op == "*" else 2 * any(degrees)

        return all(
            degree(tree, [bool(slot.min() < len(self.names)) for slot in leaves]) <= 1
            for tree, _, leaves in self.families
        )

    def compile(self) -> None:
        """Does nothing the second time. Exact methods need only the trees."""
        if hasattr(self, "terms"):
            return
        coefficients: dict[Node, _Summands] = {}
        terms: dict[Node, _Summands] = {_X: _Summands()}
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
                    else Node("var", (), first.setdefault(columns[slot].tobytes(), slot))
                    for slot, kind in enumerate(kinds[:, chosen[0]].tolist())
                ]
                yield _with_leaves(tree, nodes), rows[chosen], columns

    def _gather_terms(self, table: dict[Node, _Summands], entries: int) -> None:
        """In a small block, a term that several equations hold is one term, so it can cancel."""
        self.terms: list[Terms] = []
        term_of, start = np.empty(entries, np.intp), 0
        for tree, each in table.items():
            if tree is _X:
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


def _in_floats(node: Node, known: dict[Node, Any]) -> Any:
    if (value := known.get(node)) is not None:
        return value
    args = [_in_floats(arg, known) for arg in node.args]
    if node.op == "const":
        value = np.float64(node.value)
    elif (operator := OPERATORS[node.op]).form == "rounding":
        scale = 10.0 ** args[1] if args[1:] else 1.0
        value = np.sign(args[0]) * np.floor(abs(args[0]) * scale + 0.5) / scale
    elif node.op == "**" and node.args[1].value in (2, 3, 4) and node.args[1].op == "const":
        value = functools.reduce(np.multiply, args[:1] * node.args[1].value)
    elif not args:
        value = np.float64(operator.exact())
    else:
        function = operator.on_arrays
        value = function(*args) if function.nin == 1 else functools.reduce(function, args)
    known[node] = value
    return value


class System:
    """Each column of an `x`, a `low` or a `high` is one point or box."""

    def __init__(self, program: Program, inputs: Mapping[str, Real]) -> None:
        program.compile()
        self.program, self.shape, self._inputs = program, program.shape, inputs
        self.rows, self.columns, self.sum_rows = program.rows, program.columns, program.sum_rows
        self._numbers = program.numbers.copy()
        for place, name in program.inputs:
            value = inputs[name] if name in inputs else evaluate(call(name), {})
            low, high = of_number(value)
            bounds = (low, high) if is_exact(value) else outward(low, high, 4 * EPSILON)
            self._numbers[:, place] = float(value), *bounds
        self.is_reliable = True
        """Whether the known parts are defined and accurate enough for proofs to rest on."""
        self._floats, self._bounds = zip(
            *(self._known_parts([t.tree, *t.slopes], t.knowns) for t in program.terms), strict=True
        )
        ends = np.empty((2, len(program.order), 1))
        for tree, knowns, entries in program.coefficients:
            ends[0, entries], ends[1, entries] = self._known_parts([tree], knowns)[1][tree]
        lows, highs = ends[:, program.order, 0]
        self.coefficients = values = lows / 2 + highs / 2
        doubt = float(np.where(lows == highs, 0, (highs - lows) / abs(values)).max())
        self.is_reliable &= doubt < 1e-10 and abs(values).max() < _HUGE
        self.slack = doubt + (program.longest_sum + 4) * EPSILON
        """Bounds the relative error of a summand: its coefficient's, and that of adding it up."""
        self._by_term = program.entry_terms, program.row_starts, program.term_count
        self._by_use = program.cell_uses, program.cell_starts, len(program.use_columns)
        self.matrix, self.sizes = (_matrix(each, *self._by_term) for each in (values, abs(values)))
        self.slope_matrix = _matrix(values[program.cell_entries], *self._by_use)

    @classmethod
    def of(cls, question: Question) -> "System":
        return cls(Program(question.block), question.values())

    def _known_parts(
        self, trees: list[Node], knowns: Indexes
    ) -> tuple[dict[Node, Any], dict[Node, Bounds]]:
        floats, bounds = {}, {}
        for slot, places in enumerate(knowns):
            # Most often the leaf is the same in every equation.
            same = (places == places[0]).all()
            value, low, high = self._numbers[:, places[:1] if same else places, None]
            floats[Node("known", (), slot)], bounds[Node("known", (), slot)] = value, (low, high)
        enclosures = Enclosures(bounds)
        for index, tree in enumerate(trees):
            for node in walk(tree):
                if node not in floats and not has_unknowns(node):
                    enclosures.of_constant(node)
                    _in_floats(node, floats)
            if not index and np.any(enclosures.rough):
                self.is_reliable = False
        return floats, bounds

    def _evaluate(self, x: Array, slopes: Array | None = None) -> Array:
        values, use = np.empty((self.program.term_count, x.shape[1])), 0
        for terms, constants in zip(self.program.terms, self._floats, strict=True):
            known = constants.copy()
            for slot, places in enumerate(terms.unknowns):
                known[Node("var", (), slot)] = x if terms.tree is _X else x[places]
            values[terms.span] = _in_floats(terms.tree, known)
            if slopes is not None:
                for slope in terms.slopes:
                    slopes[use : (use := use + terms.unknowns.shape[1])] = _in_floats(slope, known)
        return values

    def residuals(self, x: Array) -> Array:
        return np.asarray(self.matrix @ self._evaluate(x))

    def linearise(self, x: Array) -> tuple[Array, Array, Array]:
        """The residuals, the Jacobian's cells at `rows` and `columns`, and the summands' sizes."""
        slopes = np.empty((len(self.program.use_columns), x.shape[1]))
        values = self._evaluate(x, slopes)
        return self.matrix @ values, self.slope_matrix @ slopes, self.sizes @ abs(values)

    def enclosures(self, low: Array, high: Array) -> list[Enclosures]:
        """For each shape of term, bounds on its leaves."""
        return [
            Enclosures(
                constants
                | {Node("var", (), i): (low[at], high[at]) for i, at in enumerate(terms.unknowns)}
            )
            for terms, constants in zip(self.program.terms, self._bounds, strict=True)
        ]

    def term_bounds(self, enclosures: list[Enclosures], boxes: int) -> Array:
        """The lower bounds of all the terms, and below them the upper ones."""
        bounds = np.empty((2, self.program.term_count, boxes))
        for terms, each in zip(self.program.terms, enclosures, strict=True):
            bounds[0, terms.span], bounds[1, terms.span] = each.of(terms.tree)
        return bounds

    def widened(self, bounds: Array) -> Array:
        """Bounds from which sums with the coefficients need no further rounding."""
        low, high = np.minimum(bounds[0], _HUGE), np.maximum(bounds[1], -_HUGE)
        return np.concatenate([low - abs(low) * self.slack, high + abs(high) * self.slack])

    def _sums(self, values: Array, pattern: tuple[Indexes, Indexes, int], bounds: Array) -> Bounds:
        places, starts, count = pattern
        wide, negative = self.widened(bounds), values < 0
        low, high = (
            np.add.reduceat(values[:, None] * wide[places + count * side], starts[:-1])
            for side in (negative, ~negative)
        )
        return np.fmax(low - TINY, -np.inf), np.fmin(high + TINY, np.inf)

    def bounds(self, low: Array, high: Array) -> tuple[Array, Array, Mask]:
        """Bounds on the residuals, and whether they are defined and continuous on all the box."""
        enclosures = self.enclosures(low, high)
        terms = self.term_bounds(enclosures, low.shape[1])
        return *self._sums(self.coefficients, self._by_term, terms), _smooth(enclosures, low)

    def slope_bounds(self, low: Array, high: Array) -> tuple[Array, Array, Mask]:
        """The same for the Jacobian's cells."""
        enclosures = self.enclosures(low, high)
        self.term_bounds(enclosures, low.shape[1])
        smooth = _smooth(enclosures, low)
        slopes, use = np.empty((2, len(self.program.use_columns), low.shape[1])), 0
        for terms, each in zip(self.program.terms, enclosures, strict=True):
            for slope in terms.slopes:
                span = slice(use, use := use + terms.unknowns.shape[1])
                slopes[0, span], slopes[1, span] = each.of(slope)
        values = self.coefficients[self.program.cell_entries]
        return *self._sums(values, self._by_use, slopes), smooth

    def satisfied_by(self, x: Array, tolerance: float) -> bool:
        """The answer of `holds` for every equation. It is asked only where bounds leave doubt."""
        doubtful = np.arange(self.shape[0])
        if self.is_reliable:
            column = x[:, None]
            low, high, smooth = self.bounds(column, column)
            # `holds` goes by the largest term, which is no less than this share of their sum.
            least = (self.sizes @ abs(self._evaluate(column))) / self.program.largest_tree**2
            fits = (np.maximum(-low, high) <= tolerance * least) & (least < np.inf) & smooth
            doubtful = np.flatnonzero(~fits)
        if not len(doubtful):
            return True
        values = self.values_at(x)
        if 8 * len(doubtful) < self.shape[0] and self.shape[0] > 64:
            trees = [tree for _, tree in trees_of(self.program, self._inputs, doubtful)]
        else:
            trees = [self.problem.equations[row] for row in doubtful.tolist()]
        return all(holds(tree, values, tolerance) for tree in trees)

    def values_at(self, x: Array) -> dict[str, Real]:
        return {**self._inputs, **dict(zip(self.program.names, x.tolist(), strict=True))}

    @functools.cached_property
    def constants(self) -> Array:
        """The sizes of the known numbers, zero aside."""
        return np.setdiff1d(abs(self._numbers[0]), [0.0])

    def admits(self, x: Array) -> bool:
        """Whether each value is in its domain just as it is."""
        program, (low, high) = self.program, self.program.box
        plain = np.array([not (d.integer or d.choices) for d in program.domains])[program.domain_of]
        inside = (x > low + abs(x) * 1e-15) & (x < high - abs(x) * 1e-15) & (x != 0) & plain
        edges = np.flatnonzero(~inside).tolist()
        return all(float(x[i]) in program.domains[program.domain_of[i]] for i in edges)

    @functools.cached_property
    def problem(self) -> Problem:
        return problem_of(self.program, self._inputs)


def _matrix(values: Array, places: Indexes, starts: Indexes, width: int) -> csr_array:
    """Entries in one cell are left apart, so that their rounding is that of any other sum."""
    return csr_array((values, places, starts), (len(starts) - 1, width))


def _smooth(enclosures: list[Enclosures], low: Array) -> Mask:
    return ~anywhere([each.rough for each in enclosures], low.shape[1])


def anywhere(flags: list[Any], boxes: int) -> Mask:
    """For each box, whether any term has a flag."""
    result = np.zeros(boxes, bool)
    for flag in flags:
        result |= flag.any(axis=0) if np.ndim(flag) == 2 else flag
    return result


def trees_of(
    program: Program, inputs: Mapping[str, Real], wanted: Indexes | None = None
) -> Iterator[tuple[int, Node]]:
    """The equations as they were written, each with its row."""
    taken = {*inputs, *program.names}
    special = {name: call(name) for name in CONSTANTS - taken}
    special |= {name: const(value) for name, value in inputs.items() if name[0] == "@"}
    for tree, rows, leaves in program.families:
        chosen = slice(None) if wanted is None else np.isin(rows, wanted)
        for row, places in zip(rows[chosen].tolist(), leaves.T[chosen].tolist(), strict=True):
            yield row, filled(tree, [program.leaves[place] for place in places], special)


def problem_of(program: Program, inputs: Mapping[str, Real]) -> Problem:
    trees = dict(trees_of(program, inputs))
    domains = [program.domains[place] for place in program.domain_of.tolist()]
    unknowns = dict(zip(program.names, domains, strict=True))
    equations = tuple(trees[row] for row in range(len(trees)))
    return Problem(equations, unknowns, dict(inputs), program.tolerance)
