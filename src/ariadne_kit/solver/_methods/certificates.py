"""Proofs that a box holds one root and no more. All their rounding is outwards."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeAlias

import numpy as np

from .descent import dense
from .enclosures import EPSILON, TINY, outward
from .program import Array, Indexes, Mask
from .relaxation import centred
from .system import System

_INFLATIONS = 5
_Witnesses: TypeAlias = Callable[[Array], Iterator[Array]]


def inverses(system: System, x: Array) -> tuple[Array, Array]:
    """The inverse Jacobian at each point, or zero for want of one; and the residuals there."""
    residuals, cells, _ = system.linearise(x)
    matrices = dense(system, np.nan_to_num(cells, posinf=0, neginf=0))
    scales = 1 / (abs(matrices).max(axis=2) + TINY)
    matrices *= scales[:, :, None]
    regular = np.isfinite(np.linalg.slogdet(matrices)[1])
    result = np.zeros_like(matrices)
    result[regular] = np.linalg.inv(matrices[regular]) * scales[regular, None, :]
    return result, residuals


def _apply(matrices: Array, vectors: Array) -> Array:
    return np.asarray((matrices @ vectors.T[:, :, None])[:, :, 0].T)


def _defect(system: System, inverse: Array, low: Array, high: Array) -> Array:
    """Bounds `|I - inverse @ J|` for every Jacobian J in the box. NaN where there is none."""
    least, most, smooth = system.slope_bounds(low, high)
    middle, radius = centred((least, most))
    slack = (len(low) + 4) * EPSILON
    defect = abs(np.eye(len(low)) - inverse @ dense(system, middle))
    defect += abs(inverse) @ dense(system, radius + slack * abs(middle))
    return np.where(smooth[:, None, None], defect * (1 + 2 * slack), np.nan)


def isolate_roots(
    system: System, x: Array, around: tuple[Array, Array] | None = None
) -> tuple[Mask, Array]:
    """Krawczyk's test near each point: whether it passed, and a tiny box with just one root.

    With `around`, it passes only if each of those boxes has no other root either.
    """
    for _ in range(2):
        inverse, residuals = inverses(system, x)
        x = x - np.nan_to_num(_apply(inverse, residuals), posinf=0, neginf=0)
    slack = 1 + 2 * (len(x) + 4) * EPSILON
    low, high, _ = system.bounds(x, x)
    offset = _apply(abs(inverse), np.maximum(-low, high)) * slack + TINY
    radius, proved = 2 * offset + 4 * EPSILON * abs(x), np.zeros(x.shape[1], bool)
    for _ in range(_INFLATIONS):
        defect = _defect(system, inverse, *outward(x - radius, x + radius))
        image = (offset + _apply(defect, radius)) * slack + TINY
        proved = np.asarray((image < radius).all(axis=0))
        if proved.all():
            break
        radius = np.where(proved, radius, 2 * np.fmax(radius, image))
    low, high = outward(x - radius, x + radius)
    if around is not None:
        hull = np.minimum(low, around[0]), np.maximum(high, around[1])
        defect, witness = _defect(system, inverse, *hull), hull[1] - hull[0]
        for _ in range(3):
            witness = witness + 2 * _apply(defect, witness)
        # Then every Jacobian in the hull is regular, so no two points there have equal residuals.
        proved &= (_apply(defect, witness) * slack + TINY < witness).all(axis=0)
    return proved, np.array([low, high])


def is_only_root(system: System, x: Array, pivots: Indexes, witnesses: _Witnesses) -> bool:
    """Whether all the bounds hold no root but one next to `x`, at the cost of a sparse product.

    If every Jacobian within the bounds is regular, no two points there have equal residuals.
    """
    least, most, smooth = system.slope_bounds(*(bound[:, None] for bound in system.program.box))
    if not smooth[0]:
        return False
    cells = np.array([least[:, 0], most[:, 0]])
    cells = _negated(cells, (cells[1, pivots] < 0)[system.rows])
    residuals = system.most_residuals(x)
    distances = chain(
        ((residuals / m).max() * w.max() for w, m in _dominance(system, cells, pivots, witnesses)),
        _distances_with_parameter(system, cells, pivots, witnesses, residuals),
    )
    return any(distance <= 1e-3 * abs(x).max() + 1e-200 for distance in distances)


def _negated(cells: Array, where: Mask) -> Array:
    """`cells` has lower bounds and, below them, upper ones."""
    return np.where(where, -cells[::-1], cells) if where.any() else cells


def _dominance(
    system: System, cells: Array, pivots: Indexes, witnesses: _Witnesses
) -> Iterator[tuple[Array, Array]]:
    """Proofs that all matrices within these bounds, whose pivots are positive, are regular.

    Take the least size of each row's pivot cell, and minus the largest size of its other cells. If
    that matrix maps some positive vector to a positive one, they are all H-matrices. A proof is
    those two vectors, the witness and its margins. `witnesses` proposes some, given the cells.
    """
    worst = -np.maximum(-cells[0], cells[1])
    worst[pivots] = cells[0, pivots]
    if not ((worst[pivots] > 0).all() and np.isfinite(worst).all()):
        return
    worst -= (system.program.longest_sum + 4) * EPSILON * abs(worst)
    for witness in witnesses(worst):
        margins = system.sum_rows @ (worst * witness[system.columns]) - TINY
        if (witness > 0).all() and (margins > 0).all() and np.isfinite(margins).all():
            yield witness, margins


def _distances_with_parameter(
    system: System, cells: Array, pivots: Indexes, witnesses: _Witnesses, residuals: Array
) -> Iterator[float]:
    """Bounds on how far any root is from the point, for a grid that is solved for a parameter.

    Write the Jacobian as [[A, b], [c, d]], with the parameter's column last. If A is dominant and
    has nothing positive off its diagonal, its inverse has nothing negative. Then with b <= 0,
    c >= 0 and d > 0, the last pivot, d - c inverse(A) b, is positive too: raising the parameter
    raises the whole grid, and so can meet the last equation only once.
    """
    rows, columns = system.rows, system.columns
    in_column = columns == np.bincount(columns).argmax()
    last = int(in_column[pivots].argmax())
    in_row, others = rows == last, np.arange(len(pivots)) != last
    if (cells[0, in_column & ~in_row] > 0).any():
        cells = _negated(cells, in_column ^ in_row)
    off_diagonal = ~in_row
    off_diagonal[pivots] = False
    if not ((cells[1, off_diagonal] <= 0).all() and (cells[0, in_row] > 0).all()):
        return
    grid = np.where(in_column | in_row, 0.0, cells)
    grid[:, pivots[last]] = 1
    largest = grid[1] + (system.program.longest_sum + 4) * EPSILON * abs(grid[1])
    b = [(system.sum_rows @ np.where(in_column, -end, 0.0))[others] for end in cells]
    for witness, margins in _dominance(system, grid, pivots, witnesses):
        # In multiples of the witness: the most that the residuals move the grid, and the least and
        # the most that a unit of the parameter does.
        drift = (residuals / margins)[others].max()
        least = (b[1] / (system.sum_rows @ (largest * witness[columns]))[others]).min()
        most = (b[0] / margins[others]).max()
        c = cells[:, in_row & ~in_column] @ witness[columns[in_row & ~in_column]]
        change = (residuals[last] + drift * c[1]) / (cells[0, pivots[last]] + least * c[0])
        yield np.maximum(change, (drift + change * most) * witness.max())
