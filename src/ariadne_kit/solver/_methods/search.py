"""A nonlinear block in a worker: algebra if it is polynomial, then boxes, then Newton's method.

What each finds is gathered here into one list, which is called complete only after a proof.
"""

import functools
import time
from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace
from scipy.linalg import qr

from .. import _numbers as numbers
from .._clock import Clock, OutOfTime
from .._evaluate import evaluate
from .._numbers import Undefined
from .._operators import PIECEWISE
from .._tree import walk
from .certificates import inverses, isolate_roots
from .descent import DENSE_UNKNOWNS, dense
from .direct import solve_once
from .groebner import AlgebraicRoots, is_polynomial, solve_polynomial
from .messages import Progress, Question, Sequel, Unfinished, pose_trees
from .newton import Multistart
from .problem import MAX_BOXES, MAX_ROOTS, Extent, Point, Problem, Roots
from .program import Array
from .pruning import Pruner, can_prune, middles, packed, unpacked
from .single import is_root
from .system import System

_FIRST_ALGEBRA_SECONDS = 0.5
# Counted, not timed, so that results repeat: some tenths of a second.
_FIRST_PRUNING = 1_500_000
# Beyond this the search through boxes has little hope, and is not given the rest of the time.
_BOUNDED = 1e30
_QUICK_ROUNDS = 2
_ROUNDS = 4
_LAST_ROUNDS = 24
_CURVE_TRIALS = 24
# A constant with fewer bits than the first is meant exactly. With more than the second, it has
# about as many digits as a float, and most likely stands for another number.
_SHORT_BITS, _ROUNDED_BITS = 30, 45


class _WorkClock(Clock):
    """Also runs out after some CPU time, so that a busy machine does not change the method."""

    def __init__(self, timeout: float) -> None:
        super().__init__(timeout)
        self._end = time.process_time() + _FIRST_ALGEBRA_SECONDS

    @property
    def remaining(self) -> float:
        return min(super().remaining, self._end - time.process_time())


def solve_nonlinear(problem: Problem, found: Roots | None, clock: Clock) -> Roots:
    """For folded trees. `found` is what substitution gave without proving it complete."""
    exact, unfinished = None, False
    if is_polynomial(problem):
        try:
            exact = solve_polynomial(problem, _WorkClock(clock.remaining / 3))
        except OutOfTime:
            unfinished = True
    if exact is not None and is_conclusive(exact, problem, clock):
        return exact
    question = pose_trees(problem)
    seeds = [point for roots in (found, exact) if roots for point in roots.points]
    seeds += exact.nearly_real if exact else []
    search = Search(System.of(question))
    roots = search.begin(question, [p for p in seeds if len(p) == len(problem.unknowns)], clock)
    if exact is not None and exact.extent is Extent.ALL:
        # The search has looked only for what the rounding of an input might hide.
        admitted = any(is_root(point, problem) for point in roots.points)
        return Roots(roots.points, roots.method, roots.extent) if admitted else exact
    if found is not None and found.extent in (Extent.FIRST, Extent.SAMPLES):
        many = sum(is_root(point, problem) for point in found.points) > 1
        if many and roots.extent is Extent.FOUND and not isinstance(roots, Unfinished):
            whole = all(len(point) == len(problem.unknowns) for point in roots.points)
            roots = replace(roots, extent=found.extent) if whole else roots
    if unfinished and roots.extent is not Extent.ALL:
        sequel = Sequel(question, Progress(), list(problem.unknowns), True)
        if isinstance(roots, Unfinished):
            sequel.progress = roots.sequel.progress
        return Unfinished(**{**asdict(roots), "sequel": sequel})
    return roots


def is_conclusive(exact: AlgebraicRoots, problem: Problem, clock: Clock) -> bool:
    """Algebra is exact, so it denies a root that is there but for the rounding of a constant.

    Rounding `sqrt(2)` can lift a tangent clear of its circle, or push a root over a bound.
    """
    if exact.extent is Extent.FOUND:
        return False
    constants = [n.value for tree in problem.equations for n in walk(tree) if n.op == "const"]
    digits = max((numbers.bits(c) if numbers.is_exact(c) else np.inf for c in constants), default=0)
    admitted = [point for point in exact.points if is_root(point, problem)]
    if not admitted:
        return digits < _SHORT_BITS and len(problem.equations) <= len(problem.unknowns)
    finite = exact.extent is Extent.ALL and len(admitted[0]) == len(problem.unknowns)
    if digits < _ROUNDED_BITS or not finite:
        return True
    return Search(System.of(pose_trees(problem))).agrees_with(
        admitted, [*exact.points, *exact.nearly_real], clock
    )


