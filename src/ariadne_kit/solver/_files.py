"""Reads a graph file. It is data: nothing in it is executed."""

import gc
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, ValidationError, convert, field
from msgspec.structs import asdict

from ariadne_kit.documents import Document, Verbatim, parse_yaml, read_yaml
from ariadne_kit.errors import AriadneError, closest

from ._arrays import Scope, stem
from ._errors import GraphError, InputError, quote
from ._graph import Example, Graph, RelationError
from ._model import DefaultError, Settings
from ._relations import Constraint, Equation, Function, Relation
from ._solution import IssueKind
from ._tables import RowError, Table
from ._variables import DomainName, Variable, VariableType, check_name

Functions: TypeAlias = Mapping[str, Callable[..., object]]
Kinds: TypeAlias = Mapping[str, Callable[[dict[str, Any]], Relation]]
_Path: TypeAlias = tuple[str | int, ...]


class _VariableKeys(Struct):
    type: VariableType = "number"
    unit: Verbatim | None = None
    description: str = ""
    domain: DomainName = "real"
    min: Any = None
    max: Any = None
    choices: list[Any] | None = None
    default: Any = None
    guess: Any = None
    askable: bool = True
    shape: int | list[int] | None = None


class _RelationKeys(Struct, kw_only=True):
    id: Verbatim
    kind: str
    description: str = ""
    for_: str | None = field(default=None, name="for")


class _EquationKeys(_RelationKeys):
    expr: Verbatim
    convert: bool = True


class _ConstraintKeys(_RelationKeys):
    expr: Verbatim
    message: str = ""
    convert: bool = True


class _FunctionKeys(_RelationKeys):
    output: Verbatim
    expr: Verbatim | None = None
    fn: str | None = None
    inputs: list[Verbatim] | None = None
    invertible: bool = False
    convert: bool = True


class _TableKeys(_RelationKeys):
    inputs: list[Verbatim]
    outputs: list[Verbatim]
    rows: list[dict[str, Any]]


class _ExampleKeys(Struct):
    name: Verbatim | None = None
    description: str = ""
    given: dict[str, Any] = {}
    expect: dict[str, Any] = {}
    expect_issues: list[IssueKind] = []
    tolerance: Annotated[float, Meta(ge=0)] = 1e-9


class _SettingsKeys(Struct, forbid_unknown_fields=True):
    tolerance: Annotated[float, Meta(ge=0, lt=1)] = Settings.tolerance
    timeout: Annotated[float, Meta(gt=0)] = Settings.timeout
    max_system_size: Annotated[int, Meta(ge=1)] | None = None
    workers: Annotated[int, Meta(ge=1)] | None = None
    units: Literal["label", "convert"] = "label"


class _Head(Struct):
    """A file, with its two long parts taken on trust."""

    variables: Any
    relations: Any = []
    name: Verbatim | None = None
    version: Verbatim | None = None
    description: str = ""
    settings: _SettingsKeys | None = None
    tests: list[_ExampleKeys] = []


class _File(_Head):
    variables: Annotated[dict[str, Any], Meta(min_length=1)]
    relations: list[dict[str, Any]] = []


class _PlainFile(Struct, forbid_unknown_fields=True):
    variables: dict[str, Any]
    relations: list[dict[str, Any]] = []
    name: Annotated[str, Meta(pattern=r"\S")] | None = None
    version: Annotated[str, Meta(pattern=r"\S")] | None = None
    description: str = ""
    settings: _SettingsKeys = field(default_factory=_SettingsKeys)


_KINDS = ("equation", "function", "table", "constraint")
_PLAIN_KEYS = {
    **dict.fromkeys(("min", "max", "guess", "default"), (int, float)),
    **dict.fromkeys(("type", "domain", "description"), (str,)),
    "askable": (bool,),
    "shape": (int,),
}
_LARGE = 20_000
# Beyond these the full reader applies its limits.
_MAX_QUICK_BYTES = 16 * 2**20
_MAX_QUICK_VALUES = 999_000


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes no garbage, yet looking for some would take a sixth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def load(
    path: str | os.PathLike[str], *, functions: Functions | None = None, kinds: Kinds | None = None
) -> Graph:
    """Read a graph file. Raises `GraphError`, with the line.

    `functions` are the callables that `fn:` may name. Each of `kinds` is given a relation's
    mapping from the file, and returns a `Relation`.
    """
    with suppress(OSError, ValueError):
        large = not kinds and _LARGE < os.stat(path).st_size <= _MAX_QUICK_BYTES
        if large and (graph := _from_plain_json(Path(path).read_text("ascii"), Path(path).stem)):
            return graph
    with _as_graph_error():
        document = read_yaml(path, code_prefix="GRAPH")
        return _GraphReader(document, functions, kinds).graph(Path(path).stem)


@_collector_paused()
def loads(text: str, *, functions: Functions | None = None, kinds: Kinds | None = None) -> Graph:
    """Like `load`, from the text of a file."""
    large = isinstance(text, str) and not kinds and _LARGE < len(text) <= _MAX_QUICK_BYTES
    if large and (graph := _from_plain_json(text, "graph")):
        return graph
    with _as_graph_error():
        return _GraphReader(parse_yaml(text, code_prefix="GRAPH"), functions, kinds).graph("graph")


