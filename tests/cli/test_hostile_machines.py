"""Closed streams, few descriptors, no room, and records deleted under a running batch."""

import fcntl
import json
import os
import pty
import subprocess
import sys
import termios

import pytest

from ariadne_kit.records.history import History
from ariadne_kit.records.store import Store
from tests.support.processes import wait_until
from tests.support.project import ARIADNE, Finished, Project, shell


def in_shell(project, script):
    """Run a script in which `"$@"` is the command."""
    done = subprocess.run(
        ["sh", "-c", script, "sh", *ARIADNE],
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Finished(done.returncode, done.stdout, done.stderr)


def test_a_batch_outlives_an_agent_that_cleans_away_its_records(tmp_path):
    project = Project(tmp_path)
    project.task("a", "echo before; git clean -qfdx; echo after; echo x > made")
    project.task("b", 'cat .ariadne/batches/*/live.json > "$OUTSIDE/live"', dependsOn=["a"])
    run = project.run()
    assert (run.code, run.json["batchStatus"]) == (0, "succeeded_with_warnings")
    assert "deleted while a ran" in run.json["warnings"][0]
    result = project.record(run.tasks["a"])["results"][0]
    assert project.read(result["agent"]["stdoutArtifact"]) == "before\nafter\n"
    assert "made" in [change["path"] for change in result["trace"]["taskChanges"]]
    assert "url" in json.loads((project.outside / "live").read_text())
    events = project.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["type"] == "batch.finished"
    assert project.git("status", "--porcelain") == "?? made"
    assert not list(project.root.glob(".git/ariadne-shared*"))


@pytest.mark.limit("Open files")
def test_concurrency_fits_the_open_files_allowed_and_closed_streams_do_no_harm(tmp_path):
    project = Project(tmp_path, git=False)
    project.configure(concurrency=256)
    for name in "abcd":
        project.task(name, workspaceMode="read-only")
    capped = in_shell(project, 'ulimit -n 150; "$@" run --json')
    assert (capped.code, capped.json["concurrency"]) == (0, 2)
    assert "Running 2 at a time, not 4" in capped.err
    assert in_shell(project, 'ulimit -Sn 20; "$@" run <&- >&- 2>&-').code == 0
    assert project.events()[0]["plan"]["concurrency"] == 256


def test_every_command_of_a_batch_gets_the_same_limit_on_open_files(tmp_path):
    project = Project(tmp_path, git=False)
    project.configure(concurrency=4)
    for name in "abcd":
        note = 'ulimit -n >> "$OUTSIDE/limits"'
        wait = 'until [ "$(wc -l < "$OUTSIDE/limits")" -ge 4 ]; do sleep 0.01; done'
        project.task(name, f"{note}; {wait}", workspaceMode="read-only")
    assert in_shell(project, 'ulimit -Sn 100; "$@" run').code == 0
    (limit,) = set((project.outside / "limits").read_text().split())
    assert int(limit) > 100


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_result_that_cannot_be_printed_is_a_failure(tmp_path):
    project = Project(tmp_path, git=False)
    project.task("a")
    run = in_shell(project, '"$@" run --json > /dev/full')
    assert (run.code, "output could not be written" in run.err) == (70, True)
    # A file in the way stands for any folder that cannot be written, and stops root too.
    (project.root / ".ariadne/latest-report.html").unlink()
    (project.root / ".ariadne/latest-report.html").mkdir()
    report = project.inline("report")
    assert (report.code, "Status: passed" in report.out, "not written" in report.err) == (
        0,
        True,
        True,
    )


def test_resume_tries_again_a_task_that_git_could_not_check_out(tmp_path):
    project = Project(tmp_path, files={".gitattributes": "f filter=x\n", "f": "text\n"})
    project.configure(isolation="worktree")
    project.task("a")
    for key, value in (("clean", "cat"), ("smudge", "false"), ("required", "true")):
        project.git("config", f"filter.x.{key}", value)
    assert project.run().json["outcome"] == "preparation_failed"
    project.git("config", "filter.x.smudge", "cat")
    assert project.ariadne("resume").code == 0


def test_a_deleted_current_folder_is_named(tmp_path):
    gone = in_shell(Project(tmp_path, git=False), 'mkdir x; cd x; rmdir ../x; "$@" list')
    assert (gone.code, "FOLDER_GONE" in gone.err) == (2, True)


def test_a_batch_is_resumed_after_its_machine_comes_back_under_another_name(tmp_path):
    project = Project(tmp_path, git=False)
    project.task("a", 'test -e "$OUTSIDE/ready"')
    run = project.run()
    history, batch_id = History(Store(project.root)), run.json["batchId"]
    assert history.batch(batch_id).completed_at == run.json["completedAt"]
    started, *rest = project.events()[:-1]
    started["owner"]["hostname"] = "its-old-name"
    folder = history.store.batches / batch_id
    (folder / "events.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in [started, *rest]))
    (folder / "batch.json").unlink()
    record = project.record(run.tasks["a"])
    record.update(status="running", owner=started["owner"])
    project.write(run.tasks["a"]["manifest"], json.dumps(record))
    with (folder / "owner").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert history.state(batch_id).stopping is None
        assert history.run(record["runId"]).status == "running"
    assert history.run(record["runId"]).status == "abandoned"
    assert history.state(batch_id).stopping.reason == "abandoned"
    assert history.resumed_as(batch_id) is None
    (project.outside / "ready").touch()
    resumed = project.ariadne("resume", "--json")
    assert (resumed.code, history.resumed_as(batch_id)) == (0, resumed.json["batchId"])


def test_a_terminal_that_has_stopped_reading_does_not_keep_a_finished_batch_open(tmp_path):
    project = Project(tmp_path, git=False)
    project.task("a")
    screen, terminal = pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)  # As Ctrl-S does.
    options = {"cwd": project.root, "env": {**project.env, "TERM": "xterm"}, "stderr": terminal}
    with subprocess.Popen([*ARIADNE, "run"], stdout=terminal, **options) as process:
        try:
            wait_until((project.root / ".ariadne/latest.json").exists)
            wait_until(lambda: not list(project.root.glob(".ariadne/batches/*/live.json")))
        finally:
            termios.tcflow(terminal, termios.TCOON)
    shown = os.read(screen, 2**16)
    os.close(screen)
    os.close(terminal)
    assert (process.returncode, b"passed" in shown) == (0, True)


def test_accents_work_under_an_ascii_locale_which_the_agent_still_gets(tmp_path):
    tests = {"tests/test_é.py": "def test_a(): assert 0\n", "tests/test_other.py": "("}
    project = Project(tmp_path, files=tests)
    check = {**shell(f"{sys.executable} -m pytest"), "only": ["tests/test_é.py"]}
    prompt = 'echo "$ARIADNE_TASK_NAME, $LC_ALL $PYTHONUTF8" > résumé'
    task = {"name": "Café 日本", "prompt": prompt, "verify": [shell("test -f résumé"), check]}
    project.write(".ariadne/tasks/a.yml", json.dumps(task))
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.run().tasks["a"]["failingTests"] == ["tests/test_é.py::test_a"]
    assert project.read("résumé") == "Café 日本, C 0\n"
    assert "tests/test_é.py::test_a" in project.ariadne("report").out
