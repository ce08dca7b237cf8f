"""A worker's own folder: the inputs that it has been sent, and its running attempts' records."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.repo import PREPARATION_CACHE
from ariadne_kit.repo.hideout import vacate_slots
from ariadne_kit.repo.inventory import remove_stale_workspaces
from ariadne_kit.runtime import HeldFolder, abandoned_folders

from ..messages import InputPiece

KEPT_INPUT_BYTES = 4 * 2**30
_PREFIX = "ariadne-worker-"


class ClusterFolder:
    """A held folder of workers' files. Removing it removes what their attempts keep elsewhere."""

    def __init__(self, prefix: str, parent: Path | None = None) -> None:
        self._prefix, self._held = prefix, HeldFolder(prefix, parent)
        self.path = self._held.path

    async def clear_abandoned(self) -> None:
        for folder in abandoned_folders(self._prefix, self.path.parent):
            await _vacate(folder)
            await trio.to_thread.run_sync(shutil.rmtree, folder, True)

    async def close(self) -> None:
        await _vacate(self.path)
        await trio.to_thread.run_sync(self._held.close)


class Storage(ClusterFolder):
    def __init__(self, parent: Path) -> None:
        super().__init__(_PREFIX, parent)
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


async def _vacate(folder: Path) -> None:
    """Remove what attempts keep elsewhere. A local cluster's folder holds its workers'."""
    for inner in folder.glob(f"*/{_PREFIX}*"):
        await _vacate(inner)
    with suppress(OSError, AriadneError):
        (folder / "private").chmod(0o700)
        for root in folder.glob("private/*/attempts/*"):
            await remove_stale_workspaces(root)
        for cache in folder.glob(f"private/*/{Path(PREPARATION_CACHE).name}"):
            await trio.to_thread.run_sync(vacate_slots, cache)
