"""Finds the user's checkout and reads its state, without writing to it."""

from __future__ import annotations

import fnmatch
import glob
import hashlib
import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec import Struct

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode

from .git import Git, GitError, find_program
from .records import Source

if TYPE_CHECKING:
    import pygit2

STATE_FOLDER = ".ariadne"
PREPARATION_CACHE = f"{STATE_FOLDER}/cache/prepared"
# Ariadne's own folders. Git is told to ignore them, and because Ariadne writes there while tasks
# run, not even a glob that names them looks inside.
RECORD_FOLDERS = frozenset(
    f"{STATE_FOLDER}/{name}"
    for name in (
        "actions", "batches", "cache", "exports", "locks", "onboarding", "promotions", "runs",
        "scratch", "sessions", "worktrees",
    )
)  # fmt: skip


class Checkout(Struct, frozen=True):
    """Where a project sits in its repository."""

    top: Path
    prefix: str
    """The project's folder below `top`, with a final slash; empty when they are the same."""
    git_dir: Path
    common_dir: Path
    """What all worktrees share: objects, refs and configuration."""

    @property
    def root(self) -> Path:
        return self.top / self.prefix

    @property
    def git(self) -> Git:
        return Git(self.top)

    @property
    def repository_id(self) -> str:
        return hashlib.sha256(os.fsencode(self.common_dir)).hexdigest()

    def open(self) -> pygit2.Repository:
        """A handle for one thread: libgit2's are not safe to share."""
        return _open(self.git_dir)


def project_path(path: str, prefix: str) -> str:
    """A path that Git gave, as seen from the project root."""
    if path.startswith(prefix):
        return path[len(prefix) :]
    return posixpath.relpath(f"/{path}", f"/{prefix}")


def shown_path(path: str, prefix: str) -> str:
    """The same, as records and messages hold it."""
    return printable(project_path(path, prefix))


def find_checkout(root: Path) -> Checkout | None:
    """None outside Git. Raises AriadneError for a repository that cannot be opened."""
    root = root.resolve()
    top = next((each for each in (root, *root.parents) if _holds_repository(each)), None)
    if top is None or find_program("git") is None:
        return None
    git_dir = Path(_open(top).path).resolve()
    pointer = git_dir / "commondir"
    common = os.fsdecode(pointer.read_bytes()).rstrip("\n") if pointer.exists() else "."
    prefix = "" if top == root else f"{root.relative_to(top).as_posix()}/"
    return Checkout(top, prefix, git_dir, (git_dir / common).resolve())


async def require_checkout(root: Path) -> Checkout:
    return await trio.to_thread.run_sync(checkout_at, root)


def checkout_at(root: Path) -> Checkout:
    """As `find_checkout`, but raises AriadneError outside Git too."""
    if (checkout := find_checkout(root)) is None:
        raise AriadneError(
            "GIT_REPOSITORY_REQUIRED",
            "This needs a Git repository and the git program.",
            source=printable(str(root)),
            correction="Install Git, and run Ariadne in a repository that has a commit.",
            exit_code=ExitCode.REPOSITORY,
        )
    return checkout


async def inspect_source(
    root: Path, own_files: Sequence[str] = (), *, without_filters: Sequence[str] = ()
) -> Source | None:
    """The checkout that holds `root`, or None where Git does not watch it.

    `own_files` are paths or `*` patterns, relative to `root`. Like `.ariadne/` they never make
    the checkout dirty, and nor do their `.backup-*` copies.
    """
    checkout = await trio.to_thread.run_sync(find_checkout, root)
    if checkout is None:
        return None
    await checkout.git.check_version()
    if checkout.prefix and await Git(checkout.root).ask("check-ignore", "-q", ".") is not None:
        return None
    try:
        lines = await checkout.git.without_filters(without_filters).fields(
            "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames",
            "--untracked-files=all", "--", f":(exclude,literal){checkout.prefix}{STATE_FOLDER}",
        )  # fmt: skip
    except GitError as error:
        raise _unreadable(checkout.top, error.message) from error
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    own = [*own_files, *map(glob.escape, own_files)]
    own += [f"{pattern}.backup-*" for pattern in own]
    changed = (status_path(line) for line in lines if not line.startswith("# "))
    dirty = {
        printable(path)
        for path in (project_path(each, checkout.prefix) for each in changed)
        if not any(fnmatch.fnmatchcase(path, pattern) for pattern in own)
    }
    detached = headers["branch.head"] == "(detached)"
    return Source(
        repository_id=checkout.repository_id,
        head=None if headers["branch.oid"] == "(initial)" else headers["branch.oid"],
        branch=None if detached else printable(headers["branch.head"]),
        detached=detached,
        dirty_paths=tuple(sorted(dirty)),
    )


def read_head(root: Path) -> str | None:
    """The commit that is checked out, without running `git`. None if there is none."""
    checkout = find_checkout(root)
    repository = checkout.open() if checkout else None
    return None if repository is None or repository.head_is_unborn else str(repository.head.target)


def status_path(line: str) -> str:
    """The path in an entry of `git status --porcelain=v2 --no-renames`."""
    fields_before_path = {"1": 8, "u": 10}.get(line[0], 1)
    return line.split(" ", fields_before_path)[-1]


def missing_error(what: str) -> AriadneError:
    return AriadneError(
        "OBJECT_MISSING",
        f"This clone lacks {what}.",
        correction="Use a clone that was made without --filter.",
        exit_code=ExitCode.REPOSITORY,
    )


def _holds_repository(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")


def _open(path: Path) -> pygit2.Repository:
    from .libgit2 import pygit2

    # Whose repository may be used is for Git to say, and `inspect_source` asks it first: libgit2
    # runs no program, and misses a `safe.directory` that is set through the environment.
    pygit2.option(pygit2.enums.Option.SET_OWNER_VALIDATION, False)
    # In a partial clone, a tree names files that were never fetched.
    pygit2.option(pygit2.enums.Option.ENABLE_STRICT_OBJECT_CREATION, False)
    try:
        return pygit2.Repository(str(path), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
    except (pygit2.GitError, ValueError, OSError) as error:
        raise _unreadable(path, str(error)) from error


def _unreadable(path: Path, reason: str) -> AriadneError:
    correction = "Check that `git status` works here, or run Ariadne in a fresh clone."
    # libgit2 names only the first of the two formats that it does not know.
    settings = b""
    with suppress(OSError):
        settings = (path / ".git" / "config").read_bytes()
    if "sha256" in reason or re.search(rb"(?i)objectformat\s*=\s*sha256", settings):
        correction = (
            "A clone of a SHA-256 repository is one too. Make a SHA-1 copy: "
            "`GIT_DEFAULT_REF_FORMAT=files git init --object-format=sha1 ../copy && "
            "git fast-export --all | git -C ../copy fast-import`, and check out a branch there."
        )
    elif "refstorage" in reason.lower():
        correction = "Convert it with `git refs migrate --ref-format=files`."
    return AriadneError(
        "REPOSITORY_UNSUPPORTED",
        f"The Git repository cannot be read: {printable(reason)}",
        source=printable(str(path)),
        expected="a repository that Git trusts, with SHA-1 objects and refs stored as files",
        correction=correction,
        exit_code=ExitCode.REPOSITORY,
    )
