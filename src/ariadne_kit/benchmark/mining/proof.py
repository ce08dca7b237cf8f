"""Runs a draft's tests before and after its fix, and so gives it its checks or finds its fault."""

import functools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ariadne_kit.checks.layout import is_source
from ariadne_kit.project.config import ProcessSpec, RequiredTests, Task
from ariadne_kit.records.run import Verification
from ariadne_kit.repo.past import Past
from ariadne_kit.text import listed, shortened

from ..validation import DEFAULT_REPEATS, Bench, Probe, Role, TaskFault, Validation, Validator
from ..validation.verdicts import flaky_fault, passes_unsolved, require_checked
from .commands import SuiteCommands, changed_test_files, narrowed, runner_scripts
from .drafts import Draft
from .required import ChosenTests, CommitTests, SuiteRun, select_tests
from .sides import literal

_QUICK_SUITE_MS = 3_000
"""A suite this quick is repeated whole, which finds more of its flaky tests."""


class Proof(NamedTuple):
    task: Task
    """As it is staged."""
    validation: Validation


class _Runs(NamedTuple):
    """One trial that ran a task's commands several times over, the first time on all its tests."""

    probe: Probe
    whole: tuple[bool, ...]

    def checks(self, command: int) -> Sequence[Verification]:
        """What one of the commands did in each run."""
        return self.probe.result.verification[command :: self._size]

    def passes(self, commands: Collection[int]) -> list[bool]:
        """Whether all these commands exited with 0, in each run."""
        exits = [[_exited_well(check) for check in self.checks(each)] for each in commands]
        return [all(each[run] for each in exits) for run in range(len(self.whole))]

    def suites(self) -> list[SuiteRun]:
        cases, size = self.probe.cases, self._size
        return [
            SuiteRun([case for each in cases[run * size :][:size] for case in each], is_whole)
            for run, is_whole in enumerate(self.whole)
        ]

    @property
    def _size(self) -> int:
        return len(self.probe.result.verification) // len(self.whole)


async def prove(
    bench: Bench,
    commands: SuiteCommands,
    draft: Draft,
    folder: Path,
    on_probe: Callable[[str], None],
    is_excused: Callable[[str], bool] = lambda _: False,
) -> Proof:
    """Leave the finished task in `folder`. Raises TaskFault and AriadneError.

    A draft usually costs two trials, since preparing can take far longer than the tests.
    """
    verify, files, task = await trio.to_thread.run_sync(_stage, bench.past, commands, draft, folder)
    if not verify:
        raise TaskFault("no-runner", "At this commit, no configured command runs tests.")
    bench.forget(draft.id)
    validator = Validator(bench, task, on_probe)

    async def run(role: Role, *whole: bool) -> _Runs:
        rounds = (verify if each else narrowed(verify, files) for each in whole)
        listed_over = tuple(spec for each in rounds for spec in each)
        validator.task = replace(task, verify=listed_over, survey=True)
        return _Runs(await validator.probe(role), whole)

    before = await run("nothing", True, not files)
    require_checked(before.probe)
    everything = range(len(verify))
    if all(before.passes(everything)) and not _may_hide_failure(before, files):
        broken = await run("broken-code", not files)
        is_ignored = all(broken.passes(everything)) and _passing(broken) >= _passing(before)
        raise passes_unsolved(before.probe, ignores_workspace=is_ignored)
    took = sum(_duration(before.checks(each)[0]) for each in everything)
    repeats = [took < _QUICK_SUITE_MS or not files] * (DEFAULT_REPEATS - 1)
    after = await run("solution", True, *repeats)
    require_checked(after.probe)
    if any(check.command and check.command.timed_out for check in after.probe.result.verification):
        remedy = "Raise `verification.timeout_ms`, or pass --narrow."
        raise TaskFault("solution-fails", f"The tests ran out of time. {remedy}", after.probe.logs)
    tests = _commit_tests(bench.past, draft, files)
    found = await trio.to_thread.run_sync(select_tests, before.suites(), after.suites(), tests)
    named = [each for each in everything if after.probe.cases[each]]
    unnamed = [each for each in everything if each not in named]
    required = None
    if mended := tuple(name for name in found.mended if not is_excused(name)):
        required = RequiredTests(
            mended=mended, kept=tuple(name for name in found.kept if not is_excused(name))
        )
        # A command that fails with the real fix is left out, like a test that does.
        verify = tuple(verify[n] for n in everything if n in named or all(after.passes([n])))
    elif not _exit_code_tells(before, after, unnamed, everything):
        problem = _why_nothing_is_mended(found, after, unnamed)
        raise problem or passes_unsolved(before.probe, ignores_workspace=False)
    validator.task = await trio.to_thread.run_sync(draft.stage, folder, verify, required)
    validation = await validator.conclude()
    if validation.code:
        raise TaskFault(validation.code, validation.message or "", validation.logs)
    return Proof(validator.task, validation)


