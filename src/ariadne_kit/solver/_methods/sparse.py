"""Large linear systems: a sparse LU factorisation, refined against the exact residual."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from scipy.sparse import csc_matrix, diags
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.sparse.linalg import splu

from .. import _numbers as numbers
from .._numbers import Exact
from .expansion import UNIT, Form, as_variable
from .polynomials import integral
from .problem import Roots

# Past this, floats cannot vouch for the rank, and exact elimination takes over.
_MAX_CONDITION = 1e12
_PROBES = 4
_REFINEMENTS = 8
_Row = tuple[list[int], list[int], int]
"""Columns, their factors and the constant, scaled to integers."""


def solve_sparse(forms: Sequence[Form], tolerance: float) -> Roots | None:
    """The one solution, or None unless some square part of the system is clearly regular."""
    columns = {m: i for i, m in enumerate(dict.fromkeys(m for form in forms for m in form if m))}
    if len(forms) < len(columns):
        return None
    exact = all(numbers.is_exact(value) for form in forms for value in form.values())
    rows: list[_Row] = []
    for form in forms:
        used = [monomial for monomial in form if monomial]
        values = [*(form[monomial] for monomial in used), form.get(UNIT, 0)]
        *factors, constant = integral([numbers.rational(value) for value in values])
        rows.append(([columns[monomial] for monomial in used], factors, constant))
    try:
        solution = _solve(_square_part(rows, len(columns)))
    except (RuntimeError, ValueError, OverflowError):  # singular, or beyond floats
        return None
    if solution is None:
        return None
    short = _short_fractions(solution, rows) if exact else None
    names = [as_variable(monomial) or "" for monomial in columns]
    return Roots([dict(zip(names, short or solution, strict=True))], "sparse")


def _matrix(rows: Sequence[_Row], width: int) -> tuple[csc_matrix, list[int]]:
    """The rows as floats, each divided by its largest factor, and those divisors."""
    scales = [max(map(abs, factors)) for _, factors, _ in rows]
    data = [f / scale for (_, factors, _), scale in zip(rows, scales, strict=True) for f in factors]
    row_of = [i for i, (used, _, _) in enumerate(rows) for _ in used]
    column_of = [column for used, _, _ in rows for column in used]
    return csc_matrix((data, (row_of, column_of)), shape=(len(rows), width)), scales


def _square_part(rows: list[_Row], width: int) -> list[_Row]:
    """One row for each column. The caller's check of the result brings the others to bear."""
    if len(rows) == width:
        return rows
    costs = abs(_matrix(rows, width)[0]).tocsr()
    costs.data = 1 - np.log(costs.data)
    return [rows[index] for index in min_weight_full_bipartite_matching(costs)[0]]


def _solve(rows: list[_Row]) -> list[float] | None:
    count = len(rows)
    matrix, scales = _matrix(rows, count)
    column_scales = 1 / abs(matrix).max(axis=0).toarray().ravel()
    matrix = (matrix @ diags(column_scales)).tocsc()
    factors = splu(matrix)
    # If the rows depend on each other, only rounding keeps the inverse finite, and it blows up
    # almost any vector. The usual estimators try tidy vectors, which a tidy dependence can miss.
    probes = np.random.default_rng(0).standard_normal((count, _PROBES))
    if not np.linalg.norm(factors.solve(probes)) * abs(matrix).sum(axis=0).max() < _MAX_CONDITION:
        return None
    # The solution is kept as integers over one power of two, so each residual is exact.
    totals, shift = [0] * count, 0
    for _ in range(_REFINEMENTS):
        residual = [
            -(sum(f * totals[c] for c, f in zip(used, row, strict=True)) + (constant << shift))
            / (scale << shift)
            for (used, row, constant), scale in zip(rows, scales, strict=True)
        ]
        step = (factors.solve(np.array(residual)) * column_scales).tolist()
        current = [total / (1 << shift) for total in totals]
        if all(abs(dx) <= 1e-18 * abs(x) for dx, x in zip(step, current, strict=True)):
            return current
        finer = max([shift, *(53 - math.frexp(dx)[1] for dx in step if dx)])
        totals = [
            (total << (finer - shift)) + (top << finer) // bottom
            for total, (top, bottom) in zip(totals, map(float.as_integer_ratio, step), strict=True)
        ]
        shift = finer
    # What never settled is a zero, shrinking by the same ratio at each step.
    return [0.0 if abs(dx) > abs(x) / 2 else x for dx, x in zip(step, current, strict=True)]


def _short_fractions(solution: list[float], rows: list[_Row]) -> list[Exact] | None:
    """The solution exactly, if it is made of short fractions."""
    guess = []
    for value in solution:
        short = numbers.decimal(value)
        if numbers.bits(short) > 44:
            short = numbers.tidy(Fraction(value).limit_denominator(10**6))
        if float(short) != value:
            return None
        guess.append(short)
    for used, factors, constant in rows:
        if sum(f * guess[c] for c, f in zip(used, factors, strict=True)) + constant:
            return None
    return guess
