"""What a preparation depends on, learnt by watching it run. Everything here blocks.

Access times show which files it read and which folders it listed.
"""

import functools
import hashlib
import math
import os
import posixpath
import re
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ariadne_kit.documents import printable
from ariadne_kit.shell import parse_commands

from .deltas import GITLINK
from .files import folders_above, wait_for_tick
from .ignored import is_known_cache
from .inputs import PLAIN_NAME, Cause, Inputs, Listing
from .survey import BESIDE, Survey, is_gits, mark_again, mark_of, statuses, touched
from .workspace import Recipe

# An installer copies these into a package's description, and follows no name in them.
_PROSE = re.compile(r"\.(md|rst)$|(^|/)(LICEN[CS]E|COPYING)[^/]*$")
_WORD = re.compile(r"[\w.-]+")
# Which words a preparation knows is learnt from its scripts, which are small.
_SCRIPT_BYTES = 64 * 1024
_MOST_SCRIPTS = 200
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|\.|source")
# Package managers start these without any command naming them.
_TOOLCHAINS = ("python", "python3", "node", "cc", "rustc", "go", "java")
# These differ from one terminal or attempt to the next, and no installer goes by them.
_PASSING_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|DISPLAY|WINDOWID|GPG_TTY|STY|INVOCATION_ID|JOURNAL_STREAM"
    r"|GIT_CEILING_DIRECTORIES|(ARIADNE|TERM|SSH|TMUX|DBUS|XDG_SESSION).*|.*_(SESSION_ID|PID)"
)
_GIT_HISTORY = (".git/objects", ".git/refs", ".git/packed-refs", ".git/HEAD")
_UNMARKED = (0, 0, 0)
PLACE = "the workspace's path"
_COMMIT = "the commit"
_HISTORY = "the Git history or its tags"


class Circumstances(NamedTuple):
    """All that a preparation could depend on beside the files: a hash for each thing's name."""

    certain: dict[str, str]
    possible: dict[str, str]
    """These count only for a preparation that was seen to use them."""

    @classmethod
    def of(
        cls, recipe: Recipe, environment: Mapping[str, str], place: Path, commit: str, history: str
    ) -> "Circumstances":
        certain: dict[str, object] = {"the commands": (recipe.commands, recipe.inputs)}
        possible: dict[str, object] = {PLACE: place, _COMMIT: commit, _HISTORY: history}
        for name, value in environment.items():
            # Such as `TMPDIR`, some hold the workspace's path, which is a fact of its own.
            facts = possible if _PASSING_VARIABLES.fullmatch(name) else certain
            facts[f"the variable {printable(name)}"] = value.replace(f"{place.parent}/", "")
        for name in dict.fromkeys([*_programs(recipe), *_TOOLCHAINS]):
            file = name if os.path.isabs(name) else shutil.which(name, path=environment.get("PATH"))
            with suppress(OSError):
                found = os.stat(file or "")
                certain[printable(name if os.path.isabs(name) else f"the program {name}")] = (
                    file,
                    found.st_size,
                    found.st_mtime_ns,
                )
        return cls(*({k: _hashed(v) for k, v in each.items()} for each in (certain, possible)))

    @property
    def digest(self) -> str:
        return _hashed(sorted(self.certain.items()))

    def changed_since(self, inputs: Inputs) -> Cause | None:
        facts = self.possible | self.certain
        for name in dict.fromkeys([*inputs.facts, *self.certain]):
            if inputs.facts.get(name) != facts.get(name):
                return Cause(f"{name} changed")
        return None


