"""Adds, keeps and removes worktrees, and reads and writes their `workspace.json`."""

import itertools
import os
import re
import shutil
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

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

from .checkout import STATE_FOLDER, Checkout
from .files import remove_large_tree, remove_tree, walk
from .ignored import is_known_cache
from .locks import hold_lock
from .objects import result_ref
from .overlap import together
from .records import WORKSPACE_VERSION, WorkspaceFile

WORKTREES = f"{STATE_FOLDER}/worktrees"
UNSAVED_WORK = "It holds work that the result does not."
ALWAYS_RETAINED = "Retention is set to always."
_KEPT_OUTSIDE = "ariadne/worktrees"
_OUTSIDE_NOTE = "kept-at"
_JAVASCRIPT_TESTS = re.compile(r"(^|/)package\.json$|(test|spec)[^.]*\.[cm]?[jt]sx?$")
_SEARCHED_FILES = 20_000
_LOCK_WAIT = 120
# What the TypeScript tool may leave out of `workspace.json`.
_IMPLIED = {
    "strategy": "worktree",
    "sourceDirty": False,
    "dirtyBaseAcknowledged": False,
    "excludedSourceChanges": (),
    "inheritedResults": (),
}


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

    async def remove_files() -> None:
        for folder in (checkout_folder(root, workspace_id), _kept_outside(root, workspace_id)):
            if folder:
                await trio.to_thread.run_sync(remove_large_tree, folder, abandon_on_cancel=True)

    async def unregister() -> None:
        if source is not None:
            async with _administration(source):
                await trio.to_thread.run_sync(_remove_entries, source, workspace_id)

    await together(remove_files, unregister)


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
