"""Snapshots of a working tree, taken through an index that only Ariadne uses."""

import functools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import trio
from msgspec import Struct

from ariadne_kit.runtime import Confinement, open_nursery

from .checkout import RECORD_FOLDERS, STATE_FOLDER, project_path, status_path
from .deltas import GITLINK, Delta, describe, diff_states, diff_trees
from .files import FileReader, FileState, folders_above, is_direct, walk
from .fresh_files import FreshFiles
from .git import Git, GitError, nul_separated, split_fields
from .globs import Globs
from .ignored import ignored_files
from .overlap import compute
from .shadow import ATTRIBUTES, Shadow
from .submodules import declared_submodules
from .survey import Survey
from .workspace import Difference, Snapshot

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_STATUS = ("--porcelain=v2", "-z", "--no-renames", "--no-ahead-behind", "--ignore-submodules=none")
# `git status` passes over what it cannot read, and says so only on stderr, in lines that it cuts.
_PASSED_OVER = re.compile(
    r"^(?:warning: could not open directory '(.*/)': (?!No such).*"
    r"|warning: could not open directory '(.{2000,}/).*"
    r"|(?!warning: )(.*): Permission denied)$",
    re.MULTILINE,
)


class TreeSnapshot(Struct, frozen=True):
    tree: str
    ignored: dict[str, FileState] = {}
    """Files outside the tree that a forbidden glob matches."""
    in_submodules: dict[str, FileState] = {}
    """Files that differ from their submodule's commit."""
    set_aside: dict[str, object] = {}
    """A stamp for each file that Git would have put in the tree, had it not been set aside."""
    unreadable: frozenset[str] = frozenset()
    """Files, and folders with a final slash, that stay in the tree as they last were."""
    loose: frozenset[str] = frozenset()
    """The files outside the tree that Git names one by one, and not by their folder."""
    unsaved: frozenset[str] = frozenset()
    """The files that Git ignores, but for known caches. See `ignored_files`."""


class _Status(Struct):
    changed: list[str] = []
    ignored: list[str] = []
    set_aside: list[str] = []
    repositories: list[str] = []
    dirty_submodules: list[str] = []
    unreadable: list[str] = []


