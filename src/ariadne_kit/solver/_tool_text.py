"""What a model is told about a graph: the tools' schemas and the system prompt."""

from fractions import Fraction
from typing import NamedTuple

from ._arrays import abridged
from ._graph import Graph
from ._numbers import public, show
from ._relations import Constraint, Relation
from ._solution import Json, JsonObject
from ._tables import Table
from ._variables import Variable

_RULES = """\
A solver keeps the books for this conversation. Use its tools by these rules.

- Never calculate a variable yourself. Record what you learn with set_values, and quote the values \
that come back.
- Set only what the user or a document stated. Never set a guess, or a value that was derived.
- Where a variable has a unit, pass a number in that unit, or text such as "12 mV" to have it \
converted.
- Before asking the user for something, call missing_for, and ask for the smallest set that they \
are likely to know.
- When the user corrects a value, set it again. When they withdraw one, call unset_values.
- Report every issue and warning. For a conflict, ask which of its inputs is wrong. For an \
ambiguous result, give the candidates and ask. Do not choose for the user.
- A value listed as unproved was only found: it satisfies its equations, but another may too. \
Say so. Every other derived value is proved to be the only one.
- An issue with "proved": false is not a proof. Say that no solution, or no other, was found, \
never that there is none, and pass on what would help.
- A value listed as undetermined is left open by its equations. Give the reason, and ask for it.
- Call explain when asked where a value comes from.
- For a "what if" question, call sweep, which changes nothing.
- A result with "error" changed nothing. Correct the call and repeat it."""
_ARRAY_RULES = """
- An array is set as a list. "u[3]" names one element, counting from 0, and "u[2:5]" a slice. A \
long array comes back as a summary: to read its elements, pass their names to get_state."""
MAX_SWEPT = 50


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: JsonObject
    read_only: bool = True


def object_schema(properties: JsonObject, *required: str) -> JsonObject:
    schema: JsonObject = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": [*required]} if required else schema


def tool_specs(graph: Graph) -> list[ToolSpec]:
    has_arrays = bool(graph._model.variables.shapes)

    def name(description: str) -> JsonObject:
        if has_arrays:
            return {
                "type": "string",
                "description": f'{description} Or an element, such as "u[3]".',
            }
        return {"type": "string", "enum": [*graph.variables], "description": description}

    values = object_schema({v.name: _variable_schema(v) for v in graph.variables.values()})
    if has_arrays:
        # Listing every element would make the schema as long as the arrays.
        values["additionalProperties"] = {"description": 'An element or slice, such as "u[3]".'}
    wanted: JsonObject = {
        "type": "array",
        "items": name('A slice to list in full, such as "u[0:12]".'),
    }
    swept: JsonObject = {
        "name": name("The input to vary."),
        "values": {
            "type": "array",
            "items": {"type": ["number", "string", "boolean"]},
            "description": f"Up to {MAX_SWEPT} values to try.",
        },
        "show": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The variables to report; by default, all that are derived.",
        },
    }
    source: JsonObject = {
        "type": "string",
        "description": 'Where the values come from, such as "user" (the default) or "document".',
    }
    names: JsonObject = {"type": "array", "items": name("A variable that was set.")}
    return [
        ToolSpec(
            "set_values",
            "Record values, replacing earlier ones. Returns all that is known, and any issues.",
            object_schema({"values": values, "source": source}, "values"),
            read_only=False,
        ),
        ToolSpec(
            "unset_values",
            "Retract values, and whatever was derived from them. Returns the new state.",
            object_schema({"names": names}, "names"),
            read_only=False,
        ),
        ToolSpec(
            "get_state",
            "All that is known and unknown, and any issues.",
            object_schema({"names": wanted} if has_arrays else {}),
        ),
        ToolSpec(
            "missing_for",
            "The smallest sets of inputs from which a variable would follow. Any one set will do.",
            object_schema({"name": name("The variable that is wanted.")}, "name"),
        ),
        ToolSpec(
            "explain",
            "How a value was derived, back to the inputs; or why it is unknown.",
            object_schema({"name": name("The variable to explain.")}, "name"),
        ),
        ToolSpec(
            "sweep",
            "What would follow for each of several values of one input. Nothing is recorded.",
            object_schema(swept, "name", "values"),
        ),
    ]


def _variable_schema(variable: Variable) -> JsonObject:
    # With a unit, a number may also be text such as "12 mV".
    textual = variable.is_numeric and variable.unit is not None and variable.choices is None
    schema: JsonObject = {"type": [variable.type, "string"] if textual else variable.type}
    if (summary := _summary(variable)) and variable.shape is None:
        schema["description"] = summary
    if variable.choices is not None:
        schema["enum"] = [*variable.choices]
    allowed = variable.allowed
    for key, bound in (("Minimum", allowed.low), ("Maximum", allowed.high)):
        if bound is not None:
            schema[f"exclusive{key}" if allowed.nonzero and not bound else key.lower()] = public(
                bound
            )
    for extent in reversed(variable._extents):
        schema = {"type": "array", "items": schema, "minItems": extent, "maxItems": extent}
    return schema if variable.shape is None else {**schema, "description": summary}


def _summary(variable: Variable) -> str:
    notes = [f"an array of {' by '.join(map(str, variable._extents))}"] if variable.shape else []
    notes += [f"in {variable.unit}"] if variable.unit else []
    notes += [variable.limits()] if variable.limits() else []
    notes += ["true or false"] if variable.type == "boolean" else []
    if isinstance(variable.default, str | int | float | Fraction):
        notes.append(f"default {show(variable.default)}")
    elif variable.default is not None:
        notes.append("has a default")
    notes += [] if variable.askable else ["do not ask for it"]
    description = " ".join(variable.description.split())
    return f"{description} ({'; '.join(notes)})".strip() if notes else description


def _relation_line(relation: Relation) -> str:
    text = " ".join(relation.describe().split())
    if isinstance(relation, Constraint) and relation.message:
        text += f"; otherwise: {relation.message}"
    if relation.description and relation.description != relation.describe():
        text += f" ({' '.join(relation.description.split())})"
    return f"- {relation.id} [{relation.kind}]: {text}"


def system_prompt(graph: Graph) -> str:
    glossary = [f"- {v.name}: {_summary(v) or v.type}" for v in graph.variables.values()]
    sections = [
        f"# {graph.name}",
        graph.description.strip(),
        _RULES + _ARRAY_RULES if graph._model.variables.shapes else _RULES,
        "\n".join(["## Variables", *glossary]),
        "\n".join(["## Relations", *map(_relation_line, graph.relations)]),
    ]
    return "\n\n".join(filter(None, sections))


def describe_graph(graph: Graph) -> JsonObject:
    def relation_json(relation: Relation) -> Json:
        described: JsonObject = {
            "id": relation.id,
            "kind": relation.kind,
            "text": relation.describe(),
            "variables": [*abridged(relation.variables)],
        }
        return (
            {**described, "rows": len(relation.rows)} if isinstance(relation, Table) else described
        )

    return {
        "name": graph.name,
        "version": graph.version,
        "description": graph.description,
        "variables": {
            v.name: {
                **_variable_schema(v),
                "type": "array" if v.shape else v.type,
                "unit": v.unit,
                "askable": v.askable,
            }
            for v in graph.variables.values()
        },
        "relations": [relation_json(relation) for relation in graph.relations],
    }
