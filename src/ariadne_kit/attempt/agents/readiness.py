"""Makes what an agent needs from its configuration, and checks that before the first attempt."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path

import trio
from msgspec import structs

from ariadne_kit import agent as sdk
from ariadne_kit.errors import AriadneError
from ariadne_kit.gateway.upstream import Upstream
from ariadne_kit.project.config import AgentConfig, Builtin, Project
from ariadne_kit.records.events import Budget
from ariadne_kit.shell import parse_commands


async def prepare_agents(project: Project, names: Iterable[str], budget: Budget) -> None:
    """Raises AriadneError if one of the agents could not run, or could not be held to `budget`."""
    agents = {name: project.config.agents[name] for name in names}
    for name, agent in agents.items():
        _check_budget(name, agent, budget, project.config_path)
    for agent in agents.values():
        if agent.builtin or agent.gateway or agent.output != "text":
            await trio.to_thread.run_sync(load_agent, agent, project.root)


def client_for(settings: Builtin, price: sdk.Price | None = None) -> "sdk.Client":
    """Apart from the tools, each key of `builtin` is the client's setting of that name."""
    options = structs.asdict(settings)
    del options["graphs"], options["mcp_servers"]
    return sdk.create_client(**options, price=price)


def load_agent(agent: AgentConfig, root: Path) -> None:
    """Make once all that an attempt will, for its imports and its errors."""
    import_module("ariadne_kit.agent.readers")
    parse_commands("true && true")
    if agent.model:
        sdk.has_price(agent.model)  # This loads the price table.
    if agent.gateway:
        from ariadne_kit.gateway.server import warm_up

        warm_up(Upstream(agent.gateway))
    if settings := agent.builtin:
        client = client_for(settings, agent.price)
        _ = client.knows_cost  # This loads the price table.
        sdk.create_tool_registry(graph_tools(settings.graphs, root))
        list(mcp_servers(settings, root, {}))
        sdk.preload(client, mcp=bool(settings.mcp_servers))


def _check_budget(name: str, agent: AgentConfig, budget: Budget, config_path: str) -> None:
    # Gemini CLI is the one agent that counts all its tokens over the Agent Client Protocol.
    counts = agent.output in ("codex", "claude") or agent.program == "gemini"
    reports_tokens = bool(agent.builtin or agent.gateway or counts)
    reports_cost = agent.output == "claude" or (reports_tokens and agent.price is not None)
    if budget.max_cost_usd is None or reports_cost:
        pass
    elif agent.builtin:
        reports_cost = client_for(agent.builtin, agent.price).knows_cost
    elif agent.gateway:  # Its replies name the model. The first that has no price stops the batch.
        reports_cost = True
    elif counts and agent.model:
        reports_cost = sdk.has_price(agent.model)
    if budget.max_cost_usd is not None and not reports_cost:
        code, flag, unknown = "BUDGET_COST_UNKNOWN", "--max-cost", "cost"
    elif budget.max_tokens is not None and not reports_tokens:
        code, flag, unknown = "BUDGET_TOKENS_UNKNOWN", "--max-tokens", "use of tokens"
    else:
        return
    raise AriadneError(
        code,
        f"{flag} cannot be enforced: the {unknown} of the agent {name} is unknown.",
        source=config_path,
        correction=(
            "Give it a `price` (dollars per million `input` and `output` tokens), "
            "or use --max-tokens."
            if reports_tokens
            else f"Give it a `gateway`, which counts for any agent, or leave out {flag}."
        ),
    )


def graph_tools(graphs: Sequence[str | Path], root: Path) -> "list[sdk.Tool]":
    """With several graphs, each tool's name begins with that of its file."""
    tools: list[sdk.Tool] = []
    for graph in graphs:
        prefix = _prefix(Path(graph).stem) if len(graphs) > 1 else ""
        tools += sdk.solver_tools(root / graph, prefix=prefix)
    return tools


def mcp_servers(
    settings: Builtin, cwd: Path, env: Mapping[str, str]
) -> "Iterator[sdk.open_mcp_tools]":
    """Each is to be entered for its tools, whose names begin with the server's."""
    for name, server in settings.mcp_servers.items():
        address = server.command.argv if server.command else server.url or ""
        keyless = sdk.without_keys(env, settings.api_key_env)
        headers = {key: _expanded(value, name) for key, value in (server.headers or {}).items()}
        yield sdk.open_mcp_tools(
            address, prefix=_prefix(name), cwd=cwd, env=keyless, headers=headers
        )


def _expanded(header: str, server: str) -> str:
    try:
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], header)
    except KeyError as missing:
        raise AriadneError(
            "MCP_HEADER_VARIABLE_MISSING",
            f"A header of the MCP server {server} needs {missing.args[0]}, which is not set.",
            correction="Set that environment variable.",
        ) from None


def _prefix(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:32] + "_"
