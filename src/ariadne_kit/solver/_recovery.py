"""Carries on where a plan met a value that its structure could not foresee.

A step may be ambiguous, singular or impossible. Then the relations around it are planned again,
with three remedies in turn: let other equations rule candidates out, solve a singular block with
its neighbours, and look for a way round.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ._matching import peel
from ._methods.problem import Extent
from ._planner import SolvePlan, SolveStep, make_plan
from ._running import Context, PlanRun, StepResult, facts_from
from ._solution import DERIVED, Fact, ancestors, relations_behind
from ._steps import Outcome, Values, choose, shared

MAX_DEPTH = 12
# Past the deadline, these few rounds still let the values that are cheap to get come through.
_GRACE_ROUNDS = 8


def conclude(context: Context, sweep: PlanRun, facts: dict[str, Fact]) -> list[StepResult]:
    """What is left after a sweep: the issues, and without one, the steps that fixed no value.

    What more can be derived is added to `facts`.
    """
    if not sweep.troubled:
        return [sweep.findings[index] for index in sorted(sweep.findings)]
    names = [name for index in sweep.troubled for name in sweep.plan.steps[index].unknowns]
    reached = context.model.connected(
        names, lambda n: n not in facts, sweep.plan.scope.__contains__
    )
    # A value of a troubled step may have let later steps run; they need not run again.
    pending = [id for id in reached if sweep.is_open(id)]
    settled = [f for index, f in sorted(sweep.findings.items()) if index not in sweep.troubled]
    return settled + Recovery(context, pending, facts, 0).run()


class Recovery:
    def __init__(
        self, context: Context, ids: Sequence[str], facts: dict[str, Fact], depth: int
    ) -> None:
        self._context, self._model, self._facts, self._depth = context, context.model, facts, depth
        self._pending = list(ids)
        self._idle: set[str] = set()
        self._stuck: list[StepResult] = []
        self._failed_checks: list[StepResult] = []

    def run(self) -> list[StepResult]:
        rounds = 0
        while True:
            count = len(self._facts)
            stuck = self._sweep()
            rounds += 1
            if rounds > _GRACE_ROUNDS and self._context.clock.remaining < 0:
                return self._findings([*stuck, self._timeout()])
            if len(self._facts) == count:
                stuck = [
                    self._remedy(finding, stuck) if len(self._facts) == count else finding
                    for finding in stuck
                ]
            if len(self._facts) > count:
                self._idle.clear()
                self._stuck.clear()
            elif stuck:
                self._stuck += stuck
                self._idle.update(id for step, _ in stuck for id in step.relations)
            else:
                return self._findings([])

    def _findings(self, more: list[StepResult]) -> list[StepResult]:
        findings = map(self._unless_on_curve, (*self._failed_checks, *self._stuck, *more))
        return [f for f in findings if f.outcome.issue or f.step.kind == "solve"]

    def _unless_on_curve(self, finding: StepResult) -> StepResult:
        """A search found these equations to hold all along a curve, with one value the same
        throughout. If they fail for that value, its rounding is to blame."""
        step, outcome = finding
        if outcome.issue in ("conflict", "no_solution") and len(step.unknowns) > 1:
            for fact in (self._facts[name] for name in step.inputs if name in self._facts):
                if (
                    fact.method in ("newton", "groebner")
                    and isinstance(fact.value, float)
                    and set(step.relations) <= set(fact.via)
                ):
                    return StepResult(step, Outcome(extent=Extent.FOUND))
        return finding

    def _timeout(self) -> StepResult:
        return StepResult(self._joint_step(self._pending), Outcome(issue="timeout", retry=True))

    def _sweep(self) -> list[StepResult]:
        """Runs a fresh plan, and returns the steps that ran without finding all their unknowns."""
        sweep = PlanRun(
            make_plan(self._model, self._pending, self._facts, idle=self._idle), self._facts
        )
        sweep.run_all(self._context)
        done: set[str] = set()
        for index, step in enumerate(sweep.plan.steps):
            if index not in sweep.troubled and step.kind != "loose":
                done.update(step.relations)
                if index in sweep.findings:
                    self._failed_checks.append(sweep.findings[index])
        self._pending = [id for id in self._pending if id not in done]
        return [
            StepResult(sweep.plan.steps[index], outcome)
            for index, outcome in sorted(sweep.troubled.items())
            if outcome is not None
        ]

    def _remedy(self, finding: StepResult, stuck: list[StepResult]) -> StepResult:
        step, outcome = finding
        curve = outcome.issue is None or outcome.extent is Extent.SAMPLES
        singular = curve and step.kind == "solve" and len(step.unknowns) > 1
        listed = outcome.issue == "ambiguous" and outcome.extent is not Extent.SAMPLES
        singular = singular and self._model.searched.isdisjoint(step.relations)
        if not (singular or listed) or self._context.clock.remaining < 0:
            return finding
        usable = set(self._pending) - self._idle
        usable -= {id for s, o in stuck if o.issue not in (None, "ambiguous") for id in s.relations}
        around = self._model.connected(
            step.unknowns,
            lambda name: name not in self._facts,
            lambda id: (
                id in usable and (self._is_numeric(id) if singular else self._model.is_pure(id))
            ),
        )
        if set(around) <= set(step.relations):
            return finding
        return self._widen(finding, around) if singular else self._narrow(finding, around)

    def _is_numeric(self, id: str) -> bool:
        """Whether a relation is an equation whose unknowns are all numbers."""
        model = self._model
        names = model.relations[id].variables
        return id in model.equations and all(
            n in self._facts or model.variables[n].is_numeric for n in names
        )

    def _joint_step(self, ids: Sequence[str]) -> SolveStep:
        names = self._model.names_of(ids)
        unknowns = tuple(name for name in names if name not in self._facts)
        inputs = tuple(name for name in names if name in self._facts)
        return SolveStep("loose", tuple(sorted(set(ids))), unknowns, inputs)

    def _widen(self, finding: StepResult, around: list[str]) -> StepResult:
        relations = self._model.relations
        core = peel(
            {id: [n for n in relations[id].variables if n not in self._facts] for id in around}
        )
        if set(core) <= set(finding.step.relations):
            return finding
        sweep = PlanRun(SolvePlan([self._joint_step(core)], lambda: core), self._facts)
        sweep.run_all(self._context)
        return sweep.findings.get(0, finding)

    def _narrow(self, finding: StepResult, around: list[str]) -> StepResult:
        """Follows each candidate through the equations around it."""
        step, outcome = finding
        if self._depth >= MAX_DEPTH or self._context.branches_left <= 0:
            return finding
        self._context.branches_left -= len(outcome.candidates) * (1 + len(around) // 8)
        survivors: list[Values] = []
        futures: list[dict[str, Fact]] = []
        objections: list[StepResult] = []
        for candidate in outcome.candidates:
            if self._context.clock.remaining < 0:
                return finding
            share = self._context.proof_share
            self._context.proof_share /= 2 * len(outcome.candidates)
            facts, failures = self._follow(candidate, around)
            self._context.proof_share = share
            objections += failures[:1]
            if not failures:
                survivors.append(candidate)
                futures.append(facts)
        doubted = any(objection.outcome.extent is not Extent.ALL for objection in objections)
        extent = Extent.FOUND if doubted and outcome.extent is Extent.ALL else outcome.extent
        if objections:
            step = self._joint_step(
                [*step.relations, *(id for o in objections for id in o.step.relations)]
            )
        if not survivors:
            if extent is Extent.FIRST:
                return finding
            worst = min(objections, key=lambda objection: objection.outcome.issue != "conflict")
            detail = "" if worst.outcome.issue == "conflict" else worst.outcome.detail
            return StepResult(step, replace(worst.outcome, extent=extent, detail=detail))
        narrowed = choose(survivors, "filtering", extent)
        if narrowed.values:
            self._facts.update(facts_from(step, narrowed, self._facts))
        else:
            self._keep_agreed(step, futures, extent)
        return StepResult(step, narrowed)

    def _follow(
        self, candidate: Values, ids: list[str]
    ) -> tuple[dict[str, Fact], list[StepResult]]:
        """What follows from a candidate, and what rules it out, with the relations on the way."""
        facts = {
            name: self._facts[name] for name in self._model.names_of(ids) if name in self._facts
        }
        facts.update({name: Fact(value, DERIVED) for name, value in candidate.items()})
        findings = Recovery(self._context, ids, facts, self._depth + 1).run()
        objections = []
        for step, outcome in findings:
            if outcome.issue in ("conflict", "no_solution"):
                relations = (*step.relations, *self._trail(step.inputs, facts))
                # A root that a search missed on the way might have met no objection.
                if not all(facts[name].proved for name in step.inputs):
                    outcome = replace(outcome, extent=Extent.FOUND)
                objections.append(StepResult(replace(step, relations=relations), outcome))
        return facts, objections

    def _trail(self, names: Sequence[str], facts: dict[str, Fact]) -> list[str]:
        """The relations by which a branch reached these names."""
        behind = ancestors(names, facts, lambda name: name not in self._facts)
        return relations_behind((name for name in behind if name not in self._facts), facts)

    def _keep_agreed(self, step: SolveStep, futures: list[dict[str, Fact]], extent: Extent) -> None:
        """With `x**2 = 4` and `y = abs(x)`, `y` is 2 whichever `x` is."""
        agreed = shared(
            [{n: f.value for n, f in each.items() if n not in self._facts} for each in futures]
        )
        if not agreed:
            return
        trails = [id for facts in futures for id in self._trail(list(agreed), facts)]
        proved = all(facts[name].proved for facts in futures for name in agreed)
        outcome = Outcome(agreed, "agreement", extent if proved else Extent.FOUND)
        self._facts.update(
            facts_from(self._joint_step([*step.relations, *trails]), outcome, self._facts)
        )
