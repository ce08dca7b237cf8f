"""The schema of every event that Ariadne emits. docs/events.schema.json is its printed form."""

from typing import Any

import msgspec

from ariadne_kit import agent, bridge, runtime, solver
from ariadne_kit.records import events
from ariadne_kit.runtime import BaseEvent, Event

_KINDS = [
    kind for package in (runtime, agent, solver, events, bridge) for kind in package.EVENT_TYPES
]
_SEQ = {"type": "integer", "minimum": 1, "description": "The event's number, from 1 without gaps."}
_TIME = {"type": "string", "format": "date-time", "description": "UTC, to the millisecond."}
_ACTOR = {"type": "string", "description": "The address of the actor that it came from."}
_PAYLOAD = {
    "type": "string",
    "description": "Present if the event was shortened: the file that has all of it, relative to "
    "the journal's folder.",
}


def all_events_schema() -> dict[str, Any]:
    """The schema of one event of any type. Each is in `$defs` under its `type`."""
    by_name = {str(kind.__struct_config__.tag): kind for kind in _KINDS}
    references, definitions = msgspec.json.schema_components(by_name.values())
    schemas = {}
    for (name, kind), reference in zip(by_name.items(), references, strict=True):
        schemas[name] = _with_envelope(definitions.pop(reference["$ref"].rpartition("/")[2]), kind)
        schemas[name]["title"] = name
    names = sorted(schemas)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Ariadne event",
        "description": "One line of a journal, or one item of a frame from the bridge. Later "
        "versions may add types and fields.",
        "type": "object",
        "properties": {"seq": _SEQ, "time": _TIME, "type": {"type": "string"}, "actor": _ACTOR},
        "required": ["time", "type", "actor"],
        # Not `oneOf`: this way a validator names the field at fault, and newer types are valid.
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}}, "then": {"$ref": f"#/$defs/{name}"}}
            for name in names
        ],
        "$defs": {**{name: schemas[name] for name in names}, **dict(sorted(definitions.items()))},
    }


def _with_envelope(definition: dict[str, Any], kind: type[BaseEvent]) -> dict[str, Any]:
    """Add the fields that the journal stamps on an event to its schema, as required fields.

    They have defaults in the structs only because the journal fills them in.
    """
    stored = issubclass(kind, Event)
    stamps = {"time": {"type": "string"}, "actor": {"type": "string"}}
    if stored:
        stamps["seq"] = {"type": "integer"}
    definition["properties"].update(stamps)
    definition["required"] = [*stamps, *definition["required"]]
    if stored and not kind.verbatim:
        definition["properties"]["payload"] = _PAYLOAD
    return definition


def is_known_type(name: str) -> bool:
    """Whether some event has this type, or is in this family, such as `tool.*`."""
    selection = bridge.Selection(types=(name,))
    return any(selection.wants_stored(str(kind.__struct_config__.tag), "") for kind in _KINDS)
