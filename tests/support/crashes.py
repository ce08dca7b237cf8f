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
from tests.support.processes import alive, pids_in, wait_until
from tests.support.project import Project, shell
from tests.support.sandbox import SandboxedProject

GRAPH = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": []}
# About the size of an undisturbed run's journal, which is what a moment is measured in.
EVENTS = {"shared": 68, "worktree": 78, "sandbox": 100}
SCRIPT = """
echo "$ARIADNE_TASK_ID" >> "$OUTSIDE/ran"
setsid sleep 100 & echo $! >> "$OUTSIDE/pids"
cat README.md {needs} > "$ARIADNE_TASK_ID"; echo "$ARIADNE_TASK_ID" >> "$ARIADNE_TASK_ID"
"""


def make_project(folder, isolation):
    """`isolation` may also be "sandbox", which has a cached preparation."""
    project, settings = Project, {"isolation": isolation}
    if isolation == "sandbox":
        preparation = {"commands": [shell("echo prepared > ~/note")]}
        project, settings = SandboxedProject, {"worktree": {"preparation": preparation}}
    project = project(folder)
    project.env["HOME"] = os.environ["HOME"]  # With another, no command could start warm.
    project.configure(**settings, concurrency=2, verify=['test -s "$ARIADNE_TASK_ID"'])
    for name, needs in GRAPH.items():
        project.task(name, SCRIPT.format(needs=" ".join(needs)), dependsOn=needs)
    return project


def final_trees(project, run):
    assert run.code == 0, run.err
    if run.json["isolation"] == "shared":
        return {name: project.read(name) for name in GRAPH}
    revisions = {name: task["resultRevision"] for name, task in run.tasks.items()}
    return {name: project.git("rev-parse", f"{rev}^{{tree}}") for name, rev in revisions.items()}


def crash_and_resume(folder, isolation, seed, expected_trees):
    """Returns how many tasks had been announced as finished when the kill came."""
    chance, project = random.Random(seed), make_project(folder, isolation)
    doomed, moment = Doomed(project, "run"), chance.randrange(EVENTS[isolation])
    doomed.wait_for(lambda: journals(project).count(b"\n") >= moment)
    time.sleep(chance.uniform(0, 0.02))
    said, descendants = doomed.kill().err, doomed.descendants
    events = [json.loads(line) for line in journals(project).split(b"\n")[:-1]]
    announced = {e["taskId"] for e in events if e["type"] == "attempt.finished"}
    assert announced >= {name for name in GRAPH if f"Finished task: {name}:" in said}

    problems = []
    history = History(Store(project.root), problems.append)
    batches, _ = list(history.batches()), list(history.runs())
    assert not problems
    if not batches:
        run = project.run()
    elif batches[0].batch_status == "succeeded":
        run = project.ariadne("report", "--json")
    else:
        run = project.ariadne("resume", "latest", "--json")

    assert final_trees(project, run) == expected_trees
    ran = Counter((project.outside / "ran").read_text().split())
    assert all(ran[name] == 1 for name in announced), (announced, ran)
    strays = pids_in(project.outside / "pids")
    if isolation == "sandbox":  # The ids that were noted there mean nothing here.
        strays = [each.pid for each in project.processes()]
    left = descendants + strays
    wait_until(lambda: not alive(left), seconds=20)
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert not list(project.root.glob(".ariadne/worktrees/*/checkout"))
    assert not list(project.root.glob(".git/**/*.lock"))
    return len(announced)


def journals(project):
    return b"".join(map(Path.read_bytes, project.root.glob(".ariadne/batches/*/events.jsonl")))


class Doomed:
    """A command that runs until it is killed. It starts warm if the project's commands do."""

    def __init__(self, project, *arguments):
        self.descendants = []
        self._process = None
        if project.warm and project.warm.suits(project.env):
            self._ending = ThreadPoolExecutor(1).submit(project.ariadne, *arguments)
            pid = wait_until(lambda: project.warm.pid or self._ending.done())
        else:
            started = project.start(*arguments)
            self._ending, pid = ThreadPoolExecutor(1).submit(project.finish, started), started.pid
        if not self._ending.done():
            with suppress(psutil.NoSuchProcess):
                self._process = psutil.Process(pid)

    def wait_for(self, moment, every=0.004):
        while not (self._ending.done() or moment()):
            time.sleep(every)

    def kill(self):
        if self._process:
            with suppress(psutil.NoSuchProcess):
                self.descendants = [each.pid for each in self._process.children(recursive=True)]
                self._process.kill()
        return self._ending.result()
