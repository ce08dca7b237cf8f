"""Shrinks boxes by a linear model of the equations whose error is bounded: affine arithmetic.

On a box, write each unknown as its middle plus its radius times a number in [-1, 1]. Each term is
then linear in those numbers but for a remainder, which falls with the square of the box's size. Any
combination of the equations bounds the unknowns in turn, and a remainder that two equations share
can cancel in it. The combinations are chosen in plain floats: a poor choice only shrinks less.
"""

import functools
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._operators import OPERATORS, derivative
from .._tree import Node, var, walk
from .enclosures import (
    EPSILON,
    TINY,
    Bounds,
    Enclosures,
    add,
    has_unknowns,
    meet,
    multiply,
    negate,
    outward,
)
from .program import Array, Mask
from .system import System

_ROUNDING = 8 * EPSILON
_USELESS = 1e100
# Up to this many boxes, a second choice of combinations costs next to nothing.
_FEW_BOXES = 96


class _Affine(NamedTuple):
    """`centre` plus each slope times a number in [-1, 1], give or take `error`."""

    centre: Any
    slopes: dict[int, Any]
    error: Any

    @property
    def radius(self) -> Any:
        return sum(map(abs, self.slopes.values()), self.error)


def centred(x: Bounds) -> tuple[Any, Any]:
    """A middle and a radius that cover the range."""
    middle = x[0] / 2 + x[1] / 2
    return middle, np.maximum(x[1] - middle, middle - x[0]) * (1 + 2 * EPSILON)


def _flat(x: Bounds) -> _Affine:
    middle, radius = centred(x)
    return _Affine(middle, {}, radius)


def _rounded(centre: Any, slopes: dict[int, Any], error: Any, size: Any) -> _Affine:
    """`size` bounds the absolute values that were added up."""
    return _Affine(centre, slopes, error + (size + error) * (_ROUNDING * (1 + len(slopes))) + TINY)


def _plus(a: _Affine, b: _Affine) -> _Affine:
    slopes = a.slopes | {k: v + a.slopes[k] if k in a.slopes else v for k, v in b.slopes.items()}
    size = abs(a.centre) + abs(b.centre) + a.radius + b.radius
    return _rounded(a.centre + b.centre, slopes, a.error + b.error, size)


def _times(a: _Affine, b: _Affine) -> _Affine:
    slopes = {k: v * b.centre for k, v in a.slopes.items()}
    for k, v in b.slopes.items():
        slopes[k] = slopes[k] + v * a.centre if k in slopes else v * a.centre
    size_a, size_b, radius_a, radius_b = abs(a.centre), abs(b.centre), a.radius, b.radius
    error = size_a * b.error + size_b * a.error + radius_a * radius_b
    return _rounded(a.centre * b.centre, slopes, error, (size_a + radius_a) * (size_b + radius_b))


def _square(a: _Affine) -> _Affine:
    size, radius = abs(a.centre), a.radius
    slopes, half = {k: 2 * a.centre * v for k, v in a.slopes.items()}, radius * radius / 2
    return _rounded(a.centre**2 + half, slopes, 2 * size * a.error + half, (size + radius) ** 2)


@functools.lru_cache(4_096)
def _isolated(node: Node) -> tuple[Node, dict[int, Node], list[Node], Node]:
    """The operation on arguments of its own, those arguments, its slopes, and its curvature."""
    own = {i: var(f"@{i}") for i, arg in enumerate(node.args) if has_unknowns(arg)}
    alone = Node(node.op, tuple(own.get(i, arg) for i, arg in enumerate(node.args)))
    slopes = [derivative(alone, name.value) for name in own.values()]
    return alone, own, slopes, derivative(slopes[0], next(iter(own.values())).value)


