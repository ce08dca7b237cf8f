"""Matches commands against rules such as `rm -rf`."""

from collections.abc import Sequence


def find_forbidden(command: str | Sequence[str], rules: Sequence[str]) -> list[str]:
    """The rules that a shell line or an argument list breaks."""
    words = command.split() if isinstance(command, str) else list(command)
    return [rule for rule in rules if words[: len(rule.split())] == rule.split()]
