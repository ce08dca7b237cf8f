"""Runs a plan. After a change it runs only the steps that read what changed."""

import heapq
from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, cast

from ._clock import Clock, OutOfTime
from ._methods.problem import INLINE_NODES, Extent, NeedsWorker, Roots
from ._methods.single import solve_single
from ._model import BULK_ROWS, Model
from ._numbers import Number, Stored, TooLarge
from ._planner import SolvePlan, SolveStep
from ._relations import Function
from ._solution import DEFAULT, DERIVED, Fact
from ._steps import (
    NOTHING,
    Errand,
    Outcome,
    Values,
    agree,
    apply_relation,
    as_problem,
    as_question,
    judge,
)

if TYPE_CHECKING:
    from ._pool import Jobs

_MEMO_ENTRIES = 8
# Candidates to follow through other equations; one that meets many equations counts for more.
_MAX_BRANCHES = 512
# For the searches through discrete values in one solve: a few seconds.
_MAX_CASES = 20_000
_KEPT_QUESTIONS = 64
_FEW = 16
# A search for a proof leaves some time for the steps that use what it found.
_PROOF_SHARE = 0.9


class StepResult(NamedTuple):
    step: SolveStep
    outcome: Outcome


class Memo:
    """The outcomes of costly steps, which outlast a change of plan."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: dict[object, list[tuple[list[tuple[Stored, type]], Outcome]]] = {}

    def get(self, key: object, values: Values) -> Outcome | None:
        entries = self._entries.get(key)
        if entries is None:
            return None
        wanted = _typed(values)
        return next((outcome for inputs, outcome in entries if inputs == wanted), None)

    def put(self, key: object, values: Values, outcome: Outcome, keep: int = _MEMO_ENTRIES) -> None:
        if len(self._entries) >= self._capacity:
            self._entries.clear()
        self._entries[key] = [(_typed(values), outcome), *self._entries.get(key, [])][:keep]

    def forget_retries(self) -> None:
        for key, entries in self._entries.items():
            if any(outcome.retry for _, outcome in entries):
                self._entries[key] = [entry for entry in entries if not entry[1].retry]


def _typed(values: Values) -> list[tuple[Stored, type]]:
    """An exact half and a rounded one are equal, but lead to different results."""
    return [(value, type(value)) for value in values.values()]


class Context:
    """What all the sweeps of one solve share."""

    def __init__(self, model: Model, clock: Clock, memo: Memo) -> None:
        self.model, self.clock, self.memo = model, clock, memo
        self.branches_left = _MAX_BRANCHES
        self.cases_left = _MAX_CASES
        self.probing = False
        """Whether values are being tried out, so that the caller's functions must not be called."""
        self.has_retries = False
        self.proof_share = _PROOF_SHARE
        """The part of the remaining time that the search for one proof may take."""

    def try_here(self, step: SolveStep, values: Values) -> Outcome | None:
        """The outcome, or None if it takes a worker."""
        model = self.model
        if step.kind == "default":
            return Outcome({name: model.defaults[name] for name in step.unknowns})
        remembered = self.memo.get(step, values)
        if remembered is not None:
            return remembered
        if step.kind in ("compute", "check"):
            return self._apply(step, values)
        limit = model.settings.max_system_size
        if limit is not None and min(len(step.relations), len(step.unknowns)) > limit:
            detail = f"that is more than settings.max_system_size ({limit})"
            return NOTHING if step.kind == "loose" else Outcome(issue="error", detail=detail)
        is_searched = model.searched and not model.searched.isdisjoint(step.relations)
        if is_searched and self.probing:
            return NOTHING
        if (
            not is_searched
            and len(step.relations) >= len(step.unknowns) > 1
            and _is_large(model, step)
        ):
            return None
        try:
            if is_searched:
                from ._shooting import Shooting

                return self.accept(
                    step, values, Shooting(model, step, values, self.try_here, self.clock).run()
                )
            return self.accept(step, values, self._roots(step, values))
        except NeedsWorker:
            return None
        except OutOfTime:
            return self.accept(step, values, Outcome(issue="timeout", retry=True))
        except (TooLarge, OverflowError):
            return Outcome(issue="error", detail=str(TooLarge()))

    def _roots(self, step: SolveStep, values: Values) -> Roots:
        problem = as_problem(self.model, step, values)
        has_branches = _has_branches(self.model, step)
        if len(step.unknowns) == 1 and not has_branches:
            return solve_single(problem, self.clock, inline=True)
        from ._methods.branches import solve_bands, solve_branches
        from ._methods.joint import solve

        method = solve_branches if has_branches else solve
        return solve_bands(problem, self.clock) or method(problem, self.clock, inline=True)

    def errand(self, step: SolveStep, values: Values, later: int) -> Errand:
        """`later` counts the joint steps that may have to wait for this one."""
        questions = self.model.questions
        question = questions.get(step)
        was_sent = question is not None
        if question is None:
            if len(questions) >= _KEPT_QUESTIONS:
                questions.clear()
            question = as_question(self.model, step, values)
            if not _has_branches(self.model, step):
                questions[step] = question
        share = 0.0 if self.probing else self.proof_share / (1 + min(later, 3))
        return Errand(step, question.given(cast(dict[str, Number], values)), was_sent, share)

    def _apply(self, step: SolveStep, values: Values) -> Outcome:
        relation = self.model.relations[step.relations[0]]
        if not isinstance(relation, Function) or relation.fn is None:
            return apply_relation(self.model, step, values)
        # One call serves both to derive the output and to check it.
        arguments = {name: values[name] for name in relation.inputs}
        result = self.memo.get(relation.id, arguments)
        if result is None:
            if self.probing:
                return NOTHING
            result = apply_relation(self.model, step, arguments)
            self.memo.put(relation.id, arguments, result, keep=1)
            self.has_retries = self.has_retries or result.retry
        return result if result.issue else agree(self.model, result.values, values, relation.kind)

    def accept(self, step: SolveStep, values: Values, result: Roots | Outcome) -> Outcome:
        outcome = judge(self.model, step, values, result) if isinstance(result, Roots) else result
        if outcome.method != "inversion" or outcome.issue:
            self.memo.put(step, values, outcome)
        self.has_retries = self.has_retries or outcome.retry
        return outcome


