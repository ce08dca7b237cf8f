"""Writes this release's samples: `python -m tests.promises.make_stored`.

Run it for each release. A folder that has been released is never written again.
"""

import json
import re
import shutil
import socket
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import ariadnet
from ariadne_kit import __version__
from tests.benchmark.histories import Story
from tests.benchmark.scripted import rubric
from tests.benchmark.test_judge import REPLY, judged
from tests.support.model_server import ModelServer, Reply

HERE = Path(__file__).parent
GRAPH = HERE.parents[1] / "examples/electrical.yaml"
CODEX = [
    {"type": "turn.started"},
    {"type": "item.completed", "item": {"id": "1", "type": "agent_message", "text": "Made a."}},
    {"type": "turn.completed", "usage": {"input_tokens": 90, "output_tokens": 10}},
]
# Made again whenever they are missing, or never read back.
LEFT_OUT = (
    "*.html",
    ".gitignore",
    "junit.xml",
    "summary.md",
    "exports",
    "locks",
    "scratch",
    "sealed",
)


def do(project, *arguments, code=0):
    finished = project.ariadne(*arguments)
    assert finished.code == code, finished
    return finished


def configure(project):
    project.configure(
        isolation="worktree",
        verify=["true"],
        worktree={"retention": "never"},
        checks={"forbidden_files": [".env"]},
    )
    config = json.loads(project.read("ariadne.yml"))
    config["agents"] = {"codex": {**config["agent"], "output": "codex"}}
    config["benchmarking"] = judged(f"echo '{REPLY}'")
    project.write("ariadne.yml", json.dumps(config, indent=1))


def mine(project):
    test = "import calc\n\n\ndef test_answer():\n    assert calc.ANSWER == 42\n"
    project.change("Know the answer", {"calc.py": "ANSWER = 42\n", "test_calc.py": test})
    project.change("Tidy", {"calc.py": "ANSWER = 6 * 7\n", "test_calc.py": f"{test}\n"})
    project.configure()
    found = project.mine()
    assert (len(found["kept"]), len(found["dropped"])) == (1, 1)
    shutil.rmtree(project.root / ".ariadne/cache/checks")


def work(project):
    stream = "".join(f"echo '{json.dumps(line)}'\n" for line in CODEX)
    keep_live = 'cp "$PROJECT/.ariadne/batches/$ARIADNE_BATCH_ID/live.json" "$OUTSIDE"'
    project.task("a", f"echo a > a\n{stream}", agent="codex")
    project.task("b", "test -f a && test $ARIADNE_ATTEMPT = 2 && echo b > b", dependsOn=["a"])
    project.task("dropped", f"echo x > dropped; {keep_live}", benchmark=rubric(["README.md"]))
    do(project, "benchmark", "dropped", "--trials=1", "--agent=default", "--judge")
    tasks = do(project, "run", "--json", code=10).tasks
    do(project, "diff", tasks["a"]["runId"], "-o", ".ariadne/exports/a.patch")
    do(project, "discard", tasks["dropped"]["runId"])
    with ModelServer([Reply("Hello.")]) as server:
        do(project, "agent", "Say hello.", "--model=scripted", f"--base-url={server.base_url()}")


def solver_sessions(database):
    toolkit = ariadnet.Toolkit(ariadnet.load(GRAPH), store=ariadnet.SQLiteStore(database))
    toolkit.call("set_values", {"values": {"V": 12, "R": 6}}, session_id="kept")
    with closing(sqlite3.connect(database)) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def anonymous(text, root):
    for spelling in (str(root), json.dumps(str(root))[1:-1]):
        text = text.replace(spelling, "/project")
    temporary = re.escape(tempfile.gettempdir().lstrip("/"))
    text = re.sub(
        rf'"(/|(\.\./)+)({temporary}|var/tmp|ariadne-)[^"]*"', '"/sealed/workspace"', text
    )
    hidden = {"hostname": "laptop", "release": "6.1.0", "identity": "boot:1", "token": "expired"}
    for key, value in hidden.items():
        text = re.sub(rf'("{key}": ?)"[^"]*"', rf'\1"{value}"', text)
    assert socket.gethostname() not in re.findall(r"[\w.-]+", text)
    return text


def main(scratch):
    project = Story(scratch, {"README.md": "hello\n"})
    mine(project)
    configure(project)
    work(project)
    release = HERE / "stored" / __version__.rpartition(".")[0]
    shutil.rmtree(release, ignore_errors=True)
    ignore = shutil.ignore_patterns(*LEFT_OUT)
    shutil.copytree(project.root / ".ariadne", release / "records", ignore=ignore)
    for file in (project.root / "ariadne.yml", project.outside / "live.json", GRAPH):
        shutil.copy(file, release)
    (release / "solver-sessions.sql").write_text(solver_sessions(scratch / "sessions.db"))
    project.git("bundle", "create", "-q", str(release / "repository.bundle"), "--all")
    for file in filter(Path.is_file, release.rglob("*")):
        file.chmod(0o644)
        if file.suffix in (".json", ".jsonl") or file.name == "owner":
            file.write_text(anonymous(file.read_text(), project.root))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
