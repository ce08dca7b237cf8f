"""Keeps what preparations made, one file for each. Everything here blocks.

A file holds the content of its outputs, one after another, then a list of them, then its inputs,
and last the footer that says where those two begin. It is renamed into place whole and never
changed, so readers need no lock, and one that has it open does not mind its removal. A checksum
for each part shows damage.
"""

import os
import secrets
import shutil
import stat
import struct
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec.structs import replace

from ariadne_kit.documents import printable
from ariadne_kit.runtime import lock_file

from .files import clear
from .inputs import Cause, Inputs, Listing
from .preparation import PLACE, Circumstances, ObservedPreparation, is_only_bytecode

MOST_BYTES = 8 * 2**30
MOST_ENTRIES = 256
UNUSED_SECONDS = 14 * 86_400
# The number is the version of the format. A file of any other is never read, and expires.
_SUFFIX = ".v1"
_FOOTER = struct.Struct("<QQII")
_BLOCK = 2**20
_SPARE_BYTES = 2**29
DAMAGED = (OSError, ValueError, struct.error, msgspec.MsgspecError)
"""What reading a file that is damaged, or restoring from it, may raise."""


class NotCached(Exception):
    """Its message says why."""


class _Output(NamedTuple):
    mode: int
    """0 for a path that the preparation removed."""
    modified: int = 0
    offset: int = 0
    size: int = 0
    checksum: int = 0
    needs: bytes = b""
    """Where a link leads, if that is outside the workspace, as an environment's Python is."""


