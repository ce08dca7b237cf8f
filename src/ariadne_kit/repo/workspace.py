"""The one interface between an attempt and the place where it works."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from .claims import scratch_folder
from .git import without_git_location
from .overlay import Overlay
from .patches import Redact
from .records import (
    ChangeArtifact,
    FileChange,
    FileVersion,
    InheritedResult,
    LeftOut,
    Seal,
    Source,
    Strategy,
    WorkspaceRecord,
)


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
    draft: str | None = None
    """A result commit, whose change the agent finds already made, as a part of its own."""
    revises: tuple[str, ...] = ()
    """The attempts whose place this one takes, oldest first."""
    forbidden: tuple[str, ...] = ()
    """Globs whose matches are watched even where Git ignores them, and kept out of results."""
    read_only: bool = False
    lfs_pointers: bool = False
    private: bool = False
    """Whether a worktree lies outside the checkout, with a Git folder of its own."""
    seal: Seal | None = None
    """What a sealed workspace is made from."""
    overlay: Overlay | None = None
    """The files of the agent's set-up. A shared workspace cannot have any."""

    @property
    def watches_files(self) -> bool:
        """Whether a policy asks what any command, verification too, does to the files."""
        return bool(self.forbidden) or self.read_only


class Recipe(Struct, frozen=True):
    """A project's preparation, as its configuration gives it."""

    commands: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    cache: bool = False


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
    left_out: LeftOut | None = None


EDIT_BYTES = 16 * 2**20


class Edit(NamedTuple):
    """One path before and after the agent. None is no file, and `new` is cut at `EDIT_BYTES`."""

    change: FileChange
    old: bytes | None
    new: bytes | None


class Workspace(ABC):
    """An attempt calls its methods in the order in which they stand here."""

    def __init__(self, root: Path, request: WorkspaceRequest, workspace_id: str) -> None:
        self._root = root
        self._request = request
        self._id = workspace_id
        self._scratch = scratch_folder(root, workspace_id)
        self.path = root
        """Where commands run."""
        self.record = _first_record(request, workspace_id)
        self.warnings: list[str] = []
        """What the user should know, such as edits that a result cannot hold."""
        self.interference: str | None = None
        """How another attempt spoiled this one's change, if one did."""
        self.hidden_paths: frozenset[str] = frozenset()
        """The files that only verification sees, from the project root."""

    @abstractmethod
    async def create(self) -> None:
        """Raises AriadneError. After an error or a cancellation, `close` still cleans up."""

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The variables for commands that run here, so that their Git finds only this tree."""
        return without_git_location(inherited)

    @abstractmethod
    async def baseline(self, *, prepared: bool) -> Snapshot:
        """The snapshot before the agent. `prepared` says whether any command has run here."""

    async def lay_draft(self) -> str | None:
        """Make the change of the request's draft, if it has one. Returns the files' tree."""
        return None

    async def lay_overlay(self) -> None:  # noqa: B027 (a shared workspace has none)
        """Put the files of the agent's set-up in their places."""

    async def lift_overlay(self) -> None:  # noqa: B027
        """Take them away again, so that neither the change nor a check holds them."""

    def side_folder(self) -> Path:
        """For files that commands read but that are no change. `close` or a sweep removes it."""
        return self._scratch

    @abstractmethod
    async def snapshot(self) -> Snapshot: ...

    @abstractmethod
    async def compare(self, before: Snapshot, after: Snapshot) -> Difference: ...

    @abstractmethod
    async def capture(
        self, before: Snapshot, after: Snapshot, artifacts: Path, redact: Redact
    ) -> Capture:
        """Store the change durably. Its `applicable` speaks of the change, not of the outcome."""

    def content(self, version: FileVersion | None) -> bytes | None:
        """One side of a change. None is no file, and one out of reach is empty. This blocks."""
        return None if version is None else b""

    def edits(self, protects: Callable[[str], bool]) -> list[Edit]:
        """What the agent did to protected paths, which only a trial has. This blocks."""
        return []

    def is_wrecked(self, error: Exception) -> bool:
        """Whether an error in reading or rebuilding the files comes from the state they are in."""
        return False

    @abstractmethod
    async def close(self, *, passed: bool) -> None:
        """Remove or retain the workspace. A failure goes into `record`, not to the caller."""


def _first_record(request: WorkspaceRequest, workspace_id: str) -> WorkspaceRecord:
    source, shared = request.source, request.strategy == "shared"
    dirty = source.dirty_paths if source else ()
    return WorkspaceRecord(
        workspace_id=workspace_id,
        strategy=request.strategy,
        workspace_path="." if shared else "",
        source_revision=source.head if source else None,
        source_dirty=bool(dirty),
        dirty_base_acknowledged=request.dirty_base_acknowledged,
        excluded_source_changes=() if shared else dirty,
        more_excluded_source_changes=source.more_dirty_paths if source and not shared else 0,
        repository_id=source.repository_id if source else None,
        state="ready" if shared else "creating",
        retention=request.retention,
        inherited_results=request.inherited,
        revises=request.revises,
    )
