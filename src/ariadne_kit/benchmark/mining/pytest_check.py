"""Runs pytest, and passes only if every test listed in required.txt, beside this file, passed.

    python pytest_check.py [--path=FOLDER]... [--list=FILE] PYTEST_ARGUMENT...

Each FOLDER goes first on Python's path, so that the tests import this tree and no installed copy.
With --list, the tests that passed are written to FILE, and it is enough that there is one.

pytest's exit code would not do: it is 0 when the tests were skipped or the process ended early,
and not 0 when a test that has nothing to do with the task is broken. Ariadne copies this file into
each task that it mines. It is both the program and the plugin that the program gives to pytest.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

REQUIRED = Path(__file__).with_name("required.txt")
_REPORTS = "ARIADNE_PYTEST_REPORTS"
_MOST_SHOWN = 20
# Taken out of the environment, since the tests may themselves run pytest.
_reports = os.environ.pop(_REPORTS, None)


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
    if _reports and (report.failed or (report.passed and report.when == "call" and not is_subtest)):
        with open(_reports, "a", encoding="utf-8") as file:
            file.write(json.dumps([name_of(report), report.passed]) + "\n")


def passing_tests(folders: list[str], arguments: list[str]) -> list[str]:
    here = Path(__file__).resolve()
    path = [*map(os.path.abspath, folders), str(here.parent), os.environ.get("PYTHONPATH", "")]
    options = ["-p", here.stem, "--continue-on-collection-errors", "--maxfail=0"]
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as file:
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, path)), _REPORTS: file.name}
        command = [sys.executable, "-m", "pytest", *arguments, *options]
        subprocess.run(command, env={**os.environ, **variables}, check=False)
        reports = [json.loads(line) for line in file]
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
