"""OpenAI's Chat Completions, as also spoken by Ollama, vLLM, llama.cpp, OpenRouter and others."""

from typing import Any

import msgspec
from msgspec import Struct, structs

from .._history import AssistantMessage, Block, Reasoning, Text, ToolMessage, ToolUse, is_prompt
from .._quirks import NEEDS_CACHE_MARKS, Stop, stop_of
from .base import CACHE_MARK, DONE, describe_tool
from .exchange import ModelRequest, ModelSettings, OnText, Reply, read_call, whole

_OPEN, _CLOSE = "<think>", "</think>"
_INTERRUPTED = {"role": "assistant", "content": "(I was interrupted here.)"}


def encode(settings: ModelSettings, request: ModelRequest) -> dict[str, Any]:
    quirks, messages = settings.quirks, _messages(settings, request)
    body: dict[str, Any] = {"model": settings.model, "messages": messages, "stream": True}
    if "no_usage" not in quirks:
        body["stream_options"] = {"include_usage": True}
    if limit := settings.max_output_tokens:
        body["max_completion_tokens" if "newer_limit" in quirks else "max_tokens"] = limit
    if request.tools:
        functions = (describe_tool(tool, "parameters") for tool in request.tools)
        body["tools"] = [{"type": "function", "function": function} for function in functions]
        if "tools_or_reasoning" in quirks:
            body["reasoning_effort"] = "none"
    needs_marks = NEEDS_CACHE_MARKS.match(settings.model) and "no_cache_marks" not in quirks
    if needs_marks and request.is_worth_caching:
        body |= CACHE_MARK  # At the top, it stands for a mark on the last message.
        if request.system:
            messages[0]["content"] = [{"type": "text", "text": request.system, **CACHE_MARK}]
    return body | dict(settings.extra_body)


def _messages(settings: ModelSettings, request: ModelRequest) -> list[dict[str, Any]]:
    history = list(enumerate(request.messages))
    last_prompt = max((index for index, message in history if is_prompt(message)), default=-1)
    messages: list[dict[str, Any]] = []
    if request.system:
        messages.append({"role": "system", "content": request.system})
    for index, message in history:
        previous = messages[-1]["role"] if messages else None
        if isinstance(message, AssistantMessage):
            messages.append(_assistant(settings, message, is_current=index > last_prompt))
        elif isinstance(message, ToolMessage):
            call = {"tool_call_id": message.call_id}
            messages.append({"role": "tool", **call, "content": message.flagged})
        elif previous == "user":  # Many chat templates insist that the roles alternate.
            messages[-1]["content"] += f"\n\n{message.text}"
        else:
            if previous == "tool" and "strict_order" in settings.quirks:
                messages.append(_INTERRUPTED)
            messages.append({"role": "user", "content": message.text})
    return messages


def _assistant(
    settings: ModelSettings, message: AssistantMessage, *, is_current: bool
) -> dict[str, Any]:
    """Encode a reply. One that `is_current` follows the latest prompt, and keeps its reasoning."""
    is_own = message.model == settings.model
    encoded: dict[str, Any] = {"role": "assistant", "content": message.text}
    if calls := message.calls:
        encoded["tool_calls"] = [_encode_call(call, is_own=is_own) for call in calls]
    if "no_reasoning" in settings.quirks:
        return encoded
    thought = next((b for b in message.blocks if isinstance(b, Reasoning)), Reasoning(""))
    if "wants_reasoning" in settings.quirks:
        encoded["reasoning_content"] = thought.text
    if is_own and thought.details:
        encoded["reasoning_details"] = thought.details
    elif is_own and is_current and thought.text:
        if thought.form == "tags":
            encoded["content"] = f"<think>{thought.text}</think>\n\n{message.text}"
        elif thought.form == "parts":
            part = {"type": "thinking", "thinking": [{"type": "text", "text": thought.text}]}
            said = [{"type": "text", "text": message.text}] if message.text else []
            encoded["content"] = [part, *said]
        else:
            encoded[thought.form] = thought.text
    return encoded


def _encode_call(call: ToolUse, *, is_own: bool) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.json_args}
    extra = {"extra_content": call.extra_content} if call.extra_content and is_own else {}
    return {"id": call.id, "type": "function", "function": function, **extra}


