"""What the protocols share: a connection, reading a stream, and the ways in which either fails."""

import codecs
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Protocol

import httpx2
import msgspec
import trio

from .._costs import Meter, has_price
from .._endpoint import ModelEndpoint, client_options
from .._failures import ModelError, classify, is_error
from .._quirks import Stop
from .._tools import Tool
from .exchange import ModelRequest, ModelSettings, OnText, Reply

DONE = "[DONE]"
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}

# Twice what the longest reply of any hosted model takes, at one event for each token.
_REPLY_BYTES = 64 * 2**20
# Reading to the end lets the connection serve the next request, but is not worth a wait.
_DRAIN_SECONDS = 1.0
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

# MCP allows these at the top of a tool's schema, where both providers refuse the whole request.
_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINERS, "enum", "not")


class StreamReader(Protocol):
    stop: Stop | None
    """Set once the server has said that the reply is whole."""

    def feed(self, event: object, /) -> bool:
        """Take an event's JSON, or `DONE`, and say whether it is the protocol's last."""

    def finish(self) -> Reply: ...


class Backend(ABC):
    """A connection to a model, for one run. It makes no retries of its own.

    Streams are read as plain JSON, not as the libraries' models: compatible servers leave out
    fields that those require.
    """

    library: ClassVar[Any]

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        endpoint = settings.endpoint
        if not settings.price:
            has_price(settings.model, endpoint.url)  # Loads the table here, off the loop.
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
            default_query=dict(httpx2.QueryParams(endpoint.query)),
            http_client=http,
            max_retries=0,
            timeout=httpx2.Timeout(settings.read_timeout, connect=_CONNECT_SECONDS),
        )

    @abstractmethod
    def key_headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def begin(
        self, request: ModelRequest, on_text: OnText
    ) -> tuple[str, dict[str, Any], StreamReader]:
        """The path to post to, the body, and a reader for the reply."""

    async def aclose(self) -> None:
        await self._client.close()

    async def stream(self, request: ModelRequest, on_text: OnText) -> Reply:
        """Get one reply. Raises ModelError, also if the stream ends before the reply is whole."""
        settings, meter = self.settings, Meter()
        cost = partial(
            meter.priced, settings.price, url=settings.endpoint.url, model=settings.model
        )
        try:
            reply = await self._exchange(request, meter, _by_whole_characters(on_text))
        except ModelError as error:
            error.usage = cost()
            raise
        return msgspec.structs.replace(reply, usage=cost(), model=meter.model)

    async def _exchange(self, request: ModelRequest, meter: Meter, on_text: OnText) -> Reply:
        endpoint = self.settings.endpoint
        path, body, reader = self.begin(request, on_text)
        try:
            stream = await self._client.post(
                path,
                content=msgspec.json.encode(body),  # Given `body`, the libraries would copy it all.
                cast_to=object,
                stream=True,
                stream_cls=self.library.AsyncStream[object],
            )
            async with stream:
                await _read_stream(stream.response, reader, meter, endpoint)
        except self.library.APIStatusError as error:
            raise classify(
                endpoint, error.status_code, error.body, error.response.headers
            ) from None
        except httpx2.SSEError:
            raise _endless_reply(endpoint) from None
        except (self.library.APIConnectionError, httpx2.HTTPError, OSError) as error:
            if reader.stop is None:
                message = f"The connection to {endpoint.display} failed: {_root_cause(error)}."
                raise ModelError("outage", message, retryable=True) from None
        except (ValueError, RecursionError) as error:
            message = f"{endpoint.display} sent a stream that cannot be read: {error}."
            raise ModelError("outage", message, retryable=True) from None
        if reader.stop is None:
            message = f"The stream from {endpoint.display} ended before the reply was complete."
            raise ModelError("outage", message, retryable=True)
        reply = reader.finish()
        if reply.stop == "abandoned":
            message = f"The reply from {endpoint.display} ended before it was complete"
            raise ModelError("outage", f"{message} ({reply.reason}).", retryable=True)
        if reply.stop == "garbled":
            message = f"{endpoint.display} could not read the model's tool call ({reply.reason})."
            raise ModelError("other", message, retryable=True)
        return reply

    async def _authorize(self, request: httpx2.Request) -> None:
        """Add the key. Away from the provider, drop headers that came from the environment."""
        endpoint = self.settings.endpoint
        if not (endpoint.is_home and endpoint.key):
            for name in set(request.headers) - _PLAIN_HEADERS:
                # Basic authentication comes from the base URL itself.
                if not request.headers[name].startswith("Basic "):
                    del request.headers[name]
        # At Anthropic's own address, the one header that its library has set is enough.
        if endpoint.key and not (endpoint.is_home and endpoint.provider == "anthropic"):
            request.headers.update(self.key_headers(endpoint.key))


