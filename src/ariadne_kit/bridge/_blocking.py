"""The server and the client for programs without Trio. Both run on the background thread."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Self, final

import trio

from ariadne_kit.runtime import held_open, run_in_background

from ._client import PATIENCE_SECONDS, Since, Source, Subscription, subscribe
from ._endpoint import Endpoint
from ._port import ListenOptions
from ._protocol import ReceivedEvent
from ._server import open_bridge


@final
class SyncSubscription:
    """A `Subscription` that blocks. One thread reads; any thread may call the rest."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription
        self._unread: deque[ReceivedEvent] = deque()
        self._reading = trio.CancelScope()
        self._closed = False

    def read(self, timeout: float | None = None) -> list[ReceivedEvent]:
        """See `Subscription.read`. Raises TimeoutError if nothing comes in `timeout` seconds."""
        events = list(self._unread)
        self._unread.clear()
        return events or run_in_background(self._read, math.inf if timeout is None else timeout)

    async def _read(self, timeout: float) -> list[ReceivedEvent]:
        # Even a timeout of 0 must leave time to hand over what has already come.
        with trio.move_on_after(max(timeout, 0.001)) as self._reading:
            return [] if self._closed else await self._subscription.read()
        if self._closed:
            return []
        raise TimeoutError(f"no event came in {timeout} s")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ReceivedEvent:
        if not self._unread:
            self._unread.extend(self.read())
        if self._closed or not self._unread:
            raise StopIteration
        return self._unread.popleft()

    def watch(self, *addresses: str) -> None:
        """From now on, get the live output of these addresses, and of no others."""

        async def watch() -> None:
            self._subscription.watch(*addresses)

        run_in_background(watch)

    def cancel(self, address: str) -> bool:
        """See `Subscription.cancel`."""
        return run_in_background(self._subscription.cancel, address)

    def close(self) -> None:
        """End the events here, also for a thread that is waiting for them."""

        async def close() -> None:
            self._closed = True
            self._reading.cancel()

        run_in_background(close)


@contextmanager
def subscribe_sync(
    source: Source,
    *,
    since: Since = 0,
    types: Iterable[str] = (),
    actors: Iterable[str] = (),
    output: Iterable[str] = (),
    patience: float = PATIENCE_SECONDS,
) -> Iterator[SyncSubscription]:
    """`subscribe`, for a program without Trio."""
    block = subscribe(
        source, since=since, types=types, actors=actors, output=output, patience=patience
    )
    with held_open(block) as subscription, closing(SyncSubscription(subscription)) as blocking:
        yield blocking


@contextmanager
def open_bridge_sync(where: ListenOptions | str | None = None) -> Iterator[Endpoint]:
    """`open_bridge`, for a program without Trio: it serves what the blocking APIs do."""
    with held_open(open_bridge(where)) as endpoint:
        yield endpoint
