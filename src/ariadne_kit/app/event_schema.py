"""The schema of every event that Ariadne emits. docs/events.schema.json is its printed form."""

from ariadne_kit import agent, bridge, runtime, solver
from ariadne_kit.harness import events


def all_events_schema() -> dict[str, object]:
    packages = (runtime, agent, solver, events, bridge)
    return bridge.event_schema(kind for package in packages for kind in package.EVENT_TYPES)
