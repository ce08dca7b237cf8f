"""What counts as a change, which is the same in every kind of workspace."""

import pytest

from tests.repo.support import attempt, make_repository

pytestmark = pytest.mark.parametrize("strategy", ["shared", "worktree"])


@pytest.mark.parametrize(
    "then",
    [
        "git add -A; git commit -qm work",
        "git add -A",
        "git stash -qu; git stash apply -q",
        "git update-index --assume-unchanged b.txt",
        "git update-index --skip-worktree b.txt",
        "git checkout -q --orphan other",
    ],
)
async def test_what_the_agent_does_with_git_does_not_matter(root, strategy, then):
    done = await attempt(root, f"echo x > b.txt; echo n > new; {then}", strategy=strategy)
    assert done.changes == {"b.txt": "modified", "new": "added"}


async def test_lines_are_counted_by_a_real_diff(root, strategy):
    done = await attempt(root, "(echo x; seq 2 99; echo y) > a.txt", strategy=strategy)
    assert [(each.additions, each.deletions) for each in done.difference.changes] == [(2, 2)]


async def test_ignored_folders_are_no_change_and_are_searched_only_by_name(tmp_path, strategy):
    make_repository(tmp_path, r"printf 'node_modules/\n.venv/\n.env\nbuild/\n' > .gitignore")
    done = await attempt(
        tmp_path,
        "mkdir node_modules .venv build; touch node_modules/a .venv/ca.pem .env build/key build/ok",
        strategy=strategy,
        forbidden=("**/*.pem", ".env", "build/key"),
    )
    assert (done.changes, done.forbidden) == ({}, [".env", "build/key"])


async def test_a_folder_that_ignores_itself_is_searched_only_by_name(root, strategy):
    script = (
        "mkdir -p .venv/lib; echo '*' > .venv/.gitignore; touch .venv/lib/a.pem .venv/lib/b.key"
    )
    done = await attempt(root, script, strategy=strategy, forbidden=("*.pem", ".venv/**/*.key"))
    assert (done.changes, done.forbidden) == ({}, [".venv/lib/b.key"])


async def test_nested_repositories_count_by_their_files(root, strategy):
    done = await attempt(
        root,
        "git init -q one; echo 1 > one/f; git init -q one/two; cd one/two; echo 2 > g;"
        "git add g; git commit -qm g; git init -q ../../empty",
        strategy=strategy,
    )
    assert done.changes == {"one/f": "added", "one/two/g": "added"}


async def test_files_and_folders_swap_places(tmp_path, strategy):
    make_repository(tmp_path, "mkdir d e; echo 1 > d/x; echo 2 > f; echo 3 > e/y; echo 4 > p")
    done = await attempt(
        tmp_path,
        "rm -r d f e p; echo 5 > d; mkdir f; echo 6 > f/y; ln -s f e; mkfifo p",
        strategy=strategy,
    )
    assert done.changes == {
        **dict.fromkeys(["d", "e", "f/y"], "added"),
        **dict.fromkeys(["d/x", "e/y", "f", "p"], "deleted"),
    }


async def test_shown_diffs_hold_no_secrets(root, strategy):
    done = await attempt(
        root,
        "echo TOP=secret > .env; echo KEY= > .env.example; echo pw hunter22 > z; ln -sf z b.txt",
        strategy=strategy,
    )
    assert b"TOP=secret" not in done.shown
    assert b"+KEY=\n" in done.shown
    assert b"+pw [REDACTED]\n" in done.shown


async def test_a_project_in_a_subfolder(tmp_path, strategy):
    make_repository(tmp_path, "mkdir app lib; echo a > app/a; echo l > lib/l")
    done = await attempt(
        tmp_path / "app", "echo x > a; echo y > ../lib/l", strategy=strategy, forbidden=("/a",)
    )
    assert done.changes == {"a": "modified", "../lib/l": "modified"}
    assert done.forbidden == ["a"]


async def test_edits_inside_a_submodule_are_seen(tmp_path, strategy):
    make_repository(tmp_path / "lib")
    root = make_repository(tmp_path / "app", "git submodule add -q ../lib sub")
    done = await attempt(root, "echo x >> sub/b.txt", strategy=strategy, forbidden=("b.txt",))
    assert list(done.changes) == done.forbidden == ["sub/b.txt"]
