"""A task in the making: read out of Git, staged where no command loads it, and moved into place."""

import errno
import os
import re
import shutil
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Literal

import msgspec
import trio

from ariadne_kit.documents import parse_yaml, read_yaml
from ariadne_kit.project.config import HIDDEN_SUFFIX, ProcessSpec, Project, RequiredTests, Task
from ariadne_kit.project.config.task_file import read_task
from ariadne_kit.project.fingerprints import digest
from ariadne_kit.repo import remove_tree
from ariadne_kit.repo.overlay import PastFile
from ariadne_kit.repo.past import Past
from ariadne_kit.text import shortened, size

from ..audit.edits import FileEdit
from ..validation import TaskFault
from ..validation.targets import ORIGIN
from .changes import Candidate
from .prompts import cleaned

MINED = "mined"
"""The folder that holds them, in the tasks folder."""
CHANGE = "change"

HIDDEN, SOLUTION = "hidden", "solution.patch"
# As `.txt` it is left alone by the formatters that a project runs on all its JSON.
REQUIRED = f"{HIDDEN}/.ariadne-check/required.txt"

_VERBATIM = ("id", "name", "agent", "base")

MOST_FILES = 200
MOST_LINES = 5_000
MOST_BYTES = 16 * 2**20

_SLUG_LENGTH = 40
_HEADER = "# Made by `ariadne tasks mine`. The prompt is yours to improve.\n"
_SIDE = """\
# A trial's changes under `paths` do not reach the check, unless they are under `product`.
# The files in `changed` are in the hidden folder, with .hidden after their names.
"""
_GIT_SETTINGS = {
    ".gitattributes": (
        "# A task's files must reach a clone byte for byte.\n"
        "* -text -eol -filter -ident -working-tree-encoding -export-ignore -export-subst\n"
    ),
    ".gitignore": "# A task needs all its files, whatever the project ignores.\n!*\n.DS_Store\n",
}


class Draft(msgspec.Struct, kw_only=True):
    """A task that is not yet written. Its methods block."""

    id: str
    project: Project
    candidate: Candidate
    title: str
    """It stands in for the prompt, which is written once the task is proven."""
    patch: bytes
    change: str
    """A hash of the changed lines, which a cherry-pick shares."""
    hidden: dict[str, PastFile]
    earlier_text: str | None = None
    """The task file that this replaces. All but its checks is kept as it is written there."""
    file_name: str = "task.yml"

    @property
    def home(self) -> Path:
        return self.project.root / self.project.config.tasks.directory / MINED / self.id

    @property
    def file(self) -> str:
        return (self.home / self.file_name).relative_to(self.project.root).as_posix()

    def write_files(self, folder: Path) -> None:
        """Write the hidden files and the solution into a folder of the project."""
        (folder / HIDDEN).mkdir(parents=True)
        for path, file in self.hidden.items():
            file.write(folder / HIDDEN / f"{path}{HIDDEN_SUFFIX}")
        (folder / SOLUTION).write_bytes(self.patch)

    def stage(
        self, folder: Path, verify: Sequence[ProcessSpec], required: RequiredTests | None = None
    ) -> Task:
        """Write the task file beside those files, and load it. Raises AriadneError."""
        root, file = self.project.root, folder / self.file_name
        if required:
            PastFile(required.encode()).write(folder / REQUIRED)
        file.write_text(self._render(verify, has_required=required is not None), "utf-8")
        name = file.relative_to(root).as_posix()
        document = read_yaml(file, source=name, code_prefix="TASK")
        return read_task(document, name, root, self.project.config)

    def install(self, folder: Path) -> None:
        """Move the staged folder into place, all at once. Raises OSError if the place is taken."""
        self.home.parent.mkdir(parents=True, exist_ok=True)
        shield_from_git(self.home.parent)
        move_folder(folder, self.home)

    def _render(self, verify: Sequence[ProcessSpec], *, has_required: bool) -> str:
        candidate = self.candidate
        side = {
            "paths": candidate.side.paths,
            "product": candidate.side.product,
            "changed": sorted(self.hidden),
            "deleted": [path for path in candidate.tests if path not in self.hidden],
        }
        checks = _yaml(hiddenFiles=HIDDEN, solution=SOLUTION)
        if has_required:
            checks += _yaml(requiredTests=REQUIRED)
        checks += _yaml(verify=verify) + _SIDE
        checks += _yaml(testSide={key: paths for key, paths in side.items() if paths})
        if self.earlier_text is not None:
            return (
                with_keys(self.earlier_text, hiddenfiles=None, solution=None, verify=None) + checks
            )
        return "".join(
            [
                _HEADER,
                _yaml(id=self.id, name=self.title or self.id),
                _yaml(prompt=self.title or self.id, base=candidate.base),
                checks,
                _yaml(metadata={ORIGIN: candidate.commit, CHANGE: self.change}),
            ]
        )


