"""Describes a tool's arguments to the model, and checks the ones that it sends."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any, cast, get_args, get_origin, get_type_hints

import msgspec

_LISTED_PROBLEMS = 5
_Decode = Callable[[Mapping[str, Any]], dict[str, Any]]


class ArgumentsFromSchema:
    """For a function that takes one mapping or Pydantic model, and perhaps the context."""

    def __init__(self, function: Callable[..., Any], schema: Any, *, checked: bool = True) -> None:
        self._model = schema if is_model(schema) else None
        if self._model:
            schema, checked = schema.model_json_schema(), False
            if "$ref" in schema:  # A model that contains itself. Providers want it at the top.
                schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
        self.schema: dict[str, Any] = {"type": "object", "properties": {}, **schema}
        if self.schema["type"] != "object":
            raise ValueError('its parameters must have the type "object"')
        self.schema = msgspec.json.decode(msgspec.json.encode(self.schema))  # Only JSON passes.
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
        if self._model:
            own = _validated(self._model.model_validate_json, args)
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
        fields: list[inspect.Parameter] = []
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
            fields.append(parameter.replace(annotation=hint, kind=parameter.KEYWORD_ONLY))
        uses_pydantic = any(_is_pydantic(p.annotation) or _is_pydantic(p.default) for p in fields)
        self.schema, self._decode = (_by_pydantic if uses_pydantic else _by_msgspec)(fields)
        for name, property_schema in self.schema["properties"].items():
            if documented.get(name):
                property_schema["description"] = documented[name]

    def bind(
        self, function: Callable[..., Any], args: Mapping[str, Any], context: object
    ) -> Callable[[], Any]:
        try:
            values = self._decode(args)
        except (ValueError, msgspec.ValidationError):
            # Models often send null for what they mean to leave out.
            values = self._decode({name: v for name, v in args.items() if v is not None})
        contexts = dict.fromkeys(self._context_names, context)
        return partial(function, **values, **contexts)


Arguments = ArgumentsFromSchema | ArgumentsFromHints


def is_model(schema: object) -> bool:
    """Whether a tool's `schema` is the class of a Pydantic model."""
    return isinstance(schema, type) and hasattr(schema, "model_json_schema")


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside a `partial`, which has the name, the hints and the docstring."""
    return function.func if isinstance(function, partial) else function


def _is_one_argument(parameter: inspect.Parameter, schema: Mapping[str, Any]) -> bool:
    """Whether a parameter, such as `id: str`, expects one argument and not the whole mapping."""
    hint = getattr(parameter.annotation, "__name__", parameter.annotation)
    return parameter.name in schema["properties"] and hint in ("str", "int", "float", "bool")


def _by_msgspec(parameters: Sequence[inspect.Parameter]) -> tuple[dict[str, Any], _Decode]:
    """The schema of these parameters, and a function that checks and converts their values."""
    fields = [(p.name, p.annotation, _default_of(p)) for p in parameters]
    struct = msgspec.defstruct("_Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    def decode(args: Mapping[str, Any]) -> dict[str, Any]:
        # Not strict: small models often put numbers and booleans in quotes.
        data = msgspec.json.encode(args)
        values = msgspec.json.decode(data, type=struct, strict=False, dec_hook=_as_path)
        return msgspec.structs.asdict(values)

    return _object_schema(struct), decode


def _by_pydantic(parameters: Sequence[inspect.Parameter]) -> tuple[dict[str, Any], _Decode]:
    """As `_by_msgspec`, for a function with a Pydantic model, type or `Field` in its signature."""
    import pydantic

    def collect(**values: Any) -> dict[str, Any]:
        return values

    vars(collect)["__signature__"] = inspect.Signature(parameters)
    collect.__annotations__ = {p.name: p.annotation for p in parameters}
    try:
        adapter: Any = pydantic.TypeAdapter(cast(Any, collect))
        return adapter.json_schema(), partial(_validated, adapter.validate_json)
    except pydantic.PydanticUserError as error:
        raise TypeError(error.message.partition(". ")[0]) from None


def _validated(validate_json: Callable[[bytes], Any], args: Mapping[str, Any]) -> Any:
    """Raises ValueError, without the links to its manual that Pydantic's own message has."""
    import pydantic

    try:
        return validate_json(msgspec.json.encode(args))
    except pydantic.ValidationError as error:
        problems = [f"{e['msg']} (at $.{'.'.join(map(str, e['loc']))})" for e in error.errors()]
        raise ValueError("; ".join(problems[:_LISTED_PROBLEMS])) from None


def _is_pydantic(hint: object) -> bool:
    return (
        hasattr(hint, "__get_pydantic_core_schema__")
        or type(hint).__module__.startswith(("pydantic", "annotated_types"))
        or any(map(_is_pydantic, get_args(hint)))
    )


def _default_of(parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if default is parameter.empty:
        return msgspec.NODEFAULT
    if default is None or isinstance(default, str | int | float | Enum):
        return default
    return msgspec.field(default_factory=lambda: copy.deepcopy(default))


def _path_schema(hint: type) -> dict[str, Any]:
    if not issubclass(hint, PurePath):
        raise TypeError(
            f"{hint.__name__} is not JSON data; use a dataclass, a Pydantic model or a schema"
        )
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
