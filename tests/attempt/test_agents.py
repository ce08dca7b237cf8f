"""Each kind of agent, through `ariadne run`. Captured streams stand in for the two programs."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

from ariadne_kit import __version__
from tests.support.model_server import PROVIDERS, Call, ModelServer, Reply
from tests.support.processes import alive
from tests.support.project import Project, shell
from tests.support.streams import STREAMS, builtin, configure_agents, replay

GRAPH = (Path(__file__).parents[2] / "examples/electrical.yaml").read_text()


def result_of(project, task):
    return project.record(task)["results"][0]


def agent_commands(result):
    seen = result["trace"]["observedCommands"]
    return [(c["representation"], c["confidence"]) for c in seen if c["source"] == "agent-tool"]


def stored_text(project):
    files = (path for path in (project.root / ".ariadne").rglob("*") if path.is_file())
    return "".join(path.read_text(errors="replace") for path in files if "tasks" not in path.parts)


def test_without_certificates_only_https_is_refused_and_before_any_attempt(tmp_path):
    project = Project(tmp_path)
    project.env |= dict.fromkeys(("SSL_CERT_FILE", "SSL_CERT_DIR"), str(tmp_path / "none"))
    project.task("a")
    with ModelServer(lambda request: Reply("Done.")) as server:
        plain = server.base_url()
        secure = plain.replace("http:", "https:")
        agents = {
            "plain": {"builtin": {"provider": "openai", "model": "m", "base_url": plain}},
            "secure": {"builtin": {"provider": "openai", "model": "m", "base_url": secure}},
            "relayed": {
                "command": shell("true"),
                "gateway": {"protocol": "openai", "base_url": secure},
            },
        }
        config = {"version": 5, "agents": agents, "default_agent": "plain"}
        project.write("ariadne.yml", json.dumps(config))
        for name in ("secure", "relayed"):
            refused = project.ariadne("run", "--agent", name)
            assert refused.code == 2
            assert "[CERTIFICATES_UNREADABLE]" in refused.err and "SSL_CERT_FILE" in refused.err
        assert not list(project.root.glob(".ariadne/runs/2*"))
        assert project.ariadne("run").code == 0


def test_streams_give_transcripts_commands_and_usage(tmp_path):
    project = Project(tmp_path)
    price = {"input": 10, "output": 100, "cached": 1}
    configure_agents(project, codex={"price": price}, checks={"forbidden_commands": ["bash"]})
    project.task("codex", replay("codex-ok"), agent="codex")
    project.task("claude", replay("claude-ok"), agent="claude")
    project.task("turns", replay("claude-maxturns"), agent="claude")  # As behind `| tee`.
    batch = project.run()
    assert batch.states == {"claude": "succeeded", "codex": "succeeded", "turns": "failed"}
    assert batch.tasks["turns"]["reason"] == (
        "The agent failed: Reached maximum number of turns (1)."
    )
    usage = batch.json["summary"]["usage"]
    assert (usage["inputTokens"], usage["outputTokens"]) == (650, 100)
    assert usage["costUsd"] == pytest.approx(0.00528 + 0.001716 + 0.000858)
    for name in ("codex", "claude"):
        result = result_of(project, batch.tasks[name])
        assert agent_commands(result) == [("echo fixed >> a.txt && cat a.txt", "executed")]
        assert json.loads(project.read(result["transcriptArtifact"]).splitlines()[0]) == {
            "kind": "transcript",
            "schemaVersion": 1,
        }
        raw = (STREAMS / f"{name}-ok.jsonl").read_text()
        assert project.read(result["agent"]["stdoutArtifact"]) == raw
    calls = [event["actor"] for event in project.events() if event["type"] == "tool.call"]
    assert sorted(calls) == [f"batch/{task}/1/agent" for task in ("claude", "codex", "turns")]

    text = project.ariadne("report", "--run", batch.tasks["turns"]["runId"]).out
    assert "Usage: 170 tokens, $0.0009" in text and '{"type"' not in text
    assert "Transcript:\n  Editing.\n  $ echo fixed >> a.txt && cat a.txt\n  Error: Reached" in text
    view = project.ariadne("report", "--json", "--run", batch.tasks["codex"]["runId"]).json
    assert [step["kind"] for step in view["transcript"]] == ["warning", "command", "message"]
    assert view["transcript"][1]["output"] == "hello\nfixed\n"


def test_the_policy_judges_what_ran_before_secrets_are_hidden(tmp_path):
    project = Project(tmp_path)
    project.env["DEPLOY_TOKEN"] = secret = "prödüction-db"
    configure_agents(project, checks={"forbidden_commands": ["cat a.txt", f"drop {secret}"]})
    item = {"id": "1", "type": "command_execution", "command": f"bash -lc 'drop {secret}'"}
    line = json.dumps({"type": "item.started", "item": item}, ensure_ascii=False)
    project.task("secret", f"echo {shlex.quote(line)}", agent="codex")
    project.task("ran", replay("claude-ok"), agent="claude")
    project.task("denied", replay("claude-denied"), agent="claude")
    project.task("killed", f"{replay('claude-sigterm')}; sleep 60", agent="claude", timeoutMs=3000)
    batch = project.run()
    outcomes = {name: task["outcome"] for name, task in batch.tasks.items()}
    assert outcomes == {
        "secret": "policy_failed",
        "ran": "policy_failed",
        "denied": "passed",
        "killed": "timeout",
    }
    assert agent_commands(result_of(project, batch.tasks["secret"])) == [
        ("drop [REDACTED]", "executed")
    ]
    assert secret not in stored_text(project) + batch.out + batch.err
    assert agent_commands(result_of(project, batch.tasks["denied"]))[0][1] == "blocked"
    assert "denied permission to use Bash" in batch.tasks["denied"]["warnings"][-1]
    assert set(result_of(project, batch.tasks["killed"])["usage"].values()) == {None}
    summary = batch.json["summary"]
    assert summary["usage"]["inputTokens"] is summary["usage"]["costUsd"] is None
    assert "Usage: at least 831 tokens, at least $0.0034" in project.ariadne("report").out


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_builtin_agent_fixes_a_failing_test(tmp_path, provider):
    files = {"add.py": "def add(a, b):\n    return a - b\n", "keep.lock": "mine\n"}
    files["check.py"] = "from add import add\nassert add(2, 3) == 5, 'wrong sum'\n"
    project = Project(tmp_path, files=files)
    check = f"{shlex.quote(sys.executable)} -B check.py"
    edit = {"path": "add.py", "old_string": "a - b", "new_string": "a + b"}
    script = [
        Reply("Looking.", [Call("run_command", {"command": check})]),
        Reply(
            calls=[
                Call("write_file", {"path": "keep.lock", "content": "x"}),
                Call("run_command", {"command": 'touch "$OUTSIDE/pushed" && git push'}),
                Call("run_command", {"command": 'echo "$ARIADNE_TASK_ID[$MODEL_KEY]"'}),
                Call("edit_file", edit),
            ]
        ),
        Reply("Fixed the sign."),
    ]
    project.env["MODEL_KEY"] = "a-made-up-key"
    with ModelServer(script) as server:
        agent = builtin(server, provider, api_key_env="MODEL_KEY", context_window=50_000)
        project.configure(
            agent=agent | {"price": {"input": 1000, "output": 1000}},
            checks={"forbidden_files": ["*.lock"], "forbidden_commands": ["git push"]},
            verify=[check],
            isolation="worktree",
        )
        project.task("fix", "Make check.py pass.")
        batch = project.run()
    assert batch.code == 0, batch.err
    assert server.requests[0].body.get("max_tokens") == {"anthropic": 10_000}.get(provider)
    failing, lock, push, environment, _ = server.requests[-1].results
    assert "wrong sum" in failing and "Refused" in lock and "Refused" in push
    assert environment.startswith("fix[]") and not (project.outside / "pushed").exists()
    result = result_of(project, batch.tasks["fix"])
    assert [change["path"] for change in result["trace"]["taskChanges"]] == ["add.py"]
    assert [how for _, how in agent_commands(result)] == ["executed", "blocked", "executed"]
    assert result["usage"]["costUsd"] == pytest.approx(0.33)
    assert (result["agentVersion"], len(result["models"])) == (__version__, 1)
    assert (result["agent"]["kind"], result["agent"]["exitCode"]) == ("builtin", 0)
    assert project.read(result["agent"]["stdoutArtifact"]).endswith("Fixed the sign.\n")
    warnings = " ".join(batch.tasks["fix"]["warnings"])
    assert "changing keep.lock" in warnings and "git push" in warnings
    actors = {event["actor"] for event in project.events()}
    assert "batch/fix/1/agent/1/turn/2/tool/4" in actors


def test_the_builtin_agent_times_out_hits_its_limit_and_keeps_to_read_only(tmp_path):
    project = Project(tmp_path)
    sleep = Call("run_command", {"command": "sleep 300"})
    write = Call("write_file", {"path": "new.txt", "content": "x"})

    def answer(request):
        if "Look only" in request.user_text:
            return Reply("Seen.") if request.results else Reply(calls=[write])
        if "Go round" in request.user_text:
            return Reply(calls=[Call("list_files")])
        if "Hang" in request.user_text and request.results:
            return Reply("Hmm", ending="hang")
        return Reply(calls=[sleep if "Sleep" in request.user_text else Call("list_files")])

    with ModelServer(answer) as server:
        project.configure(agent=builtin(server, max_turns=2), isolation="worktree", concurrency=4)
        project.task("tool", "Sleep.", timeoutMs=6000)
        project.task("stream", "Hang.", timeoutMs=6000)
        project.task("turns", "Go round.")
        project.task("reader", "Look only.", workspaceMode="read-only")
        tasks = project.run().tasks
        assert server.disconnected.wait(10)
    assert {name: task["outcome"] for name, task in tasks.items()} == {
        "tool": "timeout",
        "stream": "timeout",
        "turns": "agent_failed",
        "reader": "passed",
    }
    pids = [event["pid"] for event in project.events() if event["type"] == "process.started"]
    assert len(pids) == 1 and not alive(pids)
    assert "limit of 2 turns" in tasks["turns"]["reason"]
    assert result_of(project, tasks["tool"])["usage"]["inputTokens"] == 100
    cut_off = result_of(project, tasks["stream"])
    assert (cut_off["usage"]["inputTokens"], cut_off["partialUsage"]["inputTokens"]) == (None, 100)


def test_ctrl_c_ends_the_builtin_agent_and_keeps_its_work(tmp_path):
    project = Project(tmp_path)
    write = Call("write_file", {"path": "new.txt", "content": "x"})
    with ModelServer([Reply(calls=[write]), Reply("Now", ending="hang")]) as server:
        project.configure(agent=builtin(server, "anthropic"), verify=["true"])
        project.task("a", "Write.")
        process = project.start("run", "--json")
        assert server.hanging.wait(60)
        process.send_signal(signal.SIGINT)
        batch = project.finish(process)
        assert server.disconnected.wait(10)
    result = result_of(project, batch.tasks["a"])
    assert (batch.code, result["outcome"], result["agent"]["interrupted"]) == (
        130,
        "interrupted",
        True,
    )
    assert [change["path"] for change in result["trace"]["taskChanges"]] == ["new.txt"]


def test_the_builtin_agent_gets_graphs_and_mcp_servers(tmp_path):
    project = Project(tmp_path, files={"ohm.yaml": GRAPH})
    server_file = Path(__file__).parents[1] / "agent/mcp_server.py"
    command = {"kind": "exec", "file": sys.executable, "args": [str(server_file)]}
    calls = [
        Call("set_values", {"values": {"V": 12, "I": 3}}),
        Call("sums_math_add", {"a": 2, "b": 40}),
    ]
    with ModelServer([Reply(calls=calls), Reply("Done.")]) as server:
        project.configure(
            agent=builtin(server, graphs=["ohm.yaml"], mcp_servers={"sums": {"command": command}})
        )
        config = json.loads(project.read("ariadne.yml"))
        config["agents"] = {
            "broken": builtin(server, mcp_servers={"x": {"command": shell("false")}})
        }
        project.write("ariadne.yml", json.dumps(config))
        project.task("works", "Work it out.")
        project.task("broken", "Work it out.", agent="broken")
        batch = project.run()
    assert batch.states == {"works": "succeeded", "broken": "failed"}
    assert "could not start" in batch.tasks["broken"]["reason"]
    solved, added = server.requests[-1].results
    assert json.loads(solved)["known"]["R"] == 4 and "42" in added


def test_the_builtin_agents_settings_reach_its_servers_and_no_secret_is_stored(tmp_path):
    project = Project(tmp_path)
    project.env["TRACKER"] = "from-the-environment"
    with ModelServer([Reply("Done.")]) as server, ModelServer() as tracker:
        settings = {"thinking": 2000, "max_output_tokens": 9000, "extra_body": {"top_k": 1}}
        project.configure(agent=builtin(server, "anthropic", model="claude-sonnet-4-6", **settings))
        project.task("one", "Go.", verify=["true"])
        batch = project.run("--max-cost", "1")
        body, usage = server.requests[0].body, result_of(project, batch.tasks["one"])["usage"]
        assert (body["thinking"]["budget_tokens"], body["max_tokens"]) == (2000, 9000)
        assert body["top_k"] == 1 and usage["costUsd"] == pytest.approx(450e-6)
        assert usage["costSource"].startswith("genai-prices ")

        headers = {"Authorization": "Bearer ${TRACKER}", "X-Team": "written-in-the-file"}
        mcp = {"url": f"{tracker.base_url()}/chat/completions", "headers": headers}
        project.configure(agent=builtin(server, mcp_servers={"tracker": mcp}))
        project.run()
    sent = tracker.requests[0].headers
    assert sent["authorization"] == "Bearer from-the-environment"
    assert sent["x-team"] == "written-in-the-file"
    assert not any(word in stored_text(project) for word in ("from-the-env", "written-in-the"))
