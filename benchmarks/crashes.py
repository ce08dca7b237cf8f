"""Sends SIGKILL to `ariadne run` at seeded moments, spread over the events of a five-task batch.

Each time, every record must open, `resume` must complete, no task that was announced as finished
may run again, the final trees must equal an undisturbed run's, and nothing may be left behind.
"""

import argparse
import tempfile
import traceback
from collections import Counter

import _measuring  # noqa: F401  Makes `tests` importable.

from tests.support.crashes import crash_and_resume, final_trees, make_project


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    kills = parser.parse_args().kills
    finished, failures, expected = Counter(), 0, {}
    with tempfile.TemporaryDirectory() as scratch:
        for isolation in ("shared", "worktree"):
            undisturbed = make_project(tempfile.mkdtemp(dir=scratch), isolation)
            expected[isolation] = final_trees(undisturbed, undisturbed.run())
        for seed in range(kills):
            isolation = "worktree" if seed % 4 else "shared"
            folder = tempfile.mkdtemp(dir=scratch)
            try:
                finished[crash_and_resume(folder, isolation, seed, expected[isolation])] += 1
            except AssertionError:
                failures += 1
                print(f"Seed {seed} ({isolation}) failed:\n{traceback.format_exc()}", flush=True)
    print(f"Kills, by how many tasks had finished: {dict(sorted(finished.items()))}")
    print(f"{kills - failures} of {kills} recovered in full (target: all)")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
