"""What local models put in their text that is not an answer: reasoning, and tool calls."""

import json
import re
from collections.abc import Collection

from .._history import ToolUse
from .exchange import OnText, read_call

_OPEN, _CLOSE = "<think>", "</think>"
_CALL_OPENINGS = ('{"', '[{"', "```{", "```[{", "```json", "```xml<", "```<tool", "<tool")
_WRAPPING = re.compile(r"(?:\s|```(?:json|xml)?|</?tool_call>|</?tools>)*")


class ThinkSplitter:
    """Keeps a leading `<think>` block out of streamed text, wherever the chunks are cut."""

    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._held = ""
        self._reasoning: str | None = None
        self._answer: list[str] = []

    def feed(self, piece: str) -> None:
        if self._answer:
            self._pass_on(piece)
            return
        self._held += piece
        start = self._held.lstrip()
        if self._reasoning is None and start.startswith(_OPEN):
            if _CLOSE not in self._held[-len(piece) - len(_CLOSE) :]:
                return
            self._reasoning, _, self._held = start.removeprefix(_OPEN).partition(_CLOSE)
        if self._reasoning is not None:
            self._pass_on(self._held.lstrip())
        elif not _OPEN.startswith(start):
            self._pass_on(self._held)

    def finish(self) -> tuple[str, str]:
        """The reasoning and the answer."""
        start = self._held.strip()
        if start.startswith(_OPEN):
            return start.removeprefix(_OPEN), ""
        self._pass_on(start)
        answer = "".join(self._answer)
        if self._reasoning is None and _OPEN not in answer:
            # Some templates write the opening tag themselves, so only the closing one arrives.
            reasoning, closed, rest = answer.partition(f"\n{_CLOSE}\n")
            if closed:
                return reasoning, rest.lstrip()
        return self._reasoning or "", answer

    def _pass_on(self, text: str) -> None:
        self._held = ""
        if text:
            self._answer.append(text)
            self._on_text(text)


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
