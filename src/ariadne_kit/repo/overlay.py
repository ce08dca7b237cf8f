"""Files that only the agent sees: laid just before it starts, and lifted before its snapshot.

Paths start at the top of the repository. Everything here blocks.
"""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from .files import clear, folders_above, is_direct, remove_if_empty, remove_tree, walk
from .ignored import is_known_cache


class PastFile(NamedTuple):
    content: bytes
    """For a link, where it leads."""
    executable: bool = False
    link: bool = False

    def write(self, path: Path) -> None:
        """Nothing may be at `path` yet."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.link:
            path.symlink_to(os.fsdecode(self.content))
        else:
            path.touch(0o777 if self.executable else 0o666, exist_ok=False)
            path.write_bytes(self.content)


class Overlay(Struct, frozen=True):
    files: dict[str, PastFile] = {}
    cleared: tuple[str, ...] = ()
    """Files and folders of which nothing stays but what `files` puts there."""

    def __bool__(self) -> bool:
        return bool(self.files or self.cleared)

    def then(self, later: "Overlay") -> "Overlay":
        """Both, and `later` has the last word."""
        places = tuple(f"{path}/" for path in later.cleared)
        kept = {p: file for p, file in self.files.items() if not f"{p}/".startswith(places)}
        return Overlay(kept | later.files, (*self.cleared, *later.cleared))


def read_file(path: Path) -> PastFile | None:
    """None for what is missing, or neither a file nor a link."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return PastFile(os.fsencode(os.readlink(path)), link=True)
    return PastFile(path.read_bytes(), bool(mode & stat.S_IXUSR)) if stat.S_ISREG(mode) else None


def link_target(path: str, link: PastFile) -> str:
    """Where a link at `path` leads, from where that path starts."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(link.content)))


class LaidOverlay:
    """An overlay in one workspace, with what it took the place of."""

    def __init__(self, top: Path, overlay: Overlay) -> None:
        self._top = top
        self._originals: dict[str, PastFile | None] = {}
        self._new_folders: set[str] = set()
        self.changes: dict[str, PastFile | None] = {}
        """What each path now holds. A file that was already as wanted is not among them."""
        for place in overlay.cleared:
            for path in self._files_at(self._real(place)):
                if path not in overlay.files:
                    self._change(path, None)
        for path, file in overlay.files.items():
            self._change(self._real(path), file)

    @property
    def displaces(self) -> bool:
        return any(self._originals.values())

    def lift(self) -> list[str]:
        """Put back what was there. Returns the paths at which the agent's own work is lost."""
        edited = [
            path
            for path, laid in self.changes.items()
            if self._read(path) not in (laid, self._originals[path])
        ]
        for path in self.changes:
            self._write(path, None)
        for folder in sorted(self._new_folders, reverse=True):
            self._remove_caches(folder)
            remove_if_empty(self._top, [folder])
        for path, original in self._originals.items():
            if original:
                self._write(path, original)
        return edited

    def _real(self, path: str) -> str:
        """Through links to folders of the workspace, as `.claude/skills` often is."""
        full = self._top / path
        real = Path(os.path.realpath(full.parent), full.name)
        return real.relative_to(self._top).as_posix() if self._top in real.parents else path

    def _files_at(self, path: str) -> Iterator[str]:
        full = self._top / path
        yield from list(walk(self._top, path)) if is_direct(full) and full.is_dir() else [path]

    def _read(self, path: str) -> PastFile | None:
        with suppress(PermissionError):
            return read_file(self._top / path) if is_direct((self._top / path).parent) else None
        return None

    def _change(self, path: str, file: PastFile | None) -> None:
        if (present := self._read(path)) == file:
            return
        for folder in folders_above(path) if file else ():
            if self._read(folder[:-1]):  # A file or a link is in the way.
                self._change(folder[:-1], None)
            if not (self._top / folder).is_dir():
                self._new_folders.add(folder)
        self._originals.setdefault(path, present)
        self.changes[path] = file
        self._write(path, file)
        if file is None:
            remove_if_empty(self._top, folders_above(path))

    def _remove_caches(self, folder: str) -> None:
        """What running a laid script leaves beside it, such as `__pycache__`, is no one's work."""
        with suppress(OSError):
            if is_direct(self._top / folder):
                for name in filter(is_known_cache, os.listdir(self._top / folder)):
                    remove_tree(self._top / folder / name)

    def _write(self, path: str, file: PastFile | None) -> None:
        """Never through a link: the agent may have left one that leads anywhere."""
        full = self._top / path
        clear(self._top, [path])
        if file is None:
            return
        for folder in reversed([self._top / each for each in folders_above(path)]):
            if folder.is_symlink() or folder.is_file():
                remove_tree(folder)
            folder.mkdir(exist_ok=True)
        file.write(full)
