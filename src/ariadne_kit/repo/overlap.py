"""Runs the steps of a workspace's work without waiting longer than they need."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from ariadne_kit.runtime import open_nursery

_Result = TypeVar("_Result")
# Going through this many paths takes about as long as handing the work to a thread and back.
_FEW_PATHS = 50


async def together(*steps: Callable[[], Awaitable[object]]) -> None:
    """Run these at once, each to its end. Of several errors, as on a full disk, raise the first."""
    errors = []

    async def run(step: Callable[[], Awaitable[object]]) -> None:
        try:
            await step()
        except Exception as error:
            errors.append(error)

    async with open_nursery() as nursery:
        for step in steps:
            nursery.start_soon(run, step)
    if errors:
        raise errors[0]


async def compute(paths: int, work: Callable[[], _Result]) -> _Result:
    """Do work that is quick for each of a number of paths: in a thread if they are many."""
    return work() if paths <= _FEW_PATHS else await trio.to_thread.run_sync(work)
