"""What a commit did to files, and whether that is still to be seen in a later one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, final

if TYPE_CHECKING:
    import pygit2

TreePath = tuple[bytes, ...]
_Marks = frozenset[bytes | int]
"""What tells versions of a file apart: its mode, and its lines without their indentation."""
_STORED_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
"""The mode, the name and the id of an entry in a tree."""
_SAMPLED_FILES = 50


@final
class Footprint:
    """It goes by lines and not by whole files, so other edits to those files do not hide it."""

    def __init__(self, commit: pygit2.Commit) -> None:
        self._before, self._after = commit.parents[0].tree, commit.tree
        self._marks: dict[tuple[pygit2.Oid, int], _Marks] = {}

    def is_gone_from(self, commit: pygit2.Commit) -> bool:
        """Whether none of the lines that it added is there, and all that it removed are back."""
        return all(self._is_gone_at(path, commit.tree) for path in self._paths)

    def is_mostly_in(self, commit: pygit2.Commit) -> bool:
        """A line or two prove nothing, since other work may have need of the same ones."""
        shares = [self._share_at(path, commit.tree) for path in self._sample]
        return sum(shares) * 2 > len(shares)

    def has_trace_in(self, commit: pygit2.Commit) -> bool:
        return any(self._share_at(path, commit.tree) for path in self._paths)

    def versions_in(self, commit: pygit2.Commit) -> list[object]:
        """A quick look, which is the same for commits that agree on its first few files."""
        tree = commit.tree
        return [_version(_entry(tree, path)) for path in self._sample]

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

    @cached_property
    def _lines(self) -> tuple[_Marks, set[bytes]]:
        """Those that its files had before, and those that it added."""
        old, new = (
            frozenset().union(*(self._marks_of(_entry(tree, path)) for path in self._paths))
            for tree in (self._before, self._after)
        )
        return old, {mark for mark in new - old if isinstance(mark, bytes)}

    @cached_property
    def _sample(self) -> list[TreePath]:
        return list(islice(self._paths, _SAMPLED_FILES))

    @property
    def _paths(self) -> Iterator[TreePath]:
        """Found one by one: of most results, the first file shows that they are still there."""
        sides = (self._before, self._after)
        paths = filter(None, changed_paths(*sides))
        return (path for path in paths if any(_entry(side, path) is not None for side in sides))

    def _is_gone_at(self, path: TreePath, tree: pygit2.Tree) -> bool:
        now, after = _entry(tree, path), _entry(self._after, path)
        if _version(now) == _version(after):
            return False
        if _version(now) == _version(before := _entry(self._before, path)):
            return True
        if now is None or before is None:
            return False
        old, new, present = map(self._marks_of, (before, after, now))
        return old != new and present.isdisjoint(new - old) and old - new <= present

    def _share_at(self, path: TreePath, tree: pygit2.Tree) -> float:
        """How much of what it did to that file is there, from 0 to 1."""
        before, after, now = (_entry(side, path) for side in (self._before, self._after, tree))
        if _version(now) == _version(after):
            return 1
        own = self._marks_of(after) - self._marks_of(before)
        if not own:
            return after is not None and not self._is_gone_at(path, tree)
        return len(own & self._marks_of(now)) / len(own)

    def _marks_of(self, entry: pygit2.Object | None) -> _Marks:
        if entry is None or not (version := _version(entry)):
            return frozenset()
        if version not in self._marks:
            content = entry.read_raw() if entry.type_str == "blob" else entry.id.raw
            lines = filter(None, map(bytes.strip, content.splitlines()))
            self._marks[version] = frozenset((version[1], *lines))
        return self._marks[version]


def _hunks(commit: pygit2.Commit) -> Iterator[tuple[set[bytes], ...]]:
    """The lines that each of its edits removes, and those that it adds."""
    for patch in filter(None, commit.parents[0].tree.diff_to_tree(commit.tree, context_lines=0)):
        for hunk in patch.hunks:
            yield tuple(
                {line.raw_content.strip() for line in hunk.lines if line.origin == sign}
                for sign in "-+"
            )


def changed_paths(
    old: pygit2.Object | None, new: pygit2.Object | None, path: TreePath = ()
) -> Iterator[TreePath]:
    """The paths that differ. Unlike libgit2's diff, this never enters a folder that is the same."""
    from .libgit2 import pygit2

    trees = [side if isinstance(side, pygit2.Tree) else None for side in (old, new)]
    # Reading the stored entries is several times as fast as making an object of each.
    before, after = (set(_STORED_ENTRY.findall(t.read_raw() if t else b"")) for t in trees)
    if not (before and after):
        yield path
    for name in sorted({name for _, name, _ in before ^ after}):
        key = os.fsdecode(name)
        was, now = (tree[key] if tree and key in tree else None for tree in trees)
        yield from changed_paths(was, now, (*path, name))


def _entry(tree: pygit2.Tree, path: TreePath) -> pygit2.Object | None:
    """A folder counts as nothing, since its files have paths of their own."""
    with suppress(KeyError):
        entry = tree[os.fsdecode(b"/".join(path))]
        return None if entry.type_str == "tree" else entry
    return None


def _version(entry: pygit2.Object | None) -> tuple[pygit2.Oid, int] | None:
    return None if entry is None else (entry.id, entry.filemode)
