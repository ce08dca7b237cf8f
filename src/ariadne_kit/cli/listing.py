"""`ariadne list`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from ariadne_kit.errors import AriadneError

from ._terminal import terminal

Format = Literal["compact", "wide", "json", "csv", "markdown"]

_PAGE_ROWS = 50
_POSITIVE = validators.Number(gte=1)


async def list_records(
    *,
    tasks: Annotated[bool, Parameter(help="List attempts; the default.")] = False,
    batches: Annotated[bool, Parameter(help="List batches.")] = False,
    unapplied: Annotated[bool, Parameter(help="Only results that await a decision.")] = False,
    applied: Annotated[bool, Parameter(help="Only results that were applied.")] = False,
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
    from ariadne_kit.documents import write_atomic
    from ariadne_kit.harness.history import History
    from ariadne_kit.harness.promotions import Promotions
    from ariadne_kit.harness.store import Store
    from ariadne_kit.harness.views import batch_row, run_row

    from . import _list_formats as formats

    _at_most_one({"--tasks": tasks, "--batches": batches})
    promotion = _at_most_one(
        {"--unapplied": unapplied, "--applied": applied, "--discarded": discarded}
    )
    _at_most_one({"--batches": batches, promotion or "": bool(promotion)})
    shorthands = {"wide": wide, "csv": csv, "markdown": md, "json": terminal.json}
    asked = [name for name, given in shorthands.items() if given and name != style]
    asked += [style] if style else []
    if len(asked) > 1:
        raise AriadneError("USAGE", f"Choose one format, not both {asked[0]} and {asked[1]}.")
    chosen = asked[0] if asked else "compact"
    terminal.json = chosen == "json"
    store = Store.find(Path.cwd())
    target = output and store.output(output)
    history, promotions = History(store, terminal.warn), Promotions(store.root)
    for warning in promotions.warnings:
        terminal.warn(warning)
    if promotions.unfinished():
        from ariadne_kit.app.review import recover

        for message in await recover(store.root):
            terminal.warn(message)
        promotions = Promotions(store.root)
    if batches:
        rows = (batch_row(batch) for batch in history.batches())
    else:
        rows = (run_row(run, promotions) for run in history.runs())
    wanted = (row for row in rows if not promotion or row["promotion"] == promotion[2:])
    is_table = chosen in ("compact", "wide")
    size = limit or (_PAGE_ROWS if is_table or page > 1 else None)
    shown = list(islice(wanted, (page - 1) * size, page * size) if size else wanted)
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(target, formats.render(shown, chosen, batches=batches).encode())
    formats.show(shown, chosen, batches=batches)
    if size and next(wanted, None):
        terminal.note(f"There are older rows: use --page {page + 1}, or --limit N.")


def _at_most_one(flags: dict[str, bool]) -> str | None:
    given = [flag for flag, present in flags.items() if present]
    if len(given) > 1:
        raise AriadneError("USAGE", f"{given[0]} and {given[1]} cannot be used together.")
    return given[0] if given else None
