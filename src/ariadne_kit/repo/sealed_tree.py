"""Derives the tree that a trial starts from. Everything here blocks."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode

from .checkout import Checkout, missing_error
from .deltas import GITLINK, SYMLINK

if TYPE_CHECKING:
    import pygit2

_LARGEST_POINTER = 1024
_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")


class _Origin(NamedTuple):
    """The repository that a part of the tree comes from."""

    git_dir: Path
    tree: pygit2.Tree
    folder: str


class TreeSealer:
    """Writes new objects to `staging`, a bare repository that borrows the others."""

    def __init__(
        self, source: Checkout, staging: Path, withheld: Collection[str], *, lfs_pointers: bool
    ) -> None:
        from .libgit2 import pygit2

        self._source = source
        self._staging = staging
        self._withheld = withheld
        self._lfs_pointers = lfs_pointers
        self._repository = pygit2.Repository(str(staging))
        self._borrow(source.common_dir)
        self.empty_submodules: list[str] = []

    def seal(self, commit: str) -> str:
        from .libgit2 import pygit2

        try:
            tree = self._repository[commit].peel(pygit2.Tree)
            sealed = self._tree(tree, "", _Origin(self._source.common_dir, tree, ""), lfs=False)
        except KeyError:
            raise missing_error(f"the content of some files at {commit[:12]}") from None
        return str(sealed or self._repository.TreeBuilder().write())

    def _borrow(self, git_dir: Path) -> None:
        self._repository.odb.add_disk_alternate(str(git_dir / "objects"))
        with (self._staging / "objects" / "info" / "alternates").open("ab") as alternates:
            alternates.write(os.fsencode(git_dir / "objects") + b"\n")

    def _tree(
        self, tree: pygit2.Tree, folder: str, origin: _Origin, *, lfs: bool
    ) -> pygit2.Oid | None:
        """None if nothing is left of it."""
        from .libgit2 import pygit2

        lfs = lfs or (not self._lfs_pointers and b"filter=lfs" in _content(tree, ".gitattributes"))
        builder = self._repository.TreeBuilder(tree)
        for entry in tree:
            name = os.fsdecode(entry.raw_name or b"")
            path, mode = folder + name, entry.filemode
            sealed: pygit2.Oid | None = entry.id
            if path in self._withheld:
                sealed = None
            elif mode == GITLINK:
                if inner := self._submodule(path, str(entry.id), origin):
                    sealed = self._tree(inner.tree, inner.folder, inner, lfs=False)
                    mode = pygit2.enums.FileMode.TREE
            elif isinstance(entry, pygit2.Tree):
                sealed = self._tree(entry, f"{path}/", origin, lfs=lfs)
            elif lfs and mode != SYMLINK and isinstance(entry, pygit2.Blob):
                sealed = self._lfs_content(entry, path, origin)
            if sealed is None:
                builder.remove(name)
            elif sealed != entry.id:
                builder.insert(name, sealed, mode)
        return builder.write() if len(builder) else None

    def _submodule(self, path: str, commit: str, parent: _Origin) -> _Origin | None:
        """None for one that the user never initialised."""
        from .libgit2 import pygit2

        name = _submodule_name(parent.tree, path.removeprefix(parent.folder), self._staging)
        copies = [self._source.top / path / ".git", parent.git_dir / "modules" / name]
        copies.append(self._source.git_dir / "modules" / name)
        git_dirs = [found for copy in copies if (found := _git_dir(copy))]
        for git_dir in git_dirs:
            self._borrow(git_dir)
            if commit in self._repository:
                return _Origin(git_dir, self._repository[commit].peel(pygit2.Tree), f"{path}/")
        if git_dirs:
            raise AriadneError(
                "SUBMODULE_COMMIT_MISSING",
                f"Your copy of the submodule {printable(path)} lacks commit {commit[:12]}.",
                correction=f"Fetch it there: git fetch origin {commit}",
                exit_code=ExitCode.WORKSPACE,
            )
        self.empty_submodules.append(printable(path))
        return None

    def _lfs_content(self, blob: pygit2.Blob, path: str, origin: _Origin) -> pygit2.Oid:
        pointer = _POINTER.fullmatch(blob.data) if blob.size <= _LARGEST_POINTER else None
        if pointer is None:
            return blob.id
        name, settings = pointer[1].decode(), self._source.open().config
        storage = settings["lfs.storage"] if "lfs.storage" in settings else None  # noqa: SIM401
        file = origin.git_dir / (storage or "lfs") / "objects" / name[:2] / name[2:4] / name
        if not file.is_file():
            raise AriadneError(
                "GIT_LFS_OBJECT_MISSING",
                f"The content of {printable(path)} is stored with Git LFS, and is not here.",
                correction="Run `git lfs fetch --all`, or set execution.worktree.lfs to pointers.",
                exit_code=ExitCode.REPOSITORY,
            )
        return self._repository.create_blob_fromdisk(str(file))


def _content(tree: pygit2.Tree, name: str) -> bytes:
    from .libgit2 import pygit2

    entry = tree[name] if name in tree else None  # noqa: SIM401
    return entry.data if isinstance(entry, pygit2.Blob) else b""


def _submodule_name(tree: pygit2.Tree, path: str, scratch: Path) -> str:
    from .libgit2 import pygit2

    file = scratch / "gitmodules"
    file.write_bytes(_content(tree, ".gitmodules"))
    keys = (entry.name for entry in pygit2.Config(str(file)) if entry.value == path)
    names = (key[len("submodule.") : -len(".path")] for key in keys if key.endswith(".path"))
    return next(names, path)


def _git_dir(path: Path) -> Path | None:
    from .libgit2 import pygit2

    flags = pygit2.enums.RepositoryOpenFlag
    try:
        # As a bare one, because the folder in which it was checked out may be gone.
        return Path(pygit2.Repository(str(path), flags.NO_SEARCH | flags.BARE).path)
    except pygit2.GitError:
        return None
