"""Sends a run's events to the journal and to those who follow the run."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from ariadne_kit.runtime import current_actor

from ._events import AgentEvent, AgentWarning

AnyAgentEvent = TypeVar("AnyAgentEvent", bound=AgentEvent)


class Reporter:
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
