"""Finds the files from which coding agents take their instructions, today or at some commit.

Paths start at the top of the repository, because an agent reads those above its project too.
"""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Self

import trio
from msgspec.structs import replace

from .checkout import STATE_FOLDER, Checkout, require_checkout
from .overlay import Overlay, PastFile, link_target, read_file
from .past import Past

_FILES = (
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md", ".mcp.json", "opencode.json"),
    *("opencode.jsonc", ".cursorrules", ".windsurfrules", ".github/copilot-instructions.md"),
)
_FOLDERS = (
    *(".agents", ".claude", ".codex", ".gemini", ".opencode", ".clinerules", ".cursor/rules"),
    ".github/instructions",
)
_PERSONAL = (".claude/settings.local.json", ".claude/worktrees/**")
_PATHSPECS = (
    *(f":(glob)**/{name}" for name in (*_FILES, *_FOLDERS)),
    *(f":(glob)**/{name}/**" for name in _FOLDERS),
    *(f":(glob,exclude)**/{name}" for name in (*_PERSONAL, f"{STATE_FOLDER}/**")),
)
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

Files = dict[str, PastFile]


class Instructions:
    def __init__(self, checkout: Checkout, withheld: Collection[str]) -> None:
        self._checkout = checkout
        self._past = Past(replace(checkout, prefix=""))
        self._withheld = tuple(f"{checkout.prefix}{path}/" for path in withheld)
        self.prefix = checkout.prefix

    @classmethod
    async def of(cls, root: Path, withheld: Collection[str]) -> Self:
        """`withheld` are files and folders, from the project root, that hold no instructions."""
        return cls(await require_checkout(root), withheld)

    async def today(self) -> Files:
        """As they are in the checkout, committed or not. What Git ignores is personal."""
        options = ("-z", "--cached", "--others", "--exclude-standard")
        paths = await self._checkout.git.fields("ls-files", *options, "--", *_PATHSPECS)
        top = self._checkout.top
        return await trio.to_thread.run_sync(
            lambda: self._gather(paths, lambda path: read_file(top / path))
        )

    async def at(self, commit: str) -> Files:
        options = ("-r", "-z", "--name-only", _EMPTY_TREE, commit)
        paths = await self._checkout.git.fields("diff-tree", *options, "--", *_PATHSPECS)
        return await trio.to_thread.run_sync(
            lambda: self._gather(paths, lambda path: self._past.file(commit, path))
        )

    def _gather(self, paths: list[str], read: Callable[[str], PastFile | None]) -> Files:
        """A link to some other file, such as `docs/ai.md`, stands for that file's content."""
        files = {}
        for path in sorted(each for each in paths if not f"{each}/".startswith(self._withheld)):
            file = read(path)
            if file and file.link:
                target = link_target(path, file)
                if target not in paths and not target.startswith(("/", "../", *self._withheld)):
                    file = read(target) or file
            if file:
                files[path] = file
        return files

    async def in_place_of(self, commit: str, then: Files, today: Files) -> Overlay:
        """What turns the commit's instructions, `then`, into today's.

        Those for a folder that the commit lacks are left out: they would show what is to come.
        """

        def fitting() -> Files:
            owners = {path: _folder_instructed(path) for path in today}
            held = {f for f in set(owners.values()) if not f or self._past.holds(commit, f)}
            return {path: file for path, file in today.items() if owners[path] in held}

        return Overlay(await trio.to_thread.run_sync(fitting), tuple(then))


def is_instruction(path: str) -> bool:
    return any(f"/{name}/" in f"/{path}/" for name in (*_FILES, *_FOLDERS))


def _folder_instructed(path: str) -> str:
    starts = (f"/{path}/".find(f"/{name}/") for name in (*_FILES, *_FOLDERS))
    return path[: max(min(start for start in starts if start >= 0) - 1, 0)]
