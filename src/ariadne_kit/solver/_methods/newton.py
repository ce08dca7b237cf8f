"""Newton's method from many seeded starts. It finds roots, and proves nothing about others."""

import time
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from .._evaluate import evaluate
from .._numbers import Undefined
from .descent import DENSE_UNKNOWNS, Descent, dense
from .problem import MAX_ROOTS
from .program import Array, Mask
from .system import System

_MAX_STARTS = 512
# Sparse matrices are factored one by one.
_MAX_SPARSE_STARTS = 24
_MIN_STARTS = 6
_MIN_SCALES = 12
# Starts times the cost of one evaluation: a fixed amount of work, so that results repeat.
_WORK = 120_000
_POLISH_STEPS = 120
# Where the equations fade towards zero, hundreds of starts arrive, each costly to dismiss.
_MAX_WASTED = 24
# A singular point this many times larger than every constant is on its way to infinity.
_FAR = 1e4
_WIDE = 100


class Multistart:
    def __init__(self, system: System, seconds: float) -> None:
        """Of its `seconds` it keeps the last third, or more, for confirming what it has reached."""
        self._system = system
        self._low, self._high = system.program.box
        self._small = max(system.shape) <= DENSE_UNKNOWNS
        # One step on a large system can take seconds, and cannot be interrupted.
        deadline = time.monotonic() + (0.6 if self._small else 0.4) * seconds
        self._last_call = deadline + 0.2 * seconds
        self._descent = Descent(system, self._low, self._high, system.program.tolerance, deadline)
        self._accuracy = max(self._descent.accuracy, 1e-13)
        self._random = np.random.default_rng(0)
        most = _MAX_STARTS if self._small else _MAX_SPARSE_STARTS
        self.count = min(max(_WORK // system.program.cost, _MIN_STARTS), most)
        """How many starts make a round."""

    @property
    def is_late(self) -> bool:
        """Whether the time for looking is up."""
        return self._descent.is_late

    @property
    def is_overdue(self) -> bool:
        """Whether what was found must now be sent back, with no more refining."""
        return time.monotonic() > self._last_call

    def descend(self, starts: Array) -> Array:
        """Where the starts lead, with one point of each cluster."""
        points, found = self._descent.run(starts), []
        points = points[:, ~np.isnan(points[0])]
        while points.shape[1]:
            first = points[:, :1]
            found.append(first)
            points = points[:, ~(abs(points - first) <= 1e-9 * abs(first) + 1e-30).all(axis=0)]
        return np.hstack([points, *found])

    def finite(self, x: Array) -> list[Array]:
        """Of points that are not proved to be roots, those that did not just go off to infinity.

        Far enough out, the constants are lost in rounding, and any larger multiple fits too.
        """
        rows, columns = self._system.shape
        # Where the equations are too few, a far point is as good a root as any.
        if not x.size or rows < columns:
            return list(x.T)
        large = abs(x) > 1e-7 * abs(x).max(axis=0)
        reach = _FAR * max(1.0, self._system.constants.max(initial=0))
        # No period of a wave is likely to divide these factors.
        shrink = 1.2361 * np.minimum(1e-12, reach / abs(x).max(axis=0))
        farther, nearer = (self._fits(np.where(large, k * x, x)) for k in (2.2361, shrink))
        return [
            point
            for point in x.T[~farther | nearer]
            if abs(point).max() < reach or self._flat_direction(point) is None
        ]

    def _fits(self, x: Array) -> Mask:
        residuals, _, sizes = self._system.linearise(x)
        return np.asarray(((abs(residuals) <= 1e-12 * sizes) & (sizes < np.inf)).all(axis=0))

    def starts(self, count: int, widening: int) -> Array:
        """The guess first, then random points of many magnitudes, with and without a common one."""
        random, shape = self._random, (len(self._low), count)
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
        # Bounds such as 1e8 stand for none, and say nothing of where the roots are.
        evenly = (kind < 5) & ((high - low < _WIDE) | (kind == 4))
        x = np.where((x <= low) | (x >= high), np.where(high - low < _WIDE, anywhere, x), x)
        x = np.where(bounded & evenly, anywhere, x)
        x = np.where(x <= low, low + size, np.where(x >= high, high - size, x))
        x = np.clip(x, low, high)
        if widening == 0:
            x[:, 0] = x[:, 1] = guess = self._system.program.start
            x[:, 1] = np.where(bounded[:, 0], x[:, 2], x[:, 1] + (x[:, 1] == 0))
            x[:, 2] = np.where(bounded[:, 0], x[:, 3], np.where(guess == 0, -1, guess))
        return np.clip(x, low, high)

    def _hints(self, shape: tuple[int, int]) -> Array:
        pool = self._system.constants if self._system.constants.size else np.ones(1)
        pool = np.concatenate([pool, 1 / pool, np.sqrt(pool)])
        return np.asarray(
            self._random.choice(pool, shape) * 10 ** self._random.uniform(-1, 1, shape)
        )

    def variations(self, roots: list[Array], count: int) -> Array:
        """Another root is often a known one mirrored, scaled, or changed in a few places.

        The likeliest come first, and there are enough scales to leave no wide gap.
        """
        random, size, known = self._random, len(self._low), np.array(roots).T
        rungs = max(count // 2, _MIN_SCALES)
        # Powers of ten from -1 to 3, starting from the middle.
        powers = sorted(
            (np.arange(rungs) + random.random()) * 4 / rungs - 1, key=lambda p: abs(p - 1)
        )
        scales = [-1.0] * min(len(roots), count // 8 + 1) + [10**power for power in powers]
        scaled = known[:, np.arange(len(scales)) % len(roots)] * scales
        x = known[:, random.integers(len(roots), size=max(count // 2, 2))]
        for k in range(x.shape[1]):
            places = [-(k % 2)] if k % 8 < 2 else random.integers(size, size=1 + k % 3)
            factor = 3 if k < 2 else random.choice([-1, 1]) * 10 ** random.uniform(-0.5, 1)
            x[places, k] = factor * (abs(x[:, k]).max() or 1.0)
        inside = (self._low[:, None] < x) & (x < self._high[:, None])
        return np.hstack([scaled, np.where(inside, x, self.starts(x.shape[1], 1))])

    def merged(self, known: Sequence[Array], others: Sequence[Array]) -> list[Array]:
        """Two lists of distinct roots as one."""
        return [*known, *(x for x in others if self._index_of(x, known) is None)]

    def confirm(self, arrived: list[Array], known: Sequence[Array] = ()) -> list[Array]:
        """The known roots, and the distinct others that these points turn out to be."""
        roots, tried, wasted = list(known), 0, 0
        # Around a multiple root, floats stall in a cloud. Its size shows as its points come back.
        clouds = [1e-10 * abs(root) for root in roots]
        for start in sorted(arrived, key=lambda x: float(abs(x).max())):
            if roots and (abs(start - roots) <= clouds).all(axis=1).any():
                continue
            # Only points outside the clouds count, so that one cloud cannot crowd out other roots.
            if (tried := tried + 1) > 4 * MAX_ROOTS:
                break
            # In a small system these points are singular, and may be no roots until polished.
            # Two roots at least show that neither is the answer.
            if self._small and self.is_overdue and len(roots) > 1:
                break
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

    def _index_of(self, root: Array, roots: Sequence[Array]) -> int | None:
        return next((i for i, other in enumerate(roots) if self._is_same(root, other)), None)

    def _polish(self, x: Array, roots: list[Array]) -> Array | None:
        """Newton steps on a 160-bit residual, which also reach a multiple root.

        A point that only fades towards zero, as `exp(-x)` does, keeps moving and is dropped.
        """
        start = x
        for _ in range(_POLISH_STEPS):
            point = self._system.values_at(x)
            try:
                exact = [float(evaluate(tree, point)) for tree in self._system.problem.equations]
            except Undefined:
                return start if self._system.satisfied_by(start, 0) else None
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
                    if self._system.satisfied_by(root, self._accuracy):
                        return root
                if settled.all():
                    return None
        near = (abs(x - start) <= 1e-3 * abs(start) + 1e-6).all()
        if not near or not self._system.satisfied_by(x, self._accuracy):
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
        """For a large system: one more step if there is time, and zero for mere rounding error."""
        residuals, entries, sizes = self._system.linearise(x[:, None])
        size = abs(x).max() or 1.0
        if not self.is_overdue:
            units = np.full((len(x), 1), size)
            step = self._descent.scaled_step(x[:, None], entries, residuals, units)[0][:, 0]
            if (abs(step) <= 1e-6 * size).all():
                x = np.clip(x + step, self._low, self._high)
        cleared = np.where(abs(x) < 1e-15 * size, 0.0, x)
        fits = abs(self._system.residuals(cleared[:, None])) <= 1e-13 * sizes + 1e-40
        return cleared if fits.all() else x

    def _is_same(self, a: Array, b: Array) -> bool:
        gap, size = abs(a - b), np.maximum(abs(a), abs(b))
        if (gap <= 1e-10 * size).all():
            return True
        if not self._small:
            # A fine grid is so ill-conditioned that its residuals place a root only roughly.
            apart = gap.max() / size.max()
            return bool(apart <= 1e-6 or (apart <= 1e-3 and self._fits((a + b)[:, None] / 2)[0]))
        # Around a multiple root, floats stall at points that all satisfy the equations.
        return bool(
            (gap <= 1e-6 * size.max()).all()
            and all(self._system.satisfied_by(a + share * (b - a), 1e-15) for share in (0.37, 0.71))
            and self._flat_direction(a) is not None
        )

    def _flat_direction(self, x: Array) -> Array | None:
        """One in which the equations do not change, relative to each value's size."""
        system, column = self._system, x[:, None]
        _, entries, sizes = system.linearise(column)
        entries = entries * self._units(column, entries, sizes)[system.columns]
        scales = np.maximum(system.sum_rows @ abs(entries), 1e-7 * sizes + 1e-300)
        entries = np.nan_to_num(entries / scales[system.rows])
        if self._small:
            _, strengths, directions = np.linalg.svd(dense(system, entries)[0])
            return directions[-1] if (strengths > 1e-9).sum() < len(x) else None
        if system.shape[0] != system.shape[1]:
            return None
        # Inverse iteration. The jitter keeps a singular matrix from being refused.
        jittered = entries[:, 0] + 1e-16 * self._random.standard_normal(len(entries))
        try:
            factors = splu(csc_array((jittered, (system.rows, system.columns)), system.shape))
        except RuntimeError:
            return None
        direction = factors.solve(self._random.standard_normal(len(x)))
        return direction / abs(direction).max() if abs(direction).max() > 1e13 else None

    def slide(self, roots: Sequence[Array]) -> list[tuple[Array, Array]]:
        """Each root with another that a push along a flat direction lands on, instead of itself."""
        flat = [(x, along) for x in roots if (along := self._flat_direction(x)) is not None]
        if not flat:
            return []
        x, along = np.repeat(flat, 2, axis=0).transpose(1, 2, 0)
        push = np.tile([0.01, -0.01], len(flat)) * along * np.where(abs(x) < 1e-12, 1, abs(x))
        landed = self._descent.run(np.clip((x + push).T, self._low, self._high).T)
        distances, reach = abs((landed - x) * (push != 0)).max(axis=0), abs(push).max(axis=0)
        moved = (distances > 0.3 * reach) & (distances < 10 * reach)
        return [*zip(x.T[moved], landed.T[moved], strict=True)]
