"""Who is working on a record, and whether they still are."""

import os
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from . import _warden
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

    def is_alive(self) -> bool:
        """A process on another machine cannot be checked, and counts as alive."""
        if self.hostname != socket.gethostname():
            return True
        identity = _identity(self.pid)
        return identity is not None and self.identity in (None, identity)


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
