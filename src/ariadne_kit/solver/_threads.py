"""Runs a solve off the event loop, under Trio or asyncio, and passes a cancellation on to it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ._errors import SolveCancelled

Result = TypeVar("Result")

# A solve notices a cancellation at once, unless it is inside a caller's own function.
_WIND_DOWN_SECONDS = 2.0
_POLL_SECONDS = 0.02


async def in_thread(work: Callable[[threading.Event], Result]) -> Result:
    """Calls `work` with an event that is set if the calling task is cancelled."""
    import anyio

    cancelled, running = threading.Event(), threading.Event()

    def run() -> Result:
        running.set()
        try:
            return work(cancelled)
        finally:
            running.clear()

    try:
        # A limiter of its own: slow solves must not use up the threads that others wait for.
        limiter = anyio.CapacityLimiter(1)
        return await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=limiter)
    finally:
        cancelled.set()
        with anyio.move_on_after(_WIND_DOWN_SECONDS, shield=True):
            while running.is_set():
                await anyio.sleep(_POLL_SECONDS / 4)


@contextmanager
def holding(lock: threading.Lock, cancelled: threading.Event) -> Iterator[None]:
    """Like `with lock`, but the wait can be cancelled."""
    while not lock.acquire(timeout=_POLL_SECONDS):
        if cancelled.is_set():
            raise SolveCancelled
    try:
        yield
    finally:
        lock.release()
