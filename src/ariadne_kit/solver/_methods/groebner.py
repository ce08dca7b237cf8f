"""Polynomial systems, exactly: a Gröbner basis, with FLINT's arithmetic. It runs only in a worker.

Finitely many roots are read from one polynomial in a label that tells them apart. Where there are
infinitely many, the system is split at each factor, and each family of roots is sampled.
"""

import heapq
import math
import operator
import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import combinations
from typing import Any, TypeAlias

import flint
from msgspec.structs import asdict

from .. import _numbers as numbers
from .._clock import Clock, OutOfTime
from .._numbers import Real, Undefined
from .._tree import Node, walk
from .._variables import Domain
from .descartes import fraction
from .problem import Extent, Point, Problem, Roots
from .symbolic import as_fractions

_Polynomial: TypeAlias = Any
_Powers: TypeAlias = tuple[int, ...]

_MAX_UNKNOWNS = 12
_MAX_DEGREE = 24
_MAX_BEZOUT = 5_000
_MAX_COMPLEX_ROOTS = 300
_MAX_FAMILIES = 256
_MAX_TERMS = 20_000
# One reduction cannot be interrupted, and with larger coefficients it takes seconds.
_MAX_BITS = 30_000
_SLICES = 12
# A change in a float's last place moves a fourfold root by about this much.
_NEARLY_REAL = 1e-3
_SECONDS_PER_STEP = 4e-9


class _TooHard(Exception):
    """More time would not help."""


class AlgebraicRoots(Roots, frozen=True, kw_only=True):
    """The roots of a system whose constants are taken exactly as they are stored."""

    nearly_real: list[Point]
    """The real parts of complex roots that a slight change of a constant may make real."""


def is_polynomial(problem: Problem) -> bool:
    """Whether folded trees are ratios of polynomials, few and low enough to be worth a try."""
    count = len(problem.unknowns)
    if count > _MAX_UNKNOWNS or not all(_is_rational(t, _MAX_DEGREE) for t in problem.equations):
        return False
    degrees = sorted(max(1, _degree(tree)) for tree in problem.equations)
    return math.prod(degrees[:count]) <= _MAX_BEZOUT and degrees[-1] <= 2 * _MAX_DEGREE


def _is_rational(tree: Node, degree: int) -> bool:
    return all(
        node.args[1].op == "const"
        and type(node.args[1].value) is int
        and abs(node.args[1].value) <= degree
        if node.op == "**"
        else node.op in ("var", "const", "+", "*", "neg", "inv")
        for node in walk(tree)
    )


def _degree(node: Node) -> int:
    degrees = [_degree(arg) for arg in node.args]
    if node.op == "**":
        return degrees[0] * abs(int(node.args[1].value))
    return sum(degrees) if node.op == "*" else max(degrees, default=int(node.op == "var"))


