"""Finding files, and text in them."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import trio

from ariadne_kit.runtime import SpawnError, base_python, run_program
from ariadne_kit.text import counted

from .._definitions import define_tool
from .._loops import under_trio
from .._tools import ToolContext, ToolError
from .paths import pinned, resolve

_LISTED_FILES = 500
_LISTED_MATCHES = 200
_TIMEOUT_MS = 30_000
# Skipped outside a repository, where Git cannot say what is ignored.
_SKIPPED_FOLDERS = {".git", ".ariadne", ".venv", ".tox", ".nox", "node_modules", "__pycache__"}

_finder = define_tool(
    side_effects="read",
    concurrent_safe=True,
    idempotent=True,
    streaming=True,
    timeout_ms=_TIMEOUT_MS,
    category="search",
)


@_finder
@under_trio
async def list_files(context: ToolContext, path: str = ".", glob: str = "") -> str:
    """List the files in a folder and below it, except those that Git ignores.

    Args:
        path: A folder in the workspace.
        glob: Only files that match, such as `*.py` or `src/**/test_*`.
    """
    files = await _find(path, glob, context)
    context.observe("search", f"listed {path}")
    if len(files) > _LISTED_FILES:
        # The shallowest say most about a project's layout.
        shown = sorted(sorted(files, key=lambda name: name.count("/"))[:_LISTED_FILES])
        rest = counted(len(files) - len(shown), "more file")
        notice = f"[{rest} left out. Narrow the path or the glob.]"
        return "\n".join([*shown, notice])
    return "\n".join(files) or "No files."


@_finder
@under_trio
async def search(
    context: ToolContext, pattern: str, path: str = ".", glob: str = "", ignore_case: bool = False
) -> str:
    """Find the lines that match a regular expression, except in files that Git ignores.

    Args:
        pattern: A Python regular expression.
        path: A file or folder in the workspace.
        glob: Only files that match, such as `*.py`.
    """
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
    files = await _find(path, glob, context)
    files = await trio.to_thread.run_sync(_readable, files, context.cwd)
    job = {"pattern": pattern, "ignoreCase": ignore_case, "limit": _LISTED_MATCHES + 1}
    # As text, since a sandbox does not show our own files.
    script = Path(__file__).with_name("grep.py")
    argv = [base_python(), "-I", "-S", "-c", script.read_text(), script.name]
    stdin = json.dumps({**job, "files": files}).encode()
    result = await run_program(context._command(argv, stdin=stdin))
    if result.returncode:
        raise ToolError(f"The search failed: {result.stderr.decode(errors='replace')[-300:]}")
    context.observe("search", f"searched {path} for {pattern}")
    hits = result.stdout.decode().split("\n")[:-1]
    if len(hits) > _LISTED_MATCHES:
        hits[_LISTED_MATCHES:] = ["[There are more matches. Narrow the pattern, path or glob.]"]
    return "\n".join(hits) or "No matches."


async def _find(path: str, glob: str, context: ToolContext) -> list[str]:
    start = await trio.to_thread.run_sync(resolve, path, context)
    if not await trio.Path(start).exists():
        raise ToolError(f"{path} does not exist.")
    if not await trio.Path(start).is_dir():
        return [start.relative_to(context.cwd).as_posix()]
    names = await _names_below(start, context)
    prefix = "" if start == context.cwd else f"{start.relative_to(context.cwd).as_posix()}/"

    def select() -> list[str]:
        from wcmatch import glob as wc

        flags = wc.GLOBSTAR | wc.DOTGLOB | wc.BRACE | wc.MATCHBASE
        matcher = wc.compile(glob.removeprefix("./") or "*", flags=flags)
        # Models write a glob as seen from the folder, or from the workspace.
        return sorted(prefix + n for n in names if matcher.match(n) or matcher.match(prefix + n))

    return await trio.to_thread.run_sync(select, abandon_on_cancel=True)


async def _names_below(folder: Path, context: ToolContext) -> list[str]:
    argv = ["git", "-c", "core.fsmonitor=false", "ls-files", "-zco", "--exclude-standard"]
    listed: set[str] = set()
    with suppress(SpawnError):
        result = await run_program(context._command(argv, folder))
        listed = set(os.fsdecode(result.stdout).split("\0")) - {"", "./"}
    if not listed:  # No repository, or an ignored folder that was asked for by name.
        return await trio.to_thread.run_sync(_walk, folder, context)
    names, repositories = await trio.to_thread.run_sync(_sort_out, folder, listed)
    for inner in repositories:
        names += [f"{inner}/{name}" for name in await _names_below(folder / inner, context)]
    return names


def _sort_out(folder: Path, listed: set[str]) -> tuple[list[str], list[str]]:
    """Split Git's list into the files that still exist, and the inner repositories."""
    files, repositories = [], []
    for name in listed:
        path = os.path.join(folder, name.rstrip("/"))
        if os.path.isdir(path) and os.path.realpath(path) == path:
            repositories.append(name.rstrip("/"))
        elif os.path.lexists(path):
            files.append(name)
    return files, repositories


def _walk(folder: Path, context: ToolContext) -> list[str]:
    names = []
    with suppress(OSError), pinned(folder, context) as top:
        for parent, folders, files, _ in os.fwalk(top):
            trio.from_thread.check_cancelled()
            folders[:] = [name for name in folders if name not in _SKIPPED_FOLDERS]
            names += [os.path.relpath(os.path.join(parent, name), top) for name in files]
    return names


def _readable(files: list[str], workspace: Path) -> list[str]:
    """The files that are safe to search: no link that leads outside, and no pipe."""
    inside = os.path.join(workspace, "")
    reals = ((name, os.path.realpath(inside + name)) for name in files)
    return [name for name, real in reals if real.startswith(inside) and os.path.isfile(real)]
