"""What needs no cluster: refusals, what travels, and a worker's session on its own."""

import bisect
import json
import os
import sys
from collections import Counter, defaultdict
from types import SimpleNamespace

import msgspec
import pytest
import trio

from ariadne_kit.app.run.benchmarks import launch_benchmark
from ariadne_kit.app.run.clusters import cluster_concurrency, on_cluster, resumed_concurrency
from ariadne_kit.app.run.launch import launch_workflow
from ariadne_kit.app.run.requests import lone_request
from ariadne_kit.app.run.sealing import Sealer
from ariadne_kit.cluster.caller.assignments import assignment_for, refuse_secrets
from ariadne_kit.cluster.caller.placement import Placement
from ariadne_kit.cluster.messages import CancelAttempt, Ended, InputPiece, Needs
from ariadne_kit.cluster.versions import ariadne_versions, differences, incompatibility
from ariadne_kit.cluster.worker.fitness import check
from ariadne_kit.cluster.worker.outbox import ArtifactSender, Outbox
from ariadne_kit.cluster.worker.session import SessionOverError, WorkerSession
from ariadne_kit.cluster.worker.storage import Storage
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import AgentConfig, Builtin, Exec, Shell, load_project
from ariadne_kit.project.config.schema import McpServer
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.events import Measurement
from ariadne_kit.runtime import Redactor
from tests.support.processes import alive, eventually, pids_in
from tests.support.project import Project, shell


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.task("t")
    return project


def refusal(function, *arguments):
    with pytest.raises(AriadneError) as raised:
        function(*arguments)
    return raised.value


def test_what_cannot_go_to_a_cluster_is_refused_before_anything_starts(project, monkeypatch):
    loaded = load_project(project.root, None)
    trials = launch_benchmark(loaded, ["t"], Measurement(trials=2), Overrides())
    for good in ("local", "tcp://host:8786", "tls://[::1]:1"):
        assert on_cluster(trials, good).cluster == good
    for bad in (
        "",
        "host:8786",
        "tcp://host",
        "http://h:1",
        "tcp://h:x",
        "tcp://h:1/a",
        "tcp://[:1",
    ):
        assert "tcp://HOST:PORT" in refusal(on_cluster, trials, bad).expected
    workflow = launch_workflow(loaded, [], Overrides())
    assert "--trials" in refusal(on_cluster, workflow, "local").message
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[cluster]'" in refusal(on_cluster, trials, "local").correction


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"ca-file": None}, "tls.ca-file is not set"),
        ({"client.key": "~/cluster.key"}, "tls.client.key names ~/cluster.key, which cannot be"),
    ],
)
async def test_a_tls_setting_that_cannot_work_is_named(settings, problem):
    import dask

    from ariadne_kit.cluster.caller.dask_client import DaskClient

    tls = {"ca-file": __file__, "client.cert": __file__, **settings}
    named = {f"distributed.comm.tls.{name}": value for name, value in tls.items()}
    with dask.config.set(named), pytest.raises(AriadneError, match=problem):
        await DaskClient(loop=None).open("tls://127.0.0.1:0", None)


def test_a_malformed_dask_configuration_is_not_called_a_bug(project):
    (project.outside / "dask.yaml").write_text("distributed: [")
    project.env["DASK_CONFIG"] = str(project.outside / "dask.yaml")
    ended = project.ariadne("benchmark", "t", "--trials=1", "--cluster=local")
    assert ended.code == 2 and "[CLUSTER_CONFIG_INVALID]" in ended.err and "dask.yaml" in ended.err


def test_concurrency_follows_the_cluster_and_not_back_to_one_machine():
    assert cluster_concurrency("tcp://a:1", None) == 256
    assert cluster_concurrency("tcp://a:1", 5) == 5
    assert cluster_concurrency(None, None) is None
    assert resumed_concurrency(5, "tcp://a:1", "tls://b:2") == 5
    assert resumed_concurrency(5, None, None) == 5
    assert resumed_concurrency(1, None, "tcp://a:1") == 256
    assert resumed_concurrency(256, "tcp://a:1", None) is None
    assert resumed_concurrency(256, "tcp://a:1", "local") == os.cpu_count()


