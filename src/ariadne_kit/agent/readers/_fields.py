"""Reads JSON whose shape another program decides, and changes between its releases."""

import math
from typing import Any

from ariadne_kit.documents import printable

from .._events import Usage

_LARGEST_COUNT = 2**53


class Fields:
    """A field that is missing or of another type reads as empty, and spoils no other."""

    def __init__(self, value: object) -> None:
        self.raw: dict[str, Any] = value if isinstance(value, dict) else {}

    def __bool__(self) -> bool:
        return bool(self.raw)

    def part(self, key: str) -> "Fields":
        return Fields(self.raw.get(key))

    def parts(self, key: str) -> list["Fields"]:
        value = self.raw.get(key)
        return [Fields(item) for item in value] if isinstance(value, list) else []

    def text(self, key: str) -> str:
        value = self.raw.get(key)
        return printable(value) if isinstance(value, str) else ""

    def texts(self, key: str) -> list[str]:
        value = self.raw.get(key)
        items = value if isinstance(value, list) else []
        return [printable(item) for item in items if isinstance(item, str)]

    def flag(self, key: str) -> bool:
        return self.raw.get(key) is True

    def integer(self, key: str) -> int | None:
        value = self.raw.get(key)
        return value if type(value) is int and abs(value) < _LARGEST_COUNT else None

    def count(self, key: str) -> int | None:
        value = self.integer(key)
        return value if value is not None and value >= 0 else None

    def amount(self, key: str) -> float | None:
        value = self.raw.get(key)
        if isinstance(value, float):
            return value if math.isfinite(value) and value >= 0 else None
        return self.count(key)

    def content(self, key: str) -> str:
        """Text that is given either as a string or as a list of blocks."""
        blocks = (block.text("text") or f"[{block.text('type')}]" for block in self.parts(key))
        return self.text(key) or "\n".join(blocks)

    def usage(
        self, keys: tuple[str, str, str, str], *, reasoning: int | None, cache_is_apart: bool
    ) -> Usage:
        """`keys` name the input, the output, and what was read from and written to the cache.

        Where the `cache_is_apart`, as at Anthropic, the program's input leaves those two out.
        """
        sent, output, read, written = map(self.count, keys)
        if sent is not None and cache_is_apart:
            sent += (read or 0) + (written or 0)
        return Usage(
            input_tokens=sent,
            output_tokens=output,
            cached_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=reasoning,
        )