class _Ring:
    """Integer polynomials in the unknowns and two more: for the poles, and to keep a scale."""

    def __init__(self, names: Sequence[str], clock: Clock) -> None:
        self.names, self.clock = list(names), clock
        self.context = flint.fmpz_mpoly_ctx.get(("x", len(names) + 2), "degrevlex")
        *self.unknowns, self.pole, self.scale = self.context.gens()
        self.divisors: list[_Polynomial] = []

    def ratio(self, node: Node) -> tuple[_Polynomial, _Polynomial]:
        """The tree in lowest terms. Whatever it divides by is added to `divisors`."""
        top, bottom = self.context.constant(0), self.context.constant(1)
        fractions = [[*map(self._expanded, f)] for f in as_fractions(node, self._add_divisor)]
        # In this order the sum stays small for longest.
        for above, below in sorted(fractions, key=lambda fraction: fraction[1].total_degree()):
            common = bottom.gcd(below)
            top = self._product([top, below / common]) + self._product([above, bottom / common])
            bottom = self._product([bottom, below / common])
        common = top.gcd(bottom)
        return top / common, bottom / common

    def _add_divisor(self, formula: Any) -> None:
        if (divisor := self._expanded(formula)).is_zero():
            raise Undefined("division by zero")
        self.divisors += [f for f in _factors(divisor) if f not in self.divisors]

    def _expanded(self, formula: Any) -> _Polynomial:
        """A formula of sympy's that has no division, multiplied out."""
        if formula.is_Symbol:
            return self.unknowns[self.names.index(formula.name)]
        if formula.is_Integer:
            return self.context.constant(int(formula))
        self.clock.check()
        parts = [*map(self._expanded, formula.args[: 1 if formula.is_Pow else None])]
        if formula.is_Add:
            return sum(parts)
        if formula.is_Pow and len(parts[0]) <= 2:
            return parts[0] ** int(formula.exp)
        return self._product(parts * int(formula.exp) if formula.is_Pow else parts)

    def _product(self, factors: list[_Polynomial]) -> _Polynomial:
        product = self.context.constant(1)
        for factor in factors:
            if len(product := product * factor) > _MAX_TERMS:
                raise _TooHard
        return product

    def reduced(self, p: _Polynomial, basis: list[_Polynomial]) -> _Polynomial:
        return p.reduction_primitive_part(flint.fmpz_mpoly_vec(basis, self.context))

    def basis(self, polynomials: list[_Polynomial]) -> list[_Polynomial]:
        """The reduced basis, by Buchberger's algorithm with the criteria of Gebauer and Möller.

        sympy's `groebner` reduces in Python, too slowly to finish on eight or nine unknowns.
        """
        found: list[_Polynomial] = []
        leads: list[_Powers] = []
        active: list[int] = []
        pairs: list[tuple[int, _Powers, int, int]] = []
        waiting = sorted(
            (p for p in polynomials if not p.is_zero()), key=lambda p: -p.total_degree()
        )
        vector = flint.fmpz_mpoly_vec([], self.context)
        while waiting or pairs:
            self.clock.check()
            if waiting:
                p = waiting.pop()
            else:
                *_, i, j = heapq.heappop(pairs)
                p = found[i].spoly(found[j])
            p = p.reduction_primitive_part(vector) if active else p
            if p.is_zero():
                continue
            if p.is_constant():
                return [p]
            if abs(p.leading_coefficient()).bit_length() > _MAX_BITS:
                raise _TooHard
            lead, new = _lead(p), len(found)
            found.append(p)
            leads.append(lead)
            pairs = [
                pair
                for pair in pairs
                if not _divides(lead, common := _lcm(leads[pair[2]], leads[pair[3]]))
                or common in (_lcm(lead, leads[pair[2]]), _lcm(lead, leads[pair[3]]))
            ]
            least: list[_Powers] = []
            fresh = [(_lcm(lead, leads[i]), any(map(min, lead, leads[i])), i) for i in active]
            for common, overlaps, i in sorted(fresh, key=lambda item: (sum(item[0]), item[1])):
                if not any(_divides(other, common) for other in least):
                    least.append(common)
                    if overlaps:
                        pairs.append((sum(common), tuple(-k for k in common[::-1]), i, new))
            heapq.heapify(pairs)
            active = [i for i in active if not _divides(lead, leads[i])]
            # Keeping the tails reduced keeps the coefficients near their final size.
            for i in active:
                if sum(leads[i]) >= sum(lead) and found[i][lead]:
                    others = [found[k] for k in active if k != i]
                    found[i] = self.reduced(found[i], [p, *others])
            active.append(new)
            vector = flint.fmpz_mpoly_vec([found[i] for i in active], self.context)
        basis = [found[i] for i in active]
        for i, p in enumerate(basis if len(basis) > 1 else []):
            self.clock.check()
            basis[i] = self.reduced(p, basis[:i] + basis[i + 1 :])
        return basis

    def remainder(self, p: _Polynomial, vector: Any) -> dict[_Powers, Any]:
        """The normal form, with the scale that an integer reduction would lose."""
        terms = (p - self.scale).reduction_primitive_part(vector).to_dict()
        scale = -terms.pop(_lead(self.scale))
        return {tuple(map(int, k)): flint.fmpq(value, scale) for k, value in terms.items()}


def _lead(p: _Polynomial) -> _Powers:
    return tuple(map(int, p.monomial(0)))


def _lcm(a: _Powers, b: _Powers) -> _Powers:
    return tuple(map(max, a, b))


def _divides(a: _Powers, b: _Powers) -> bool:
    return all(map(operator.le, a, b))


