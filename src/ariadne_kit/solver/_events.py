"""What a solve puts on the event bus."""

from typing import Literal

from ariadne_kit.runtime import BaseEvent, Event


class SolveStarted(Event, frozen=True, kw_only=True, tag="solve.started"):
    """A session's values changed, and what follows from them is being worked out."""

    solve_id: int
    graph: str
    given: int
    """How many values are asserted."""


class SolveBlock(Event, frozen=True, kw_only=True, tag="solve.block"):
    """A block of equations started in a worker process, or ended there."""

    solve_id: int
    status: Literal["started", "finished", "timeout", "crashed", "cancelled"]
    relation: str
    """The first of its relations."""
    equations: int
    pid: int | None


class SolveFinished(Event, frozen=True, kw_only=True, tag="solve.finished"):
    """A solve ended. One that did not finish left its session as it was."""

    solve_id: int
    graph: str
    status: Literal["finished", "cancelled"]
    known: int
    issues: tuple[str, ...]
    """The kinds of issue that it found."""
    duration_ms: int


EVENT_TYPES: tuple[type[BaseEvent], ...] = (SolveStarted, SolveBlock, SolveFinished)
