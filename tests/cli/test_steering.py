import errno
import json
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from websockets.sync.client import connect

from ariadne_kit.app.run.bridge import BridgeOptions, bind_bridge
from ariadne_kit.bridge import BridgeError, Port
from tests.bridge.batches import WAIT, manual_samples, release, running
from tests.support.processes import STUBBORN_TREE, TREE_SIZE, alive, pids_in, wait_until
from tests.support.project import Project

SUBSCRIBER = Path(__file__).parents[2] / "examples/subscriber.py"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.configure(isolation="worktree", concurrency=10)
    return project


def error_of(project, *arguments):
    finished = project.inline(*arguments, "--json")
    return finished.code, finished.json["error"]["code"]


def test_cancelling_one_task_of_ten_ends_its_tree_blocks_its_dependents_and_spares_nine(project):
    pids = project.outside / "pids"
    tree = f'set -- "$OUTSIDE/pids"\n{STUBBORN_TREE}\nsleep 100'
    project.task("t", tree, retry={"attempts": 3})
    project.task("child", depends_on=["t"])
    project.task("grandchild", depends_on=["child"])
    others = [f"t{number}" for number in range(9)]
    for name in others:
        project.task(name, WAIT)

    with running(project, agents=10) as batch:
        wait_until(lambda: len(pids_in(pids)) == TREE_SIZE)
        cancelled = project.inline("cancel", batch.id[-6:], "--task", "T")
        assert alive(pids_in(pids)) == []
        assert cancelled.out == "Cancelled task t.\nBlocked: child, grandchild.\n"
        [activity] = project.inline("ps", "--json").json["batches"]
        assert activity["counts"] == {"running": 9, "interrupted": 1, "blocked": 2}
        assert len(alive(actor["pid"] for actor in activity["actors"] if actor.get("pid"))) == 9
        assert error_of(project, "cancel", "latest", "--task", "t") == (3, "TASK_NOT_RUNNING")
        finished = batch.finish()

    assert finished.states == {
        "t": "interrupted",
        "child": "blocked",
        "grandchild": "blocked",
        **dict.fromkeys(others, "succeeded"),
    }
    assert finished.tasks["t"]["attempts"] == 1


def test_ps_shows_the_tree_and_cancel_takes_a_waiting_task_an_actor_or_the_batch(project):
    for name in ("a", "b"):
        project.task(name, WAIT)
    project.task("later", depends_on=["b"])
    with running(project, agents=2) as batch:
        heading, counts, _, _, *rows = project.inline("ps").out.splitlines()
        assert heading == f"Batch {batch.id}, process {batch.process.pid}, {batch.live['url']}"
        assert counts == "Tasks: 1 waiting, 2 running"
        addresses = [row[: row.index("batch")] + row.split()[0] for row in rows]
        assert addresses == [
            "batch",
            "  batch/a/1",
            "    batch/a/1/agent",
            "  batch/b/1",
            "    batch/b/1/agent",
            "  batch/later",
        ]
        assert rows[1].endswith("agent running")
        assert rows[5].endswith("waiting for b")

        assert error_of(project, "cancel", "latest", "--task", "latre") == (3, "TASK_NOT_FOUND")
        assert error_of(project, "cancel", "latest", "--task", "") == (3, "TASK_NOT_FOUND")
        assert error_of(project, "cancel", "latest", "--actor", "bat") == (3, "ACTOR_NOT_FOUND")
        assert error_of(project, "cancel", "latest", "--actor", "") == (2, "USAGE")
        assert project.inline("cancel", "latest", "--task", "later", "--json").json == {
            "batchId": batch.id,
            "cancelled": "batch/later",
            "blocked": [],
        }
        assert project.inline("cancel", "latest", "--actor", "batch/a/1").code == 0
        assert project.inline("cancel", "latest").out == f"Cancelled batch {batch.id}.\n"
        assert project.events()[-1]["type"] == "batch.finished"
        finished = project.finish(batch.process)
    assert finished.states == dict.fromkeys(("a", "b", "later"), "interrupted")
    assert project.inline("ps", "--json").json == {"batches": []}
    assert error_of(project, "cancel", "latest") == (3, "BATCH_NOT_RUNNING")


