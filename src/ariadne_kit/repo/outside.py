"""A workspace outside the project, in which a check sees nothing but the result."""

import hashlib
import os
import struct
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import trio

from ariadne_kit.documents import printable
from ariadne_kit.runtime import Confinement

from .administration import keep_checkout
from .claims import claim
from .files import is_direct
from .hideout import Hideout, Slot
from .inputs import Cause
from .isolated import IsolatedWorkspace
from .preparation_cache import DAMAGED
from .prepared import Prepared, Rewinder
from .snapshots import TreeSnapshot
from .submodules import borrowed_objects
from .survey import BESIDE, Survey, is_gits, survey, unshare
from .workspace import Snapshot

# Shells and package managers leave the way back to the project in these.
_TRAILS = ("OLDPWD", "INIT_CWD")


class OutsideWorkspace(IsolatedWorkspace):
    _HAS_OWN_PARENT = True
    _IGNORED_MEANS = "the result leaves that out"
    _hideout: Hideout | None = None
    _rewinder: Rewinder
    _packs: Mapping[str, Path] = {}
    """Large files in its Git folder, and where their originals are."""
    _stays_as_it_is = False
    _furnish_beside: Callable[[Sequence[Path]], None] | None = None

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        kept = {k: v for k, v in super().environment(inherited).items() if k not in _TRAILS}
        temporary = self._top.parent / "tmp"
        # Through a hard link, an edit in `.venv/` would reach uv's cache and every later attempt.
        defaults = {"UV_LINK_MODE": "copy"}
        if isinstance(self._hideout, Slot):
            # These keep an environment for each path elsewhere, which attempts would then share.
            defaults |= {
                "POETRY_VIRTUALENVS_IN_PROJECT": "true",
                "PIPENV_VENV_IN_PROJECT": "1",
                "HATCH_DATA_DIR": str(temporary / "hatch"),
            }
        own = {"GIT_CEILING_DIRECTORIES": str(self._top.parent), "TMPDIR": str(temporary)}
        return defaults | kept | own

    def side_folder(self) -> Path:
        return self._top.parent

    @property
    def scratch(self) -> Path:
        """For files that no command may reach. `close` or a sweep removes it."""
        return self._scratch

    def confine(self, confinement: Confinement, furnish: Callable[[Sequence[Path]], None]) -> None:
        """Say, before `create`, that commands will run in a sandbox.

        Whenever the side folder is new, `furnish` is called in a thread, with the folders that the
        workspace's Git borrows objects from.
        """
        self._confinement, self._furnish_beside = confinement, furnish

    async def _furnish_sandbox(self) -> None:
        if owner := self._confinement.stand_in_id:
            await trio.to_thread.run_sync(_reown_index, self._own_index(), owner)
        if self._furnish_beside:
            borrowed = await borrowed_objects(self._shadow.git)
            await trio.to_thread.run_sync(self._furnish_beside, borrowed)

    @property
    def _reach(self) -> Path:
        return self._top.parents[2]

    def _claim(self) -> None:
        """Also choose its place. This blocks."""
        claim(self._root, self._id)
        if self._recipe.cache and self._recipe.commands:
            self._hideout = Slot(self._root, self._cache)
        else:
            self._hideout = Hideout(self._root, self._scratch)
        self._top = self._hideout.top

    @abstractmethod
    async def _furnish(self) -> tuple[list[str], Collection[str]]:
        """After a checkout, add the Git folder and all else that is not in the tree.

        Returns the included files, and the submodules that stay empty.
        """

    async def _fill(self) -> None:
        await self._shadow.check_out(self._start)
        if self._confinement.is_closed:
            self._shadow.distrust_files(self._root)
        await trio.to_thread.run_sync(self._begin_snapshots)
        included, empty_submodules = await self._furnish()
        await self._furnish_sandbox()
        await trio.to_thread.run_sync(self._begin, included, list(empty_submodules))
        above = (folder / "node_modules" for folder in self._reach.parents)
        if self._confinement.is_closed:
            self._snapshots.distrust(self._confinement)
        elif (self.path / "package.json").exists() and (
            found := next(filter(Path.is_dir, above), None)
        ):
            self.warnings.append(
                f"Node can load packages from {printable(str(found))}, above the workspace, so a "
                "missing dependency may go unnoticed. Remove it, or set TMPDIR to another folder."
            )

    def _own_index(self) -> Path:
        return self._top / ".git" / "index"

    def _unpark(self, preparation: str | None) -> Survey:
        return self._hideout.unpark(preparation) if self._hideout else {}

    def _park(self) -> None:
        marks, outputs, _, cached = self._prepared
        if self._hideout and cached and not self._started_over:
            self._hideout.park(cached.path.name, {p: marks[p] for p in outputs if p in marks})

    async def baseline(self, *, prepared: bool) -> TreeSnapshot:
        if prepared:
            await trio.to_thread.run_sync(unshare, self._top, self._prepared.marks)
            # Also what is ignored, which an edit to `.gitignore` must not bring into the change.
            ignored = await self._snapshots.git.fields(
                "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
            )
            self._snapshots.set_aside(ignored)
        before = await super().baseline(prepared=prepared)
        await trio.to_thread.run_sync(self._begin_rewinder)
        return before

    def _begin_rewinder(self) -> None:
        if not self._prepared.marks:
            known = self._snapshots.checked_out
            self._prepared = Prepared(survey(self._top, beside=True, known=known))
        self._rewinder = Rewinder(self._top, self._prepared, self._packs)

    async def snapshot(self) -> TreeSnapshot:
        # An agent that removes its workspace has deleted every file: that is its result.
        if self._hideout and not (is_direct(self._top) and self._top.is_dir()):
            await trio.to_thread.run_sync(self._hideout.empty)
            await self._furnish_sandbox()
        return await super().snapshot()

    async def rewind(
        self, *, has_services: bool, in_place: bool = False, patch: str | None = None
    ) -> Cause | None:
        self._stays_as_it_is = in_place
        if in_place:
            return None
        if cause := await self._changed_input():
            return cause
        if self._started_over:
            return Cause("an earlier check has used the last one")
        if not self._rewinder.sees_every_write:
            return Cause("the file system keeps times too coarsely to show what was changed")
        try:
            tracked = await trio.to_thread.run_sync(self._undo, has_services)
        except DAMAGED:
            return Cause("the files could not be put back as they were")
        if isinstance(tracked, Cause):
            return tracked
        await self._rewrite(self._landing.prepared_tree, tracked)
        return None

    def _undo(self, has_services: bool) -> Cause | set[str]:
        """Returns the tracked files that are now to be written again."""
        assert self._hideout is not None
        rewinder, marks, changed = self._rewinder, self._prepared.marks, self._landing.paths
        self._hideout.tidy()
        touched = rewinder.touched(has_services=has_services)
        own = [p for p in touched if p in marks and not (is_gits(p) or p.startswith(BESIDE))]
        tracked = self._shadow.held(self._start, own).difference(self._prepared.outputs)
        settled = tracked.union(changed, self._laid_last())
        unsettled = [path for path in touched if path not in settled]
        if lost := rewinder.first_lost(unsettled, has_services=has_services):
            event = "was changed" if lost in marks else "may belong to a running process"
            return Cause.of_file(lost, self._snapshots.prefix, event)
        rewinder.undo(touched)
        return tracked - changed

    def _laid_last(self) -> Collection[str]:
        """The paths that are overwritten or removed for every check."""
        return ()

    async def _reset(self, outputs: Collection[str]) -> None:
        assert self._hideout is not None
        await trio.to_thread.run_sync(self._park)
        await trio.to_thread.run_sync(self._hideout.empty)
        await self._shadow.check_out(self._start)
        await self._furnish()
        await self._furnish_sandbox()

    async def lay_change(self) -> Snapshot:
        paths = () if self._stays_as_it_is else self._landing.paths
        await self._lay(self._landing.prepared_tree, paths)
        self.path.mkdir(parents=True, exist_ok=True)
        return await self._snapshot_for_check()

    async def _leave(self, *, keep: bool) -> None:
        await trio.to_thread.run_sync(self._leave_hideout, keep, abandon_on_cancel=True)

    def _leave_hideout(self, keep: bool) -> None:
        if self._hideout is None:
            return
        try:
            self._park()
            if keep:
                self._locate(keep_checkout(self._root, self._id, self._top))
        finally:
            self._hideout.close()


def _reown_index(index: Path, owner: int) -> None:
    """Have an index name `owner` as the user and the group of our files. It keeps its own time.

    Git reads every file whose owner is not the one in the index. In a sandbox where root is another
    user, `git describe --dirty` would so make the whole project an input of its preparation.
    """
    found = index.stat()
    entries = index.read_bytes()[:-20]  # The rest is their checksum.
    # In each version of the format, an entry has the mode, the user and the group in a row.
    for mode in (0o100644, 0o100755, 0o120000):
        ours = struct.pack(">III", mode, found.st_uid, found.st_gid)
        entries = entries.replace(ours, struct.pack(">III", mode, owner, owner))
    index.write_bytes(entries + hashlib.sha1(entries, usedforsecurity=False).digest())
    os.utime(index, ns=(found.st_atime_ns, found.st_mtime_ns))