def _has_branches(model: Model, step: SolveStep) -> bool:
    return any(model.equations[id].shape.has_branches for id in step.relations)


def _is_large(model: Model, step: SolveStep) -> bool:
    if model.bulk and len(step.relations) >= BULK_ROWS:
        return True
    sizes = (model.equations[id].size for id in step.relations)
    return any(total > INLINE_NODES for total in accumulate(sizes))


class PlanRun:
    """A plan, and the facts that it has been run on, which it keeps up to date."""

    def __init__(self, plan: SolvePlan, facts: dict[str, Fact]) -> None:
        self.plan = plan
        self.facts = facts
        self.findings: dict[int, StepResult] = {}
        """The steps that have an issue."""
        self.troubled: dict[int, Outcome | None] = {}
        """The steps that did not go as planned. None is for one that lacked an input."""
        self._queue: list[int] = []
        self._queued: set[int] = set()

    def is_open(self, id: str) -> bool:
        """Whether a relation has yet to give its values or be checked."""
        index = self.plan.scope[id]
        return index is None or index in self.troubled or self.plan.steps[index].kind == "loose"

    def run_all(self, context: Context) -> None:
        self.run(context, range(len(self.plan.steps)))

    def run(self, context: Context, dirty: Iterable[int]) -> None:
        self._queued = set(dirty)
        self._queue = sorted(self._queued)
        jobs: Jobs[tuple[int, Values]] | None = None
        try:
            while self._queue or (jobs is not None and jobs.unfinished):
                context.clock.check_cancelled()
                if not self._queue:
                    assert jobs is not None
                    (index, values), answer = jobs.next_result()
                    step = self.plan.steps[index]
                    self._commit(index, context.accept(step, values, answer))
                    continue
                index = heapq.heappop(self._queue)
                self._queued.remove(index)
                waiting = self._start(context, index)
                if waiting is not None:
                    jobs = jobs or _open_jobs(context)
                    errand = context.errand(
                        self.plan.steps[index], waiting, self._joint_after(index)
                    )
                    jobs.submit((index, waiting), errand)
        finally:
            if jobs is not None:
                jobs.close()

    def _joint_after(self, index: int) -> int:
        """How many steps of several unknowns rest on this one, counting no further than three."""
        queue, seen, count = [index], {index}, 0
        for at in queue:
            for name in self.plan.read_from(at):
                for reader in {*self.plan.readers[name]} - seen:
                    seen.add(reader)
                    queue.append(reader)
                    step = self.plan.steps[reader]
                    count += step.kind == "solve" and len(step.unknowns) > 1
            if count >= 3 or len(queue) > 1_000:
                break
        return count

    def _start(self, context: Context, index: int) -> Values | None:
        """Takes the step, or else returns its inputs for a worker."""
        step, facts = self.plan.steps[index], self.facts
        try:
            values = {name: facts[name].value for name in step.inputs}
        except KeyError:
            self._commit(index, None)
            return None
        result = context.try_here(step, values)
        if result is not None:
            self._commit(index, result)
            return None
        # Until the worker answers, the steps that need this one lack an input.
        self._commit(index, None, is_final=False)
        return values

    def _commit(self, index: int, outcome: Outcome | None, *, is_final: bool = True) -> None:
        step, facts = self.plan.steps[index], self.facts
        fresh = {} if outcome is None else facts_from(step, outcome, facts)
        names: Iterable[str] = step.unknowns
        if len(step.unknowns) > _FEW:
            # In a large block, only the values that another step reads need looking at.
            names = self.plan.read_from(index)
        for name in names:
            old, new = facts.get(name), fresh.get(name)
            if old == new and (old is None or new is None or type(old.value) is type(new.value)):
                continue
            if new is None:
                del facts[name]
            else:
                facts[name] = new
            for reader in self.plan.readers.get(name, ()):
                if reader not in self._queued:
                    self._queued.add(reader)
                    heapq.heappush(self._queue, reader)
        if len(step.unknowns) > _FEW and is_final:
            if len(fresh) < len(step.unknowns):
                for name in step.unknowns:
                    facts.pop(name, None)
            facts.update(fresh)
        self.findings.pop(index, None)
        self.troubled.pop(index, None)
        if outcome is not None and outcome.issue:
            self.findings[index] = StepResult(step, outcome)
        if outcome is None or (
            bool(fresh or outcome.issue)
            if step.kind == "loose"
            else len(fresh) < len(step.unknowns)
        ):
            self.troubled[index] = outcome


def facts_from(step: SolveStep, outcome: Outcome, facts: dict[str, Fact]) -> dict[str, Fact]:
    if not outcome.values:
        return {}
    source = DEFAULT if step.kind == "default" else DERIVED
    unique = outcome.extent is Extent.ALL
    proved = unique and all(facts[name].proved for name in step.inputs)
    via, inputs, method = step.relations, step.inputs, outcome.method
    return {
        name: Fact(value, source, via, inputs, method, unique, proved)
        for name, value in outcome.values.items()
    }


def _open_jobs(context: Context) -> "Jobs[tuple[int, Values]]":
    from ._pool import Jobs

    return Jobs(context.clock, context.model.settings.workers)
