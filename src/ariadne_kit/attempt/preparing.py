"""Runs an attempt's preparation: once for the agent, and again if its change calls for that."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Hashable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, cast

import trio
from msgspec.structs import replace

from ariadne_kit.project.config import Config, ProcessSpec
from ariadne_kit.records.attempt_result import BREAKS_PREPARATION
from ariadne_kit.records.run import PreparationPurpose, PreparationRound, ProcessRecord
from ariadne_kit.repo import Recipe, Snapshot
from ariadne_kit.runtime import Leftovers, current_actor, keep_leftovers, open_nursery
from ariadne_kit.text import short_command, shortened

from .commands import Commands, Invocation
from .findings import Findings

if TYPE_CHECKING:
    from ariadne_kit.repo.inputs import Cause
    from ariadne_kit.repo.isolated import IsolatedWorkspace

# How long after the last command a process must still be running to count as a service.
_LINGER_SECONDS = 0.5

_first_runs: trio.lowlevel.RunVar[dict[Hashable, trio.Event] | None] = trio.lowlevel.RunVar(
    "firsts"
)


def recipe_of(config: Config) -> Recipe:
    preparation = config.execution.worktree.preparation
    lines = tuple(spec.display for spec in (*preparation.commands, *preparation.warm_up))
    return Recipe(lines, preparation.inputs, bool(preparation.cache))


class Preparer:
    _nursery: trio.Nursery
    _leftovers: Leftovers

    def __init__(
        self, commands: Commands, findings: Findings, announce: Callable[[], None]
    ) -> None:
        """`announce` is called before each run of the commands."""
        self._commands = commands
        is_shared = commands.request.workspace.strategy == "shared"  # That kind is never prepared.
        self._workspace = None if is_shared else cast("IsolatedWorkspace", commands.workspace)
        self._findings = findings
        self._announce = announce
        self._config = commands.request.config
        self._settings = self._config.execution.worktree.preparation
        self._has_commands = bool(self._settings.commands or self._settings.warm_up)
        self._has_services = False
        self._stop, self._stopped = trio.Event(), trio.Event()
        self._stopped.set()

    @asynccontextmanager
    async def services(self) -> AsyncIterator[None]:
        """What preparation starts, such as a test database, lives at most as long as this block."""
        if not self._has_commands:
            yield
            return
        async with open_nursery() as self._nursery:
            try:
                yield
            finally:
                self._stop.set()

    async def for_agent(self) -> bool:
        """Says whether the workspace is ready."""
        workspace = self._workspace
        if workspace is None or not self._has_commands:
            return True
        environment = self._commands.environment("preparation")
        async with _after_the_first(workspace.shared_preparation()):
            found = await workspace.reuse_preparation(environment)
            if found is True:
                self._note("agent", None, reused=True)
                return True
            return await self._first_run(workspace, environment, found or None)

    async def _first_run(
        self, workspace: IsolatedWorkspace, environment: dict[str, str], cause: Cause | None
    ) -> bool:
        before = set(current_actor().children)
        await workspace.watch_preparation()
        if not await self._run("agent", cause):
            return False
        self._has_services = await _leaves_services(before)
        if self._settings.warm_up:
            await workspace.note_reads()
            if not await self._warm_up():
                return False
            self._has_services = self._has_services or await _leaves_services(before)
        refusal = await workspace.note_preparation(environment, has_services=self._has_services)
        rounds = self._findings.preparation_rounds
        rounds[-1] = replace(rounds[-1], not_cached=refusal)
        return True

    async def for_check(self, after: Snapshot, *, patch: str | None = None) -> Snapshot | None:
        """Make the checked tree, undoing whatever an earlier check did. None if that fails.

        `after` is the snapshot after the agent, and the one returned is of the checked tree. With
        `patch`, one of the seal's, the tree has that change in place of the agent's, and a failure
        says nothing about the attempt.
        """
        workspace = self._workspace
        if workspace is None:
            return after
        in_place = self._config.benchmarking.verify_in_place
        cause = await workspace.rewind(
            has_services=self._has_services, in_place=in_place, patch=patch
        )
        if cause and not await self._again(workspace, "reference" if patch else "check", cause):
            if patch:
                self._excuse()
                return None
            if not await self._recover(workspace, cause):
                return None
        await workspace.forget_bytecode()
        return await workspace.lay_change()

    async def _recover(self, workspace: IsolatedWorkspace, cause: Cause) -> bool:
        """After a failure with the change, find out whose it is. True if it does not recur.

        It is the change's only if preparation passes without it, and then fails with it again.
        """
        findings, actor = self._findings, current_actor()
        if not actor.cancel_reason and await self._again(workspace, "control", None):
            if await self._again(workspace, "check", cause):
                self._excuse()
                return True
            if not actor.cancel_reason:
                self._excuse()
                findings.blame("verification_failed", "CHANGE_BREAKS_PREPARATION", self._why(cause))
        findings.cut_short |= bool(actor.cancel_reason)
        return False

    def _excuse(self) -> None:
        self._findings.excused_preparation = len(self._findings.preparation)

    def _why(self, cause: Cause) -> str:
        process = self._findings.preparation[-1]
        said = (process.stderr_preview.text.strip() or process.stdout_preview.text).strip()
        return (
            f"{BREAKS_PREPARATION}, which passes without it. {cause.text}, and then "
            f"`{short_command(process.display_command, 80)}` {process.ending}."
            + (f" It said: {shortened(' '.join(said[-400:].split()), 400)}" if said else "")
        )

    async def _again(
        self, workspace: IsolatedWorkspace, purpose: PreparationPurpose, cause: Cause | None
    ) -> bool:
        self._stop.set()
        await self._stopped.wait()
        is_control = purpose == "control"
        await workspace.start_over(with_change=not is_control)
        if not self._settings.commands:
            return True
        # A control is to show that the commands work now, which the cache cannot.
        if (
            not is_control
            and await workspace.reuse_preparation(self._commands.environment("preparation")) is True
        ):
            self._note(purpose, cause, reused=True)
            return True
        return await self._run(purpose, cause)

    async def _run(self, purpose: PreparationPurpose, cause: Cause | None) -> bool:
        self._announce()
        self._note(purpose, cause, reused=False)
        self._stop, self._stopped = trio.Event(), trio.Event()
        self._leftovers = await self._nursery.start(_host_services, self._stop, self._stopped)
        for spec in self._settings.commands:
            process = await self._run_one(spec)
            if process is None or process.status != "passed":
                return False
        return True

    async def _warm_up(self) -> bool:
        """False if the attempt was cancelled. A command that fails costs only time."""
        for spec in self._settings.warm_up:
            process = await self._run_one(spec)
            if process is None or current_actor().cancel_reason:
                self._findings.cut_short = True
                return False
            if process.status != "passed":
                self._excuse()
                self._findings.warnings.append(
                    f"The warm-up `{short_command(process.display_command, 80)}` {process.ending}, "
                    "so the agent and the checks may be slower."
                )
        return True

    async def _run_one(self, spec: ProcessSpec) -> ProcessRecord | None:
        processes, timeout_ms = self._findings.preparation, self._settings.timeout_ms
        number = len(processes) + 1
        call = Invocation(role="preparation", number=number, spec=spec, timeout_ms=timeout_ms)
        if process := await self._commands.run(call, leftovers=self._leftovers):
            processes.append(process)
        return process

    def _note(self, purpose: PreparationPurpose, cause: Cause | None, *, reused: bool) -> None:
        self._findings.preparation_rounds.append(
            PreparationRound(
                purpose=purpose,
                reused=reused,
                first_process=None if reused else len(self._findings.preparation) + 1,
                cause=cause.text if cause else None,
                cause_path=cause.path if cause else None,
            )
        )


async def _leaves_services(before: Collection[object]) -> bool:
    """Whether a command goes on running. `before` are the attempt's children from before it."""
    with trio.move_on_after(_LINGER_SECONDS) as lingering:
        while set(current_actor().children).difference(before):
            await trio.sleep(0.002)
    return lingering.cancelled_caught


@asynccontextmanager
async def _after_the_first(preparation: Hashable | None) -> AsyncIterator[None]:
    """Of the attempts that need one preparation, the others wait for the first to cache it."""
    if (runs := _first_runs.get(None)) is None:
        _first_runs.set(runs := {})
    done = trio.Event()
    if preparation and (first := runs.setdefault(preparation, done)) is not done:
        with current_actor().interruptible():
            await first.wait()
    try:
        yield
    finally:
        done.set()


async def _host_services(
    stop: trio.Event, stopped: trio.Event, task_status: trio.TaskStatus[Leftovers]
) -> None:
    try:
        async with keep_leftovers() as leftovers:
            task_status.started(leftovers)
            await stop.wait()
    finally:
        stopped.set()
