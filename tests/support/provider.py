"""A scripted provider on the loopback, in each protocol that a gateway relays. It keeps a count.

Unlike `ModelServer` it takes any request, so real agent programs can talk to it.
"""

import itertools
import json
import shlex
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT, CACHED, OUTPUT = 1000, 400, 10
"""What each answer uses. The input includes the cached part."""
_CLIENT = """
import http.client, json, os, sys
client = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": sys.argv[1]}]})
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
client.request("POST", "/v1/chat/completions", body, key)
reply = client.getresponse()
reply.read()
sys.exit(reply.status != 200)
"""
ASK = f'ask() {{ {shlex.join([sys.executable, "-Sc", _CLIENT])} "$*"; }}'
"""Defines the shell function `ask TEXT`, which makes one request and fails if it is refused."""
_ids = itertools.count(1)


@dataclass
class Turn:
    text: str = "Done."
    call: tuple[str, dict] | None = None
    namespace: str | None = None
    cut: bool = False
    """The connection drops after the first event."""
    model: str | None = None


@dataclass
class Refusal:
    status: int
    message: str = "Scripted failure"
    headers: dict = field(default_factory=dict)
    body: dict | None = None


@dataclass
class Asked:
    path: str
    headers: dict
    text: str

    @property
    def body(self):
        return json.loads(self.text or "{}")

    @property
    def protocol(self):
        marks = {"/messages": "anthropic", "/responses": "responses", "/models/": "gemini"}
        return next((name for mark, name in marks.items() if mark in self.path), "chat")

    @property
    def history(self):
        body = self.body
        return json.dumps(body.get("messages") or body.get("input") or body.get("contents"))

    @property
    def results(self):
        """How many results of tool calls the history holds."""
        marks = ('"tool_result"', '_call_output"', '"functionResponse"', '"role": "tool"')
        return sum(map(self.history.count, marks))


class Provider:
    """`script(asked)` gives a Turn, a Refusal, or the bytes of a stream in pieces."""

    def __init__(self, script=lambda asked: Turn()):
        self.script, self.requests = script, []
        self.input = self.output = 0
        """All the tokens of which it has told a client."""
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.provider = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def gateway(self, protocol="openai"):
        base_url = f"{self.url}/v1" if protocol == "openai" else self.url
        return {"protocol": protocol, "base_url": base_url, "api_key_env": "UPSTREAM"}

    def charge(self, input_tokens, output_tokens):
        with self._lock:
            self.input += input_tokens
            self.output += output_tokens


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._json(404, {})

    def do_POST(self):
        size = int(self.headers["content-length"])
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError("The client was killed before it had sent all of its request.")
        asked = Asked(self.path, {k.lower(): v for k, v in self.headers.items()}, body.decode())
        if "count" in self.path.lower():
            return self._json(200, {"input_tokens": 10, "totalTokens": 10})
        provider = self.server.provider
        provider.requests.append(asked)
        answer = provider.script(asked)
        if isinstance(answer, Refusal):
            error = {"type": "error", "error": {"code": answer.status, "message": answer.message}}
            return self._json(answer.status, answer.body or error, answer.headers)
        if not isinstance(answer, Turn):
            return self._stream(answer)
        events, whole = _PROTOCOLS[asked.protocol](answer, asked.body)
        if answer.cut:
            provider.charge(*((INPUT, 1) if asked.protocol == "anthropic" else (0, 0)))
            return self._stream([_frame(events[0])], cut=True)
        provider.charge(INPUT, OUTPUT)
        if asked.body.get("stream") or "stream" in self.path:
            return self._stream(map(_frame, events))
        return self._json(200, whole)

    def _json(self, status, body, headers=()):
        data = json.dumps(body, indent=1).encode()
        self.send_response(status)
        own = {"content-type": "application/json", "content-length": str(len(data))}
        for name, value in (own | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, pieces, cut=False):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.close_connection = cut
        self.wfile.write(b"" if cut else b"0\r\n\r\n")


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def _chat(turn, body):
    message = {"role": "assistant", "content": turn.text}
    if turn.call:
        function = {"name": turn.call[0], "arguments": json.dumps(turn.call[1])}
        call = {"index": 0, "id": f"call_{next(_ids)}", "type": "function", "function": function}
        message = {"role": "assistant", "tool_calls": [call]}
    ending = {"index": 0, "finish_reason": "tool_calls" if turn.call else "stop"}
    usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    head = {"id": "chat", "model": turn.model or body["model"]}
    events = [
        {**head, "choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]},
        {**head, "choices": [{"index": 0, "delta": message}]},
        {**head, "choices": [{**ending, "delta": {}}]},
    ]
    if body.get("stream_options", {}).get("include_usage"):
        events.append({**head, "choices": [], "usage": usage})
    return [*events, "[DONE]"], {
        **head,
        "choices": [{**ending, "message": message}],
        "usage": usage,
    }


def _responses(turn, body):
    content = [{"type": "output_text", "text": turn.text}]
    item = {"type": "message", "role": "assistant", "content": content}
    if turn.call:
        item = {"type": "function_call", "call_id": f"call_{next(_ids)}", "name": turn.call[0]}
        item["arguments"] = json.dumps(turn.call[1])
        item |= {"namespace": turn.namespace} if turn.namespace else {}
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    head = {"id": f"resp_{next(_ids)}", "model": turn.model or body["model"]}
    events = [
        {"type": "response.created", "response": head},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {**head, "usage": usage}},
    ]
    return events, {**head, "output": [item], "usage": usage}


def _anthropic(turn, body):
    block, start = {"type": "text", "text": turn.text}, {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": turn.text}
    if turn.call:
        start = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": turn.call[0], "input": {}}
        block = {**start, "input": turn.call[1]}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.call[1])}
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    head = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant"}
    head["model"] = turn.model or body["model"]
    ending = {"stop_reason": "tool_use" if turn.call else "end_turn"}
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT}},
        {"type": "message_stop"},
    ]
    return events, {
        **head,
        **ending,
        "content": [block],
        "usage": usage | {"output_tokens": OUTPUT},
    }


def _gemini(turn, body):
    part = {"text": turn.text}
    if turn.call:
        part = {"functionCall": {"name": turn.call[0], "args": turn.call[1]}}
    usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED}
    usage |= {"candidatesTokenCount": OUTPUT - 4, "thoughtsTokenCount": 4}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    whole = {
        "candidates": [candidate],
        "usageMetadata": usage | {"totalTokenCount": INPUT + OUTPUT},
    }
    whole |= {"modelVersion": turn.model} if turn.model else {}
    return [{"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}}]}, whole], whole


_PROTOCOLS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}
