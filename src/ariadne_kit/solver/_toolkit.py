"""A graph as tools for a model: their definitions, a system prompt and a dispatcher."""

import functools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any, Literal, cast, final

import msgspec

from ariadne_kit.errors import AriadneError, closest
from ariadne_kit.text import shortened

from . import _replies as replies
from ._arrays import abridged
from ._errors import InputError, quote
from ._explain import explain
from ._graph import Graph
from ._numbers import bits, decimal, public
from ._session import Session
from ._solution import Fact, Json, JsonObject, results_of
from ._stores import Assertion, InMemoryStore, SessionState, SessionStore
from ._threads import holding, in_thread
from ._tool_text import MAX_SWEPT, ToolSpec, system_prompt, tool_specs

MAX_SESSION_ID = 200
MAX_EXPLANATION_LINES = 200
_WARM_SESSIONS = 256


class _WarmSession:
    """A session that is kept between calls, so that it solves only what has changed."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.turn = threading.Lock()


@final
class Toolkit:
    """Calls may come from any thread. Those for one session take turns; others do not wait."""

    def __init__(self, graph: Graph, store: SessionStore | None = None) -> None:
        self.graph = graph
        self.store: SessionStore = InMemoryStore() if store is None else store
        self._slots: weakref.WeakValueDictionary[str, _WarmSession] = weakref.WeakValueDictionary()
        self._recent: OrderedDict[str, _WarmSession] = OrderedDict()
        self._lock = threading.Lock()

    @functools.cached_property
    def _specs(self) -> dict[str, ToolSpec]:
        return {spec.name: spec for spec in tool_specs(self.graph)}

    def definitions(self, format: Literal["anthropic", "openai"] = "anthropic") -> list[JsonObject]:
        """The tools, for the Messages API or for Chat Completions."""
        if format not in ("anthropic", "openai"):
            raise InputError(f"the format is 'anthropic' or 'openai', not {quote(format)}")
        key = "input_schema" if format == "anthropic" else "parameters"
        tools: list[JsonObject] = [
            {"name": spec.name, "description": spec.description, key: spec.schema}
            for spec in tool_specs(self.graph)
        ]
        return (
            tools if format == "anthropic" else [{"type": "function", "function": t} for t in tools]
        )

    def system_prompt(self) -> str:
        """Rules for using the tools, a glossary of the variables, and the relations."""
        return system_prompt(self.graph)

    def call(self, name: str, input: object = None, session_id: str = "default") -> JsonObject:
        """Run one tool on a mapping, or on the JSON text of one.

        This never raises: a failure comes back as `{"error": message}`, and changes nothing.
        """
        return self._call(name, input, session_id, threading.Event())

    async def call_async(
        self, name: str, input: object = None, session_id: str = "default"
    ) -> JsonObject:
        """Like `call`, under Trio or asyncio. Cancelling the task stops the solve's workers."""
        return await in_thread(lambda stop: self._call(name, input, session_id, stop))

    def _call(self, name: str, input: object, session_id: str, stop: threading.Event) -> JsonObject:
        try:
            arguments = _read_arguments(self._specs, name, input)
            slot = self._slot(session_id)
            with holding(slot.turn, stop):
                return self._run(slot.session, name, arguments, session_id, stop)
        except AriadneError as error:
            remedy = f". {error.correction}" if error.correction else ""
            return {"error": error.message + remedy}
        except Exception as error:  # A store of the caller's own can raise anything.
            return {"error": shortened(f"{type(error).__name__}: {error}", 500)}

    def _slot(self, session_id: str) -> _WarmSession:
        fits = isinstance(session_id, str) and 0 < len(session_id) <= MAX_SESSION_ID
        if not fits or not session_id.isprintable():
            raise InputError(
                f"a session id is 1 to {MAX_SESSION_ID} characters, not {quote(session_id)}"
            )
        with self._lock:
            slot = self._slots.get(session_id) or _WarmSession(self.graph.session())
            self._slots[session_id] = self._recent[session_id] = slot
            self._recent.move_to_end(session_id)
            if len(self._recent) > _WARM_SESSIONS:
                self._recent.popitem(last=False)
            return slot

    def _run(
        self,
        session: Session,
        tool: str,
        arguments: Mapping[str, object],
        session_id: str,
        stop: threading.Event,
    ) -> JsonObject:
        model = session._model
        target = cast(str, arguments.get("name", ""))
        if "name" in arguments:
            model.variables.select(target)
        state = self.store.load(session_id) or SessionState()
        changes = tool in ("set_values", "unset_values")
        values = _edit(session, state, arguments) if changes else state.values
        given = _restore(session, values)
        if changes or given != session._given or session._solution is None:
            session._change(given, session._given.keys() - given.keys(), stop)
        solution = session.solution
        if values != state.values:
            self.store.save(session_id, SessionState(values, state.revision), state.revision)
        if tool == "missing_for":
            options = session.missing_for(target)
            sets: list[Json] = [[*abridged(names)] for names in options]
            about = replies.about(solution, target) | replies.warnings(solution)
            return {**about, "options": sets, "truncated": options.truncated}
        if tool == "explain":
            lines = list(islice(explain(model, solution, target), MAX_EXPLANATION_LINES + 1))
            if len(lines) > MAX_EXPLANATION_LINES:
                lines[-1] = "… cut short; explain one of the values above for the rest"
            about = replies.about(solution, target) | replies.warnings(solution)
            return {**about, "explanation": "\n".join(lines)}
        if tool == "sweep":
            return _sweep(session, target, arguments, stop)
        if tool == "get_state" and arguments.get("names"):
            return {
                **replies.state(solution),
                "values": replies.elements(solution, _listed(arguments, "names")),
            }
        return replies.state(solution)


