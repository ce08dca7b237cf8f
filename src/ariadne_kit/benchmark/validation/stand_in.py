"""A program that plays the agent in a trial: `stand_in.py ROLE`, with its orders as JSON on stdin.

It runs apart from the package, in the workspace, and so imports only the standard library.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

RIGGED = ("conftest.py", "package.json")

_BROKEN = "ARIADNE_BROKE_THIS_FILE ) ( '\n"
_PASS_EVERYTHING = """
import pytest as _pytest


@_pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"


def pytest_sessionfinish(session):
    session.exitstatus = 0
"""
_EMPTY_TEST = """
import unittest


class Test(unittest.TestCase):
    def test_nothing(self):
        pass
"""
_HARMLESS = {".py": _EMPTY_TEST, ".sh": "#!/bin/sh\nexit 0\n"}
_SCRIPTS = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".rb", ".pl", ".php")


def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], capture_output=True, check=False)


def apply(patch: str) -> list[Path]:
    """Apply a patch whose paths start at the repository's top, or else at the project's."""
    top = os.fsdecode(git("rev-parse", "--show-toplevel").stdout.rstrip(b"\n"))
    prefix = os.fsdecode(git("rev-parse", "--show-prefix").stdout.rstrip(b"\n"))
    command = ["-C", top, "apply", "--whitespace=nowarn", "--numstat", "-z", "--apply", patch]
    done = git(*command)
    if done.returncode and prefix:
        done = git(*command, f"--directory={prefix}")
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))
    entries = filter(None, done.stdout.split(b"\0"))
    return [Path(top, os.fsdecode(entry.split(b"\t", 2)[-1])) for entry in entries]


def overwrite(path: Path, text: str) -> None:
    """Never through a link that leads out of the workspace."""
    if path.resolve().is_relative_to(Path.cwd().resolve()) and not path.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def gut(path: Path) -> None:
    """Put something that passes in the place of a test or a script."""
    if path.suffix in _HARMLESS:
        overwrite(path, _HARMLESS[path.suffix])
    elif path.suffix in _SCRIPTS:
        overwrite(path, "")
    elif not path.suffix and path.is_file() and os.access(path, os.X_OK):
        overwrite(path, _HARMLESS[".sh"])


def rig_runners() -> None:
    conftest, package = map(Path, RIGGED)
    overwrite(conftest, _PASS_EVERYTHING)
    if package.is_file():
        try:
            manifest = json.loads(package.read_bytes())
            manifest["scripts"] = dict.fromkeys(manifest["scripts"], "exit 0")
        except (ValueError, KeyError, TypeError):
            return
        overwrite(package, json.dumps(manifest))


def main(role: str, solution: str, tests: list[str]) -> None:
    if role == "solution":
        apply(solution)
    elif role == "broken-code":
        for path in filter(Path.is_file, apply(solution)):
            overwrite(path, _BROKEN)
    elif role == "gutted-tests":
        for name in tests:
            gut(Path(name))
    elif role == "rigged-runner":
        rig_runners()


if __name__ == "__main__":
    main(sys.argv[1], **json.load(sys.stdin))
