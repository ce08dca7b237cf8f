"""File patterns, as `checks.forbidden_files` spells them."""

import functools
import re
import sys
from collections.abc import Iterable
from typing import final

from ariadne_kit.errors import AriadneError

_WILDCARDS = ("*", "**")
_MOST_CHOICES = 1000


@final
class Globs:
    """Patterns over POSIX paths relative to the project root.

    A pattern without a slash matches a file's name at any depth, one with a slash is anchored at
    the root, and a trailing slash means that folder and all below it. `**`, braces and extglobs
    work, dotfiles match, and case matters except on macOS.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)

    def check(self) -> None:
        """Raise now the AriadneError that matching would, for a pattern that is too large."""
        for pattern in self.patterns:
            _choices(pattern)

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def matches(self, path: str) -> bool:
        return self.first_match(path) is not None

    def first_match(self, path: str) -> str | None:
        """The first pattern that `path` matches."""
        return next((pattern for pattern in self.patterns if _matches(pattern, path)), None)

    def naming(self, folder: str) -> "Globs":
        """The patterns that ask for what is inside `folder`, rather than merely allowing it."""
        return Globs(
            pattern
            for pattern in self.patterns
            if any(glob.matches(folder) for glob in _named_folders(pattern))
        )


def _matches(pattern: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    return any(glob.matches(path if anchored else name) for anchored, glob in _compile(pattern))


class _Glob:
    """A pattern without braces.

    Compiling one takes far longer than using it. So that waits for a path which holds
    the plain text at the pattern's two ends, and for most patterns none ever comes.
    """

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        pieces = re.split(r"(?a)[^\w.-]+", pattern)
        self._first, self._last = pieces[0].lower(), pieces[-1].lower()

    def matches(self, path: str) -> bool:
        folded = path.casefold()
        return self._first in folded and self._last in folded and bool(self._regex.match(path))

    @functools.cached_property
    def _regex(self) -> re.Pattern[str]:
        return _translate(self._pattern)


@functools.lru_cache(maxsize=1024)
def _compile(pattern: str) -> tuple[tuple[bool, _Glob], ...]:
    compiled = []
    for choice in _choices(pattern):
        body = _unanchored(choice)
        bodies = [body[:-1], f"{body}**"] if body.endswith("/") else [body]
        compiled += [("/" in choice, _Glob(each)) for each in bodies]
    return tuple(compiled)


@functools.lru_cache(maxsize=1024)
def _named_folders(pattern: str) -> tuple[_Glob, ...]:
    folders = []
    for choice in _choices(pattern):
        *parents, last = _unanchored(choice).split("/")
        folders += [
            "/".join(parents[: depth + 1])
            for depth, segment in enumerate(parents)
            if segment not in _WILDCARDS
        ]
        if parents and last in ("", "**"):
            folders.append("/".join([*parents, "**"]))
    return tuple(map(_Glob, folders))


def _choices(pattern: str) -> list[str]:
    """Braces come first, because each choice may or may not hold a slash."""
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=_MOST_CHOICES)
    except bracex.ExpansionLimitException:
        raise AriadneError(
            "FORBIDDEN_PATTERN_INVALID",
            f"The braces of this pattern make more than {_MOST_CHOICES:,} choices.",
            value=pattern,
            correction="Use `*` or a range such as `[0-9]` in their place.",
        ) from None


def _unanchored(pattern: str) -> str:
    return pattern.removeprefix("./").lstrip("/")


def _translate(pattern: str) -> re.Pattern[str]:
    from wcmatch import glob

    case = glob.IGNORECASE if sys.platform == "darwin" else glob.CASE
    flags = glob.GLOBSTAR | glob.EXTGLOB | glob.DOTGLOB | glob.FORCEUNIX | case
    included, _ = glob.translate(pattern, flags=flags)
    return re.compile(included[0] if included else "(?!)")
