"""What a worktree does not isolate: the repository's refs, settings and hooks."""

import functools
import os
from contextlib import suppress
from pathlib import Path

from ._files import FileReader, Stamp, walk

_SETTINGS = ("config", "info/exclude", "info/attributes")
_REF_FOLDERS = ("refs/heads", "refs/tags")
_STASH = "refs/stash"


def read_shared_state(common_dir: Path, own_branch: str | None) -> dict[str, object]:
    """A value for each name, to compare. The user may well commit to `own_branch` meanwhile.

    This blocks. It reads the refs' files, as libgit2 would also read every result ref.
    """
    reader = FileReader(common_dir)
    state: dict[str, object] = {}
    for name in (_STASH, *(path for folder in _REF_FOLDERS for path in walk(common_dir, folder))):
        with suppress(OSError):
            if not name.endswith(".lock"):
                state[name] = (common_dir / name).read_bytes().strip()
    # After the loose ones, because `git gc` moves a ref from there to here.
    state = _packed_refs(common_dir, reader.stamp("packed-refs")) | state
    state.pop(f"refs/heads/{own_branch}", None)
    hooks = [path for path in walk(common_dir, "hooks") if not path.endswith(".sample")]
    return state | {f".git/{path}": reader.state(path) for path in (*_SETTINGS, *hooks)}


@functools.lru_cache(maxsize=1)
def _packed_refs(common_dir: Path, version: Stamp | None) -> dict[str, object]:
    lines = (common_dir / "packed-refs").read_bytes().splitlines() if version else []
    pairs = (line.partition(b" ") for line in lines)
    refs = {os.fsdecode(name): target for target, _, name in pairs}
    return {
        name: target
        for name, target in refs.items()
        if name == _STASH or name.startswith(_REF_FOLDERS)
    }
