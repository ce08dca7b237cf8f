"""Writes a record's HTML report where people will look for it."""

import shutil
from pathlib import Path

from ariadne_kit.errors import AriadneError
from ariadne_kit.harness import html
from ariadne_kit.harness.batch_record import BatchRecord
from ariadne_kit.harness.history import History
from ariadne_kit.harness.records import RunRecord


def write_report(
    history: History, record: BatchRecord | RunRecord, output: Path | None = None
) -> Path:
    """Write it beside the record, or else at `output`, and copy it to `latest-report.html`."""
    store = history.store
    folders = [store.batches, store.home] if isinstance(record, BatchRecord) else [store.runs]
    path = store.inside(output) if output else folders[0] / record.run_id / "report.html"
    if path.is_dir():
        raise AriadneError("USAGE", "--output must name a file.", value=str(output))
    path.parent.mkdir(parents=True, exist_ok=True)
    html.write_report(history, record, path)
    for folder in folders:
        if (latest := folder / "latest-report.html") != path:
            shutil.copyfile(path, latest)
    return path
