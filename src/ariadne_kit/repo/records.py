"""Plain data about workspaces: what they are made from, and the changes made in them."""

from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.documents import Record
from ariadne_kit.runtime import Owner

CHANGE_ARTIFACT_VERSION = 2
WORKSPACE_VERSION = 1

Strategy = Literal["shared", "worktree", "sealed"]
WorkspaceState = Literal[
    "creating", "ready", "preparing", "running", "capturing",
    "retained", "removing", "removed", "stale", "failed",
]  # fmt: skip
ChangeType = Literal[
    "added", "modified", "deleted", "renamed", "copied",
    "mode-changed", "symlink-changed", "untracked", "ignored",
]  # fmt: skip
EntryKind = Literal["file", "symlink", "submodule"]

_MOST_DIRTY_PATHS = 1_000


class Source(Record, frozen=True, kw_only=True):
    """The user's checkout at one moment."""

    repository_id: str
    head: str | None = None
    """None before the first commit."""
    branch: str | None = None
    detached: bool
    dirty_paths: tuple[str, ...]
    """Changed and untracked paths, without Ariadne's own files."""
    more_dirty_paths: int = 0
    """How many more there are than a record names."""

    def as_recorded(self) -> "Source":
        """With only the first dirty paths, since every attempt's record repeats them."""
        named, rest = self.dirty_paths[:_MOST_DIRTY_PATHS], self.dirty_paths[_MOST_DIRTY_PATHS:]
        return replace(self, dirty_paths=named, more_dirty_paths=len(rest))


class InheritedResult(Record, frozen=True, kw_only=True):
    task_id: str
    run_id: str
    result_revision: str


class FileVersion(Record, frozen=True, kw_only=True):
    """One side of a change."""

    object_id: str | None = None
    """Git's id of the content, or its SHA-256 for a file that Git does not hold."""
    mode: str | None = None
    kind: str | None = None


class FileDiff(Record, frozen=True, kw_only=True):
    """Where one file's diff is stored, with secrets hidden."""

    artifact: str | None = None
    bytes: int | None = None
    sha256: str | None = None
    truncated: bool = False


class FileChange(Record, frozen=True, kw_only=True):
    r"""Paths are relative to the project root, and show a byte that is not UTF-8 as `\xff`."""

    change_id: str
    path: str
    original_path: str | None = None
    change_type: ChangeType
    additions: int
    deletions: int
    binary: bool
    mode: str | None = None
    kind: str | None = None
    old: FileVersion | None = None
    new: FileVersion | None = None
    similarity: int | None = None
    diff: FileDiff | None = None


class Omission(Record, frozen=True, kw_only=True):
    path: str
    reason: str


class ChangeArtifact(Record, frozen=True, kw_only=True):
    """An attempt's result. Artifact paths are relative to the project root."""

    schema_version: int
    state: Literal["captured", "empty", "incomplete"]
    source_revision: str | None = None
    prepared_revision: str | None = None
    result_revision: str | None = None
    result_ref: str | None = None
    patch_artifact: str | None = None
    preview_artifact: str | None = None
    manifest_artifact: str | None = None
    changes: tuple[FileChange, ...]
    omitted_sensitive: tuple[Omission, ...]
    applicable: bool
    ineligible_reason: str | None = None
    changed_filters: tuple[str, ...] | None = None
    """The Git filters of the user's repository whose settings changed during the attempt."""


class LeftOut(Record, frozen=True, kw_only=True):
    """New files that Git ignores, and that are no known cache. No result holds them."""

    paths: tuple[str, ...]
    """One with a final slash is a folder of more files than are listed one by one."""
    archive_artifact: str | None = None
    """A tar file of those that are neither sensitive nor large, if the workspace may lose them."""


class WorkspaceRecord(Record, frozen=True, kw_only=True):
    workspace_id: str
    strategy: Strategy
    workspace_path: str
    metadata_path: str | None = None
    source_revision: str | None = None
    prepared_revision: str | None = None
    source_dirty: bool
    dirty_base_acknowledged: bool
    excluded_source_changes: tuple[str, ...]
    more_excluded_source_changes: int = 0
    repository_id: str | None = None
    state: WorkspaceState
    retention: str
    retention_reason: str | None = None
    cleanup_at: str | None = None
    cleanup_error: str | None = None
    inherited_results: tuple[InheritedResult, ...]
    private: bool | None = None
    """True for a worktree that lay outside the checkout, and had a Git folder of its own."""
    revises: tuple[str, ...] = ()
    """The attempts whose work this one took over, oldest first."""


class WorkspaceFile(WorkspaceRecord, frozen=True, kw_only=True):
    """The content of `workspace.json`."""

    schema_version: int
    run_id: str
    task_id: str
    created_at: str | None = None
    owner: Owner | None = None


class Conflict(Record, frozen=True, kw_only=True):
    path: str
    category: str


class Layer(Struct, frozen=True):
    """The change of a task that this one depends on."""

    task_id: str
    patch: str


class SealedBase(Struct, frozen=True, kw_only=True):
    """A commit's tree, without the answers, and with submodules and LFS content as plain files."""

    commit: str
    tree: str
    pack: str
    pack_index: str
    empty_submodules: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    """The latest version tags in the commit's past, the nearest last."""


class Seal(Struct, frozen=True, kw_only=True):
    """Files are named after their content, and lie side by side in `folder`."""

    folder: str
    base: SealedBase
    prefix: str
    """The project's folder in the tree, with a final slash; empty at the top."""
    layers: tuple[Layer, ...] = ()
    included: str | None = None
    """An archive of what `.worktreeinclude` names."""
    hidden: str | None = None
    """An archive of the files that only verification sees."""
    change: str | None = None
    """A patch that takes the place of an agent's work."""
    solution: str | None = None
    """The task's reference solution, a patch, for checking a tree that has it instead."""
    test_side: tuple[str, ...] = ()
    """Globs from the project root. The agent's changes there are not in the checked tree."""
    not_test_side: tuple[str, ...] = ()
    """Globs that are exceptions to `test_side`."""
    removed: tuple[str, ...] = ()
    """Paths from the project root that are removed whenever the hidden files are laid."""
    excludes: bytes = b""
    """The patterns of the repository's `info/exclude`."""
    git_settings: tuple[str, ...] = ()
    """The machine's own, from before any agent could edit them. They are never sent or stored."""

    @property
    def files(self) -> tuple[Path, ...]:
        patches = (*(layer.patch for layer in self.layers), self.change, self.solution)
        names = (self.base.pack, self.base.pack_index, self.included, self.hidden, *patches)
        return tuple(self.file(name) for name in dict.fromkeys(names) if name)

    def file(self, name: str) -> Path:
        return Path(self.folder, name)
