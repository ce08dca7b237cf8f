"""The one protocol between an attempt and the place where it works."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ._records import (
    ChangeArtifact,
    FileChange,
    InheritedResult,
    Source,
    Strategy,
    WorkspaceRecord,
)
from ._seal import Seal


class WorkspaceRequest(Struct, frozen=True, kw_only=True):
    """Plain data, so that it can travel to another machine."""

    run_id: str
    task_id: str
    strategy: Strategy
    source: Source | None
    """None outside Git."""
    retention: Literal["on-failure", "always", "never"] = "on-failure"
    dirty_base_acknowledged: bool = False
    inherited: tuple[InheritedResult, ...] = ()
    """The results of all ancestors, in plan order."""
    forbidden: tuple[str, ...] = ()
    """Globs whose matches are watched even where Git ignores them, and kept out of results."""
    read_only: bool = False
    lfs_pointers: bool = False
    seal: Seal | None = None
    """What a sealed workspace is made from."""


class Difference(Struct, frozen=True):
    """What happened between two snapshots."""

    changes: tuple[FileChange, ...]
    forbidden: tuple[FileChange, ...]
    """Changes to paths that match a forbidden glob, ignored files included."""


class Snapshot(Protocol):
    """The state of a workspace's files. Only the workspace that took it can read it."""

    @property
    def tree(self) -> str | None:
        """The id of its Git tree; None outside Git."""


class Capture(Struct, frozen=True):
    diff_artifact: str | None
    """A diff that is safe to show: without sensitive files, and with secrets hidden."""
    change_artifact: ChangeArtifact | None
    """None in a shared workspace, which has no result."""


class Workspace(Protocol):
    @property
    def path(self) -> Path:
        """Where commands run."""

    @property
    def record(self) -> WorkspaceRecord: ...

    @property
    def warnings(self) -> list[str]:
        """What the user should know, such as edits that a result cannot hold."""

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The variables for commands that run here, so that their Git finds only this tree."""

    async def create(self) -> None:
        """Raises AriadneError. After an error or a cancellation, `close` still cleans up."""

    async def baseline(self, *, prepared: bool) -> Snapshot:
        """The snapshot before the agent. `prepared` says whether any command has run here."""

    async def snapshot(self) -> Snapshot: ...

    async def compare(self, before: Snapshot, after: Snapshot) -> Difference: ...

    async def capture(
        self, before: Snapshot, after: Snapshot, artifacts: Path, redact: Callable[[bytes], bytes]
    ) -> Capture:
        """Store the change durably. Its `applicable` speaks of the change, not of the outcome."""

    async def close(self, *, passed: bool) -> None:
        """Remove or retain the workspace. A failure goes into `record`, not to the caller."""


def first_record(request: WorkspaceRequest, workspace_id: str, path: str) -> WorkspaceRecord:
    source = request.source
    dirty = source.dirty_paths if source else ()
    return WorkspaceRecord(
        workspace_id=workspace_id,
        strategy=request.strategy,
        workspace_path=path,
        source_revision=source.head if source else None,
        source_dirty=bool(dirty),
        dirty_base_acknowledged=request.dirty_base_acknowledged,
        excluded_source_changes=() if request.strategy == "shared" else dirty,
        repository_id=source.repository_id if source else None,
        state="creating",
        retention=request.retention,
        inherited_results=request.inherited,
    )
