"""The two things that screens are made of: wrapped text, and a table with a cursor.

Both draw only what is in view, so a log or a batch of any length costs the same.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from rich.text import Text
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from .look import Line, Part, packed, styled

Item = TypeVar("Item")

_GAP = 2
# A flexible column keeps the fair width while another can go, and the least always.
_FAIR_FLEXIBLE, _LEAST_FLEXIBLE = 20, 10
_LONGEST_PARAGRAPH = 20_000


class Pane(Widget):
    """Rows of text under an optional ruled caption."""

    def __init__(self, caption: Part | None = None, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.caption = caption
        self._drawn: list[Strip] = []
        self._drawn_for: Size | None = None

    @property
    def room(self) -> int:
        return max(1, self.size.height - (self.caption is not None))

    def body(self, width: int) -> list[Text]:
        raise NotImplementedError

    def place(self) -> str:
        """Where the view is, for the end of the caption."""
        raise NotImplementedError

    def move(self, rows: int) -> None:
        raise NotImplementedError

    def jump(self, *, to_end: bool) -> None:
        raise NotImplementedError

    def redraw(self) -> None:
        self._drawn_for = None
        self.refresh(layout=self.styles.is_auto_height)

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        if self._drawn_for != self.size:
            self._drawn_for, rows = self.size, self.body(width)
            if self.caption is not None:
                rows.insert(0, self._rule(self.caption, width))
            self._drawn = [Strip(row.render(self.app.console)) for row in rows]
        strip = self._drawn[y] if y < len(self._drawn) else Strip.blank(width)
        return strip.adjust_cell_length(width).apply_style(self.rich_style)

    def _rule(self, caption: Part, width: int) -> Text:
        place = f" {where}" if (where := self.place()) else ""
        rule = styled((caption, "bold") if isinstance(caption, str) else caption)
        rule.truncate(max(1, width - len(place) - 1), overflow="ellipsis")
        dashes = "─" * (width - rule.cell_len - len(place) - bool(rule))
        return styled(rule, " " if rule else "", (dashes + place, "dim"))


class Pager(Pane):
    """Scrolls through lines. With `tails`, it stays at the end while it is there."""

    def __init__(self, caption: Part | None = None, *, id: str | None = None) -> None:
        super().__init__(caption, id=id)
        self.lines: Sequence[Line | str] = ()
        self.sought: re.Pattern[str] | None = None
        self.found: int | None = None
        self._subject: Hashable = None
        self._top = (0, 0)
        """A line, and a row within it."""
        self._tails = self._following = False

    def show(
        self, lines: Sequence[Line | str], subject: Hashable = None, *, tails: bool = False
    ) -> None:
        """The view keeps its place for as long as the `subject` is the same."""
        if subject != self._subject:
            self._subject, self._top, self._following, self.found = subject, (0, 0), tails, None
        self.lines, self._tails = lines, tails
        self.redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        lines = range(min(len(self.lines), viewport.height))
        return sum(len(self._wrap(index, width)) for index in lines) + (self.caption is not None)

    def body(self, width: int) -> list[Text]:
        self._top = self._end() if self._following else min(self._top, self._end())
        index, skipped = self._top
        rows: list[Text] = []
        while index < len(self.lines) and len(rows) < self.room + skipped:
            rows += self._wrap(index, width)
            index += 1
        return rows[skipped : skipped + self.room]

    def place(self) -> str:
        if (end := self._end()) == (0, 0):
            return ""
        if self._top >= end:
            return "↑ end"
        return "↓ more" if self._top == (0, 0) else f"{100 * self._top[0] // max(end[0], 1)}%"

    def move(self, rows: int) -> None:
        end = self._end()
        self._top = min(self._shifted(end if self._following else min(self._top, end), rows), end)
        self._following = self._tails and self._top == end
        self.redraw()

    def jump(self, *, to_end: bool) -> None:
        self._top, self._following = self._end() if to_end else (0, 0), to_end and self._tails
        self.redraw()

    def reveal(self, index: int) -> None:
        """Mark a line as the one that was found, and bring it into view."""
        self.found, self._following = index, False
        self._top = self._shifted((index, 0), -(self.room // 3))
        self.redraw()

    def _end(self) -> tuple[int, int]:
        return self._shifted((len(self.lines), 0), -self.room)

    def _shifted(self, start: tuple[int, int], rows: int) -> tuple[int, int]:
        index, row = start[0], start[1] + rows
        while row < 0 and index > 0:
            index -= 1
            row += len(self._wrap(index, self.size.width))
        while index < len(self.lines) and row >= (tall := len(self._wrap(index, self.size.width))):
            index, row = index + 1, row - tall
        return index, max(row, 0)

    def _wrap(self, index: int, width: int) -> list[Text]:
        line = Line(entry) if isinstance(entry := self.lines[index], str) else entry
        lead = styled(line.lead)
        text = styled((line.text, line.style) if isinstance(line.text, str) else line.text)
        if (excess := len(text) - _LONGEST_PARAGRAPH) > 0:
            text = styled(text[:_LONGEST_PARAGRAPH], (f" [{excess:,} more characters]", "dim"))
        if self.sought:
            style = "bold reverse underline" if index == self.found else "reverse"
            text.highlight_regex(self.sought, style)
        room = max(width - lead.cell_len, 8)
        runs = packed(text, room) if isinstance(line.text, Text) else [text]
        rows = [row for run in runs for row in run.wrap(self.app.console, room, tab_size=4)]
        hang = " " * lead.cell_len
        return [styled(hang if number else lead, row) for number, row in enumerate(rows)]


class Column(NamedTuple):
    title: str = ""
    spare: int = 0
    """Where columns do not fit, the highest goes first; 0 never does."""
    flexible: bool = False
    """It is shortened before any column goes."""
    is_path: bool = False
    """Shortening keeps its end."""


class TablePane(Pane, Generic[Item]):
    """The cursor stays with its item while the items change."""

    def __init__(
        self,
        caption: Part,
        columns: Sequence[Column],
        cells: Callable[[Item], Sequence[Part]],
        identity: str,
        *,
        id: str,
    ) -> None:
        super().__init__(caption, id=id)
        self.items: Sequence[Item] = ()
        self.cursor = 0
        self.has_cursor = True
        self.keeps_to_newest = False
        """Whether a cursor on the first row stays there when a newer item arrives."""
        self.when_empty = "Loading…"
        self.columns = columns
        self._cells, self.key = cells, attrgetter(identity)
        self._first = 0
        self._widest: dict[Column, int] = {}

    def on_resize(self) -> None:
        self._widest.clear()
        self.redraw()

    @property
    def chosen(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[Item], when_empty: str = "") -> None:
        before = None if self.keeps_to_newest and not self.cursor else self.chosen
        self.items, self.when_empty = items, when_empty
        self.cursor = max(0, min(self.cursor, len(items) - 1))
        if before is not None and items and self.key(items[self.cursor]) != self.key(before):
            self.choose(self.key(before))
        self.redraw()

    def choose(self, key: Hashable) -> None:
        places = (place for place, item in enumerate(self.items) if self.key(item) == key)
        self.move(next(places, self.cursor) - self.cursor)

    def move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, len(self.items) - 1))
        self.redraw()

    def jump(self, *, to_end: bool) -> None:
        self.move(len(self.items) * (1 if to_end else -1))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 1 + (len(self.items) + self._is_titled if self.items else 3)

    def place(self) -> str:
        hidden = len(self.items) > self.room - self._is_titled
        return f"{self.cursor + 1}/{len(self.items)}" if hidden else ""

    @property
    def _is_titled(self) -> bool:
        return any(column.title for column in self.columns) and self.app.size.height >= 20

    def body(self, width: int) -> list[Text]:
        if not self.items:
            return list(styled((self.when_empty, "dim")).wrap(self.app.console, width))
        room = max(1, self.room - self._is_titled)
        first = max(min(self._first, self.cursor, len(self.items) - room), self.cursor - room + 1)
        self._first = first = max(first, 0)
        rows = [[*map(_cell, self._cells(item))] for item in self.items[first : first + room]]
        widths = self._fit(rows, width - _GAP)
        lines = []
        if self._is_titled:
            titles = [styled((column.title, "dim")) for column in self.columns]
            lines.append(styled("  ", self._joined(titles, widths)))
        for place, row in enumerate(rows, first):
            line = styled("  ", self._joined(row, widths))
            if self.has_cursor and place == self.cursor:
                line = styled((f"›{line.plain[1:]}" + " " * (width - line.cell_len), "reverse"))
            lines.append(line)
        return lines

    def _fit(self, rows: list[list[Text]], room: int) -> dict[int, int]:
        """Widths by position. They only grow, so that a live table does not shiver."""
        columns, widths = self.columns, {}
        fair = min(_FAIR_FLEXIBLE, room // 2 - _GAP)
        for at, column in enumerate(columns):
            known = self._widest.get(column, 0)
            if widest := max(known, *(row[at].cell_len for row in rows)):
                self._widest[column] = widest
                widths[at] = max(widest, len(column.title) if self._is_titled else 0)

        def excess(*, squeezed: bool) -> int:
            least = (
                min(width, fair) if squeezed and columns[at].flexible else width
                for at, width in widths.items()
            )
            return sum(least) + _GAP * (len(widths) - 1) - room

        for at in sorted(widths, key=lambda at: -columns[at].spare):
            if columns[at].spare and excess(squeezed=True) > 0:
                del widths[at]
        flexible = [at for at in widths if columns[at].flexible]
        for at in sorted(flexible, key=lambda at: -columns[at].spare):
            widths[at] = max(
                min(widths[at], _LEAST_FLEXIBLE), widths[at] - max(excess(squeezed=False), 0)
            )
        if widths and (rest := excess(squeezed=False)) > 0:  # Better than to lose the last column.
            widest = max(widths, key=widths.__getitem__)
            widths[widest] = max(widths[widest] - rest, min(widths[widest], _LEAST_FLEXIBLE))
        return widths

    def _joined(self, cells: list[Text], widths: dict[int, int]) -> Text:
        for at, width in widths.items():
            if self.columns[at].is_path and len(cells[at]) > width:
                cells[at] = styled("…", cells[at][len(cells[at]) - width + 1 :])
            cells[at].truncate(width, overflow="ellipsis", pad=True)
        return styled(" " * _GAP).join(cells[at] for at in widths)


def _cell(part: Part) -> Text:
    text = styled(part)
    text.plain = text.plain.replace("\n", " ").replace("\t", " ")
    return text
