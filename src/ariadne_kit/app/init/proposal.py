"""The files that `init` would write: checked first, and written without losing anything."""

import difflib
import os
from datetime import UTC, datetime
from pathlib import Path

from msgspec import UNSET, Struct, UnsetType

from ariadne_kit.documents import Record, decode_text, write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import CONFIG_NAME, Tasks, load_config, preview_project
from ariadne_kit.records.promotions import PROMOTIONS
from ariadne_kit.records.store import Store
from ariadne_kit.repo.administration import WORKTREES
from ariadne_kit.repo.checkout import checkout_at

from .detect import Detection
from .render import render_config, render_task
from .setup import Setup


class TaskFiles(Record, frozen=True):
    created: tuple[str, ...]
    skipped: tuple[str, ...]


class InitResult(Struct, frozen=True, kw_only=True, rename="camel"):
    """Paths are relative to the project root. By default, nothing was written."""

    config: str = CONFIG_NAME
    task: str | UnsetType = UNSET
    tasks: TaskFiles = TaskFiles((), ())
    runs_directory: str = ".ariadne/runs"
    batches_directory: str = ".ariadne/batches"
    worktrees_directory: str = WORKTREES
    promotions_directory: str = PROMOTIONS
    gitignore: str = ".ariadne/.gitignore"
    backup: str | UnsetType = UNSET
    configuration_validated: bool


class Proposal(Struct, frozen=True, kw_only=True):
    root: Path
    is_in_git: bool
    config: str
    new_tasks: dict[str, str]
    """Content by path."""
    kept_tasks: tuple[str, ...]

    def diff(self) -> str:
        lines: list[str] = []
        for path, new in {CONFIG_NAME: self.config, **self.new_tasks}.items():
            exists = (self.root / path).is_file()
            old = decode_text((self.root / path).read_bytes()) if exists else ""
            lines += difflib.unified_diff(
                old.splitlines(),
                new.splitlines(),
                path if exists else "/dev/null",
                path,
                lineterm="",
            )
        return "\n".join(lines)


def propose(detection: Detection, setup: Setup) -> Proposal:
    """Raises AriadneError if the new files, with the tasks already there, would not load."""
    root = detection.root
    directory = _tasks_directory(root)
    # Once committed, the files must not fail the project's own check of formatting.
    header = "# prettier-ignore\n---\n" if detection.uses_prettier else ""
    config = header + render_config(setup, directory)
    present = {task.id.lower(): task.file for task in preview_project(root, config, {}).values()}
    new_tasks, kept = {}, []
    for task in setup.tasks:
        path = present.get(task.id.lower(), f"{directory}/{task.id}.yml")
        if task.id.lower() in present or os.path.lexists(root / path):
            kept.append(path)
        else:
            new_tasks[path] = header + render_task(task, setup.attempts)
    preview_project(root, config, new_tasks)
    return Proposal(
        root=root,
        is_in_git=detection.source is not None,
        config=config,
        new_tasks=new_tasks,
        kept_tasks=tuple(kept),
    )


def write_proposal(proposal: Proposal) -> InitResult:
    """An existing configuration is backed up first, and task files are never overwritten."""
    root = proposal.root
    Store(root).prepare()
    for folder in (WORKTREES, PROMOTIONS):  # The result names them, so they must exist.
        (root / folder).mkdir(exist_ok=True)
    created = tuple(path for path in proposal.new_tasks if not os.path.lexists(root / path))
    for path in created:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        write_atomic(root / path, proposal.new_tasks[path].encode())
    config = root / CONFIG_NAME
    mode = config.stat().st_mode & 0o777 if config.exists() else None
    backup = UNSET if mode is None else _back_up(root, mode, is_in_git=proposal.is_in_git)
    write_atomic(config, proposal.config.encode(), mode=mode)
    return InitResult(
        task=next(iter(created + proposal.kept_tasks), UNSET),
        tasks=TaskFiles(created, proposal.kept_tasks),
        backup=backup,
        configuration_validated=True,
    )


def _tasks_directory(root: Path) -> str:
    try:
        return load_config(root)[1].tasks.directory
    except AriadneError:
        return Tasks().directory


def _back_up(root: Path, mode: int, *, is_in_git: bool) -> str:
    name = f"{CONFIG_NAME}.backup-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}"
    write_atomic(root / name, (root / CONFIG_NAME).read_bytes(), mode=mode)
    if is_in_git:
        exclude = checkout_at(root).common_dir / "info/exclude"  # No commit holds this ignore list.
        pattern = f"{CONFIG_NAME}.backup-*"
        listed = exclude.read_bytes() if exclude.exists() else b""
        if pattern.encode() not in listed.splitlines():
            exclude.parent.mkdir(exist_ok=True)
            write_atomic(exclude, listed + f"\n{pattern}\n".encode())
    return name
