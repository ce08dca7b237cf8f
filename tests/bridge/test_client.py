import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from msgspec import structs

from ariadne_kit.bridge import (
    BridgeError,
    Endpoint,
    Port,
    cancel_actor,
    open_bridge_sync,
    subscribe,
    subscribe_sync,
)
from ariadne_kit.runtime import BackgroundCall, open_actor, publish
from tests.bridge.support import Note, emit, flaky_proxy, other_server, output, served
from tests.support.processes import eventually


async def test_it_reconnects_from_its_last_seq_wherever_the_connection_breaks(tmp_path):
    path = tmp_path / "events.jsonl"
    chance = random.Random(4)
    # The third and fourth cuts fall in the handshake.
    cuts = itertools.chain([5000, 5000, 0, 40], iter(lambda: chance.randrange(200, 90_000), None))
    async with (
        served(path) as (root, endpoint),
        flaky_proxy(endpoint, cuts.__next__) as (link, connections),
        subscribe(link) as events,
    ):
        emit(root, 2500, "é")
        root.journal.close()
        received = [event.data async for event in events]
    assert received == path.read_bytes().splitlines()
    assert len(connections) > 5


async def test_now_means_the_first_connection_and_a_watch_survives_a_reconnection():
    cuts = iter([400, 2**30])
    async with served() as (root, endpoint), flaky_proxy(endpoint, cuts.__next__) as (link, _):
        emit(root, 5)
        async with subscribe(link, since="now") as events:
            events.watch("a")
            emit(root, 10)
            assert [event.seq for event in await events.read()] == list(range(6, 16))
            root.journal.append(output("live"), "a/1")
            [event] = await events.read()
    assert (event.seq, event.type, event.actor) == (None, "process.output", "a/1")
    assert dict(event)["text"] == event["text"] == "live"


async def test_watching_can_change():
    async def chatter(journal):
        while True:
            for actor in ("a", "b"):
                journal.append(output(actor), actor)
            await trio.sleep(0.005)

    async with served() as (root, endpoint), subscribe(endpoint, output="a") as events:
        root.spawn("chatter", chatter, root.journal)
        while (await anext(events)).actor != "a":
            pass
        events.watch("b")
        while (await anext(events)).actor != "b":
            pass
        assert {(await anext(events)).actor for _ in range(5)} == {"b"}


async def test_a_cancel_is_answered_while_events_are_unread():
    async with served() as (root, endpoint), subscribe(endpoint) as events:
        root.spawn("a", trio.sleep_forever)
        emit(root, 5000)
        assert await events.cancel("a")
        assert root.children == []
        assert not await events.cancel("a")
        assert (await anext(events)).seq == 1
        assert (await events.read())[0].seq == 2


async def test_it_gives_up_on_a_bridge_that_stays_away():
    cuts = itertools.chain([400], itertools.repeat(0))
    async with served() as (root, endpoint), flaky_proxy(endpoint, cuts.__next__) as (link, _):
        async with subscribe(link, patience=0.05) as events:
            emit(root, 10)
            with pytest.raises(BridgeError, match="BRIDGE_UNREACHABLE") as caught:
                await events.read()
        assert endpoint.token not in str(caught.value)


async def test_it_gives_up_on_a_bridge_that_accepts_and_then_always_fails(tmp_path):
    async with served(tmp_path / "events.jsonl") as (root, endpoint):
        emit(root, 2000)
        root.journal.path.unlink()
        async with subscribe(endpoint, patience=0.05) as events:
            with pytest.raises(BridgeError, match="BRIDGE_UNREACHABLE"):
                await events.read()


async def test_it_does_not_skip_events_that_have_expired():
    async with served() as (root, endpoint), subscribe(endpoint) as events:
        emit(root, 10_050)
        with pytest.raises(BridgeError, match="JOURNAL_SEQ_EXPIRED"):
            await events.read()


async def test_another_websocket_server_is_named_as_such():
    with other_server(list, {}) as link, pytest.raises(BridgeError, match="but not a bridge"):
        async with subscribe(link):
            pass


async def test_errors_on_connecting(tmp_path):
    (tmp_path / "bad.json").write_text("{")
    with Port() as closed:
        pass
    async with served() as (_, endpoint):
        for source, code in [
            (endpoint.url, "BRIDGE_TOKEN_REFUSED"),
            (Endpoint(endpoint.url, "wrong"), "BRIDGE_TOKEN_REFUSED"),
            (closed.endpoint, "BRIDGE_UNREACHABLE"),
            (endpoint.link.replace("ws:", "http:"), "BRIDGE_ADDRESS_INVALID"),
            (tmp_path / "live.json", "BRIDGE_NOT_FOUND"),
            (str(tmp_path / "bad.json"), "BRIDGE_NOT_FOUND"),
        ]:
            with pytest.raises(BridgeError, match=code):
                async with subscribe(source):
                    pass
        with pytest.raises(BridgeError, match="BRIDGE_REQUEST_INVALID"):
            await cancel_actor(endpoint, "")


async def test_with_tls_it_trusts_the_certificate_that_the_endpoint_names(tls, tmp_path):
    async with served(options=tls) as (root, endpoint):
        endpoint.write(tmp_path / "live.json")
        for source in (structs.replace(endpoint, fingerprint="0" * 64), endpoint.link):
            with pytest.raises(BridgeError, match="BRIDGE_UNTRUSTED"):
                await cancel_actor(source, "a")
        async with subscribe(tmp_path / "live.json") as events:
            emit(root, 3)
            root.journal.close()
            assert [event.seq async for event in events] == [1, 2, 3]


async def test_a_client_that_reads_only_after_the_bridge_has_closed_gets_the_rest():
    async def serve(task_status):
        async with served() as (root, endpoint):
            task_status.started(endpoint)
            await eventually(connected.is_set)
            emit(root, 1500)

    connected = trio.Event()
    async with trio.open_nursery() as server, subscribe(await server.start(serve)) as events:
        connected.set()
        await eventually(lambda: not server.child_tasks)
        assert len([event async for event in events]) == 1500


def test_a_program_without_a_loop_serves_follows_and_cancels():
    async def job():
        async with open_actor("job") as actor:
            await trio.sleep_forever()
        return actor.cancel_reason

    with open_bridge_sync() as endpoint, subscribe_sync(endpoint.link, since="now") as events:
        with pytest.raises(TimeoutError):
            events.read(timeout=0)
        publish(Note(text="hello"))
        assert next(events)["text"] == "hello"
        call = BackgroundCall(job)
        assert next(events).type == "actor.started"
        events.watch("job")
        assert events.cancel("job")
        assert call.result() == "user"


def test_a_blocking_reader_ends_with_the_bridge_or_when_another_thread_closes_it():
    with ThreadPoolExecutor() as threads:
        with open_bridge_sync() as endpoint:
            with subscribe_sync(endpoint, since="now") as closed:
                waiting = threads.submit(list, closed)
                closed.close()
                assert waiting.result() == []
            opening = subscribe_sync(endpoint, since="now")
            reading = threads.submit(list, opening.__enter__())
            publish(Note(text="last"))
        assert [event["text"] for event in reading.result()] == ["last"]
        opening.__exit__(None, None, None)
    with pytest.raises(BridgeError, match="BRIDGE_UNREACHABLE"), subscribe_sync(endpoint):
        pass
