"""Tells which files of a tree were touched, whatever Git thinks of them. Everything blocks."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from ._fresh_files import wait_for_tick

# A file's inode and the time of its last change, which no program can set. For a folder, 0 and
# its mode.
_Mark = tuple[int, int]


class Survey:
    """Every file, link and folder below `top` at one moment. A folder's path ends in a slash."""

    def __init__(self, top: Path) -> None:
        self.marks: dict[str, _Mark] = {}
        self.empty_folders: set[str] = set()
        pending = [""]
        while pending:
            folder = pending.pop()
            with suppress(OSError):
                pending += self._read(top, folder)

    def _read(self, top: Path, folder: str) -> list[str]:
        folders = []
        with os.scandir(f"{top}/{folder}") as listing:
            entries = list(listing)
        if not entries:
            self.empty_folders.add(folder)
        for entry in entries:
            try:
                found = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if stat.S_ISDIR(found.st_mode):
                folders.append(f"{folder}{entry.name}/")
                self.marks[folders[-1]] = (0, found.st_mode)
            else:
                self.marks[folder + entry.name] = (found.st_ino, found.st_ctime_ns)
        return folders

    def settle(self) -> bool:
        """Wait until a write would be seen. False where file times are too coarse for that."""
        times = [changed for inode, changed in self.marks.values() if inode]
        wait_for_tick(max(times, default=0))
        return any(changed % 10**7 for changed in times)

    def touched_since(self, earlier: "Survey") -> list[str]:
        """Sorted, so that a folder comes before what it holds."""
        return sorted({path for path, _ in self.marks.items() ^ earlier.marks.items()})
