"""The warden: a small process that runs one command at a time and lets nothing outlive it.

It is a subreaper, so whatever the command spawns stays its descendant, through `setsid` and double
forks alike. When told to stop, or when its socket closes because the caller died, it sends TERM,
waits the grace period, and sends KILL until the kernel says that it has no children. That proof is
what makes it safe to reuse for the next command.

This file runs as a script under `python -I -S`: it imports only the standard library, and little.

Requests are marshalled tuples behind a 4-byte length, which the warden reads with no import:
`("run", argv, cwd, env, grace)` with the command's three descriptors and any more to hold until it
is swept, `("stop",)` and `("kill",)`. Replies are JSON arrays, one a line, which `_wardens` decodes
as structs: `failed`, or else `started`, `exited` and `swept`.
"""

from __future__ import annotations

import errno
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    Table = dict[int, tuple[int, int, str]]

HEADER_BYTES = 4
# Past this, what is left is in uninterruptible sleep or belongs to another user.
KILL_SECONDS = 5.0
_MAX_FDS = 253
_SWEEP_POLL_SECONDS = 0.02
_WALK_POLL_SECONDS = 0.25
_PR_SET_CHILD_SUBREAPER = 36
_HAS_PROC = os.path.exists("/proc/self/stat")
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def frame(*message: object) -> bytes:
    body = marshal.dumps(message)  # type: ignore[arg-type]
    return len(body).to_bytes(HEADER_BYTES, "big") + body


def _reply(kind: str, *fields: object) -> bytes:
    """Encode a reply as one line of JSON, with any text in hex.

    It does not use `json`, because importing that would slow the start of every warden.
    """
    values = (
        f'"{os.fsencode(field).hex()}"' if isinstance(field, str) else str(field).lower()
        for field in fields
    )
    return f'["{kind}",{",".join(values)}]\n'.encode()


def become_subreaper() -> bool:
    if sys.platform != "linux" or not _HAS_PROC:
        return False
    try:
        import ctypes
    except ImportError:
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def describe(pid: int) -> tuple[int, int, str] | None:
    """A live process's parent, session and start time."""
    if not _HAS_PROC:
        return _ask_ps(f"-p {pid}").get(pid)
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return None
    # A zombie with threads is a process whose main thread alone has exited.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    return int(fields[1]), int(fields[3]), fields[19].decode()


def process_table() -> Table:
    if not _HAS_PROC:
        return _ask_ps("-ax")
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return {pid: row for pid in pids if (row := describe(pid))}


def _ask_ps(selection: str) -> Table:
    # `ps` has no portable session column; the process group is the nearest thing.
    with os.popen(f"/bin/ps {selection} -o pid=,ppid=,pgid=,stat=,lstart=") as listing:
        rows = [line.split(None, 4) for line in listing]
    return {int(r[0]): (int(r[1]), int(r[2]), r[4].strip()) for r in rows if r[3][0] != "Z"}


def with_descendants(table: Table, roots: Iterable[int]) -> dict[int, str]:
    """The start time of each root and of everything below it."""
    children: dict[int, list[int]] = {}
    for pid, (parent, _, _) in table.items():
        children.setdefault(parent, []).append(pid)
    family, queue = {}, list(roots)
    while queue:
        pid = queue.pop()
        if pid not in family:
            family[pid] = table[pid][2]
            queue += children.get(pid, ())
    return family


def send_signals(pid: int, start: str, *signals: int) -> None:
    """Signal a process, unless its id has since been given to another."""
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    except (AttributeError, OSError):
        handle = None
    try:
        if (row := describe(pid)) and row[2] == start:
            for number in signals:
                if handle is None:
                    os.kill(pid, number)
                else:
                    signal.pidfd_send_signal(handle, number)
    except (ProcessLookupError, PermissionError):
        pass
    finally:
        if handle is not None:
            os.close(handle)


def _spawn(
    argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], fds: list[int], before_exec: Any
) -> int:
    def start(arguments: list[bytes]) -> int:
        # Not os.posix_spawn: the builds of Python from uv and conda cannot start a session with it.
        stdin, stdout, stderr = fds
        process = subprocess.Popen(
            arguments, 0, None, stdin, stdout, stderr, before_exec,
            cwd=cwd, env=env, start_new_session=True,
        )  # fmt: skip
        process.returncode = 0  # Reaping is our job; this stops Popen from trying.
        return process.pid

    try:
        return start(argv)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # A script with no `#!` line, which a shell would run.
            return start([b"/bin/sh", b"-c", b'exec "$@"', b"sh", *argv])
        if error.errno == errno.ENOENT and error.filename != cwd and b"/" not in argv[0]:
            raise FileNotFoundError(errno.ENOENT, "not found on PATH", argv[0]) from None
        raise


