"""Brings the tasks that an earlier release mined up to today's checks."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import trio

from ariadne_kit.checks.layout import is_test
from ariadne_kit.documents import Record, decode_text, printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import HIDDEN_SUFFIX, Project, Task
from ariadne_kit.records.paths import HOME
from ariadne_kit.repo import remove_tree
from ariadne_kit.repo.overlay import read_file
from ariadne_kit.repo.past import Past

from ..validation import Bench, TaskFault, edition_of
from ..validation.imports import ImportReader
from ..validation.targets import files_under, is_mined
from .authors import audit_task
from .changes import Candidate, changed_paths, divide, origin_of
from .commands import SuiteCommands
from .drafts import HIDDEN, REQUIRED, SOLUTION, Draft, draft_task, move_folder, shield_from_git
from .proof import prove
from .sides import is_runner_setting

REPLACED = f"{HOME}/cache/replaced-tasks"
"""Where the folder of an upgraded task is kept as it was."""

_OLD_CHECK = ".ariadne-check/"


class Upgrade(Record, frozen=True, kw_only=True):
    task_id: str
    status: Literal["upgraded", "unchanged"]
    code: str | None = None
    """If it is unchanged, the kind of problem. Then `message` explains it."""
    message: str | None = None
    logs: str | None = None
    weak: str | None = None


def missing_files(project: Project, past: Past, task: Task) -> list[str]:
    """The hidden files that a task should have, and lacks. This blocks."""
    expected = []
    if task.test_side:
        expected = [f"{path}{HIDDEN_SUFFIX}" for path in task.test_side.changed]
    elif is_mined(task) and (commit := origin_of(past, task)):
        # An outdated task has no list of them, but its commit tells which it was mined with.
        tests = (p for p in changed_paths(commit, project) if is_test(p) or is_runner_setting(p))
        expected = [path for path in tests if past.file(commit.id, path)]
    paths = (f"{task.hidden_files}/{name}" for name in expected)
    return [printable(path) for path in paths if not os.path.lexists(project.root / path)]


async def upgrade_task(
    bench: Bench, task: Task, on_probe: Callable[[str], None], *, verify: str | None, narrow: bool
) -> Upgrade:
    """A task that cannot be upgraded stays as it is. The last two are as for mining."""
    try:
        if task.verify and not verify and _has_own_commands(bench.project, task):
            commands = SuiteCommands(task.verify, is_prepared=True, narrow=narrow)
        else:
            commands = await SuiteCommands.choose(bench.project, verify, narrow=narrow)
        outcome = await _upgrade(bench, task, on_probe, commands)
    except (TaskFault, AriadneError, OSError) as error:
        fault = TaskFault.of(error)
        code, message, logs = fault.code, fault.message, fault.logs
        outcome = Upgrade(
            task_id=task.id, status="unchanged", code=code, message=message, logs=logs
        )
    await trio.to_thread.run_sync(remove_tree, bench.staging / task.id)
    return outcome


async def _upgrade(
    bench: Bench, task: Task, on_probe: Callable[[str], None], commands: SuiteCommands
) -> Upgrade:
    project, past, folder = bench.project, bench.past, bench.staging / task.id
    home = (project.root / task.file).parent
    parts = (project.root / (task.hidden_files or ""), project.root / (task.solution or ""))
    if parts != (home / HIDDEN, home / SOLUTION):
        remedy = "Delete it, and run `ariadne tasks mine --again`."
        raise TaskFault("rearranged", f"Its files are not where mining left them. {remedy}")
    if not (commit := await trio.to_thread.run_sync(origin_of, past, task)):
        raise TaskFault("no-commit", "The commit that it was mined from is not here. Fetch it.")
    candidate = await trio.to_thread.run_sync(divide, commit, project, past, ImportReader(past))
    if not isinstance(candidate, Candidate):
        raise TaskFault(candidate, "Its commit does not change both code and tests.")
    draft = await draft_task(project, past, candidate)
    await trio.to_thread.run_sync(_carry_over, task, draft, folder)
    proof = await prove(bench, commands, draft, folder, on_probe, _excuses(home))
    audit = await audit_task(project, past, proof.task)
    edition = edition_of(project.root, proof.task)
    _swap(project, task, home, folder)
    bench.receipts.save(proof.validation.audited(audit, edition))
    bench.forget(task.id)
    return Upgrade(task_id=task.id, status="upgraded", weak=proof.validation.weak)


def _carry_over(task: Task, draft: Draft, folder: Path) -> None:
    """Put into the draft, and its folder, all that the user may have edited or added."""
    file, candidate = draft.project.root / task.file, draft.candidate
    draft.id, draft.file_name = task.id, file.name
    draft.earlier_text = decode_text(file.read_bytes())
    hidden, moved_to_code = file.parent / HIDDEN, False
    for path in files_under(hidden):
        moved_to_code |= path in candidate.solution
        is_kept = not path.startswith(_OLD_CHECK) and path not in candidate.solution
        if is_kept and (found := read_file(hidden / path)):
            draft.hidden[path] = found
    if not moved_to_code:
        draft.patch = (file.parent / SOLUTION).read_bytes()

    def made_again(parent: str, _: list[str]) -> list[str]:
        return [HIDDEN, SOLUTION, file.name] if Path(parent) == file.parent else []

    shutil.copytree(file.parent, folder, symlinks=True, ignore=made_again)


def _has_own_commands(project: Project, task: Task) -> bool:
    """Whether they came from `--verify` or an edit, and not from the configuration."""
    configured = tuple(spec.display for spec in project.config.verification.commands)
    lines = [spec.display for spec in task.verify or ()]
    return not any(_OLD_CHECK in line or line.startswith(configured) for line in lines)


def _swap(project: Project, task: Task, home: Path, folder: Path) -> None:
    kept = project.root / REPLACED / task.id
    remove_tree(kept)
    kept.parent.mkdir(parents=True, exist_ok=True)
    shield_from_git(home.parent)
    move_folder(home, kept)
    try:
        move_folder(folder, home)
    except OSError:
        move_folder(kept, home)
        raise


def _excuses(home: Path) -> Callable[[str], bool]:
    """The earlier list had every passing test of the files that ran, until the user cut one."""
    if not (home / REQUIRED).is_file():
        return lambda _: False
    lines = decode_text((home / REQUIRED).read_bytes()).splitlines()
    listed = {line.encode().decode("unicode_escape", "replace") for line in lines}
    files = {name.partition("::")[0] for name in listed}
    functions = {name.partition("[")[0] for name in listed}

    def is_excused(name: str) -> bool:
        is_listed = name.partition("[")[0] in functions if "{*}" in name else name in listed
        return name.partition("::")[0] in files and not is_listed

    return is_excused
