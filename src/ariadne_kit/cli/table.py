"""Aligned columns. Unlike rich's tables they never wrap an id, and 10,000 rows cost little."""

import io
import sys
from collections.abc import Sequence

from ariadne_kit.text import colour, plain

from .terminal import terminal


def format_table(header: Sequence[str] | None, rows: Sequence[Sequence[object]]) -> str:
    """None is shown as a dash."""
    return "\n".join("".join(cells).rstrip() for cells in _padded(header, rows))


def print_table(header: Sequence[str] | None, rows: Sequence[Sequence[object]]) -> None:
    """On a terminal, statuses and outcomes are coloured."""
    if not sys.stdout.isatty():
        print(format_table(header, rows))
        return
    from rich.text import Text

    for number, cells in enumerate(_padded(header, rows)):
        styled = [(c, "bold" if header and not number else colour(c.strip())) for c in cells]
        text = Text.assemble(*styled)
        text.rstrip()
        terminal.out.print(text, soft_wrap=True)


def format_csv(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    import csv

    text = io.StringIO()
    cells = ([_csv_cell(value) for value in row] for row in (header, *rows))
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def _csv_cell(value: object) -> object:
    """A spreadsheet must not take text for a formula."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _padded(header: Sequence[str] | None, rows: Sequence[Sequence[object]]) -> list[list[str]]:
    lines = [[_cell(value) for value in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    return [list(map(str.ljust, line, widths)) for line in lines]


def _cell(value: object) -> str:
    return "-" if value is None else " ".join(plain(str(value)).splitlines()).replace("\t", " ")
