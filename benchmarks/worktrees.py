"""Worktree tasks on a 1,000-file repository, against a shell loop that does the same Git work.

Each task edits one file, adds another and runs one check. The loop checks out a worktree, runs
the same commands, commits the change under a ref, writes its patch and removes the worktree.
Ariadne is timed as a whole command, start-up included, with the policies that `init` writes.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 1.25
FILES = 1000
AGENT = "echo changed >> src/m0/f0.py; echo new > added.txt"
CHECK = "test -f added.txt"

CONFIG = f"""\
version: 5
agent:
  command: {{kind: shell, command: "{AGENT}"}}
verification:
  commands: [{{kind: shell, command: "{CHECK}"}}]
execution: {{isolation: worktree}}
checks:
  forbidden_files: [.env, ".env.*", "**/*.pem", "**/*.key"]
  max_changed_files: 25
  max_diff_lines: 1500
"""

LOOP = f"""
mkdir -p .loop
for n in $(seq "$1"); do
  git worktree add -q --detach .loop/$n HEAD
  cd .loop/$n
  sh -c '{AGENT}'
  git add -A
  result=$(git commit-tree -p HEAD -m result $(git write-tree))
  git update-ref refs/loop/$n $result
  git diff --binary HEAD $result > ../$n.patch
  sh -c '{CHECK}'
  cd ../..
  git worktree remove --force .loop/$n
done
"""

ENVIRONMENT = {
    **os.environ,
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "Benchmark" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "benchmark@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def timed(root: Path, *argv: str | Path) -> float:
    began = time.perf_counter()
    done = subprocess.run(argv, cwd=root, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{argv[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


def make_project(root: Path, tasks: int) -> None:
    numbers = random.Random(0)
    for index in range(FILES):
        path = root / f"src/m{index % 40}/f{index}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "".join(f"value_{line} = {numbers.getrandbits(64)}\n" for line in range(120))
        )
    (root / ".gitignore").write_text("/.loop/\n")
    timed(root, "sh", "-ec", "git init -q; git add -A; git commit -qm start; git gc -q")
    (root / "ariadne.yml").write_text(CONFIG)
    (root / ".ariadne/tasks").mkdir(parents=True)
    for number in range(tasks):
        (root / f".ariadne/tasks/t{number}.yml").write_text("prompt: Make the change.\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    commands = {
        "shell loop": ("sh", "-ec", LOOP, "loop", str(options.tasks)),
        "ariadne run": (Path(sys.executable).with_name("ariadne"), "run", "--all"),
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory(prefix="ariadne-worktrees-") as folder:
        make_project(Path(folder), options.tasks)
        for round_number in range(options.rounds):
            # Taking turns to go first evens out a machine whose load drifts.
            for name in sorted(commands, reverse=round_number % 2 == 0):
                times[name].append(timed(Path(folder), *commands[name]))

    print(f"{options.tasks} tasks, one at a time, on {FILES:,} files; best of {options.rounds}")
    best = {name: min(seconds) for name, seconds in times.items()}
    for name, seconds in times.items():
        each = ", ".join(f"{value / options.tasks * 1000:.0f}" for value in seconds)
        print(f"  {name:<12} {best[name] / options.tasks * 1000:6.0f} ms a task ({each})")
    ratio = best["ariadne run"] / best["shell loop"]
    print(f"ratio {ratio:.2f}, target at most {TARGET}: {'met' if ratio <= TARGET else 'MISSED'}")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
