"""Remembers validations, each with a hash of the task and the environment that it speaks of."""

import hashlib
import os
import platform
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from ariadne_kit import __version__
from ariadne_kit.documents import Record, encode_record, printable, read_if_intact, write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Config, ProcessSpec, Project, Task
from ariadne_kit.project.fingerprints import digest
from ariadne_kit.records.paths import VALIDATIONS
from ariadne_kit.repo.past import Past
from ariadne_kit.shell import parse_commands

from .targets import ancestors_of, files_under

VALIDATION_VERSION = 1

Status = Literal["valid", "invalid", "unproven"]
Standing = Literal["valid", "invalid", "unproven", "stale", "unknown"]

_RUN_BY_NODE = ("npm", "npx", "pnpm", "yarn")


class Check(Record, frozen=True, kw_only=True):
    """One trial of a validation."""

    role: str
    outcome: str
    duration_ms: int


class Audit(Record, frozen=True, kw_only=True):
    """Whether a task's prompt is fair."""

    code: str | None = None
    """If it is not, the kind of problem. Then `reason` explains it."""
    reason: str | None = None
    dictates: str | None = None
    """How it gives the edit away, if it seems to."""
    unread: tuple[str, ...] = ()
    """The source files that the audit cannot parse, for their language or their size."""


class Survivor(Record, frozen=True, kw_only=True):
    """A wrong solution that passes."""

    path: str
    line: int
    """In the file as the solution leaves it."""
    kind: str
    code: str


class Strength(Record, frozen=True, kw_only=True):
    mutants: int
    """The wrong solutions that were tried, and that build."""
    caught: int
    survivors: tuple[Survivor, ...]
    not_built: int
    not_tried: int
    seed: int
    unexplained: int = 0
    """Of the caught, those of which only an exit code is known. They may just not have built."""


class Validation(Record, frozen=True, kw_only=True):
    schema_version: int
    task_id: str
    status: Status
    code: str | None = None
    """Unless it is valid, the kind of problem. Then `message` explains it."""
    message: str | None = None
    logs: str | None = None
    weak: str | None = None
    """Why its check is easy to fool, if it is."""
    checks: tuple[Check, ...]
    fingerprint: str
    validated_at: str
    audit: Audit | None = None
    edition: str | None = None
    """The `edition_of` the task that was audited."""
    strength: Strength | None = None

    def audited(self, audit: Audit, edition: str) -> "Validation":
        """An unfair task is not valid. Any other problem that it has comes first."""
        found = replace(self, audit=audit, edition=edition)
        if audit.code and self.code in (None, "no-solution"):
            return replace(found, status="invalid", code=audit.code, message=audit.reason)
        return found

    @property
    def is_unfair(self) -> bool:
        return bool(self.audit and self.audit.code and self.audit.code == self.code)


class Receipts:
    """These methods block."""

    def __init__(self, project: Project, past: Past) -> None:
        self._project = project
        self._past = past

    def fingerprint(self, task: Task) -> str:
        """A hash of all that decides a trial's outcome, apart from the agent and its prompt."""
        root, config = self._project.root, self._project.config
        verify = config.checks_for(task.verify)
        solved = (*ancestors_of(self._project, task), task)
        parts: dict[str, object] = {
            "base": self._past.resolve(task.base or "HEAD"),
            "verify": verify,
            "mode": task.workspace_mode,
            "hidden": task.hidden_files and dict(_hashes(root / task.hidden_files)),
            "solutions": [each.solution and _hash(root / each.solution) for each in solved],
            "environment": environment_of(config, verify),
        }
        if task.test_side or task.required_tests:
            required = task.required_tests and replace(task.required_tests, file=None)
            parts["tests"] = (task.test_side, required)
        return digest(parts)[:32]

    def standing(self, task: Task) -> Standing:
        """Raises AriadneError if a later release validated it."""
        if not (last := _last_validation(self._project.root, task)):
            return "unknown"
        try:
            if last.is_unfair and last.edition != edition_of(self._project.root, task):
                return "stale"
            return last.status if last.fingerprint == self.fingerprint(task) else "stale"
        except OSError:
            return "stale"

    @staticmethod
    def found_unfair(root: Path, task: Task) -> bool:
        """Whether its last validation did, and it has not been edited since."""
        with suppress(AriadneError, OSError):  # `standing` tells of those.
            last = _last_validation(root, task)
            return bool(last and last.is_unfair and last.edition == edition_of(root, task))
        return False

    def revise(self, task: Task, audit: Audit) -> Validation | None:
        """Bring its last validation, if it has one, up to date with a new prompt."""
        if last := _last_validation(self._project.root, task):
            if last.is_unfair:
                last = replace(last, status="valid", code=None, message=None)
            self.save(last := last.audited(audit, edition_of(self._project.root, task)))
        return last

    def save(self, validation: Validation) -> None:
        path = self._project.root / VALIDATIONS / f"{validation.task_id}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, encode_record(validation), sync=False)


def _last_validation(root: Path, task: Task) -> Validation | None:
    return read_if_intact(root, f"{VALIDATIONS}/{task.id}.json", Validation, VALIDATION_VERSION)


def edition_of(root: Path, task: Task) -> str:
    """A hash of what a user would edit to make a task fair: its prompt and its tests."""
    hashes = _hashes(root / task.hidden_files) if task.hidden_files else ()
    # A clone may lose the executable bits, and a file manager may leave its notes behind.
    hidden = {path: hashed.removesuffix("x") for path, hashed in hashes if ".DS_Store" not in path}
    required = task.required_tests and replace(task.required_tests, file=None)
    return digest([task.prompt.split(), sorted(hidden.items()), required])[:16]


def environment_of(config: Config, verify: Iterable[ProcessSpec]) -> str:
    """A hash of the settings that a trial runs under, and of the programs that it would start."""
    worktree = config.execution.worktree
    lines = [spec.display for spec in (*worktree.preparation.commands, *verify)]
    names = {argv[0] for line in lines for argv in parse_commands(line) if argv}
    names.update(["node"] if names.intersection(_RUN_BY_NODE) else [])
    parts = {
        "machine": (__version__, sys.platform, platform.machine()),
        "preparation": (worktree.preparation, worktree.lfs),
        "verification": (config.verification.timeout_ms, config.benchmarking.verify_in_place),
        "checks": config.checks,
        "programs": {name: _installation(name) for name in names},
    }
    return digest(parts)[:32]


def _installation(name: str) -> list[str]:
    """Which program a name stands for and, if that is in a Python environment, what else is."""
    in_workspace = "/" in name and not os.path.isabs(name)
    if in_workspace or not (found := shutil.which(name)):
        return []
    facts = [os.path.realpath(found)]
    with suppress(OSError):
        facts.append(str(os.stat(found).st_size))
        if Path(found).name.startswith(("python", "pytest")):
            packages = Path(found).parent.parent.glob("lib/python*/site-packages/*.dist-info")
            facts += sorted(package.name for package in packages)
    return list(map(printable, facts))


def _hashes(folder: Path) -> Iterator[tuple[str, str]]:
    return ((printable(path), _hash(folder / path)) for path in files_under(folder))


def _hash(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return printable(os.readlink(path)) if path.is_symlink() else ""
    with path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    return content + "x" * os.access(path, os.X_OK)
