"""The client's side of the Agent Client Protocol, version 1: one session, with one prompt."""

import json
import re
import shlex
from collections.abc import Callable
from typing import Any, final

from msgspec.structs import replace

from ariadne_kit import __version__
from ariadne_kit.text import shortened

from .._events import (
    AgentFailed,
    FailureKind,
    MessageDelta,
    Observation,
    StatusChanged,
    ToolCalled,
    Usage,
    kind_of_status,
)
from ._fields import Fields
from ._notices import failure_of
from ._reader import Reader

_VERSION = 1
_INITIALIZE, _NEW_SESSION, _PROMPT = "initialize", "session/new", "session/prompt"
_REQUEST_IDS = {_INITIALIZE: 1, _NEW_SESSION: 2, _PROMPT: 3}
_AUTHENTICATION_REQUIRED, _METHOD_NOT_FOUND = -32000, -32601
_UNFINISHED: dict[str, tuple[FailureKind, str]] = {
    "max_tokens": ("token_limit", "It reached its limit of tokens."),
    "max_turn_requests": ("turn_limit", "It reached its limit of requests to the model."),
    "refusal": ("other", "The model refused to go on."),
    "cancelled": ("other", "It cancelled its own work."),
}
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)", re.S)
_REMEMBERED_CALLS = 1024
_LONGEST_MESSAGE = 256 * 1024

# The protocol's own counts are unstable, and agents fill them in differently. These are the ones
# whose rule is known. Gemini CLI sums its main conversation, which leaves out what these tools and
# its choice of a model use. opencode gives its last request alone, and most of its cost.
_GEMINI, _OPENCODE = "gemini-cli", "opencode"
_GEMINI_UNCOUNTED = ("invoke_agent", "codebase_investigator", "google_web_search", "web_fetch")


class _ToldCall:
    """A tool call, whose facts arrive a few at a time."""

    def __init__(self, unique_id: str) -> None:
        self.id = unique_id
        self.facts: dict[str, Any] = {}
        self.announced: ToolCalled | None = None
        self.is_refused = self.is_over = False

    def as_event(self) -> ToolCalled:
        facts = Fields(self.facts)
        given, kind, title = facts.part("rawInput"), facts.text("kind"), facts.text("title")
        command = None
        if kind in ("execute", "other", ""):
            words = given.texts("command") or given.texts("cmd")
            command = given.text("command") or given.text("cmd") or shlex.join(words)
            command = " ".join([command, *map(shlex.quote, given.texts("args"))]) if command else ""
        if kind == "execute":
            # Gemini CLI names the command only in the title, and others put backticks around it.
            command = command or re.sub(r"\A`([^`]*)`\Z", r"\1", title)
            return ToolCalled(id=self.id, name=kind, args={"command": command}, command=command)
        paths = [place.text("path") for place in facts.parts("locations")]
        args = {**given.raw, **({"paths": paths} if paths else {"description": title})}
        return ToolCalled(id=self.id, name=kind or "tool", args=args, command=command or None)


