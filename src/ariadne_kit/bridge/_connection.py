"""One connection, from its handshake to its close. Importing this loads the WebSocket library."""

import hmac
import re
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from http import HTTPStatus
from urllib.parse import parse_qs

import msgspec
import trio
from trio_websocket import (
    ConnectionClosed,
    WebSocketConnection,
    WebSocketRequest,
    wrap_server_stream,
)

from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import Cursor, Journal, timestamp

from ._feed import TRANSIENT_BYTES, Feed, frames_of
from ._hub import PLACES_FOR_CANCELLING, SUBSCRIBER_LIMIT, Hub
from ._port import normal_origin
from ._protocol import (
    ANSWERS_ONLY,
    BAD_MESSAGE,
    FELL_BEHIND,
    NAME_LIMIT,
    NORMAL_CLOSE,
    SEQ_HEADER,
    Cancel,
    CancelFinished,
    ClientMessage,
    Selection,
    Watch,
)

MESSAGE_BYTES = 64 * 1024
_CANCELS_AT_ONCE = 256
_INVALID = "BRIDGE_REQUEST_INVALID"
# Closing waits for the other side, which may never read.
_CLOSE_SECONDS = 2

_decode_message = msgspec.json.Decoder(ClientMessage).decode
_Query = dict[str, list[str]]
# The HTTP status with which a request is refused, where that is not 400.
_STATUSES = {
    "BRIDGE_TOKEN_REFUSED": HTTPStatus.UNAUTHORIZED,
    "BRIDGE_ORIGIN_REFUSED": HTTPStatus.FORBIDDEN,
    "JOURNAL_SEQ_EXPIRED": HTTPStatus.GONE,
    "BRIDGE_FULL": HTTPStatus.SERVICE_UNAVAILABLE,
}


async def converse(stream: trio.abc.Stream, hub: Hub, scope: trio.CancelScope) -> None:
    """Serve one client. The hub ends the connection by cancelling `scope`, around this call."""
    async with trio.open_nursery() as nursery:
        request = await wrap_server_stream(nursery, stream, max_message_size=MESSAGE_BYTES)
        try:
            feed = _admit(request, hub)
        except AriadneError as refusal:
            await _refuse(request, refusal)
        else:
            with closing(feed), hub.subscribed(scope, feed):
                headers = [(SEQ_HEADER, b"%d" % feed.cursor.seq)]
                socket = await request.accept(extra_headers=headers)
                await _Subscriber(socket, feed, hub).run()
        nursery.cancel_scope.cancel()


def _admit(request: WebSocketRequest, hub: Hub) -> Feed:
    query = _read_query(request.path)
    _check_access(request.headers, query, hub.token, hub.origins)
    selection = _read_selection(query)
    spare = PLACES_FOR_CANCELLING if selection == ANSWERS_ONLY else 0
    if len(hub.feeds) >= SUBSCRIBER_LIMIT + spare:
        raise AriadneError("BRIDGE_FULL", f"The bridge already has {SUBSCRIBER_LIMIT} subscribers.")
    journal = hub.root.journal
    return Feed(journal, _open_cursor(query, journal), selection)


async def _refuse(request: WebSocketRequest, refusal: AriadneError) -> None:
    status = _STATUSES.get(refusal.code, HTTPStatus.BAD_REQUEST)
    # A browser hides an HTTP status from its page, but not the code with which a socket closes.
    is_welcome = status != HTTPStatus.FORBIDDEN
    if is_welcome and _read_query(request.path).get("refusal") == ["close"]:
        socket = await request.accept()
        return await socket.aclose(4000 + status, refusal.code)
    headers = [(b"content-type", b"application/json")]
    if status == HTTPStatus.UNAUTHORIZED:
        headers.append((b"www-authenticate", b"Bearer"))
    body = msgspec.json.encode({"error": refusal.to_json()})
    return await request.reject(status, extra_headers=headers, body=body)


