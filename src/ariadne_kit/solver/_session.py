"""The values for one task."""

import sys
import threading
import time
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import final

from ._clock import Clock
from ._engine import Engine
from ._errors import InputError, quote
from ._explain import explain
from ._missing import Options, missing_for
from ._model import Model
from ._solution import DEFAULT, DERIVED, Fact, Solution, Value, record
from ._threads import holding, in_thread
from ._variables import MAX_NAME

MAX_SWEEP = 10_000


@final
class Session:
    """Holds only asserted values; the rest is derived from them, so it cannot go stale.

    Get one from `Graph.session`. A change is all or nothing: after `InputError` or a cancellation
    the session is as it was. It may be used from several threads, which take turns.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._engine = Engine(model)
        self._given: dict[str, Fact] = {}
        self._solution: Solution | None = None
        self._turn = threading.Lock()
        self._cancelled: threading.Event | None = None

    @property
    def asserted(self) -> dict[str, Value]:
        """The values that were set, each with its source."""
        given = self._given
        return {name: record(name, given[name]) for name in self._model.in_order(given)}

    @property
    def solution(self) -> Solution:
        """What follows from the asserted values."""
        solution = self._solution
        return self.update({}) if solution is None else solution

    def update(self, values: Mapping[str, object], source: str = "user") -> Solution:
        """Assert these values. A number may be text with a unit, as in `"12 mV"`."""
        return self._change(self._read(values, source), (), threading.Event())

    def set(self, name: str, value: object, source: str = "user") -> Solution:
        return self.update({name: value}, source)

    def unset(self, *names: str) -> Solution:
        """Retract these values, and with them whatever was derived from them."""
        return self._change({}, self._retractable(names), threading.Event())

    def sweep(self, name: str, values: Iterable[object]) -> list[Solution]:
        """What would follow if `name` had each of these values. The session stays as it is."""
        return self._sweep(name, values, threading.Event())

    async def sweep_async(self, name: str, values: Iterable[object]) -> list[Solution]:
        return await in_thread(lambda stop: self._sweep(name, values, stop))

    async def update_async(self, values: Mapping[str, object], source: str = "user") -> Solution:
        """Like `update`, under Trio or asyncio. Cancelling the task cancels the solve."""
        return await in_thread(lambda stop: self._change(self._read(values, source), (), stop))

    async def set_async(self, name: str, value: object, source: str = "user") -> Solution:
        return await self.update_async({name: value}, source)

    async def unset_async(self, *names: str) -> Solution:
        return await in_thread(lambda stop: self._change({}, self._retractable(names), stop))

    def cancel(self) -> None:
        """From any thread: make the solve that is under way raise `SolveCancelled`."""
        if self._cancelled is not None:
            self._cancelled.set()

    def explain(self, name: str) -> str:
        """The tree of values that `name` rests on, and how each was found."""
        return "\n".join(explain(self._model, self.solution, name))

    def missing_for(self, name: str) -> Options:
        """The smallest sets of inputs from which `name` would follow; empty if it is known."""
        return missing_for(self._model, self.solution, name)

    def _read(self, values: Mapping[str, object], source: str) -> dict[str, Fact]:
        if not isinstance(values, Mapping):
            raise InputError(f"values must map names to values, but it is {quote(values)}")
        if (
            not isinstance(source, str)
            or not 0 < len(source) <= MAX_NAME
            or not source.isprintable()
        ):
            raise InputError(
                f"a source is a label of up to {MAX_NAME} characters, not {quote(source)}"
            )
        if source in (DERIVED, DEFAULT):
            raise InputError(f"the source {source!r} is reserved for the solver's own values")
        scope, facts = self._model.variables, {}
        for name, given in values.items():
            if type(given) in (int, float) and name in scope.numeric:
                facts[name] = Fact(scope[name].read(given), source)
                continue
            read = scope.read(name, given)
            warnings = scope.warnings(name, given) if isinstance(given, (str, list, tuple)) else {}
            for each, value in read.items():
                facts[each] = Fact(value, source, warning=warnings.get(each, ""))
        return facts

    def _retractable(self, names: Iterable[str]) -> list[str]:
        return [each for name in names for each in self._model.variables.select(name)[0]]

    def _sweep(
        self, name: str, values: Iterable[object], cancelled: threading.Event
    ) -> list[Solution]:
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"a sweep takes a list of values, not {quote(values)}")
        values = list(islice(values, MAX_SWEEP + 1))
        if len(values) > MAX_SWEEP:
            raise InputError(f"a sweep takes at most {MAX_SWEEP:,} values")
        self._model.variables.select(name)
        changes = [self._read({name: value}, "sweep") for value in values]
        with holding(self._turn, cancelled):
            self._cancelled = cancelled
            twin, given = Session(self._model), self._given
            solutions = []
            for change in changes:
                wanted = {**given, **change}
                solutions.append(
                    twin._change(wanted, twin._given.keys() - wanted.keys(), cancelled)
                )
            return solutions

    def _change(
        self, asserted: dict[str, Fact], retracted: Iterable[str], cancelled: threading.Event
    ) -> Solution:
        with holding(self._turn, cancelled):
            self._cancelled = cancelled
            before = self._given
            changed = [name for name, fact in asserted.items() if before.get(name) != fact]
            given = {**before, **asserted}
            for name in retracted:
                given.pop(name, None)
            # Comparing all the names would cost a small change as much as the graph is large.
            same_names = len(given) == len(before) and all(name in before for name in changed)
            solution = self._solve(given, changed if same_names else None, cancelled)
            self._given, self._solution = given, solution
            return solution

    def _solve(
        self, given: dict[str, Fact], changed: list[str] | None, cancelled: threading.Event
    ) -> Solution:
        clock = Clock(self._model.settings.timeout, cancelled)
        # Without the runtime there is no bus, and importing it would slow a small script down.
        if "ariadne_kit.runtime" not in sys.modules:
            return self._engine.solve(given, changed, clock)
        from ariadne_kit.runtime import publish

        from ._events import SolveFinished, SolveStarted

        name, started, solution = self._model.name, time.monotonic(), None
        publish(SolveStarted(solve_id=clock.id, graph=name, given=len(given)))
        try:
            solution = self._engine.solve(given, changed, clock)
            return solution
        finally:
            issues = () if solution is None else solution.issues
            publish(
                SolveFinished(
                    solve_id=clock.id,
                    graph=name,
                    status="cancelled" if solution is None else "finished",
                    known=0 if solution is None else len(solution._facts),
                    issues=tuple(dict.fromkeys(issue.kind for issue in issues)),
                    duration_ms=round(1000 * (time.monotonic() - started)),
                )
            )
