"""A process under a warden, with pipes to it."""

import errno
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Literal, final

import trio
from msgspec import Struct

from . import _warden
from ._actors import open_nursery
from ._wardens import Exited, Failed, Reply, Started, Swept, WardenLink, held_fds, start_time_now

# Long enough for a new warden to start on a machine that is starting hundreds of them.
START_SECONDS = 60.0
# A warden that overruns its own time limits by this much has been stopped, or is stuck.
_SWEEP_MARGIN_SECONDS = 1.0
_UNREAD_MESSAGES = 10_000
_LAST_WORDS_BYTES = 2_000
_NO_PROCESS = -1
_READ_BYTES = 65536
# The most that a pipe can hold. Whatever comes after that was written after the exit.
_DRAIN_READS = 2**20 // _READ_BYTES
# As `os.fsencode` does it, which is several times slower over a whole environment.
_FILE_NAMES = (sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())
_TURNS_PER_CORE = 2
_TURN_SECONDS = 2
_places: trio.lowlevel.RunVar[trio.Semaphore | None] = trio.lowlevel.RunVar("places")

Sink = Callable[[bytes], object]


@final
class Dialogue:
    """A command's input, written while it runs. Once this ends, the command is expected to exit.

    A watcher that has to stop such a command calls `on_stop` first, and waits the grace period.
    """

    def __init__(self, patience: float) -> None:
        """Begin a dialogue, which ends by itself after `patience` seconds."""
        self.on_stop: Callable[[], None] = self.end
        self.lasting = trio.move_on_after(patience)
        self._writer, self.messages = trio.open_memory_channel[bytes](_UNREAD_MESSAGES)

    def say(self, message: bytes) -> None:
        with suppress(trio.WouldBlock, trio.ClosedResourceError):  # It has stopped reading.
            self._writer.send_nowait(message)

    def set_patience(self, seconds: float) -> None:
        self.lasting.relative_deadline = seconds

    def end(self) -> None:
        self._writer.close()
        self.lasting.cancel()


class Command(Struct, frozen=True):
    argv: Sequence[str]
    cwd: str | os.PathLike[str] = "."
    env: Mapping[str, str] | None = None
    """The whole environment; None inherits ours."""
    stdin: bytes | Dialogue = b""
    timeout: float | None = None
    grace: float = 2.0
    """Seconds between TERM and KILL."""


class PlacedCommand(Command, frozen=True, kw_only=True):
    """One that runs under a particular warden, such as one in a sandbox."""

    warden: Callable[[], Awaitable[WardenLink]]


class Sweep(Struct, frozen=True):
    """How a command's process tree was ended."""

    descendants: int = 0
    """Processes that had to be ended, besides the command's own."""
    forced: bool = False
    confirmed: bool = True
    containment: Literal["subreaper", "best-effort"] = "subreaper"


class SpawnError(OSError):
    """A command could not be started. `strerror` names the program and the cause."""


