import json
import subprocess
import sys

import pytest

import ariadne_kit.agent as sdk
from ariadne_kit.agent import InMemorySessionStore, Usage, WorkspaceSessionStore
from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import open_actor, open_runtime
from tests.agent.support import DONE, calls, shell
from tests.support.model_server import Call, Failure, Reply
from tests.support.processes import eventually


def test_reading_events_loads_nothing_heavy():
    code = "import sys, ariadne_kit.agent; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"anthropic", "openai", "mcp", "jsonschema", "tree_sitter", "httpx2"}
    assert "ariadne_kit.solver" not in loaded


def test_a_plain_run_loads_no_model_client_gateway_sandbox_or_cluster():
    code = "import sys, ariadne_kit.app.run.batch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    names = {name.removeprefix("ariadne_kit.") for name in loaded}
    ours = {
        name for name in names if name.startswith(("agent.", "gateway.", "sandbox.", "cluster"))
    }
    assert ours == {"agent._events", "gateway.upstream", "sandbox.base"}
    assert not names & {"asyncio", "anyio", "h11", "httpx2", "wsproto"}


def test_every_public_name_resolves():
    assert all(getattr(sdk, name) for name in sdk.__all__)
    assert sdk.create_aricode is sdk.create_ariadne is sdk.create_client


async def test_the_agent_fixes_a_failing_test(make_agent, provider, workspace):
    (workspace / "add.py").write_text("def add(a, b):\n    return a - b\n")
    check = f"{sys.executable} -B -S -c 'from add import add; assert add(1, 2) == 3'"
    edit = {"path": "add.py", "old_string": "a - b", "new_string": "a + b"}
    script = [shell(check), calls(("edit_file", edit)), shell(check), Reply("It adds now.")]
    agent = make_agent(*script, provider=provider)
    result = await agent.run()
    assert [event.exit_code for event in agent.results] == [1, None, 0]
    assert "AssertionError" in agent.requests[1].results[0]
    assert (result.status, result.text, result.turns) == ("completed", "It adds now.", 4)
    assert result.usage == Usage(input_tokens=400, output_tokens=40) == agent.session.usage


async def test_events_come_in_order_with_their_fields(make_agent, provider, workspace):
    (workspace / "a.txt").write_text("hello\n")
    first = Reply("Let me look at it.", [Call("read_file", {"path": "a.txt"}, "c1")])
    agent = make_agent(first, DONE, provider=provider)
    await agent.run()
    assert [(e.turn, e.type) for e in agent.events if e.type != "message.delta"] == [
        *((1, kind) for kind in ("status", "usage", "message.completed", "tool.call")),
        *((1, kind) for kind in ("observation", "tool.result", "turn.completed")),
        *((2, kind) for kind in ("status", "usage", "message.completed", "turn.completed")),
    ]
    assert all(e.session_id == agent.session.id and e.timestamp.endswith("Z") for e in agent.events)
    assert len(agent.of("message.delta")) > 2
    assert agent.streamed == "Let me look at it.Done."
    assert [event.final for event in agent.of("message.completed")] == [False, True]
    assert [(e.tool_calls, e.final) for e in agent.of("turn.completed")] == [(1, False), (0, True)]
    [call], [result], [seen] = agent.of("tool.call"), agent.results, agent.of("observation")
    assert (call.id, call.name, call.args) == ("c1", "read_file", {"path": "a.txt"})
    assert (result.name, result.result, result.error) == ("read_file", "1\thello", None)
    assert (seen.kind, seen.text) == ("read", "read a.txt")


async def test_a_run_is_a_subtree_of_the_current_actor(make_agent):
    agent = make_agent(shell("true"), DONE)
    async with open_runtime() as root, open_actor("attempt"):
        await agent.session.complete("Do it.")
        entries = await root.journal.cursor().read()
    assert [entry.actor for entry in entries if entry.type == "actor.started"] == [
        "attempt",
        "attempt/agent/1",
        "attempt/agent/1/turn/1",
        "attempt/agent/1/turn/1/tool/1",
        "attempt/agent/1/turn/1/tool/1/command",
        "attempt/agent/1/turn/2",
    ]
    stored = json.loads(next(entry.data for entry in entries if entry.type == "turn.completed"))
    assert (stored["sessionId"], stored["toolCalls"]) == (agent.session.id, 1)


async def test_sessions_remember_their_own_runs_only(make_agent, workspace):
    agent = make_agent(DONE, DONE, DONE)
    await agent.run("first")
    await agent.client.create_session(workspace).complete("other")
    await agent.run("second")
    assert [request.user_text for request in agent.requests] == ["first", "other", "first\nsecond"]


