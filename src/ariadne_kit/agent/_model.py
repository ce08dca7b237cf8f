"""Asks the model for a reply: with retries, within a budget, and with its mistakes put right."""

import json
import random
import re
import secrets
from collections.abc import Collection
from itertools import count
from typing import TYPE_CHECKING

import trio
from msgspec import structs

from ._backends.exchange import ModelRequest, OnText, Reply, read_call, tokens
from ._events import MessageDelta, Reporter, StatusChanged, Usage, UsageReported
from ._failures import ModelError
from ._history import AssistantMessage, Block, Text, ToolUse, without_thinking
from ._tools import valid_name

if TYPE_CHECKING:
    from ._backends.base import Backend

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
# A longer wait is the host's to make: it may have other work, or a person to tell.
_LONGEST_RETRY_AFTER_SECONDS = 60.0
# In a request of fewer tokens, our estimate is too rough to show that the server cut some off.
_TRUNCATION_FLOOR = 2_500
# A local model writes its tool calls as text if its chat template knows no tools.
_CALL_OPENINGS = ('{"', '[{"', "```{", "```[{", "```json", "```xml<", "```<tool", "<tool")
_WRAPPING = re.compile(r"(?:\s|```(?:json|xml)?|</?tool_call>|</?tools>)*")


class ModelInUse:
    """One run's use of a backend."""

    def __init__(self, backend: "Backend", reporter: Reporter, token_limit: int | None) -> None:
        self.settings = backend.settings
        self.usages: list[Usage] = []
        self.text_tool_calls = 0
        self._backend = backend
        self._reporter = reporter
        self._token_limit = token_limit
        self._tokens_spent = 0

    async def reply(self, request: ModelRequest, *, quiet: bool = False) -> Reply:
        """Get a reply, streaming its text to listeners unless `quiet`. Raises ModelError."""
        if self._token_limit is not None and self._tokens_spent >= self._token_limit:
            raise ModelError(
                "token_limit",
                f"The run used {self._tokens_spent:,} tokens; its limit is {self._token_limit:,}.",
            )
        failed: list[Usage] = []  # A provider also bills a request that it gives up on.
        try:
            for retry in count(1):
                try:
                    reply = await self._stream(request, quiet)
                    break
                except ModelError as error:
                    failed += [error.usage] if error.usage.total_tokens else []
                    await self._wait_to_retry(error, retry)
        except ModelError:
            if failed:
                self._report(Usage.sum(failed), None)
            raise
        self._report(Usage.sum([*failed, reply.usage]), reply.model)
        self._check_count(request, reply)
        if reply.warning:
            self._reporter.warn_once(reply.warning, reply.warning)
        return structs.replace(reply, blocks=_fit_to_send_back(reply.blocks, request))

    async def _stream(self, request: ModelRequest, quiet: bool) -> Reply:
        def show(text: str) -> None:
            if not quiet:
                self._reporter.emit(MessageDelta(delta=text))

        if not request.tools:
            return await self._backend.stream(request, show)
        holder = _CallHolder(show)
        reply = await self._backend.stream(request, holder.feed)
        message = AssistantMessage(reply.blocks, self.settings.model)
        offered = [tool.name for tool in request.tools]
        if message.calls or not (calls := _calls_in_text(message.text, offered)):
            holder.release()
            return reply
        self.text_tool_calls += len(calls)
        self._reporter.warn(
            f"The model wrote a tool call as text ({self.text_tool_calls} so far in this run), "
            "and it is taken as a call. The server's chat template may not support tools."
        )
        others = [block for block in reply.blocks if not isinstance(block, Text)]
        return structs.replace(reply, blocks=(*others, *calls))

    async def _wait_to_retry(self, error: ModelError, retry: int) -> None:
        delay = error.retry_after
        if delay is None:
            ceiling = _FIRST_BACKOFF_SECONDS * 2 ** min(retry - 1, 16)
            delay = min(ceiling, _LONGEST_BACKOFF_SECONDS) * random.uniform(0.5, 1)
        retries = self.settings.max_retries
        if not error.retryable or retry > retries or delay > _LONGEST_RETRY_AFTER_SECONDS:
            raise error
        detail = f"{error} Retry {retry} of {retries} in {delay:.1f} s."
        self._reporter.emit(StatusChanged(status="retrying", detail=detail))
        await trio.sleep(delay)

    def _report(self, usage: Usage, model: str | None) -> None:
        self.usages.append(usage)
        self._tokens_spent += usage.total_tokens or 0
        self._reporter.emit(UsageReported(usage=usage, model=model or self.settings.model))

    def _check_count(self, request: ModelRequest, reply: Reply) -> None:
        # Servers may pass over earlier thinking, so it is no part of what they must have read.
        spoken = structs.replace(request, messages=without_thinking(request.messages))
        usage, estimate = reply.usage, spoken.tokens
        if usage.total_tokens is None:  # A server that reports nothing must not escape the limit.
            self._tokens_spent += estimate + tokens(reply.blocks)
        read = usage.input_tokens
        if read is not None and estimate > _TRUNCATION_FLOOR and read < estimate / 2:
            self._reporter.warn_once(
                "truncation",
                f"The server read {read:,} tokens of about {estimate:,}, so it may have cut the "
                "conversation. For Ollama, raise OLLAMA_CONTEXT_LENGTH; then set context_window "
                "(--context-window) to the server's.",
            )


def _fit_to_send_back(blocks: tuple[Block, ...], request: ModelRequest) -> tuple[Block, ...]:
    """Give each call a fresh id and a valid name, without which providers refuse the history."""
    earlier = (m for m in request.messages if isinstance(m, AssistantMessage))
    taken = {"", *(call.id for message in earlier for call in message.calls)}

    def name(call: ToolUse) -> ToolUse:
        # Nine letters or digits: the only form that Mistral's templates accept.
        call_id = secrets.token_hex(5)[:9] if call.id in taken else call.id
        taken.add(call_id)
        return structs.replace(call, id=call_id, name=valid_name(call.name or "unnamed"))

    return tuple(name(block) if isinstance(block, ToolUse) else block for block in blocks)


class _CallHolder:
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


def _calls_in_text(text: str, offered: Collection[str]) -> list[ToolUse]:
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
