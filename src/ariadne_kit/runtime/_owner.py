"""Who is working on a record or in a temporary folder, and whether they still are."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct, json

from . import _warden
from ._descriptors import lock_file
from ._events import timestamp

_TEMPORARY = "ariadne-*-tmp-"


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


class HeldFolder:
    """A new folder, locked until it is closed, so that `abandoned_folders` finds it after a kill.

    A lock tells where a process id would not: containers may share a temporary folder.
    """

    def __init__(self, prefix: str, parent: Path | None = None) -> None:
        unnamed = Path(tempfile.mkdtemp(prefix=".", dir=parent))  # So that none is found unlocked.
        self._lock = os.open(unnamed, os.O_RDONLY | os.O_DIRECTORY)
        lock_file(self._lock)
        self.path = unnamed.rename(unnamed.with_name(prefix + os.urandom(8).hex()))

    def close(self) -> None:
        """Remove it. What resists is left to whoever finds it abandoned. This blocks."""
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def temporary_folder(kind: str, parent: Path | None = None) -> HeldFolder:
    """A short-lived one, which holds nothing that has to be undone before it is removed."""
    return HeldFolder(_TEMPORARY.replace("*", kind), parent)


def abandoned_folders(prefix: str = _TEMPORARY, parent: Path | None = None) -> Iterator[Path]:
    """This user's held folders whose process is gone, each locked while the caller has it."""
    for folder in Path(parent or tempfile.gettempdir()).glob(prefix + "[0-9a-f]" * 16):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(lock).st_uid == os.getuid() and lock_file(lock):
                    yield folder
            finally:
                os.close(lock)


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
