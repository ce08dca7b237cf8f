"""The built-in agent, as a child of the attempt. Its record has the shape of a process's."""

from contextlib import AsyncExitStack, closing
from pathlib import Path

import trio

from ariadne_kit import __version__, agent as sdk
from ariadne_kit.agent import AgentEvent, Usage
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import AgentConfig, Builtin
from ariadne_kit.records.spending import at_least
from ariadne_kit.records.transcript import step_of
from ariadne_kit.repo import Globs
from ariadne_kit.runtime import (
    BaseEvent,
    Entry,
    current_actor,
    is_within,
    open_nursery,
)
from ariadne_kit.text import listed, shortened

from ..commands import Commands
from ..processes import ModelCall
from .observer import AgentRun, Observer
from .readiness import client_for, graph_tools, mcp_servers


async def run_builtin(agent: AgentConfig, commands: Commands, timeout_ms: int) -> AgentRun | None:
    assert agent.builtin is not None
    if not all(commands.permits("agent", command) for command in agent.commands):
        return None
    await commands.sandbox.enter("agent")
    with closing(Observer(commands)) as observer:
        run = _Run(agent, agent.builtin, commands, observer)
        with run.attempt.journal.listen(run.hear):
            await run.work(timeout_ms / 1000)
    return run.conclude()


class _Run:
    def __init__(
        self, agent: AgentConfig, settings: Builtin, commands: Commands, observer: Observer
    ) -> None:
        self.attempt = current_actor()
        self.address = f"{self.attempt.address}/agent"
        self.price = agent.price
        self.settings = settings
        self.commands = commands
        self.observer = observer
        self.out = commands.open_log("agent", "agent", "stdout", live=False)
        self.err = commands.open_log("agent", "agent", "stderr", live=False)
        root, variables = Path(commands.request.root), tuple(commands.variables())
        self.call = ModelCall(
            "agent", settings, root, commands.workspace.path, self.out, self.err, variables
        )
        self.result: sdk.RunResult | None = None
        self.start_error: str | None = None
        self.timed_out = False
        self.usages: list[Usage] = []
        self.models: list[str | None] = []
        self.is_asking = False
        """A model call is under way, and nobody knows yet what it costs."""
        self.retries: list[str] = []
        """Why the present model call has been sent again."""
        self.refused: dict[str, None] = {}

    async def work(self, timeout: float) -> None:
        async with open_nursery() as nursery:
            scope = trio.CancelScope()
            nursery.start_soon(self.stop_in_time, timeout, scope)
            with scope:
                try:
                    await self.converse()
                except AriadneError as error:
                    message = self.commands.redactor.redact_text(error.message)
                    self.start_error = shortened(message, 600).rstrip(".")
            nursery.cancel_scope.cancel()

    async def stop_in_time(self, timeout: float, scope: trio.CancelScope) -> None:
        with self.attempt.interruptible(), trio.move_on_after(timeout) as clock:
            await self.commands.sandbox.wait_for_limit()
        self.timed_out = clock.cancelled_caught
        runs = [child for child in self.attempt.children if is_within(child.address, self.address)]
        for run in runs:  # A run winds down by itself, and says why.
            run.cancel("timeout")
        if not runs:
            scope.cancel()

    async def converse(self) -> None:
        commands, settings = self.commands, self.settings
        root, cwd = Path(commands.request.root), commands.workspace.path
        tools = await trio.to_thread.run_sync(
            graph_tools, settings.graphs, root, abandon_on_cancel=True
        )
        async with AsyncExitStack() as servers:
            for server in mcp_servers(settings, cwd, commands.environment("agent")):
                server._confinement = commands.sandbox
                tools += await servers.enter_async_context(server)
            session = client_for(settings, self.price).create_session(
                cwd, policy=self.policy(), tool_registry=sdk.create_tool_registry(tools)
            )
            await trio.lowlevel.checkpoint_if_cancelled()
            self.result = await session.complete(commands.request.prompt)

    def policy(self) -> "sdk.Policy":
        request = self.commands.request
        forbidden, protection = Globs(request.workspace.forbidden), self.commands.protection()

        def is_forbidden(path: str) -> bool:
            off_limits = forbidden.matches(path) or protection.covers(path)
            if refused := request.workspace.read_only or off_limits:
                self.refused[f"changing {path}"] = None
            return refused

        return sdk.Policy(
            forbidden_commands=request.config.checks.forbidden_commands,
            is_forbidden_file=is_forbidden,
            env=self.commands.environment("agent"),
            _confinement=self.commands.sandbox,
            grace=request.config.execution.termination_grace_ms / 1000,
        )

    def hear(self, event: BaseEvent, _: Entry) -> None:
        if not is_within(event.actor, self.address) or not isinstance(event, AgentEvent):
            return
        if isinstance(event, sdk.MessageDelta):
            return
        self.log(self.observer.hear(event))
        match event:
            case sdk.StatusChanged(status="thinking" | "compacting"):
                self.is_asking = not self.attempt.cancel_reason
            case sdk.StatusChanged(status="retrying"):
                self.retries.append(event.detail or "")
            case sdk.UsageReported():
                self.is_asking, self.retries = False, []
                self.usages.append(event.usage)
                self.models.append(event.model)
                self.observer.note_spending(at_least([self.observer.spent, self.usages[-1]]))
            case sdk.ApprovalResolved(decision="deny"):
                self.refused[f"running {event.command}"] = None

    def log(self, event: AgentEvent) -> None:
        if isinstance(event, sdk.ToolFinished):
            if event.exit_code is not None or event.error:
                self.out.output.write(f"{event.result}\n".encode())
        elif step := step_of(event):
            log = self.err if step.kind in ("warning", "error") else self.out
            log.output.write(f"{step.headline}\n".encode())

    def conclude(self) -> AgentRun:
        redactor, result = self.commands.redactor, self.result
        if self.refused:
            what = listed([shortened(redactor.redact_text(act), 100) for act in self.refused])
            self.commands.warnings.append(f"The agent was stopped from {what}.")
        usage = Usage.sum(self.usages) if self.usages else None
        if self.is_asking and result and result.status == "cancelled":
            usage = Usage()
        process = self.call.record(result, timed_out=self.timed_out, start_error=self.start_error)
        self.commands.check_log(*self.out)
        self.commands.check_log(*self.err)
        models = filter(None, self.models)
        return self.observer.conclude(process, usage, self.failure(), __version__, models)

    def failure(self) -> sdk.AgentFailed | None:
        if self.result is None or self.result.status != "cancelled":
            return self.result.failure if self.result else None
        # One retry, after work was done, is no reason to blame the provider for a timeout.
        if self.timed_out and len(self.retries) > bool(self.usages):
            return sdk.AgentFailed(message=f"Time ran out. {self.retries[-1]}", kind="outage")
        return None
