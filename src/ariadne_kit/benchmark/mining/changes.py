"""Sorts the files of a commit into tests, code and the rest."""

import re
from itertools import islice
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.project.config import Project, Task, TestSide
from ariadne_kit.records.paths import HOME
from ariadne_kit.repo.past import Past, PastCommit

from ..validation.imports import ImportReader
from ..validation.targets import ORIGIN, is_code, is_mined
from .sides import find_test_side, is_runner_setting, may_serve_tests

Skip = Literal["merge", "no-parent", "no-tests", "no-code", "mined-before", "dropped-before"]

_LONGEST_BRANCH = 10


class Candidate(Struct, frozen=True, kw_only=True):
    """A commit that changes both code and tests."""

    commit: str
    base: str
    message: str
    side: TestSide
    tests: tuple[str, ...]
    """What it adds, changes or deletes on the test side."""
    code: tuple[str, ...]
    solution: tuple[str, ...]
    """The code, and what came with it, such as documentation."""


def classify(
    commit: PastCommit, project: Project, past: Past, imports: ImportReader
) -> Candidate | Skip:
    """The commit as a candidate, or why it is none. This blocks.

    A merge is a candidate only for a short branch whose code and tests came in separate commits.
    """
    if not commit.parents:
        return "no-parent"
    whole = divide(commit, project, past, imports)
    if len(commit.parents) == 1:
        return whole
    if len(commit.parents) > 2 or not isinstance(whole, Candidate):
        return "merge"
    branch = list(islice(past.commits("..".join(commit.parents)), _LONGEST_BRANCH + 1))
    steps = [step for step in reversed(branch) if len(step.parents) == 1]
    mined_alone = any(isinstance(divide(step, project, past, imports), Candidate) for step in steps)
    if len(branch) > _LONGEST_BRANCH or mined_alone:
        return "merge"
    title = re.sub(r"\AMerge .*", "", commit.message)
    messages = dict.fromkeys(text.strip() for text in (title, *(step.message for step in steps)))
    return replace(whole, message="\n\n".join(filter(None, messages)))


def changed_paths(commit: PastCommit, project: Project) -> list[str]:
    """What a commit changes, apart from Ariadne's own files."""
    own = (f"{HOME}/", f"{project.config.tasks.directory}/", f"{project.config_path}/")
    return [path for path in commit.paths if not f"{path}/".startswith(own) and _is_safe(path)]


def divide(
    commit: PastCommit, project: Project, past: Past, imports: ImportReader
) -> Candidate | Skip:
    """Sort the change from a commit's first parent into tests and solution. This blocks."""
    paths = changed_paths(commit, project)
    # Most commits can be told by their names, without reading any file.
    if not any(map(may_serve_tests, paths)):
        return "no-tests"
    if not any(map(is_code, paths)):
        return "no-code"
    side = find_test_side(past, commit.id, imports.graph(commit.id), paths)
    tests = tuple(filter(side.holds, paths))
    solution = tuple(path for path in paths if path not in tests)
    code = tuple(filter(is_code, solution))
    if all(map(is_runner_setting, tests)):
        return "no-tests"
    if not code:
        return "no-code"
    return Candidate(
        commit=commit.id,
        base=commit.parents[0],
        message=commit.message,
        side=side,
        tests=tests,
        code=code,
        solution=solution,
    )


def origin_of(past: Past, task: Task) -> PastCommit | None:
    """The commit that a task was mined from, if it was and that is here. This blocks."""
    commit = past.resolve(str((task.metadata or {})[ORIGIN])) if is_mined(task) else None
    found = next(past.commits(commit)) if commit else None
    return found if found and found.parents else None


def _is_safe(path: str) -> bool:
    """Whether Git would check the path out. It can store names that it would not."""
    return not {"", ".", "..", ".git"}.intersection(path.lower().split("/"))
