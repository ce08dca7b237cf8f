"""Everything that Ariadne does with Git: workspaces, snapshots, result refs and promotion.

The `git` program does whatever touches a working tree or an index, and writes patches. pygit2,
imported only inside a repository, works on commits, trees and refs.
"""

from ._administration import remove_stale_workspaces
from ._checkout import inspect_source
from ._globs import Globs, matches_glob
from ._objects import result_exists
from ._patches import is_sensitive
from ._records import (
    ChangeArtifact,
    ChangeType,
    FileChange,
    FileDiff,
    FileVersion,
    InheritedResult,
    Omission,
    Source,
    Strategy,
    WorkspaceRecord,
    WorkspaceState,
)
from ._strategies import make_workspace
from ._support import check_worktree_support
from ._workspace import Capture, Difference, Snapshot, Workspace, WorkspaceRequest

__all__ = [
    "Capture",
    "ChangeArtifact",
    "ChangeType",
    "Difference",
    "FileChange",
    "FileDiff",
    "FileVersion",
    "Globs",
    "InheritedResult",
    "Omission",
    "Snapshot",
    "Source",
    "Strategy",
    "Workspace",
    "WorkspaceRecord",
    "WorkspaceRequest",
    "WorkspaceState",
    "check_worktree_support",
    "inspect_source",
    "is_sensitive",
    "make_workspace",
    "matches_glob",
    "remove_stale_workspaces",
    "result_exists",
]
