"""The limits of results, merges and workspaces, at their true values."""

import fcntl
import json
import os

import pytest
import trio
import trio.testing

from ariadne_kit.errors import AriadneError
from tests.repo.support import (
    attempt,
    make_repository,
    open_workspace,
    preflight,
    sh,
    worktree_count,
)
from tests.support.project import Project, shell

MIB = 2**20
CUT = "[The rest of this diff is too large to show.]\n"


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")


def lines(name, size):
    """A command that writes a file whose added lines take `size` bytes in a diff."""
    return f"yes {'x' * 1022} | head -n {size // 1024} > {name}"


def rename_and_edit(root, count):
    """Commit `count` files, and return a command that renames each and adds a line to it."""
    for number in range(count):
        (root / f"old{number}").write_text("".join(f"{number} {n}\n" for n in range(20)))
    make_repository(root, "echo .ariadne > .gitignore")
    # The shell's own commands only: a process for each file would take longer than the probe.
    body = 'while read -r line; do echo "$line"; done < "$f"; echo more'
    return f'for f in old*; do {{ {body}; }} > "new${{f#old}}"; done; rm old*'


@pytest.mark.limit("One file's diff as shown (`diff`, reports)")
async def test_one_files_diff(tmp_path):
    root = make_repository(tmp_path)
    script = f"{lines('fits', MIB - 1024)}; {lines('past', MIB)}; seq 300000 | tr -d '\\n' > wide"
    done = await attempt(root, script)
    fits, past, wide = (each.diff for each in done.artifact.changes)
    assert (fits.truncated, past.truncated, wide.truncated) == (False, True, True)
    shown = (root / past.artifact).read_text()
    assert shown.endswith(CUT)
    assert MIB - 1024 < len(shown) - len(CUT) <= MIB
    sh(root, f"git apply --index {done.artifact.patch_artifact}; git diff --quiet {done.revision}")


@pytest.mark.limit("An attempt's diff as shown")
def test_an_attempts_diff(tmp_path):
    project = Project(tmp_path)
    project.configure(isolation="worktree")
    for name, count in (("fits", 8), ("past", 40)):
        project.task(name, "\n".join(lines(f"f{n}", MIB - 1024) for n in range(count)))
    assert project.ariadne("run", "--all").code == 0
    assert CUT not in project.ariadne("diff", "fits").out
    shown = project.ariadne("diff", "past").out
    assert shown.endswith(CUT)
    assert 8 * MIB - 2048 < len(shown.replace(CUT, "")) <= 8 * MIB
    preview = project.ariadne("diff", "past", "-o", ".ariadne/exports/p", "--json").json["preview"]
    assert preview.endswith(CUT)
    assert 126 * 1024 < len(preview) <= 128 * 1024
    assert (project.root / ".ariadne/exports/p").stat().st_size > 39 * MIB


@pytest.mark.limit("Files of a result with a diff file of their own")
async def test_files_with_their_own_diff(tmp_path):
    root = make_repository(tmp_path)
    done = await attempt(root, "for n in $(seq 2001); do echo $n > f$n; done")
    assert [bool(each.diff) for each in done.artifact.changes] == [True] * 2000 + [False]
    for whole in (done.shown, (root / done.artifact.patch_artifact).read_bytes()):
        assert whole.count(b"diff --git ") == 2001


@pytest.mark.limit("Added and deleted files compared for inexact renames")
@pytest.mark.parametrize(("count", "kinds"), [(2000, {"renamed"}), (2001, {"added", "deleted"})])
async def test_inexact_renames(tmp_path, count, kinds):
    done = await attempt(tmp_path, rename_and_edit(tmp_path, count))
    assert set(done.changes.values()) == kinds


@pytest.mark.limit("Files, renamed and edited, that a merge follows")
@pytest.mark.parametrize(("count", "conflicts"), [(500, []), (501, ["old0"])])
async def test_renames_in_a_merge(tmp_path, count, conflicts):
    done = await attempt(tmp_path, rename_and_edit(tmp_path, count))
    sh(tmp_path, "(echo first; cat old0) > x; mv x old0; git commit -qam mine")
    assert [each.path for each in (await preflight(tmp_path, done)).conflicts] == conflicts
    sh(tmp_path, "git config merge.renameLimit 1002")
    assert (await preflight(tmp_path, done)).conflicts == ()


@pytest.mark.limit("Wait for another process's worktree administration")
def test_waiting_to_add_a_worktree(tmp_path):
    root = make_repository(tmp_path)
    workspace = trio.run(open_workspace, root)
    other = os.open(root / ".git/ariadne-worktrees", os.O_RDWR | os.O_CREAT)
    fcntl.flock(other, fcntl.LOCK_EX)

    async def wait():
        with pytest.raises(AriadneError, match="WORKTREE_LOCK_TIMEOUT"):
            await workspace.create()
        return trio.current_time()

    assert 120 <= trio.run(wait, clock=trio.testing.MockClock(autojump_threshold=0)) < 121
    os.close(other)


@pytest.mark.limit("A file in a trial's `.git/` that can be restored after the agent")
@pytest.mark.parametrize(("size", "preparations"), [(16 * MIB, 1), (16 * MIB + 1, 2)])
def test_restoring_a_trials_git_folder(tmp_path, size, preparations):
    project = Project(tmp_path)
    prepare = f'head -c {size} /dev/zero > .git/big; echo >> "$OUTSIDE/count"'
    project.configure(worktree={"preparation": {"commands": [shell(prepare)]}})
    project.task("t", "echo x > .git/big", verify=[f"test $(wc -c < .git/big) = {size}"])
    finished = project.ariadne("benchmark", "t", "--trials=1", "--min-pass-rate=1")
    assert finished.code == 0, finished.out
    assert (project.outside / "count").read_text() == "\n" * preparations


@pytest.mark.limit("A partly protected file that the agent wrote, such as `pyproject.toml`")
@pytest.mark.parametrize(
    ("padding", "rule", "outcome"),
    [
        (16 * MIB - 1024, "build", "passed"),
        (16 * MIB - 1024, "test", "policy_failed"),
        (16 * MIB, "test", "policy_failed"),
    ],
)
def test_reading_a_protected_file(tmp_path, padding, rule, outcome):
    project = Project(tmp_path)
    project.task(
        "t", f"(yes {'x' * 63} | head -c {padding}; printf '{rule}:\\n\\ttrue\\n') > Makefile"
    )
    project.ariadne("benchmark", "t", "--trials=1")
    [record] = project.root.glob(".ariadne/runs/*/run.json")
    assert json.loads(record.read_text())["results"][0]["outcome"] == outcome


@pytest.mark.limit("Depth of the folders that an agent makes")
async def test_very_deep_folders(tmp_path):
    root = make_repository(tmp_path)
    deep = "/".join(["d"] * 1100)
    script = f"mkdir -p {deep} e; echo x > {deep}/f; cd e; mkdir -p {deep}/{deep}; echo y > y"
    done = await attempt(root, script)
    assert set(done.changes) == {f"{deep}/f", "e/y"}
    assert "cannot read e/d/d/" in done.warnings
    assert (done.workspace.path.exists(), worktree_count(root)) == (False, 1)
