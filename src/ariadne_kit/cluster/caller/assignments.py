"""What of a project goes to a worker with each attempt, which is never a secret."""

import os
import re
import tarfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from ariadne_kit.attempt import AttemptRequest
from ariadne_kit.attempt.exhibits import FILE_LIMIT
from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import AgentConfig, ProcessSpec, Shell
from ariadne_kit.project.masking import masked, masked_headers, masked_variables
from ariadne_kit.repo import Globs, is_sensitive
from ariadne_kit.runtime import Redactor
from ariadne_kit.text import listed

from ..messages import Assignment

# Shorter than this, what follows `--password` is more likely another argument.
_LITERAL = re.compile(r"[^$`]{8,}")


def assignment_for(request: AttemptRequest, address: str, redactor: Redactor) -> Assignment:
    """What a worker is sent to run one attempt.

    The other agents, the judge, Git's settings and the files of `.worktreeinclude` are not sent.
    """
    config, agent = request.config, request.agent
    # Another agent's gateway only names a variable, which this attempt's commands must not get.
    agents = {
        name: each if name == request.agent_name else AgentConfig(gateway=each.gateway)
        for name, each in config.agents.items()
        if name == request.agent_name or each.gateway
    }
    config = replace(config, agents=agents, benchmarking=replace(config.benchmarking, judge=None))
    root = Path(request.root)
    graphs = agent.builtin.graphs if agent and agent.builtin else ()
    files = {name: (root / name).read_bytes() for name in graphs if not os.path.isabs(name)}
    if request.keep_exhibits and request.task.benchmark:
        files |= _context_files(request, request.task.benchmark.context_files, redactor)
    assert request.workspace.seal
    seal = replace(request.workspace.seal, included=None, git_settings=())
    workspace = replace(request.workspace, seal=seal)
    earlier = request.regrades and replace(request.regrades, config=None)
    request = replace(request, config=config, workspace=workspace, regrades=earlier)
    return Assignment(address=address, request=request, files=files)


def left_behind(request: AttemptRequest) -> str | None:
    """A warning, if the attempt will lack something that it would have on this machine."""
    seal = request.workspace.seal
    return _lacking(seal.file(seal.included)) if seal and seal.included else None


@cache
def _lacking(archive: Path) -> str:
    with tarfile.open(archive) as files:
        names = [printable(name) for name in sorted(files.getnames())]
    return (
        f"Trials on a cluster run without {listed(names)}, so they may end differently than here. "
        "What .worktreeinclude names is often secret, and is not sent. "
        "If trials need it, have a preparation command copy it from a place on the worker."
    )


def refuse_secrets(agents: Iterable[AgentConfig], commands: Iterable[ProcessSpec]) -> None:
    """Raises AriadneError if a secret is written out in what would be sent."""
    redactor, specs = Redactor(os.environ), list(commands)
    for agent in agents:
        if agent.env and masked_variables(agent.env, redactor) != agent.env:
            raise AriadneError(
                "CLUSTER_SECRET_IN_COMMAND",
                "An agent's `env` seems to hold a secret, and no secret is sent to workers.",
                correction="Take it out, and set that variable on each worker.",
            )
        endpoint = agent.builtin or agent.gateway
        servers = agent.builtin.mcp_servers if agent.builtin else {}
        urls = (endpoint and endpoint.base_url, *(server.url for server in servers.values()))
        specs += (Shell(url) for url in urls if url)
        for name, server in servers.items():
            if server.headers and masked_headers(server.headers) != server.headers:
                raise AriadneError(
                    "CLUSTER_SECRET_IN_COMMAND",
                    f"A header of the MCP server {name} may be secret, so it is not sent.",
                    correction="Write ${NAME} as its value, and set NAME on each worker.",
                )
    for spec in specs:
        shown = masked(spec, redactor)
        hidden = set(" ".join(spec.argv).split()) - set(" ".join(shown.argv).split())
        if any(_LITERAL.fullmatch(word) for word in hidden):
            raise AriadneError(
                "CLUSTER_SECRET_IN_COMMAND",
                "A command seems to have a secret written in it, and no secret is sent to workers.",
                value=shown.display,
                correction='Write "$NAME" there, in a shell command, and set NAME on each worker.',
            )


def _context_files(
    request: AttemptRequest, names: Iterable[str], redactor: Redactor
) -> dict[str, bytes]:
    """The judge's context files, to send along in case the trial's workspace lacks them."""
    root, forbidden = Path(request.root).resolve(), Globs(request.config.checks.forbidden_files)
    files = {}
    for name in names:
        path = root / name
        if path.resolve() != path or forbidden.matches(name) or is_sensitive(name):
            continue
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= FILE_LIMIT:
                files[name] = redactor.redact(path.read_bytes())
    return files
