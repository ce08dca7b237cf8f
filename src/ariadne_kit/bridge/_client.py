"""The client, for Trio."""

import importlib
import math
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal, Self, final

import trio
from msgspec import structs

from ariadne_kit.runtime import open_nursery

from ._endpoint import BridgeError, Endpoint
from ._protocol import ANSWERS_ONLY, Cancel, ReceivedEvent, Selection, Watch

if TYPE_CHECKING:
    from ._dialing import Link

PATIENCE_SECONDS = 30.0
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1.0
_STEADY_SECONDS = 5.0

Source = Endpoint | os.PathLike[str] | str
"""An endpoint, the path of a `live.json`, or a URL with `?token=`."""

Since = int | Literal["now"]


class _Retries:
    """Growing pauses, until `patience` seconds have passed since the first failure in a row."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        self._pause = _FIRST_PAUSE_SECONDS
        self._give_up_at = math.inf

    async def wait(self) -> bool:
        """Pause before the next try at connecting, or return False if it is time to give up."""
        self._give_up_at = min(self._give_up_at, trio.current_time() + self._patience)
        if trio.current_time() >= self._give_up_at:
            return False
        await trio.sleep(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return True


@final
class Subscription:
    """Every selected event once and in order, across lost connections. See `subscribe`."""

    def __init__(self, source: Source, since: Since, selection: Selection, patience: float) -> None:
        self._endpoint = _endpoint_of(source)
        # A file describes a process on this machine: once its port is closed, it is gone for good.
        self._is_local = not (isinstance(source, Endpoint) or _is_link(source))
        self._since = since
        self._selection = selection
        self._retries = _Retries(patience)
        self._rewatch = trio.Event()
        self._error: BridgeError | None = None
        self._inlet, self._frames = trio.open_memory_channel[list[ReceivedEvent]](1)
        self._unread: list[ReceivedEvent] = []

    async def read(self) -> list[ReceivedEvent]:
        """Wait for the next events. An empty list means that the bridge has sent its last.

        Raises BridgeError if the bridge is lost before that. Cancelling the wait loses nothing.
        """
        if self._unread:
            await trio.lowlevel.checkpoint()
            events, self._unread = self._unread[::-1], []
            return events
        try:
            return await self._frames.receive()
        except trio.EndOfChannel:
            if self._error:
                raise self._error from None
            return []

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ReceivedEvent:
        self._unread = self._unread or (await self.read())[::-1]
        if not self._unread:
            raise StopAsyncIteration
        return self._unread.pop()

    def watch(self, *addresses: str) -> None:
        """From now on, get the live output of these addresses, and of no others."""
        self._selection = structs.replace(self._selection, output=addresses)
        self._rewatch.set()

    async def cancel(self, address: str) -> bool:
        """End everything at or below `address`, wait until it is gone, and say if anything was.

        It does not wait for unread events. Raises BridgeError if no answer comes.
        """
        return await cancel_actor(self._endpoint, address)

    async def _follow(self, task_status: trio.TaskStatus[None]) -> None:
        from ._dialing import LinkLost, dial

        has_connected = False
        with self._inlet:
            while True:
                try:
                    async with dial(self._endpoint, self._since, self._selection) as line:
                        if not has_connected:
                            has_connected = True
                            task_status.started()
                        return await self._relay(line)
                except BridgeError as error:
                    if not has_connected:
                        raise
                    passes = isinstance(error, LinkLost) and not (error.refused and self._is_local)
                    if not passes or not await self._retries.wait():
                        self._error = error
                        return None

    async def _relay(self, line: "Link") -> None:
        self._since, opened_at = line.since, trio.current_time()
        try:
            async with open_nursery() as nursery:
                nursery.start_soon(self._send_watches, line)
                while (events := await line.receive()) is not None:
                    if events:
                        await self._inlet.send(events)
                        self._since = next((e.seq for e in reversed(events) if e.seq), self._since)
                nursery.cancel_scope.cancel()
        finally:
            # Merely connecting is no success: a bridge may accept and then fail, every time.
            if self._since != line.since or trio.current_time() - opened_at > _STEADY_SECONDS:
                self._retries.reset()

    async def _send_watches(self, line: "Link") -> None:
        while True:
            await self._rewatch.wait()
            self._rewatch = trio.Event()
            await line.send(Watch(self._selection.output))


@asynccontextmanager
async def subscribe(
    source: Source,
    *,
    since: Since = 0,
    types: Iterable[str] = (),
    actors: Iterable[str] = (),
    output: Iterable[str] = (),
    patience: float = PATIENCE_SECONDS,
) -> AsyncIterator[Subscription]:
    """Follow a bridge's events after `since`; docs/reference/events.md explains the three filters.

    Raises BridgeError if the first connection fails. One that is lost later is tried again, from
    the last `seq`, for `patience` seconds.
    """
    selection = Selection.parse(types=types, actors=actors, output=output)
    subscription = Subscription(source, since, selection, patience)
    await _load_dialing()
    async with open_nursery() as nursery:
        await nursery.start(subscription._follow)
        yield subscription
        nursery.cancel_scope.cancel()


async def cancel_actor(source: Source, address: str) -> bool:
    """`Subscription.cancel`, on a connection of its own."""
    await _load_dialing()
    from ._dialing import LinkLost, dial

    endpoint = _endpoint_of(source)
    async with dial(endpoint, "now", ANSWERS_ONLY) as line:
        await line.send(Cancel(address, id=1))
        if answers := await line.receive():
            return bool(answers[0]["found"])
    raise LinkLost(endpoint, "it closed before it answered")


async def _load_dialing() -> None:
    await trio.to_thread.run_sync(importlib.import_module, f"{__package__}._dialing")


def _is_link(source: Source) -> bool:
    return isinstance(source, str) and "://" in source


def _endpoint_of(source: Source) -> Endpoint:
    if isinstance(source, Endpoint):
        return source
    return Endpoint.parse(str(source)) if _is_link(source) else Endpoint.read(source)
