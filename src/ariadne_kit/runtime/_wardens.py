"""Our end of the wardens: starting them, talking to them, and keeping idle ones for reuse."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import trio
from msgspec import Struct, json

from . import _warden

_MAX_IDLE = 32

_idle: list["WardenLink"] = []
_all: set["WardenLink"] = set()
held_fds: list[int] = []
_adopts_orphans = False
_no_grace = False


class _WardenReply(Struct, frozen=True, array_like=True, tag=str.lower):
    """What `_warden` writes: the class's name in lower case, then the fields in this order."""


class Failed(_WardenReply, frozen=True):
    errno: int
    hex_text: str


class Started(_WardenReply, frozen=True):
    pid: int
    hex_start_time: str
    contained: bool


class Exited(_WardenReply, frozen=True):
    returncode: int


class Swept(_WardenReply, frozen=True):
    descendants: int
    forced: bool
    confirmed: bool


Reply = Failed | Started | Exited | Swept
_decode_reply: Callable[[bytes], Reply] = json.Decoder(Reply).decode


class WardenLink:
    """One warden process. The socket is its lifeline: when that closes, it sweeps and exits."""

    arguments: tuple[str, ...] = ()
    holds_locks = True
    pid = 0

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._received = b""
        self.stopping = False
        try:
            self._spawn(theirs.fileno())
        except BaseException:
            self._socket.close()
            raise
        finally:
            theirs.close()
        self._socket.setblocking(False)
        _all.add(self)

    def _spawn(self, lifeline: int) -> None:
        # In a session of its own, so that Ctrl-C at the terminal misses it.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", _warden.__file__, *self.arguments],
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        self.pid = self._process.pid

    def _signal(self, number: int) -> None:
        self._process.send_signal(number)

    def _end(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> bytes:
        return self._socket.recv(65536)

    def our_id_for(self, leader: int) -> int:
        """The id by which we know the command's process, given the one by which the warden does."""
        return leader

    async def kill_orphans(self, leader: int, leader_start: str) -> tuple[int, bool]:
        """End what this warden guarded before it was lost. It has a deadline of its own."""
        return await trio.to_thread.run_sync(kill_orphans, leader, leader_start)

    @classmethod
    def acquire(cls) -> "WardenLink":
        while True:
            try:
                link = _idle.pop()
            except IndexError:
                return cls()
            if link._process.poll() is None:
                return link
            link.destroy()

    def release(self) -> None:
        """Hand back a warden that has proved it has no children."""
        self.stopping = False
        if len(_idle) < _MAX_IDLE:
            _idle.append(self)
        else:
            self.destroy()

    def destroy(self) -> None:
        _all.discard(self)
        self._end()
        self._socket.close()

    async def send(self, data: bytes, fds: Sequence[int]) -> None:
        while data:
            try:
                if fds:
                    sent = socket.send_fds(self._socket, [data], fds)
                else:
                    sent = self._socket.send(data)
                data, fds = data[sent:], ()
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._socket)

    def stop(self, *, at_once: bool = False) -> None:
        """Ask for a sweep. A message, because a fork of this process may hold the socket open."""
        self.stopping = True
        with suppress(OSError):
            self._socket.send(_warden.frame("kill" if at_once or _no_grace else "stop"))
        self._signal(signal.SIGCONT)  # In case the command stopped its parent.

    @property
    def has_reply(self) -> bool:
        """Whether `receive` would return at once."""
        return b"\n" in self._received

    async def receive(self) -> Reply | None:
        """The next reply, or None if the warden has died."""
        while not self.has_reply:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                chunk = self._read()
            except BlockingIOError:
                continue
            except OSError:
                chunk = b""
            if not chunk:
                return None
            self._received += chunk
        line, _, self._received = self._received.partition(b"\n")
        return _decode_reply(line)


def warm_up(count: int) -> None:
    """Start wardens now, so that the first `count` commands need not wait for theirs."""
    while len(_idle) < min(count, _MAX_IDLE):
        _idle.append(WardenLink())


def dismiss_idle_wardens() -> None:
    """Free their memory, once few or no commands are to come."""
    while _idle:
        _idle.pop().destroy()


@contextmanager
def held_by_commands(fd: int) -> Iterator[None]:
    """Have the warden of each command started in this block keep `fd` open until it has swept.

    A lock on that file then outlives our own sudden death for exactly as long as our commands do.
    """
    held_fds.append(fd)
    try:
        yield
    finally:
        held_fds.remove(fd)


def skip_grace(*, lasting: bool = True) -> None:
    """Kill at once every command that is being ended and, if `lasting`, those ended later."""
    global _no_grace
    _no_grace |= lasting
    for link in tuple(_all):
        if link.stopping:
            link.stop(at_once=True)


def grace_is_skipped() -> bool:
    return _no_grace


def adopt_orphans() -> None:
    """Become a subreaper, so that even a command that kills its warden leaves nothing behind.

    Only for a program that is all ours: in a host's process it would sweep the host's children.
    """
    global _adopts_orphans
    _adopts_orphans = _warden.become_subreaper()


def start_time_now() -> str:
    """The start time that a process would have if it began now. Empty where we adopt no orphans."""
    if sys.platform != "linux" or not _adopts_orphans:
        return ""
    return str(int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")))


def kill_orphans(leader: int, leader_start: str) -> tuple[int, bool]:
    """End what a lost warden was guarding. Returns how many, and whether that is provably all."""
    killed: set[int] = set()
    deadline = time.monotonic() + _warden.KILL_SECONDS
    while (orphans := _orphans(leader, leader_start)) and time.monotonic() < deadline:
        for pid, start in orphans.items():
            _warden.send_signals(pid, start, signal.SIGKILL)
        killed.update(orphans)
        time.sleep(0.01)
    if _adopts_orphans:
        for pid in killed:
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
    return len(killed - {leader}), _adopts_orphans and not orphans


def _orphans(leader: int, leader_start: str) -> dict[int, str]:
    table = _warden.process_table()
    reused = leader in table and table[leader][2] != leader_start
    ours = {link.pid for link in tuple(_all)}

    def is_orphan(pid: int, parent: int, session: int, start: str) -> bool:
        if session == leader and not reused:
            return True
        adopted = _adopts_orphans and parent == os.getpid() and session != os.getsid(0)
        return adopted and pid not in ours and int(start) >= int(leader_start or 0)

    return _warden.with_descendants(table, (p for p, row in table.items() if is_orphan(p, *row)))


def _forget_after_fork() -> None:
    for link in _all:
        link._socket.close()
    _all.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
