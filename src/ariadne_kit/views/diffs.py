"""Changed files in words, and a stored diff split by file, with its lines numbered."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from ariadne_kit.repo import FileChange, unquoted
from ariadne_kit.text import counted, visible

Changes = Sequence[FileChange]

LONGEST_LINE = 2000
# About what a line takes beyond its text, as markup or in memory.
_LINE_COST = 60
_BLOCK = 2**16
_HEADER = b"diff --git "
_HUNK = re.compile(r"@@ -(\d{1,18})(?:,\d+)? \+(\d{1,18})")
_EXECUTABLE = "100755"


class DiffLine(NamedTuple):
    kind: str
    old: int | str
    new: int | str
    text: str


class DiffSection(Struct):
    """One file's part of a diff."""

    path: str
    lines: list[DiffLine] = []
    cost: int = 0
    cut: bool = False
    _old: int = 0
    _new: int = 0
    _in_hunk: bool = False

    def add(self, raw: bytes) -> None:
        text = raw.decode(errors="replace").removesuffix("\n")
        if hunk := _HUNK.match(text):
            self._old, self._new, self._in_hunk = int(hunk[1]), int(hunk[2]), True
            self._append("hunk", "", "", text)
        elif raw.startswith(_HEADER):
            self._in_hunk = False
        elif raw.startswith((b"rename to ", b"copy to ")):
            self.path = unquoted(raw.rstrip(b"\n").split(b" ", 2)[2])
        elif self._in_hunk:
            self._add_to_hunk(text[:1], text[1:])

    def _add_to_hunk(self, sign: str, text: str) -> None:
        if sign == "+":
            self._append("add", "", self._new, text)
        elif sign == "-":
            self._append("del", self._old, "", text)
        elif sign == " ":
            self._append("same", self._old, self._new, text)
        else:
            self._append("hunk", "", "", sign + text)
        self._old += sign in ("-", " ")
        self._new += sign in ("+", " ")

    def _append(self, kind: str, old: int | str, new: int | str, text: str) -> None:
        text = visible(text)
        self.lines.append(DiffLine(kind, old, new, text))
        self.cost += _LINE_COST + len(text)


class FileView(NamedTuple):
    change: FileChange
    section: DiffSection | None = None
    absence: str = ""
    """Why there is no `section` to show."""

    @property
    def label(self) -> str:
        """Its path on one line, after the path that it was renamed or copied from."""
        old, new = self.change.original_path, self.change.path
        return visible(f"{old} -> {new}" if old else new).replace("\n", "\\n")

    @property
    def note(self) -> str:
        """What happened to a file, beyond its lines."""
        change = self.change
        old, new = (side.mode if side else None for side in (change.old, change.new))
        kind = change.change_type
        notes = [] if kind in ("modified", "mode-changed") else [kind.replace("-", " ")]
        if change.original_path:
            notes = [f"{'copied' if kind == 'copied' else 'renamed'} from {change.original_path}"]
        if old and new and old != new:
            named = {
                ("100644", _EXECUTABLE): "made executable",
                (_EXECUTABLE, "100644"): "no longer executable",
            }
            notes.append(named.get((old, new), f"mode changed from {old} to {new}"))
        elif kind == "mode-changed":
            notes.append("mode changed")
        elif new == _EXECUTABLE and not old:
            notes.append("executable")
        if change.kind in ("symlink", "submodule") and kind != "symlink-changed":
            notes.append(change.kind)
        return ", ".join([*notes, "binary"] if change.binary else notes)

    @property
    def is_cut(self) -> bool:
        """Whether its `section` lacks some of its lines."""
        stored = self.change.diff
        return bool(self.section and (self.section.cut or (stored and stored.truncated)))


def summarise(changes: Changes) -> str:
    """Such as `3 files, +10 -2`."""
    added, deleted = sum(c.additions for c in changes), sum(c.deletions for c in changes)
    return f"{counted(len(changes), 'file')}, +{added} -{deleted}"


def read_sections(
    file: BinaryIO, paths: Collection[str], room: int, longest_line: int = LONGEST_LINE
) -> dict[str, DiffSection]:
    """By path, as far as `room` goes. One long file does not take all of it from the rest.

    `paths` are those that the diff is known to hold, if any are.
    """
    share = room // min(len(paths) or 2, 4)
    sections: list[DiffSection] = []
    header = b""
    for line in _lines(file, longest_line):
        # A file that became a link has two sections with the same header.
        if line.startswith(_HEADER) and line != header:
            room -= _LINE_COST + sections[-1].cost if sections else 0
            if room <= 0:
                break
            header = line
            sections.append(DiffSection(_path_in(line)))
        elif sections and sections[-1].cost >= min(share, room):
            sections[-1].cut = True
            _skip_to_header(file)
        elif sections:
            sections[-1].add(line)
    prefix = _project_prefix([section.path for section in sections], paths)
    return {section.path.removeprefix(prefix): section for section in sections}


def _lines(file: BinaryIO, longest: int) -> Iterator[bytes]:
    while line := file.readline(longest):
        rest, skipped = line, 0
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(_BLOCK)
            skipped += len(rest.removesuffix(b"\n"))
        yield line + f" [… {counted(skipped, 'more byte')}]\n".encode() if skipped else line


def _skip_to_header(file: BinaryIO) -> None:
    """From the start of a line. Megabytes may be left of a file, too many to read line by line."""
    while block := file.read(_BLOCK):
        block += file.readline()
        if (at := (b"\n" + block).find(b"\n" + _HEADER)) >= 0:
            file.seek(at - len(block), os.SEEK_CUR)
            return


def _path_in(header: bytes) -> str:
    """Both halves name the same file, unless a later line says that it was renamed."""
    names = header[len(_HEADER) :].rstrip(b"\n")
    return unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")


def _project_prefix(found: list[str], paths: Collection[str]) -> str:
    """A diff names files from the repository's root, which may be above the project's."""
    folders = found[0].split("/")[:-1] if found else []
    prefixes = ["".join(f"{f}/" for f in folders[:depth]) for depth in range(len(folders) + 1)]
    return max(prefixes, key=lambda p: sum(path.removeprefix(p) in paths for path in found))
