"""Open files: having enough of them, locking one, and keeping one that was deleted under us."""

import fcntl
import os
import resource
from contextlib import suppress
from pathlib import Path

from ._wardens import dismiss_idle_wardens

_COPY_BYTES = 2**20


def allow_open_files(wanted: int) -> int:
    """Raise this process's limit towards `wanted`, and return how many it now allows, up to that.

    No further, because commands inherit the limit and some are slow or wrong under a high one.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(OSError, ValueError):  # macOS has a ceiling below the hard limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        dismiss_idle_wardens()  # Their commands alone would keep the old limit.
        return allowed
    return soft


def lock_file(fd: int, *, shared: bool = False, wait: bool = False) -> bool:
    """Lock an open file or folder against other processes, and say whether that succeeded.

    The lock lasts until `unlock_file`, or until every copy of `fd` is closed, so a crash ends it.
    """
    try:
        fcntl.flock(
            fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        )
    except BlockingIOError:
        return False
    return True


def unlock_file(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)


def restore_if_deleted(fd: int, path: Path) -> bool:
    """Put a private file that is open for reading and writing back at `path`, if it has gone.

    `fd` then stands at the end of the new file. Raises OSError.
    """
    if os.fstat(fd).st_nlink:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # `git stash pop` brings back an older copy.
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
        while chunk := os.pread(fd, _COPY_BYTES, copy.tell()):
            copy.write(chunk)
        copy.flush()
        os.dup2(copy.fileno(), fd, inheritable=False)
    return True