def test_a_secret_that_is_written_out_is_not_sent(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "from-the-environment")
    for spec in (
        Exec("agent", ("--api-key", "hunter2hunter2")),
        Shell("API_KEY=hunter2hunter2 agent"),
        Shell("agent from-the-environment"),
        Shell("agent sk-0123456789abcdefghij"),
    ):
        error = refusal(refuse_secrets, [], [spec])
        assert error.code == "CLUSTER_SECRET_IN_COMMAND" and "[REDACTED]" in error.value
    served = Builtin("openai", "m", base_url="https://me:hunter2hunter2@host/v1")
    assert "hunter2" not in str(refusal(refuse_secrets, [AgentConfig(builtin=served)], []))
    named = ('agent --api-key "$MY_API_KEY"', "API_KEY=${OTHER_KEY} agent", "psql --no-password db")
    refuse_secrets([], map(Shell, named))


def test_an_mcp_header_is_sent_only_if_it_names_a_variable():
    def agent(header):
        server = McpServer(url="http://127.0.0.1:9/mcp", headers={"Authorization": header})
        return AgentConfig(builtin=Builtin("openai", "m", mcp_servers={"docs": server}))

    error = refusal(refuse_secrets, [agent("Bearer hunter2hunter2")], [])
    assert error.code == "CLUSTER_SECRET_IN_COMMAND" and "hunter2" not in str(error)
    refuse_secrets([agent("Bearer ${DOCS_TOKEN}")], [])


async def test_a_mismatch_is_named(monkeypatch):
    assert incompatibility(ariadne_versions()) is None
    assert "it has Ariadne 0.0.0, and" in incompatibility(
        {**ariadne_versions(), "Ariadne": "0.0.0"}
    )
    assert list(
        differences({"claude": "1.0", "git": "2"}, {"claude": "2.0", "uv": "1"}, "one")
    ) == ["its claude is 1.0, and that of one is 2.0"]
    monkeypatch.delenv("ABSENT_KEY", raising=False)
    keyless = AgentConfig(builtin=Builtin("openai", "m", api_key_env="ABSENT_KEY"))
    needs = Needs(programs=("sh", "/no/agent"), files=("/no/script.py",), agents={"a": keyless})
    program, file, key = (await check(needs)).problems
    assert program == "/no/agent is not an executable file"
    assert file == "/no/script.py does not exist"
    assert key.startswith("for the agent a, ") and "ABSENT_KEY" in key


async def assignment(project, storage, command):
    loaded = load_project(project.root, None)
    agent = AgentConfig(command=Shell(command), output="text")
    request = await lone_request(Sealer(loaded), loaded.task("t"), agent=agent)
    for path in request.inputs:
        storage.receive("session", InputPiece(path.name, 0, path.read_bytes(), last=True))
    return assignment_for(request, "batch/t/1", Redactor({}))


async def test_the_judge_and_its_secret_files_stay_with_the_caller(project):
    config = json.loads(project.read("ariadne.yml"))
    config["benchmarking"] = {"judge": {"model_label": "j", "command": shell("the-judge")}}
    project.write("ariadne.yml", json.dumps(config))
    project.write("spec.md", "Be brief. sk-0123456789abcdefghij")
    project.write(".env", "A=b")
    policy = dict.fromkeys(
        ("agent_failed", "verification_failed", "timeout", "policy_failed"), "zero"
    )
    rubric = {str(score): "words" for score in range(0, 101, 10)}
    block = {"version": 1, "id": "t", "rubric": rubric, "failure_policy": policy}
    project.task("t", benchmark={**block, "context_files": ["spec.md", ".env"]})
    loaded = load_project(project.root, None)
    request = await lone_request(Sealer(loaded), loaded.task("t"), agent=None)

    sent = assignment_for(msgspec.structs.replace(request, keep_exhibits=True), "a", Redactor({}))

    assert sent.files == {"spec.md": b"Be brief. [REDACTED]"}
    assert b"the-judge" not in msgspec.json.encode(sent)


@pytest.mark.limit("Silence between a cluster's caller and a worker or the scheduler")
async def test_a_worker_that_is_no_longer_polled_ends_its_trials(project, mock_clock, nursery):
    storage, file = Storage(project.outside), project.outside / "pid"
    session = WorkerSession(storage, ())
    await nursery.start(session.serve)
    work = await assignment(project, storage, f"echo $$ > {file}; exec sleep 100")
    mock_clock.rate = 0.1
    nursery.start_soon(session.run, work)
    pids = await eventually(lambda: pids_in(file))
    mock_clock.jump(20)
    assert await session.poll()
    mock_clock.jump(20)
    assert await session.run(work) is None and alive(pids) == pids == pids_in(file)
    mock_clock.jump(11)
    await eventually(lambda: not alive(pids) and not list(storage.attempts.iterdir()))
    with pytest.raises(SessionOverError):
        await session.poll()
    await storage.close()


