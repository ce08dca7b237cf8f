"""Locks that are held for as long as their holder or any of its commands is alive."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.repo.locks import hold_lock
from ariadne_kit.runtime import Owner

from .store import Store

# The longest grace period, and then some for KILL.
_SWEEP_SECONDS = 40
# A reader that asks whether a batch is running holds its lock for a moment.
_PROBE_SECONDS = 0.2
_BATCH_LOCK = "owner"


def owner_lives(folder: Path, owner: Owner) -> bool:
    """Whether the process that began the batch in `folder` still runs. Every command asks here."""
    return owner.is_alive(folder / _BATCH_LOCK)


@asynccontextmanager
async def hold_checkout(store: Store) -> AsyncIterator[None]:
    """Be the only one who works in the user's own checkout."""

    def busy(holder: str) -> AriadneError:
        return AriadneError(
            "CHECKOUT_BUSY",
            f"Another Ariadne command{holder} is working in this checkout.",
            correction="Wait for it, stop it with `ariadne cancel`, or use --isolation worktree.",
            exit_code=ExitCode.REPOSITORY,
        )

    async with _hold(store.home / "locks" / "checkout.lock", busy):
        yield


@asynccontextmanager
async def hold_batch(store: Store, batch_id: str) -> AsyncIterator[None]:
    """Be the only one who runs or resumes this batch."""

    def busy(holder: str) -> AriadneError:
        return AriadneError(
            "BATCH_NOT_RESUMABLE",
            f"Batch {batch_id} is being run or resumed by another command{holder}.",
            correction="Watch it with `ariadne ps`.",
            exit_code=ExitCode.NOT_FOUND,
        )

    async with _hold(store.batches / batch_id / _BATCH_LOCK, busy):
        yield


@asynccontextmanager
async def _hold(path: Path, busy: Callable[[str], AriadneError]) -> AsyncIterator[None]:
    path.parent.mkdir(exist_ok=True)
    holder = Owner.read(path)
    # A holder that died leaves its wardens holding the lock until they have swept.
    wait = _SWEEP_SECONDS if holder and not holder.is_alive(path) else _PROBE_SECONDS
    async with hold_lock(path, wait=wait, busy=busy(f" (process {holder.pid})" if holder else "")):
        path.write_bytes(msgspec.json.encode(Owner.current()))
        yield
