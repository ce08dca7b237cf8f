import json
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
import trio

from ariadne_kit.bridge import Port, open_bridge, serve_port
from ariadne_kit.bridge._feed import Feed
from ariadne_kit.bridge._protocol import Selection
from ariadne_kit.runtime import ActorStarted, Journal, open_actor, open_runtime
from tests.bridge.support import (
    emit,
    output,
    outsider,
    port_of,
    raw_subscriber,
    refusal,
    served,
    stored,
)
from tests.support.processes import eventually


async def test_a_client_that_joins_late_drops_and_returns_gets_exactly_the_journal(tmp_path):
    path = tmp_path / "events.jsonl"
    async with served(path) as (root, endpoint):
        emit(root, 3000, 'naïve \u2028 "text"\n')
        async with outsider(endpoint.link, close_timeout=0) as first:
            events = (await first.take(700))[:700]
        emit(root, 500)
        header = {"Authorization": f"Bearer {endpoint.token}"}
        async with outsider(f"{endpoint.url}?since=700", additional_headers=header) as second:
            events += await second.take(100)
            emit(root, 500)
            root.journal.close()
            events += await second.rest()
    assert second.socket.close_code == 1000
    assert len(events) == 4000
    assert events == stored(path)


async def test_frames_hold_many_events_and_fit_a_default_client(tmp_path):
    async with served(tmp_path / "events.jsonl") as (root, endpoint):
        emit(root, 200, "x" * 15_000)
        async with outsider(endpoint.link) as client:
            first = await client.frame()
            assert len(first) > 1
            assert len(first + await client.take(200 - len(first))) == 200


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("types=test.note", [1, 2, 3]),
        ("types=actor.started,nothing", [4]),
        ("types=actor.*&types=nothing", [4]),
        ("actor=a", [1, 2, 4]),
        ("actor=a/1&actor=ab", [2, 3]),
        ("actor=a&types=test.*&since=1", [2]),
        ("types=&actor=", [1, 2, 3, 4]),
        ("since=now", []),
    ],
)
async def test_filters(query, expected):
    async with served() as (root, endpoint):
        for actor in ("a", "a/1", "ab"):
            emit(root, 1, actor=actor)
        root.journal.append(ActorStarted(), "a/2")
        async with outsider(f"{endpoint.link}&{query}") as client:
            root.journal.close()
            assert [event["seq"] for event in await client.rest()] == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", [1, 2]),
        ("output=a", [1, "mine", 2]),
        ("types=process.output", ["mine", "theirs"]),
        ("types=process.output&actor=ab", ["theirs"]),
        ("types=process.*", []),
    ],
)
async def test_live_output_goes_only_to_those_who_ask_and_keeps_its_place(query, expected):
    async with served() as (root, endpoint), outsider(f"{endpoint.link}&{query}") as client:
        emit(root, 1)
        root.journal.append(output("mine"), "a/1")
        root.journal.append(output("theirs"), "ab")
        emit(root, 1)
        root.journal.close()
        assert [event.get("seq") or event["text"] for event in await client.rest()] == expected


@pytest.mark.limit("Live output that one subscriber has not read")
async def test_unread_live_output_is_dropped_and_stored_events_are_not():
    async with open_runtime() as root:
        feed = Feed(root.journal, root.journal.cursor(), Selection(output=("a",)))
        for _ in range(100):
            root.journal.append(output("x" * 50_000), "a")
            emit(root, 1)
        assert 2**20 <= feed.queued_bytes < 2**20 + 51_000
        events = [json.loads(event) for event in await feed.read()]
        assert [event["seq"] for event in events if "seq" in event] == list(range(1, 101))


async def test_a_subscriber_that_never_reads_holds_up_nobody_and_is_cut_off_at_the_end(tmp_path):
    async with AsyncExitStack() as outlives:
        async with served(tmp_path / "events.jsonl") as (root, endpoint):
            await outlives.enter_async_context(await raw_subscriber(endpoint))
            async with outsider(endpoint.link) as reader:
                emit(root, 1000, "x" * 15_000)
                events = await reader.take(1000)
        assert [event["seq"] for event in events] == list(range(1, 1001))