@final
class Process:
    """A running command. `returncode` is negative when a signal ended it."""

    stdin: trio.lowlevel.FdStream
    stdout: trio.lowlevel.FdStream
    stderr: trio.lowlevel.FdStream

    def __init__(self, link: WardenLink, grace: float, pid: int, start: str, contained: bool):
        self.pid = pid
        self.returncode: int | None = None
        self.sweep: Sweep | None = None
        self.last_words = b""
        """The end of its stderr, while `keep_last_words` runs."""
        self._link = link
        self._grace = grace
        self._start = start
        self._contained = contained
        self._listening = trio.Lock()

    async def wait(self) -> int:
        """Wait until the process itself exits, whoever still holds its pipes."""
        await self._hear_warden(lambda: self.returncode is None)
        assert self.returncode is not None
        return self.returncode

    async def keep_last_words(self) -> None:
        async for chunk in self.stderr:
            self.last_words = (self.last_words + chunk)[-_LAST_WORDS_BYTES:]

    @property
    def last_line(self) -> str:
        return self.last_words.decode(errors="replace").strip().rpartition("\n")[2]

    async def wait_for_descendants(self, unless: trio.Event) -> None:
        """Wait until the whole tree has ended by itself, or `unless` is set."""
        async with open_nursery() as nursery:

            async def give_up() -> None:
                await unless.wait()
                nursery.cancel_scope.cancel()

            nursery.start_soon(give_up)
            await self._wait_for_sweep()
            nursery.cancel_scope.cancel()

    async def stop(self, on_exit: Callable[[], object] = lambda: None) -> Sweep:
        """End the process and all its descendants: TERM, the grace period, then KILL.

        This finishes even when cancelled. `on_exit` is called once the process itself is gone.
        """
        if self.sweep:
            on_exit()
            return self.sweep
        self._link.stop()
        deadline = trio.current_time() + self._grace + _warden.KILL_SECONDS + _SWEEP_MARGIN_SECONDS
        with trio.move_on_at(deadline, shield=True):
            await self.wait()
        if self.returncode is None:
            await self._sweep_without_warden()
        on_exit()
        with trio.move_on_at(deadline, shield=True):
            await self._wait_for_sweep()
        return self.sweep or await self._sweep_without_warden()

    async def _wait_for_sweep(self) -> None:
        await self._hear_warden(lambda: self.sweep is None)

    async def _hear_warden(self, still_waiting: Callable[[], bool]) -> None:
        if not still_waiting():
            return
        async with self._listening:
            while still_waiting() or (self.sweep is None and self._link.has_reply):
                match await self._link.receive():
                    case Exited(code):
                        self.returncode = code
                    case Swept(count, forced, confirmed):
                        self._finish(Sweep(count, forced, confirmed, self._containment))
                        if confirmed:
                            self._link.release()
                        else:
                            self._link.destroy()
                    case _:
                        await self._sweep_without_warden()

    async def _sweep_without_warden(self) -> Sweep:
        self._link.destroy()
        with trio.CancelScope(shield=True):  # kill_orphans has a deadline of its own.
            count, confirmed = await self._link.kill_orphans(self.pid, self._start)
        return self._finish(Sweep(count, True, confirmed, self._containment))

    def _finish(self, sweep: Sweep) -> Sweep:
        self.sweep = sweep
        if self.returncode is None:
            self.returncode = -signal.SIGKILL
        return sweep

    @property
    def _containment(self) -> Literal["subreaper", "best-effort"]:
        return "subreaper" if self._contained else "best-effort"


@asynccontextmanager
async def open_process(command: Command) -> AsyncIterator[Process]:
    """Start a command; leaving the block, however that happens, ends its whole process tree.

    The caller uses the three pipes, so `command.stdin` and `command.timeout` are not applied.
    Raises SpawnError.
    """
    await trio.lowlevel.checkpoint_if_cancelled()
    with ExitStack() as ours:
        with ExitStack() as theirs:
            streams, fds = [], []
            for child_reads in (True, False, False):
                child_end, our_end = os.pipe() if child_reads else os.pipe()[::-1]
                theirs.callback(os.close, child_end)
                fds.append(child_end)
                streams.append(trio.lowlevel.FdStream(our_end))
                ours.callback(streams[-1].close)
            process = await start_process(command, fds)
        process.stdin, process.stdout, process.stderr = streams
        try:
            yield process
        finally:
            await process.stop()


async def start_process(command: Command, fds: Sequence[int]) -> Process:
    """Start a command with these three descriptors. The caller must `stop` it."""
    env = os.environ if command.env is None else command.env
    request = _warden.frame(
        "run",
        [os.fsencode(argument) for argument in command.argv],
        os.fsencode(os.path.abspath(command.cwd)),
        {name.encode(*_FILE_NAMES): value.encode(*_FILE_NAMES) for name, value in env.items()},
        command.grace,
    )
    link = await command.warden() if isinstance(command, PlacedCommand) else WardenLink.acquire()
    reply: Reply | None = None
    asked_at = start_time_now()
    # Shielded: a command must never be running without someone knowing.
    with trio.move_on_after(START_SECONDS, shield=True), suppress(OSError):
        await link.send(request, [*fds, *(held_fds if link.holds_locks else ())])
        reply = await link.receive()
    match reply:
        case Started(pid, start, contained):
            return Process(link, command.grace, link.our_id_for(pid), _text(start), contained)
        case Failed(number, text):
            link.release()
            raise SpawnError(number, _text(text))
    link.destroy()
    # The command may have started after all, and killed its warden before that could tell us.
    with trio.CancelScope(shield=True):  # kill_orphans has a deadline of its own.
        await link.kill_orphans(_NO_PROCESS, asked_at)
    cause = "its warden process was killed or did not answer, so whatever had started was ended"
    raise SpawnError(errno.ECHILD, f"{command.argv[0]}: {cause}")


