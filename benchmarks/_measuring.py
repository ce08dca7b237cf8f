"""What the benchmarks share: scratch projects, timing, memory, and a verdict beside each target."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1]))

from tests.support.project import Project, shell

__all__ = ["ARIADNE", "Project", "median_seconds", "peak_mib", "shell", "tree_mib", "verdict"]

ARIADNE = str(Path(sys.executable).with_name("ariadne"))
# Without cached bytecode, every start would be timed compiling its imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def median_seconds(commands, rounds):
    """Each `(argv, cwd)` takes its turn in every round, so that a busy spell hits them alike."""
    times = [[] for _ in commands]
    for _ in range(rounds):
        for taken, (argv, cwd) in zip(times, commands, strict=True):
            began = time.perf_counter()
            subprocess.run(argv, cwd=cwd, check=True, capture_output=True)
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken) for taken in times]


def tree_mib(pid):
    """The proportional memory of a process and all below it: shared pages count once."""
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                # Between vfork and exec, a child reports its parent's memory as its own.
                if process is root or process.cmdline() != root.cmdline():
                    total += process.memory_full_info().pss
    return total / 2**20


def peak_mib(argv, cwd):
    peak = 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, cwd=cwd, **quiet) as process:
        while process.poll() is None:
            peak = max(peak, tree_mib(process.pid))
            time.sleep(0.02)
    assert process.returncode == 0, f"{argv} exited with {process.returncode}"
    return peak


def verdict(what, ours, theirs, unit, at_most):
    ratio = ours / theirs
    met = "met" if ratio <= at_most else "MISSED"
    figures = f"{ours:.2f} / {theirs:.2f} {unit} = {ratio:.2f}"
    print(f"{what}: {figures} (target: at most {at_most:g}, {met})", flush=True)
