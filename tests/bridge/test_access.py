import errno
import logging
import socket
import ssl
import struct
from contextlib import AsyncExitStack

import pytest
import trio
from msgspec import structs

from ariadne_kit.bridge import BridgeError, ListenOptions, Port, _port, cancel_actor
from tests.bridge.support import (
    emit,
    outsider,
    port_of,
    raw_subscriber,
    refusal,
    served,
    until_closed,
)

NO_TOKEN = (401, "BRIDGE_TOKEN_REFUSED")
FOREIGN = (403, "BRIDGE_ORIGIN_REFUSED")


async def test_a_missing_or_wrong_token_is_refused_in_the_handshake():
    async with served() as (root, endpoint):
        emit(root, 1)
        token = endpoint.token
        for query in ("", "?token=", f"?token={token[:-1]}", "?token=%C3%A9%FF", "?since=99"):
            assert await refusal(endpoint.url + query) == NO_TOKEN
        for value in ("Bearer", "Bearer wrong", f"Basic {token}", token):
            header = {"Authorization": value}
            assert await refusal(endpoint.url, additional_headers=header) == NO_TOKEN
        header = {"Authorization": f"bearer {token}"}
        assert await refusal(endpoint.url, additional_headers=header) is None


async def test_only_allowed_origins_may_connect_even_with_the_token():
    options = ListenOptions(allow_origins=("http://LocalHost:8000/", "https://board.example:443"))
    async with served(options=options) as (_, endpoint):
        own = f"http://127.0.0.1:{port_of(endpoint)}"
        for origin in ("http://localhost:8000", "https://board.example", own):
            assert await refusal(endpoint.link, origin=origin) is None
        for origin in (
            "null",
            "http://localhost:8001",
            "http://localhost",
            "http://board.example",
            "https://board.example.other.example",
        ):
            assert await refusal(endpoint.link, origin=origin) == FOREIGN


async def test_the_token_is_in_no_log_and_no_repr(caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, logger="websockets")
    caplog.handler.setLevel(logging.DEBUG)
    async with served() as (root, endpoint), outsider(endpoint.link) as client:
        emit(root, 1)
        await client.frame()
    assert caplog.text
    assert endpoint.token not in f"{caplog.text} {endpoint} {endpoint!r}"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("not json", 1008),
        ("[]", 1008),
        (b"\xff\xfe", 1008),
        ('{"type": "cancel", "actor": "a", "more": ' + "[" * 30_000, 1008),
        ({"type": "é" * 200}, 1008),
        ({"type": "cancel"}, 1008),
        ({"type": "cancel", "actor": ""}, 1008),
        ({"type": "cancel", "actor": 7}, 1008),
        ("x" * 2**21, 1009),
    ],
    ids=lambda value: repr(value)[:24],
)
async def test_a_bad_message_closes_its_own_connection_only(message, code):
    async with served() as (root, endpoint), outsider(endpoint.link) as bystander:
        async with outsider(endpoint.link) as sender:
            await sender.send(message)
            assert await sender.rest() == []
            assert sender.socket.close_code == code
        emit(root, 1)
        assert (await bystander.frame())[0]["seq"] == 1


async def test_broken_connections_affect_only_themselves():
    async with served() as (root, endpoint), outsider(endpoint.link) as bystander:
        for request in (
            b"\x16\x03\x01\x00 not HTTP\r\n\r\n",
            b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
            b"GET / HTTP/1.1\r\nHost: \xff\r\nUpgrade: websocket\r\nConnection: \xff\r\n\r\n",
            b"GET /" + b"x" * 30_000,
        ):
            async with await trio.open_tcp_stream("127.0.0.1", port_of(endpoint)) as stream:
                await stream.send_all(request)
                assert b" 101 " not in await until_closed(stream)
        async with await raw_subscriber(endpoint) as stream:
            await stream.send_all(b"\xff" * 64)
            await until_closed(stream)
        emit(root, 500, "x" * 1000)
        async with await raw_subscriber(endpoint) as reset:
            reset.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        emit(root, 500)
        assert [event["seq"] for event in await bystander.take(1000)] == list(range(1, 1001))


@pytest.mark.limit("Subscribers of a bridge")
async def test_a_full_bridge_still_takes_cancels_and_a_place_is_freed_on_leaving():
    async with served() as (_, endpoint), AsyncExitStack() as stack:
        for _ in range(128):
            last = await stack.enter_async_context(await raw_subscriber(endpoint))
        assert await refusal(endpoint.link) == (503, "BRIDGE_FULL")
        assert await cancel_actor(endpoint, "nothing") is False
        await last.aclose()
        with trio.fail_after(60):
            while await refusal(endpoint.link):
                pass


@pytest.mark.limit("Subscribers of a bridge")
async def test_the_places_for_cancelling_are_limited_too():
    async with served() as (_, endpoint), AsyncExitStack() as stack:
        for _ in range(128 + 16):
            await stack.enter_async_context(
                await raw_subscriber(endpoint, "&types=cancel.finished")
            )
        with pytest.raises(BridgeError, match="already has 128 subscribers"):
            await cancel_actor(endpoint, "nothing")


