"""Turns one task file into a `Task`."""

import posixpath
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ariadne_kit.documents import Document, Verbatim, printable

from . import versions
from .check_keys import WrittenTests, read_required_tests, refuse_bad_checks
from .names import ID_PATTERN, ID_RULE, is_plain_relative, links_outside, relative_to_root, suggest
from .schema import (
    Config,
    ProcessSpec,
    Retry,
    Section,
    Task,
    TaskBenchmark,
    TestSide,
    Text,
    TimeoutMs,
    WorkspaceMode,
)

_RUBRIC_ANCHORS = range(0, 101, 10)


class _TaskFile(Section, frozen=True, kw_only=True, rename="camel"):
    id: Verbatim | None = None
    name: Verbatim | None = None
    prompt: Text
    metadata: dict[str, Any] | None = None
    depends_on: tuple[Verbatim, ...] = ()
    workspace_mode: WorkspaceMode = "mutable"
    retry: Retry = Retry()
    verify: tuple[ProcessSpec, ...] | None = None
    agent: Verbatim | None = None
    timeout_ms: TimeoutMs | None = None
    benchmark: TaskBenchmark | None = None
    base: Verbatim | None = None
    hidden_files: Verbatim | None = None
    solution: Text | None = None
    required_tests: Text | WrittenTests | None = None
    test_side: TestSide | None = None


class _Version3TaskFile(_TaskFile, frozen=True, kw_only=True):
    parallel_safe: bool = False


def read_task(document: Document, file: str, root: Path, config: Config) -> Task:
    """`file` is the document's path from the root. Dependencies are still spelled as written."""
    task = _convert(document, config.source_version)
    task_id = _task_id(document, file, task.id)
    if task.agent is not None and task.agent not in config.agents:
        raise document.error(
            ("agent",),
            "The configuration has no agent of this name.",
            correction=suggest(task.agent, config.agents),
        )
    if task.base is not None and task.base.startswith("-"):
        raise document.error(
            ("base",), "This is not a commit.", correction="Write a commit's hash or a tag."
        )
    if task.benchmark is not None:
        _check_benchmark(document, task.benchmark)
    if task.test_side is not None:
        _check_test_side(document, task.test_side)
    read_only = isinstance(task, _Version3TaskFile) and task.parallel_safe
    refuse_bad_checks(document, ("verify",), task.verify or ())
    hidden_files = task.hidden_files and hidden_folder(document, file, root)
    solution = task.solution and _solution(document, file, root)
    is_file = isinstance(task.required_tests, str)
    listing = _neighbour(document, "required_tests", file, root) if is_file else task.required_tests
    checks = config.checks_for(task.verify)
    required = read_required_tests(document, root, listing, checks, hidden_files)
    fields = {name: getattr(task, name) for name in _TaskFile.__struct_fields__}
    return replace(
        Task(**fields, file=printable(file)),
        id=task_id,
        name=task.name.strip() if task.name else task_id,
        prompt=task.prompt.strip(),
        workspace_mode="read-only" if read_only else task.workspace_mode,
        hidden_files=hidden_files,
        solution=solution,
        required_tests=required,
    )


def hidden_folder(document: Document, file: str, root: Path) -> str | None:
    """The folder that the task's `hiddenFiles` names, from the root."""
    folder = _neighbour(document, "hidden_files", file, root)
    if folder is None:
        return None
    if not (root / folder).is_dir():
        problem = f"There is no folder at {folder}."
    elif (root / file).parent.resolve().is_relative_to((root / folder).resolve()):
        problem = "The hidden files' folder holds the task file itself."
    else:
        return folder
    raise document.error(
        ("hidden_files",), problem, correction="Name a folder of its own, relative to this file."
    )


def _solution(document: Document, file: str, root: Path) -> str | None:
    patch = _neighbour(document, "solution", file, root)
    if patch is not None and not (root / patch).is_file():
        raise document.error(
            ("solution",),
            f"There is no file at {patch}.",
            correction="Name a patch file, relative to this file.",
        )
    return patch


def _neighbour(document: Document, key: str, file: str, root: Path) -> str | None:
    written = document.text(key)
    if written is None or document.get(key) is None:
        return None
    path = relative_to_root(root, posixpath.join(posixpath.dirname(file), written))
    if path is None or links_outside(root, path):
        raise document.error(
            (key,),
            "The path leads outside the project.",
            code="PATH_OUTSIDE_ROOT",
            correction="Keep these files beside the task file.",
        )
    return path


def _convert(document: Document, version: versions.SourceVersion) -> _TaskFile:
    if not isinstance(document.data, dict):
        raise document.error(
            (),
            f"The task file is {'empty' if document.data is None else 'not a mapping'}.",
            expected="at least `prompt: …`",
            correction="Write one task in each file, or move the file out of the tasks folder.",
        )
    versions.refuse_newer_keys(document, versions.TASK_KEYS, version)
    if version == 3:
        return document.convert(_Version3TaskFile)
    if document.has("parallel_safe"):
        raise document.error(
            ("parallel_safe",),
            "`parallelSafe` exists only in configuration version 3.",
            correction="Write `workspaceMode: read-only` in place of `parallelSafe: true`.",
        )
    return document.convert(_TaskFile)


def _task_id(document: Document, file: str, declared: str | None) -> str:
    task_id = declared or posixpath.basename(file).rpartition(".")[0]
    if ID_PATTERN.fullmatch(task_id):
        return task_id
    raise document.error(
        ("id",),
        "This cannot be a task's id." if declared else f"The name {task_id!r} cannot be an id.",
        code="ID_INVALID",
        expected=ID_RULE,
        correction="Change the id." if declared else "Add an `id:` line, or rename the file.",
    )


def _check_test_side(document: Document, side: TestSide) -> None:
    if side.changed and not document.get("hidden_files"):
        raise document.error(
            ("test_side", "changed"),
            "These are hidden files, but the task has no `hiddenFiles`.",
            correction="Name the folder that holds them.",
        )
    for key, paths in (("changed", side.changed), ("deleted", side.deleted)):
        for index, path in enumerate(paths):
            if not is_plain_relative(path) or ".git" in path.split("/"):
                raise document.error(
                    ("test_side", key, index),
                    "The path is not that of a file in the project.",
                    correction="Write it from the project root.",
                )


def _check_benchmark(document: Document, benchmark: TaskBenchmark) -> None:
    expected = "exactly the keys 0, 10, 20, … 100"
    if extra := [anchor for anchor in benchmark.rubric if anchor not in _RUBRIC_ANCHORS]:
        raise document.error(
            ("benchmark", "rubric", str(extra[0])),
            f"{extra[0]} is not one of the rubric's scores.",
            expected=expected,
            correction="Remove it.",
        )
    if missing := [str(anchor) for anchor in _RUBRIC_ANCHORS if anchor not in benchmark.rubric]:
        raise document.error(
            ("benchmark", "rubric"),
            f"The rubric lacks {', '.join(missing)}.",
            expected=expected,
            correction="Describe the work that earns each score.",
        )
    for index, path in enumerate(benchmark.context_files):
        if not is_plain_relative(path):
            raise document.error(
                ("benchmark", "context_files", index),
                "The path is absolute or leads outside the project.",
                correction="Write it from the project root.",
            )
