"""Solves a block that holds one of the caller's invertible Python functions, by trial.

A few unknowns are *tried*; the relations give the others from them, running forwards, and those
left over say how far off the trial is. It runs in the caller's process, and it proves nothing.
"""

import math
import operator
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise
from random import Random
from typing import NamedTuple, cast

from ariadne_kit.text import listed, shortened

from ._clock import Clock
from ._evaluate import evaluate
from ._methods.problem import Extent
from ._model import Model
from ._numbers import Number, Stored, Undefined, store
from ._planner import SolveStep
from ._relations import Function
from ._residual import holds
from ._steps import Outcome, Values, apply_relation, choose

MAX_CALLS = 1_000
"""Of one function, in the search for one block."""
_SAMPLES = 48
_EDGE_HALVINGS = 14
_STARTS = 6
_MAX_LANES = 4
_FAR_OFF = 1e6
_BESIDE = 1e-6


class _OutOfCalls(Exception):
    pass


class _Trial(NamedTuple):
    values: Values
    gaps: list[float]


class _Route(NamedTuple):
    tried: list[str]
    steps: list[SolveStep]
    closing: list[str]


def _route(model: Model, block: SolveStep, first: str, preferred: Sequence[str]) -> _Route:
    route, unknown, waiting = _Route([], [], []), set(block.unknowns), list(block.relations)
    while unknown:
        name = next(name for name in (first, *preferred) if name in unknown)
        route.tried.append(name)
        unknown.remove(name)
        while ready := [
            (id not in model.searched, id, min(missing))
            for id in waiting
            if len(missing := unknown.intersection(model.relations[id].variables)) == 1
            and (id in model.equations or missing.issubset(model.relations[id].targets))
        ]:
            _, id, name = min(ready)
            inputs = tuple(other for other in model.relations[id].variables if other != name)
            forwards = id in model.reversible and name in model.relations[id].targets
            route.steps.append(
                SolveStep("compute" if forwards else "solve", (id,), (name,), inputs)
            )
            waiting.remove(id)
            unknown.remove(name)
    return route._replace(closing=waiting)


