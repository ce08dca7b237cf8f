"""Reads, once for a batch, the files that its agents are set up with."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import DEFAULT_AGENT, Project
from ariadne_kit.repo import walk
from ariadne_kit.repo.instructions import Instructions, is_instruction
from ariadne_kit.repo.overlay import Overlay, PastFile, read_file

# Every attempt's request holds them.
_MOST_BYTES = 32 * 2**20


class Setups:
    """Later edits to those files do not reach the batch. Methods raise AriadneError."""

    def __init__(self, project: Project, withheld: Collection[str]) -> None:
        """`withheld` are the paths, from the project root, that no trial may see."""
        self._project = project
        self._withheld = withheld
        self._lock = trio.Lock()
        self._instructions: Instructions | None = None
        self._own: dict[str, Overlay] = {}
        self._today: dict[str, PastFile] | None = None
        self._then: dict[str, dict[str, PastFile]] = {}
        self._updates: dict[str, Overlay] = {}

    async def overlay(self, agent: str, base: str | None = None) -> Overlay:
        """What is laid for an agent. `base` is the commit that a trial starts from."""
        async with self._lock:
            if agent not in self._own and self._project.config.agents[agent].files:
                prefix = (await self._open()).prefix
                self._own[agent] = await trio.to_thread.run_sync(self._read, agent, prefix)
            own = self._own.get(agent, Overlay())
            if base and self._project.config.benchmarking.instructions == "current":
                return (await self.update(base)).then(own)
        return own

    async def update(self, base: str) -> Overlay:
        """What gives a trial that starts from `base` today's instructions."""
        if base not in self._updates:
            then, today = await self.instructions_at(base), await self.today()
            self._updates[base] = await (await self._open()).in_place_of(base, then, today)
        return self._updates[base]

    async def today(self) -> dict[str, PastFile]:
        if self._today is None:
            self._today = await (await self._open()).today()
        return self._today

    async def instructions_at(self, base: str) -> dict[str, PastFile]:
        if base not in self._then:
            self._then[base] = await (await self._open()).at(base)
        return self._then[base]

    async def _open(self) -> Instructions:
        if self._instructions is None:
            self._instructions = await Instructions.of(self._project.root, self._withheld)
        return self._instructions

    def _read(self, agent: str, prefix: str) -> Overlay:
        overlay, root = Overlay(), self._project.root
        for place, source in (self._project.config.agents[agent].files or {}).items():
            try:
                files = _files_of(root, source) if source else {}
            except OSError as error:
                raise self._error(agent, place, f"cannot be read: {error.strerror}") from None
            if files is None:
                raise self._error(agent, place, f"holds more than {_MOST_BYTES // 2**20} MiB")
            laid = {prefix + place + name: file for name, file in files.items()}
            overlay = overlay.then(Overlay(laid, (prefix + place,)))
        return overlay

    def _error(self, agent: str, place: str, problem: str) -> AriadneError:
        source = (self._project.config.agents[agent].files or {})[place]
        return AriadneError(
            "AGENT_FILES_UNREADABLE",
            f"The agent {agent} takes {place} from {source}, which {problem}.",
            source=self._project.config_path,
            field=f"{'agent' if agent == DEFAULT_AGENT else f'agents.{agent}'}.files.{place}",
            correction="Name a small file or folder, from the project root. `null` removes one.",
        )


def _files_of(root: Path, source: str) -> dict[str, PastFile] | None:
    """By what follows `source` in their paths, or None if they are too large to be read."""
    paths = dict(_paths_below(root, (root / source).resolve(strict=True), ()))
    if sum(path.lstat().st_size for path in paths.values()) > _MOST_BYTES:
        return None
    return {name: file for name, path in paths.items() if (file := read_file(path))}


def _paths_below(root: Path, start: Path, links: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    """A link within the project is followed, unless it leads back up. `links` led here."""
    for name in sorted(f"/{name}" for name in walk(start, "")) if start.is_dir() else [""]:
        real = Path(os.path.realpath(path := Path(f"{start}{name}")))
        is_circle = any(real in link.parents for link in (*links, path))
        if real == path or root not in real.parents or is_circle or not real.exists():
            yield name, path
        else:
            yield from ((name + n, p) for n, p in _paths_below(root, real, (*links, path)))


def unseen_changes(project: Project, dirty: Iterable[str], *, in_trials: bool) -> list[str]:
    """The uncommitted files, without those that reach the agents as part of their set-up."""
    config = project.config
    sources = (each for agent in config.agents.values() for each in (agent.files or {}).values())
    folders = tuple(f"{source}/" for source in sources if source)
    has_todays = in_trials and config.benchmarking.instructions == "current"
    return [
        path
        for path in dirty
        if not f"{path}/".startswith(folders) and not (has_todays and is_instruction(path))
    ]


def refuse_files_in_checkout(project: Project, agents: Iterable[str]) -> None:
    if name := next((each for each in agents if project.config.agents[each].files), None):
        raise AriadneError(
            "AGENT_FILES_NEED_WORKSPACE",
            f"The agent {name} has `files`, which would overwrite those of your own checkout.",
            source=project.config_path,
            correction="Set `execution.isolation: worktree`, or pass `--isolation worktree`.",
        )
