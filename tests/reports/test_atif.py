"""`ariadne export`. `nox -s formats` gives the same files to Harbor's validator."""

import json

from tests.attempt.test_acp import AGENT
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.project import Project
from tests.support.streams import builtin, configure_agents, replay


def exported(tmp_path):
    """A project with an attempt by each kind of agent, and the paths of their files by task."""
    project = Project(tmp_path)
    configure_agents(project, checks={"forbidden_commands": ["touch no"]})
    calls = [Call("read_file", {"path": "README.md"}), Call("read_file", {"path": "none"})]
    with ModelServer([Reply("Look.", calls, thinking="Hm."), Reply("Done.")]) as server:
        config = json.loads(project.read("ariadne.yml"))
        config["agents"] |= {"acp": AGENT, "builtin": builtin(server)}
        project.write("ariadne.yml", json.dumps(config))
        project.task("plain", "echo hello")
        project.task("codex", replay("codex-ok"), agent="codex")
        project.task("cut", replay("claude-sigterm"), agent="claude")
        project.task("acp", "run touch no\nnoise\nrun true\nsay Done.", agent="acp")
        project.task("builtin", "Read.", agent="builtin")
        tasks = project.run().tasks
    project.task("plain", "echo another prompt")
    files = project.inline("export", "--json", "-o", str(project.outside / "atif")).json["files"]
    assert len(files) == len(tasks)
    return project, {name: project.outside / f"atif/{t['runId']}.json" for name, t in tasks.items()}


def test_each_kind_of_agent_is_exported_with_only_what_is_known(tmp_path):
    project, paths = exported(tmp_path)
    found = {name: json.loads(path.read_text()) for name, path in paths.items()}
    for document in found.values():
        steps = document["steps"]
        assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
        for step in steps:
            results = step.get("observation", {"results": []})["results"]
            calls = {call["tool_call_id"] for call in step.get("tool_calls", ())}
            assert {result["source_call_id"] for result in results} <= calls

    prompt, work, answer = found["builtin"]["steps"]
    assert (prompt["message"], work["reasoning_content"], answer["message"]) == (
        "Read.",
        "Hm.",
        "Done.",
    )
    assert {r["extra"]["failed"] for r in work["observation"]["results"]} == {False, True}
    assert work["metrics"]["prompt_tokens"] == 100
    assert found["builtin"]["final_metrics"]["total_prompt_tokens"] == 200
    assert not any("metrics" in step for step in found["codex"]["steps"])
    assert set(found["cut"]["final_metrics"]) == {"total_steps", "extra"}
    assert found["acp"]["agent"]["version"] == "1.2"
    # The task's file has changed since, so this prompt is the record's own.
    asked, said = (step["message"] for step in found["plain"]["steps"])
    assert (asked.strip(), said) == ("echo hello", "hello\n")

    assert project.inline("export", "codex").json == found["codex"]
    assert project.inline("export", "nothing").code == 3
