"""The workspace of a project outside Git, in which a task works on the user's own files."""

from contextlib import suppress
from pathlib import Path

import trio
from msgspec import Struct

from .checkout import RECORD_FOLDERS, STATE_FOLDER
from .claims import claim, pass_on_claim
from .deltas import describe, diff_states
from .files import FileReader, FileState, walk
from .globs import Globs
from .patches import Redact
from .workspace import Capture, Difference, Snapshot, Workspace, WorkspaceRequest

# Without Git there are no ignore rules, so these stand in for them.
_TOOL_FOLDERS = frozenset({
    STATE_FOLDER, "node_modules", ".venv", "venv", "__pycache__", ".pytest_cache", ".mypy_cache",
    ".ruff_cache", ".tox", ".nox",
})  # fmt: skip


class _FileSnapshot(Struct, frozen=True):
    files: dict[str, FileState]
    tree: None = None


class PlainWorkspace(Workspace):
    """A folder outside Git. It is scanned only for the policies that need it."""

    def __init__(self, root: Path, request: WorkspaceRequest) -> None:
        super().__init__(root, request, f"shared-{request.run_id}")
        self._forbidden = Globs(request.forbidden)
        self._reader = FileReader(root)

    async def create(self) -> None:
        pass

    async def baseline(self, *, prepared: bool) -> Snapshot:
        return await self.snapshot()

    def side_folder(self) -> Path:
        if not self._scratch.exists():
            claim(self.path, self._id)
        return self._scratch

    async def snapshot(self) -> Snapshot:
        if not self._request.watches_files:
            return _FileSnapshot({})
        return await trio.to_thread.run_sync(self._scan)

    def _forbids(self, path: str) -> bool:
        globs, names = self._forbidden, path.split("/")
        for depth, name in enumerate(names[:-1], 1):
            if name in _TOOL_FOLDERS:
                globs = globs.naming("/".join(names[:depth]))
        return globs.matches(path)

    def _scan(self) -> _FileSnapshot:
        def enter(folder: str) -> bool:
            trio.from_thread.check_cancelled()
            if folder.rpartition("/")[2] in _TOOL_FOLDERS:
                return bool(self._forbidden.naming(folder))
            return folder not in RECORD_FOLDERS

        watched = (
            path
            for path in walk(self.path, "", enter)
            if (self._request.read_only and _is_visible(path)) or self._forbids(path)
        )
        return _FileSnapshot(
            {path: state for path in watched if (state := self._reader.state(path))}
        )

    async def compare(self, before: Snapshot, after: Snapshot) -> Difference:
        assert isinstance(before, _FileSnapshot) and isinstance(after, _FileSnapshot)
        changes = {d.paths[0]: describe(d, "") for d in diff_states(before.files, after.files)}
        return Difference(
            tuple(change for path, change in changes.items() if _is_visible(path)),
            tuple(change for path, change in changes.items() if self._forbids(path)),
        )

    async def capture(
        self, before: Snapshot, after: Snapshot, artifacts: Path, redact: Redact
    ) -> Capture:
        return Capture(None, None)

    async def close(self, *, passed: bool) -> None:
        with suppress(OSError):  # The next sweep tries again.
            pass_on_claim(self.path, self._id)


def _is_visible(path: str) -> bool:
    return _TOOL_FOLDERS.isdisjoint(path.split("/")[:-1])
