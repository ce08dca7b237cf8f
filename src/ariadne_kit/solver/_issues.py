"""Puts a finding into words."""

from collections.abc import Iterable, Sequence
from typing import cast

from ariadne_kit import text
from ariadne_kit.text import shortened

from ._arrays import FEW, abridged, by_stem, span_of
from ._conflicts import Blame
from ._matching import decompose
from ._methods.problem import MAX_BOXES, MAX_ROOTS, Extent
from ._model import Model
from ._numbers import Scalar, public, show
from ._relations import Constraint, Function
from ._running import StepResult
from ._solution import DERIVED, Fact, Issue, record
from ._steps import Outcome, Values

_LISTED = 8
_EXPRESSION_LENGTH = 200


def listed(names: Iterable[str], most: int = 5) -> str:
    return text.listed(abridged(names), most)


def name_relations(model: Model, ids: Sequence[str]) -> str:
    """The rows of an indexed relation go by its name, unless there is just one."""
    if model.is_indexed:
        groups = by_stem(ids).items()
        ids = [
            n
            for name, rows in groups
            for n in (rows if len(rows) == 1 or name not in model.written else [name])
        ]
    if len(ids) > 3:
        return listed(ids, _LISTED)
    relations = (model.written.get(id) or model.relations[id] for id in ids)
    return " and ".join(
        f"{r.id} ({shortened(r.describe(), _EXPRESSION_LENGTH)})" for r in relations
    )


def why_one_way(model: Model, facts: dict[str, Fact], issues: Sequence[Issue]) -> dict[str, str]:
    """For the unknowns that would be fixed if a function could run backwards, and it cannot."""
    failed = {id for issue in issues for id in issue.relations}

    def unknowns(id: str) -> list[str]:
        return [name for name in model.relations[id].variables if name not in facts]

    seeds = [name for id in model.one_way - failed for name in unknowns(id)]
    if not seeds:
        return {}
    usable = (model.one_way, model.reversible, model.equations, model.tables)
    ids = model.connected(
        seeds,
        lambda n: n not in facts,
        lambda id: id not in failed and any(id in each for each in usable),
    )
    parts, reasons = decompose({id: unknowns(id) for id in ids}), {}
    for block in (*parts.over, *parts.square):
        names = model.in_order(name for id in block for name in unknowns(id) if name not in reasons)
        stuck = [id for id in block if id in model.one_way]
        if not stuck or (len(block) == 1 and names == model.relations[block[0]].targets):
            # It would follow from an earlier block.
            reasons.update(dict.fromkeys(names, ""))
            continue
        function = cast(Function, model.relations[stuck[0]])
        why = "its result is not a number that can be solved for"
        if function.fn is not None and function._variable.is_numeric:
            why = "mark it 'invertible: true' if it may be called many times, with trial values"
        reason = (
            f"finding {listed(names, _LISTED)} would take running "
            f"{name_relations(model, [function.id])} backwards, and it runs only forwards: {why}"
        )
        reasons.update(dict.fromkeys(names, reason))
    return {name: reason for name, reason in reasons.items() if reason}


def range_as_reason(model: Model, finding: StepResult) -> StepResult:
    """A function that rounds or has a flat part says little about its input. That is no fault."""
    step, outcome = finding
    is_range = outcome.issue == "ambiguous" and outcome.extent is Extent.SAMPLES
    if not is_range or model.reversible.isdisjoint(step.relations):
        return finding
    return StepResult(step, Outcome(detail=_ambiguity(outcome, listed(step.unknowns, _LISTED))))


def why_undetermined(
    model: Model, findings: list[StepResult], facts: dict[str, Fact]
) -> dict[str, str]:
    """For the unknowns of steps that had enough equations, found no fault and yet gave no value."""
    reasons: dict[str, str] = {}
    for step, outcome in findings:
        names = [name for name in step.unknowns if name not in facts]
        if not names or not all(name in facts for name in step.inputs):
            continue
        relations, unknowns = name_relations(model, step.relations), listed(names, _LISTED)
        if outcome.detail:
            reason = f"{relations} {outcome.detail}"
        elif outcome.extent is not Extent.ALL:
            reason = (
                f"no single value of {unknowns} was found: {relations} seem to hold along a whole "
                "curve, which is not proved"
            )
        elif len(step.relations) == 1:
            reason = f"{relations} holds whatever {unknowns} is"
        else:
            reason = f"{relations} do not fix {unknowns}"
        given = f", given {_cite(step.inputs, facts)}" if step.inputs else ""
        reasons.update(dict.fromkeys(names, reason + given))
    return reasons


def _cite(names: Iterable[str], facts: dict[str, Fact]) -> str:
    def origin(fact: Fact) -> str:
        return f"derived by {listed(fact.via)}" if fact.source == DERIVED else fact.source

    cited = []
    for group in by_stem(names).values():
        each = [f"{n} = {show(facts[n].value)} ({origin(facts[n])})" for n in group[:FEW]]
        cited += each if len(group) <= FEW else [span_of(group)]
    return text.listed(cited, _LISTED)


