"""What a worktree does not isolate: the repository's refs, settings and hooks."""

import os

from ._checkout import Checkout
from ._files import FileReader, walk

_SETTINGS = ("config", "info/exclude", "info/attributes")


async def read_shared_state(source: Checkout, own_branch: str | None) -> dict[str, object]:
    """A value for each name, to compare. The user may well commit to `own_branch` meanwhile."""
    listing = await source.git.run(
        "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", "refs/stash"
    )
    lines = (os.fsdecode(line).partition(" ") for line in listing.splitlines())
    state: dict[str, object] = {name: target for name, _, target in lines}
    state.pop(f"refs/heads/{own_branch}", None)
    hooks = [path for path in walk(source.common_dir, "hooks") if not path.endswith(".sample")]
    reader = FileReader(source.common_dir)
    return state | {f".git/{path}": reader.state(path) for path in (*_SETTINGS, *hooks)}
