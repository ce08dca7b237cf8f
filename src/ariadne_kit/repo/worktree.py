"""A workspace of `run` that is a detached worktree of the user's repository, in the project."""

import functools
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.text import listed

from . import administration
from .capture import ArtifactWriter
from .checkout import Checkout
from .claims import claim
from .files import (
    FileReader,
    Stamp,
    changed_names,
    clear,
    folders_above,
    is_direct,
    outermost,
    walk,
)
from .inputs import Cause
from .overlap import together
from .results import ResultWorkspace
from .snapshots import TreeSnapshot
from .stashes import StashWatch
from .support import filter_name, filter_settings
from .survey import is_gits, survey
from .workspace import Capture, Recipe, Snapshot, WorkspaceRequest

_SETTINGS = ("config", "info/exclude", "info/attributes")
_REF_FOLDERS = ("refs/heads", "refs/tags")
_STASH = "refs/stash"
_REMEDY = "Set `execution.worktree.private: true` to prevent this."
# pytest looks for these in the folders above its own, as Node does for packages.
_FOUND_FROM_BELOW = ("conftest.py", "pytest.ini", "node_modules/[!.@]*", "node_modules/@*/*")


class WorktreeWorkspace(ResultWorkspace):
    _IGNORED_MEANS = (
        "the result leaves that out. The checks see it all the same, "
        "unless you set `execution.worktree.private: true`"
    )
    _git_dir: Path
    _pointer: bytes
    _stashes: StashWatch | None = None
    _shared_state: dict[str, object]

    def __init__(self, root: Path, request: WorkspaceRequest, recipe: Recipe) -> None:
        super().__init__(root, request, recipe)
        self.path = self._top = administration.checkout_folder(root, self._id)
        self._locate(self._top)
        self._set_aside: list[str] = []

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        # Without a ceiling, Git in a worktree that lost its `.git` file finds the user's checkout.
        ceilings = [str(self._top.parent), inherited.get("GIT_CEILING_DIRECTORIES")]
        ceiling = os.pathsep.join(filter(None, ceilings))
        tracing = self._stashes.variables if self._stashes else {}
        return tracing | super().environment(inherited) | {"GIT_CEILING_DIRECTORIES": ceiling}

    async def _create(self) -> None:
        source = await self._find_base()
        await trio.to_thread.run_sync(self._claim)
        await together(lambda: self._register(source), lambda: self._borrow(source))
        await self._shadow.check_out(self._start)
        await trio.to_thread.run_sync(self._begin_snapshots)
        await trio.to_thread.run_sync(self._begin, *await self._copy_from_checkout(source))

    def _claim(self) -> None:
        claim(self._root, self._id)
        self._save()
        self._top = self._top.resolve()

    async def _register(self, source: Checkout) -> None:
        self._git_dir = await administration.add_worktree(source, self.path, self._base.commit)
        self._pointer = (self._top / ".git").read_bytes()

    def _begin_snapshots(self) -> None:
        shutil.copy2(self._shadow.index, self._own_index())
        super()._begin_snapshots()

    def _begin(self, included: Sequence[str], empty_submodules: Sequence[str]) -> None:
        super()._begin(included, empty_submodules)
        self._save()

    def _own_index(self) -> Path:
        return self._git_dir / "index"

    async def baseline(self, *, prepared: bool) -> TreeSnapshot:
        self._shared_state = await self._read_shared_state()
        self._stashes = StashWatch(self._top, self._scratch.absolute() / "git-trace")
        return await super().baseline(prepared=prepared)

    async def snapshot(self) -> TreeSnapshot:
        if not (is_direct(self._top) and self._top.is_dir()):
            raise AriadneError(
                "WORKSPACE_MISSING",
                "The worktree was deleted while the task ran.",
                source=self.record.workspace_path,
                exit_code=ExitCode.WORKSPACE,
            )
        # Verification may use Git too.
        if not os.path.lexists(self._top / ".git"):
            (self._top / ".git").write_bytes(self._pointer)
        return await super().snapshot()

    async def _capture(
        self, before: TreeSnapshot, after: TreeSnapshot, writer: ArtifactWriter
    ) -> Capture:
        assert self._stashes is not None
        self._stashes.stop()
        if self._stashes.took_anothers():
            self.interference = (
                "Two agents used `git stash` at once, which worktrees share, and this one did not "
                f"get its own work back. {_REMEDY}"
            )
        if names := changed_names(self._shared_state, await self._read_shared_state()):
            self.warnings.append(
                "Worktrees share refs and settings with your repository, and these changed while "
                f"the agent ran: {printable(listed(names))}. {_REMEDY}"
            )
        if ".git/config" in names:
            self._changed_filters = await self._find_changed_filters()
        return await super()._capture(before, after, writer)

    async def _find_changed_filters(self) -> tuple[str, ...]:
        assert self._source is not None
        before = {k: v for k, v in self._shadow.settings.items() if k.startswith("filter.")}
        keys = changed_names(before, await filter_settings(self._source.git))
        return tuple(sorted(set(map(filter_name, keys))))

    async def _read_shared_state(self) -> dict[str, object]:
        assert self._source is not None and self._request.source is not None
        return await trio.to_thread.run_sync(
            read_shared_state, self._source.common_dir, self._request.source.branch
        )

    async def rewind(
        self, *, has_services: bool, in_place: bool = False, patch: str | None = None
    ) -> Cause | None:
        """The agent's stray files stay, so only a change to preparation's inputs calls for work."""
        return await self._changed_input()

    async def _reset(self, outputs: Collection[str]) -> None:
        made = await trio.to_thread.run_sync(self._clear_outputs, set(outputs))
        await self._rewrite(self._start, made | self._landing.paths)

    def _clear_outputs(self, outputs: set[str]) -> set[str]:
        """What the agent added to preparation's folders is put aside, to come back afterwards."""
        if self._prepared.marks and not self._started_over:
            now = survey(self._top, beside=False)
            added = outermost(now.keys() - self._prepared.marks.keys())
            self._set_aside = [p for p in added if not outputs.isdisjoint(folders_above(p))]
            for number, path in enumerate(self._set_aside):
                shutil.move(self._top / path, self._scratch / f"aside-{number}")
        outputs = {path for path in outputs if not is_gits(path)}
        clear(self._top, outputs)
        return self._shadow.held(self._start, outputs)

    def _bring_back(self) -> None:
        for number, path in enumerate(self._set_aside):
            target = self._top / path
            if not os.path.lexists(target) and is_direct(target.parent):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self._scratch / f"aside-{number}", target)
        self._set_aside = []

    async def lay_change(self) -> Snapshot:
        await trio.to_thread.run_sync(self._warn_of_parents)
        if not self._started_over:
            return self._after
        await trio.to_thread.run_sync(self._bring_back)
        await self._rewrite(self._landing.prepared_tree, self._landing.paths)
        return await self._snapshot_for_check()

    def _warn_of_parents(self) -> None:
        """Only where the change may have made the worktree lean on the checkout above it."""
        root, changed = self._root, {path.split("/")[-1] for path in self._landing.paths}
        has_own = (self.path / "node_modules").is_dir()
        patterns = [
            pattern
            for pattern in _FOUND_FROM_BELOW
            if pattern in changed or ("/" in pattern and (has_own or "package.json" in changed))
        ]
        found = (path.relative_to(root) for pattern in patterns for path in root.glob(pattern))
        if paths := sorted(str(p) for p in found if not os.path.lexists(self.path / p)):
            message = (
                f"The worktree lacks {printable(listed(paths))}, but the checks can find that in "
                f"your checkout above it. {_REMEDY}"
            )
            if message not in self.warnings:
                self.warnings.append(message)

    async def _leave(self, *, keep: bool) -> None:
        if self._stashes:
            self._stashes.close()
        if not keep:
            await administration.remove_worktree(self._root, self._source, self._id)
            return
        kept = await trio.to_thread.run_sync(
            administration.keep_checkout, self._root, self._id, self._top
        )
        self._locate(kept)
        if kept.resolve() != self._top:
            (kept / ".git").unlink(missing_ok=True)
            (kept / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(self._git_dir))
            with suppress(OSError):
                (self._git_dir / "gitdir").write_bytes(os.fsencode(kept / ".git") + b"\n")


