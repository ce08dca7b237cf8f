"""`report` and `export`."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ariadne_kit.errors import AriadneError

from ..terminal import terminal

BatchFlag = Annotated[str | None, Parameter(name=["--batch", "-b"], help="By default, the latest.")]
RunFlag = Annotated[
    str | None, Parameter(name=["--run", "-r"], help="An attempt, or a task for its newest.")
]


def report(
    batch: BatchFlag = None,
    *,
    run: RunFlag = None,
    output: Annotated[
        Path | None, Parameter(name=["--output", "-o"], help="Where to write the HTML.")
    ] = None,
) -> None:
    """Summarise a batch or an attempt, by default the latest batch, and write its HTML report.

    Name one by its id, a unique start or end of the id, its path, or `latest`.
    """
    from ariadne_kit.app.records import Records
    from ariadne_kit.app.reports import write_report
    from ariadne_kit.views.attempt import AttemptView

    from ..summaries import print_next, print_summary

    _refuse_both(batch, run)
    records = Records.open(terminal.warn)
    if run is None:
        view = records.latest() if batch is None else records.batch(batch)
    else:
        view = records.attempt(run)
    try:
        page = records.store.relative(write_report(view, output))
    except OSError as error:
        if output:
            raise
        # The summary can still be read from a project that is read-only, or on a full disk.
        page = f"not written ({error.strerror})"
    print_summary(view)
    advising = view.landing if isinstance(view, AttemptView) else view
    print_next([] if terminal.json else advising.next_steps, page)


def export(
    batch: BatchFlag = None,
    *,
    run: RunFlag = None,
    output: Annotated[
        Path | None,
        Parameter(name=["--output", "-o"], help="A folder for a batch, or a file for an attempt."),
    ] = None,
) -> None:
    """Write transcripts as ATIF, the JSON format that Harbor and other analysis tools read.

    A batch gets a file for each attempt, and their paths are printed. One attempt goes to stdout,
    unless there is an --output.
    """
    from ariadne_kit.app.export import Exporter
    from ariadne_kit.app.records import Records

    _refuse_both(batch, run)
    records = Records.open(terminal.warn)
    exporter, name = Exporter(records), run or batch or "latest"
    if run is None and (batch_id := exporter.batch_named(name)):
        paths = exporter.write_batch(batch_id, output)
    elif output:
        paths = [exporter.write_attempt(name, output)]
    else:
        terminal.print_json(exporter.document(name))
        return
    files = [os.path.relpath(path) for path in paths]
    if terminal.json:
        terminal.print_json({"files": files})
    else:
        terminal.print("\n".join(files))


def _refuse_both(batch: str | None, run: str | None) -> None:
    if run is not None and batch is not None:
        raise AriadneError("USAGE", "Name a batch or an attempt (--run), not both.")
