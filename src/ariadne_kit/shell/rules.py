"""Finds every command in a line, however it is wrapped, and matches rules such as `rm -rf`."""

import glob
import os
import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePath

from .arguments import Operand, read_arguments
from .syntax import SimpleCommand, Words, WrittenFile, read_script
from .wrappers import program_name, unwrap

_MAX_NESTING = 64
_GUESSED_LENGTH = 16
_MOST_FOLDERS = 16
_OUTSIDE = "$outside"
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/|$)")
_HERE = re.compile(r"^(\$PWD|\$\{PWD\}|\$\(pwd\))(?=/|$)")


def find_forbidden(
    command: str | Sequence[str], rules: Sequence[str], workspace: PurePath | None = None
) -> list[str]:
    """The rules that a shell line or an argument list breaks, in the order given.

    A command breaks a rule if it runs the same program with at least the rule's options, in any
    order or spelling, and starts with the rule's subcommands. A rule of several commands
    (`curl | sh`) is broken by a line that has them all. A rule that ends in `$outside` is broken
    only on a path outside `workspace`, where the line starts: by default, the current folder.
    """
    if not rules:
        return []
    commands = parse_commands(command)

    def is_broken(part: Words) -> bool:
        if len(part) > 1 and part[-1] == _OUTSIDE:
            reaching = _reaching_outside(commands, workspace or Path.cwd())
            return any(_matches(words, part[:-1]) for words in reaching)
        return any(_matches(words, part) for words in commands)

    return [rule for rule in rules if (parts := _read_rule(rule)) and all(map(is_broken, parts))]


def _reaching_outside(commands: Sequence[Words], workspace: PurePath) -> Iterator[Words]:
    """The commands that name a path outside the workspace.

    A `cd` may have been in a subshell or been undone, so a path is outside only if it is so from
    every folder that the line has visited. A `cd` to a place outside is taken at its word.
    """
    folders: list[PurePath | None] = [workspace]

    def leads_outside(word: str) -> bool:
        paths = (_resolve(word, folder) for folder in folders)
        return all(path and _is_outside(path, workspace) for path in paths)

    for words in commands:
        operands = [each.text for each in read_arguments(words, guess_values=False).operands]
        if program_name(words[0]) == "popd" or words[:2] == ("cd", "-"):
            folders.append(workspace)
        elif program_name(words[0]) in ("cd", "pushd"):
            target = operands[0] if operands else "~"
            reached = [_resolve(target, folder) for folder in folders]
            folders = reached if leads_outside(target) else [*folders, *reached][-_MOST_FOLDERS:]
        elif any(map(leads_outside, operands)):
            yield words


@lru_cache(maxsize=1024)
def _read_rule(rule: str) -> tuple[Words, ...]:
    return tuple(part.words for part in read_script(rule) if isinstance(part, SimpleCommand))


def _matches(words: Words, rule: Words) -> bool:
    if program_name(words[0]) != program_name(rule[0]):
        return False
    if words[1 : len(rule)] == rule[1:]:
        return True
    given = read_arguments(words, guess_values=True)
    wanted = read_arguments(rule, guess_values=False)
    if not wanted.options <= given.options:
        return False
    if not given.ordered:
        return _paths(wanted.operands) <= _paths(given.operands)
    remaining = iter(given.operands)
    return all(
        next((o.text for o in remaining if o.text == operand.text or not o.doubtful), None)
        == operand.text
        for operand in wanted.operands
    )


def _paths(operands: tuple[Operand, ...]) -> set[str]:
    return {posixpath.normpath(operand.text) for operand in operands if operand.text}


def parse_commands(command: str | Sequence[str]) -> list[tuple[str, ...]]:
    """The simple commands that a shell line or an argument list would run, without quotes.

    A wrapper is followed by what it wraps: `sudo rm x` gives `sudo rm x`, then `rm x`.
    Expansions stay as they were written. Text that is not valid shell is read as far as can be.
    """
    return [part.words for part in _walk(command) if isinstance(part, SimpleCommand)]


def redirected_files(command: str | Sequence[str]) -> list[str]:
    """The files that `>`, `>>` and their like would write, anywhere in the command."""
    return [part.path for part in _walk(command) if isinstance(part, WrittenFile)]


def _walk(command: str | Sequence[str]) -> Iterator[SimpleCommand | WrittenFile]:
    start = command if isinstance(command, str) else SimpleCommand(tuple(command))
    text = command if isinstance(command, str) else " ".join(command)
    # In `eval $(eval $(…))`, each level doubles what there is to read.
    room = (_MAX_NESTING + 1) * len(text)
    gave_up = False
    pending: list[tuple[SimpleCommand | WrittenFile | str, int]] = [(start, 0)]
    while pending:
        item, depth = pending.pop()
        inner: list[SimpleCommand | WrittenFile | str] = []
        if isinstance(item, WrittenFile):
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
    """The commands that a line too deeply nested to parse might hold.

    Every word is taken as the start of a command, so that deep nesting hides nothing.
    """
    words = re.findall(r"""[^\s'"`\\();&|]+""", text)
    return (tuple(words[start : start + _GUESSED_LENGTH]) for start in range(len(words)))


def _resolve(word: str, folder: PurePath | None) -> PurePath | None:
    """Where `word` leads from `folder`, or None if the text does not tell."""
    word = _HERE.sub(".", _HOME.sub(lambda _: os.path.expanduser("~"), word))
    if re.search(r"[$`]", word) or (folder is None and not os.path.isabs(word)):
        return None
    return PurePath(os.path.normpath(os.path.join(folder or "", word)))


def _is_outside(path: PurePath, workspace: PurePath) -> bool:
    """Whether `path` lies outside the workspace.

    Scratch files in the temporary folder do not count as outside, but that folder as a whole does.
    """
    spellings = (workspace, PurePath(os.path.realpath(workspace)))
    if any(map(path.is_relative_to, spellings)):
        return False
    if glob.has_magic(path.name[:1]):
        path = path.parent  # `*` is the whole of its folder.
    temporary = map(PurePath, ("/tmp", "/var/tmp", tempfile.gettempdir()))
    is_scratch = any(folder in path.parents for folder in temporary)
    return workspace.is_relative_to(path) or not is_scratch
