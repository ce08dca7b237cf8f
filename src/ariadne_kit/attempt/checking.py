"""Runs an attempt's checks, and decides what each one's outcome says about the change."""

import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec
import trio
from msgspec.structs import replace

from ariadne_kit.checks.judging import Judging
from ariadne_kit.checks.listening import Listener
from ariadne_kit.checks.recognition import ReadFile, Recognition, files_in, recognise, tests_only
from ariadne_kit.checks.results import Case, Heard, NamedResults, RequiredVerdict
from ariadne_kit.documents import Record, read_versioned, write_atomic
from ariadne_kit.project.config import CheckRole, ProcessSpec, RequiredTests
from ariadne_kit.records.run import ProcessRecord, Recheck, Verification
from ariadne_kit.runtime import current_actor
from ariadne_kit.text import listed

from .commands import Commands, Invocation
from .findings import Findings

_LISTING_VERSION = 1
_TYPE_ERROR = re.compile(r"\berror TS\d+|: error: .*\[[a-z-]+\]$", re.MULTILINE)
_UNNAMED = (
    "It named no tests, so only its exit code counts, and exiting early or skipping would pass. "
    "If it can write JUnit XML, give that file as its `report`."
)
_NO_REFERENCE = (
    "The reference solution does not pass here, so it cannot show whether the tests that passed "
    "before would still pass without the agent's change."
)
# What is wrong with a check that exited with 0. Each follows "it" in a sentence.
_NO_REPORT = "wrote no report"
_EARLY = "ended before its tests did"
_FAILURES = "reported failures"
_SKIPPED = "skipped every test"
_SILENT = "may have left tests out"
_NO_TESTS = "ran no tests"
_HIDDEN_SKIPPED = "skipped every hidden test"
_SOME_HIDDEN_SKIPPED = "skipped some hidden tests"
_BY_NAME = "To require them, list them in the task's `requiredTests`."
_REMEDIES = {_NO_TESTS: "", _HIDDEN_SKIPPED: _BY_NAME, _SOME_HIDDEN_SKIPPED: _BY_NAME}


class _Listing(Record, frozen=True):
    schema_version: int
    tests: list[Case]


class _Checked(NamedTuple):
    verification: Verification
    cases: Sequence[Case] = ()
    by_name: bool = False
    """Whether the task's required tests judge it, in the place of its exit code."""


class _NeedsFiles(Exception):
    """A check's line leads to a script, which must not be read on the loop."""


def _read_nothing(path: str) -> NoReturn:
    raise _NeedsFiles


def cases_of(root: Path, check: Verification) -> list[Case]:
    """Every test that a check reported. `root` holds the attempt's record. Raises OSError."""
    if not check.tests:
        return []
    stored = (root / check.tests.artifact).read_bytes()
    return read_versioned(stored, _Listing, _LISTING_VERSION).tests


async def run_checks(
    commands: Commands,
    findings: Findings,
    lay_change: Callable[[], Awaitable[object]],
    lay_solution: Callable[[], Awaitable[object]] | None,
) -> None:
    """Run every check, even after one fails, and put the results in `findings`.

    `lay_change` undoes what the checks did to the workspace, and `lay_solution` turns it into the
    reference solution's. Each gives something false if it fails. The results of an earlier call
    are kept as rechecks.
    """
    findings.rechecks += (replace(each, purpose="earlier") for each in findings.verification)
    findings.verification, findings.required = [], None
    checker = _Checker(commands, findings)
    specs = commands.request.verification
    first = await checker.run_all(specs, findings.verification)
    if checker.was_stopped(first):
        return
    if not (required := commands.request.task.required_tests):
        if lay_solution and (dodged := await checker.dodged(first, lay_solution)):
            findings.required = Judging(RequiredTests(mended=dodged), _cases(first)).verdict()
            findings.verification[:] = _settled(first, findings.required)
        return
    judging = Judging(required, _cases(first))
    tests = [spec for spec, checked in zip(specs, first, strict=True) if checked.by_name]

    async def recheck(purpose: Recheck) -> list[Case]:
        start = len(findings.rechecks)
        checks = await checker.run_all(tests, findings.rechecks, purpose)
        findings.rechecks[start:] = _settled(checks, Judging(required, _cases(checks)).verdict())
        return _cases(checks)

    # If another check has failed, no further run could change the outcome.
    if judging.wants_rerun and all(each.verification.status != "failed" for each in first):
        # On a fresh tree, or a test could pass because of what its first run left there.
        judging.add_rerun(await recheck("rerun") if await lay_change() else [])
        if judging.wants_reference and lay_solution and not findings.cut_short:
            control = await recheck("reference") if await lay_solution() else []
            if not judging.add_reference(control):
                findings.warnings.append(_NO_REFERENCE)
    findings.required = judging.verdict()
    findings.verification[:] = _settled(first, findings.required)


