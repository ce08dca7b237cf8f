"""Loose files as one archive, and back into a tree. Everything here blocks."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from .files import remove_tree

if TYPE_CHECKING:
    from tarfile import TarFile


def write_archive(target: Path, folder: Path, paths: Iterable[str], suffix: str = "") -> None:
    """The same files always give the same bytes. Only files and links are kept.

    A name that ends with `suffix` is stored without it.
    """
    import tarfile

    with tarfile.open(target, "w") as archive:
        for path in sorted(paths):
            member, found = tarfile.TarInfo(path.removesuffix(suffix)), os.lstat(folder / path)
            if stat.S_ISLNK(found.st_mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(folder / path)
                archive.addfile(member)
            elif stat.S_ISREG(found.st_mode):
                member.mode, member.size = found.st_mode & 0o777, found.st_size
                with (folder / path).open("rb") as file:
                    archive.addfile(member, file)


def archived_paths(source: Path) -> list[str]:
    with _opened(source) as archive:
        return archive.getnames()


def archived_contents(source: Path) -> Iterator[tuple[str, int, bytes]]:
    """Each path, with its mode as Git would record it, and its content or where it links to."""
    with _opened(source) as archive:
        for member in archive:
            if member.issym():
                yield member.name, 0o120000, os.fsencode(member.linkname)
            elif content := archive.extractfile(member):
                mode = 0o100755 if member.mode & stat.S_IXUSR else 0o100644
                yield member.name, mode, content.read()


def lay_archive(source: Path, top: Path, prefix: str = "", *, overwrite: bool) -> list[str]:
    """Put the files below `top`, and never anywhere else. Returns the paths written."""
    laid = []
    with _opened(source) as archive:
        for member in archive:
            path = prefix + member.name
            if not _make_room(top, path, overwrite=overwrite):
                continue
            if member.issym():
                (top / path).symlink_to(member.linkname)
            elif content := archive.extractfile(member):
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(top / path, flags, member.mode), "wb") as file:
                    shutil.copyfileobj(content, file)
            laid.append(path)
    return laid


def _opened(source: Path) -> "TarFile":
    import tarfile  # It is large, and most batches have no archive.

    return tarfile.open(source)


def _make_room(top: Path, path: str, *, overwrite: bool) -> bool:
    """Make the folders above `path`, and free its name. False if that takes overwriting.

    A link on the way is followed only if it leads to a folder inside `top`.
    """
    *folders, name = parts = PurePosixPath(path).parts
    if ".." in parts or path.startswith("/"):
        return False
    current = top
    for part in folders:
        current /= part
        if os.path.isdir(current) and current.resolve().is_relative_to(top):
            if not os.access(current, os.W_OK | os.X_OK):
                current.chmod(0o755)
            continue
        if os.path.lexists(current):
            if not overwrite:
                return False
            current.unlink()
        current.mkdir()
    if os.path.lexists(current / name):
        if not overwrite:
            return False
        remove_tree(current / name)
    return True
