"""Lists every command in a line, however it is nested or wrapped."""

import re
from collections.abc import Iterator, Sequence

from ._syntax import Output, SimpleCommand, Words, read_script
from ._wrappers import unwrap

_MAX_NESTING = 64
_GUESSED_LENGTH = 16


def parse_commands(command: str | Sequence[str]) -> list[tuple[str, ...]]:
    """The simple commands that a shell line or an argument list would run, without quotes.

    A wrapper is followed by what it wraps: `sudo rm x` gives `sudo rm x`, then `rm x`.
    Expansions stay as they were written. Text that is not valid shell is read as far as can be.
    """
    return [part.words for part in _walk(command) if isinstance(part, SimpleCommand)]


def redirected_files(command: str | Sequence[str]) -> list[str]:
    """The files that `>`, `>>` and their like would write, anywhere in the command."""
    return [part.path for part in _walk(command) if isinstance(part, Output)]


def _walk(command: str | Sequence[str]) -> Iterator[SimpleCommand | Output]:
    start = command if isinstance(command, str) else SimpleCommand(tuple(command))
    text = command if isinstance(command, str) else " ".join(command)
    # In `eval $(eval $(…))`, each level doubles what there is to read.
    room = (_MAX_NESTING + 1) * len(text)
    gave_up = False
    pending: list[tuple[SimpleCommand | Output | str, int]] = [(start, 0)]
    while pending:
        item, depth = pending.pop()
        inner: list[SimpleCommand | Output | str] = []
        if isinstance(item, Output):
            yield item
        elif depth > _MAX_NESTING or (isinstance(item, str) and len(item) > room):
            gave_up = True
        elif isinstance(item, str):
            room -= len(item)
            inner += read_script(item)
        elif item.words:
            yield item
            inner += unwrap(item)
        for part in reversed(inner):
            is_its_own = isinstance(item, str) and not isinstance(part, str)
            pending.append((part, depth if is_its_own else depth + 1))
    if gave_up:
        yield from map(SimpleCommand, _guesses(text))


def _guesses(text: str) -> Iterator[Words]:
    """Any word may start a command, so that deep nesting hides nothing."""
    words = re.findall(r"""[^\s'"`\\();&|]+""", text)
    return (tuple(words[start : start + _GUESSED_LENGTH]) for start in range(len(words)))
