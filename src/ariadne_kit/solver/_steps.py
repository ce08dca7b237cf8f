"""Takes one step of a plan. No candidate becomes a value here without satisfying its equations."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, cast

import msgspec

from ariadne_kit.text import shortened

from ._errors import InputError
from ._evaluate import compare, decide, evaluate
from ._methods.problem import Extent, Point, Problem, Roots
from ._model import Model
from ._numbers import (
    Number,
    Precise,
    Real,
    Stored,
    TooLarge,
    Undefined,
    close,
    is_exact,
    public,
    show,
    store,
    wide,
)
from ._planner import SolveStep
from ._relations import Constraint, Equation, Forward, Function, Relation
from ._residual import holds, holds_as_printed
from ._shapes import split_tree
from ._solution import IssueKind
from ._tree import call

if TYPE_CHECKING:
    from ._methods.messages import Question

Values = dict[str, Stored]

_MAX_CUSTOM_CANDIDATES = 1_000
_TOO_LARGE = str(TooLarge())
_TOO_SMALL = "the result is too small to tell from zero (under 5e-324)"
_SAME_ROOT = 1e-12
_ROUNDED_JOINTLY = ("boxes", "groebner", "branches", "recurrence")


class Outcome(msgspec.Struct, frozen=True):
    values: Values = {}
    method: str | None = None
    extent: Extent = Extent.ALL
    issue: IssueKind | None = None
    detail: str = ""
    candidates: Sequence[Values] = ()
    retry: bool = False
    """Whether the same inputs may do better next time."""


NOTHING = Outcome()


class Errand(NamedTuple):
    """A step for a worker."""

    step: SolveStep
    question: "Question"
    was_sent: bool
    """Whether a worker may have kept its block from an earlier solve."""
    share: float
    """The part of the remaining time that a proof may take."""


def as_question(model: Model, step: SolveStep, values: Values) -> "Question":
    """`values` settle what conditions they can, so that the rest of the block can be compiled."""
    from ._methods.messages import pose

    equations = map(model.equations.__getitem__, step.relations)
    return pose(
        (
            (e.shape, e.leaves)
            if e.shape.is_arithmetic
            else split_tree(decide(e._residual, values))
            for e in equations
        ),
        step.unknowns,
        [model.variables[name].allowed for name in step.unknowns],
        model.settings.tolerance,
    )


def as_problem(model: Model, step: SolveStep, values: Values) -> Problem:
    return Problem(
        tuple([model.equations[id]._residual for id in step.relations]),
        {name: model.variables[name].allowed for name in step.unknowns},
        cast(dict[str, Number], values),
        model.settings.tolerance,
    )


def judge(model: Model, step: SolveStep, values: Values, roots: Roots) -> Outcome:
    """What a method's candidates come to, once each is held against the domains and equations."""
    if roots.is_free:
        return Outcome(extent=roots.extent)
    if roots.checked:
        return choose(roots.points, roots.method, roots.extent)
    equations = [model.equations[id] for id in step.relations]
    accepted: list[Values] = []
    refusal, refuted = roots.undefined, False
    # Elimination works on its coefficients as floats.
    precise = roots.method != "elimination" and _are_precise(values)
    for point in roots.points:
        candidate = _admit(model, point, precise=precise)
        if isinstance(candidate, str):
            refusal = refusal or candidate
        elif _satisfies(model, equations, {**values, **candidate}):
            accepted.append({name: candidate[name] for name in step.unknowns if name in candidate})
        else:
            refuted = True
    spare = len(equations) > len(step.unknowns) and roots.method != "enumeration"
    if refuted and not spare and roots.method in ("boxes", "certified", "recurrence"):
        # A root is proved to be there, even if no floats next to it pass the check.
        roots = msgspec.structs.replace(roots, extent=Extent.FOUND)
    if len(accepted) == 1 and refuted and not spare and roots.extent is Extent.FIRST:
        # Of too many roots to list, the others failed only for being rounded.
        return Outcome({}, roots.method, roots.extent, "ambiguous", candidates=accepted)
    if accepted or roots.extent is Extent.SAMPLES:
        return choose(accepted, roots.method, roots.extent)
    if refusal in (_TOO_LARGE, _TOO_SMALL):
        return Outcome(issue="error", detail=refusal)
    if roots.contradiction or (refuted and spare):
        return Outcome(extent=roots.extent, method=roots.method, issue="conflict")
    return Outcome(extent=roots.extent, method=roots.method, issue="no_solution", detail=refusal)


