"""What `tasks mine` and `tasks validate` show while they work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ariadne_kit.benchmark.mining import Dropped, Kept
from ariadne_kit.benchmark.validation import Validation

from ._terminal import terminal

_STEPS = {
    "solution": "trying the solution",
    "nothing": "trying with nothing done",
    "gutted-tests": "trying a cheat: empty tests",
    "rigged-runner": "trying a cheat: a rigged test runner",
    "broken-code": "trying with the code broken",
}
_MOST_SHOWN = 12


class Progress:
    """A line for each task that ends. A terminal also shows the step that each other is at."""

    def __init__(self, total: int, counted_as: str, show: Callable[[str], None] | None) -> None:
        self._total, self._counted_as, self._show = total, counted_as, show
        self._done = 0
        self._steps: dict[str, str] = {}

    def trying(self, name: str, step: str) -> None:
        if not self._show and (terminal.verbose or name not in self._steps):
            terminal.note(f"{name}: {_STEPS[step]}")
        self._steps[name] = _STEPS[step]
        self.refresh()

    def decided(self, name: str, verdict: Kept | Dropped) -> None:
        self._done += isinstance(verdict, Kept)
        word = "kept" if isinstance(verdict, Kept) else f"dropped ({verdict.code})"
        self._ended(name, f"{word}: {verdict.subject}")

    def validated(self, validation: Validation) -> None:
        self._done += 1
        self._ended(validation.task_id, validation.status)

    def refresh(self) -> None:
        if self._show:
            steps = [f"  {name}: {step}" for name, step in self._steps.items()][:_MOST_SHOWN]
            self._show("\n".join([f"{self._done} of {self._total} {self._counted_as}", *steps]))

    def _ended(self, name: str, words: str) -> None:
        self._steps.pop(name, None)
        line = f"[{self._done}/{self._total}] {name} {words}"
        if self._show:
            terminal.err.print(line, no_wrap=True, overflow="ellipsis")
        else:
            terminal.note(line)
        self.refresh()


@contextmanager
def show_progress(total: int, counted_as: str) -> Iterator[Progress]:
    if terminal.quiet or not sys.stderr.isatty() or terminal.err.is_dumb_terminal:
        yield Progress(total, counted_as, None)
        return
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")
    progress = Progress(total, counted_as, lambda text: spinner.update(text=Text(text)))
    progress.refresh()
    with Live(spinner, console=terminal.err, transient=True, redirect_stdout=False):
        yield progress
