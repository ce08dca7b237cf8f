"""Patches: the exact one that can be applied, and the bounded ones that are safe to show."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ._checkout import project_path
from ._deltas import DIFF_OPTIONS, Delta
from ._git import Git
from ._globs import Globs

_FILE_DIFF_LIMIT = 2**20
_SHOWN_DIFF_LIMIT = 8 * 2**20
_PREVIEW_LIMIT = 128 * 2**10

_SENSITIVE = Globs(
    (".env", ".env.*", "*.pem", "*.key", "id_rsa", "id_ed25519", "credentials.json")
)  # fmt: skip
_TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist", ".defaults")
_HEADER = b"diff --git "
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


async def write_patch(git: Git, old: str, new: str, target: Path, *, binary: bool) -> None:
    """Git writes the file itself, so its size costs no memory."""
    write_private(target, b"")
    await git.run(
        "diff-tree", "--patch", *DIFF_OPTIONS, "--no-textconv", "--no-color",
        *(["--binary"] if binary else []), f"--output={target}", old, new,
    )  # fmt: skip


def shown_diffs(patch: Path, hidden: Sequence[bool], redact: Redact) -> list[ShownDiff | None]:
    """One item for each file in the patch: None if it is `hidden`, or past the limit on all."""
    shown: list[ShownDiff | None] = [None] * len(hidden)
    room = _SHOWN_DIFF_LIMIT
    with patch.open("rb") as file:
        for number, lines in itertools.groupby(_numbered_lines(file), key=lambda pair: pair[0]):
            if room <= 0:
                break
            if not hidden[number]:
                diff = _shown((line for _, line in lines), min(room, _FILE_DIFF_LIMIT), redact)
                shown[number] = diff
                room -= len(diff.text)
    return shown


def joined(diffs: Sequence[ShownDiff | None], hidden: Sequence[bool]) -> bytes:
    text = b"".join(diff.text for diff in diffs if diff)
    cut = any(diff is None and not hide for diff, hide in zip(diffs, hidden, strict=True))
    return text + _CUT if cut else text


def preview(text: bytes) -> bytes:
    if len(text) <= _PREVIEW_LIMIT:
        return text
    return text[: text.rfind(b"\n", 0, _PREVIEW_LIMIT - len(_CUT)) + 1] + _CUT


def write_private(path: Path, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)


def _numbered_lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each line with its file's number. A very long line comes in pieces."""
    number, header, at_start = -1, b"", True
    while line := file.readline(_FILE_DIFF_LIMIT):
        # A file that became a link has two sections with the same header.
        if at_start and line.startswith(_HEADER) and line != header:
            number, header = number + 1, line
        at_start = line.endswith(b"\n")
        yield number, line


def _shown(lines: Iterator[bytes], limit: int, redact: Redact) -> ShownDiff:
    kept = bytearray()
    for line in lines:
        if line == b"GIT binary patch\n":
            kept += b"Binary files differ\n"
            break
        if len(kept) + len(line) > limit:
            return ShownDiff(redact(bytes(kept)) + _CUT, truncated=True)
        kept += line
    return ShownDiff(redact(bytes(kept)), truncated=False)
