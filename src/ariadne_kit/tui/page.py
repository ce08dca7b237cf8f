"""The frame of every screen, and the shapes it comes in: a text, a question, and a list."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import actions
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from ariadne_kit.errors import AriadneError
from ariadne_kit.text import counted

from .look import Line, Part, badge, error_lines, marked, styled
from .panes import Column, Item, Pager, Pane, TablePane
from .workbench import Workbench, start_worker

Loaded = TypeVar("Loaded")
Keys = list[BindingType]
Offers = Mapping[str, object]
Details = tuple[str, Sequence[Line]]
"""A caption, and the lines under it."""

LEAST_WIDTH, LEAST_HEIGHT = 40, 12
_MEDIUM, _WIDE, _TALL = 60, 100, 20
_NOTICE_SECONDS = 8
# However large the history, reading it takes no more than a fifth of the time.
_REST_FACTOR = 4
_KEY_NAMES = {
    "escape": "Esc", "question_mark": "?", "slash": "/", "left_square_bracket": "[",
    "right_square_bracket": "]", "pageup": "PgUp", "pagedown": "PgDn",
    "up": "↑", "down": "↓", "left": "←", "right": "→",
}  # fmt: skip


def key(keys: str, action: str, hint: str, explanation: str) -> Binding:
    """`hint` goes at the foot of the screen, if there is one; `explanation` in its help."""
    return Binding(keys, action, hint, tooltip=explanation)


def key_names(binding: Binding) -> list[str]:
    return [
        _KEY_NAMES.get(k, k.title().replace("+", "-") if k[1:] else k)
        for k in binding.key.split(",")
    ]


class Page(Screen[None], Generic[Loaded]):
    """Subclasses give `panes`, `read` and `show`; `offers` says which keys apply just now."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        key("j,down", "move(1)", "", "Down"),
        key("k,up", "move(-1)", "", "Up"),
        key("pagedown", "turn(1)", "", "A page down"),
        key("pageup", "turn(-1)", "", "A page up"),
        key("g,home", "jump(False)", "", "To the first"),
        key("G,end", "jump(True)", "", "To the last"),
        key("escape,b", "back", "back", "Back"),
        key("h", "app.history", "", "History of batches and attempts"),
        key("w", "app.warnings", "", "Warnings"),
        key("r", "reread", "", "Read the records again"),
        key("question_mark", "app.help", "", "This help"),
        key("ctrl+z", "app.suspend_process", "", "To the shell, until `fg`"),
        key("q,ctrl+c", "app.quit", "", "Quit; a running batch goes on"),
    ]
    about: ClassVar[str] = ""
    """What the screen is for, at the top of its help."""
    crumb = ""
    """Its name in the trail at the top."""
    panes: list[Widget]
    scrolled: Pane
    """The pane that the keys for moving act on."""
    follows_records: ClassVar[bool] = True
    loads_when_covered: ClassVar[bool] = False
    tick_seconds: ClassVar[float] = 0.5
    holds_exit: ClassVar[bool] = True
    """Whether what it is busy with must end before the program does."""

    def __init__(self) -> None:
        super().__init__()
        self.bench: Workbench = self.app.bench  # type: ignore[attr-defined]
        self.loaded: Loaded | None = None
        self.problem: AriadneError | None = None
        """Why nothing could be loaded."""
        self.busy: str | None = None
        self.summary = Pager(id="summary")
        self._bars = {name: Pager(id=name) for name in ("trail", "notice", "hints", "label")}
        self._obstacle = Pager("", id="obstacle")
        self._notice: tuple[Line, float] | None = None
        self._answered: Callable[[str], None] | None = None
        self._reading = asyncio.Lock()
        self._is_read_waiting = False
        self._revision: Hashable = None
        self._rest_until = 0.0

    def read(self) -> Loaded:
        """This runs on another thread, so it may block."""
        raise NotImplementedError

    async def load(self) -> Loaded:
        return await asyncio.to_thread(self.read)

    def show(self, loaded: Loaded) -> None:
        raise NotImplementedError

    @property
    def current(self) -> Loaded:
        """What is loaded, for the screen's own keys, which work only once something is."""
        assert self.loaded is not None
        return self.loaded

    def offers(self) -> Offers:
        """Whether each of these actions applies now, by its name or as a binding spells it."""
        return {}

    def hints_at(self, action: str) -> bool:
        return self.check_action(*actions.parse(action)[1:])

    def cautions(self) -> Sequence[str]:
        """The warnings of what is on screen."""
        return ()

    def compose(self) -> ComposeResult:
        yield self._bars["trail"]
        yield self.summary
        yield Container(*self.panes, id="panes")
        yield self._obstacle
        yield self._bars["notice"]
        with Horizontal(id="prompt"):
            yield self._bars["label"]
            yield Input(compact=True, select_on_focus=False, disabled=True)
        yield self._bars["hints"]

    def on_mount(self) -> None:
        self.set_interval(self.tick_seconds, self._tick)

    def on_screen_resume(self) -> None:
        self.on_resize()
        if self.follows_records or self.loaded is None:
            self.reload()

    def on_resize(self) -> None:
        width, height = self.app.size
        self.set_class(width >= _WIDE, "wide")
        self.set_class(width < _MEDIUM, "narrow")
        self.set_class(height < _TALL, "short")
        self.repaint()

    def is_stale(self) -> bool:
        has_changed = self.follows_records and self._revision != self.bench.revision
        return has_changed and time.monotonic() > self._rest_until

    def _tick(self) -> None:
        if not (self.is_active or self.loads_when_covered):
            return
        if not (self.busy or self._reading.locked()) and self.is_stale():
            self.reload()
        self._paint_frame()

    def reload(self) -> None:
        """However often it is asked for while a key is held down, only one read waits."""
        if not self._is_read_waiting:
            self._is_read_waiting = True
            start_worker(self, self._read)

    async def _read(self) -> None:
        async with self._reading:
            self._is_read_waiting = False
            began, self._revision = time.monotonic(), self.bench.revision
            try:
                self.loaded, self.problem = await self.load(), None
            except Exception as error:
                self.loaded, self.problem = None, AriadneError.of(error)
            self._rest_until = time.monotonic() + _REST_FACTOR * (time.monotonic() - began)
            self.repaint()

    def repaint(self) -> None:
        width, height = self.app.size
        is_cramped = width < LEAST_WIDTH or height < LEAST_HEIGHT
        self.set_class(is_cramped or self.problem is not None, "obstructed")
        if is_cramped:
            need = f"This terminal is {width}x{height}. Make it {LEAST_WIDTH}x{LEAST_HEIGHT}."
            self._obstacle.show([need])
        elif self.problem:
            self._obstacle.show(error_lines(self.problem))
        self.paint_panes()
        self._paint_frame()

    def paint_panes(self) -> None:
        if self.loaded is not None:
            self.show(self.loaded)

    def say(self, message: str, status: str = "succeeded") -> None:
        self._notice = marked(status, message), time.monotonic() + _NOTICE_SECONDS
        if self.is_mounted:
            self._paint_frame()

    def on_key(self) -> None:
        """A notice has been read by the time of the next key."""
        if self._notice:
            self._notice = None
            self._paint_frame()

    def ask(self, label: str, answered: Callable[[str], None], value: str = "") -> None:
        """Take a line of text at the foot of the screen."""
        self._answered, field = answered, self.query_one(Input)
        self._bars["label"].show([Line(label, "bold")])
        self._bars["label"].styles.width = len(label) + 1
        field.disabled, field.value, field.cursor_position = False, value, len(value)
        self.add_class("asking")
        self.set_focus(field)
        self._paint_frame()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        answered = self._answered
        self._stop_asking()
        if answered:
            answered(event.value)

    def _stop_asking(self) -> None:
        self._answered, self.query_one(Input).disabled = None, True
        self.set_focus(None)
        self.remove_class("asking")
        self._paint_frame()

    def act(self, doing: str, action: Callable[[], Awaitable[None]]) -> None:
        """Change something. Keys wait until that is over, and a refusal is shown whole."""

        async def work() -> None:
            try:
                await action()
            except Exception as error:
                self.refused(AriadneError.of(error))
            finally:
                self.busy = None
                self._paint_frame()

        self.busy = doing
        self._paint_frame()
        start_worker(self, work)

    def refused(self, error: AriadneError) -> None:
        self.open(TextPage("Not done", error_lines(error)))

    def open(self, page: Screen[None]) -> None:
        self.app.push_screen(page)

    def start_over(self, page: Screen[None]) -> None:
        """Open a page from which the way back leads to the dashboard."""
        while len(self.app.screen_stack) > 2:
            self.app.pop_screen()
        self.open(page)

    def close(self, message: str | None = None, status: str = "succeeded") -> None:
        """Go back, and say there what was done."""
        if self.is_active:
            self.app.pop_screen()
        if message and isinstance(page := self.app.screen, Page):
            page.say(message, status)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.busy or (self._answered and action != "back"):
            return False
        if action == "back":
            return self._answered is not None or len(self.app.screen_stack) > 2
        if action in ("move", "turn", "jump", "reread"):
            return True
        is_cramped = self.has_class("obstructed") and not self.problem
        if self.loaded is None or is_cramped:
            return False
        offers, call = self.offers(), f"{action}({', '.join(map(repr, parameters))})"
        return bool(offers.get(call, offers.get(action, True)))

    def action_back(self) -> None:
        if self._answered:
            self._stop_asking()
        else:
            self.close()

    def action_reread(self) -> None:
        self.reload()
        self.say("Refreshed.")

    def action_move(self, rows: int) -> None:
        (self._obstacle if self.problem else self.scrolled).move(rows)
        self.moved()

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(1, self.scrolled.room - 1))

    def action_jump(self, to_end: bool) -> None:
        self.scrolled.jump(to_end=to_end)
        self.moved()

    def moved(self) -> None:
        self.repaint()

    def all_keys(self) -> list[tuple[Binding, bool]]:
        """Every binding, with whether it is this screen's own. A key's first meaning wins."""
        listed, taken = [], set[str]()
        for kind in type(self).__mro__[: type(self).__mro__.index(Page) + 1]:
            for binding in vars(kind).get("BINDINGS", ()):
                if free := [name for name in binding.key.split(",") if name not in taken]:
                    taken.update(free)
                    listed.append((binding.with_key(",".join(free)), kind is not Page))
        return listed

    def _paint_frame(self) -> None:
        width, notices = self.app.size.width - (0 if self.has_class("narrow") else 2), []
        if self.busy:
            notices = [marked("running", f"{self.busy}…")]
        elif self._notice and time.monotonic() < self._notice[1]:
            notices = [self._notice[0]]
        for name, lines in (
            ("trail", [Line(self._trail(width))]),
            ("notice", notices),
            ("hints", self._hints(width)),
        ):
            if lines != self._bars[name].lines:
                self._bars[name].show(lines)

    def _trail(self, width: int) -> Text:
        running, warnings = len(self.bench.running), len({*self.bench.warnings, *self.cautions()})
        is_terse = width < _MEDIUM - 2
        status = styled()
        if running:
            status += styled("  ", badge("running", f"{running}{'' if is_terse else ' running'}"))
        if warnings:
            name = next(each.key for each, _ in self.all_keys() if each.action == "app.warnings")
            words = str(warnings) if is_terse else f"{counted(warnings, 'warning')} ({name})"
            status += styled("  ", badge("warning", words))
        crumbs = [page.crumb for page in self.app.screen_stack if isinstance(page, Page)][:-1]
        while True:
            above = "".join(f"{crumb} › " for crumb in crumbs)
            trail = styled(("ariadne ", "bold cyan"), " ", (above, "dim"), (self.crumb, "bold"))
            if not crumbs or trail.cell_len + status.cell_len <= width:
                break
            del crumbs[0]
        trail.truncate(max(1, width - status.cell_len), overflow="ellipsis", pad=True)
        return trail + status

    def _hints(self, width: int) -> list[Line]:
        def hint(name: str, words: str) -> Text:
            return styled((name, "bold cyan"), (f" {words}  ", "dim"))

        if self._answered:
            return [Line(hint("Enter", "accept") + hint("Esc", "cancel"))]
        hints = [
            hint(key_names(binding)[0], binding.description)
            for binding, _ in self.all_keys()
            if binding.description and self.hints_at(binding.action)
        ]
        rows, last, most = [styled()], hint("?", "help"), 2 if self.has_class("short") else 3
        for each in hints:
            reserved = last.cell_len if len(rows) == most else 0
            if rows[-1].cell_len + each.cell_len + reserved <= width + 2:
                rows[-1] += each
            elif len(rows) < most:
                rows.append(each)
        if rows[-1].cell_len + last.cell_len > width + 2:
            rows.append(styled())
        rows[-1] += last
        return [Line(row[:-2]) for row in rows]


