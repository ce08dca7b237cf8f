"""Runs an attempt's agent, and says what it did."""

import re
import tempfile
from pathlib import Path

from msgspec import Struct

from ariadne_kit.agent import Usage

from ..config import AgentConfig, ProcessSpec
from ..records import ObservedCommand, Outage, ProcessRecord
from .commands import Commands, Invocation

INFRASTRUCTURE_EXIT_CODE = 75
# Linux refuses a longer `NAME=value` in the environment.
_LONGEST_VARIABLE = 128 * 1024 - len("ARIADNE_TASK_PROMPT=\0")
_COMMAND_LIKE = re.compile(
    r"^[ \t]*(?:[$>][ \t]*)?((?:sudo[ \t]+)?(?:npm|pnpm|yarn|bun|npx|node|git|rm|cp|mv|mkdir|touch"
    r"|python3?|pytest|make|go|cargo|docker|docker-compose)[ \t].*)$",
    re.MULTILINE,
)


class AgentRun(Struct, frozen=True, kw_only=True):
    process: ProcessRecord
    commands: tuple[ObservedCommand, ...] = ()
    usage: Usage | None = None
    outage: Outage | None = None


async def run_agent(agent: AgentConfig, commands: Commands) -> AgentRun | None:
    """None if the agent's own command is forbidden."""
    assert agent.command is not None
    return await _run_program(agent, agent.command, commands)


async def _run_program(
    agent: AgentConfig, spec: ProcessSpec, commands: Commands
) -> AgentRun | None:
    request = commands.request
    prompt = request.prompt.encode()
    with tempfile.TemporaryDirectory(prefix="ariadne-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, "prompt.md")
        file.write_bytes(prompt)
        variables = {"ARIADNE_TASK_PROMPT_FILE": str(file)}
        if len(prompt) <= _LONGEST_VARIABLE and b"\0" not in prompt:
            variables["ARIADNE_TASK_PROMPT"] = request.prompt
        process = await commands.run(
            Invocation(
                role="agent",
                spec=spec,
                timeout_ms=request.task.timeout_ms or agent.timeout_ms,
                stdin=prompt,
                variables=variables,
            )
        )
    if process is None:
        return None
    outage = None
    if process.status == "failed" and process.exit_code == INFRASTRUCTURE_EXIT_CODE:
        message = f"The agent exited with {process.exit_code}: its provider or machine failed."
        outage = Outage(kind="outage", message=message)
    output = f"{process.stdout_preview.text}\n{process.stderr_preview.text}"
    mentioned = dict.fromkeys(line.strip() for line in _COMMAND_LIKE.findall(output))
    return AgentRun(
        process=process,
        commands=tuple(
            ObservedCommand(source="agent-output", representation=line, confidence="reported")
            for line in mentioned
        ),
        outage=outage,
    )
