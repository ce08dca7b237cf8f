import pytest
import trio
import trio.testing

from ariadne_kit.repo.claims import is_in_use
from ariadne_kit.repo.inventory import remove_idle_folders
from tests.repo.support import attempt, open_workspace, sh


async def test_prior_dirt_is_no_change_and_the_repository_is_not_written(root):
    sh(root, "echo dirt >> a.txt; echo u > untracked; git update-index --assume-unchanged b.txt")
    everything = "find .git -type f | sort | xargs cksum"
    before = sh(root, everything)
    done = await attempt(
        root, "echo x > b.txt; mkdir -p .ariadne/x; touch .ariadne/x/y", strategy="shared"
    )
    assert done.changes == {"b.txt": "modified"}
    assert done.artifact is None
    assert sh(root, everything) == before
    await remove_idle_folders(root)
    assert not list((root / ".ariadne/scratch").iterdir())


async def test_snapshots_at_once_do_not_fight_over_the_index(root):
    sh(root, "echo dirt > new; touch .git/index.lock")
    results = []

    async def one():
        results.append(await attempt(root, "true", strategy="shared", read_only=True))

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(one)
    assert [each.changes for each in results] == [{}] * 4


async def test_before_the_first_commit(tmp_path):
    sh(tmp_path, "git init -q; echo a > a")
    assert (await attempt(tmp_path, "echo b > b", strategy="shared")).changes == {"b": "added"}


async def test_a_glob_may_guard_the_tasks_but_never_sees_records(root):
    sh(root, "mkdir -p .ariadne/tasks .ariadne/runs; echo a > .ariadne/tasks/t.yml")
    done = await attempt(
        root,
        "echo b > .ariadne/tasks/t.yml; touch .ariadne/runs/log",
        strategy="shared",
        forbidden=(".ariadne/**",),
    )
    assert (done.changes, done.forbidden) == ({}, [".ariadne/tasks/t.yml"])


async def test_forbidden_files_without_git(tmp_path):
    sh(tmp_path, "echo a > read.key; echo b > mode.key; echo c > gone.key; ln -s a link.key")
    done = await attempt(
        tmp_path,
        "touch read.key; chmod +x mode.key; rm gone.key; ln -sf b link.key; touch new.key other;"
        "mkdir .venv; touch .venv/x.key .venv/named",
        strategy="shared",
        forbidden=("*.key", ".venv/named"),
    )
    assert {each.path: each.change_type for each in done.difference.forbidden} == {
        ".venv/named": "added",
        "gone.key": "deleted",
        "link.key": "symlink-changed",
        "mode.key": "mode-changed",
        "new.key": "added",
    }


async def test_read_only_without_git(tmp_path):
    sh(tmp_path, "echo a > a")
    script = "echo b > a; mkdir __pycache__; touch __pycache__/a.pyc"
    done = await attempt(tmp_path, script, strategy="shared", read_only=True)
    assert done.changes == {"a": "modified"}


async def test_without_git_or_policies_nothing_is_read_or_written(tmp_path):
    workspace = await open_workspace(tmp_path, strategy="shared")
    with trio.testing.assert_no_checkpoints():
        await workspace.create()
        await workspace.compare(
            await workspace.baseline(prepared=False), await workspace.snapshot()
        )
        await workspace.close(passed=True)
    assert not list(tmp_path.iterdir())


async def test_the_side_folder_is_no_change_and_goes_with_the_workspace(tmp_path):
    workspace = await open_workspace(tmp_path, strategy="shared", read_only=True)
    before = await workspace.baseline(prepared=False)
    file = workspace.side_folder() / "prompt.md"
    file.touch()
    assert (await workspace.compare(before, await workspace.snapshot())).changes == ()
    await workspace.close(passed=True)
    assert not file.parent.exists()


@pytest.mark.parametrize("mess", ["touch left", "rm owner.json", 'rm -r "$PWD"'])
async def test_the_next_attempt_has_an_empty_and_claimed_side_folder(tmp_path, mess):
    for _ in range(2):
        workspace = await open_workspace(tmp_path, strategy="shared")
        assert [path.name for path in workspace.side_folder().iterdir()] == ["owner.json"]
        assert is_in_use(tmp_path, workspace.record.workspace_id)
        sh(workspace.side_folder(), mess)
        await workspace.close(passed=True)
    await remove_idle_folders(tmp_path)
    assert not list((tmp_path / ".ariadne/scratch").iterdir())
