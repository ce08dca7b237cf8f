"""`run` with `private`, and what a configuration without it is told."""

import json
import signal
import tarfile
from pathlib import Path

import pytest

from tests.support.processes import wait_until
from tests.support.project import Project, shell

KEY = "execution.worktree.private"
FILES = {".gitignore": "lib/\nnode_modules/\n__pycache__/\n", "a": "old\n", "b": "old\n"}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, files=FILES)


def configure(project, *preparation, private=True, cache=False, **execution):
    commands = {"commands": [shell(line) for line in preparation], "cache": cache}
    worktree = {"private": private, "preparation": commands}
    project.configure(isolation="worktree", worktree=worktree, **execution)


def outcomes(finished):
    return {name: task["outcome"] for name, task in finished.tasks.items()}


def test_it_has_the_history_but_its_own_refs_and_settings(project):
    configure(project)
    project.git("tag", "v1")
    project.git("config", "ours.key", 'a "b"\\')
    project.write("a", "stashed\n")
    project.git("stash", "-q")
    settings = project.read(".git/config")
    script = f"""set -e; case $PWD in "{project.root}"*) exit 1; esac
        git log main v1; test -z "$(git stash list)$(git status --porcelain)"
        test "$(git config ours.key)" = 'a "b"\\'
        git config filter.x.smudge false; git tag -d v1; git switch -c mine
        echo 'exit 1' > .git/hooks/pre-push; echo new > a; git commit -qam a
        git gc -q --prune=now"""
    project.task("first", script, verify=["git describe --tags && grep new a"])
    project.task("second", "cp a b", dependsOn=["first"], verify=["grep new b"])
    finished = project.run("--all")
    assert finished.json["batchStatus"] == "succeeded", finished.err
    assert project.read(".git/config") == settings
    refs = project.git("for-each-ref", "--format=%(refname)").split()
    assert [ref for ref in refs if "/results/" not in ref] == [
        "refs/heads/main",
        "refs/stash",
        "refs/tags/v1",
    ]
    assert not Path(project.record(finished.tasks["first"])["workspace"]["workspacePath"]).exists()
    assert project.inline("apply", "second").code == 0
    assert project.read("a") == project.read("b") == "new\n"
    project.git("fsck", "--strict")


@pytest.mark.parametrize("isolation", ["private", "worktree", "shared"])
def test_a_new_ignored_file_is_named_unless_it_is_a_cache(project, isolation):
    if isolation != "shared":
        configure(project, private=isolation == "private")
    project.task("cache", "mkdir -p node_modules __pycache__; touch node_modules/x __pycache__/y c")
    script = "mkdir -p shop/lib; echo 19 > shop/lib/tax.py; echo new > a"
    project.task("t", script, verify=["test -f shop/lib/tax.py"])
    tasks = project.run("--all").tasks
    assert tasks["cache"]["warnings"] == []
    assert tasks["t"]["outcome"] == ("verification_failed" if isolation == "private" else "passed")
    (warning,) = tasks["t"]["warnings"]
    assert "shop/lib/tax.py" in warning
    assert (KEY in warning) == (isolation == "worktree")
    left_out = project.record(tasks["t"])["results"][0]["trace"]["leftOut"]
    assert left_out["paths"] == ["shop/lib/tax.py"]
    if isolation != "shared":
        with tarfile.open(project.root / left_out["archiveArtifact"]) as archive:
            assert archive.extractfile("shop/lib/tax.py").read() == b"19\n"


@pytest.mark.parametrize("private", [True, False])
def test_the_checkouts_packages_are_not_borrowed_unawares(project, private):
    project.write("package.json", "shout\n")
    project.write("node_modules/shout", "")
    project.commit()
    configure(
        project,
        "mkdir node_modules; (cd node_modules; xargs -r touch) < package.json",
        private=private,
    )
    resolves = "until [ -e node_modules/shout ]; do [ $PWD != / ] || exit 1; cd ..; done"
    project.task("drops", ": > package.json", verify=[resolves.replace("$PWD", '"$PWD"')])
    project.task("plain", "echo new > a", verify=["true"])
    tasks = project.run("--all").tasks
    assert tasks["plain"]["warnings"] == []
    if private:
        assert tasks["drops"]["outcome"] == "verification_failed"
    else:
        assert "lacks node_modules/shout" in tasks["drops"]["warnings"][0]
        assert KEY in tasks["drops"]["warnings"][0]


