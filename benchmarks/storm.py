"""A seeded soak: agents that hang, flood, fork, crash and get cancelled, under a restless audience.

The batch runs in this process, so that its loop, descriptors and memory can be watched. Subscribers
come and go, and cancel tasks at random, from a second process.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import trio
from _measuring import Project, verdict

from ariadne_kit.app.run.batch import run_batch
from ariadne_kit.app.run.bridge import BridgeOptions
from ariadne_kit.app.run.launch import launch_workflow
from ariadne_kit.project.config import load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.history import History
from ariadne_kit.records.store import Store
from ariadne_kit.runtime import adopt_orphans, open_nursery

STRAY = 'sh -c \'trap "" TERM; echo $$ >> "$OUTSIDE/pids"; exec sleep 600\''
# What an agent does, how often, and how that must end unless it is cancelled.
AGENTS = [
    ("echo work > result; sleep 0.2", 10, "passed"),
    (f"{STRAY}", 2, "timeout"),
    ("yes 'a line of output' | head -c 20000000", 1, "passed"),
    (f"(env -i OUTSIDE=$OUTSIDE setsid {STRAY} &); {STRAY} & sleep 0.2", 3, "passed"),
    ("kill -SEGV $$", 2, "agent_failed"),
    ("kill -TERM 0", 1, "agent_failed"),
]
HANG_MS = 1500
TICK = 0.005


def make_project(scratch, attempts, chance, sandbox):
    if sandbox:  # It brings pytest along, which would count as the batch's memory.
        from tests.support.sandbox import SandboxedProject
    project = (SandboxedProject if sandbox else Project)(scratch)
    project.configure(
        isolation="worktree", concurrency=32, verify=["true"], max_log_bytes=2**20,
        worktree={"retention": "never"},
    )  # fmt: skip
    expected = {}
    for number in range(attempts):
        ((script, _, outcome),) = chance.choices(AGENTS, [weight for _, weight, _ in AGENTS])
        project.task(f"t{number:04}", script, timeoutMs=HANG_MS if outcome == "timeout" else 60_000)
        expected[f"t{number:04}"] = outcome
    return project, expected


def audience(folder, seed):
    """Each visitor returns with `since`, and must never find a gap."""
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import connect

    live = json.loads(Path(folder, "live.json").read_text())

    def visit(number):
        chance, seq = random.Random(seed + number), 0
        while Path(folder, "live.json").exists():
            url = f"{live['url']}?token={live['token']}&since={seq}"
            with suppress(OSError, WebSocketException), connect(url, close_timeout=0.1) as socket:
                for _ in range(chance.randrange(1, 200)):
                    for event in json.loads(socket.recv()):
                        seq += 1
                        assert event["seq"] == seq
                        if event["type"] == "attempt.started" and chance.random() < 0.02:
                            socket.send(json.dumps({"type": "cancel", "actor": event["actor"]}))
            time.sleep(chance.uniform(0, 0.5))

    with ThreadPoolExecutor() as pool:
        list(pool.map(visit, range(4)))


async def storm(project, seed):
    longest, samples, me = 0.0, [], psutil.Process()

    async def watch_the_loop(state):
        nonlocal longest
        for tick in itertools.count():
            before = time.perf_counter()
            await trio.sleep(TICK)
            longest = max(longest, time.perf_counter() - before - TICK)
            if tick % 20 == 0 and state.queue:
                samples.append((me.num_fds(), me.memory_info().rss / 2**20))

    @asynccontextmanager
    async def watch(root, state):
        folder = root.journal.path.parent
        visitors.append(subprocess.Popen([sys.executable, __file__, "--audience", folder]))
        async with open_nursery() as nursery:
            nursery.start_soon(watch_the_loop, state)
            yield
            nursery.cancel_scope.cancel()

    visitors = []
    launch = launch_workflow(load_project(project.root), [], Overrides())
    state, _ = await run_batch(launch, bridge=BridgeOptions(), watch=watch, warn=print)
    return state, longest, samples, visitors[0].wait(60)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sandbox", action="store_true", help="run each attempt in a sandbox")
    parser.add_argument("--audience", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.audience:
        return audience(options.audience, options.seed)
    adopt_orphans()
    with tempfile.TemporaryDirectory() as scratch:
        chance = random.Random(options.seed)
        project, expected = make_project(scratch, options.attempts, chance, options.sandbox)
        os.environ.update(project.env)
        state, stall, samples, audience_code = trio.run(storm, project, options.seed)
        runs = list(History(Store(project.root), print).runs())
        announced = Counter(e["runId"] for e in project.events() if e["type"] == "attempt.finished")
        strays = (project.outside / "pids").read_text().split()
        worktrees = len(project.git("worktree", "list").splitlines()) - 1
    survivors = [
        p for p in psutil.Process().children(recursive=True) if p.name() in ("sleep", "bwrap")
    ]
    wrong = [r for r in runs if r.summary.outcome not in (expected[r.task_id], "interrupted")]
    once = Counter(run.run_id for run in runs) == announced and len(runs) == len(state.units)
    print(f"Outcomes: {dict(Counter(run.summary.outcome for run in runs))}")
    print(f"Wrong outcomes: {len(wrong)} {[run.failures[:1] for run in wrong[:3]]} (target: 0)")
    print(f"Survivors of {len(strays)} strays: {len(survivors)}; worktrees left: {worktrees}")
    print(f"Each result recorded and announced once: {once}; no subscriber met a gap: ", end="")
    print(audience_code == 0)
    early, late = samples[len(samples) // 10 : len(samples) // 4], samples[-len(samples) // 4 :]
    for index, (what, unit) in enumerate([("Descriptors", "open"), ("Memory", "MiB")]):
        then, now = (statistics.median(sample[index] for sample in part) for part in (early, late))
        verdict(f"{what}, late against early", now, then, unit, 1.1)
    verdict("The loop's longest stall", stall * 1000, 100, "ms", 1)
    return None


if __name__ == "__main__":
    main()
