"""Several unknowns: picks the cheapest sound method for a system of any shape."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from typing import NamedTuple

from msgspec.structs import replace

from .. import _numbers as numbers
from .._clock import Clock
from .._evaluate import evaluate, fold
from .._matching import components, peel
from .._numbers import Real, TooLarge, Undefined
from .._operators import derivative
from .._tree import Node, names_in, occurrences, size
from .._variables import Domain
from .elimination import Row, eliminate
from .expansion import (
    UNIT,
    Form,
    Monomial,
    as_tree,
    as_variable,
    cleared,
    expand,
    monomial_names,
)
from .inversion import invert
from .problem import FREE, INLINE_NODES, Extent, NeedsWorker, Point, Problem, Roots
from .single import fits, is_root, solve_single
from .substitution import Reduction

EXACT_UNKNOWNS = 40
_SYMBOLIC_UNKNOWNS = 16
# Up to here a Gröbner basis does what `recurrence` would.
_CHAIN_UNKNOWNS = 12
_MAX_COMBINATIONS = 10_000
_CONTRADICTION = Roots([], "elimination", contradiction=True)


def solve(problem: Problem, clock: Clock, *, inline: bool) -> Roots:
    """The candidates for a block. Raises `NeedsWorker` if `inline` and the cost may be large."""
    if len(problem.unknowns) == 1:
        return solve_single(problem, clock, inline=inline)
    free = FREE
    try:
        if inline and not _is_small(problem.equations):
            problem = _small_core(problem)
        for part in _useful_parts(problem):
            roots = _CONTRADICTION if part is None else _solve_part(part, problem, clock, inline)
            if not roots.is_free:
                return roots
            free = roots if roots.extent is not Extent.ALL else free
    except TooLarge:
        raise
    except Undefined as error:
        return Roots([], "evaluation", undefined=str(error))
    return free


def _is_small(trees: Iterable[Node]) -> bool:
    return all(total <= INLINE_NODES for total in accumulate(map(size, trees)))


def _small_core(problem: Problem) -> Problem:
    """Most of a large graph that lacks inputs peels away. Else raises `NeedsWorker`."""
    if len(problem.equations) >= len(problem.unknowns):
        raise NeedsWorker
    trees = [fold(equation, problem.known) for equation in problem.equations]
    core = peel(dict(enumerate(map(names_in, trees))))
    if not _is_small(trees[index] for index in core):
        raise NeedsWorker
    return replace(problem, equations=tuple(problem.equations[index] for index in core))


class _Part(NamedTuple):
    """Connected equations: as written, folded with the known values, and multiplied out."""

    originals: list[Node]
    trees: list[Node]
    forms: list[Form]

    def rows(self, problem: Problem) -> list[Row[Monomial]]:
        pairs = zip(self.forms, self.originals, strict=True)
        return [_row(form, _largest_constant(original, problem)) for form, original in pairs]


def _row(form: Form, scale: Real = 0) -> Row[Monomial]:
    factors = {monomial: value for monomial, value in form.items() if monomial}
    return Row(factors, form.get(UNIT, 0), scale)


def _largest_constant(equation: Node, problem: Problem) -> Real:
    """So that `x + a = b` is judged by the size of `a` and `b`, not of their difference."""
    terms = (fold(term, problem.known) for term in equation.args)
    sizes = (numbers.store(abs(term.value)) for term in terms if term.op == "const")
    return max(sizes, default=0)


def _useful_parts(problem: Problem) -> Iterator[_Part | None]:
    """The groups of equations that may determine something. None stands for a false one."""
    trees = [fold(equation, problem.known) for equation in problem.equations]
    forms = [expand(tree) for tree in trees]
    names = {}
    for index, form in enumerate(forms):
        used = set[str]().union(*map(monomial_names, form))
        if len(used) < len(set(occurrences(trees[index]))):
            trees[index] = fold(as_tree(form), {})
        if used:
            names[index] = sorted(used)
        elif form:
            scale = _largest_constant(problem.equations[index], problem)
            if numbers.store(abs(form[UNIT])) > problem.tolerance * scale:
                yield None
    for group in components({index: names[index] for index in peel(names)}):
        originals = [problem.equations[index] for index in group]
        yield _Part(originals, [trees[index] for index in group], [forms[index] for index in group])


def _solve_part(part: _Part, whole: Problem, clock: Clock, inline: bool) -> Roots:
    names = dict.fromkeys(name for tree in part.trees for name in names_in(tree))
    unknowns = {name: whole.unknowns[name] for name in names}
    problem = Problem(tuple(part.trees), unknowns, {}, whole.tolerance)
    if len(unknowns) == 1:
        return _solve_alone(problem, clock, inline)
    if all(map(_is_linear, part.forms)):
        linear = _solve_linear(part, whole, len(unknowns), clock, inline)
        # Bounds can cut a line of roots down to one point, or to none.
        bounded = any(replace(domain, guess=None) != Domain() for domain in unknowns.values())
        if linear.is_free and bounded and len(part.trees) >= len(unknowns):
            return linear if _has_curve(problem) else replace(linear, extent=Extent.FOUND)
        return linear
    independent = problem
    is_short = len(part.forms) < len(unknowns)
    if len(unknowns) <= EXACT_UNKNOWNS and (is_short or not _each_has_own_term(part.forms)):
        trees = _independent_trees(part, whole, clock, inline)
        if trees is None:
            return _CONTRADICTION
        independent = replace(problem, equations=trees)
    if len(independent.equations) < len(unknowns):
        roots = _solve_short(problem, independent, clock, inline)
        if roots is not None:
            return roots
    found = _solve_reduced(problem, clock, inline) if len(unknowns) <= _SYMBOLIC_UNKNOWNS else None
    if found is not None and found.extent is Extent.ALL:
        return found
    if (every := _enumerated(problem)) is not None:
        return every
    if inline:
        raise NeedsWorker
    from .recurrence import solve_recurrence
    from .search import solve_nonlinear

    chain = solve_recurrence(problem, clock) if len(unknowns) > _CHAIN_UNKNOWNS else None
    return chain or solve_nonlinear(problem, found, clock)


def _enumerated(problem: Problem) -> Roots | None:
    """Every combination that fits, if all the unknowns together have few values."""
    options = [domain.options(_MAX_COMBINATIONS) for domain in problem.unknowns.values()]
    known = [each for each in options if each is not None]
    if len(known) < len(options) or math.prod(map(len, known)) > _MAX_COMBINATIONS:
        return None
    points = (dict(zip(problem.unknowns, values, strict=True)) for values in product(*known))
    return Roots([point for point in points if fits(point, problem)], "enumeration")


def _solve_alone(problem: Problem, clock: Clock, inline: bool) -> Roots:
    """For one unknown of several. The caller cannot check equations that still lack the others."""
    roots = solve_single(problem, clock, inline=inline)
    return replace(roots, points=[p for p in roots.points if not p or fits(p, problem)])


def _is_linear(form: Form) -> bool:
    return all(not monomial or as_variable(monomial) for monomial in form)


def _solve_linear(part: _Part, whole: Problem, count: int, clock: Clock, inline: bool) -> Roots:
    if not inline and count > EXACT_UNKNOWNS:
        from .sparse import solve_sparse

        roots = solve_sparse(part.forms, whole.tolerance)
        if roots is not None:
            return roots
    rows = eliminate(part.rows(whole), whole.tolerance, clock, inline=inline)
    if rows is None:
        return _CONTRADICTION
    point: Point = {}
    for row in rows:
        if len(row.factors) == 1:
            name = as_variable(*row.factors) or ""
            point[name] = -row.constant if row.exact else numbers.wide(-row.constant)
    return Roots([point], "elimination")


def _each_has_own_term(forms: list[Form]) -> bool:
    """If so, none can repeat or contradict the others, and elimination has nothing to find."""
    uses = Counter(monomial for form in forms for monomial, factor in form.items() if factor)
    return all(any(m and form[m] and uses[m] == 1 for m in form) for form in forms)


def _independent_trees(
    part: _Part, whole: Problem, clock: Clock, inline: bool
) -> tuple[Node, ...] | None:
    """Eliminates as if each monomial were a variable: `x*y + c = 10` and `x*y = 4` give `c = 6`."""
    alone = (m for form in part.forms for m in form if len(monomial_names(m)) == 1)
    rows = eliminate(part.rows(whole), whole.tolerance, clock, inline=inline, last=frozenset(alone))
    if rows is None:
        return None
    trees = []
    for row in rows:
        form = {**row.factors, UNIT: row.constant}
        rounded = form if row.exact else {m: numbers.wide(value) for m, value in form.items()}
        trees.append(fold(as_tree(rounded), {}))
    return tuple(trees)


def _solve_short(
    problem: Problem, independent: Problem, clock: Clock, inline: bool
) -> Roots | None:
    """What too few equations still determine, or None if it takes a search to tell."""
    trees = list(independent.equations)
    if len(problem.unknowns) <= _SYMBOLIC_UNKNOWNS:
        reduced = Reduction(problem.equations, list(problem.unknowns)).equations
        trees += reduced
        cancelled = tuple(_without_common_factor(tree, problem) for tree in reduced)
        if sum(len(names_in(tree)) for tree in cancelled) < sum(len(names_in(t)) for t in reduced):
            roots = solve(replace(problem, equations=cancelled), clock, inline=inline)
            if not roots.is_free:
                return roots
    roots = _solve_ratios(independent, clock, inline)
    if not roots.is_free:
        return roots
    for tree in trees:
        if len(names := names_in(tree)) == 1:
            unknown = {name: problem.unknowns[name] for name in names}
            roots = _solve_alone(Problem((tree,), unknown, {}, problem.tolerance), clock, inline)
            if not roots.is_free:
                return replace(roots, method="elimination")
    # Too few equations can still have just one real root, as `x**2 + y**2 = 0` has.
    square = len(problem.equations) >= len(problem.unknowns)
    if _may_determine(independent, clock, inline) or (square and not _has_curve(problem)):
        return None
    return FREE


def _has_curve(problem: Problem) -> bool:
    """Whether it is quickly seen that no unknown is the same in all the roots."""
    tree, draw, seen = problem.equations[0], random.Random(0), []
    names = names_in(tree)
    if len(names) < len(problem.unknowns) or len(names) > EXACT_UNKNOWNS:
        return False
    for name in (name for name in names * 3 if occurrences(tree).count(name) == 1):
        others = {n: draw.uniform(1.1, 1.9) for n in names if n != name}
        try:
            roots = invert(tree, name, problem.unknowns[name], others)
            points = [{**others, **point} for point in (roots.points if roots else []) if point]
            seen += [point for point in points if is_root(point, problem)]
        except Undefined:
            continue
    return all(len({float(point[name]) for point in seen}) > 1 for name in names)


def _solve_ratios(problem: Problem, clock: Clock, inline: bool) -> Roots:
    """For equations that are linear but for a divisor each, such as a share or a mixing ratio."""
    forms, divisors = [], []
    for form in map(expand, problem.equations):
        whole, divisor = cleared(form) or (form, {UNIT: 1})
        forms.append(whole)
        divisors.append(divisor)
    if not all(map(_is_linear, (*forms, *divisors))):
        return FREE

    def rank(*more: Form) -> int | None:
        rows = eliminate([*map(_row, (*forms, *more))], problem.tolerance, clock, inline=inline)
        return None if rows is None else len(rows)

    if (own := rank()) is None:
        return _CONTRADICTION
    if any(divisor.keys() != {UNIT} and rank(divisor) == own for divisor in divisors):
        raise Undefined("division by zero")
    trees = tuple(fold(as_tree(form), {}) for form in forms)
    return solve(replace(problem, equations=trees), clock, inline=inline)


def _without_common_factor(tree: Node, problem: Problem) -> Node:
    """A mass, which cannot be zero, drops out of `m*g*h = m*v**2/2`."""
    form = expand(tree)
    if not form:
        return tree
    common = frozenset(
        (atom, power)
        for atom, power in frozenset.intersection(*form)
        if atom.op == "var" and (power < 0 or 0 not in problem.unknowns[atom.value])
    )
    rest = fold(as_tree({monomial - common: factor for monomial, factor in form.items()}), {})
    # A bare number may be only the rounding by which two equations differ.
    return rest if common and rest.op != "const" else tree


def _may_determine(problem: Problem, clock: Clock, inline: bool) -> bool:
    """Whether too few equations can still pin something, by their Jacobian at a random point."""
    draw = random.Random(0)
    point = {name: draw.uniform(0.3, 0.9) for name in problem.unknowns}
    try:
        rows = [
            Row({n: v for n in names_in(tree) if (v := evaluate(derivative(tree, n), point))}, 0.0)
            for tree in problem.equations
        ]
    except Undefined:
        return True
    reduced = eliminate(rows, problem.tolerance, clock, inline=inline) or []
    return len(reduced) < len(rows) or any(len(row.factors) == 1 for row in reduced)


def _solve_reduced(problem: Problem, clock: Clock, inline: bool) -> Roots | None:
    reduction = Reduction(problem.equations, list(problem.unknowns))
    if len(reduction.unknowns) > 1:
        return None
    unknowns = {name: problem.unknowns[name] for name in reduction.unknowns}
    reduced = Problem(tuple(reduction.equations), unknowns, {}, problem.tolerance)
    roots = solve_single(reduced, clock, inline=inline)
    # Equations that restate each other but for a rounded input leave a false remainder.
    probes = (reduction.extend(dict.fromkeys(unknowns, x)) for x in (0.137, 113.7))
    if roots.is_free or (not roots.points and all(p and fits(p, problem) for p in probes)):
        return None
    points = [full for point in roots.points if (full := reduction.extend(point)) is not None]
    return Roots(points, "substitution", roots.extent, roots.contradiction)