def _hashed(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


_commands_in = functools.lru_cache(maxsize=64)(parse_commands)


def _programs(recipe: Recipe) -> Iterator[str]:
    """Those outside the workspace that the commands start, and the files that they plainly read."""
    for words in (each for line in recipe.commands for each in _commands_in(line) if each):
        program, *arguments = (os.path.expandvars(os.path.expanduser(word)) for word in words)
        if "/" not in program or os.path.isabs(program):
            yield program
        if _INTERPRETER.fullmatch(posixpath.basename(program)):
            yield from filter(os.path.isabs, arguments[:1])
        elif program in ("cp", "cat"):
            sources = arguments[:-1] if program == "cp" else arguments
            yield from (each for each in sources if os.path.isabs(each) and os.path.isfile(each))


def _names_in_commands(recipe: Recipe) -> Iterator[str]:
    """What could be a file's name or a variable's. A plain word within a sentence could not."""
    for line in recipe.commands:
        yield from (word for word in _WORD.findall(line) if not PLAIN_NAME.fullmatch(word))
        for word in (each for words in _commands_in(line) for each in words):
            if len(word.split()) == 1:
                yield posixpath.basename(word)


class ObservedPreparation(NamedTuple):
    inputs: Inputs
    outputs: list[str]
    """The paths that it made, changed or removed, sorted."""
    marks: Survey
    """The workspace as it left it."""


class PreparationWatch:
    """Made just before the commands start."""

    def __init__(
        self, top: Path, index: Path, scratch: Path, known: Survey, *, beside: bool
    ) -> None:
        """`index` is that of the commands' own Git. `scratch` is on the same disk as `top`.

        `known` has files that were only just written. Any read of one since then counts.
        """
        self._top = top
        self._index = index
        self._beside = beside
        self._sees_reads = _keeps_access_times(scratch)
        # Git reads every file that is as new as its index, so `git describe --dirty` would make
        # inputs of them all.
        self._index_time = index.stat().st_mtime_ns
        self._later = self._index_time + 2 * 10**9
        os.utime(index, ns=(self._later, self._later))
        self._before: Survey = {}
        self._accessed: dict[str, int] = {}
        """A later access time than this shows a read."""
        self._read: set[str] | None = None
        folders = [""]
        for path, found in statuses(top, beside=beside, is_skipped=known.__contains__):
            self._before[path] = mark_of(found) if found else known[path]
            if not found:
                _, self._accessed[path], _ = known[path]
            elif path.endswith("/"):
                folders.append(path)
            else:
                self._accessed[path] = self._arm(path, found)
        # Only now that we have listed them ourselves.
        self._accessed |= {path: self._arm(path, os.lstat(top / path)) for path in folders}
        wait_for_tick(top, time.time_ns())

    def _arm(self, path: str, found: os.stat_result) -> int:
        """Most systems move an access time only if the file was not read since it was written."""
        if found.st_atime_ns <= max(found.st_mtime_ns, found.st_ctime_ns):
            return found.st_atime_ns
        os.utime(f"{self._top}/{path}", ns=(0, found.st_mtime_ns), follow_symlinks=False)
        if path:
            mark_again(self._top, self._before, [path])
        return 0

    def look(self) -> tuple[Survey, set[str]]:
        """The workspace as it is now, and the paths that were read before the first look."""
        marks: Survey = {}
        times = {"": os.lstat(self._top).st_atime_ns} if self._top.exists() else {}
        for path, found in statuses(self._top, beside=self._beside, is_skipped=self._needs_no_mark):
            marks[path] = mark_of(found) if found else _UNMARKED
            times[path] = found.st_atime_ns if found else 0
        if self._read is None:
            self._read = {
                path
                for path, armed in self._accessed.items()
                if times.get(path, math.inf) > armed or not self._sees_reads
            }
        return marks, self._read

    def _needs_no_mark(self, path: str) -> bool:
        """A new file's mark serves only to rewind, which a linked worktree never does."""
        return not (self._beside or path in self._before)

    def finish(
        self, recipe: Recipe, files: Listing, now: Circumstances, prefix: str
    ) -> ObservedPreparation:
        with suppress(OSError):
            if self._index.stat().st_mtime_ns == self._later:
                os.utime(self._index, ns=(self._index_time, self._index_time))
        marks, accessed = self.look()
        outputs = [p for p in touched(self._before, marks) if not p.endswith(".git/index")]
        own = {p for p in accessed if not (is_gits(p) or p.startswith(BESIDE))}
        listed = {path for path in own if not path or path.endswith("/")}
        read = _tracked_among((own - listed).union(outputs), files)
        words = self._words(recipe, read)
        # What a command leaves running may read its script only later.
        named = {name for name in _names_in_commands(recipe) if "." in name}
        read.update(path for path in files if path.rpartition("/")[2] in named)
        if is_only_bytecode(outputs):
            # It only imported them, and Python compiles a module again by itself.
            read = {path for path in read if not path.endswith(".py")}
        used = {f"the variable {word}" for word in words if word.startswith("ARIADNE_")}
        if any(is_gits(path) and not path.endswith("/") for path in accessed):
            used.add(_HISTORY)
        if any(path.startswith(_GIT_HISTORY) for path in outputs):
            used.add(_COMMIT)
        facts = now.certain | {name: now.possible[name] for name in used & now.possible.keys()}
        inputs = Inputs(
            files, frozenset(read), frozenset(listed), words, recipe.inputs, prefix, facts
        )
        return ObservedPreparation(inputs.having_made(outputs), outputs, marks)

    def _words(self, recipe: Recipe, read: Collection[str]) -> frozenset[str]:
        texts = list(_names_in_commands(recipe))
        scripts = (path for path in read if not _PROSE.search(path))
        nearest = sorted(scripts, key=lambda path: path.count("/"))[:_MOST_SCRIPTS]
        for path in (*filter(os.path.isabs, _programs(recipe)), *nearest):
            file = self._top / path
            with suppress(OSError):
                if file.is_file() and file.stat().st_size <= _SCRIPT_BYTES:
                    texts.append(file.read_text(errors="replace"))
        return frozenset(word for text in texts for word in _WORD.findall(text))


def is_only_bytecode(outputs: Collection[str]) -> bool:
    return bool(outputs) and all("__pycache__/" in path for path in outputs)


def _tracked_among(paths: set[str], files: Listing) -> set[str]:
    """Those that are among the files, and the submodules that hold any but a cache."""
    gitlink = f"{GITLINK:o} "
    submodules = tuple(f"{path}/" for path, text in files.items() if text.startswith(gitlink))
    inside = (path for path in paths if path.startswith(submodules) and not is_known_cache(path))
    return files.keys() & paths.union(each[:-1] for path in inside for each in folders_above(path))


def _keeps_access_times(scratch: Path) -> bool:
    folder = scratch / "probe"
    folder.mkdir()
    try:
        (folder / "file").write_text("x")
        before = [path.stat().st_atime_ns for path in (folder, folder / "file")]
        wait_for_tick(scratch, time.time_ns())
        for file in folder.iterdir():
            file.read_bytes()
        after = [path.stat().st_atime_ns for path in (folder, folder / "file")]
        return all(old != new for old, new in zip(before, after, strict=True))
    finally:
        shutil.rmtree(folder)
