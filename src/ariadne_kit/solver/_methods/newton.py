"""The last resort: a seeded multistart search. It finds roots, and proves nothing about others."""

from collections.abc import Sequence

import numpy as np

from .. import _numbers as numbers
from .._evaluate import evaluate
from .._numbers import Undefined
from .._residual import holds
from .._tree import PIECEWISE, walk
from .arrays import Array, Mask, System
from .descent import DENSE_UNKNOWNS, Descent, dense
from .problem import MAX_ROOTS, Extent, Point, Problem, Roots

_MAX_STARTS = 512
_MIN_STARTS = 6
# Starts times the cost of one evaluation: a fixed amount of work, so that results repeat.
_WORK = 120_000
_EXTRA_ROUNDS = 3
_POLISH_STEPS = 120
# Where the equations fade towards zero, hundreds of starts arrive, each costly to dismiss.
_MAX_WASTED = 24


def search(problem: Problem, *, persist: bool) -> Roots:
    """The roots of folded trees. Where they form a curve, only the values that all share.

    With `persist`, finding nothing leads to more rounds, from farther out.
    """
    with np.errstate(all="ignore"):
        return _Search(problem).run(1 + _EXTRA_ROUNDS * persist)


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._names = list(problem.unknowns)
        self._system = System(problem.equations, self._names)
        self._low, self._high = np.array([domain.span for domain in problem.unknowns.values()]).T
        self._descent = Descent(self._system, self._low, self._high, problem.tolerance)
        self._accuracy = max(self._descent.accuracy, 1e-13)
        self._random = np.random.default_rng(0)
        self._small = max(self._system.shape) <= DENSE_UNKNOWNS

    def run(self, rounds: int) -> Roots:
        count = min(max(_WORK // self._system.cost, _MIN_STARTS), _MAX_STARTS)
        roots: list[Array] = []
        for widening in range(rounds):
            arrived = self._descend(self._starts(count, widening))
            if (shared := self._shared_along_curve(arrived)) is not None:
                return Roots([shared], "newton", Extent.FOUND)
            roots = self._confirm(arrived)
            if roots:
                break
        if 0 < len(roots) < MAX_ROOTS:
            others = self._descend(self._variations(roots, max(count // 2, 4)))
            roots = self._confirm(others, roots)
        extent = Extent.FIRST if len(roots) >= MAX_ROOTS else Extent.FOUND
        return Roots([self._shorten(self._point(root)) for root in roots], "newton", extent)

    def _descend(self, starts: Array) -> list[Array]:
        """Where the starts lead, without the points that only went off to infinity.

        Far enough out, the constants are lost in rounding, and any larger multiple fits too.
        """
        x = self._descent.run(starts)
        rows, columns = self._system.shape
        # Where the equations are too few, a far point is as good a root as any.
        if x.size and self._small and rows >= columns:
            large = abs(x) > 1e-7 * abs(x).max(axis=0)
            farther, nearer = (self._fits(np.where(large, k * x, x)) for k in (2.0, 2.0**-40))
            x = x[:, ~farther | nearer]
        return _distinct(x)

    def _fits(self, x: Array) -> Mask:
        residuals, _, sizes = self._system.linearise(x)
        return np.asarray(((abs(residuals) <= 1e-12 * sizes) & (sizes < np.inf)).all(axis=0))

    def _point(self, x: Array) -> Point:
        return dict(zip(self._names, x.tolist(), strict=True))

    def _starts(self, count: int, widening: int) -> Array:
        """The guess first, then random points of many magnitudes, with and without a common one."""
        random, shape = self._random, (len(self._names), count)
        low, high = self._low[:, None], self._high[:, None]
        kind = np.arange(count) // 2 % 8
        reach = np.array([0.0, 0.5, 1, 1, 2, 3, 4, 8])[kind] * (1 + widening / 2)
        common = random.uniform(-1, 1, count) * reach
        own = random.uniform(-1, 1, shape) * np.where(kind % 2, reach, 0.5)
        size = 10 ** (np.where(kind % 2, 0, common) + own)
        # The problem's own constants hint at magnitudes such as 1e-19.
        size = np.where((kind == 7) & (random.random(shape) < 0.5), self._hints(shape), size)
        signs = np.where(
            random.random(count) < 0.25,
            random.choice([-1, 1], count),
            random.choice([-1, 1], shape),
        )
        x = np.where(low >= 0, low + size, np.where(high <= 0, high - size, signs * size))
        anywhere = low + random.random(shape) * (high - low)
        bounded = np.isfinite(high - low)
        x = np.where(bounded & ((x <= low) | (x >= high) | (kind < 5)), anywhere, x)
        x = np.where(x <= low, low + size, np.where(x >= high, high - size, x))
        x = np.clip(x, low, high)
        if widening == 0:
            middle = np.where(bounded, (low + high) / 2, np.clip(0, low + 1, high - 1))[:, 0]
            guesses = [domain.guess for domain in self._problem.unknowns.values()]
            x[:, 0] = x[:, 1] = [
                m if g is None else g for m, g in zip(middle, guesses, strict=True)
            ]
            x[:, 1] = np.where(bounded[:, 0], x[:, 2], x[:, 1] + (x[:, 1] == 0))
            x[:, 2] = np.where(bounded[:, 0], x[:, 3], np.where(middle == 0, -1, middle))
        return np.clip(x, low, high)

    def _hints(self, shape: tuple[int, int]) -> Array:
        trees = self._problem.equations[:DENSE_UNKNOWNS]
        constants = {abs(float(n.value)) for tree in trees for n in walk(tree) if n.op == "const"}
        pool = np.array(sorted(constants - {0.0}) or [1.0])
        pool = np.concatenate([pool, 1 / pool, np.sqrt(pool)])
        return np.asarray(
            self._random.choice(pool, shape) * 10 ** self._random.uniform(-1, 1, shape)
        )

    def _variations(self, roots: list[Array], count: int) -> Array:
        """Another root is often a known one scaled, or changed in a few places, such as an end."""
        random, size = self._random, len(self._names)
        x = np.array(roots).T[:, random.integers(len(roots), size=count)]
        for k in range(count):
            if k % 2:
                x[:, k] *= (-1 if k % 8 == 7 else 1) * 10 ** (
                    1.5 if k == 1 else random.uniform(-2, 2)
                )
                continue
            places = [-(k // 2 % 2)] if k % 16 < 4 else random.integers(size, size=1 + k % 3)
            reach = abs(x[:, k]).max() or 1.0
            x[places, k] = random.choice([-1, 1]) * reach * 10 ** random.uniform(-0.5, 1)
            x[places, k] = 3 * reach if k < 4 else x[places, k]
        inside = (self._low[:, None] < x) & (x < self._high[:, None])
        return np.where(inside, x, self._starts(count, 1))

    def _confirm(self, arrived: list[Array], known: Sequence[Array] = ()) -> list[Array]:
        roots, wasted = list(known), 0
        # Around a multiple root, floats stall in a cloud. Its size shows as its points come back.
        clouds = [1e-10 * abs(root) for root in roots]
        for start in sorted(arrived, key=lambda x: float(abs(x).max()))[: 4 * MAX_ROOTS]:
            if any((abs(start - r) <= cloud).all() for r, cloud in zip(roots, clouds, strict=True)):
                continue
            root = self._polish(start, roots) if self._small else self._without_noise(start)
            if root is None:
                wasted += 1
            elif (index := self._index_of(root, roots)) is None:
                roots.append(root)
                clouds.append(1e-10 * abs(root))
            elif (gap := abs(start - root)).max() <= 1e-5 * (abs(root).max() or 1):
                clouds[index] = np.maximum(clouds[index], 10 * gap)
            else:
                wasted += 1
            if len(roots) >= MAX_ROOTS or wasted >= _MAX_WASTED:
                break
        return roots

    def _index_of(self, root: Array, roots: list[Array]) -> int | None:
        return next((i for i, other in enumerate(roots) if self._is_same(root, other)), None)

    def _holds(self, x: Array, tolerance: float) -> bool:
        point = self._point(x)
        return all(holds(equation, point, tolerance) for equation in self._problem.equations)

    def _polish(self, x: Array, roots: list[Array]) -> Array | None:
        """Newton steps on a 160-bit residual, which also reach a multiple root.

        A point that only fades towards zero, as `exp(-x)` does, keeps moving and is dropped.
        """
        start = x
        for _ in range(_POLISH_STEPS):
            point = self._point(x)
            try:
                exact = [float(evaluate(tree, point)) for tree in self._problem.equations]
            except Undefined:
                return start if self._holds(start, 0) else None
            column = x[:, None]
            _, entries, sizes = self._system.linearise(column)
            units = self._units(column, entries, sizes)
            step = self._descent.scaled_step(column, entries, np.array(exact)[:, None], units)[0][
                :, 0
            ]
            moved = np.clip(x + step, self._low, self._high)
            if not np.isfinite(moved).all():
                break
            # A value that shrinks by a steady ratio is on its way to zero.
            fading = (abs(moved) < 1e-8 * abs(start)) | (abs(moved) < 1e-25 * abs(moved).max())
            fading |= (abs(moved) < 1e-18) & (abs(moved) < 0.9 * abs(x))
            settled = abs(moved - x) <= 4e-16 * abs(x)
            x = moved
            if (settled | fading).all():
                for root in (np.where(fading, 0.0, x), x)[: 1 + settled.all()]:
                    if self._holds(root, self._accuracy):
                        return root
                if settled.all():
                    return None
        near = (abs(x - start) <= 1e-3 * abs(start) + 1e-6).all()
        if not near or not self._holds(x, self._accuracy):
            return None
        # Where rounding lifts a double root clear of zero, the steps wander round one place.
        return next((root for root in roots if (abs(x - root) <= 1e-6 * abs(root).max()).all()), x)

    def _units(self, column: Array, entries: Array, sizes: Array) -> Array:
        """Each value's size; for one that is next to zero, the change that would show."""
        system = self._system
        reach = np.full(column.shape, np.inf)
        np.fmin.at(reach, system.columns, sizes[system.rows] / abs(entries))
        units = np.maximum(abs(column), np.where(reach < np.inf, 1e-3 * reach, 0))
        return np.where(units > 0, units, 1.0)

    def _without_noise(self, x: Array) -> Array:
        """For a large system: one more step, and zero where the value is only rounding error."""
        residuals, entries, sizes = self._system.linearise(x[:, None])
        units = np.full((len(x), 1), abs(x).max() or 1.0)
        step = self._descent.scaled_step(x[:, None], entries, residuals, units)[0][:, 0]
        if (abs(step) <= 1e-6 * units[:, 0]).all():
            x = np.clip(x + step, self._low, self._high)
        cleared = np.where(abs(x) < 1e-15 * units[:, 0], 0.0, x)
        fits = abs(self._system.residuals(cleared[:, None])) <= 1e-13 * sizes + 1e-40
        return cleared if fits.all() else x

    def _is_same(self, a: Array, b: Array) -> bool:
        gap, size = abs(a - b), np.maximum(abs(a), abs(b))
        if (gap <= 1e-10 * size).all():
            return True
        # Around a multiple root, floats stall at points that all satisfy the equations.
        return (
            bool((gap <= 1e-6 * size.max()).all())
            and all(self._holds(a + share * (b - a), 1e-15) for share in (0.37, 0.71))
            and (not self._small or self._null_space(a).size > 0)
        )

    def _null_space(self, x: Array) -> Array:
        """The directions in which the equations do not change, relative to each value's size."""
        system, column = self._system, x[:, None]
        _, entries, sizes = system.linearise(column)
        units = self._units(column, entries, sizes)
        entries = entries * units[system.columns]
        scales = np.maximum(system.sum_rows @ abs(entries), 1e-7 * sizes + 1e-300)
        matrix = np.nan_to_num(dense(system, entries / scales[system.rows])[0])
        _, strengths, directions = np.linalg.svd(matrix)
        return np.asarray(directions[int((strengths > 1e-9).sum()) :])

    def _shared_along_curve(self, arrived: list[Array]) -> Point | None:
        """If the roots are not isolated points, the values that are the same in all of them."""
        rows, columns = self._system.shape
        if rows >= columns:
            sample = arrived[:: max(1, len(arrived) // 24)]
            if len(arrived) < 3 or columns > 1_000:
                return None
            loose = [x for x in sample if self._null_space(x).size and self._slides(x)]
            if 2 * len(loose) < len(sample):
                return None
        # `max(x, 1e12)` is the same at every point tried, and yet not fixed.
        nodes = (node for tree in self._problem.equations for node in walk(tree))
        if len(arrived) < 2 or any(node.op in PIECEWISE for node in nodes):
            return {}
        points = np.array(arrived)
        middle = np.median(points, axis=0)
        fixed = (abs(points - middle) <= 1e-8 * abs(middle)).all(axis=0)
        zero = (abs(points) <= 1e-14 * abs(points).max(axis=1, keepdims=True)).all(axis=0)
        values = np.where(zero, 0.0, middle).tolist()
        return {
            name: float(f"{value:.14g}")
            for name, value, keep in zip(self._names, values, fixed | zero, strict=True)
            if keep
        }

    def _slides(self, x: Array) -> bool:
        """Whether a push along the flat direction lands on another root instead of coming back."""
        push = 0.01 * self._null_space(x)[0] * np.where(x == 0, 1, abs(x))
        pushed = np.clip(np.array([x + push, x - push]), self._low, self._high).T
        landed = self._descent.run(pushed)
        distances = abs((landed - x[:, None]) * (push != 0)[:, None]).max(axis=0, initial=0)
        return bool(abs(x).max() > 1e-12 and (distances > 0.3 * abs(push).max()).any())

    def _shorten(self, point: Point) -> Point:
        """The root exactly, if it is made of short decimals."""
        if not self._small:
            return point
        short = {name: numbers.decimal(float(f"{value:.6g}")) for name, value in point.items()}
        if not all(numbers.close(short[name], value, 1e-7) for name, value in point.items()):
            return point
        try:
            residuals = [evaluate(tree, short) for tree in self._problem.equations]
        except Undefined:
            return point
        if any(residuals):
            return point
        exact = all(map(numbers.is_exact, residuals))
        return {name: value if exact else float(value) for name, value in short.items()}


def _distinct(points: Array) -> list[Array]:
    """One of each cluster of columns."""
    found = []
    while points.shape[1]:
        first = points[:, :1]
        found.append(first[:, 0])
        points = points[:, ~(abs(points - first) <= 1e-9 * abs(first) + 1e-30).all(axis=0)]
    return found
