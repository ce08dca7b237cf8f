"""Cuts a stream into lines of JSON, in bounded memory however long a line is."""

import re
from collections.abc import Iterator

LINE_BYTES = 4 * 2**20
STRING_BYTES = 256 * 1024

# As much of a string as is there, in whole escapes.
_STRING_BODY = re.compile(rb'(?:[^"\\]++|\\u[^"\\]{4}|\\[^u])*+')
_LONGEST_ESCAPE = len(rb"\u0000")


class Lines:
    """A line past `LINE_BYTES` has its long strings cut, and is None if that is not enough."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._long: _LongLine | None = None

    def feed(self, chunk: bytes) -> Iterator[bytes | None]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            if self._line or self._long or len(end) > LINE_BYTES:
                self._add(end)
                yield self.take()
            else:
                yield end
        self._add(rest)

    def take(self) -> bytes | None:
        """The line so far, ended or not."""
        line = self._long.text() if self._long else bytes(self._line)
        self._line.clear()
        self._long = None
        return line

    def _add(self, piece: bytes) -> None:
        if self._long:
            self._long.add(piece)
            return
        self._line += piece
        if len(self._line) > LINE_BYTES:
            self._long = _LongLine()
            self._long.add(bytes(self._line))
            self._line.clear()


class _LongLine:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._half_escape = b""
        self._room: int | None = None
        """In the current string: None outside one, and negative once it has been cut."""
        self._hopeless = False

    def text(self) -> bytes | None:
        return None if self._hopeless else bytes(self._kept)

    def add(self, piece: bytes) -> None:
        data, at = self._half_escape + piece, 0
        self._half_escape = b""
        while at < len(data) and not self._hopeless:
            at = self._between_strings(data, at) if self._room is None else self._string(data, at)
            self._hopeless |= len(self._kept) > LINE_BYTES

    def _between_strings(self, data: bytes, at: int) -> int:
        quote = data.find(b'"', at)
        end = len(data) if quote < 0 else quote + 1
        self._kept += data[at:end]
        self._room = None if quote < 0 else STRING_BYTES
        return end

    def _string(self, data: bytes, at: int) -> int:
        end = _body_end(data, at, len(data))
        if self._room is not None and self._room >= 0:
            self._kept += data[at : _body_end(data, at, min(end, at + self._room))]
            self._room -= end - at
            if self._room < 0:
                self._mark_the_cut()
        if data[end : end + 1] == b'"':
            self._kept += b'"'
            self._room = None
            return end + 1
        self._half_escape = data[end:]
        self._hopeless = len(self._half_escape) >= _LONGEST_ESCAPE
        return len(data)

    def _mark_the_cut(self) -> None:
        # Back to a space, because half a secret can no longer be recognised and hidden.
        if (space := self._kept.rfind(b" ", -4096)) >= 0:
            del self._kept[space:]
        self._kept += b" [cut short]"


def _body_end(data: bytes, start: int, stop: int) -> int:
    body = _STRING_BODY.match(data, start, stop)
    return body.end() if body else start
