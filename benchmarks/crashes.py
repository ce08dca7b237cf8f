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
from contextlib import ExitStack, nullcontext

from _measuring import Project

from tests.support import crashes, crashes_together, early_stops
from tests.support.cluster import DaskCluster
from tests.support.crash_parts import KEY, CountingModel
from tests.support.project import ENVIRONMENT
from tests.support.warm import WarmAriadne

KINDS = {
    "shared": "a run of five tasks in the checkout",
    "worktree": "the same in worktrees",
    "sandbox": "the same in a sandbox",
    "gateway": "the same behind a gateway, whose count must match the model's own",
    "cache": "the same with a cached preparation; half of the kills come while it is stored",
    "early-stopping": "a benchmark, which must stop after the same round",
    "together": "a benchmark with a sandbox, a gateway, a cached preparation and early stopping",
    "caller": "the same on a Dask cluster",
    "worker": "the same, but a worker is killed and replaced",
    "local-cluster": "the same with --cluster local",
}
PLAIN = ["shared", "worktree", "worktree", "worktree"]
MIXED = [*PLAIN, "sandbox", "gateway", "cache"] * 2 + ["sandbox", "gateway", "cache", "shared"]
MIXED += ["early-stopping", "together"]


@functools.cache
def undisturbed_trees(kind):
    with CountingModel() if kind == "gateway" else nullcontext() as model:
        project = crashes.make_project(tempfile.mkdtemp(), kind, model)
        return crashes.final_trees(project, project.run())


@functools.cache
def dask_cluster(stack):
    cluster = stack.enter_context(DaskCluster(tempfile.mkdtemp(), env=KEY))
    cluster.add_workers("one", "two", slots=1)
    return cluster


def kill_once(folder, kind, seed, stack):
    if kind == "early-stopping":
        return early_stops.crash_and_resume(folder, seed)
    if kind in crashes.EVENTS:
        with CountingModel() if kind == "gateway" else nullcontext() as model:
            return crashes.crash_and_resume(folder, kind, seed, undisturbed_trees(kind), model)
    cluster = "local" if kind == "local-cluster" else kind != "together" and dask_cluster(stack)
    with CountingModel() as model:
        return crashes_together.crash_and_resume(
            folder, seed, model, cluster, kills_a_worker=kind == "worker"
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{kind:16}{meaning}" for kind, meaning in KINDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--kind",
        choices=["plain", "mixed", *KINDS],
        default="plain",
        help="plain is shared and worktree; mixed is every kind that needs no cluster",
    )
    parser.add_argument("--cold", action="store_true", help="start Python anew for each command")
    options = parser.parse_args()
    kinds = {"plain": PLAIN, "mixed": MIXED}.get(options.kind, [options.kind])
    recovered, finished = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        tempfile.tempdir = scratch
        os.environ.update(HOME=tempfile.mkdtemp(), TMPDIR=(temporary := tempfile.mkdtemp()))
        if not options.cold:
            Project.warm = WarmAriadne({**os.environ, **ENVIRONMENT})
            stack.callback(Project.warm.close)
        for seed in range(options.first_seed, options.first_seed + options.kills):
            kind, folder = kinds[seed % len(kinds)], tempfile.mkdtemp()
            before = set(os.listdir(temporary))
            try:
                attempts = kill_once(folder, kind, seed, stack)
                assert not (left := set(os.listdir(temporary)) - before), f"left in TMPDIR: {left}"
                finished[attempts] += 1
                recovered[kind] += 1
            except Exception:
                kept = shutil.move(folder, os.path.dirname(scratch))
                print(f"Seed {seed} ({kind}) failed, in {kept}:", flush=True)
                traceback.print_exc()
            shutil.rmtree(folder, ignore_errors=True)
    print(f"Recovered, by how many attempts had finished: {dict(sorted(finished.items()))}")
    print(f"Recovered, by kind: {dict(recovered)}")
    print(f"{recovered.total()} of {options.kills} recovered in full (target: all)")
    raise SystemExit(recovered.total() < options.kills)


if __name__ == "__main__":
    main()
