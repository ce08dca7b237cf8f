"""Describes a tool's arguments to the model, and checks the ones that it sends."""

import copy
import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

_LISTED_PROBLEMS = 5


class ArgumentsFromSchema:
    """For a function that takes the arguments as one mapping, and perhaps the context."""

    def __init__(
        self, function: Callable[..., Any], schema: Mapping[str, Any], *, checked: bool = True
    ) -> None:
        self.schema: dict[str, Any] = {"type": "object", "properties": {}, **schema}
        if self.schema["type"] != "object":
            raise ValueError('its parameters must have the type "object"')
        self.schema = msgspec.json.decode(msgspec.json.encode(self.schema))  # Or it raises now.
        self._validator = _validator_of(self.schema) if checked else None
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or _is_one_argument(parameters[0], self.schema):
            raise TypeError("with a schema, its function takes (args) or (args, context)")
        self._wants_context = len(parameters) > 1 and (
            parameters[1].default is inspect.Parameter.empty or parameters[1].name == "context"
        )

    def bind(
        self, function: Callable[..., Any], args: Mapping[str, Any], context: object
    ) -> Callable[[], Any]:
        problems = [
            f"{error.message} (at {error.json_path})" if error.path else error.message
            for error in (self._validator.iter_errors(args) if self._validator else ())
        ]
        if problems:
            raise ValueError("; ".join(problems[:_LISTED_PROBLEMS]))
        own = copy.deepcopy(args)  # The original is part of the history.
        return partial(function, own, context) if self._wants_context else partial(function, own)


class ArgumentsFromHints:
    """For a function whose parameters are the arguments."""

    def __init__(self, function: Callable[..., Any], context_type: type) -> None:
        import docstring_parser

        docstring = docstring_parser.parse(inspect.getdoc(underlying(function)) or "")
        documented = {entry.arg_name: entry.description for entry in docstring.params}
        paragraphs = (docstring.short_description, docstring.long_description)
        joint = "\n\n" if docstring.blank_after_short_description else "\n"
        self.description = joint.join(filter(None, paragraphs))

        hints = get_type_hints(underlying(function), include_extras=True)
        self._context_names: list[str] = []
        fields: list[tuple[str, Any, Any]] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if isinstance(function, partial) and name in function.keywords:
                continue  # The host has chosen it, and the model may not.
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"the parameter {parameter} cannot be passed by name")
            hint = hints.get(name, Any)
            if hint in (context_type, context_type | None):
                self._context_names.append(name)
                continue
            if get_origin(hint) is Annotated:
                notes = [note for note in get_args(hint)[1:] if isinstance(note, str)]
                documented[name] = " ".join(notes) or documented.get(name)
            fields.append((name, hint, _default_of(parameter)))
        self._type = msgspec.defstruct(
            "_Arguments", fields, kw_only=True, forbid_unknown_fields=True
        )
        self.schema = _object_schema(self._type)
        for name, property_schema in self.schema["properties"].items():
            if documented.get(name):
                property_schema["description"] = documented[name]

    def bind(
        self, function: Callable[..., Any], args: Mapping[str, Any], context: object
    ) -> Callable[[], Any]:
        try:
            values = self._decode(args)
        except msgspec.ValidationError:  # Models often send null for what they mean to leave out.
            values = self._decode({name: v for name, v in args.items() if v is not None})
        contexts = dict.fromkeys(self._context_names, context)
        return partial(function, **msgspec.structs.asdict(values), **contexts)

    def _decode(self, args: Mapping[str, Any]) -> msgspec.Struct:
        # Not strict: small models often put numbers and booleans in quotes.
        data = msgspec.json.encode(args)
        return msgspec.json.decode(data, type=self._type, strict=False, dec_hook=_as_path)


Arguments = ArgumentsFromSchema | ArgumentsFromHints


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """What has the name, the hints and the docstring."""
    return function.func if isinstance(function, partial) else function


def _is_one_argument(parameter: inspect.Parameter, schema: Mapping[str, Any]) -> bool:
    """As `id: str` is, which would be handed the whole mapping."""
    hint = getattr(parameter.annotation, "__name__", parameter.annotation)
    return parameter.name in schema["properties"] and hint in ("str", "int", "float", "bool")


def _default_of(parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if default is parameter.empty:
        return msgspec.NODEFAULT
    if default is None or isinstance(default, str | int | float | Enum):
        return default
    return msgspec.field(default_factory=lambda: copy.deepcopy(default))


def _path_schema(hint: type) -> dict[str, Any]:
    if not issubclass(hint, PurePath):
        raise TypeError(f"{hint.__name__} is not JSON data; use a dataclass, or give a schema")
    return {"type": "string"}


def _as_path(hint: type, value: object) -> object:
    return hint(value)


def _object_schema(struct: type) -> dict[str, Any]:
    """Providers want the object itself at the top, where msgspec puts a reference to it."""
    definitions = msgspec.json.schema(struct, schema_hook=_path_schema)["$defs"]
    schema: dict[str, Any] = definitions.pop(struct.__name__)
    del schema["title"]
    return {**schema, "$defs": definitions} if definitions else schema


def _validator_of(schema: Mapping[str, Any]) -> Any:
    import jsonschema
    from referencing import Registry

    validator = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"its schema is wrong at {error.json_path}: {error.message}") from None
    # With a registry of its own, a `$ref` is never fetched from the network.
    return validator(schema, registry=Registry())
