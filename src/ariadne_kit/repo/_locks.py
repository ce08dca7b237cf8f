"""Locks between processes. The kernel releases them, so a crash leaves none held."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from ariadne_kit.errors import AriadneError

from ._checkout import STATE_FOLDER, find_checkout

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


@asynccontextmanager
async def lock_repository(root: Path, *, busy: AriadneError) -> AsyncIterator[None]:
    """Keep other Ariadne processes, of any project in the repository, from promoting results."""
    checkout = await trio.to_thread.run_sync(find_checkout, root)
    folder = checkout.common_dir if checkout else root / STATE_FOLDER
    async with hold_lock(folder / "ariadne-management", wait=0, busy=busy):
        yield