def _factors(p: _Polynomial) -> list[_Polynomial]:
    return [factor for factor, _ in p.factor()[1]]


def solve_polynomial(problem: Problem, clock: Clock) -> AlgebraicRoots | None:
    """Every real root, or None if that is beyond reach. Raises `OutOfTime`.

    The extent is `FOUND` where the samples of a curve leave its real part in doubt.
    """
    ring = _Ring(list(problem.unknowns), clock)
    try:
        tops = [ring.ratio(tree)[0] for tree in problem.equations]
        # Without this, clearing denominators would turn every pole into a root.
        tops.append(ring.pole * math.prod(ring.divisors) - 1)
        decomposition = _Decomposition(ring, problem)
        roots = decomposition.solve(tops)
    except _TooHard:
        return None
    return AlgebraicRoots(**asdict(roots), nearly_real=decomposition.nearly_real)


def _has_exact_constants(trees: Sequence[Node]) -> bool:
    return all(numbers.is_exact(n.value) for tree in trees for n in walk(tree) if n.op == "const")


class _Decomposition:
    def __init__(self, ring: _Ring, problem: Problem) -> None:
        self._ring, self._problem = ring, problem
        self._variables = range(len(ring.names) + 1)
        self._exact = _has_exact_constants(problem.equations)
        self._draw = random.Random(0)
        self.nearly_real: list[Point] = []

    def solve(self, polynomials: list[_Polynomial]) -> Roots:
        problem, whole = self._problem, self._ring.basis(polynomials)
        if whole[0].is_constant():
            spare = len(problem.equations) > len(problem.unknowns)
            return Roots([], "groebner", contradiction=spare)
        lone: list[Point] = []
        families = []
        for basis in self._split(whole, polynomials, set()):
            if free := self._free(basis):
                families.append((basis, free))
            else:
                lone += [point for point in self._points(basis) if point not in lone]
        # A family may lie wholly outside the domains.
        families = [each for each in families if self._is_allowed(self._fixed(each[0]))]
        if not families:
            return Roots(lone, "groebner")
        lone = [point for point in lone if self._is_allowed(point)]
        samples = [self._samples(*family) for family in families]
        every = [*lone, *(point for points in samples for point in points)]
        first, *others = [self._fixed(basis) for basis, _ in families] + lone
        fixed = {n: v for n, v in first.items() if all(o.get(n) == v for o in others)}
        varying = (name for name in problem.unknowns if name not in fixed)
        if not (
            any(len(points) > 1 for points in samples)
            and all(len({float(point[name]) for point in every}) > 1 for name in varying)
        ):
            return Roots(every, "groebner", Extent.FOUND)
        # As for a linear system, one family leaves its unknowns undetermined.
        alone = not lone and sum(map(bool, samples)) == 1
        if alone or len(problem.equations) < len(problem.unknowns):
            return Roots([fixed], "groebner")
        return Roots(every, "groebner", Extent.SAMPLES)

    def _is_allowed(self, point: Point) -> bool:
        domains = self._problem.unknowns
        return all(domains[n].admit(numbers.store(v)) is not None for n, v in point.items())

    def _split(
        self, basis: list[_Polynomial], given: list[_Polynomial], seen: set[str]
    ) -> Iterator[list[_Polynomial]]:
        """Systems whose roots together are those of `basis`: finite, or with nothing to factor."""
        key = str(sorted(str(p if p.leading_coefficient() > 0 else -p) for p in basis))
        if key in seen or basis[0].is_constant():
            return
        seen.add(key)
        if len(seen) > _MAX_FAMILIES:
            raise _TooHard
        for p in [*given, *basis] if self._free(basis) else []:
            factors = [] if p.is_zero() else _factors(p)
            if factors and not any(self._ring.reduced(f, basis).is_zero() for f in factors):
                for factor in factors:
                    yield from self._split(self._ring.basis([*basis, factor]), given, seen)
                return
        yield basis

    def _free(self, basis: list[_Polynomial]) -> list[tuple[int, ...]]:
        """The largest sets of unknowns that can take any values; none if the roots are finite."""
        supports = [{i for i, power in enumerate(_lead(p)) if power} for p in basis]
        loose = [i for i in self._variables if {i} not in supports]
        for count in range(len(loose), 0, -1):
            chosen = (c for c in combinations(loose, count) if not any(s <= {*c} for s in supports))
            if sets := list(chosen):
                return sets
        return []

    def _fixed(self, basis: list[_Polynomial]) -> Point:
        ring, fixed = self._ring, {}
        vector, one = flint.fmpz_mpoly_vec(basis, ring.context), (0,) * ring.context.nvars()
        for name, unknown in zip(ring.names, ring.unknowns, strict=True):
            rest = ring.remainder(unknown, vector)
            if rest.keys() <= {one}:
                fixed[name] = self._value(fraction(rest.get(one, flint.fmpq(0))))
        return fixed

    def _value(self, value: Real) -> Real:
        return value if self._exact or not value else numbers.wide(value)

    def _samples(self, basis: list[_Polynomial], free: list[tuple[int, ...]]) -> list[Point]:
        """Some allowed roots of a family, found by giving its free unknowns values."""
        ring, samples = self._ring, list[Point]()
        unknowns = [*ring.unknowns, ring.pole]
        domains = [*self._problem.unknowns.values(), Domain()]
        for attempt in range(_SLICES):
            values = {i: self._within(domains[i], attempt) for i in free[attempt % len(free)]}
            cuts = [unknowns[i] * v.denominator - v.numerator for i, v in values.items()]
            cut = ring.basis([*basis, *cuts])
            if not cut[0].is_constant() and not self._free(cut):
                samples += [
                    p for p in self._points(cut) if self._is_allowed(p) and p not in samples
                ]
            if attempt >= 2 and len(samples) > 2:
                break
        return samples

    def _within(self, domain: Domain, attempt: int) -> Fraction:
        low, high, draw = domain.low, domain.high, self._draw
        if low is not None and high is not None:
            value = low + (high - low) * Fraction(draw.randint(1, 19), 20)
        else:
            step = Fraction(draw.randint(1, 9)) * Fraction(10) ** (0, 0, 0, -1, -1, 1)[attempt % 6]
            either = step * draw.choice([-1, 1])
            value = low + step if low is not None else high - step if high is not None else either
        return Fraction(round(value)) if domain.integer else value

    def _points(self, basis: list[_Polynomial]) -> list[Point]:
        """The real roots of a system that has finitely many.

        Multiplying by the label is a linear map on the remainders, whose eigenvalues are the
        label's values at the roots. Each unknown is a ratio of polynomials in the label.
        """
        ring = self._ring
        for attempt in range(6):
            monomials = self._remainders(basis)
            # FLINT cannot be interrupted in a characteristic polynomial.
            if len(monomials) ** 4 * _SECONDS_PER_STEP > ring.clock.remaining:
                raise OutOfTime
            matrices = self._multiplications(basis, monomials)
            weights = [self._draw.randint(1, 3 * 8 ** (attempt + 1)) for _ in matrices]
            label = reduce(operator.add, map(operator.mul, matrices, weights))
            polynomial = label.charpoly()
            if polynomial.gcd(polynomial.derivative()).degree():
                # A multiple root, or a label that is the same at two.
                basis = ring.basis([*basis, *self._simplifiers(matrices, monomials)])
                continue
            bottom, *tops = self._ratios(label, polynomial, matrices)
            if not polynomial.gcd(bottom).degree():
                points, near = _real_points(polynomial.numer(), tops, bottom, ring.clock)
                self.nearly_real += [dict(zip(ring.names, p, strict=True)) for p in near]
                return [dict(zip(ring.names, map(self._value, p), strict=True)) for p in points]
        raise _TooHard

    def _remainders(self, basis: list[_Polynomial]) -> list[_Powers]:
        """The monomials that no leading one divides, starting with 1."""
        leads, queue = [*map(_lead, basis)], [(0,) * self._ring.context.nvars()]
        seen = set(queue)
        for monomial in queue:
            for raised in (_raised(monomial, i) for i in self._variables):
                if raised not in seen and not any(_divides(lead, raised) for lead in leads):
                    queue.append(raised)
                seen.add(raised)
            if len(queue) > _MAX_COMPLEX_ROOTS:
                raise _TooHard
        return queue

    def _multiplications(self, basis: list[_Polynomial], monomials: list[_Powers]) -> list[Any]:
        """For each unknown, a matrix whose column `j` is that unknown times monomial `j`."""
        ring, place = self._ring, {monomial: i for i, monomial in enumerate(monomials)}
        vector = flint.fmpz_mpoly_vec(basis, ring.context)
        forms: dict[_Powers, dict[_Powers, Any]] = {each: {each: 1} for each in monomials}
        matrices = [flint.fmpq_mat(len(place), len(place)) for _ in ring.names]
        for i, matrix in enumerate(matrices):
            for column, monomial in enumerate(monomials):
                if (raised := _raised(monomial, i)) not in forms:
                    ring.clock.check()
                    forms[raised] = ring.remainder(ring.context.from_dict({raised: 1}), vector)
                for other, value in forms[raised].items():
                    matrix[place[other], column] = value
        return matrices

    def _simplifiers(self, matrices: list[Any], monomials: list[_Powers]) -> Iterator[_Polynomial]:
        """Polynomials that are zero at every root, and with which each root is simple."""
        one = flint.fmpq_mat([[int(not i)] for i in range(len(monomials))])
        for matrix in matrices:
            self._ring.clock.check()
            polynomial, value = matrix.charpoly(), one * 0
            simple = polynomial // polynomial.gcd(polynomial.derivative())
            for coefficient in simple.coeffs()[::-1]:
                value = matrix * value + one * coefficient
            whole = value.numer_denom()[0].entries()
            yield self._ring.context.from_dict(dict(zip(monomials, whole, strict=True)))

    def _ratios(self, label: Any, polynomial: Any, matrices: list[Any]) -> list[Any]:
        """The common denominator, and each unknown's numerator (Rouillier's representation)."""
        count = label.nrows()
        columns = [[int(not i), *(matrix[i, 0] for matrix in matrices)] for i in range(count)]
        unknowns, (whole, scale) = flint.fmpq_mat(columns), label.numer_denom()
        row, sums = flint.fmpz_mat([[self._draw.randint(1, 999) for _ in range(count)]]), []
        for power in range(count):
            self._ring.clock.check()
            sums.append((flint.fmpq_mat(row) * unknowns / scale**power).entries())
            row = row * whole
        return [
            (polynomial * flint.fmpq_poly(list(series[::-1]))).right_shift(count)
            for series in zip(*sums, strict=True)
        ]


