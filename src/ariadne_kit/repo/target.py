"""The user's branch as the target of `apply`: preflight in memory, then one move."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, final

import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.documents import printable
from ariadne_kit.runtime import temporary_folder

from .checkout import Checkout, require_checkout, shown_path
from .deltas import GITLINK, Delta, TreeEntry, describe, diff_trees
from .files import folders_above, is_direct, remove_if_empty
from .git import AUTHOR_EMAIL, AUTHOR_NAME, CHECKOUT_SECONDS, Git, nul_separated
from .objects import MergeConflict, get_commit, replay, sync_objects
from .records import Conflict, FileChange, InheritedResult
from .shadow import ATTRIBUTES
from .support import filter_name, filter_settings, filtered_file

_OPERATIONS = {
    "CHERRY_PICK_HEAD": "cherry-pick",
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "sequencer": "cherry-pick",
}


class Preflight(Struct, frozen=True, kw_only=True):
    """What replaying results onto a commit gives: a tree and its changes, or conflicts."""

    tree: str | None = None
    trees: tuple[str, ...] = ()
    """The tree after each result."""
    unmerged: tuple[bool, ...] = ()
    """For each of `trees`, whether it is that result's very own."""
    changes: tuple[FileChange, ...] = ()
    in_the_way: tuple[str, ...] = ()
    """Untracked or ignored files that the changes would overwrite."""
    conflicts: tuple[Conflict, ...] = ()
    conflicting: InheritedResult | None = None


