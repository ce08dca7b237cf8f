"""Which files of a commit import which, in any of the usual languages."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ariadne_kit.checks.grammars import ParsedFile, text_of
from ariadne_kit.checks.layout import is_source
from ariadne_kit.repo.past import Past

if TYPE_CHECKING:
    from tree_sitter import Node

# For a language without a grammar, such as Ruby, PHP or C.
_QUOTED_IMPORT = re.compile(
    r"\b(?:from|import|require\w*|include\w*|source|load)\s*\(?\s*[\"']([^\"'\n]+)[\"']"
)
_QUOTED_WORDS = re.compile(r"[\"'`]([\w./*{}$%-]{1,200})[\"'`]|go:embed (.*)")
_ENDINGS = ("", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".json", ".rb")


class _References(NamedTuple):
    imports: frozenset[str]
    """As they are written."""
    words: frozenset[str]
    """The parts of quoted text that could be the names of files or folders."""


class ImportReader:
    """Reads each version of a file once, however many commits hold it. Its methods block."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self._known: dict[tuple[str, str], _References] = {}

    def graph(self, commit: str) -> "ImportGraph":
        versions = self._past.versions(commit)

        def references(path: str) -> _References:
            key = (path, versions.get(path, ""))
            if key not in self._known:
                file = self._past.file(commit, path) if is_source(path) else None
                self._known[key] = _read(ParsedFile(path, file.content if file else b""))
            return self._known[key]

        return ImportGraph(versions, references)


class ImportGraph:
    """Made by `ImportReader`. Its methods block."""

    def __init__(self, paths: Iterable[str], references: Callable[[str], _References]) -> None:
        self.paths = frozenset(paths)
        self._references = references
        self._python_modules = defaultdict[str, list[str]](list)
        self._go_packages = defaultdict[str, list[str]](list)
        for path in self.paths:
            if path.endswith(".py"):
                for name in self._module_names(path):
                    self._python_modules[name].append(path)
            elif path.endswith(".go") and not path.endswith("_test.go"):
                self._go_packages[posixpath.dirname(path)].append(path)

    def words_in(self, paths: Iterable[str]) -> set[str]:
        """The names of files and folders that these sources may be quoting."""
        return set[str]().union(*(self._references(path).words for path in paths))

    def imported_by(self, paths: Iterable[str]) -> set[str]:
        """The files that these import themselves."""
        return {target for path in paths for target in self._targets(path)}

    def reached_from(self, paths: Iterable[str]) -> set[str]:
        """These files, and all that they import, directly or not."""
        reached = newest = set(paths)
        while newest := self.imported_by(newest) - reached:
            reached = reached | newest
        return reached

    def _module_names(self, path: str) -> Iterator[str]:
        """Any folder that is no package may be on Python's path."""
        parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
        for depth in range(len(parts)):
            if "/".join([*parts[:depth], "__init__.py"]) not in self.paths or not depth:
                yield ".".join(parts[depth:])

    def _targets(self, path: str) -> Iterator[str]:
        folder = posixpath.dirname(path)
        if path.endswith("_test.go"):
            yield from self._go_packages.get(folder, ())
        for name in self._references(path).imports:
            if path.endswith(".py"):
                yield from self._python_targets(folder, name)
            elif path.endswith(".go"):
                # The path starts with the module's own name, and ends with a folder.
                parts = name.split("/")
                folders = ("/".join(parts[depth:]) for depth in range(1, len(parts)))
                yield from next(filter(None, map(self._go_packages.get, folders)), ())
            elif path.endswith(".rs"):
                crate = re.split(r"(?:^|(?<=/))(?:src|tests)/", path)[0]
                yield from self.paths & {f"{crate}src/{name}.rs", f"{crate}src/{name}/mod.rs"}
            else:
                yield from self._file_targets(folder, name)

    def _python_targets(self, folder: str, name: str) -> Iterator[str]:
        parts = name.lstrip(".").split(".")
        levels = len(name) - len(name.lstrip("."))
        for depth in range(1, len(parts) + 1):  # Importing a module imports the packages above it.
            if levels:
                stem = posixpath.normpath(posixpath.join(folder, *[".."] * (levels - 1)))
                stem = posixpath.normpath(posixpath.join(stem, *parts[:depth]))
                yield from self.paths.intersection((f"{stem}.py", f"{stem}/__init__.py"))
            else:
                yield from self._python_modules.get(".".join(parts[:depth]), ())

    def _file_targets(self, folder: str, name: str) -> list[str]:
        # By convention `@/` and `~/` stand for the sources, and in TypeScript `a.js` for `a.ts`.
        starts = ("src", "") if name.startswith(("@/", "~/")) else (folder,)
        name = re.sub(r"^[@~]/", "", name)
        names = (name, re.sub(r"\.[cm]?jsx?$", "", name), f"{name}/index")
        stems = (
            posixpath.normpath(posixpath.join(start, each)) for start in starts for each in names
        )
        found = [stem + end for stem in stems for end in _ENDINGS if stem + end in self.paths]
        return found[:1]


def _read(file: ParsedFile) -> _References:
    text = file.content.decode(errors="replace")
    imports = (
        map(_imported, file.marked("module")) if file.grammar else _QUOTED_IMPORT.findall(text)
    )
    quoted = " ".join(part for found in _QUOTED_WORDS.findall(text) for part in found)
    return _References(frozenset(imports), frozenset(re.split(r"[/\s]+", quoted)))


def _imported(module: "Node") -> str:
    """Python's `from a import b` may import the module `a.b`."""
    name = text_of(module.child_by_field_name("name") or module).strip('"`')
    package = text_of(module.parent and module.parent.child_by_field_name("module_name"))
    return f"{package}.{name}" if package.strip(".") else package + name
