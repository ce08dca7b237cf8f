"""A scratch project, driven through the installed command."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ARIADNE = [sys.executable, "-m", "ariadne_kit"]
ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def shell(command):
    return {"kind": "shell", "command": command}


@dataclass
class Finished:
    code: int
    out: str
    err: str

    def __post_init__(self):
        assert "Traceback" not in self.err, self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def tasks(self):
        return {task["id"]: task for task in self.json["tasks"]}

    @property
    def states(self):
        return {name: task["status"] for name, task in self.tasks.items()}


class Project:
    """Its agent runs each task's prompt as a shell script. `$OUTSIDE` is a folder for notes."""

    warm = None
    """A `WarmAriadne`, under pytest. Benchmarks use this class too, and must start from cold."""

    def __init__(self, folder, *, git=True, files=None):
        self.root = Path(folder) / "my prójèct"
        self.outside = Path(folder) / "outside"
        self.root.mkdir()
        self.outside.mkdir()
        self.env = {**os.environ, **ENVIRONMENT, "OUTSIDE": str(self.outside)}
        for name, text in (files or {"README.md": "hello\n"}).items():
            self.write(name, text)
        if git:
            self.git("init", "-q", "-b", "main")
            self.commit()
        self.configure()

    @classmethod
    def at(cls, root):
        """For commands in a project that already exists."""
        project = cls.__new__(cls)
        project.root, project.env = root, {**os.environ, **ENVIRONMENT}
        return project

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def read(self, name):
        return (self.root / name).read_text()

    def configure(self, *, agent=None, checks=None, verify=(), **execution):
        config = {
            "version": 5,
            "agent": {"command": shell('sh "$ARIADNE_TASK_PROMPT_FILE"'), **(agent or {})},
            "verification": {"commands": [shell(command) for command in verify]},
            "execution": {"termination_grace_ms": 200, **execution},
            "checks": checks or {},
        }
        self.write("ariadne.yml", json.dumps(config))

    def task(self, task_id, prompt="true", *, verify=None, **keys):
        if verify is not None:
            keys["verify"] = [shell(command) for command in verify]
        self.write(f".ariadne/tasks/{task_id}.yml", json.dumps({"prompt": prompt, **keys}))

    def git(self, *arguments):
        command = ["git", *arguments]
        return subprocess.check_output(command, cwd=self.root, env=self.env, text=True).strip()

    def commit(self):
        self.git("add", "-A", "--", ".", ":!.ariadne", ":!ariadne.yml")
        self.git("commit", "-q", "--allow-empty", "-m", "work")

    def start(self, *arguments, cwd=None):
        return subprocess.Popen(
            [*ARIADNE, *arguments],
            cwd=cwd or self.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    @staticmethod
    def finish(process):
        out, err = process.communicate(timeout=100)
        return Finished(process.returncode, out, err)

    def ariadne(self, *arguments, cwd=None):
        if self.warm and (finished := self.warm.run(arguments, cwd or self.root, self.env)):
            return Finished(*finished)
        return self.finish(self.start(*arguments, cwd=cwd))

    def inline(self, *arguments, cwd=None):
        """Like `ariadne`, in this process: for what a command says when it starts no attempt."""
        if not self.warm:
            return self.ariadne(*arguments, cwd=cwd)
        from tests.support.inline import run_inline

        return Finished(*run_inline(arguments, cwd or self.root, self.env))

    def fork(self, *arguments):
        """Like `start`, without the imports that are most of its cost."""
        if not (self.warm and self.warm.suits(self.env)):
            return self.start(*arguments)
        from tests.support.forked import Forked

        return Forked(self.warm, arguments, self.root, self.env)

    def run(self, *arguments):
        return self.ariadne("run", "--json", *arguments)

    def record(self, task):
        """The `run.json` of a task from a batch's JSON."""
        return json.loads(self.read(task["manifest"]))

    def events(self):
        """The newest batch's journal."""
        journal = max((self.root / ".ariadne/batches").glob("*/events.jsonl"))
        return [json.loads(line) for line in journal.read_bytes().splitlines()]