def _listed(arguments: Mapping[str, object], key: str) -> Sequence[Any]:
    items = arguments.get(key, [])
    # Small models often send a list as text.
    items = _decoded(items, key) if isinstance(items, str) and items.startswith("[") else items
    if not isinstance(items, list | tuple):
        raise InputError(f"{key} must be a list, not {quote(items)}")
    return items


def _sweep(
    session: Session, name: str, arguments: Mapping[str, object], stop: threading.Event
) -> JsonObject:
    scope, values = session._model.variables, _listed(arguments, "values")
    if not 0 < len(values) <= MAX_SWEPT:
        raise InputError(f"a sweep takes 1 to {MAX_SWEPT} values, not {len(values):,}")
    shown = _listed(arguments, "show") if arguments.get("show") else ()
    for each in shown:
        scope.select(each)
    solutions = session._sweep(scope.single(name), values, stop)
    return replies.sweep(name, values, solutions, [*dict.fromkeys(shown)] or results_of(solutions))


def _read_arguments(
    specs: Mapping[str, ToolSpec], tool: str, input: object
) -> Mapping[str, object]:
    if not isinstance(tool, str) or tool not in specs:
        raise InputError(f"unknown tool {quote(tool)}; {_hint(tool, tuple(specs))}")
    arguments = _decoded(input or {}, f"the input of {tool}")
    if not isinstance(arguments, Mapping):
        raise InputError(f"the input of {tool} must be an object, not {quote(arguments)}")
    schema: Mapping[str, Any] = specs[tool].schema
    expected = tuple(schema["properties"])
    for key in arguments:
        if key not in expected:
            raise InputError(f"{tool} has no argument {quote(key)}; {_hint(key, expected)}")
    for key in schema.get("required", ()):
        if key not in arguments:
            raise InputError(f"{tool} needs the argument {key!r}")
    return arguments


def _decoded(value: object, what: str) -> object:
    if not isinstance(value, str | bytes):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON: {shortened(str(error), 200)}") from None


def _hint(word: object, choices: tuple[str, ...]) -> str:
    guess = closest(word, choices) if isinstance(word, str) else None
    return f"did you mean {guess!r}?" if guess else f"expected {' or '.join(choices) or 'none'}"


def _edit(
    session: Session, state: SessionState, arguments: Mapping[str, object]
) -> dict[str, Assertion]:
    values = dict(state.values)
    if "values" in arguments:
        # Small models often send the inner object as text.
        changes, source = _decoded(arguments["values"], "values"), arguments.get("source") or "user"
        for name, value in changes.items() if isinstance(changes, Mapping) else ():
            if value is None and name in session._model.variables.declared:
                raise InputError(f"{name} is null; to retract a value, call unset_values")
        facts = session._read(changes, source)  # type: ignore[arg-type]
        values.update({name: _assertion(fact) for name, fact in facts.items()})
        # A value in an ambiguous unit is kept as it was written, and so keeps its warning.
        for name, value in cast(Mapping[str, object], changes).items():
            for each, text in session._model.variables.paired(name, value):
                if isinstance(text, str) and facts[each].warning:
                    values[each] = Assertion(text, facts[each].source)
    for name in _listed(arguments, "names"):
        # A stored name that the graph no longer has can still be retracted.
        stored = isinstance(name, str) and name in values
        for each in [name] if stored else session._model.variables.select(name)[0]:
            values.pop(each, None)
    return values


def _assertion(fact: Fact) -> Assertion:
    value = fact.value
    if isinstance(value, Fraction) and decimal(float(value)) != value and bits(value) < 600:
        return Assertion(str(value), fact.source)
    return Assertion(public(value), fact.source)


def _restore(session: Session, values: Mapping[str, Assertion]) -> dict[str, Fact]:
    given = {}
    for name, assertion in values.items():
        try:
            scope = session._model.variables
            variable, value = scope.named(scope.single(name)), assertion.value
            warning = variable._warning(value) or ""
            given[name] = Fact(variable.read(value), assertion.source, warning=warning)
        except InputError as error:
            message = f"the stored session does not fit this graph: {error.message}"
            raise InputError(f"{message}. Unset {name!r}, or use another session") from None
    return given
