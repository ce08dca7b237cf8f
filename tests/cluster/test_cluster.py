"""Benchmarks through the installed command, on a real scheduler and real workers."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

import psutil
import pytest

from tests.bridge.batches import WAIT, release
from tests.support.cluster import DaskCluster
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.processes import STUBBORN_TREE, TREE_SIZE, alive, pids_in, wait_until
from tests.support.project import Project, shell
from tests.support.provider import ASK, Provider
from tests.support.streams import builtin

# Each starts several interpreters that import Dask, perhaps on a loaded machine.
pytestmark = pytest.mark.timeout(300)

WORKERS_SECRET = "held-by-workers-only"


@pytest.fixture(scope="module")
def workers_git_settings(tmp_path_factory):
    return tmp_path_factory.mktemp("workers") / "gitconfig"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, workers_git_settings):
    env = {"MODEL_TOKEN": WORKERS_SECRET, "GIT_CONFIG_GLOBAL": str(workers_git_settings)}
    with DaskCluster(tmp_path_factory.mktemp("dask"), env=env) as dask:
        dask.add_workers("one", "two")
        yield dask


@pytest.fixture
def project(tmp_path):
    project, started = Project(tmp_path), []
    start = project.start
    project.start = lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    yield project
    for process in started:
        process.kill()
        process.wait()


def benchmark(project, cluster, *arguments):
    return project.start("benchmark", "--all", "--json", f"--cluster={cluster.address}", *arguments)


def benchmarked(project, cluster, *arguments):
    cluster = f"--cluster={cluster.address}"
    return project.ariadne("benchmark", "--all", "--json", cluster, *arguments)


def events(project, kind):
    """Safe while the journal is being written."""
    journals = sorted((project.root / ".ariadne/batches").glob("*/events.jsonl"))
    lines = journals[-1].read_bytes().split(b"\n")[:-1] if journals else []
    return [event for event in map(json.loads, lines) if event["type"] == kind]


def records(project):
    """Those of the newest batch's attempts, in the order in which they ended."""
    finished = events(project, "attempt.finished")
    return [project.record(event["result"]) for event in finished]


def stubborn(project, name):
    """A prompt that never ends by itself, and a function that waits for its processes."""
    file = project.outside / name
    prompt = f"set -- {shlex.quote(str(file))}\n{STUBBORN_TREE}\nsleep 100"

    def started():
        wait_until(lambda: len(pids_in(file)) == TREE_SIZE)
        pids = pids_in(file)
        file.unlink()
        return pids

    return prompt, started


def test_a_cluster_gives_the_answer_and_the_records_of_one_machine(project, cluster):
    project.write(".gitignore", ".env\n")
    project.write(".worktreeinclude", ".env\n")
    (project.root / "big.bin").write_bytes(os.urandom(2_500_000))
    project.commit()
    project.write(".env", "KEY=untracked-on-the-caller\n")
    project.env["CALLERS_TOKEN"] = "held-by-the-caller-only"
    config = json.loads(project.read("ariadne.yml"))
    unused = {"command": shell("agent --api-key written-in-the-config")}
    config["agents"] = {"other": config["agent"], "unused": unused}
    project.write("ariadne.yml", json.dumps(config))
    prompt = "echo $(( (ARIADNE_TRIAL + ${#ARIADNE_AGENT} / 6) % 2 * ARIADNE_TRIAL )) > answer"
    project.write(".ariadne/tasks/hidden/check.sh", "grep -v 1 answer")
    project.task("flaky", prompt, verify=["sh check.sh"], hiddenFiles="hidden")
    noisy = "seq 400000; echo $MODEL_TOKEN $CALLERS_TOKEN; cat .env >&2; cp big.bin copy.bin"
    project.task("first", noisy)
    project.task("second", "cmp big.bin copy.bin", dependsOn=["first"])
    settings = ["flaky", "second", "--json", "--trials=2", "--agent=default", "--agent=other"]

    here = project.ariadne("benchmark", *settings, "--concurrency=4")
    local_kinds = Counter(event["type"] for event in project.events())
    local_record = records(project)[0]
    there = project.ariadne("benchmark", *settings, f"--cluster={cluster.address}")

    assert (here.code, there.code) == (0, 0), there.err
    for answer in (here.json, there.json):
        assert [agent["passRate"] for agent in answer["reliability"]["agents"]] == [1, 0.75]
    assert timeless(there.json["reliability"]) == timeless(here.json["reliability"])
    kinds = Counter(event["type"] for event in project.events())
    assert not local_kinds - kinds
    assert set(kinds - local_kinds) == {"batch.capacity", "attempt.placed", "batch.warning"}
    assert "Cluster: 2 workers, 4 slots" in there.err
    assert "Trials on a cluster run without .env, so" in there.err
    assert "worker" not in local_record
    assert {record["worker"]["name"] for record in records(project)} == {"one", "two"}
    record = next(r for r in records(project) if r["workflow"]["taskId"] == "first")
    assert record["worker"]["programs"]["git"].startswith("git version")
    assert record["config"] == local_record["config"]
    agent = record["results"][0]["agent"]
    expected = "".join(f"{number}\n" for number in range(1, 400_001)) + "[REDACTED]\n"
    assert project.read(agent["stdoutArtifact"]) == expected
    assert "No such file" in project.read(agent["stderrArtifact"])
    assert (
        f"Worker: {record['worker']['name']}"
        in project.ariadne("report", "--run", record["runId"]).out
    )

    kept = {path: path.stat().st_ino for path in inputs_on(cluster)}
    assert sum(path.suffix == ".pack" and path.stat().st_size > 2e6 for path in kept) == 2
    assert not any(b"untracked-on-the-caller" in path.read_bytes() for path in kept)
    again = project.ariadne("rerun", "--task=flaky", f"--cluster={cluster.address}")
    assert again.code == 0 and len([r["worker"] for r in records(project)]) == 4, again.err
    assert {path: path.stat().st_ino for path in kept} == kept