@final
class AcpReader(Reader):
    """It answers through `send`, and lets every tool run but the commands that `forbids` names."""

    _KEY = "jsonrpc"

    def __init__(
        self, prompt: str, cwd: str, send: Callable[[bytes], None], forbids: Callable[[str], bool]
    ) -> None:
        super().__init__()
        self.awaited: str | None = None
        """Our request that the agent has yet to answer."""
        self._prompt, self._cwd, self._send, self._forbids = prompt, cwd, send, forbids
        self._agent = ""
        self._calls: dict[str, _ToldCall] = {}
        self._calls_seen = 0
        self._pieces: list[str] = []
        self._is_thinking = self._is_cancelled = self._is_counted = False
        self._has_side_requests = False
        self._size = 0
        self._cost: float | None = None
        self._streams_text = True
        capabilities = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        client = {"name": "ariadne", "version": __version__}
        self._ask(
            _INITIALIZE,
            protocolVersion=_VERSION,
            clientCapabilities=capabilities,
            clientInfo=client,
        )

    @property
    def is_working(self) -> bool:
        return self.awaited == _PROMPT

    @property
    def usage_so_far(self) -> Usage | None:
        if self._cost:
            return replace(self._reported or Usage(), cost_usd=self._cost)
        return self._reported

    def cancel(self) -> None:
        """Ask the agent to stop. It then ends its commands, and answers the prompt."""
        self._is_cancelled = True
        if self.is_working:
            self._write(method="session/cancel", params={"sessionId": self._session_id})

    def _write(self, **message: object) -> None:
        self._send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _ask(self, method: str, **params: object) -> None:
        self.awaited = method
        self._write(id=_REQUEST_IDS[method], method=method, params=params)

    def _read(self, line: Fields) -> bool:
        """The agent numbers its own requests, so only `method` tells one from an answer."""
        method, params, request = line.text("method"), line.part("params"), line.raw.get("id")
        is_request = line.integer("id") is not None or 0 < len(line.text("id")) < 1024
        if method == "session/update":
            self._update(params.part("update"))
        elif method == "session/request_permission" and is_request:
            self._write(id=request, result={"outcome": self._decide(params)})
        elif method and is_request:
            error = {"code": _METHOD_NOT_FOUND, "message": "Method not found"}
            self._write(id=request, error=error)
        elif not method and self.awaited and request == _REQUEST_IDS[self.awaited]:
            self._hear_answer(line)
        return True

    def _hear_answer(self, line: Fields) -> None:
        result, asked, self.awaited = line.part("result"), self.awaited, None
        if line.raw.get("error") is not None:
            self._end(_failure(line.part("error"), f"{asked} failed"))
        elif asked == _PROMPT:
            self._conclude(result)
        elif self._is_cancelled:
            self.ended = True
        elif asked == _INITIALIZE:
            self._agent = result.part("agentInfo").text("name").lower()
            self.version = result.part("agentInfo").text("version") or None
            if (spoken := result.integer("protocolVersion")) not in (_VERSION, None):
                message = f"It speaks version {spoken} of the protocol, and Ariadne {_VERSION}."
                self._end(AgentFailed(message=message))
            else:
                self._ask(_NEW_SESSION, cwd=self._cwd, mcpServers=[])
        elif session := result.text("sessionId"):
            self._session_id, self._turn = session, 1
            options = [each for each in result.parts("configOptions") if each.text("id") == "model"]
            chosen = result.part("models").text("currentModelId")
            self._has_side_requests = chosen.startswith("auto")
            if not self._has_side_requests:
                self._note_model(chosen or "".join(each.text("currentValue") for each in options))
            self._ask(_PROMPT, sessionId=session, prompt=[{"type": "text", "text": self._prompt}])
        else:
            self._end(AgentFailed(message="It answered session/new without a session."))

    def _conclude(self, result: Fields) -> None:
        reason, counts = result.text("stopReason"), result.part("usage")
        self._flush()
        for used in result.part("_meta").part("quota").parts("model_usage"):
            self._note_model(used.text("model"))
        if self._agent in (_GEMINI, _OPENCODE) and counts.count("inputTokens"):
            usage = counts.usage(
                ("inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens"),
                reasoning=counts.count("thoughtTokens"),
                cache_is_apart=self._agent == _OPENCODE,
            )
            # Both leave the reasoning out of their output.
            output = (usage.output_tokens or 0) + (usage.reasoning_tokens or 0)
            usage = replace(usage, output_tokens=output)
            self._report_usage(usage, self.models[-1] if self.models else None)
            is_all = reason == "end_turn" and not self._has_side_requests
            self._is_counted = self._agent == _GEMINI and is_all
            if self._agent == _GEMINI and self._has_side_requests:
                self.leaves_out_usage = "Gemini CLI counts only its main conversation."
        if self._is_cancelled:
            self._complete_message(final=False)
            self._emit(StatusChanged(status="cancelled"))
            self._end(self._trouble)
        elif reason == "end_turn":
            self._complete_turn(final=True)
            self.ended, self.failure = True, None
        else:
            unknown = f"It stopped for a reason that is not in the protocol: {reason[:80]!r}."
            kind, message = _UNFINISHED.get(reason, ("other", unknown))
            self._end(AgentFailed(message=message, kind=kind))

    def _end(self, failure: AgentFailed | None) -> None:
        self._wind_up()
        if failure:
            self._fail(failure)
        self.ended = True

    def _wind_up(self) -> None:
        self._flush()
        for call in self._calls.values():
            if call.is_refused and not call.is_over:
                self._finish(call)
            elif not call.is_over:
                self._announce(call)

    def _update(self, update: Fields) -> None:
        kind, text = update.text("sessionUpdate"), update.part("content").text("text")
        if kind == "agent_thought_chunk" and (retry := _RETRY.match(text)):
            self._flush()
            trouble = failure_of(retry[1])
            self._retry(trouble if trouble.kind != "other" else replace(trouble, kind="outage"))
        elif kind in ("agent_message_chunk", "agent_thought_chunk"):
            self._hear_text(text, is_thought=kind == "agent_thought_chunk")
        elif kind in ("tool_call", "tool_call_update"):
            call = self._merge(update, is_new=kind == "tool_call")
            if call.is_over:
                return
            if update.text("status") in ("completed", "failed"):
                self._finish(call)
            elif update.text("status") == "in_progress":
                self._announce(call)
        elif kind == "plan":
            self._flush()
            marks = {"completed": "x"}
            steps = update.parts("entries")
            plan = (f"[{marks.get(s.text('status'), ' ')}] {s.text('content')}" for s in steps)
            self._emit(Observation(kind="plan", text="\n".join(plan)))
        elif self._agent == _OPENCODE and update.part("cost").text("currency") == "USD":
            self._cost = update.part("cost").amount("amount")

    def _hear_text(self, text: str, *, is_thought: bool) -> None:
        if is_thought != self._is_thinking or self._size > _LONGEST_MESSAGE:
            self._flush()
        self._note_progress()
        self._is_thinking = is_thought
        self._size += len(text) + 1
        self._pieces.append(text)
        if text and not is_thought:
            self._emit(MessageDelta(delta=text))

    def _note_progress(self) -> None:
        ended = self.ended  # An update that comes after the answer reopens nothing.
        super()._note_progress()
        self.ended = ended

    def _flush(self) -> None:
        text, self._pieces, self._size = "".join(self._pieces), [], 0
        if text:
            (self._think if self._is_thinking else self._say)(text)

    def _merge(self, update: Fields, *, is_new: bool) -> _ToldCall:
        self._flush()
        self._note_progress()
        name = update.text("toolCallId")
        call = self._calls.get(name)
        if call is None or (call.is_over and is_new):  # Some models use one id for every call.
            self._calls_seen += 1
            call = self._calls[name] = _ToldCall(f"{name}#{self._calls_seen}" if call else name)
            self._has_side_requests |= name.startswith(_GEMINI_UNCOUNTED)
            if len(self._calls) > _REMEMBERED_CALLS:
                del self._calls[next(iter(self._calls))]
        if not call.is_over:
            call.facts |= {key: value for key, value in update.raw.items() if value}
        return call

    def _announce(self, call: _ToldCall) -> ToolCalled:
        """Again, if the command has turned out to be another than was said before."""
        event = call.as_event()
        if call.announced is None or call.announced.command != event.command:
            self._open_calls.pop(call.id, None)
            call.announced = event
            self._call(event)
        if self._agent == _OPENCODE and "subagent_type" in event.args:
            self._warn("opencode started a sub-agent, whose commands it does not report.")
        return event

    def _finish(self, call: _ToldCall) -> None:
        self._announce(call)
        facts = Fields(call.facts)
        status, raw = facts.text("status"), facts.part("rawOutput")
        texts = (block.part("content").text("text") for block in facts.parts("content"))
        result = "\n".join(filter(None, texts)) or raw.text("output") or facts.text("rawOutput")
        code = raw.part("metadata").integer("exit") if raw else None
        code = raw.integer("exit_code") if code is None else code
        ran = not call.is_refused or status == "completed"
        if not ran:
            self.denied_calls.add(call.id)
        failed = status != "completed" or bool(code)
        self._finish_call(call.id, result, failed=failed, executed=ran, exit_code=code)
        call.facts, call.is_over = {}, True

    def _decide(self, request: Fields) -> dict[str, str]:
        """Never `allow_always` if that can be helped: the agent would not ask again."""
        call = self._merge(request.part("toolCall"), is_new=True)
        command = self._announce(call).command
        kinds: tuple[str, ...] = ("allow_once", "allow_always")
        if self._is_cancelled:
            kinds = ()
        elif command and self._forbids(command):
            kinds = ("reject_once", "reject_always")
        options = {each.text("kind"): each.text("optionId") for each in request.parts("options")}
        kind = next((kind for kind in kinds if kind in options), "")
        call.is_refused = not kind.startswith("allow")
        return (
            {"outcome": "selected", "optionId": options[kind]} if kind else {"outcome": "cancelled"}
        )


def _failure(error: Fields, otherwise: str) -> AgentFailed:
    code, data = error.integer("code") or 0, error.part("data")
    detail = error.text("data") or data.text("details") or data.text("message")
    message = ": ".join(filter(None, (error.text("message") or otherwise, detail)))
    failure = failure_of(shortened(message, 2_000))
    if failure.kind != "other":
        return failure
    if code == _AUTHENTICATION_REQUIRED and re.search(r"auth|key|log.?in", message, re.I):
        return replace(failure, kind="bad_key")
    return replace(failure, kind=kind_of_status(code)) if 400 <= code < 600 else failure
