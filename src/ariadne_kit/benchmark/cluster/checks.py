"""Whether a worker can run a benchmark's trials, and how it differs from the others."""

import hashlib
import os
import platform
import re
import shutil
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import trio
from msgspec.structs import replace

import ariadne_kit
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.attempt.agents.readiness import client_for, load_agent
from ariadne_kit.harness.config import AgentConfig
from ariadne_kit.runtime import Command, open_nursery, run_program
from ariadne_kit.text import plain, shortened

from .messages import PROTOCOL_VERSION, Fitness, Needs

# An unknown program might take `--version` for a prompt, and set to work.
_TELLS_ITS_VERSION = re.compile(
    r"git|codex|claude|python[\d.]*|node|npm|pnpm|yarn|bun|uv|poetry|pytest|cargo|make|ruby"
)
_VERSION_SECONDS = 15

Versions = Mapping[str, str]


@cache
def versions() -> Versions:
    """This process's. Plain data, because it is read before the two sides are known to match."""
    return {
        "Ariadne": ariadne_kit.__version__,
        "protocol": str(PROTOCOL_VERSION),
        "source": _source_digest(),
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "distributed": version("distributed"),
    }


def incompatibility(theirs: Versions) -> str | None:
    ours = versions()
    for name, called in (("Ariadne", "Ariadne"), ("protocol", "Ariadne's cluster protocol")):
        if theirs.get(name) != ours[name]:
            return f"it has {called} {theirs.get(name)}, and this machine has {ours[name]}"
    return None


def differences(theirs: Versions, ours: Versions, whose: str) -> Iterator[str]:
    """Those that do not stop a trial, but may change how it ends."""
    for name, expected in ours.items():
        if (found := theirs.get(name, expected)) == expected:
            continue
        if name == "source":
            yield f"its Ariadne has the same version as that of {whose}, but other code"
        else:
            yield f"its {name} is {found}, and that of {whose} is {expected}"


async def examine(needs: Needs) -> Fitness:
    """On a worker. This also imports what the agents will need."""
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


def _source_digest() -> str:
    """Two installations from Git have one version number, whatever their commits."""
    package, digest = Path(ariadne_kit.__file__).parent, hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