def test_set_ups_reach_the_workers_and_a_settled_answer_stops_the_rest(project, cluster):
    config = json.loads(project.read("ariadne.yml"))
    config["agents"] = {"new": {"extends": "default", "files": {"AGENTS.md": ".ariadne/new.md"}}}
    project.write("ariadne.yml", json.dumps(config))
    project.write(".ariadne/new.md", "good")
    project.task("t", "grep good AGENTS.md")
    flags = ("--agent=default", "--agent=new", "--trials=9", "--margin=80", "--stop-early")
    finished = benchmarked(project, cluster, *flags)
    found = finished.json["reliability"]
    assert (finished.code, found["roundsRun"], found["comparisons"][0]["noWorse"]) == (0, 2, True)
    assert len(events(project, "attempt.started")) == 4

    project.task("t", "grep good AGENTS.md", verify=['test "$WORKER"'])
    there = project.ariadne("regrade", "--json", f"--cluster={cluster.address}")
    assert [agent["passes"] for agent in there.json["reliability"]["agents"]] == [0, 2]
    assert project.read(records(project)[0]["results"][0]["agent"]["stdoutArtifact"]) == "good\n"
    here = project.ariadne("regrade")
    assert "ran on a cluster" in here.err and "ran on a cluster" not in there.err


def test_a_worker_keeps_to_the_git_settings_that_it_joined_with(
    project, cluster, workers_git_settings
):
    for name in ("own", "callers", "agents"):
        (project.outside / name).write_text(f"{name}\n")
    ignore = f"[core]\nexcludesFile = {project.outside}/{{}}\n".format
    workers_git_settings.write_text(ignore("own"))
    (project.outside / "gitconfig").write_text(ignore("callers"))
    project.env["GIT_CONFIG_GLOBAL"] = str(project.outside / "gitconfig")
    edit = f"printf '{ignore('agents')}' > {workers_git_settings}"
    project.task("t", f"touch own callers agents; {edit}")

    done = benchmarked(project, cluster, "--trials=3", "--concurrency=1")

    assert "agents" in workers_git_settings.read_text(), done.err
    workers_git_settings.unlink()
    changes = [record["changeArtifact"]["changes"] for record in records(project)]
    assert [[file["path"] for file in each] for each in changes] == [["agents", "callers"]] * 3


def timeless(value):
    if isinstance(value, dict):
        return {k: timeless(item) for k, item in value.items() if "Ms" not in k and k != "time"}
    return [*map(timeless, value)] if isinstance(value, list) else value


def inputs_on(cluster):
    for private in cluster.folder.glob("*/*/ariadne-worker-*/private"):
        private.chmod(0o700)
        yield from private.glob("*/inputs/*")


