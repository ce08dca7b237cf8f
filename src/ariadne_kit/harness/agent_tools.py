"""The tools that configuration adds to the built-in agent, in an attempt and in a chat alike."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ariadne_kit import agent as sdk

from .config import Builtin


def graph_tools(graphs: Sequence[str | Path], root: Path) -> "list[sdk.Tool]":
    """With several graphs, each tool's name begins with that of its file."""
    several = len(graphs) > 1
    return [
        tool
        for graph in graphs
        for tool in sdk.solver_tools(root / graph, prefix=_prefix(Path(graph).stem) * several)
    ]


def mcp_servers(
    settings: Builtin, cwd: Path, env: Mapping[str, str]
) -> "Iterator[sdk.open_mcp_tools]":
    """Each is to be entered for its tools, whose names begin with the server's."""
    for name, server in settings.mcp_servers.items():
        address = server.command.argv if server.command else server.url or ""
        keyless = sdk.without_keys(env, settings.api_key_env)
        yield sdk.open_mcp_tools(address, prefix=_prefix(name), cwd=cwd, env=keyless)


def _prefix(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:32] + "_"
