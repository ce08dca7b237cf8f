"""Sends SIGKILL to `ariadne apply` at seeded moments, and checks what the next command finds.

Each time the branch must be untouched or complete, `ariadne status` must say which, the checkout
must be clean and unlocked afterwards, and applying again must give an undisturbed apply's tree.
Most of an apply is Python starting, so moments are counted from when it takes its lock.
"""

import argparse
import collections
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ARIADNE = str(Path(sys.executable).with_name("ariadne"))
LOCK = ".ariadne/locks/management.json"
SETUP = """
git init -q -b main
git config user.name Benchmark; git config user.email benchmark@example.com
mkdir edit delete move
for n in $(seq 60); do seq $n 400 > edit/$n; echo $n > delete/$n; seq -f "$n %g" 50 > move/$n; done
git add -A; git commit -qm start; git gc -q
"""
CONFIG = """\
version: 5
agent:
  command: {kind: exec, file: sh, args: [-e]}
execution: {isolation: worktree}
"""
TASKS = {
    "first": {"prompt": "for f in edit/*; do echo more >> $f; done; rm -r delete; echo f > delete"},
    "second": {
        "dependsOn": ["first"],
        "prompt": r"mv move moved; chmod +x edit/1; ln -s edit link; printf '\0\1' > image.bin",
    },
}


class Broken(Exception):
    pass


def output(root: Path, *argv: str) -> str:
    done = subprocess.run(argv, cwd=root, capture_output=True, text=True)
    if done.returncode != 0:
        raise Broken(f"{' '.join(argv)} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout.strip()


def make_project(root: Path) -> None:
    (root / ".ariadne/tasks").mkdir(parents=True)
    (root / "ariadne.yml").write_text(CONFIG)
    for name, task in TASKS.items():
        (root / f".ariadne/tasks/{name}.yml").write_text(json.dumps(task))
    output(root, "sh", "-ec", SETUP)
    output(root, ARIADNE, "run", "--all")


def fresh_copy(original: Path, root: Path) -> Path:
    shutil.rmtree(root, ignore_errors=True)
    return shutil.copytree(original, root)


def apply(root: Path, kill_after: float | None) -> float:
    """Returns how long the lock was held."""
    argv = [ARIADNE, "apply", "latest", "--quiet"]
    process = subprocess.Popen(argv, cwd=root, stdout=subprocess.DEVNULL)
    while not (root / LOCK).exists() and process.poll() is None:
        time.sleep(0.001)
    began = time.perf_counter()
    while (root / LOCK).exists() and process.poll() is None:
        if kill_after is not None and time.perf_counter() - began >= kill_after:
            process.kill()
        time.sleep(0.001)
    held = time.perf_counter() - began
    process.wait()
    return held


def check(root: Path, start: str, tree: str) -> str:
    """Says how far the killed apply had come. Raises Broken."""
    disturbed = output(root, "git", "--no-optional-locks", "status", "--porcelain")
    said = json.loads(output(root, ARIADNE, "status", "latest", "--json"))["promotion"]
    untouched = output(root, "git", "rev-parse", "HEAD") == start
    if said != ("unapplied" if untouched else "applied"):
        raise Broken(f"status says {said} of a branch that is {'un' * untouched}touched")
    if dirt := output(root, "git", "status", "--porcelain"):
        raise Broken(f"the checkout is dirty: {dirt[:200]}")
    if locks := [*root.glob(LOCK), *root.glob(".git/**/*.lock")]:
        raise Broken(f"{locks[0].relative_to(root)} is left")
    if untouched:
        output(root, ARIADNE, "apply", "latest")
    if output(root, "git", "rev-parse", "HEAD~", "HEAD^{tree}").split() != [start, tree]:
        raise Broken("the branch differs from an undisturbed apply's")
    return "untouched, files put back" if disturbed and untouched else said


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    moments = random.Random(options.seed)
    outcomes: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory(prefix="ariadne-apply-") as folder:
        original, root = Path(folder, "original"), Path(folder, "copy")
        make_project(original)
        start = output(original, "git", "rev-parse", "HEAD")
        span = min(apply(fresh_copy(original, root), None) for _ in range(3))
        tree = output(root, "git", "rev-parse", "HEAD^{tree}")
        for number in range(options.kills):
            moment = moments.uniform(0, span * 1.1)
            apply(fresh_copy(original, root), moment)
            try:
                outcomes[check(root, start, tree)] += 1
            except Broken as problem:
                outcomes["BROKEN"] += 1
                print(f"kill {number}, {moment * 1000:.0f} ms after the lock: {problem}")
    print(f"{options.kills} kills over the {span * 1000:.0f} ms for which apply holds its lock")
    for outcome, count in outcomes.most_common():
        print(f"  {count:4} {outcome}")
    print(f"broken {outcomes['BROKEN']}, target 0: {'MISSED' if outcomes['BROKEN'] else 'met'}")
    return int(outcomes["BROKEN"] > 0)


if __name__ == "__main__":
    sys.exit(main())