@pytest.mark.limit("A message to the bridge")
async def test_a_message_may_have_64_kib():
    cancel = '{"type": "cancel", "actor": "a", "id": 1}'
    async with served() as (_, endpoint), outsider(endpoint.link) as sender:
        await sender.send(cancel.ljust(65536))
        assert (await sender.frame())[0]["type"] == "cancel.finished"
        await sender.send(cancel.ljust(65537))
        assert (await sender.rest(), sender.socket.close_code) == ([], 1009)


@pytest.mark.limit("Names in one filter of a subscription")
@pytest.mark.parametrize("name", ["types", "actor", "output"])
async def test_a_filter_may_have_256_names(name):
    async with served() as (_, endpoint):
        link = f"{endpoint.link}&{name}={','.join(f'batch/task-{n}' for n in range(256))}"
        assert await refusal(link) is None
        assert await refusal(f"{link},more") == (400, "BRIDGE_REQUEST_INVALID")


@pytest.mark.limit("Bridge connections that have not yet subscribed")
async def test_idle_sockets_are_limited_in_number_and_lock_nobody_out():
    async with served() as (_, endpoint), AsyncExitStack() as stack:
        idle = []
        for _ in range(65):
            stream = await trio.open_tcp_stream("127.0.0.1", port_of(endpoint))
            idle.append(await stack.enter_async_context(stream))
        with trio.fail_after(9):
            assert await until_closed(idle[0]) == b""
        assert await refusal(endpoint.link) is None


@pytest.mark.limit("Bridge connections that have not yet subscribed")
async def test_only_a_connection_that_has_not_subscribed_times_out(mock_clock):
    async with served() as (root, endpoint):
        idle = await trio.open_tcp_stream("127.0.0.1", port_of(endpoint))
        async with idle, outsider(endpoint.link) as subscriber:
            mock_clock.jump(10)
            mock_clock.rate = 1
            assert await until_closed(idle) == b""
            emit(root, 1)
            assert await subscriber.frame()


async def test_tls_serves_an_outside_client(tls):
    async with served(options=structs.replace(tls, listen="localhost:0")) as (root, endpoint):
        emit(root, 1)
        trust = ssl.create_default_context(cafile=tls.tls_cert)
        async with outsider(endpoint.link, ssl=trust) as client:
            root.journal.close()
            assert len(await client.rest()) == 1
    assert endpoint.url.startswith("wss://")
    assert client.socket.close_code == 1000


def test_listening_beyond_loopback_needs_tls_or_consent(tls, monkeypatch):
    asked = []

    def on_loopback_instead(address, real=socket.create_server, **options):
        asked.append(address)
        return real(("127.0.0.1", 0))

    monkeypatch.setattr(_port.socket, "create_server", on_loopback_instead)
    for listen in ("0.0.0.0:0", "[::]:0"):
        with pytest.raises(BridgeError, match="BRIDGE_NEEDS_TLS"):
            Port(ListenOptions(listen=listen))
    assert asked == []
    Port(ListenOptions(listen="0.0.0.0:1", insecure=True)).close()
    Port(structs.replace(tls, listen="0.0.0.0:2")).close()
    assert asked == [("0.0.0.0", 1), ("0.0.0.0", 2)]


@pytest.mark.parametrize("listen", [None, "0", ":0", "localhost:0", "127.0.0.1:0"])
def test_a_port_without_a_host_is_on_loopback(listen):
    with Port(ListenOptions(listen=listen)) as port, Port() as other:
        assert port.endpoint.url.startswith("ws://127.0.0.1:")
        assert port.endpoint.token != other.endpoint.token


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"listen": "localhost"}, "BRIDGE_ADDRESS_INVALID"),
        ({"listen": "70000"}, "BRIDGE_ADDRESS_INVALID"),
        ({"listen": "ws://localhost:0"}, "BRIDGE_ADDRESS_INVALID"),
        ({"allow_origins": ("*",)}, "BRIDGE_ORIGIN_INVALID"),
        ({"allow_origins": ("localhost:8000",)}, "BRIDGE_ORIGIN_INVALID"),
        ({"allow_origins": ("http://localhost/page.html",)}, "BRIDGE_ORIGIN_INVALID"),
        ({"tls_cert": None}, "BRIDGE_TLS_INVALID"),
        ({"tls_key": None}, "BRIDGE_TLS_INVALID"),
        ({"tls_key": "missing.pem"}, "BRIDGE_TLS_INVALID"),
    ],
)
def test_bad_options(tls, changes, code):
    with pytest.raises(BridgeError, match=code):
        Port(structs.replace(tls, **changes))


def test_a_port_in_use():
    with Port() as taken, pytest.raises(BridgeError) as caught:
        Port(ListenOptions(listen=str(number := port_of(taken.endpoint))))
    expected = f"Cannot listen on port {number} of 127.0.0.1: Address already in use."
    assert caught.value.message == expected


async def test_running_out_of_descriptors_does_not_end_the_program(monkeypatch):
    failures = [OSError(errno.EMFILE, "Too many open files")] * 2

    async def accept(listener, real=trio.SocketListener.accept):
        if failures:
            raise failures.pop()
        return await real(listener)

    monkeypatch.setattr(trio.SocketListener, "accept", accept)
    async with served() as (_, endpoint):
        assert await refusal(endpoint.link) is None
    assert failures == []