class Search:
    def __init__(self, system: System) -> None:
        self._system, self._program = system, system.program
        self._count = system.shape[1]
        self._spare = system.shape[0] > system.shape[1]
        self._small = max(system.shape) <= DENSE_UNKNOWNS

    @functools.cached_property
    def _square(self) -> System:
        """As many equations as unknowns. Any root of them all is among the roots of these."""
        system = self._system
        if not (self._spare and self._small):
            return system
        x = Multistart(system, 0).starts(8, 0)[:, 3:]
        cells = np.nan_to_num(system.linearise(x)[1], posinf=0, neginf=0)
        matrices = dense(system, cells)
        matrices /= abs(matrices).max(axis=2, keepdims=True) + 1e-300
        best = matrices[np.linalg.svd(matrices, compute_uv=False)[:, -1].argmax()]
        rows = sorted(qr(best.T, pivoting=True)[2][: self._count].tolist())
        equations = tuple(system.problem.equations[row] for row in rows)
        return System.of(pose_trees(replace(system.problem, equations=equations)))

    @functools.cached_property
    def pruner(self) -> Pruner | None:
        return Pruner(self._square) if can_prune(self._square) else None

    def begin(self, question: Question, seeds: Sequence[Point], clock: Clock) -> Roots:
        """What a short search finds: `Unfinished`, if a longer one may prove it."""
        progress = Progress(seeds=[self._as_rows(seeds).tobytes()])
        if self._small and not self._spare and self._count == self._system.shape[0]:
            x, proved = solve_once(self._system)
            if x is not None and proved:
                passed, boxes = isolate_roots(self._system, x[:, None])
                if passed[0]:
                    return replace(
                        self.conclude(Progress(roots=packed(boxes)), clock), method="certified"
                    )
            progress.seeds += [] if x is None else [x.tobytes()]
        if self.pruner is not None:
            progress.add(self.pruner.run(self.pruner.whole, clock.remaining / 3, _FIRST_PRUNING))
        hopeful = progress.is_worth_going_on(self._count)
        hopeful = hopeful and abs(unpacked(progress.open, self._count)).max() < _BOUNDED
        roots = self.conclude(progress, clock, _QUICK_ROUNDS if hopeful else _ROUNDS)
        whole = all(len(point) == self._count for point in roots.points)
        if not (hopeful and whole and roots.extent is Extent.FOUND):
            return roots
        progress.seeds, progress.confirmed = [], self._as_rows(roots.points).tobytes()
        return Unfinished(
            **asdict(roots), sequel=Sequel(question, progress, self._program.names, False)
        )

    def agrees_with(self, roots: Sequence[Point], seeds: Sequence[Point], clock: Clock) -> bool:
        """Whether floats tell these roots apart, and Newton's method finds no other."""
        known = self._as_rows(roots)
        floor = 1e-15 * abs(known).max()

        def matches(x: Array) -> int:
            return int((abs(known - x) <= 1e-7 * abs(x) + floor).all(axis=1).sum())

        if any(matches(x) > 1 for x in known):
            return False
        whole = np.clip(self._program.box, -_BOUNDED, _BOUNDED)[:, :, None]
        progress = Progress(open=packed(whole), seeds=[self._as_rows(seeds).tobytes()])
        found = self.conclude(progress, clock, _QUICK_ROUNDS)
        if found.extent is Extent.SAMPLES or any(len(p) < self._count for p in found.points):
            return False
        allowed = [point for point in found.points if is_root(point, self._system.problem)]
        return all(map(matches, self._as_rows(allowed)))

    def _as_rows(self, points: Sequence[Point]) -> Array:
        return np.array([[float(point[name]) for name in self._program.names] for point in points])

    def conclude(self, progress: Progress, clock: Clock, rounds: int = _LAST_ROUNDS) -> Roots:
        """The roots in the boxes, and if some are still open, those that Newton's method finds."""
        complete = not (progress.open or progress.unsettled)
        complete = complete and (bool(progress.roots) or self.pruner is not None)
        newton = Multistart(self._system, clock.remaining)
        boxes = _distinct(unpacked(progress.roots, self._count))
        unproved: list[Array] = []
        if self._spare or not complete:
            boxes, unproved = self._look_further(newton, progress, boxes, rounds)
        roots = [self._refined(box, not newton.is_overdue) for box in boxes.transpose(2, 0, 1)]
        kept = [x for x in roots if self._is_root(x)]
        if not complete and (curve := self._curve(newton, unproved, kept)) is not None:
            return curve
        if complete and not kept and not self._spare:
            kept = self._just_outside(newton)
        earlier = [] if complete else [*self._points_in([progress.confirmed]).T]
        points = newton.confirm(unproved, newton.merged(kept, earlier))
        # A proved root that fails its check must not be denied.
        complete = complete and (self._spare or len(kept) >= len(roots))
        extent = Extent.ALL if complete else Extent.FOUND
        if not complete and len(points) >= (MAX_ROOTS if unproved else MAX_BOXES):
            extent = Extent.FIRST
        return Roots(
            [self._shortened(x) for x in points],
            "boxes" if complete else "newton",
            extent,
            contradiction=self._spare and not points,
        )

    def _points_in(self, items: list[bytes]) -> Array:
        return np.frombuffer(b"".join(items)).reshape(-1, self._count).T

    def _is_root(self, x: Array) -> bool:
        return self._system.satisfied_by(x, self._program.tolerance)

    def _look_further(
        self, newton: Multistart, progress: Progress, boxes: Array, rounds: int
    ) -> tuple[Array, list[Array]]:
        """With the roots that Newton's method leads to: those proved, and the other points."""
        draw, count = np.random.default_rng(0), self._count
        left = [unpacked(items, count) for items in (progress.unsettled, progress.open)]
        seeds = self._points_in([progress.confirmed, *progress.seeds])
        starts = [seeds, boxes.mean(axis=0)] if self._spare else [seeds]
        unproved = newton.finite(np.array(self._at_short_decimals(left[0])).T)
        provable = self._small and self._system.shape[0] == count and self._system.is_reliable
        idle = 0
        if rounds == _QUICK_ROUNDS:
            newton.count = min(newton.count, max(newton.count // 8, 16))
        for round in range(rounds):
            before = boxes.shape[2] + bool(unproved)
            known = [*boxes.mean(axis=0).T, *unproved[:MAX_ROOTS]]
            # There may be time for one round only, so the first looks beyond its seeds at once.
            if varied := known or [*seeds.T]:
                starts.append(newton.variations(varied, newton.count // 2))
            for each in left:
                sample = each[:, :, draw.permutation(each.shape[2])[: newton.count // 2]]
                starts.append(middles(sample[0], sample[1]))
            if self._small or not round or not known:
                starts.append(newton.starts(newton.count, round % _ROUNDS))
            arrived = newton.descend(np.clip(np.hstack(starts).T, *self._program.box).T)
            if provable and arrived.size:
                proved, found = isolate_roots(self._system, arrived)
                boxes = _distinct(np.concatenate([boxes, found[:, :, proved]], axis=2))
                arrived = arrived[:, ~proved]
            unproved += newton.finite(arrived)
            starts, after = [], boxes.shape[2] + bool(unproved)
            idle = idle + 1 if before == after > 0 else 0
            if newton.is_late or after >= MAX_BOXES or idle > rounds // 8:
                break
        return boxes, unproved

    def _at_short_decimals(self, boxes: Array) -> list[Array]:
        """The round numbers in unsettled boxes that are roots.

        Newton's method cannot reach a root where a slope is infinite, as that of `asin` is at 1.
        """
        rounded = {
            tuple(float(f"{value:.6g}") if abs(value) > 1e-12 else 0.0 for value in middle)
            for middle in boxes.mean(axis=0).T.tolist()
        }
        points = map(np.array, sorted(rounded)[:MAX_ROOTS])
        return [x for x in points if self._system.admits(x) and self._system.satisfied_by(x, 0)]

    def _just_outside(self, newton: Multistart) -> list[Array]:
        """Before a denial: a root on a bound, which the rounding of an input has put beyond it."""
        arrived = newton.descend(newton.starts(min(newton.count, 16), 0))
        if not arrived.size or not self._small:
            return []
        proved, found = isolate_roots(self._system, arrived)
        boxes = _distinct(found[:, :, proved]).transpose(2, 0, 1)
        return [x for x in map(self._refined, boxes) if self._is_root(x)]

    def _refined(self, box: Array, has_time: bool = True) -> Array:
        """The root in a tiny box, to a float's last place. One just beyond a bound is put on it."""
        x, width = box.mean(axis=0), box[1] - box[0]
        noise = width
        if has_time and self._small:
            x, noise = self._polished(x, width), 1e-22 * width
        zeroed = np.where(abs(x) <= noise + 1e-300, 0.0, x)
        if not (zeroed == x).all() and self._is_root(zeroed):
            x = zeroed
        spans = np.array([domain.span for domain in self._program.domains])
        clipped = np.clip(x, *spans[self._program.domain_of].T)
        near = (abs(clipped - x) <= 1e-9 * abs(x).max()).all()
        return np.asarray(
            clipped if near and ((clipped == x).all() or self._is_root(clipped)) else x
        )

    def _polished(self, x: Array, width: Array) -> Array:
        """Newton steps with 160 bits, which also tell a zero from what rounding leaves of it."""
        system, names = self._square, self._program.names
        inverse, point = inverses(system, x[:, None])[0][0], [*map(numbers.wide, x.tolist())]
        known, maybe_zero = system.values_at(x), abs(x) <= width
        for _ in range(4 if maybe_zero.any() else 1):
            values = known | dict(zip(names, point, strict=True))
            try:
                residuals = [float(evaluate(tree, values)) for tree in system.problem.equations]
            except Undefined:
                return x
            steps = inverse @ residuals
            if not (abs(steps) <= width).all():
                break
            point = [value - step for value, step in zip(point, steps.tolist(), strict=True)]
        return np.array([float(value) for value in point])

    def _curve(self, newton: Multistart, points: list[Array], lone: list[Array]) -> Roots | None:
        """If some roots are not isolated, the values that are the same in every root found."""
        if self._system.shape[0] >= self._count:
            slid = newton.slide(points[:: max(1, len(points) // _CURVE_TRIALS)])
            # Around a multiple root, too, floats cannot tell the neighbours from roots.
            trials = slid[:: max(1, len(slid) // 4)]
            if not any(len(newton.confirm([*pair])) == 2 for pair in trials):
                return None
            points = [*points, *(landed for _, landed in slid)]
        low, high = self._program.box
        lone = [x for x in lone if ((low <= x) & (x <= high)).all()]
        shared: Point = {}
        # `max(x, 1e12)` is the same at every point tried, and yet not fixed.
        nodes = (node for tree, _, _ in self._program.families for node in walk(tree))
        if len(points) > 1 and not any(node.op in PIECEWISE for node in nodes):
            every = np.array([*points, *lone])
            middle = np.median(every, axis=0)
            fixed = (abs(every - middle) <= 1e-8 * abs(middle)).all(axis=0)
            zero = (abs(every) <= 1e-14 * abs(every).max(axis=1, keepdims=True)).all(axis=0)
            values = np.where(zero, 0.0, middle).tolist()
            shared = {
                name: float(f"{value:.14g}")
                for name, value, keep in zip(self._program.names, values, fixed | zero, strict=True)
                if keep
            }
        if not lone:
            return Roots([shared], "newton", Extent.FOUND)
        samples = newton.confirm(sorted(points, key=lambda x: abs(x).max())[:4], lone)
        return Roots([*map(self._shortened, samples)], "newton", Extent.SAMPLES)

    def _shortened(self, x: Array) -> Point:
        """The root by name: exactly, if it is made of short decimals."""
        point = dict(zip(self._program.names, x.tolist(), strict=True))
        if not self._small:
            return point
        short = {name: numbers.decimal(float(f"{value:.6g}")) for name, value in point.items()}
        if not all(numbers.close(short[name], value, 1e-7) for name, value in point.items()):
            return point
        middle = {name: numbers.add((point[name], short[name])) / 2 for name in point}
        try:
            residuals = self._exact_residuals(short)
            if any(residuals):
                return point
            # If the equations are further off halfway there, the short one is another root.
            between, here = (
                max(abs(float(r)) for r in self._exact_residuals(p)) for p in (middle, point)
            )
        except Undefined:
            return point
        if between > here and not all(numbers.close(short[n], point[n], 1e-13) for n in point):
            return point
        exact = all(map(numbers.is_exact, residuals))
        return {name: value if exact else float(value) for name, value in short.items()}

    def _exact_residuals(self, point: Point) -> list[numbers.Real]:
        problem = self._system.problem
        return [evaluate(tree, {**problem.known, **point}) for tree in problem.equations]


def _distinct(boxes: Array) -> Array:
    """One of each group of tiny boxes that overlap, and so hold the same root."""
    kept = []
    while boxes.shape[2]:
        kept.append(first := boxes[:, :, :1])
        boxes = boxes[:, :, ~((boxes[0] <= first[1]) & (first[0] <= boxes[1])).all(axis=0)]
    return np.concatenate([boxes, *kept], axis=2)
