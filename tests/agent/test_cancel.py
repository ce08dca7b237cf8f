import json
import os
import signal
import subprocess
import sys
import threading

import pytest
import trio
import trio.testing

from ariadne_kit.agent import Policy, WorkspaceSessionStore, define_tool
from ariadne_kit.runtime import current_actor
from tests.agent.support import DONE, calls, shell
from tests.support.model_server import Failure, Reply
from tests.support.processes import (
    STUBBORN_TREE,
    TREE_SIZE,
    alive,
    eventually,
    pids_in,
)

QUICK = Policy(grace=0.1)
TREE = ("run_command", {"command": "set -- pids\n" + STUBBORN_TREE + "sleep 100"})
LATER = ("write_file", {"path": "later", "content": ""})
HANG = Reply("Half a", ending="hang")

CONTINUE = """
import sys
from ariadne_kit.agent import WorkspaceSessionStore, create_client
url, *ids = sys.argv[1:]
client = create_client(model="m", base_url=url, session_store=WorkspaceSessionStore())
for session_id in ids:
    session = client.create_session(session_id=session_id)
    list(session.run_sync("Go on."))
    print(session.last_result.status)
"""


async def wait_for(events, kind):
    async for event in events:
        if event.type == kind:
            return event
    raise AssertionError(f"no {kind} event")


async def never(request):
    await trio.sleep_forever()


@pytest.mark.parametrize("how", ["leave", "cancel", "thread", "scope", "address"])
async def test_cancelling_mid_stream_closes_the_connection(make_agent, provider, how):
    agent = make_agent(HANG, DONE, provider=provider)
    with trio.CancelScope() as scope:
        async with agent.session.run("first") as events:
            delta = await wait_for(events, "message.delta")
            if how == "cancel":
                agent.session.cancel()
            elif how == "thread":
                await trio.to_thread.run_sync(agent.session.cancel)
            elif how == "scope":
                scope.cancel()
            elif how == "address":
                await current_actor().cancel_address(delta.actor)
            if how != "leave":
                assert [event.status async for event in events] == ["cancelled"]
    await eventually(agent.server.disconnected.is_set)
    assert (await agent.run("second")).status == "completed"
    assert "Half a" not in json.dumps(agent.requests[-1].body)


async def test_sessions_continue_in_another_process_after_a_cancel_or_a_kill(make_agent, workspace):
    options = {"session_store": WorkspaceSessionStore(workspace), "policy": QUICK}
    streaming = make_agent(HANG, **options)
    async with streaming.session.run("stream") as events:
        await wait_for(events, "message.delta")

    in_tool = make_agent(calls(TREE, LATER), provider="anthropic", **options)
    async with in_tool.session.run("tool"):
        await eventually(lambda: len(pids_in(workspace / "pids")) == TREE_SIZE)
    assert alive(pids_in(workspace / "pids")) == []

    waiting = make_agent(shell("rm -rf pids"), approval_handler=never, **options)
    async with waiting.session.run("approval") as events:
        await wait_for(events, "approval.required")

    cancelled = (streaming, in_tool, waiting)
    assert {agent.session.last_result.status for agent in cancelled} == {"cancelled"}
    assert sorted(os.listdir(workspace)) == [".ariadne", "pids"]
    (workspace / "pids").unlink()
    heir = make_agent(DONE, DONE, DONE, calls(TREE, LATER), DONE, **options)
    ids = [*(agent.session.id for agent in cancelled), "killed"]
    argv = [sys.executable, "-uc", CONTINUE, heir.server.base_url(), *ids]
    with subprocess.Popen(argv, cwd=workspace, stdout=subprocess.PIPE) as program:
        try:
            await eventually(lambda: len(pids_in(workspace / "pids")) == TREE_SIZE)
        finally:
            program.send_signal(signal.SIGKILL)
        await eventually(lambda: not alive(pids_in(workspace / "pids")))
        assert program.stdout.read().split() == [b"completed"] * 3
    await heir.client.create_session(workspace, session_id="killed").complete("Go on.")
    first, second, third, _, after_the_kill = (request.results for request in heir.requests)
    assert first == []
    assert "after the tool had started" in second[0]
    assert "before the tool started" in second[1]
    assert "before the tool started" in third[0]
    started, not_started = after_the_kill
    assert "after the tool had started" in started
    assert "before the tool started" in not_started


async def test_cancelling_one_call_by_address_lets_the_run_go_on(make_agent, workspace):
    agent = make_agent(calls(TREE, LATER), DONE, policy=QUICK)
    async with agent.session.run("Do it.") as events:
        call = await wait_for(events, "tool.call")
        await eventually(lambda: len(pids_in(workspace / "pids")) == TREE_SIZE)
        assert await current_actor().cancel_address(f"{call.actor}/tool/1")
        assert alive(pids_in(workspace / "pids")) == []
        await wait_for(events, "message.completed")
    assert agent.session.last_result.status == "completed"
    assert "Interrupted" in agent.requests[-1].results[0]
    assert (workspace / "later").exists()


async def test_an_uncancellable_call_may_finish(make_agent):
    started, release = trio.Event(), trio.Event()

    @define_tool(cancellable=False)
    async def commit():
        started.set()
        await release.wait()
        return "committed"

    agent = make_agent(calls(("commit",)), tools=[commit])
    async with agent.session.run("Do it.") as events:
        await started.wait()
        agent.session.cancel()
        await trio.testing.wait_all_tasks_blocked()
        release.set()
        assert (await wait_for(events, "tool.result")).result == "committed"
    assert agent.session.last_result.status == "cancelled"


def test_run_sync_can_be_cancelled_or_dropped_before_it_is_read(make_agent):
    agent = make_agent(HANG, HANG)
    events = agent.session.run_sync("first")
    agent.session.cancel()
    assert list(events)[-1].status == "cancelled"
    agent.session.run_sync("second").close()
    assert agent.session.last_result.status == "cancelled"


async def test_a_backoff_can_be_cancelled(make_agent):
    agent = make_agent(Failure(429, headers={"retry-after": 50}), max_retries=1)
    async with agent.session.run("Do it.") as events:
        await wait_for(events, "status")
        assert (await wait_for(events, "status")).detail.endswith("Retry 1 of 1 in 50.0 s.")
    assert (agent.session.last_result.status, len(agent.requests)) == ("cancelled", 1)


async def test_the_readers_exception_comes_out_as_itself(make_agent):
    agent = make_agent(HANG)
    with pytest.raises(KeyError):
        async with agent.session.run("Do it.") as events:
            await wait_for(events, "message.delta")
            raise KeyError
    assert agent.session.last_result.status == "cancelled"


def test_run_sync_ends_with_its_loop_or_from_another_thread(make_agent):
    agent = make_agent(HANG, HANG, DONE)
    for event in agent.session.run_sync("first"):
        if event.type == "message.delta":
            break
    assert agent.server.disconnected.wait(60)
    for event in agent.session.run_sync("second"):
        if event.type == "message.delta":
            threading.Thread(target=agent.session.cancel).start()
    assert event.status == "cancelled"
    agent.session.cancel()  # With no run, it does nothing to the next.
    assert list(agent.session.run_sync("third"))[-1].final
