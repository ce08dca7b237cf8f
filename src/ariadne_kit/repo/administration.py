"""Adds and removes worktrees, and clears up after a process that died while it had one."""

import itertools
import os
import re
import shutil
import time
from collections import defaultdict
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import trio
from msgspec.structs import replace

from ariadne_kit.documents import (
    VersionError,
    encode_record,
    printable,
    read_versioned,
    write_atomic,
)
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import Owner, lock_file, timestamp

from .checkout import STATE_FOLDER, Checkout, find_checkout
from .files import remove_large_tree, remove_tree, walk
from .hideout import remove_hideout, vacate_slots
from .ignored import is_known_cache
from .locks import hold_lock
from .objects import base_ref, result_ref
from .preparation_cache import CACHE
from .records import WORKSPACE_VERSION, WorkspaceFile

WORKTREES = f"{STATE_FOLDER}/worktrees"
UNSAVED_WORK = "It holds work that the result does not."
ALWAYS_RETAINED = "Retention is set to always."
_SCRATCH = f"{STATE_FOLDER}/scratch"
_KEPT_OUTSIDE = "ariadne/worktrees"
_OUTSIDE_NOTE = "kept-at"
_JAVASCRIPT_TESTS = re.compile(r"(^|/)package\.json$|(test|spec)[^.]*\.[cm]?[jt]sx?$")
_SEARCHED_FILES = 20_000
_LOCK_WAIT = 120
# A claim gets its owner right after its folder, so one without is either newborn or dead.
_UNOWNED_SECONDS = 10
# What the TypeScript tool may leave out of `workspace.json`.
_IMPLIED = {
    "strategy": "worktree",
    "sourceDirty": False,
    "dirtyBaseAcknowledged": False,
    "excludedSourceChanges": (),
    "inheritedResults": (),
}
# The locks on this process's claims, which outlast a change of host name. See `Owner.is_alive`.
_claims: dict[Path, BinaryIO] = {}
# Those that no workspace uses just now, for each project.
_spare_claims: defaultdict[Path, list[Path]] = defaultdict(list)


def checkout_folder(root: Path, workspace_id: str) -> Path:
    return root / WORKTREES / workspace_id / "checkout"


def keep_checkout(root: Path, workspace_id: str, top: Path) -> Path:
    """Move a checkout that is retained to its place, and return that. This blocks.

    Its place is in the project, unless the project's own test run would collect its tests there.
    """
    folder = checkout_folder(root, workspace_id)
    if _would_be_collected(root, top):
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        with suppress(OSError):
            outside = Path(state, _KEPT_OUTSIDE, workspace_id).absolute()
            outside.mkdir(mode=0o700, parents=True)
            (root / WORKTREES / workspace_id).mkdir(parents=True, exist_ok=True)
            (folder.parent / _OUTSIDE_NOTE).write_bytes(os.fsencode(outside))
            folder = outside / "checkout"
    if folder.resolve() != top:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # A socket or a pipe cannot be copied to another disk, and is no loss.
        with suppress(shutil.Error):
            shutil.move(top, folder)
    return folder


def _would_be_collected(root: Path, top: Path) -> bool:
    """JavaScript's runners look into hidden folders, and so does pytest with `norecursedirs`."""
    for name in ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"):
        if (root / name).is_file() and b"norecursedirs" in (root / name).read_bytes():
            return True
    paths = walk(top, "", lambda folder: not is_known_cache(folder))
    return any(map(_JAVASCRIPT_TESTS.search, itertools.islice(paths, _SEARCHED_FILES)))


def _kept_outside(root: Path, workspace_id: str) -> Path | None:
    with suppress(FileNotFoundError):
        noted = os.fsdecode((root / WORKTREES / workspace_id / _OUTSIDE_NOTE).read_bytes())
        # A damaged note never chooses some other folder.
        if noted.endswith(f"/{_KEPT_OUTSIDE}/{workspace_id}"):
            return Path(noted)
    return None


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
    """As `release`, but keep the emptied folder for the next claim, or for `remove_idle_folders`.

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


def _move_claim(old: Path, new: Path) -> bool:
    """False if it is no longer as it was made, as after an agent's `git clean -x`."""
    lock = _claims.pop(old)
    with suppress(OSError):
        if os.path.samestat(os.fstat(lock.fileno()), os.stat(old / "owner.json")):
            _claims[old.rename(new)] = lock
            return True
    lock.close()
    return False


def save_workspace(root: Path, record: WorkspaceFile) -> None:
    folder = root / WORKTREES / record.workspace_id
    folder.mkdir(parents=True, exist_ok=True)
    # Only this state keeps a checkout from being cleared away after a power cut.
    sync = record.state == "retained"
    write_atomic(folder / "workspace.json", encode_record(record), sync=sync)


