"""Follow and steer an actor tree from another process, over WebSocket.

The server claims a port (`_port`), checks each request (`_admission`) and gives each subscriber a
cursor into the journal (`_feed`, `_connection`). The client (`_client`, `_dialing`) resumes from
its last `seq`. `_blocking` has both for programs without Trio. The protocol is in docs/events.md.
"""

from ._blocking import SyncSubscription, open_bridge_sync, subscribe_sync
from ._client import Subscription, cancel_actor, subscribe
from ._endpoint import BridgeError, Endpoint
from ._messages import EVENT_TYPES
from ._port import ListenOptions, Port
from ._received import ReceivedEvent
from ._schema import event_schema
from ._selection import Selection
from ._server import open_bridge

__all__ = [
    "EVENT_TYPES",
    "BridgeError",
    "Endpoint",
    "ListenOptions",
    "Port",
    "ReceivedEvent",
    "Selection",
    "Subscription",
    "SyncSubscription",
    "cancel_actor",
    "event_schema",
    "open_bridge",
    "open_bridge_sync",
    "subscribe",
    "subscribe_sync",
]
