"""A result's diff, one file at a time, with a search through all of them."""

import asyncio
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import ClassVar

from ariadne_kit.text import plain
from ariadne_kit.views.attempt import AttemptView

from ..descriptions import DrawnDiff, draw_diffs
from ..look import Line, change_size, dotted, styled
from ..page import Keys, Offers, ReadingPage, key
from ..panes import Column, TablePane


class DiffPage(ReadingPage[Sequence[DrawnDiff]]):
    about = "The diff, with secrets hidden. A search in lower case ignores case."
    BINDINGS: ClassVar[Keys] = [
        key("slash", "search", "search", "Search the lines of every file; nothing clears it"),
        key("enter,m", "match(1)", "next match", "The next match"),
        key("M", "match(-1)", "previous", "The previous match"),
        key("n,right", "file(1)", "next file", "The next file"),
        key("N,left", "file(-1)", "previous", "The previous file"),
        key("space", "turn(1)", "", "A page down"),
    ]
    follows_records = False
    crumb = "Diff"

    def __init__(self, result: AttemptView, first: int = 0) -> None:
        super().__init__()
        self.result, self.words = result, ""
        self.matches: list[tuple[int, int]] = []
        """Each a file and a line."""
        columns = [Column(flexible=True, is_path=True)]
        self.files: TablePane[DrawnDiff] = TablePane(
            "Files", columns, lambda diff: [diff.file.change.path], "file.change.path", id="list"
        )
        self.files.cursor, self.panes = first, [self.files, self.pager]

    def read(self) -> Sequence[DrawnDiff]:
        return draw_diffs(self.result)

    def show(self, loaded: Sequence[DrawnDiff]) -> None:
        self.files.show(loaded)
        if (diff := self.files.chosen) is None:
            return
        self.pager.caption = styled((diff.file.label, "bold"), " ", change_size(diff.file))
        self.pager.show(diff.lines, self.files.cursor)
        place = f"file {self.files.cursor + 1} of {len(loaded)}"
        self.summary.show([Line(dotted(place, self._search_status()))])

    def _search_status(self) -> tuple[str, str] | None:
        if not self.words:
            return None
        if not self.matches:
            return f"no match for {self.words!r}", "yellow"
        if self.pager.found is None:
            return f"{len(self.matches):,} with {self.words!r}", "cyan"
        number = bisect_right(self.matches, (self.files.cursor, self.pager.found))
        return f"match {number:,} of {len(self.matches):,} for {self.words!r}", "cyan"

    def offers(self) -> Offers:
        return {"match": self.matches, "file": len(self.files.items) > 1}

    def action_file(self, step: int) -> None:
        self.files.move(step)
        self.repaint()

    def action_search(self) -> None:
        self.ask("Search:", lambda words: self.act("Searching", lambda: self._search(words)))

    async def _search(self, words: str) -> None:
        pattern = re.compile(re.escape(words), re.IGNORECASE if words.islower() else 0)

        def find() -> list[tuple[int, int]]:
            return [
                (file, number)
                for file, diff in enumerate(self.files.items)
                for number, line in enumerate(diff.lines)
                if pattern.search(plain(str(line.text)))
            ]

        self.words, self.matches = words, await asyncio.to_thread(find) if words else []
        self.pager.sought, self.pager.found = pattern if words else None, None
        self.action_match(1)

    def action_match(self, step: int) -> None:
        if self.matches:
            here = (self.files.cursor, -1 if self.pager.found is None else self.pager.found)
            at = (
                bisect_right(self.matches, here)
                if step > 0
                else bisect_left(self.matches, here) - 1
            )
            file, line = self.matches[at % len(self.matches)]
            self.action_file(file - self.files.cursor)
            self.pager.reveal(line)
        self.repaint()
