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
from .peer import OF_ONE_HOP, Peer
from .upstream import Upstream

GATEWAY_NAME = "gateway"
_LARGEST_REQUEST = 64 * 2**20
_CONNECT_SECONDS = 30
# The count comes last. It is worth this wait after the agent has hung up, but a reply that nobody
# reads goes on costing money.
_DRAIN_SECONDS = 2
_RESEND_SECONDS = 20
_KEY_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key")
_FRAMING = {b"upgrade", b"te", b"trailer", b"expect", b"transfer-encoding", b"content-length"}
_NEVER_RELAYED = {*OF_ONE_HOP, *_FRAMING, b"accept-encoding"}
_NOT_SENT_ON = {*_NEVER_RELAYED, *_KEY_HEADERS, b"cookie", b"x-http-method-override"}
_NOT_SENT_BACK = {*_NEVER_RELAYED, b"content-encoding", b"set-cookie", b"alt-svc"}

_Send = Callable[[h11.Event], Awaitable[None]]


def warm_up(upstream: Upstream) -> None:
    """Load what the first request would have to wait for. Keep this off the loop."""
    httpx2.AsyncClient(**client_options(upstream.url))
    has_price(None)


class Relay:
    route: GatewayRoute
    actor: Actor

    def __init__(
        self,
        upstream: Upstream,
        price: Price | None,
        hear: Callable[[AgentEvent | None], None],
        *,
        may_search: bool = True,
    ) -> None:
        """Unless the agent `may_search`, requests lose the provider's tools that reach the web.

        `hear` is told of each change to the ledger. Before a request is sent it gets a `status`
        event, and may prevent the request by cancelling the current actor.
        """
        self.upstream, self.ledger = upstream, RequestLedger(upstream.url, price)
        self._hear, self._may_search = hear, may_search
        self._owner = current_actor()
        self._may_ask_for_usage = True
        self._settled = trio.Event()

    @asynccontextmanager
    async def serving(self, listeners: list[trio.SocketListener]) -> AsyncIterator[None]:
        """Serve as a child of the current actor until the block ends."""
        url = self.upstream.base_url_at(listeners[0].socket.getsockname()[1])
        # It differs for each attempt, so that nobody else on this machine can spend the key.
        self.route = GatewayRoute(self.upstream.protocol, url, f"ariadne-{secrets.token_hex(16)}")
        timeout, scope = httpx2.Timeout(None, connect=_CONNECT_SECONDS), trio.CancelScope()
        self._client = httpx2.AsyncClient(timeout=timeout, **client_options(self.upstream.url))

        async def serve(task_status: trio.TaskStatus[None]) -> None:
            async with open_actor(GATEWAY_NAME, winds_down=True) as self.actor:
                with scope:
                    async with open_nursery() as nursery:
                        await nursery.start(trio.serve_listeners, self._serve_one, listeners)
                        task_status.started()

        async with self._client, open_nursery() as nursery:
            await nursery.start(serve)
            yield
            scope.cancel()
        self.ledger.close()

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
        agent = Peer(stream)
        with suppress(h11.ProtocolError, trio.BrokenResourceError):
            if isinstance(head := await agent.read(), h11.Request):
                await self._answer(agent, head, await _read_body(agent))

    async def _answer(self, agent: Peer, head: h11.Request, body: bytes | None) -> None:
        target, _, query = head.target.decode(errors="replace").partition("?")
        method, path = head.method.decode(), unquote(target)
        shown = [head.target, *(value for name, value in head.headers if name in _KEY_HEADERS)]
        is_billed = self.upstream.is_billed(method, path)
        if not (is_billed or self.upstream.is_free(method, path)):
            return await _refuse(agent, 404, "It serves only the model's own paths.")
        if not any(self.route.placeholder.encode() in text for text in shown):
            return await _refuse(agent, 401, "Send the placeholder from this attempt's variables.")
        if body is None:
            return await _refuse(agent, 413, f"A request may have {_LARGEST_REQUEST >> 20} MiB.")
        if is_billed:
            self._hear(StatusChanged(status="thinking"))
        if reason := self.actor.cancel_reason:
            self._owner.cancel(reason)  # An agent that has lost its gateway can get no further.
            return await _refuse(agent, 400, f"The attempt is being stopped ({reason}).")
        headers = [pair for pair in head.headers if pair[0] not in _NOT_SENT_ON]
        headers += [(b"accept-encoding", b"identity"), *self.upstream.credentials()]
        url = self.upstream.address_of(path, query)
        body = body if self._may_search else without_web_tools(body)
        exchange = Exchange(RelayedRequest(method, url, headers, body, is_billed), self.upstream)
        async with open_nursery() as nursery:

            async def notice_hang_up() -> None:
                with suppress(trio.BrokenResourceError):
                    while await agent.stream.receive_some():
                        pass
                nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS

            nursery.start_soon(notice_hang_up)
            if await self._relay(exchange, agent.write):  # A cut reply reaches the agent cut.
                await agent.write(h11.EndOfMessage())
            elif not exchange.status and exchange.failure:
                await _refuse(agent, 502, exchange.failure.message)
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
            self._hear(self.ledger.settle(exchange))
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
            headers.append((b"connection", b"close"))
            await send(h11.Response(status_code=response.status_code, headers=headers))
            async for chunk in response.aiter_bytes():
                offered = trio.current_time()
                await send(h11.Data(exchange.feed(chunk)))
                exchange.unread_seconds += trio.current_time() - offered
            await send(h11.Data(exchange.end()))
            return True
        finally:
            with trio.move_on_after(_DRAIN_SECONDS, shield=True), suppress(httpx2.HTTPError):
                await response.aclose()


async def _read_body(agent: Peer) -> bytes | None:
    """None if it is too large."""
    if agent.they_are_waiting_for_100_continue:
        await agent.write(h11.InformationalResponse(status_code=100, headers=[]))
    pieces, size = [], 0
    while isinstance(event := await agent.read(), h11.Data):
        size += len(event.data)
        if size <= _LARGEST_REQUEST:
            pieces.append(event.data)
    return b"".join(pieces) if size <= _LARGEST_REQUEST else None


async def _refuse(agent: Peer, status: int, reason: str) -> None:
    error = {"type": "gateway_error", "code": status, "message": f"Ariadne's gateway: {reason}"}
    await agent.refuse(status, json.dumps({"type": "error", "error": error}), "application/json")
