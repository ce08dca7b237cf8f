"""Matches commands against rules such as `rm -rf`."""

import posixpath
from collections.abc import Sequence
from functools import lru_cache

from ._arguments import Operand, read_arguments
from ._commands import parse_commands
from ._syntax import SimpleCommand, Words, read_script
from ._wrappers import program_name


def find_forbidden(command: str | Sequence[str], rules: Sequence[str]) -> list[str]:
    """The rules that a shell line or an argument list breaks, in the order given.

    A command breaks a rule if it runs the same program with at least the rule's options, in any
    order or spelling, and starts with the rule's subcommands. A rule of several commands
    (`curl | sh`) is broken by a line that has them all.
    """
    if not rules:
        return []
    commands = parse_commands(command)
    return [
        rule
        for rule in rules
        if (parts := _read_rule(rule))
        and all(any(_matches(words, part) for words in commands) for part in parts)
    ]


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