async def test_one_run_at_a_time(make_agent):
    agent = make_agent(Reply("…", ending="hang"))
    async with agent.session.run("first"):
        with pytest.raises(AriadneError, match="SESSION_BUSY"):
            await agent.session.complete("second")
        with pytest.raises(AriadneError, match="SESSION_BUSY"):
            agent.session.restore(agent.session.snapshot())


async def test_a_snapshot_is_json_and_moves_between_providers(make_agent):
    first = make_agent(Reply(calls=[Call("list_files", {}, "functions.ls:0")]), DONE)
    await first.run("first")
    second = make_agent(DONE, provider="anthropic")
    second.session.restore(json.loads(json.dumps(first.session.snapshot())))
    assert (await second.run("second")).status == "completed"
    assert second.session.id == first.session.id
    assert second.events[0].turn == 3
    assert second.requests[0].body["messages"][1]["content"][0]["id"] == "functions_ls_0"
    assert second.session.usage.input_tokens == 300


@pytest.mark.parametrize(
    ("state", "code"),
    [
        ({"version": 2}, "SESSION_VERSION_UNSUPPORTED"),
        ({"sessionId": "a", "messages": [{"role": "robot"}]}, "SESSION_INVALID"),
        ({}, "SESSION_INVALID"),
        (object(), "SESSION_INVALID"),
    ],
)
def test_a_bad_snapshot_is_refused(make_agent, state, code):
    with pytest.raises(AriadneError, match=code):
        make_agent().session.restore(state)


@pytest.mark.parametrize("on_disk", [False, True])
async def test_a_store_continues_and_clears_a_session(make_agent, workspace, on_disk):
    store = WorkspaceSessionStore(workspace) if on_disk else InMemorySessionStore()
    agent = make_agent(DONE, DONE, DONE, session_store=store)
    await agent.run("one")
    await agent.client.create_session(workspace, session_id=agent.session.id).complete("two")
    resumed = await agent.client.resume_session(agent.session.id, workspace)
    await resumed.complete("three")
    assert agent.requests[-1].user_text == "one\ntwo\nthree"
    assert await resumed.summarize() == "one"
    await resumed.clear()
    with pytest.raises(AriadneError, match="SESSION_NOT_FOUND"):
        await agent.client.resume_session(resumed.id, workspace)


async def test_the_workspace_store_is_private_and_hidden_from_git(make_agent, workspace):
    subprocess.run(["git", "init", "-q", workspace], check=True)
    store = WorkspaceSessionStore(workspace)
    agent = make_agent(DONE, session_store=store, api_key="sk-very-secret")
    await agent.run()
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=workspace)
    state, log = (store.folder / f"{agent.session.id}.{end}" for end in ("json", "events.jsonl"))
    assert {path.stat().st_mode & 0o777 for path in (state, log)} == {0o600}
    assert "sk-very-secret" not in state.read_text()
    logged = [json.loads(line)["type"] for line in log.read_text().splitlines()]
    assert logged == ["status", "usage", "message.completed", "turn.completed"]
    state.write_text("{")
    with pytest.raises(AriadneError, match=r"SESSION_INVALID.*\nSource: .*\.json"):
        await store.load(agent.session.id)
    with pytest.raises(AriadneError, match="SESSION_ID_INVALID"):
        await store.load("../elsewhere")


async def test_a_custom_store_may_be_plain_functions(make_agent):
    class Store:
        def __init__(self):
            self.events, self.states = [], []

        def load(self, session_id):
            return None

        def save(self, session_id, state):
            self.states.append(state)

        def append_event(self, session_id, event):
            self.events.append(event)

        async def summarize(self, session_id, state):
            return f"{len(state['messages'])} messages"

    store = Store()
    agent = make_agent(DONE, session_store=store)
    await agent.run()
    assert store.events == agent.events
    assert store.states[-1] == agent.session.snapshot()
    assert await agent.session.summarize() == "2 messages"


async def test_a_store_that_fails_is_one_warning(make_agent, workspace):
    (workspace / ".ariadne").write_text("in the way")
    agent = make_agent(DONE, session_store=WorkspaceSessionStore(workspace))
    assert (await agent.run()).status == "completed"
    assert agent.warnings.count("may not be saved") == 1


async def test_the_turn_limit_leaves_a_history_that_can_go_on(make_agent):
    agent = make_agent(*[calls(("list_files",))] * 2, DONE, max_turns=2)
    result = await agent.run()
    assert (result.status, result.failure.kind, result.turns) == ("failed", "turn_limit", 2)
    assert agent.events[-1] == result.failure
    assert (await agent.run("Go on.")).status == "completed"


