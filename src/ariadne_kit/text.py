"""Outside text made safe, and the one wording of each figure and status that people read."""

import re
import shlex
import time
from collections.abc import Sequence
from datetime import UTC, datetime

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNSEEN = re.compile(rf"{_CONTROLS.pattern}|\u200b")
_TONES = {
    "good": "passed pass succeeded completed measured scored applied removed same",
    "bad": "failed fail partially_failed timeout agent_failed verification_failed policy_failed "
    "preparation_failed internal_failed spawn-failed conflicted disqualified",
    "warn": "succeeded_with_warnings warning interrupted incomplete abandoned infra_failed blocked "
    "retry_wait reverted partly-undone no-longer-found paused stopping stale retained different",
    "live": "running creating preparing capturing unapplied",
    "idle": "skipped not_run revised pending ready not-applicable -",
}
_TONE_OF = {status: name for name, statuses in _TONES.items() for status in statuses.split()}
_COLOURS = {"good": "green", "bad": "red", "warn": "yellow", "live": "cyan", "idle": "dim"}
_STATUS_WORDS = {
    "partly-undone": "applied, partly undone",
    "no-longer-found": "applied, no longer found",
    "pass": "passed",
    "succeeded": "passed",
    "succeeded_with_warnings": "passed with warnings",
    "fail": "failed",
    "timeout": "timed out",
    "internal_failed": "internal error",
    "spawn-failed": "could not start",
    "pending": "waiting",
    "ready": "queued",
    "retry_wait": "will retry",
    "workspace_creating": "checking out",
    "capturing_changes": "capturing",
    "workspace_cleanup": "cleaning up",
}


def plain(text: str) -> str:
    """Text that cannot steer a terminal: no escape sequences and no control characters."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def visible(code: str) -> str:
    """As safe as `plain`, for a diff: a reviewer must see what hides or reorders code."""
    return _UNSEEN.sub(_picture, code)


def _picture(match: re.Match[str]) -> str:
    point = ord(match[0])
    return chr(0x2400 + point) if point < 0x20 else f"⟨U+{point:04X}⟩"


def markdown_text(text: str) -> str:
    """On one line, and with nothing in it that Markdown would take for a cell, a link or HTML."""
    return re.sub(r"([\\|`*\[\]<>&])", r"\\\1", " ".join(plain(text).split()))


def duration(milliseconds: float) -> str:
    """Such as `40ms`, `3.2s`, `4m 05s` or `2h 07m`."""
    seconds = round(milliseconds / 1000)
    if round(milliseconds) < 1000:
        return f"{milliseconds:.0f}ms"
    if seconds < 60:
        return f"{milliseconds / 1000:.1f}s"
    if seconds < 3600:
        return f"{seconds // 60}m {seconds % 60:02}s"
    return f"{seconds // 3600}h {seconds % 3600 // 60:02}m"


def instant(stamp: str | None) -> float | None:
    """A stored time in seconds since 1970, or None if it is missing or damaged."""
    try:
        return datetime.fromisoformat(stamp or "").timestamp()
    except ValueError:
        return None


def since(stamp: str) -> float:
    """The milliseconds from a stored time until now. Never negative, whatever the clocks did."""
    now = time.time()
    return max(now - (instant(stamp) or now), 0) * 1000


def moment(stamp: str | None) -> str:
    """Such as `2026-01-31 09:00:00 UTC`."""
    if (at := instant(stamp)) is None:
        return "an unknown time"
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def ago(stamp: str | None) -> str:
    """Such as `5m ago`."""
    if (at := instant(stamp)) is None:
        return ""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if (count := (time.time() - at) // length) >= 1:
            return f"{count:.0f}{unit} ago"
    return "just now"


def size(count: int) -> str:
    """A number of bytes, such as `12 B` or `2.7 MB`."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    """Such as `1 task` or `2 tasks`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(text: str, width: int) -> str:
    """On one line, and no longer than `width`."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def short_command(line: str, width: int) -> str:
    """Shortened, first by the settings of an `env` that would hide the program itself."""
    if len(line) > width:
        line = re.sub(r"^env( -u \w+| \w+=[^\s'\"]*)+ ", "env … ", line)
    return shortened(line, width)


def elided(name: str, width: int) -> str:
    """No longer than `width`, and mostly its end, which tells names with one prefix apart."""
    start = width // 3
    return name if len(name) <= width else f"{name[:start]}…{name[start + 1 - width :]}"


def without_middle(text: str, limit: int) -> str:
    """The start and the end of `text`, within `limit` characters, saying what was left out."""
    if len(text) <= limit:
        return text
    half = max(limit // 2 - 24, 1)  # The rest is for the notice.
    return f"{text[:half]}\n[{counted(len(text) - 2 * half, 'character')} left out]\n{text[-half:]}"


def listed(names: Sequence[str], most: int = 5, *, unnamed: int = 0) -> str:
    """Such as `a, b and 7 more`. `unnamed` counts those that `names` already lacks."""
    rest = max(len(names) - most, 0) + unnamed
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def short_id(record_id: str) -> str:
    """The end of a batch's or an attempt's id, which every command takes for the whole."""
    return shlex.quote(record_id[-10:])


def command_line(words: Sequence[str]) -> str:
    """For a shell, quoted as a person would: a word with an apostrophe gets double quotes."""
    return " ".join(
        '"' + re.sub(r'(["$`\\])', r"\\\1", word) + '"' if "'" in word else shlex.quote(word)
        for word in words
    )


def unit_name(task_id: str, agent: str | None, trial: int | None, serves: str | None = None) -> str:
    """Such as `lint`, or in a benchmark `lint (codex, trial 2)`."""
    part = f" of {serves}" if serves else ""
    return f"{task_id} ({agent}, trial {trial}{part})" if trial else task_id


def status_words(status: str) -> str:
    """Any stored state, outcome or phase, as a screen or a page says it."""
    return _STATUS_WORDS.get(status) or re.sub(r"[_-]", " ", status)


_TONE_OF_WORDS = {status_words(status): name for status, name in _TONE_OF.items()}


def tone(status: str) -> str | None:
    """`good`, `bad`, `warn`, `live` or `idle`, for a status or its words. None for other text."""
    return _TONE_OF.get(status) or _TONE_OF_WORDS.get(status)


def colour(status: str) -> str:
    """The style of rich that shows a status's tone on a terminal."""
    return _COLOURS.get(tone(status) or "", "")