class ReadingPage(Page[Loaded]):
    """One pane of text."""

    def __init__(self) -> None:
        super().__init__()
        self.pager = self.scrolled = Pager("", id="text")
        self.panes, self.pager.lines = [self.pager], [Line("Loading…", "dim")]


class TextPage(ReadingPage[Sequence[Line]]):
    follows_records = False

    def __init__(self, crumb: str, lines: Sequence[Line]) -> None:
        super().__init__()
        self.crumb = crumb
        self.loaded = self._lines = lines

    async def load(self) -> Sequence[Line]:
        return self._lines

    def show(self, loaded: Sequence[Line]) -> None:
        self.pager.show(loaded)


class ConfirmPage(TextPage):
    """Nothing happens before Enter. `action` gives the words for what it did."""

    about = "Nothing has happened yet. Enter goes ahead, and Esc does not."
    BINDINGS: ClassVar[Keys] = [key("enter", "confirm", "confirm", "Go ahead")]

    def __init__(
        self, question: str, lines: Sequence[Line], doing: str, action: Callable[[], Awaitable[str]]
    ) -> None:
        super().__init__("Confirm", [Line(question, "bold yellow"), Line(), *lines])
        self._doing, self._action = doing, action

    def action_confirm(self) -> None:
        async def go_ahead() -> None:
            try:
                message = await self._action()
            except Exception:
                self.close()
                raise
            self.close(message)

        self.act(self._doing, go_ahead)


