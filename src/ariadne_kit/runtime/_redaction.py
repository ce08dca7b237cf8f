"""Hides secrets in text, also when they arrive in pieces."""

import heapq
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, final

MASK = b"[REDACTED]"
MIN_SECRET_LENGTH = 8
# This much of an unfinished line is held back, which is more than the length of any secret.
HOLD_BYTES = 16 * 1024

_SECRET_VARIABLE = re.compile(r"TOKEN|SECRET|PASS|API_?KEY|PRIVATE_KEY|CREDENTIAL|AUTH", re.I)
_SECRET_FLAG = re.compile(r"--?[\w-]*(token|secret|password|passwd|api[-_]?key|credential)", re.I)
_KEY_BEGINS = b"-----begin "

# Each pattern runs on lower-cased text, and only if its key, with which it starts, occurs there.
# Group 1 is the secret.
_KEY_WORDS = b"token secret password passwd passphrase api_key api-key apikey private_key"
_ASSIGNED = (
    rb"(?:_\w{1,32})?\\?[\"']?[ \t]{0,8}[=:][ \t]{0,8}\\?[\"']?(?:bearer |basic )?"
    rb"([^\s\"'\\,;&<>(){}\[\]]{8,}+)(?![(\[])"
)
_PATTERNS = {
    **{
        word: re.escape(word) + _ASSIGNED
        for word in [*_KEY_WORDS.split(), b"credential", b"credentials", b"authorization"]
    },
    b"sk-": rb"(sk-(?<![a-z0-9_-]sk-)[\w-]{16,})",
    b"gh": rb"(gh[pousr]_\w{16,})",
    b"github_pat_": rb"(github_pat_\w{16,})",
    b"ariadne_": rb"(ariadne_[0-9a-f]{64})",
    b"xox": rb"(xox[a-z]-[\w-]{8,})",
    b"://": rb"://[^\s:/@]{1,128}:([^\s:/@]{8,512})@",
    _KEY_BEGINS: (
        rb"(-----begin [a-z ]{0,32}private key-----"
        rb"(?:(?s:.{0,16000}?)-----end [a-z ]{0,32}private key-----|[a-z0-9+/=\s\\]*))"
    ),
}
_OPEN_KEY = re.compile(rb"-----begin [a-z ]{0,32}private key-----(?![\s\S]*-----end .*\n)")
# `token = self.next_token` is source code, and hiding it would only spoil a diff.
_CODE = re.compile(rb"\w+ = [a-z_.]+")


class Trim(NamedTuple):
    """How much `fit_fields` keeps of each text, and of each list or mapping."""

    text: Callable[[str], str] = str
    items: int | None = None
    depth: float = math.inf


def fit_fields(
    fields: Mapping[str, Any], redactor: "Redactor | None", trim: Trim
) -> dict[str, Any]:
    """An event's fields with their secrets hidden, and only then trimmed, so no secret is split."""
    hide = redactor.redact_text if redactor else _encodable

    def fit(value: Any, depth: int, name: str = "") -> Any:
        if isinstance(value, str):
            # Some values are secret only by their name, as in {"password": "…"}.
            if name and (pair := hide(f"{name}: {value}")).startswith(f"{name}: "):
                return trim.text(pair.removeprefix(f"{name}: "))
            return trim.text(hide(value))
        if not isinstance(value, dict | list | tuple):
            return value
        if depth > trim.depth:
            return "…"
        if isinstance(value, dict):
            entries = islice(value.items(), trim.items)
            return {fit(key, depth): fit(item, depth + 1, key) for key, item in entries}
        items = [fit(item, depth + 1) for item in value[: trim.items]]
        return items if isinstance(value, list) else tuple(items)

    return {name: fit(value, 0) for name, value in fields.items()}


@lru_cache(1024)  # Each attempt asks about every variable of the environment.
def names_a_secret(name: str) -> bool:
    return bool(_SECRET_VARIABLE.search(name)) and not name.startswith("GIT_AUTHOR_")


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


