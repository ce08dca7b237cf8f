import json
import os
import resource
import signal
import subprocess

import pytest

from tests.support.crashes import crash_and_resume, final_trees, make_project
from tests.support.processes import wait_until
from tests.support.project import ARIADNE, Project

NOTE = 'echo "$ARIADNE_TASK_ID" >> "$OUTSIDE/ran"; '


def ran(project):
    return (project.outside / "ran").read_text().split()


def error_of(run):
    return run.code, run.json["error"]["code"]


@pytest.fixture
def failed(tmp_path):
    """A worktree batch in which `a` passed, `b` failed, and `c` was blocked."""
    project = Project(tmp_path)
    project.configure(isolation="worktree")
    project.task("a", NOTE + "touch a")
    project.task("b", NOTE + "test -f a && test -f $OUTSIDE/fixed", dependsOn=["a"])
    project.task("c", NOTE, dependsOn=["b"])
    project.first = project.run()
    assert project.first.code == 10
    (project.outside / "fixed").touch()
    return project


@pytest.mark.parametrize(("isolation", "seeds"), [("shared", [1]), ("worktree", [2, 7])])
def test_sigkill_loses_nothing(tmp_path_factory, isolation, seeds):
    undisturbed = make_project(tmp_path_factory.mktemp("whole"), isolation)
    expected = final_trees(undisturbed, undisturbed.run())
    for seed in seeds:
        crash_and_resume(tmp_path_factory.mktemp("killed"), isolation, seed, expected)


def test_resume_keeps_successes_also_after_the_project_has_moved(failed, tmp_path):
    failed.root = failed.root.rename(tmp_path / "moved")
    run = failed.ariadne("resume", failed.first.json["batchId"][-6:], "--json")
    assert run.code == 0 and ran(failed) == ["a", "b", "b", "c"]
    assert run.json["relation"] == {"kind": "resume", "sourceBatchId": failed.first.json["batchId"]}
    assert run.tasks["a"]["runId"] == failed.first.tasks["a"]["runId"]
    assert [attempt["attempt"] for attempt in run.tasks["b"]["history"]] == [1, 2]
    assert error_of(failed.inline("resume", "latest", "--json")) == (3, "BATCH_ALREADY_SUCCEEDED")


def test_a_success_whose_result_is_gone_runs_again(failed):
    failed.git("update-ref", "-d", f"refs/ariadne/results/{failed.first.tasks['a']['runId']}")
    assert failed.ariadne("resume").code == 0 and ran(failed) == ["a", "b", "a", "b", "c"]


def test_a_refusal_names_what_changed(failed):
    failed.commit()
    assert error_of(failed.inline("resume", "--json")) == (4, "RESUME_HEAD_CHANGED")
    failed.configure(isolation="worktree", concurrency=3, verify=["true"])
    failed.task("a", "other")
    failed.task("new")
    run = failed.inline("resume", "--json")
    assert error_of(run) == (2, "RESUME_CONFIG_CHANGED")
    assert "verification (changed), task a (changed), task new (added)." in run.err
    assert error_of(failed.inline("resume", "nope", "--json")) == (3, "BATCH_NOT_FOUND")


def test_a_commit_by_the_agent_in_a_shared_checkout_is_not_a_moved_head(tmp_path):
    project = Project(tmp_path)
    project.task("a", "git commit -q --allow-empty -m mine")
    project.task("b", "test $ARIADNE_ATTEMPT = 2")
    assert (project.run().code, project.ariadne("resume").code) == (10, 0)


def test_a_result_that_was_recorded_but_never_announced_is_kept(failed):
    """The journal ends in a torn line, and the dead owner's id now belongs to another process."""
    folder = failed.root / ".ariadne/batches" / failed.first.json["batchId"]
    events = failed.events()
    events[0]["owner"]["pid"] = os.getpid()
    announcement = next(e["seq"] for e in events if e["type"] == "attempt.finished")
    lines = [json.dumps(event) for event in events[:announcement]]
    (folder / "events.jsonl").write_text("\n".join(lines)[:-40])
    (folder / "batch.json").unlink()
    assert failed.ariadne("resume").code == 0 and ran(failed) == ["a", "b", "b", "c"]


def test_a_running_batch_cannot_be_resumed(tmp_path):
    project = Project(tmp_path)
    project.task("a", NOTE + "sleep 100")
    process = project.fork("run")
    wait_until((project.outside / "ran").exists)
    refused = project.inline("resume", "--json")
    process.terminate()
    project.finish(process)
    assert error_of(refused) == (3, "BATCH_NOT_RESUMABLE") and str(process.pid) in refused.err
    assert "ariadne cancel" in refused.err and "rerun" not in refused.err


def test_when_records_cannot_be_written_the_batch_stops_clearly_and_resumes(tmp_path):
    project = Project(tmp_path, git=False)
    for number in range(12):
        project.task(f"t{number:02}", NOTE)

    def run_out_of_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    run = subprocess.run(
        [*ARIADNE, "run"], cwd=project.root, env={**project.env, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True, text=True, preexec_fn=run_out_of_room,
    )  # fmt: skip
    assert run.returncode == 70 and "Records cannot be written: File too large" in run.stderr
    assert 0 < len(ran(project)) < 12 and "Traceback" not in run.stderr
    assert project.ariadne("resume").code == 0 and len(set(ran(project))) == 12


def test_rerun_starts_afresh_with_todays_configuration(failed):
    batch = failed.first.json["batchId"]
    failed.task("a", NOTE + "touch a other")
    run = failed.ariadne("rerun", batch, "--failed", "--json")
    assert (run.code, list(run.tasks), run.json["relation"]["kind"]) == (0, ["a", "b"], "rerun")
    assert list(failed.ariadne("rerun", batch, "--blocked", "--json").tasks) == ["a", "b", "c"]
    assert error_of(failed.inline("rerun", "--failed", "--json")) == (3, "RERUN_SELECTION_EMPTY")
    assert error_of(failed.inline("rerun", "-t", "z", "--json")) == (3, "RERUN_TASK_NOT_IN_BATCH")
    assert error_of(failed.inline("rerun", "--all", "--failed", "--json")) == (2, "USAGE")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_forbidden_file_left_in_the_checkout_does_not_pass_unnoticed_on_resume(tmp_path, stop):
    project = Project(tmp_path)
    project.configure(checks={"forbidden_files": [".env"]})
    project.task("a", "test -e .env || { echo x > .env; sleep 100; }")
    project.task("b", dependsOn=["a"])
    process = project.fork("run")
    wait_until((project.root / ".env").exists)
    process.send_signal(stop)
    project.finish(process)
    resumed = project.ariadne("resume", "--json")
    if stop == signal.SIGINT:
        assert (resumed.code, resumed.states) == (13, {"a": "failed", "b": "blocked"})
        assert resumed.tasks["a"]["reason"] == "It broke files.forbidden before it was interrupted."
    else:
        assert resumed.json["batchStatus"] == "succeeded_with_warnings"
        assert "no policy has checked it" in resumed.json["warnings"][0]
