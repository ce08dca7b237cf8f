import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.support.project import Project

TYPESCRIPT = Path(__file__).parents[1] / "samples/typescript"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("listed"))
    project.configure(isolation="worktree")
    project.task("good", "touch new", name="=cmd|' /C calc'!A0 \x1b[31m<b>")
    project.task("wrong", verify=[r"printf '\033]0;title\007\033[2Jexpected 42'; false"])
    project.batch = project.run()
    return project


@pytest.fixture
def project(original, tmp_path):
    project = Project(tmp_path, git=False)
    shutil.copytree(original.root, project.root, dirs_exist_ok=True, symlinks=True)
    project.batch = original.batch
    return project


def test_lists_in_every_format(project):
    rows = project.inline("list", "--json").json
    assert [(r["task_id"], r["status"], r["promotion"]) for r in rows] == [
        ("wrong", "failed", "not-applicable"),
        ("good", "completed", "unapplied"),
    ]
    run = project.inline("list", "--unapplied", "--csv", "-o", "exports/list.csv")
    assert run.out == project.read("exports/list.csv")
    (row,) = csv.DictReader(run.out.splitlines())
    assert list(row) == list(rows[0]) and row["task_name"] == "'=cmd|' /C calc'!A0 <b>"
    scores = [
        row["score"] for row in csv.DictReader(project.inline("list", "--csv").out.splitlines())
    ]
    assert scores == ["100", "100"] and [row["score"] for row in rows] == [100, 100]
    assert project.inline("list", "--md").out.count("| 100 |") == 1
    assert r"=cmd\|' /C calc'!A0 \<b\>" in project.inline("list", "--md").out
    page = project.inline("list", "--wide", "--limit", "1", "--page", "2").out
    assert len(page.splitlines()) == 2 and "calc" in page and "\x1b" not in page
    (batch,) = project.inline("list", "--batches", "--format", "json").json
    assert (batch["status"], batch["selected_roots"]) == ("partially_failed", "good,wrong")
    assert project.inline("list", "--csv", "--json").code == 2
    for path in ("../elsewhere.txt", "ariadne.yml", ".git/config"):
        assert project.inline("list", "-o", path).code == 2


def test_reports_by_id_suffix_and_path(project):
    assert project.inline("report", "latest", "--json").tasks == project.batch.tasks
    wrong = project.batch.tasks["wrong"]
    text = project.inline("report", "--run", wrong["runId"][-8:]).out
    assert "  | expected 42" in text and "\x1b" not in text
    assert text.splitlines()[-1] == f"Manifest: {wrong['manifest']}"
    view = project.inline("report", "-r", wrong["manifest"], "-o", "out/r.html", "--json").json
    assert view["tasks"][0]["verification"][0]["exitCode"] == 1
    assert project.read("out/r.html") == project.read(".ariadne/runs/latest-report.html")
    assert project.inline("report", "-r", "2", "--json").json["error"]["code"] == "RUN_AMBIGUOUS"


def test_a_task_names_its_newest_attempt_even_where_it_ends_another_id(project):
    name = project.batch.tasks["good"]["runId"][-3:]
    project.task(name)
    assert "It changed no file." in project.ariadne("run", name).err
    assert f"Task: {name} (attempt 1)" in project.inline("report", "--run", name).out
    assert "`ariadne list` does not expect latest." in project.inline("list", "latest").err


def test_a_bad_record_never_hides_the_others(project):
    runs, good = project.root / ".ariadne/runs", project.batch.tasks["good"]
    future = json.dumps({**project.record(good), "schemaVersion": 99})
    for name, text in {"9-future": future, "9-torn": future[:50], "9-odd": "[]"}.items():
        (runs / name).mkdir()
        (runs / name / "run.json").write_text(text)
    run = project.inline("list", "--json")
    assert len(run.json) == 2 and run.err.count("Warning: Skipped") == 3
    assert "Upgrade Ariadne" in project.inline("report", "-r", "9-future").err
    project.write(project.batch.json["manifestPath"], "{")
    rebuilt = project.inline("report", "--json")
    assert rebuilt.tasks == project.batch.tasks and "journal instead" in rebuilt.err


def test_the_typescript_tools_records_are_read_and_never_rewritten(tmp_path):
    project = Project(tmp_path)
    project.task("lint")
    shutil.copytree(TYPESCRIPT, project.root / ".ariadne", dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in project.root.glob(".ariadne/*/*/*.json")}
    (row,) = project.inline("list", "--json").json
    assert (row["task_id"], row["outcome"], row["score"]) == ("lint", "policy_failed", 60)
    batch = project.inline("report", "--json")
    assert batch.states == {"lint": "failed"} and batch.json["environment"].startswith("Node v20")
    (task,) = project.inline("report", "--run", "latest", "--json").json["tasks"]
    assert (task["changedFiles"], task["agent"]["stdoutPreview"]) == ([".env"], "done\n")
    refused = project.inline("resume")
    assert refused.code == 3 and "ariadne rerun" in refused.err
    assert project.ariadne("rerun", "--failed").code == 0
    assert all(path.read_bytes() == data for path, data in before.items())
