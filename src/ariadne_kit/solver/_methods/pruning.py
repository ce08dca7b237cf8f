"""Branch and prune: finds every root in a box, by ruling out the rest of it.

Many boxes go through each stage at once. A box is shrunk by each equation alone, then by all of
them together (`relaxation`), and what is left of it is split. One that has closed in on a point is
put to Krawczyk's test.
"""

import time

import numpy as np
from scipy.sparse import csr_array

from .._tree import var
from .certificates import isolate_roots
from .descent import dense
from .enclosures import LARGEST, TINY, outward, padded
from .messages import Progress
from .problem import MAX_BOXES
from .program import MAX_DENSE, Array, Indexes, Mask
from .relaxation import Relaxation
from .system import System, anywhere

# The floats in the largest array of one round: few enough to stay in the processor's cache.
_ROUND_FLOATS = 400_000
# A round costs much the same for any number of boxes up to this.
_FULL_ROUND = 48
_PASSES = 4
_GLIMPSE_STEPS = 30
_MAX_PAIRS = 4_000_000


def can_prune(system: System) -> bool:
    count = system.shape[1]
    small = count <= MAX_DENSE and count**2 * system.program.term_count <= _MAX_PAIRS
    return small and system.shape[0] == count and system.is_reliable


def packed(boxes: Array) -> list[bytes]:
    return [boxes.transpose(2, 0, 1).tobytes()] if boxes.size else []


def unpacked(items: list[bytes], count: int) -> Array:
    """Boxes as one array: lower and upper bounds, by unknown, by box."""
    return np.frombuffer(b"".join(items)).reshape(-1, 2, count).transpose(1, 2, 0).copy()


class _Meeting:
    """Intersects several ranges for each place, in layers that each hold a place at most once."""

    def __init__(self, places: Indexes) -> None:
        order = np.argsort(places, kind="stable")
        depth = np.arange(len(order)) - np.searchsorted(places[order], places[order])
        sources = (order[depth == level] for level in range(depth.max(initial=-1) + 1))
        self._layers = [(source, places[source]) for source in sources]

    def apply(self, bounds: Array, low: Array, high: Array) -> None:
        for source, target in self._layers:
            bounds[0, target] = np.fmax(bounds[0, target], low[source])
            bounds[1, target] = np.fmin(bounds[1, target], high[source])


