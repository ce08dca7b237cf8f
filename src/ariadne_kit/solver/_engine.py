"""One session's solver: plan, sweep, recover, report."""

import functools
import weakref
from collections.abc import Callable, Collection

from ._arrays import stem
from ._cases import settle
from ._clock import Clock
from ._conflicts import Inquiry, contested, with_dependents
from ._issues import describe, range_as_reason, why_one_way, why_undetermined
from ._methods.problem import Extent
from ._model import Model
from ._planner import SolvePlan, make_plan
from ._relations import Forward
from ._running import Context, Memo, PlanRun, StepResult
from ._solution import DEFAULT, Fact, Issue, Solution, ancestors
from ._steps import Outcome

_CACHED_PLANS = 32
_DEFAULTS_TRIED = 4
_planners: weakref.WeakKeyDictionary[Model, Callable[[frozenset[str]], SolvePlan]]
_planners = weakref.WeakKeyDictionary()


def _plan(model: Model, known: frozenset[str]) -> SolvePlan:
    """Plans are shared by all the sessions of a graph, and go when it does."""
    if model not in _planners:
        planner = functools.partial(_new_plan, weakref.proxy(model))
        _planners[model] = functools.lru_cache(_CACHED_PLANS)(planner)
    return _planners[model](known)


def _new_plan(model: Model, known: frozenset[str]) -> SolvePlan:
    if model.bulk:
        from ._bulk import plan_in_bulk

        if plan := plan_in_bulk(model, known, model.defaults):
            return plan
    return make_plan(model, model.ids, known, defaults=model.defaults)


class Engine:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._memo = Memo(1_000 + 4 * len(model.relations))
        self._sweep: PlanRun | None = None
        self._has_retries = False

    def solve(
        self, given: dict[str, Fact], changed: Collection[str] | None, clock: Clock
    ) -> Solution:
        """`changed` names the values that differ from last time, or is None if the names do."""
        model = self._model
        context = Context(model, clock, self._memo)
        if self._has_retries:
            self._memo.forget_retries()
        # A sweep that is interrupted is of no further use.
        sweep, self._sweep, self._has_retries = self._sweep, None, True
        if sweep is None or changed is None:
            sweep = PlanRun(_plan(model, frozenset(given)), dict(given))
            sweep.run_all(context)
        else:
            sweep.facts.update({name: given[name] for name in changed})
            dirty = [index for name in changed for index in sweep.plan.readers.get(name, ())]
            dirty += [index for index, finding in sweep.findings.items() if finding.outcome.retry]
            sweep.run(context, dirty)
        facts = sweep.facts.copy()
        findings = settle(context, sweep, facts)
        if model.defaults and (model.reversible or model.discrete):
            findings, facts = _without_wrong_defaults(context, given, findings, facts)
        findings = [range_as_reason(model, finding) for finding in findings]
        faults = [finding for finding in findings if finding.outcome.issue]
        issues = _report(context, faults, given, facts) if faults else ()
        free = [finding for finding in findings if not finding.outcome.issue]
        clock.check_cancelled()
        self._sweep, self._has_retries = sweep, context.has_retries
        reasons = why_undetermined(model, free, facts)
        if model.one_way:
            reasons = why_one_way(model, facts, issues) | reasons
        return Solution(model, facts, issues, reasons)


def _denials(findings: list[StepResult]) -> list[StepResult]:
    return [f for f in findings if f.outcome.issue in ("conflict", "no_solution")]


def _fallbacks(model: Model, finding: StepResult, facts: dict[str, Fact]) -> list[str]:
    """The defaults that stand in for a function or table which lacks an input, and which this step
    failed to run backwards from. With no coupon the discount is 0, though no row says so."""
    step, outcome = finding
    if outcome.issue not in ("conflict", "no_solution", "ambiguous"):
        return []
    relations = (model.relations[id] for id in step.relations)
    return [
        name
        for relation in relations
        if isinstance(relation, Forward) and not facts.keys() >= set(relation.inputs)
        for name in relation.targets
        if name in facts and facts[name].source == DEFAULT
    ]


def _suspects(model: Model, denial: StepResult, facts: dict[str, Fact]) -> list[str]:
    """The defaults that may be to blame. A fallback is no reason to doubt any other."""
    behind = ancestors(denial.step.inputs, facts)
    return _fallbacks(model, denial, facts) or [n for n in behind if facts[n].source == DEFAULT]


def _without_wrong_defaults(
    context: Context, given: dict[str, Fact], findings: list[StepResult], facts: dict[str, Fact]
) -> tuple[list[StepResult], dict[str, Fact]]:
    """Defaults come before functions and tables are run backwards, so one may stand where those
    would have given another value. It then gives way, the last declared first.

    A fallback gives way only to a value that holds whatever the missing inputs are."""
    model, dropped = context.model, set[str]()
    suspects = model.in_order(n for f in _denials(findings) for n in _suspects(model, f, facts))
    for name in [name for name in reversed(suspects) if name == stem(name)][:_DEFAULTS_TRIED]:
        # That a search found nothing is no reason to drop a default.
        if all(outcome.extent is not Extent.ALL for _, outcome in _denials(findings)):
            break
        defaults = [other for other in model.defaults if other != name and other not in dropped]
        run = PlanRun(make_plan(model, model.ids, given, defaults=defaults), dict(given))
        run.run_all(context)
        results = settle(context, run, run.facts)
        listed = (
            s for s, o in results if o.issue == "ambiguous" and o.extent is not Extent.SAMPLES
        )
        is_found = name in run.facts or any(name in step.unknowns for step in listed)
        if steps := [f.step for f in _denials(findings) if name in _fallbacks(model, f, facts)]:
            missing = {each for step in steps for each in step.unknowns}
            is_found = name in run.facts and missing.isdisjoint(run.facts)
        if is_found and len(_denials(results)) < len(_denials(findings)):
            findings, facts = results, run.facts
            dropped.add(name)
    unmet = Outcome(detail="lacks an input, so a default stands in for its result")
    return [
        f._replace(outcome=unmet) if _fallbacks(model, f, facts) else f for f in findings
    ], facts


def _report(
    context: Context, findings: list[StepResult], given: dict[str, Fact], facts: dict[str, Fact]
) -> tuple[Issue, ...]:
    """The issues. Derived values that a conflict puts in doubt are taken out of `facts`."""
    model = context.model
    conflicts = [finding for finding in findings if finding.outcome.issue == "conflict"]
    doubts = [contested(model, conflict, facts) for conflict in conflicts]
    withheld = with_dependents(set().union(*doubts), facts)
    blames = Inquiry(context, given, facts).blame(conflicts)
    issues = [
        describe(model, conflict, facts, blame, doubt)
        for conflict, blame, doubt in zip(conflicts, blames, doubts, strict=True)
    ]
    issues += [
        describe(model, finding, facts, None, ())
        for finding in findings
        if finding.outcome.issue != "conflict" and withheld.isdisjoint(finding.step.inputs)
    ]
    for name in withheld:
        del facts[name]
    return tuple(issues)
