"""The Anthropic Messages protocol, with prompt caching and signed thinking."""

import re
from typing import Any, ClassVar

import anthropic
import msgspec
from msgspec import Struct

from .._history import (
    Block,
    Message,
    Reasoning,
    RedactedThinking,
    Text,
    Thinking,
    ToolMessage,
    ToolUse,
    UserMessage,
)
from .._quirks import Stop, stop_of
from .base import CACHE_MARK, DONE, Backend, StreamReader, describe_tool
from .exchange import ModelRequest, OnText, Reply, read_call, whole

_DEFAULT_OUTPUT_TOKENS = 32_000


class AnthropicBackend(Backend):
    library: ClassVar[Any] = anthropic

    def key_headers(self, key: str) -> dict[str, str]:
        # Some compatible servers read only the first of these, and some only the second.
        return {"x-api-key": key, "authorization": f"Bearer {key}"}

    def begin(
        self, request: ModelRequest, on_text: OnText
    ) -> tuple[str, dict[str, Any], StreamReader]:
        body = self._encode(request) | dict(self.settings.extra_body)
        return "/v1/messages", body, _MessagesReader(on_text)

    def _encode(self, request: ModelRequest) -> dict[str, Any]:
        settings = self.settings
        budget = settings.thinking if isinstance(settings.thinking, int) else 0
        usual = min(_DEFAULT_OUTPUT_TOKENS, settings.context_window // 5)
        body: dict[str, Any] = {
            "model": settings.model,
            "max_tokens": settings.max_output_tokens or usual + budget,
            "messages": self._turns(request),
            "stream": True,
        }
        if request.system:
            body["system"] = [{"type": "text", "text": request.system}]
        if request.is_worth_caching:
            _mark_for_caching(body)
        if request.tools:
            body["tools"] = [describe_tool(tool, "input_schema") for tool in request.tools]
        if budget:
            body["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif settings.thinking:
            # Unasked, the newer models send a signature and none of the thinking.
            body["thinking"] = {"type": settings.thinking, "display": "summarized"}
        return body

    def _turns(self, request: ModelRequest) -> list[dict[str, Any]]:
        turns: list[dict[str, Any]] = []
        for message in request.messages:
            role, content = self._content(message)
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += content
            elif content:
                turns.append({"role": role, "content": content})
        return turns

    def _content(self, message: Message) -> tuple[str, list[dict[str, Any]]]:
        if isinstance(message, UserMessage):
            return "user", [{"type": "text", "text": message.text}]
        if isinstance(message, ToolMessage):
            result = {"tool_use_id": _wire_id(message.call_id), "content": message.text}
            return "user", [{"type": "tool_result", **result, "is_error": message.is_error}]
        content = []
        for block in message.blocks:
            if isinstance(block, ToolUse):
                call = {"id": _wire_id(block.id), "name": block.name, "input": block.args}
                content.append({"type": "tool_use", **call})
            elif isinstance(block, Text):
                if block.text.strip():
                    content.append({"type": "text", "text": block.text})
            # Another model's signature is refused.
            elif message.model == self.settings.model and not isinstance(block, Reasoning):
                content.append(msgspec.to_builtins(block))
        return "assistant", content


def _mark_for_caching(body: dict[str, Any]) -> None:
    """Mark the system prompt and the last two user turns as points to cache up to.

    The last mark writes the cache. The one before it finds what the previous request wrote, even
    if more blocks have been added since than the server would search back through.
    """
    asked = [turn["content"] for turn in body["messages"] if turn["role"] == "user"]
    for blocks in filter(None, [body.get("system"), *asked[-2:]]):
        blocks[-1] |= CACHE_MARK


def _wire_id(call_id: str) -> str:
    """A call's id in the characters that Anthropic allows. Another server may have chosen it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


class _StopDetails(Struct):
    explanation: str | None = None


class _Piece(Struct):
    """The start of a block, or more of it."""

    type: str = ""
    id: str | None = None
    name: str | None = None
    input: Any = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    content_block: _Piece | None = None
    delta: _Piece | None = None


class _MessagesReader:
    def __init__(self, on_text: OnText) -> None:
        self.stop: Stop | None = None
        self._on_text = on_text
        self._blocks: dict[int, list[_Piece]] = {}
        self._stop_reason: str | None = None
        self._explanation = ""

    def feed(self, data: object, /) -> bool:
        if data is DONE:  # Not Anthropic's own, but gateways add it.
            return True
        event = msgspec.convert(data, _Event, strict=False)
        piece = event.content_block or event.delta
        if piece and event.type.startswith("content_block"):
            self._blocks.setdefault(event.index, []).append(piece)
            if piece.text:
                self._on_text(piece.text)
        elif piece and piece.stop_reason:
            self._stop_reason = piece.stop_reason
            details = piece.stop_details or _StopDetails()
            self._explanation = details.explanation or f"Its stop reason is {piece.stop_reason}."
        elif event.type == "message_stop" and self._stop_reason:
            self.stop = stop_of(self._stop_reason)
        return self.stop is not None

    def finish(self) -> Reply:
        assert self.stop
        groups = list(self._blocks.values())
        blocks = [
            _block(pieces, cut_off=self.stop != "finished" and pieces is groups[-1])
            for pieces in groups
        ]
        return Reply(
            blocks=tuple(block for block in blocks if block),
            reasoning="\n".join(filter(None, (_joined(pieces, "thinking") for pieces in groups))),
            stop=self.stop,
            reason=self._stop_reason or "",
            explanation=whole(self._explanation),
        )


def _block(pieces: list[_Piece], *, cut_off: bool) -> Block | None:
    start = pieces[0]
    if start.type == "tool_use":
        at_once = msgspec.json.encode(start.input).decode() if start.input else ""
        arguments = _joined(pieces, "partial_json") or at_once
        return read_call(start.id or "", start.name or "", arguments, cut_off=cut_off)
    if start.type == "redacted_thinking":
        return RedactedThinking(start.data or "")
    if start.type == "thinking":
        # Cut off before its signature, it would make every later request fail.
        signature = _joined(pieces[1:], "signature") or start.signature
        return Thinking(_joined(pieces, "thinking"), signature) if signature else None
    return Text(text) if (text := _joined(pieces, "text")) else None


def _joined(pieces: list[_Piece], field: str) -> str:
    return whole("".join(getattr(piece, field) or "" for piece in pieces))


BACKEND = AnthropicBackend
