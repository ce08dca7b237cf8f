"""Says why an attempt failed: in a line for its record, and at length for the next try."""

import re
from collections.abc import Sequence

from ariadne_kit.checks.results import Case, NamedResults, RequiredVerdict
from ariadne_kit.records.run import ProcessRecord, RunRecord, TaskResult, Verification
from ariadne_kit.text import counted, plain, short_command, shortened

_EXCERPT_CHARACTERS = 4_000
_MOST_COMMANDS = 4
_MOST_TESTS = 20
_TESTS_IN_A_LINE = 3
_CAUSE = re.compile(r"^(E +)?[\w.]*Error\b|^error\b")
_FAILURES = {
    "tests": "Its tests failed.",
    "lint": "This is a lint failure, not a failing test.",
    "types": "This is a type error, not a failing test.",
    "build": "This is a build failure, not a failing test.",
}


def explain_check(check: Verification, process: ProcessRecord) -> str:
    """Why a check that ran to its end failed."""
    but = f", but {check.doubt}" if check.doubt else ""
    ending = f"Verification `{short_command(process.display_command, 80)}` {process.ending}{but}."
    if check.tests and (named := what_failed(check.tests)):
        return f"{ending} {named}"
    return f"{ending} {_FAILURES[check.failure]}" if check.failure and not check.doubt else ending


def what_failed(tests: NamedResults) -> str:
    """The tests that failed, or else the files that did not load. Empty if there are none."""
    if tests.failed:
        return f"{counted(tests.failed, 'test')} failed: {_names(tests.failures, tests.failed)}."
    return _unloaded(tests.errors) if tests.errors else ""


def explain_required(required: RequiredVerdict, checks: Sequence[Verification]) -> str:
    """What kept required tests from running, if anything did, and then which did not pass."""
    tests = [check for check in checks if check.role == "tests"]
    errors = [error for check in tests if check.tests for error in check.tests.errors]
    missing = [case.status == "missing" for case in required.unmet]
    sentences = []
    if any(missing):
        if errors:
            sentences.append(_unloaded(errors))
        elif cause := next((c.failure for c in tests if c.failure not in (None, "tests")), None):
            sentences.append(_FAILURES[cause])
        elif not any(check.tests for check in tests):
            sentences.append("No check named any test.")
    mended, kept = required.unmet[: required.mended_unmet], required.unmet[required.mended_unmet :]
    if errors and all(missing):
        kept = ()  # Their names would only bury the cause.
    if count := required.mended_unmet:
        of_all = f"{count:,} of the {counted(required.mended, 'test')} that the fix must mend"
        if required.mended == 1:
            of_all = "The test that the fix must mend"
        sentences.append(f"{of_all} did not pass: {_names(mended, count)}.")
    if count := required.kept_unmet:
        names = f": {_names(kept, count)}" if kept else ""
        sentences.append(f"{counted(count, 'test')} that passed before did not pass{names}.")
    return " ".join(sentences)


def _unloaded(errors: Sequence[Case]) -> str:
    """Their names, and the line of the first one's message that most likely gives the cause."""
    lines = [line.strip() for line in errors[0].message.splitlines()]
    # Cargo ends by counting the errors above.
    lines = [line for line in lines if not line.startswith("error: could not compile")] or lines
    cause = next(filter(_CAUSE.search, reversed(lines)), None)
    cause = cause or next((line for line in lines if line and not line.startswith("#")), None)
    said = f" {shortened(cause.removeprefix('E ').strip(), 160).rstrip('.')}." if cause else ""
    return f"Did not build or load: {_names(errors, len(errors))}.{said}"


def _names(cases: Sequence[Case], count: int) -> str:
    notes = {"missing": " (did not run)", "skipped": " (skipped)"}
    shown = [shortened(c.id, 120) + notes.get(c.status, "") for c in cases[:_TESTS_IN_A_LINE]]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def feedback_from(record: RunRecord) -> str | None:
    if not (result := record.result) or not result.failures:
        return None
    kept = record.ran_in_checkout
    tree = (
        "Its changes are still in the working tree."
        if kept
        else "Its changes were discarded; you are starting from a fresh checkout."
    )
    parts = [
        f"## The previous attempt failed\n\n{tree}",
        "\n".join(f"- {failure.message}" for failure in result.failures),
    ]
    return "\n\n".join(filter(None, [*parts, evidence_of(result)]))


def evidence_of(result: TaskResult) -> str:
    """The tests that did not pass, and the end of what the failed commands printed."""
    parts = []
    if tests := _failed_tests(result):
        parts.append("What did not pass:\n\n" + "\n".join(map(_item, tests[:_MOST_TESTS])))
    # Events mean nothing to the next try, and the failure already holds the agent's last word.
    agent = None if result.transcript_artifact else result.agent
    processes = [
        agent,
        *(check.command for check in result.verification if check.status == "failed"),
    ]
    failed = [process for process in processes if process and process.status != "passed"]
    for process in failed[:_MOST_COMMANDS]:
        if excerpt := _excerpt(process):
            name = "the agent" if process is result.agent else f"`{process.display_command}`"
            parts.append(f"The end of the output of {name}:\n\n````\n{excerpt}\n````")
    return "\n\n".join(parts)


def _failed_tests(result: TaskResult) -> list[Case]:
    named = [c.tests for c in result.verification if c.tests and c.status == "failed"]
    failures = [case for tests in named for case in tests.failures]
    errors = [error for tests in named for error in tests.errors]
    return [*errors, *(result.required.unmet if result.required else failures)]


def _item(case: Case) -> str:
    said = plain(case.message) or ("It did not run." if case.status == "missing" else case.status)
    return f"- `{plain(case.id)}`: " + said.replace("\n", "\n  ")


def _excerpt(process: ProcessRecord) -> str:
    streams = (plain(p.text).strip() for p in (process.stdout_preview, process.stderr_preview))
    return "\n".join(text[-_EXCERPT_CHARACTERS:] for text in streams if text)
