"""Says what a check runs, by reading its command and the scripts that the command names."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ariadne_kit.project.config import CheckRole, ProcessSpec, RunnerName, Shell
from ariadne_kit.shell.syntax import SimpleCommand, Words, read_script
from ariadne_kit.shell.wrappers import program_name, unwrap

from .runners import role_named, role_of, runner_of

ReadFile = Callable[[str], bytes | None]
"""Gives a file's content by its path from the project root, or None if there is no such file."""

_MOST_DEPTH = 12
_MOST_COMMANDS = 2_000
_MANAGERS = ("npm", "pnpm", "yarn")
_IDLE = re.compile(r"cd|echo|printf|set|export|unset|true|:|exit|mkdir|rm|rimraf|cp|\.|source")
# These can fail a check, but start no other program.
_UTILITY = re.compile(r"test|\[|false|[ef]?grep|cat|cmp|diff|ls|wc|head|tail|touch|sleep")
_LAUNCHER = re.compile(
    r"(cross-env|c8|nyc|dotenv|(pdm|hatch|pixi|rye) run|coverage run|python[\d.]*(?= .*-m ))( |$)"
)
_OWN_LINTER = re.compile(r"((node|python3?|(ba)?sh) )?(\S*/)?lint\.(sh|py|[cm]?js)")
_ACROSS_PACKAGES = re.compile(r"-r|-ws?|-F|--(recursive|workspaces?|filter)(=.*)?|workspaces?")
_SHELL_TOKEN = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|&&|\|\||<<|.""", re.DOTALL)
_COMPOUND = re.compile(r"\s*(if|for|while|until|case|set|trap)\b")


class Stride(NamedTuple):
    """One program that a check starts. With no role, nothing is known of what it does."""

    role: CheckRole | None
    runner: RunnerName | None = None
    is_utility: bool = False


class Recognition(NamedTuple):
    strides: tuple[Stride, ...]
    sets_python_path: bool = False
    """Whether a script behind the command sets PYTHONPATH."""
    is_idle: bool = False
    """Whether it is seen to start nothing, like an `npm test` whose script is `exit 0`."""

    @property
    def runners(self) -> tuple[RunnerName, ...]:
        return tuple(dict.fromkeys(each.runner for each in self.strides if each.runner))

    @property
    def role(self) -> CheckRole | None:
        """`tests` if any part runs tests. Otherwise None if any part is unknown."""
        roles = [each.role for each in self.strides]
        if "tests" in roles:
            return "tests"
        return roles[-1] if roles and None not in roles else None

    @property
    def may_hide_runner(self) -> bool:
        unknown = (each for each in self.strides if not each.runner and not each.is_utility)
        return any(each.role in (None, "tests") for each in unknown)


def files_in(root: Path, most_bytes: int = 2**20) -> ReadFile:
    def read(path: str) -> bytes | None:
        with suppress(OSError, ValueError):
            if (root / path).is_file():  # Opening a pipe would never return.
                with (root / path).open("rb") as file:
                    return file.read(most_bytes)
        return None

    return read


def text_in(content: bytes | None) -> str:
    """The text of a tool's settings or script, read as UTF-8 because the tool reads it so.

    Not `decode_text`: that takes a Makefile whose second byte is zero for UTF-16, so an agent
    could hide from us a rule that `make` still runs.
    """
    return (content or b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def recognise(spec: ProcessSpec, read: ReadFile) -> Recognition:
    """What the command says of itself with `role`, `runner` or `report` comes first."""
    if spec.role and spec.role != "tests":
        return Recognition((Stride(spec.role),))
    reader = _ScriptReader(read)
    strides = list(reader.command(spec.argv, ".", 0))
    is_idle = not strides
    declared = Stride("tests", "junit" if spec.report else spec.runner or None)
    if declared not in strides and (
        declared.runner or (spec.role and all(each.role != "tests" for each in strides))
    ):
        strides.append(declared)
    return Recognition(tuple(strides), reader.sets_python_path, is_idle)


def tests_only(spec: ProcessSpec, read: ReadFile) -> ProcessSpec:
    """The command without its lint and type checks, and going on after a runner that fails.

    In `eslint . && vitest`, a stray space would otherwise keep every test from running. A command
    that needs no change, or whose shell syntax is more than a chain, comes back as it is.
    """
    if recognise(spec, read).role != "tests":
        return spec
    line = _ScriptReader(read).tests_only(spec.display, ".", 0)
    if not line or line == spec.display:
        return spec
    return as_shell(spec, line)


def as_shell(spec: ProcessSpec, line: str) -> Shell:
    """Another line for the same check."""
    return Shell(line, spec.runner, spec.report, spec.role, spec.only)


class _PackageScript(NamedTuple):
    name: str
    folder: str
    lines: list[str]
    """The script with those that run before and after it. Empty if they are not known."""


class _ScriptReader:
    def __init__(self, read: ReadFile) -> None:
        self._read = read
        self._commands_left = _MOST_COMMANDS
        self.sets_python_path = False

    def script(self, text: str, folder: str, depth: int) -> Iterator[Stride]:
        for part in read_script(text):
            if isinstance(part, str):
                yield from self.command(("sh", "-c", part), folder, depth + 1)
            elif isinstance(part, SimpleCommand):
                folder = _folder_after(part.words, folder)
                yield from self.command(part.words, folder, depth + 1)

    def command(self, words: Words, folder: str, depth: int) -> Iterator[Stride]:
        self._commands_left -= 1
        if not words or _IDLE.fullmatch(words[0]):
            return
        program = re.sub(r"\.[cm]?js$|@.*", "", program_name(words[0]))
        line = " ".join((program, *words[1:]))
        if depth > _MOST_DEPTH or self._commands_left < 0:
            yield Stride(None)
        elif _UTILITY.fullmatch(words[0]):
            yield Stride(None, is_utility=True)
        elif runner := runner_of(line):
            yield Stride("tests", runner)
        elif role := role_of(line):
            yield Stride(role)
        elif inner := list(unwrap(SimpleCommand(words))):
            for each in inner:
                if isinstance(each, str):
                    yield from self.script(each, folder, depth)
                else:
                    yield from self.command(each.words, folder, depth + 1)
        elif _LAUNCHER.match(line) or (program == "node" and "node_modules/" in line):
            yield self._launched(words[1:], folder, depth)
        elif script := self._package_script(words, folder):
            yield from self._named(script.name, script.lines, script.folder, depth)
        elif program in (*_MANAGERS, "turbo", "lerna", "nx", "just"):
            yield self._launched(words[1:], folder, depth, by_name=True)
        elif program == "make":
            for target in [word for word in words[1:] if re.fullmatch(r"\w[\w-]*", word)] or [""]:
                yield from self._named(target, self._recipe(target, folder), folder, depth)
        else:
            name = "lint" if _OWN_LINTER.fullmatch(" ".join(words)) else ""
            yield from self._named(name, self._shell_file(words, folder), folder, depth)

    def _launched(self, words: Words, folder: str, depth: int, *, by_name: bool = False) -> Stride:
        """The first thing that is known among a launcher's arguments."""
        for start, word in enumerate(words):
            line = " ".join((re.sub(r"\.[cm]?js$", "", program_name(word)), *words[start + 1 :]))
            if runner := runner_of(line):
                return Stride("tests", runner)
            if role := role_of(line) or (role_named(word) if by_name else None):
                return Stride(role)
            if word in _MANAGERS:
                found = Recognition(tuple(self.command(words[start:], folder, depth + 1)))
                return Stride(found.role)
        return Stride(None)

    def _named(self, name: str, lines: list[str], folder: str, depth: int) -> Iterator[Stride]:
        """What a script runs. Where that is unknown, its name may tell: `lint`, `build`."""
        self.sets_python_path |= any("PYTHONPATH" in line for line in lines)
        strides = [each for line in lines for each in self.script(line, folder, depth)]
        for stride in strides if lines else [Stride(None)]:
            yield stride if stride.role else Stride(role_named(name))

    def _package_script(self, words: Words, folder: str) -> _PackageScript | None:
        """The script of one package that `npm test`, `pnpm lint` or `yarn run check` runs."""
        if program_name(words[0]) not in _MANAGERS:
            return None
        rest = list(words[1:])
        if any(map(_ACROSS_PACKAGES.fullmatch, rest[: rest.index("--") if "--" in rest else None])):
            return None
        while rest and (rest[0].startswith("-") or rest[0] in ("run", "run-script")):
            if rest.pop(0) in ("--prefix", "-C", "--dir", "--cwd") and rest:
                folder = posixpath.normpath(posixpath.join(folder, rest.pop(0)))
        try:
            scripts = json.loads(self._file(folder, "package.json"))["scripts"]
            name = "test" if rest[0] == "t" else rest[0]
            given = [word for word in rest[1:] if word not in ("--", "--silent", "--if-present")]
            own = " ".join([scripts[name], *map(shlex.quote, given)])
            lines = (scripts.get(f"pre{name}"), own, scripts.get(f"post{name}"))
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return _PackageScript(name, folder, [line for line in lines if isinstance(line, str)])

    def _recipe(self, target: str, folder: str) -> list[str]:
        """A Makefile's commands for a target, after a `make` for each target that it needs."""
        makefile = self._file(folder, "Makefile").replace("\\\n", " ")
        self.sets_python_path |= "PYTHONPATH" in makefile
        rule = rf"^{re.escape(target)} *:(?!=)([^#\n]*).*\n((?:\t.*\n?|\n)*)"
        if not target or not (found := re.search(rule, makefile, re.MULTILINE)):
            return []
        needed = [f"make {name}" for name in found[1].split() if re.fullmatch(r"[\w-]+", name)]
        return [*needed, *(line.lstrip("\t@-") for line in found[2].splitlines() if line.strip())]

    def _shell_file(self, words: Words, folder: str) -> list[str]:
        by_shell = program_name(words[0]) in ("sh", "bash") and len(words) > 1
        text = self._file(folder, words[by_shell]) if by_shell or "/" in words[0] else ""
        return [text] if text and (by_shell or re.match(r"#!.*sh\b", text)) else []

    def _file(self, folder: str, name: str) -> str:
        path = posixpath.normpath(posixpath.join(folder, name))
        is_inside = not path.startswith(("/", ".."))
        return text_in(self._read(path) if is_inside else None)

    def tests_only(self, line: str, folder: str, depth: int) -> str:
        """Empty if the line does nothing but lint and check types."""
        kept: list[tuple[str, bool]] = []
        parts = _chain(line) if depth < _MOST_DEPTH else []
        for part in parts:
            roles = {each.role for each in self.script(part, folder, 0)}
            commands = [each for each in read_script(part) if isinstance(each, SimpleCommand)]
            if roles and roles <= {"lint", "types"}:
                continue
            if len(commands) == 1:
                folder = _folder_after(commands[0].words, folder)
                if "tests" in roles and shlex.join(commands[0].words) == part:
                    part = self._opened(commands[0].words, folder, depth) or part
            kept.append((part, "tests" in roles))
        unchanged = [part for part, _ in kept] == parts
        if unchanged and not any(runs_tests for _, runs_tests in kept[:-1]):
            return line
        return _joined(kept)

    def _opened(self, words: Words, folder: str, depth: int) -> str | None:
        """A package script or a Make target with its tests alone, if it has more than those."""
        if program_name(words[0]) == "make" and len(words) == 2:
            needed = (line for line in self._recipe(words[1], folder) if line.startswith("make "))
            idle = (line[5:] for line in needed if not self.tests_only(line, folder, depth + 1))
            return shlex.join((words[0], *(f"--assume-old={name}" for name in idle), words[1]))
        if not (script := self._package_script(words, folder)):
            return None
        whole = " && ".join(script.lines)
        if (line := self.tests_only(whole, script.folder, depth + 1)) == whole:
            return None
        way = posixpath.relpath(f"/{script.folder}", f"/{folder}")
        enter = "" if way == "." else f"cd {shlex.quote(way)} && "
        if words[0] == "yarn" and self._file(".", ".yarnrc.yml"):  # It may have no node_modules.
            return f"({enter}yarn exec {shlex.quote(line)})"
        levels = 0 if script.folder == "." else script.folder.count("/") + 1
        programs = "".join(f"$PWD/{'../' * up}node_modules/.bin:" for up in range(levels + 1))
        return f'({enter}export PATH="{programs}$PATH" && {line})'


def _folder_after(words: Words, folder: str) -> str:
    is_move = len(words) == 2 and words[0] == "cd"
    return posixpath.normpath(posixpath.join(folder, words[1])) if is_move else folder


def _chain(line: str) -> list[str]:
    """The commands of `a && b && c`. Empty if the line has any other structure."""
    parts = [""]
    for token in _SHELL_TOKEN.findall(line.strip()):
        if token in ("||", "<<", ";", "\n", "(", "`", "#"):
            return []
        if token == "&&":
            parts.append("")
        else:
            parts[-1] += token
    return [] if any(map(_COMPOUND.match, parts)) else [part.strip() for part in parts]


def _joined(parts: Sequence[tuple[str, bool]]) -> str:
    """A chain that stops where a build fails, and goes on where tests do."""
    line = ""
    for part, runs_tests in reversed(parts):
        line = part if not line else f"{{ {part}; {line}; }}" if runs_tests else f"{part} && {line}"
    return line