def test_every_kind_of_follower_gets_the_journal_and_the_token_is_recorded_nowhere(project):
    live_file = f'"{project.root}/.ariadne/batches/$ARIADNE_BATCH_ID/live.json"'
    project.task("a", f'env > "$OUTSIDE/env"; {WAIT}; cut -d\\" -f8 {live_file}; echo spoken')
    with running(project) as batch:
        live = batch.live
        assert stat.S_IMODE((batch.folder / "live.json").stat().st_mode) == 0o600
        assert (live.keys(), live["pid"]) == ({"url", "token", "pid"}, batch.process.pid)
        followers = [
            project.fork("events", "--follow"),
            project.fork("events", "-f", "--type", "batch.*", "--output", "batch/a/1"),
            *(
                subprocess.Popen(
                    [sys.executable, *program], cwd=project.root, stdout=subprocess.PIPE, text=True
                )
                for program in ([SUBSCRIBER], ["-u", "-c", manual_samples()["follow"]])
            ),
        ]
        firsts = [follower.stdout.readline() for follower in followers]
        header = {"Authorization": f"Bearer {live['token']}"}
        with connect(live["url"], additional_headers=header, proxy=None) as outsider:
            release(project)
            received = [event for frame in outsider for event in json.loads(frame)]
        finished = project.finish(batch.process)
        outputs = []
        for first, follower in zip(firsts, followers, strict=True):
            with follower:
                outputs.append(first + follower.stdout.read())
            assert follower.returncode == 0
        whole, with_output, example, sample = outputs

    assert (received, outsider.close_code) == (project.events(), 1000)
    assert whole == batch.journal == project.inline("events").out
    started, *spoken, ended = map(json.loads, with_output.splitlines())
    assert (started["type"], ended["type"]) == ("batch.started", "batch.finished")
    assert "".join(event["text"] for event in spoken) == "[REDACTED]\nspoken\n"
    assert example == f"Following {batch.id}\na: succeeded\nThe batch ended: succeeded\n"
    attempts = (event for event in received if event["type"].startswith("attempt."))
    assert sample == "".join(f"{event['seq']} {event['type']} a\n" for event in attempts)

    assert not (batch.folder / "live.json").exists()
    files = [path for path in project.root.parent.rglob("*") if path.is_file()]
    assert project.outside / "env" in files
    assert [path for path in files if live["token"].encode() in path.read_bytes()] == []
    assert live["token"] not in finished.out + finished.err + with_output

    tail = project.inline("events", batch.id, "--follow", "--since", "3", "--actor", "batch/a")
    wanted = [event for event in received[3:] if event["actor"].startswith("batch/a/")]
    assert [json.loads(line) for line in tail.out.splitlines()] == wanted


def test_without_a_bridge_ps_and_events_work_and_cancel_says_what_to_do(project):
    project.task("a", WAIT)
    with running(project, "--no-bridge") as batch, project.fork("events", "-f") as follower:
        first = follower.stdout.readline()
        assert not (batch.folder / "live.json").exists()
        shown = project.inline("ps").out
        assert "no bridge" in shown
        assert "batch/a/1/agent" in shown
        refused = project.inline("cancel", "latest")
        assert (refused.code, f"kill -INT {batch.process.pid}" in refused.err) == (3, True)
        assert batch.finish().code == 0
        assert first + follower.stdout.read() == batch.journal


def test_a_killed_batch_ends_its_followers_and_is_shown_as_abandoned(project):
    project.task("a", WAIT)
    with running(project) as batch, project.fork("events", "-f") as follower:
        first = follower.stdout.readline()
        with project.fork("events", "-f") as impatient:
            impatient.stdout.readline()
            impatient.send_signal(signal.SIGINT)
            assert project.finish(impatient).code == 130
        batch.process.kill()
        assert first + follower.stdout.read() == batch.journal
        assert "was abandoned" in follower.stderr.read()

    journal = batch.journal
    (batch.folder / "events.jsonl").write_text(journal + '{"type":"cut off')
    assert project.inline("events").out == journal
    listed = project.inline("ps")
    assert listed.out == "No batch is running.\n"
    assert f"ariadne resume {batch.id}" in listed.err
    [activity] = project.inline("ps", "latest", "--json").json["batches"]
    assert (activity["status"], activity["actors"]) == ("abandoned", [])
    assert error_of(project, "cancel", "latest") == (3, "BATCH_NOT_RUNNING")

    one, two, _, *rest = journal.splitlines(keepends=True)
    (batch.folder / "events.jsonl").write_text("".join([one, two, "damaged\n", *rest]))
    damaged = project.inline("events")
    assert (damaged.code, damaged.out) == (3, one + two)
    assert "events.jsonl:3" in damaged.err
    assert project.inline("events", "--since", "3").out == "".join(rest)
    mistyped = project.inline("events", "--type", "tsak.*", "--type", "tool.*").err
    assert "No event has the type 'tsak.*'" in mistyped and "tool" not in mistyped


def test_a_bridge_that_cannot_be_as_asked_stops_the_run_before_anything_is_recorded(project):
    project.task("a")
    with Port() as taken:
        address = taken.endpoint.url.removeprefix("ws://").removesuffix("/")
        assert error_of(project, "run", "--all", "--listen", address) == (2, "BRIDGE_BIND_FAILED")
    assert error_of(project, "run", "--all", "--no-bridge", "--listen", "0") == (2, "USAGE")
    assert not (project.root / ".ariadne/batches").exists()
    assert error_of(project, "events") == (3, "BATCH_NOT_FOUND")


def test_the_default_bridge_may_fail_with_a_warning(monkeypatch):
    def no_network(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(socket, "create_server", no_network)
    warnings = []
    with bind_bridge(BridgeOptions(), warnings.append) as port:
        assert port is None
    assert warnings == [
        "Cannot listen on port 0 of 127.0.0.1: Operation not permitted. "
        "The batch runs without a bridge, so `ariadne cancel` cannot reach it."
    ]
    with pytest.raises(BridgeError), bind_bridge(BridgeOptions(listen="0"), warnings.append):
        pass
