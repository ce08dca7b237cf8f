"""Everything that Ariadne does with Git: workspaces, snapshots, result refs and promotion.

The `git` program does whatever touches a working tree or an index, and writes patches. pygit2,
imported only inside a repository, works on commits, trees and refs.
"""

from ._administration import remove_stale_workspaces
from ._checkout import inspect_source, read_head
from ._files import remove_tree
from ._globs import Globs, matches_glob
from ._inventory import (
    StoredWorkspace,
    find_workspace,
    list_workspaces,
    remove_workspace,
)
from ._locks import hold_lock, lock_repository
from ._objects import delete_results, listed, result_exists, stored_results
from ._past import Past, PastCommit, PastFile
from ._patches import is_sensitive
from ._records import (
    ChangeArtifact,
    ChangeType,
    Conflict,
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
from ._seal import Seal
from ._seal_inputs import SealInputs
from ._sealed import SealedWorkspace
from ._strategies import make_workspace
from ._support import check_worktree_support
from ._target import Preflight, Target
from ._workspace import Capture, Difference, Snapshot, Workspace, WorkspaceRequest

__all__ = [
    "Capture",
    "ChangeArtifact",
    "ChangeType",
    "Conflict",
    "Difference",
    "FileChange",
    "FileDiff",
    "FileVersion",
    "Globs",
    "InheritedResult",
    "Omission",
    "Past",
    "PastCommit",
    "PastFile",
    "Preflight",
    "Seal",
    "SealInputs",
    "SealedWorkspace",
    "Snapshot",
    "Source",
    "StoredWorkspace",
    "Strategy",
    "Target",
    "Workspace",
    "WorkspaceRecord",
    "WorkspaceRequest",
    "WorkspaceState",
    "check_worktree_support",
    "delete_results",
    "find_workspace",
    "hold_lock",
    "inspect_source",
    "is_sensitive",
    "list_workspaces",
    "listed",
    "lock_repository",
    "make_workspace",
    "matches_glob",
    "read_head",
    "remove_stale_workspaces",
    "remove_tree",
    "remove_workspace",
    "result_exists",
    "stored_results",
]
