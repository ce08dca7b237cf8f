"""Finds the files that Git ignores and that no tool could make again. Everything here blocks."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .files import folders_above, walk

_CACHE = re.compile(
    r"""(^|/)(
        __pycache__ | \.(pytest|mypy|ruff)_cache | \.hypothesis | \.[nt]ox | \.?venv | \.eggs
        | [^/]+\.egg-info | htmlcov | \.ipynb_checkpoints | node_modules | node-compile-cache
        | \.(cache|npm|pnpm-store|turbo|next|nuxt|vite|svelte-kit|parcel-cache|nyc_output|gradle)
        | \.yarn/(cache|unplugged) | coverage/(lcov-report|tmp)
    )(/|$)
    | (^|/)(
        [^/]+\.(py[co]|tsbuildinfo) | \.coverage(\.[^/]+)? | \.(eslint|stylelint)cache | \.DS_Store
        | \.yarn/install-state\.gz
    )$""",
    re.VERBOSE,
)
# A virtual environment has the first, whatever its name. Cargo and others write the second.
_CACHE_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")
# An ignored folder with more files than this is not looked into.
_MOST_FILES = 5000


def is_known_cache(path: str) -> bool:
    """Whether its name says that it is a tool's cache or installed packages, or lies in them."""
    return _CACHE.search(path) is not None


def ignored_files(top: Path, ignored: Iterable[str]) -> Iterator[str]:
    """The files at these paths, but for known caches. A very large folder stands for its files."""

    def enter(folder: str) -> bool:
        marked = (os.path.lexists(f"{top}/{folder}/{name}") for name in _CACHE_MARKERS)
        return not (is_known_cache(folder) or any(marked))

    for path in ignored:
        if is_known_cache(path) or not all(map(enter, folders_above(path))):
            continue
        if not path.endswith("/"):
            yield path
        elif enter(path):
            found = list(itertools.islice(walk(top, path[:-1], enter), _MOST_FILES + 1))
            yield from [path] if len(found) > _MOST_FILES else filter(_is_no_cache, found)


def _is_no_cache(path: str) -> bool:
    return not is_known_cache(path)


def newly_ignored(before: frozenset[str], after: frozenset[str]) -> list[str]:
    """Between two results of `ignored_files`."""
    return sorted(path for path in after - before if before.isdisjoint(folders_above(path)))
