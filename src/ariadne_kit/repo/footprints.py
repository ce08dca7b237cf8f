"""What a commit did to files, and whether that is still to be seen in a later one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, final

from .deltas import TreePath, changed_paths

if TYPE_CHECKING:
    import pygit2

_Marks = frozenset[bytes | int]
"""What tells versions of a file apart: its mode, and its lines without their indentation."""
_SAMPLED_FILES = 50
_FOLDERS_KEPT = 8
_MORE_THAN_TIDYING = 5
_TOKEN = re.compile(rb"""\w+|[^\w\s'",;()]""")
"""A word or a sign, other than those that formatters add, remove and exchange."""
_WORD = re.compile(rb"[\w\x80-\xff]")


@final
class Footprint:
    """It goes by lines and not by whole files, so other edits to those files do not hide it."""

    def __init__(self, commit: pygit2.Commit) -> None:
        self._before, self._after = commit.parents[0].tree, commit.tree
        self._marks: dict[tuple[pygit2.Oid, int], _Marks] = {}
        self._written: dict[tuple[pygit2.Oid, pygit2.Oid], set[bytes | int]] = {}
        # libgit2 does not keep a large folder, and would read it anew for each file in it.
        self._folder = lru_cache(maxsize=_FOLDERS_KEPT)(_folder)

    def is_gone_from(self, commit: pygit2.Commit) -> bool:
        """Whether none of the lines that it added is there, and all that it removed are back."""
        tree = commit.tree
        return all(self._is_gone_at(path, tree) for path in self._paths)

    def is_mostly_in(self, commit: pygit2.Commit) -> bool:
        """A line or two prove nothing, since other work may have need of the same ones."""
        tree = commit.tree
        shares = [self._share_at(path, tree) for path in self._sample]
        return sum(shares) * 2 > len(shares)

    def is_reformatted_in(self, commit: pygit2.Commit) -> bool:
        """Whether most of its edits are there, between the same neighbours, in whatever layout."""
        found = []
        for path in self._sample:
            before, after = self._entry(self._before, path), self._entry(self._after, path)
            old, now = (
                _tokens(_content(side)) for side in (before, self._entry(commit.tree, path))
            )
            for hunk in _patch(before, after, context_lines=1).hunks:
                edit = _tokens(b"".join(x.raw_content for x in hunk.lines if x.origin in " +"))
                if edit.strip() and edit not in old:
                    found.append(edit in now)
        return sum(found) * 2 > len(found)

    def has_trace_in(self, commit: pygit2.Commit) -> bool:
        tree = commit.tree
        return any(self._share_at(path, tree) for path in self._paths)

    def versions_in(self, commit: pygit2.Commit) -> list[object]:
        """A quick look, which is the same for commits that agree on its first few files."""
        tree = commit.tree
        return [_version(self._entry(tree, path)) for path in self._sample]

    def is_touched_by(self, commit: pygit2.Commit) -> bool:
        return not set(self._paths).isdisjoint(changed_paths(commit.parents[0].tree, commit.tree))

    def is_taken_back_by(self, commit: pygit2.Commit) -> bool:
        """Of the commit in which it went: False if that only rewrote its lines, or moved them."""
        old, own = self._lines
        is_rewritten = any(
            removed & own and added - old - {b""} for removed, added in _hunks(commit)
        )
        return not (is_rewritten or self.is_written_by(commit))

    def is_written_by(self, commit: pygit2.Commit) -> bool:
        """Whether the commit adds most of its lines, to whatever files."""
        _, own = self._lines
        written = set[bytes]().union(*(added for _, added in _hunks(commit)))
        return len(own & written) * 2 > len(own)

    def altered_in(self, commit: pygit2.Commit) -> set[TreePath]:
        """Its files that lack some of what it did, whether that was undone or developed further."""
        tree = commit.tree
        edited = self._own_files(changed_paths(self._before, self._after, tree))
        return {p for p in edited if self._is_gone_at(p, tree) or any(self._lapses(p, tree))}

    def is_undone_at(
        self, path: TreePath, old: pygit2.Tree, new: pygit2.Tree, end: pygit2.Tree
    ) -> bool:
        """Whether the step from `old` to `new` takes back work in that file, and `end` lacks it."""
        was, now = self._entry(old, path), self._entry(new, path)
        if _version(now) == _version(self._entry(self._before, path)):
            is_undone = self._share_at(path, end) * 2 <= 1
        else:
            is_undone = now is not None and self._are_lines_undone(path, was, now, end)
        if not is_undone:
            return False
        # Lines that turn up in another file were moved.
        removed = _marks(was) - _marks(now)
        return len(removed & self._written_between(old, new)) * 2 <= len(removed)

    def _written_between(self, old: pygit2.Tree, new: pygit2.Tree) -> set[bytes | int]:
        if (step := (old.id, new.id)) not in self._written:
            written = self._written[step] = set()
            for path in filter(None, changed_paths(old, new)):
                if (now := self._entry(new, path)) is not None:
                    written |= _marks(now) - _marks(self._entry(old, path))
        return self._written[step]

    def _are_lines_undone(
        self, path: TreePath, was: pygit2.Object | None, now: pygit2.Object, end: pygit2.Tree
    ) -> bool:
        missing, back = self._lapses(path, end)
        edits = list(_worded_hunks(was, now))
        if all(removed and added and added.isdisjoint(back) for removed, added in edits):
            return False  # The usual case: it only rewrites lines.
        missing, back = missing - _marks(now), back - _marks(was)
        # To delete a line that it only replaced does not bring the old one back.
        hunks = _worded_hunks(self._entry(self._before, path), self._entry(self._after, path))
        own = set[bytes]().union(*(max(h, key=len) for h in hunks if len(h[0]) != len(h[1])))
        undone = fresh = 0
        for removed, added in edits:
            if removed & missing and len(added & back) * 2 > len(added):
                return True  # Old lines stand in place of its own.
            lines = removed | added
            if not (removed and added) and len(lines & own) * 2 > len(lines):
                undone += len(removed & missing | added & back)
            fresh += len(added - own)
        # To delete a few lines of many is to tidy, and to delete while writing is to rework.
        return undone >= min(_MORE_THAN_TIDYING, len(own) / 3) and undone > 2 * fresh

    def _lapses(self, path: TreePath, tree: pygit2.Tree) -> tuple[_Marks, _Marks]:
        """The lines that it added and that are missing, and those that it removed and are back."""
        before, after, now = (self._entry(side, path) for side in (self._before, self._after, tree))
        if _version(now) == _version(after):
            return frozenset(), frozenset()
        old, new, present = map(self._marks_of, (before, after, now))
        return new - old - present, (old - new) & present

    @cached_property
    def _lines(self) -> tuple[_Marks, set[bytes]]:
        """Those that its files had before, and those that it added."""
        old, new = (
            frozenset().union(*(self._marks_of(self._entry(tree, path)) for path in self._paths))
            for tree in (self._before, self._after)
        )
        return old, {mark for mark in new - old if isinstance(mark, bytes)}

    @cached_property
    def _sample(self) -> list[TreePath]:
        return list(islice(self._paths, _SAMPLED_FILES))

    @property
    def _paths(self) -> Iterator[TreePath]:
        """Found one by one: of most results, the first file shows that they are still there."""
        return self._own_files(changed_paths(self._before, self._after))

    def _own_files(self, paths: Iterator[TreePath]) -> Iterator[TreePath]:
        for path in filter(None, paths):
            if any(self._entry(side, path) is not None for side in (self._after, self._before)):
                yield path

    def _is_gone_at(self, path: TreePath, tree: pygit2.Tree) -> bool:
        now, after = self._entry(tree, path), self._entry(self._after, path)
        if _version(now) == _version(after):
            return False
        if _version(now) == _version(before := self._entry(self._before, path)):
            return True
        if now is None or before is None:
            return False
        old, new, present = map(self._marks_of, (before, after, now))
        return old != new and present.isdisjoint(new - old) and old - new <= present

    def _share_at(self, path: TreePath, tree: pygit2.Tree) -> float:
        """How much of what it did to that file is there, from 0 to 1."""
        before, after, now = (self._entry(side, path) for side in (self._before, self._after, tree))
        if _version(now) == _version(after):
            return 1
        own = self._marks_of(after) - self._marks_of(before)
        if not own:
            return after is not None and not self._is_gone_at(path, tree)
        return len(own & self._marks_of(now)) / len(own)

    def _entry(self, tree: pygit2.Tree, path: TreePath) -> pygit2.Object | None:
        """A folder counts as nothing, since its files have paths of their own."""
        with suppress(KeyError):
            if (folder := self._folder(tree, path[:-1])) is not None:
                entry = folder[os.fsdecode(path[-1])]
                return None if entry.type_str == "tree" else entry
        return None

    def _marks_of(self, entry: pygit2.Object | None) -> _Marks:
        if entry is None or not (version := _version(entry)):
            return frozenset()
        if version not in self._marks:
            self._marks[version] = _marks(entry)
        return self._marks[version]


def _content(entry: pygit2.Object | None) -> bytes:
    if entry is None:
        return b""
    return entry.read_raw() if entry.type_str == "blob" else entry.id.raw


def _marks(entry: pygit2.Object | None) -> _Marks:
    lines = filter(None, map(bytes.strip, _content(entry).splitlines()))
    return frozenset(() if entry is None else (entry.filemode, *lines))


def _tokens(text: bytes) -> bytes:
    return b" %b " % b" ".join(_TOKEN.findall(text))


def _patch(
    old: pygit2.Object | None, new: pygit2.Object | None, context_lines: int = 0
) -> pygit2.Patch:
    from .libgit2 import pygit2

    # Blobs and not bytes, which the patch would point into without keeping them alive.
    before, after = (side if isinstance(side, pygit2.Blob) else None for side in (old, new))
    return pygit2.Patch.create_from(before, after, context_lines=context_lines)


def _worded_hunks(
    old: pygit2.Object | None, new: pygit2.Object | None
) -> Iterator[tuple[set[bytes], ...]]:
    """As `_hunks`, for one file. A blank line or a lone bracket is nobody's, so it is left out."""
    for hunk in _patch(old, new).hunks:
        yield tuple(set(filter(_WORD.search, lines)) for lines in _sides(hunk))


def _hunks(commit: pygit2.Commit) -> Iterator[tuple[set[bytes], ...]]:
    """The lines that each of its edits removes, and those that it adds."""
    for patch in filter(None, commit.parents[0].tree.diff_to_tree(commit.tree, context_lines=0)):
        yield from map(_sides, patch.hunks)


def _sides(hunk: pygit2.DiffHunk) -> tuple[set[bytes], ...]:
    return tuple(
        {line.raw_content.strip() for line in hunk.lines if line.origin == sign} for sign in "-+"
    )


def _folder(tree: pygit2.Tree, path: TreePath) -> pygit2.Tree | None:
    from .libgit2 import pygit2

    found = tree[os.fsdecode(b"/".join(path))] if path else tree
    return found if isinstance(found, pygit2.Tree) else None


def _version(entry: pygit2.Object | None) -> tuple[pygit2.Oid, int] | None:
    return None if entry is None else (entry.id, entry.filemode)
