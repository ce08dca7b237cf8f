"""The built-in agent's limits, at their true values. The heavy ones are in tests/limits/sdk.py."""

import socket
from contextlib import suppress

import pytest
import trio
import trio.testing

from ariadne_kit.agent import Policy, create_client, define_tool
from ariadne_kit.runtime import current_actor
from tests.agent.support import DONE, calls, takes
from tests.support.model_server import Failure, Reply
from tests.support.processes import alive, eventually, pids_in


@pytest.fixture
def agent(make_agent):
    return make_agent(policy=Policy(grace=0))


@pytest.mark.limit("Built-in agent: one tool result")
async def test_a_long_result_keeps_its_start_and_end(make_agent):
    def long(size: int):
        return "start".ljust(size - 7, "x") + "end\udcff"

    agent = make_agent(tools=[define_tool(long)])
    within, past = await agent.use_all("long", [{"size": 30_000}, {"size": 30_001}])
    assert len(within.result) == 30_000 and "left out" not in within.result
    assert len(past.result) <= 30_000 and "characters left out" in past.result
    assert (past.result[:5], past.result[-7:]) == ("start", r"end\xff")


@pytest.mark.limit("Built-in agent: one tool result")
async def test_a_flood_of_output_keeps_its_start_and_end(agent):
    lines = [f"printf '%{size}s' | tr ' ' x" for size in (24_000, 5_000_000)]
    within, past = await agent.use_all("run_command", [{"command": line} for line in lines])
    assert within.result.split("\n") == ["x" * 24_000, "[Exit code 0.]"]
    assert past.result.split("\n")[:3] == ["x" * 8_000, "[4976000 bytes left out]", "x" * 16_000]


@pytest.mark.limit("`read_file`")
async def test_a_page_ends_by_lines_or_by_characters(agent, workspace):
    (workspace / "tall").write_text("x\n" * 2_001)
    (workspace / "wide").write_text(("x" * 2_000 + "\n" + "x" * 2_001 + "\n") * 10)
    tall, wide = await agent.use_all("read_file", [{"path": "tall"}, {"path": "wide"}])
    assert tall.result.endswith("\n2000\tx\n[There is more: continue with offset=2001.]")
    whole, cut, *_, notice = wide.result.split("\n")
    assert whole == "1\t" + "x" * 2_000
    assert cut == "2\t" + "x" * 2_000 + " [The rest of this line is left out.]"
    assert 26_000 < len(wide.result) <= 28_000 and notice.endswith("offset=14.]")


@pytest.mark.limit("`list_files`, `search`")
async def test_long_lists_say_that_they_were_cut(agent, workspace):
    for number in range(501):
        (workspace / f"{number:03}").write_text("hit")
    each = [{"glob": "[0-4]*"}, {}]
    within, past = (r.result.split("\n") for r in await agent.use_all("list_files", each))
    assert len(within) == 500 and past[:500] == within and past[500].startswith("[1 more file")
    each = [{"pattern": "hit", "glob": "[01]*"}, {"pattern": "hit"}]
    within, past = (r.result.split("\n") for r in await agent.use_all("search", each))
    assert len(within) == 200 and past[:200] == within and past[200].startswith("[There are more")


@pytest.mark.limit("`run_command`")
@pytest.mark.parametrize(("args", "seconds"), [({}, 120), ({"timeout_seconds": 3600}, 3600)])
async def test_a_command_is_ended_in_time(agent, workspace, mock_clock, args, seconds):
    def work():
        return agent.use("run_command", command="sleep 100 & echo $! > pid; wait", **args)

    def is_running():
        return "process.started" in heard and pids_in(workspace / "pid")

    heard = []
    with current_actor().journal.listen(lambda event, _: heard.append(event.type)):
        result = await takes(seconds, mock_clock, work, once=is_running)
    assert result.error == f"[Timed out after {seconds} s and was ended.]"
    assert not alive(pids_in(workspace / "pid"))
    assert "<= 3600" in (await agent.use("run_command", command=":", timeout_seconds=3601)).error


@pytest.mark.limit("A command line of `run_command`")
async def test_a_command_that_the_system_would_not_take_is_explained(make_agent):
    each = [{"command": "true #".ljust(size, "x")} for size in (130_000, 130_001)]
    within, past = await make_agent().use_all("run_command", each)
    assert within.exit_code == 0 and "Put its text in a file" in past.error


