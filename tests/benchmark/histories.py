"""Small projects with a history to mine."""

import json
import os
import sys
from pathlib import Path

from tests.support.project import Project, shell

REFERENCE = 'git apply "$PROJECT/.ariadne/tasks/mined/$ARIADNE_TASK_ID/solution.patch"'


class Story(Project):
    def __init__(self, folder, files):
        super().__init__(folder, files=files)
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PROJECT": str(self.root),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }

    def change(self, message, files):
        for name, text in files.items():
            self.write(name, text)
        self.commit()
        self.git("commit", "-q", "--amend", "-m", message)
        return self.git("rev-parse", "HEAD")

    def fix(self, name, message=None, *, test=None, **more):
        """A commit that writes `lib/NAME`, with a shell test that looks for it."""
        files = {f"lib/{name}": f"{name}\n", f"tests/{name}.sh": test or f"test -e lib/{name}\n"}
        return self.change(message or f"Provide {name}", {**files, **more})

    def mine(self, *arguments):
        finished = self.ariadne("tasks", "mine", "--json", *arguments)
        assert finished.code == 0, finished.err
        return finished.json

    def pass_rates(self, **scripts):
        """Of agents that run these, on every task."""
        agents = {name: {"command": shell(script)} for name, script in scripts.items()}
        self.write(
            "ariadne.yml", json.dumps(json.loads(self.read("ariadne.yml")) | {"agents": agents})
        )
        flags = ["--all", "--trials", "1", "--json", *(f"--agent={name}" for name in agents)]
        finished = self.ariadne("benchmark", *flags)
        assert "Warning" not in finished.err
        return [agent["passRate"] for agent in finished.json["reliability"]["agents"]]


def shell_story(folder):
    """Its tests are shell scripts, which cost next to nothing to run."""
    story = Story(folder, {"run-tests.sh": 'for t in tests/*.sh; do sh "$t" || exit 1; done\n'})
    story.configure(verify=["sh run-tests.sh"])
    return story


def codes(entries):
    return {entry["commit"]: entry["code"] for entry in entries}
