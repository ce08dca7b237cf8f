"""What the harness itself costs, against Inspect AI doing the same work in the same run.

A task is one shell command and one check, two at a time, without Git. Inspect uses its `local`
sandbox and `mockllm`, and shows no display. Install it in an environment of its own:

    python -m venv /tmp/peer && /tmp/peer/bin/pip install inspect-ai
    python benchmarks/overhead.py /tmp/peer/bin/inspect
"""

import argparse
import tempfile
from pathlib import Path

from _measuring import ARIADNE, Project, median_seconds, peak_mib, shell, verdict

COMMAND, CHECK = "echo done", "test -d ."
INSPECT_TASK = f"""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def command():
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", {COMMAND!r}], input=state.input_text)
        return state
    return solve

@scorer(metrics=[accuracy()])
def check():
    async def score(state, target):
        return Score(value=int((await sandbox().exec(["sh", "-c", {CHECK!r}])).success))
    return score

@task
def work(count=1):
    samples = [Sample(input="Work.") for _ in range(count)]
    return Task(dataset=samples, solver=command(), scorer=check(), sandbox="local")
"""


def ours(scratch, count):
    project = Project(tempfile.mkdtemp(dir=scratch), git=False)
    project.configure(agent={"command": shell(COMMAND)}, verify=[CHECK], concurrency=2)
    for number in range(count):
        project.task(f"t{number}", "Work.", workspaceMode="read-only")
    return [ARIADNE, "run"], project.root


def theirs(scratch, inspect, count):
    Path(scratch, "work.py").write_text(INSPECT_TASK)
    options = ["--model", "mockllm/model", "--max-samples", "2", "--display", "none"]
    return [inspect, "eval", "work.py", "-T", f"count={count}", *options], scratch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inspect", help="the path of Inspect AI's command")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        one = [ours(scratch, 1), theirs(scratch, options.inspect, 1)]
        many = [ours(scratch, 200), theirs(scratch, options.inspect, 200)]
        helps = [([command, "--help"], scratch) for command in (ARIADNE, options.inspect)]
        median_seconds(one, 1)  # Warms the caches of both.
        verdict("--help, time", *median_seconds(helps, options.rounds), "s", 0.125)
        verdict("1 task, time", *median_seconds(one, options.rounds), "s", 0.2)
        at_200, inspect_200 = median_seconds(many, options.rounds)
        verdict("200 tasks, time", at_200, inspect_200, "s", 0.5)
        verdict("200 tasks, memory", *(peak_mib(*command) for command in many), "MiB", 0.5)
        (at_2000,) = median_seconds([ours(scratch, 2000)], 1)
        verdict("2,000 tasks against our own 200, time", at_2000, at_200, "s", 11)


if __name__ == "__main__":
    main()
