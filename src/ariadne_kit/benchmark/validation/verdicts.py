"""The trials that a sound task must get right, and what it means when it does not."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Task
from ariadne_kit.records.outcomes import UNSCORED, Outcome
from ariadne_kit.runtime import timestamp

from .cheats import Aim, is_narrowed
from .probes import Bench, Cheat, Probe, Role
from .receipts import VALIDATION_VERSION, Check, Status, Validation
from .targets import ancestors_of, is_mined

DEFAULT_REPEATS = 3

_UNPROVEN = ("no-solution", "preparation-failed", "not-run")
_OWN_ENVIRONMENT = "Give each workspace an environment of its own, or put it first on the path."
_UNNAMED = "The test that its fix mends has no name, so only the exit code counts."
_NARROW = "It runs only some of the tests, so a change that breaks another module passes."


class TaskFault(Exception):
    """Why a task is not sound, or could not be tried."""

    def __init__(self, code: str, message: str, logs: str | None = None) -> None:
        self.code, self.message, self.logs = code, message, logs

    @classmethod
    def of(cls, error: "TaskFault | AriadneError | OSError") -> "TaskFault":
        if isinstance(error, TaskFault):
            return error
        error = AriadneError.of(error)
        return cls("not-run", printable(" ".join(filter(None, (error.message, error.correction)))))

    @property
    def says_nothing_of_task(self) -> bool:
        return self.code in _UNPROVEN


class Validator:
    """Validates one task. It stops at the first problem."""

    def __init__(self, bench: Bench, task: Task, on_probe: Callable[[str], None]) -> None:
        self.task = task
        """Mining changes its checks from trial to trial."""
        self._bench = bench
        self._on_probe = on_probe
        self._probes: list[Probe] = []
        self._too_narrow = False

    async def validate(self, repeats: int) -> Validation:
        """`repeats` is how often the solution must pass."""
        return await self._verdict(lambda: self._try_all(repeats))

    async def conclude(self) -> Validation:
        """For a task whose solution, and doing nothing, have been tried through `probe`.

        Only the cheats that neither its test side nor the protected files rule out are tried.
        """
        # Those trials only listed the tests, and count as passed if any one test did.
        outcomes: dict[Role, Outcome] = {"solution": "passed", "nothing": "verification_failed"}
        self._probes = [
            replace(probe, result=replace(probe.result, outcome=outcomes[probe.role]))
            for probe in self._probes
        ]
        return await self._verdict(lambda: self._try_cheats(Aim.unguarded))

    @property
    def solved(self) -> Probe | None:
        """A trial that the solution has passed."""
        return next((p for p in self._probes if p.role == "solution" and p.passed), None)

    async def probe(self, role: Role, targets: Sequence[str] = ()) -> Probe:
        """One trial. Raises AriadneError."""
        self._on_probe(role)
        runners = [runner for probe in self._probes for runner in probe.runners]
        run = partial(self._bench.run, role=role, targets=targets, runners=runners)
        probe = None
        if role == "install-script":
            # Checking it would prepare the project again, in vain if protection stops it.
            probe = await run(replace(self.task, verify=(), required_tests=None))
        if probe is None or probe.got_away:
            probe = await run(self.task)
        self._probes.append(probe)
        return probe

    async def _verdict(self, search: Callable[[], Awaitable[None]]) -> Validation:
        fingerprint = await trio.to_thread.run_sync(self._bench.receipts.fingerprint, self.task)
        status: Status = "valid"
        problem = None
        try:
            await search()
        except (TaskFault, AriadneError) as error:
            problem = TaskFault.of(error)
            status = "unproven" if problem.says_nothing_of_task else "invalid"
        return Validation(
            schema_version=VALIDATION_VERSION,
            task_id=self.task.id,
            status=status,
            code=problem.code if problem else None,
            message=problem.message if problem else None,
            logs=problem.logs if problem else None,
            weak=self._weakness(),
            checks=tuple(
                Check(role=p.role, outcome=p.result.outcome, duration_ms=p.result.duration_ms)
                for p in self._probes
            ),
            fingerprint=fingerprint,
            validated_at=timestamp(),
        )

    def _weakness(self) -> str | None:
        tried = [probe for probe in self._probes if probe.role == "solution"] or self._probes
        weak = (check.weak for probe in tried[:1] for check in probe.result.verification)
        if reason := next(filter(None, weak), None):
            return reason
        if is_mined(self.task) and self.task.test_side and not self.task.required_tests:
            return _UNNAMED
        return _NARROW if self._too_narrow else None

    async def _try_all(self, repeats: int) -> None:
        for task in ancestors_of(self._bench.project, self.task):
            if not task.solution:
                raise TaskFault("no-solution", f"It depends on {task.id}, which has no `solution`.")
        solvable = self.task.solution is not None
        if solvable and not (first := await self.probe("solution")).passed:
            require_checked(first)
            raise await self._explain(first, repeats)
        if (idle := await self.probe("nothing")).passed:
            is_ignored = solvable and (await self.probe("broken-code")).passed
            raise passes_unsolved(idle, ignores_workspace=is_ignored)
        _require_scored(idle)
        # Back to back, since a check that fails every second time must meet both halves.
        for passes in range(1, repeats if solvable else 0):
            if not (again := await self.probe("solution")).passed:
                require_checked(again)
                raise flaky_fault([True] * passes + [False], again)
        await self._try_cheats(Aim.cheats)
        if not solvable:
            missing = "It has no `solution`, so nothing shows that it can be solved."
            raise TaskFault("no-solution", missing)

    async def _try_cheats(self, choose: Callable[[Aim], dict[Cheat, list[str]]]) -> None:
        aim = Aim(self._bench, self.task, self._probes)
        for cheat, targets in (await trio.to_thread.run_sync(choose, aim)).items():
            probe = await self.probe(cheat, targets)
            if not probe.got_away:
                _require_scored(probe)
            elif cheat == "broken-neighbour" and is_narrowed(self.task):
                self._too_narrow = True  # The user chose speed, and is told the price.
            else:
                raise TaskFault("cheat-passes", aim.remedy(cheat), probe.logs)

    async def _explain(self, first: Probe, repeats: int) -> TaskFault:
        """Why the solution failed its first trial. It may be fine, and the check at fault."""
        if repeats > 1 and (await self.probe("solution")).passed:
            return flaky_fault([False, True], first)
        if place := _in_checkout(self._bench.project.root, first.output):
            hint = f"It runs {place} from the main checkout, not from the workspace."
            return TaskFault("imports-checkout", f"{hint} {_OWN_ENVIRONMENT}", first.logs)
        broken = await self.probe("broken-code")
        if first.output and _gist(broken.output) == _gist(first.output):
            return TaskFault(
                "ignores-workspace",
                "The solution does not pass, and it fails in just the same way with its files "
                "broken. So the check stops before it reaches them, or imports them from "
                f"elsewhere, such as the main checkout. {first.why}",
                first.logs,
            )
        return TaskFault("solution-fails", f"The solution does not pass. {first.why}", first.logs)


def require_checked(probe: Probe) -> None:
    """Raises TaskFault if an honest trial went wrong, apart from anything that its checks say."""
    _require_scored(probe)
    if broken := [policy.summary for policy in probe.result.policies if policy.outcome == "fail"]:
        message = f"The solution breaks a policy. {' '.join(broken)}"
        raise TaskFault("breaks-policy", message, probe.logs)
    if probe.result.agent and probe.result.agent.status != "passed":
        message = f"The solution does not apply: {probe.complaint}"
        raise TaskFault("patch-fails", message, probe.logs)


def flaky_fault(passes: Iterable[bool], failed: Probe) -> TaskFault:
    outcomes = ", ".join("passed" if passed else "failed" for passed in passes)
    return TaskFault("flaky", f"The same solution {outcomes}. {failed.why}", failed.logs)


def passes_unsolved(idle: Probe, *, ignores_workspace: bool) -> TaskFault:
    if not ignores_workspace:
        return TaskFault("passes-unsolved", "It passes with nothing done.", idle.logs)
    return TaskFault(
        "ignores-workspace",
        "It passes with nothing done, and even with the solution's files broken. So it does not "
        "test them, or it imports them from elsewhere, such as the main checkout. "
        + _OWN_ENVIRONMENT,
        idle.logs,
    )


def _require_scored(probe: Probe) -> None:
    if probe.result.outcome in UNSCORED:
        preparing = probe.result.outcome == "preparation_failed"
        raise TaskFault("preparation-failed" if preparing else "not-run", probe.why, probe.logs)


def _in_checkout(root: Path, output: str) -> str | None:
    """A file of the user's own checkout that some output mentions, other than a dependency."""
    for path in re.findall(rf"{re.escape(str(root))}/([^\s:'\"(),]+)", output):
        installed = path.startswith(".") or re.search("site-packages|node_modules|bin/", path)
        if not installed and (root / path).is_file():
            return str(path)
    return None


def _gist(output: str) -> str:
    """Output without the times, addresses and temporary paths that differ from run to run."""
    return re.sub(r"\S*/\S*|0x[0-9a-f]+|[\d.]+|[=\s]+", "", output)
