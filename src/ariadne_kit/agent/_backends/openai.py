"""The OpenAI chat protocol, as spoken by OpenAI, Ollama, vLLM, llama.cpp and others."""

import re
from typing import Any, ClassVar

import msgspec
import openai
from msgspec import Struct

from .._events import Usage
from .._history import Block, Message, Reasoning, Text, ToolMessage, UserMessage
from .base import Backend, OnText, Reply, Request, Stop, read_call, whole
from .failures import ModelError
from .text import ThinkSplitter

_STOPS: dict[str, Stop] = {"length": "length", "content_filter": "refusal"}
# The server gave up, which is not the model finishing.
_ABANDONED = {"error", "abort"}
_WANTS_REASONING = re.compile(r"answered 400: .*reasoning_content")


class OpenAIBackend(Backend):
    library: ClassVar[Any] = openai
    path = "/chat/completions"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def reader(self, on_text: OnText) -> "_Reader":
        return _Reader(on_text)

    async def stream(self, request: Request, on_text: OnText) -> Reply:
        """Servers disagree on two fields, and say so only by refusing a request."""
        settings = self.settings
        while True:
            asked_for_usage, returned_reasoning = (
                settings.asks_for_usage,
                settings.returns_reasoning,
            )
            try:
                return await super().stream(request, on_text)
            except ModelError as error:
                if asked_for_usage and re.search("stream_options|include_usage", str(error)):
                    settings.asks_for_usage = False
                elif not returned_reasoning and _WANTS_REASONING.search(str(error)):
                    settings.returns_reasoning = True
                else:
                    raise

    def encode(self, request: Request) -> dict[str, Any]:
        settings = self.settings
        messages = [{"role": "system", "content": request.system}] if request.system else []
        for stored in request.messages:
            message = _encode_message(stored, with_reasoning=settings.returns_reasoning)
            # Many chat templates insist that the roles alternate.
            if messages and messages[-1]["role"] == message["role"] == "user":
                messages[-1]["content"] += "\n\n" + message["content"]
            else:
                messages.append(message)
        body: dict[str, Any] = {"model": settings.model, "messages": messages, "stream": True}
        if settings.asks_for_usage:
            body["stream_options"] = {"include_usage": True}
        if settings.max_output_tokens:
            # OpenAI's newer models refuse the older name, which is all that other servers know.
            at_openai = settings.endpoint.url.startswith("https://api.openai.com/")
            body["max_completion_tokens" if at_openai else "max_tokens"] = (
                settings.max_output_tokens
            )
        if request.tools:
            functions = (
                {"name": t.name, "description": t.description, "parameters": t.parameters}
                for t in request.tools
            )
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        return body


def _encode_message(message: Message, *, with_reasoning: bool) -> dict[str, Any]:
    if isinstance(message, UserMessage):
        return {"role": "user", "content": message.text}
    if isinstance(message, ToolMessage):
        # The protocol has no flag for a failed call.
        content = f"Error: {message.text}" if message.is_error else message.text
        return {"role": "tool", "tool_call_id": message.call_id, "content": content}
    encoded: dict[str, Any] = {"role": "assistant", "content": message.text}
    if with_reasoning:
        thoughts = (block.text for block in message.blocks if isinstance(block, Reasoning))
        encoded["reasoning_content"] = "".join(thoughts)
    if message.calls:
        encoded["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": _as_json(call.args)},
            }
            for call in message.calls
        ]
    return encoded


def _as_json(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Counts(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Counts | None = None


class _Call(Struct):
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = []

    def is_followed_by(self, name: str, arguments: str) -> bool:
        """Whether a fragment that has no new id starts another call all the same."""
        if not (name and self.name):
            return False
        so_far = "".join(self.arguments)
        is_whole = read_call("", "", so_far, cut_off=True).malformed is None
        return name != self.name or (is_whole and bool(arguments or not self.id))


class _Reader:
    def __init__(self, on_text: OnText) -> None:
        self.stop: Stop | None = None
        self._text = ThinkSplitter(on_text)
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[_Call] = []
        self._usage = Usage()

    def feed(self, data: object, /) -> None:
        chunk = msgspec.convert(data, _Chunk)
        # No request has no input: such a server sends zeros for what it does not count.
        if chunk.usage and chunk.usage.prompt_tokens:
            self._usage = _usage(chunk.usage)
        for choice in (chunk.choices or [])[:1]:
            delta = choice.delta or _Delta()
            self._reasoning.append(delta.reasoning_content or delta.reasoning or "")
            self._refusal.append(delta.refusal or "")
            self._text.feed(delta.content or "")
            for fragment in delta.tool_calls or ():
                self._add(fragment)
            if choice.finish_reason and choice.finish_reason not in _ABANDONED:
                self.stop = _STOPS.get(choice.finish_reason, "finished")

    def _add(self, fragment: _Fragment) -> None:
        """Servers leave out the index, the id or both, and some give every call index 0."""
        function = fragment.function or _Function()
        name = function.name or ""
        arguments = "" if function.arguments is None else _as_json(function.arguments)
        candidates = (
            call
            for call in reversed(self._calls)
            if fragment.index in (None, call.index)
            and (not fragment.id or call.id in ("", fragment.id))
        )
        call = next(candidates, None)
        if call is None and not name and not fragment.id and self._calls:
            call = self._calls[-1]
        if call is None or call.is_followed_by(name, arguments):
            call = _Call(fragment.index)
            self._calls.append(call)
        call.id = call.id or fragment.id or ""
        call.name = call.name or name
        call.arguments.append(arguments)

    def finish(self) -> Reply:
        assert self.stop
        inline_reasoning, text = self._text.finish()
        cut = self._calls[-1] if self._calls and self.stop == "length" else None
        calls = [
            read_call(call.id, call.name, "".join(call.arguments), cut_off=call is cut)
            for call in self._calls
        ]
        reasoning, refusal = whole("".join(self._reasoning)), whole("".join(self._refusal))
        blocks: list[Block] = [Reasoning(reasoning)] if reasoning and calls else []
        blocks += [Text(whole(text))] if text else []
        return Reply(
            blocks=(*blocks, *calls),
            reasoning=(reasoning + whole(inline_reasoning)).strip(),
            stop="refusal" if refusal else self.stop,
            explanation=refusal,
            usage=self._usage,
        )


def _usage(counts: _Counts) -> Usage:
    of_prompt = counts.prompt_tokens_details or _Details()
    return Usage(
        input_tokens=counts.prompt_tokens,
        output_tokens=counts.completion_tokens,
        cached_tokens=of_prompt.cached_tokens,
        cache_write_tokens=of_prompt.cache_write_tokens,
        reasoning_tokens=(counts.completion_tokens_details or _Details()).reasoning_tokens,
    )


BACKEND = OpenAIBackend
