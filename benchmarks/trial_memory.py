"""Peak memory of `ariadne benchmark` at 2,000 trials, against the same benchmark at 200.

Two scripted agents on 20 tasks. Each trial prints 8 kB and writes a file, and about a third fail.
The peak is the kernel's own high-water mark, so it includes writing every report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

from _measuring import ARIADNE, Project, shell, verdict

TARGET = 1.2
TASKS = 20
AGENT = "seq 1850; echo $(( ($ARIADNE_TRIAL + ${#ARIADNE_AGENT}) % 3 )) > answer"


def peak_mib(trials, concurrency):
    with tempfile.TemporaryDirectory(prefix="ariadne-memory-") as folder:
        project = Project(folder)
        config = {
            "version": 5,
            "agents": {name: {"command": shell(AGENT)} for name in ("old", "newer")},
            "verification": {"commands": [shell("grep -v 0 answer")]},
            "execution": {"concurrency": concurrency},
        }
        project.write("ariadne.yml", json.dumps(config))
        for number in range(TASKS):
            project.task(f"task-{number}")
        each = str(trials // (2 * TASKS))
        argv = [ARIADNE, "benchmark", "--all", "--trials", each, "--agent=old", "--agent=newer"]
        began = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(argv, cwd=project.root, env=project.env, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"The benchmark of {trials} trials exited with {process.returncode}.")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(
            f"{trials:>6,} trials: {peak:.1f} MiB, {time.perf_counter() - began:.0f} s", flush=True
        )
        return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--few", type=int, default=200)
    parser.add_argument("--many", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=4)
    options = parser.parse_args()
    few, many = (peak_mib(trials, options.concurrency) for trials in (options.few, options.many))
    verdict(f"Peak memory, {options.many:,} trials to {options.few:,}", many, few, "MiB", TARGET)
    return int(many / few > TARGET)


if __name__ == "__main__":
    sys.exit(main())