def _as_json(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class _WireFunction(Struct):
    name: str | None = None
    arguments: Any = None


class _Fragment(Struct):
    index: int | None = None
    id: str | int | None = None
    function: _WireFunction | None = None
    extra_content: Any = None


class _WirePart(Struct):
    """Content as a list, in which Mistral also sends reasoning."""

    text: str | None = None
    thinking: "str | list[_WirePart | str] | None" = None


class _Delta(Struct):
    content: str | list[_WirePart | str] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None


class _WireCall(Struct):
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = []
    extra_content: Any = None

    def is_followed_by(self, name: str, arguments: str) -> bool:
        """Whether a fragment that has no new id starts another call all the same."""
        if not (name and self.name):
            return False
        so_far = "".join(self.arguments)
        is_whole = read_call("", "", so_far, cut_off=True).malformed is None
        return name != self.name or (is_whole and bool(arguments or not self.id))

    def finish(self, *, cut_off: bool) -> ToolUse:
        call = read_call(self.id, self.name, "".join(self.arguments), cut_off=cut_off)
        return structs.replace(call, extra_content=self.extra_content)


class _ThinkSplitter:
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


class ChatReader:
    def __init__(self, on_text: OnText) -> None:
        self.stop: Stop | None = None
        self._text = _ThinkSplitter(on_text)
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[_WireCall] = []
        self._details: list[dict[str, Any]] = []
        self._form = "reasoning_content"
        self._reason = ""
        self._has_content = False

    def feed(self, data: object, /) -> bool:
        if data is DONE:
            if self._has_content:  # Some servers give no finish reason.
                self.stop = self.stop or "finished"
            return True
        chunk = msgspec.convert(data, _Chunk, strict=False)
        for choice in (chunk.choices or [])[:1]:
            delta = choice.delta or _Delta()
            self._add_reasoning(delta)
            self._refusal.append(delta.refusal or "")
            self._text.feed(text := _text_of(delta.content))
            for fragment in delta.tool_calls or ():
                self._add(fragment)
            self._has_content |= bool(text or delta.tool_calls or delta.refusal)
            # Gateways may end with a `stop` of their own, which does not undo an earlier reason.
            if choice.finish_reason and self.stop in (None, "finished"):
                self._reason, self.stop = choice.finish_reason, stop_of(choice.finish_reason)
        return False

    def _add_reasoning(self, delta: _Delta) -> None:
        parts = delta.content if isinstance(delta.content, list) else ()
        forms = {
            "reasoning_content": delta.reasoning_content,
            "reasoning": delta.reasoning,
            "parts": "".join(_text_of(p.thinking) for p in parts if isinstance(p, _WirePart)),
        }
        for form, text in forms.items():
            if text:
                self._form = form
                self._reasoning.append(text)
                break
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        """A text or a summary streams in pieces, and its signature holds only for the whole."""
        key = str(detail.get("type")).removeprefix("reasoning.")
        last = self._details[-1] if self._details else {}
        continues = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        is_closed = last.get("signature") and detail.get(key)
        if key in ("text", "summary") and continues and not is_closed:
            text = f"{last.get(key) or ''}{detail.get(key) or ''}"
            last |= {name: value for name, value in detail.items() if value} | {key: text}
        else:
            self._details.append(detail)

    def _add(self, fragment: _Fragment) -> None:
        """Add a piece to its call. Servers omit the index or the id, or give every call index 0."""
        function = fragment.function or _WireFunction()
        name, call_id = function.name or "", str(fragment.id or "")
        arguments = "" if function.arguments is None else _as_json(function.arguments)
        candidates = (
            call
            for call in reversed(self._calls)
            if fragment.index in (None, call.index) and (not call_id or call.id in ("", call_id))
        )
        call = next(candidates, None)
        if call is None and not name and not call_id and self._calls:
            call = self._calls[-1]
        if call is None or call.is_followed_by(name, arguments):
            call = _WireCall(fragment.index)
            self._calls.append(call)
        call.id = call.id or call_id
        call.extra_content = call.extra_content or fragment.extra_content
        call.name = call.name or name
        call.arguments.append(arguments)

    def finish(self) -> Reply:
        assert self.stop
        inline_reasoning, text = self._text.finish()
        cut = self._calls[-1] if self._calls and self.stop != "finished" else None
        calls = [call.finish(cut_off=call is cut) for call in self._calls]
        reasoning, refusal = whole("".join(self._reasoning)), whole("".join(self._refusal))
        thought = Reasoning(reasoning, self._form, _whole_details(self._details) or None)
        if not reasoning and inline_reasoning:
            thought = structs.replace(thought, text=whole(inline_reasoning), form="tags")
        blocks: list[Block] = [thought] if thought.details or (thought.text and calls) else []
        blocks += [Text(whole(text))] if text else []
        return Reply(
            blocks=(*blocks, *calls),
            reasoning=(reasoning + whole(inline_reasoning)).strip(),
            stop="refusal" if refusal else self.stop,
            reason=self._reason,
            explanation=refusal,
        )


def _whole_details(details: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{k: whole(v) if isinstance(v, str) else v for k, v in d.items()} for d in details]


def _text_of(content: str | list[_WirePart | str] | None) -> str:
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.text or "" for part in content)
    return content or ""
