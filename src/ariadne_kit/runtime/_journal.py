"""The append-only record of everything that happens, and cursors that follow it."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import trio

from ariadne_kit.errors import AriadneError

from ._descriptors import restore_if_deleted
from ._events import BaseEvent, Event, timestamp
from ._redaction import Redactor, Trim, fit_fields

PAYLOAD_LIMIT = 16 * 1024
_PREVIEW_CHARACTERS = 1024
_PREVIEW = Trim(
    lambda text: f"{text[:_PREVIEW_CHARACTERS]}…" if len(text) > _PREVIEW_CHARACTERS else text,
    items=32,
)
_RING_EVENTS = 10_000
_RING_BYTES = 16 * 2**20
# A journal with a file keeps recent events in memory only so that live readers need no disk.
_STORED_RING_EVENTS = 1_024
_INDEX_STRIDE = 256
_READ_LIMIT = 256
_CACHED_BLOCKS = 16

AnyEvent = TypeVar("AnyEvent", bound=BaseEvent)


class Entry(NamedTuple):
    """An event as it is stored: `data` is one JSON object. A transient event has no `seq`."""

    seq: int | None
    type: str
    actor: str
    data: bytes


class _Header(msgspec.Struct):
    seq: int
    type: str
    actor: str


_decode_headers = msgspec.json.Decoder(_Header).decode_lines
Listener = Callable[[BaseEvent, Entry], None]


class Journal:
    """Numbers each event and stores it: in a new file at `path`, or else in a bounded ring.

    Appending is synchronous, so the order of events is the order in which they happened. Use a
    journal from one Trio thread only.
    """

    def __init__(self, path: Path | None = None, *, redactor: Redactor | None = None) -> None:
        self.path = path
        self.last_seq = 0
        self.closed = False
        self._redactor = redactor
        self._ring: deque[Entry] = deque()
        self._ring_bytes = 0
        self._listeners: list[Listener] = []
        self._readers = trio.lowlevel.ParkingLot()
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600) if path else None
        self._size = 0
        self._offsets: list[int] = []
        self._unwritten = bytearray()
        # Readers who have fallen behind tend to do so together, so they can share what was read.
        self._read_block = lru_cache(_CACHED_BLOCKS)(_read_entries)

    def append(self, event: AnyEvent, actor: str) -> AnyEvent:
        """Stamp and publish an event. A failed write is retried later, and raised by `sync`."""
        stamps: dict[str, Any] = {"time": timestamp(), "actor": actor}
        stored = isinstance(event, Event)
        if stored:
            stamps["seq"] = self.last_seq + 1
        event = msgspec.structs.replace(event, **stamps)
        if self.closed or not (stored or self._listeners):
            return event
        entry = Entry(stamps.get("seq"), event.type, actor, self._encode(event))
        if stored:
            self._store(entry)
        for listener in tuple(self._listeners):
            listener(event, entry)
        return event

    async def sync(self) -> None:
        """Make everything so far survive a power cut. Raises OSError, as on a full disk."""
        if self._fd is not None:
            self._flush()
            await trio.to_thread.run_sync(os.fsync, self._fd)

    def restore(self) -> bool:
        """Write the file again if it was deleted, and say whether it was. Raises OSError."""
        if self._fd is None or self.path is None:
            return False
        return restore_if_deleted(self._fd, self.path)

    def close(self) -> None:
        """No more events will come; cursors end once they have read the rest."""
        self.closed = True
        self._readers.unpark_all()
        if self._fd is not None:
            with suppress(OSError):
                self._flush()
            os.close(self._fd)
            self._fd = None

    @contextmanager
    def listen(self, listener: Listener) -> Iterator[None]:
        """Call `listener` with each new event, transient or not. It must not block or raise.

        The event is as it was emitted; only the entry has secrets hidden.
        """
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def cursor(self, since: int = 0) -> "Cursor":
        """Follow the events after `since`. Raises AriadneError if they are gone or yet to come."""
        if not 0 <= since <= self.last_seq:
            raise AriadneError(
                "JOURNAL_SEQ_UNKNOWN", f"There is no event {since}; the last is {self.last_seq}."
            )
        self._check_kept(since)
        return Cursor(self, since)

    def _encode(self, event: BaseEvent) -> bytes:
        redactor = None if event.verbatim else self._redactor
        with suppress(UnicodeEncodeError):
            data = msgspec.json.encode(event)
            fits = event.verbatim or len(data) <= PAYLOAD_LIMIT
            if fits and not (redactor and redactor.suspects(data)):
                return data
        fields = fit_fields(msgspec.to_builtins(event), redactor, Trim())
        fields.update(type=event.type, time=event.time, actor=event.actor)
        data = msgspec.json.encode(fields)
        if len(data) <= PAYLOAD_LIMIT or event.verbatim:
            return data
        if self.path is None or not isinstance(event, Event):
            return data
        preview = fit_fields(fields, None, _PREVIEW)
        payload = f"payloads/{event.seq}.json"
        with suppress(OSError):
            (self.path.parent / "payloads").mkdir(mode=0o700, exist_ok=True)
            (self.path.parent / payload).write_bytes(data)
            preview["payload"] = payload
        return msgspec.json.encode(preview)

    def _store(self, entry: Entry) -> None:
        if self._fd is not None:
            if self.last_seq % _INDEX_STRIDE == 0:
                self._offsets.append(self._size + len(self._unwritten))
            self._unwritten += entry.data + b"\n"
            with suppress(OSError):
                self._flush()
        self.last_seq += 1
        self._ring.append(entry)
        self._ring_bytes += len(entry.data)
        capacity = _STORED_RING_EVENTS if self.path else _RING_EVENTS
        while len(self._ring) > capacity or self._ring_bytes > _RING_BYTES:
            if self._unwritten or len(self._ring) == 1:
                break  # The ring has the only copy.
            self._ring_bytes -= len(self._ring.popleft().data)
        self._readers.unpark_all()

    def _flush(self) -> None:
        while self._unwritten and self._fd is not None:
            written = os.write(self._fd, self._unwritten)
            self._size += written
            del self._unwritten[:written]

    def _check_kept(self, since: int) -> None:
        oldest = self.last_seq - len(self._ring) + 1
        if self.path is None and since + 1 < oldest:
            raise AriadneError(
                "JOURNAL_SEQ_EXPIRED",
                f"The events after {since} are no longer in memory; the oldest is {oldest}.",
                correction=f"Subscribe with since={oldest - 1} or later.",
            )

    def _entries_after(self, since: int) -> list[Entry]:
        self._check_kept(since)
        behind = self.last_seq - since
        if behind <= len(self._ring) or self.path is None:
            newest_first = islice(reversed(self._ring), max(0, behind - _READ_LIMIT), behind)
            return list(newest_first)[::-1]
        block, skipped = divmod(since, _INDEX_STRIDE)
        start, end, *_ = [*self._offsets[block : block + 2], self._size]
        return self._read_block(self.path, start, min(end, self._size))[skipped:]


def _read_entries(path: Path, start: int, end: int) -> list[Entry]:
    with path.open("rb") as file:
        file.seek(start)
        data = file.read(end - start)
    data = data[: data.rfind(b"\n") + 1]  # A full disk may have cut the last line.
    lines = zip(_decode_headers(data), data.split(b"\n"), strict=False)
    return [Entry(header.seq, header.type, header.actor, line) for header, line in lines]


class Cursor:
    """A position in a journal. A slow reader costs no memory and delays nobody."""

    def __init__(self, journal: Journal, since: int) -> None:
        self.seq = since
        self._journal = journal

    async def read(self) -> list[Entry]:
        """Wait for the next events. An empty list means that the journal is closed and read."""
        await trio.lowlevel.checkpoint()
        while self.seq == self._journal.last_seq and not self._journal.closed:
            await self._journal._readers.park()
        entries = self._journal._entries_after(self.seq)
        self.seq += len(entries)
        return entries
