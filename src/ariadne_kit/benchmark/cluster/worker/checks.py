"""Whether this worker has the programs, files and keys that a benchmark's attempts need."""

import os
import re
import shutil
import socket
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.attempt.agents.readiness import client_for, load_agent
from ariadne_kit.harness.config import AgentConfig
from ariadne_kit.runtime import Command, open_nursery, run_program
from ariadne_kit.text import plain, shortened

from ..messages import Fitness, Needs

# An unknown program might take `--version` for a prompt, and set to work.
_TELLS_ITS_VERSION = re.compile(
    r"git|codex|claude|python[\d.]*|node|npm|pnpm|yarn|bun|uv|poetry|pytest|cargo|make|ruby"
)
_VERSION_SECONDS = 15


async def check(needs: Needs) -> Fitness:
    """This also loads the libraries that attempts use, so that the first is not timed doing it."""
    found = {name: shutil.which(name) for name in ("git", *needs.programs)}
    problems = [
        f"{name} is not {'an executable file' if os.path.isabs(name) else 'on its PATH'}"
        for name, path in found.items()
        if path is None
    ]
    problems += (f"{name} does not exist" for name in needs.files if not os.path.isfile(name))
    programs: dict[str, str] = {}

    async def ask(name: str, path: str) -> None:
        with trio.move_on_after(_VERSION_SECONDS), suppress(OSError):
            result = await run_program(Command((path, "--version"), "/"))
            if result.returncode == 0 and (lines := result.stdout.strip().splitlines()):
                programs[name] = shortened(plain(lines[0].decode(errors="replace")), 80)

    async with open_nursery() as nursery:
        nursery.start_soon(trio.to_thread.run_sync, lambda: import_module("pygit2"))
        for name, path in found.items():
            if path and _TELLS_ITS_VERSION.fullmatch(os.path.basename(name)):
                nursery.start_soon(ask, name, path)
        for name, agent in needs.agents.items():
            if problem := await trio.to_thread.run_sync(_agent_problem, agent):
                problems.append(f"for the agent {name}, {problem.removesuffix('.')}")
    return Fitness(
        hostname=socket.gethostname(),
        programs=dict(sorted(programs.items())),
        problems=tuple(problems),
    )


def _agent_problem(agent: AgentConfig) -> str | None:
    builtin = agent.builtin and replace(agent.builtin, graphs=())  # They come with each trial.
    try:
        load_agent(replace(agent, builtin=builtin), Path())
    except AriadneError as error:
        return error.message
    return client_for(builtin).key_problem if builtin else None
