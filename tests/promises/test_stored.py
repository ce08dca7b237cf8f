"""What each release stored, in a folder of its own under `stored/`, opens whole and still works."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

import ariadnet
from ariadne_kit.agent import WorkspaceSessionStore
from ariadne_kit.harness.batch_record import snapshot
from ariadne_kit.harness.history import History
from ariadne_kit.harness.store import Store
from ariadne_kit.harness.transcript import read_transcript, steps_of
from tests.support.project import Project

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture
def project(tmp_path, release):
    project = Project(tmp_path)
    project.git("fetch", "-q", "--update-head-ok", release / "repository.bundle", "+refs/*:refs/*")
    shutil.copytree(release / "records", project.root / ".ariadne")
    shutil.copy(release / "ariadne.yml", project.root)
    return project


def holds(read, stored):
    """Whether every stored value is still there."""
    if isinstance(stored, dict):
        return all(holds(read.get(key), value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_records_and_journals_open_whole(project):
    history = History(Store(project.root), pytest.fail)
    runs, batches = list(history.runs()), list(history.batches())
    assert (len(runs), len(batches)) == (4, 2)
    for record in [*runs, *batches]:
        stored = json.loads(project.read(record.artifacts.manifest))
        assert holds(json.loads(msgspec.json.encode(record)), stored)
    assert all(snapshot(history.state(b.batch_id)).tasks == b.tasks for b in batches)
    (with_transcript,) = (run for run in runs if run.task_id == "a")
    assert steps_of(read_transcript(project.root, with_transcript))[0].text == "Made a."


def test_a_batch_resumes_and_its_results_apply(project):
    benchmark = project.ariadne("list", "--batches", "--json").json[-1]["batch_id"]
    report = project.ariadne("report", "--batch", benchmark, "--json").json
    assert report["reliability"]["agents"][0]["passRate"] == 1
    assert [row["task_id"] for row in project.ariadne("list", "--discarded", "--json").json] == [
        "dropped"
    ]
    resumed = project.ariadne("resume", "--json")
    assert (resumed.code, resumed.tasks["a"]["attempts"]) == (0, 1)
    assert project.ariadne("apply", resumed.tasks["b"]["runId"]).code == 0
    assert project.read("a") + project.read("b") == "a\nb\n"


async def test_an_agents_session_opens(project):
    (path,) = (project.root / ".ariadne/sessions").glob("*.json")
    state = await WorkspaceSessionStore(project.root).load(path.stem)
    assert state == json.loads(path.read_bytes()) and "Hello." in str(state)


def test_a_solvers_session_opens(tmp_path, release):
    with closing(sqlite3.connect(tmp_path / "sessions.db")) as database:
        database.executescript((release / "solver-sessions.sql").read_text())
    graph = ariadnet.load(Path(__file__).parents[2] / "examples/electrical.yaml")
    toolkit = ariadnet.Toolkit(graph, store=ariadnet.SQLiteStore(tmp_path / "sessions.db"))
    assert toolkit.call("get_state", {}, session_id="kept")["known"]["P"] == 24
