"""A checkout that is made for one attempt: how it is prepared, and made into the checked tree."""

from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import asdict, replace

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import Confinement, Owner, timestamp

from . import administration
from .capture import ArtifactWriter
from .checkout import PREPARATION_CACHE
from .claims import release
from .deltas import Delta
from .files import FileReader, clear, folders_above, is_direct, remove_if_empty, remove_tree
from .git_workspace import GitWorkspace
from .globs import Globs
from .inputs import Cause, Listing
from .objects import transplant
from .overlap import together
from .overlay import LaidOverlay, Overlay
from .preparation import Circumstances, PreparationWatch, is_only_bytecode
from .preparation_cache import (
    DAMAGED,
    CachedPreparation,
    NotCached,
    add_preparation,
    find_preparation,
)
from .prepared import Prepared
from .records import WORKSPACE_VERSION, LeftOut, Omission, WorkspaceFile
from .shadow import Shadow
from .snapshots import Snapshotter, TreeSnapshot
from .survey import Survey
from .workspace import Recipe, Snapshot, WorkspaceRequest


class Landing(NamedTuple):
    """The change that is to be checked."""

    paths: frozenset[str]
    tree: str
    """The start with the change, as a checkout of the result would be."""
    prepared_tree: str
    """The same with preparation's edits, as the agent saw it."""


