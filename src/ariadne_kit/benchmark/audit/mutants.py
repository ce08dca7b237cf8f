"""Makes wrong solutions out of the right one, each with a single fault."""

from __future__ import annotations

import difflib
import random
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from ariadne_kit.checks.grammars import ancestors, rows_of, text_of
from ariadne_kit.text import plain, shortened

from .edits import FileEdit, TaskChange

if TYPE_CHECKING:
    from tree_sitter import Node

_PAIRS = (
    ("==", "!="),
    ("===", "!=="),
    ("<", ">="),
    (">", "<="),
    ("is", "is not"),
    ("in", "not in"),
)
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
# These kinds of node declare something, and do nothing.
_DECLARES = re.compile(
    r"comment|import|^use_|definition|_item$|^pass_|^empty_|^(function|class|type)_"
)
# Nor do a docstring, a bare annotation, `__all__` and the like.
_DOES_NOTHING = re.compile(r"[rR]?[\"'].*[\"'];?|\.\.\.|[\w.]+\s*:[^=\n]*|__\w+__\s*[:=].*", re.S)


class Mutant(NamedTuple):
    path: str
    line: int
    kind: Literal["left-out", "flipped"]
    code: str
    """The statement or the comparison, as the solution has it."""
    edit: FileEdit
    span: tuple[int, int]
    replacement: str

    def patch(self, prefix: str) -> bytes:
        """From the solution to this. `prefix` is the project's folder in the repository."""
        (start, end), right = self.span, self.edit.new.content
        wrong = right[:start] + self.replacement.encode() + right[end:]
        name = f"{prefix}{self.path}\t".encode(errors="surrogateescape")
        versions = (re.findall(rb"[^\n]*\n|[^\n]+", each) for each in (right, wrong))
        lines = difflib.diff_bytes(
            difflib.unified_diff, next(versions), next(versions), b"a/" + name, b"b/" + name
        )
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def mutants_of(change: TaskChange, seed: int) -> list[Mutant]:
    """All of them, in an order that the seed decides. This blocks."""
    found = [mutant for edit in change.code for mutant in (*_left_out(edit), *_flipped(edit))]
    random.Random(seed).shuffle(found)
    return found


def _left_out(edit: FileEdit) -> Iterator[Mutant]:
    statements = edit.new.marked("statement")
    outer = {each for node in statements for each in ancestors(node)}.intersection(statements)
    # A statement that holds others is new only if its first line is.
    new = [
        node
        for node in statements
        if any(row in edit.added for row in rows_of(node)[: 1 if node in outer else None])
        and not _DECLARES.search(node.type)
        and not _DOES_NOTHING.fullmatch(text_of(node))
    ]
    # Leaving out a whole `if` shows no more than leaving out what it holds.
    covered = {each for node in new for each in ancestors(node)}
    for node in new:
        if node not in covered and edit.new.grammar:
            yield _mutant(edit, "left-out", node, node, edit.new.grammar.no_statement)


def _flipped(edit: FileEdit) -> Iterator[Mutant]:
    for node in edit.new.marked("operator"):
        has_opposite = node.type in _OPPOSITES and (node.type != "in" or edit.path.endswith(".py"))
        if has_opposite and node.parent and node.start_point[0] in edit.added:
            yield _mutant(edit, "flipped", node, node.parent, _OPPOSITES[node.type])


def _mutant(
    edit: FileEdit, kind: Literal["left-out", "flipped"], node: Node, shown: Node, replacement: str
) -> Mutant:
    code = shortened(" ".join(plain(text_of(shown)).split()), 100)
    return Mutant(
        edit.path, node.start_point[0] + 1, kind, code, edit, node.byte_range, replacement
    )
