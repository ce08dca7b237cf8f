"""Agents for a scratch project: replays of captured streams, and the built-in one."""

import json
import shlex
from pathlib import Path

STREAMS = Path(__file__).parents[1] / "agent/streams"


def replay(name, lines=None):
    """A shell command that prints a captured stream, or its first lines."""
    path = shlex.quote(str(STREAMS / f"{name}.jsonl"))
    return f"head -n {lines} {path}" if lines else f"cat {path}"


def configure_agents(project, *, codex=None, **settings):
    """Beside the default, add `codex` and `claude`, which run the prompt as a script too."""
    project.configure(**settings)
    config = json.loads(project.read("ariadne.yml"))
    config["agents"] = {
        "codex": {**config["agent"], "output": "codex", **(codex or {})},
        "claude": {**config["agent"], "output": "claude"},
    }
    project.write("ariadne.yml", json.dumps(config))


def builtin(server, provider="openai", **settings):
    model = {"provider": provider, "model": "scripted", "base_url": server.base_url(provider)}
    return {"command": None, "builtin": model | settings}