async def draft_task(project: Project, past: Past, candidate: Candidate) -> Draft:
    """Nothing is run or written. Raises TaskFault and AriadneError."""
    base, commit = candidate.base, candidate.commit
    if (files := len(candidate.solution) + len(candidate.tests)) > MOST_FILES:
        raise TaskFault("too-large", f"It changes {files:,} files; the limit is {MOST_FILES}.")
    if await trio.to_thread.run_sync(_is_too_heavy, past, candidate):
        raise TaskFault("too-large", f"The files that it changes are over {size(MOST_BYTES)}.")
    tests = await trio.to_thread.run_sync(_tests, past, candidate)
    if not tests:
        raise TaskFault("no-tests", "It only deletes tests.")
    patches = {path: await past.patch(base, commit, [path]) for path in candidate.code}
    added = {path: tuple(_changed_lines(patch, "+")) for path, patch in patches.items()}
    removed = list(_changed_lines(b"".join(patches.values()), "-"))
    if (lines := len(removed) + sum(map(len, added.values()))) > MOST_LINES:
        limit = f"the limit is {MOST_LINES:,}"
        raise TaskFault("too-large", f"It changes {lines:,} lines of code; {limit}.")
    test_lines = list(_changed_lines(await past.patch(base, commit, list(tests)), "+"))
    title = await trio.to_thread.run_sync(_title, past, candidate)
    change = digest(ascii((added, removed, test_lines)))[:16]
    solution = await past.patch(base, commit, candidate.solution)
    return Draft(
        id=_task_id(candidate, title),
        project=project,
        candidate=candidate,
        title=title,
        patch=solution,
        change=change,
        hidden=tests,
    )


def _is_too_heavy(past: Past, candidate: Candidate) -> bool:
    """Whether the files, before or after, are too much to hold in memory and to commit."""
    for commit in (candidate.commit, candidate.base):
        files = (past.file(commit, path) for path in (*candidate.tests, *candidate.solution))
        if any(total > MOST_BYTES for total in accumulate(len(f.content) for f in files if f)):
            return True
    return False


def _tests(past: Past, candidate: Candidate) -> dict[str, PastFile]:
    return {path: file for path in candidate.tests if (file := past.file(candidate.commit, path))}


def _changed_lines(patch: bytes, sign: Literal["+", "-"]) -> Iterator[str]:
    """The lines that a patch adds, or those that it removes."""
    in_hunk = False
    for line in patch.decode(errors="replace").split("\n"):
        if line.startswith(("@@", "diff --git ")):
            in_hunk = line.startswith("@@")
        elif in_hunk and line.startswith(sign):
            yield line[1:]


def _title(past: Past, candidate: Candidate) -> str:
    def edit(path: str) -> FileEdit:
        files = (past.file(commit, path) for commit in (candidate.base, candidate.commit))
        return FileEdit(path, *(file.content if file else b"" for file in files))

    message = cleaned(candidate.message, list(map(edit, candidate.code)))
    return shortened(message.partition("\n")[0], 100)


def _task_id(candidate: Candidate, title: str) -> str:
    letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    slug = "-".join(re.findall(r"[a-z0-9]+", letters.lower()))
    if len(slug) > _SLUG_LENGTH:
        slug = slug[: _SLUG_LENGTH + 1].rpartition("-")[0]
    return f"{slug or 'commit'}-{candidate.commit[:7]}"


def shield_from_git(folder: Path) -> None:
    """Keep the project's ignore rules, filters and line-ending conversion off the tasks in it."""
    for name, lines in _GIT_SETTINGS.items():
        present = (folder / name).read_bytes() if (folder / name).exists() else b""
        if lines.splitlines()[1].encode() not in present.splitlines():
            own = present.rstrip() + b"\n" if present else b""
            # The user's own rules come last, so that they still win.
            (folder / name).write_bytes(lines.encode() + own)


def move_folder(folder: Path, target: Path) -> None:
    """All at once, or not at all. Raises OSError if `target` holds anything."""
    try:
        os.rename(folder, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        target.mkdir()
        try:
            shutil.copytree(folder, target, symlinks=True, dirs_exist_ok=True)
        except OSError:
            remove_tree(target)
            raise
        remove_tree(folder)


def _yaml(**keys: object) -> str:
    """These keys, laid out as Prettier and yamllint expect."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
            super().increase_indent(flow, indentless=False)

        def ignore_aliases(self, data: object) -> bool:
            return True

    def represent(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
        # YAML's versions disagree on much that is not plainly text, so all of that is quoted.
        bare = re.fullmatch(r"[-./]*[A-Za-z_](?:[^\n:]|:(?=\S))*", text) and " #" not in text
        is_word = text.lower() in ("true", "false", "yes", "no", "on", "off", "null")
        quote = "'" if '"' in text else '"'
        style = "|" if "\n" in text else None if bare and not is_word else quote
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, represent)
    data = msgspec.to_builtins(keys)
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=2**16)


def with_keys(text: str, **values: object) -> str:
    """A task file with new values for some of its keys. None removes one, and comments stay.

    The keys are given in lower case and without underscores. A file that is not laid out as one
    `key: value` below another, such as JSON, is first written anew in that way.
    """

    def written(key: str) -> str | None:
        if (name := key.replace("_", "").lower()) not in values:
            return None
        return "" if values[name] is None else _yaml(**{key: values[name]})

    document = parse_yaml(text)
    lines = [f"{line}\n" for line in re.split(r"\r\n?|\n", text)]
    starts = [document.line(key) - 1 for key in document.data]
    keys_begin_lines = all(
        lines[start].lstrip("\"'").startswith(key)
        for key, start in zip(document.data, starts, strict=True)
    )
    if not keys_begin_lines or any(line.startswith("{") for line in lines):
        # An id or a commit such as 007 is text, however much it looks like a number.
        names = {key: document.text(key) for key in _VERBATIM if document.get(key) is not None}
        return with_keys(_yaml(**document.data | names), **values)
    for key, start, end in zip(document.data, starts, [*starts[1:], len(lines)], strict=True):
        if (new := written(key)) is not None:
            lines[start:end] = [line if line.startswith("#") else "" for line in lines[start:end]]
            lines[start] = new
    return "".join(lines).rstrip("\n") + "\n"
