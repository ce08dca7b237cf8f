"""Spares Git from reading a new checkout all over again at every step of a snapshot.

Git compares times by the second. So it distrusts each file written in the same second as the
index, and hashes it whenever the index is read or written (see "racy Git" in its documentation).
In a new checkout that can be every file. Dating the index a second later stops that, and
nanoseconds tell which files were really rewritten, so that Git can be made to read only those.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from .files import FileReader, Stamp, wait_for_tick, walk
from .survey import Survey

_SECOND = 10**9


class FreshFiles:
    """The files written in the last second of a checkout. Everything here blocks."""

    def __init__(self, top: Path, index: Path) -> None:
        self._top = top
        self._reader = FileReader(top)
        self._index = index
        written = index.stat().st_mtime_ns
        self._second = written // _SECOND
        # Some file systems keep only seconds, or hundredths.
        self.precise = written % 10**7 != 0
        self.vouching = True
        self.missed: list[str] = []
        stamps = ((path, self._reader.stamp(path)) for path in walk(top, ""))
        self._checked_out = {
            path: stamp
            for path, stamp in stamps
            if stamp and stamp.modified // _SECOND >= self._second
        }
        self._latest = dict(self._checked_out)
        wait_for_tick(top, written)

    @property
    def marks(self) -> Survey:
        """Of these files as they were checked out."""
        return {path: (each.inode, each.changed, 1) for path, each in self._checked_out.items()}

    def check(self) -> None:
        """Find the files that were rewritten in a way that Git would miss.

        If one of them tells Git how to read the others, this stops vouching, for good.
        """
        stamps = ((path, old, self._reader.stamp(path)) for path, old in self._latest.items())
        self.missed = [
            path
            for path, old, new in stamps
            if new and new != old and _looks_the_same_to_git(old, new)
        ]
        if any("/.git" in f"/{path}" for path in self.missed):
            self.vouching = False

    def edited(self, paths: Iterable[str]) -> list[str]:
        """Of the paths that Git finds changed, those that were written since the checkout.

        The others were committed with line endings that their attributes now rule out.
        """
        stamps = {path: self._reader.stamp(path) for path in paths}
        self._latest = {path: stamp for path, stamp in (self._latest | stamps).items() if stamp}
        times = (stamp.changed for stamp in stamps.values() if stamp)
        wait_for_tick(self._top, max(times, default=0))
        return [p for p, stamp in stamps.items() if not stamp or stamp != self._checked_out.get(p)]

    def date_index(self) -> None:
        """Call before Git reads the index."""
        second = self._second + 1 if self.vouching else self._second
        if not self.vouching or self._index.stat().st_mtime < second:
            os.utime(self._index, (second, second))


def _looks_the_same_to_git(old: Stamp, new: Stamp) -> bool:
    return old.size == new.size and old.modified // _SECOND == new.modified // _SECOND
