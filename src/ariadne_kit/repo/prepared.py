"""What preparation made in one workspace, and the way back to that. Everything here blocks."""

import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .files import clear, folders_above
from .ignored import is_known_cache
from .inputs import Inputs
from .preparation_cache import CachedPreparation
from .survey import BESIDE, Survey, is_gits, mark_again, settle, survey, touched

_LARGEST_KEPT = 2**24


class Prepared(NamedTuple):
    """A workspace as it was just before the agent."""

    marks: Survey
    outputs: Collection[str] = ()
    inputs: Inputs | None = None
    cached: CachedPreparation | None = None

    @classmethod
    def restored(
        cls, top: Path, cached: CachedPreparation, parked: Survey, *, beside: bool
    ) -> "Prepared":
        """Lay a cached preparation into a new checkout. Raises the errors in `DAMAGED`.

        `parked` says how the outputs that are already there should be. An earlier attempt worked
        among them, so only those that nobody has written to since are trusted.
        """
        marks, outputs = survey(top, beside=beside), cached.outputs
        if not settle(top, parked):
            parked = dict.fromkeys(parked, (0, 0, 0))
        strays = [
            path
            for path in marks.keys() - outputs.keys()
            if not is_gits(path) and any(folder in parked for folder in folders_above(path))
        ]
        clear(top, strays)
        stale = [path for path in outputs if path not in marks or marks[path] != parked.get(path)]
        made = cached.restore(top, stale, marks)
        for path in (*strays, *stale):
            marks.pop(path, None)
        mark_again(top, marks, made)
        return cls(marks, outputs, cached.inputs, cached)


class Rewinder:
    """Undoes, in place, all that was done to a workspace since it was prepared."""

    def __init__(self, top: Path, prepared: Prepared, packs: Mapping[str, Path]) -> None:
        """`packs` has the originals of large files in the Git folder, which are not kept here."""
        self._top = top
        self._prepared = prepared
        self._packs = packs
        self._outputs = frozenset(prepared.outputs)
        self.sees_every_write = settle(top, prepared.marks)
        self._kept: dict[str, tuple[bytes, int]] = {}
        for path in filter(is_gits, prepared.marks):
            found = os.lstat(top / path)
            if stat.S_ISREG(found.st_mode) and found.st_size <= _LARGEST_KEPT and path not in packs:
                self._kept[path] = ((top / path).read_bytes(), found.st_mode)

    def touched(self, *, has_services: bool) -> list[str]:
        paths = touched(self._prepared.marks, survey(self._top, beside=True))
        # A service's temporary files are its own business.
        return [path for path in paths if not (has_services and path.startswith(f"{BESIDE}tmp/"))]

    def first_lost(self, paths: Collection[str], *, has_services: bool) -> str | None:
        """One of these untracked paths that only a new preparation can put right."""
        marks, cached = self._prepared.marks, self._prepared.cached
        for path in paths:
            if path.endswith("/") or path in self._kept or path in self._packs:
                continue
            if path in self._outputs:
                if not cached and not _is_disposable(path):
                    return path
            elif path in marks or (has_services and not (is_gits(path) or path.startswith(BESIDE))):
                return path
        return None

    def undo(self, paths: Collection[str]) -> None:
        """Leaves nothing at the paths of tracked files. Raises the errors in `DAMAGED`."""
        top, marks, cached = self._top, self._prepared.marks, self._prepared.cached
        folders = [path for path in paths if path.endswith("/") and path in marks]
        for path in folders:
            with suppress(OSError):
                if not (top / path).is_symlink() and (top / path).is_dir():
                    (top / path).chmod(stat.S_IMODE(marks[path][1]))
        clear(top, set(paths).difference(folders))
        for path in folders:
            (top / path).mkdir(stat.S_IMODE(marks[path][1]), exist_ok=True)
        for path in paths:
            if path in self._packs:
                shutil.copyfile(self._packs[path], top / path)
            elif path in self._kept:
                content, mode = self._kept[path]
                (top / path).write_bytes(content)
                (top / path).chmod(mode)
        if cached:
            outputs = self._outputs.intersection(paths).difference(self._kept)
            mark_again(top, marks, cached.restore(top, outputs, ()))


def _is_disposable(path: str) -> bool:
    """Whether whatever needs the file makes it again by itself."""
    caches = ("/__pycache__/", "/node-compile-cache/", "/.cache/", "/.vite/")
    return is_known_cache(path) and any(name in f"/{path}" for name in caches)
