"""The actor that relays an agent's requests to its provider, with the real key put in."""

import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import unquote

import h11
import httpx2
import trio

from ariadne_kit.agent import (
    AgentEvent,
    AgentFailed,
    Price,
    StatusChanged,
    client_options,
    has_price,
)
from ariadne_kit.project.config.programs import GatewayRoute
from ariadne_kit.runtime import Actor, current_actor, open_actor, open_nursery

from .exchange import Exchange, RelayedRequest, without_web_tools
from .ledger import RequestLedger
from .upstream import Upstream

GATEWAY_NAME = "gateway"
_LARGEST_REQUEST = 64 * 2**20
_READ_BYTES = 2**20
_CONNECT_SECONDS = 30
# The count comes last. It is worth this wait after the agent has hung up, but a reply that nobody
# reads goes on costing money.
_DRAIN_SECONDS = 2
_RESEND_SECONDS = 20
_KEY_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key")
_OF_ONE_HOP = {
    *(b"host", b"connection", b"keep-alive", b"upgrade", b"te", b"trailer", b"expect"),
    *(b"transfer-encoding", b"content-length", b"accept-encoding", b"proxy-authorization"),
}
_NOT_SENT_ON = {*_OF_ONE_HOP, *_KEY_HEADERS, b"cookie", b"x-http-method-override"}
_NOT_SENT_BACK = {*_OF_ONE_HOP, b"content-encoding", b"set-cookie", b"alt-svc"}

_Send = Callable[[h11.Event], Awaitable[None]]


def warm_up(upstream: Upstream) -> None:
    """Load what the first request would have to wait for. Keep this off the loop."""
    httpx2.AsyncClient(**client_options(upstream.url))
    has_price(None)


@asynccontextmanager
async def open_gateway(
    upstream: Upstream,
    price: Price | None,
    hear: Callable[[AgentEvent | None, RequestLedger], None],
    listeners: list[trio.SocketListener] | None = None,
    *,
    may_search: bool = True,
) -> AsyncIterator["Relay"]:
    """Serve as a child of the current actor until the block ends, by default on a free port.

    Unless the agent `may_search`, requests lose the tools that reach the web from the provider.

    `hear` is told of each change to the ledger. Before a request is sent it gets a `status` event,
    and may prevent the request by cancelling the current actor.
    """
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    async with (
        httpx2.AsyncClient(timeout=timeout, **client_options(upstream.url)) as client,
        open_nursery() as nursery,
    ):
        relay = Relay(upstream, client, RequestLedger(upstream.url, price), hear, may_search)
        await nursery.start(
            relay.serve, listeners or await trio.open_tcp_listeners(0, host="127.0.0.1")
        )
        yield relay
        relay.serving.cancel()
    relay.ledger.close()


