"""A graph as tools for a model, and the stores for its sessions."""

from ariadne_kit.solver import (
    Assertion,
    ConcurrentModificationError,
    InMemoryStore,
    SessionState,
    SessionStore,
    SQLiteStore,
    Toolkit,
)

__all__ = [
    "Assertion",
    "ConcurrentModificationError",
    "InMemoryStore",
    "SQLiteStore",
    "SessionState",
    "SessionStore",
    "Toolkit",
]
