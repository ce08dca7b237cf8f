"""The difference between two trees, file by file."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from .checkout import Checkout, shown_path
from .files import FileState, changed_names
from .git import Git
from .overlap import compute
from .records import ChangeType, EntryKind, FileChange, FileVersion

if TYPE_CHECKING:
    import pygit2

TreePath = tuple[bytes, ...]
SYMLINK = 0o120000
GITLINK = 0o160000
# Every diff uses these, so that a patch has its files in the order of their deltas.
DIFF_OPTIONS = ("-r", "--find-renames", "-l2000", "--ignore-submodules=none", "--no-ext-diff")
_STORED_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


class TreeEntry(NamedTuple):
    path: str
    """From the top of the repository, as `os.fsdecode` gives it."""
    mode: int
    object_id: str


class Delta(NamedTuple):
    old: TreeEntry | None
    new: TreeEntry | None
    additions: int = 0
    deletions: int = 0
    binary: bool = False
    similarity: int | None = None

    @property
    def paths(self) -> list[str]:
        """One path, or for a rename the old and then the new."""
        return list(dict.fromkeys(entry.path for entry in (self.old, self.new) if entry))


def tree_entries(checkout: Checkout, tree: str) -> Iterator[TreeEntry]:
    """Every file, link and submodule in a tree or a commit. This blocks."""
    from .libgit2 import pygit2

    repository = checkout.open()
    pending = [("", iter(_stored_entries(repository[tree].peel(pygit2.Tree))))]
    while pending:
        folder, entries = pending[-1]
        for digits, name, object_id in entries:
            path, mode = folder + os.fsdecode(name), int(digits, 8)
            if stat.S_ISDIR(mode):
                pending.append((f"{path}/", iter(_stored_entries(repository[object_id.hex()]))))
                break
            if stat.S_ISREG(mode):  # Early versions of Git stored more of a file's permissions.
                mode = 0o100755 if mode & stat.S_IXUSR else 0o100644
            yield TreeEntry(path, mode, object_id.hex())
        else:
            pending.pop()


def changed_paths(*sides: pygit2.Object | None) -> Iterator[TreePath]:
    """The paths that differ between each side and the next.

    Unlike libgit2's diff, this never enters a folder that is the same.
    """
    from .libgit2 import pygit2

    # Not by recursion: a runaway copy nests folders too deeply for it.
    pending: list[tuple[TreePath, tuple[pygit2.Object | None, ...]]] = [((), sides)]
    while pending:
        path, sides = pending.pop()
        trees = [side if isinstance(side, pygit2.Tree) else None for side in sides]
        if not all(trees):
            yield path
        if not any(trees):
            continue
        entries = (set(_stored_entries(tree) if tree else ()) for tree in trees)
        differing = ({name for _, name, _ in old ^ new} for old, new in pairwise(entries))
        for name in sorted(set.intersection(*differing), reverse=True):
            key = os.fsdecode(name)
            inside = tuple(tree[key] if tree and key in tree else None for tree in trees)
            pending.append(((*path, name), inside))


def _stored_entries(tree: pygit2.Object) -> list[tuple[bytes, bytes, bytes]]:
    """Each one's mode, name and id. This is several times as fast as making an object of each."""
    return _STORED_ENTRY.findall(tree.read_raw())


async def diff_trees(git: Git, old: str, new: str) -> list[Delta]:
    if old == new:
        return []
    options = ("-z", "--raw", "--numstat", *DIFF_OPTIONS)
    fields = await git.fields("diff-tree", *options, old, new, "--")
    return await compute(len(fields), lambda: _parse(iter(fields)))


def _parse(fields: Iterator[str]) -> list[Delta]:
    """Git lists every file's `--raw` fields first, and then every file's line counts."""
    deltas: list[Delta] = []
    counted = 0
    for field in fields:
        if field.startswith(":"):
            deltas.append(_parse_raw(field, fields))
            continue
        added, deleted, path = field.split("\t", 2)
        if not path:
            next(fields), next(fields)
        if added == "-":
            deltas[counted] = deltas[counted]._replace(binary=True)
        else:
            deltas[counted] = deltas[counted]._replace(additions=int(added), deletions=int(deleted))
        counted += 1
    return deltas


def _parse_raw(header: str, fields: Iterator[str]) -> Delta:
    old_mode, new_mode, old_id, new_id, status = header[1:].split(" ")
    renamed = status.startswith("R")
    old_path = next(fields)
    new_path = next(fields) if renamed else old_path
    return Delta(
        None if status == "A" else TreeEntry(old_path, int(old_mode, 8), old_id),
        None if status == "D" else TreeEntry(new_path, int(new_mode, 8), new_id),
        similarity=int(status[1:]) if renamed else None,
    )


def diff_states(before: dict[str, FileState], after: dict[str, FileState]) -> list[Delta]:
    """The same for files that Git does not hold, whose lines cannot be counted."""

    def entry(path: str, states: dict[str, FileState]) -> TreeEntry | None:
        return TreeEntry(path, *states[path]) if path in states else None

    return [Delta(entry(path, before), entry(path, after)) for path in changed_names(before, after)]


def describe(delta: Delta, prefix: str) -> FileChange:
    """The record of a delta, with paths as seen from the project root."""
    *origin, path = (shown_path(each, prefix) for each in delta.paths)
    latest = delta.new or delta.old
    assert latest is not None
    return FileChange(
        change_id=hashlib.sha256(os.fsencode("\0".join(delta.paths))).hexdigest()[:16],
        path=path,
        original_path=origin[0] if origin else None,
        change_type=_change_type(delta),
        additions=delta.additions,
        deletions=delta.deletions,
        binary=delta.binary,
        mode=f"{latest.mode:06o}",
        kind=_kind(latest),
        old=_version(delta.old),
        new=_version(delta.new),
        similarity=delta.similarity,
    )


def _change_type(delta: Delta) -> ChangeType:
    old, new = delta.old, delta.new
    if old is None:
        return "added"
    if new is None:
        return "deleted"
    if old.path != new.path:
        return "renamed"
    if SYMLINK in (old.mode, new.mode):
        return "symlink-changed"
    return "mode-changed" if old.object_id == new.object_id else "modified"


def _kind(entry: TreeEntry) -> EntryKind:
    return "symlink" if entry.mode == SYMLINK else "submodule" if entry.mode == GITLINK else "file"


def _version(entry: TreeEntry | None) -> FileVersion | None:
    if entry is None:
        return None
    return FileVersion(object_id=entry.object_id, mode=f"{entry.mode:06o}", kind=_kind(entry))
