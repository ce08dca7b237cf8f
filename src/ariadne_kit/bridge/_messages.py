"""What the two ends say to each other, apart from the journal's events."""

from typing import Annotated

from msgspec import Meta, Struct

from ariadne_kit.runtime import BaseEvent, TransientEvent

SEQ_HEADER = b"ariadne-since"
"""In the server's handshake: the `seq` after which the feed begins."""

NAME_LIMIT = 256

NORMAL_CLOSE = 1000
BAD_MESSAGE = 1008
FELL_BEHIND = 4410

Address = Annotated[str, Meta(min_length=1)]


class Cancel(Struct, frozen=True, tag="cancel", omit_defaults=True):
    """End the actor at this address and all below it. With an `id`, the bridge answers."""

    actor: Address
    id: str | int | None = None


class Watch(Struct, frozen=True, tag="watch"):
    """From now on, send the live output of these addresses and of no others."""

    actors: Annotated[tuple[Address, ...], Meta(max_length=NAME_LIMIT)]


ClientMessage = Cancel | Watch


class CancelFinished(TransientEvent, frozen=True, kw_only=True, tag="cancel.finished"):
    """The answer to a `cancel` that had an `id`, for its sender alone: the target is gone."""

    id: str | int
    target: str
    found: bool
    """Whether anything, running or pending, was there."""


EVENT_TYPES: tuple[type[BaseEvent], ...] = (CancelFinished,)