def test_without_private_a_build_is_fresh_and_the_agents_own_files_stay(project):
    configure(project, "mkdir node_modules && cp a node_modules/built", private=False, cache=True)
    check = "grep new node_modules/built && test -f node_modules/mine"
    project.task("edits", "echo new > a; touch node_modules/mine", verify=[check])
    project.task("reuses", "echo new > b", verify=["grep old node_modules/built"])
    project.task("breaks", "rm a", verify=["true"])
    finished = project.run("--all")
    assert outcomes(finished) == {
        "edits": "passed",
        "reuses": "passed",
        "breaks": "verification_failed",
    }
    assert project.record(finished.tasks["reuses"])["workspace"]["rounds"][0]["reused"]
    assert "again for the checks, because a changed" in " ".join(
        project.inline("report", "--run=edits").out.split()
    )


@pytest.mark.parametrize("private", [True, False])
def test_agents_do_not_swap_work_through_the_stash(project, private):
    configure(project, private=private, concurrency=2)
    wait = 'until [ -e "$OUTSIDE/{}" ]; do sleep 0.02; done'.format
    mark = 'touch "$OUTSIDE/{}"'.format
    project.task("a", f"echo new > a; git stash; {mark(1)}; {wait(2)}; git stash pop; {mark(3)}")
    project.task("b", f"{wait(1)}; echo new > b; git stash; {mark(2)}; {wait(3)}; git stash pop")
    for name, task in project.run("--all").tasks.items():
        record = project.record(task)
        if private:
            assert [change["path"] for change in record["changeArtifact"]["changes"]] == [name]
        else:
            assert task["outcome"] == "infra_failed"
            assert KEY in record["failures"][0]["message"]


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("tests", ["a.test.js", "test_a.py"])
def test_a_kept_worktree_is_where_the_projects_tests_do_not_look(project, private, tests):
    project.write(tests, "")
    project.commit()
    configure(project, private=private)
    project.task("t", "echo new > a", verify=["false"])
    workspace = project.record(project.run("t").tasks["t"])["workspace"]
    kept = project.root / workspace["workspacePath"]
    assert kept.is_relative_to(project.root) == tests.endswith(".py")
    assert project.git("-C", kept, "status", "--porcelain") == "M a"
    assert project.inline("discard", "t").code == 0
    assert project.inline("worktree", "remove", workspace["workspaceId"]).code == 0
    assert not kept.exists()
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_killed_run_is_cleared_away_and_resumed(project):
    configure(project, "mkdir node_modules", cache=True)
    note = project.outside / "at"
    project.task("t", f'touch new; [ -e "{note}" ] || {{ pwd > x; mv x "{note}"; sleep 100; }}')
    process = project.fork("run", "t")
    wait_until(note.exists, 60)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert project.ariadne("resume", "latest").code == 0
    assert not Path(note.read_text().strip()).parents[2].exists()
    assert project.git("for-each-ref", "refs/ariadne/bases") == ""
    listed = json.dumps(project.inline("worktree", "list", "--json").json)
    assert "running" not in listed


def test_apply_does_not_run_a_filter_that_the_agent_planted(project):
    configure(project, private=False)
    plant = "git config filter.x=y.{} 'touch \"$OUTSIDE/ran\"; cat'".format
    project.task("t", f"{plant('smudge')}; {plant('clean')}; echo '* filter=x=y' > .gitattributes")
    assert KEY in project.run("t").tasks["t"]["warnings"][0]
    applied = project.inline("apply", "t")
    assert applied.code == 0
    assert "The Git filter x=y may be the agent's" in applied.out + applied.err
    assert list(project.outside.iterdir()) == []


def test_doctor_prepares_as_a_run_does(project):
    configure(project, 'mkdir node_modules; echo >> "$OUTSIDE/runs"', cache=True, verify=["true"])
    project.task("t")
    assert project.ariadne("doctor", "--verify").code == 0
    assert "taken from the cache" in project.ariadne("doctor", "--verify", "--json").out
    assert project.run("t").code == 0
    assert (project.outside / "runs").read_text() == "\n"