class ListPage(Page[Loaded], Generic[Loaded, Item]):
    """The chosen item's details are beside the list, below it, or, with no room, behind `i`."""

    BINDINGS: ClassVar[Keys] = [
        key("i", "show_details", "details", "The details, on the whole screen"),
        key("J", "move_detail(1)", "", "Scroll the details down"),
        key("K", "move_detail(-1)", "", "Scroll the details up"),
    ]
    columns: ClassVar[Sequence[Column]] = ()
    caption: ClassVar[str]
    identity: ClassVar[str]
    """The attribute that tells items apart."""

    def __init__(self) -> None:
        super().__init__()
        self.table = TablePane(self.caption, self.columns, self.cells, self.identity, id="list")
        self.detail = Pager("", id="detail")
        self.panes, self.scrolled = [self.table, self.detail], self.table

    def cells(self, item: Item) -> Sequence[Part]:
        raise NotImplementedError

    def describe(self, item: Item) -> Details:
        raise NotImplementedError

    @property
    def item(self) -> Item:
        """The chosen one, for the actions that are offered only while there is one."""
        return self.table.items[self.table.cursor]

    def details(self) -> tuple[Hashable, Details] | None:
        """Of whatever the cursor is on, with what identifies that."""
        item = self.table.chosen
        return None if item is None else (self.table.key(item), self.describe(item))

    def paint_panes(self) -> None:
        super().paint_panes()
        self.show_detail()

    def show_detail(self) -> None:
        found, has_room = self.details(), self.has_class("wide") or not self.has_class("short")
        self.detail.display = found is not None and has_room
        if found:
            subject, (self.detail.caption, lines) = found
            self.detail.show(lines, subject)

    def action_move_detail(self, rows: int) -> None:
        self.detail.move(3 * rows)

    def hints_at(self, action: str) -> bool:
        is_needless = self.detail.display or self.table.chosen is None
        return not (action == "show_details" and is_needless) and super().hints_at(action)

    def action_show_details(self) -> None:
        self.action_inspect()

    def action_inspect(self) -> None:
        if found := self.details():
            self.open(TextPage(*found[1]))
