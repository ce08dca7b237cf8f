"""Tells which of a workspace's files were written since some moment. Everything here blocks."""

import os
import posixpath
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .files import wait_for_tick

BESIDE = "../"
"""How the path of something beside the workspace begins, such as its temporary folder."""

Mark = tuple[int, int, int]
"""A file's inode, the time of its last change, which no program can set, and its number of names.
For a folder: 0, its mode, and 0."""
Survey = dict[str, Mark]
"""By path from the top of the workspace. A folder's path ends in a slash."""


def survey(top: Path, *, beside: bool, known: Mapping[str, Mark] = {}) -> Survey:
    """The marks of `statuses`. The files in `known` are not looked at again."""
    files = statuses(top, beside=beside, is_skipped=known.__contains__)
    return {path: mark_of(found) if found else known[path] for path, found in files}


def statuses(
    top: Path, *, beside: bool, is_skipped: Callable[[str], bool]
) -> Iterator[tuple[str, os.stat_result | None]]:
    """Every file, link and folder below `top` and, with `beside`, in the folder that holds it.

    A folder's status is from before it is listed, which changes its access time. A skipped file
    gets none: only listing it is four times as fast.
    """
    pending = ["", BESIDE] if beside else [""]
    while pending:
        folder = pending.pop()
        with suppress(OSError), os.scandir(f"{top}/{folder}") as entries:
            for entry in entries:
                if folder == BESIDE and entry.name == top.name:
                    continue
                path = folder + entry.name
                try:
                    if is_skipped(path) and not entry.is_dir(follow_symlinks=False):
                        yield path, None
                        continue
                    found = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(found.st_mode):
                    pending.append(f"{path}/")
                    yield pending[-1], found
                else:
                    yield path, found


def mark_again(top: Path, marks: Survey, paths: Iterable[str]) -> None:
    for path in paths:
        marks[path] = mark_of(os.lstat(f"{top}/{path}"))


def mark_of(found: os.stat_result) -> Mark:
    if stat.S_ISDIR(found.st_mode):
        return 0, found.st_mode, 0
    return found.st_ino, found.st_ctime_ns, found.st_nlink


def touched(before: Survey, after: Survey) -> list[str]:
    """Sorted, so that a folder comes before what it holds."""
    written = [path for path, mark in after.items() if before.get(path) != mark]
    return sorted([*written, *(before.keys() - after.keys())])


def settle(top: Path, marks: Survey) -> bool:
    """Wait until a write would be seen. False where file times are too coarse for that."""
    times = [changed for inode, changed, _ in marks.values() if inode]
    wait_for_tick(top, max(times, default=0))
    return any(changed % 10**7 for changed in times)


def unshare(top: Path, marks: Survey) -> None:
    """Replace each hard link with a copy.

    Package managers link files from a store. An edit through such a link would reach the store and
    every other workspace, and each new link elsewhere would look like an edit here.
    """
    linked = [path for path, (_, _, names) in marks.items() if names > 1]
    for path in linked:
        copy = f"{top}/{posixpath.dirname(path)}/.ariadne-copy"
        with suppress(OSError):
            shutil.copy2(f"{top}/{path}", copy, follow_symlinks=False)
            os.replace(copy, f"{top}/{path}")
    mark_again(top, marks, linked)


def is_gits(path: str) -> bool:
    """Whether it belongs to a Git folder: the workspace's, or a submodule's."""
    return "/.git/" in f"/{path}/"
