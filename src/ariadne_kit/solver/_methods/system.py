"""A `Program` with values for its inputs: residuals and slopes, at points and over boxes."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._evaluate import evaluate
from .._numbers import Real, is_exact
from .._operators import OPERATORS
from .._residual import holds
from .._tree import Node, call, var, walk
from .enclosures import EPSILON, TINY, Bounds, Enclosures, has_unknowns, outward
from .intervals import of_number
from .messages import Question
from .problem import Problem
from .program import LONE_UNKNOWN, Array, Indexes, Mask, Program

# Terms and coefficients are held below this, so that no product or sum of them can overflow.
_HUGE = 1e140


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
        self._last: tuple[Array, Array] | None = None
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
                known[var(slot)] = x if terms.tree is LONE_UNKNOWN else x[places]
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
                constants | {var(i): (low[at], high[at]) for i, at in enumerate(terms.unknowns)}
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

    def most_residuals(self, x: Array) -> Array:
        """How far off each equation can be at one point; infinity if one may be undefined there.

        The certificate and the final check ask about the same point, so the last answer is kept.
        """
        if self._last is None or (self._last[0] != x).any():
            low, high, smooth = self.bounds(x[:, None], x[:, None])
            self._last = x.copy(), np.where(smooth, np.maximum(-low, high)[:, 0], np.inf)
        return self._last[1]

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
            # `holds` goes by the largest term, which is no less than this share of their sum.
            least = (
                self.sizes @ abs(self._evaluate(x[:, None]))[:, 0] / self.program.largest_tree**2
            )
            fits = (self.most_residuals(x) <= tolerance * least) & (least < np.inf)
            doubtful = np.flatnonzero(~fits)
        if not len(doubtful):
            return True
        values = self.values_at(x)
        if 8 * len(doubtful) < self.shape[0] and self.shape[0] > 64:
            trees = [tree for _, tree in self.program.trees(self._inputs, doubtful)]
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
        return self.program.problem(self._inputs)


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
