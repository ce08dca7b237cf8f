"""Follow and steer an actor tree from another process, over WebSocket.

The server claims a port (`_port`), checks each request (`_connection`) and gives each subscriber a
cursor into the journal (`_feed`). The client (`_client`, `_dialing`) resumes from
its last `seq`. `_blocking` has both for programs without Trio. The protocol is in
docs/reference/events.md.

Only `__all__` is public. The other names are for Ariadne's own packages, and may change.
"""

from ._blocking import SyncSubscription, open_bridge_sync, subscribe_sync
from ._client import Subscription, cancel_actor as cancel_actor, subscribe
from ._endpoint import BridgeError, Endpoint
from ._port import ListenOptions, Port as Port
from ._protocol import EVENT_TYPES as EVENT_TYPES, ReceivedEvent, Selection as Selection
from ._server import open_bridge, serve_port as serve_port

__all__ = [
    "BridgeError",
    "Endpoint",
    "ListenOptions",
    "ReceivedEvent",
    "Subscription",
    "SyncSubscription",
    "open_bridge",
    "open_bridge_sync",
    "subscribe",
    "subscribe_sync",
]
