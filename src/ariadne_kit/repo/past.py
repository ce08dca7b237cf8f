"""Reads the commits that are already in a repository. Plain methods block."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, final

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import temporary_folder

from .checkout import Checkout, checkout_at, missing_error, require_checkout
from .deltas import GITLINK, SYMLINK, tree_entries
from .overlay import PastFile
from .patches import apply_to_index

if TYPE_CHECKING:
    import pygit2

_EXECUTABLE = 0o100755


class PastCommit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    """None at the first commit, and where a shallow clone ends."""
    message: str
    paths: tuple[str, ...]
    """What it adds, changes or deletes in the project, from its first parent."""


@final
class Past:
    """A project's history. Paths are from the project root, and commits are full hashes."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout

    @classmethod
    async def of(cls, root: Path) -> Self:
        """Raises AriadneError outside Git."""
        return cls(await require_checkout(root))

    @classmethod
    def at(cls, root: Path) -> Self:
        """As `of`, for code that cannot wait."""
        return cls(checkout_at(root))

    @property
    def prefix(self) -> str:
        """The project's folder in the repository, with a final slash. Empty at the top."""
        return self._checkout.prefix

    @property
    def is_shallow(self) -> bool:
        return bool(self._checkout.open().is_shallow)

    def ignores(self, path: str) -> bool:
        """Whether Git would leave this path of the checkout out of a commit."""
        return bool(self._checkout.open().path_is_ignored(self._checkout.prefix + path))

    def resolve(self, revision: str) -> str | None:
        """The commit that a hash, a tag or the like names."""
        from .libgit2 import pygit2

        try:
            return str(self._checkout.open().revparse_single(revision).peel(pygit2.Commit).id)
        except (KeyError, ValueError, pygit2.GitError):
            return None

    def commits(self, revisions: str) -> Iterator[PastCommit]:
        """Newest first. `revisions` are words as for `git log`: `A`, `^A`, `A..B` or `A...B`.

        Raises AriadneError at once if one names nothing. Use the iterator in one thread at a time.
        """
        from .libgit2 import pygit2

        repository = self._checkout.open()
        order = pygit2.enums.SortMode
        walker = repository.walk(None, order.TOPOLOGICAL | order.TIME)
        for word in revisions.split() or ["HEAD"]:
            shown, hidden = self._ends(repository, word)
            for commit_id in shown:
                walker.push(commit_id)
            for commit_id in hidden:
                walker.hide(commit_id)
        return self._described(walker)

    def _described(self, walker: pygit2.Walker) -> Iterator[PastCommit]:
        from .libgit2 import pygit2

        try:
            yield from map(self._describe, walker)
        except (KeyError, pygit2.GitError):
            raise missing_error("a part of the history") from None

    def _ends(self, repository: pygit2.Repository, word: str) -> tuple[list[str], list[str]]:
        if word.startswith("^"):
            return [], [self.require(word[1:])]
        if "..." in word:
            left, right = map(self.require, word.split("...", 1))
            fork = repository.merge_base(left, right)
            return [left, right], [str(fork)] if fork else []
        if ".." in word:
            left, right = map(self.require, word.split("..", 1))
            return [right], [left]
        return [self.require(word)], []

    def require(self, revision: str) -> str:
        """As `resolve`, but raises AriadneError if there is none."""
        if found := self.resolve(revision or "HEAD"):
            return found
        raise AriadneError(
            "REVISION_NOT_FOUND",
            f"{printable(revision or 'HEAD')} is not a commit in this repository.",
            expected="revisions as for `git log`, such as main, v1.0..HEAD or HEAD~50..",
            correction="A shallow clone lacks older commits: run `git fetch --unshallow`."
            if self.is_shallow
            else None,
            exit_code=ExitCode.USAGE,
        )

    def _describe(self, commit: pygit2.Commit) -> PastCommit:
        prefix, paths = self._checkout.prefix, []
        if commit.parent_ids:
            deltas = commit.parents[0].tree.diff_to_tree(commit.tree).deltas
            paths = [os.fsdecode(delta.new_file.raw_path) for delta in deltas]
        try:
            message = commit.raw_message.decode(commit.message_encoding or "utf-8", "replace")
        except LookupError:
            message = commit.raw_message.decode(errors="replace")
        return PastCommit(
            id=str(commit.id),
            parents=tuple(map(str, commit.parent_ids)),
            message=message,
            paths=tuple(dict.fromkeys(p[len(prefix) :] for p in paths if p.startswith(prefix))),
        )

    def paths(self, commit: str) -> list[str]:
        """Of all its files."""
        return list(self.versions(commit))

    def versions(self, commit: str) -> dict[str, str]:
        """The hash of each file's content, by its path."""
        prefix, files = self.prefix, tree_entries(self._checkout, commit)
        return {f.path[len(prefix) :]: f.object_id for f in files if f.path.startswith(prefix)}

    def holds(self, commit: str, path: str) -> bool:
        """Whether there is a file or a folder at `path`."""
        return self._entry(commit, path) is not None

    def file(self, commit: str, path: str) -> PastFile | None:
        """None if no file is there. Raises AriadneError if a partial clone lacks its content."""
        from .libgit2 import pygit2

        entry = self._entry(commit, path)
        if entry is None or entry.filemode == GITLINK or not isinstance(entry, pygit2.Blob):
            return None
        try:
            return PastFile(entry.data, entry.filemode == _EXECUTABLE, entry.filemode == SYMLINK)
        except (KeyError, pygit2.GitError):
            raise missing_error(f"the content of {printable(path)} at {commit[:12]}") from None

    def _entry(self, commit: str, path: str) -> pygit2.Object | None:
        from .libgit2 import pygit2

        try:
            return self._checkout.open()[commit].peel(pygit2.Tree)[self._checkout.prefix + path]
        except (KeyError, ValueError):
            return None

    async def patch(self, old: str, new: str, paths: Sequence[str]) -> bytes:
        """The change to these paths, for `git apply` at the top of the repository."""
        done = await self._checkout.git.run(
            "diff-tree", "-r", "--patch", "--binary", "--no-renames", "--no-ext-diff",
            "--no-textconv", "--no-color", old, new,
            "--", *(f":(literal){self._checkout.prefix}{path}" for path in paths),
        )  # fmt: skip
        return done.stdout

    async def patched(self, commit: str, patches: Sequence[Path]) -> dict[str, bytes]:
        """The files that these patches change in a commit, as they leave them: empty if deleted.

        Nothing is added to the repository. Raises AriadneError if one does not apply.
        """
        if not (patches := [patch for patch in patches if patch.stat().st_size]):
            return {}
        prefix, files = self._checkout.prefix, {}
        with temporary_folder("git") as folder:
            git = self._checkout.git.using(
                GIT_INDEX_FILE=f"{folder}/index",
                GIT_OBJECT_DIRECTORY=str(folder),
                GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{self._checkout.common_dir}/objects"',
            )
            await git.run("read-tree", commit)
            for patch in patches:
                await apply_to_index(git, patch, prefix)
            changes = await git.run("diff-index", "--cached", "--no-renames", "-z", commit)
            fields = list(map(os.fsdecode, changes.stdout.split(b"\0")))
            for details, path in zip(fields[::2], fields[1::2], strict=False):
                _, mode, _, blob, status = details.split()
                if path.startswith(prefix) and int(mode, 8) != GITLINK:
                    shown = None if status == "D" else await git.run("cat-file", "blob", blob)
                    files[path.removeprefix(prefix)] = shown.stdout if shown else b""
        return files
