"""Each workspace's scratch folder, which also says whether its process lives. These block."""

import os
import time
from collections import defaultdict
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from ariadne_kit.documents import encode_record, write_atomic
from ariadne_kit.runtime import Owner, lock_file

from .checkout import STATE_FOLDER, Checkout
from .files import remove_tree

_SCRATCH = f"{STATE_FOLDER}/scratch"
# A claim gets its owner right after its folder, so one without is either newborn or dead.
_UNOWNED_SECONDS = 10
# The locks on this process's claims, which outlast a change of host name. See `Owner.is_alive`.
_claims: dict[Path, BinaryIO] = {}
# Those that no workspace uses just now, for each project.
_spare_claims: defaultdict[Path, list[Path]] = defaultdict(list)


def scratch_folder(root: Path, workspace_id: str) -> Path:
    return root / _SCRATCH / workspace_id


def snapshot_folder(source: Checkout, workspace_id: str) -> Path:
    """For an attempt in the user's checkout: out of the reach of the agent's `git clean -x`."""
    return source.git_dir / f"ariadne-{workspace_id}"


def claim(root: Path, workspace_id: str) -> None:
    """Make the workspace's scratch folder, which says who uses the workspace.

    It is made first and removed last, so finding what a crash left means reading only these.
    """
    folder = scratch_folder(root, workspace_id)
    with suppress(IndexError):
        if _move_claim(_spare_claims[root].pop(), folder):
            return
    folder.mkdir(parents=True)
    write_atomic(folder / "owner.json", encode_record(Owner.current()), sync=False)
    _claims[folder] = (folder / "owner.json").open("rb")
    lock_file(_claims[folder].fileno(), wait=True)


def release(root: Path, workspace_id: str) -> None:
    with _claims.pop(scratch_folder(root, workspace_id), nullcontext()):
        remove_tree(scratch_folder(root, workspace_id))


def pass_on_claim(root: Path, workspace_id: str) -> None:
    """As `release`, but keep the emptied folder for the next claim, or for `release_spares`.

    For an attempt that needs no checkout, making and removing it would be a tenth of the cost.
    """
    folder, spare = scratch_folder(root, workspace_id), scratch_folder(root, f"idle-{workspace_id}")
    with suppress(OSError):
        if folder in _claims and not folder.is_symlink():
            for name in set(os.listdir(folder)) - {"owner.json"}:
                remove_tree(folder / name)
            if _move_claim(folder, spare):
                _spare_claims[root].append(spare)
                return
    release(root, workspace_id)


def release_spares(root: Path) -> None:
    for spare in _spare_claims.pop(root, ()):
        with suppress(OSError):
            release(root, spare.name)


def _move_claim(old: Path, new: Path) -> bool:
    """False if it is no longer as it was made, as after an agent's `git clean -x`."""
    lock = _claims.pop(old)
    with suppress(OSError):
        if os.path.samestat(os.fstat(lock.fileno()), os.stat(old / "owner.json")):
            _claims[old.rename(new)] = lock
            return True
    lock.close()
    return False


def is_in_use(root: Path, workspace_id: str) -> bool:
    """Whether a process that may be alive has claimed the workspace."""
    folder = scratch_folder(root, workspace_id)
    try:
        lock = folder / "owner.json"
        return msgspec.json.decode(lock.read_bytes(), type=Owner).is_alive(lock)
    except FileNotFoundError:
        try:
            return time.time() - folder.stat().st_mtime < _UNOWNED_SECONDS
        except FileNotFoundError:
            return False
    except (ValueError, msgspec.MsgspecError):
        return False


def dead_claims(root: Path) -> list[str]:
    names = sorted(folder.name for folder in (root / _SCRATCH).glob("*"))
    return [name for name in names if not is_in_use(root, name)]
