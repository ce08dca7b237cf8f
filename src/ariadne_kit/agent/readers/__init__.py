"""Readers that turn the JSON streams of Codex and Claude Code into the twelve agent events.

They do no input or output, and hide no secrets: redact the events, not the stream.
"""

from ._claude import ClaudeReader
from ._codex import CodexReader
from ._notices import failure_in_output
from ._reader import Reader

__all__ = ["ClaudeReader", "CodexReader", "Reader", "failure_in_output"]