def test_no_way_of_stopping_leaves_a_process_on_a_worker(project, cluster):
    project.configure(termination_grace_ms=200)
    trees = {}
    for name in ("trial", "command", "rest"):
        prompt, trees[name] = stubborn(project, name)
        project.task(name, prompt)
    caller = benchmark(project, cluster, "--trials=1")
    pids = {name: started() for name, started in trees.items()}
    wait_until(lambda: len(events(project, "process.started")) == 3)

    shown = project.ariadne("ps").out
    assert "batch/command/1/agent" in shown and "agent running on one (" in shown
    assert project.ariadne("cancel", "latest", "--actor=batch/trial/1").code == 0
    assert not alive(pids["trial"]) and alive(pids["command"]) == pids["command"]
    assert project.ariadne("cancel", "latest", "--actor=batch/command/1/agent").code == 0
    assert not alive(pids["command"]) and alive(pids["rest"]) == pids["rest"]
    os.killpg(caller.pid, signal.SIGINT)
    assert project.finish(caller).code == 130
    assert not alive(pids["rest"])
    results = [record["results"][0] for record in records(project)]
    assert [result["outcome"] for result in results] == ["interrupted"] * 3
    assert all(result["agent"]["cleanup"]["descendants"] for result in results)
    assert {event.get("reason") for event in events(project, "actor.stopped")} >= {"user", "signal"}

    caller = project.start("resume", f"--cluster={cluster.address}")
    everyone = [pid for started in trees.values() for pid in started()]
    caller.kill()
    wait_until(lambda: not alive(everyone))
    logs = cluster.log("one") + cluster.log("two")
    assert all(f"{e['runId']}: nobody waits" in logs for e in events(project, "attempt.started"))


def test_a_second_ctrl_c_skips_the_grace_period_on_workers_too(project, cluster):
    project.configure(termination_grace_ms=30_000)
    prompt, started = stubborn(project, "tree")
    project.task("stay", prompt)
    caller = benchmark(project, cluster, "--trials=1")
    pids = started()
    caller.send_signal(signal.SIGINT)
    wait_until(lambda: events(project, "process.exited"))
    assert alive(pids)
    caller.send_signal(signal.SIGINT)
    wait_until(lambda: not alive(pids), seconds=25)
    assert project.finish(caller).code == 130
    assert records(project)[0]["results"][0]["agent"]["cleanup"]["forceSignal"] == "SIGKILL"


def test_budgets_and_pauses_hold_on_a_cluster(project, cluster):
    once = shlex.quote(str(project.outside / "once"))
    project.task("paused", f"! mkdir {once} || exit 75")
    ended = benchmarked(project, cluster, "--trials=1")
    assert ended.code == 0 and len(events(project, "agent.paused")) == 1
    assert [r["summary"]["outcome"] for r in records(project)] == ["infra_failed", "passed"]

    forever = Reply(calls=[Call("run_command", {"command": "sleep 0.1"})])
    with ModelServer(lambda _: forever) as server:
        project.configure(agent=builtin(server))
        ended = benchmarked(project, cluster, "--trials=3", "--concurrency=1", "--max-tokens=1")
    assert (ended.code, len(server.requests)) == (18, 1), ended.err
    assert events(project, "batch.stopping")[0]["reason"] == "budget"
    assert [record["summary"]["outcome"] for record in records(project)] == ["interrupted"]
    assert events(project, "tool.call")[0]["actor"].startswith("batch/paused/1/agent/1")


def test_a_gateway_on_a_worker_has_its_key_and_holds_to_the_budget(project, cluster):
    project.task("t", f"{ASK}; env; while :; do ask; done")
    with Provider() as provider:
        project.configure(agent={"gateway": provider.gateway() | {"api_key_env": "MODEL_TOKEN"}})
        ended = benchmarked(project, cluster, "--trials=1", "--max-tokens=2500")
    assert (ended.code, len(provider.requests)) == (18, 3), ended.err
    assert provider.requests[0].headers["authorization"] == f"Bearer {WORKERS_SECRET}"
    assert records(project)[0]["results"][0]["usage"]["inputTokens"] == provider.input


