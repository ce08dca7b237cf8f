import json
import os

import pytest

from tests.repo.support import worktree_count


def test_a_dependency_can_be_discarded_once_its_dependents_are(project):
    assert project.refusal("discard", "left") == "RESULT_REQUIRED_BY_DEPENDENT"
    first = project.json("discard", "top")
    assert project.json("discard", "top") == first
    assert project("discard", "left") == 0
    assert project.runs["left"] not in project.sh("git for-each-ref")
    assert project.promotion("left") == "discarded"
    assert project.refusal("apply", "left") == "RESULT_DISCARDED"
    assert project("diff", "left", "-o", "kept.patch") == 0
    assert project.refusal("discard", "nothing") == "RESULT_NOT_DISCARDABLE"


def test_discard_removes_the_retained_worktree(project):
    assert worktree_count(project.root) == 3
    assert project("discard", "fails") == 0
    assert worktree_count(project.root) == 2


def test_worktrees_are_listed_and_removed_and_their_results_stay(project, finished_batch):
    newer, older = project.json("worktree", "list")
    assert (newer["taskId"], newer["state"]) == ("fails", "retained")
    planned = project.json("worktree", "clean", "--dry-run")
    assert [each["action"] for each in planned] == ["remove", "remove"]
    assert (project.root / older["path"]).exists()
    removed = project.json("worktree", "remove", older["runId"][-10:])
    assert [each["workspaceId"] for each in removed["cleaned"]] == [older["workspaceId"]]
    assert [each["result"] for each in project.json("worktree", "clean")] == ["removed"]
    assert (project.json("worktree", "list"), worktree_count(project.root)) == ([], 1)
    assert project.runs["fails"] in project.sh("git for-each-ref")
    assert project("worktree", "remove", "../../.git") == 3
    assert worktree_count(finished_batch[0]) == 3


def test_a_damaged_workspace_record_is_reported_and_removable(project):
    name = f"ws-{project.runs['fails']}"
    (project.root / f".ariadne/worktrees/{name}/workspace.json").write_text("[")
    damaged, readable = project.json("worktree", "list")
    assert name in damaged["warning"]
    assert readable["state"] == "retained"
    assert project("worktree", "remove", name) == 0
    assert worktree_count(project.root) == 2


def test_the_typescript_tools_lock_is_honoured_while_its_process_lives(project):
    lock = project.root / ".ariadne/locks/management.json"
    lock.write_text(json.dumps({"pid": os.getppid()}))
    assert project.refusal("discard", "top") == "MANAGEMENT_LOCKED"
    lock.write_text(
        json.dumps({"pid": os.getppid(), "hostname": os.uname().nodename, "identity": "reused"})
    )
    assert project("discard", "top") == 0


def test_prune_keeps_unapplied_results_unless_told(project):
    [batch] = project.json("prune", "--keep", "0")["batches"]
    assert batch["result"] == "kept"
    assert batch["reason"] == "It has 8 results not applied or discarded."
    before = project.checkout()
    assert project.json("prune", "--older-than", "1h", "--include-unapplied")["batches"] == []
    assert project("prune", "--keep", "0", "--include-unapplied", "--dry-run") == 0
    assert "Would remove batch" in project.out
    assert project.checkout() == before

    project("apply", "top")
    assert project("prune", "--older-than", "0s", "--include-unapplied") == 0
    for folder in ("runs", "batches", "worktrees", "promotions"):
        assert not list((project.root / ".ariadne" / folder).iterdir())
    assert (project.sh("git for-each-ref refs/ariadne"), worktree_count(project.root)) == ("", 1)
    assert not (project.root / ".ariadne/latest.json").exists()


def test_prune_by_count_spares_what_a_resumed_batch_builds_on(project):
    assert project.apart.ariadne("resume", "latest", "--quiet").code == 12
    [old] = project.json("prune", "--keep", "1", "--include-unapplied")["batches"]
    assert old["reason"].startswith("It shares attempts with")
    assert project.apart.ariadne("run", "nothing", "--quiet").code == 0
    outcomes = project.json("prune", "--keep", "1", "--include-unapplied")["batches"]
    assert [each["result"] for each in outcomes] == ["removed", "removed"]
    assert project.json("changes", "latest")["state"] == "empty"


@pytest.mark.parametrize("arguments", [[], ["--older-than", "soon"], ["--keep", "-1"]])
def test_prune_needs_a_sound_selection(project, arguments):
    assert project("prune", *arguments) == 2
