"""The base of all events, and the runtime's own."""

import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import ClassVar, Literal

from msgspec import Struct

CancelReason = Literal["user", "signal", "timeout", "budget", "supervisor"]


def timestamp(seconds: float | None = None) -> str:
    """A moment, by default this one, as ISO 8601 in UTC with milliseconds."""
    micros = time.time_ns() // 1000 if seconds is None else round(seconds * 1e6)
    whole, micros = divmod(micros, 1_000_000)
    return f"{_second(whole)}.{micros // 1000:03}Z"


@lru_cache(1)  # An attempt asks for the time some thirty times, mostly within one second.
def _second(whole: int) -> str:
    return datetime.fromtimestamp(whole, UTC).isoformat().removesuffix("+00:00")


def seconds_of(stamp: str) -> float:
    """The inverse of `timestamp`."""
    return datetime.fromisoformat(stamp).timestamp()


class BaseEvent(Struct, frozen=True, kw_only=True, tag_field="type", rename="camel"):
    """The base of all events. The journal fills in `time` and `actor`."""

    time: str = ""
    actor: str = ""

    verbatim: ClassVar[bool] = False
    """Whether to store the event exactly as it is, never redacted or shortened.

    For events that state is rebuilt from; whoever makes one keeps secrets out of it.
    """

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Event(BaseEvent, frozen=True, kw_only=True):
    """An event that is stored, and numbered from 1 without gaps."""

    seq: int = 0


class TransientEvent(BaseEvent, frozen=True, kw_only=True):
    """An event that reaches only those who are listening now, and may be dropped."""


class ActorStarted(Event, frozen=True, kw_only=True, tag="actor.started"):
    """An actor joined the tree."""

    verbatim: ClassVar[bool] = True


class ActorStopped(Event, frozen=True, kw_only=True, tag="actor.stopped"):
    """An actor and all its children are gone."""

    status: Literal["finished", "cancelled", "crashed"]
    reason: CancelReason | None = None
    error: str | None = None


class ProcessStarted(Event, frozen=True, kw_only=True, tag="process.started"):
    """A watched command began."""

    pid: int
    command: str


class ProcessExited(Event, frozen=True, kw_only=True, tag="process.exited"):
    """A watched command's own process ended. What it left behind is swept afterwards."""

    pid: int
    exit_code: int | None
    signal: str | None
    duration_ms: int
    timed_out: bool
    interrupted: bool


class ProcessSwept(Event, frozen=True, kw_only=True, tag="process.swept"):
    """Processes that a command left behind were ended."""

    pid: int
    descendants: int
    forced: bool
    confirmed: bool


class ProcessOutput(TransientEvent, frozen=True, kw_only=True, tag="process.output"):
    """Live output of a watched command, with secrets hidden."""

    verbatim: ClassVar[bool] = True

    stream: Literal["stdout", "stderr"]
    text: str


EVENT_TYPES: tuple[type[BaseEvent], ...] = (
    ActorStarted,
    ActorStopped,
    ProcessStarted,
    ProcessExited,
    ProcessSwept,
    ProcessOutput,
)