class _Forms:
    def __init__(self, enclosures: Enclosures, known: dict[Node, _Affine]) -> None:
        self._enclosures, self._known = enclosures, known

    def of(self, node: Node) -> _Affine:
        if node not in self._known:
            self._known[node] = self._work_out(node)
        return self._known[node]

    def _work_out(self, node: Node) -> _Affine:
        if not has_unknowns(node):
            return _flat(self._enclosures.of(node))
        if node.op in ("+", "*"):
            return functools.reduce(_plus if node.op == "+" else _times, map(self.of, node.args))
        if node.op == "neg":
            a = self.of(node.args[0])
            return _Affine(-a.centre, {k: -v for k, v in a.slopes.items()}, a.error)
        if node.op == "**" and node.args[1].op == "const" and node.args[1].value == 2:
            return _square(self.of(node.args[0]))
        return self._function(node)

    def _function(self, node: Node) -> _Affine:
        alone, own, slopes, curvature = _isolated(node)
        args = {own[i]: self.of(node.args[i]) for i in own}
        ranges = {}
        for i, name in own.items():
            ranges[name] = self._enclosures.of(node.args[i])
            if node.args[i].args:
                reach = args[name].radius * (1 + _ROUNDING * len(args[name].slopes))
                centre = args[name].centre
                ranges[name] = meet(ranges[name], outward(centre - reach, centre + reach))

        def over(bounds: dict[Node, Bounds]) -> Enclosures:
            return Enclosures(self._enclosures.known | bounds)

        # A lowered exponent must be seen to be a whole number.
        for part in walk(curvature):
            if not has_unknowns(part):
                self._enclosures.of_constant(part)
        whole = over(ranges)
        flat, rough = _flat(whole.of(alone)), whole.rough
        if len(own) == 1 and not OPERATORS[node.op].piecewise:
            # The chord is off by the curvature times at most an eighth of the squared width.
            ((name, (low, high)),) = ranges.items()
            ends = [over({name: (end, end)}).of(alone) for end in (low, high)]
            slope = (ends[1][0] - ends[0][0]) / (high - low + TINY)
            gaps = [
                add(value, negate(outward(slope * end, slope * end)))
                for value, end in zip(ends, (low, high), strict=True)
            ]
            sag = (high - low) ** 2 * (0.125 + _ROUNDING) + TINY
            bend = whole.of(curvature)
            rest = add(
                (np.minimum(gaps[0][0], gaps[1][0]), np.maximum(gaps[0][1], gaps[1][1])),
                outward(-np.maximum(bend[1], 0) * sag, -np.minimum(bend[0], 0) * sag),
            )
            form = _plus(_times(_Affine(slope, {}, 0.0), args[name]), _flat(rest))
        else:
            # The mean value theorem, which also holds across the corner of `abs` or `max`.
            middles = {name: centred(bounds)[0] for name, bounds in ranges.items()}
            form = _flat(over({name: (at, at) for name, at in middles.items()}).of(alone))
            for (name, at), tree in zip(middles.items(), slopes, strict=True):
                slope, doubt = centred(whole.of(tree))
                offset = _plus(args[name], _Affine(-at, {}, 0.0))
                rest = multiply((-doubt, doubt), add(ranges[name], (-at, -at)))
                form = _plus(_plus(form, _times(_Affine(slope, {}, 0.0), offset)), _flat(rest))
        useful = (form.error < flat.error) & ~np.asarray(rough)
        if useful.all():
            return form
        return _Affine(
            np.where(useful, form.centre, flat.centre),
            {k: np.where(useful, v, 0.0) for k, v in form.slopes.items()},
            np.where(useful, form.error, flat.error),
        )


class Relaxed(NamedTuple):
    low: Array
    high: Array
    """Below `low` somewhere, for a box without a root."""
    influence: Array
    """How much of the equations' variation on the box is each unknown's."""
    blurred: Mask
    """Whether floats cannot tell the equations' values anywhere in the box from each other."""