@final
class Target:
    """Only `land` and `restore` touch the checkout."""

    def __init__(self, checkout: Checkout, without_filters: Sequence[str] = ()) -> None:
        self._checkout = checkout
        self._git = checkout.git.without_filters(without_filters).within(CHECKOUT_SECONDS)

    @classmethod
    async def open(cls, root: Path, *, without_filters: Sequence[str] = ()) -> Self:
        return cls(await require_checkout(root), without_filters)

    async def new_filters(self, changes: Sequence[FileChange]) -> list[str]:
        """The filters that these changes would put to work, and that no file uses yet.

        An agent may have written their settings. Git LFS is known, and so is not among them.
        """
        names: set[str] = set()
        for change in changes:
            if change.path.split("/")[-1] == ATTRIBUTES and change.new and change.new.object_id:
                rules = await self._git.ask("cat-file", "blob", change.new.object_id)
                names.update(re.findall(r"\sfilter=(\S+)", rules or ""))
        if names:
            names &= set(map(filter_name, await filter_settings(self._git))) - {"lfs"}
        return [name for name in sorted(names) if not await self._is_in_use(name)]

    async def _is_in_use(self, name: str) -> bool:
        return bool(re.fullmatch(r"[\w-]+", name) and await filtered_file(self._git, name))

    def operation_in_progress(self) -> str | None:
        """The Git command, such as `merge`, that the user has yet to continue or abort."""
        git_dir = self._checkout.git_dir
        return next((name for file, name in _OPERATIONS.items() if (git_dir / file).exists()), None)

    async def has_commit(self, revision: str) -> bool:
        return await self._git.ask("cat-file", "-e", f"{revision}^{{commit}}") is not None

    async def contains(self, tip: str, revision: str) -> bool:
        """Whether `revision` is in the history of `tip`."""
        return await self._git.ask("merge-base", "--is-ancestor", revision, tip) is not None

    async def mentions(self, tip: str, text: str) -> bool:
        """Whether a commit message in the history of `tip` holds `text`."""
        return bool(await self._git.ask("rev-list", "-1", "--fixed-strings", f"--grep={text}", tip))

    async def is_kept(self, revision: str) -> bool:
        """Whether any branch has the commit."""
        return bool(await self._git.ask("for-each-ref", f"--contains={revision}", "refs/heads"))

    async def has_change(self, tip: str, result: InheritedResult) -> bool:
        """Whether replaying the result onto `tip` would change nothing."""
        if not await self.has_commit(result.result_revision):
            return False
        merged = await trio.to_thread.run_sync(self.merge, tip, [result])
        return merged.tree == await self.tree_of(tip)

    async def tree_of(self, commit: str) -> str:
        return await self._git.text("rev-parse", f"{commit}^{{tree}}")

    async def is_branch_name(self, name: str) -> bool:
        return await self._git.ask("check-ref-format", "--branch", name) == name

    async def branch_in_the_way(self, name: str) -> str | None:
        """The branch of this name, or one that has it for a folder, or the other way round."""
        names = await self._git.text("for-each-ref", "--format=%(refname:strip=2)", "refs/heads")
        for other in names.splitlines():
            if f"{other}/".startswith(f"{name}/") or name.startswith(f"{other}/"):
                return other
        return None

    async def make_branch(self, name: str, commit: str, reason: str) -> None:
        """Raises AriadneError if it exists."""
        await self._git.setting("core.fsync=reference").run(
            "update-ref", "-m", reason, f"refs/heads/{name}", commit, ""
        )

    async def preflight(self, head: str, results: Sequence[InheritedResult]) -> Preflight:
        merged = await trio.to_thread.run_sync(self.merge, head, results)
        if merged.tree is None:
            return merged
        deltas = await diff_trees(self._git, head, merged.tree)
        return await trio.to_thread.run_sync(self._describe, merged, deltas)

    def merge(self, head: str, results: Sequence[InheritedResult]) -> Preflight:
        """A preflight without its `changes`. This blocks."""
        repository = self._checkout.open()
        tree = str(get_commit(repository, head).tree_id)
        trees, unmerged = [], []
        for result in results:
            try:
                tree = replay(self._checkout, repository, tree, result.result_revision)
            except MergeConflict as conflict:
                return Preflight(conflicts=conflict.conflicts, conflicting=result)
            trees.append(tree)
            unmerged.append(tree == str(get_commit(repository, result.result_revision).tree_id))
        return Preflight(tree=tree, trees=tuple(trees), unmerged=tuple(unmerged))

    def _describe(self, merged: Preflight, deltas: list[Delta]) -> Preflight:
        """Git itself overwrites ignored files without asking, so they are looked for here."""
        old, new = _sides(deltas)
        prefix = self._checkout.prefix
        blocking = {found for path in new.keys() - old.keys() for found in self._occupants(path)}
        return replace(
            merged,
            changes=tuple(describe(delta, prefix) for delta in deltas),
            in_the_way=tuple(shown_path(p, prefix) for p in sorted(blocking - {*old})),
        )

    def _occupants(self, path: str) -> list[str]:
        """The files that must go before one can be made at `path`."""
        top = self._checkout.top
        for part in (*reversed(Path(path).parents[:-1]), Path(path)):
            if (top / part).is_symlink() or (top / part).is_file():
                return [part.as_posix()]
        inside = (each for each in (top / path).rglob("*") if each.is_symlink() or each.is_file())
        return [each.relative_to(top).as_posix() for each in inside]

    async def _has_identity(self) -> bool:
        """Whether Git knows the user's name and address, without guessing them."""
        strict = self._git.setting("user.useConfigOnly=true")
        for role in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
            if await strict.ask("var", role) is None:
                return False
        return True

    async def commit(self, head: str, tree: str, message: str) -> tuple[str, bool]:
        """A durable commit that is on no branch yet, and whether Ariadne had to be its author."""
        git = self._git.setting("i18n.commitEncoding=UTF-8")
        if anonymous := not await self._has_identity():
            git = git.setting(f"user.name={AUTHOR_NAME}").setting(f"user.email={AUTHOR_EMAIL}")
        revision = await git.text(
            "commit-tree", "--no-gpg-sign", "-p", head, tree, stdin=message.encode()
        )
        await trio.to_thread.run_sync(
            lambda: sync_objects(self._checkout, self._checkout.open(), revision, head)
        )
        return revision, anonymous

    async def is_at(self, branch: str, head: str) -> bool:
        """Whether `branch` is still checked out, and still at `head`."""
        name = await self._ref_of(branch)
        found = await self._git.ask("rev-parse", name, "--symbolic-full-name", "HEAD")
        return found == f"{head}\n{name}"

    async def _ref_of(self, branch: str) -> str:
        """A record holds a branch's name with its undecodable bytes escaped."""
        name = f"refs/heads/{branch}"
        if "\\" not in name:  # Git allows no backslash in one.
            return name
        current = await self._git.ask("symbolic-ref", "HEAD")
        return current if current and printable(current) == name else name

    async def land(self, branch: str, head: str, commit: str, reason: str) -> None:
        """Move the files, and last of all the branch, from `head` to `commit`.

        If this raises or is killed before the branch has moved, `restore` puts the files back.
        """
        await self._git.ask("update-index", "-q", "--refresh")
        await self._git.run("read-tree", "-m", "-u", head, commit)
        await self._git.setting("core.fsync=reference").run(
            "update-ref", "-m", reason, await self._ref_of(branch), commit, head
        )

    async def restore(self, head: str, commit: str) -> list[str]:
        """Undo what an unfinished `land` did to the files and the index.

        Returns the files that were left alone, because someone has edited them since.
        """
        old, new = _sides(await diff_trees(self._git, head, commit))
        paths = sorted(old.keys() | new.keys())
        added = {path: entry for path, entry in new.items() if path not in old}
        if not (self._checkout.git_dir / "index.lock").exists():  # Else another Git is at work.
            await trio.to_thread.run_sync(self._remove_added, added)
        deviant = await self._deviations(paths)
        edited = await trio.to_thread.run_sync(self._edited, deviant, old, new)
        await _stage(self._git, deviant.keys() - edited)
        staged = await self._git.fields("diff-index", "--cached", "--name-only", "-z", "HEAD", "--")
        if ours := sorted(set(staged).intersection(paths) - edited):
            # A sparse index would hide the paths outside its cone.
            await self._git.setting("index.sparse=false").using(GIT_LITERAL_PATHSPECS="1").run(
                "restore", "--source=HEAD", "--staged", "--worktree", "--ignore-skip-worktree-bits",
                "--pathspec-from-file=-", "--pathspec-file-nul", stdin=nul_separated(ours),
            )  # fmt: skip
        return [shown_path(path, self._checkout.prefix) for path in sorted(edited)]

    def _remove_added(self, added: dict[str, TreeEntry]) -> None:
        """First and without Git, because on a full disk this makes the room that Git needs."""
        repository, top = self._checkout.open(), self._checkout.top.resolve()
        for path, entry in added.items():
            file = top / path
            if entry.mode == GITLINK or not is_direct(file) or not file.is_file():
                continue
            with suppress(OSError):
                if repository[entry.object_id].read_raw().startswith(file.read_bytes()):
                    file.unlink()
                    remove_if_empty(top, folders_above(path))

    async def _deviations(self, paths: list[str]) -> dict[str, TreeEntry | None]:
        """What is on disk at each of `paths` that differs from HEAD."""
        with temporary_folder("git") as folder:
            git = self._git.using(GIT_INDEX_FILE=f"{folder}/index")
            await git.run("read-tree", "HEAD")
            await _stage(git, paths)
            old, new = _sides(await diff_trees(git, "HEAD", await git.text("write-tree")))
        return {path: new.get(path) for path in paths if path in old or path in new}

    def _edited(
        self,
        found: dict[str, TreeEntry | None],
        old: dict[str, TreeEntry],
        new: dict[str, TreeEntry],
    ) -> set[str]:
        """The paths that hold neither the old version, nor the new one, whole or cut short."""
        repository = self._checkout.open()

        def begins(version: TreeEntry | None, entry: TreeEntry) -> bool:
            if version is None or GITLINK in (version.mode, entry.mode):
                return False
            return (
                repository[version.object_id]
                .read_raw()
                .startswith(repository[entry.object_id].read_raw())
            )

        return {
            path
            for path, entry in found.items()
            if entry and entry != old.get(path) and not begins(new.get(path), entry)
        }


async def _stage(git: Git, paths: Collection[str]) -> None:
    """Make the index say what is on disk at `paths`, where a folder counts as nothing."""
    top = git.cwd.resolve()

    def is_there(path: str) -> bool:
        full = top / path
        return is_direct(full.parent) and (full.is_symlink() or full.is_file())

    present = await trio.to_thread.run_sync(lambda: set(filter(is_there, paths)))
    for flags, chosen in (
        (["--force-remove"], set(paths) - present),
        (["--add", "--replace"], present),
    ):
        if chosen:
            await git.run("update-index", *flags, "-z", "--stdin", stdin=nul_separated(chosen))


def _sides(deltas: Sequence[Delta]) -> tuple[dict[str, TreeEntry], dict[str, TreeEntry]]:
    """The entries that changes take away, and those that they bring, by path."""
    return (
        {delta.old.path: delta.old for delta in deltas if delta.old},
        {delta.new.path: delta.new for delta in deltas if delta.new},
    )
