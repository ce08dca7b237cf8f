"""The agent SDK: a client makes sessions, and a session's runs stream events.

A run (`_run`) is an actor whose children are turns (`_turns`), whose children are tool calls
(`_calls`). It reaches the model through a backend (`_backends`), and the host through `_loops`.
Only the events are imported at once, so that programs that merely read them need not wait.

Only `__all__` is public. The other names are for Ariadne's own packages, and may change.
"""

import importlib
from typing import TYPE_CHECKING

from ._events import (
    EVENT_TYPES as EVENT_TYPES,
    AgentEvent,
    AgentFailed,
    AgentWarning,
    ApprovalRequired,
    ApprovalResolved,
    Decision,
    FailureKind,
    MessageCompleted,
    MessageDelta,
    Observation,
    Price,
    StatusChanged,
    ToolCalled,
    ToolFinished,
    TurnCompleted,
    Usage,
    UsageReported,
    add_up as add_up,
)

if TYPE_CHECKING:
    from ._calls import ApprovalHandler
    from ._client import (
        DEFAULT_TURNS as DEFAULT_TURNS,
        Client,
        create_ariadne,
        create_aricode,
        create_client,
        preload as preload,
    )
    from ._costs import Meter as Meter, has_price as has_price, priced as priced
    from ._definitions import define_tool
    from ._endpoint import client_options as client_options, without_keys as without_keys
    from ._failures import is_error as is_error, read_failure as read_failure
    from ._history import SessionState
    from ._mcp import open_mcp_tools
    from ._quirks import stop_of as stop_of
    from ._registry import ToolRegistry, create_tool_registry
    from ._run import RunResult
    from ._session import Session
    from ._solver import solver_tools
    from ._stores import InMemorySessionStore, SessionStore, WorkspaceSessionStore
    from ._tools import Policy, Tool, ToolContext, ToolError, ToolMetadata

_LAZY = {
    "_calls": ("ApprovalHandler",),
    "_client": (
        "DEFAULT_TURNS",
        "Client",
        "create_aricode",
        "create_ariadne",
        "create_client",
        "preload",
    ),
    "_costs": ("Meter", "has_price", "priced"),
    "_definitions": ("define_tool",),
    "_endpoint": ("client_options", "without_keys"),
    "_failures": ("is_error", "read_failure"),
    "_history": ("SessionState",),
    "_mcp": ("open_mcp_tools",),
    "_quirks": ("stop_of",),
    "_registry": ("ToolRegistry", "create_tool_registry"),
    "_run": ("RunResult",),
    "_session": ("Session",),
    "_solver": ("solver_tools",),
    "_stores": ("InMemorySessionStore", "SessionStore", "WorkspaceSessionStore"),
    "_tools": ("Policy", "Tool", "ToolContext", "ToolError", "ToolMetadata"),
}

__all__ = [
    "AgentEvent",
    "AgentFailed",
    "AgentWarning",
    "ApprovalHandler",
    "ApprovalRequired",
    "ApprovalResolved",
    "Client",
    "Decision",
    "FailureKind",
    "InMemorySessionStore",
    "MessageCompleted",
    "MessageDelta",
    "Observation",
    "Policy",
    "Price",
    "RunResult",
    "Session",
    "SessionState",
    "SessionStore",
    "StatusChanged",
    "Tool",
    "ToolCalled",
    "ToolContext",
    "ToolError",
    "ToolFinished",
    "ToolMetadata",
    "ToolRegistry",
    "TurnCompleted",
    "Usage",
    "UsageReported",
    "WorkspaceSessionStore",
    "create_ariadne",
    "create_aricode",
    "create_client",
    "create_tool_registry",
    "define_tool",
    "open_mcp_tools",
    "solver_tools",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
