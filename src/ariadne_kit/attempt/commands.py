"""Runs an attempt's commands: with its environment, into its logs, and within its rules."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ariadne_kit.gateway.upstream import Upstream, variables_with_keys
from ariadne_kit.project.config import ProcessSpec, Shell
from ariadne_kit.project.masking import masked
from ariadne_kit.records.paths import artifacts_folder
from ariadne_kit.records.run import ObservedCommand, ProcessRecord, Role
from ariadne_kit.repo import Workspace
from ariadne_kit.runtime import (
    Command,
    Dialogue,
    Leftovers,
    OutputLog,
    ProcessOutput,
    Redactor,
    current_actor,
)
from ariadne_kit.shell import find_forbidden

from .processes import Log, LoggedProcess
from .protection import Protection
from .request import AttemptRequest
from .sandboxing import sandbox_for

_COMMAND_CHARACTERS = 2_000
_ADDRESSES = {"preparation": "prepare", "verification": "verify"}
_PROMPT_VARIABLES = ("ARIADNE_TASK_PROMPT", "ARIADNE_TASK_PROMPT_FILE")


class Invocation(Struct, frozen=True, kw_only=True):
    """One of an attempt's commands. `number` counts those of its role, from 1."""

    role: Role
    number: int = 1
    spec: ProcessSpec
    timeout_ms: int
    stdin: bytes | Dialogue = b""
    variables: Mapping[str, str] = {}
    started: ProcessSpec | None = None
    """What is started in the place of `spec`, which is still shown and held to the rules."""
    hooks: Mapping[str, str] = {}
    """Further variables, which make a test runner report. The record does not list them."""
    providers: tuple[str, ...] = ()
    """The hosts and the addresses at which an agent reaches its model."""

    @property
    def address(self) -> str:
        return "agent" if self.role == "agent" else f"{_ADDRESSES[self.role]}/{self.number}"

    @property
    def log_name(self) -> str:
        return "agent" if self.role == "agent" else f"{self.role}-{self.number}"


