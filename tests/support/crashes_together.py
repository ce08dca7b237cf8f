"""Kills a benchmark that has a sandbox, a gateway, a cached preparation and early stopping.

On a cluster, the victim is the caller or a worker.
"""

import json
import os
import random
import time
from collections import Counter

import psutil

from tests.benchmark.scripted import BOTH, NOTE
from tests.support.crash_parts import ASK_TWICE, IS_PREPARED, KEY, PREPARATION, half_cached
from tests.support.crashes import Doomed, journals, newest_batch, scored_trials
from tests.support.processes import alive, wait_until
from tests.support.project import shell
from tests.support.sandbox import SandboxedProject

TASKS, ROUNDS = 2, 2
TRIALS = 2 * TASKS * ROUNDS
ARGUMENTS = ("--all", "--trials=9", *BOTH, "--stop-early", "--margin=60")
# About the size of an undisturbed benchmark's journal.
EVENTS = 240


def make_project(folder, model):
    """Only `b` has good instructions, which shows after two rounds."""
    project = SandboxedProject(folder, files={"AGENTS.md": "old\n", ".gitignore": "made\n"})
    project.env |= {"HOME": os.environ["HOME"], **KEY}  # With another home, none starts warm.
    agent = {
        "command": shell(f'{NOTE}; sh "$ARIADNE_TASK_PROMPT_FILE"'),
        "env": {"OUTSIDE": str(project.outside)},  # A worker does not have the caller's variables.
        **model.settings,
    }
    config = {
        "version": 5,
        "agents": {"a": agent, "b": {"extends": "a", "files": {"AGENTS.md": ".ariadne/new.md"}}},
        "verification": {"commands": [shell(f"{IS_PREPARED} && test -f done")]},
        "execution": {"termination_grace_ms": 200, "worktree": {"preparation": PREPARATION}},
        "sandbox": {"write": [str(project.outside)]},
    }
    project.write("ariadne.yml", json.dumps(config))
    project.write(".ariadne/new.md", "good\n")
    for number in range(TASKS):
        work = f"setsid sleep 100 &\n{ASK_TWICE}grep -q good AGENTS.md && touch done; true"
        project.task(f"t{number}", work)
    return project


def crash_and_resume(folder, seed, model, cluster=None, *, kills_a_worker=False):
    """`cluster` is a `DaskCluster` or "local". Returns how many attempts had finished."""
    chance, project = random.Random(seed), make_project(folder, model)
    flags = ["--json", "--no-bridge", "--concurrency=2"]
    flags += [f"--cluster={getattr(cluster, 'address', cluster)}"] if cluster else []
    workers = getattr(cluster, "workers", {})
    listening = {name: _ports(worker.pid) for name, worker in workers.items()}
    doomed, moment = Doomed(project, "benchmark", *ARGUMENTS, *flags), chance.randrange(1, EVENTS)
    if chance.random() < 0.25 and not cluster:
        doomed.wait_for(lambda: half_cached(project.root / ".ariadne/cache"), every=0.002)
    else:
        doomed.wait_for(lambda: journals(project).count(b"\n") >= moment, every=0.01)
    time.sleep(chance.uniform(0, 0.2 if cluster else 0.02))  # A worker sends its events in bursts.
    if kills_a_worker:
        name = chance.choice(sorted(workers))
        left = [each.pid for each in psutil.Process(workers[name].pid).children(recursive=True)]
        workers[name].kill()
        kept = scored_trials(project)
        cluster.add_workers(name, slots=1)
        del listening[name]
        finished = doomed.finish()
    else:
        doomed.kill()
        left, kept = doomed.descendants, scored_trials(project)
        if newest_batch(project).completed_at:
            finished = project.ariadne("report", "--json")
        else:
            finished = project.ariadne("resume", *flags)

    assert finished.code == 0, finished.err
    reliability = finished.json["reliability"]
    assert (reliability["roundsRun"], reliability["comparisons"][0]["noWorse"]) == (ROUNDS, True)
    counts = [(each["passes"], each["scored"], each["unscored"]) for each in reliability["agents"]]
    assert counts == [(0, TRIALS // 2, 0), (TRIALS // 2, TRIALS // 2, 0)]
    began = Counter((project.outside / "began").read_text().splitlines())
    assert len(began) == TRIALS and all(began[trial] == 1 for trial in kept), began
    wait_until(lambda: not alive(left) and not project.processes(), seconds=20)
    wait_until(lambda: all(_ports(workers[n].pid) == ports for n, ports in listening.items()), 20)
    assert not half_cached(project.root)
    model.check(project, hears_late=bool(cluster))
    return len(kept)


def _ports(pid):
    return {each.laddr for each in psutil.Process(pid).net_connections() if each.status == "LISTEN"}