def _are_precise(values: Values) -> bool:
    return float not in map(type, values.values())


def _admit(model: Model, point: Point, *, precise: bool = False) -> Values | str:
    """The point as its variables would hold it, or why they cannot.

    With `precise`, its wide numbers are right beyond a float's digits, and so are kept.
    """
    admitted = {}
    for name, proposed in point.items():
        variable = model.variables[name]
        try:
            value = _stored(proposed)
        except TooLarge:
            return _TOO_LARGE
        held = variable.admit(value)
        if held is None and proposed and not value:
            nearest = math.ulp(0) if proposed > 0 else -math.ulp(0)
            if variable.admit(nearest) is not None:
                return _TOO_SMALL
        if held is None:
            return f"{name} would be {show(value)}, but must be {variable.limits()}"
        keep = precise and type(held) is float and held and not isinstance(proposed, float)
        admitted[name] = Precise(wide(proposed)) if keep else held
    return admitted


def _stored(value: Real) -> Stored:
    return value if isinstance(value, (str, bool)) else store(value)


def _satisfies(model: Model, equations: list[Equation], values: Values) -> bool:
    """Where a point is partial, the equations that still have an unknown are checked later."""
    for equation in equations:
        is_known = all(map(values.__contains__, equation.variables))
        if is_known and not _holds(model, equation, values):
            return False
    return True


def _holds(model: Model, equation: Equation, values: Values) -> bool:
    """Counts have no tolerance: among a billion, one too many is still wrong."""
    if not holds(equation._residual, values, model.settings.tolerance):
        return False
    for name in equation.variables:
        if model.variables[name].type != "integer":
            return True
    try:
        gap = evaluate(equation._residual, values)
    except Undefined:
        return True
    return not (gap and type(gap) is int)


def same(a: Stored, b: Stored) -> bool:
    if isinstance(a, str) or isinstance(b, str) or (is_exact(a) and is_exact(b)):
        return a == b
    return close(float(a), float(b), _SAME_ROOT)


def shared(candidates: Sequence[Mapping[str, Stored]]) -> Values:
    """The values on which all the candidates agree."""
    first, *others = candidates
    return {
        name: value
        for name, value in first.items()
        if all(name in other and same(value, other[name]) for other in others)
    }


def _is_identical(name: str, candidates: list[Values]) -> bool:
    return len({candidate[name] for candidate in candidates}) == 1


def _twin(candidate: Values, ordered: list[Values]) -> int | None:
    """The place of the same root. Rounding in its first value may have put others in between."""
    first = next(iter(candidate))
    for index in reversed(range(len(ordered))):
        if not same(candidate[first], ordered[index][first]):
            break
        if len(shared([candidate, ordered[index]])) == len(candidate):
            return index
    return None


def choose(candidates: list[Values], method: str | None, extent: Extent) -> Outcome:
    """One candidate is the answer. Of several, only what they share is."""
    if len(candidates) == 1 and extent is not Extent.SAMPLES:
        return Outcome(candidates[0], method, extent)
    distinct: list[Values] = []
    for candidate in sorted(candidates, key=lambda values: list(values.values())):
        twin = _twin(candidate, distinct)
        if twin is None:
            distinct.append(candidate)
        elif all(map(is_exact, candidate.values())):
            distinct[twin] = candidate
    if extent is Extent.SAMPLES:
        return Outcome({}, method, extent, "ambiguous", candidates=distinct)
    if len(distinct) == 1:
        return Outcome(distinct[0], method, extent)
    # Distinct roots can agree to the last place in a value, as at the far end of a chain. Solving
    # again with that value, as if it were exact, would lose them.
    algebraic = extent is Extent.ALL and method not in _ROUNDED_JOINTLY
    common = {
        name: value
        for name, value in shared(distinct).items()
        if algebraic or is_exact(value) or (method == "groebner" and _is_identical(name, distinct))
    }
    rest = [{name: v for name, v in each.items() if name not in common} for each in distinct]
    return Outcome(common, method, extent, "ambiguous", candidates=rest)


