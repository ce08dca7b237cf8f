"""Everything that Ariadne does with Git: workspaces, snapshots, result refs and promotion.

The `git` program does whatever touches a working tree or an index, and writes patches. pygit2,
imported only inside a repository, works on commits, trees and refs.

The names here are those that every command needs. The rest are imported from their own modules,
so that a command spends neither time nor memory on a kind of workspace that it does not use.
"""

from pathlib import Path

from .checkout import PREPARATION_CACHE, RECORD_FOLDERS, find_checkout, inspect_source, read_head
from .files import is_direct, remove_tree, walk
from .git import OWN_FORMATS
from .globs import Globs
from .patches import is_sensitive, unquoted, written_paths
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
from .workspace import (
    EDIT_BYTES,
    Capture,
    Difference,
    Recipe,
    Snapshot,
    Workspace,
    WorkspaceRequest,
)

__all__ = [
    "CHANGE_ARTIFACT_VERSION",
    "EDIT_BYTES",
    "OWN_FORMATS",
    "PREPARATION_CACHE",
    "RECORD_FOLDERS",
    "Capture",
    "ChangeArtifact",
    "Conflict",
    "Difference",
    "FileChange",
    "Globs",
    "InheritedResult",
    "Layer",
    "LeftOut",
    "Recipe",
    "Seal",
    "Snapshot",
    "Source",
    "Workspace",
    "WorkspaceRecord",
    "WorkspaceRequest",
    "find_checkout",
    "inspect_source",
    "is_direct",
    "is_sensitive",
    "make_workspace",
    "read_head",
    "remove_tree",
    "unquoted",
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
            from .private import PrivateWorkspace

            return PrivateWorkspace(root, request, recipe)
        case "worktree":
            from .worktree import WorktreeWorkspace

            return WorktreeWorkspace(root, request, recipe)
        case "sealed":
            from .sealed import SealedWorkspace

            return SealedWorkspace(root, request, recipe)
        case "shared" if request.source is None:
            from .plain import PlainWorkspace

            return PlainWorkspace(root, request)
        case "shared":
            from .shared import SharedWorkspace

            return SharedWorkspace(root, request)
    raise ValueError(f"no workspace has the strategy {request.strategy!r}")
