"""Nothing survives, and nothing else is hit."""

import os
import signal
import time

import psutil
import pytest

from tests.support.processes import STUBBORN_TREE, TREE_SIZE, alive, pids_in, wait_until
from tests.support.project import Project

TREE = 'set -- "$OUTSIDE/$ARIADNE_TASK_ID"\n' + STUBBORN_TREE


def start_stubborn(project):
    project.task("a", "touch partial\n" + TREE + "trap '' TERM; sleep 100", retry={"attempts": 3})
    project.task("b", dependsOn=["a"])
    project.task("c")
    process = project.fork("run", "--json")
    wait_until(lambda: len(pids_in(project.outside / "a")) == TREE_SIZE)
    descendants = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    return process, descendants + pids_in(project.outside / "a")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_everything_and_keeps_the_work_so_far(tmp_path, number):
    project = Project(tmp_path)
    project.configure(isolation="worktree")
    process, descendants = start_stubborn(project)
    os.killpg(process.pid, number)
    run = project.finish(process)
    assert not alive(pids_in(project.outside / "a"))
    assert (run.code, run.json["batchStatus"]) == (128 + number, "interrupted")
    assert run.states == {"a": "interrupted", "b": "blocked", "c": "skipped"}
    change = project.record(run.tasks["a"])["changeArtifact"]
    assert ([c["path"] for c in change["changes"]], change["applicable"]) == (["partial"], False)
    wait_until(lambda: not alive(descendants), seconds=20)


def test_nothing_survives_sigkill_and_the_records_say_abandoned(tmp_path):
    project = Project(tmp_path)
    process, descendants = start_stubborn(project)
    process.kill()
    project.finish(process)
    wait_until(lambda: not alive(descendants), seconds=20)
    assert [row["status"] for row in project.inline("list", "--json").json] == ["abandoned"]
    report = project.inline("report", "--json")
    assert (report.json["batchStatus"], report.states["a"]) == ("abandoned", "incomplete")
    for command in (["list"], ["ps", "latest"], ["report"]):
        shown = project.inline(*command).out
        assert "abandoned" in shown
        assert "incomplete" not in shown


def test_a_second_ctrl_c_skips_the_grace_period_and_leaves_valid_records(tmp_path):
    project = Project(tmp_path)
    project.configure(termination_grace_ms=30_000)
    process, _ = start_stubborn(project)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: any(event["type"] == "batch.stopping" for event in project.events()))
    process.send_signal(signal.SIGINT)
    process.wait(timeout=25)
    run = project.finish(process)
    assert run.code == 130 and not alive(pids_in(project.outside / "a"))
    assert project.record(run.tasks["a"])["status"] == "interrupted"
    assert project.events()[-1]["type"] == "batch.finished"


def test_a_sibling_is_untouched_by_a_timeout_a_group_signal_or_a_normal_exit(tmp_path):
    project = Project(tmp_path)
    project.configure(isolation="worktree", concurrency=4)
    others_done = '[ $(grep -l \'"completedAt"\' "$RUNS"/*/run.json | wc -l) = 3 ]'
    project.env["RUNS"] = str(project.root / ".ariadne/runs")
    project.task(
        "bystander",
        TREE + f'until {others_done}; do sleep 0.05; done; kill -0 $(cat "$1")',
    )
    project.task("hangs", TREE + "sleep 100", timeoutMs=2000)
    project.task("leaves", TREE + "echo done")
    project.task("signals", "kill -TERM 0")
    run = project.run()
    outcomes = [task["outcome"] for task in run.tasks.values()]
    assert outcomes == ["passed", "timeout", "passed", "agent_failed"]
    assert not alive(pid for path in project.outside.iterdir() for pid in pids_in(path))
    cleanup = project.record(run.tasks["leaves"])["results"][0]["agent"]["cleanup"]
    assert cleanup["descendants"] >= TREE_SIZE - 1 and cleanup["containment"] == "subreaper"


def test_time_spent_suspended_does_not_count_against_a_limit(tmp_path):
    project = Project(tmp_path)
    waits = 'touch "$OUTSIDE/began"; until [ -e "$OUTSIDE/stopped" ]; do sleep 0.02; done'
    project.task("a", waits, timeoutMs=3000)
    process = project.fork("run", "--json")
    wait_until((project.outside / "began").exists)
    process.send_signal(signal.SIGSTOP)
    (project.outside / "stopped").touch()
    time.sleep(3.2)  # Another process's clock cannot be mocked.
    process.send_signal(signal.SIGCONT)
    assert project.finish(process).tasks["a"]["outcome"] == "passed"