class _Subscriber:
    def __init__(self, socket: WebSocketConnection, feed: Feed, hub: Hub) -> None:
        self._socket = socket
        self._feed = feed
        self._hub = hub
        self._cancels = trio.CapacityLimiter(_CANCELS_AT_ONCE)
        self._farewell: tuple[int, str] | None = None

    async def run(self) -> None:
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._send_events)
            # Only here does a closed connection end it all: a client may send a cancel and leave.
            with suppress(ConnectionClosed):
                while True:
                    await self._obey(await self._socket.get_message())
            self._nursery.cancel_scope.cancel()
        if self._farewell:
            with trio.move_on_after(_CLOSE_SECONDS):
                await self._socket.aclose(*self._farewell)

    @property
    def _is_cancelling(self) -> bool:
        return self._cancels.borrowed_tokens > 0

    def _end(self, code: int, reason: str = "") -> None:
        self._farewell = self._farewell or (code, reason)
        self._nursery.cancel_scope.cancel()

    async def _send_events(self) -> None:
        try:
            while not (self._hub.is_ending and self._feed.is_empty and not self._is_cancelling):
                await self._send_some()
            self._end(NORMAL_CLOSE)
        except AriadneError as expired:
            self._end(FELL_BEHIND, expired.message)
        except ConnectionClosed:
            pass

    async def _send_some(self) -> None:
        await self._feed.wait()
        async with self._hub.turn(self._feed):
            events = await self._feed.read()
        for frame in frames_of(tuple(events)):
            await self._socket.send_message(frame)

    async def _obey(self, data: str | bytes) -> None:
        try:
            message = _decode_message(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self._end(BAD_MESSAGE, f"Not a valid message: {error}")
            return
        if isinstance(message, Watch):
            self._feed.watch(message.actors)
        elif self._feed.queued_bytes > 2 * TRANSIENT_BYTES:
            self._end(BAD_MESSAGE, "Too many answers are unread.")
        else:
            ticket = object()
            await self._cancels.acquire_on_behalf_of(ticket)
            self._nursery.start_soon(self._cancel, message, ticket)

    async def _cancel(self, message: Cancel, ticket: object) -> None:
        found = await self._hub.root.cancel_address(message.actor.rstrip("/"), "user")
        if message.id is not None:
            answer = CancelFinished(
                time=timestamp(), actor="bridge", id=message.id, target=message.actor, found=found
            )
            self._feed.add(msgspec.json.encode(answer))
        self._cancels.release_on_behalf_of(ticket)
        self._feed.wake()


def _read_query(target: str) -> _Query:
    return parse_qs(target.partition("?")[2])


def _check_access(
    headers: Sequence[tuple[bytes, bytes]], query: _Query, token: str, origins: Collection[str]
) -> None:
    def header(name: bytes) -> list[str]:
        return [value.decode("latin-1") for key, value in headers if key.lower() == name]

    if any(normal_origin(origin) not in origins for origin in header(b"origin")):
        raise AriadneError(
            "BRIDGE_ORIGIN_REFUSED",
            "Pages from this origin may not connect. Allow it with --allow-origin.",
        )
    credentials = (value.partition(" ") for value in header(b"authorization"))
    offered = [value.strip() for scheme, _, value in credentials if scheme.lower() == "bearer"]
    offered += query.get("token", [])
    if not offered or not all(hmac.compare_digest(t.encode(), token.encode()) for t in offered):
        raise AriadneError("BRIDGE_TOKEN_REFUSED", "The token is missing or wrong.")


def _open_cursor(query: _Query, journal: Journal) -> Cursor:
    since = query.get("since", ["0"])[-1]
    if not re.fullmatch(r"now|[0-9]{1,18}", since):
        raise AriadneError(_INVALID, "`since` must be the seq of an event, 0 or `now`.")
    return journal.cursor(journal.last_seq if since == "now" else int(since))


def _read_selection(query: _Query) -> Selection:
    selection = Selection.parse(
        types=query.get("types", ()), actors=query.get("actor", ()), output=query.get("output", ())
    )
    if max(map(len, (selection.types, selection.actors, selection.output))) > NAME_LIMIT:
        raise AriadneError(_INVALID, f"A filter takes at most {NAME_LIMIT} names.")
    return selection
