"""What is said of a result that the branch no longer has all of."""

import csv
import re

import pytest

from ariadne_kit.app.records import Records
from ariadne_kit.repo.branches import Branches
from tests.repo.support import make_repository, sh

COMMIT, AMEND = "git add -A; git commit -qm edit", "git add -A; git commit -q --amend -m squashed"
BEFORE = r"""printf 'import os\nwait = 5\ntries = 3\n\ndef main():\n    start()\n' > app.py
seq -f 'old%g()' 9 > old.py; printf '\0one' > logo.bin"""
RESULT = r"""sed -i 's/5/10/; s/3/4/; /import/d' app.py; git rm -q old.py; printf '\0two' > logo.bin
printf '\ndef left():\n' >> app.py; seq -f "    left('%g')" 6 >> app.py
printf '\ndef right():\n' >> app.py; seq -f "    right('%g')" 6 >> app.py
seq -f "new('%g')" 9 > new.py"""
OLD_WAIT = "sed -i 's/wait = 10/wait = 5/' app.py"
FORMAT = r"""sed -i 's/ = /=/; s/(\x27\(.\)\x27)/(\n\t"\1",\n);/; s/^def/def /' *.py"""


@pytest.fixture
def applied(tmp_path):
    """A repository, and what `Branches` is asked about the result on its branch."""
    root = make_repository(tmp_path, BEFORE)
    start = sh(root, "git rev-parse HEAD")
    sh(root, f"{RESULT}; {COMMIT}")
    return root, ("run", sh(root, "git rev-parse HEAD"), "main", start)


@pytest.mark.parametrize(
    ("then", "path"),
    [
        (OLD_WAIT, "app.py"),
        (f"{OLD_WAIT}; seq -f 'more%g()' 20 >> app.py", "app.py"),
        ("sed -i /left/d app.py", "app.py"),
        ("rm new.py", "new.py"),
        (f"echo 'more()' >> new.py; {COMMIT}; rm new.py", "new.py"),
        ("git checkout -q HEAD~ -- old.py", "old.py"),
        ("git checkout -q HEAD~ -- logo.bin", "logo.bin"),
    ],
)
def test_a_part_that_was_taken_back_is_named_with_its_commit(applied, then, path):
    root, asked = applied
    culprit = sh(root, f"{then}; {COMMIT}; git rev-parse HEAD")
    sh(root, f"echo 'later()' >> app.py; {COMMIT}")
    branches = Branches(root, asked[-1:])
    assert (branches.undoing(*asked), branches.undone_parts(*asked)) == (None, {path: culprit})


@pytest.mark.parametrize("finish", [COMMIT, AMEND])
@pytest.mark.parametrize(
    "then",
    [
        "echo 'more()' >> app.py",
        "sed -i 's/wait = 10/wait = 20/' app.py",
        "sed -i s/left/port/ app.py",
        "sed -i /left..6/d app.py",
        "sed -i /wait/d app.py",
        "sed -i '1i import os' app.py; echo 'os.sync()' >> app.py",
        "sed -i /left/d app.py; seq -f 'side%g()' 6 | cat - app.py > x; mv x app.py",
        "grep left app.py > left.py; sed -i /left/d app.py",
        "mv new.py renamed.py; mv logo.bin icon.bin",
        "printf '\\0three' > logo.bin",
        FORMAT,
    ],
)
def test_work_that_builds_on_a_result_undoes_none_of_it(applied, then, finish):
    root, asked = applied
    sh(root, f"{then}; {finish}")
    branches = Branches(root, asked[-1:])
    assert (branches.undoing(*asked), branches.undone_parts(*asked)) == (None, {})


FORK = "git switch -qc trunk HEAD~; sed -i s/5/7/ app.py; git commit -qam theirs"


@pytest.mark.parametrize(
    ("then", "parts"),
    [
        (f"rm new.py; {COMMIT}; git revert --no-edit HEAD", {}),
        ("git commit -qam 'next\n\nAriadne-Run: next' $(rm new.py)", {}),
        ("git switch -qc older HEAD~", {}),
        (f"rm new.py; {AMEND}", {"new.py": None}),
        (f"{OLD_WAIT}; {AMEND}", {"app.py": None}),
        (f"git commit -q --amend -m squashed; rm new.py; {COMMIT}", {"new.py": "HEAD"}),
        (
            f"rm new.py; {COMMIT}; git switch -qc trunk HEAD~2; git merge --no-ff --no-edit main;"
            "git branch -d main",
            {"new.py": "HEAD^2"},
        ),
        (f"{FORK}; git merge main || rm new.py; {COMMIT}", {"new.py": "HEAD"}),
    ],
)
def test_parts_are_followed_through_merges_and_rewritten_history(applied, then, parts):
    root, asked = applied
    sh(root, then)
    expected = {path: by and sh(root, f"git rev-parse {by}") for path, by in parts.items()}
    assert Branches(root, asked[-1:]).undone_parts(*asked) == expected


