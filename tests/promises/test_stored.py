"""What each release stored, in a folder of its own under `stored/`, opens whole and still works."""

import inspect
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

import ariadnet
from ariadne_kit.agent import WorkspaceSessionStore, create_client
from ariadne_kit.app.tasks import doubts_about
from ariadne_kit.benchmark.judge import stored_judgement
from ariadne_kit.benchmark.judge.packet import build_packet
from ariadne_kit.benchmark.mining.ledger import Ledger
from ariadne_kit.benchmark.validation import Validation
from ariadne_kit.bridge import Endpoint
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.batch_record import record_of
from ariadne_kit.harness.config import load_project
from ariadne_kit.harness.exhibits import Exhibits
from ariadne_kit.harness.history import History
from ariadne_kit.harness.promotions import Action, Promotion, Promotions
from ariadne_kit.harness.store import Store
from ariadne_kit.harness.transcript import read_transcript, steps_of
from ariadne_kit.repo import ChangeArtifact
from ariadne_kit.repo._administration import load_workspace
from ariadne_kit.repo._records import WorkspaceFile
from ariadne_kit.runtime import Owner
from tests.benchmark.histories import REFERENCE, Story
from tests.support.model_server import ModelServer

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)

SHAPES = {
    "records/actions/*.json": Action,
    "records/promotions/*.json": Promotion,
    "records/worktrees/*/workspace.json": WorkspaceFile,
    "records/runs/*/artifacts/*/changes.json": ChangeArtifact,
    "records/runs/*/artifacts/*/exhibits.json": Exhibits,
    "records/cache/validations/*.json": Validation,
    "records/batches/*/owner": Owner,
    "live.json": Endpoint,
}


@pytest.fixture
def project(tmp_path, release):
    project = Story(tmp_path, None)
    project.git("fetch", "-q", "--update-head-ok", release / "repository.bundle", "+refs/*:refs/*")
    project.git("read-tree", "--reset", "-u", "HEAD")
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
    assert all(record_of(history.state(b.batch_id)).tasks == b.tasks for b in batches)
    (with_transcript,) = (run for run in runs if run.task_id == "a")
    assert steps_of(read_transcript(project.root, with_transcript))[0].text == "Made a."


@pytest.mark.parametrize("pattern", SHAPES)
def test_smaller_files_open_whole(release, pattern):
    samples = [path.read_bytes() for path in release.glob(pattern)]
    assert samples
    for data in samples:
        read = msgspec.json.decode(data, type=SHAPES[pattern])
        assert holds(json.loads(msgspec.json.encode(read)), json.loads(data))


def judged_run(root):
    return next(run for run in History(Store(root)).runs() if run.results[0].benchmark)


def judgement(root):
    return stored_judgement(History(Store(root)), judged_run(root).run_id)


def packet(root):
    run, project = judged_run(root), load_project(root)
    task, agent = project.tasks[run.task_id], project.config.agents["default"]
    artifacts = root / ".ariadne/runs" / run.run_id / "artifacts" / task.id
    return build_packet(root, artifacts, task, run.results[0], agent, blind=True).line


def test_a_judgement_opens_and_its_packet_can_be_made_again(project):
    found, stored = judgement(project.root), judged_run(project.root).results[0].benchmark
    assert found.score == 85
    assert holds(json.loads(msgspec.json.encode(found)), stored)
    then = json.loads(project.read(found.packet.artifact))
    assert holds(json.loads(packet(project.root))["evidence"], then["evidence"])


def test_a_mined_task_runs_and_mining_remembers(project):
    ledger = json.loads(project.read(".ariadne/cache/mined.json"))
    [kept], [(dropped, environment)] = ledger["kept"], ledger["dropped"].items()
    for name in ("a", "b", "dropped"):
        (project.root / f".ariadne/tasks/{name}.yml").unlink()
    with_solution = {"command": {"kind": "shell", "command": REFERENCE}}
    project.write("ariadne.yml", json.dumps({"version": 5, "agent": with_solution}))
    answer = project.ariadne("benchmark", "--all", "--trials=1", "--json").json
    assert answer["reliability"]["agents"][0]["passes"] == 1
    shutil.rmtree(project.root / ".ariadne/tasks/mined")
    settled = Ledger(load_project(project.root, need_tasks=False), environment, again=False).settled
    assert (settled(kept), settled(dropped)) == ("mined-before", "dropped-before")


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


def solver_state(release, tmp_path, edit=str):
    with closing(sqlite3.connect(tmp_path / "sessions.db")) as database:
        database.executescript(edit((release / "solver-sessions.sql").read_text()))
    graph = ariadnet.load(release / "electrical.yaml")
    toolkit = ariadnet.Toolkit(graph, store=ariadnet.SQLiteStore(tmp_path / "sessions.db"))
    return toolkit.call("get_state", {}, session_id="kept")


def test_a_solvers_session_opens(tmp_path, release):
    assert solver_state(release, tmp_path)["known"]["P"] == 24


def from_the_future(text, after=""):
    """With the first version that follows `after` raised to 99."""
    version = re.compile(rf'({after}"(schemaV|v)ersion": ?)\d+')
    assert version.search(text)
    return version.sub(r"\g<1>99", text, count=1)


def first(root, kind):
    return History(Store(root)).ids(kind)[0]


def transcript(root):
    return read_transcript(root, next(r for r in History(Store(root)).runs() if r.task_id == "a"))


async def session(root):
    (path,) = (root / ".ariadne/sessions").glob("*.json")
    with ModelServer([]) as server:
        store = WorkspaceSessionStore(root)
        client = create_client(model="scripted", base_url=server.base_url(), session_store=store)
        await client.resume_session(path.stem)


def doubts(root):
    return doubts_about(project := load_project(root), list(project.tasks))


READERS = {
    "runs/*/run.json": lambda root: History(Store(root)).run(first(root, "run")),
    "batches/*/batch.json": lambda root: History(Store(root)).batch(first(root, "batch")),
    "batches/*/events.jsonl": lambda root: History(Store(root)).state(first(root, "batch")),
    "promotions/*.json": lambda root: Promotions(root).warnings,
    "worktrees/*/workspace.json": lambda root: load_workspace(root, f"ws-{first(root, 'run')}"),
    "runs/*/artifacts/*/agent.transcript.jsonl": transcript,
    "runs/*/artifacts/*/exhibits.json": packet,
    "sessions/*.json": session,
    "cache/mined.json": lambda root: Ledger(load_project(root), "", again=False),
    "cache/validations/*.json": doubts,
    "../ariadne.yml": load_project,
}


@pytest.mark.parametrize("pattern", READERS)
async def test_a_later_releases_file_is_refused_by_its_version(project, pattern):
    for path in (project.root / ".ariadne").glob(pattern):
        path.write_text(from_the_future(path.read_text()))
    try:
        said = READERS[pattern](project.root)
        said = await said if inspect.isawaitable(said) else said
    except AriadneError as error:
        said = error
    assert re.search(r"\b99\b", str(said)) and re.search("newer|too new|reads up to", str(said))


def test_a_later_releases_judgement_and_solver_session_are_refused(project, release, tmp_path):
    path = project.root / judged_run(project.root).artifacts.manifest
    path.write_text(from_the_future(path.read_text(), after=r'"benchmark": \{\s*'))
    with pytest.raises(AriadneError, match="version 99, which needs a newer Ariadne"):
        judgement(project.root)
    assert "99, which needs a" in str(solver_state(release, tmp_path, from_the_future))
