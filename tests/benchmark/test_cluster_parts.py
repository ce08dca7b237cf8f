"""What needs no cluster: refusals, what travels, and a worker's session on its own."""

import json
import os
import sys

import msgspec
import pytest
import trio

from ariadne_kit.app.benchmarks import launch_benchmark
from ariadne_kit.app.clusters import cluster_concurrency, on_cluster, resumed_concurrency
from ariadne_kit.app.launch import launch_workflow
from ariadne_kit.app.requests import lone_request
from ariadne_kit.app.sealing import Sealer
from ariadne_kit.benchmark.cluster import scratch as scratch_module
from ariadne_kit.benchmark.cluster.checks import differences, examine, incompatibility, versions
from ariadne_kit.benchmark.cluster.luggage import assignment_for, refuse_secrets
from ariadne_kit.benchmark.cluster.messages import Cancel, Ended, InputPiece, Needs
from ariadne_kit.benchmark.cluster.scratch import Scratch
from ariadne_kit.benchmark.cluster.station import SessionOverError, Station
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.config import AgentConfig, Builtin, Exec, Shell, load_project
from ariadne_kit.harness.events import Measurement
from ariadne_kit.harness.plan import Overrides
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


async def test_a_mismatch_is_named(monkeypatch):
    assert incompatibility(versions()) is None
    assert "it has Ariadne 0.0.0, and" in incompatibility({**versions(), "Ariadne": "0.0.0"})
    assert list(
        differences({"claude": "1.0", "git": "2"}, {"claude": "2.0", "uv": "1"}, "one")
    ) == ["its claude is 1.0, and that of one is 2.0"]
    monkeypatch.delenv("ABSENT_KEY", raising=False)
    keyless = AgentConfig(builtin=Builtin("openai", "m", api_key_env="ABSENT_KEY"))
    needs = Needs(programs=("sh", "/no/agent"), files=("/no/script.py",), agents={"a": keyless})
    program, file, key = (await examine(needs)).problems
    assert program == "/no/agent is not an executable file"
    assert file == "/no/script.py does not exist"
    assert key.startswith("for the agent a, ") and "ABSENT_KEY" in key


async def assignment(project, scratch, command):
    loaded = load_project(project.root, None)
    agent = AgentConfig(command=Shell(command), output="text")
    request = await lone_request(Sealer(loaded), loaded.task("t"), agent=agent)
    for path in request.inputs:
        scratch.receive("session", InputPiece(path.name, 0, path.read_bytes(), last=True))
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


async def test_a_worker_that_is_no_longer_asked_ends_its_trials(project, mock_clock, nursery):
    scratch, file = Scratch(project.outside), project.outside / "pid"
    station = Station(scratch)
    await nursery.start(station.serve)
    work = await assignment(project, scratch, f"echo $$ > {file}; exec sleep 100")
    mock_clock.rate = 0.1
    nursery.start_soon(station.run, work)
    pids = await eventually(lambda: pids_in(file))
    mock_clock.jump(20)
    assert await station.listen()
    mock_clock.jump(20)
    assert await station.run(work) is None and alive(pids) == pids == pids_in(file)
    mock_clock.jump(11)
    await eventually(lambda: not alive(pids) and not list(scratch.trials.iterdir()))
    with pytest.raises(SessionOverError):
        await station.listen()
    await scratch.close()


async def test_a_trial_cancelled_while_it_waits_for_a_thread_never_runs(project, nursery):
    scratch = Scratch(project.outside)
    station = Station(scratch)
    await nursery.start(station.serve)
    work = await assignment(project, scratch, f"touch {project.outside}/ran")
    station.cancel(Cancel(work.request.run_id, "user"))
    await station.run(work)
    assert await station.listen() == [Ended(work.request.run_id)]
    assert not (project.outside / "ran").exists()
    await scratch.close()


async def test_a_worker_keeps_its_newest_inputs_and_spares_its_living_neighbours(
    tmp_path, monkeypatch
):
    ours, theirs = Scratch(tmp_path), Scratch(tmp_path)
    for name in ("old", "new"):
        ours.receive("s", InputPiece(name, 0, b"abc", last=False))
        assert not ours.has(name)
        ours.receive("s", InputPiece(name, 3, b"def", last=True))
    os.utime(ours.inputs / "old", (0, 0))
    monkeypatch.setattr(scratch_module, "KEPT_INPUT_BYTES", 10)
    ours.trim()
    await theirs.clear_abandoned()
    assert [path.read_bytes() for path in ours.inputs.iterdir()] == [b"abcdef"] and ours.has("new")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ours.close)
        nursery.start_soon(theirs.close)
    assert not list(tmp_path.iterdir())
