"""Self-contained HTML reports."""

from pathlib import Path

from ..batch_record import BatchRecord
from ..history import History
from ..records import RunRecord


def write_report(history: History, record: BatchRecord | RunRecord, path: Path) -> None:
    path.write_text("<!doctype html>")
