"""The watcher: an actor that sees one command through to the end of its last descendant."""

import math
import shlex
import signal
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext

import trio
from msgspec import Struct, structs

from ._actors import Actor, open_leaf, open_nursery
from ._events import ProcessExited, ProcessStarted, ProcessSwept, timestamp
from ._process import Command, Dialogue, Process, Sink, SpawnError, Sweep, open_process, pump
from ._wardens import grace_is_skipped


class CommandResult(Struct, frozen=True, kw_only=True):
    started_at: str
    completed_at: str
    duration_ms: int = 0
    exit_code: int | None = None
    signal: str | None = None
    timed_out: bool = False
    interrupted: bool = False
    """The watcher, or an actor above it, was cancelled."""
    spawn_error: str | None = None
    sweep: Sweep = Sweep()

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0 and not (self.timed_out or self.interrupted)


class Leftovers:
    """Keeps alive what commands leave running, such as a test database. See `keep_leftovers`."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._released = trio.Event()


@asynccontextmanager
async def keep_leftovers() -> AsyncIterator[Leftovers]:
    """What commands run with these `leftovers` leave behind lives until the block ends."""
    async with open_nursery() as nursery:
        leftovers = Leftovers(nursery)
        try:
            yield leftovers
        finally:
            leftovers._released.set()


async def run_command(
    name: str,
    command: Command,
    *,
    stdout: Sink,
    stderr: Sink,
    display: str | None = None,
    leftovers: Leftovers | None = None,
) -> CommandResult:
    """Run a command as the child actor `name`, passing its output to the sinks as it comes.

    The command is over when its own process exits. Its descendants are ended before this returns,
    unless `leftovers` keeps them; the sinks then go on receiving their output. Failing to start, a
    timeout and a cancelled actor are results, not exceptions. `display` is the command as events
    show it.
    """
    watcher = _Watcher(name, command, display or shlex.join(command.argv), stdout, stderr)
    if leftovers is None:
        return await watcher.watch(None, lambda _: None)

    async def linger(task_status: trio.TaskStatus[CommandResult]) -> None:
        result = await watcher.watch(leftovers._released, task_status.started)
        if not watcher.lingered:
            task_status.started(result)

    result: CommandResult = await leftovers._nursery.start(linger)
    return result


class _Watcher:
    def __init__(self, name: str, command: Command, display: str, stdout: Sink, stderr: Sink):
        self.name = name
        self.command = command
        self.display = display
        self.sinks = (stdout, stderr)
        self.lingered = False
        self.began = time.monotonic()
        now = timestamp()
        self.result = CommandResult(started_at=now, completed_at=now)

    async def watch(
        self, released: trio.Event | None, hand_over: Callable[[CommandResult], None]
    ) -> CommandResult:
        with open_leaf(self.name) as actor:
            if actor.cancel_reason:
                return structs.replace(self.result, interrupted=True)
            try:
                async with open_process(self.command) as process:
                    actor.emit(ProcessStarted(pid=process.pid, command=self.display))
                    await self.follow(actor, process, released, hand_over)
            except SpawnError as error:
                return structs.replace(self.result, spawn_error=error.strerror)
        return self.result

    async def follow(
        self,
        actor: Actor,
        process: Process,
        released: trio.Event | None,
        hand_over: Callable[[CommandResult], None],
    ) -> None:
        async with pump(process, self.command.stdin, *self.sinks) as drain:
            timeout = math.inf if self.command.timeout is None else self.command.timeout
            clock = trio.move_on_after(timeout)
            cut_short = True
            dialogue = self.command.stdin if isinstance(self.command.stdin, Dialogue) else None
            try:
                with actor.interruptible(), clock:
                    with dialogue.lasting if dialogue else nullcontext():
                        await process.wait()
                    cut_short = False
                if dialogue:
                    (dialogue.on_stop if cut_short else dialogue.end)()
                    await _let_leave(process, self.command.grace)
                if released is not None and not cut_short:
                    drain()
                    self.lingered = True
                    hand_over(self.note_exit(actor, process, False, False))
                    with actor.interruptible():
                        await process.wait_for_descendants(unless=released)
            finally:
                await self.sweep(actor, process, clock.cancelled_caught, cut_short)

    async def sweep(self, actor: Actor, process: Process, timed_out: bool, cut_short: bool) -> None:
        def on_exit() -> None:
            if not self.lingered:
                self.note_exit(actor, process, timed_out, cut_short and not timed_out)

        sweep = await process.stop(on_exit)
        self.result = structs.replace(self.result, sweep=sweep)
        if sweep.descendants or not sweep.confirmed:
            actor.emit(
                ProcessSwept(
                    pid=process.pid,
                    descendants=sweep.descendants,
                    forced=sweep.forced,
                    confirmed=sweep.confirmed,
                )
            )

    def note_exit(
        self, actor: Actor, process: Process, timed_out: bool, interrupted: bool
    ) -> CommandResult:
        code = process.returncode or 0
        exited = ProcessExited(
            pid=process.pid,
            exit_code=code if code >= 0 else None,
            signal=_signal_name(-code) if code < 0 else None,
            duration_ms=round((time.monotonic() - self.began) * 1000),
            timed_out=timed_out,
            interrupted=interrupted,
        )
        self.result = CommandResult(
            started_at=self.result.started_at,
            completed_at=actor.emit(exited).time,
            duration_ms=exited.duration_ms,
            exit_code=exited.exit_code,
            signal=exited.signal,
            timed_out=timed_out,
            interrupted=interrupted,
        )
        return self.result


async def _let_leave(process: Process, grace: float) -> None:
    """Wait for a process that was asked to leave, until a second Ctrl-C at the latest."""
    with trio.move_on_after(grace):
        while process.returncode is None and not grace_is_skipped():
            with trio.move_on_after(0.1):
                await process.wait()


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
