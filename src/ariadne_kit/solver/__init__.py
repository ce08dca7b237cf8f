"""Exact bookkeeping for agents. Users import it as `ariadnet`.

A `Graph` holds variables and relations, and a `Session` the values for one task. On each change
the planner (`_planner`) orders the relations into steps, `_running` runs those that the
change reaches, `_methods` proposes roots, and `_steps` believes only those that satisfy their
equations. `_recovery` takes over where a step is ambiguous or singular, `_cases` tries discrete
values, and `_pool` sends heavy blocks to worker processes. An array's elements are ordinary
variables (`_arrays`), and the rows of an indexed relation ordinary relations (`_indexing`).
`_dimensions` converts units, and `_ambiguity` decides where one can be read in two ways.
`Toolkit` and `create_server` put all this before a model.

Importing this package loads no YAML parser, Trio, numpy, scipy, sympy, FLINT, pint or MCP. Its own
modules for units, indexed relations, searches and joint systems also wait until a graph needs them.
"""

import importlib
from typing import TYPE_CHECKING

# The names that are imported `as` themselves are for the command line, and are not public.
from ._arrays import by_stem as by_stem, stem as stem
from ._errors import ConcurrentModificationError, GraphError, InputError, SolveCancelled
from ._graph import Example, Graph
from ._missing import Options
from ._model import Settings
from ._relations import Constraint, Equation, Function, Relation
from ._session import Session
from ._solution import (
    Issue,
    Solution,
    Value,
    alike as alike,
    results_of as results_of,
    warnings_of as warnings_of,
)
from ._tables import Table
from ._variables import Variable

if TYPE_CHECKING:
    from ._check import CheckReport, check
    from ._events import EVENT_TYPES, SolveBlock, SolveFinished, SolveStarted
    from ._files import load, loads
    from ._mcp import create_server, serve_http, serve_stdio
    from ._stores import Assertion, InMemoryStore, SessionState, SessionStore, SQLiteStore
    from ._toolkit import Toolkit

_LAZY = {
    "_check": ("CheckReport", "check"),
    "_events": ("EVENT_TYPES", "SolveBlock", "SolveFinished", "SolveStarted"),
    "_files": ("load", "loads"),
    "_mcp": ("create_server", "serve_http", "serve_stdio"),
    "_stores": ("Assertion", "InMemoryStore", "SQLiteStore", "SessionState", "SessionStore"),
    "_toolkit": ("Toolkit",),
}

__all__ = [
    "EVENT_TYPES",
    "Assertion",
    "CheckReport",
    "ConcurrentModificationError",
    "Constraint",
    "Equation",
    "Example",
    "Function",
    "Graph",
    "GraphError",
    "InMemoryStore",
    "InputError",
    "Issue",
    "Options",
    "Relation",
    "SQLiteStore",
    "Session",
    "SessionState",
    "SessionStore",
    "Settings",
    "Solution",
    "SolveBlock",
    "SolveCancelled",
    "SolveFinished",
    "SolveStarted",
    "Table",
    "Toolkit",
    "Value",
    "Variable",
    "check",
    "create_server",
    "load",
    "loads",
    "serve_http",
    "serve_stdio",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(importlib.import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