def apply_relation(model: Model, step: SolveStep, values: Values) -> Outcome:
    """A `compute` or `check` step. A caller's own code may raise anything."""
    relation, tolerance = model.relations[step.relations[0]], model.settings.tolerance
    try:
        if isinstance(relation, Equation):
            if _holds(model, relation, values):
                return NOTHING
            explained = holds_as_printed(relation._residual, values, tolerance)
            return NOTHING if explained else _unequal(relation, values)
        if isinstance(relation, Constraint):
            return (
                NOTHING
                if evaluate(relation.tree, values, tolerance)
                else Outcome(issue="violation")
            )
        if isinstance(relation, Forward):
            return _forward(model, relation, values)
        return _custom(model, relation, step, values)
    except Undefined as error:
        return Outcome(issue="error", detail=str(error))
    except InputError as error:
        return Outcome(issue="error", detail=f"its result is invalid: {error.message}", retry=True)
    except Exception as error:
        return Outcome(
            issue="error", detail=shortened(f"{type(error).__name__}: {error}", 500), retry=True
        )


def _unequal(equation: Equation, values: Values) -> Outcome:
    *left, right = equation._residual.args
    try:
        a, b = (show(store(evaluate(side, values))) for side in (call("+", *left), *right.args))
    except Undefined as error:
        return Outcome(issue="conflict", detail=f"it is undefined here ({error})")
    return Outcome(issue="conflict", detail=f"the left side is {a} but the right side is {b}")


def _forward(model: Model, relation: Forward, values: Values) -> Outcome:
    results = relation.compute(values)
    if results is None:
        empty = "it returned None" if isinstance(relation, Function) else "no row matches"
        return Outcome(issue="no_solution", detail=empty)
    return agree(model, results, values, relation.kind)


def agree(model: Model, results: Mapping[str, Real], values: Values, method: str) -> Outcome:
    """The results that are news, provided that the rest match what is known."""
    for name, computed in results.items():
        result = _stored(computed)
        if name in values and not compare(values[name], "==", result, model.settings.tolerance):
            return Outcome(issue="conflict", detail=f"it gives {name} = {show(result)}")
    news = {name: result for name, result in results.items() if name not in values}
    admitted = _admit(model, news, precise=_are_precise(values))
    if isinstance(admitted, str):
        return Outcome(issue="no_solution", detail=admitted)
    return Outcome(admitted, method)


def _custom(model: Model, relation: Relation, step: SolveStep, values: Values) -> Outcome:
    given = {name: public(value) for name, value in values.items()}
    tolerance = model.settings.tolerance
    if not step.unknowns:
        return NOTHING if relation.check(given, tolerance) else Outcome(issue="conflict")
    (name,) = step.unknowns
    proposed = list(islice(relation.solve(name, given), _MAX_CUSTOM_CANDIDATES))
    points = [_admit(model, {name: model.variables[name].read_type(value)}) for value in proposed]
    accepted = [
        point
        for point in points
        if not isinstance(point, str)
        and relation.check({**given, name: public(point[name])}, tolerance)
    ]
    if not accepted:
        return Outcome(
            issue="no_solution", detail=next((p for p in points if isinstance(p, str)), "")
        )
    return choose(
        accepted, "custom", Extent.ALL if len(proposed) < _MAX_CUSTOM_CANDIDATES else Extent.FIRST
    )
