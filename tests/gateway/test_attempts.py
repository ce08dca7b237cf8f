"""A plain command behind a gateway, through `ariadne run`."""

import json
import socket

import pytest

from tests.support import crash_parts
from tests.support.crashes import Doomed
from tests.support.project import Project, shell
from tests.support.provider import ASK, Provider, Refusal, Turn

KEY = "the-real-key-0123456789"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.env |= {"UPSTREAM": KEY, "COPY": f"Bearer {KEY}"}
    return project


def test_the_key_reaches_the_provider_and_nothing_else(project):
    with Provider() as provider:
        worktree = {"preparation": {"commands": [shell("env")]}, "retention": "always"}
        agent = {"gateway": provider.gateway(), "price": {"input": 1, "output": 100}}
        project.configure(agent=agent, verify=["env"], isolation="worktree", worktree=worktree)
        project.task("a", f"{ASK}; ask; ask; env | tee seen")
        batch = project.run()
    result = project.record(batch.tasks["a"])["results"][0]
    assert (result["outcome"], result["models"]) == ("passed", ["m"])
    assert (result["usage"]["inputTokens"], result["usage"]["costUsd"]) == (2000, 0.004)
    assert "transcriptArtifact" not in result
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"
    logs = [path.read_text() for path in project.root.glob(".ariadne/runs/**/*.stdout.log")]
    assert len(logs) == 3 and not any("COPY=" in log for log in logs)
    assert (
        sum("UPSTREAM=ariadne-" in log for log in logs)
        == sum("UPSTREAM=" in log for log in logs)
        == 1
    )
    files = (path for path in project.root.rglob("*") if path.is_file())
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    actors = [event["actor"] for event in project.events() if event["type"] == "usage"]
    assert actors == ["batch/a/1/gateway"] * 2


def test_an_agent_without_a_gateway_gets_only_the_keys_that_it_would_look_for(project):
    project.env["OPENAI_API_KEY"] = KEY
    gateway = {"protocol": "openai", "base_url": "http://127.0.0.1:9", "api_key_env": "UPSTREAM"}
    agents = {
        "guarded": {"command": shell("true"), "gateway": gateway},
        "names": {"command": shell('test "$UPSTREAM"')},
        "lists": {"command": shell("env; exit 1")},
    }
    project.configure(isolation="worktree", concurrency=2)
    project.write(
        "ariadne.yml", json.dumps(json.loads(project.read("ariadne.yml")) | {"agents": agents})
    )
    project.task("names", "Go.", agent="names")
    project.task("lists", "Go.", agent="lists")
    tasks = project.run().tasks
    assert tasks["names"]["history"][0]["outcome"] == "passed"
    seen = project.read(project.record(tasks["lists"])["results"][0]["agent"]["stdoutArtifact"])
    assert "OPENAI_API_KEY=" in seen and "UPSTREAM=" not in seen and "COPY=" not in seen
    given, kept = tasks["lists"]["warnings"]
    assert given == "Having no `gateway`, the agent got the real key in OPENAI_API_KEY."
    assert "COPY" in kept and "UPSTREAM" in kept


def test_a_budget_stops_a_command_before_its_next_request(project):
    with Provider() as provider:
        project.configure(agent={"gateway": provider.gateway()})
        project.task("a", f"{ASK}; while :; do ask; done")
        batch = project.run("--max-tokens", "2500")
        assert (batch.code, len(provider.requests)) == (18, 3)
        assert batch.tasks["a"]["history"][0]["usage"]["inputTokens"] == 3000

        unpriced = project.run("--max-cost", "5")
        assert (unpriced.code, len(provider.requests)) == (18, 4)
        assert "did not report its cost. Give it a `price`" in unpriced.tasks["a"]["reason"]