@pytest.mark.filterwarnings("ignore:a neighbour")
def test_neither_a_worker_that_cannot_prepare_nor_a_noisy_neighbour_spoils_the_answer(
    project, cluster
):
    from distributed import Client

    project.configure(worktree={"preparation": {"commands": [shell("[ $WORKER = two ]")]}})
    project.task("t", WAIT.replace("$OUTSIDE", str(project.outside)))
    caller = benchmark(project, cluster, "--trials=6")
    wait_until(lambda: len(events(project, "task.retrying")) >= 2)
    with Client(cluster.address, set_as_default=False) as neighbour:
        assert any(neighbour.processing().values())
        neighbour.log_event("print", {"args": ["a neighbour's line"]})
        neighbour.log_event("warn", "a neighbour's warning")
        release(project)
        ended = project.finish(caller)
        wait_until(lambda: not any(neighbour.processing().values()) and not neighbour.who_has())

    (agent,) = ended.json["reliability"]["agents"]
    assert (ended.code, agent["scored"], agent["passRate"]) == (0, 6, 1)
    assert "An attempt on worker one (" in ended.err and "gets fewer trials" in ended.err
    assert "neighbour" not in ended.out + ended.err


def test_workers_come_and_go_and_no_trial_is_lost_or_counted_twice(project, cluster, tmp_path):
    """Only a worker with `rare-agent` on its PATH is fit, so the shared two stay unused."""
    program = tmp_path / "bin/rare-agent"
    program.parent.mkdir()
    program.symlink_to(shutil.which("sh"))
    equipped = {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    project.configure(agent={"command": shell('rare-agent "$ARIADNE_TASK_PROMPT_FILE"')})
    prompt, started = stubborn(project, "tree")
    runs = shlex.quote(str(project.outside / "runs"))
    project.task("t", f"echo $WORKER | tee -a {runs}; [ $WORKER = late ] && exit\n{prompt}")

    cluster.add_workers("plain", env=cluster.without_ariadne())
    refused = benchmarked(project, cluster, "--trials=2")
    cluster.stop_worker("plain")
    assert "plain: its Python does not have Ariadne" in refused.err
    assert (refused.code, refused.json["error"]["code"]) == (2, "CLUSTER_WORKERS_UNFIT")
    assert refused.err.count("rare-agent is not on its PATH") == 2 and "one (" in refused.err
    assert not (project.root / ".ariadne/runs").exists() or not events(project, "batch.started")

    cluster.add_workers("doomed", slots=1, env=equipped)
    caller = benchmark(project, cluster, "--trials=2")
    pids = started()
    logs = "runs/*/artifacts/t/agent.stdout.log"
    (log,) = wait_until(lambda: [*filter(os.path.getsize, project.root.glob(f".ariadne/{logs}"))])
    cluster.workers["doomed"].kill()
    wait_until(lambda: not alive(pids) and events(project, "task.retrying"))
    lost = records(project)[0]
    assert log.read_text() == "doomed\n" and lost["runId"] in log.parts
    wait_until(lambda: "waiting for a worker" in project.ariadne("ps").out)
    # At the same address, which is where Dask would send the lost task by itself.
    port = lost["worker"]["address"].rpartition(":")[2]
    same_place = {"TMPDIR": str(cluster.folder / "doomed")}
    cluster.add_workers("late", env=equipped | same_place, options=[f"--worker-port={port}"])
    ended = project.finish(caller)
    cluster.stop_worker("late")

    assert ended.code == 0, ended.err
    assert "Worker doomed (" in ended.err and "was lost" in ended.err and "(attempt 2)" in ended.err
    assert "gets no trials: rare-agent is not on its PATH" in ended.err
    assert (project.outside / "runs").read_text().split() == ["doomed", "late", "late"]
    assert lost["results"][0]["outage"]["kind"] == "machine"
    assert [r["summary"]["outcome"] for r in records(project)] == ["infra_failed", *["passed"] * 2]
    assert len(events(project, "actor.started")) == len(events(project, "actor.stopped"))
    (agent,) = ended.json["reliability"]["agents"]
    assert (agent["scored"], agent["unscored"], agent["passRate"]) == (2, 0, 1)
    assert not list((cluster.folder / "doomed").rglob("ariadne-worker-*"))
    assert not list((cluster.folder / "doomed").rglob("README.md"))


def certificates(folder):
    """As docs/reference/clusters.md makes them."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 "
        "-subj /CN=ariadne-cluster -keyout cluster.key -out cluster.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    pair = {"cert": f"{folder}/cluster.pem", "key": f"{folder}/cluster.key"}
    tls = {"ca-file": pair["cert"], "scheduler": pair, "worker": pair, "client": pair}
    settings = {"distributed": {"comm": {"require-encryption": True, "tls": tls}}}
    (folder / "distributed.yaml").write_text(json.dumps(settings))
    return {"DASK_CONFIG": str(folder / "distributed.yaml")}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_lost_scheduler_ends_the_batch_which_can_be_resumed_anywhere(project, tmp_path):
    tls = certificates(tmp_path)
    project.env |= tls
    prompt, started = stubborn(project, "tree")
    project.task("t", f'[ "$WORKER" = only ] && [ $ARIADNE_TRIAL = 2 ] || exit 0\n{prompt}')
    with DaskCluster(tmp_path, protocol="tls", env=tls) as cluster:
        cluster.add_workers("only", slots=1)
        (tmp_path / "other").mkdir()
        project.env |= certificates(tmp_path / "other")
        refused = benchmarked(project, cluster, "--trials=3").json["error"]
        assert "TLS failed (self" in refused["message"] and "expired" in refused["correction"]
        project.env |= tls
        caller = benchmark(project, cluster, "--trials=3")
        pids = started()
        cluster.scheduler.kill()
        ended = project.finish(caller)
        wait_until(lambda: not alive(pids))

    assert ended.code == 18
    assert f"[CLUSTER_LOST] The Dask scheduler at {cluster.address} was lost" in ended.err
    assert [r["summary"]["outcome"] for r in records(project)] == ["passed", "infra_failed"]
    (agent,) = ended.json["reliability"]["agents"]
    assert (agent["scored"], agent["unscored"]) == (1, 2)

    resumed = project.ariadne("resume", "--json")
    assert resumed.code == 0 and len(records(project)) == 2
    assert resumed.json["reliability"]["agents"][0]["scored"] == 3
    assert events(project, "batch.started")[0]["plan"]["concurrency"] == 1


def test_a_local_cluster_stays_on_loopback_and_dies_with_its_caller(project):
    prompt, started = stubborn(project, "tree")
    seed = shlex.quote(str(project.outside / "seed"))
    project.env.pop("PYTHONHASHSEED", None)
    project.task("t", f'echo "[$PYTHONHASHSEED]" > {seed}\n{prompt}')
    project.env["TMPDIR"] = str(project.outside)
    killed = project.outside / f"ariadne-cluster-{0:016}/dask/ariadne-worker-0/private"
    killed.mkdir(parents=True, mode=0o300)
    caller = project.start("benchmark", "t", "--trials=1", "--cluster=local")
    pids = started()
    family = psutil.Process(caller.pid).children(recursive=True)
    sockets = [s for p in family if p.pid not in pids and is_python(p) for s in p.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    assert 200 not in {page_status(s.laddr.port) for s in sockets if s.status == "LISTEN"}
    assert (project.outside / "seed").read_text() == "[]\n" and not killed.parents[2].exists()
    caller.kill()
    wait_until(lambda: not alive([*pids, *(process.pid for process in family)]))


def page_status(port):
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port)) as server:
        server.request("GET", "/health")
        return server.getresponse().status


def is_python(process):
    return bool(alive([process.pid])) and "python" in process.name()


@pytest.mark.limit("A cluster without a usable worker")
def test_a_batch_whose_workers_are_stopped_or_broken_waits_only_so_long(project, tmp_path):
    project.configure(max_pause_ms=1000)
    prompt, started = stubborn(project, "tree")
    # A file where the worker's folder of records was.
    spoil = 'cd "$SCRATCH"/*/*/private && chmod 700 . && cd ./* && rm -r attempts && touch attempts'
    project.task("t", f"[ $WORKER = broken ] && {{ {spoil}; exit; }}\n{prompt}")
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers("stopped", "broken", slots=1, env={"SCRATCH": str(tmp_path / "broken")})
        caller = benchmark(project, cluster, "--trials=2")
        pids = started()
        wait_until(lambda: events(project, "task.retrying"))
        cluster.stop_worker("stopped")
        ended = project.finish(caller)

    assert not alive(pids)
    assert ended.code == 18 and "has had no usable worker for 1.0s" in ended.err
    assert "It gets no more trials." in ended.err
    assert [r["failures"][0]["code"] for r in records(project)] == ["WORKER_FAILED", "WORKER_LOST"]
