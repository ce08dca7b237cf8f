"""Chooses the kind of workspace that a request asks for."""

from pathlib import Path

from ._sealed import SealedWorkspace
from ._shared import PlainWorkspace, SharedWorkspace
from ._workspace import Workspace, WorkspaceRequest
from ._worktree import WorktreeWorkspace


def make_workspace(root: Path, request: WorkspaceRequest) -> Workspace:
    """A workspace for the project at `root`. Nothing is touched until its `create`."""
    root = root.absolute()
    match request.strategy:
        case "worktree":
            return WorktreeWorkspace(root, request)
        case "sealed":
            return SealedWorkspace(root, request)
        case "shared" if request.source is None:
            return PlainWorkspace(root, request)
        case "shared":
            return SharedWorkspace(root, request)
    raise ValueError(f"no workspace has the strategy {request.strategy!r}")
