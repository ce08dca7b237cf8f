"""One subscriber's place in the journal, with its transient events merged in at their moments."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache

import trio
from msgspec import structs

from ariadne_kit.runtime import BaseEvent, Cursor, Entry, Journal

from ._protocol import Selection

# Larger frames are no faster, and their copies cost fresh pages. Clients commonly take 1 MiB.
FRAME_BYTES = 64 * 1024
TRANSIENT_BYTES = 2**20


class Feed:
    """One subscriber's events: a position among the stored ones, and a queue of transient ones."""

    def __init__(self, journal: Journal, cursor: Cursor, selection: Selection) -> None:
        self.cursor = cursor
        self.queued_bytes = 0
        self._journal = journal
        self._selection = selection
        # Each with the seq of the stored event that it came after.
        self._transients: deque[tuple[int, bytes]] = deque()
        self._waiting = trio.CancelScope()
        self._listening = ExitStack()
        self.watch(selection.output)

    @property
    def behind(self) -> int:
        """How many stored events are still to be read."""
        return self._journal.last_seq - self.cursor.seq

    @property
    def is_empty(self) -> bool:
        return not (self.behind or self._transients)

    def watch(self, output: tuple[str, ...]) -> None:
        self._selection = structs.replace(self._selection, output=output)
        # A listener is called for every event, so only those who might want one have one.
        self._listening.close()
        if output or self._selection.types:
            self._listening.enter_context(self._journal.listen(self._hear))

    def close(self) -> None:
        self._listening.close()

    def add(self, event: bytes) -> None:
        """Queue a transient event behind all that has been stored so far."""
        self._transients.append((self._journal.last_seq, event))
        self.queued_bytes += len(event)
        self.wake()

    def wake(self) -> None:
        """Make `wait` return."""
        self._waiting.cancel()

    async def wait(self) -> None:
        """Wait until there may be something to read, or the journal closes."""
        if self.is_empty:
            with trio.CancelScope() as self._waiting:
                if self._journal.closed:
                    await trio.sleep_forever()
                await self._journal.cursor(self.cursor.seq).read()

    async def read(self) -> list[bytes]:
        """The wanted ones among the next events, without waiting for any."""
        entries = await self.cursor.read() if self.behind else []
        if not (self._transients or self._selection.types or self._selection.actors):
            return [entry.data for entry in entries]
        events: list[bytes] = []
        for entry in entries:
            events += self._transients_before(entry.seq or 0)
            if self._selection.wants_stored(entry.type, entry.actor):
                events.append(entry.data)
        return [*events, *self._transients_before(self.cursor.seq + 1)]

    def _transients_before(self, seq: int) -> Iterator[bytes]:
        while self._transients and self._transients[0][0] < seq:
            _, event = self._transients.popleft()
            self.queued_bytes -= len(event)
            yield event

    def _hear(self, _: BaseEvent, entry: Entry) -> None:
        fits = entry.seq is None and self.queued_bytes < TRANSIENT_BYTES
        if fits and self._selection.wants_transient(entry.type, entry.actor):
            self.add(entry.data)


# Subscribers who are catching up read the same stretches of the journal.
@lru_cache(maxsize=16)
def frames_of(events: tuple[bytes, ...]) -> tuple[str, ...]:
    """JSON arrays of the events. Only an event that is larger by itself exceeds FRAME_BYTES."""
    if sum(map(len, events)) + len(events) < FRAME_BYTES or len(events) == 1:
        return (f"[{b','.join(events).decode()}]",) if events else ()
    half = len(events) // 2
    return (*frames_of.__wrapped__(events[:half]), *frames_of.__wrapped__(events[half:]))