@pytest.mark.parametrize(("usage", "requests"), [((100, 10), 2), (None, 1)])
async def test_the_token_limit_holds_with_or_without_reported_usage(make_agent, usage, requests):
    agent = make_agent(*[Reply(calls=[Call("list_files")], usage=usage)] * 5, max_total_tokens=200)
    assert (await agent.run()).failure.kind == "token_limit"
    assert len(agent.requests) == requests


async def test_ask_sends_no_tools_and_nothing_of_the_workspace(make_agent, provider):
    agent = make_agent(Reply('{"score": 3}'), Failure(401), provider=provider)
    assert (await agent.client.ask("Score this.", system="Judge.")).text == '{"score": 3}'
    assert (agent.requests[0].tool_names, agent.requests[0].system) == ([], "Judge.")
    assert "cache_control" not in json.dumps(agent.requests[0].body)
    assert (await agent.client.ask("Again.")).failure.kind == "bad_key"


async def test_agents_md_is_read_from_the_repository_root_down(make_agent, workspace):
    (workspace.parent / ".git").mkdir()
    (workspace.parent / "AGENTS.md").write_text("Use tabs.")
    (workspace / "AGENTS.md").write_text("Here, spaces.", encoding="utf-8-sig")
    agent = make_agent(DONE)
    await agent.run()
    system = agent.requests[0].system
    assert system.index("Use tabs.") < system.index("\n\nHere, spaces.")


async def test_agents_md_may_not_link_outside(make_agent, workspace):
    (workspace.parent / "private").write_text("a secret")
    (workspace / "AGENTS.md").symlink_to("../private")
    agent = make_agent(DONE)
    await agent.run()
    assert "a secret" not in agent.requests[0].system
    assert "links outside" in agent.warnings


def test_usage_is_unknown_if_a_part_is():
    known = Usage(input_tokens=5, output_tokens=1, cached_tokens=2)
    assert Usage.sum([known, known]).total_tokens == 12
    assert Usage.sum([known, Usage()]) == Usage(cached_tokens=2)
    assert Usage.sum([]) == Usage()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"model": ""}, "AGENT_SETTING_INVALID"),
        ({"max_turns": 0}, "AGENT_SETTING_INVALID"),
        ({"thinking": 2000}, "AGENT_SETTING_INVALID"),
        ({"provider": "anthropic", "thinking": 1023}, "AGENT_SETTING_INVALID"),
        ({"provider": "anthropic", "thinking": 2000, "max_output_tokens": 2000}, "SETTING_INVALID"),
        ({"read_timeout": None}, "read_timeout"),
        ({"extra_body": {"a": object()}}, "extra_body"),
        ({"tool_registry": len}, "a list of tools"),
        ({"approval_handler": "allow"}, "approval_handler"),
        ({"session_store": InMemorySessionStore}, "an instance"),
        ({"session_store": "sessions"}, "load, save and clear"),
        ({"provider": "ollama"}, "AGENT_PROVIDER_UNKNOWN"),
        ({"base_url": "localhost:11434"}, "AGENT_BASE_URL_INVALID"),
        ({"base_url": "http://localhost:port"}, "AGENT_BASE_URL_INVALID"),
    ],
)
def test_wrong_settings_are_named(options, code):
    with pytest.raises(AriadneError, match=code):
        sdk.create_client(**{"model": "m", **options})


def test_looping_over_a_run_is_told_to_enter_it(make_agent):
    session = make_agent().session
    for loop in (iter, aiter):
        with pytest.raises(TypeError, match="async with"):
            loop(session.run("Go."))


async def test_a_failing_log_does_not_hide_a_failing_save(make_agent):
    log = []

    class Store(sdk.SessionStore):
        async def append_event(self, session_id, event):
            log.append(json.loads(json.dumps(event.to_json())))
            raise OSError("no log")

        async def save(self, session_id, state):
            if log:
                raise OSError("no room")

    agent = make_agent(DONE, session_store=Store())
    await agent.run()
    assert "its log lacks events: OSError: no log" in agent.warnings
    assert "may not be saved: OSError: no room" in agent.warnings
    assert (log[0]["type"], log[0]["sessionId"]) == ("status", agent.session.id)


async def test_a_cancelled_run_frees_its_session_though_its_generator_is_held(make_agent):
    agent = make_agent(Reply("Half", ending="hang"), DONE)
    events = agent.session.run_sync("Go.")
    next(event for event in events if event.type == "message.delta")
    agent.session.cancel()
    await eventually(lambda: not agent.session._busy.locked())
    assert (await agent.run()).text == "Done."
    events.close()