class IsolatedWorkspace(GitWorkspace):
    """The checked tree is the start, the captured change, and what preparation makes of those.

    Before the agent, the caller tries `reuse_preparation`, or else runs the commands between
    `watch_preparation` and `note_preparation`, with `note_reads` before any warm-up. For a check it
    calls `rewind`. If that gives a cause, it calls `start_over` and prepares again. Last comes
    `lay_change`.
    """

    _shadow: Shadow
    _start: str
    """The tree that is checked out."""
    _pristine: TreeSnapshot | None
    """Its snapshot, for as long as it is known to hold only what was checked out."""
    _before: TreeSnapshot
    _after: TreeSnapshot
    _kept: list[Delta]
    """What the agent changed, without what a result may not hold."""
    _landing = Landing(frozenset(), "", "")
    _watch: PreparationWatch
    _laid: LaidOverlay | None = None
    _confinement = Confinement()
    _HAS_OWN_PARENT = False
    """Whether the folder that holds it is the attempt's too, and its path may come again."""

    def __init__(self, root: Path, request: WorkspaceRequest, recipe: Recipe) -> None:
        super().__init__(root, request, f"ws-{request.run_id}")
        self._created_at = timestamp()
        self._recipe = recipe
        self._cache = root / PREPARATION_CACHE
        self._included: Listing = {}
        self._prepared = Prepared({})
        self._started_over = False

    async def create(self) -> None:
        try:
            await self._create()
        except OSError as error:
            raise AriadneError(
                "WORKSPACE_CREATION_FAILED",
                f"The workspace could not be made: {printable(str(error))}",
                exit_code=ExitCode.WORKSPACE,
            ) from error

    @abstractmethod
    async def _create(self) -> None: ...

    def _begin_snapshots(self) -> None:
        """Call right after the shadow has checked out the start. This blocks."""
        # A user may have told Git to go by less, for a disk or a tool that is not at work here.
        git = self._shadow.git.setting("core.trustctime=true").setting("core.checkStat=default")
        self._shadow.git = git
        self._snapshots = Snapshotter(self._shadow, Globs(self._request.forbidden))
        self._pristine = self._snapshots.start_fresh(self._shadow.index, self._start)

    def _begin(self, included: Sequence[str], empty_submodules: Sequence[str]) -> None:
        self.record = replace(self.record, state="running")
        if included:
            self._snapshots.set_aside(included)
            self._pristine = None
        if self._recipe.commands:
            reader = FileReader(self._top)
            self._included = {path: str(reader.state(path)) for path in included}
        if empty_submodules:
            self.warnings.append(
                "Submodules that your checkout has not initialised are empty: "
                f"{self._listed(empty_submodules)}. Run `git submodule update --init --recursive`."
            )

    async def reuse_preparation(self, environment: Mapping[str, str]) -> bool | Cause:
        """Lay what a cached preparation of these files made, or say why none will do."""
        if not self._recipe.cache:
            return False
        found = await trio.to_thread.run_sync(self._find_preparation, environment)
        if not isinstance(found, CachedPreparation):
            return found or False
        try:
            await trio.to_thread.run_sync(self._restore, found)
        except DAMAGED:
            found.close()
            found.path.unlink(missing_ok=True)
            self._pristine = None
            await self._reset(found.outputs)
            if self._started_over:
                await self._lay(self._landing.tree, self._landing.paths)
            return Cause("the cached one was damaged")
        return True

    def _find_preparation(self, environment: Mapping[str, str]) -> CachedPreparation | Cause | None:
        files, tests = self._checked_files() if self._started_over else (self._files(), ())
        found = find_preparation(self._cache, self._circumstances(environment), files, tests)
        if not self._started_over and not isinstance(found, CachedPreparation):
            self._unpark(None)
        return found

    def _restore(self, cached: CachedPreparation) -> None:
        parked = {} if self._started_over else self._unpark(cached.path.name)
        prepared = Prepared.restored(self._top, cached, parked, beside=self._HAS_OWN_PARENT)
        if self._started_over:
            cached.close()
        else:
            self._prepared = prepared

    def _unpark(self, preparation: str | None) -> Survey:
        return {}

    async def watch_preparation(self) -> None:
        def watch() -> PreparationWatch:
            index, beside = self._own_index(), self._HAS_OWN_PARENT
            known = self._snapshots.checked_out if self._pristine else {}
            return PreparationWatch(self._top, index, self._top.parent, known, beside=beside)

        self._watch = await trio.to_thread.run_sync(watch)

    async def note_reads(self) -> None:
        """Of what is read from now on, nothing is an input of the preparation."""
        await trio.to_thread.run_sync(self._watch.look)

    async def note_preparation(
        self, environment: Mapping[str, str], *, has_services: bool
    ) -> str | None:
        """After its commands have passed. Says why it is not cached, if it should have been."""
        return await trio.to_thread.run_sync(self._note_preparation, environment, has_services)

    def _note_preparation(self, environment: Mapping[str, str], has_services: bool) -> str | None:
        now, prefix = self._circumstances(environment), self._snapshots.prefix
        seen = self._watch.finish(self._recipe, self._files(), now, prefix)
        del self._watch
        self._prepared = Prepared(seen.marks, seen.outputs, seen.inputs)
        if not self._recipe.cache:
            return None
        if has_services:
            return "it left a process running"
        if self._holds_agents_work():
            return "it was made from the work of the tasks that this one depends on"
        unique = None if self._HAS_OWN_PARENT else self._id
        try:
            cached = add_preparation(self._cache, self._top, seen, now, unique=unique)
        except NotCached as refusal:
            return str(refusal)
        self._prepared = self._prepared._replace(cached=cached)
        return None

    @abstractmethod
    def _own_index(self) -> Path:
        """The index that the commands' Git uses."""

    @abstractmethod
    def _holds_agents_work(self) -> bool:
        """Whether some agent's change is part of the start."""

    @abstractmethod
    def _history(self) -> tuple[str, str]:
        """The commit, and a text that changes with whatever else Git could tell a preparation."""

    def _circumstances(self, environment: Mapping[str, str]) -> Circumstances:
        place = Path(self._confinement.inside(self._top))
        return Circumstances.of(self._recipe, environment, place, *self._history())

    def shared_preparation(self) -> Hashable | None:
        """What is equal for the workspaces that could use this one's first preparation at once."""
        is_shared = (
            self._confinement.is_closed and self._recipe.cache and not self._holds_agents_work()
        )
        return (self._cache, self._start, self._recipe) if is_shared else None

    def _files(self, tree: str | None = None) -> Listing:
        return self._included | self._shadow.listing(self._start, tree or self._start)

    def _checked_files(self) -> tuple[Listing, Collection[str]]:
        """Those of the checked tree, and which of them are known to be tests."""
        return self._files(self._landing.tree), ()

    async def baseline(self, *, prepared: bool) -> TreeSnapshot:
        known = None if prepared else self._pristine
        self._before = known or await self._snapshots.take(without_new_folders=prepared)
        return self._snapshots.measure_from(self._before)

    async def lay_overlay(self) -> None:
        if overlay := self._request.overlay:
            self._laid = await trio.to_thread.run_sync(self._lay_overlay, overlay)

    def _lay_overlay(self, overlay: Overlay) -> LaidOverlay:
        return LaidOverlay(self._top, overlay)

    async def lift_overlay(self) -> None:
        if self._laid and is_direct(self._top) and self._top.is_dir():
            edited = await trio.to_thread.run_sync(self._laid.lift)
            if edited:
                self.warnings.append(
                    f"The result leaves out the agent's changes to {self._listed(edited)}, "
                    "which its set-up had put in place."
                )

    async def _result(
        self, after: TreeSnapshot, writer: ArtifactWriter
    ) -> tuple[str, list[Omission]]:
        """The start with the agent's changes and without preparation's, and what it leaves out."""
        self._after = after
        self._kept, omitted = await writer.sort(self._before.tree, after.tree)
        if not omitted and self._before.tree == self._start:
            self._landing = Landing(paths_of(self._kept), after.tree, after.tree)
            return after.tree, omitted
        self._landing, mixed = await trio.to_thread.run_sync(self._landing_of, self._kept)
        if mixed:
            self.warnings.append(
                f"Preparation and the agent edited the same lines of {self._listed(mixed)}, "
                "so the result holds both edits."
            )
        return self._landing.tree, omitted

    def _landing_of(self, deltas: Sequence[Delta]) -> tuple[Landing, list[str]]:
        """Also gives the paths where preparation's edits could not be told from these."""
        objects, before = self._shadow.checkout, self._before.tree
        tree, mixed = transplant(objects, self._start, deltas)
        prepared_tree = tree if before == self._start else transplant(objects, before, deltas)[0]
        return Landing(paths_of(deltas), tree, prepared_tree), mixed

    async def _leave_out(self, paths: Sequence[str], writer: ArtifactWriter) -> LeftOut:
        left_out = await super()._leave_out(paths, writer)
        if archive := await trio.to_thread.run_sync(writer.write_left_out, paths):
            self.warnings[-1] += f" A copy is in {archive}."
        return replace(left_out, archive_artifact=archive)

    @abstractmethod
    async def rewind(
        self, *, has_services: bool, in_place: bool = False, patch: str | None = None
    ) -> Cause | None:
        """Undo what may not reach a check, or say why only preparing again can.

        Services are what preparation left running. `in_place` keeps the files as they are. A trial
        may name one of its seal's patches, to be checked instead of the agent's change.
        """

    async def _changed_input(self) -> Cause | None:
        if not (inputs := self._prepared.inputs):
            return None
        return await trio.to_thread.run_sync(lambda: inputs.changed_file(*self._checked_files()))

    async def forget_bytecode(self) -> None:
        """Python would trust it after an edit that kept the source's size, in the same second."""
        if is_only_bytecode(outputs := self._prepared.outputs):
            await trio.to_thread.run_sync(clear, self._top, outputs)

    async def start_over(self, *, with_change: bool = True) -> None:
        """An unprepared checkout at the same path, because environments hold absolute ones."""
        await self._reset(self._prepared.outputs)
        self._started_over = True
        if with_change:
            await self._lay(self._landing.tree, self._landing.paths)

    @abstractmethod
    async def _reset(self, outputs: Collection[str]) -> None:
        """Leave the start, without these outputs of a preparation."""

    @abstractmethod
    async def lay_change(self) -> Snapshot:
        """Finish the checked tree. Returns the snapshot to compare with after the check."""

    async def _lay(self, tree: str, paths: Collection[str]) -> None:
        await self._rewrite(tree, paths)

    async def _rewrite(self, tree: str, paths: Collection[str]) -> None:
        """Leave at each path what `tree` has there, which may be nothing."""

        def make_room() -> set[str]:
            held = self._shadow.held(tree, paths)
            # A file that is now a folder in the tree may already hold what belongs there.
            gone = set(paths) - held
            gone -= self._shadow.folders(tree, gone)
            clear(self._top, [*held, *gone])
            remove_if_empty(self._top, (f for path in gone for f in folders_above(path)))
            return held

        if paths:
            await self._snapshots.write(tree, await trio.to_thread.run_sync(make_room))

    async def _snapshot_for_check(self) -> Snapshot:
        return await self.snapshot() if self._request.watches_files else self._after

    async def close(self, *, passed: bool) -> None:
        reason = self._retention_reason(passed)
        self.record = replace(self.record, state="removing")
        try:
            await together(partial(self._leave, keep=reason is not None), self._remove_shadow)
        except (OSError, AriadneError) as error:
            self.record = replace(self.record, state="failed")
            self._note_failure(error)
        else:
            self.record = replace(
                self.record,
                state="retained" if reason else "removed",
                retention_reason=reason,
                cleanup_at=None if reason else timestamp(),
            )
        if cached := self._prepared.cached:
            cached.close()
        try:
            await trio.to_thread.run_sync(self._save_and_release)
        except OSError as error:
            self._note_failure(error)

    @abstractmethod
    def _retention_reason(self, passed: bool) -> str | None:
        """Why its files are to be kept, if they are."""

    @abstractmethod
    async def _leave(self, *, keep: bool) -> None:
        """Remove the files, or move them to where they are kept. Raises OSError or AriadneError."""

    async def _remove_shadow(self) -> None:
        with suppress(OSError):  # What is left goes with the claim.
            await trio.to_thread.run_sync(remove_tree, self._scratch / "git")

    def _save_and_release(self) -> None:
        self._save()
        # Only the claim says where files outside the project are, so it stays for the next sweep.
        if not (self._HAS_OWN_PARENT and self.record.state == "failed"):
            release(self._root, self._id)

    def _note_failure(self, error: Exception) -> None:
        self.record = replace(self.record, cleanup_error=printable(str(error)))
        remedy = f"Try `ariadne worktree remove {self._id}`."
        self.warnings.append(
            f"The workspace could not be cleaned up ({self.record.cleanup_error}). "
            + ("The next batch tries again." if self._HAS_OWN_PARENT else remedy)
        )

    def _locate(self, checkout: Path) -> None:
        """Where it is, from the project root if it lies in the project."""
        inside = checkout.is_relative_to(self._root)
        self.record = replace(
            self.record,
            workspace_path=printable(str(checkout.relative_to(self._root) if inside else checkout)),
            metadata_path=f"{administration.WORKTREES}/{self._id}/workspace.json",
        )

    def _save(self) -> None:
        stored = WorkspaceFile(
            **asdict(self.record),
            schema_version=WORKSPACE_VERSION,
            run_id=self._request.run_id,
            task_id=self._request.task_id,
            created_at=self._created_at,
            owner=Owner.current(),
        )
        administration.save_workspace(self._root, stored)


def paths_of(deltas: Iterable[Delta]) -> frozenset[str]:
    return frozenset(path for delta in deltas for path in delta.paths)
