"""Reading, writing and editing one file."""

import difflib
import errno
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple

from msgspec import Meta, structs

from ariadne_kit.documents import write_atomic
from ariadne_kit.errors import closest
from ariadne_kit.text import counted

from .._definitions import define_tool
from .._tools import Tool, ToolContext, ToolError
from .paths import explained, open_here, pinned, resolve, resolve_for_writing

_PAGE_LINES = 2_000
_PAGE_CHARACTERS = 28_000
_LINE_CHARACTERS = 2_000
_SNIFFED_BYTES = 8_192

Positive = Annotated[int, Meta(ge=1)]
_EDIT_BYTES = 16 * 2**20
_HINTED_LINES = 20_000
_HINT_CHARACTERS = 2_000


@define_tool(
    side_effects="read", concurrent_safe=True, idempotent=True, streaming=True, category="files"
)
def read_file(
    context: ToolContext, path: str, offset: Positive = 1, limit: Positive = _PAGE_LINES
) -> str:
    """Read a text file. Each line is shown after its number and a tab, which are not in the file.

    Args:
        path: Relative to the workspace.
        offset: The first line to read.
        limit: How many lines to read at most.
    """
    page: list[str] = []
    room, number = _PAGE_CHARACTERS, 0
    with explained(path), pinned(resolve(path, context), context) as real:
        _require_text(real, path)
        context.observe("read", f"read {path}")
        with open(
            real, encoding="utf-8-sig", errors="replace", newline="\n", opener=open_here
        ) as file:
            for number, line in enumerate(_lines(file), 1):
                if number < offset:
                    continue
                numbered = f"{number}\t{line}"
                room -= len(numbered) + 1
                if len(page) == limit or room < 0:
                    return "\n".join([*page, f"[There is more: continue with offset={number}.]"])
                page.append(numbered)
    if number and not page:
        raise ToolError(f"{path} has only {counted(number, 'line')}.")
    return "\n".join(page) or "[The file is empty.]"


def _lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(_LINE_CHARACTERS):
        rest, skipped = line, ""
        while rest and not rest.endswith("\n"):
            rest = file.readline(2**20)
            skipped = skipped or rest.rstrip("\r\n")
        yield line.rstrip("\r\n") + (" [The rest of this line is left out.]" if skipped else "")


def _refuse_early(args: Mapping[str, Any], context: ToolContext) -> None:
    resolve_for_writing(args["path"], context)


def _changes_a_file(function: Callable[..., str]) -> Tool:
    # Not cancellable: a write is brief, and the history should say whether it happened.
    tool = define_tool(function, cancellable=False, streaming=True, category="files")
    return structs.replace(tool, _review=_refuse_early)


@_changes_a_file
def write_file(context: ToolContext, path: str, content: str) -> str:
    """Create a file and its folders, or replace all of a file. To change a part, use edit_file.

    Args:
        path: Relative to the workspace.
        content: The whole new content.
    """
    real = resolve_for_writing(path, context)
    data = content.encode()
    with explained(path), pinned(real, context, make_folders=True) as real:
        existed = real.exists()
        if existed:
            _require_file(real, path)
            with open(real, "rb", opener=open_here) as file:
                if b"\r" not in data and _line_end(file.read(_SNIFFED_BYTES)) == b"\r\n":
                    data = data.replace(b"\n", b"\r\n")
        _replace(real, data)
    context.observe("write", f"wrote {path}")
    return f"{'Replaced' if existed else 'Created'} {path} ({counted(len(data), 'byte')})."


@_changes_a_file
def edit_file(
    context: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool = False
) -> str:
    """Replace exact text in a file. Read the file first, and leave out the line numbers.

    Args:
        path: Relative to the workspace.
        old_string: The text as it is in the file, with enough around it to occur only once.
        new_string: What to put in its place.
        replace_all: Replace every occurrence.
    """
    real = resolve_for_writing(path, context)
    # Bytes, so that a byte order mark and text in other encodings stay as they are.
    old, new = (text.encode().replace(b"\r\n", b"\n") for text in (old_string, new_string))
    if not old:
        raise ToolError("old_string is empty. To create a file, use write_file.")
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    with explained(path), pinned(real, context) as real:
        _require_text(real, path)
        if real.stat().st_size > _EDIT_BYTES:
            raise ToolError(f"{path} is over {_EDIT_BYTES >> 20} MiB. Change it with a command.")
        with open(real, "rb", opener=open_here) as file:
            made = _edit(file.read(), old, new, path, replace_all=replace_all)
        _replace(real, made.data)
    context.observe("write", f"edited {path}")
    replacements = counted(made.replacements, "replacement")
    return f"Edited {path}: {replacements}, from line {made.first_line}."


