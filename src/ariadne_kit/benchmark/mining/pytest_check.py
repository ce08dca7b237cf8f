"""Runs pytest, and passes only if every test listed in required.txt, beside this file, passed.

    python -I pytest_check.py [--path=FOLDER]... [--list=FILE] PYTEST_ARGUMENT...

Each FOLDER goes first on Python's path, so that the tests import this tree and no installed copy.
With --list, the tests that passed are written to FILE, and it is enough that there is one.

pytest's exit code would not do: it is 0 when the tests were skipped or the process ended early,
and not 0 when a test that has nothing to do with the task is broken. Ariadne copies this file into
each task that it mines. It is both the program and the plugin that the program gives to pytest.

No file of the agent's may take the place of either. So -I keeps this folder off the program's path,
and the plugin is a copy outside the project, under a name that cannot be foreseen.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

REQUIRED = Path(__file__).with_name("required.txt")
_REPORTS = Path(__file__).with_name("reports.jsonl")
_MOST_SHOWN = 20


def required() -> list[str]:
    return REQUIRED.read_text("utf-8").splitlines() if REQUIRED.exists() else []


def name_of(test: Any) -> str:
    """A test's id, on one line."""
    return str(test.nodeid.encode("unicode_escape").decode())


def pytest_collection_modifyitems(items: list[Any]) -> None:
    wanted = set(required())
    items[:] = [item for item in items if not wanted or name_of(item) in wanted]


def pytest_runtest_logreport(report: Any) -> None:
    is_subtest = hasattr(report, "context")
    if report.failed or (report.passed and report.when == "call" and not is_subtest):
        with _REPORTS.open("a", encoding="utf-8") as file:
            file.write(json.dumps([name_of(report), report.passed]) + "\n")


def passing_tests(folders: list[str], arguments: list[str]) -> list[str]:
    plugin = f"ariadne_check_{os.urandom(8).hex()}"
    options = ["-p", plugin, "--continue-on-collection-errors", "--maxfail=0"]
    with tempfile.TemporaryDirectory() as outside:
        shutil.copy(__file__, Path(outside, f"{plugin}.py"))
        Path(outside, REQUIRED.name).write_text("\n".join(required()), "utf-8")
        written = Path(outside, _REPORTS.name)
        written.touch()
        path = [*map(os.path.abspath, folders), outside, os.environ.get("PYTHONPATH", "")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path))}
        command = [sys.executable, "-m", "pytest", *arguments, *options]
        subprocess.run(command, env=environment, check=False)
        reports = [json.loads(line) for line in written.read_text("utf-8").splitlines()]
    failed = {name for name, passed in reports if not passed}
    return sorted({name for name, _ in reports} - failed)


def main(arguments: list[str]) -> int:
    own: dict[str, list[str]] = {"--path": [], "--list": []}
    while arguments and arguments[0].partition("=")[0] in own:
        option, _, value = arguments.pop(0).partition("=")
        own[option].append(value)
    passed = passing_tests(own["--path"], arguments)
    for target in own["--list"]:
        Path(target).write_text("".join(f"{name}\n" for name in passed), "utf-8")
    missing = sorted(set(required()) - set(passed))
    for name in missing[:_MOST_SHOWN]:
        print(f"Did not pass: {name}")
    if missing:
        print(f"{len(missing)} of the {len(required())} required tests did not pass.")
    return 0 if passed and not missing else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
