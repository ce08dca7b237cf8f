"""How a project is installed and checked, and the folder that this is read from."""

import posixpath
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import replace

from ariadne_kit.checks.manifests import leniently
from ariadne_kit.checks.recognition import files_in, recognise
from ariadne_kit.documents import decode_text
from ariadne_kit.project.config import Exec, ProcessSpec, Shell


class ProposedCheck(Struct, frozen=True):
    name: str
    command: ProcessSpec


class Toolchain(Struct, frozen=True, kw_only=True):
    name: str
    checks: tuple[ProposedCheck, ...]
    """Strongest first, for a workspace where `preparation` has run."""
    preparation: tuple[ProcessSpec, ...] = ()
    sandbox_preparation: tuple[ProcessSpec, ...] = ()
    """What must follow it where the home folder is fresh and checks reach no registry."""
    warm_up: tuple[ProcessSpec, ...] = ()
    """What fills its build cache, which begins empty in a sandbox."""
    checks_in_place: tuple[ProposedCheck, ...] | None = None
    """For the user's own checkout, if they differ."""
    needed: int = 1
    """How many of the checks, from the first, it takes to verify a change."""

    def checks_for(self, *, prepared: bool) -> tuple[ProposedCheck, ...]:
        return self.checks if prepared or self.checks_in_place is None else self.checks_in_place


class Folder:
    """The project's files as a worktree would have them: without those that Git ignores."""

    def __init__(self, root: Path, ignored: frozenset[str]) -> None:
        self.root = root
        self._ignored = ignored

    def has(self, path: str) -> bool:
        return path.partition("/")[0] not in self._ignored and (self.root / path).exists()

    def described(self, spec: ProcessSpec) -> ProcessSpec:
        """A check with the `role` and the `runner` that it is seen to have."""
        found = recognise(spec, lambda path: self.read(path).encode())
        runner = found.runners[0] if len(found.runners) == 1 else UNSET
        return replace(spec, role=found.role or UNSET, runner=runner)

    def members(self, patterns: object, manifest: str) -> list[str]:
        """The folders of a workspace's packages. `patterns` is as its manifest gives them."""
        globs = [str(each) for each in patterns] if isinstance(patterns, list) else []
        found: list[str] = []
        for pattern in globs:
            with suppress(ValueError, NotImplementedError):  # It is no relative glob.
                files = self.find(f"{pattern.removeprefix('!').rstrip('/')}/{manifest}")
                folders = [posixpath.dirname(f) for f in files if "node_modules/" not in f]
                found = [each for each in found if each not in folders]
                found += () if pattern.startswith("!") else filter(None, folders)
        return found

    def find(self, *patterns: str) -> list[str]:
        found = (path for pattern in patterns for path in sorted(self.root.glob(pattern)))
        paths = (path.relative_to(self.root).as_posix() for path in found)
        return [path for path in dict.fromkeys(paths) if self.has(path)]

    def read(self, path: str) -> str:
        """Empty for a file that is missing or cannot be read."""
        content = files_in(self.root)(path) if self.has(path) else None
        return decode_text(content or b"").replace("\r\n", "\n")

    def table(self, path: str, parse: Callable[[str], object]) -> dict[str, Any]:
        """Empty for a file that is missing or malformed."""
        return leniently(parse, self.read(path))


def command(*words: str) -> Exec:
    return Exec(words[0], words[1:])


def read_command(line: str) -> ProcessSpec:
    """A line as a person typed it. Only one that needs a shell gets one."""
    line = line.strip()
    if not re.search(r"[|&;<>()$`*?~#\[{\n]|^\w+=", line):
        try:
            return command(*shlex.split(line))
        except ValueError:
            pass
    return Shell(line)
