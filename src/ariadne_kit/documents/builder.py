"""Builds plain data from the parser's events.

PyYAML's own composer recurses in C, so deep nesting crashes it, and it has no limit on aliases.
Working from events also gives each value's line.
"""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from yaml import events

from ariadne_kit.errors import AriadneError

from .origin import MAX_BYTES, Key, Mark, Marks, Origin

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_ALIASED_VALUES = 100_000
SKIM_AFTER = 100
"""The entries of one list or mapping after which the rest may be read without their lines."""

QUOTE_IT = "If it is meant as text, put it in quotes."

Scalar = str | int | float | bool | None

MAX_NUMBER_LENGTH = 1_000

# The YAML 1.2 core schema. PyYAML's own rules are 1.1, where `no` is false and `1e-3` is text.
_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{
        sign + word: -math.inf if sign == "-" else math.inf
        for sign in ("", "+", "-")
        for word in (".inf", ".Inf", ".INF")
    },
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)"
    r"|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_CORE = "tag:yaml.org,2002:"
_TAG_TYPES = {"int": int, "float": float, "bool": bool, "null": type(None)}
COLLECTION_TAGS = (None, "!", f"{_CORE}map", f"{_CORE}seq")


def too_deep(origin: Origin, line: int) -> AriadneError:
    return origin.invalid(
        "The file is nested too deeply.",
        line=line,
        expected=f"at most {MAX_DEPTH} levels",
        correction="Flatten the structure.",
    )


class _Anchored(NamedTuple):
    value: object
    text: str | None
    values: int
    characters: int
    height: int


class _Open:
    """A list or mapping whose end has not been read yet."""

    __slots__ = ("anchor", "before", "height", "items", "key", "line", "marks", "merged")

    def __init__(self, items: Any, line: int, anchor: str | None, before: tuple[int, int]) -> None:
        self.items = items
        self.line = line
        self.anchor = anchor
        self.before = before
        self.marks: dict[Key, Mark] = {}
        self.key: tuple[str, int] | None = None
        self.merged: list[dict[str, object]] = []
        self.height = 1


class _NotPlain(Exception):
    """Skimming cannot vouch for this file."""