def _from_plain_json(text: str, default_name: str) -> Graph | None:
    """A large graph is written by a program, most often as JSON, which parses far faster as that.

    None for anything but plain variables and equations without a fault. The full reader, which
    knows every line, then has the last word.
    """
    if (
        not (text.lstrip(" \n").startswith("{") and text.isascii())
        or "\\" in text
        or "\x7f" in text
    ):
        return None
    if sum(map(text.count, ",:[{")) > _MAX_QUICK_VALUES:
        return None
    try:
        data = json.loads(text, object_pairs_hook=_without_duplicates, parse_constant=int)
        file = convert(data, _PlainFile)
        variables = _plain_variables(file.variables).values()
        relations = [_plain_equation(spec) for spec in file.relations]
        if not (variables and all(variables) and all(relations)):
            return None
        return Graph(
            filter(None, variables),
            filter(None, relations),
            name=file.name or default_name,
            version=file.version or "",
            description=file.description,
            settings=Settings(**asdict(file.settings)),
        )
    except (ValueError, RecursionError, ValidationError):
        return None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _plain_variables(specs: dict[str, Any]) -> dict[str, Variable | None]:
    """None for one that has a fault, or needs something from how it was written."""
    variables: dict[str, Variable | None] = {}
    last, last_keys = None, None
    for name, spec in specs.items():
        # A run of variables alike is checked once. The types tell `1` from `1.0` and `True`.
        keys = (*spec, *spec.values(), *map(type, spec.values())) if type(spec) is dict else spec
        try:
            check_name(name)
            last = last._twin(name) if last and keys == last_keys else _plain_variable(name, spec)
        except GraphError:
            last = None
        variables[name], last_keys = last, keys
    return variables


def _plain_variable(name: str, spec: Any) -> Variable | None:
    if spec is None or type(spec) is str:
        spec = {"description": spec or ""}
    if type(spec) is not dict:
        return None
    for key, value in spec.items():
        is_unit = key == "unit" and type(value) is str and value.strip()
        if not is_unit and type(value) not in _PLAIN_KEYS.get(key, ()):
            return None
    return Variable(name, **spec) if spec.get("type") != "string" else None


def _plain_equation(spec: dict[str, Any]) -> Equation | None:
    """None for any other relation, and for one that has a fault."""
    id, expr, description = spec.get("id"), spec.get("expr"), spec.get("description", "")
    loops = spec.get("for")
    known_keys = 3 + ("description" in spec) + (type(loops) is str)
    if spec.get("kind") != "equation" or len(spec) != known_keys:
        return None
    if not (type(id) is type(expr) is type(description) is str and id.strip()):
        return None
    try:
        return Equation(id, expr, description=description, for_=loops)
    except GraphError:
        return None


def _options(keys: _RelationKeys) -> dict[str, Any]:
    optional = ("description", "for_", "convert", "invertible")
    return {key: value for key, value in asdict(keys).items() if key in optional}


@contextmanager
def _as_graph_error() -> Iterator[None]:
    try:
        yield
    except AriadneError as error:
        converted = GraphError(error.message)
        converted.__dict__.update(error.__dict__)
        raise converted from None


