"""Rank-revealing Gaussian elimination on sparse rows of fractions.

Any shape of system will do. A column is determined when it is alone in its row at the end.
"""

from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from typing import Generic, TypeVar

from .. import _numbers as numbers
from .._clock import Clock
from .._numbers import Real
from .problem import NeedsWorker

Column = TypeVar("Column", bound=Hashable)

# What is left of a rounded coefficient after this much cancellation is noise.
_NOISE = 1e-13
# In operations on fractions of a few digits: some tens of milliseconds.
_INLINE_WORK = 40_000


def _trimmed(value: Real) -> Real:
    """Rounded numbers gain nothing from fractions that grow without end."""
    return value if numbers.bits(value) < 400 else numbers.rational(numbers.wide(value))


class Row(Generic[Column]):
    """States that the sum of each factor times its column, plus `constant`, is zero."""

    def __init__(self, factors: Mapping[Column, Real], constant: Real, scale: Real = 0) -> None:
        self.exact = all(map(numbers.is_exact, (constant, *factors.values())))
        self.factors = {column: self._read(value) for column, value in factors.items()}
        self.constant = self._read(constant)
        self.scale = max(abs(self.constant), abs(self._read(scale)))
        """The largest number that went into `constant`."""

    @staticmethod
    def _read(value: Real) -> Real:
        return value if numbers.is_exact(value) else numbers.rational(numbers.store(value))

    def subtract(self, pivot: "Row[Column]", column: Column) -> None:
        """Remove `column`, whose factor in `pivot` is one."""
        factors, ratio = self.factors, self.factors.pop(column)
        self.exact = exact = self.exact and pivot.exact
        for other, value in pivot.factors.items():
            if other != column:
                old = factors.get(other, 0)
                new = old - ratio * value
                if new and (exact or not old or abs(new / old) > _NOISE):
                    factors[other] = new if exact else _trimmed(new)
                else:
                    del factors[other]
        self.constant -= ratio * pivot.constant
        self.scale = max(self.scale, _trimmed(abs(ratio) * pivot.scale))
        if not exact and self.scale and abs(self.constant / self.scale) < _NOISE / 100:
            self.constant = 0
        elif not exact:
            self.constant = _trimmed(self.constant)

    def normalise(self, column: Column) -> None:
        divisor = Fraction(self.factors[column])
        self.factors = {other: value / divisor for other, value in self.factors.items()}
        self.constant /= divisor
        self.scale /= abs(divisor)


def eliminate(
    rows: Sequence[Row[Column]],
    tolerance: float,
    clock: Clock,
    *,
    inline: bool,
    last: frozenset[Column] = frozenset(),
) -> list[Row[Column]] | None:
    """The rows in reduced echelon form, or None if they contradict each other.

    Columns in `last` become pivots only in rows that have no others.
    """
    pivots: dict[Column, Row[Column]] = {}
    order: dict[Column, int] = {}
    work = 0

    def reduce(row: Row[Column], own: Column | None) -> None:
        nonlocal work
        while shared := [column for column in row.factors if column in pivots and column != own]:
            column = min(shared, key=order.__getitem__)
            work += (len(pivots[column].factors) + 3) * (
                1 + numbers.bits(row.factors[column]) // 256
            )
            row.subtract(pivots[column], column)
            if inline and work > _INLINE_WORK:
                raise NeedsWorker
            clock.check_cancelled()

    for row in sorted(rows, key=lambda row: (not row.exact, len(row.factors))):
        reduce(row, None)
        if not row.factors:
            if row.constant and abs(row.constant / row.scale) > tolerance:
                return None
            continue
        options = [column for column in row.factors if column not in last] or list(row.factors)
        column = options[0] if row.exact else max(options, key=lambda c: abs(row.factors[c]))
        row.normalise(column)
        pivots[column], order[column] = row, len(order)
    for column, row in reversed(pivots.items()):
        reduce(row, column)
    return list(pivots.values())
