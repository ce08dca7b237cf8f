"""A worktree that an attempt left behind."""

from ariadne_kit.repo.inventory import StoredWorkspace
from ariadne_kit.text import short_id


class WorktreeView:
    """If its record cannot be read, `problem` says why, and the record's facts are None."""

    def __init__(self, stored: StoredWorkspace) -> None:
        record = stored.record
        self.workspace_id, self.state = stored.workspace_id, stored.state
        self.in_use = stored.in_use
        self.holds_unsaved_work, self.is_readable = stored.holds_unsaved_work, record is not None
        self.problem = stored.problem or (record.cleanup_error if record else None)
        self.title = (
            f"{record.task_id} ({short_id(record.run_id)})" if record else self.workspace_id
        )
        self.task_id = record.task_id if record else None
        self.path = record.workspace_path if record else None
        self.created_at = record.created_at if record else None
        self.why_kept = record.retention_reason or record.retention if record else None
        self.base = (record.source_revision or "")[:12] if record else None
        self._record = record

    def to_json(self) -> dict[str, str]:
        if (record := self._record) is None:
            return {"warning": self.problem or ""}
        return {
            "workspaceId": self.workspace_id,
            "taskId": record.task_id,
            "runId": record.run_id,
            "state": self.state,
            "retention": record.retention,
            "path": record.workspace_path,
        }
