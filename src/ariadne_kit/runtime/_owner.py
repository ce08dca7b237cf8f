"""Who is working on a record or in a temporary folder, and whether they still are."""

import os
import socket
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct, json

from . import _warden
from ._descriptors import lock_file
from ._events import timestamp


class Owner(Struct, frozen=True, rename="camel", omit_defaults=True):
    pid: int
    hostname: str
    started_at: str
    identity: str | None = None
    """The boot and the moment at which the process began: a reused id has another."""

    @classmethod
    def current(cls) -> "Owner":
        return _this_process(os.getpid())

    @classmethod
    def read(cls, path: Path) -> "Owner | None":
        """The owner that a file names, or None if the file is missing or damaged."""
        with suppress(OSError, ValueError):
            return json.decode(path.read_bytes(), type=cls)
        return None

    @property
    def is_here(self) -> bool:
        return self.hostname == socket.gethostname()

    def is_alive(self, lock: Path | None = None) -> bool:
        """Whether the process still runs. `lock` is a file that names it and that it keeps locked.

        Under another host name its id says nothing: that may be another machine, or a laptop or
        container that came back renamed. Then the lock tells, and without one it counts as alive.
        """
        if not self.is_here:
            return lock is None or self._holds(lock)
        identity = _identity(self.pid)
        return identity is not None and self.identity in (None, identity)

    def _holds(self, lock: Path) -> bool:
        with suppress(OSError), lock.open("rb") as file:
            if lock_file(file.fileno(), shared=True):
                return False
        # A `resume` takes over the lock of the batch that it continues.
        holder = Owner.read(lock)
        return holder is None or holder.started_at == self.started_at


def temporary_prefix(kind: str) -> str:
    """How a short-lived temporary folder's name begins, so that it can be found after a kill."""
    return f"ariadne-{kind}-{_pid_space()}-{os.getpid()}-"


def abandoned_temporaries() -> Iterator[Path]:
    """This user's folders with a `temporary_prefix` whose process is gone. This blocks."""
    space = _pid_space()
    for folder in Path(tempfile.gettempdir()).glob(f"ariadne-*-{space}-*"):
        pid = folder.name.partition(f"-{space}-")[2].partition("-")[0]
        with suppress(OSError, ValueError):
            is_ours = folder.lstat().st_uid == os.getuid() and not folder.is_symlink()
            if is_ours and _identity(int(pid)) is None:
                yield folder


def _pid_space() -> str:
    """Names the place where our process ids hold, since containers may share a temporary folder."""
    place = socket.gethostname()
    with suppress(OSError):
        place += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(place)):08x}"


@cache
def _this_process(pid: int) -> Owner:
    return Owner(pid, socket.gethostname(), timestamp(), _identity(pid))


def _identity(pid: int) -> str | None:
    row = _warden.describe(pid)
    return f"{_boot_id()}/{row[2]}" if row else None


@cache
def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
