"""What the solver raises. Anything wrong with the mathematics is an `Issue` instead."""

from ariadne_kit.errors import AriadneError

_QUOTE_LIMIT = 60


class GraphError(AriadneError, ValueError):
    """A graph, or one of its expressions, is not well formed."""

    def __init__(self, message: str, *, correction: str | None = None) -> None:
        super().__init__("GRAPH_INVALID", message, correction=correction)


class InputError(AriadneError, ValueError):
    """A name or a value that the graph does not accept. The session is unchanged."""

    def __init__(self, message: str) -> None:
        super().__init__("INPUT_INVALID", message)


class ConcurrentModificationError(AriadneError):
    """A session was saved by someone else since it was loaded."""

    def __init__(self, session_id: str) -> None:
        super().__init__(
            "SESSION_MODIFIED",
            f"session {quote(session_id)} was changed by another writer",
            correction="Load it again and repeat the change.",
        )


class SolveCancelled(AriadneError):
    """`Session.cancel` stopped the solve. The session is unchanged."""

    def __init__(self) -> None:
        super().__init__("SOLVE_CANCELLED", "the solve was cancelled")


def quote(value: object) -> str:
    """A `repr` that is safe to put in a message, however large the value."""
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an integer of {value.bit_length()} bits"
    if not isinstance(value, str | int | float | None):
        return f"a {type(value).__name__}"
    text = repr(value[:_QUOTE_LIMIT] if isinstance(value, str) else value)
    return text if len(text) <= _QUOTE_LIMIT else f"{text[: _QUOTE_LIMIT - 1]}…"
