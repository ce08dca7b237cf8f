"""Lists every command in a line, however it is nested or wrapped."""

import re
from collections.abc import Iterator, Sequence

from ._syntax import Command, Output, Words, read_script
from ._wrappers import unwrap

_MAX_NESTING = 64
_GUESSED_LENGTH = 16


def parse_commands(command: str | Sequence[str]) -> list[tuple[str, ...]]:
    """The simple commands that a shell line or an argument list would run, without quotes.

    A wrapper is followed by what it wraps: `sudo rm x` gives `sudo rm x`, then `rm x`.
    Expansions stay as they were written. Text that is not valid shell is read as far as can be.
    """
    return [part.words for part in _walk(command) if isinstance(part, Command)]


def redirected_files(command: str | Sequence[str]) -> list[str]:
    """The files that `>`, `>>` and their like would write, anywhere in the command."""
    return [part.path for part in _walk(command) if isinstance(part, Output)]


def _walk(command: str | Sequence[str]) -> Iterator[Command | Output]:
    start = command if isinstance(command, str) else Command(tuple(command))
    pending: list[tuple[Command | Output | str, int]] = [(start, 0)]
    while pending:
        item, depth = pending.pop()
        inner: list[Command | Output | str] = []
        if isinstance(item, Output):
            yield item
        elif depth > _MAX_NESTING:
            yield from map(
                Command, _guesses(item if isinstance(item, str) else " ".join(item.words))
            )
        elif isinstance(item, str):
            inner += read_script(item)
        elif item.words:
            yield item
            inner += unwrap(item)
        pending += [(part, depth + 1) for part in reversed(inner)]


def _guesses(text: str) -> Iterator[Words]:
    """Any word may start a command, so that deep nesting hides nothing."""
    words = re.findall(r"""[^\s'"`\\();&|]+""", text)
    return (tuple(words[start : start + _GUESSED_LENGTH]) for start in range(len(words)))
