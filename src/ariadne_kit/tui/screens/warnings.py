"""The project's warnings, and those of the screen that asked."""

from collections.abc import Sequence
from typing import Any

from ..layouts import TextPage
from ..look import Line, marked
from ..page import Page


class WarningsPage(TextPage):
    about = "Things that you should know, and that stop nothing."

    def __init__(self, page: Page[Any]) -> None:
        self._messages = list(dict.fromkeys([*page.cautions(), *page.bench.warnings]))
        lines = [marked("warning", message) for message in self._messages]
        super().__init__(page.bench, "Warnings", lines or [Line("No warnings.", "dim")])

    def cautions(self) -> Sequence[str]:
        return self._messages