class Pruner:
    def __init__(self, system: System) -> None:
        self._system, program = system, system.program
        self._relaxation = Relaxation(system)
        count, entries = system.shape[1], len(program.entry_rows)
        self._batch = int(np.clip(_ROUND_FLOATS // (count * program.term_count), 64, 2_048))
        owners = csr_array((np.ones(entries), (program.entry_rows, np.arange(entries))))
        self._others = csr_array(owners.T @ owners)
        self._others.setdiag(0)
        self._others.eliminate_zeros()
        negative = system.coefficients < 0
        self._ends = [program.entry_terms + program.term_count * s for s in (negative, ~negative)]
        self._by_term, self._by_unknown = map(_Meeting, (program.entry_terms, program.use_columns))
        # As far beyond a bound as a value is still taken to lie on it.
        self.whole = np.clip(outward(*program.box, 1e-12), -LARGEST, LARGEST)[:, :, None]
        self._floor = 1e-14 * np.minimum(self.whole[1] - self.whole[0], 1.0) + 1e3 * TINY
        self._draw = np.random.default_rng(0)
        self.cost = program.cost + count**2
        """Of one box, roughly in operations on an interval."""

    def run(self, boxes: Array, seconds: float, work: float = np.inf) -> Progress:
        """Goes on until the boxes are settled, or the time or the work is used up."""
        # The order changes nothing for a proof. Roots tend to be of moderate size, so that looking
        # there first finds more of them if the time runs out.
        sizes = np.arcsinh(np.maximum(np.maximum(boxes[0], -boxes[1]), 0)).max(axis=0)
        deadline, stack = time.monotonic() + seconds, [boxes[:, :, np.argsort(-sizes)]]
        closed, progress, unsettled, roots = [], Progress(), 0, 0
        while stack and work > 0 and max(unsettled, roots) < MAX_BOXES:
            taken = [stack.pop()]
            while stack and sum(each.shape[2] for each in taken) < self._batch:
                taken.append(stack.pop())
            boxes = np.concatenate(taken[::-1], axis=2)
            if boxes.shape[2] > self._batch:
                stack.append(boxes[:, :, : -self._batch])
                boxes = boxes[:, :, -self._batch :]
            work -= (boxes.shape[2] + 2 * _FULL_ROUND) * self.cost
            following, tiny = self._round(boxes)
            stack += [following] if following.size else []
            closed += [tiny] if tiny.size else []
            if is_late := time.monotonic() > deadline:
                work = 0
            if closed and (not stack or work <= 0 or sum(t.shape[2] for t in closed) > 128):
                tiny, closed = np.concatenate(closed, axis=2), []
                proved, found = isolate_roots(self._system, tiny.mean(axis=0), (tiny[0], tiny[1]))
                progress.roots += packed(found[:, :, proved])
                progress.unsettled += packed(tiny[:, :, ~proved])
                roots, unsettled = roots + proved.sum(), unsettled + (~proved).sum()
            if is_late:
                break
        if stack:
            # Dealt out in turn, so that each part has its share of the large boxes.
            left = np.concatenate(stack, axis=2)
            progress.open = [*packed(left[:, :, ::2]), *packed(left[:, :, 1::2])]
            progress.seeds = [self._glimpse(left).T.tobytes()]
        return progress

    def _glimpse(self, boxes: Array) -> Array:
        """The roots that plain Newton steps reach from some open boxes, in case time runs out.

        What is left after pruning gives far better starts than the bounds do.
        """
        system = self._system
        sample = boxes[:, :, self._draw.permutation(boxes.shape[2])[: self._batch // 4]]
        x, arrived = middles(sample[0], sample[1]), [np.empty((system.shape[1], 0))]
        for _ in range(_GLIMPSE_STEPS):
            residuals, cells, _ = system.linearise(x)
            try:
                steps = np.linalg.solve(dense(system, cells), residuals.T[:, :, None])[:, :, 0].T
            except np.linalg.LinAlgError:
                break
            x = x - steps
            still = abs(steps).max(axis=0) <= 1e-11 * abs(x).max(axis=0)
            arrived.append(x[:, still])
            x = x[:, ~still & (abs(x) < 1e15).all(axis=0)]
            if not x.size:
                break
        x = np.hstack(arrived)
        x = x[:, ((self.whole[0] <= x) & (x <= self.whole[1])).all(axis=0)]
        return x[:, np.unique(x.astype(np.float32), axis=1, return_index=True)[1]] if x.size else x

    def _round(self, boxes: Array) -> tuple[Array, Array]:
        """The boxes to go on with, and those that are too small for that."""
        for _ in range(_PASSES):
            before = boxes
            boxes, alive = self._narrow(boxes)
            gain = 1 - _shrinkage(before, boxes)[alive].sum() / len(alive)
            boxes = boxes.compress(alive, axis=2)
            if gain < 0.5 or not boxes.size:
                break
        if not boxes.size:
            return boxes, boxes
        low, high, influence, blurred = self._relaxation.shrink(boxes[0], boxes[1])
        alive = np.asarray((low <= high).all(axis=0))
        before, boxes = boxes.compress(alive, axis=2), np.array([low, high]).compress(alive, axis=2)
        widths = (before[1] - before[0], boxes[1] - boxes[0])
        wide = widths[1] > 1e-8 * abs(boxes).max(axis=0) + self._floor
        tiny = blurred[alive] | ~wide.any(axis=0)
        ratios = np.nan_to_num(widths[1] / widths[0], nan=1.0)
        influence = influence[:, alive] * wide
        # A box that shrinks fast where it matters will do so again without being split.
        shrinking = (influence * ratios).sum(axis=0) < 0.6 * influence.sum(axis=0)
        split = ~tiny & ~shrinking
        halves, scores = boxes[:, :, split], (influence * ratios + 1e-9 * wide)[:, split]
        for _ in range(6):
            halves, scores = _bisect(halves, scores)
            if 2 * halves.shape[2] > _FULL_ROUND or len(alive) > _FULL_ROUND:
                break
        return np.concatenate([halves, boxes[:, :, ~tiny & shrinking]], axis=2), boxes[:, :, tiny]

    def _narrow(self, boxes: Array) -> tuple[Array, Mask]:
        """Each summand must cancel the others of its equation, which bounds its unknowns."""
        system, count = self._system, boxes.shape[2]
        enclosures = system.enclosures(boxes[0], boxes[1])
        terms = system.term_bounds(enclosures, count)
        wide, factors = system.widened(terms), system.coefficients[:, None]
        least, most = (self._others @ (factors * wide[end]) for end in self._ends)
        divisors = np.where(factors == 0, np.nan, -factors)
        a, b = (least - TINY) / divisors, (most + TINY) / divisors
        self._by_term.apply(terms, *padded(np.minimum(a, b), np.maximum(a, b), system.slack))
        uses, use = np.empty((2, len(system.program.use_columns), count)), 0
        for group, each in zip(system.program.terms, enclosures, strict=True):
            each.narrow(group.tree, (terms[0, group.span], terms[1, group.span]))
            for slot, places in enumerate(group.unknowns):
                span = slice(use, use := use + len(places))
                uses[0, span], uses[1, span] = each.known[var(slot)]
        boxes = boxes.copy()
        self._by_unknown.apply(boxes, uses[0], uses[1])
        void = anywhere([each.void for each in enclosures], count)
        return boxes, ~void & (boxes[0] <= boxes[1]).all(axis=0)


def _shrinkage(before: Array, after: Array) -> Array:
    """The share of each box's volume that is left."""
    ratios = (after[1] / 2 - after[0] / 2 + TINY) / (before[1] / 2 - before[0] / 2 + TINY)
    return np.asarray(ratios.prod(axis=0))


def middles(low: Array, high: Array) -> Array:
    """Points to split at, which reach ordinary magnitudes long before extreme ones.

    They are off centre, because roots tend to lie on round numbers.
    """
    start, end = np.arcsinh(low), np.arcsinh(high)
    by_size = np.sinh(0.52 * start + 0.48 * end)
    return np.clip(np.where(end - start > 2, by_size, 0.52 * low + 0.48 * high), low, high)


def _bisect(boxes: Array, scores: Array) -> tuple[Array, Array]:
    # No model is of any use while a range spans many magnitudes.
    spans = np.arcsinh(boxes[1]) - np.arcsinh(boxes[0])
    chosen = np.where(spans > 50, spans, scores).argmax(axis=0)
    each = np.arange(boxes.shape[2])
    cut = middles(boxes[0, chosen, each], boxes[1, chosen, each])
    scores[chosen, each] /= 2
    halves = np.repeat(boxes, 2, axis=2)
    halves[1, chosen, 2 * each] = halves[0, chosen, 2 * each + 1] = cut
    return halves, np.repeat(scores, 2, axis=1)
