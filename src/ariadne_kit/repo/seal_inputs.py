"""Makes the files that sealed workspaces are built from, in the project's cache."""

import hashlib
import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import trio

from ariadne_kit.runtime import lock_file

from .archives import write_archive
from .checkout import STATE_FOLDER, Checkout, missing_error, require_checkout
from .files import remove_tree, sync_path, walk
from .git import Git, GitError, make_git_dir
from .includes import included_paths
from .records import Seal, SealedBase
from .sealed_tree import TreeSealer
from .shadow import personal_settings

_CACHE = f"{STATE_FOLDER}/cache/sealed"
_LOCK = f"{STATE_FOLDER}/locks/sealed-inputs"
_UNUSED_SECONDS = 14 * 86_400
_VERSION_TAG = re.compile(r"([\w@/.-]*?)(?:\d+\.\d+|(?<=v)\d+$)[\w.+-]*", re.ASCII)
_MOST_TAGS = 100


class SealInputs:
    """Reads the user's repository, and writes nothing to it. Methods raise AriadneError."""

    def __init__(self, source: Checkout, settings: tuple[str, ...], *, lfs_pointers: bool) -> None:
        self._source = source
        self._settings = settings
        self._lfs_pointers = lfs_pointers
        self._folder = source.root / _CACHE
        self._holds_cache = False

    @classmethod
    async def open(cls, root: Path, *, lfs_pointers: bool) -> "SealInputs":
        source = await require_checkout(root)
        return cls(source, await personal_settings(source.git), lfs_pointers=lfs_pointers)

    async def seal(self, commit: str, withheld: Iterable[str]) -> Seal:
        """Of a commit without `.ariadne/` and `withheld`, which are paths from the project root."""
        source = self._source
        if not self._holds_cache:
            await trio.to_thread.run_sync(self._hold_cache)
        paths = {source.prefix + path for path in (STATE_FOLDER, *withheld)}
        excludes = source.common_dir / "info" / "exclude"
        lines = excludes.read_bytes().splitlines(keepends=True) if excludes.is_file() else []
        return Seal(
            folder=str(self._folder),
            base=await self._base(commit, paths),
            prefix=source.prefix,
            included=await self._included(paths),
            excludes=b"".join(line for line in lines if not line.startswith(b"#")),
            git_settings=self._settings,
        )

    async def hidden(
        self, folder: Path, *, without: Collection[Path] = (), suffix: str = ""
    ) -> str | None:
        """The name of an archive of a folder's files, each less `suffix`. None if it has none."""
        paths = (path for path in walk(folder, "") if folder / path not in without)
        return await trio.to_thread.run_sync(self._archive, folder, paths, suffix)

    async def patch(self, file: Path) -> str:
        """The name of a copy of a patch."""

        def copy() -> str:
            with self._staging() as staging:
                return self._keep(shutil.copyfile(file, staging / "patch"), "patch")

        return await trio.to_thread.run_sync(copy)

    async def _version_tags(self, commit: str) -> tuple[str, ...]:
        """The latest of each series, such as `v` or `cli-v`, in the commit's past. Nearest last."""
        git = self._source.git
        listing = ("--format=%(refname:strip=2)", "--sort=version:refname", f"--merged={commit}")
        names = (await git.ask("for-each-ref", *listing, "refs/tags") or "").splitlines()
        series = {found[1]: name for name in names if (found := _VERSION_TAG.fullmatch(name))}
        if not series:
            return ()
        nearest = await git.ask("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit)
        if found := _VERSION_TAG.fullmatch(nearest or ""):
            series.pop(found[1], None)
            series[found[1]] = found[0]
        return tuple(series.values())[-_MOST_TAGS:]

    async def _base(self, commit: str, withheld: Collection[str]) -> SealedBase:
        with self._staging() as staging:

            def derive() -> tuple[str, list[str]]:
                make_git_dir(staging)
                trees = TreeSealer(self._source, staging, withheld, lfs_pointers=self._lfs_pointers)
                return trees.seal(commit), trees.empty_submodules

            tree, empty = await trio.to_thread.run_sync(derive)
            try:
                index = self._cached_index(tree) or await self._pack(staging, tree)
            except GitError as error:
                if "unable to read" in error.message:
                    raise missing_error(f"the content of some files at {commit[:12]}") from error
                raise
        return SealedBase(
            commit=commit,
            tree=tree,
            pack=index.with_suffix(".pack").name,
            pack_index=index.name,
            empty_submodules=tuple(empty),
            tags=await self._version_tags(commit),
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

    def _archive(self, folder: Path, paths: Iterable[str], suffix: str = "") -> str | None:
        if not (paths := list(paths)):
            return None
        with self._staging() as staging:
            write_archive(staging / "archive", folder, paths, suffix)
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

    def _hold_cache(self) -> None:
        """Expire what is old, and let nobody remove the rest for as long as this object lives."""
        root = self._source.root
        remove_seal_inputs(root, _UNUSED_SECONDS)
        descriptor = _open_lock(root)
        weakref.finalize(self, os.close, descriptor)
        lock_file(descriptor, shared=True, wait=True)
        self._holds_cache = True


def remove_seal_inputs(root: Path, unused_seconds: float, *, dry_run: bool = False) -> int:
    """Remove what was not used for so long, and count its bytes. Nothing goes during a benchmark.

    This blocks.
    """
    if not (root / _CACHE).is_dir():
        return 0
    freed = 0
    with open(_open_lock(root), "rb") as lock:
        if not lock_file(lock.fileno()):
            return 0
        for path in (root / _CACHE).glob("*"):
            with suppress(OSError):
                found = path.stat()
                if time.time() - found.st_mtime >= unused_seconds:
                    if not dry_run:
                        remove_tree(path)
                    freed += found.st_size
    return freed


def _open_lock(root: Path) -> int:
    (root / _LOCK).parent.mkdir(parents=True, exist_ok=True)
    return os.open(root / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
