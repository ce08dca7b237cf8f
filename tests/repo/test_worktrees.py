import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.repo.inventory import find_workspace, remove_stale_workspaces, remove_workspace
from ariadne_kit.repo.support import check_worktree_support
from tests.repo.support import (
    attempt,
    files_in,
    hide_program,
    make_repository,
    open_workspace,
    sh,
    worktree_count,
)


@pytest.mark.parametrize(
    ("retention", "passed", "state"),
    [
        ("on-failure", True, "removed"),
        ("on-failure", False, "retained"),
        ("always", True, "retained"),
        ("never", False, "removed"),
    ],
)
async def test_retention(root, retention, passed, state):
    done = await attempt(root, "echo x > x", retention=retention, passed=passed)
    record = done.workspace.record
    assert json.loads((root / record.metadata_path).read_bytes())["state"] == record.state == state
    assert (root / record.workspace_path).exists() == (state == "retained")
    assert worktree_count(root) == 1 + (state == "retained")


async def test_eight_at_once(root):
    results = []

    async def one(number):
        results.append(await attempt(root, f"echo {number} > n"))

    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(one, number)
    assert len({each.revision for each in results}) == 8
    assert [each.warnings for each in results] == [""] * 8
    assert worktree_count(root) == 1


@pytest.mark.parametrize("damage", ["rm .git", "rm .git; git init -q", "git worktree lock ."])
async def test_a_damaged_worktree_is_captured_and_removed(root, damage):
    done = await attempt(root, f"echo x > x; {damage}")
    assert done.changes == {"x": "added"}
    assert (done.workspace.record.state, worktree_count(root)) == ("removed", 1)


LOCK_AWAY = """
import functools, json, pathlib, sys, trio
from tests.repo.support import attempt

agent = "mkdir new listed; touch x file new/a listed/a; chmod 0 file new old; chmod 400 listed"
done = trio.run(functools.partial(attempt, pathlib.Path(sys.argv[1]), agent, strategy=sys.argv[2]))
print(json.dumps([done.changes, done.warnings, done.workspace.record.cleanup_error]))
"""


@pytest.mark.parametrize("strategy", ["worktree", "shared"])
def test_what_the_agent_makes_unreadable_is_named(tmp_path, strategy):
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
    make_repository(tmp_path, "mkdir old; touch old/a")
    command = [*as_a_user, sys.executable, "-c", LOCK_AWAY, tmp_path, strategy]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    sh(tmp_path, "chmod -R u+rwx .")
    changes, warnings, cleanup_error = json.loads(output)
    assert (changes, cleanup_error) == ({"x": "added"}, None)
    assert "cannot read file, listed/a, new/, old/, old/a, so" in warnings


async def test_a_project_that_is_itself_a_linked_worktree(root, tmp_path):
    sh(root, "git worktree add -q -b side ../linked")
    done = await attempt(tmp_path / "linked", "echo x > x")
    assert files_in(root, done.revision) == ["a.txt", "b.txt", "x"]
    assert worktree_count(root) == 2


async def test_shared_refs_and_settings_that_change_are_named(root):
    sh(root, "git branch packed; git tag -am v1 v1")
    script = (
        "git branch sneaky; git pack-refs --all; git config a.b c; echo x > b.txt; git stash -q"
    )
    done = await attempt(root, script)
    assert "ran: .git/config, refs/heads/sneaky, refs/stash." in done.warnings


async def test_worktreeinclude_copies_stay_out_of_results(tmp_path):
    make_repository(tmp_path, r"printf '.env\nlocal/\nother\n' > .gitignore")
    sh(tmp_path, r"printf '.env\nlocal/\nloose\n' > .worktreeinclude; mkdir local")
    sh(tmp_path, "echo s > .env; touch local/a other loose")
    done = await attempt(
        tmp_path,
        "test -f .env; test -f local/a; test -f loose; test ! -e other; echo x > x",
        forbidden=(".env",),
    )
    assert (done.changes, done.forbidden, done.warnings) == ({"x": "added"}, [], "")
    assert files_in(tmp_path, done.revision) == [".gitignore", "x"]


