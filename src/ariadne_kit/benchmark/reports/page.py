"""The HTML report of a batch of trials."""

from pathlib import Path

from ariadne_kit.harness import html
from ariadne_kit.harness.history import History

from ..answer import Answer


def write_benchmark_page(history: History, answer: Answer, path: Path) -> None:
    html.write_report(history, answer.batch, path)
