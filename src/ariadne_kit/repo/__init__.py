"""Everything that Ariadne does with Git: workspaces, snapshots, result refs and promotion.

The `git` program does whatever touches a working tree or an index, and writes patches. pygit2,
imported only inside a repository, works on commits, trees and refs.
"""

from pathlib import Path

from .branches import RUN_TRAILER, Branches, Gains, Undoing, gains_since
from .checkout import find_checkout, inspect_source, read_head
from .files import is_direct, remove_tree, walk
from .git import OWN_FORMATS
from .globs import Globs
from .hideout import vacate_slots
from .inputs import Cause
from .instructions import Instructions, is_instruction
from .inventory import (
    StoredWorkspace,
    find_workspace,
    list_workspaces,
    remove_idle_folders,
    remove_stale_workspaces,
    remove_workspace,
)
from .isolated import IsolatedWorkspace
from .locks import hold_lock, lock_repository
from .objects import delete_results, result_exists, result_ref, stored_results
from .outside import OutsideWorkspace
from .overlay import Overlay, link_target, read_file
from .past import Past, PastCommit, PastFile
from .patches import is_sensitive, unquoted, written_paths
from .preparation import Recipe
from .preparation_cache import CACHE as PREPARATION_CACHE, remove_preparations
from .private import PrivateWorkspace
from .records import (
    CHANGE_ARTIFACT_VERSION,
    ChangeArtifact,
    Conflict,
    FileChange,
    InheritedResult,
    Layer,
    LeftOut,
    Seal,
    Source,
    WorkspaceRecord,
)
from .seal_inputs import SealInputs, remove_seal_inputs
from .sealed import SealedWorkspace
from .shared import PlainWorkspace, SharedWorkspace
from .snapshots import RECORD_FOLDERS
from .support import check_worktree_support
from .target import Preflight, Target
from .workspace import EDIT_BYTES, Capture, Difference, Snapshot, Workspace, WorkspaceRequest
from .worktree import WorktreeWorkspace

__all__ = [
    "CHANGE_ARTIFACT_VERSION",
    "EDIT_BYTES",
    "OWN_FORMATS",
    "PREPARATION_CACHE",
    "RECORD_FOLDERS",
    "RUN_TRAILER",
    "Branches",
    "Capture",
    "Cause",
    "ChangeArtifact",
    "Conflict",
    "Difference",
    "FileChange",
    "Gains",
    "Globs",
    "InheritedResult",
    "Instructions",
    "IsolatedWorkspace",
    "Layer",
    "LeftOut",
    "OutsideWorkspace",
    "Overlay",
    "Past",
    "PastCommit",
    "PastFile",
    "Preflight",
    "Recipe",
    "Seal",
    "SealInputs",
    "SealedWorkspace",
    "Snapshot",
    "Source",
    "StoredWorkspace",
    "Target",
    "Undoing",
    "Workspace",
    "WorkspaceRecord",
    "WorkspaceRequest",
    "check_worktree_support",
    "delete_results",
    "find_checkout",
    "find_workspace",
    "gains_since",
    "hold_lock",
    "inspect_source",
    "is_direct",
    "is_instruction",
    "is_sensitive",
    "link_target",
    "list_workspaces",
    "lock_repository",
    "make_workspace",
    "read_file",
    "read_head",
    "remove_idle_folders",
    "remove_preparations",
    "remove_seal_inputs",
    "remove_stale_workspaces",
    "remove_tree",
    "remove_workspace",
    "result_exists",
    "result_ref",
    "stored_results",
    "unquoted",
    "vacate_slots",
    "walk",
    "written_paths",
]


def make_workspace(
    root: Path, request: WorkspaceRequest, recipe: Recipe | None = None
) -> Workspace:
    """A workspace for the project at `root`. Nothing is touched until its `create`."""
    root, recipe = root.absolute(), recipe or Recipe()
    match request.strategy:
        case "worktree" if request.private:
            return PrivateWorkspace(root, request, recipe)
        case "worktree":
            return WorktreeWorkspace(root, request, recipe)
        case "sealed":
            return SealedWorkspace(root, request, recipe)
        case "shared" if request.source is None:
            return PlainWorkspace(root, request)
        case "shared":
            return SharedWorkspace(root, request)
    raise ValueError(f"no workspace has the strategy {request.strategy!r}")
