"""Everything that Ariadne does with Git: workspaces, snapshots, result refs and promotion.

The `git` program does whatever touches a working tree or an index, and writes patches. pygit2,
imported only inside a repository, works on commits, trees and refs.
"""

from ._administration import remove_stale_workspaces
from ._checkout import inspect_source, read_head
from ._files import remove_tree
from ._globs import Globs
from ._inventory import (
    StoredWorkspace,
    find_workspace,
    list_workspaces,
    remove_workspace,
)
from ._locks import hold_lock, lock_repository
from ._objects import delete_results, result_exists, stored_results
from ._past import Past, PastCommit, PastFile
from ._patches import is_sensitive
from ._records import (
    CHANGE_ARTIFACT_VERSION,
    ChangeArtifact,
    Conflict,
    FileChange,
    FileDiff,
    InheritedResult,
    Omission,
    Source,
    WorkspaceRecord,
)
from ._seal import Seal
from ._seal_inputs import SealInputs, remove_seal_inputs
from ._strategies import make_workspace
from ._support import check_worktree_support
from ._target import Preflight, Target
from ._workspace import EDIT_BYTES, Capture, Difference, Snapshot, Workspace, WorkspaceRequest

__all__ = [
    "CHANGE_ARTIFACT_VERSION",
    "EDIT_BYTES",
    "Capture",
    "ChangeArtifact",
    "Conflict",
    "Difference",
    "FileChange",
    "FileDiff",
    "Globs",
    "InheritedResult",
    "Omission",
    "Past",
    "PastCommit",
    "PastFile",
    "Preflight",
    "Seal",
    "SealInputs",
    "Snapshot",
    "Source",
    "StoredWorkspace",
    "Target",
    "Workspace",
    "WorkspaceRecord",
    "WorkspaceRequest",
    "check_worktree_support",
    "delete_results",
    "find_workspace",
    "hold_lock",
    "inspect_source",
    "is_sensitive",
    "list_workspaces",
    "lock_repository",
    "make_workspace",
    "read_head",
    "remove_seal_inputs",
    "remove_stale_workspaces",
    "remove_tree",
    "remove_workspace",
    "result_exists",
    "stored_results",
]
