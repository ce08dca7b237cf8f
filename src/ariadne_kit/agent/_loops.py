"""Crosses between the agent, which runs under Trio, and the program that hosts it.

Under asyncio, the agent runs on the runtime's background Trio thread, and the host's async
functions are sent back to the loop that it was called from.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import anyio
import trio

from ariadne_kit.runtime import Actor, BackgroundCall, hold

Params = ParamSpec("Params")
Result = TypeVar("Result")

# How long a cancelled function of the host's may take to clean up, before it is left behind.
_UNWIND_SECONDS = 10.0
_NO_LOOP = "no running event loop"

_asyncio_host: ContextVar[tuple[asyncio.AbstractEventLoop, Context] | None] = ContextVar(
    "asyncio_host", default=None
)


def in_background(
    function: Callable[[], Awaitable[Result]], loop: asyncio.AbstractEventLoop | None = None
) -> BackgroundCall[Result]:
    """Start `function` on the background thread, with the caller's context variables.

    The async functions of the host that it calls run on `loop`, or without one under Trio.
    """
    context = copy_context()

    async def call() -> Result:
        for variable, value in context.items():
            if not isinstance(value, Actor):  # The caller's actor may end before this call does.
                variable.set(value)
        _asyncio_host.set((loop, context) if loop else None)
        return await function()

    return BackgroundCall(call)


@asynccontextmanager
async def beside_asyncio(
    function: Callable[[], Awaitable[Result]], stop: Callable[[], None] | None = None
) -> AsyncIterator["asyncio.Future[Result]"]:
    """Run a Trio function for the length of a block under asyncio, and give its future.

    Leaving the block calls `stop`, or else cancels the function, and then waits for its end.
    """
    call = in_background(function, asyncio.get_running_loop())
    outcome = asyncio.wrap_future(call.future)
    outcome.add_done_callback(asyncio.Future.exception)  # Or asyncio would log it as overlooked.
    try:
        yield outcome
    finally:
        (stop or call.cancel)()
        cancel = None
        # Starlette cancels through AnyIO, which would repeat the cancel at every await.
        with anyio.CancelScope(shield=True):
            while not outcome.done():
                try:
                    await asyncio.wait([outcome])
                except asyncio.CancelledError as error:
                    cancel = error
        if cancel:
            raise cancel


def under_trio(
    function: Callable[Params, Awaitable[Result]],
) -> Callable[Params, Coroutine[Any, Any, Result]]:
    """Marks one of our functions as written for Trio, and lets asyncio await it all the same."""

    @wraps(function)
    async def either(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        if trio.lowlevel.in_trio_task():
            return await function(*args, **kwargs)
        async with beside_asyncio(partial(function, *args, **kwargs)) as outcome:
            return await asyncio.shield(outcome)

    vars(either)["_under_trio"] = either  # Not True, which a host's `wraps` would copy as its own.
    return either


@asynccontextmanager
async def entered_under_trio(block: AbstractAsyncContextManager[Result]) -> AsyncIterator[Result]:
    """Enter an `async with` block that was written for Trio, from either kind of loop."""
    if trio.lowlevel.in_trio_task():
        async with block as value:
            yield value
        return
    entered: Future[Result] = Future()
    async with beside_asyncio(partial(hold, block, entered)) as outcome:
        either: list[asyncio.Future[Any]] = [asyncio.wrap_future(entered), outcome]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not entered.done():
            outcome.result()
        yield entered.result()


@under_trio
async def call_host(function: Callable[..., Any], *args: Any) -> Any:
    """Await `function` on its own loop, or run it in a thread, which a cancel can only abandon."""
    inner = function.func if isinstance(function, partial) else function
    inner = getattr(inner, "__func__", inner)
    if getattr(inner, "_under_trio", None) is inner:
        return await function(*args)
    if inspect.iscoroutinefunction(function):
        return await _await_on_host(partial(function, *args))
    # Boxed, because Trio rejects a plain function that returns a coroutine, as a lambda may.
    [result] = await trio.to_thread.run_sync(lambda: [function(*args)], abandon_on_cancel=True)
    return await _await_on_host(lambda: result) if inspect.isawaitable(result) else result


async def _await_on_host(begin: Callable[[], Awaitable[Any]]) -> Any:
    if (host := _asyncio_host.get()) is None:
        try:
            return await begin()
        except RuntimeError as error:
            if _NO_LOOP in str(error):  # A store's error reaches the host as it is.
                error.add_note(describe_error(error))
            raise
    loop, context = host
    tasks: list[asyncio.Task[Any]] = []
    ended = trio.Event()
    note_the_end = from_any_thread(lambda _: ended.set())

    async def call() -> Any:
        try:
            return await begin()
        except SystemExit as stop:  # Out of a task, it would end the host's loop.
            raise RuntimeError(f"it tried to exit with {stop.code!r}") from None

    def start() -> None:
        tasks.append(loop.create_task(call(), context=context.copy()))
        tasks[0].add_done_callback(note_the_end)

    loop.call_soon_threadsafe(start)
    try:
        await ended.wait()
    finally:
        if not ended.is_set():
            # RuntimeError means that the loop has been closed, and its tasks with it.
            with suppress(RuntimeError), trio.move_on_after(_UNWIND_SECONDS, shield=True):
                loop.call_soon_threadsafe(lambda: tasks[0].cancel())
                await ended.wait()
    if tasks[0].cancelled():
        raise InterruptedError("it was cancelled from within")
    return tasks[0].result()


def from_any_thread(function: Callable[..., object]) -> Callable[..., None]:
    """`function`, to be run in this loop and as this actor, whichever thread calls it."""
    token, context = trio.lowlevel.current_trio_token(), copy_context()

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
    if isinstance(error, RuntimeError) and _NO_LOOP in str(error):
        return (
            "It uses asyncio, but is run by Trio or in a thread. Make it async, and start the run "
            "under asyncio with session.run or session.complete, not with run_sync"
        )
    return f"{type(error).__name__}: {error}".removesuffix(": ")
