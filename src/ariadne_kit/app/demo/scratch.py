"""Makes the demo's repository from `project.toml`: a billing library with four real bugs."""

import json
import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.store import Store
from ariadne_kit.repo import OWN_FORMATS
from ariadne_kit.runtime import Command, run_program

_HERE = Path(__file__).parent
# The user's own settings may demand a signature, an identity or hooks.
_GIT_ENVIRONMENT = {
    **OWN_FORMATS,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Ariadne demo",
    "GIT_AUTHOR_EMAIL": "ariadne@local.invalid",
    "GIT_COMMITTER_NAME": "Ariadne demo",
    "GIT_COMMITTER_EMAIL": "ariadne@local.invalid",
}
# For each function: what it is to give, and the check of that in the comparison.
_COMPARED = {
    "average": ("the mean of some prices, or 0 for none", "average([]) == 0 < average([1, 2])"),
    "discount": ("the cents left to pay, never below 0", "discount(5, 9) == 0 < discount(9, 5)"),
    "initials": ("the first letter of each word", "initials('A  Ltd') == ['A', 'L']"),
    "pages": ("how many pages the lines fill", "pages(20, 10) == pages(11, 10) == 2"),
    "quarter": ("the quarter that a month is in", "quarter(3) == 1 < quarter(4)"),
    "reference": ("INV- and a number of four digits", "reference(7) == 'INV-0007'"),
    "total": ("the sum of some prices", "total([1, 2]) == 3"),
}


async def create_demo_repository(directory: Path | None = None) -> Path:
    """Fill `directory`, which must be new or empty, or else a new temporary folder."""
    if shutil.which("git") is None:
        raise AriadneError(
            "GIT_REPOSITORY_REQUIRED",
            "The demo needs the git program.",
            correction="Install Git.",
            exit_code=ExitCode.REPOSITORY,
        )
    root = _empty_folder(directory)
    _write_files(root)
    Store(root).prepare()
    await _git(root, "init", "--quiet", "--initial-branch=main")
    await _git(root, "add", "--all", "--force")
    await _git(root, "commit", "--quiet", "--message", "Add a billing library with four bugs")
    return root


def _empty_folder(directory: Path | None) -> Path:
    if directory is None:
        return Path(tempfile.mkdtemp(prefix="ariadne-demo-")).resolve()
    if os.path.lexists(directory) and (not directory.is_dir() or any(directory.iterdir())):
        raise AriadneError(
            "DEMO_FOLDER_NOT_EMPTY",
            f"{directory} is not an empty folder.",
            correction="Name a new folder, or name none to get a temporary one.",
        )
    directory.mkdir(parents=True, exist_ok=True)
    return directory.resolve()


def _write_files(root: Path) -> None:
    files = tomllib.loads((_HERE / "project.toml").read_text("utf-8"))
    for script in ("scripted_agent.py", "scripted_rivals.py"):
        files[script] = (_HERE / script).read_text("utf-8")
    for name, (purpose, check) in _COMPARED.items():
        files[f"comparison/test_{name}.py"] = (
            f"import unittest\n\nfrom billing.{name} import {name}\n\n\n"
            f"class Test(unittest.TestCase):\n    def test_{name}(self):\n        assert {check}\n"
        )
        arguments = f"[-m, unittest, comparison.test_{name}]"
        files[f".ariadne/comparison/{name}.yml"] = (
            f"prompt: Write billing/{name}.py, whose function {name} gives {purpose}.\n"
            f"verify:\n  - {{kind: exec, file: @PYTHON@, args: {arguments}}}\n"
        )
    python = json.dumps(sys.executable, ensure_ascii=False)
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text.replace("@PYTHON@", python), "utf-8")


async def _git(root: Path, *arguments: str) -> None:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    result = await run_program(Command(("git", *arguments), root, inherited | _GIT_ENVIRONMENT))
    if result.returncode != 0:
        raise AriadneError(
            "GIT_FAILED",
            f"git {arguments[0]} failed: {result.stderr.decode(errors='replace').strip()}",
            exit_code=ExitCode.REPOSITORY,
        )
