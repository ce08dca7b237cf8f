"""Locks between processes. The kernel releases them, so a crash leaves none held."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from ariadne_kit.errors import AriadneError

_FIRST_PAUSE = 0.002
_LONGEST_PAUSE = 0.05


@asynccontextmanager
async def hold_lock(path: Path, *, wait: float, busy: AriadneError) -> AsyncIterator[None]:
    """Hold the lock at `path`, or raise `busy` once `wait` seconds have passed without it."""
    import filelock

    lock = filelock.FileLock(path, thread_local=False)
    deadline = trio.current_time() + wait
    pause = _FIRST_PAUSE
    while True:
        try:
            lock.acquire(blocking=False)
            break
        except filelock.Timeout:
            if trio.current_time() >= deadline:
                raise busy from None
        await trio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    try:
        yield
    finally:
        lock.release()
