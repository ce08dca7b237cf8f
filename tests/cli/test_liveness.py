"""Every command gives the same answer to "is it running?", also under another host name."""

import fcntl
import json
import socket

from ariadne_kit.records.journal import is_running
from tests.bridge.batches import WAIT, release, running
from tests.support.processes import wait_until
from tests.support.project import Project
from tests.tui.support import use


def rename_host(project):
    """As if all was recorded before the machine came back under today's name."""
    for path in (project.root / ".ariadne").rglob("*"):
        if path.suffix in (".json", ".jsonl") or path.name == "owner":
            text = path.read_text()
            for key in ('"hostname":', '"hostname": '):
                text = text.replace(key + json.dumps(socket.gethostname()), key + '"its-old-name"')
            path.write_text(text)


def answers(project):
    (row,) = project.inline("list", "--json").json
    (pruned,) = project.inline("prune", "--keep=0", "--dry-run", "--json").json["batches"]
    return {
        "list": row["status"],
        "ps": [batch["status"] for batch in project.inline("ps", "--json").json["batches"]],
        "cancel": project.inline("cancel", "latest", "--json").json["error"]["code"],
        "prune": pruned.get("reason") == "It is running.",
    }


def test_after_a_crash_and_a_change_of_host_name_every_command_agrees(tmp_path):
    project = Project(tmp_path)
    project.configure(isolation="worktree")
    project.task("a", WAIT)
    with running(project) as batch:
        batch.process.kill()
    rename_host(project)

    with (batch.folder / "owner").open() as lock:
        # This waits for the wardens. With the lock held, the batch runs on another machine.
        fcntl.flock(lock, fcntl.LOCK_EX)
        elsewhere = {"list": "running", "ps": ["running"], "cancel": "BRIDGE_NOT_FOUND"}
        assert answers(project) == {**elsewhere, "prune": True}
        assert "still running" in project.inline("resume").err

    over = {"list": "abandoned", "ps": [], "cancel": "BATCH_NOT_RUNNING", "prune": False}
    assert answers(project) == over
    (shown,) = project.inline("ps", "latest", "--json").json["batches"]
    assert (shown["status"], shown["actors"]) == ("abandoned", [])
    followed = project.inline("events", "--follow")
    assert (followed.out, "was abandoned" in followed.err) == (batch.journal, True)

    async def story(user):
        await user.sees("! abandoned", "1 Batches to resume")

    use(project, story)

    resuming = project.fork("resume", "--json")
    try:
        wait_until(lambda: f":{resuming.pid}," in (batch.folder / "owner").read_text())
        assert not is_running(batch.folder)  # Its lock is held again, but by its successor.
    finally:
        release(project)
    assert project.finish(resuming).states == {"a": "succeeded"}
    assert not list((project.root / ".ariadne/scratch").iterdir())
    # Whether to resume is the report's to say, and this batch has been resumed already.
    advice = project.inline("cancel", batch.id).err
    assert f"ariadne report {batch.id}" in advice and "resume" not in advice