async def test_a_trial_cancelled_while_it_waits_for_a_slot_never_runs(project, nursery):
    storage = Storage(project.outside)
    session = WorkerSession(storage, ())
    await nursery.start(session.serve)
    work = await assignment(project, storage, f"touch {project.outside}/ran")
    session.cancel(CancelAttempt(work.request.run_id, "user"))
    await session.run(work)
    assert await session.poll() == [Ended(work.request.run_id)]
    assert not (project.outside / "ran").exists()
    await storage.close()


@pytest.mark.limit("Bases and hidden files that a worker keeps between batches")
async def test_a_worker_keeps_its_newest_inputs_and_spares_its_living_neighbours(tmp_path):
    """The files have their true sizes, as holes."""
    ours, theirs = Storage(tmp_path), Storage(tmp_path)
    for age, (name, size) in enumerate({"oldest": 6, "used": 2**31, "newest": 2**31}.items()):
        ours.receive("s", InputPiece(name, 0, b"abc", last=False))
        assert not ours.has(name)
        ours.receive("s", InputPiece(name, size - 3, b"def", last=True))
        os.utime(ours.inputs / name, (age, age))
    assert (ours.inputs / "oldest").read_bytes() == b"abcdef"
    ours.trim()
    await theirs.clear_abandoned()
    assert not ours.has("oldest") and ours.has("used")
    ours.receive("s", InputPiece("more", 0, b"x", last=True))
    ours.trim()
    assert sorted(path.name for path in ours.inputs.iterdir()) == ["more", "used"]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ours.close)
        nursery.start_soon(theirs.close)
    assert not list(tmp_path.iterdir())


async def test_files_travel_once_as_they_grow_and_no_faster_than_they_are_taken(tmp_path, nursery):
    outbox, received = Outbox(), defaultdict(bytes)
    sender = ArtifactSender(outbox, "run", tmp_path)
    files = {"a.log": os.urandom(5 * 2**20), "empty": b"", "run.json": b"{}"}
    (tmp_path / "a.log").write_bytes(files["a.log"][:10])
    await sender.send("*.log")
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)

    async def send_the_rest():
        await sender.send()
        outbox.post(Ended("run"))

    nursery.start_soon(send_the_rest)
    await eventually(lambda: outbox.is_full)
    updates = []
    while Ended("run") not in updates:
        updates = await outbox.take()
        pieces = [update for update in updates if update != Ended("run")]
        assert sum(len(piece.data) for piece in pieces) <= 3 * 2**20
        for piece in pieces:
            received[piece.path] += piece.data
    assert received == {"a.log": files["a.log"], "empty": b""}


class SimulatedWorker:
    def __init__(self, address, slots):
        self.address, self.attempts = address, {}
        self.listing = SimpleNamespace(slots=slots, is_running=True)


def simulate(slots, ticks_of):
    """200 trials, of three tries each. An attempt that takes one tick has failed to prepare."""
    workers = [SimulatedWorker(name, count) for name, count in slots.items()]
    placement, waiting, tries, scored = Placement(workers), list(range(200)), Counter(), Counter()
    for now in range(10_000):
        for worker in workers:
            for trial, (ends, ticks) in list(worker.attempts.items()):
                if ends == now:
                    del worker.attempts[trial]
                    placement.note(worker, "passed" if ticks > 1 else "preparation_failed")
                    scored[worker.address] += ticks > 1
                    if ticks == 1 and tries[trial] < 3:
                        bisect.insort(waiting, trial)
        while waiting and (worker := placement.place()):
            tries[trial := waiting.pop(0)] += 1
            ticks = ticks_of(worker.address, trial, now)
            worker.attempts[trial] = now + ticks, ticks
        if not any(worker.attempts for worker in workers):
            break
    assert not waiting
    return scored


@pytest.mark.parametrize("slots", [(1, 1, 1), (1, 8, 8), (8, 1, 8), (8, 8, 2)])
def test_broken_workers_cost_no_trial_and_a_mended_one_is_used_again(slots):
    slots = dict(zip(("good", "broken", "other"), slots, strict=True))
    two_broken = simulate(slots, lambda name, trial, _: 20 + trial % 7 if name == "good" else 1)
    assert two_broken["good"] == 200
    blip = simulate(slots, lambda name, _, now: 1 if (name, now) == ("broken", 0) else 20)
    assert blip.total() == 200 and blip["broken"] > 100 * slots["broken"] / sum(slots.values())
    assert simulate(slots, lambda _, trial, __: 20 if trial % 10 else 1).total() == 180
    assert simulate(slots, lambda *_: 1).total() == 0
