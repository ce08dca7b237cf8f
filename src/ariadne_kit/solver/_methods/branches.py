"""Equations with conditions, solved branch by branch.

Each way in which the conditions could fall gives equations without any. A root of those counts if
the conditions do fall that way at it. The list is complete if every branch's is.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from itertools import compress, islice, pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from .. import _numbers as numbers
from .._clock import Clock, OutOfTime
from .._evaluate import decide, evaluate, fold, has_conditions, truth_of
from .._matching import peel
from .._numbers import Precise, Real, TooLarge, Undefined, is_exact, store
from .._operators import OPERATORS
from .._residual import holds
from .._tree import LOGIC, ONE, ZERO, Node, call, const, minus, names_in, swap, walk
from .._variables import Domain
from .expansion import UNIT, as_variable, expand
from .joint import solve
from .problem import (
    FEW_CONTENDERS,
    FREE,
    Extent,
    NeedsWorker,
    Point,
    Problem,
    Roots,
    is_wide_extreme,
)

MAX_BRANCHES = 4_096
_INLINE_BRANCHES = 1_024
_MAX_EQUATIONS = 200
_MAX_SWITCHES = 30
_FEW_SIGNS = 3
_FEW_KINKS = 8
_NONLINEAR = OPERATORS.keys() - {"+", "*", "neg", "inv", "const", "var"}
_SIGN_BRANCHES = 3**6
_MAX_LISTED = 2_000
_SAMPLES = 6
_PROBES = (0, 1, -1, 2, 10, -10, 1_000, -1_000, 10**6, -(10**6))
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class _Branch(NamedTuple):
    equations: tuple[Node, ...]
    domains: dict[str, Domain]
    assumed: dict[Node, bool]


def solve_branches(problem: Problem, clock: Clock, *, inline: bool) -> Roots:
    """Like `joint.solve`, for equations that may hold conditions."""
    if len(problem.equations) >= len(problem.unknowns) > FEW_CONTENDERS:
        for node in (n for tree in problem.equations for n in walk(tree) if is_wide_extreme(n)):
            if not problem.known.keys() >= set(names_in(node)):
                if inline:
                    raise NeedsWorker
                return _solve_extreme(node, problem, clock)
    trees = _with_signs_as_conditions(problem, clock)
    if not any(map(has_conditions, trees)):
        return solve(problem, clock, inline=inline)
    trees = [decide(tree, problem.known) for tree in trees]
    open_names = [[n for n in names_in(tree) if n in problem.unknowns] for tree in trees]
    if len(trees) < len(problem.unknowns):
        trees = [trees[index] for index in peel(dict(enumerate(open_names)))]
    problem = replace(problem, equations=tuple(trees))
    if not trees:
        return FREE
    is_split = any(node.op == "if" for tree in trees for node in walk(tree))
    most = MAX_BRANCHES if not inline else _INLINE_BRANCHES
    whole = _Branch(problem.equations, problem.unknowns, {})
    branches = None
    if len(trees) <= _MAX_EQUATIONS or not is_split:
        branches = list(islice(_split(whole, problem, clock), most + 1))
    if branches is None or len(branches) > most:
        if inline:
            raise NeedsWorker
        return _follow_conditions(problem, clock)
    results = []
    for branch in branches:
        clock.check()
        results.append(_solve_branch(branch, problem, clock, inline))
    return _union(results, problem) if is_split else results[0]


def solve_bands(problem: Problem, clock: Clock) -> Roots | None:
    """Solves a few `min` and `max`, as in tax bands, as conditions. A search stalls at their kinks.

    None unless that quickly gives a complete list of whole roots.
    """
    if not 1 < len(problem.unknowns) == len(problem.equations) <= FEW_CONTENDERS:
        return None
    nodes = (node for tree in problem.equations for node in walk(tree) if node.op in _NONLINEAR)
    kinks = [node for node in nodes if not problem.known.keys() >= set(names_in(node))]
    is_straight = all(node.op in ("min", "max") for node in kinks)
    if not is_straight or not 0 < sum(len(node.args) - 1 for node in kinks) <= _FEW_KINKS:
        return None
    split = replace(problem, equations=tuple(map(_extreme_as_condition, problem.equations)))
    with suppress(NeedsWorker):
        roots = solve_branches(split, clock, inline=True)
        is_whole = all(len(point) == len(problem.unknowns) for point in roots.points)
        return roots if is_whole and roots.extent is Extent.ALL else None
    return None


def _extreme_as_condition(node: Node) -> Node:
    args = tuple([_extreme_as_condition(arg) for arg in node.args])
    if node.op not in ("min", "max"):
        return Node(node.op, args, node.value)
    wins = ("<=" if node.op == "min" else ">=",)
    return reduce(lambda a, b: call("if", Node("compare", (a, b), wins), a, b), args)


def _solve_extreme(node: Node, problem: Problem, clock: Clock) -> Roots:
    """Takes one argument of a `max` or `min` as its value, and next the one that beat it there.

    Linear equations are quick to solve, so every argument is tried, which proves the list.
    """
    args, pick = node.args, max if node.op == "max" else min
    # The last is taken first. An extreme most often lies in the middle or at an end.
    waiting = dict.fromkeys(reversed(dict.fromkeys([args[len(args) // 2], args[-1], *args])))
    results: list[Roots] = []
    while waiting:
        arg, _ = waiting.popitem()
        trees = tuple(swap(tree, {node: arg}) for tree in problem.equations)
        try:
            roots = solve_branches(
                replace(problem, equations=trees), Clock(clock.remaining / 3), inline=False
            )
        except OutOfTime:
            if not any(each.points for each in results):
                raise
            return replace(_union(results, problem), extent=Extent.FOUND)
        kept: list[Point] = []
        for point in roots.points:
            values = {**problem.known, **point}
            if len(point) < len(problem.unknowns):
                kept.append({})  # Which argument wins cannot be told, so no value is certain.
            elif all(holds(tree, values, problem.tolerance) for tree in problem.equations):
                kept.append(point)
            else:
                with suppress(Undefined, KeyError):
                    winner = pick(args, key=lambda each: numbers.wide(evaluate(each, values)))
                    waiting[winner] = waiting.pop(winner)
        extent = Extent.ALL if roots.extent is Extent.ALL else Extent.FOUND
        results.append(Roots(kept, roots.method, extent))
        is_quick = roots.method in ("elimination", "sparse") and len(args) <= _MAX_EQUATIONS
        if kept and waiting and not is_quick:
            return replace(_union(results, problem), extent=Extent.FOUND)
    return _union(results, problem)


def _with_signs_as_conditions(problem: Problem, clock: Clock) -> Sequence[Node]:
    """A search can miss a root at the jump of a `sign`, and its three branches cannot.

    Many signs are left alone if none jumps, as in `sign(q)*q**2`, or if they branch too widely.
    """
    nodes = [node for tree in problem.equations for node in walk(tree)]
    signs = [node for node in nodes if node.op == "sign"]
    if not signs or len(problem.equations) > _MAX_EQUATIONS:
        return problem.equations
    trees = [*map(_sign_as_condition, problem.equations)]
    if len(signs) <= _FEW_SIGNS:
        return trees
    smoothed = sum(
        any(other is not factor and factor.args[0] in walk(other) for other in node.args)
        for node in nodes
        for factor in node.args
        if node.op == "*" and factor.op == "sign"
    )
    whole = _Branch(tuple(decide(tree, problem.known) for tree in trees), problem.unknowns, {})
    beyond = islice(_split(whole, problem, clock), _SIGN_BRANCHES, None)
    return problem.equations if smoothed == len(signs) or next(beyond, None) else trees


def _sign_as_condition(node: Node) -> Node:
    args = tuple([_sign_as_condition(arg) for arg in node.args])
    if node.op != "sign":
        return Node(node.op, args, node.value)
    above, below = (Node("compare", (args[0], ZERO), (op,)) for op in "><")
    return call("if", above, ONE, call("if", below, const(-1), ZERO))


def _split(whole: _Branch, problem: Problem, clock: Clock) -> Iterator[_Branch]:
    waiting = [whole]
    while waiting:
        branch = waiting.pop()
        node = next((n for tree in branch.equations for n in walk(tree) if n.op == "if"), None)
        if node is None:
            yield branch
            continue
        clock.check()
        for truth in (False, True):
            domains = dict(branch.domains)
            for name, low, high in _bounds_from(node.args[0], truth, problem.known):
                domains[name] = domains[name].narrowed(low, high)
            if not any(
                d.low is not None and d.high is not None and d.low > d.high
                for d in domains.values()
            ):
                assumed = {node.args[0]: truth}
                trees = tuple(decide(tree, problem.known, assumed) for tree in branch.equations)
                waiting.append(_Branch(trees, domains, branch.assumed | assumed))


def _bounds_from(
    condition: Node, truth: bool, known: Mapping[str, Real]
) -> Iterator[tuple[str, Any, Any]]:
    """Inclusive bounds on single unknowns that follow if a condition falls this way."""
    op, args = condition.op, condition.args
    if op == "not" or op == ("and" if truth else "or"):
        for arg in args:
            yield from _bounds_from(arg, truth != (op == "not"), known)
    if op != "compare" or not (truth or len(args) == 2):
        return
    for symbol, (left, right) in zip(condition.value, pairwise(args), strict=True):
        symbol, gap = symbol if truth else _OPPOSITE[symbol], minus(left, right)
        if symbol == "!=" or not _is_arithmetic(gap, known):
            continue
        with suppress(Undefined):
            form = expand(fold(gap, known))
            constant = form.pop(UNIT, 0)
            if len(form) == 1 and (name := as_variable(*form)):
                (slope,) = form.values()
                edge = numbers.rational(numbers.divide(-constant, slope))
                below = (symbol[0] == "<") == (slope > 0)
                is_point = symbol == "=="
                yield (
                    name,
                    edge if is_point or not below else None,
                    edge if is_point or below else None,
                )


def _is_arithmetic(tree: Node, known: Mapping[str, Real]) -> bool:
    return not any(
        isinstance(known.get(node.value) if node.op == "var" else node.value, str)
        or node.op in ("if", "compare", "in", "not", "and", "or")
        for node in walk(tree)
    )


def _solve_branch(branch: _Branch, problem: Problem, clock: Clock, inline: bool) -> Roots:
    for node in (node for tree in branch.equations for node in walk(tree)):
        if node.op == "undefined":
            return Roots([], "evaluation", undefined=node.value)
    pinned = {n: d.low for n, d in branch.domains.items() if d.low is not None and d.low == d.high}
    roots = _extended(
        pinned,
        Problem(branch.equations, branch.domains, problem.known, problem.tolerance),
        clock,
        inline,
    )
    if branch.assumed and len(problem.unknowns) == 1 and {} in roots.points:
        roots = _sampled(branch, problem, clock)
    if not branch.assumed:
        return roots
    kept = [point for point in roots.points if _falls_as_assumed(branch, point, problem)]
    # If the conditions refuse the few roots that stood for many, others may still fit them.
    least = {Extent.FIRST: 2, Extent.SAMPLES: 1}.get(roots.extent, 0)
    return replace(roots, points=kept, extent=Extent.FOUND if len(kept) < least else roots.extent)


def _extended(point: Point, problem: Problem, clock: Clock, inline: bool) -> Roots:
    """The roots that have these values, with all that follows from them."""
    held = {n: v if is_exact(v) or isinstance(v, float) else Precise(v) for n, v in point.items()}
    known = {**problem.known, **held}
    is_open = [not known.keys() >= set(names_in(tree)) for tree in problem.equations]
    rest = list(compress(problem.equations, is_open))
    closed = compress(problem.equations, map(operator.not_, is_open))
    if not all(holds(tree, known, problem.tolerance) for tree in closed):
        return Roots([], "evaluation")
    used = {name for tree in rest for name in names_in(tree)}
    unknowns = {n: domain for n, domain in problem.unknowns.items() if n in used and n not in known}
    if not rest:
        return Roots([point], "evaluation")
    rest_problem = Problem(tuple(rest), unknowns, known, problem.tolerance)
    roots = solve(rest_problem, clock, inline=inline)
    points, extent = [], roots.extent
    for found in roots.points:
        try:
            admitted = {name: unknowns[name].admit(store(value)) for name, value in found.items()}
        except TooLarge:
            extent = Extent.FOUND
            continue
        if None in admitted.values():
            continue
        found = {n: v if is_exact(v) else found[n] for n, v in admitted.items()}
        further = _extended(found, rest_problem, clock, inline) if found else FREE
        # A root that is proved to be there must not be denied because no float passes its check.
        lost = (
            not further.points
            and roots.method in ("boxes", "certified")
            and len(rest) <= len(unknowns)
        )
        extent = max(extent, Extent.FOUND if lost else further.extent, key=list(Extent).index)
        points += [{**point, **more} for more in further.points]
    return Roots(points, roots.method, extent, roots.contradiction, roots.undefined)


def _sampled(branch: _Branch, problem: Problem, clock: Clock) -> Roots:
    """For a branch on which the one unknown drops out, so that only its conditions limit it.

    They can change only at the edges of their comparisons, so points between those tell all.
    """
    ((name, domain),) = branch.domains.items()
    if (options := domain.options(_MAX_LISTED)) is not None:
        return Roots([{name: option} for option in options], "enumeration")
    edges, is_complete = {end for end in (domain.low, domain.high) if end is not None}, True
    for node in (node for condition in branch.assumed for node in walk(condition)):
        for pair in _compared(node):
            bounds = [*_bounds_from(Node("compare", pair, ("==",)), True, problem.known)]
            edges.update(low for _, low, _ in bounds)
            gap = minus(pair[0], pair[1])
            if not bounds and name in names_in(gap):
                is_complete = False
                edges.update(_crossings(gap, replace(problem, unknowns=branch.domains), clock))
        tested = node.args if node.op in ("not", "and", "or") else ()
        is_complete &= all(each.op in LOGIC for each in tested)
    is_complete &= all(condition.op in LOGIC for condition in branch.assumed)
    if domain.integer:
        edges = {whole for edge in edges for whole in (math.floor(edge), math.ceil(edge))}
    marks = sorted(edges or {0})
    between: set[Real] = {
        a + Fraction(k, 4) * (b - a) for a, b in pairwise(marks) for k in (1, 2, 3)
    }
    between |= {end + step for end in (marks[0], marks[-1]) for step in _PROBES}
    between = {round(v) if domain.integer else numbers.tidy(Fraction(v)) for v in between} - edges

    def fitting(values: Iterable[Real]) -> list[Point]:
        points = ({name: value} for value in sorted(values, key=abs) if value in domain)
        return [point for point in points if _falls_as_assumed(branch, point, problem)]

    inside = fitting(between)[:_SAMPLES]
    # If some edge is missing, a sample may have hit it, as 2 does in `x*x == 4`.
    beside = (point[name] + Fraction(side, 10**9) for point in inside for side in (-1, 1))
    is_range = inside and (is_complete or domain.integer or fitting(beside))
    extent = Extent.SAMPLES if is_range else Extent.ALL if is_complete else Extent.FOUND
    return Roots([*fitting(edges), *inside], "branches", extent)


def _compared(node: Node) -> list[tuple[Node, Node]]:
    if node.op == "in":
        return [(node.args[0], option) for option in node.args[1:]]
    return [*pairwise(node.args)] if node.op == "compare" else []


def _crossings(gap: Node, problem: Problem, clock: Clock) -> list[Real]:
    """Where the two sides of a comparison that is not linear are quickly found to meet."""
    if _is_arithmetic(gap, problem.known):
        with suppress(NeedsWorker, Undefined):
            points = solve(replace(problem, equations=(gap,)), clock, inline=True).points
            return [numbers.settle(value) for point in points for value in point.values()]
    return []


def _falls_as_assumed(branch: _Branch, point: Point, problem: Problem) -> bool:
    """A condition on a value that the point leaves open is taken on trust."""
    values = {**problem.known, **point}
    try:
        fits = all(truth_of(c, values) in (truth, None) for c, truth in branch.assumed.items())
    except Undefined:
        return False
    whole = len(point) == len(problem.unknowns)
    return fits and (
        not whole or all(holds(tree, values, problem.tolerance) for tree in branch.equations)
    )


def _union(results: list[Roots], problem: Problem) -> Roots:
    points = [point for roots in results for point in roots.points]
    extent = max((roots.extent for roots in results), key=list(Extent).index, default=Extent.ALL)
    if all(len(point) == len(problem.unknowns) for point in points):
        spare = len(problem.equations) > len(problem.unknowns)
        contradiction = not points and spare and any(roots.contradiction for roots in results)
        return Roots(points, "branches", extent, contradiction)
    # Some branch leaves a value open, and may or may not be one that the conditions allow.
    first, *others = points
    common = {
        name: value
        for name, value in first.items()
        if all(name in other and numbers.close(value, other[name], 1e-12) for other in others)
    }
    return Roots(
        [common], "branches", Extent.ALL if common and extent is Extent.ALL else Extent.FOUND
    )


def _follow_conditions(problem: Problem, clock: Clock) -> Roots:
    """For too many branches to try: solves the one at the guess, then the one at its root."""
    point: Point = {name: _start(domain) for name, domain in problem.unknowns.items()}
    tried = []
    for _ in range(_MAX_SWITCHES):
        values = {**problem.known, **point}
        trees = tuple(decide(tree, values) for tree in problem.equations)
        if trees in tried or any(map(has_conditions, trees)):
            break
        tried.append(trees)
        clock.check()
        roots = _extended({}, replace(problem, equations=trees), clock, False)
        points = [each for each in roots.points if len(each) == len(problem.unknowns)]
        fitting = [
            each
            for each in points
            if all(
                holds(tree, {**problem.known, **each}, problem.tolerance)
                for tree in problem.equations
            )
        ]
        if fitting or not points:
            return Roots(fitting, "branches", Extent.FOUND)
        point = points[0]
    return Roots([], "branches", Extent.FOUND)


def _start(domain: Domain) -> float:
    low, high = domain.span
    if domain.guess is not None:
        return domain.guess
    return (
        (low + high) / 2
        if domain.low is not None and domain.high is not None
        else max(low, min(0.0, high))
    )
