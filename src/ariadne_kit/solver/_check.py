"""Runs the tests that travel with a graph, and looks for slips in it."""

from dataclasses import dataclass
from itertools import repeat

from ._arrays import stem
from ._errors import InputError
from ._graph import Example, Graph
from ._numbers import show
from ._relations import Written
from ._solution import Solution
from ._variables import Variable


@dataclass(frozen=True)
class FailedTest:
    number: int
    """The test's position, from 1."""
    test: Example
    problems: tuple[str, ...]


@dataclass(frozen=True)
class CheckReport:
    tests: int
    failures: tuple[FailedTest, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Warnings do not count against it."""
        return not self.failures


def check(graph: Graph) -> CheckReport:
    """Run the graph's tests, and warn of units that do not fit and of unused variables."""
    scope = graph._model.variables
    warnings = [r._unit_warning(scope) for r in graph.relations if isinstance(r, Written)]
    failures = []
    for number, test in enumerate(graph.tests, 1):
        problems, guesses = _run(graph, test)
        if problems:
            failures.append(FailedTest(number, test, (*problems, *guesses)))
        else:
            warnings += guesses
    for v in graph.variables.values():
        warnings += map(v._warning, (v.default, v.min, v.max))
    used = {stem(name) for relation in graph.relations for name in relation.variables}
    warnings += [f"no relation uses {name}" for name in graph.variables if name not in used]
    return CheckReport(
        len(graph.tests), tuple(failures), tuple(dict.fromkeys(filter(None, warnings)))
    )


def _run(graph: Graph, test: Example) -> tuple[list[str], tuple[str, ...]]:
    """What is wrong, and the guesses about units that the test's solution rests on."""
    try:
        solution = graph.session().update(test.given)
        problems = [_compare_all(graph, solution, name, test) for name in test.expect]
    except InputError as error:
        return [error.message], ()
    kinds = {issue.kind for issue in solution.issues}
    problems += [f"expected an issue of kind {k}" for k in test.expect_issues if k not in kinds]
    problems += [
        f"unexpected {issue.kind}: {issue.message}"
        for issue in solution.issues
        if issue.kind not in test.expect_issues
    ]
    return list(filter(None, problems)), solution.warnings


def _compare_all(graph: Graph, solution: Solution, name: str, test: Example) -> str | None:
    """Of an array, only the first element that is wrong is named."""
    scope, expected = graph._model.variables, test.expect[name]
    pairs = (
        zip(scope.select(name)[0], repeat(None))
        if expected is None
        else scope.paired(name, expected)
    )
    problems = [
        p for each, value in pairs if (p := _compare(scope.named(each), solution, value, test))
    ]
    more = f" (and {len(problems) - 1:,} more of {name})" if len(problems) > 1 else ""
    return problems[0] + more if problems else None


def _compare(variable: Variable, solution: Solution, wanted: object, test: Example) -> str | None:
    name, actual = variable.name, solution.get(variable.name)
    if wanted is None:
        return None if actual is None else f"{name} should stay unknown, but is {show(actual)}"
    expected = variable.read_type(wanted)
    if actual is None:
        return f"{name} should be {show(expected)}, but is unknown"
    if isinstance(expected, str | bool) or isinstance(actual, str):
        agrees = expected == actual
    else:
        agrees = abs(actual - float(expected)) <= test.tolerance * (abs(float(expected)) or 1)
    return None if agrees else f"{name} should be {show(expected)}, but is {show(actual)}"
