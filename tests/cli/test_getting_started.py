"""`demo`, `init` and `doctor`, through the command."""

import os
import pty
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

from tests.support.processes import alive, pids_in, wait_until
from tests.support.project import ARIADNE, Project, shell


def unconfigured(tmp_path, **options):
    project = Project(tmp_path, **options)
    (project.root / "ariadne.yml").unlink()
    return project


def test_the_demo_runs_a_real_workflow_whose_result_can_be_applied(tmp_path):
    project = Project(tmp_path, git=False)
    assert "DEMO_FOLDER_NOT_EMPTY" in project.inline("demo", ".").err
    project.env["TMPDIR"] = str(project.outside)
    done = project.ariadne("demo")
    assert done.code == 0, done.out + done.err
    assert "scripted" in done.err
    assert "is weak" not in done.out + done.err
    [root] = project.outside.glob("ariadne-demo-*")
    reports = list(root.glob(".ariadne/batches/*/report.html"))
    assert [str(report) in done.out for report in reports] == [True, True]
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    for line in re.search(r"^```text\n(.*?)^```", readme, re.S | re.M)[1].splitlines():
        pattern = re.escape(line)
        assert re.search(re.sub(r"\d+", r"\\d+", pattern) if "time" in line else pattern, done.out)
    [apply] = [line.split()[1:3] for line in done.out.splitlines() if "ariadne apply" in line]
    tests = [ARIADNE[0], "-m", "unittest", "tests.test_invoice", "tests.test_dates"]
    assert subprocess.run(tests, cwd=root, capture_output=True).returncode == 1
    assert project.inline(*apply, cwd=root).code == 0
    assert subprocess.run(tests, cwd=root, capture_output=True).returncode == 0


def test_plain_init_runs_as_it_stands_and_never_overwrites(tmp_path):
    project = unconfigured(tmp_path, files={"Makefile": "test:\n\tfalse\n"})
    refused = project.inline("init", "--custom")
    assert (refused.code, (project.root / ".ariadne").exists()) == (2, False)
    created = project.ariadne("init", "--json").json
    assert (created["kind"], created["taskIds"]) == ("created", ["example"])
    assert created["doctor"]["passed"]
    assert project.run().states == {"example": "succeeded"}
    assert project.git("status", "--porcelain", "-uall").splitlines() == [
        "?? .ariadne/tasks/example.yml",
        "?? ariadne.yml",
    ]
    before = project.read("ariadne.yml")
    assert project.ariadne("init", "--yes", "--json").json["kind"] == "skipped"
    assert project.read("ariadne.yml") == before


def test_at_a_terminal_replacing_shows_a_diff_and_needs_a_yes(tmp_path):
    project = Project(tmp_path)
    old = project.read("ariadne.yml")
    screen, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    env = project.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "NO_COLOR": "1"}
    process = subprocess.Popen([*ARIADNE, "init"], cwd=project.root, env=env, **streams)
    shown = bytearray()

    def wait_for(text):
        while text not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown.extend(os.read(screen, 65536))

    try:
        wait_for(b"Custom set-up")
        os.write(screen, b"j\r")
        wait_for(b"A backup is kept")
        assert b"+version: 5" in shown
        assert project.read("ariadne.yml") == old
        os.write(screen, b"y\r")
        wait_for(b"run the tasks")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(screen)
        os.close(terminal)
    [backup] = project.root.glob("ariadne.yml.backup-*")
    assert backup.read_text() == old != project.read("ariadne.yml")


def test_verify_tries_a_fresh_worktree_with_no_agent_and_leaves_no_history(tmp_path):
    project = Project(tmp_path, files={".gitignore": "local\n"})
    project.write("local", "")
    project.write(".gitmodules", '[submodule "data"]\npath = data\nurl = ../data\n')
    project.write("test_a.py", "import unittest\nclass A(unittest.TestCase):\n def test_a(_): 1/0")
    project.git("add", ".gitmodules", "test_a.py")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},data")
    project.git("commit", "-m", "Add a submodule that nobody has initialised")
    (project.root / "data").mkdir()
    project.task("a", 'touch "$OUTSIDE/agent-ran"')
    project.configure(
        isolation="worktree",
        worktree={"preparation": {"commands": [shell("touch prepared")]}},
        verify=["test -f prepared", "cat local", "touch a.pem", "python3 -Bm unittest"],
        checks={"forbidden_files": ["*.pem"]},
    )
    done = project.ariadne("doctor", "--verify", "--json")
    checks = {check["id"]: check for check in done.json["checks"] if "verify." in check["id"]}
    assert (done.code, done.json["passed"], done.json["errors"]) == (2, False, 3)
    assert {name for name, check in checks.items() if check["status"] == "fail"} == {
        "verify.verification.2",
        "verify.verification.4",
        "verify.policies",
    }
    assert "failed: test_a.A.test_a." in checks["verify.verification.4"]["message"]
    assert "git submodule update" in checks["verify.attempt"]["message"]
    assert "local" in checks["verify.verification.2"]["output"]
    assert "local" in project.read(".ariadne/cache/doctor/verification-2.stderr.log")
    assert os.listdir(project.outside) == os.listdir(project.root / ".ariadne/runs") == []
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_interrupting_verify_ends_its_commands_and_removes_its_worktree(tmp_path):
    project = Project(tmp_path)
    project.task("a")
    project.configure(isolation="worktree", verify=['echo $$ > "$OUTSIDE/pid"; exec sleep 100'])
    process = project.fork("doctor", "--verify")
    note = project.outside / "pid"
    wait_until(lambda: note.exists() and note.read_text())
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    assert not alive(pids_in(note))
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_the_example_workflow_passes(tmp_path):
    project = Project(tmp_path, git=False)
    shutil.copytree(
        Path(__file__).parents[2] / "examples/workflow", project.root, dirs_exist_ok=True
    )
    assert project.run("--all").json["batchStatus"] == "succeeded"
    assert project.read("RELEASE.md") == "# Release 1.1.0\n- Faster start-up.\n"
