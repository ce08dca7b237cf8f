"""Self-contained HTML reports.

`overview`, `graph` and `timeline` work out what a batch's page shows, `evidence` what an
attempt's does, and `page` streams either through the files in `templates/`.
"""

from pathlib import Path

from ..batch_record import BatchRecord
from ..history import History
from ..records import RunRecord
from .evidence import Evidence
from .graph import draw_graph
from .overview import Overview
from .page import TEMPLATES, write_page
from .timeline import draw_timeline

__all__ = ["Evidence", "write_page", "write_report"]


def write_report(history: History, record: BatchRecord | RunRecord, path: Path) -> None:
    """Replace `path`, whose folder must exist. The page notes any missing or damaged artifact."""
    if isinstance(record, RunRecord):
        view = Evidence(history).whole(record)
        write_page(TEMPLATES / "run.html", path, run=record, view=view)
        return
    overview = Overview(history, record)
    evidence = Evidence(history, [a for row in overview.rows for a in row.attempts])
    write_page(
        TEMPLATES / "batch.html",
        path,
        batch=record,
        overview=overview,
        evidence=evidence,
        graph=draw_graph(overview.rows),
        timeline=draw_timeline(record, overview.rows, evidence),
    )
