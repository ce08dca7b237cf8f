"""Asks before leaving a batch to run unwatched."""

from functools import partial
from typing import ClassVar

from ariadne_kit.app import steering
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.batch import BATCH_ADDRESS
from ariadne_kit.text import listed, short_id

from ..layouts import TextPage
from ..look import BLANK, Line
from ..page import Keys, key
from ..workbench import Workbench, on_trio


class QuitPage(TextPage):
    about = "A batch is a process of its own, and needs neither this screen nor this terminal."
    BINDINGS: ClassVar[Keys] = [
        key("enter", "app.quit", "quit", "Quit, and let it run"),
        key("c", "cancel", "cancel, quit", "Cancel what is named here, then quit"),
    ]

    def __init__(self, bench: Workbench) -> None:
        self._batch_ids = tuple(bench.running)
        names = listed([short_id(name) for name in self._batch_ids])
        subject = f"Batches {names} go" if self._batch_ids[1:] else f"Batch {names} goes"
        lines = [
            Line("Quit while work is running?", "bold yellow"),
            BLANK,
            Line(f"{subject} on, even if you close this terminal. `ariadne tui` comes back to it."),
        ]
        super().__init__(bench, "Quit", lines)

    def action_cancel(self) -> None:
        async def cancel() -> None:
            for name in self._batch_ids:
                try:
                    await on_trio(
                        partial(steering.cancel, self.bench.store.batches / name, BATCH_ADDRESS)
                    )
                except AriadneError as error:
                    if error.code != "BATCH_NOT_RUNNING":
                        raise
            self.app.exit()

        self.act("Cancelling", cancel)
