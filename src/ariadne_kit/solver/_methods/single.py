"""One unknown: each equation proposes candidates, and the others filter them."""

from collections.abc import Mapping

from .._clock import Clock
from .._evaluate import evaluate, fold
from .._numbers import Number, TooLarge, Undefined, store
from .._residual import STRICT, holds
from .._tree import Node, call, const, occurrences, size
from .._variables import Domain
from .inversion import invert
from .polynomials import solve_ratio
from .problem import FREE, Extent, NeedsWorker, Point, Problem, Roots

# The cost of a search grows with the tree, and of its derivative with the square.
_INLINE_NODES = 400
_MAX_ENUMERATED = 2_000
_PROBES = (0.137, -1.713, 113.7, -7.31e9, 6.18e19, 3.17e-19, 0.83)
_PREFERENCE = list(Extent)


def solve_single(problem: Problem, clock: Clock, *, inline: bool) -> Roots:
    ((name, domain),) = problem.unknowns.items()
    known, equations = problem.known, problem.equations
    if len(equations) == 1:
        return _roots(equations[0], name, domain, known, clock, inline)
    results, rootless = [], False
    for equation in sorted(equations, key=lambda tree: occurrences(tree).count(name)):
        roots = _roots(equation, name, domain, known, clock, inline)
        if roots.is_free:
            continue
        allowed = [point for point in roots.points if _is_allowed(point[name], domain)]
        rootless = rootless or not allowed
        kept = [point for point in allowed if fits(point, problem)]
        if kept and roots.extent is Extent.ALL:
            return Roots(kept, roots.method)
        results.append(Roots(kept, roots.method, roots.extent))
    if not results:
        return FREE
    # A rounded input can spoil one equation's candidate while another's satisfies them all.
    best = min(results, key=lambda roots: (not roots.points, _PREFERENCE.index(roots.extent)))
    return Roots(best.points, best.method, best.extent, not best.points and not rootless)


def _is_allowed(value: Number, domain: Domain) -> bool:
    try:
        return domain.admit(store(value)) is not None
    except TooLarge:
        return False


def is_root(point: Point, problem: Problem) -> bool:
    """Whether its values are allowed and, unless it leaves some open, satisfy the equations."""
    allowed = all(_is_allowed(value, problem.unknowns[name]) for name, value in point.items())
    partial = len(point) < len(problem.unknowns)
    return allowed and (partial or fits(point, problem))


def fits(point: Point, problem: Problem) -> bool:
    values = {**problem.known, **point}
    return all(holds(equation, values, problem.tolerance) for equation in problem.equations)


def _roots(
    equation: Node,
    name: str,
    domain: Domain,
    known: Mapping[str, Number],
    clock: Clock,
    inline: bool,
) -> Roots:
    try:
        roots = _inverted(equation, name, domain, known)
        if roots is not None and roots.points:
            return roots
        # What would be `0*x = 0` but for a rounded input has no root, or one made of noise.
        if _holds_anywhere(equation, name, known):
            return FREE
        if roots is None and inline and size(equation) > _INLINE_NODES:
            raise NeedsWorker
        if roots is None and size(equation) > _INLINE_NODES:
            roots = _high_degree(fold(equation, known), name, domain, clock)
        return roots or _search(fold(equation, known), name, domain, clock)
    except TooLarge:
        raise
    except Undefined as error:
        return Roots([], "evaluation", undefined=str(error))


def _high_degree(f: Node, name: str, domain: Domain, clock: Clock) -> Roots | None:
    """For a long series, such as a loan's cash flows, that is too much for `solve_ratio`."""
    from .nesting import nestings
    from .recurrence import solve_high_degree

    if solve_ratio(f, name, clock) is not None:
        return None
    # In `1 + r` the coefficients are the payments; in `r` they are huge, and cancel.
    outer, inner = next(nestings(f, name), (f, None))
    levels = solve_high_degree(outer, name, clock)
    if inner is None or levels is None or levels.is_free:
        return levels
    gaps = [fold(call("+", inner, const(-point[name])), {}) for point in levels.points]
    return _union([Roots([], levels.method), *(_search(gap, name, domain, clock) for gap in gaps)])


def _holds_anywhere(equation: Node, name: str, known: Mapping[str, Number]) -> bool:
    defined = 0
    for probe in _PROBES:
        point = {**known, name: probe}
        try:
            evaluate(equation, point)
        except TooLarge:
            return False
        except Undefined:
            continue
        if not holds(equation, point, STRICT):
            return False
        defined += 1
    return defined > len(_PROBES) // 2


def _search(f: Node, name: str, domain: Domain, clock: Clock) -> Roots:
    if f.op == "const":
        return Roots([], "evaluation") if f.value else FREE
    if f.op == "*":
        # A product is zero only where a factor is, however small the others become.
        return _union([_search(factor, name, domain, clock) for factor in f.args])
    if f.op in ("neg", "abs", "sqrt"):
        return _search(f.args[0], name, domain, clock)
    if f.op == "**" and f.args[1].op == "const" and f.args[1].value > 0:
        return _search(f.args[0], name, domain, clock)
    if f.op in ("exp", "inv"):
        return Roots([], "inversion")
    roots = solve_ratio(f, name, clock)
    if roots is not None:
        return roots
    options = domain.options(_MAX_ENUMERATED)
    if options is not None:
        return Roots([{name: option} for option in options], "enumeration")
    from .isolation import isolate

    roots = _inverted(f, name, domain, {}) or _outside_in(f, name, domain, clock)
    roots = roots or isolate(f, name, domain, clock)
    if roots.extent is not Extent.FOUND:
        return roots
    from .recurrence import holds_every_root

    # Intervals cannot settle the 0/0 that an annuity has at a rate of zero.
    is_all = holds_every_root(f, name, [point[name] for point in roots.points], domain, clock)
    return Roots(roots.points, roots.method) if is_all else roots


def _outside_in(f: Node, name: str, domain: Domain, clock: Clock) -> Roots | None:
    """Solves for a part that holds the unknown first, and then for the unknown inside it."""
    from .nesting import nestings

    for outer, inner in nestings(f, name):
        try:
            levels = solve_ratio(outer, name, clock) or _inverted(outer, name, Domain(), {})
        except TooLarge:
            continue
        if levels is None or levels.is_free or levels.extent is not Extent.ALL:
            continue
        real = [point[name] for point in levels.points if holds(outer, point, STRICT)]
        gaps = [fold(call("+", inner, const(-level)), {}) for level in real]
        parts = [_search(gap, name, domain, clock) for gap in gaps]
        return _union([Roots([], levels.method), *parts])
    return None


def _inverted(f: Node, name: str, domain: Domain, known: Mapping[str, Number]) -> Roots | None:
    roots = invert(f, name, domain, known)
    # The first few periods say little about which whole numbers are roots.
    return None if roots and domain.integer and roots.extent is not Extent.ALL else roots


def _union(parts: list[Roots]) -> Roots:
    if any(part.is_free for part in parts):
        return FREE
    weakest = max(parts, key=lambda part: (_PREFERENCE.index(part.extent), len(part.points)))
    return Roots([point for part in parts for point in part.points], weakest.method, weakest.extent)
