"""What the two ends agree on: the messages, the choice of events, and an event as it arrives."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Self, final

import msgspec
from msgspec import Meta, Struct

from ariadne_kit.runtime import BaseEvent, TransientEvent, is_within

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


class Selection(Struct, frozen=True, kw_only=True):
    """Which events a subscriber wants: by default, every stored one and no transient one."""

    types: tuple[str, ...] = ()
    """Only these types, where `tool.*` is a family. A transient type must be named in full."""
    actors: tuple[str, ...] = ()
    """Only events from these addresses and below."""
    output: tuple[str, ...] = ()
    """Also the transient events from these addresses and below, whatever the other two say."""

    @classmethod
    def parse(
        cls, *, types: Iterable[str] = (), actors: Iterable[str] = (), output: Iterable[str] = ()
    ) -> Self:
        """From names as people write them: alone, in a list, or several joined by commas."""
        return cls(types=_names(types), actors=_names(actors), output=_names(output))

    def wants_stored(self, kind: str, actor: str) -> bool:
        return self._has_type(kind) and self._has_actor(actor)

    def wants_transient(self, kind: str, actor: str) -> bool:
        named = kind in self.types and self._has_actor(actor)
        return named or any(is_within(actor, address) for address in self.output)

    def _has_type(self, kind: str) -> bool:
        return (
            not self.types
            or kind in self.types
            or any(name.endswith("*") and kind.startswith(name[:-1]) for name in self.types)
        )

    def _has_actor(self, actor: str) -> bool:
        return not self.actors or any(is_within(actor, address) for address in self.actors)


ANSWERS_ONLY = Selection(types=("cancel.finished",))
"""The selection of a client that has come only to cancel something."""


def _names(given: Iterable[str]) -> tuple[str, ...]:
    joined = given if isinstance(given, str) else ",".join(given)
    return tuple(dict.fromkeys(filter(None, (name.strip(" /") for name in joined.split(",")))))


class _Envelope(msgspec.Struct):
    type: str
    actor: str
    seq: int | None = None


_decode_header = msgspec.json.Decoder(_Envelope).decode
_split_frame = msgspec.json.Decoder(list[msgspec.Raw]).decode


@final
class ReceivedEvent(Mapping[str, Any]):
    """A read-only mapping of the event's fields, so that types unknown to this version pass too.

    `data` is the event's JSON, byte for byte as in the journal. A transient event's `seq` is None.
    """

    def __init__(self, data: bytes) -> None:
        header = _decode_header(data)
        self.seq = header.seq
        self.type = header.type
        self.actor = header.actor
        self.data = data

    @property
    def time(self) -> str:
        return str(self["time"])

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return msgspec.json.decode(self.data, type=dict[str, Any])

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"ReceivedEvent({self.data.decode()})"


def events_in(frame: str | bytes) -> list[ReceivedEvent]:
    return [ReceivedEvent(bytes(raw)) for raw in _split_frame(frame)]
