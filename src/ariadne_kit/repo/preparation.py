"""What a preparation depends on, learnt by watching it run. Everything here blocks.

Access times show which files it read and which folders it listed. Nothing shows that it looked for
a file and found none, so a new path counts as a change unless it is clearly of no concern.
"""

import hashlib
import os
import posixpath
import re
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ariadne_kit.documents import printable
from ariadne_kit.shell import parse_commands

from .checkout import project_path, shown_path
from .files import wait_for_tick
from .globs import Globs
from .ignored import is_known_cache
from .survey import BESIDE, Survey, folders_above, is_gits, mark_again, survey, touched

Listing = dict[str, str]
"""For each file that a workspace begins with, a text that changes with its content or mode."""

_TESTS_OR_PROSE = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|__snapshots__)/|(^|/)test_[^/]*$"
    r"|[._-](test|spec)\.[^/]+$|\.(md|rst)$"
)
_MANIFEST = re.compile(r"package\.json|CMakeLists\.txt|go\.mod|requirements.*\.txt|.*\.toml")
_PLAIN_NAME = re.compile(r"[a-z0-9_-]+")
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
PLACE = "the workspace's path"
_COMMIT = "the commit"
_HISTORY = "the Git history or its tags"


class Recipe(Struct, frozen=True):
    """A project's preparation, as its configuration gives it."""

    commands: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    cache: bool = False


class Cause(NamedTuple):
    """Why an earlier preparation will not do."""

    text: str
    path: str | None = None
    """The file to blame, as records hold it."""

    @classmethod
    def of_file(cls, path: str, prefix: str, event: str) -> "Cause":
        shown = shown_path(path, prefix)
        return cls(f"{shown} {event}", shown)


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


