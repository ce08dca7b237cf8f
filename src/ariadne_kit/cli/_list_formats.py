"""The rows of `ariadne list` as a table, JSON, CSV or Markdown."""

import csv
import io
from collections.abc import Callable, Sequence
from datetime import datetime
from operator import itemgetter

from ariadne_kit.documents import encode_record
from ariadne_kit.harness.outcomes import UNSCORED
from ariadne_kit.harness.views import BATCH_COLUMNS, RUN_COLUMNS, Json
from ariadne_kit.text import duration, markdown_text, plain, shortened

from ._table import format_table, print_table
from ._terminal import terminal


def _started(row: Json) -> str:
    try:
        return datetime.fromisoformat(row["started_at"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    except ValueError:
        return str(row["started_at"])


def _duration(row: Json) -> str | None:
    return None if row["duration_ms"] is None else duration(row["duration_ms"])


def _score(row: Json) -> str | None:
    return None if row["score"] is None else f"{row['score']:g}"


def _task(row: Json) -> str:
    return f"{row['task_id']} ({row['trial']})" if row["trial"] else str(row["task_id"])


def _batch_status(row: Json) -> str:
    """A benchmark in which trials failed has still done its job."""
    ended = row["status"].startswith(("succeeded", "partially_failed", "failed"))
    if row["trials"] and ended:
        return "incomplete" if row["outcome"] in UNSCORED else "measured"
    return str(row["status"])


_TABLES: dict[tuple[bool, str], dict[str, Callable[[Json], object]]] = {
    (False, "compact"): {
        "Started": _started,
        "Status": itemgetter("status"),
        "Task ID": _task,
        "Attempt": itemgetter("attempt"),
        "Score": _score,
        "Run ID": itemgetter("run_id"),
    },
    (False, "wide"): {
        "Started": _started,
        "Outcome": lambda row: row["outcome"] or row["status"],
        "Task Name": lambda row: shortened(row["task_name"], 48),
        "Batch": itemgetter("batch_id"),
        "Duration": _duration,
        "Violations": itemgetter("violations"),
        "Path": itemgetter("path"),
    },
    (True, "compact"): {
        "Started": _started,
        "Status": _batch_status,
        "Tasks": lambda row: row["trials"] or f"{row['succeeded']}/{row['total']}",
        "Score": _score,
        "Batch ID": itemgetter("batch_id"),
    },
    (True, "wide"): {
        "Started": _started,
        "Outcome": itemgetter("outcome"),
        "Roots": lambda row: shortened(row["selected_roots"], 48),
        "Passed/Failed/Blocked": lambda row: f"{row['succeeded']}/{row['failed']}/{row['blocked']}",
        "Retries": itemgetter("retried"),
        "Duration": _duration,
        "Path": itemgetter("path"),
    },
}


def show(rows: Sequence[Json], style: str, *, batches: bool) -> None:
    if (batches, style) not in _TABLES:
        print(render(rows, style, batches=batches), end="")
    elif rows:
        print_table(*_table(rows, style, batches))
    else:
        terminal.print(f"No {'batches' if batches else 'attempts'} found.")


def render(rows: Sequence[Json], style: str, *, batches: bool) -> str:
    if (batches, style) in _TABLES:
        return format_table(*_table(rows, style, batches)) + "\n"
    columns = BATCH_COLUMNS if batches else RUN_COLUMNS
    rows = [{name: row[name] for name in columns} for row in rows]
    if style == "json":
        return encode_record(rows).decode()
    if style == "csv":
        text = io.StringIO()
        cells = ([_csv_cell(value) for value in row.values()] for row in rows)
        csv.writer(text, lineterminator="\n").writerows([columns, *cells])
        return text.getvalue()
    body = ([_markdown_cell(value) for value in row.values()] for row in rows)
    lines: list[Sequence[str]] = [columns, ["---"] * len(columns), *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _table(rows: Sequence[Json], style: str, batches: bool) -> tuple[list[str], list[list[object]]]:
    columns = _TABLES[batches, style]
    return list(columns), [[cell(row) for cell in columns.values()] for row in rows]


def _csv_cell(value: object) -> object:
    """A spreadsheet must not take text for a formula."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _markdown_cell(value: object) -> str:
    return markdown_text("" if value is None else str(value))
