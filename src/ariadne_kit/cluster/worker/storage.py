"""A worker's own folder: the inputs that it has been sent, and its running attempts' records."""

import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.repo import PREPARATION_CACHE, remove_stale_workspaces, vacate_slots
from ariadne_kit.runtime import lock_file

from ..messages import InputPiece

KEPT_INPUT_BYTES = 4 * 2**30
_PREFIX = "ariadne-worker-"


class HeldFolder:
    """A new folder, locked for as long as its process lives, so that the next can clear it up."""

    def __init__(self, parent: Path, prefix: str) -> None:
        unnamed = Path(tempfile.mkdtemp(prefix=".", dir=parent))
        self._prefix = prefix
        self._lock = os.open(unnamed, os.O_RDONLY)
        lock_file(self._lock, wait=True)
        self.path = unnamed.rename(parent / f"{prefix}{secrets.token_hex(8)}")

    async def clear_abandoned(self) -> None:
        for folder in self.path.parent.glob(f"{self._prefix}*"):
            with suppress(OSError):
                lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
                try:
                    if os.fstat(lock).st_uid == os.getuid() and lock_file(lock):
                        await _remove(folder)
                finally:
                    os.close(lock)

    async def close(self) -> None:
        await _remove(self.path)
        os.close(self._lock)


class Storage(HeldFolder):
    def __init__(self, parent: Path) -> None:
        super().__init__(parent, _PREFIX)
        # Inputs hold the hidden tests, which an agent that looks around must not come across.
        private = self.path / "private" / secrets.token_hex(16)
        self.inputs, self.attempts = private / "inputs", private / "attempts"
        self.inputs.mkdir(parents=True)
        self.attempts.mkdir()
        private.parent.chmod(0o300)

    def has(self, name: str) -> bool:
        try:
            os.utime(self.inputs / name)
        except FileNotFoundError:
            return False
        return True

    def receive(self, session: str, piece: InputPiece) -> None:
        """Write one piece of an input file.

        A piece may come twice, when a trial is cancelled in the middle of sending it.
        """
        partial = self.inputs / f"{piece.name}.{session}.part"
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(piece.offset)
            file.write(piece.data)
        if piece.last:
            partial.rename(self.inputs / piece.name)

    def trim(self) -> None:
        """Remove the least recently used inputs past the limit. Call it only between batches."""
        room = KEPT_INPUT_BYTES
        for path in sorted(self.inputs.iterdir(), key=os.path.getmtime, reverse=True):
            room -= path.stat().st_size
            if room < 0 or path.suffix == ".part":
                path.unlink()


async def _remove(folder: Path) -> None:
    """With what a worker's attempts keep elsewhere. A local cluster's folder holds its workers'."""
    for inner in folder.glob(f"*/{_PREFIX}*"):
        await _remove(inner)
    with suppress(OSError, AriadneError):
        (folder / "private").chmod(0o700)
        for root in folder.glob("private/*/attempts/*"):
            await remove_stale_workspaces(root)
        for cache in folder.glob(f"private/*/{Path(PREPARATION_CACHE).name}"):
            await trio.to_thread.run_sync(vacate_slots, cache)
    await trio.to_thread.run_sync(shutil.rmtree, folder, True)