def _raised(monomial: _Powers, index: int) -> _Powers:
    return (*monomial[:index], monomial[index] + 1, *monomial[index + 1 :])


def _real_points(
    polynomial: Any, tops: list[Any], bottom: Any, clock: Clock
) -> tuple[list[list[Real]], list[list[float]]]:
    """Each of `tops` over `bottom` at each real root: exact where rational, else wide.

    The second list has the same, roughly, for the roots that lie close to the real line.
    """
    points, near = [], []
    for factor, _ in polynomial.factor()[1]:
        below, *above = (each % flint.fmpq_poly(factor) for each in (bottom, *tops))
        ratios = [top[below.degree()] / below[below.degree()] for top in above]
        exact = [r if top == below * r else None for top, r in zip(above, ratios, strict=True)]
        for bits in (2**k for k in range(8, 18)):
            clock.check()
            with flint.ctx.workprec(bits):
                every = [root for root, _ in factor.complex_roots()]
                roots = [root.real for root in every if root.imag.is_zero()]
                balls = [
                    [flint.arb_poly(top)(root) / flint.arb_poly(below)(root) for top in above]
                    for root in roots
                ]
            if all(
                known is not None or ball.rel_accuracy_bits() > numbers.WIDE_BITS
                for point in balls
                for known, ball in zip(exact, point, strict=True)
            ):
                break
        else:
            raise _TooHard
        with flint.ctx.workprec(bits):
            near += [
                [float((flint.acb_poly(top)(z) / flint.acb_poly(below)(z)).real) for top in above]
                for z in every
                if 0 < float(z.imag) < _NEARLY_REAL * (1 + abs(float(z.real)))
            ]
        points += [
            [
                numbers.mp().mpf(tuple(map(int, ball.mid().man_exp())))
                if known is None
                else fraction(known)
                for known, ball in zip(exact, point, strict=True)
            ]
            for point in balls
        ]
    return points, near
