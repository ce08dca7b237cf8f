"""What the two protocols share: one request, one streamed reply, and the ways that can fail."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

import msgspec
from msgspec import Struct

from .._endpoint import Endpoint
from .._events import Usage
from .._history import Block, Message, ToolUse, clip
from .._http import client_options
from .._tools import Tool
from .failures import ModelError, classify

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 15.0
_PLAIN_HEADERS = {
    "accept",
    "accept-encoding",
    "anthropic-version",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
}

Stop = Literal["finished", "length", "refusal"]
OnText = Callable[[str], None]


class ModelSettings(Struct, kw_only=True):
    """Shared by a client's sessions, so that what one learns of the server serves them all."""

    endpoint: Endpoint
    model: str
    context_window: int
    max_output_tokens: int | None
    thinking: int | Literal["adaptive"] | None
    extra_body: Mapping[str, Any]
    max_retries: int
    read_timeout: float
    asks_for_usage: bool = True
    returns_reasoning: bool = False


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()


class Reply(Struct, frozen=True, kw_only=True):
    blocks: tuple[Block, ...]
    reasoning: str
    stop: Stop
    usage: Usage
    explanation: str = ""
    """The provider's reason for a refusal, after which nothing in the reply may be used."""


class StreamReader(Protocol):
    stop: Stop | None
    """Set once the server has said that the reply is whole."""

    def feed(self, event: object, /) -> None: ...
    def finish(self) -> Reply: ...


class Backend(ABC):
    """A connection to a model, for one run. It makes no retries of its own.

    Streams are read as plain JSON, not as the libraries' models: compatible servers leave out
    fields that those require.
    """

    library: ClassVar[Any]
    path: ClassVar[str]

    def __init__(self, settings: ModelSettings) -> None:
        import httpx2

        self.settings = settings
        endpoint = settings.endpoint
        http = self.library.DefaultAsyncHttpxClient(
            # A redirect would carry the key to an address that nobody chose.
            follow_redirects=False,
            event_hooks={"request": [self._authorize]},
            **client_options(endpoint.url),
        )
        self._client = self.library.AsyncClient(
            # With no key at all, the libraries would look for the user's own.
            api_key=endpoint.key or "unused",
            base_url=endpoint.url,
            http_client=http,
            max_retries=0,
            timeout=httpx2.Timeout(settings.read_timeout, connect=_CONNECT_SECONDS),
        )

    @abstractmethod
    def key_headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def encode(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def reader(self, on_text: OnText) -> StreamReader: ...

    async def aclose(self) -> None:
        await self._client.close()

    async def stream(self, request: Request, on_text: OnText) -> Reply:
        """Raises ModelError, also when the stream ends before the server says that it is whole."""
        import httpx2

        endpoint = self.settings.endpoint
        reader = self.reader(_by_whole_characters(on_text))
        try:
            await self._read(self.encode(request) | dict(self.settings.extra_body), reader)
        except self.library.APIStatusError as error:
            raise classify(
                endpoint, error.status_code, error.body, error.response.headers
            ) from None
        except (self.library.APIConnectionError, httpx2.HTTPError, OSError) as error:
            if reader.stop is None:
                message = f"The connection to {endpoint.display} failed: {_root_cause(error)}."
                raise ModelError("outage", message, retryable=True) from None
        except self.library.APIError as error:
            raise classify(endpoint, 200, error.body, {}) from None
        except ValueError as error:
            message = f"{endpoint.display} sent a stream that cannot be read: {error}."
            raise ModelError("outage", message, retryable=True) from None
        if reader.stop is None:
            message = f"The stream from {endpoint.display} ended before the reply was complete."
            raise ModelError("outage", message, retryable=True)
        return reader.finish()

    async def _read(self, body: dict[str, Any], reader: StreamReader) -> None:
        stream = await self._client.post(
            self.path,
            body=body,
            cast_to=object,
            stream=True,
            stream_cls=self.library.AsyncStream[object],
        )
        async with stream:
            is_empty = True
            async for event in stream:
                is_empty = False
                reader.feed(event)
        content_type = stream.response.headers.get("content-type", "")
        # Waiting would not help, as it may with a stream that was cut.
        if is_empty and ("html" in content_type or "json" in content_type):
            what = "is a web page" if "html" in content_type else "sent JSON, not a stream"
            address = self.settings.endpoint.display
            raise ModelError("other", f"{address} {what}. Check the base URL.")

    async def _authorize(self, request: "httpx2.Request") -> None:
        """The libraries add headers from the environment that only their maker should see."""
        endpoint = self.settings.endpoint
        if endpoint.is_home and endpoint.key:
            return
        for name in set(request.headers) - _PLAIN_HEADERS:
            # Basic authentication comes from the base URL itself.
            if not request.headers[name].startswith("Basic "):
                del request.headers[name]
        if endpoint.key:
            request.headers.update(self.key_headers(endpoint.key))


def read_call(call_id: str, name: str, arguments: str, *, cut_off: bool) -> ToolUse:
    """A call from the text of its arguments, once they have all arrived."""
    try:
        args = msgspec.json.decode(whole(arguments)) if arguments.strip() or cut_off else None
        if isinstance(args, str):  # Encoded twice.
            args = msgspec.json.decode(args)
        if args is None or isinstance(args, dict):
            return ToolUse(call_id, name, args or {})
        problem = "they are not a JSON object"
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f"they are not valid JSON ({error})"
    if cut_off:
        problem = "the output limit cut them off; send less in one call"
    return ToolUse(call_id, name, {}, malformed=f"{problem}. Received: {clip(arguments, 200)}")


def whole(text: str) -> str:
    """Joins the halves of characters that were split between two chunks."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _by_whole_characters(on_text: OnText) -> OnText:
    half = ""

    def pass_on(piece: str) -> None:
        nonlocal half
        piece = half + piece
        half = piece[-1:] if "\ud800" <= piece[-1:] <= "\udbff" else ""
        if piece := piece.removesuffix(half):
            on_text(whole(piece))

    return pass_on


def _cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    return error.__cause__ or error.__context__


def _root_cause(error: BaseException) -> str:
    if "Timeout" in type(error).__name__:
        return "it timed out"
    text = str(error)
    while cause := _cause_of(error):
        error = cause
        text = getattr(error, "strerror", None) or str(error) or text
    return text.rstrip(".") or type(error).__name__