class Warden:
    def __init__(self, contained: bool) -> None:
        self.contained = contained
        self.lifeline = socket.socket(fileno=0)
        self.before_exec: Callable[[], object] | None = None
        self.caller_gone = False
        self.stopping = self.hurried = False
        self.leader = 0
        self.leader_running = False
        self.seen: dict[int, str] = {}
        self.unsent = b""
        self.signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)
        # Commands inherit these from us, and we from whoever started Ariadne.
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def serve(self) -> None:
        while not self.caller_gone:
            if not (request := self.listen(None)):
                continue
            argv, cwd, env, grace, fds = request
            report = self.run(argv, cwd, env, grace, fds[:3])
            for held in fds[3:]:
                os.close(held)
            self.tell(*report)
            self.flush()
            if report[-1] is False:
                return  # Something could not be killed, and would count as the next command's.

    def tell(self, *message: Any) -> None:
        """It waits for `flush`, so that the caller wakes once for an exit and its empty sweep."""
        self.unsent += _reply(*message)

    def flush(self) -> None:
        replies, self.unsent = self.unsent, b""
        try:
            if replies:
                self.lifeline.sendall(replies)
        except OSError:
            self.caller_gone = self.stopping = True

    def listen(self, timeout: float | None) -> tuple[Any, ...] | None:
        """Wait for one signal or message, and return it if it asks to run a command."""
        sources = [self.signals] if self.caller_gone else [self.signals, 0]
        ready = select.select(sources, [], [], timeout)[0]
        if self.signals in ready and set(os.read(self.signals, 4096)) & set(_STOP_SIGNALS):
            self.stopping = True
        if 0 not in ready:
            return None
        try:
            header, fds, _, _ = socket.recv_fds(self.lifeline, HEADER_BYTES, _MAX_FDS)
            header += self.read(HEADER_BYTES - len(header))
            kind, *arguments = marshal.loads(self.read(int.from_bytes(header, "big")))
        except (OSError, EOFError):
            self.caller_gone = self.stopping = True
            return None
        if kind == "run":
            return (*arguments, fds)
        self.stopping = True
        self.hurried |= kind == "kill"
        return None

    def read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (chunk := self.lifeline.recv(count - len(data))):
                raise EOFError
            data += chunk
        return data

    def run(
        self, argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], grace: float, fds: list[int]
    ) -> tuple[object, ...]:
        """Run one command to the end of its sweep, and return the last message about it."""
        self.stopping = self.hurried = False
        self.seen = {}
        try:
            self.leader = _spawn(argv, cwd, env, fds, self.before_exec)
        except (OSError, ValueError) as error:
            name = os.fsdecode(getattr(error, "filename", None) or argv[0])
            cause = getattr(error, "strerror", None) or error
            return "failed", getattr(error, "errno", None) or errno.EINVAL, f"{name}: {cause}"
        finally:
            for fd in fds:
                os.close(fd)
        self.leader_running = True
        row = describe(self.leader)
        self.tell("started", self.leader, row[2] if row else "", self.contained)
        self.flush()
        while self.anything_alive() and not self.stopping:
            self.listen(None if self.contained else _WALK_POLL_SECONDS)
        return self.sweep(grace)

    def anything_alive(self) -> bool:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.leader and self.leader_running:
                    self.leader_running = False
                    self.tell("exited", os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            if self.contained or not self.family(process_table()):
                return False
        self.flush()
        if not self.contained:
            self.family(process_table())
        return True

    def family(self, table: Table) -> dict[int, str]:
        if self.contained:
            return with_descendants(table, (p for p, row in table.items() if row[0] == os.getpid()))
        # Orphans go to init, so remember whoever was ever seen below the command.
        roots = (
            pid
            for pid, (_, session, start) in table.items()
            if session == self.leader or self.seen.get(pid) == start
        )
        self.seen = with_descendants(table, roots)
        return self.seen

    def sweep(self, grace: float) -> tuple[object, ...]:
        signalled: dict[int, str] = {}
        deadline = time.monotonic() + grace
        while self.anything_alive() and not self.hurried and time.monotonic() < deadline:
            table, first = process_table(), not signalled
            for pid, start in self.family(table).items():
                # Let what a TERM handler starts do its clean-up, until it is orphaned.
                if signalled.get(pid) != start and (first or table[pid][0] == os.getpid()):
                    signalled[pid] = start
                    send_signals(pid, start, signal.SIGTERM, signal.SIGCONT)
            self.listen(_SWEEP_POLL_SECONDS)
        forced = False
        deadline = time.monotonic() + KILL_SECONDS
        while (alive := self.anything_alive()) and time.monotonic() < deadline:
            forced = True
            for pid, start in self.family(process_table()).items():
                signalled[pid] = start
                send_signals(pid, start, signal.SIGKILL)
            self.listen(_SWEEP_POLL_SECONDS)
        return "swept", len(signalled.keys() - {self.leader}), forced, not alive


if __name__ == "__main__":
    Warden(contained="best-effort" not in sys.argv and become_subreaper()).serve()
