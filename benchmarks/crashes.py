"""Sends SIGKILL to Ariadne at seeded moments, and resumes.

Each time, every record must open, `resume` must complete, no task that was announced as finished
may run again, the outcome must equal an undisturbed run's, and nothing may be left behind.
The seed alone decides the kind of a kill and its moment, so --first-seed can split a long run.
"""

import argparse
import functools
import os
import shutil
import tempfile
import traceback
from collections import Counter

from _measuring import Project

from tests.support import crashes, early_stops
from tests.support.project import ENVIRONMENT
from tests.support.warm import WarmAriadne

PLAIN = ["shared", "worktree", "worktree", "worktree"]
MIXED = [*PLAIN, "sandbox", "sandbox", "shared", "worktree", "sandbox", "early-stopping"]


@functools.cache
def undisturbed_trees(kind):
    project = crashes.make_project(tempfile.mkdtemp(), kind)
    return crashes.final_trees(project, project.run())


def kill_once(folder, kind, seed):
    if kind == "early-stopping":
        return early_stops.crash_and_resume(folder, seed)
    return crashes.crash_and_resume(folder, kind, seed, undisturbed_trees(kind))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--kind", choices=["plain", "mixed", *sorted(set(MIXED))], default="plain")
    parser.add_argument("--cold", action="store_true", help="start Python anew for each command")
    options = parser.parse_args()
    kinds = {"plain": PLAIN, "mixed": MIXED}.get(options.kind, [options.kind])
    recovered, finished = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch
        os.environ.update(HOME=tempfile.mkdtemp(), TMPDIR=tempfile.mkdtemp())
        Project.warm = None if options.cold else WarmAriadne({**os.environ, **ENVIRONMENT})
        for seed in range(options.first_seed, options.first_seed + options.kills):
            kind, folder = kinds[seed % len(kinds)], tempfile.mkdtemp()
            try:
                finished[kill_once(folder, kind, seed)] += 1
                recovered[kind] += 1
            except Exception:
                kept = shutil.move(folder, os.path.dirname(scratch))
                print(f"Seed {seed} ({kind}) failed, in {kept}:", flush=True)
                traceback.print_exc()
            shutil.rmtree(folder, ignore_errors=True)
        if Project.warm:
            Project.warm.close()
    print(f"Recovered, by how many attempts had finished: {dict(sorted(finished.items()))}")
    print(f"Recovered, by kind: {dict(recovered)}")
    print(f"{recovered.total()} of {options.kills} recovered in full (target: all)")
    raise SystemExit(recovered.total() < options.kills)


if __name__ == "__main__":
    main()
