"""Projects whose agents run each prompt as a shell script, and note each trial that they begin."""

import json

from tests.support.project import Project, shell

NOTE = 'echo "$ARIADNE_TASK_ID $ARIADNE_AGENT $ARIADNE_TRIAL" >> "$OUTSIDE/began"'
BOTH = ("--agent", "a", "--agent", "b")
ANYWAY = dict.fromkeys(("agent_failed", "verification_failed", "timeout", "policy_failed"), "keep")


class Bench(Project):
    def __init__(self, folder, files=None, **config):
        super().__init__(folder, files=files)
        self.set_up(**config)

    def set_up(self, *, agent=None, verify=("test -f done",), execution=None, **config):
        keys = {"command": shell(f'{NOTE}; sh "$ARIADNE_TASK_PROMPT_FILE"'), **(agent or {})}
        config = {
            "version": 5,
            "agents": dict.fromkeys("ab", keys),
            "verification": {"commands": [shell(command) for command in verify]},
            "execution": {"termination_grace_ms": 200, **(execution or {})},
            **config,
        }
        self.write("ariadne.yml", json.dumps(config))

    def benchmark(self, *arguments):
        return self.ariadne("benchmark", "--json", "--no-bridge", *arguments)

    @property
    def began(self):
        path = self.outside / "began"
        return path.read_text().splitlines() if path.exists() else []


def rubric(context=(), **policy):
    """A task's `benchmark` block."""
    return {
        "version": 1,
        "id": "quality",
        "rubric": {str(score): f"Worth {score}." for score in range(0, 101, 10)},
        "context_files": list(context),
        "failure_policy": {**ANYWAY, **policy},
    }


def agents_of(finished):
    return {agent["name"]: agent for agent in finished.json["reliability"]["agents"]}
