"""What a command line would run, and which rules that breaks."""

from ._rules import find_forbidden

__all__ = ["find_forbidden"]
