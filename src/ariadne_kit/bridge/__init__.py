"""Follow and steer an actor tree from another process, over WebSocket. See docs/events.md."""

from ._endpoint import BridgeError, Endpoint
from ._messages import EVENT_TYPES
from ._port import ListenOptions, Port
from ._selection import Selection
from ._server import open_bridge

__all__ = [
    "EVENT_TYPES",
    "BridgeError",
    "Endpoint",
    "ListenOptions",
    "Port",
    "Selection",
    "open_bridge",
]
