"""Keeps what an agent's events tell: its transcript, its commands, its spending and its end."""

from collections.abc import Collection, Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.agent import (
    AgentEvent,
    AgentFailed,
    FailureKind,
    MessageDelta,
    ToolCalled,
    ToolFinished,
    Usage,
)
from ariadne_kit.records.events import AttemptUsage, MissingFigure
from ariadne_kit.records.paths import artifacts_folder
from ariadne_kit.records.run import ObservedCommand, Outage, ProcessRecord
from ariadne_kit.records.spending import partial_usage
from ariadne_kit.records.transcript import PATH_KEYS, TRANSCRIPT_NAME, TranscriptWriter, fit_to_keep
from ariadne_kit.runtime import current_actor
from ariadne_kit.text import plain, shortened

from ..commands import Commands

_MOST_COMMANDS = 1_000
_MESSAGE_CHARACTERS = 600
OUTAGES: dict[FailureKind, Literal["limit", "outage", "credentials"]] = {
    "rate_limit": "limit",
    "usage_limit": "limit",
    "outage": "outage",
    "bad_key": "credentials",
}


class AgentRun(Struct, frozen=True, kw_only=True):
    """All its text has secrets hidden."""

    process: ProcessRecord
    commands: tuple[ObservedCommand, ...] = ()
    usage: Usage | None = None
    partial_usage: Usage | None = None
    transcript_artifact: str | None = None
    failure: str | None = None
    """The agent's own word on why it failed."""
    outage: Outage | None = None
    never_served: Outage | None = None
    """The provider refused every request, and the agent exited as if all were well."""
    version: str | None = None
    models: tuple[str, ...] = ()


class Observer:
    def __init__(self, commands: Commands) -> None:
        request = commands.request
        path = commands.artifacts / TRANSCRIPT_NAME
        self._artifact = f"{artifacts_folder(request.run_id, request.task.id)}/{TRANSCRIPT_NAME}"
        self.transcript = TranscriptWriter(path, request.config.execution.max_log_bytes)
        self.spent: Usage | None = None
        self._missing: MissingFigure | None = None
        self._commands = commands
        self._attempt = current_actor()
        self._calls: list[tuple[str, ObservedCommand]] = []
        self._open_calls: dict[str, int] = {}
        self._forbidden_calls = 0
        self._left_out = 0

    def hear(self, event: AgentEvent, *, in_transcript: bool = True) -> AgentEvent:
        """Take an event as the agent gave it, and return it as it is kept."""
        if isinstance(event, ToolCalled):
            self._note_call(event)
            event = self._with_relative_paths(event)
        elif isinstance(event, ToolFinished):
            self._note_result(event)
        kept = fit_to_keep(event, self._commands.redactor)
        if in_transcript and not isinstance(kept, MessageDelta):
            self.transcript.write(kept)
        return kept

    def note_spending(
        self, so_far: Usage | None, *, metered: bool = False, missing: MissingFigure | None = None
    ) -> None:
        """Tell the batch, so that its budget counts a run that is still going, or is killed."""
        if (so_far and so_far != self.spent) or missing != self._missing:
            self.spent, self._missing, request = so_far, missing, self._commands.request
            self._attempt.emit(
                AttemptUsage(
                    task_id=request.task.id,
                    run_id=request.run_id,
                    usage=so_far or Usage(),
                    metered=metered,
                    missing=missing,
                )
            )

    def conclude(
        self,
        process: ProcessRecord,
        usage: Usage | None,
        failure: AgentFailed | None,
        version: str | None,
        models: Iterable[str],
        denied: Collection[str] = (),
    ) -> AgentRun:
        """A call with no result counts as run: the agent was killed in the middle of it."""
        redact, (message, outage) = self._commands.redactor.redact_text, self.explain(failure)
        return AgentRun(
            process=process,
            commands=tuple(
                replace(command, confidence="blocked") if call_id in denied else command
                for call_id, command in self._calls
            ),
            usage=usage,
            partial_usage=partial_usage(usage, self.spent),
            transcript_artifact=self._artifact if self.transcript.has_begun else None,
            failure=message,
            outage=outage,
            version=version and redact(version[:80]),
            models=tuple(map(redact, dict.fromkeys(models))),
        )

    def explain(self, failure: AgentFailed | None) -> tuple[str | None, Outage | None]:
        """The failure in one line, and as an outage if it is the provider's doing."""
        if failure is None:
            return None, None
        message = self._commands.redactor.redact_text(plain(failure.message))
        message = shortened(message, _MESSAGE_CHARACTERS)
        message += "" if message.endswith((".", "!", "?", "…")) else "."
        kind = OUTAGES.get(failure.kind)
        return message, kind and Outage(kind=kind, message=message, reset_at=failure.reset_at)

    def close(self) -> None:
        self.transcript.close()
        warnings = self._commands.warnings
        if error := self.transcript.write_error:
            warnings.append(f"{self._artifact} is incomplete: {error.strerror}.")
        if self._left_out:
            warnings.append(f"The record leaves out {self._left_out:,} of the agent's commands.")

    def _note_call(self, call: ToolCalled) -> None:
        if call.command is None:
            return
        command = self._commands.observe(call.command, "agent-tool", "executed")
        self._forbidden_calls += bool(command.broken_rules)
        is_needed = command.broken_rules and self._forbidden_calls <= _MOST_COMMANDS
        if len(self._calls) >= _MOST_COMMANDS and not is_needed:
            self._left_out += 1
            return
        self._open_calls[call.id] = len(self._calls)
        self._calls.append((call.id, command))

    def _note_result(self, result: ToolFinished) -> None:
        index = self._open_calls.pop(result.id, None)
        if index is not None and not result.executed:
            self._calls[index] = (result.id, replace(self._calls[index][1], confidence="blocked"))

    def _with_relative_paths(self, call: ToolCalled) -> ToolCalled:
        workspace = f"{self._commands.workspace.path}/"

        def relative(path: object) -> object:
            return path.removeprefix(workspace) if isinstance(path, str) else path

        paths = {
            key: [*map(relative, value)] if isinstance(value, list) else relative(value)
            for key, value in call.args.items()
            if key in PATH_KEYS
        }
        return replace(call, args=call.args | paths)