def test_what_a_killed_attempt_spent_is_counted_once_after_resume(project):
    project.env |= crash_parts.KEY
    with crash_parts.CountingModel() as model:
        project.configure(agent=model.settings)
        project.task("a", crash_parts.ASK_TWICE + '! mkdir "$OUTSIDE/once" || sleep 100')
        doomed = Doomed(project, "run", "--max-cost=5")
        doomed.wait_for((project.outside / "once").exists)
        doomed.kill()
        killed = project.inline("report", "--run", "a")
        resumed = project.ariadne("resume")
    assert "at least 2,020 tokens, at least $0.0020" in killed.out
    model.check(project)
    assert "killed after spending at least $0.0020 of its $5.00. This one has no cap" in resumed.err
    assert "at least 4,040 tokens" in resumed.out


def test_the_providers_replies_say_who_failed(project):
    def script(asked):
        if "slow" in asked.text:
            return iter(lambda: provider.closing.wait(0.05) or b": waiting\n\n", True)
        if "poison" in asked.text:
            return Refusal(500)
        return Refusal(429, headers={"retry-after": "9999"}) if "limit" in asked.text else Turn()

    prompts = {
        "limited": "ask limit",
        "ignores": "ask limit; exit 0",
        "recovers": "ask limit; ask",
        "provokes": "ask; ask poison",
        "pretends": "ask; echo 'API Error: 529'; exit 75",
        "killed": "ask; kill -9 $$",
        "waits": "ask; ask slow",
    }
    with Provider(script) as provider:
        project.configure(isolation="worktree", concurrency=8, max_pause_ms=0)
        config = json.loads(project.read("ariadne.yml"))
        config["agents"] = {n: {**config["agent"], "gateway": provider.gateway()} for n in prompts}
        project.write("ariadne.yml", json.dumps(config))
        for name, prompt in prompts.items():
            timeout = 4000 if name == "waits" else 60_000
            project.task(name, f"{ASK}; {prompt}", agent=name, timeoutMs=timeout)
        tasks = project.run().tasks
    assert {name: [a["outcome"] for a in task["history"]] for name, task in tasks.items()} == {
        "limited": ["infra_failed"],
        "ignores": ["infra_failed"],
        "recovers": ["passed"],
        "provokes": ["agent_failed"],
        "pretends": ["agent_failed"],
        "killed": ["agent_failed"],
        "waits": ["timeout"],
    }
    assert tasks["limited"]["history"][0]["outage"]["resetAt"]
    assert "This counts against the agent" in tasks["provokes"]["warnings"][0]
    assert tasks["killed"]["history"][0]["usage"]["inputTokens"] == 1000
    assert tasks["waits"]["history"][0]["partialUsage"]["inputTokens"] == 1000


def test_an_agent_that_reports_more_than_the_gateway_saw_has_gone_around_it(project):
    ending = {"type": "turn.completed", "usage": {"input_tokens": 5000, "output_tokens": 1}}
    with Provider() as provider:
        project.configure(agent={"gateway": provider.gateway(), "output": "codex"})
        project.task("a", f"{ASK}; ask; echo '{json.dumps(ending)}'")
        task = project.run().tasks["a"]
    assert task["warnings"] == ["The agent used more than went through its gateway."]
    assert task["history"][0]["usage"]["inputTokens"] is None


@pytest.mark.parametrize("fault", ["wrong key", "no key", "no server"])
def test_a_provider_that_cannot_be_used_is_not_the_agents_fault(project, fault):
    with Provider(lambda asked: Refusal(401)) as provider, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        gateway = provider.gateway()
        if fault == "no key":
            del project.env["UPSTREAM"]
        if fault == "no server":
            gateway["base_url"] = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        project.configure(agent={"gateway": gateway}, max_pause_ms=0)
        project.task(
            "a", f"{ASK}; ask" if fault == "no server" else f"{ASK}; until ask; do :; done"
        )
        batch = project.run()
    (attempt,) = batch.tasks["a"]["history"]
    assert (batch.code, attempt["outcome"]) == (18, "infra_failed")
    words = {
        "wrong key": "answered 401",
        "no key": "UPSTREAM is not set",
        "no server": "be reached",
    }
    assert words[fault] in attempt["outage"]["message"]
