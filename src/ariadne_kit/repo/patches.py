"""Patches: the exact one that can be applied, and the bounded ones that are safe to show."""

import codecs
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .checkout import project_path
from .deltas import DIFF_OPTIONS, Delta
from .git import Git
from .globs import Globs

_FILE_DIFF_LIMIT = 2**20
_SHOWN_DIFF_LIMIT = 8 * 2**20
_PREVIEW_LIMIT = 128 * 2**10

_SENSITIVE = Globs(
    (".env", ".env.*", "*.pem", "*.key", "id_rsa", "id_ed25519", "credentials.json")
)  # fmt: skip
_TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist", ".defaults")
_HEADER = b"\ndiff --git "
_BINARY = b"\nGIT binary patch\n"
_CUT = b"[The rest of this diff is too large to show.]\n"

Redact = Callable[[bytes], bytes]


class ShownDiff(NamedTuple):
    text: bytes
    truncated: bool

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text).hexdigest()


def is_sensitive(path: str) -> bool:
    """Whether a file's name says that it holds secrets. `.env.example` and its like do not."""
    return _SENSITIVE.matches(path) and not path.endswith(_TEMPLATE_ENDINGS)


def omission_reason(delta: Delta, prefix: str, forbidden: Globs) -> str | None:
    """Why a change must stay out of results and shown diffs, if it must."""
    for path in (project_path(each, prefix) for each in delta.paths):
        if pattern := forbidden.first_match(path):
            return f"matches the forbidden pattern {pattern}"
        if is_sensitive(path):
            return "may hold secrets"
    return None


def unquoted(name: bytes) -> str:
    """A path in a patch, which Git quotes and escapes unless it is plain ASCII."""
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape", "ignore").encode("latin-1", "replace")
    return name.decode(errors="backslashreplace")


def written_paths(patch: bytes) -> list[str]:
    """The text files that a patch adds or edits."""
    names = re.findall(rb'(?m)^\+\+\+ ("?b/[^\t\r\n]+)', patch)
    return [unquoted(name).removeprefix("b/") for name in names]


async def write_patch(git: Git, old: str, new: str, target: Path, *, binary: bool) -> None:
    """Git writes the file itself, so its size costs no memory."""
    write_private(target, b"")
    await git.run(
        "diff-tree", "--patch", *DIFF_OPTIONS, "--no-textconv", "--no-color",
        *(["--binary"] if binary else []), f"--output={target}", old, new,
    )  # fmt: skip


async def apply_to_index(git: Git, patch: Path, prefix: str) -> None:
    """Its paths may start at the top of the repository, or at `prefix`. Raises GitError."""
    command = ("apply", "--cached", "--whitespace=nowarn", patch)
    applied = await git.ask(*command) is not None
    if not applied and prefix:
        applied = await git.ask(*command, f"--directory={prefix}") is not None
    if not applied:
        await git.run(*command, "--3way")


def shown_diffs(patch: Path, hidden: Sequence[bool], redact: Redact) -> list[ShownDiff | None]:
    """One item for each file in the patch: None if it is `hidden`, or past the limit on all."""
    shown: list[ShownDiff | None] = [None] * len(hidden)
    room = _SHOWN_DIFF_LIMIT
    with patch.open("rb") as file:
        for number, (start, end) in enumerate(_sections(file)):
            if room > 0 and not hidden[number]:
                limit = min(room, _FILE_DIFF_LIMIT)
                file.seek(start)
                diff = shown[number] = _shown(file.read(min(end - start, limit + 1)), limit, redact)
                room -= len(diff.text)
    return shown


def joined(diffs: Sequence[ShownDiff | None], hidden: Sequence[bool]) -> bytes:
    text = b"".join(diff.text for diff in diffs if diff)
    cut = any(diff is None and not hide for diff, hide in zip(diffs, hidden, strict=True))
    return text + _CUT if cut else text


def preview(text: bytes) -> bytes:
    return text if len(text) <= _PREVIEW_LIMIT else _lines(text, _PREVIEW_LIMIT - len(_CUT)) + _CUT


def write_private(path: Path, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)


def _sections(file: BinaryIO) -> list[tuple[int, int]]:
    """Where each file's part of the patch starts and ends."""
    starts: dict[bytes, int] = {}
    for start in list(_header_offsets(file)):
        file.seek(start)
        # A file that became a link has two parts with the same header.
        starts.setdefault(file.readline(), start)
    return list(itertools.pairwise([*starts.values(), file.seek(0, os.SEEK_END)]))


def _header_offsets(file: BinaryIO) -> Iterator[int]:
    """By blocks, because a patch may have millions of lines."""
    window = b"\n"
    while block := file.read(2**20):
        window = window[1 - len(_HEADER) :] + block
        for found in re.finditer(_HEADER, window):
            yield file.tell() - len(window) + found.start() + 1


def _shown(text: bytes, limit: int, redact: Redact) -> ShownDiff:
    header, binary, _ = text.partition(_BINARY)
    if binary:
        return ShownDiff(redact(header) + b"\nBinary files differ\n", truncated=False)
    if len(text) > limit:
        return ShownDiff(redact(_lines(text, limit)) + _CUT, truncated=True)
    return ShownDiff(redact(text), truncated=False)


def _lines(text: bytes, limit: int) -> bytes:
    """As many whole lines as fit."""
    return text[: text.rfind(b"\n", 0, limit) + 1]