@final
class Redactor:
    """Hides the secret-looking variables of `environ`, the given `values`, and known formats."""

    def __init__(self, environ: Mapping[str, str], values: Iterable[str] = ()) -> None:
        secrets = [value for name, value in environ.items() if names_a_secret(name)]
        # Line by line, because a stream is cut at line ends.
        lines = {line.strip() for value in [*secrets, *values] for line in value.splitlines()}
        escaped = {json.dumps(line, ensure_ascii=False)[1:-1] for line in lines}
        self._values = frozenset(
            line.encode(errors="surrogateescape")
            for line in lines | escaped
            if len(line) >= MIN_SECRET_LENGTH
        )

    def __eq__(self, other: object) -> bool:
        """Two are equal if they hide the same, so that what one has masked can be cached."""
        return isinstance(other, Redactor) and self._values == other._values

    def __hash__(self) -> int:
        return hash(self._values)

    def redact(self, data: bytes) -> bytes:
        safe, done = bytearray(), 0
        for start, end in self._spans(data):
            safe += data[done:start] + MASK
            done = end
        return bytes(safe + data[done:]) if safe else data

    def suspects(self, data: bytes) -> bool:
        """Whether `data` may hold a secret.

        It is false only if there is none in `data`, or in any string of it if it is JSON.
        """
        return any(_among(_PATTERNS, data.lower())) or any(_among(self._values, data))

    def redact_text(self, text: str) -> str:
        return self.redact(text.encode(errors="backslashreplace")).decode(errors="replace")

    def redact_arguments(self, argv: Sequence[str]) -> list[str]:
        """Hide the secrets in a command's arguments, and the value of a flag such as `--token`."""
        hidden = []
        for previous, argument in zip(["", *argv], argv, strict=False):
            flag, equals, _ = argument.partition("=")
            if _SECRET_FLAG.fullmatch(previous) and not argument.startswith("-"):
                hidden.append(MASK.decode())
            elif equals and _SECRET_FLAG.fullmatch(flag):
                hidden.append(f"{flag}={MASK.decode()}")
            else:
                hidden.append(self.redact_text(argument))
        return hidden

    def safe_cut(self, data: bytes) -> int:
        """How much of an unfinished stream can be redacted now without splitting a secret."""
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - cut > 2 * HOLD_BYTES:
            cut = len(data) - HOLD_BYTES
            near = max(0, cut - HOLD_BYTES)
            # The whole match counts here: a value is only recognised next to its key.
            for start, end in self._spans(data[near:], with_keys=True):
                if 0 < start < cut - near < end:
                    return near + start
        recent = data[-HOLD_BYTES:].lower()
        if _KEY_BEGINS in recent and (key := _OPEN_KEY.search(recent)):
            return min(cut, len(data) - len(recent) + key.start())
        return cut

    def _spans(self, data: bytes, *, with_keys: bool = False) -> Iterator[tuple[int, int]]:
        """Yield where each secret starts and ends, in order, merging those that touch.

        They are not collected in a list, because there may be very many.
        """
        if len(data) < MIN_SECRET_LENGTH:
            return
        lowered, group = data.lower(), 0 if with_keys else 1
        sources = [_occurrences(value, data) for value in _among(self._values, data)]
        sources += (_matches(_PATTERNS[key], lowered, group) for key in _among(_PATTERNS, lowered))
        if not (sources and (first := next(spans := heapq.merge(*sources), None))):
            return
        start, end = first
        for next_start, next_end in spans:
            if next_start > end:
                yield start, end
                start = next_start
            end = max(end, next_end)
        yield start, end


def _among(pieces: Iterable[bytes], data: bytes) -> Iterator[bytes]:
    return filter(data.__contains__, pieces)


def _occurrences(value: bytes, data: bytes) -> Iterator[tuple[int, int]]:
    start = data.find(value)
    while start >= 0:
        yield start, start + len(value)
        start = data.find(value, start + len(value))


def _matches(pattern: bytes, data: bytes, group: int) -> Iterator[tuple[int, int]]:
    matches = re.finditer(pattern, data)
    return (match.span(group) for match in matches if not _CODE.fullmatch(match[0]))