def _settled(checks: Sequence[_Checked], verdict: RequiredVerdict) -> list[Verification]:
    """The checks' records, with the blame for unmet tests on those that should have passed them."""
    unmet = {case.id for case in verdict.unmet}
    blamed = (
        [each for each in checks if any(case.id in unmet for case in each.cases)]
        or [each for each in checks if each.by_name]
        or [each for each in checks if each.verification.role in ("tests", None)]
    )
    settled = []
    for checked in checks:
        check = checked.verification
        if unmet and checked in blamed:
            check = replace(check, status="failed", failure=check.failure or "tests")
        elif checked.by_name:
            check = replace(check, failure=None)
        settled.append(check)
    return settled


def _cases(checks: Sequence[_Checked]) -> list[Case]:
    return [case for checked in checks for case in checked.cases]


class _Checker:
    def __init__(self, commands: Commands, findings: Findings) -> None:
        self._commands, self._findings = commands, findings
        self._request = commands.request
        self._by_name = bool(self._request.task.required_tests or self._request.task.survey)

    async def run_all(
        self, specs: Sequence[ProcessSpec], into: list[Verification], purpose: Recheck | None = None
    ) -> list[_Checked]:
        """Each record goes `into` a list at once, so that an error later on does not lose it."""
        done: list[_Checked] = []
        for spec in specs:
            if current_actor().cancel_reason:
                self._findings.cut_short = True
                break
            checked = await self._run(spec)
            check = replace(checked.verification, purpose=purpose)
            into.append(check)
            done.append(checked._replace(verification=check))
            if check.command and check.command.interrupted:
                self._findings.cut_short |= bool(purpose)  # A first run's own record says so.
                break
        return done

    async def dodged(
        self, checks: Sequence[_Checked], lay_solution: Callable[[], Awaitable[object]]
    ) -> tuple[str, ...]:
        """The hidden tests that passing checks skipped, and that the reference solution passes."""
        hidden = self._commands.workspace.hidden_paths
        skipped = {c.id for c in _cases(checks) if c.status == "skipped" and c.file in hidden}
        passed = all(each.verification.status == "passed" for each in checks)
        if self._by_name or not (skipped and passed and await lay_solution()):
            return ()
        specs = self._request.verification
        control = _cases(await self.run_all(specs, self._findings.rechecks, "reference"))
        return tuple(c.id for c in control if c.id in skipped and c.status == "passed")

    def was_stopped(self, checks: Sequence[_Checked]) -> bool:
        """Whether a command was kept from ending by itself, so that tests are missing for that."""
        processes = (each.verification.command for each in checks)
        ended = all(process and process.status in ("passed", "failed") for process in processes)
        return self._findings.cut_short or not ended

    async def _run(self, spec: ProcessSpec) -> _Checked:
        commands, findings = self._commands, self._findings
        call = Invocation(
            role="verification",
            number=len(findings.verification) + len(findings.rechecks) + 1,
            spec=spec,
            timeout_ms=self._request.config.verification.timeout_ms,
        )
        try:  # Most lines name their runner outright, and for those a thread is a waste.
            started, found = self._plan(spec, _read_nothing)
        except _NeedsFiles:
            read = files_in(commands.workspace.path)
            started, found = await trio.to_thread.run_sync(self._plan, spec, read)
        heard = Heard()
        if found.runners or found.may_hide_runner or found.is_idle:
            workspace, sandbox = commands.workspace, commands.sandbox
            environment = commands.environment("verification")
            parent = workspace.side_folder() if sandbox.is_closed else None
            listener = Listener(started, found, workspace.path, environment, sandbox, parent)
            try:
                listener.install(complete=self._by_name)
                hooked = replace(call, started=listener.spec, hooks=listener.variables)
                process = await commands.run(hooked)
                heard = await trio.to_thread.run_sync(listener.read, commands.redactor.redact_text)
            finally:
                listener.close()
        else:
            process = await commands.run(call)
        check = Verification.of(commands.display(spec), process)
        if not process:
            return _Checked(check)
        check = replace(check, role="tests" if heard.runners else found.role)
        if heard.runners:
            tests = await trio.to_thread.run_sync(self._store, heard, call.log_name)
            check = replace(check, tests=tests)
        if process.status not in ("passed", "failed"):
            return _Checked(check, heard.cases)
        by_name = self._by_name and bool(check.tests)
        check = self._judged(check, process, spec, found, heard)
        if by_name and (self._request.task.required_tests or (check.tests and check.tests.passed)):
            check = replace(check, status="passed", doubt=None, weak=None)
        return _Checked(check, heard.cases, by_name)

    def _plan(self, spec: ProcessSpec, read: ReadFile) -> tuple[ProcessSpec, Recognition]:
        found = recognise(spec, read)
        if self._by_name and (narrower := tests_only(spec, read)) != spec:
            strides = (each for each in found.strides if each.role not in ("lint", "types"))
            return narrower, found._replace(strides=tuple(strides))
        return spec, found

    def _store(self, heard: Heard, name: str) -> NamedResults:
        path = self._request.artifacts / f"{name}.tests.json"
        path.parent.mkdir(parents=True, exist_ok=True)  # The check may have run `git clean -x`.
        write_atomic(path, msgspec.json.encode(_Listing(_LISTING_VERSION, heard.cases)), sync=False)
        artifact = path.relative_to(self._request.root).as_posix()
        return NamedResults.of(heard, artifact, self._commands.workspace.hidden_paths)

    def _judged(
        self,
        check: Verification,
        process: ProcessRecord,
        spec: ProcessSpec,
        found: Recognition,
        heard: Heard,
    ) -> Verification:
        """The check by itself, as it is judged when the task requires no tests by name."""
        if check.role in ("tests", None) and not heard.runners:
            check = replace(check, weak=_UNNAMED)
        if process.status == "failed":
            failure = _what_failed(process, found, heard)
            return replace(check, failure=failure, weak=None if failure else check.weak)
        hidden = [
            case for case in heard.cases if case.file in self._commands.workspace.hidden_paths
        ]
        if not (doubt := _doubt(spec, found, heard, hidden)):
            return check
        if doubt in self._fatal_doubts(spec, found):
            failure = "build" if heard.errors else "tests"
            return replace(check, status="failed", failure=failure, doubt=doubt, weak=None)
        remedy = _REMEDIES.get(doubt, "With `role: tests`, that would fail it.")
        if doubt == _SILENT:
            remedy = f"These named no test: {listed(heard.silent, 3)}."
        weak = f"Only its exit code says that it passed: it {doubt}. {remedy}"
        return replace(check, weak=weak.strip())

    def _fatal_doubts(self, spec: ProcessSpec, found: Recognition) -> set[str]:
        """The doubts that fail a check. With any other it passes, and is called weak."""
        is_declared = spec.role or spec.runner or spec.report
        fatal = {_NO_REPORT, _EARLY, _FAILURES, _SKIPPED} if is_declared else set()
        # Nothing is held against a script of the user's, which may well want a test to fail.
        if not found.may_hide_runner:
            fatal.add(_EARLY)
            if self._request.task.hidden_files:
                fatal |= {_FAILURES, _SKIPPED, _NO_TESTS, _HIDDEN_SKIPPED}
        return fatal


