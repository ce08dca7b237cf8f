"""Picks, from a project's checks, the commands that a mined task runs."""

import os
import posixpath
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.attempt.installation import scripts_run_by
from ariadne_kit.checks.layout import is_source, is_test, is_test_module
from ariadne_kit.checks.manifests import script_lines
from ariadne_kit.checks.recognition import as_shell, files_in, recognise, tests_only, text_in
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Exec, ProcessSpec, Project, Shell
from ariadne_kit.repo.past import Past
from ariadne_kit.runtime import Command, SpawnError, run_program

from .changes import Candidate

TESTS_PLACEHOLDER = "{tests}"

_SOURCE_FOLDERS = ("src", "lib", "python")
_PROBE_SECONDS = 60
_OWN_ENVIRONMENT = re.compile(
    r"(^|[\s=])(\./)?[\w.-]+/bin/|\b((uv|poetry|pdm|pipenv|hatch|pixi|rye) run|tox|nox)\b"
)


class SuiteCommands(Struct, frozen=True):
    """How a project's tests are run. Its methods that take a `past` block."""

    specs: tuple[ProcessSpec, ...]
    is_prepared: bool
    narrow: bool
    """Whether a task runs only the test files that its commit changed."""

    @classmethod
    async def choose(cls, project: Project, verify: str | None, *, narrow: bool) -> Self:
        """`verify` is a shell line that the user chose. Raises AriadneError."""
        is_prepared = bool(project.config.execution.worktree.preparation.commands)
        if verify:
            return cls((Shell(verify),), is_prepared, narrow)
        specs = project.config.verification.commands
        if any(recognise(spec, files_in(project.root)).role in (None, "tests") for spec in specs):
            if not is_prepared:
                specs = tuple(_in_checkout_environment(spec, project.root) for spec in specs)
            return cls(specs, is_prepared, narrow)
        if python := await _active_python(project.root):
            return cls((Exec(python, ("-m", "pytest")),), is_prepared, narrow)
        raise AriadneError(
            "TEST_COMMAND_MISSING",
            "Nothing says how to run this project's tests, and the active Python has no pytest.",
            source=project.config_path,
            field="verification.commands",
            correction="Set it, activate an environment that has pytest, or pass --verify COMMAND.",
        )

    def at(self, past: Past, candidate: Candidate) -> tuple[ProcessSpec, ...]:
        """The commands for one commit. Lint and type checks are no part of them."""

        def read(path: str) -> bytes | None:
            return file.content if (file := past.file(candidate.base, path)) else None

        files, chosen = changed_test_files(past, candidate), []
        for configured in self.specs:
            spec = configured
            if isinstance(spec, Shell):
                line = spec.command.replace(TESTS_PLACEHOLDER, shlex.join(files))
                spec = replace(spec, command=line)
            found = recognise(spec, read)
            if found.role in ("lint", "types"):
                continue
            spec = tests_only(spec, read)
            has_own = self.is_prepared and _OWN_ENVIRONMENT.search(spec.display)
            if {"pytest", "unittest"}.intersection(found.runners) and not has_own:
                spec = _importing_from(_import_roots(past, candidate), spec)
            chosen.append(spec)
        return narrowed(chosen, files) if self.narrow else tuple(chosen)


def changed_test_files(past: Past, candidate: Candidate) -> list[str]:
    """The files of tests that a commit adds or changes. Failing those, its tests' sources."""
    sources = [p for p in candidate.tests if is_source(p) and past.holds(candidate.commit, p)]
    return list(filter(is_test_module, sources)) or list(filter(is_test, sources))


def narrowed(specs: Sequence[ProcessSpec], files: Sequence[str]) -> tuple[ProcessSpec, ...]:
    """The commands for these test files alone. With no files, they stay as they are."""
    return tuple(replace(spec, only=tuple(files)) if files else spec for spec in specs)


def runner_scripts(past: Past, candidate: Candidate, specs: Sequence[ProcessSpec]) -> list[str]:
    """The scripts that only run the tests, which a trial could otherwise empty. This blocks."""
    manifest = past.file(candidate.commit, "package.json")
    lines = script_lines(text_in(manifest.content), r"(pre)?test\b.*") if manifest else []
    return [
        script
        for script in scripts_run_by([*(spec.display for spec in specs), *lines])
        if re.search(r"test|spec|check|verify|\bci\b", script, re.IGNORECASE)
        and script not in candidate.solution
        and past.holds(candidate.commit, script)
    ]


def _in_checkout_environment(spec: ProcessSpec, root: Path) -> ProcessSpec:
    """With no preparation, no workspace has a `.venv`, so a command must use the checkout's."""
    found = re.match(r"(?:\w+=\S* )*([\w./-]*/bin/(?:python[\d.]*|pytest))(?: |$)", spec.display)
    if not found or os.path.isabs(found[1]) or not (root / found[1]).exists():
        return spec
    line = spec.display.replace(found[1], shlex.quote(str(root / found[1])), 1)
    return as_shell(spec, line)


def _importing_from(folders: Sequence[str], spec: ProcessSpec) -> ProcessSpec:
    """Put the workspace first on Python's path, or an installed copy of the project is tested."""
    path = ":".join("$PWD" if each == "." else f"$PWD/{each}" for each in folders)
    return as_shell(
        spec, f'export PYTHONPATH="{path}${{PYTHONPATH:+:$PYTHONPATH}}" && {spec.display}'
    )


async def _active_python(root: Path) -> str | None:
    """The first Python that has pytest. A bare name is preferred, since it works elsewhere too."""
    activated = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    own = str(root / ".venv/bin/python")
    names = ["python3", "python", own] if activated else [own, "python3", "python"]
    for name in filter(shutil.which, [*names, sys.executable]):
        with suppress(SpawnError, trio.TooSlowError):
            command = Command((name, "-c", "import pytest"), cwd=root, timeout=_PROBE_SECONDS)
            if (await run_program(command)).returncode == 0:
                return name
    return None


def _import_roots(past: Past, candidate: Candidate) -> list[str]:
    """The folders that the project's packages are imported from."""

    def is_package(folder: str) -> bool:
        return past.holds(candidate.commit, f"{folder}/__init__.py")

    roots = ["src"] if past.holds(candidate.commit, "src") and not is_package("src") else []
    for path in (path for path in candidate.code if path.endswith((".py", ".pyi"))):
        parts = path.split("/")[:-1]
        folders = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
        named = [f for f in folders if posixpath.basename(f) in _SOURCE_FOLDERS]
        above_package = [posixpath.dirname(folder) for folder in folders if is_package(folder)]
        roots += [*(folder for folder in named if not is_package(folder)), *above_package][:1]
    # Any other character would mean something to the shell.
    return list(dict.fromkeys([*(each for each in roots if re.fullmatch(r"[\w./ -]+", each)), "."]))