def _stage(
    past: Past, commands: SuiteCommands, draft: Draft, folder: Path
) -> tuple[tuple[ProcessSpec, ...], list[str], Task]:
    candidate, side = draft.candidate, draft.candidate.side
    verify = commands.at(past, candidate)
    scripts = (p for p in runner_scripts(past, candidate, verify) if not side.holds(p))
    side = replace(side, paths=(*side.paths, *map(literal, scripts)))
    draft.candidate = replace(candidate, side=side)
    draft.write_files(folder)
    return verify, changed_test_files(past, candidate), draft.stage(folder, verify)


def _commit_tests(past: Past, draft: Draft, files: Sequence[str]) -> CommitTests:
    candidate = draft.candidate

    @functools.cache
    def read(commit: str, path: str | None) -> str:
        if path is None:
            sources = filter(is_source, past.paths(commit))
            return "\n".join(read(commit, each) for each in sources if candidate.side.holds(each))
        file = past.file(commit, path)
        return file.content.decode(errors="replace") if file else ""

    return CommitTests(
        is_on_test_side=functools.cache(candidate.side.holds),
        changed=frozenset(files),
        changes_data=not set(draft.hidden).issubset(files),
        read_before=functools.partial(read, candidate.base),
        read_after=functools.partial(read, candidate.commit),
    )


def _may_hide_failure(before: _Runs, files: Collection[str]) -> bool:
    """Whether the fix could mend a test although every command exits with 0 without it."""
    cases = (case for case in before.suites()[0].cases if case.file in (None, *files))
    is_doubted = any(check.doubt for check in before.probe.result.verification)
    return is_doubted or any(case.status != "passed" for case in cases)


def _exit_code_tells(
    before: _Runs, after: _Runs, unnamed: Collection[int], everything: Collection[int]
) -> bool:
    """Whether the fix mends a test that has no name, such as a plain script."""
    reports = ((each, before.checks(each)[0].tests) for each in everything)
    suspects = [each for each, tests in reports if each in unnamed or (tests and tests.errors)]
    return all(after.passes(everything)) and not any(before.passes(suspects))


def _why_nothing_is_mended(
    found: ChosenTests, after: _Runs, by_exit_code: Collection[int]
) -> TaskFault | None:
    """None if nothing is wrong with the fix, so that the tests must have passed without it."""
    probe, passes = after.probe, after.passes(by_exit_code)
    if found.flaky:
        message = f"With the same solution, {listed(list(found.flaky))} passed only at times."
        return TaskFault("flaky", message, probe.logs)
    if any(passes) and not all(passes):
        return flaky_fault(passes, probe)
    if found.still_failing:
        case = found.still_failing[0]
        said = shortened(case.message.strip().partition("\n")[0], 200)
        message = f"The solution does not pass. {case.id} fails: {said}"
        return TaskFault("solution-fails", message, probe.logs)
    is_broken = any(check.tests and check.tests.errors for check in probe.result.verification)
    if is_broken or not all(passes):
        return TaskFault("solution-fails", f"The solution does not pass. {probe.why}", probe.logs)
    return None


def _passing(runs: _Runs) -> set[str]:
    return {case.id for case in runs.suites()[-1].cases if case.status == "passed"}


def _exited_well(check: Verification) -> bool:
    return check.command is not None and check.command.status == "passed"


def _duration(check: Verification) -> int:
    return check.command.duration_ms if check.command else 0
