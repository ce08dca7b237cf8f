"""The Textual application: its look, its pulse, and the keys and pages that every screen has."""

import asyncio
import locale
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from msgspec.structs import replace
from textual.app import App
from textual.filter import LineFilter, NoColor

from ariadne_kit.app.review.management import recover
from ariadne_kit.app.watch import steering
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.text import listed, short_id

from .look import BLANK, AsciiOnly, Line, heading, marked
from .page import Keys, Page, TextPage, key, key_names
from .screens.dashboard import Dashboard
from .screens.history import HistoryPage
from .screens.live import LivePage, batch_page
from .screens.plan import Launched
from .workbench import TuiSettings, Workbench, on_trio, start_worker

_PULSE_SECONDS = 1
_BASIC_TERMINALS = ("linux", "vt100", "vt102", "vt220")


class Interface(App[None], inherit_bindings=False):
    CSS_PATH = "styles.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, settings: TuiSettings) -> None:
        self.bench = Workbench(settings)
        self._last_filters: list[LineFilter] = []
        self._last_filters += [] if settings.color else [NoColor()]
        self._last_filters += [AsciiOnly()] if settings.ascii else []
        # The terminal's own colours suit a light background as well as a dark one.
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._last_filters]

    async def on_mount(self) -> None:
        await asyncio.to_thread(self.bench.take_pulse)
        await self.push_screen(Dashboard())
        if batch_id := self.bench.settings.batch_id:
            await self.push_screen(batch_page(self.bench, batch_id))
        start_worker(self, self._recover)
        start_worker(self, self._watch_records)

    async def _recover(self) -> None:
        try:
            notices = await on_trio(lambda: recover(self.bench.root))
        except (AriadneError, OSError) as error:
            notices = [AriadneError.of(error).message]
        for notice in notices:
            self.bench.warn(notice)

    async def _watch_records(self) -> None:
        while True:
            await asyncio.sleep(_PULSE_SECONDS)
            await asyncio.to_thread(self.bench.take_pulse)

    @property
    def _busy_pages(self) -> list[Page[Any]]:
        return [page for page in self.screen_stack if isinstance(page, Page) and page.busy]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "quit":
            return not any(page.holds_exit for page in self._busy_pages)
        # Textual's own screen binds Tab to these, and nothing here takes the focus.
        return not self._busy_pages and action not in ("focus_next", "focus_previous")

    def on_launched(self, event: Launched) -> None:
        if isinstance(page := self.screen, Page):
            page.start_over(LivePage(event.batch_id))

    def action_help(self) -> None:
        self._toggle(HelpPage)

    def action_warnings(self) -> None:
        self._toggle(WarningsPage)

    def _toggle(self, kind: "type[HelpPage | WarningsPage]") -> None:
        if isinstance(page := self.screen, kind):
            page.close()
        elif isinstance(page, Page):
            self.push_screen(kind(page))

    def action_history(self) -> None:
        if isinstance(page := self.screen, Page):
            page.start_over(HistoryPage())

    async def action_quit(self) -> None:
        await asyncio.to_thread(self.bench.take_pulse)
        if self.bench.running and not isinstance(self.screen, QuitPage):
            self.push_screen(QuitPage(self.bench.running))
        else:
            self.exit()

    async def leave(self, code: int) -> None:
        """For a signal: an apply that is under way is seen to its end first."""
        while not self.check_action("quit", ()):
            await asyncio.sleep(0.05)
        self.exit(return_code=code)


def run_interface(settings: TuiSettings) -> tuple[int, list[str]]:
    """Until the user quits. Gives the exit code, and the batches that are still running."""
    interface = Interface(replace(settings, ascii=settings.ascii or not _draws_unicode()))

    async def run() -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(
                number, interface.call_later, interface.leave, 128 + number
            )
        # Without the mouse, the terminal's own selecting and copying go on working.
        await interface.run_async(mouse=False)

    with suppress(OSError):  # The terminal has hung up.
        asyncio.run(run())
    interface.bench.take_pulse()
    code = interface.return_code or 0
    return ExitCode.INTERNAL if code == 1 else code, interface.bench.running


def _draws_unicode() -> bool:
    is_utf8 = locale.getencoding().lower().replace("-", "") == "utf8"
    return is_utf8 and os.environ.get("TERM") not in _BASIC_TERMINALS


class QuitPage(TextPage):
    about = "A batch is a process of its own, and needs neither this screen nor this terminal."
    BINDINGS: ClassVar[Keys] = [
        key("enter", "app.quit", "quit", "Quit, and let it run"),
        key("c", "cancel", "cancel, quit", "Cancel what is named here, then quit"),
    ]

    def __init__(self, running: Sequence[str]) -> None:
        self._batch_ids = tuple(running)
        names = listed([short_id(name) for name in self._batch_ids])
        subject = f"Batches {names} go" if self._batch_ids[1:] else f"Batch {names} goes"
        lines = [
            Line("Quit while work is running?", "bold yellow"),
            BLANK,
            Line(f"{subject} on, even if you close this terminal. `ariadne tui` comes back to it."),
        ]
        super().__init__("Quit", lines)

    def action_cancel(self) -> None:
        async def cancel() -> None:
            for name in self._batch_ids:
                try:
                    await on_trio(partial(steering.cancel, self.bench.records.journal_folder(name)))
                except AriadneError as error:
                    if error.code != "BATCH_NOT_RUNNING":
                        raise
            self.app.exit()

        self.act("Cancelling", cancel)


class HelpPage(TextPage):
    def __init__(self, page: Page[Any]) -> None:
        keys = [(" ".join(key_names(each)), each.tooltip, own) for each, own in page.all_keys()]
        width = max(len(names) for names, _, _ in keys) + 2
        lines = [Line(page.about)] if page.about else []
        for title, wanted in (("On this screen", True), ("Everywhere", False)):
            if shown := [(names, words) for names, words, own in keys if own == wanted]:
                lines += heading(title)
                lines += (Line(words, lead=(n.ljust(width), "bold cyan")) for n, words in shown)
        super().__init__("Help", lines)


class WarningsPage(TextPage):
    about = "Things that you should know, and that stop nothing."

    def __init__(self, page: Page[Any]) -> None:
        self._messages = list(dict.fromkeys([*page.cautions(), *page.bench.warnings]))
        lines = [marked("warning", message) for message in self._messages]
        super().__init__("Warnings", lines or [Line("No warnings.", "dim")])

    def cautions(self) -> Sequence[str]:
        return self._messages
