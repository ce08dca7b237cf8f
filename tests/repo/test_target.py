"""Landing and undoing a result in checkouts that libgit2 alone would get wrong."""

import shutil

import pytest

from ariadne_kit.errors import AriadneError
from ariadne_kit.repo.seal_inputs import SealInputs
from ariadne_kit.repo.target import Target
from tests.repo.support import attempt, make_repository, preflight, sh

CHECKOUTS = {
    "sparse": "git sparse-checkout set --cone --sparse-index app",
    "crlf": "git config core.autocrlf true; rm -r app; git checkout -q .",
    "split index": "git config core.splitIndex true; git update-index --split-index",
    "lfs": "git lfs install --local --skip-repo; git lfs track '*.bin';"
    "git add -A; git commit -qm lfs",
}


@pytest.mark.parametrize("kind", CHECKOUTS)
async def test_land_and_restore_in_a_subfolder_project(tmp_path, kind):
    if kind == "lfs" and not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    make_repository(
        tmp_path,
        "mkdir app out; seq 3 > app/a; echo o > out/o; touch HEAD; echo .ariadne > .gitignore",
    )
    sh(tmp_path, CHECKOUTS[kind])
    head = sh(tmp_path, "git rev-parse HEAD")
    done = await attempt(
        tmp_path / "app", "echo 4 >> a; seq 9 > n.bin; mkdir -p ../out; touch ../out/n"
    )
    target = await Target.open(tmp_path / "app")
    merged = await target.preflight(head, [done.result])
    assert [each.path for each in merged.changes] == ["a", "n.bin", "../out/n"]
    commit, _ = await target.commit(head, merged.tree, "message")

    await target.land("main", head, commit, "reason")
    assert sh(tmp_path, "git status --porcelain; cat app/n.bin").split() == list("123456789")

    sh(tmp_path, f"git update-ref HEAD {head}")
    assert await target.restore(head, commit) == []
    assert sh(tmp_path, "git status --porcelain; ls app") == "a"


async def test_added_files_are_taken_back_even_when_git_can_write_nothing(tmp_path, monkeypatch):
    make_repository(tmp_path, "echo a > a; echo .ariadne > .gitignore")
    head = sh(tmp_path, "git rev-parse HEAD")
    done = await attempt(tmp_path, "mkdir d; seq 9 > d/whole; seq 9 > cut; seq 9 > edited")
    target = await Target.open(tmp_path)
    merged = await target.preflight(head, [done.result])
    commit, _ = await target.commit(head, merged.tree, "message")
    # As a full disk leaves it: files written, some in part, and no room for a scratch index.
    sh(tmp_path, "mkdir d; seq 9 > d/whole; seq 4 > cut; echo mine > edited")
    with monkeypatch.context() as patch, pytest.raises(FileNotFoundError):
        patch.setattr("tempfile.tempdir", str(tmp_path / "no-room"))
        await target.restore(head, commit)
    assert sh(tmp_path, "ls").split() == ["a", "edited"]
    assert await target.restore(head, commit) == ["edited"]


async def test_a_branch_whose_name_is_not_utf8_is_landed_on(tmp_path):
    make_repository(tmp_path, "echo a > a; echo .ariadne > .gitignore")
    head = sh(tmp_path, r"""git switch -qc "$(printf 'caf\351')"; git rev-parse HEAD""")
    done = await attempt(tmp_path, "echo b > b")
    target = await Target.open(tmp_path)
    commit, _ = await target.commit(head, (await target.preflight(head, [done.result])).tree, "m")
    assert await target.is_at(r"caf\xe9", head)
    assert not await target.is_at("main", head)
    await target.land(r"caf\xe9", head, commit, "reason")
    assert sh(tmp_path, "git rev-parse HEAD; git status --porcelain") == commit
    assert not await target.is_at(r"caf\xe9", head)


@pytest.mark.parametrize("kind", ["sparse", "split index"])
async def test_lines_are_merged_by_their_attributes_whatever_the_index(tmp_path, kind):
    make_repository(
        tmp_path,
        "mkdir app out; seq 9 > app/a; echo 0 > app/log; touch out/o;"
        "echo 'log merge=union' > app/.gitattributes; echo .ariadne > .gitignore",
    )
    sh(tmp_path, CHECKOUTS[kind])
    done = await attempt(
        tmp_path, "echo 10 >> app/a; echo agent >> app/log", prepare="seq 2 9 > app/a"
    )
    sh(tmp_path, "seq 0 9 > app/a; echo user >> app/log; git commit -qam mine")
    tree = (await preflight(tmp_path, done)).tree
    assert sh(tmp_path, f"git show {tree}:app/a") == sh(tmp_path, "seq 0 10")
    assert sh(tmp_path, f"git show {tree}:app/log").split() == ["0", "user", "agent"]


async def test_a_partial_clone_merges_without_the_files_that_it_never_fetched(tmp_path):
    script = "mkdir app out; seq 9 > app/a; seq 50 > out/old; seq 7 > out/same"
    origin, clone = make_repository(tmp_path / "origin", script), tmp_path / "clone"
    sh(origin, "git config uploadpack.allowFilter true")
    sh(tmp_path, f"git clone -q --filter=blob:none --sparse 'file://{origin}' clone")
    sh(clone, "git sparse-checkout set app")
    done = await attempt(clone, "echo 10 >> app/a", prepare="touch app/prepared")
    sh(origin, "git mv out/old out/new; echo 51 >> out/new; git commit -qam move")
    sh(clone, "git pull -q --ff-only --no-stat")
    assert [each.path for each in (await preflight(clone, done)).changes] == ["app/a"]

    inputs = await SealInputs.open(clone, lfs_pointers=False)
    with pytest.raises(AriadneError, match="This clone lacks the content of some files"):
        await inputs.seal(sh(clone, "git rev-parse HEAD"), [])