def _text(digits: str) -> str:
    return os.fsdecode(bytes.fromhex(digits))


@asynccontextmanager
async def pump(
    process: Process, stdin: bytes | Dialogue, stdout: Sink, stderr: Sink
) -> AsyncIterator[Callable[[], None]]:
    """Feed a process and pass on its output. Gives a function that passes on what is buffered."""
    outputs = ((process.stdout.fileno(), stdout), (process.stderr.fileno(), stderr))

    def pass_on(fd: int, sink: Sink) -> bool:
        """Returns False at the end of the stream; raises BlockingIOError while it is empty."""
        if chunk := os.read(fd, _READ_BYTES):
            sink(chunk)
        return bool(chunk)

    async def follow(fd: int, sink: Sink, reading: trio.CancelScope) -> None:
        with reading:
            while True:
                await trio.lowlevel.wait_readable(fd)
                with suppress(BlockingIOError):
                    if not pass_on(fd, sink):
                        return

    async def feed() -> None:
        with suppress(trio.BrokenResourceError):  # Not reading its input is a command's right.
            if isinstance(stdin, Dialogue):
                async for message in stdin.messages:
                    await process.stdin.send_all(message)
            else:
                await process.stdin.send_all(stdin)
        process.stdin.close()

    def drain() -> None:
        for fd, sink in outputs:
            with suppress(BlockingIOError):
                all(pass_on(fd, sink) for _ in range(_DRAIN_READS))

    if stdin and isinstance(stdin, bytes):  # Most input fits in the pipe, and needs no task.
        try:
            stdin = stdin[os.write(process.stdin.fileno(), stdin) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            stdin = b""
    async with open_nursery() as nursery:
        if stdin:
            nursery.start_soon(feed)
        else:
            process.stdin.close()
        # Shielded from outside until the block is left: a process that is being ended may write
        # as it cleans up, and would block on a full pipe.
        readers = [trio.CancelScope(shield=True) for _ in outputs]
        for (fd, sink), reading in zip(outputs, readers, strict=True):
            nursery.start_soon(follow, fd, sink, reading)
        try:
            yield drain
        finally:
            for scope in (*readers, nursery.cancel_scope):
                scope.cancel()
            drain()


@asynccontextmanager
async def take_turn() -> AsyncIterator[None]:
    """Hold back a short job, such as a call of Git, while the cores are busy with others.

    More at once finish no sooner, and leave our own loop waiting for a core. The wait is bounded,
    since the others may be waiting too, as for a network.
    """
    if (places := _places.get(None)) is None:
        _places.set(places := trio.Semaphore(_TURNS_PER_CORE * (os.cpu_count() or 1)))
    with trio.move_on_after(_TURN_SECONDS) as waiting:
        await places.acquire()
    try:
        yield
    finally:
        if not waiting.cancelled_caught:
            places.release()


class ProgramResult(Struct, frozen=True):
    returncode: int
    stdout: bytes
    stderr: bytes


async def run_program(command: Command, *, stdout: Sink | None = None) -> ProgramResult:
    """Run a tool of our own, such as `git`, under a warden but without an actor or events.

    Output is collected in memory; give `stdout` to stream it instead. Raises SpawnError, and
    `trio.TooSlowError` past `command.timeout`.
    """
    out, err = bytearray(), bytearray()
    async with (
        open_process(command) as process,
        pump(process, command.stdin, stdout or out.extend, err.extend),
    ):
        with trio.fail_after(float("inf") if command.timeout is None else command.timeout):
            returncode = await process.wait()
    return ProgramResult(returncode, bytes(out), bytes(err))
