"""Runs an attempt's agent, and says what it did.

There are two runners, `program` and `builtin`. Both report through one `observer`.
"""

from ariadne_kit.project.config import AgentConfig

from ..commands import Commands
from .observer import AgentRun
from .program import run_program
from .readiness import prepare_agents

__all__ = ["AgentRun", "prepare_agents", "run_agent"]


async def run_agent(agent: AgentConfig, commands: Commands) -> AgentRun | None:
    """Run below the current actor, at `agent`. A timeout and a cancel are results.

    None if the agent's own command, or that of one of its MCP servers, is forbidden.
    """
    timeout_ms = commands.request.task.timeout_ms or agent.timeout_ms
    if not agent.builtin:
        return await run_program(agent, commands, timeout_ms)
    from .builtin import run_builtin

    return await run_builtin(agent, commands, timeout_ms)