async def _read_stream(
    response: httpx2.Response, reader: StreamReader, meter: Meter, endpoint: ModelEndpoint
) -> None:
    """Feed a stream to `reader` and `meter`. Broken JSON is a ValueError or a RecursionError.

    The libraries' own readers hide `[DONE]`, pass over events that have no name, fail on ones that
    have no data, and keep a line in memory however long it is.
    """
    content_type = response.headers.get("content-type", "")
    response.headers["content-type"] = "text/event-stream"  # Not every server labels its stream.
    size, has_ended = 0, False
    failure: Exception | None = None
    # Only a cancel unwinds httpx2's nested generators: leaving the loop would abandon them.
    with trio.CancelScope() as reading:
        async for event in httpx2.EventSource(response, _REPLY_BYTES):
            size += len(event.data)
            if has_ended or failure or not event.data.strip():
                continue
            try:
                if size > _REPLY_BYTES:
                    raise _endless_reply(endpoint)
                data = _decoded(event)
                meter.feed(data)
                if is_error(data) or event.event == "error":
                    raise classify(endpoint, 200, data, {})
                if has_ended := reader.feed(data):
                    reading.deadline = trio.current_time() + _DRAIN_SECONDS
            except (ModelError, ValueError, RecursionError) as error:
                failure = error
                reading.cancel()
    if failure:
        raise failure
    # This is no stream that was cut short, so a retry would not help.
    if not size and ("html" in content_type or "json" in content_type):
        what = "is a web page" if "html" in content_type else "sent JSON, not a stream"
        raise ModelError("other", f"{endpoint.display} {what}. Check the base URL.")


def _endless_reply(endpoint: ModelEndpoint) -> ModelError:
    return ModelError(
        "other",
        f"{endpoint.display} sent over {_REPLY_BYTES >> 20} MiB for one reply. "
        "If the model repeats itself, set max_output_tokens.",
    )


def _decoded(event: httpx2.ServerSentEvent) -> object:
    if event.data.startswith(DONE):
        return DONE
    try:
        # The standard library's parser, because half a character may end an event.
        return json.loads(event.data)
    except ValueError:
        if event.event != "error":
            raise
        return event.data


def describe_tool(tool: Tool, schema_key: str) -> dict[str, Any]:
    """Define a tool for a request. What providers refuse in a schema goes in the description."""
    schema, description = dict(tool.parameters), tool.description
    if rules := {key: schema.pop(key) for key in _NOT_AT_THE_TOP if key in schema}:
        description += f"\n\nThe arguments must also fit this JSON Schema: {json.dumps(rules)}"
        for branch in (branch for key in _COMBINERS for branch in rules.get(key, ())):
            if isinstance(branch, Mapping):
                # Branches may disagree on a property, so only its name is carried up.
                names: dict[str, Any] = {name: {} for name in branch.get("properties", ())}
                schema["properties"] = names | schema["properties"]
    return {"name": tool.name, "description": description, schema_key: schema}


def _by_whole_characters(on_text: OnText) -> OnText:
    """Holds back the first half of a surrogate pair until the next piece brings the second."""
    decoder = codecs.getincrementaldecoder("utf-16-le")("replace")

    def pass_on(piece: str) -> None:
        if text := decoder.decode(piece.encode("utf-16-le", "surrogatepass")):
            on_text(text)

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
