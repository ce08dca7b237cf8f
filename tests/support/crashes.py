"""Kills `ariadne run` at a seeded moment, resumes it, and checks that nothing was lost."""

import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from ariadne_kit.records.history import History
from ariadne_kit.records.store import Store
from tests.support.crash_parts import ASK_TWICE, IS_PREPARED, KEY, PREPARATION, half_cached
from tests.support.processes import alive, pids_in, wait_until
from tests.support.project import Project, shell
from tests.support.sandbox import SandboxedProject

GRAPH = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": []}
# About the size of an undisturbed run's journal, which is what a moment is measured in.
EVENTS = {"shared": 68, "worktree": 78, "sandbox": 100, "gateway": 118, "cache": 100}
SCRIPT = """
echo "$ARIADNE_TASK_ID" >> "$OUTSIDE/ran"
setsid sleep 100 & echo $! >> "$OUTSIDE/pids"
cat README.md {needs} > "$ARIADNE_TASK_ID"; echo "$ARIADNE_TASK_ID" >> "$ARIADNE_TASK_ID"
"""


def make_project(folder, kind, model=None):
    """`kind` is a key of EVENTS. For a gateway, `model` is a `CountingModel`."""
    files = {"README.md": "hello\n", ".gitignore": "made\n"}
    project = (SandboxedProject if kind == "sandbox" else Project)(folder, files=files)
    project.env |= {"HOME": os.environ["HOME"], **KEY}  # With another home, none starts warm.
    settings, check = {"isolation": "shared" if kind == "shared" else "worktree"}, "true"
    if kind == "sandbox":
        settings = {"worktree": {"preparation": {"commands": [shell("echo prepared > ~/note")]}}}
    elif kind == "cache":
        settings["worktree"], check = {"private": True, "preparation": PREPARATION}, IS_PREPARED
    elif kind == "gateway":  # A worktree would be kept for an attempt that the budget stops.
        settings |= {"agent": model.settings, "worktree": {"retention": "never"}}
    project.configure(**settings, concurrency=2, verify=[f'{check} && test -s "$ARIADNE_TASK_ID"'])
    for name, needs in GRAPH.items():
        script = SCRIPT.format(needs=" ".join(needs))
        project.task(name, script + ASK_TWICE if model else script, dependsOn=needs)
    return project


def final_trees(project, run):
    assert run.code == 0, run.err
    if run.json["isolation"] == "shared":
        return {name: project.read(name) for name in GRAPH}
    revisions = {name: task["resultRevision"] for name, task in run.tasks.items()}
    trees = project.git("rev-parse", *(f"{each}^{{tree}}" for each in revisions.values()))
    return dict(zip(revisions, trees.split(), strict=True))


def crash_and_resume(folder, kind, seed, expected_trees, model=None):
    """Returns how many tasks had been announced as finished when the kill came."""
    chance, project = random.Random(seed), make_project(folder, kind, model)
    doomed, moment = Doomed(project, "run"), chance.randrange(EVENTS[kind])
    cache = project.root / ".ariadne/cache"
    if kind == "cache" and chance.random() < 0.5:
        doomed.wait_for(lambda: half_cached(cache), every=0.002)
    else:
        doomed.wait_for(lambda: journals(project).count(b"\n") >= moment)
    time.sleep(chance.uniform(0, 0.02))
    said, descendants = doomed.kill().err, doomed.descendants
    events = [json.loads(line) for line in journals(project).split(b"\n")[:-1]]
    announced = {e["taskId"] for e in events if e["type"] == "attempt.finished"}
    assert announced >= {name for name in GRAPH if f"Finished task: {name}:" in said}

    if not (batch := newest_batch(project)):
        run = project.run()
    elif batch.batch_status == "succeeded":
        run = project.ariadne("report", "--json")
    else:
        run = model and chance.random() < 0.5 and model.resume_on_a_budget(project)
        if not run or run.code:
            run = project.ariadne("resume", "latest", "--json")

    assert final_trees(project, run) == expected_trees
    ran = Counter((project.outside / "ran").read_text().split())
    assert all(ran[name] == 1 for name in announced), (announced, ran)
    strays = pids_in(project.outside / "pids")
    if kind == "sandbox":  # The ids that were noted there mean nothing here.
        strays = [each.pid for each in project.processes()]
    left = descendants + strays
    wait_until(lambda: not alive(left), seconds=20)
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert not list(project.root.glob(".ariadne/worktrees/*/checkout"))
    assert not list(project.root.glob(".git/**/*.lock"))
    assert not half_cached(cache)
    assert kind != "cache" or list(cache.glob("prepared/*.v1"))
    if model:
        model.check(project)
    return len(announced)


def newest_batch(project):
    """Every record must open."""
    problems = []
    history = History(Store(project.root), problems.append)
    batches, _ = list(history.batches()), list(history.runs())
    assert not problems
    return next(iter(batches), None)


def journals(project):
    return b"".join(map(Path.read_bytes, project.root.glob(".ariadne/batches/*/events.jsonl")))


def scored_trials(project):
    """Those that are on a journal, as the agent notes them when it begins."""
    events = [json.loads(line) for line in journals(project).split(b"\n")[:-1]]
    ends = (e for e in events if e["type"] == "attempt.finished")
    scored = {e["runId"] for e in ends if e["outcome"] != "infra_failed"}
    started = (e for e in events if e["type"] == "attempt.started" and e["runId"] in scored)
    return [f"{e['taskId']} {e['agent']} {e['trial']}" for e in started]


class Doomed:
    """A forked command whose output is read meanwhile, and that is killed at a chosen moment."""

    def __init__(self, project, *arguments):
        self.descendants = []
        self._process = project.fork(*arguments)
        self._ending = ThreadPoolExecutor(1).submit(project.finish, self._process)

    def wait_for(self, moment, every=0.004):
        while not (self._ending.done() or moment()):
            time.sleep(every)

    def kill(self):
        if not self._ending.done():
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(self._process.pid).children(recursive=True)
                self.descendants = [each.pid for each in children]
            self._process.kill()
        return self.finish()

    def finish(self):
        return self._ending.result()