@pytest.mark.parametrize(("then", "is_found"), [(FORMAT, True), ("sed -i s/n/m/ *.py", False)])
def test_a_squash_that_changes_every_line_is_known_if_only_the_layout_differs(
    tmp_path, then, is_found
):
    root = make_repository(tmp_path, "echo 'one = 1' > app.py")
    start = sh(root, "git rev-parse HEAD")
    sh(root, f"""echo 'one = 2' > app.py; seq -f "new('%g')" 3 >> app.py; {COMMIT}""")
    commit = sh(root, "git rev-parse HEAD")
    sh(root, f"{then}; {AMEND}")
    assert (Branches(root, [start]).undoing("run", commit, "main", start) is None) == is_found


def test_a_result_that_is_partly_undone_says_so_and_is_still_applied(project):
    project("apply", "kinds")
    assert project.json("status", "kinds")["undoneParts"] == []
    culprit = project.sh("git rm -q image.bin; git commit -qm edit; git rev-parse HEAD")
    said = f"but only part of it is left: {culprit[:12]} undid work in image.bin."
    for command in (["status"], ["changes"], ["report", "--run"]):
        project(*command, "kinds")
        assert said in project.out
    project("report")
    assert said in (project.root / ".ariadne/latest-report.html").read_text()
    shape = project.json("status", "kinds")
    assert shape["promotion"] == "applied" and shape["sinceApplied"].endswith(said)
    assert shape["undoneParts"] == [{"path": "image.bin", "commit": culprit}]


def test_a_result_that_is_no_longer_found_is_not_offered_as_new(project):
    commit = project.json("apply", "base")["postApplyRevision"][:12]
    project.sh("sed -i s/base/other/ a.txt; git commit -qa --amend -m squashed")
    said = f"It was applied to main as {commit}, but is no longer found there: it may have been"
    project("status", "base")
    assert said in project.out and "Commit it again, if it was dropped" in project.err
    assert project.promotion("base") == "unapplied"
    for command in (["list"], ["status", "base"], ["report", "--run", "base"], ["report"]):
        project(*command)
        assert "applied, no longer found" in project.out, command
    assert "applied, no longer found" in (project.root / ".ariadne/latest-report.html").read_text()
    assert project.offered() == {"kinds"}
    assert "check base, which was applied and is no longer found" in project.err
    assert (project("apply", "base"), said in project.err) == (15, True)
    project.sh("git reset -q --hard HEAD~")
    assert (project("apply", "base"), said in project.out) == (0, True)


@pytest.mark.parametrize("undo", ["git reset -q --hard HEAD~", "git revert --no-edit HEAD"])
def test_apply_all_leaves_out_what_the_suggested_apply_does(project, undo):
    project("apply", "base")
    project.sh(undo)
    project("report")
    offered = {task.label for task in Records(project.root).latest().new_to_apply}
    assert offered == project.offered() == {"kinds"}


def test_a_reformatted_copy_of_an_ancestor_is_not_applied_again(project):
    project("apply", "base")
    project.sh("sed -i 's/base/base;/' a.txt; git commit -qa --amend -m squashed")
    assert project.promotion("base") == "applied"
    assert project.json("apply", "right")["includedRunIds"] == [project.runs["right"]]


@pytest.mark.parametrize(
    ("then", "stored", "state", "words"),
    [
        (
            "git rm -q image.bin; git commit -qm edit",
            "applied",
            "partly-undone",
            "applied, partly undone",
        ),
        ("git reset -q --hard HEAD~", "unapplied", "no-longer-found", "applied, no longer found"),
    ],
)
def test_every_output_says_what_became_of_a_result(project, then, stored, state, words):
    project("apply", "kinds")
    project.sh(then)
    for command in ("list", "list --wide", "status kinds", "report --run kinds", "report"):
        project(*command.split())
        assert words in project.out, command
    page = (project.root / ".ariadne/latest-report.html").read_text()
    assert re.search(rf"<summary>.*<b>kinds</b>.*>{words}<.*</summary>", page)

    [listed] = (row for row in project.json("list", f"--{stored}") if row["task_id"] == "kinds")
    project("list", "--csv")
    [row] = (row for row in csv.DictReader(project.out.splitlines()) if row["task_id"] == "kinds")
    assert list(row)[-2:] == ["path", "result"]
    for shape in (listed, row, project.json("status", "kinds"), project.json("changes", "kinds")):
        assert (shape["promotion"], shape["result"]) == (stored, state)
    [task] = (task for task in project.json("report")["tasks"] if task["id"] == "kinds")
    assert task["result"] == project.json("report", "--run", "kinds")["result"] == state
    project("list", "--md")
    [line] = (line for line in project.out.splitlines() if "| kinds |" in line)
    assert f"| {state} |" in line and "applied" not in line


def test_results_of_different_applies_share_one_reading_of_history(applied):
    root, first = applied
    commit = sh(root, f"seq 9 > second.txt; seq 5 > kept.txt; {COMMIT}; git rev-parse HEAD")
    second = ("next", commit, "main", first[1])
    culprits = [sh(root, f"rm {n}; {COMMIT}; git rev-parse HEAD") for n in ("second.txt", "new.py")]
    branches = Branches(root, [first[-1], second[-1]])
    assert branches.undone_parts(*second) == {"second.txt": culprits[0]}
    assert branches.undone_parts(*first) == {"new.py": culprits[1]}