class Relay:
    route: GatewayRoute
    actor: Actor

    def __init__(
        self,
        upstream: Upstream,
        client: httpx2.AsyncClient,
        ledger: RequestLedger,
        hear: Callable[[AgentEvent | None, RequestLedger], None],
        may_search: bool,
    ) -> None:
        self.upstream, self.ledger = upstream, ledger
        self.serving = trio.CancelScope()
        self._client, self._hear, self._may_search = client, hear, may_search
        self._owner = current_actor()
        self._may_ask_for_usage = True
        self._settled = trio.Event()

    async def serve(
        self, listeners: list[trio.SocketListener], task_status: trio.TaskStatus[None]
    ) -> None:
        url = self.upstream.base_url_at(listeners[0].socket.getsockname()[1])
        # It differs for each attempt, so that nobody else on this machine can spend the key.
        self.route = GatewayRoute(self.upstream.protocol, url, f"ariadne-{secrets.token_hex(16)}")
        async with open_actor(GATEWAY_NAME, winds_down=True) as self.actor:
            with self.serving:
                async with open_nursery() as nursery:
                    await nursery.start(trio.serve_listeners, self._serve_one, listeners)
                    task_status.started()

    async def drain(self) -> None:
        """Once the agent is gone, give the requests in flight a moment to be counted."""
        is_wanted = self._owner.cancel_reason in (None, "budget")
        with trio.move_on_after(_DRAIN_SECONDS if is_wanted else 0):
            while self.ledger.open:
                self._settled = trio.Event()
                await self._settled.wait()

    async def blame(self) -> AgentFailed | None:
        """The provider's failure, if the agent's requests ended in one that it did not provoke."""

        async def discard(_: h11.Event) -> None:
            pass

        async def resend(call: RelayedRequest) -> Exchange:
            exchange = Exchange(call, self.upstream)
            with trio.move_on_after(_RESEND_SECONDS):
                await self._relay(exchange, discard)
            if not exchange.status:
                exchange.break_off("did not answer")
            return exchange

        with self._owner.interruptible():
            return await self.ledger.blame(resend)
        return None

    async def _serve_one(self, stream: trio.SocketStream) -> None:
        with suppress(h11.ProtocolError, trio.BrokenResourceError):
            await self._answer(_AgentConnection(stream))

    async def _answer(self, agent: "_AgentConnection") -> None:
        head, body = await agent.read_request()
        target, _, query = head.target.decode(errors="replace").partition("?")
        method, path, send = head.method.decode(), unquote(target), agent.send
        shown = [head.target, *(value for name, value in head.headers if name in _KEY_HEADERS)]
        is_billed = self.upstream.is_billed(method, path)
        if not (is_billed or self.upstream.is_free(method, path)):
            return await _refuse(send, 404, "It serves only the model's own paths.")
        if not any(self.route.placeholder.encode() in text for text in shown):
            return await _refuse(send, 401, "Send the placeholder from this attempt's variables.")
        if body is None:
            return await _refuse(send, 413, f"A request may have {_LARGEST_REQUEST >> 20} MiB.")
        if is_billed:
            self._hear(StatusChanged(status="thinking"), self.ledger)
        if reason := self.actor.cancel_reason:
            self._owner.cancel(reason)  # An agent that has lost its gateway can get no further.
            return await _refuse(send, 400, f"The attempt is being stopped ({reason}).")
        headers = [pair for pair in head.headers if pair[0] not in _NOT_SENT_ON]
        headers += [(b"accept-encoding", b"identity"), *self.upstream.credentials()]
        url = self.upstream.address_of(path, query)
        body = body if self._may_search else without_web_tools(body)
        exchange = Exchange(RelayedRequest(method, url, headers, body, is_billed), self.upstream)
        async with open_nursery() as nursery:

            async def notice_hang_up() -> None:
                await agent.wait_for_hang_up()
                nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS

            nursery.start_soon(notice_hang_up)
            if await self._relay(exchange, send):  # A reply that was cut reaches the agent cut.
                await send(h11.EndOfMessage())
            elif not exchange.status and exchange.failure:
                await _refuse(send, 502, exchange.failure.message)
            nursery.cancel_scope.cancel()
        return None

    async def _relay(self, exchange: Exchange, send: _Send) -> bool:
        """Pass the reply on, and say whether it came to a proper end."""
        self.ledger.admit(exchange)
        try:
            asking = exchange.call.asking_for_usage() if self._may_ask_for_usage else None
            if not await self._stream(exchange, asking, send):
                await self._stream(exchange, None, send)
                self._may_ask_for_usage = not exchange.is_accepted
            return True
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            exchange.was_sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            how = "broke off its reply" if exchange.was_sent else "cannot be reached"
            exchange.break_off(f"{how} ({str(error)[:200] or type(error).__name__})")
            return False
        finally:
            self._hear(self.ledger.settle(exchange), self.ledger)
            self._settled.set()

    async def _stream(self, exchange: Exchange, asking: bytes | None, send: _Send) -> bool:
        """Returns False if the provider refused the request with our addition, `asking`."""
        call, secret = exchange.call, self.upstream.secret.encode()
        request = httpx2.Request(
            call.method, call.url, headers=call.headers, content=asking or call.body
        )
        response = await self._client.send(request, stream=True)
        try:
            if asking and response.status_code in (400, 422):
                return False
            exchange.begin(response.status_code, response.headers, hides_usage=bool(asking))
            headers = [
                (name.lower(), value)
                for name, value in response.headers.raw
                if name.lower() not in _NOT_SENT_BACK and not (secret and secret in value)
            ]
            await send(_head(response.status_code, headers))
            async for chunk in response.aiter_bytes():
                offered = trio.current_time()
                await send(h11.Data(exchange.feed(chunk)))
                exchange.unread_seconds += trio.current_time() - offered
            await send(h11.Data(exchange.end()))
            return True
        finally:
            with trio.move_on_after(_DRAIN_SECONDS, shield=True), suppress(httpx2.HTTPError):
                await response.aclose()


class _AgentConnection:
    """One request and its reply. An ASGI server here would add a third to the gateway's delay."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream, self._http = stream, h11.Connection(h11.SERVER)

    async def read_request(self) -> tuple[h11.Request, bytes | None]:
        """The body is None if it is too large. Raises h11.ProtocolError if no request comes."""
        head = await self._next_event()
        if not isinstance(head, h11.Request):
            raise h11.RemoteProtocolError("The agent hung up.")
        if self._http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        pieces, size = [], 0
        while isinstance(event := await self._next_event(), h11.Data):
            size += len(event.data)
            if size <= _LARGEST_REQUEST:
                pieces.append(event.data)
        return head, b"".join(pieces) if size <= _LARGEST_REQUEST else None

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._stream.receive_some(_READ_BYTES))
        return event

    async def send(self, event: h11.Event) -> None:
        """It is no error that the agent has hung up, since the rest of the reply still counts."""
        if isinstance(event, h11.Data) and not event.data:
            return  # An empty chunk would end the reply.
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(self._http.send(event) or b"")

    async def wait_for_hang_up(self) -> None:
        with suppress(trio.BrokenResourceError):
            async for _ in self._stream:
                pass


def _head(status: int, headers: list[tuple[bytes, bytes]]) -> h11.Response:
    return h11.Response(status_code=status, headers=[*headers, (b"connection", b"close")])


async def _refuse(send: _Send, status: int, reason: str) -> None:
    error = {"type": "gateway_error", "code": status, "message": f"Ariadne's gateway: {reason}"}
    await send(_head(status, [(b"content-type", b"application/json")]))
    await send(h11.Data(json.dumps({"type": "error", "error": error}).encode()))
    await send(h11.EndOfMessage())
