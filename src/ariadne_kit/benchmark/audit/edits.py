"""What a task's solution and its hidden tests change, file by file."""

import difflib
from functools import cached_property
from typing import NamedTuple

import trio

from ariadne_kit.checks.grammars import ParsedFile
from ariadne_kit.checks.layout import is_test
from ariadne_kit.project.config import HIDDEN_SUFFIX, Project, Task
from ariadne_kit.repo.past import Past

from ..validation.targets import ancestors_of, hidden_paths, is_code

_MOST_PARSED_BYTES = 2**20
"""A larger file is generated or is data, and would only cost time."""


class FileEdit:
    """A file before and after. One that does not exist, or is not text, is empty."""

    def __init__(self, path: str, before: bytes, after: bytes) -> None:
        self.path = path
        self.is_too_large = max(len(before), len(after)) > _MOST_PARSED_BYTES
        is_text = not self.is_too_large and b"\0" not in before + after
        self._contents = (before, after) if is_text else (b"", b"")
        self.before, self.after = (each.decode(errors="replace") for each in self._contents)

    @cached_property
    def old(self) -> ParsedFile:
        return ParsedFile(self.path, self._contents[0], without_unit_tests=True)

    @cached_property
    def new(self) -> ParsedFile:
        return ParsedFile(self.path, self._contents[1], without_unit_tests=True)

    @cached_property
    def added(self) -> dict[int, str]:
        """The new lines, by their row from 0. One that was only indented is not new."""
        lines = self.after.split("\n")
        old, new = ([line.strip() for line in each] for each in (self.before.split("\n"), lines))
        steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
        rows = (
            row for kind, *_, start, end in steps if kind != "equal" for row in range(start, end)
        )
        return {row: lines[row] for row in rows if new[row]}

    @property
    def diff(self) -> str:
        """For reading."""
        versions = (self.before.splitlines(), self.after.splitlines())
        return "\n".join(difflib.unified_diff(*versions, self.path, self.path, lineterm=""))


class TaskChange(NamedTuple):
    code: list[FileEdit]
    notes: list[FileEdit]
    """The rest of the solution, such as documentation."""
    tests: list[FileEdit]
    required: tuple[str, ...] = ()
    """The ids of the tests that decide the task. With none, all do."""


async def read_change(project: Project, past: Past, task: Task) -> TaskChange:
    """Raises AriadneError if the base is missing or a solution does not apply, and OSError."""
    base, root = past.require(task.base or "HEAD"), project.root
    earlier = [root / each.solution for each in ancestors_of(project, task) if each.solution]
    start = await past.patched(base, earlier)
    solved = await past.patched(base, [*earlier, root / task.solution]) if task.solution else {}

    def edit(path: str, after: bytes) -> FileEdit:
        file = past.file(base, path)
        return FileEdit(path, start.get(path, file.content if file else b""), after)

    def gather() -> TaskChange:
        folder, suffix = root / (task.hidden_files or ""), HIDDEN_SUFFIX if task.test_side else ""
        files = {path: folder / f"{path}{suffix}" for path in hidden_paths(root, task)}
        hidden = {
            path: file.read_bytes()
            for path, file in sorted(files.items())
            if file.is_file() and not file.is_symlink() and not path.startswith(".ariadne-check/")
        }
        own = {path: new for path, new in solved.items() if start.get(path) != new}
        is_tests = task.test_side.holds if task.test_side else is_test
        solution = [edit(p, new) for p, new in own.items() if not is_tests(p) and p not in hidden]
        required = task.required_tests
        return TaskChange(
            code=[each for each in solution if is_code(each.path)],
            notes=[each for each in solution if not is_code(each.path)],
            tests=[edit(path, content) for path, content in hidden.items()],
            required=(*required.mended, *required.kept) if required else (),
        )

    return await trio.to_thread.run_sync(gather)