class CachedPreparation:
    """Holds its file open. Its methods raise the errors in `DAMAGED`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        try:
            end = self._file.seek(-_FOOTER.size, os.SEEK_END)
            outputs_at, inputs_at, *checksums = _FOOTER.unpack(self._file.read())
            self._outputs_part = (outputs_at, inputs_at - outputs_at, checksums[0])
            data = b"".join(self._blocks(inputs_at, end - inputs_at, checksums[1]))
            self.inputs = msgspec.msgpack.decode(data, type=Inputs)
        except BaseException:
            self.close()
            raise
        self._outputs: dict[str, _Output] | None = None

    def close(self) -> None:
        self._file.close()

    @property
    def outputs(self) -> dict[str, _Output]:
        if self._outputs is None:
            data = b"".join(self._blocks(*self._outputs_part))
            self._outputs = msgspec.msgpack.decode(data, type=dict[str, _Output])
        return self._outputs

    def restore(self, top: Path, paths: Collection[str], present: Collection[str]) -> list[str]:
        """Make these outputs as the preparation left them, and return those that then exist.

        `present` holds every path at which something may be in the way.
        """
        wanted = sorted((path, self.outputs[path]) for path in paths)
        clear(top, (p for p, each in wanted if p in present and not stat.S_ISDIR(each.mode)))
        made = [(path, output) for path, output in wanted if output.mode]
        folders = set()
        for path, output in made:
            full = f"{top}/{path}"
            if (folder := os.path.dirname(full)) not in folders:
                os.makedirs(folder, exist_ok=True)
                folders.add(folder)
            if not stat.S_ISDIR(output.mode):
                self._write(full, output)
        for path, output in reversed(made):
            if stat.S_ISDIR(output.mode):
                os.chmod(f"{top}/{path}", stat.S_IMODE(output.mode))
        return [path for path, _ in made]

    def _write(self, full: str, output: _Output) -> None:
        blocks = self._blocks(output.offset, output.size, output.checksum)
        if stat.S_ISLNK(output.mode):
            os.symlink(b"".join(blocks), full)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(full, flags, stat.S_IMODE(output.mode)), "wb") as file:
                file.writelines(blocks)
        # Compiled Python modules hold the times of their sources.
        os.utime(full, ns=(output.modified, output.modified), follow_symlinks=False)

    def misfit(self, now: Circumstances, files: Listing, tests: Collection[str]) -> Cause | None:
        """Why it cannot stand in for preparing these files, if it cannot."""
        inputs = self.inputs
        if not self.path.name.startswith(now.digest):
            return now.changed_since(inputs) or Cause("a setting changed")
        if cause := inputs.changed_file(files, tests) or now.changed_since(inputs):
            return cause
        for path, output in self.outputs.items():
            if path in files and path not in inputs.files:
                return Cause.of_file(path, inputs.prefix, "is new")
            if output.needs and not os.path.exists(output.needs):
                return Cause(f"{printable(os.fsdecode(output.needs))} is gone")
        return None

    def _blocks(self, offset: int, size: int, checksum: int) -> Iterator[bytes]:
        found, end = 0, offset + size
        if end > os.fstat(self._file.fileno()).st_size:
            raise ValueError("damaged")
        for start in range(offset, end, _BLOCK):
            block = os.pread(self._file.fileno(), min(_BLOCK, end - start), start)
            found = zlib.crc32(block, found)
            yield block
        if found != checksum:
            raise ValueError("damaged")


def find_preparation(
    folder: Path, now: Circumstances, files: Listing, tests: Collection[str] = ()
) -> CachedPreparation | Cause | None:
    """One that fits, or else why the likeliest does not. None if there is none at all."""
    paths = [path for path, _ in _by_last_use(folder) if path.suffix == _SUFFIX]
    causes = []
    for path in [each for each in paths if each.name.startswith(now.digest)] or paths[:1]:
        with suppress(*DAMAGED), ExitStack() as unless_it_fits:
            found = CachedPreparation(path)
            unless_it_fits.callback(found.close)
            if cause := found.misfit(now, files, tests):
                causes.append(cause)
                continue
            os.utime(path)
            unless_it_fits.pop_all()
            return found
    # One that differs in no file was made in another place, and so for the same files as these.
    return min(causes, key=lambda cause: cause.path is not None, default=None)


def add_preparation(
    folder: Path, top: Path, seen: ObservedPreparation, now: Circumstances, *, unique: str | None
) -> CachedPreparation:
    """Raises NotCached.

    `unique` is the part of the workspace's path that no later one will have, if there is any.
    """
    outputs, inputs = seen.outputs, seen.inputs
    if not outputs:
        raise NotCached("it made nothing in the workspace, so its work lies elsewhere")
    if is_only_bytecode(outputs):  # Its sources are no inputs, so it could show a later commit's.
        raise NotCached("it made nothing but Python's bytecode")
    if "the variable ARIADNE_RUN_ID" in inputs.facts:
        raise NotCached("it uses ARIADNE_RUN_ID")
    if unique is None:
        inputs = replace(inputs, facts=inputs.facts | {PLACE: now.possible[PLACE]})
    path = folder / f"{now.digest}-{secrets.token_hex(8)}{_SUFFIX}"
    partial = path.with_suffix(".partial")
    try:
        # What `.worktreeinclude` names is often secret, and preparation may have copied it.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        room = min(MOST_BYTES, shutil.disk_usage(folder).free // 2 - _SPARE_BYTES)
        with partial.open("xb") as file:
            lock_file(file.fileno(), wait=True)
            packer = _Packer(file, top, room, unique)
            listed = msgspec.msgpack.encode({each: packer.add(each) for each in outputs})
            start, described = file.tell(), msgspec.msgpack.encode(inputs)
            sums = (zlib.crc32(listed), zlib.crc32(described))
            file.writelines([listed, described, _FOOTER.pack(start, start + len(listed), *sums)])
            file.flush()
            partial.rename(path)
        added = CachedPreparation(path)
    except DAMAGED as error:
        raise NotCached(f"it could not be stored: {printable(str(error))}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
    remove_preparations(folder, UNUSED_SECONDS)
    return added


class _Packer:
    def __init__(self, file: BinaryIO, top: Path, room: int, unique: str | None) -> None:
        self._file = file
        self._top = top
        self._room = room
        self._unique = os.fsencode(unique or "")

    def add(self, path: str) -> _Output:
        full = f"{self._top}/{path}".removesuffix("/")
        try:
            found = os.lstat(full)
        except (FileNotFoundError, NotADirectoryError):
            return _Output(0)
        if stat.S_ISDIR(found.st_mode) != path.endswith("/"):
            return _Output(0)
        offset, checksum, needs, last = self._file.tell(), 0, b"", b""
        if stat.S_ISDIR(found.st_mode):
            return _Output(found.st_mode)
        if offset + found.st_size > self._room:
            raise NotCached("what it made is too large for the cache, or for the disk")
        for block in _content(full, found.st_mode):
            if self._unique and self._unique in last[-len(self._unique) :] + block:
                raise NotCached(
                    f"{printable(path)} holds the worktree's path, which is new each time. "
                    "Set `execution.worktree.private: true`"
                )
            self._file.write(block)
            checksum, last = zlib.crc32(block, checksum), block
        leads_out = os.path.isabs(last) and not last.startswith(os.fsencode(self._top.parent))
        if stat.S_ISLNK(found.st_mode) and leads_out and os.path.exists(last):
            needs = last
        size = self._file.tell() - offset
        return _Output(found.st_mode, found.st_mtime_ns, offset, size, checksum, needs)


def _content(full: str, mode: int) -> Iterator[bytes]:
    if stat.S_ISLNK(mode):
        yield os.readlink(os.fsencode(full))
    elif stat.S_ISREG(mode):
        with open(full, "rb", buffering=0) as file:
            while block := file.read(_BLOCK):
                yield block
    else:
        raise NotCached("it made a socket or a pipe")


def remove_preparations(folder: Path, unused_seconds: float, *, dry_run: bool = False) -> int:
    """Remove what was not used for so long, and the oldest beyond the limits. Counts the bytes."""
    freed = kept = 0
    for number, (path, found) in enumerate(_by_last_use(folder), 1):
        is_old = time.time() - found.st_mtime >= unused_seconds or _is_abandoned(path)
        if is_old or number > MOST_ENTRIES or kept + found.st_size > MOST_BYTES:
            with suppress(OSError):
                if not dry_run:
                    path.unlink()
                freed += found.st_size
        else:
            kept += found.st_size
    return freed


def _is_abandoned(path: Path) -> bool:
    """Whether its writer was killed: one that lives holds a lock on it."""
    with suppress(OSError), path.open("rb") as file:
        return path.suffix == ".partial" and lock_file(file.fileno())
    return False


def _by_last_use(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """Its files, latest first."""
    files = []
    for path in folder.glob("*.*"):
        with suppress(FileNotFoundError):
            files.append((path, path.stat()))
    return sorted(files, key=lambda each: -each[1].st_mtime_ns)
