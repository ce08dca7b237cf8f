"""One Newton solve from the guess, and a certificate that the bounds hold no other root.

It factors the Jacobian as seldom as it can, and keeps the matrix's layout for the next solve.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dgbtrf, dgbtrs, dgttrf, dgttrs
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.sparse.linalg import splu

from .certificates import is_only_root
from .program import Array, Indexes
from .system import System

_Solver = Callable[[Array], Array]

_ITERATIONS = 60
_HALVINGS = 12
_BAND = 16
# While each step is this much shorter than the last, the old factors still serve.
_FAST = 0.05


class _Singular(Exception):
    pass


class _Layout:
    """Where the cells go in a matrix that has each row's pivot on the diagonal."""

    def __init__(self, system: System, pivots: Indexes) -> None:
        self.pivots, self._count = pivots, system.shape[1]
        place_of = system.columns[pivots]
        self._row_at = np.argsort(place_of)
        rows, columns = place_of[system.rows], system.columns
        self._below, self._above = int((rows - columns).max()), int((columns - rows).max())
        self._height = 2 * self._below + self._above + 1
        if self._below + self._above <= _BAND:
            self._places = columns * self._height + (self._below + self._above + rows - columns)
        else:
            cells = np.arange(1.0, len(rows) + 1)
            self._matrix = csc_array((cells, (rows, columns)), system.shape)
            self._places = self._matrix.data.astype(np.intp) - 1
            # Minimum degree fills a grid in least, but takes quadratic time over a full line, such
            # as the column of a parameter that is solved for.
            fullest = max(np.bincount(rows).max(), np.bincount(columns).max())
            self._ordering = "COLAMD" if fullest > 1_000 else "MMD_AT_PLUS_A"

    def factor(self, cells: Array) -> _Solver:
        below, above, row_at = self._below, self._above, self._row_at
        if not np.isfinite(cells).all():
            raise _Singular
        if below + above <= _BAND:
            band = np.zeros((self._count, self._height))
            band.ravel()[self._places] = cells
            if below == above == 1 < self._count - 1:
                # A chain has routines of its own, which are three times as fast.
                *chain, failed = dgttrf(band[:-1, 3], band[:, 2], band[1:, 1])
                if failed:
                    raise _Singular
                return lambda side: np.asarray(dgttrs(*chain, side[row_at])[0])
            factors, swaps, failed = dgbtrf(band.T, below, above, overwrite_ab=True)
            if failed:
                raise _Singular
            return lambda side: np.asarray(dgbtrs(factors, below, above, side[row_at], swaps)[0])
        self._matrix.data = cells[self._places]
        try:
            sparse = splu(self._matrix, self._ordering, diag_pivot_thresh=0.1)
        except RuntimeError:
            raise _Singular from None
        return lambda side: np.asarray(sparse.solve(side[row_at]))


def _layout(system: System, cells: Array) -> _Layout:
    """Each row pivots on its largest cell, or as near to that as distinct columns allow."""
    program, sizes = system.program, abs(cells)
    if not (np.diff(program.first_cells).all() and np.isfinite(sizes).all()):
        raise _Singular
    largest = np.maximum.reduceat(sizes, program.first_cells[:-1])
    kept: _Layout | None = program.kept.get(_Layout)
    if kept is not None and (sizes[kept.pivots] == largest).all():
        return kept
    pivots = np.flatnonzero(sizes == largest[system.rows])
    if (
        len(pivots) != len(largest)
        or not np.bincount(system.columns[pivots], None, len(largest)).all()
    ):
        # Whole numbers, with which the matching is sure to end.
        costs = np.ceil(1 + 64 * (np.log(largest[system.rows] + 1e-300) - np.log(sizes + 1e-300)))
        matrix = csr_array((costs, system.columns, program.first_cells), system.shape)
        try:
            columns = min_weight_full_bipartite_matching(matrix)[1]
        except ValueError:
            raise _Singular from None
        pivots = np.flatnonzero(columns[system.rows] == system.columns)
    program.kept[_Layout] = layout = _Layout(system, pivots)
    return layout


def solve_once(system: System) -> tuple[Array | None, bool]:
    """The point that Newton's method reaches, and whether it is proved the only root."""
    # Where the middle of wide bounds leads nowhere, their point nearest to zero often does.
    for start in (system.program.start, np.clip(0.0, *system.program.box)):
        with suppress(_Singular):
            x, solve, cells = _newton(system, start)
            return x, system.is_reliable and _certify(system, x, solve, cells)
    return None, False


def _certify(system: System, x: Array, solve: _Solver, cells: Array) -> bool:
    def witnesses(worst: Array) -> Iterator[Array]:
        # The factors at hand usually give one, which saves factoring the worst case.
        yield abs(solve(cells[layout.pivots]))
        with suppress(_Singular):
            yield layout.factor(worst)(worst[layout.pivots])

    try:
        layout = _layout(system, cells)
        return is_only_root(system, x, layout.pivots, witnesses)
    except _Singular:
        return False


def _newton(system: System, x: Array) -> tuple[Array, _Solver, Array]:
    """The root, and the last Jacobian that was factored: as a solver, and as cells."""
    low, high = system.program.box
    first, stale, layout = abs(x).max(), True, None
    for _ in range(_ITERATIONS):
        if fresh := stale:
            residuals, cells = (each[:, 0] for each in system.linearise(x[:, None])[:2])
            layout = layout or _layout(system, cells)
            solve = layout.factor(cells)
            step = solve(residuals)
        length, size = abs(step).max(), abs(x).max()
        if length <= 1e-16 * size or size + length < 1e-40 * first:
            return np.clip(x - step, low, high) * (size >= 1e-40 * first), solve, cells
        for halving in range(_HALVINGS):
            trial = np.minimum(np.maximum(x - step / 2**halving, low), high)
            following = solve(system.residuals(trial[:, None])[:, 0])
            shrinkage = abs(following).max() / length
            if shrinkage > _FAST and length < 1e-6 * size and _is_rounding(system, trial):
                if fresh or shrinkage > 0.3:
                    return trial, solve, cells
                break
            if shrinkage < 1 or not fresh:
                break
        else:
            raise _Singular
        if shrinkage < 1:
            x, step = trial, following
        stale = not shrinkage <= _FAST and not (shrinkage < 0.3 and length < 1e-6 * size)
    raise _Singular


def _is_rounding(system: System, x: Array) -> bool:
    residuals, cells, sizes = system.linearise(x[:, None])
    noise = sizes + system.sum_rows @ abs(cells * x[system.columns, None])
    return bool((abs(residuals) <= 2e-15 * noise).all())
