"""OpenAI's Responses API. Nothing is stored at the provider: each request has the whole history."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, structs

from .._history import (
    AssistantMessage,
    Block,
    Message,
    Reasoning,
    Text,
    ToolMessage,
    ToolUse,
    UserMessage,
)
from .._quirks import Stop, stop_of
from .base import DONE, describe_tool
from .exchange import ModelRequest, ModelSettings, OnText, Reply, read_call, whole

# Where this API wants the keys of an `extra_body` that was written for Chat Completions.
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_RENAMED = dict.fromkeys(("max_tokens", "max_completion_tokens"), "max_output_tokens")


def encode(settings: ModelSettings, request: ModelRequest) -> dict[str, Any]:
    items = [item for message in request.messages for item in _items(message, settings.model)]
    body: dict[str, Any] = {"model": settings.model, "input": items, "stream": True, "store": False}
    if "no_encrypted_reasoning" not in settings.quirks:
        body["include"] = ["reasoning.encrypted_content"]
    if request.system:
        body["instructions"] = request.system
    if settings.max_output_tokens:
        body["max_output_tokens"] = settings.max_output_tokens
    if request.tools:
        # Strict is the default here, and would make every optional argument a required one.
        kind = {"type": "function", "strict": False}
        body["tools"] = [kind | describe_tool(tool, "parameters") for tool in request.tools]
    body |= {_RENAMED.get(key, key): value for key, value in settings.extra_body.items()}
    for old, (group, key) in _MOVED.items():
        if old in body:
            body[group] = {**(body.get(group) or {}), key: body.pop(old)}
    return body


def _items(message: Message, model: str) -> Iterator[dict[str, Any]]:
    if isinstance(message, UserMessage):
        yield {"type": "message", "role": "user", "content": message.text}
    elif isinstance(message, ToolMessage):
        yield {
            "type": "function_call_output",
            "call_id": message.call_id,
            "output": message.flagged,
        }
    else:
        yield from _output_items(message, is_own=message.model == model)


def _output_items(message: AssistantMessage, *, is_own: bool) -> Iterator[dict[str, Any]]:
    """An item's id ties it to the reasoning before it, so it is sent only with that reasoning."""
    has_reasoning = is_own and any(isinstance(b, Reasoning) and b.item for b in message.blocks)
    for block in message.blocks:
        if isinstance(block, Reasoning) and block.item and has_reasoning:
            yield block.item
        elif isinstance(block, Text | ToolUse):
            item: dict[str, Any] = {"id": block.item_id} if block.item_id and has_reasoning else {}
            if isinstance(block, ToolUse):
                call = {"call_id": block.id, "name": block.name, "arguments": block.json_args}
                yield {"type": "function_call", **item, **call}
                continue
            message_item = {"type": "message", "role": "assistant", "content": block.text}
            if item:
                content = [{"type": "output_text", "text": block.text, "annotations": []}]
                item |= {"status": "completed", "content": content}
            yield message_item | item | ({"phase": block.phase} if block.phase else {})


class _ContentPart(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str = ""
    id: str | None = None
    status: str | None = None
    phase: str | None = None
    content: list[_ContentPart] | None = None
    summary: list[_ContentPart] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None

    @property
    def text(self) -> str:
        return whole("".join(part.text or "" for part in self.content or ()))


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[dict[str, Any]] | None = None
    incomplete_details: _Incomplete | None = None


class _ResponsesEvent(Struct):
    type: str = ""
    delta: Any = None
    item: dict[str, Any] | None = None
    response: _Response | None = None


class ResponsesReader:
    def __init__(self, on_text: OnText) -> None:
        self.stop: Stop | None = None
        self._reason = ""
        self._on_text = on_text
        self._streamed: list[str] = []
        self._items: list[tuple[_Item, dict[str, Any]]] = []

    def feed(self, data: object, /) -> bool:
        if data is DONE:
            return True
        event = msgspec.convert(data, _ResponsesEvent, strict=False)
        if event.type == "response.output_text.delta" and isinstance(event.delta, str):
            self._streamed.append(event.delta)
            self._on_text(event.delta)
        elif event.type == "response.output_item.done" and event.item:
            self._add(event.item)
        elif event.type in ("response.completed", "response.incomplete"):
            response = event.response or _Response()
            # Items that were cut off, and on some servers all items, come only in this event.
            for item in (response.output or [])[len(self._items) :]:
                self._add(item)
            if self._streamed:
                self._add({"type": "message", "content": [{"text": "".join(self._streamed)}]})
            reason = (response.incomplete_details or _Incomplete()).reason
            self._reason = reason or event.type.removeprefix("response.")
            self.stop = stop_of(self._reason)
        return self.stop is not None

    def _add(self, raw: dict[str, Any]) -> None:
        item = msgspec.convert(raw, _Item, strict=False)
        self._items.append((item, raw))
        if item.type == "message":
            if not self._streamed:
                self._on_text(item.text)
            self._streamed.clear()

    def finish(self) -> Reply:
        assert self.stop
        blocks: list[Block] = []
        thoughts: list[_ContentPart] = []
        refusal = ""
        for item, raw in self._items:
            if item.type == "reasoning":
                thoughts += item.summary or item.content or ()
                # Without either, it is only a reference to something that was not stored.
                if item.encrypted_content or item.content:
                    kept = {key: value for key, value in raw.items() if key != "status" and value}
                    blocks.append(Reasoning("", item={"summary": [], **kept}))
            elif item.type == "function_call":
                is_last = raw is self._items[-1][1]
                cut_off = item.status == "incomplete" or (is_last and self.stop == "length")
                call_id, name = item.call_id or "", item.name or ""
                call = read_call(call_id, name, item.arguments or "", cut_off=cut_off)
                blocks.append(structs.replace(call, item_id=item.id))
            elif item.type == "message":
                refusal += "".join(part.refusal or "" for part in item.content or ())
                blocks += [Text(item.text, item.id, item.phase)] if item.text else []
        while blocks and isinstance(blocks[-1], Reasoning):  # It is refused with nothing after it.
            blocks.pop()
        return Reply(
            blocks=tuple(blocks),
            reasoning=whole("\n\n".join(part.text or "" for part in thoughts)).strip(),
            stop="refusal" if refusal else self.stop,
            reason=self._reason,
            explanation=whole(refusal),
        )
