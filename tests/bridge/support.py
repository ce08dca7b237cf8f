"""A served journal, and clients that we did not write, driven from a thread."""

import json
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from urllib.parse import urlsplit

import trio
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from ariadne_kit.bridge import open_bridge
from ariadne_kit.runtime import Event, Journal, ProcessOutput, open_runtime


class Note(Event, frozen=True, kw_only=True, tag="test.note"):
    text: str = ""


def output(text):
    return ProcessOutput(stream="stdout", text=text)


@asynccontextmanager
async def served(path=None, options=None):
    async with open_runtime(Journal(path)) as root, open_bridge(options) as endpoint:
        yield root, endpoint


def emit(root, count, text="", actor="a"):
    for _ in range(count):
        root.journal.append(Note(text=text), actor)


def stored(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def port_of(endpoint):
    return urlsplit(endpoint.url).port


class Outsider:
    """The `websockets` client, with its default limit of 1 MiB a frame."""

    def __init__(self, socket):
        self.socket = socket

    async def frame(self):
        text = await trio.to_thread.run_sync(self.socket.recv, 60)
        assert isinstance(text, str)
        return json.loads(text)

    async def take(self, count):
        events = []
        while len(events) < count:
            events += await self.frame()
        return events

    async def rest(self):
        events = []
        with suppress(ConnectionClosed):
            while True:
                events += await self.frame()
        return events

    async def send(self, message):
        data = json.dumps(message) if isinstance(message, dict) else message
        with suppress(ConnectionClosed):
            await trio.to_thread.run_sync(self.socket.send, data)


@asynccontextmanager
async def outsider(url, **options):
    opening = await trio.to_thread.run_sync(partial(connect, url, proxy=None, **options))
    socket = await trio.to_thread.run_sync(opening.__enter__)
    try:
        yield Outsider(socket)
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(opening.__exit__, None, None, None)


async def refusal(url, **options):
    """The status and the error code with which a request is refused."""
    try:
        async with outsider(url, **options):
            return None
    except InvalidStatus as error:
        return error.response.status_code, json.loads(error.response.body)["error"]["code"]


async def raw_subscriber(endpoint, query=""):
    """A socket that has finished the handshake, and reads no further."""
    stream = await trio.open_tcp_stream("127.0.0.1", port_of(endpoint))
    await stream.send_all(
        f"GET /?token={endpoint.token}{query} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
        "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
    )
    assert await stream.receive_some(12) == b"HTTP/1.1 101"
    return stream


async def until_closed(stream):
    received = b""
    with suppress(trio.BrokenResourceError):
        async for data in stream:
            received += data
    return received


@asynccontextmanager
async def flaky_proxy(endpoint, cut_after):
    """Gives a link to the bridge whose connections break after so many bytes, and their list."""
    connections = []

    async def copy(source, target, budget, scope):
        with suppress(trio.BrokenResourceError):
            while budget > 0 and (data := await source.receive_some(min(budget, 65536))):
                budget -= len(data)
                await target.send_all(data)
        scope.cancel()

    async def relay(near):
        connections.append(near)
        with suppress(OSError):
            far = await trio.open_tcp_stream("127.0.0.1", port_of(endpoint))
            async with far, trio.open_nursery() as both:
                both.start_soon(copy, near, far, 2**30, both.cancel_scope)
                both.start_soon(copy, far, near, cut_after(), both.cancel_scope)

    async with trio.open_nursery() as nursery:
        listeners = await nursery.start(partial(trio.serve_tcp, relay, 0, host="127.0.0.1"))
        port = listeners[0].socket.getsockname()[1]
        yield f"ws://127.0.0.1:{port}/?token={endpoint.token}", connections
        nursery.cancel_scope.cancel()


@contextmanager
def other_server(handle, headers):
    """The link to a WebSocket server that is not ours."""

    def add_headers(_connection, _request, response):
        response.headers.update(headers)

    with serve(handle, "127.0.0.1", 0, process_response=add_headers, close_timeout=0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/?token=any"
