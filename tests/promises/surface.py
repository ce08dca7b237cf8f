"""The public surface, one fact a line. `python -m tests.promises.surface` prints today's."""

import importlib
import inspect

from cyclopts import Parameter

from ariadne_kit.app.event_schema import all_events_schema
from ariadne_kit.cli._commands import build_app

MODULES = [
    "ariadne_kit.agent",
    "ariadne_kit.bridge",
    "ariadne_kit.runtime",
    "ariadne_kit.solver",
    "ariadnet",
    "ariadnet.mcp_server",
    "ariadnet.tools",
]
# Users get these from a function, and never construct them.
MADE_BY_FUNCTIONS = {
    "ariadne_kit.agent.Client",
    "ariadne_kit.agent.Session",
    "ariadne_kit.bridge.Subscription",
    "ariadne_kit.bridge.SyncSubscription",
    "ariadne_kit.runtime.Actor",
    "ariadne_kit.runtime.Cursor",
}


def surface():
    facts, described = set(), set()
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            facts.add(path)
            if id(value) not in described:
                described.add(id(value))
                facts.update(_members(path, value))
    facts.update(_commands("ariadne", build_app()))
    for kind, shape in all_events_schema()["$defs"].items():
        facts.update(f"event {kind}: {field}" for field in shape.get("properties", ()))
    return facts


def _members(path, value):
    if inspect.isfunction(value):
        parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
        for position, parameter in enumerate(parameters):
            by_name = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
            yield f"{path}({'' if by_name else f'{position}: '}{parameter.name})"
    elif inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("ariadne")]
        for base in ours:
            for name in {*vars(base), *inspect.get_annotations(base)}:
                constructor = name == "__init__" and path not in MADE_BY_FUNCTIONS
                if constructor or not name.startswith("_"):
                    yield f"{path}.{name}"
                    yield from _members(f"{path}.{name}", vars(base).get(name))


def _commands(path, app):
    yield path
    if app.default_command:
        arguments = app.assemble_argument_collection(default_parameter=Parameter(negative=()))
        yield from (f"{path} {n}" for a in arguments if a.show for n in a.names if n[0] == "-")
    for name in app:
        if not name.startswith("-"):
            yield from _commands(f"{path} {name}", app[name])


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