def _hashed(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _programs(recipe: Recipe) -> Iterator[str]:
    """Those outside the workspace that the commands start, and the files that they plainly read."""
    for words in (each for line in recipe.commands for each in parse_commands(line) if each):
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
        yield from (word for word in _WORD.findall(line) if not _PLAIN_NAME.fullmatch(word))
        for word in (each for words in parse_commands(line) for each in words):
            if len(word.split()) == 1:
                yield posixpath.basename(word)


class Inputs(Struct, frozen=True):
    """What one run of a preparation depended on."""

    files: Listing
    read: frozenset[str]
    listed: frozenset[str]
    """Folders, with a final slash. The top is the empty path."""
    words: frozenset[str]
    """Those in its commands and scripts, any of which may be the name of a file."""
    globs: tuple[str, ...]
    prefix: str
    facts: dict[str, str]

    def changed_file(self, files: Listing, tests: Collection[str] = ()) -> Cause | None:
        """The first of `files` that calls for preparing again. `tests` are known to be tests."""
        globs = Globs(self.globs)
        paths = {path for path, _ in self.files.items() ^ files.items()}
        for path in sorted(paths, key=lambda each: (each not in self.read, each)):
            event = "is new" if path not in self.files else "changed"
            if path not in files:
                event = "is gone"
            if (
                path in self.read
                or globs.matches(project_path(path, self.prefix))
                or (event != "changed" and self._might_notice(path, is_test=path in tests))
            ):
                return Cause.of_file(path, self.prefix, event)
        return None

    def changed_fact(self, now: Circumstances) -> Cause | None:
        facts = now.possible | now.certain
        for name in dict.fromkeys([*self.facts, *now.certain]):
            if self.facts.get(name) != facts.get(name):
                return Cause(f"{name} changed")
        return None

    def _might_notice(self, path: str, *, is_test: bool) -> bool:
        """Whether it could matter that a file which was not read exists, or does not."""
        name = posixpath.basename(path)
        if is_test or (_TESTS_OR_PROSE.search(path) and not _MANIFEST.fullmatch(name)):
            return name in self.words or any(_are_alike(path, other) for other in self.read)
        if name in self.words or name.startswith("."):
            return True
        folders = [*folders_above(path), ""]
        known = (f for f in folders if f in self.listed or any(p.startswith(f) for p in self.files))
        if next(known, "") in self.listed:
            return True
        # Tools look for names such as `build.rs` or `Makefile`, if they look at the project at all.
        return bool(self.read or self.listed) and not _PLAIN_NAME.fullmatch(name)


def _are_alike(test: str, other: str) -> bool:
    """Whether a preparation that reads `other` probably reads `test` too, as a compiler would."""
    if posixpath.splitext(test)[1] != posixpath.splitext(other)[1]:
        return False
    if posixpath.dirname(test) == posixpath.dirname(other):
        return True
    return test.split("/")[0] == other.split("/")[0] and bool(_TESTS_OR_PROSE.search(other))


class ObservedPreparation(NamedTuple):
    inputs: Inputs
    outputs: list[str]
    """The paths that it made, changed or removed, sorted."""
    marks: Survey
    """The workspace as it left it."""


class PreparationWatch:
    """Made just before the commands start."""

    def __init__(self, top: Path, index: Path, scratch: Path, *, beside: bool) -> None:
        """`index` is that of the commands' own Git. `scratch` is on the same disk as `top`."""
        self._top = top
        self._index = index
        self._beside = beside
        self._sees_reads = _keeps_access_times(scratch)
        # Git reads every file that is as new as its index, so `git describe --dirty` would make
        # inputs of them all.
        self._index_time = index.stat().st_mtime_ns
        self._later = self._index_time + 2 * 10**9
        os.utime(index, ns=(self._later, self._later))
        self._before = survey(top, beside=beside)
        self._accessed = {path: self._arm(path) for path in ("", *self._before)}
        wait_for_tick(top, time.time_ns())

    def _arm(self, path: str) -> int:
        """Most systems move an access time only if the file was not read since it was written."""
        full = f"{self._top}/{path}"
        found = os.lstat(full)
        if found.st_atime_ns <= max(found.st_mtime_ns, found.st_ctime_ns):
            return found.st_atime_ns
        os.utime(full, ns=(0, found.st_mtime_ns), follow_symlinks=False)
        if path:
            mark_again(self._top, self._before, [path])
        return 0

    def finish(
        self, recipe: Recipe, files: Listing, now: Circumstances, prefix: str
    ) -> ObservedPreparation:
        accessed = {path for path in self._accessed if self._was_accessed(path)}
        with suppress(OSError):
            if self._index.stat().st_mtime_ns == self._later:
                os.utime(self._index, ns=(self._index_time, self._index_time))
        marks = survey(self._top, beside=self._beside)
        outputs = [p for p in touched(self._before, marks) if not p.endswith(".git/index")]
        own = {p for p in accessed if not (is_gits(p) or p.startswith(BESIDE))}
        listed = {path for path in own if not path or path.endswith("/")}
        read = {_holder(path, files) for path in (own - listed).union(outputs)} & files.keys()
        words = self._words(recipe, read)
        # What a command leaves running may read its script only later.
        named = set(_names_in_commands(recipe))
        read.update(p for p in files if "." in (name := posixpath.basename(p)) and name in named)
        if is_only_bytecode(outputs):
            # It only imported them, and Python compiles a module again by itself.
            read = {path for path in read if not path.endswith(".py")}
        used = {f"the variable {word}" for word in words if word.startswith("ARIADNE_")}
        if any(is_gits(path) and not path.endswith("/") for path in accessed):
            used.add(_HISTORY)
        if any(re.match(r"\.git/(objects|refs|packed-refs|HEAD)", path) for path in outputs):
            used.add(_COMMIT)
        facts = now.certain | {name: now.possible[name] for name in used & now.possible.keys()}
        inputs = Inputs(
            files, frozenset(read), frozenset(listed), words, recipe.inputs, prefix, facts
        )
        return ObservedPreparation(inputs, outputs, marks)

    def _was_accessed(self, path: str) -> bool:
        try:
            accessed = os.lstat(f"{self._top}/{path}").st_atime_ns
        except OSError:
            return True
        return not self._sees_reads or accessed != self._accessed[path]

    def _words(self, recipe: Recipe, read: Collection[str]) -> frozenset[str]:
        texts = list(_names_in_commands(recipe))
        nearest = sorted(read, key=lambda path: path.count("/"))[:_MOST_SCRIPTS]
        for path in (*filter(os.path.isabs, _programs(recipe)), *nearest):
            file = self._top / path
            with suppress(OSError):
                if file.is_file() and file.stat().st_size <= _SCRIPT_BYTES:
                    texts.append(file.read_text(errors="replace"))
        return frozenset(word for text in texts for word in _WORD.findall(text))


def is_only_bytecode(outputs: Collection[str]) -> bool:
    return bool(outputs) and all("__pycache__/" in path for path in outputs)


def _holder(path: str, files: Listing) -> str:
    """The path itself, or the submodule that it lies in."""
    if path in files or is_known_cache(path):
        return path
    return next((each[:-1] for each in folders_above(path) if each[:-1] in files), path)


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
