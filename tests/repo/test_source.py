import os
import shutil
import subprocess
import sys

import pytest

from ariadne_kit.errors import AriadneError
from ariadne_kit.repo import inspect_source, read_head
from ariadne_kit.repo.support import check_worktree_support
from tests.repo.support import hide_program, make_repository, sh


def test_outside_git_there_is_no_source_and_no_pygit2(tmp_path):
    program = (
        "import sys, pathlib, trio; from ariadne_kit.repo import inspect_source;"
        "print(trio.run(inspect_source, pathlib.Path.cwd()), 'pygit2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"None False\n"


async def test_without_the_git_program_there_is_no_source(root, tmp_path, monkeypatch):
    hide_program(monkeypatch, tmp_path, "git")
    assert await inspect_source(root) is None


async def test_own_files_are_not_dirt_and_the_index_is_not_written(root):
    sh(root, "mkdir -p .ariadne/tasks; touch .ariadne/tasks/t.yml ariadne.yml ariadne.yml.backup-1")
    sh(root, r"""touch -t 203001010000 a.txt "$(printf 'n\377')"; echo more >> b.txt""")
    index = (root / ".git/index").read_bytes()
    source = await inspect_source(root, ["ariadne.yml"])
    assert source.dirty_paths == ("b.txt", r"n\xff")
    assert (source.head, source.branch) == (sh(root, "git rev-parse HEAD"), "main")
    assert read_head(root) == source.head
    assert (root / ".git/index").read_bytes() == index


async def test_detached_linked_worktree_belongs_to_the_same_repository(root, tmp_path):
    sh(root, "git worktree add -q --detach ../linked")
    linked = await inspect_source(tmp_path / "linked")
    assert (linked.detached, linked.branch) == (True, None)
    assert linked.repository_id == (await inspect_source(root)).repository_id


async def test_a_folder_that_an_outer_repository_ignores_is_outside_git(tmp_path):
    make_repository(tmp_path, "echo scratch/ > .gitignore; mkdir -p scratch/project")
    assert await inspect_source(tmp_path / "scratch/project") is None


async def test_before_the_first_commit(tmp_path):
    sh(tmp_path, "git init -q")
    assert (await inspect_source(tmp_path)).head is None
    assert read_head(tmp_path) is None
    with pytest.raises(AriadneError, match="has none") as caught:
        await check_worktree_support(tmp_path, lfs_pointers=False)
    assert caught.value.exit_code == 14


async def test_a_repository_that_cannot_be_opened_is_refused(root):
    sh(root, "git config core.repositoryformatversion 1; git config extensions.unheardOf true")
    with pytest.raises(AriadneError, match="REPOSITORY_UNSUPPORTED") as caught:
        await inspect_source(root)
    assert caught.value.exit_code == 4


async def test_a_missing_required_filter_is_named(tmp_path):
    make_repository(tmp_path, "echo '*.x filter=crypt' > .gitattributes; touch a.x")
    sh(tmp_path, "git config filter.crypt.smudge 'absent-crypt -d'")
    await check_worktree_support(tmp_path, lfs_pointers=False)
    sh(tmp_path, "git config filter.crypt.required true")
    with pytest.raises(AriadneError, match=r"a\.x needs the Git filter crypt, but absent-crypt"):
        await check_worktree_support(tmp_path, lfs_pointers=False)


async def test_reftable_is_refused_with_the_way_to_convert_it(root):
    sh(root, "git config core.repositoryformatversion 1; git config extensions.refStorage reftable")
    with pytest.raises(AriadneError, match="git refs migrate"):
        await inspect_source(root)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give files away")
async def test_git_decides_whether_another_users_repository_is_trusted(root, tmp_path, monkeypatch):
    sh(root, "chown -R 12345 .")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(AriadneError, match=r"safe\.directory"):
        await inspect_source(root)
    (tmp_path / "settings").write_text("[safe]\ndirectory = *\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    assert (await inspect_source(root)).branch == "main"


@pytest.mark.limit("Least version of Git")
async def test_an_old_git_is_refused(root, tmp_path, monkeypatch):
    def pretend(version):
        script = f'case "$*" in *version) echo git version {version};; *) exec {git} "$@";; esac'
        (tmp_path / "git").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "git").chmod(0o755)

    git = shutil.which("git")
    monkeypatch.setenv("PATH", str(tmp_path))
    pretend("2.31.8.windows.1")
    with pytest.raises(AriadneError, match=r"(?s)This is Git 2\.31\..*Git 2\.32 or newer"):
        await inspect_source(root)
    pretend("2.32.0")
    assert await inspect_source(root)
