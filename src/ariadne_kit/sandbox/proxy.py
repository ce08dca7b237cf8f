"""The only ways out of a sandbox: an HTTP proxy, and forwarded ports of this machine's loopback.

Both listen inside the sandbox's network and connect from ours.
"""

import base64
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit

import h11
import trio

from ariadne_kit.gateway.peer import OF_ONE_HOP, READ_BYTES, Peer
from ariadne_kit.project.config.hosts import admitting, entry_for, is_local, parse_entry
from ariadne_kit.runtime import open_nursery

_CONNECT_SECONDS = 30
# Each costs Ariadne two descriptors, which one attempt must not use up for all.
_MOST_CONNECTIONS = 128
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError, h11.ProtocolError, OSError)


class _Refused(Exception):
    """Its arguments are the status and the text of the reply."""


class Proxy:
    def __init__(self, environ: Mapping[str, str], refused: Callable[[str], None]) -> None:
        """`environ` may name the user's own proxy. `refused` hears the entry that was lacking."""
        self._environ, self._refused = environ, refused
        self._allowed: Sequence[str] = ()
        self._open: dict[trio.CancelScope, tuple[str, int]] = {}
        self._room = trio.Semaphore(_MOST_CONNECTIONS)

    def allow(self, entries: Sequence[str]) -> None:
        """From now on only these can be reached, and connections to others are cut."""
        self._allowed = entries
        for scope, address in self._open.items():
            if not admitting(entries, *address):
                scope.cancel()

    async def serve(self, listener: trio.SocketListener, to: tuple[str, int] | None = None) -> None:
        """Serve as the proxy, or else pass each connection on `to` one address."""

        async def serve_one(client: trio.SocketStream) -> None:
            try:
                with suppress(_Refused, *_BROKEN):
                    await (self._forward(client, *to) if to else self._answer(Peer(client)))
            finally:
                client.socket.close()
                self._room.release()

        with listener.socket:
            async with open_nursery() as nursery:
                while True:
                    try:
                        client = await listener.accept()
                    except OSError:  # We have no descriptor to spare just now.
                        await trio.sleep(0.1)
                        continue
                    await self._room.acquire()
                    nursery.start_soon(serve_one, client)

    async def _forward(self, client: trio.SocketStream, host: str, port: int) -> None:
        async with self._reach(host, port, None) as server:
            await _splice(client, server)

    async def _answer(self, client: Peer) -> None:
        if not isinstance(request := await client.read(), h11.Request):
            return None
        try:
            is_tunnel, target = request.method == b"CONNECT", request.target.decode("latin-1")
            url, host, port = _address(f"https://{target}" if is_tunnel else target, is_tunnel)
            upstream = self._upstream(url.scheme, host, port)
            async with self._reach(host, port, upstream) as server:
                if not is_tunnel:
                    onward = Peer(server, we_serve=False)
                    return await _relay_request(request, url, client, onward, upstream)
                early = await _tunnel(server, upstream, url.netloc) if upstream else b""
                await client.stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n" + early)
                await server.send_all(client.trailing_data[0])
                await _splice(client.stream, server)
        except _Refused as refusal:
            await client.refuse(refusal.args[0], f"Ariadne's sandbox: {refusal.args[1]}\n")

    def _upstream(self, scheme: str, host: str, port: int) -> SplitResult | None:
        """The user's own proxy for an address, by the usual variables."""
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        def variable(name: str) -> str:
            return self._environ.get(name) or self._environ.get(name.upper(), "")

        named = variable(f"{scheme}_proxy") or variable("all_proxy")
        direct = {"no": variable("no_proxy")}
        if not named or is_local(host) or proxy_bypass_environment(f"{host}:{port}", direct):
            return None
        with suppress(ValueError):
            parts = urlsplit(named if "://" in named else f"http://{named}")
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return parts
        raise _Refused(502, "your own proxy must be an http:// or https:// address.")

    @asynccontextmanager
    async def _reach(
        self, host: str, port: int, upstream: SplitResult | None
    ) -> AsyncIterator[trio.abc.Stream]:
        """A connection to the address or to the proxy before it, for as long as it is allowed."""
        entry = entry_for(host, port)
        try:
            with trio.fail_after(_CONNECT_SECONDS):
                rule = admitting(self._allowed, host, port)
                server = (
                    await _connect(host, port, upstream, is_named=rule == host) if rule else None
                )
        except (OSError, trio.TooSlowError) as error:
            place = "your own proxy" if upstream else entry
            raise _Refused(502, f"{place} cannot be reached. {error}") from None
        if server is None:
            self._refused(entry)
            raise _Refused(403, f"{entry} is not in `sandbox.network`.")
        with trio.CancelScope() as scope:
            self._open[scope] = host, port
            self.allow(self._allowed)  # The list may have changed while we connected.
            try:
                yield server
            finally:
                del self._open[scope]
                await trio.aclose_forcefully(server)


