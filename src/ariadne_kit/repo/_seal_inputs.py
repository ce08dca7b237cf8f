"""Makes the files that sealed workspaces are built from, in the project's cache."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import trio

from ._archives import write_archive
from ._bare import make_git_dir
from ._checkout import STATE_FOLDER, Checkout, require_checkout
from ._files import remove_tree, sync_path, walk
from ._git import Git
from ._includes import included_paths
from ._seal import Layer, Seal, SealedBase
from ._sealed_tree import TreeSealer

_CACHE = f"{STATE_FOLDER}/cache/sealed"
_UNUSED_SECONDS = 14 * 86_400


class SealInputs:
    """Reads the user's repository, and writes nothing to it. Methods raise AriadneError."""

    def __init__(self, source: Checkout, *, lfs_pointers: bool) -> None:
        self._source = source
        self._lfs_pointers = lfs_pointers
        self._folder = source.root / _CACHE

    @classmethod
    async def open(cls, root: Path, *, lfs_pointers: bool) -> "SealInputs":
        inputs = cls(await require_checkout(root), lfs_pointers=lfs_pointers)
        await trio.to_thread.run_sync(inputs._forget_unused)
        return inputs

    async def resolve(self, revision: str) -> str | None:
        """The commit that `revision` names, if there is one."""
        return await self._source.git.ask(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        )

    async def seal(self, commit: str, withheld: Iterable[str]) -> Seal:
        """Of a commit without `.ariadne/` and `withheld`, which are paths from the project root."""
        source = self._source
        paths = {source.prefix + path for path in (STATE_FOLDER, *withheld)}
        excludes = source.common_dir / "info" / "exclude"
        lines = excludes.read_bytes().splitlines(keepends=True) if excludes.is_file() else []
        return Seal(
            folder=str(self._folder),
            base=await self._base(commit, paths),
            prefix=source.prefix,
            included=await self._included(paths),
            excludes=b"".join(line for line in lines if not line.startswith(b"#")),
        )

    async def hidden(self, folder: Path) -> str | None:
        """The name of an archive of a folder's files. None if it has none."""
        return await trio.to_thread.run_sync(self._archive, folder, walk(folder, ""))

    async def layer(self, task_id: str, patch: Path) -> Layer:
        def copy() -> str:
            with self._staging() as staging:
                return self._keep(shutil.copyfile(patch, staging / "patch"), "patch")

        return Layer(task_id, await trio.to_thread.run_sync(copy))

    async def _base(self, commit: str, withheld: Collection[str]) -> SealedBase:
        with self._staging() as staging:

            def derive() -> tuple[str, list[str]]:
                make_git_dir(staging)
                trees = TreeSealer(self._source, staging, withheld, lfs_pointers=self._lfs_pointers)
                return trees.seal(commit), trees.empty_submodules

            tree, empty = await trio.to_thread.run_sync(derive)
            index = self._cached_index(tree) or await self._pack(staging, tree)
        return SealedBase(
            commit=commit,
            tree=tree,
            pack=index.with_suffix(".pack").name,
            pack_index=index.name,
            empty_submodules=tuple(empty),
        )

    def _cached_index(self, tree: str) -> Path | None:
        for index in self._folder.glob(f"{tree}-*.idx"):
            with suppress(FileNotFoundError):
                os.utime(index.with_suffix(".pack"))
                os.utime(index)
                return index
        return None

    async def _pack(self, staging: Path, tree: str) -> Path:
        """Exactly the tree's objects. The name has the pack's checksum: packs of a tree differ."""
        git = Git(staging).using(GIT_DIR=staging).setting("pack.packSizeLimit=0")
        checksum = await git.text(
            "pack-objects", "--quiet", "--revs", "--window=0", "--depth=0", staging / tree,
            stdin=f"{tree}\n".encode(),
        )  # fmt: skip
        for name in (f"{tree}-{checksum}.pack", f"{tree}-{checksum}.idx"):
            (staging / name).replace(self._folder / name)
        return self._folder / name

    async def _included(self, withheld: Collection[str]) -> str | None:
        top, folders = self._source.top, tuple(f"{path}/" for path in withheld)
        listed = await included_paths(self._source)
        # Git lists a nested repository as a folder.
        found = (each for p in listed for each in (walk(top, p[:-1]) if p[-1] == "/" else [p]))
        wanted = (path for path in found if not f"{path}/".startswith(folders))
        return await trio.to_thread.run_sync(self._archive, top, wanted)

    def _archive(self, folder: Path, paths: Iterable[str]) -> str | None:
        if not (paths := list(paths)):
            return None
        with self._staging() as staging:
            write_archive(staging / "archive", folder, paths)
            return self._keep(staging / "archive", "tar")

    def _keep(self, file: Path, suffix: str) -> str:
        with file.open("rb") as content:
            name = f"{hashlib.file_digest(content, 'sha256').hexdigest()}.{suffix}"
        try:
            os.utime(self._folder / name)
        except FileNotFoundError:
            sync_path(file)
            file.replace(self._folder / name)
        return name

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        # Included files are often secrets.
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="staging-", dir=self._folder) as folder:
            yield Path(folder)

    def _forget_unused(self) -> None:
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                    remove_tree(path)
