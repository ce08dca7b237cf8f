"""The folder, outside the project, that holds one private or sealed workspace. These block.

    <temporary folder>/ariadne-<random>/<random>/trial/{workspace,tmp}

The outer folder can be passed through but not listed, so one trial that looks around in the
temporary folder does not find another.

Environments hold absolute paths, so a cached preparation must appear where it was made. For that,
attempts take turns at a *slot*: a path that the cache remembers, behind a lock. Between two of
them the prepared folders are parked there, which is far quicker than writing them again.
"""

import errno
import itertools
import os
import re
import secrets
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from ariadne_kit.runtime import lock_file

from .files import is_direct, outermost, remove_large_tree, remove_tree
from .survey import Survey, is_gits

_NOTE = "hideout"
_NAME = re.compile(r"ariadne-[0-9a-f]{12}")
_SLOTS = "slots"


class Hideout:
    def __init__(self, root: Path, notes: Path) -> None:
        """A note in the folder `notes` says where it is, for after a crash."""
        self._notes = notes
        temporary = _temporary_folder(root.resolve())
        outer = _noted(notes)
        if outer is None or outer.parent != temporary or not _is_ours_or_free(outer):
            remove_hideout(notes)
            outer = temporary / f"ariadne-{secrets.token_hex(6)}"
            (notes / _NOTE).write_bytes(os.fsencode(outer))
            (notes / "inner").write_text(secrets.token_hex(6))
        self._outer = outer
        self.top = outer / (notes / "inner").read_text() / "trial" / "workspace"
        self.empty()

    def empty(self) -> None:
        """Leave an empty workspace and temporary folder, and nothing in the folders above them."""
        with suppress(FileExistsError):
            self._outer.mkdir(mode=0o300)
        self._remove_all_but({"parked"}, self._outer)
        self.top.mkdir(parents=True)
        (self.top.parent / "tmp").mkdir()

    def tidy(self) -> None:
        """Remove what was put above the workspace's own folder, where tools would find it."""
        inner = self.top.parents[1]
        self._remove_all_but({"parked", inner.name}, self._outer)
        self._remove_all_but({"trial"}, inner)

    def _remove_all_but(self, names: Collection[str], folder: Path) -> None:
        if not is_direct(folder):
            raise NotADirectoryError(errno.ENOTDIR, "It was replaced by a link", str(folder))
        folder.chmod(0o700)
        for name in set(os.listdir(folder)).difference(names):
            remove_tree(folder / name)
        self._outer.chmod(0o300)

    def park(self, preparation: str, marks: Survey) -> None:
        """Keep the folders among a preparation's outputs, which are as in `marks`, for `unpark`."""

    def unpark(self, preparation: str | None) -> Survey:
        """Put back what was parked, if it is of this preparation. Returns how it should be."""
        return {}

    def close(self) -> None:
        """Raises OSError if anything is left."""
        remove_hideout(self._notes)


class _Parked(msgspec.Struct):
    preparation: str
    folders: list[str]
    marks: Survey


class Slot(Hideout):
    def __init__(self, root: Path, cache: Path) -> None:
        """The first of the cache's slots that is free."""
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        folders = (cache / _SLOTS / str(number) for number in itertools.count())
        notes, self._lock = next((each, lock) for each in folders if (lock := _take(each)))
        try:
            (notes / "busy").touch()
            super().__init__(root, notes)
        except BaseException:
            self._lock.close()
            raise
        self._parked = self._outer / "parked"

    def park(self, preparation: str, marks: Survey) -> None:
        folders = [p for p in outermost(marks) if p.endswith("/") and not is_gits(p)]
        with suppress(OSError):
            self._drop_parked()
            self._parked.mkdir()
            for number, folder in enumerate(folders):
                if is_direct(full := Path(os.path.normpath(self.top / folder))):
                    with suppress(OSError):
                        full.rename(self._parked / str(number))
            listed = msgspec.msgpack.encode(_Parked(preparation, folders, marks))
            (self._notes / "parked").write_bytes(listed)

    def unpark(self, preparation: str | None) -> Survey:
        marks: Survey = {}
        with suppress(OSError, ValueError, msgspec.MsgspecError):
            parked = msgspec.msgpack.decode((self._notes / "parked").read_bytes(), type=_Parked)
            for number, folder in enumerate(parked.folders):
                kept = self._parked / str(number)
                if parked.preparation == preparation and is_direct(kept) and kept.is_dir():
                    with suppress(OSError):
                        kept.rename(self.top / folder)
                        marks = parked.marks
        self._drop_parked()
        return marks

    def _drop_parked(self) -> None:
        (self._notes / "parked").unlink(missing_ok=True)
        remove_tree(self._parked)

    def close(self) -> None:
        with self._lock:
            if os.path.lexists(self._parked):
                self._remove_all_but({"parked"}, self._outer)
            else:
                remove_hideout(self._notes)
            (self._notes / "busy").unlink(missing_ok=True)


def _take(notes: Path) -> BinaryIO | None:
    """A slot's lock, or None if it is in use."""
    notes.mkdir(parents=True, exist_ok=True)
    lock = (notes / "lock").open("ab")
    if not lock_file(lock.fileno()):
        lock.close()
        return None
    if (notes / "busy").exists():
        # Its last user was killed. That one's agent may not have ended yet, and knows the path.
        with suppress(OSError):
            remove_hideout(notes)
        for name in (_NOTE, "parked", "busy"):
            (notes / name).unlink(missing_ok=True)
    return lock


def vacate_slots(cache: Path) -> None:
    """Remove from the temporary folder all that belongs to slots which are not in use."""
    for notes in (cache / _SLOTS).glob("*"):
        with suppress(OSError):
            if lock := _take(notes):
                with lock:
                    (notes / "parked").unlink(missing_ok=True)
                    remove_hideout(notes)


def remove_hideout(notes: Path) -> bool:
    """Says whether there was one. Raises OSError if anything is left."""
    outer = _noted(notes)
    if outer is None or not os.path.lexists(outer) or outer.lstat().st_uid != os.getuid():
        return False
    if not outer.is_symlink():
        outer.chmod(0o700)
    remove_large_tree(outer)
    return True


def _noted(notes: Path) -> Path | None:
    try:
        outer = Path(os.fsdecode((notes / _NOTE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    # A damaged note never chooses some other folder.
    return outer if outer.is_absolute() and _NAME.fullmatch(outer.name) else None


def _is_ours_or_free(outer: Path) -> bool:
    """Another user can see a slot's name, and could take it while it is vacant."""
    with suppress(FileExistsError):
        outer.mkdir(mode=0o300)
    return is_direct(outer) and outer.is_dir() and outer.stat().st_uid == os.getuid()


def _temporary_folder(root: Path) -> Path:
    """Never one in the project, and if there is a choice, none that holds the project."""
    choices = (Path(name).resolve() for name in (tempfile.gettempdir(), "/var/tmp", "/tmp"))
    usable = [
        folder
        for folder in choices
        if os.access(folder, os.W_OK | os.X_OK) and not folder.is_relative_to(root)
    ]
    if not usable:
        raise OSError("there is no temporary folder outside the project; set TMPDIR to one")
    return min(usable, key=root.is_relative_to)