class Commands:
    def __init__(self, request: AttemptRequest, workspace: Workspace, logs: ExitStack) -> None:
        """Logs stay open until `logs` is closed, for what preparation leaves running."""
        self.request = request
        self.workspace = workspace
        agents = request.config.agents.values()
        upstreams = [Upstream(agent.gateway) for agent in agents if agent.gateway]
        self._environ = dict(os.environ)  # Each reading of `os.environ` decodes all of it again.
        self.withheld = variables_with_keys(self._environ, upstreams)
        """What holds a gateway's key. Only an agent that has no gateway may get some of these."""
        self._agents_own = (request.agent and request.agent.env) or {}
        own = {f"agent.{name}": value for name, value in self._agents_own.items()}
        self.redactor = Redactor(self._environ | own, (upstream.key for upstream in upstreams))
        self.sandbox = sandbox_for(request, workspace, self.redactor)
        self.observed: list[ObservedCommand] = []
        self.warnings: list[str] = []
        self._logs = logs
        self.artifacts = request.artifacts

    def display(self, spec: ProcessSpec) -> str:
        return masked(spec, self.redactor).display

    def variables(self) -> dict[str, str]:
        """What Ariadne tells every command of this attempt."""
        request = self.request
        return {
            "ARIADNE_TASK_ID": request.task.id,
            "ARIADNE_TASK_NAME": request.task.name,
            "ARIADNE_TASK_FILE": request.task.file,
            "ARIADNE_BATCH_ID": request.batch_id,
            "ARIADNE_RUN_ID": request.run_id,
            "ARIADNE_AGENT": request.agent_name or "",
            "ARIADNE_ATTEMPT": str(request.attempt),
            "ARIADNE_TRIAL": str(request.trial),
        }

    def environment(self, role: Role) -> dict[str, str]:
        """As the commands of that role see it. Only the agent gets its own `env`."""
        inherited = self.workspace.environment(self.sandbox.variables(self._environ, role))
        # The prompt's variables are here already if Ariadne is itself a task's command.
        for name in (*_PROMPT_VARIABLES, *self.withheld):
            inherited.pop(name, None)
        inherited |= {"PWD": str(self.workspace.path), **self.variables()}
        if self.sandbox.is_closed:
            inherited = {name: self.sandbox.inside(value) for name, value in inherited.items()}
        return inherited | self._agents_own if role == "agent" else inherited

    def protection(self) -> Protection:
        """What the agent may not touch. Outside a trial, nothing."""
        if self.request.workspace.seal:
            patterns = self.request.config.checks.protected_files
            return Protection(patterns, self.workspace.hidden_paths, self.request.task.test_side)
        return Protection(())

    def permits(self, role: Role, spec: ProcessSpec) -> bool:
        """Whether a configured command may run. Either way it is recorded."""
        broken = self.broken_rules(spec.display)
        self.observed.append(
            ObservedCommand(
                source=f"{role}-config",
                representation=self.display(spec),
                confidence="blocked" if broken else "executed",
                broken_rules=broken,
            )
        )
        return not broken

    def observe(
        self, line: str, source: str, confidence: Literal["executed", "reported"]
    ) -> ObservedCommand:
        """A command line of the agent's own, as it is recorded."""
        # Hiding the values of flags goes word by word, so only what will be kept gets that.
        shown = self.display(Shell(self.redactor.redact_text(line)[: 2 * _COMMAND_CHARACTERS]))
        if len(shown) > _COMMAND_CHARACTERS:
            shown = f"{shown[:_COMMAND_CHARACTERS]}…"
        return ObservedCommand(
            source=source,
            representation=shown,
            confidence=confidence,
            broken_rules=self.broken_rules(line),
        )

    def broken_rules(self, line: str) -> tuple[str, ...]:
        rules = self.request.config.checks.forbidden_commands
        broken = find_forbidden(line, rules, Path(self.sandbox.inside(self.workspace.path)))
        return tuple(map(self.redactor.redact_text, broken))

    async def run(
        self,
        call: Invocation,
        *,
        leftovers: Leftovers | None = None,
        on_stdout: Callable[[bytes], None] | None = None,
    ) -> ProcessRecord | None:
        """Run a command, or return None if it is forbidden. Raises LimitPassed.

        `on_stdout` hears its output unredacted, and takes the place of showing it live.
        """
        if not self.permits(call.role, call.spec):
            return None
        await self.sandbox.enter(call.role, call.providers)
        process = LoggedProcess(
            masked(call.spec, self.redactor),
            Path(self.request.root),
            self.workspace.path,
            self.open_log(call.log_name, call.address, "stdout", live=not on_stdout),
            self.open_log(call.log_name, call.address, "stderr"),
            (*self.variables(), *call.variables),
        )
        command = Command(
            (call.started or call.spec).argv,
            self.workspace.path,
            {**self.environment(call.role), **call.variables, **call.hooks},
            call.stdin,
            timeout=call.timeout_ms / 1000,
            grace=self.request.config.execution.termination_grace_ms / 1000,
        )
        command = self.sandbox.confine(command)
        record = await process.run(call.address, command, leftovers=leftovers, on_stdout=on_stdout)
        self.check_log(*process.out)
        self.check_log(*process.err)
        return record

    def check_log(self, path: str, log: OutputLog) -> None:
        if log.write_error:
            self.warnings.append(f"{path} is incomplete: {log.write_error.strerror}.")

    def open_log(
        self, name: str, address: str, stream: Literal["stdout", "stderr"], *, live: bool = True
    ) -> Log:
        """A log among the artifacts, which is also the live output of the child at `address`."""
        attempt = current_actor()
        file = f"{name}.{stream}.log"

        def show(lines: bytes) -> None:
            output = ProcessOutput(stream=stream, text=lines.decode(errors="replace"))
            attempt.journal.append(output, f"{attempt.address}/{address}")

        if not self.artifacts.is_dir():  # The agent may have run `git clean -x`.
            self.artifacts.mkdir(parents=True, exist_ok=True)
        limit = self.request.config.execution.max_log_bytes
        log = OutputLog(
            self.artifacts / file, self.redactor, limit=limit, on_lines=show if live else None
        )
        self._logs.callback(log.close)
        return Log(f"{artifacts_folder(self.request.run_id, self.request.task.id)}/{file}", log)
