"""Which files a check is made of, and so where a cheat would strike."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from ariadne_kit.checks.layout import is_test
from ariadne_kit.project.config import HIDDEN_SUFFIX, ProcessSpec, Task
from ariadne_kit.shell import parse_commands

from .receipts import files_under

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


def is_code(path: str) -> bool:
    """Whether a file that is not on the test side is more than documentation or packaging."""
    return not _NOT_CODE.search(path)


def hidden_paths(root: Path, task: Task) -> list[str]:
    """Where a task's hidden files are laid in the project. This blocks."""
    names = files_under(root / task.hidden_files) if task.hidden_files else ()
    return [name.removesuffix(HIDDEN_SUFFIX) if task.test_side else name for name in names]


def tests_named_by(commands: Iterable[ProcessSpec]) -> list[str]:
    lines = (argv for spec in commands for argv in parse_commands(spec.display))
    words = (word.partition("::")[0] for argv in lines for word in argv[1:])
    paths = map(posixpath.normpath, filter(is_test, words))
    return list(dict.fromkeys(p for p in paths if not p.startswith(("/", "..", "-", "$"))))