def describe(
    model: Model,
    finding: StepResult,
    facts: dict[str, Fact],
    blame: Blame | None,
    withheld: Iterable[str],
) -> Issue:
    step, outcome = finding
    assert outcome.issue is not None
    unknowns = tuple(name for name in step.unknowns if name not in facts)
    if outcome.candidates:
        unknowns = tuple(outcome.candidates[0])
    most = MAX_BOXES if len(unknowns) > 1 and outcome.extent is not Extent.FIRST else MAX_ROOTS
    nearest = {*map(id, sorted(outcome.candidates, key=_distance)[:most])}
    shown = [c for c in outcome.candidates if id(c) in nearest]
    candidates: list[Scalar | dict[str, Scalar]] = [
        public(c[unknowns[0]]) if len(c) == 1 else {n: public(v) for n, v in c.items()}
        for c in shown
    ]
    unsure = [name for name in step.inputs if not facts[name].proved]
    cited = _cite(step.inputs, facts)
    if outcome.issue in ("conflict", "no_solution") and (
        outcome.extent is not Extent.ALL or unsure
    ):
        message = _none_found(model, finding, unknowns, cited, unsure, blame)
    else:
        message = _message(model, finding, unknowns, cited) + (_advice(blame) if blame else "")
    complete = outcome.extent is Extent.ALL and len(shown) == len(outcome.candidates)
    # Another root further up might have led to no issue at all.
    complete = complete and not unsure and outcome.issue != "timeout"
    return Issue(
        outcome.issue,
        message,
        step.relations,
        model.in_order([*unknowns, *withheld]),
        tuple(record(name, facts[name]) for name in step.inputs),
        tuple(candidates),
        blame.inputs if blame else (),
        blame.retract if blame else (),
        complete and (blame is None or blame.minimal),
    )


def _distance(candidate: Values) -> float:
    return sum(abs(float(v)) for v in candidate.values() if not isinstance(v, str))


def _none_found(
    model: Model,
    finding: StepResult,
    unknowns: Sequence[str],
    cited: str,
    unsure: list[str],
    blame: Blame | None,
) -> str:
    """Only a proof may say that there is no solution, or that values conflict."""
    step, outcome = finding
    subject = f" for {listed(unknowns, _LISTED)}" if unknowns else ""
    message = f"no solution was found{subject} in {name_relations(model, step.relations)}"
    message += f", given {cited}" if cited else ""
    message += f" ({outcome.detail})" if outcome.detail else ""
    message += ". That is not a proof that there is none"
    if unsure:
        message += f": another root may fit {listed(unsure, _LISTED)}"
    doubtful = listed(unsure or unknowns or step.unknowns or step.inputs, _LISTED)
    message += f". Tighter bounds (min and max) or a guess for {doubtful} may help"
    if blame and blame.retract:
        message += f"; if an input is wrong, retract {listed(blame.retract, _LISTED)}"
    return message


def _message(model: Model, finding: StepResult, unknowns: Sequence[str], cited: str) -> str:
    step, outcome = finding
    relations, names = name_relations(model, step.relations), listed(unknowns, _LISTED)
    given = f", given {cited}" if cited else ""
    detail = f": {outcome.detail}" if outcome.detail else ""
    match outcome.issue:
        case "conflict" if cited:
            sides = f"; {outcome.detail}" if outcome.detail else ""
            return f"known values contradict {relations}: {cited}{sides}"
        case "conflict":
            return f"{relations} contradict each other"
        case "violation":
            constraint = model.relations[step.relations[0]]
            assert isinstance(constraint, Constraint)
            opening = f"{constraint.message}: " if constraint.message else ""
            return f"{opening}{relations} does not hold{given}"
        case "ambiguous":
            found = outcome.extent is Extent.FOUND
            more = "; a search found these, and there may be others" if found else ""
            return f"{relations} {_ambiguity(outcome, names)}{given}{more}"
        case "no_solution":
            subject = f"no value of {names} satisfies" if names else "nothing comes of"
            return f"{subject} {relations}{given}{detail}"
        case "timeout":
            return (
                f"solving {relations} for {names} did not finish within the solve's "
                f"{model.settings.timeout:g} s; tighter bounds or a longer timeout may help"
            )
    return f"{relations} failed{given}{detail}"


def _ambiguity(outcome: Outcome, names: str) -> str:
    def shown(candidate: Values) -> str:
        values = text.listed([show(value) for value in candidate.values()], _LISTED)
        return values if len(candidate) == 1 else f"({values})"

    count = len(outcome.candidates)
    nearest = sorted(outcome.candidates, key=_distance)[:_LISTED]
    examples = ", ".join(shown(c) for c in outcome.candidates if c in nearest)
    how_many = {
        Extent.ALL: f"{count} values",
        Extent.FOUND: f"at least {count} values",
        Extent.FIRST: "many values",
        Extent.SAMPLES: "a whole range of values",
    }[outcome.extent]
    whole = outcome.extent in (Extent.ALL, Extent.FOUND) and count <= _LISTED
    ending = (f": {examples}" if whole else f", such as {examples}") if examples else ""
    return f"can be satisfied by {how_many} of {names}{ending}"


def _advice(blame: Blame) -> str:
    if not blame.inputs:
        return ". No input is to blame: the relations conflict by themselves"
    if len(blame.inputs) == 1:
        return f". Retract {listed(blame.retract, _LISTED)} to end it"
    return (
        f". The inputs {listed(blame.inputs, _LISTED)} cannot all hold; "
        f"one way out is to retract {listed(blame.retract, _LISTED)}"
    )
