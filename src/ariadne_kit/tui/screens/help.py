"""The keys of the screen that asked, taken from its bindings."""

from typing import Any

from ..layouts import TextPage
from ..look import Line, heading
from ..page import Page, key_names


class HelpPage(TextPage):
    def __init__(self, page: Page[Any]) -> None:
        keys = [(" ".join(key_names(each)), each.tooltip, own) for each, own in page.all_keys()]
        width = max(len(names) for names, _, _ in keys) + 2
        lines = [Line(page.about)] if page.about else []
        for title, wanted in (("On this screen", True), ("Everywhere", False)):
            if listed := [(names, words) for names, words, own in keys if own == wanted]:
                lines += heading(title)
                lines += (Line(words, lead=(n.ljust(width), "bold cyan")) for n, words in listed)
        super().__init__(page.bench, "Help", lines)