class _GraphReader:
    def __init__(
        self, document: Document, functions: Functions | None, kinds: Kinds | None
    ) -> None:
        self._document = document
        self._functions = {} if functions is None else functions
        self._kinds = kinds or {}
        self._variables: dict[str, Variable] = {}

    @contextmanager
    def _at(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except (GraphError, InputError) as error:
            raise self._error(path, error) from None

    def _error(self, path: _Path, error: AriadneError) -> AriadneError:
        return self._document.error(
            path, error.message, code="INVALID", correction=error.correction
        )

    def graph(self, default_name: str) -> Graph:
        variables, specs = self._document.get("variables"), self._document.get("relations")
        sound = type(variables) is dict and variables and type(specs) is list
        sound = sound and all(type(spec) is dict for spec in specs)
        file = self._document.convert(_Head if sound else _File)
        self._variables = {
            name: variable or self._variable(name, file.variables[name])
            for name, variable in _plain_variables(file.variables).items()
        }
        plain = "equation" not in self._kinds
        relations = [
            (plain and _plain_equation(spec)) or self._relation(index, spec)
            for index, spec in enumerate(file.relations)
        ]
        with self._at("variables"):
            self._scope = Scope(self._variables) if file.tests else Scope({})
        tests = [self._test(index, test) for index, test in enumerate(file.tests)]
        with self._at("settings"):
            settings = Settings(**asdict(file.settings or _SettingsKeys()))
        try:
            return Graph(
                self._variables.values(),
                relations,
                name=file.name or default_name,
                version=file.version or "",
                description=file.description,
                settings=settings,
                tests=tests,
            )
        except RelationError as error:
            path: _Path = ("relations", error.index)
            if isinstance(error.cause, RowError):
                path += ("rows", error.cause.index)
            elif self._document.has(*path, "expr"):
                path += ("expr",)
            raise self._error(path, error) from None
        except DefaultError as error:
            raise self._error(("variables", error.name, "default"), error) from None
        except GraphError as error:
            raise self._error(("variables",), error) from None

    def _variable(self, name: str, spec: object) -> Variable:
        path = ("variables", name)
        with self._at(*path):
            if spec is None or isinstance(spec, str):
                return Variable(name, description=spec or "")
            self._refuse_split_numbers(path)
            keys = self._document.convert(_VariableKeys, *path)
            if not self._document.has(*path, "type") and keys.choices:
                keys.type = "string" if any(isinstance(c, str) for c in keys.choices) else "number"
            if keys.type == "string":
                keys.choices = self._as_written((*path, "choices"))
                keys.default = self._as_written((*path, "default"))
            return Variable(name, **asdict(keys))

    def _refuse_split_numbers(self, path: _Path) -> None:
        """In `{max: 1,000}` YAML sees the number 1, and then a key `000`."""
        mapping = self._document.get(*path)
        keys = list(mapping) if isinstance(mapping, dict) else []
        for before, key in pairwise(keys):
            if key[:1].isdigit() and mapping[key] is None:
                written = f"{self._document.text(*path, before)},{key}"
                raise GraphError(
                    f"{before} is written {quote(written)}, and the comma splits it in two",
                    correction="Write the number without separators, as 1000 or 1.5.",
                )

    def _as_written(self, path: _Path) -> Any:
        """For a string variable, `007` and `true` are that text."""
        value = self._document.get(*path)
        if isinstance(value, list):
            return [self._as_written((*path, index)) for index in range(len(value))]
        return self._document.text(*path) if isinstance(value, int | float) else value

    def _cells(self, path: _Path) -> dict[str, object]:
        """A mapping from variables to values, each read for its variable's type."""
        with self._at(*path):
            self._refuse_split_numbers(path)
        cells = dict(self._document.get(*path) or {})
        for name, value in cells.items():
            variable = self._variables.get(stem(name))
            if variable is not None and variable.type == "string":
                cells[name] = self._as_written((*path, name))
            elif (
                isinstance(value, float)
                and len(text := self._document.text(*path, name) or "") > 17
            ):
                # More digits than a float holds.
                cells[name] = text
        return cells

    def _relation(self, index: int, spec: dict[str, Any]) -> Relation:
        path, read = ("relations", index), self._document.convert
        kind = spec.get("kind")
        if isinstance(kind, str) and kind in self._kinds:
            return self._custom(path, kind, spec)
        if kind not in _KINDS:
            options = [*_KINDS, *self._kinds]
            guess = closest(str(kind), options)
            raise self._document.error(
                (*path, "kind"),
                "The key 'kind' is missing." if kind is None else f"Unknown kind {quote(kind)}.",
                expected=f"one of {', '.join(options)}",
                correction=f"Did you mean {guess!r}?"
                if guess
                else "Other kinds are passed to load().",
            )
        if kind == "table":
            table = read(_TableKeys, *path)
            rows = [self._cells((*path, "rows", row)) for row in range(len(table.rows))]
            with self._at(*path):
                return Table(table.id, table.inputs, table.outputs, rows, **_options(table))
        with self._at(*path, "expr" if "expr" in spec else "fn"):
            if kind == "function":
                return self._function(read(_FunctionKeys, *path))
            if kind == "equation":
                equation = read(_EquationKeys, *path)
                return Equation(equation.id, equation.expr, **_options(equation))
            rule = read(_ConstraintKeys, *path)
            return Constraint(rule.id, rule.expr, rule.message, **_options(rule))

    def _function(self, spec: _FunctionKeys) -> Function:
        try:
            fn = None if spec.fn is None else self._functions[spec.fn]
        except KeyError:
            raise GraphError(
                f"the function {quote(spec.fn)} was not passed in",
                correction="Name the file that defines it with --functions, or in Python, pass "
                f"functions={{{spec.fn!r}: ...}}.",
            ) from None
        return Function(
            spec.id, spec.output, spec.expr, fn=fn, inputs=spec.inputs, **_options(spec)
        )

    def _custom(self, path: _Path, kind: str, spec: dict[str, Any]) -> Relation:
        with self._at(*path):
            try:
                relation = self._kinds[kind](dict(spec))
            except GraphError:
                raise
            except Exception as error:
                raise GraphError(
                    f"the kind {kind!r} rejected it: {type(error).__name__}: {error}"
                ) from None
            if not isinstance(relation, Relation):
                raise GraphError(f"the kind {kind!r} gave {quote(relation)}, not a Relation")
            return relation

    def _test(self, index: int, test: _ExampleKeys) -> Example:
        path = ("tests", index)
        given, expect = self._cells((*path, "given")), self._cells((*path, "expect"))
        for key, values in (("given", given), ("expect", expect)):
            for name in values:
                with self._at(*path, key, name):
                    self._scope.select(name)
        name, line = test.name or test.description, self._document.line(*path)
        return Example(given, expect, tuple(test.expect_issues), test.tolerance, name, line)
