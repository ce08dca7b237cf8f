"""A benchmark's answer on the terminal."""

import shutil
import sys
import textwrap

from ariadne_kit.text import counted, plain, status_words
from ariadne_kit.views import benchmark as wording
from ariadne_kit.views.batch import BatchView

from .table import print_table
from .terminal import terminal

_MOST_TASKS = 30
_WIDEST_PROSE = 100


def print_answer(batch: BatchView) -> None:
    assert batch.answer is not None
    scope = ", ".join(filter(None, (wording.scope(batch.answer.reliability), batch.took)))
    terminal.print(f"\nBenchmark {batch.batch_id}: {status_words(batch.status)}, {scope}")
    print_figures(wording.figures_of(batch.answer))


def print_figures(figures: wording.Figures) -> None:
    """The verdict comes last, where a terminal leaves it in view."""
    if not terminal.quiet:
        tasks = wording.tasks_table(figures.reliability)
        shown = tasks.rows if terminal.verbose else tasks.rows[:_MOST_TASKS]
        terminal.print()
        print_table(tasks.header, shown)
        if rest := len(tasks.rows) - len(shown):
            terminal.print(f"And {counted(rest, 'task')} that went no worse; --verbose shows all.")
        terminal.print()
        print_table(*wording.agents_table(figures.reliability))
        terminal.print()
        if caveat := wording.what_a_pass_proves(figures.reliability):
            print_prose(caveat, "dim")
    print_verdicts(figures)


def print_verdicts(figures: wording.Figures) -> None:
    reliability, gates, remarks = figures
    for line in (*remarks, *wording.grounds(reliability)):
        print_prose(line, "yellow" if line in remarks else "dim")
    for sentence in wording.verdicts(reliability):
        print_prose(sentence, "bold")
    for gate in gates:
        style = {"passed": "green", "failed": "red", "undecided": "yellow"}[gate.status]
        print_prose(wording.gate_line(gate), style)


def print_prose(text: str, style: str = "") -> None:
    if not sys.stdout.isatty():
        terminal.print(text)
        return
    width = min(shutil.get_terminal_size().columns - 1, _WIDEST_PROSE)
    wrapped = textwrap.fill(plain(text), max(width, 20), break_on_hyphens=False)
    terminal.out.print(wrapped, style=style, soft_wrap=True)