@pytest.mark.limit("Built-in agent: nesting in a call's arguments")
async def test_deeply_nested_arguments_are_not_used(make_agent):
    agent = make_agent(tools=[define_tool(lambda a: "used", name="take")])
    within, past = await agent.use_all("take", [f'{{"a":{"[" * n}{"]" * n}}}' for n in (99, 100)])
    assert within.result == "used" and "nested over 100 levels" in past.error


@pytest.mark.limit("Built-in agent: calls running together")
async def test_the_seventeenth_call_waits(make_agent):
    begun, release = [], trio.Event()

    @define_tool(concurrent_safe=True, side_effects="none")
    async def hold():
        begun.append(1)
        await release.wait()

    agent = make_agent(tools=[hold])
    async with trio.open_nursery() as nursery:
        nursery.start_soon(agent.use_all, "hold", [{}] * 17)
        await eventually(lambda: len(begun) >= 16)
        await trio.testing.wait_all_tasks_blocked()
        assert len(begun) == 16
        release.set()
    assert len(begun) == 17


@pytest.mark.limit("A tool with `cancellable=False`, after a cancel")
async def test_an_uncancellable_call_has_ten_seconds(make_agent, mock_clock):
    begun = []

    @define_tool(cancellable=False)
    async def commit():
        agent.session.cancel()
        begun.append(1)
        await trio.sleep_forever()

    agent = make_agent(calls(("commit",)), tools=[commit])
    assert (await takes(10, mock_clock, agent.run, once=lambda: begun)).status == "cancelled"
    assert agent.results[0].result.startswith("Interrupted")


@pytest.mark.limit("One `AGENTS.md`")
@pytest.mark.parametrize("rest", ["", "!"])
async def test_only_the_start_of_agents_md_is_read(make_agent, workspace, rest):
    (workspace / "AGENTS.md").write_text("x" * 32_768 + rest)
    agent = make_agent(DONE)
    await agent.run()
    assert agent.requests[0].system.endswith("x" * 32_768)
    assert ("Only the first 32 KiB" in agent.warnings) == bool(rest)


@pytest.mark.limit("Retries of a model call")
async def test_a_call_is_retried_four_times_and_waits_a_minute_at_most(make_agent, mock_clock):
    waits = [0, 0, 0, 60, 0, 61]
    server = make_agent(*(Failure(429, headers={"retry-after": wait}) for wait in waits)).server
    session = create_client(model="m", base_url=server.base_url()).create_session()
    last_retry = []

    async def work():
        async with session.run("Go.") as events:
            async for event in events:
                last_retry.extend([event] * ("4 of 4" in str(event)))
        return session.last_result

    result = await takes(60, mock_clock, work, once=lambda: last_retry)
    assert (result.failure.kind, len(server.requests)) == ("rate_limit", 5)
    assert (await session.complete("Go.")).failure.reset_at and len(server.requests) == 6


@pytest.mark.limit("Retries of a model call")
async def test_ten_silent_minutes_are_an_outage(make_agent, mock_clock):
    agent = make_agent(Reply("…", ending="hang"))
    failure = (await takes(600, mock_clock, agent.run, once=agent.server.hanging.is_set)).failure
    assert failure.kind == "outage" and failure.message.endswith("it timed out.")


@pytest.mark.limit("Connecting to a model's server")
async def test_a_handshake_has_fifteen_seconds(mock_clock):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url, held = f"https://127.0.0.1:{listener.getsockname()[1]}", []

        def has_said_hello():
            with suppress(BlockingIOError):
                held.append(listener.accept()[0])
                return held[0].recv(1)

        client = create_client(model="m", base_url=url, max_retries=0)
        result = await takes(15, mock_clock, lambda: client.ask("Hello."), once=has_said_hello)
        held[0].close()
    assert result.failure.kind == "outage" and result.failure.message.endswith("it timed out.")


@pytest.mark.limit("Saving an agent session")
async def test_a_store_that_hangs_is_a_warning(make_agent, mock_clock):
    saves = []

    class Store:
        load = print

        async def save(self, session_id, state):
            saves.append(state)
            if len(saves) == 1:
                await trio.sleep_forever()

    agent = make_agent(DONE, session_store=Store())
    assert (await takes(10, mock_clock, agent.run, once=lambda: saves)).text == "Done."
    assert "may not be saved: it took over 10 s" in agent.warnings
