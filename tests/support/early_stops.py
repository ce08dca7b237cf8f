"""A benchmark of two set-ups that stops early, and that can be killed at a seeded moment."""

import os
import random
import time
from collections import Counter

from tests.benchmark.scripted import BOTH, NOTE, Bench
from tests.support.crashes import Doomed, journals, scored_trials

TASKS, ROUNDS = 8, 2
ARGUMENTS = ("--all", "--trials", "10", *BOTH, "--stop-early", "--concurrency", "2")
CODEX = f"""#!/bin/sh
[ "$1" = --version ] && exec cat "$OUTSIDE/version"
{NOTE}; grep -q good AGENTS.md && touch done
echo '{{"type": "turn.completed", "usage": {{"input_tokens": '$TOKENS', "output_tokens": 0}}}}'
"""


def make_bench(folder):
    """Only `b` has good instructions, and it needs fewer tokens. That shows after two rounds."""
    usual = {"program": "codex", "env": {"TOKENS": 1000}, "price": {"input": 1, "output": 1}}
    changed = {"extends": "a", "env": {"TOKENS": 600}, "files": {"AGENTS.md": ".ariadne/new.md"}}
    bench = Bench(folder, files={"AGENTS.md": "old\n"}, agents={"a": usual, "b": changed})
    bench.write(".ariadne/new.md", "good\n")
    for number in range(TASKS):
        bench.task(f"t{number}")
    (bench.outside / "version").write_text("codex-cli 1.0.0\n")
    (bench.outside / "codex").write_text(CODEX)
    (bench.outside / "codex").chmod(0o755)
    bench.env |= {"PATH": f"{bench.outside}:{bench.env['PATH']}", "HOME": str(bench.outside)}
    return bench


def kill_after(bench, finished, *arguments, seconds=0.0):
    """Start the benchmark, and SIGKILL it after so many attempts. Returns the finished trials."""
    doomed = Doomed(bench, "benchmark", *ARGUMENTS, *arguments)
    doomed.wait_for(lambda: journals(bench).count(b'"attempt.finished"') >= finished, every=0.02)
    time.sleep(seconds)
    doomed.kill()
    return scored_trials(bench)


def check_answer(bench, finished, kept):
    assert finished.code == 0, finished.err
    reliability = finished.json["reliability"]
    assert (reliability["roundsRun"], reliability["comparisons"][0]["verdict"]) == (
        ROUNDS,
        "better",
    )
    assert [(a["scored"], a["unscored"]) for a in reliability["agents"]] == [
        (TASKS * ROUNDS, 0)
    ] * 2
    began = Counter(bench.began)
    assert len(began) == 2 * TASKS * ROUNDS
    assert all(began[trial] == 1 for trial in kept)


def crash_and_resume(folder, seed):
    """Half of the kills come at the end of a round, around the look."""
    dice, bench, size = random.Random(seed), make_bench(folder), 2 * TASKS
    moment = dice.choice([dice.randint(1, ROUNDS) * size, dice.randint(1, ROUNDS * size)])
    bench.env["HOME"] = os.environ["HOME"]  # With another, no command could start warm.
    kept = kill_after(bench, moment, "--no-bridge", seconds=dice.uniform(0, 0.1))
    finished = bench.ariadne("resume", "--json", "--no-bridge")
    if "BATCH_NOT_RESUMABLE" in finished.out:  # It had finished.
        finished = bench.ariadne("report", "--json")
    check_answer(bench, finished, kept)
    return len(kept)
