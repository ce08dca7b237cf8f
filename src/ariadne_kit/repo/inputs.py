"""Decides whether a change to the files calls for preparing again.

Nothing shows that a preparation looked for a file and found none, so a path that is new or gone
counts as a change unless it is clearly of no concern.
"""

import functools
import itertools
import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from .checkout import project_path, shown_path
from .files import folders_above
from .globs import Globs
from .survey import BESIDE, is_gits

Listing = dict[str, str]
"""For each file that a workspace begins with, a text that changes with its content or mode."""

PLAIN_NAME = re.compile(r"[a-z0-9_-]+")
_TESTS_OR_PROSE = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|__snapshots__)/|(^|/)test_[^/]*$"
    r"|[._-](test|spec)\.[^/]+$|\.(md|rst)$"
)
_MANIFEST = re.compile(r"package\.json|CMakeLists\.txt|go\.mod|requirements.*\.txt|.*\.toml")
_SOURCE = re.compile(
    r"(.+)\.(pyi?|[cm]?[jt]sx?|vue|svelte|s?css|go|rs|rb|php|java|kt|scala|cs|swift|[ch](pp)?|cc)"
)
# Near a manifest, tools look for source files of these names without being told to.
_USUAL_STEM = re.compile(r"(?i)__\w+__|main|lib|mod|index|build|setup|.*(config|file).*")
# An editable install reads these for the version, and builds nothing from them.
_VERSION_FILE = re.compile(r"(^|/)(__init__|__about__|_*version_*)\.py$")
_INSTALLED = re.compile(r"(^|/)(node_modules|[^/]+\.egg-info)/")
_BY_PRODUCT = re.compile(r"__pycache__/|[.-]lock(b|\.json|\.yaml)?$")


class Cause(NamedTuple):
    """Why an earlier preparation will not do."""

    text: str
    path: str | None = None
    """The file to blame, as records hold it."""

    @classmethod
    def of_file(cls, path: str, prefix: str, event: str) -> "Cause":
        shown = shown_path(path, prefix)
        return cls(f"{shown} {event}", shown)


class Inputs(Struct, frozen=True, dict=True):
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
    built_from: frozenset[str] = frozenset({""})
    """The folders, such as `src/`, below which it read source code."""
    only_installs: bool = False
    """Whether it made nothing but an environment of packages."""

    def having_made(self, outputs: Collection[str]) -> Self:
        """With what the preparation's outputs say of how it uses source code."""
        venvs = tuple(p.removesuffix("pyvenv.cfg") for p in outputs if p.endswith("/pyvenv.cfg"))
        installed = {path for path in outputs if path.startswith(venvs) or _INSTALLED.search(path)}
        beside_those = (
            path
            for path in set(outputs) - installed
            if not (is_gits(path) or path.startswith(BESIDE) or _BY_PRODUCT.search(path))
        )
        copied = {_last_names(path) for path in installed if _VERSION_FILE.search(path)}
        built_from = (
            folder
            for path in filter(_SOURCE.fullmatch, self.read)
            if not _VERSION_FILE.search(path) or _last_names(path) in copied
            for folder in self._folders_in_package(path)
        )
        only_installs = bool(installed) and all(map(_VERSION_FILE.search, beside_those))
        return replace(self, built_from=frozenset(built_from), only_installs=only_installs)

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

    def _might_notice(self, path: str, *, is_test: bool) -> bool:
        """Whether it could matter that a file which was not read exists, or does not."""
        name = posixpath.basename(path)
        is_ours = "/.ariadne/" in f"/{path}"  # A task, which people add before every batch.
        if is_test or is_ours or (_TESTS_OR_PROSE.search(path) and not _MANIFEST.fullmatch(name)):
            return name in self.words or any(_are_alike(path, other) for other in self.read)
        if name in self.words or name.startswith("."):
            return True
        folders = [*folders_above(path), ""]
        nearest = next((each for each in folders if each in self._folders), "")
        if self._is_ordinary_source(path, nearest):
            # To copy or compile what it finds in a folder, a tool has to read it. One that only
            # lists it may write down the names, as CMake does. An environment does not go by them.
            return (
                not self.built_from.isdisjoint(folders)
                or (nearest in self.listed and not self.only_installs)
                or any(_are_alike(path, p) for p in self.read if not _VERSION_FILE.search(p))
            )
        if nearest in self.listed:
            return True
        # Tools look for names such as `build.rs` or `Makefile`, if they look at the project at all.
        return bool(self.read or self.listed) and not PLAIN_NAME.fullmatch(name)

    def _is_ordinary_source(self, path: str, nearest: str) -> bool:
        """Whether it is source code that no tool would look for by name.

        `nearest` is the innermost folder around it that was there when the preparation ran.
        """
        source = _SOURCE.fullmatch(posixpath.basename(path))
        if not source or "/." in f"/{path}":
            return False
        stem, depth = source[1], len(self._folders_in_package(f"{nearest}file"))
        is_named = stem in self.words or stem in self._parts_of_words
        if is_named or (depth < 2 and _USUAL_STEM.fullmatch(stem)):
            return False
        # Beside a manifest lie scripts of every name. Only Go keeps its ordinary code there.
        return depth > 0 or source[2] == "go"

    def _folders_in_package(self, path: str) -> list[str]:
        """Those around a file, up to the nearest one that holds a manifest."""
        return list(itertools.takewhile(lambda f: f not in self._tops, folders_above(path)))

    @functools.cached_property
    def _folders(self) -> set[str]:
        one_in_each = {path.rpartition("/")[0]: path for path in self.files}.values()
        return {folder for path in one_in_each for folder in folders_above(path)} | self.listed

    @functools.cached_property
    def _tops(self) -> set[str]:
        manifests = (path for path in self.files if _MANIFEST.fullmatch(path.rpartition("/")[2]))
        return {self.prefix, *(next(folders_above(path), "") for path in manifests)}

    @functools.cached_property
    def _parts_of_words(self) -> set[str]:
        """A module is named without its suffix, as in `python -m tools.generate`."""
        return {part for word in self.words for part in word.split(".")}


def _last_names(path: str) -> tuple[str, ...]:
    return tuple(path.split("/")[-2:])


def _are_alike(path: str, other: str) -> bool:
    """Whether a preparation that reads `other` probably reads `path` too, as a compiler would."""
    if posixpath.splitext(path)[1] != posixpath.splitext(other)[1]:
        return False
    if posixpath.dirname(path) == posixpath.dirname(other):
        return True
    return path.split("/")[0] == other.split("/")[0] and bool(_TESTS_OR_PROSE.search(other))