def _address(target: str, is_tunnel: bool) -> tuple[SplitResult, str, int]:
    with suppress(ValueError):
        url = urlsplit(target)
        found = parse_entry(url.netloc.rpartition("@")[2])
        if found and "*" not in found[0] and (is_tunnel or url.scheme == "http"):
            host, port = found[0], found[1] or (443 if is_tunnel else 80)
            name = f"[{host}]" if ":" in host else host
            return (
                url._replace(netloc=f"{name}:{port}" if is_tunnel or found[1] else name),
                host,
                port,
            )
    raise _Refused(400, "this is a proxy. Send CONNECT, or a whole http:// address.")


async def _connect(
    host: str, port: int, upstream: SplitResult | None, *, is_named: bool
) -> trio.abc.Stream | None:
    """None if a wildcard admitted the name, and it leads to this machine or to its cloud's own."""
    if upstream and upstream.scheme == "https":
        name = upstream.hostname or ""
        return await trio.open_ssl_over_tcp_stream(
            name, upstream.port or 443, https_compatible=True
        )
    if upstream or is_named:
        address = (upstream.hostname or "", upstream.port or 80) if upstream else (host, port)
        return await trio.open_tcp_stream(*address)
    found = [
        str(each[4][0]) for each in await trio.socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM)
    ]
    if any(is_local(each) or ip_address(each).is_link_local for each in found):
        return None
    for each in found[:-1]:  # By number, since asking again for the name may give another.
        with suppress(OSError):
            return await trio.open_tcp_stream(each, port)
    return await trio.open_tcp_stream(found[-1], port)


def _login(upstream: SplitResult | None) -> list[tuple[bytes, bytes]]:
    if not upstream or not upstream.username:
        return []
    login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
    return [(b"proxy-authorization", b"Basic " + base64.b64encode(login))]


async def _tunnel(stream: trio.abc.Stream, upstream: SplitResult, target: str) -> bytes:
    """Have the user's proxy connect onwards. Returns what has already come from there."""
    proxy, headers = Peer(stream, we_serve=False), [(b"host", target.encode()), *_login(upstream)]
    await proxy.write(h11.Request(method="CONNECT", target=target, headers=headers))
    await proxy.write(h11.EndOfMessage())
    if (status := getattr(await proxy.read(), "status_code", 0)) // 100 != 2:
        raise _Refused(502, f"your own proxy answered {status} for {target}.")
    return proxy.trailing_data[0]


async def _relay_request(
    request: h11.Request, url: SplitResult, client: Peer, server: Peer, upstream: SplitResult | None
) -> None:
    """Pass on exactly one request: a second on the same connection could name another host."""
    target = url.geturl() if upstream else url._replace(scheme="", netloc="").geturl() or "/"
    headers = [(b"host", url.netloc.encode()), (b"connection", b"close"), *_login(upstream)]
    headers += (pair for pair in request.headers if pair[0] not in OF_ONE_HOP)

    async def send_request() -> None:
        with suppress(*_BROKEN):
            event: object = h11.Request(method=request.method, target=target, headers=headers)
            while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
                await server.write(event)
                event = await client.read()

    async with open_nursery() as nursery:
        nursery.start_soon(send_request)
        await _pour(server.stream, client.stream)
        nursery.cancel_scope.cancel()


async def _splice(one: trio.abc.Stream, other: trio.abc.Stream) -> None:
    async with open_nursery() as nursery:

        async def pour(source: trio.abc.Stream, sink: trio.abc.Stream) -> None:
            if not await _pour(source, sink):
                nursery.cancel_scope.cancel()

        nursery.start_soon(pour, one, other)
        await pour(other, one)


async def _pour(source: trio.abc.Stream, sink: trio.abc.Stream) -> bool:
    """Says whether the end was passed on too, so that the other direction may go on."""
    with suppress(*_BROKEN):
        while chunk := await source.receive_some(READ_BYTES):
            await sink.send_all(chunk)
        if isinstance(sink, trio.SocketStream):
            await sink.send_eof()
            return True
    return False
