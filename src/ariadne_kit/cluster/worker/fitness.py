"""Whether this worker has the programs, files, keys and sandbox that a batch needs."""

import os
import re
import shutil
import socket
from importlib import import_module
from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.attempt.agents.launch import version_of
from ariadne_kit.attempt.agents.readiness import client_for, load_agent
from ariadne_kit.errors import AriadneError
from ariadne_kit.gateway.upstream import Upstream
from ariadne_kit.project.config import AgentConfig, Config
from ariadne_kit.project.config.programs import PROGRAMS
from ariadne_kit.runtime import open_nursery
from ariadne_kit.sandbox.readiness import check_sandbox

from ..messages import Fitness, Needs

# An unknown program might take `--version` for a prompt, and set to work.
_TELLS_ITS_VERSION = re.compile(
    r"git|python[\d.]*|node|npm|pnpm|yarn|bun|uv|poetry|pytest|cargo|make|ruby|"
    + "|".join(PROGRAMS)
)


async def check(needs: Needs) -> Fitness:
    """Check that this worker has what the batch needs.

    This also loads the libraries that attempts use, so that the first attempt's time does not
    include that.
    """
    found = {name: shutil.which(name) for name in ("git", *needs.programs)}
    problems = [
        f"{name} is not {'an executable file' if os.path.isabs(name) else 'on its PATH'}"
        for name, path in found.items()
        if path is None
    ]
    problems += (f"{name} does not exist" for name in needs.files if not os.path.isfile(name))
    if needs.sandbox:
        try:
            await check_sandbox(
                Config(agents={}, sandbox=needs.sandbox), Path(needs.root), needs.agents
            )
        except AriadneError as error:
            problems.append(f"[{error.code}] {error.message} {error.correction}".removesuffix("."))
    programs: dict[str, str] = {}

    async def ask(name: str, path: str) -> None:
        if version := await version_of(path):
            programs[name] = version

    async with open_nursery() as nursery:
        nursery.start_soon(
            trio.to_thread.run_sync, lambda: import_module("ariadne_kit.repo.libgit2")
        )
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
    if agent.gateway:
        return Upstream(agent.gateway).key_problem
    return client_for(builtin).key_problem if builtin else None
