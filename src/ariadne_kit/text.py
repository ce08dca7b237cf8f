"""Making outside text safe and easy to read."""

import re
from collections.abc import Sequence

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Text that cannot steer a terminal: no escape sequences and no control characters."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def markdown_text(text: str) -> str:
    """On one line, and with nothing in it that Markdown would take for a cell, a link or HTML."""
    return re.sub(r"([\\|`*\[\]<>&])", r"\\\1", " ".join(plain(text).split()))


def duration(milliseconds: float) -> str:
    """Such as `40ms`, `3.2s`, `4m 05s` or `2h 07m`."""
    seconds = round(milliseconds / 1000)
    if milliseconds < 1000:
        return f"{milliseconds:.0f}ms"
    if seconds < 60:
        return f"{milliseconds / 1000:.1f}s"
    if seconds < 3600:
        return f"{seconds // 60}m {seconds % 60:02}s"
    return f"{seconds // 3600}h {seconds % 3600 // 60:02}m"


def counted(count: int, noun: str) -> str:
    """Such as `1 task` or `2 tasks`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(text: str, width: int) -> str:
    """On one line, and no longer than `width`."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Such as `a, b and 7 more`."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