class Relaxation:
    def __init__(self, system: System) -> None:
        self._system, program = system, system.program
        count = system.shape[1]
        # The first terms are the unknowns themselves, which have no remainder.
        self._curved = system.matrix.copy().toarray()[:, count:]
        self._pairs = np.einsum("it,jt->tij", self._curved, self._curved).reshape(-1, count**2)
        self._slack = 2 * system.slack + (program.term_count + 4 * count) * EPSILON
        self._slope_sizes = abs(system.slope_matrix.copy())
        self._by_column = csr_array(
            (np.ones(len(system.columns)), (system.columns, np.arange(len(system.columns)))),
            (count, len(system.columns)),
        )

    def _model(self, low: Array, high: Array, middle: Array, radius: Array) -> tuple[Array, ...]:
        """For each term its centre, remainder and radius, and for each use its slope and share."""
        system, boxes = self._system, low.shape[1]
        centres, errors, radii = np.empty((3, system.program.term_count, boxes))
        slopes, shares = np.empty((2, len(system.program.use_columns), boxes))
        relative = radius / (abs(middle) + radius + TINY)
        use = 0
        for terms, bounds in zip(system.program.terms, system.enclosures(low, high), strict=True):
            leaves = {
                var(slot): _Affine(middle[at], {slot: radius[at]}, 0.0)
                for slot, at in enumerate(terms.unknowns)
            }
            form = _Forms(bounds, leaves).of(terms.tree)
            span, reach = terms.span, form.radius
            usable = abs(form.centre) + reach < _USELESS
            if not usable.all():
                slopes_left = {k: np.where(usable, v, 0.0) for k, v in form.slopes.items()}
                form = _Affine(np.where(usable, form.centre, 0.0), slopes_left, form.error)
                form = form._replace(error=np.where(usable, form.error, np.inf))
                reach = form.radius
            centres[span], errors[span], radii[span] = form.centre, form.error, reach
            error = np.minimum(form.error, _USELESS)
            blame = [
                abs(form.slopes.get(slot, 0.0)) + error * relative[at] + TINY
                for slot, at in enumerate(terms.unknowns)
            ]
            each = 2 * error / sum(blame) if blame else 0.0
            for slot, at in enumerate(terms.unknowns):
                own = slice(use, use := use + len(at))
                slopes[own] = form.slopes.get(slot, 0.0)
                shares[own] = blame[slot] * each
        return centres, errors, radii, slopes, shares

    def shrink(self, low: Array, high: Array) -> Relaxed:
        system, (count, boxes) = self._system, low.shape
        middle, radius = centred((low, high))
        centres, errors, radii, slopes, shares = self._model(low, high, middle, radius)
        cells, values = system.slope_matrix @ slopes, system.matrix @ centres
        sizes = system.sizes @ (abs(centres) + radii)
        noise = sizes * self._slack + TINY
        variation = system.sum_rows @ abs(cells) + system.sizes @ errors

        weights = abs(cells) + self._slope_sizes @ shares
        influence = self._by_column @ (weights / (system.sum_rows @ weights + TINY)[system.rows])
        blurred = (variation <= 1e-12 * sizes).all(axis=0) & np.isfinite(sizes).all(axis=0)

        # Each equation is scaled to a variation of one. One without a finite model drops out.
        usable = sizes < _USELESS
        scales = np.where(usable, 1 / (variation + noise), 0.0).T
        matrix = np.zeros((boxes, count, count))
        matrix[:, system.rows, system.columns] = cells.T
        errors = np.where(errors < np.inf, errors, 0.0)[count:].T.copy()
        model = matrix, np.where(usable, values, 0.0).T, errors, np.where(usable, noise, 0.0).T
        least, most = -np.ones((boxes, count)), np.ones((boxes, count))
        for mix in self._combinations(model, scales):
            self._bound(mix, model, least, most)
        least, most = least.T, most.T
        empty = (least > most).any(axis=0) | (abs(values) > variation + noise).any(axis=0)
        new_low, _ = outward(middle + radius * (least - _ROUNDING), 0.0)
        _, new_high = outward(0.0, middle + radius * (most + _ROUNDING))
        low, high = np.fmax(low, new_low - TINY), np.fmin(high, new_high + TINY)
        high[0, empty] = -np.inf
        return Relaxed(low, high, influence, blurred)

    def _combinations(self, model: tuple[Array, ...], scales: Array) -> list[Array]:
        """Row `j` isolates unknown `j` as well as the remainders allow, by least squares.

        One more row is the direction in which the model stays farthest from zero.
        """
        matrix, values, errors, _ = model
        boxes, count = scales.shape
        scaled = matrix * scales[:, :, None]
        spread = (errors * errors @ self._pairs).reshape(boxes, count, count)
        spread *= scales[:, :, None]
        spread *= scales[:, None, :]
        spread += scaled @ scaled.transpose(0, 2, 1)
        spread.reshape(boxes, -1)[:, :: count + 1] += 1e-14
        sides = np.concatenate([scaled, (values * scales)[:, :, None]], axis=2)
        mixes = []
        with suppress(np.linalg.LinAlgError):
            mixes.append(np.linalg.solve(spread, sides).transpose(0, 2, 1))
            if boxes <= _FEW_BOXES:
                # Least squares loses half the digits, which an ill-conditioned root needs.
                mixes.append(np.linalg.inv(scaled + 1e-30 * np.eye(count)))
        return [mix * scales[:, None, :] for mix in mixes]

    def _bound(self, mix: Array, model: tuple[Array, ...], least: Array, most: Array) -> None:
        matrix, values, errors, noise = model
        boxes, rows, count = mix.shape
        mixed = mix @ matrix
        curved = abs(mix.reshape(-1, count) @ self._curved).reshape(boxes, rows, -1)
        value = (mix @ values[:, :, None])[:, :, 0]
        doubt = (curved @ errors[:, :, None] + abs(mix) @ noise[:, :, None])[:, :, 0] + TINY
        pivots = np.einsum("bii->bi", mixed[:, :count]).copy()
        np.einsum("bii->bi", mixed[:, :count])[:] = 0
        others = abs(mixed)
        for _ in range(2):
            centre, reach = centred((least, most))
            shifted = value + (mixed @ centre[:, :, None])[:, :, 0]
            spread = doubt + (others @ reach[:, :, None])[:, :, 0]
            goal, width = -shifted[:, :count] / pivots, spread[:, :count] / abs(pivots)
            np.fmax(least, goal - width, out=least)
            np.fmin(most, goal + width, out=most)
            # An empty box must stay empty, whatever a second pass makes of it.
            empty = (least > most).any(axis=1) | (abs(shifted) > spread)[:, count:].any(axis=1)
            least[empty], most[empty] = np.inf, -np.inf
