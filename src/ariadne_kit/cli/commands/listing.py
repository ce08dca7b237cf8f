"""`ariadne list`, as a table, JSON, CSV or Markdown."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from ariadne_kit.app.records import Records
from ariadne_kit.documents import encode_record, write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.text import instant, markdown_text, shortened, status_words
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.batch import BatchView
from ariadne_kit.views.json_shapes import BATCH_COLUMNS, RUN_COLUMNS, Json, batch_row, run_row

from ..table import format_csv, format_table, print_table
from ..terminal import terminal

Format = Literal["compact", "wide", "json", "csv", "markdown"]

# Every format begins with this column, or is JSON with no rows.
_OWN_LIST = rb"\A\W*(started_at\W|Started  +Status )|\A\[\]\n\Z"
_PAGE_ROWS = 50
_POSITIVE = validators.Number(gte=1)
_ATTEMPT_TABLES = {
    "compact": ("Started", "Status", "Task ID", "Attempt", "Policy score", "Result", "Run ID"),
    "wide": ("Started", "Status", "Task Name", "Batch", "Duration", "Violations", "Path"),
}
_BATCH_TABLES = {
    "compact": ("Started", "Status", "Passed", "Policy score", "Batch ID"),
    "wide": ("Started", "Status", "Roots", "Passed/Failed/Blocked", "Retries", "Duration", "Path"),
}


async def list_records(
    *,
    tasks: Annotated[bool, Parameter(help="List attempts; the default.")] = False,
    batches: Annotated[bool, Parameter(help="List batches.")] = False,
    unapplied: Annotated[bool, Parameter(help="Only results that await a decision.")] = False,
    applied: Annotated[bool, Parameter(help="Only results that were applied.")] = False,
    reverted: Annotated[bool, Parameter(help="Only results that you reverted.")] = False,
    discarded: Annotated[bool, Parameter(help="Only results that were discarded.")] = False,
    style: Annotated[Format | None, Parameter(name="--format", help="Default: compact.")] = None,
    wide: Annotated[bool, Parameter(help="The same as --format wide.")] = False,
    csv: Annotated[bool, Parameter(help="The same as --format csv.")] = False,
    md: Annotated[bool, Parameter(help="The same as --format markdown.")] = False,
    limit: Annotated[
        int | None,
        Parameter(help="Rows on a page. Default: 50 in a table, else all.", validator=_POSITIVE),
    ] = None,
    page: Annotated[int, Parameter(help="The page to show.", validator=_POSITIVE)] = 1,
    output: Annotated[
        Path | None, Parameter(name=["--output", "-o"], help="Also write the list to this file.")
    ] = None,
) -> None:
    """List attempts or batches, newest first."""
    _at_most_one({"--tasks": tasks, "--batches": batches})
    promotion = _at_most_one(
        {
            "--unapplied": unapplied,
            "--applied": applied,
            "--reverted": reverted,
            "--discarded": discarded,
        }
    )
    _at_most_one({"--batches": batches, promotion or "": bool(promotion)})
    shorthands = {"wide": wide, "csv": csv, "markdown": md, "json": terminal.json}
    asked = [name for name, given in shorthands.items() if given and name != style]
    asked += [style] if style else []
    if len(asked) > 1:
        raise AriadneError("USAGE", f"Choose one format, not both {asked[0]} and {asked[1]}.")
    chosen = asked[0] if asked else "compact"
    terminal.json = chosen == "json"
    records = Records.open(terminal.warn)
    target = output and records.store.output(output, _OWN_LIST)
    if records.promotions.unfinished():
        from .review import settle_interrupted

        await settle_interrupted()
        records = Records.open(terminal.warn)
    is_table = chosen in ("compact", "wide")
    # Each record becomes a row at once, so that a long list never holds many records.
    if batches:
        columns = _BATCH_TABLES.get(chosen, ()) or BATCH_COLUMNS
        wanted = (_batch_row(batch, chosen) for batch in records.batches())
    else:
        columns = _ATTEMPT_TABLES.get(chosen, ()) or RUN_COLUMNS
        attempts = (a for a in records.attempts() if not promotion or a.promotion == promotion[2:])
        wanted = (_attempt_row(attempt, chosen) for attempt in attempts)
    size = limit or (_PAGE_ROWS if is_table or page > 1 else None)
    rows = islice(wanted, (page - 1) * size, page * size) if size else wanted
    shown = [[row[name] for name in columns] for row in rows]
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(target, _render(columns, shown, chosen).encode())
    if not is_table:
        print(_render(columns, shown, chosen), end="")
    elif shown:
        print_table(columns, shown)
    else:
        terminal.print(f"No {'batches' if batches else 'attempts'} found.")
    if size and next(wanted, None):
        terminal.note(f"There are older rows: use --page {page + 1}, or --limit N.")


def _at_most_one(flags: dict[str, bool]) -> str | None:
    given = [flag for flag, present in flags.items() if present]
    if len(given) > 1:
        raise AriadneError("USAGE", f"{given[0]} and {given[1]} cannot be used together.")
    return given[0] if given else None


def _attempt_row(attempt: AttemptView, style: str) -> Json:
    if style not in _ATTEMPT_TABLES:
        row = run_row(attempt)
        return row | {"score": attempt.policy_score} if style != "json" else row
    is_flagged = attempt.attention and attempt.promotion == "unapplied"
    result = "unapplied, needs attention" if is_flagged else attempt.promotion
    return _common_cells(attempt) | {
        "Status": status_words(attempt.verdict),
        "Task ID": attempt.label if attempt.trial else attempt.task_id,
        "Task Name": shortened(attempt.task_name, 48),
        "Attempt": attempt.number,
        "Result": None if result == "not-applicable" else result,
        "Violations": attempt.violations,
        "Batch": attempt.batch_id,
        "Run ID": attempt.run_id,
    }


def _batch_row(batch: BatchView, style: str) -> Json:
    if style not in _BATCH_TABLES:
        row = batch_row(batch)
        return row | {"score": batch.policy_score} if style != "json" else row
    summary = batch.summary
    return _common_cells(batch) | {
        "Status": status_words(batch.status),
        "Passed": batch.passes,
        "Roots": shortened(",".join(batch.roots), 48),
        "Passed/Failed/Blocked": f"{summary.succeeded}/{summary.failed}/{summary.blocked}",
        "Retries": summary.retried,
        "Batch ID": batch.batch_id,
    }


def _common_cells(view: AttemptView | BatchView) -> Json:
    at = instant(view.started_at)
    return {
        "Started": view.started_at if at is None else f"{datetime.fromtimestamp(at):%F %T}",
        "Policy score": view.policy_score,
        "Duration": view.took,
        "Path": view.manifest,
    }


def _render(columns: Sequence[str], rows: Sequence[Sequence[object]], style: str) -> str:
    if style == "json":
        return encode_record([dict(zip(columns, row, strict=True)) for row in rows]).decode()
    if style == "csv":
        return format_csv(columns, rows)
    if style == "markdown":
        body = ([_markdown_cell(value) for value in row] for row in rows)
        lines: list[Sequence[str]] = [columns, ["---"] * len(columns), *body]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return format_table(columns, rows) + "\n"


def _markdown_cell(value: object) -> str:
    return markdown_text("" if value is None else str(value))
