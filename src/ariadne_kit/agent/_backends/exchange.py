"""A request, its settings and its reply, in a form that belongs to no protocol."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ariadne_kit.text import without_middle

from .._endpoint import ModelEndpoint
from .._events import Price, Usage
from .._history import Block, Message, ToolUse
from .._quirks import Quirk, Stop
from .._tools import Tool

BYTES_PER_TOKEN = 4
# Copying and storing a session recurse through the arguments, and would fail at about 1,000.
_ARGUMENT_LEVELS = 100

OnText = Callable[[str], None]


class ModelSettings(Struct, kw_only=True):
    """Shared by a client's sessions, so that what one learns of the server serves them all."""

    endpoint: ModelEndpoint
    model: str
    api: Literal["chat", "responses"] | None
    context_window: int
    max_output_tokens: int | None
    thinking: int | Literal["adaptive"] | None
    extra_body: Mapping[str, Any]
    max_retries: int
    read_timeout: float
    price: Price | None
    quirks: frozenset[Quirk] = frozenset()
    """What the server has shown of itself by refusing a request."""


class ModelRequest(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()

    @property
    def is_worth_caching(self) -> bool:
        """Writing the cache costs extra, and a lone question would never read it."""
        return bool(self.tools) or len(self.messages) > 1

    @property
    def tokens(self) -> int:
        tools = [(tool.name, tool.description, tool.parameters) for tool in self.tools]
        return tokens((self.system, tools, self.messages))


class Reply(Struct, frozen=True, kw_only=True):
    blocks: tuple[Block, ...]
    reasoning: str
    stop: Stop
    reason: str
    """The provider's own word for why the reply ended."""
    usage: Usage = Usage()
    model: str | None = None
    """The model that the reply names, which need not be the one that was asked for."""
    explanation: str = ""
    """The provider's reason for a refusal, after which nothing in the reply may be used."""
    warning: str = ""


def tokens(value: object) -> int:
    """An estimate from the size in bytes, since no one tokenizer fits every model."""
    return len(msgspec.json.encode(value)) // BYTES_PER_TOKEN


def read_call(call_id: str, name: str, arguments: str, *, cut_off: bool) -> ToolUse:
    """A call from the text of its arguments, once they have all arrived."""
    call_id, arguments = whole(call_id), whole(arguments)
    try:
        args = msgspec.json.decode(arguments) if arguments.strip() or cut_off else None
        if isinstance(args, str):  # Encoded twice.
            args = msgspec.json.decode(args)
        if not isinstance(args, dict | None):
            problem = "they are not a JSON object"
        elif _is_too_deep(args):
            problem = f"they are nested over {_ARGUMENT_LEVELS} levels deep"
        else:
            return ToolUse(call_id, name, args or {})
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f"they are not valid JSON ({error})"
    if cut_off:
        problem = "the output limit cut them off; send less in one call"
    return ToolUse(
        call_id, name, {}, malformed=f"{problem}. Received: {without_middle(arguments, 200)}"
    )


def _is_too_deep(value: object, level: int = 1) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return level > _ARGUMENT_LEVELS or any(_is_too_deep(item, level + 1) for item in items)


def whole(text: str) -> str:
    """Joins the halves of characters that were split between two chunks."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
