"""Reads, walks and removes files without Git, and never through a link. Everything here blocks."""

import contextlib
import hashlib
import os
import posixpath
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

# A file written twice within one tick of the file system's clock keeps its timestamps.
_CLOCK_TICK_NS = 2 * 10**9
# Where times are kept in nanoseconds, their clock may still tick only every 10 ms.
_FINE_TICK_NS = 11 * 10**6
# With fewer folders than this side by side, a second thread does not speed up their removal.
_MANY_FOLDERS = 16
# One of each for the process, so that open files stay few. Threads start when first needed.
_syncers = ThreadPoolExecutor(16, thread_name_prefix="sync")
_removers = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), thread_name_prefix="remove")


class FileState(NamedTuple):
    mode: int
    """As Git would record it."""
    digest: str


class Stamp(NamedTuple):
    """Changes whenever a file is written. Times are in nanoseconds."""

    inode: int
    mode: int
    size: int
    modified: int
    changed: int


class FileReader:
    """Tells what files hold, reading each again only if it may have changed."""

    def __init__(self, top: Path) -> None:
        self._top = str(top)
        self._known: dict[str, tuple[Stamp, FileState]] = {}

    def stamp(self, path: str) -> Stamp | None:
        try:
            return _stamp(os.lstat(f"{self._top}/{path}"))
        except OSError:
            return None

    def state(self, path: str) -> FileState | None:
        """None for what is missing, or neither a file nor a link."""
        full = f"{self._top}/{path}"
        try:
            info = os.lstat(full)
        except OSError:
            return None
        stamp = _stamp(info)
        known = self._known.get(path)
        if known and known[0] == stamp:
            return known[1]
        if stat.S_ISLNK(info.st_mode):
            mode = 0o120000
        elif stat.S_ISREG(info.st_mode):
            mode = 0o100755 if info.st_mode & stat.S_IXUSR else 0o100644
        else:
            return None
        try:
            state = FileState(mode, _digest(full, link=mode == 0o120000))
        except OSError:
            state = FileState(mode, f"unreadable {stamp}")
        if time.time_ns() - info.st_ctime_ns > _CLOCK_TICK_NS:
            self._known[path] = (stamp, state)
        return state


def _stamp(info: os.stat_result) -> Stamp:
    fields = (info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
    return tuple.__new__(Stamp, fields)  # Twice as fast, and a checkout has many files.


def _digest(path: str, *, link: bool) -> str:
    if link:
        return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def wait_for_tick(folder: Path, since: int) -> None:
    """After this, a write in `folder` gives a file a later time than `since`."""
    deadline = min(since, time.time_ns()) + _FINE_TICK_NS
    while time.time_ns() < deadline:
        with contextlib.suppress(OSError):
            # This changes nothing but the folder's change time, and so reads the disk's clock.
            os.lchown(folder, -1, -1)
            if os.lstat(folder).st_ctime_ns > since:
                return
        time.sleep(0.0002)


def walk(top: Path, folder: str, enter: Callable[[str], bool] = lambda _: True) -> Iterator[str]:
    """The paths, relative to `top`, of all but folders below `folder`. Links are not followed."""
    pending = [folder]
    while pending:
        current = pending.pop()
        try:
            with os.scandir(top / current) as listing:
                entries = [(each.name, each.is_dir(follow_symlinks=False)) for each in listing]
        except OSError:
            continue
        for name, is_folder in entries:
            path = f"{current}/{name}" if current else name
            if name == ".git":
                continue
            if not is_folder:
                yield path
            elif enter(path):
                pending.append(path)


def clear(top: Path, paths: Iterable[str]) -> None:
    """Remove whatever is at these paths, but nothing behind a link: that is somebody else's."""
    for path in outermost(paths):
        full = Path(os.path.normpath(top / path))
        if os.path.lexists(full) and is_direct(full.parent):
            remove_tree(full)


def is_direct(path: Path) -> bool:
    """Whether no part of an absolute path is a link."""
    return os.path.realpath(path) == str(path)


def outermost(paths: Iterable[str]) -> Iterator[str]:
    """Without those that lie in a folder which is among them."""
    folder = None
    for path in sorted(paths):
        if folder is None or not path.startswith(folder):
            folder = path if path.endswith("/") else None
            yield path


def folders_above(path: str) -> Iterator[str]:
    """Innermost first, each with a final slash."""
    path = path.removesuffix("/")
    while path := posixpath.dirname(path):
        yield f"{path}/"


def remove_if_empty(top: Path, folders: Iterable[str]) -> None:
    """Remove those of these folders that hold nothing when their turn comes, and are no links."""
    for folder in folders:
        with contextlib.suppress(OSError):
            if is_direct(top / folder):
                os.rmdir(top / folder)


def remove_tree(folder: Path) -> None:
    """Remove a folder, read-only parts included. Raises OSError if anything is left."""
    try:
        mode = os.lstat(folder).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        folder.unlink()
        return
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # Go's module cache, for one, takes away the right to delete its files, and a runaway copy
    # nests folders deeper than a path may be long. So each is opened up and moved to the top.
    folder.chmod(0o700)
    pending = [folder]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as listing:
            for entry in [each for each in listing if each.is_dir(follow_symlinks=False)]:
                with contextlib.suppress(OSError):
                    os.chmod(entry, 0o700)
                    pending.append(Path(entry).rename(folder / secrets.token_hex(8)))
    shutil.rmtree(folder)


def remove_large_tree(folder: Path) -> None:
    """As `remove_tree`, with several threads. No command may still be at work in the folder."""
    level = [] if folder.is_symlink() else [str(folder)]
    jobs = []
    with contextlib.suppress(OSError):  # `remove_tree` deals with what is left.
        while 0 < len(level) < _MANY_FOLDERS:
            entries = [entry for each in level for entry in os.scandir(each)]
            entries.sort(key=os.DirEntry.inode)  # As they lie on the disk, which is quicker.
            level = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            files = [entry.path for entry in entries if not entry.is_dir(follow_symlinks=False)]
            jobs.append(_removers.submit(_unlink, files))
        jobs += (_removers.submit(shutil.rmtree, each, ignore_errors=True) for each in level)
    wait(jobs)
    remove_tree(folder)


def _unlink(files: Iterable[str]) -> None:
    for file in files:
        os.unlink(file)


def changed_names(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def sync_path(path: Path) -> None:
    """Make a file or folder survive a power cut, if it exists."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_paths(paths: Iterable[Path]) -> None:
    """Together, so that the disk can serve many with one flush."""
    list(_syncers.map(sync_path, paths))
