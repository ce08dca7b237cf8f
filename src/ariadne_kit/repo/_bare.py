"""Git folders written by hand, so that no template, hook or default of the user's gets in."""

import sys
from pathlib import Path

from ._objects import AUTHOR_EMAIL, AUTHOR_NAME

BRANCH = "refs/heads/main"


def make_git_dir(folder: Path, excludes: bytes = b"") -> None:
    for name in ("objects/info", "objects/pack", "refs/heads", "info", "hooks"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text(f"ref: {BRANCH}\n")
    (folder / "config").write_text(
        "[core]\n\trepositoryformatversion = 0\n\tbare = false\n\tfilemode = true\n"
        f"\tignorecase = {(folder / 'head').exists()}\n"
        f"\tprecomposeunicode = {sys.platform == 'darwin'}\n"
        # The user's own may be set in their repository alone, and agents like to commit.
        f"[user]\n\tname = {AUTHOR_NAME}\n\temail = {AUTHOR_EMAIL}\n"
        # Nobody has a key for that name.
        "[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n"
    )
    (folder / "info" / "exclude").write_bytes(excludes)
    # Files are stored as they are checked out, so a machine needs no filter's program.
    (folder / "info" / "attributes").write_text("* -filter\n")
