"""Tries a task's check on wrong solutions, to learn which of them it lets through."""

from collections.abc import Callable
from typing import NamedTuple

import trio

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import Task
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.runtime import temporary_folder

from ..validation.probes import Bench, Probe
from ..validation.receipts import Strength, Survivor
from .edits import read_change
from .mutants import mutants_of

# A flipped comparison often makes an endless loop, which should not take the whole timeout.
_SLOWDOWN = 10
_LEAST_PATIENCE_MS = 15_000


class MutantSettings(NamedTuple):
    most: int
    seed: int


async def measure_strength(
    bench: Bench,
    task: Task,
    solved: Probe,
    settings: MutantSettings,
    on_probe: Callable[[str], None],
) -> Strength:
    """`solved` is a trial that the task's solution passed. Raises AriadneError and OSError."""
    project, past = bench.project, bench.past
    change = await read_change(project, past, task)
    possible = await trio.to_thread.run_sync(mutants_of, change, settings.seed)
    chosen = sorted(possible[: settings.most], key=lambda each: (each.path, each.span))
    solution = (project.root / (task.solution or "")).read_bytes()
    commands = (check.command for check in solved.result.verification)
    slowest = max((command.duration_ms for command in commands if command), default=0)
    patience = max(_LEAST_PATIENCE_MS, _SLOWDOWN * slowest)
    # A second patch to a file must spell its path as the first does.
    prefix = past.prefix if f"b/{past.prefix}".encode() in solution else ""
    survivors, unbuilt, unexplained = [], 0, 0
    for mutant in chosen:
        on_probe("mutant")
        with temporary_folder("mutant") as folder:
            patch = folder / "mutant.patch"
            patch.write_bytes(solution + mutant.patch(prefix))
            probe = await bench.check(task, patch, patience)
        checks = probe.result.verification
        if _does_not_build(probe, solved):
            unbuilt += 1
        elif probe.result.outcome in UNSCORED or not any(check.command for check in checks):
            message = f"A wrong solution could not be tried. {probe.why}"
            raise AriadneError("MUTANT_NOT_RUN", message, exit_code=ExitCode.UNFINISHED)
        elif all(check.status == "passed" for check in checks):
            path, line, kind, code = printable(mutant.path), mutant.line, mutant.kind, mutant.code
            survivors.append(Survivor(path=path, line=line, kind=kind, code=code))
        elif probe.result.outcome != "timeout" and not any(check.tests for check in checks):
            unexplained += 1
    return Strength(
        mutants=len(chosen) - unbuilt,
        caught=len(chosen) - unbuilt - len(survivors),
        survivors=tuple(survivors),
        not_built=unbuilt,
        not_tried=len(possible) - len(chosen),
        seed=settings.seed,
        unexplained=unexplained,
    )


def _does_not_build(probe: Probe, solved: Probe) -> bool:
    """Also if only lint or types reject it, since that says nothing of the tests."""
    if not any(check.command for check in probe.result.verification):
        # The same preparation has worked for the solution.
        return any(process.status == "failed" for process in probe.processes)
    failed = [check for check in probe.result.verification if check.status == "failed"]
    by_tools = all(check.failure in ("build", "lint", "types") for check in failed)
    return bool(failed) and (by_tools or not _unloaded(probe) <= _unloaded(solved))


def _unloaded(probe: Probe) -> set[str]:
    named = (check.tests for check in probe.result.verification if check.tests)
    return {error.id for tests in named for error in tests.errors}