@pytest.fixture
def with_submodules(tmp_path):
    make_repository(tmp_path / "inner")
    make_repository(tmp_path / "lib", "echo f > file; git submodule add -q ../inner inner")
    root = make_repository(tmp_path / "app", "git submodule add -q ../lib sub")
    sh(root, "git submodule update -q --init --recursive; rm -rf ../lib ../inner")
    return root


async def test_submodules_are_filled_from_local_objects_and_removed(with_submodules):
    done = await attempt(with_submodules, "cat sub/file sub/inner/b.txt > both")
    assert (done.changes, done.warnings) == ({"both": "added"}, "")
    assert not done.workspace.path.exists()
    assert worktree_count(with_submodules) == 1
    assert sh(with_submodules, "git -C sub status --porcelain") == ""


@pytest.mark.parametrize("then", ["true", "git commit -qam edit"])
async def test_work_in_a_submodule_keeps_the_worktree(with_submodules, then):
    done = await attempt(with_submodules, f"cd sub; echo x > file; {then}")
    assert (done.artifact.state, done.artifact.applicable) == ("incomplete", False)
    assert "inside a submodule" in done.warnings
    assert (done.workspace.path / "sub/file").read_text() == "x\n"


async def test_a_submodule_that_was_never_initialised_is_reported(with_submodules, tmp_path):
    sh(tmp_path, "git clone -q app clone")
    done = await attempt(tmp_path / "clone", "echo x > x")
    assert done.changes == {"x": "added"}
    assert "are empty: sub." in done.warnings


@pytest.fixture
def with_lfs(tmp_path):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    script = "git lfs install --local --skip-repo; git lfs track '*.bin'; seq 1000 > data.bin"
    return make_repository(tmp_path / "app", script)


async def test_lfs_content_comes_in_and_pointers_go_out(with_lfs):
    done = await attempt(with_lfs, "seq 1000 | cmp - data.bin; seq 5 > new.bin")
    assert done.changes == {"new.bin": "added"}
    assert sh(with_lfs, f"git show {done.revision}:new.bin").startswith("version https://git-lfs")


async def test_without_git_lfs_pointers_are_used_only_by_choice(with_lfs, tmp_path, monkeypatch):
    hide_program(monkeypatch, tmp_path, "git-lfs")
    with pytest.raises(AriadneError, match=r"data\.bin is stored with Git LFS, but git-lfs is not"):
        await check_worktree_support(with_lfs, lfs_pointers=False)
    await check_worktree_support(with_lfs, lfs_pointers=True)
    done = await attempt(with_lfs, "grep -q ^oid data.bin; echo x > x", lfs_pointers=True)
    assert done.changes == {"x": "added"}


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
async def test_a_sparse_checkout_loses_nothing_outside_its_cone(tmp_path, index):
    make_repository(tmp_path, "mkdir in out; echo i > in/i; echo o > out/o")
    sh(tmp_path, f"git sparse-checkout set --cone {index} in")
    script = "test ! -e out; echo x > in/i; mkdir out; echo n > out/new"
    done = await attempt(tmp_path, script)
    assert files_in(tmp_path, done.revision) == ["in/i", "out/new", "out/o"]
    shared = await attempt(tmp_path, script, strategy="shared")
    assert shared.changes == done.changes == {"in/i": "modified", "out/new": "added"}


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
async def test_shallow_and_partial_clones(root, tmp_path, option):
    sh(root, "echo 2 > b.txt; git commit -qam two; git config uploadpack.allowFilter true")
    sh(tmp_path, f"git clone -q {option} 'file://{root}' clone")
    left = await attempt(tmp_path / "clone", "echo l >> a.txt")
    right = await attempt(tmp_path / "clone", "mv a.txt moved")
    both = await attempt(
        tmp_path / "clone", "tail -n 1 moved > last", inherited=(left.result, right.result)
    )
    assert sh(tmp_path / "clone", f"git show {both.revision}:last") == "l"


async def test_a_cancelled_creation_leaves_nothing(root):
    workspace = await open_workspace(root)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(workspace.create)
        while not (root / ".git/worktrees").exists():
            await trio.sleep(0.001)
        nursery.cancel_scope.cancel()
    was_made = workspace.record.state != "creating"
    await workspace.close(passed=was_made)
    assert worktree_count(root) == 1
    assert not workspace.path.exists()