def read_shared_state(common_dir: Path, own_branch: str | None) -> dict[str, object]:
    """A value for each name, to compare. The user may well commit to `own_branch` meanwhile.

    This blocks. It reads the refs' files, as libgit2 would also read every result ref.
    """
    reader = FileReader(common_dir)
    state: dict[str, object] = {}
    for name in (_STASH, *(path for folder in _REF_FOLDERS for path in walk(common_dir, folder))):
        with suppress(OSError):
            if not name.endswith(".lock") and (common_dir / name).is_file():
                state[name] = (common_dir / name).read_bytes().strip()
    # After the loose ones, because `git gc` moves a ref from there to here.
    state = _packed_refs(common_dir, reader.stamp("packed-refs")) | state
    state.pop(f"refs/heads/{own_branch}", None)
    hooks = [path for path in walk(common_dir, "hooks") if not path.endswith(".sample")]
    return state | {f".git/{path}": reader.state(path) for path in (*_SETTINGS, *hooks)}


@functools.lru_cache(maxsize=1)
def _packed_refs(common_dir: Path, version: Stamp | None) -> dict[str, object]:
    lines = (common_dir / "packed-refs").read_bytes().splitlines() if version else []
    pairs = (line.partition(b" ") for line in lines)
    refs = {os.fsdecode(name): target for target, _, name in pairs}
    return {
        name: target
        for name, target in refs.items()
        if name == _STASH or name.startswith(_REF_FOLDERS)
    }
