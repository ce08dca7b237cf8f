"""The twelve events in which every agent, built in or not, reports what it does."""

import sys
from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, Literal, TypeVar, get_args

from msgspec import Meta, Struct, structs, to_builtins

from ariadne_kit.runtime import BaseEvent, Event, TransientEvent, current_actor

Decision = Literal["allow", "always", "deny"]

FailureKind = Literal[
    "rate_limit",
    "usage_limit",
    "outage",
    "bad_key",
    "turn_limit",
    "token_limit",
    "other",
]
"""Why a run failed. The first three pass with time, and are the provider's doing."""


def kind_of_status(status: int) -> FailureKind:
    """What a provider means by an HTTP status."""
    kinds: dict[int, FailureKind] = {
        401: "bad_key",
        402: "usage_limit",
        403: "bad_key",
        408: "outage",
        429: "rate_limit",
    }
    return kinds.get(status, "outage" if status >= 500 and status != 501 else "other")


class Usage(Struct, frozen=True, kw_only=True, rename="camel"):
    """What model calls used. A figure that was not reported is None, never 0."""

    input_tokens: int | None = None
    """All input, whichever the provider: it includes the two cache figures."""
    output_tokens: int | None = None
    """All output: it includes `reasoning_tokens`."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    cost_source: str | None = None
    """`reported` by the provider or agent, the user's `price`, or `genai-prices` and a version."""

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @classmethod
    def sum(cls, usages: Iterable["Usage"]) -> "Usage":
        """Input, output and cost are unknown if any part's is; the breakdowns add what is known."""
        return add_up(usages, needs_all=("input_tokens", "output_tokens", "cost_usd"))


Dollars = Annotated[float, Meta(ge=0, le=sys.float_info.max)]


class Price(Struct, frozen=True):
    """Dollars per million tokens, in place of the price table."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    """For input that is read from the cache. By default, as much as other input."""
    cache_write: Dollars | None = None
    """For input that is written to the cache. By default, a quarter more than other input."""


def add_up(usages: Iterable[Usage], needs_all: Collection[str] = ()) -> Usage:
    """The sum of what is known. A figure named in `needs_all` is unknown if any part's is."""
    parts, sums = list(usages), {}
    for name in set(Usage.__struct_fields__) - {"cost_source"}:
        known = [value for part in parts if (value := getattr(part, name)) is not None]
        if known and (len(known) == len(parts) or name not in needs_all):
            sums[name] = sum(known)
    sources = {each for part in parts if part.cost_source for each in part.cost_source.split("; ")}
    source = "; ".join(sorted(sources)) if sources and "cost_usd" in sums else None
    return Usage(**sums, cost_source=source)


class _Readable:
    """An event can also be read as its JSON, as one from the bridge is: `event["toolCalls"]`."""

    __slots__ = ()

    @property
    def timestamp(self) -> str:
        return str(self["time"])

    def to_json(self) -> dict[str, Any]:
        """Plain data with camelCase keys, ready for `json.dumps`."""
        fields: dict[str, Any] = to_builtins(self)
        return fields

    def __getitem__(self, key: str) -> Any:
        return self.to_json()[key]


class _Stored(Event, _Readable, frozen=True, kw_only=True):
    session_id: str = ""
    turn: int | None = None


class MessageDelta(TransientEvent, _Readable, frozen=True, kw_only=True, tag="message.delta"):
    """A piece of the model's text, as it streams."""

    session_id: str = ""
    turn: int | None = None
    delta: str


class MessageCompleted(_Stored, frozen=True, kw_only=True, tag="message.completed"):
    """The whole text of a turn. It is `final` if no tools will run."""

    message: str
    final: bool


class ToolCalled(_Stored, frozen=True, kw_only=True, tag="tool.call"):
    """The model asked for a tool. Whether it ran is in the `tool.result` with the same `id`."""

    id: str
    name: str
    args: dict[str, Any]
    command: str | None = None
    """The command line, if the tool is a shell."""


class ToolFinished(_Stored, frozen=True, kw_only=True, tag="tool.result"):
    """What goes back to the model: `result`, which on failure is also in `error`."""

    id: str
    name: str
    result: str
    error: str | None = None
    executed: bool = True
    """False if the call never started: it was refused, denied, malformed or cancelled first."""
    exit_code: int | None = None


class Observation(_Stored, frozen=True, kw_only=True, tag="observation"):
    """Something for a person to see: a tool's progress, or the model's `reasoning`."""

    kind: str
    text: str


class TurnCompleted(_Stored, frozen=True, kw_only=True, tag="turn.completed"):
    """One model call and its tool calls are over. It is `final` if that completes the run."""

    tool_calls: int
    final: bool


class StatusChanged(_Stored, frozen=True, kw_only=True, tag="status"):
    """A new phase: `thinking`, `compacting`, `retrying` or `cancelled`.

    On `retrying`, discard the deltas of the turn so far: its text will be sent again.
    """

    status: str
    detail: str | None = None


class UsageReported(_Stored, frozen=True, kw_only=True, tag="usage"):
    """What was used since the last such event, so that a run's events can be summed."""

    usage: Usage
    model: str | None = None


class ApprovalRequired(_Stored, frozen=True, kw_only=True, tag="approval.required"):
    """A tool call waits for the approval handler. `denial` says why it may not simply run."""

    command: str
    denial: str | None = None
    id: str = ""
    name: str = ""


class ApprovalResolved(_Stored, frozen=True, kw_only=True, tag="approval.resolved"):
    command: str
    decision: Decision
    id: str = ""


class AgentWarning(_Stored, frozen=True, kw_only=True, tag="warning"):
    """Something went wrong, and the run goes on."""

    message: str


class AgentFailed(_Stored, frozen=True, kw_only=True, tag="error"):
    """The run is over, unfinished."""

    message: str
    kind: FailureKind = "other"
    reset_at: str | None = None
    """When a limit lifts (ISO 8601, UTC), if the provider said."""


AgentEvent = (
    MessageDelta
    | MessageCompleted
    | ToolCalled
    | ToolFinished
    | Observation
    | TurnCompleted
    | StatusChanged
    | UsageReported
    | ApprovalRequired
    | ApprovalResolved
    | AgentWarning
    | AgentFailed
)

EVENT_TYPES: tuple[type[BaseEvent], ...] = get_args(AgentEvent)

AnyAgentEvent = TypeVar("AnyAgentEvent", bound=AgentEvent)


class Reporter:
    """Sends a run's events to the journal and to those who follow the run."""

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.turn: int | None = None
        self.listeners: list[Callable[[AgentEvent], object]] = []
        self._warned_of: set[str] = set()

    def emit(self, event: AnyAgentEvent) -> AnyAgentEvent:
        """Emit as the current actor, and return the event as its listeners saw it."""
        event = structs.replace(event, session_id=self.session_id, turn=self.turn)
        event = current_actor().emit(event)
        for listener in self.listeners:
            listener(event)
        return event

    def warn(self, message: str) -> None:
        self.emit(AgentWarning(message=message))

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned_of:
            self._warned_of.add(subject)
            self.warn(message)
