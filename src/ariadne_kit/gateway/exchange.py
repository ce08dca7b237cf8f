"""One request to the model, and what its reply tells as it passes through."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
import trio

from ariadne_kit.agent import AgentFailed, Meter, is_error, read_failure, stop_of
from ariadne_kit.agent.readers import Lines

from .upstream import Upstream

_ERROR_BYTES = 64 * 1024
_LONGEST_HELD_LINE = 64 * 1024
_MASK = b"[REDACTED]"
_LAST_EVENT = re.compile(
    rb'"(finish_reason|stop_reason|finishReason|blockReason)"\s*:\s*"\w'
    rb'|"(response\.completed|response\.incomplete|message_stop)"|^data: ?\[DONE\]'
)
_USAGE_CHUNK = re.compile(
    rb'^data:(?=.*"choices"\s*:\s*\[\s*\])(?=.*"usage"\s*:\s*\{).*\n\r?\n?', re.M
)
_MODEL_IN_PATH = re.compile(r"/models/(.*):")
# A tool's `type`, or for Gemini its key, if the provider runs it and it can reach the web.
_WEB_TOOL = re.compile(r"web_(search|fetch)|mcp|google_?search|url_?context", re.IGNORECASE)


def without_web_tools(body: bytes) -> bytes:
    def is_local(tool: object) -> bool:
        names = (tool.get("type"), *tool) if isinstance(tool, dict) else ()
        return not any(_WEB_TOOL.match(str(name)) for name in names)

    if not isinstance(asked := _parsed(body), dict):
        return body
    kept = {k: v for k, v in asked.items() if k not in ("web_search_options", "mcp_servers")}
    if isinstance(tools := kept.get("tools"), list):
        kept["tools"] = list(filter(is_local, tools))
    return body if kept == asked else json.dumps(kept).encode()


class RelayedRequest(msgspec.Struct, dict=True):
    """A request, as it is to be sent on."""

    method: str
    url: str
    headers: list[tuple[bytes, bytes]]
    body: bytes
    is_billed: bool

    @cached_property
    def _fields(self) -> dict[str, msgspec.Raw]:
        try:
            return msgspec.json.decode(self.body, type=dict[str, msgspec.Raw])
        except (ValueError, RecursionError):
            return {}

    @property
    def model(self) -> str | None:
        if named := _MODEL_IN_PATH.search(self.url):
            return named[1]
        model = _parsed(bytes(self._fields.get("model", b"")))
        return model if isinstance(model, str) else None

    def asking_for_usage(self) -> bytes | None:
        """The body with a request for the count, which Chat Completions streams only if asked."""
        if "completions" not in self.url or bytes(self._fields.get("stream", b"")) != b"true":
            return None
        options = _parsed(bytes(self._fields.get("stream_options", b"")))
        options = options if isinstance(options, dict) else {}
        if options.get("include_usage"):
            return None
        asked = msgspec.Raw(json.dumps({**options, "include_usage": True}).encode())
        return msgspec.json.encode({**self._fields, "stream_options": asked})

    @property
    def conversation(self) -> tuple[object, ...]:
        """What stays the same from turn to turn: the model, the tools and the first message."""
        first = b""
        for key in ("messages", "input", "contents"):
            with suppress(ValueError, LookupError, RecursionError):
                first = bytes(msgspec.json.decode(self._fields[key], type=list[msgspec.Raw])[0])
        tools = bytes(self._fields.get("tools", b""))
        return self.url, self.model, tools, first or self.body


class Exchange:
    """Holds a few MiB at most, however long the reply is, and no reply makes it raise."""

    def __init__(self, call: RelayedRequest, upstream: Upstream) -> None:
        self.call = call
        self.began = trio.current_time()
        self.meter = Meter()
        self.status: int | None = None
        self.failure: AgentFailed | None = None
        self.is_whole = False
        """Whether the model got to the end of its answer."""
        self.was_sent = True
        self.unread_seconds = 0.0
        """How long the reply has been held up by an agent that was not reading it."""
        self._upstream = upstream
        self._headers: Mapping[str, str] = {}
        self._lines = Lines()
        self._is_json: bool | None = None
        self._error = bytearray()
        self._held = b""
        self._hides_usage = False

    @property
    def is_accepted(self) -> bool:
        return self.status is not None and self.status < 300

    @property
    def may_be_billed(self) -> bool:
        return self.call.is_billed and (self.is_accepted or (self.was_sent and not self.status))

    def begin(self, status: int, headers: Mapping[str, str], *, hides_usage: bool) -> None:
        """With `hides_usage`, the agent does not get the count that it never asked for."""
        self.status, self._headers = status, headers
        self._hides_usage = hides_usage and self.is_accepted

    def feed(self, chunk: bytes) -> bytes:
        """Read the next piece of the reply, and return what the agent may now have."""
        if self._is_json is None and chunk.strip():
            self._is_json = chunk.lstrip().startswith((b"{", b"["))
        if not self.is_accepted:
            self._error += chunk[: _ERROR_BYTES - len(self._error)]
        else:
            for line in self._lines.feed(chunk.replace(b"\n", b" ") if self._is_json else chunk):
                self._read(line or b"")
        data = self._held + chunk
        if secret := self._upstream.secret.encode():  # Some providers quote a key that they refuse.
            data = data.replace(secret, _MASK)
        cut = len(data) - _overlap(data, secret)
        if self._hides_usage:
            line_start = data.rfind(b"\n") + 1
            cut = min(cut, line_start) if len(data) - line_start < _LONGEST_HELD_LINE else cut
        data, self._held = data[:cut], data[cut:]
        return _USAGE_CHUNK.sub(b"", data) if self._hides_usage and b"usage" in data else data

    def end(self) -> bytes:
        """The provider has sent all that it will. Returns the rest for the agent."""
        if not self.is_accepted:
            said = bytes(self._error)
            self._fail(self.status or 0, _parsed(said) or said.decode(errors="replace"))
        else:
            self._read(self._lines.take() or b"")
            if not self.is_whole and "html" in self._headers.get("content-type", ""):
                self._fail(404, "it is a web page, so check gateway.base_url")
            self.break_off("ended its reply before the answer was whole")
        return self._held

    def break_off(self, how: str) -> None:
        if self.status and not self.is_accepted:
            self._fail(self.status, how)
        elif not self.is_whole and not self.failure:
            self.failure = AgentFailed(message=f"{self._upstream.name} {how}.", kind="outage")

    def _read(self, line: bytes) -> None:
        if not self._is_json:
            if not line.startswith(b"data:"):
                return
            is_last = bool(_LAST_EVENT.search(line))
            self.is_whole |= is_last
            # Most events hold a word of the answer and nothing else.
            is_news = is_last or b"usage" in line or b"error" in line or b"fail" in line
            if self.meter.model and not is_news:
                return
        data = _parsed(line.removeprefix(b"data:"))
        self.meter.feed(data)
        event: Any = data[-1] if data and isinstance(data, list) else data  # As Gemini may stream.
        if is_error(event):
            self._fail(200, event)
        elif self._is_json and event is not None:
            self.is_whole = True
        with suppress(TypeError, LookupError):
            if stop_of(reason := str(event["choices"][0]["finish_reason"])) == "abandoned":
                self._fail(200, f"it gave up on its reply ({reason})")

    def _fail(self, status: int, body: object) -> None:
        if self.failure is None:
            name, key = self._upstream.name, self._upstream.secret
            self.failure = read_failure(name, status, body, self._headers, key=key).to_event()


def _parsed(text: bytes) -> object:
    """The standard library's parser, because half a character may end an event."""
    try:
        return json.loads(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def _overlap(data: bytes, secret: bytes) -> int:
    """How much of the end of `data` could be the beginning of `secret`."""
    if data.endswith(b"\n"):
        return 0
    return next((n for n in range(len(secret) - 1, 0, -1) if data.endswith(secret[:n])), 0)
