"""Damped Newton steps, from many starting points at once, inside the variables' bounds."""

import time
from contextlib import suppress

import numpy as np
from scipy.sparse import csc_matrix, diags, identity
from scipy.sparse.linalg import splu

from .program import Array, Indexes, Mask
from .system import System

DENSE_UNKNOWNS = 64
_JOINED_UNKNOWNS = 500
# Starts that are followed together have about this many unknowns in all.
_GROUP_UNKNOWNS = 4_000
_ITERATIONS = 150
_HALVINGS = 6
_MAX_STUMBLES = 8
_TO_BOUND = 0.99
# A residual this far below its terms is rounding error.
_CONVERGED = 1e-14


def dense(system: System, entries: Array) -> Array:
    """One matrix for each column of `entries`."""
    matrices = np.zeros((entries.shape[1], *system.shape))
    matrices[:, system.rows, system.columns] = entries.T
    return matrices


def _newton_steps(system: System, entries: Array, residuals: Array) -> Array:
    """The step from each point: the shortest least-squares one, where the matrix is singular."""
    if max(system.shape) > DENSE_UNKNOWNS:
        points = range(entries.shape[1])
        if system.shape[0] == system.shape[1] <= _JOINED_UNKNOWNS:
            # Setting up a small matrix costs more than factoring it, so the points share one.
            shift = np.arange(len(points))[:, None] * system.shape[0]
            cells = (system.rows + shift).ravel(), (system.columns + shift).ravel()
            with suppress(RuntimeError):
                matrix = csc_matrix((entries.T.ravel(), cells), shape=(residuals.size,) * 2)
                steps = splu(matrix).solve(-residuals.T.ravel())
                return np.asarray(steps.reshape(len(points), -1).T)
        return np.array([_sparse_step(system, entries[:, k], residuals[:, k]) for k in points]).T
    matrices, targets = dense(system, entries), -residuals.T[:, :, None]
    steps = np.zeros((len(matrices), system.shape[1], 1))
    singular = np.ones(len(matrices), dtype=bool)
    if system.shape[0] == system.shape[1]:
        singular = ~np.isfinite(np.linalg.slogdet(matrices)[1])
        steps[~singular] = np.linalg.solve(matrices[~singular], targets[~singular])
        singular |= ~(abs(steps).max(axis=(1, 2)) < 1e11 * abs(targets).max(axis=(1, 2)))
    if singular.any():
        steps[singular] = np.linalg.pinv(matrices[singular], rcond=1e-13) @ targets[singular]
    return steps[:, :, 0].T


def _sparse_step(system: System, entries: Array, residuals: Array) -> Array:
    matrix = csc_matrix((entries, (system.rows, system.columns)), shape=system.shape)
    if system.shape[0] == system.shape[1]:
        try:
            return np.asarray(splu(matrix).solve(-residuals))
        except RuntimeError:
            pass
    normal = matrix.T @ matrix
    normal += 1e-12 * diags(normal.diagonal()) + 1e-200 * identity(system.shape[1])
    try:
        return np.asarray(splu(normal.tocsc()).solve(-matrix.T @ residuals))
    except RuntimeError:
        return np.full(system.shape[1], np.nan)


class Descent:
    def __init__(
        self, system: System, low: Array, high: Array, tolerance: float, deadline: float
    ) -> None:
        self._deadline = deadline
        self.system = system
        # Spare equations agree only as well as their inputs were rounded.
        spare = system.shape[0] > system.shape[1]
        self.accuracy = max(tolerance, _CONVERGED) if spare else _CONVERGED
        self._low, self._high = low[:, None], high[:, None]

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def scaled_step(
        self, x: Array, entries: Array, residuals: Array, units: Array
    ) -> tuple[Array, Array]:
        """The Newton step, and the weights that made the equations comparable for it."""
        system = self.system
        entries = entries * units[system.columns]
        weights = 1 / np.maximum(system.sum_rows @ abs(entries), 1e-300)
        scaled = np.nan_to_num(entries * weights[system.rows], posinf=0, neginf=0)
        target = np.clip(np.nan_to_num(residuals * weights), -1e100, 1e100)
        return _newton_steps(system, scaled, target) * units, weights

    def run(self, x: Array) -> Array:
        """Where each start converges, or NaN if it diverges or stalls.

        A large system takes its starts a few at a time, so that the first arrive even if there is
        no time for the last.
        """
        size, ends = max(1, _GROUP_UNKNOWNS // len(x)), np.full(x.shape, np.nan)
        for first in range(0, x.shape[1], size):
            places = np.arange(first, min(first + size, x.shape[1]))
            self._follow(x[:, places], places, ends)
        return ends

    def _follow(self, x: Array, places: Indexes, ends: Array) -> None:
        """Fills these places of `ends`. When it is late, only starts that are roots arrive."""
        system = self.system
        floor = np.maximum(abs(x), 1e-300) * 1e-3
        stumbles = np.zeros(x.shape[1])
        for iteration in range(_ITERATIONS + 1):
            residuals, entries, sizes = system.linearise(x)
            noise = sizes + system.sum_rows @ np.nan_to_num(abs(entries * x[system.columns]))
            done = (abs(residuals) <= self.accuracy * noise).all(axis=0) & np.isfinite(noise).all(
                axis=0
            )
            # A root at zero has no terms to be small beside, so it only ever gets closer.
            faded = (abs(residuals) <= np.maximum(_CONVERGED * noise, 1e-40)).all(axis=0)
            done |= faded & (iteration == _ITERATIONS)
            ends[:, places[done]] = x[:, done]
            alive = ~done & (stumbles < _MAX_STUMBLES) & np.isfinite(residuals).all(axis=0)
            alive &= np.isfinite(entries).all(axis=0)
            if not alive.any() or self.is_late:
                break
            x, floor, entries, residuals = (a[:, alive] for a in (x, floor, entries, residuals))
            stumbles, places = stumbles[alive], places[alive]
            step, weights = self.scaled_step(x, entries, residuals, np.maximum(abs(x), floor))
            # Every other start moves by ratios where it can, which suits unknown magnitudes.
            x, failed = self._advance(x, step, residuals * weights, weights, places % 2 == 1)
            stumbles += failed

    def _advance(
        self, x: Array, step: Array, scaled: Array, weights: Array, by_ratio: Mask
    ) -> tuple[Array, Array]:
        """Backtracks until the residual falls. If it never does, the last finite try is kept."""
        before, result = (scaled**2).sum(axis=0), x.copy()
        waiting = np.arange(x.shape[1])
        for halving in range(_HALVINGS):
            length = 0.3**halving
            trial = self._move(x[:, waiting], length * step[:, waiting], by_ratio[waiting])
            after = ((self.system.residuals(trial) * weights[:, waiting]) ** 2).sum(axis=0)
            finite = np.isfinite(after)
            result[:, waiting[finite]] = trial[:, finite]
            waiting = waiting[~(after < (1 - 0.01 * length) * before[waiting])]
            if not len(waiting):
                break
        failed = np.zeros(x.shape[1])
        failed[waiting] = 1
        return result, failed

    def _move(self, x: Array, step: Array, by_ratio: Mask) -> Array:
        one_signed = ((self._low >= 0) | (self._high <= 0)) & by_ratio & (x != 0)
        moved = np.where(one_signed, x * np.exp(np.clip(step / x, -5, 5)), x + step)
        moved = np.where(moved < self._low, x + _TO_BOUND * (self._low - x), moved)
        return np.where(moved > self._high, x + _TO_BOUND * (self._high - x), moved)
