"""A result's changes as numbered, coloured lines, file by file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ariadne_kit.app.review import Result, read_file_diff
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.html.artifacts import open_artifact
from ariadne_kit.harness.store import Store
from ariadne_kit.repo import FileChange

from .look import Line

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_FILE_START = re.compile(r"^(?=diff --git )", re.MULTILINE)
_REDUNDANT = ("diff --git ", "index ", "--- ", "+++ ")


class FileDiff(NamedTuple):
    change: FileChange
    lines: Sequence[Line]


def changes_of(result: Result) -> tuple[FileChange, ...]:
    """An attempt in the shared checkout has no result, but its record says what it changed."""
    trace = result.record.result.trace if result.record.result else None
    return result.changes or (trace.task_changes if trace and not result.artifact else ())


def read_diffs(store: Store, result: Result) -> list[FileDiff]:
    """This blocks."""
    sections: dict[str, str] | None = None
    diffs = []
    for change in changes_of(result):
        try:
            text = read_file_diff(store.root, change)
        except AriadneError as error:
            diffs.append(FileDiff(change, [Line(error.message, "yellow")]))
            continue
        if text is None:
            sections = _sections(store, result) if sections is None else sections
            text = sections.get(
                f"diff --git a/{change.original_path or change.path} b/{change.path}"
            )
        lines = _numbered(text or "") or [Line("No diff was kept for this file.", "dim")]
        if change.diff and change.diff.truncated:
            lines.append(Line("This diff is cut short. The exported patch is whole.", "yellow"))
        diffs.append(FileDiff(change, lines))
    return diffs


def _sections(store: Store, result: Result) -> dict[str, str]:
    """The parts of the whole diff, by their first line."""
    if (file := open_artifact(store, result.diff_artifact)) is None:
        return {}
    with file:
        parts = _FILE_START.split(file.read().decode(errors="replace"))
    return {part.partition("\n")[0]: part for part in parts}


def _numbered(diff: str) -> list[Line]:
    lines, old, new, in_hunk = [], 0, 0, False
    for row in diff.removesuffix("\n").split("\n") if diff else ():
        sign, rest = row[:1], row[1:]
        if hunk := _HUNK.match(row):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            lines.append(Line(row, "cyan"))
        elif in_hunk and sign in ("+", "-", " "):
            style = {"+": "green", "-": "red"}.get(sign, "")
            lines.append(
                Line(rest, style, (f"{old if sign == '-' else new:>4} {sign} ", style or "dim"))
            )
            old, new = old + (sign != "+"), new + (sign != "-")
        elif not row.startswith(_REDUNDANT):
            lines.append(Line(row, "dim"))
    return lines
