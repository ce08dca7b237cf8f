"""One connection from the client's side. Importing this loads the WebSocket library."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from socket import SO_KEEPALIVE, SOL_SOCKET
from urllib.parse import urlencode, urlsplit

import msgspec
import trio
from trio_websocket import (
    ConnectionClosed,
    ConnectionRejected,
    WebSocketConnection,
    wrap_client_stream,
)
from wsproto.utilities import ProtocolError

from ariadne_kit.errors import ExitCode
from ariadne_kit.runtime import open_nursery

from ._endpoint import BridgeError, Endpoint
from ._port import fingerprint_of
from ._protocol import (
    BAD_MESSAGE,
    NORMAL_CLOSE,
    SEQ_HEADER,
    ClientMessage,
    ReceivedEvent,
    Selection,
    events_in,
)

_CONNECT_SECONDS = 10
# A frame may be very large, because the whole plan of a batch is one event.
_FRAME_BYTES = 256 * 2**20
_RECEIVE_BYTES = 64 * 1024


class LinkLost(BridgeError):
    """There is no connection, and another try may succeed."""

    def __init__(self, endpoint: Endpoint, cause: str, *, refused: bool = False) -> None:
        super().__init__(
            "BRIDGE_UNREACHABLE",
            f"Cannot reach the bridge at {endpoint.url}: {cause}.",
            exit_code=ExitCode.NOT_FOUND,
        )
        self.refused = refused


class Link:
    """An open connection, whose feed begins after the event `since`."""

    def __init__(self, socket: WebSocketConnection, endpoint: Endpoint) -> None:
        self._socket = socket
        self._endpoint = endpoint
        since = dict(socket.handshake_headers).get(SEQ_HEADER, b"")
        if not since.isdigit():
            raise BridgeError(
                "BRIDGE_REFUSED",
                f"{endpoint.url} is a WebSocket server, but not a bridge.",
                correction="Take the address from the batch's live.json.",
            )
        self.since = int(since)

    async def send(self, message: ClientMessage) -> None:
        """Send a message. If the connection has ended, do nothing: `receive` will report that."""
        try:
            await self._socket.send_message(msgspec.json.encode(message).decode())
        except (ConnectionClosed, ProtocolError):
            return

    async def receive(self) -> list[ReceivedEvent] | None:
        """The next frame's events, or None after a normal close."""
        try:
            return events_in(await self._socket.get_message())
        except ConnectionClosed as closed:
            if closed.reason and closed.reason.code == NORMAL_CLOSE:
                return None
            if closed.reason and closed.reason.code == BAD_MESSAGE:
                raise BridgeError("BRIDGE_REQUEST_INVALID", f"{closed.reason.reason}.") from None
            raise LinkLost(self._endpoint, "the connection was lost") from None


@asynccontextmanager
async def dial(endpoint: Endpoint, since: int | str, selection: Selection) -> AsyncIterator[Link]:
    names = {"types": selection.types, "actor": selection.actors, "output": selection.output}
    query = urlencode({"since": [since], **names}, doseq=True)
    parts = urlsplit(endpoint.url)
    stream = await _open_stream(endpoint)
    try:
        async with open_nursery() as nursery:
            with trio.fail_after(_CONNECT_SECONDS):
                socket = await wrap_client_stream(
                    nursery,
                    stream,  # type: ignore[arg-type]
                    parts.netloc,
                    f"{parts.path or '/'}?{query}",
                    extra_headers=[(b"authorization", f"Bearer {endpoint.token}".strip().encode())],
                    max_message_size=_FRAME_BYTES,
                    receive_buffer_size=_RECEIVE_BYTES,
                )
            stream.is_established = True
            yield Link(socket, endpoint)
            nursery.cancel_scope.cancel()
    except ConnectionRejected as rejection:
        raise _error_of(rejection, endpoint) from None
    except (trio.TooSlowError, ProtocolError, EOFError):
        raise LinkLost(endpoint, "it did not answer") from None
    finally:
        await trio.aclose_forcefully(stream)


class _Transport(trio.abc.Stream):
    """Raises if the server hangs up in the handshake, where the library would wait for ever."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self.is_established = False

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        try:
            data = await self._stream.receive_some(max_bytes)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            data = b""
        if not (data or self.is_established):
            raise EOFError
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            await self._stream.send_all(data)
        except trio.BrokenResourceError:
            # What the server sent before it hung up, a normal close perhaps, is still to be read.
            return

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._stream)


async def _open_stream(endpoint: Endpoint) -> _Transport:
    host, port, secure = _place_of(endpoint)
    try:
        with trio.fail_after(_CONNECT_SECONDS):
            socket = await trio.open_tcp_stream(host, port)
            try:
                socket.setsockopt(SOL_SOCKET, SO_KEEPALIVE, True)
                return _Transport(await _start_tls(socket, host, endpoint) if secure else socket)
            except BaseException:
                await trio.aclose_forcefully(socket)
                raise
    except OSError:
        raise LinkLost(endpoint, "nothing is listening there", refused=True) from None
    except (trio.TooSlowError, trio.BrokenResourceError):
        raise LinkLost(endpoint, "it did not answer") from None


def _place_of(endpoint: Endpoint) -> tuple[str, int, bool]:
    try:
        parts = urlsplit(endpoint.url)
        if parts.scheme in ("ws", "wss") and parts.hostname:
            secure = parts.scheme == "wss"
            return parts.hostname, parts.port or (443 if secure else 80), secure
    except ValueError:
        pass
    raise BridgeError(
        "BRIDGE_ADDRESS_INVALID",
        "This is not the URL of a bridge.",
        value=endpoint.url,
        expected="ws://HOST:PORT/ or wss://HOST:PORT/",
    )


async def _start_tls(socket: trio.SocketStream, host: str, endpoint: Endpoint) -> trio.abc.Stream:
    """Shake hands and check the server's identity. The token is sent only after this."""
    if endpoint.fingerprint:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context = await trio.to_thread.run_sync(ssl.create_default_context)
    stream = trio.SSLStream(socket, context, server_hostname=host, https_compatible=True)
    try:
        await stream.do_handshake()
    except trio.BrokenResourceError as error:
        if not isinstance(error.__cause__, ssl.SSLCertVerificationError):
            raise
        cause = error.__cause__.verify_message
    else:
        if endpoint.fingerprint in (None, fingerprint_of(stream.getpeercert(binary_form=True))):
            return stream
        cause = "it has another fingerprint"
    raise BridgeError(
        "BRIDGE_UNTRUSTED", f"The certificate of {endpoint.url} is not trusted: {cause}."
    )


class _Reason(msgspec.Struct):
    code: str
    message: str
    correction: str | None = None


def _error_of(rejection: ConnectionRejected, endpoint: Endpoint) -> BridgeError:
    try:
        reason = msgspec.json.decode(rejection.body or b"", type=dict[str, _Reason])["error"]
    except (ValueError, msgspec.DecodeError, KeyError):
        reason = _Reason("BRIDGE_REFUSED", f"{endpoint.url} answered {rejection.status_code}.")
    if rejection.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return LinkLost(endpoint, reason.message.removesuffix("."))
    return BridgeError(reason.code, reason.message, correction=reason.correction)
