"""`ariadne list`, as a table, JSON, CSV or Markdown."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from ariadne_kit.errors import AriadneError
from ariadne_kit.text import instant, markdown_text, shortened, status_words

from ..table import format_csv, format_table, print_table
from ..terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.views.attempt import AttemptView
    from ariadne_kit.views.batch import BatchView

Format = Literal["compact", "wide", "json", "csv", "markdown"]

# Every format begins with this column, or is JSON with no rows.
_OWN_LIST = rb"\A\W*(started_at\W|Started  +Status )|\A\[\]\n\Z"
_PAGE_ROWS = 50
_POSITIVE = validators.Number(gte=1)
_ATTEMPT_TABLES = {
    "compact": ("Started", "Status", "Task ID", "Attempt", "Policy score", "Result", "Run ID"),
    "wide": ("Started", "Status", "Task Name", "Batch", "Duration", "Violations", "Result", "Path"),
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
    from ariadne_kit.app.records import Records
    from ariadne_kit.documents import write_atomic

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
    cells = _cells(chosen, batches=batches)
    columns = list(cells)
    attempts = (a for a in records.attempts() if not promotion or a.landing.state == promotion[2:])
    wanted: Iterator[object] = records.batches() if batches else attempts
    size = limit or (_PAGE_ROWS if is_table or page > 1 else None)
    rows = islice(wanted, (page - 1) * size, page * size) if size else wanted
    # Each record becomes a row at once, so that a long list never holds many records.
    shown = [[cell(view) for cell in cells.values()] for view in rows]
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


def _cells(style: str, *, batches: bool) -> dict[str, Callable[[Any], object]]:
    """By column, what gives a view's cell."""
    from ariadne_kit.views.json_shapes import BATCH_COLUMNS, RUN_COLUMNS

    if titles := (_BATCH_TABLES if batches else _ATTEMPT_TABLES).get(style):
        own: dict[str, Callable[[Any], object]] = {
            "Started": _local_start,
            "Status": lambda view: status_words(view.status if batches else view.verdict),
            "Policy score": lambda view: view.policy_score,
            "Duration": lambda view: view.took,
            "Path": lambda view: view.manifest,
            "Task ID": lambda run: run.label if run.trial else run.task_id,
            "Task Name": lambda run: shortened(run.task_name, 48),
            "Attempt": lambda run: run.number,
            "Result": _result_cell,
            "Violations": lambda run: run.violations,
            "Batch": lambda run: run.batch_id,
            "Run ID": lambda run: run.run_id,
            "Passed": lambda batch: batch.passes,
            "Roots": lambda batch: shortened(",".join(batch.roots), 48),
            "Passed/Failed/Blocked": lambda batch: "/".join(
                map(str, (batch.summary.succeeded, batch.summary.failed, batch.summary.blocked))
            ),
            "Retries": lambda batch: batch.summary.retried,
            "Batch ID": lambda batch: batch.batch_id,
        }
        return {title: own[title] for title in titles}
    stored: dict[str, Callable[[Any], object]] = {**(BATCH_COLUMNS if batches else RUN_COLUMNS)}
    if style == "markdown":  # People read this one, and programs the others.
        stored["score"] = lambda view: view.policy_score
        if not batches:
            stored["promotion"] = stored.pop("result")
    return stored


def _result_cell(attempt: "AttemptView") -> str | None:
    state = attempt.landing.shown
    if attempt.attention and state == "unapplied":
        return "unapplied, needs attention"
    return None if state == "not-applicable" else status_words(state)


def _local_start(view: "AttemptView | BatchView") -> str:
    at = instant(view.started_at)
    return view.started_at if at is None else f"{datetime.fromtimestamp(at):%F %T}"


def _render(columns: Sequence[str], rows: Sequence[Sequence[object]], style: str) -> str:
    from ariadne_kit.documents import encode_record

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
