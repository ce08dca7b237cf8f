"""Calls the host's code, which may be async or not, and lets its threads call back."""

import contextvars
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import trio


async def call_host(function: Callable[..., Any], *args: Any) -> Any:
    """Await `function`, or run it in a thread. A cancelled thread cannot be stopped, only left."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    result = await trio.to_thread.run_sync(lambda: [function(*args)], abandon_on_cancel=True)
    # Boxed, because Trio rejects a plain function that returns a coroutine, as a lambda may.
    return await result[0] if inspect.isawaitable(result[0]) else result[0]


def from_any_thread(function: Callable[..., object]) -> Callable[..., None]:
    """`function`, to be run in this loop and as this actor, whichever thread calls it."""
    token, context = trio.lowlevel.current_trio_token(), contextvars.copy_context()

    def call(*args: object) -> None:
        if trio.lowlevel.in_trio_task() and trio.lowlevel.current_trio_token() is token:
            function(*args)
            return
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(context.run, function, *args)

    return call


def describe_error(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RuntimeError) and "no running event loop" in str(error):
        return (
            "It uses asyncio, but is run by Trio. Make it a plain function that calls asyncio.run"
        )
    return f"{type(error).__name__}: {error}".removesuffix(": ")
