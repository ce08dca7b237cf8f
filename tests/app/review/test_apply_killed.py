"""`apply` is held at a chosen step by a wrapper around `git`, and then really killed."""

import os
import shutil
import signal
from contextlib import contextmanager

import pytest

from tests.support.processes import wait_until

# Each holds `apply` at one moment, and says so by making a file.
MOMENTS = {
    "before the commit": 'case "$*" in *" commit-tree "*) hold;; esac; exec "$git" "$@"',
    "before the files": 'case "$*" in *" read-tree -m "*) hold;; esac; exec "$git" "$@"',
    "among the files": 'exec "$git" -c "filter.slow.smudge=touch $held; sleep 60" "$@"',
    "before the branch": 'case "$*" in *" update-ref "*) hold;; esac; exec "$git" "$@"',
    "after the branch": '"$git" "$@" || exit; case "$*" in *" update-ref "*) hold;; esac',
}


@contextmanager
def apply_held(project, tmp_path, moment):
    held, wrapper = tmp_path / "held", tmp_path / "bin" / "git"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f"#!/bin/sh\ngit={shutil.which('git')}; held={held}\n"
        f"hold() {{ touch $held; exec sleep 60; }}\n{MOMENTS[moment]}\n"
    )
    wrapper.chmod(0o755)
    project.sh("mkdir -p .git/info; echo '*.slow filter=slow' > .git/info/attributes")
    apart = project.apart
    apart.env["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    process = apart.fork("apply", "kinds")
    try:
        wait_until(lambda: held.exists() or process.poll() is not None)
        assert held.exists()
        yield process
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("moment", MOMENTS)
def test_killed_at_any_step(project, tmp_path, moment):
    before = project.checkout()
    with apply_held(project, tmp_path, moment):
        pass
    if moment == "after the branch":
        assert project.promotion("kinds") == "applied"
        assert "was interrupted, but is complete" in project.err
    else:
        assert project.promotion("kinds") == "unapplied"
        assert moment == "before the commit" or "main is untouched" in project.err
        assert project.checkout() == before
        assert project("apply", "kinds") == 0
    assert project.sh(f"git diff refs/ariadne/results/{project.runs['kinds']}") == ""
    assert project.sh("git status --porcelain -uno; git rev-list --count HEAD") == "2"
    assert not (project.root / ".ariadne/locks/management.json").exists()


def test_edits_made_after_the_kill_are_kept(project, tmp_path):
    with apply_held(project, tmp_path, "before the branch"):
        pass
    project.sh("echo mine >> moved.txt")
    assert project.promotion("kinds") == "unapplied"
    assert "left as they are: moved.txt." in project.err
    assert project.sh("tail -n 1 moved.txt; git status --porcelain -uno") == "mine\nAM moved.txt"


def test_files_that_cannot_be_put_back_are_tried_again(project, tmp_path):
    before = project.checkout()
    with apply_held(project, tmp_path, "before the branch"):
        pass
    project.sh("touch .git/index.lock")
    assert project.refusal("apply", "base") == "PROMOTION_CONFLICT_RECOVERY_REQUIRED"
    assert "index.lock" in project.err
    project.sh("rm .git/index.lock")
    assert project.promotion("kinds") == "unapplied"
    assert project.checkout() == before


def test_a_racing_apply_is_refused_and_ctrl_c_undoes_the_first(project, tmp_path):
    before = project.checkout()
    with apply_held(project, tmp_path, "before the branch") as first:
        assert project.refusal("apply", "base") == "MANAGEMENT_LOCKED"
        first.send_signal(signal.SIGINT)
        assert first.wait() == 130
    assert project.checkout() == before
