"""One real batch, run once and copied for each test. So every test also moves the project."""

import json
import shutil
import subprocess
import sys

import pytest

from ariadne_kit.cli import main
from tests.repo.support import make_repository, sh
from tests.support.project import Project as Scratch

ARIADNE = [sys.executable, "-c", "from ariadne_kit.cli import main; main()"]

CONFIG = """\
version: 5
agent:
  command: {kind: exec, file: sh, args: [-e]}
  model_label: scripted
verification:
  commands: [{kind: shell, command: test ! -e broken}]
execution: {isolation: worktree, concurrency: 2}
"""
TASKS = {
    "base": {"prompt": "echo base >> a.txt"},
    "left": {"prompt": "echo left >> a.txt", "dependsOn": ["base"]},
    "right": {"prompt": "echo right > right", "dependsOn": ["base"]},
    "top": {
        "name": "Join both sides",
        "prompt": "echo top > top",
        "dependsOn": ["left", "right"],
    },
    "kinds": {
        "prompt": r"""printf '\0\377' > image.bin; mv c.txt moved.txt; chmod +x b.txt; rm gone
ln -s b.txt link; echo x > "$(printf 'caf\351')"; mkdir -p new/dir; echo n > new/dir/file
rm -r folder; echo f > folder; printf 'a\033[2Jb\n' > z.slow"""
    },
    "nothing": {"prompt": "true"},
    "secret": {"prompt": "echo KEY=1 > .env; echo ok > ok"},
    "fails": {
        "prompt": "echo $ARIADNE_ATTEMPT > broken; echo same > same",
        "retry": {"attempts": 2},
    },
}


class Project:
    def __init__(self, root, runs, capfd):
        self.root, self.runs, self._capfd = root, runs, capfd

    def __call__(self, *arguments):
        """Run a command in this process."""
        self._capfd.readouterr()
        with pytest.raises(SystemExit) as caught:
            main(arguments)
        self.out, self.err = self._capfd.readouterr()
        return caught.value.code

    def json(self, *arguments, code=0):
        assert self(*arguments, "--json") == code, self.err
        return json.loads(self.out)

    def refusal(self, *arguments):
        """The code with which a command refuses, having checked that it changed nothing."""
        before = self.checkout()
        code = self.json(*arguments, code=15)["error"]["code"]
        assert self.checkout() == before
        return code

    def offered(self):
        """The tasks in the `apply` that the last command suggested."""
        lines = "".join(line for line in self.err.splitlines() if "  ariadne apply " in line)
        return {task for task, run_id in self.runs.items() if run_id[-10:] in lines}

    def promotion(self, task):
        return self.json("status", task)["promotion"]

    def sh(self, script):
        return sh(self.root, script)

    def checkout(self):
        return self.sh(
            "git rev-parse HEAD; git --no-optional-locks status --porcelain -uall; git ls-files -s;"
            "git diff HEAD; git for-each-ref; find . -type d -not -path './.*' | sort"
        )

    @property
    def apart(self):
        """For a command that needs a process of its own, as one that starts an attempt does."""
        return Scratch.at(self.root)

    def start(self, *arguments, **options):
        return subprocess.Popen([*ARIADNE, *arguments], cwd=self.root, **options)


@pytest.fixture(scope="session")
def finished_batch(tmp_path_factory):
    root = make_repository(
        tmp_path_factory.mktemp("original"),
        "seq 100 > a.txt; echo b > b.txt; seq 200 300 > c.txt; echo g > gone;"
        "mkdir folder; echo i > folder/inside",
    )
    (root / "ariadne.yml").write_text(CONFIG)
    (root / ".ariadne/tasks").mkdir(parents=True)
    for name, task in TASKS.items():
        (root / f".ariadne/tasks/{name}.yml").write_text(json.dumps(task))
    done = Scratch.at(root).run()
    assert done.code == 12, done.err
    return root, {name: task["runId"] for name, task in done.tasks.items()}


@pytest.fixture
def project(finished_batch, tmp_path, monkeypatch, capfd):
    original, runs = finished_batch
    root = shutil.copytree(original, tmp_path / "moved hére", symlinks=True)
    sh(root, "git config user.name Ada; git config user.email ada@example.com")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}", raising=False)
    monkeypatch.chdir(root)
    return Project(root, runs, capfd)
