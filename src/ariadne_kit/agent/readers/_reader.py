"""What the readers share: lines in, events out, and how the run ended."""

import json
from abc import ABC, abstractmethod

from msgspec.structs import replace

from .._events import (
    AgentEvent,
    AgentFailed,
    AgentWarning,
    MessageCompleted,
    MessageDelta,
    Observation,
    StatusChanged,
    ToolCalled,
    ToolFinished,
    TurnCompleted,
    Usage,
    UsageReported,
)
from ._fields import Fields
from ._lines import LINE_BYTES, Lines

_STRAY_LINES = 100
_OPEN_CALLS = 1024
_WARNINGS = 16
_MODELS = 32


class Reader(ABC):
    """Reads one run's standard output. No input makes it raise, or hold more than a few MiB."""

    _KEY = "type"
    """What each of the program's events has, and other JSON that it prints does not."""

    def __init__(self) -> None:
        self.version: str | None = None
        self.models: list[str] = []
        """Those that the program says have answered it."""
        self.leaves_out_usage: str | None = None
        """Why the program's count is only a part of what it used, if that is so."""
        self.recognised = False
        """Whether any line was one of this program's events."""
        self.ended = False
        """Whether the stream reached its last event, as that of a killed run does not."""
        self.failure: AgentFailed | None = None
        self.denied_calls: set[str] = set()
        """Ids of calls that never ran, although their `tool.result` could not yet tell."""
        self.warnings: list[str] = []
        """Of the `warning` events, those that cast doubt on the run's result."""
        self.last_stray_line = ""
        """What was printed after the last event, if anything."""
        self._streams_text = False
        self._is_counted = True
        self._lines = Lines()
        self._events: list[AgentEvent] = []
        self._session_id = ""
        self._turn = 0
        self._calls_in_turn = 0
        self._open_calls: dict[str, str] = {}
        self._message: str | None = None
        self._strays = 0
        self._worked = False
        self._has_retried = False
        self._trouble: AgentFailed | None = None
        """Why the run failed, should it go no further."""
        self._reported: Usage | None = None

    @property
    def usage(self) -> Usage:
        """The whole run's, which is unknown unless the stream ended by reporting it."""
        is_whole = self.ended and self._is_counted and not self.leaves_out_usage
        return self._reported if self._reported and is_whole else Usage()

    @property
    def usage_so_far(self) -> Usage | None:
        """No more than the run has used, even if it is killed now."""
        return self._reported

    def feed(self, chunk: bytes) -> list[AgentEvent]:
        """The events that `chunk` completes. It may begin and end anywhere."""
        for line in self._lines.feed(chunk):
            self._read_line(line)
        return self._take_events()

    def close(self) -> list[AgentEvent]:
        """The last events, once the program has exited or been killed."""
        self._read_line(self._lines.take())
        self._wind_up()
        self._complete_message(final=False)
        if self._trouble and not self.ended and not self.failure:
            self._fail(self._trouble)
        return self._take_events()

    @abstractmethod
    def _read(self, line: Fields) -> bool:
        """Translate one line, and say whether it was of a known type."""

    def _wind_up(self) -> None:  # noqa: B027 (most readers hold nothing back)
        """Emit what was being held back for more to come."""

    def _note_model(self, model: str) -> None:
        if model and model not in self.models and len(self.models) < _MODELS:
            self.models.append(model[:200])

    def _read_line(self, line: bytes | None) -> None:
        if line is None:
            self._warn(
                f"The agent printed a line of over {LINE_BYTES >> 20} MiB, which was not read."
            )
            return
        if events := [fields for fields in _objects_in(line) if fields.text(self._KEY)]:
            self.last_stray_line = ""
            for fields in events:
                self.recognised |= self._read(fields)
        elif text := line.decode(errors="replace").strip():
            self._strays += 1
            self.last_stray_line = text
            if self._strays <= _STRAY_LINES:
                self._emit(Observation(kind="output", text=text))

    def _take_events(self) -> list[AgentEvent]:
        events, self._events = self._events, []
        return events

    def _emit(self, event: AgentEvent) -> None:
        self._events.append(replace(event, session_id=self._session_id, turn=self._turn or None))

    def _warn(self, message: str) -> None:
        if message not in self.warnings and len(self.warnings) < _WARNINGS:
            self.warnings.append(message)
            self._emit(AgentWarning(message=message))

    def _note_progress(self) -> None:
        self._worked, self.ended = True, False
        self._has_retried, self._trouble = False, None

    def _say(self, text: str) -> None:
        """Only the next event tells whether a message is the final one."""
        self._complete_message(final=False)
        if text.strip():
            self._message = text
            if not self._streams_text:
                self._emit(MessageDelta(delta=text))

    def _think(self, text: str) -> None:
        self._complete_message(final=False)
        if text.strip():
            self._emit(Observation(kind="reasoning", text=text))

    def _complete_message(self, *, final: bool) -> None:
        if self._message is not None:
            self._emit(MessageCompleted(message=self._message, final=final))
            self._message = None

    def _call(self, call: ToolCalled) -> None:
        self._complete_message(final=False)
        if call.id in self._open_calls:
            return
        if len(self._open_calls) >= _OPEN_CALLS:
            del self._open_calls[next(iter(self._open_calls))]
        self._open_calls[call.id] = call.name
        self._calls_in_turn += 1
        self._emit(call)

    def _finish_call(
        self,
        call_id: str,
        result: str,
        *,
        failed: bool,
        executed: bool = True,
        exit_code: int | None = None,
    ) -> None:
        if (name := self._open_calls.pop(call_id, None)) is not None:
            self._emit(
                ToolFinished(
                    id=call_id,
                    name=name,
                    result=result,
                    error=(result or "It failed.") if failed else None,
                    executed=executed,
                    exit_code=exit_code,
                )
            )

    def _complete_turn(self, *, final: bool) -> None:
        self._complete_message(final=final)
        self._emit(TurnCompleted(tool_calls=self._calls_in_turn, final=final))
        self._calls_in_turn = 0

    def _report_usage(self, usage: Usage, model: str | None = None) -> None:
        self._reported = Usage.sum([self._reported, usage]) if self._reported else usage
        self._emit(UsageReported(usage=usage, model=model))

    def _retry(self, trouble: AgentFailed) -> None:
        """Both programs go on retrying a bad key, which nothing but a person can mend."""
        self._complete_message(final=False)
        if trouble.kind == "bad_key":
            self._fail(trouble)
            return
        # One retry, after work was done, is no reason to blame the provider for a timeout.
        if trouble.kind != "other" and (self._has_retried or not self._worked):
            self._trouble = trouble
        self._has_retried = True
        self._emit(StatusChanged(status="retrying", detail=trouble.message))

    def _fail(self, failure: AgentFailed) -> None:
        self._complete_message(final=False)
        if self.failure is None:
            self._emit(failure)
        self.failure = failure


def _objects_in(line: bytes) -> list[Fields]:
    """One, also after a prefix such as a time; or a list, as from `--output-format json`."""
    if b"{" not in line:
        return []
    start = 0 if line.lstrip().startswith((b"{", b"[{")) else max(line.find(b'{"'), 0)
    # The standard library's parser, because Node writes lone surrogates and msgspec's refuses.
    try:
        value = json.loads(line[start:].decode(errors="replace"))
    except (ValueError, RecursionError):
        return []
    return [*map(Fields, value)] if isinstance(value, list) else [Fields(value)]
