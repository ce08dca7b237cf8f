"""A person at the TUI: they press keys, and read the screen."""

import asyncio
import gc
import time
from contextlib import asynccontextmanager

import pytest

from ariadne_kit.tui import Interface, TuiSettings
from ariadne_kit.tui.page import Page

WAIT = 'echo $$ > "$OUTSIDE/$ARIADNE_TASK_ID"; until [ -e "$OUTSIDE/go" ]; do sleep 0.1; done'
"""A prompt that notes its process, and then waits for `release`."""


def release(project):
    (project.outside / "go").touch()


class User:
    def __init__(self):
        self.pilot = None
        self.has_changed = True

    @property
    def strips(self):
        return self.pilot.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def words(self):
        """The screen, with each run of white space as one space."""
        return " ".join(self.screen.split())

    async def sees(self, *texts, without=()):
        deadline = time.monotonic() + 60
        while True:
            words, self.has_changed = self.words, False
            if all(text in words for text in texts) and not any(t in words for t in without):
                return
            while not self.has_changed and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            assert time.monotonic() < deadline, f"wanted {texts} without {without}:\n{self.screen}"

    async def press(self, keys, *texts, without=()):
        """Press the keys, which spaces separate, and wait for the screen to show the texts."""
        await self.pilot.press(*keys.split())
        await self.sees(*texts, without=without)

    async def resize(self, width, height, *texts, without=()):
        await self.pilot.resize_terminal(width, height)
        await self.sees(*texts, without=without)


def use(project, story, *, size=(140, 40), **settings):
    """Play `story(user)`. pytest is in Trio mode and Textual needs asyncio, hence `asyncio.run`."""

    async def play():
        async with opened(project, size, settings) as user:
            await story(user)

    thresholds = gc.get_threshold()
    gc.set_threshold(150_000)  # As the command does. Textual makes many objects for each frame.
    try:
        asyncio.run(play())
    finally:
        gc.set_threshold(*thresholds)


@asynccontextmanager
async def opened(project, size, settings):
    interface = Interface(TuiSettings(root=project.root, **settings))
    user = User()

    def skip_frame(page):
        """Drawing frames that nobody reads would be half of these tests' time."""
        page._dirty_widgets.clear()
        user.has_changed = True

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Page, "_compositor_refresh", skip_frame)
        async with interface.run_test(size=size) as user.pilot:
            await user.sees("? help", without=["Loading"])
            yield user