def _require_file(real: Path, path: str) -> None:
    if not os.path.lexists(real):
        twin = closest(real.name, os.listdir(real.parent))
        raise ToolError(f"{path} does not exist." + (f" Did you mean {twin}?" if twin else ""))
    mode = real.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{path} is a folder. Use list_files to see what it holds.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is not a regular file.")


def _require_text(real: Path, path: str) -> None:
    _require_file(real, path)
    with open(real, "rb", opener=open_here) as file:
        if b"\0" in file.read(_SNIFFED_BYTES):
            raise ToolError(f"{path} is binary or UTF-16. Use a command on it.")


def _replace(real: Path, data: bytes) -> None:
    mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else None
    if mode is not None and not os.access(real, os.W_OK):  # A rename ignores the file's mode.
        raise PermissionError(errno.EACCES, "the file is read-only")
    write_atomic(real, data, mode=mode)


class _Replacement(NamedTuple):
    data: bytes
    replacements: int
    first_line: int


def _edit(data: bytes, old: bytes, new: bytes, path: str, *, replace_all: bool) -> _Replacement:
    """Replace `old` with `new`, both of which end their lines with LF. Raises ToolError.

    It uses no regular expression: one can take minutes on repetitive text, and holds the
    interpreter lock, and with it every other attempt, for all that time.
    """
    flat = data.replace(b"\r\n", b"\n")
    if (first := flat.find(old)) < 0:
        raise ToolError(f"old_string is not in {path}. {_nearest(flat, old)}")
    line = flat.count(b"\n", 0, first) + 1
    # Search on from inside the first match, because one that overlaps it is ambiguous too.
    if not replace_all and (second := flat.find(old, first + 1)) >= 0:
        other = flat.count(b"\n", 0, second) + 1
        raise ToolError(
            f"old_string occurs more than once in {path}, first at lines {line} and {other}. "
            "Include more of the text around it, or set replace_all."
        )
    count = flat.count(old)
    if len(flat) + count * (len(new) - len(old)) > _EDIT_BYTES:
        raise ToolError(f"{path} would be over {_EDIT_BYTES >> 20} MiB. Change it with a command.")
    return _Replacement(_replaced(data, flat, old, new), count, line)


def _line_end(data: bytes) -> bytes | None:
    """The commoner line end in `data`, or None if it has none."""
    ends = data.count(b"\n")
    return (b"\r\n" if 2 * data.count(b"\r\n") > ends else b"\n") if ends else None


def _replaced(data: bytes, flat: bytes, old: bytes, new: bytes) -> bytes:
    """Make each replacement that is found in `flat`, which is `data` with LF for every CRLF.

    New lines end as those that they replace do, or else as the line that they are put in.
    """
    usual, edited = _line_end(data) or b"\n", bytearray()
    at = flat_at = 0
    newline, of_line = -1, usual
    while (found := flat.find(old, flat_at)) >= 0:
        start = _after(data, at, found - flat_at)
        end = _after(data, start, len(old))
        if newline < end:
            newline = data.find(b"\n", end)
            newline = len(data) if newline < 0 else newline
            of_line = _line_end(data[newline - 1 : newline + 1]) or usual
        edited += data[at:start] + new.replace(b"\n", _line_end(data[start:end]) or of_line)
        at, flat_at = end, found + len(old)
    return bytes(edited + data[at:])


def _after(data: bytes, at: int, length: int) -> int:
    """Where `length` bytes from `at` end, if CRLF counts as one."""
    while length:
        at, length = at + length, data.count(b"\r\n", at, at + length + 1)
    return at


def _nearest(data: bytes, old: bytes) -> str:
    lines = data.decode(errors="replace").split("\n", _HINTED_LINES)[:_HINTED_LINES]
    stripped = [line.strip()[:200] for line in lines]
    wanted = old.decode().strip().split("\n")
    similar = difflib.get_close_matches(wanted[0].strip()[:200], set(stripped), n=1)
    if not similar:
        return "Read the file again, and copy the text exactly."
    start = stripped.index(similar[0])
    nearby = islice(enumerate(lines, 1), start, start + min(len(wanted), 20))
    shown = "\n".join(f"{n}\t{line.rstrip()[:_HINT_CHARACTERS]}" for n, line in nearby)
    return f"Whitespace must match too. The closest text is:\n{shown}"
