"""The memory and disk that an agent's output costs: 2 GB of it against 2 kB."""

import os
import subprocess
import tempfile

from _measuring import ARIADNE, Project, verdict


def cost(scratch, size):
    project = Project(tempfile.mkdtemp(dir=scratch), git=False)
    project.task("flood", f"yes 'a line of output, token=abcdefgh12' | head -c {size}")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([ARIADNE, "run"], cwd=project.root, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    peak = usage.ru_maxrss / 1024  # The kernel's high-water mark: no sampling can miss it.
    (log,) = project.root.glob(".ariadne/runs/*/artifacts/flood/agent.stdout.log")
    return peak, log.stat().st_size / 2**20


def main():
    with tempfile.TemporaryDirectory() as scratch:
        (small, _), (large, on_disk) = cost(scratch, 2_000), cost(scratch, 2_000_000_000)
    verdict("2 GB against 2 kB, memory", large, small, "MiB", 1.05)
    verdict("The log against its cap", on_disk, 16, "MiB", 1)


if __name__ == "__main__":
    main()