class Shooting:
    """`take` runs a step that holds none of the caller's functions, or gives None if it is slow."""

    def __init__(
        self,
        model: Model,
        block: SolveStep,
        values: Values,
        take: Callable[[SolveStep, Values], Outcome | None],
        clock: Clock,
    ) -> None:
        self._model, self._block, self._given, self._take, self._clock = (
            model,
            block,
            values,
            take,
            clock,
        )
        functions = [
            cast(Function, model.relations[id]) for id in block.relations if id in model.searched
        ]
        arguments = {name for function in functions for name in function.inputs}
        preferred = sorted(
            block.unknowns,
            key=lambda name: (
                sum(map(math.isinf, model.variables[name].allowed.span)),
                name not in arguments,
            ),
        )
        routes = (_route(model, block, name, preferred) for name in preferred[:16])
        self._route = min(routes, key=lambda route: len(route.tried))
        self._domains = [model.variables[name].allowed for name in self._route.tried]
        self._results: dict[tuple[Stored, ...], Outcome] = {}
        self._calls: Counter[str] = Counter()
        self._lane, self._lanes = 0, 1
        """Where a step on the way has several roots, each is followed in a search of its own."""
        self._failure = ""
        self._roots: list[Values] = []
        self._is_flat = False
        """Whether a whole range fits, as where the function rounds."""

    def run(self) -> Outcome:
        """Raises `OutOfTime`."""
        detail = ""
        try:
            while self._lane < min(self._lanes, _MAX_LANES):
                if len(self._domains) == 1:
                    self._scan()
                else:
                    self._descend(self._starts())
                self._lane += 1
        except _OutOfCalls:
            detail = f"the search stopped at {MAX_CALLS:,} calls"
        if self._roots:
            return choose(self._roots, "search", Extent.SAMPLES if self._is_flat else Extent.FOUND)
        if self._failure and all(result.issue for result in self._results.values()):
            return Outcome(issue="error", detail=f"every trial failed: {self._failure}", retry=True)
        detail = detail or f"values of {listed(self._route.tried)} were tried"
        detail += f"; some failed with {shortened(self._failure, 200)}" if self._failure else ""
        return Outcome(extent=Extent.FOUND, issue="no_solution", detail=detail)

    def _call(self, function: Function, values: Values) -> Outcome:
        arguments = {name: values[name] for name in function.inputs}
        key = (function.id, *arguments.values())
        if key not in self._results:
            if self._calls[function.id] >= MAX_CALLS:
                raise _OutOfCalls
            self._calls[function.id] += 1
            step = SolveStep("compute", (function.id,), function.targets, function.inputs)
            self._results[key] = result = apply_relation(self._model, step, arguments)
            if result.issue == "error":
                self._failure = result.detail
        return self._results[key]

    def _try(self, point: Sequence[float]) -> _Trial | None:
        """None where some relation has no value."""
        self._clock.check()
        model, values = self._model, dict(self._given)
        for name, domain, x in zip(self._route.tried, self._domains, point, strict=True):
            values[name] = round(x) if domain.integer else float(x)
            if domain.admit(cast(Number, values[name])) is None:
                return None
        for step in self._route.steps:
            relation, inputs = (
                model.relations[step.relations[0]],
                {n: values[n] for n in step.inputs},
            )
            if relation.id in model.searched:
                outcome: Outcome | None = self._call(cast(Function, relation), values)
            else:
                outcome = self._take(step, inputs)
            found = [] if outcome is None else outcome.candidates or [outcome.values]
            if not found or not found[0]:
                return None
            self._lanes = max(self._lanes, len(found))
            values.update(found[min(self._lane, len(found) - 1)])
        try:
            return _Trial(values, [self._gap(id, values) for id in self._route.closing])
        except Undefined:
            return None

    def _gap(self, id: str, values: Values) -> float:
        if id in self._model.equations:
            return float(store(evaluate(self._model.equations[id]._residual, values)))
        function = cast(Function, self._model.relations[id])
        result = self._call(function, values)
        if result.issue:
            raise Undefined
        return float(result.values[function.output]) - float(values[function.output])

    def _keep(self, point: Sequence[float], scale: float) -> None:
        """Keeps a point if it is a root. `scale` is the size of the gaps around it."""
        trial, short = self._try(point), self._try([float(f"{x:.12g}") for x in point])
        if trial is None:
            return
        # 0.3 is a better answer than 0.30000000000000004, if it fits about as well.
        if short is not None and math.hypot(*short.gaps) <= 10 * math.hypot(*trial.gaps):
            trial = short if self._fits(short, scale) else trial
        root = {name: trial.values[name] for name in self._block.unknowns}
        if self._fits(trial, scale) and not any(self._is_near(root, each) for each in self._roots):
            self._roots.append(root)
            if len(self._roots) == 1:
                self._look_beside(trial, scale)

    def _look_beside(self, root: _Trial, scale: float) -> None:
        """A function that rounds gives the very same result next to the root."""
        point = [float(root.values[name]) for name in self._route.tried]
        for index, domain in enumerate(self._domains):
            size = max(abs(point[index]), min(domain.span[1] - domain.span[0], 1)) or 1
            reach = 1 if domain.integer else _BESIDE * size
            for side in (-reach, reach):
                trial = self._try([x + side if at == index else x for at, x in enumerate(point)])
                if trial is not None and trial.gaps == root.gaps and self._fits(trial, scale):
                    self._roots.append({name: trial.values[name] for name in self._block.unknowns})
                    self._is_flat |= not domain.integer

    def _fits(self, trial: _Trial, scale: float) -> bool:
        """A result that should be zero has no size of its own, so it is judged by `scale`."""
        model, tolerance = self._model, self._model.settings.tolerance
        floor = min(tolerance, 1e-12) * min(scale, 1.0)
        for id, gap in zip(self._route.closing, trial.gaps, strict=True):
            if id in model.equations:
                fits = holds(model.equations[id]._residual, trial.values, tolerance)
                fits = fits or abs(gap) <= floor
            else:
                output = float(trial.values[model.relations[id].targets[0]])
                fits = abs(gap) <= (tolerance * abs(output) or floor)
            if not fits:
                return False
        return True

    def _is_near(self, a: Values, b: Values) -> bool:
        return all(math.isclose(float(a[n]), float(b[n]), rel_tol=1e-6, abs_tol=1e-12) for n in a)

    def _samples(self, index: int) -> list[float]:
        """Evenly spaced within the bounds, and by powers of ten where those are far apart."""
        domain = self._domains[index]
        if (options := domain.options(MAX_CALLS // 2)) is not None:
            return [*map(float, options)]
        (low, high), guess = domain.span, domain.guess
        points = {low, high} | ({guess * k for k in (0.5, 0.9, 1, 1.1, 2)} if guess else set())
        if math.isfinite(high - low):
            points |= {float(f"{low + (high - low) * k / _SAMPLES:.12g}") for k in range(_SAMPLES)}
        if high - low > 1_000 * (min(abs(low), abs(high)) if low > 0 or high < 0 else 1):
            centre = min(max(0.0, low), high)
            sizes = [m * 10.0**k for k in range(-6, 10) for m in (1, 2, 5)]
            points |= {centre + side * size for side in (-1, 0, 1) for size in sizes}
        return sorted(x for x in points if low <= x <= high and math.isfinite(x))

    def _scan(self) -> None:
        """One unknown: samples its range, and closes in on each change of sign."""
        from scipy.optimize import brentq

        def gap(x: float) -> float:
            if (trial := self._try([x])) is None:
                raise Undefined
            return trial.gaps[0]

        gaps: dict[float, float | None] = {}

        def sample(x: float) -> bool:
            gaps[x] = None if (trial := self._try([x])) is None else trial.gaps[0]
            return trial is not None

        defined = [(x, sample(x)) for x in self._samples(0)]
        # A root may lie between the last sample that has a value and the edge of those that do.
        for (a, has_a), (b, has_b) in pairwise(defined):
            inside, outside = (a, b) if has_a else (b, a)
            for _ in range(_EDGE_HALVINGS if has_a != has_b else 0):
                middle = inside / 2 + outside / 2
                inside, outside = (middle, outside) if sample(middle) else (inside, middle)
        known = sorted((x, value) for x, value in gaps.items() if value is not None)
        for x in [x for x, value in known if value == 0][:8]:
            self._keep([x], 0)
        for (a, at_a), (b, at_b) in pairwise(known):
            if at_a * at_b < 0:
                with suppress(Undefined):
                    least = 0.25 if self._domains[0].integer else 1e-300
                    x = brentq(gap, a, b, xtol=least, maxiter=80, disp=False)
                    for near in (math.floor(x), math.ceil(x)) if self._domains[0].integer else (x,):
                        self._keep([near], min(abs(at_a), abs(at_b)))
        # Two roots close together, or one that only touches zero, show as a dip.
        dips = [
            (abs(at_b), a, c)
            for (a, at_a), (_, at_b), (c, at_c) in zip(known, known[1:], known[2:], strict=False)
            if at_a * at_b > 0 < at_b * at_c and abs(at_b) < min(abs(at_a), abs(at_c))
        ]
        for _, a, c in sorted(dips)[:2]:
            self._descend([[a], [c]])

    def _starts(self) -> list[list[float]]:
        """The guess, and then random samples."""
        draw, samples = Random(0), [self._samples(index) for index in range(len(self._domains))]
        middles = [each[len(each) // 2] for each in samples]
        guess = [
            m if d.guess is None else d.guess for m, d in zip(middles, self._domains, strict=True)
        ]
        drawn = ([draw.choice(each) for each in samples] for _ in range(10 * _STARTS))
        return [*islice(filter(self._try, chain([guess], drawn)), _STARTS)]

    def _descend(self, starts: list[list[float]]) -> None:
        """Least squares from each start, within the bounds."""
        from scipy.optimize import least_squares

        lows, highs = zip(*(domain.span for domain in self._domains), strict=True)
        for start in starts if all(map(operator.lt, lows, highs)) else ():
            if (first := self._try(start)) is None:
                continue
            scales = [abs(gap) or 1.0 for gap in first.gaps]

            def gaps(x: Sequence[float], scales: list[float] = scales) -> list[float]:
                trial = self._try(x)
                return (
                    [*map(operator.truediv, trial.gaps, scales)]
                    if trial
                    else [_FAR_OFF] * len(scales)
                )

            with warnings.catch_warnings(action="ignore"):
                limits = {"ftol": 1e-15, "xtol": 1e-15, "gtol": None, "max_nfev": 40}
                fit = least_squares(gaps, start, bounds=(lows, highs), x_scale="jac", **limits)
            self._keep(fit.x.tolist(), min(scales))
