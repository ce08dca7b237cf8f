"""The agents' limits that take too long, or too much memory, for every run of the tests."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ariadne_kit.agent import Policy, define_tool, open_mcp_tools
from ariadne_kit.agent.readers import CodexReader
from tests.agent.conftest import make_agent, no_model_settings, workspace  # noqa: F401
from tests.agent.support import BARE_SERVER, DONE, calls
from tests.support.model_server import Raw, chunk
from tests.support.project import Project
from tests.support.streams import configure_agents

# ruff: noqa: F811
MIB = 2**20


def codex_line(**item):
    return json.dumps({"type": "item.completed", "item": item}) + "\n"


def run_codex(folder, lines, **settings):
    project = Project(folder)
    configure_agents(project, **settings)
    (project.outside / "stream").write_text("".join(lines))
    project.task("a", 'cat "$OUTSIDE/stream"', agent="codex")
    return project, project.run().tasks["a"]


@pytest.mark.limit("Built-in agent: turns in one run")
async def test_a_hundred_turns(make_agent):
    agent = make_agent(
        *[calls(("idle",))] * 100, DONE, tools=[define_tool(lambda: "", name="idle")]
    )
    result = await agent.run()
    assert (result.failure.kind, result.turns, len(agent.requests)) == ("turn_limit", 100, 100)
    assert (await agent.run("Go on.")).text == "Done."


@pytest.mark.limit("Built-in agent: one reply")
async def test_a_reply_that_does_not_end(make_agent):
    event = json.dumps(chunk("stop", content="x")).ljust(MIB)
    script = [Raw([event] * 64), Raw([event] * 65), Raw("data: " + "x" * 65 * MIB)]
    agent = make_agent(*script, max_retries=4)
    assert (await agent.run()).text == "x" * 64
    for _ in range(2):
        failure = (await agent.run()).failure
        assert failure.kind == "other" and "over 64 MiB" in failure.message


@pytest.mark.limit("`edit_file`")
async def test_editing_large_files(make_agent, workspace):
    agent, path = make_agent(), workspace / "file"
    path.write_bytes(b"x\r\n" * (16 * MIB // 3) + b"a")
    assert not (await agent.use("edit_file", path="file", old_string="a", new_string="b")).error
    assert path.stat().st_size == 16 * MIB
    grow = {"old_string": "x", "new_string": "y" * 10_000, "replace_all": True}
    assert "would be over 16 MiB" in (await agent.use("edit_file", path="file", **grow)).error
    path.write_bytes(path.read_bytes() + b"c")
    result = await agent.use("edit_file", path="file", old_string="b", new_string="a")
    assert "is over 16 MiB" in result.error and path.read_bytes().endswith(b"bc")


@pytest.mark.limit("`list_files`, `search`")
async def test_only_the_start_of_a_file_is_searched(make_agent, workspace):
    (workspace / "file").write_text("x" * (8 * MIB - 1) + "ab")
    seen, unseen = await make_agent().use_all("search", [{"pattern": "a"}, {"pattern": "b"}])
    assert (seen.result, unseen.result) == (f"file:1:{'x' * 299}a", "No matches.")


@pytest.mark.limit("`list_files`, `search`", seconds=90)
async def test_a_search_that_does_not_end(make_agent, workspace):
    (workspace / "file").write_text("a" * 100 + "!")
    result = await make_agent().use("search", pattern="(a+)+$")
    assert result.error.startswith("search timed out after 30000 ms")


@pytest.mark.limit("Files under one command argument checked against forbidden globs beforehand")
async def test_a_folder_of_many_files(make_agent, workspace):
    (workspace / "many/below").mkdir(parents=True)
    (workspace / "many/below/kept.env").touch()  # A folder's own files are checked first.
    for number in range(9_999):
        (workspace / f"many/{number}").touch()
    agent = make_agent(policy=Policy(is_forbidden_file=lambda path: path.endswith(".env")))
    assert (await agent.use("run_command", command="rm -r many")).error.startswith("Refused")
    (workspace / "many/one-more").touch()
    assert (await agent.use("run_command", command="rm -r many")).exit_code == 0


@pytest.mark.limit("An MCP server")
async def test_a_huge_message_on_stdio(make_agent):
    async with open_mcp_tools(BARE_SERVER) as tools:
        agent = make_agent(tools=tools)
        assert (await agent.use("fill", size=64 * MIB)).result == "fill"
        assert "did not answer" in (await agent.use("fill", size=64 * MIB + 1)).error
        assert (await agent.use("fill")).error


@pytest.mark.limit("An MCP server")
async def test_a_huge_message_on_http(make_agent):
    argv = [sys.executable, Path(__file__).parents[1] / "agent/mcp_server.py", "http"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            async with open_mcp_tools(url) as tools:
                agent = make_agent(tools=tools)
                assert not (await agent.use("long", size=64 * MIB - 1024)).error
                assert (await agent.use("long", size=64 * MIB)).error
        finally:
            server.kill()


@pytest.mark.limit("One line of a Codex or Claude Code stream")
def test_the_longest_line_that_is_read_whole():
    def said(size):
        text = "x" * (size + 1 - len(codex_line(type="agent_message", text="")))
        return text, CodexReader().feed(codex_line(type="agent_message", text=text).encode())[0]

    text, event = said(4 * MIB)
    assert event.delta == text
    assert said(4 * MIB + 1)[1].delta == "x" * 256 * 1024 + " [cut short]"


@pytest.mark.limit("A transcript")
def test_a_program_that_talks_without_end(tmp_path):
    said = [f"{number} " + "word " * 1_500 for number in range(2_500)]
    project, task = run_codex(tmp_path, (codex_line(type="reasoning", text=text) for text in said))
    path = project.root / project.record(task)["results"][0]["transcriptArtifact"]
    assert 15 * MIB < path.stat().st_size <= 16 * MIB
    events = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    assert (events[0]["text"], events[-1]["text"]) == (said[0], said[-1])
    assert any("Left out here" in event.get("message", "") for event in events)
    assert 2_000 < sum(event["type"] == "observation" for event in project.events()) < len(events)


@pytest.mark.limit("An agent's commands in a record")
def test_a_program_that_runs_commands_without_end(tmp_path):
    lines = ["echo " + "x " * 1_000 + "; git push", *["true"] * 1_000, *["git push"] * 1_000]
    stream = (
        codex_line(id=str(number), type="command_execution", command=line)
        for number, line in enumerate(lines)
    )
    project, task = run_codex(tmp_path, stream, checks={"forbidden_commands": ["git push"]})
    observed = project.record(task)["results"][0]["trace"]["observedCommands"]
    kept = [command for command in observed if command["source"] == "agent-tool"]
    assert len(kept[0]["representation"]) == 2_001 and kept[0]["brokenRules"] == ["git push"]
    assert (len(kept), sum(bool(c["brokenRules"]) for c in kept)) == (1_999, 1_000)
    assert task["outcome"] == "policy_failed"
    assert "The record leaves out 2 of the agent's commands." in task["warnings"]