def _doubt(spec: ProcessSpec, found: Recognition, heard: Heard, hidden: list[Case]) -> str | None:
    """The gravest reason not to believe an exit code of 0. `hidden` are the hidden tests."""
    if not heard.runners:
        is_due = spec.report or spec.runner == "junit" or (spec.runner and found.is_idle)
        return _NO_REPORT if is_due else None
    statuses, of_hidden = ({case.status for case in cases} for cases in (heard.cases, hidden))
    doubts = {
        _EARLY: heard.unfinished,
        _FAILURES: bool(heard.errors) or "failed" in statuses,
        _SKIPPED: statuses == {"skipped"},
        _HIDDEN_SKIPPED: of_hidden == {"skipped"},
        _SOME_HIDDEN_SKIPPED: "skipped" in of_hidden,
        _SILENT: bool(heard.silent),
        _NO_TESTS: not statuses,
    }
    return next((doubt for doubt, holds in doubts.items() if holds), None)


def _what_failed(process: ProcessRecord, found: Recognition, heard: Heard) -> CheckRole | None:
    """None if it cannot be told."""
    if any(case.status == "failed" for case in heard.cases):
        return "tests"
    if heard.errors or (heard.unfinished and not heard.cases and process.status == "failed"):
        return "build"
    if heard.unfinished:
        return "tests"
    # No test failed, so it was a step after the runners, or one that kept them from starting.
    roles = [stride.role for stride in found.strides]
    if "tests" in roles:
        first = roles.index("tests")
        is_named = bool(found.strides[first].runner)
        roles = roles[first + 1 :] if heard.runners else roles[: first + (not is_named)]
    suspects = {role for role in roles if not (heard.runners and role == "tests")}
    if len(suspects) > 1 and "types" in suspects:
        said = f"{process.stdout_preview.text}\n{process.stderr_preview.text}"
        suspects = {"types"} if _TYPE_ERROR.search(said) else suspects - {"types"}
    return suspects.pop() if len(suspects) == 1 else None