def load_workspace(root: Path, workspace_id: str) -> WorkspaceFile:
    """Raises AriadneError for a record that is missing, corrupt or from a later version."""
    name = f"{WORKTREES}/{workspace_id}/workspace.json"
    try:
        fields = msgspec.json.decode((root / name).read_bytes(), type=dict[str, object])
        implied = {**_IMPLIED, "workspacePath": f"{WORKTREES}/{workspace_id}/checkout"}
        record = read_versioned(implied | fields, WorkspaceFile, WORKSPACE_VERSION, what="it")
    except VersionError as error:
        problem: str | None = error.message.rstrip(".")
    except (OSError, ValueError) as error:
        problem = error.strerror if isinstance(error, OSError) else str(error)
    else:
        # A record never chooses which folder is removed.
        return replace(record, workspace_id=workspace_id)
    raise AriadneError(
        "WORKSPACE_RECORD_UNREADABLE",
        f"{printable(name)} cannot be read: {problem}.",
        exit_code=ExitCode.PROMOTION,
    )


async def add_worktree(source: Checkout, folder: Path, commit: str) -> Path:
    """Register an empty worktree, and return its Git folder. Filling it needs no lock."""
    async with _administration(source):
        # Forced, because a folder of this name may have been deleted by hand.
        await source.git.run("worktree", "add", "-f", "--detach", "--no-checkout", folder, commit)
    pointer = os.fsdecode((folder / ".git").read_bytes()).removeprefix("gitdir: ").rstrip("\n")
    git_dir = (folder / pointer).resolve()
    if git_dir.is_relative_to(source.top.resolve()):
        # So that Git still works in a retained worktree after the project is moved.
        relative = os.path.relpath(git_dir, folder.resolve())
        (folder / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(relative))
    return git_dir


async def remove_worktree(root: Path, source: Checkout | None, workspace_id: str) -> None:
    """Remove the checkout and Git's entry for it. Raises OSError if anything is left.

    `git worktree remove` gives up on a worktree that was moved, is half made or has lost its
    `.git` file, and `git worktree prune` would also drop entries that belong to the user.
    """
    for folder in (checkout_folder(root, workspace_id), _kept_outside(root, workspace_id)):
        if folder:
            await trio.to_thread.run_sync(remove_large_tree, folder, abandon_on_cancel=True)
    if source is not None:
        async with _administration(source):
            await trio.to_thread.run_sync(_remove_entries, source, workspace_id)


def _remove_entries(source: Checkout, workspace_id: str) -> None:
    # Left if the attempt was killed while it stored its result.
    ref = result_ref(workspace_id.removeprefix("ws-"))
    (source.common_dir / f"{ref}.lock").unlink(missing_ok=True)
    # The end of the path alone, which stays the same when the project is moved.
    ending = os.fsencode(f"/{workspace_id}/checkout/.git")
    for entry in (source.common_dir / "worktrees").glob("checkout*"):
        try:
            target = (entry / "gitdir").read_bytes().rstrip(b"\n")
        except FileNotFoundError:
            target = b""
        half_made = not target and not (entry / "index").exists()
        if half_made or target.endswith(ending):
            remove_tree(entry)


def _administration(source: Checkout) -> AbstractAsyncContextManager[None]:
    """Git's own worktree commands fail now and then when two run at once."""
    busy = AriadneError(
        "WORKTREE_LOCK_TIMEOUT",
        f"Another Ariadne process has been adding or removing a worktree for {_LOCK_WAIT} s.",
        correction="Continue or end that process, and try again.",
        exit_code=ExitCode.WORKSPACE,
    )
    return hold_lock(source.common_dir / "ariadne-worktrees", wait=_LOCK_WAIT, busy=busy)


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


async def remove_idle_folders(root: Path) -> None:
    """Remove what is kept between attempts: spare claims, and prepared folders in their slots."""

    def remove() -> None:
        for spare in _spare_claims.pop(root, ()):
            with suppress(OSError):
                release(root, spare.name)
        vacate_slots(root / CACHE)

    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(remove)


async def remove_stale_workspaces(root: Path) -> list[str]:
    """Remove the workspaces whose owner died mid-attempt, and return their ids.

    One that cannot be removed is left for `ariadne worktree clean` to report.
    """
    removed = []
    await remove_idle_folders(root)
    for workspace_id in await trio.to_thread.run_sync(_dead_claims, root):
        try:
            scratch = scratch_folder(root, workspace_id)
            was_sealed = await trio.to_thread.run_sync(remove_hideout, scratch)
            if await _remove_abandoned(root, workspace_id) or was_sealed:
                removed.append(workspace_id)
            await trio.to_thread.run_sync(release, root, workspace_id)
        except OSError:
            continue
    return removed


def _dead_claims(root: Path) -> list[str]:
    names = sorted(folder.name for folder in (root / _SCRATCH).glob("*"))
    return [name for name in names if not is_in_use(root, name)]


async def _remove_abandoned(root: Path, workspace_id: str) -> bool:
    folder = root / WORKTREES / workspace_id
    if not folder.exists():
        if source := await trio.to_thread.run_sync(find_checkout, root):
            await trio.to_thread.run_sync(remove_tree, snapshot_folder(source, workspace_id))
        return False
    try:
        record = load_workspace(root, workspace_id)
    except AriadneError:
        record = None
    if record and record.state in ("retained", "removed"):
        return False
    source = await trio.to_thread.run_sync(find_checkout, root)
    await remove_worktree(root, source, workspace_id)
    if source and record and record.private:
        await source.git.ask("update-ref", "-d", base_ref(record.run_id))
    if record:
        save_workspace(root, replace(record, state="removed", cleanup_at=timestamp()))
    else:
        remove_tree(folder)
    return True
