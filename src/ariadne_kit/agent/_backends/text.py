"""Tool calls that a local model writes as text, because its chat template knows no tools."""

import json
import re
from collections.abc import Collection

from .._history import ToolUse
from .exchange import OnText, read_call

_CALL_OPENINGS = ('{"', '[{"', "```{", "```[{", "```json", "```xml<", "```<tool", "<tool")
_WRAPPING = re.compile(r"(?:\s|```(?:json|xml)?|</?tool_call>|</?tools>)*")


class CallHolder:
    """Holds back streamed text for as long as it may turn out to be a tool call."""

    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._held: list[str] | None = []
        self._opening = ""

    def feed(self, piece: str) -> None:
        if self._held is None:
            self._on_text(piece)
            return
        self._held.append(piece)
        start = self._opening = (self._opening + "".join(piece.split()))[:16]
        if not any(start.startswith(o) or o.startswith(start) for o in _CALL_OPENINGS):
            self.release()

    def release(self) -> None:
        held, self._held = self._held, None
        if held:
            self._on_text("".join(held))


def calls_in_text(text: str, offered: Collection[str]) -> list[ToolUse]:
    """The calls that `text` consists of. JSON quoted within prose is not a call."""
    values: list[object] = []
    position = _skip_wrapping(text, 0)
    while position < len(text):
        try:
            value, position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
        position = _skip_wrapping(text, position)
    calls = [call for value in values if (call := _as_call(value, offered))]
    return calls if len(calls) == len(values) else []


def _skip_wrapping(text: str, position: int) -> int:
    match = _WRAPPING.match(text, position)
    return match.end() if match else position


def _as_call(value: object, offered: Collection[str]) -> ToolUse | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(name := value.get("name"), str):
        return None
    # With a description, it is a tool's definition being echoed.
    if name not in offered or not value.keys() <= {"name", "arguments", "parameters", "id", "type"}:
        return None
    arguments = json.dumps(value.get("arguments", value.get("parameters")))
    return read_call("", name, arguments, cut_off=False)
