"""From a cancel message to `process.exited`, as an outside client of a real batch sees it.

Ten agents run at a time, each a shell with a child, and each obeys TERM. The baseline is the least
that it could take: signalling the same command directly, and waiting for it.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from websockets.sync.client import connect

AGENT = "sleep 600 & wait"
CONCURRENCY = 10
TARGET_MS = 50
# Lets a new agent's shell start its child, so that there is a tree to end.
SETTLE_SECONDS = 0.1


def make_project(root, tasks):
    config = {
        "version": 5,
        "agent": {"command": {"kind": "shell", "command": AGENT}},
        "execution": {"isolation": "worktree", "concurrency": CONCURRENCY},
    }
    (root / "ariadne.yml").write_text(json.dumps(config))
    (root / ".ariadne/tasks").mkdir(parents=True)
    for number in range(tasks):
        (root / f".ariadne/tasks/t{number:03}.yml").write_text("prompt: Wait.\n")
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *command], cwd=root, check=True)


def cancel_latencies(root, count):
    command = [sys.executable, "-m", "ariadne_kit", "run", "--all", "--quiet"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL) as batch:
        try:
            while not (found := list(root.glob(".ariadne/batches/*/live.json"))):
                assert batch.poll() is None, "the batch did not start"
                time.sleep(0.02)
            live = json.loads(found[0].read_text())
            with connect(f"{live['url']}?token={live['token']}", proxy=None) as socket:
                return list(cancel_one_by_one(socket, count))
        finally:
            batch.terminate()


def cancel_one_by_one(socket, count):
    running = {}

    def receive():
        for event in json.loads(socket.recv(timeout=60)):
            if event["type"] == "process.started":
                running[event["pid"]] = "/".join(event["actor"].split("/")[:2])
            elif event["type"] == "process.exited":
                del running[event["pid"]]

    for _ in range(count):
        while len(running) < CONCURRENCY:
            receive()
        time.sleep(SETTLE_SECONDS)
        pid, task = next(iter(running.items()))
        began = time.perf_counter()
        socket.send(json.dumps({"type": "cancel", "actor": task}))
        while pid in running:
            receive()
        yield (time.perf_counter() - began) * 1000


def direct_latency():
    process = subprocess.Popen(["/bin/sh", "-c", AGENT], start_new_session=True)
    time.sleep(SETTLE_SECONDS)
    began = time.perf_counter()
    os.killpg(process.pid, signal.SIGTERM)
    process.wait()
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cancels", type=int, default=40, help="how many to time (default: 40)")
    cancels = parser.parse_args().cancels
    with tempfile.TemporaryDirectory() as folder:
        make_project(Path(folder), cancels + CONCURRENCY)
        latencies = cancel_latencies(Path(folder), cancels)
    median = statistics.median(latencies)
    direct = statistics.median(direct_latency() for _ in range(cancels))
    verdict = "" if median < TARGET_MS else "  MISSED"
    print(f"Cancelling one of {CONCURRENCY} running tasks, {cancels} times")
    print(f"  median: {median:.1f} ms (target: under {TARGET_MS} ms){verdict}")
    print(f"  worst: {max(latencies):.1f} ms")
    print(f"  median / a direct signal and wait: {median / direct:.1f}x ({direct:.2f} ms)")
    sys.exit(median >= TARGET_MS)
