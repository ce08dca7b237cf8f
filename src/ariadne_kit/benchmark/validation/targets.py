"""What a task is made of: its origin, its dependencies, its hidden files and its code."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from ariadne_kit.project.config import HIDDEN_SUFFIX, Project, Task
from ariadne_kit.repo import walk

_NOT_CODE = re.compile(
    r"(^|/)\.[^/]*(/|$)"
    r"|^(docs?|examples?|bench(es|marks?)?|changelog\.d|changes|news(fragments)?)/"
    r"|\.(md|mdx|rst|txt|adoc|png|jpe?g|gif|svg|lock|cfg|ini)$"
    r"|(^|/)(licen[cs]e|copying|authors|contributors|notice|readme|change(s|log)|history|news|todo"
    r"|pyproject\.toml|setup\.py|noxfile\.py|manifest\.in|package(-lock)?\.json|pnpm-lock\.yaml"
    r"|cargo\.toml|go\.(mod|sum))$",
    re.IGNORECASE,
)
ORIGIN = "minedFrom"
"""The key of a mined task's `metadata` that holds its commit."""


def is_mined(task: Task) -> bool:
    return ORIGIN in (task.metadata or ())


def is_outdated(task: Task) -> bool:
    """Whether an earlier release mined it."""
    return is_mined(task) and task.test_side is None


def is_code(path: str) -> bool:
    """Whether a file that is not on the test side is more than documentation or packaging."""
    return not _NOT_CODE.search(path)


def hidden_paths(root: Path, task: Task) -> list[str]:
    """Where a task's hidden files are laid in the project. This blocks."""
    names = files_under(root / task.hidden_files) if task.hidden_files else ()
    return [name.removesuffix(HIDDEN_SUFFIX) if task.test_side else name for name in names]


def files_under(folder: Path) -> Iterator[str]:
    """Files and links, by their paths from `folder`. Python's caches come and go, so not those."""
    return walk(folder, "", lambda inner: posixpath.basename(inner) != "__pycache__")


def ancestors_of(project: Project, task: Task) -> list[Task]:
    """The tasks whose solutions its trials start from, each after those that it depends on."""
    needed = set(task.depends_on)
    for each in reversed(project.tasks.values()):
        if each.id in needed:
            needed.update(each.depends_on)
    return [each for each in project.tasks.values() if each.id in needed]
