"""One lazily started Trio thread, shared by all callers that have no loop of their own."""

import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar

import trio

from ._actors import Actor, _current, current_actor
from ._clock import AwakeClock
from ._events import BaseEvent

Result = TypeVar("Result")

_starting = threading.Lock()
_root: Actor | None = None


class BackgroundCall(Generic[Result]):
    """An async function that is running on the background thread. Usable from any thread."""

    def __init__(self, function: Callable[..., Awaitable[Result]], *args: Any) -> None:
        self.future: Future[Result] = Future()
        self._scope = trio.CancelScope()
        self._token = _background_root()._trio_token
        self._token.run_sync_soon(trio.lowlevel.spawn_system_task, self._run, function, args)

    async def _run(self, function: Callable[..., Awaitable[Result]], args: tuple[Any, ...]) -> None:
        if not self.future.set_running_or_notify_cancel():
            return
        try:
            with self._scope:
                self.future.set_result(await function(*args))
                return
            self.future.set_exception(InterruptedError("the call was cancelled"))
        except BaseException as error:  # Raised out of a system task, it would end the loop.
            self.future.set_exception(error)

    def cancel(self) -> None:
        """Cancel the call; once it has cleaned up, `result` raises InterruptedError."""
        self._token.run_sync_soon(self._scope.cancel)

    def result(self) -> Result:
        """Wait for the call. Ctrl-C cancels it, and is raised once it has cleaned up."""
        try:
            return self.future.result()
        except KeyboardInterrupt:
            self.cancel()
            self.future.exception()
            raise


def run_in_background(function: Callable[..., Awaitable[Result]], *args: Any) -> Result:
    """Run an async function on the background thread, and block until it is done."""
    if _root and trio.lowlevel.in_trio_run() and _is_here(_root):
        raise RuntimeError("a blocking call would deadlock the background thread; await instead")
    return BackgroundCall(function, *args).result()


async def hold(block: AbstractAsyncContextManager[Result], entered: Future[Result]) -> None:
    async with block as value:
        entered.set_result(value)
        await trio.sleep_forever()


@contextmanager
def held_open(block: AbstractAsyncContextManager[Result]) -> Iterator[Result]:
    """Keep an `async with` block open on the background thread, for the length of a plain one."""
    entered: Future[Result] = Future()
    call = BackgroundCall(hold, block, entered)
    try:
        either: list[Future[Any]] = [entered, call.future]
        wait(either, return_when=FIRST_COMPLETED)
        if not entered.done():
            call.result()
        yield entered.result()
    finally:
        if not call.future.done():
            call.cancel()
            with suppress(InterruptedError):
                call.result()


def publish(event: BaseEvent) -> None:
    """Emit an event from any thread: as the current actor, or else on the background thread's bus.

    With neither, nobody can be listening, and the event is dropped.
    """
    if trio.lowlevel.in_trio_task():
        current_actor().emit(event)
    elif actor := _current.get() or _root:
        with suppress(trio.RunFinishedError):
            actor._trio_token.run_sync_soon(actor.emit, event)


def _is_here(actor: Actor) -> bool:
    return actor._trio_token is trio.lowlevel.current_trio_token()


def _background_root() -> Actor:
    global _root
    with _starting:
        if _root is None:
            ready: Future[Actor] = Future()

            async def idle() -> None:
                ready.set_result(current_actor())
                await trio.sleep_forever()

            run = partial(trio.run, idle, clock=AwakeClock())
            threading.Thread(target=run, name="ariadne", daemon=True).start()
            _root = ready.result()
        return _root


def _forget_after_fork() -> None:
    global _root, _starting
    _root, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_after_fork)
