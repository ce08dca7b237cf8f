"""A sealed workspace against a worktree, for the same tasks on the same repository.

Each task edits one file, adds another and runs one check. The sealed side is a whole
`ariadne benchmark --trials 1` with an empty cache: it also packs the base, rebuilds the tree, lays
hidden files, checks protected files and writes its reports. The other is `ariadne run`.

That ratio would not show both growing slower, so `--release` also holds each against a release.
"""

import argparse
import random
import shutil
import tempfile

from _measuring import ARIADNE, Project, median_seconds, shell, verdict

TARGET = 1.5
RELEASE_TARGET = 1.05
AGENT = "echo changed >> src/m0/f0.py; echo new > added.txt"
# Stands in for an installer: an ignored folder of many small files.
INSTALL = "mkdir .venv && cd .venv && seq 2000 | xargs touch"
FORBIDDEN = [".env", ".env.*", "**/*.pem", "**/*.key"]


def make_project(folder, files, tasks, preparation):
    numbers = random.Random(0)
    sources = {
        f"src/m{index % 40}/f{index}.py": "".join(
            f"value_{line} = {numbers.getrandbits(64)}\n" for line in range(120)
        )
        for index in range(files)
    }
    project = Project(folder, files={**sources, ".gitignore": ".venv/\n"})
    project.git("gc", "-q")
    project.configure(
        isolation="worktree",
        worktree={"preparation": {"commands": [shell(command) for command in preparation]}},
        checks={"forbidden_files": FORBIDDEN},
        verify=["test -f added.txt"],
    )
    project.write(".ariadne/tasks/hidden/tests/test_hidden.py", "def test(): ...\n")
    for number in range(tasks):
        project.task(f"t{number}", AGENT, hiddenFiles="hidden")
    return project


def compare(what, options, *, files, tasks, preparation=()):
    programs = [ARIADNE, options.release] if options.release else [ARIADNE]
    with tempfile.TemporaryDirectory(prefix="ariadne-sealed-") as folder:
        commands = []
        for program in programs:
            root = make_project(tempfile.mkdtemp(dir=folder), files, tasks, preparation).root
            commands += [
                ([shutil.which("rm"), "-rf", ".ariadne/cache"], root),
                ([program, "benchmark", "--all", "--trials=1", "--min-pass-rate=1"], root),
                ([program, "run", "--all"], root),
            ]
        _, sealed, worktree, *released = median_seconds(commands, options.rounds)
    what = f"{tasks} tasks on {what}"
    verdict(f"{what}, sealed / worktree", sealed, worktree, "s", TARGET)
    if released:
        verdict(f"{what}, sealed, now / release", sealed, released[1], "s", RELEASE_TARGET)
        verdict(f"{what}, worktree, now / release", worktree, released[2], "s", RELEASE_TARGET)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", help="the path of its `ariadne` command")
    options = parser.parse_args()
    compare("20 files", options, files=20, tasks=30)
    compare("1,000 files", options, files=1000, tasks=12)
    compare("1,000 files and 2,000 prepared", options, files=1000, tasks=8, preparation=[INSTALL])


if __name__ == "__main__":
    main()