async def test_leaving_the_block_drains_and_closes_normally_even_when_cancelled():
    async def read(link, task_status):
        async with outsider(link) as client:
            task_status.started()
            assert len(await client.rest()) == 1000
            assert client.socket.close_code == 1000

    async with trio.open_nursery() as readers, open_runtime() as root:
        with trio.CancelScope() as scope:
            async with open_bridge() as endpoint:
                await readers.start(read, endpoint.link)
                emit(root, 1000)
                scope.cancel()
                await trio.sleep_forever()
    with pytest.raises(OSError, match="attempts to connect"):
        await trio.open_tcp_stream("127.0.0.1", port_of(endpoint))


async def test_an_unwatched_bridge_adds_no_event_and_no_wait(autojump_clock):
    async with open_runtime() as root, serve_port(Port()):
        pass
    assert (root.journal.last_seq, trio.current_time()) == (0, 0)


def test_an_unwatched_bridge_does_not_load_the_websocket_library():
    program = (
        "import sys, ariadne_kit.bridge as bridge\n"
        "with bridge.open_bridge_sync(): pass\n"
        "assert 'wsproto' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_a_since_that_has_expired_or_is_yet_to_come_is_an_error():
    async with served() as (root, endpoint):
        async with outsider(endpoint.link) as overtaken:
            emit(root, 10_050)
            assert await overtaken.rest() == []
            assert overtaken.socket.close_code == 4410
        assert await refusal(endpoint.link) == (410, "JOURNAL_SEQ_EXPIRED")
        assert await refusal(f"{endpoint.link}&since=10051") == (400, "JOURNAL_SEQ_UNKNOWN")
        for since in ("-1", "1.5", "soon", "9" * 5000):
            assert await refusal(f"{endpoint.link}&since={since}") == (
                400,
                "BRIDGE_REQUEST_INVALID",
            )


async def test_a_cancel_ends_one_subtree_and_a_plain_one_adds_nothing_to_the_feed(tmp_path):
    async with served(tmp_path / "events.jsonl") as (root, endpoint):
        for name in ("a/1", "a/2", "ab"):
            root.spawn(name, trio.sleep_forever)
        async with outsider(endpoint.link) as client:
            await client.send({"type": "cancel", "actor": "nobody"})
            await client.send({"type": "cancel", "actor": "a"})
            await eventually(lambda: len(root.children) == 1)
            assert root.children[0].address == "ab"
            root.journal.close()
            events = await client.rest()
    assert events == stored(tmp_path / "events.jsonl")
    assert [event["reason"] for event in events[3:]] == ["user", "user"]


async def test_a_cancel_holds_when_its_sender_leaves_at_once():
    async with served() as (root, endpoint):
        root.spawn("a", trio.sleep_forever)
        async with outsider(endpoint.link) as client:
            await client.send({"type": "cancel", "actor": "a"})
        assert (await root.receive()).actor.cancel_reason == "user"


async def test_the_feed_goes_on_during_a_slow_cancel_and_the_answer_outlasts_the_journal():
    cancelled, may_finish = trio.Event(), trio.Event()

    async def slow(root):
        async with open_actor("slow", winds_down=True) as actor:
            with actor.interruptible():
                await trio.sleep_forever()
            cancelled.set()
            await may_finish.wait()
        root.journal.close()

    async with served() as (root, endpoint), trio.open_nursery() as nursery:
        nursery.start_soon(slow, root)
        async with outsider(f"{endpoint.link}&since=1") as client:
            await client.send({"type": "cancel", "actor": "slow", "id": "first"})
            await cancelled.wait()
            emit(root, 1)
            assert (await client.frame())[0]["type"] == "test.note"
            await client.send({"type": "cancel", "actor": "nobody", "id": 2})
            [missed] = await client.frame()
            assert (missed["id"], missed["found"]) == (2, False)
            may_finish.set()
            stopped, answer = await client.rest()
    assert stopped["type"] == "actor.stopped"
    assert answer == {
        "type": "cancel.finished",
        "time": answer["time"],
        "actor": "bridge",
        "id": "first",
        "target": "slow",
        "found": True,
    }


async def test_the_bridge_serves_the_whole_tree_from_inside_any_actor():
    async with open_runtime(Journal()) as root, open_actor("inner"), open_bridge() as endpoint:
        emit(root, 1, actor="outer")
        async with outsider(endpoint.link) as client:
            assert [event["actor"] for event in await client.take(2)] == ["inner", "outer"]
