import json
import threading
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from ariadne_kit.runtime import (
    ActorStarted,
    BackgroundCall,
    _clock,
    current_actor,
    limit_winding_down,
    open_actor,
    open_runtime,
    publish,
    run_in_background,
)


async def stops(root):
    events = [json.loads(entry.data) for entry in await root.journal.cursor().read()]
    return {e["actor"]: (e["status"], e["reason"]) for e in events if e["type"] == "actor.stopped"}


async def with_a_child():
    async with open_actor("child"):
        await trio.sleep_forever()
    await trio.sleep_forever()


async def test_an_address_names_its_subtree_and_nothing_else():
    async with open_runtime() as root:
        for name in ("task/1", "task/2", "task-b/1"):
            root.spawn(name, with_a_child)
        await trio.testing.wait_all_tasks_blocked()
        assert await root.cancel_address("task", "budget")
        assert await root.cancel_address("task-b/1/child")
        assert not await root.cancel_address("task")
        assert not await root.cancel_address("")
        assert [actor.address for actor in root.walk()] == ["", "task-b/1"]
        assert (await stops(root))["task/2/child"] == ("cancelled", "budget")


async def test_a_crash_is_a_message_to_the_supervisor():
    async def crash():
        raise ValueError("bug")

    async with open_runtime() as root:
        sibling = root.spawn("sibling", trio.sleep_forever)
        child = root.spawn("child", crash)
        stopped = await root.receive()
        assert (stopped.actor, repr(stopped.error)) == (child, "ValueError('bug')")
        assert root.children == [sibling]
        assert await stops(root) == {"child": ("crashed", None)}


async def test_an_inline_actor_raises_its_own_exception():
    with pytest.raises(KeyError):
        async with open_actor("a"), open_actor("b"):
            raise KeyError


async def test_an_actor_that_winds_down_finishes_after_a_cancel(autojump_clock):
    async def work():
        with current_actor().interruptible():
            await trio.sleep_forever()
        await trio.sleep(5)
        return current_actor().cancel_reason

    async with open_runtime() as root:
        root.spawn("worker", work, winds_down=True).cancel("signal")
        assert (await root.receive()).result == "signal"


async def test_a_supervisor_hears_of_addresses_that_have_no_actor_yet():
    async with open_runtime() as root, open_actor("batch") as batch:
        batch.cancel_pending = lambda address, reason: address == "batch/pending"
        assert await root.cancel_address("batch/pending")
        assert not await root.cancel_address("batch/unknown")
        assert batch.cancel_reason is None


def test_callers_without_a_loop_share_one_thread_and_one_bus():
    async def where():
        return threading.current_thread(), current_actor().journal

    thread, journal = run_in_background(where)
    before = journal.last_seq
    publish(ActorStarted())
    assert run_in_background(where) == (thread, journal)
    assert thread is not threading.current_thread()
    assert journal.last_seq == before + 1


def test_a_background_call_can_be_cancelled_and_can_fail():
    call = BackgroundCall(trio.sleep_forever)
    call.cancel()
    with pytest.raises(InterruptedError):
        call.result()
    with pytest.raises(ValueError, match="non-negative"):
        run_in_background(trio.sleep, -1)


@pytest.mark.parametrize(("cpu_seconds", "counted"), [(0.01, 0), (5, 60)])
def test_a_silence_is_a_suspension_only_if_the_process_did_no_work(
    monkeypatch, cpu_seconds, counted
):
    now = {"wall": 0, "cpu": 0}
    readings = SimpleNamespace(monotonic=lambda: now["wall"], process_time=lambda: now["cpu"])
    monkeypatch.setattr(_clock, "time", readings)
    (clock := _clock.AwakeClock()).start_clock()
    now.update(wall=60, cpu=cpu_seconds)
    assert clock.current_time() == counted


async def test_a_block_can_go_on_for_a_while_after_the_first_cancel(autojump_clock):
    async with open_runtime(), open_actor("saving", winds_down=True) as actor:
        with limit_winding_down(60):
            await trio.sleep(100)
            actor.cancel()
            await trio.sleep(50)
            actor.cancel()
            await trio.sleep_forever()
        assert trio.current_time() == 160
        with limit_winding_down(5):
            await trio.sleep_forever()
        assert trio.current_time() == 165