class Snapshotter:
    """Reads one working tree, whatever is done to its own index, HEAD or `.git` file."""

    def __init__(self, shadow: Shadow, forbidden: Globs) -> None:
        self.shadow = shadow
        self._index = shadow.folder / "snapshots"
        self.git = shadow.git.using(GIT_INDEX_FILE=self._index)
        self.prefix = prefix = shadow.checkout.prefix
        self.forbidden = forbidden
        self._baseline: str | None = None
        self._reader = FileReader(self.git.cwd)
        self._aside = {f"{prefix}{STATE_FOLDER}/"}
        self._unvisited: list[str] = []
        self._tree: str | None = None
        self._confinement: Confinement | None = None
        self._fresh: FreshFiles | None = None
        self._deltas: dict[tuple[str, str], list[Delta]] = {}

    def start(self, index: Path) -> None:
        """Begin from a copy of `index`. This blocks."""
        if index.exists():
            # Git compares the index's own time with each file's, so the copy must keep it.
            shutil.copy2(index, self._index)

    def start_fresh(self, index: Path, tree: str) -> TreeSnapshot | None:
        """Begin from a checkout of `tree` that was just made. This blocks.

        Returns its snapshot, if that is known without asking Git.
        """
        self.start(index)
        fresh = FreshFiles(self.git.cwd, self._index)
        self._tree = tree
        self._fresh = fresh if fresh.precise else None
        return TreeSnapshot(tree) if fresh.precise else None

    @property
    def checked_out(self) -> Survey:
        """The marks that `start_fresh` took, which may be of only some files."""
        return self._fresh.marks if self._fresh else {}

    async def reveal_hidden_edits(self) -> None:
        """Clear the flags with which a user tells Git not to look at a file."""
        entries = await self.git.fields("ls-files", "-z", "-v")
        assumed = [entry[2:] for entry in entries if entry[0].islower()]
        skipped = [entry[2:] for entry in entries if entry[0] in "Ss"]
        present = await trio.to_thread.run_sync(self._existing, skipped) if skipped else []
        for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", present)):
            if paths:
                await self.git.run(
                    "update-index", flag, "-z", "--stdin", stdin=nul_separated(paths)
                )

    def set_aside(self, paths: Iterable[str]) -> None:
        """Treat these files, and folders with a final slash, as if Git ignored them."""
        self._aside.update(paths)

    def distrust(self, confinement: Confinement) -> None:
        """Look into submodules only from within a sandbox: Git runs what their settings say."""
        self._confinement = confinement

    def never_visit(self, folder: str) -> None:
        self._unvisited.append(folder)

    async def _new_folders(self) -> list[str]:
        """The outermost folders that hold unignored files but no tracked one."""
        options = ("--others", "--exclude-standard", "--directory", "--no-empty-directory")
        paths = await self.git.fields("ls-files", "-z", *options)
        return [path for path in paths if path.endswith("/")]

    def measure_from(self, baseline: TreeSnapshot) -> TreeSnapshot:
        """Let no later `.gitattributes` decide what the next snapshot and its diffs show."""
        self._baseline = baseline.tree
        return baseline

    async def _overrule_attributes(self, status: _Status) -> bool:
        """Says whether there were new ones, which the status then went by."""
        paths = (*status.changed, *status.ignored, *status.set_aside)
        if not self._baseline or not any(path.split("/")[-1] == ATTRIBUTES for path in paths):
            return False
        await trio.to_thread.run_sync(self.shadow.keep_attributes_of, self._baseline)
        self._baseline = None
        return True

    async def take(self, *, without_new_folders: bool = False) -> TreeSnapshot:
        """`without_new_folders` sets aside, for good, each folder that holds no tracked file."""
        status = await self._first_status(without_new_folders)
        while await self._open_repositories(status.repositories):
            status = await self._status()
        if await self._overrule_attributes(status):
            status = await self._status()
        changed = [*status.changed, *status.repositories]
        if missed := self._missed(changed):
            # With its entry gone, Git has to read the file.
            await self.git.run(
                "update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(missed)
            )
            changed += missed
        if changed and self._fresh:
            changed = await trio.to_thread.run_sync(self._fresh.edited, changed)
        if changed:
            if self._fresh:
                self._fresh.date_index()
            status.unreadable += await self._update_index(changed)
        if changed or self._tree is None:
            if self._fresh:
                self._fresh.date_index()
            self._tree = await self.git.text("write-tree", "--missing-ok")
        suspects = await self._submodules() if self._confinement else status.dirty_submodules
        edited = [path for each in suspects for path in await self._edits(each)]
        if not (
            self._unvisited or edited or status.ignored or status.set_aside or status.unreadable
        ):
            return TreeSnapshot(self._tree)
        return await trio.to_thread.run_sync(self._read_outside, self._tree, status, edited)

    async def write(self, tree: str, paths: Collection[str]) -> None:
        """Write these files of `tree`, over whatever is in their way."""
        if not paths:
            return
        if tree != self._tree or "core.sparsecheckout" in self.shadow.settings:
            await self.shadow.write(await self.shadow.indexed(tree), paths)
            return
        await self.shadow.write(self.git, paths)
        if self._fresh:  # They are as the index has them, so Git need not be made to read them.
            await trio.to_thread.run_sync(self._fresh.edited, paths)

    async def deltas(self, old: str, new: str) -> list[Delta]:
        if (old, new) not in self._deltas:
            deltas = await diff_trees(self.git, old, new)
            if binary := [delta for delta in deltas if delta.binary]:
                were_text = await trio.to_thread.run_sync(self.shadow.unmask, binary)
                deltas = await diff_trees(self.git, old, new) if were_text else deltas
            self._deltas[old, new] = deltas
        return self._deltas[old, new]

    async def compare(self, before: Snapshot, after: Snapshot) -> Difference:
        assert isinstance(before, TreeSnapshot) and isinstance(after, TreeSnapshot)
        deltas = await self.deltas(before.tree, after.tree)
        deltas = deltas + diff_states(before.in_submodules, after.in_submodules)
        ignored = diff_states(before.ignored, after.ignored)
        return await compute(len(deltas) + len(ignored), lambda: self._describe(deltas, ignored))

    def _forbids(self, path: str) -> bool:
        return self.forbidden.matches(project_path(path, self.prefix))

    def _describe(self, deltas: list[Delta], ignored: list[Delta]) -> Difference:
        forbidden = [delta for delta in deltas if any(map(self._forbids, delta.paths))]
        # A file that a changed .gitignore brings into the tree is in both lists.
        counted = {path for delta in forbidden for path in delta.paths}
        forbidden += [delta for delta in ignored if delta.paths[0] not in counted]
        return Difference(
            tuple(describe(delta, self.prefix) for delta in deltas),
            tuple(describe(delta, self.prefix) for delta in forbidden),
        )

    def _missed(self, changed: Iterable[str]) -> list[str]:
        """The files that were rewritten without Git's status showing it."""
        if not (self._fresh and self._fresh.vouching):
            return []
        unseen = set(self._fresh.missed).difference(changed, self._aside)
        return sorted(path for path in unseen if not self._aside_folders(path))

    async def _first_status(self, without_new_folders: bool = False) -> _Status:
        if self._fresh is None:
            return await self._status(without_new_folders)
        vouched = self._fresh.vouching
        self._fresh.date_index()
        async with open_nursery() as nursery:
            nursery.start_soon(trio.to_thread.run_sync, self._fresh.check)
            status = await self._status(without_new_folders)
        return (
            status
            if self._fresh.vouching == vouched
            else await self._first_status(without_new_folders)
        )

    async def _status(self, without_new_folders: bool = False) -> _Status:
        done = await self.git.run(
            "status", *_STATUS, "--untracked-files=all", "--ignored=matching",
            *(["--ignore-submodules=dirty"] if self._confinement else []),
            "--", *(f":(exclude,literal){folder}" for folder in self._unvisited),
        )  # fmt: skip
        lines = split_fields(done.stdout)
        if without_new_folders and any(line[0] == "?" for line in lines):
            self.set_aside(await self._new_folders())
        status = await compute(len(lines), lambda: self._sort(lines))
        passed_over = map("".join, _PASSED_OVER.findall(os.fsdecode(done.stderr)))
        status.unreadable = [path for path in passed_over if not self._aside_folders(path)]
        return status

    def _sort(self, lines: list[str]) -> _Status:
        status = _Status()
        for line in lines:
            # The first letter of an entry's state compares the index with HEAD, the second with
            # the file.
            if line[0] == "#" or (line[0] == "1" and line[3] == "."):
                continue
            path = status_path(line)
            if line[0] == "!":
                status.ignored.append(path)
            elif path in self._aside or self._aside_folders(path):
                status.set_aside.append(path)
            elif path.endswith("/"):
                status.repositories.append(path.removesuffix("/"))
            else:
                status.changed.append(path)
                if _is_dirty_submodule(line):
                    status.dirty_submodules.append(path)
        return status

    def _aside_folders(self, path: str) -> list[str]:
        """The folders around `path`, or at it, that are set aside."""
        return [folder for folder in folders_above(f"{path}_") if folder in self._aside]

    async def _open_repositories(self, folders: list[str]) -> bool:
        """Make Git see the files in nested repositories, where it would record only a commit.

        It looks inside any folder in which it tracks a file, and drops the made-up one later.
        """
        if not folders:
            return False
        submodules = await declared_submodules(self.git)
        entries = [
            f"100644 {_EMPTY_BLOB}\t{folder}/.ariadne-placeholder"
            for folder in folders
            if folder not in submodules
        ]
        if entries:
            await self.git.run("update-index", "-z", "--index-info", stdin=nul_separated(entries))
        return bool(entries)

    async def _update_index(self, paths: list[str]) -> list[str]:
        """Returns the files that cannot be read."""
        command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        try:
            await self.git.run(*command, stdin=nul_separated(paths))
        except GitError:
            # One path that Git cannot store must not cost the others.
            stored, dropped, unreadable = await trio.to_thread.run_sync(self._split_storable, paths)
            await self.git.run(
                "update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(dropped)
            )
            await self.git.run(*command, stdin=nul_separated(stored))
            return unreadable
        return []

    def _split_storable(self, paths: list[str]) -> tuple[list[str], list[str], list[str]]:
        """What Git can store; what is a pipe, a socket or behind a link; and what is unreadable."""
        top = self.git.cwd.resolve()
        stored, dropped, unreadable = [], [], []
        for path in paths:
            full = top / path
            is_file = os.path.isfile(full)
            readable = is_file and os.access(full, os.R_OK)
            if not is_direct(full.parent):
                dropped.append(path)
            elif readable or os.path.islink(full) or os.path.exists(full / ".git"):
                stored.append(path)
            elif is_file or (os.path.isdir(full.parent) and not os.access(full.parent, os.X_OK)):
                unreadable.append(path)
            else:
                dropped.append(path)
        return stored, dropped, unreadable

    async def _submodules(self) -> list[str]:
        """Those that are checked out."""
        paths = await declared_submodules(self.git)
        return [p for p in paths if self._is_within(p) and (self.git.cwd / p / ".git").exists()]

    def _is_within(self, path: str) -> bool:
        return self.git.cwd in (self.git.cwd / path).parents and is_direct(
            (self.git.cwd / path).parent
        )

    async def _edits(self, submodule: str) -> list[str]:
        git = Git(self.git.cwd / submodule, confinement=self._confinement)
        lines = await git.fields("status", *_STATUS, "--untracked-files=all")
        edits: list[str] = []
        for line in (line for line in lines if line[0] != "#"):
            path = f"{submodule}/{status_path(line)}"
            if self._confinement and not self._is_within(path):
                continue
            edits += await self._edits(path) if _is_dirty_submodule(line) else [path]
        return edits

    def _read_outside(self, tree: str, status: _Status, edited: list[str]) -> TreeSnapshot:
        outside = [*status.ignored, *status.set_aside, *status.unreadable]
        outside += (f"{each}/" for each in self._unvisited)
        known = set(outside) if self.forbidden else set()
        watched = (found for path in known for found in self._forbidden_at(path, known))
        gone = FileState(GITLINK, "")
        own = f"{self.prefix}{STATE_FOLDER}/"
        ignored = (path for path in status.ignored if not path.startswith(own))
        return TreeSnapshot(
            tree,
            ignored=self._states(watched),
            in_submodules={path: self._reader.state(path) or gone for path in edited},
            set_aside={path: self._reader.stamp(path) for path in status.set_aside},
            unreadable=frozenset(status.unreadable),
            loose=frozenset(p for p in (*status.ignored, *status.set_aside) if p[-1] != "/"),
            unsaved=frozenset(ignored_files(self.git.cwd, ignored)),
        )

    def _forbidden_at(self, path: str, outside: set[str]) -> Iterator[str]:
        """The matches at a path outside the tree. A glob looks only in folders that it names."""

        def naming(globs: Globs, folder: str) -> Globs:
            return globs.naming(project_path(folder.rstrip("/"), self.prefix))

        globs = functools.reduce(naming, self._aside_folders(path), self.forbidden)
        if path.endswith("/"):
            # Of a folder that ignores itself with a `*`, as `.venv/` does, Git lists the contents.
            parent = path.rstrip("/").rpartition("/")[0]
            by_parent = naming(globs, parent).patterns if parent else ()
            if by_parent and not self._holds_only(parent, outside):
                by_parent = ()
            globs = Globs((*naming(globs, path).patterns, *by_parent))
        for found in self._expand(path) if globs else ():
            if globs.matches(project_path(found, self.prefix)):
                yield found

    def _holds_only(self, folder: str, paths: set[str]) -> bool:
        names = set(os.listdir(self.git.cwd / folder)) - {".gitignore", ".gitkeep"}
        return all(f"{folder}/{name}" in paths or f"{folder}/{name}/" in paths for name in names)

    def _expand(self, path: str) -> Iterator[str]:
        def enter(folder: str) -> bool:
            return project_path(folder, self.prefix) not in RECORD_FOLDERS

        if not path.endswith("/"):
            yield path
        elif enter(path[:-1]):
            yield from walk(self.git.cwd, path[:-1], enter)

    def _states(self, paths: Iterable[str]) -> dict[str, FileState]:
        return {path: state for path in paths if (state := self._reader.state(path))}

    def _existing(self, paths: list[str]) -> list[str]:
        return [path for path in paths if os.path.lexists(self.git.cwd / path)]


def _is_dirty_submodule(line: str) -> bool:
    """A submodule's state is `S`, then a letter or dot each for its commit, edits and new files."""
    return line[0] == "1" and line[5] == "S" and line[7:9] != ".."
