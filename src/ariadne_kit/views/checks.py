"""What there is to say about an attempt's checks and their tests."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ariadne_kit.checks.results import Case
from ariadne_kit.records.batch import BatchTask
from ariadne_kit.records.causes import FailureCause
from ariadne_kit.records.run import TaskResult, Verification
from ariadne_kit.text import counted, listed

CAUSES: dict[FailureCause, str] = {
    "no_change": "changed nothing",
    "build": "does not build",
    "new_tests": "the new tests still fail",
    "broke_tests": "broke other tests",
    "tests": "tests fail",
    "lint_or_types": "lint or types",
    "check": "a check failed",
    "policy": "policy",
    "timeout": "timeout",
    "limit": "memory or process limit",
    "crash": "crash",
}
"""Each cause of a failure in words, in the order in which a table lists them."""
_FAILURES = {"lint": "lint failure", "types": "type error", "build": "build failure"}
_PURPOSES = {"rerun": "run again", "reference": "on the reference", "earlier": "superseded"}
_STATUSES = {"missing": "did not run"}
_PYTHON_TRACEBACK = re.compile(r"^(E   |Traceback \(most recent)", re.MULTILINE)
_CAUSE_LINES = 4


class CaseLine(NamedTuple):
    """A test that did not pass, or a file of tests that did not build."""

    name: str
    words: str
    """Such as `failed` or `did not run`."""
    message: str
    status: str = "failed"
    """For its sign: `warning` if it does not count against the attempt."""


def describe_check(check: Verification) -> str:
    """Such as `2 failed, 40 passed`, `lint failure` or `weak`. Empty if there is nothing to add."""
    parts = (
        _PURPOSES.get(check.purpose or ""),
        _FAILURES.get(check.failure or ""),
        check.tests.counts if check.tests else None,
        check.weak and "weak",
    )
    return "; ".join(filter(None, parts))


def describe_required(result: TaskResult) -> str | None:
    if not (required := result.required):
        return None
    mended = f"{required.mended - required.mended_unmet:,} of {required.mended:,} to mend"
    kept = f"{required.kept - required.kept_unmet:,} of {required.kept:,} to keep"
    excused = ", counting those that are excused" if required.excused else ""
    return f"Required tests that passed: {mended}, {kept}{excused}."


def case_lines(result: TaskResult) -> tuple[list[CaseLine], str | None]:
    """The tests that the record names, and where to find the rest if there are more."""
    named = [check.tests for check in result.verification if check.tests]
    failed = [check.tests for check in result.verification if check.tests and check.failure]
    lines = _unbuilt(error for tests in failed for error in tests.errors)
    if required := result.required:
        unmet = required.unmet
        if lines:  # The old tests that a broken build kept from running would bury all else.
            kept = (case for case in unmet[required.mended_unmet :] if case.status != "missing")
            unmet = (*unmet[: required.mended_unmet], *kept)
        lines += map(_line, unmet)
        lines += (CaseLine(c.id, "excused", c.message, "warning") for c in required.excused)
        more = required.mended_unmet + required.kept_unmet - len(unmet)
    else:
        lines += (_line(case) for tests in named for case in tests.failures)
        more = sum(tests.failed - len(tests.failures) for tests in named)
    files = listed([tests.artifact for tests in named])
    return lines, f"And {counted(more, 'more test')}: see {files}." if more else None


def weak_checks(tasks: Iterable[BatchTask]) -> list[str]:
    """A sentence for each way in which a pass of these tasks rests on an exit code alone."""
    passed = (task for task in tasks if task.state == "succeeded" and task.attempts)
    return weakness_sentences((task.id, task.attempts[-1].weak_check) for task in passed)


def weakness_sentences(reasons: Iterable[tuple[str, str | None]]) -> list[str]:
    """From each task's id and why its check is weak, if it is: a sentence for each reason."""
    names: dict[str, dict[str, None]] = {}
    for task_id, why in reasons:
        if why:
            names.setdefault(why, {})[task_id] = None
    return [f"The check of {listed(list(ids))} is weak. {why}" for why, ids in names.items()]


def _unbuilt(errors: Iterable[Case]) -> list[CaseLine]:
    """A line for each cause, since one mistake in the code keeps many files from loading."""
    files: dict[str, list[str]] = {}
    for error in errors:
        cause = error.message
        if _PYTHON_TRACEBACK.search(cause):  # It starts in the runner, and ends at the cause.
            cause = "\n".join(cause.strip().splitlines()[-_CAUSE_LINES:])
        files.setdefault(cause, []).append(error.id)
    return [CaseLine(listed(names, 3), "did not build", cause) for cause, names in files.items()]


def _line(case: Case) -> CaseLine:
    return CaseLine(case.id, _STATUSES.get(case.status, case.status), case.message)