class Builder:
    def __init__(self, origin: Origin, restore: Callable[[str], str] | None, *, skim: bool) -> None:
        self.has_skimmed = False
        """Whether some marks are missing. An error may then be of any kind, and means nothing."""
        self._may_skim = skim and restore is None
        self.marks: Marks = {}
        self._origin = origin
        self._restore = restore
        self._stack = [_Open([], 1, None, (0, 0))]
        self._anchors: dict[str, _Anchored] = {}
        self._values = 0
        self._characters = 0
        self._aliased_values = 0

    def build(self, next_event: Callable[[], Any]) -> tuple[object, Mark]:
        """The one document in the stream, or None if it holds none."""
        while (event := next_event()) is not None:
            kind = type(event)
            if kind is events.ScalarEvent:
                self._scalar(event)
            elif kind is events.MappingStartEvent:
                self._open({}, event)
            elif kind is events.SequenceStartEvent:
                self._open([], event)
            elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
                self._close()
                is_long = len(self._stack[-1].items) >= SKIM_AFTER and len(self._stack) > 1
                if is_long and self._may_skim and not self._anchors:
                    self._skim(next_event)
            elif kind is events.AliasEvent:
                self._alias(event)
        stream = self._stack[0]
        found = [(item, stream.marks[n]) for n, item in enumerate(stream.items) if item is not None]
        if len(found) > 1:
            raise self._origin.invalid(
                "The file holds more than one YAML document.",
                line=found[1][1][0],
                correction="Remove the `---` between them, or give each a file of its own.",
            )
        return found[0] if found else (None, (1, None))

    def _skim(self, next_event: Callable[[], Any]) -> None:
        """Finishes a long list or mapping of plain data in half the time, by noting no lines."""
        self.has_skimmed = True
        whole, room = self._stack[-1].items, MAX_DEPTH + 1 - len(self._stack)
        # The entries so far, a mapping's as key, value, key; and those of the levels around them.
        entries: list[Any] = []
        outer: list[list[Any]] = []
        resolve = cache(resolve_plain)
        # A value takes one event or two.
        for _ in range(2 * MAX_VALUES):
            kind = type(event := next_event())
            if kind is events.ScalarEvent:
                text = event.value
                if event.tag or event.anchor or "\0" in text:
                    break
                entries.append(text if event.style else resolve(text))
            elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
                if event.tag or event.anchor or len(outer) == room:
                    break
                outer.append(entries)
                entries = []
            elif kind is events.AliasEvent:
                break
            else:
                self._values += len(entries)
                items: Any = whole if not outer else {} if kind is events.MappingEndEvent else []
                if kind is events.SequenceEndEvent:
                    items += entries
                else:
                    for key in (pairs := iter(entries)):
                        if type(key) is not str or key == "<<" or key in items:
                            raise _NotPlain
                        items[key] = next(pairs)
                if not outer:
                    return self._close()
                entries = outer.pop()
                entries.append(items)
        raise _NotPlain

    def _scalar(self, event: Any) -> None:
        text = event.value if self._restore is None else self._restore(event.value)
        line = event.start_mark.line + 1
        try:
            if event.tag is not None:
                value = resolve_tagged(text, event.tag)
            else:
                value = text if event.style else resolve_plain(text)
        except ValueError as error:
            raise self._origin.invalid(str(error), line=line, correction=QUOTE_IT) from None
        if "\0" in text:
            raise self._origin.invalid(
                "A value holds a null character, which no command, path or variable can carry.",
                line=line,
                correction="Use single quotes if the backslash is meant literally.",
            )
        self._characters += len(text)
        if event.anchor is not None:
            self._anchors[event.anchor] = _Anchored(value, text, 1, len(text), 0)
        self._add(value, line, text)

    def _open(self, items: object, event: Any) -> None:
        line = event.start_mark.line + 1
        if event.tag not in COLLECTION_TAGS:
            raise self._origin.invalid(unsupported_tag(event.tag), line=line, correction=QUOTE_IT)
        self._check_depth(1, line)
        self._anchors.pop(event.anchor, None)
        self._stack.append(_Open(items, line, event.anchor, (self._values, self._characters)))

    def _close(self) -> None:
        done = self._stack.pop()
        for mapping in done.merged:
            for key, value in mapping.items():
                if key not in done.items:
                    done.items[key] = value
                    done.marks[key] = self.marks[id(mapping)][1][key]
        self.marks[id(done.items)] = (done.items, done.marks)
        if done.anchor is not None:
            values, characters = self._values - done.before[0], self._characters - done.before[1]
            anchored = _Anchored(done.items, None, values + 1, characters, done.height)
            self._anchors[done.anchor] = anchored
        self._add(done.items, done.line, None, done.height)

    def _alias(self, event: Any) -> None:
        if self.has_skimmed:
            raise _NotPlain
        line = event.start_mark.line + 1
        target = self._anchors.get(event.anchor)
        if target is None:
            raise self._origin.invalid(
                f"The alias *{event.anchor} does not follow a complete value anchored as "
                f"&{event.anchor}.",
                line=line,
                correction=QUOTE_IT,
            )
        self._aliased_values += target.values
        self._values += target.values - 1
        self._characters += target.characters
        if self._aliased_values > MAX_ALIASED_VALUES or self._characters > MAX_BYTES:
            raise self._origin.invalid(
                "The file's aliases expand to too much data.",
                line=line,
                expected=f"at most {MAX_ALIASED_VALUES:,} values through aliases, "
                f"and {MAX_BYTES // 2**20} MiB of text in all",
                correction="Use fewer aliases, or aliases of smaller values.",
            )
        self._check_depth(target.height, line)
        self._add(target.value, line, target.text, target.height)

    def _check_depth(self, height: int, line: int) -> None:
        if len(self._stack) - 1 + height > MAX_DEPTH:
            raise too_deep(self._origin, line)

    def _add(self, value: object, line: int, text: str | None, height: int = 0) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._origin.invalid(
                "The file holds too many values.",
                line=line,
                expected=f"at most {MAX_VALUES:,} keys and values",
                correction="Split the file.",
            )
        parent = self._stack[-1]
        if height >= parent.height:
            parent.height = height + 1
        if type(parent.items) is list:
            parent.marks[len(parent.items)] = (line, text)
            parent.items.append(value)
        elif parent.key is None:
            parent.key = (self._new_key(parent, text, line), line)
        else:
            key, line = parent.key
            parent.key = None
            parent.marks[key] = (line, text)
            if key == "<<":
                parent.merged = self._merge_sources(value, line)
            else:
                parent.items[key] = value

    def _new_key(self, parent: _Open, text: str | None, line: int) -> str:
        if text is None:
            raise self._origin.invalid(
                "A key is a list or a mapping.", line=line, expected="text", correction=QUOTE_IT
            )
        if text in parent.marks:
            raise self._origin.invalid(
                f"Duplicate key {text[:60]!r}: it is also on line {parent.marks[text][0]}.",
                line=line,
                correction="Keep one of the two.",
            )
        return text

    def _merge_sources(self, value: Any, line: int) -> list[dict[str, object]]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._origin.invalid(
                "The merge key `<<` takes a mapping or a list of mappings.",
                line=line,
                correction="Write `<<: *name`, where `&name` marks a mapping.",
            )
        return sources


def resolve_plain(text: str) -> Scalar:
    """The value of an unquoted scalar. Raises ValueError."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or not (match := _NUMBER.fullmatch(text)):
        return text
    if len(text) > MAX_NUMBER_LENGTH:
        raise ValueError(f"A number has more than {MAX_NUMBER_LENGTH:,} characters.")
    if match.lastgroup is None:
        return float(text)
    return int(text, 10 if match.lastgroup == "decimal" else 0)


def resolve_tagged(text: str, tag: str) -> Scalar:
    """The value of a scalar such as `!!str 5`. Raises ValueError."""
    name = tag.removeprefix(_CORE)
    if name == "str":
        return text
    if name not in _TAG_TYPES:
        raise ValueError(unsupported_tag(tag))
    value = resolve_plain(text)
    if name == "float" and type(value) is int:
        return float(str(value))
    if type(value) is not _TAG_TYPES[name]:
        raise ValueError(f"The value is not a valid !!{name}.")
    return value


def unsupported_tag(tag: str) -> str:
    return f"YAML reads {tag.replace(_CORE, '!!')!r} as a tag, and that tag is not supported."