DIE_MID_ATTEMPT = """
import os, pathlib, trio
from ariadne_kit.repo import *

async def main(root):
    source = await inspect_source(root)
    for name in ("dead", "half", "here", "private"):
        kind = dict(strategy="shared" if name == "here" else "worktree", private=name == "private")
        request = WorkspaceRequest(run_id=name, task_id="t", source=source, **kind)
        await make_workspace(root, request).create()
    os._exit(0)

trio.run(main, pathlib.Path.cwd())
"""


async def test_only_what_a_dead_process_left_is_swept(root, tmp_path):
    subprocess.run([sys.executable, "-c", DIE_MID_ATTEMPT], cwd=root, check=True)
    sh(root, "cd .git/worktrees/checkout1; rm gitdir index HEAD; echo initializing > locked")
    sh(root, "git worktree add -q --detach ../checkout")
    sh(root, "mkdir -p .git/refs/ariadne/results; touch .git/refs/ariadne/results/dead.lock")
    retained = await attempt(root, "true", passed=False)
    live = await open_workspace(root)
    await live.create()
    moved = root.rename(tmp_path / "moved")

    private = find_workspace(moved, "ws-private")
    assert os.path.exists(private.record.workspace_path)
    await remove_workspace(moved, private)
    assert not os.path.exists(private.record.workspace_path)
    assert sh(moved, "git for-each-ref refs/ariadne/bases") == ""

    assert await remove_stale_workspaces(moved) == ["ws-dead", "ws-half"]
    left = {path.parent.name for path in moved.glob(".ariadne/worktrees/*/checkout")}
    assert left == {retained.workspace.record.workspace_id, live.record.workspace_id}
    assert len(list(moved.glob(".git/worktrees/*"))) == 3
    assert not list(moved.glob(".git/**/*.lock"))
    assert not list(moved.glob(".git/ariadne-shared-*"))
    assert sh(moved / retained.workspace.record.workspace_path, "git status --porcelain") == ""
    assert [path.name for path in moved.glob(".ariadne/scratch/*")] == [live.record.workspace_id]


async def test_edits_of_the_same_size_within_a_second_are_seen(root):
    workspace = await open_workspace(root)
    await workspace.create()
    before = await workspace.baseline(prepared=False)
    for name, text in [("new", "1"), ("new", "2"), ("b.txt", "x\n"), ("b.txt", "y\n")]:
        (workspace.path / name).write_text(text)
        after = await workspace.snapshot()
        assert [each.path for each in (await workspace.compare(before, after)).changes] == [name]
        before = after
    await workspace.close(passed=True)


@pytest.mark.parametrize("script", ["echo longer > b.txt", "echo x > b.txt"])
async def test_line_endings_that_git_would_rewrite_are_not_the_agents_change(tmp_path, script):
    make_repository(tmp_path, r"printf 'a\r\n' > dos.txt; echo b > b.txt")
    sh(tmp_path, "echo '* text' > .gitattributes; git add .gitattributes; git commit -qm text")
    assert (await attempt(tmp_path, script)).changes == {"b.txt": "modified"}


async def test_an_edit_that_keeps_size_and_time_is_seen_whatever_the_settings(root):
    sh(root, "git config core.trustctime false; git config core.checkStat minimal")
    script = "echo x > new; touch -r b.txt new; mv new b.txt"
    done = await attempt(root, script, prepare="touch -t 200001010000 b.txt")
    assert done.changes == {"b.txt": "modified"}


async def test_a_check_that_rewrites_the_change_at_its_size_is_seen(root):
    workspace = await open_workspace(root, private=True, read_only=True)
    await workspace.create()
    before = await workspace.baseline(prepared=False)
    (workspace.path / "b.txt").write_text("x\n")
    after = await workspace.snapshot()
    await workspace.capture(before, after, root / ".ariadne/runs/r", bytes)
    assert await workspace.rewind(has_services=False) is None
    checked = await workspace.lay_change()
    (workspace.path / "b.txt").write_text("y\n")
    final = await workspace.snapshot()
    assert checked.tree == after.tree
    assert [each.path for each in (await workspace.compare(checked, final)).changes] == ["b.txt"]
    await workspace.close(passed=True)
