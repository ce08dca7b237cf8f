"""Turns a provider's error into what to do about it, for the SDK and for the gateway."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ariadne_kit.documents import printable
from ariadne_kit.runtime import seconds_of, timestamp
from ariadne_kit.text import without_middle

from ._endpoint import ModelEndpoint
from ._events import AgentFailed, FailureKind, Usage, kind_of_status
from ._quirks import STATUS_OF_TYPE, WINDOW, meaning_of
from ._resets import reset_time

_LONGEST_WAIT_SECONDS = 366 * 86400
_SEARCHED_CHARACTERS = 8_000


class ModelError(Exception):
    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(printable(message))
        self.kind: FailureKind = kind
        self.retryable = retryable
        self.retry_after = retry_after
        self.status: int | None = None
        """The HTTP status, if it was the server that refused the request."""
        self.usage = Usage()
        """What the server had counted for the request by the time that it failed."""

    def to_event(self) -> AgentFailed:
        wait = self.retry_after
        reset_at = None if wait is None else timestamp(time.time() + wait)
        return AgentFailed(message=str(self), kind=self.kind, reset_at=reset_at)


class ContextOverflow(ModelError):
    def __init__(self, message: str, window: int | None) -> None:
        super().__init__("other", message)
        self.window = window


class StaleThinking(ModelError):
    """The provider no longer accepts the signed or encrypted thinking of earlier turns.

    That holds only for the account that got it, and for the exact conversation before it.
    """


def is_error(event: object) -> bool:
    """Whether an event's JSON, in a stream that began with 200, reports a failure."""
    return isinstance(event, dict) and bool(
        event.get("error")
        or event.get("object") == "error"
        or event.get("type") in ("error", "response.failed")
    )


def read_failure(
    name: str, status: int, body: object, headers: Mapping[str, str], *, key: str | None = None
) -> ModelError:
    """What the server called `name` means by an error. A status of 200 is for one mid-stream."""
    error = _unwrapped(body)
    details = error if isinstance(error, dict) else {}
    said = str(details.get("message") or error or "no reason given")
    # OpenRouter's own message is only "Provider returned error".
    if isinstance(metadata := details.get("metadata"), dict) and metadata.get("raw"):
        said += f" ({metadata.get('provider_name') or 'the provider'}: {metadata['raw']})"
    said = " ".join(said.split())
    if key and len(key) >= 8:
        said = said.replace(key, "[REDACTED]")
    how = "failed mid-stream" if status == 200 else f"answered {status}"
    message = f"{name} {how}: {without_middle(said, 600).rstrip('.')}."
    if status == 200:
        status = _status_in_stream(details)
    failure = _failure(message, status, str(error)[:_SEARCHED_CHARACTERS], headers)
    failure.status = status
    return failure


def classify(
    endpoint: ModelEndpoint, status: int, body: object, headers: Mapping[str, str]
) -> ModelError:
    """`read_failure`, with advice on the settings of the built-in agent."""
    failure = read_failure(endpoint.display, status, body, headers, key=endpoint.key)
    advice = ""
    if failure.kind == "bad_key" and endpoint.key:
        advice = f" Check the key in {endpoint.key_source}."
    elif failure.kind == "bad_key":
        advice = (
            " No key was sent: name the variable that holds one with api_key_env (--api-key-env)."
        )
    elif status in (404, 405) or 300 <= status < 400:
        ending = ", which usually ends in /v1" if endpoint.provider == "openai" else ""
        advice = f" Check the model's name and the base URL{ending}."
    failure.args = (f"{failure}{advice}",)
    return failure


def _failure(message: str, status: int, error: str, headers: Mapping[str, str]) -> ModelError:
    meaning, wait = meaning_of(error), _retry_after(headers, error)
    if status == 402 or meaning == "usage_limit":
        return ModelError("usage_limit", message, retry_after=wait)
    if status == 413 or meaning == "over_the_rate" or (meaning == "overflow" and status != 429):
        window = WINDOW.search(error)
        return ContextOverflow(message, int(window[window.lastindex or 0]) if window else None)
    if meaning == "stale_thinking":
        return StaleThinking("other", message)
    kind = kind_of_status(status)
    if meaning in ("rate_limit", "outage", "bad_key"):
        kind = meaning
    elif meaning == "refusal" or (meaning == "permanent" and status >= 500):
        kind = "other"
    asked = headers.get("x-should-retry")
    passes = kind in ("rate_limit", "outage")
    # The makers' libraries also retry a 409, which is a lock that timed out.
    retryable = asked == "true" or (asked != "false" and (passes or status == 409))
    retryable = retryable and (passes or status not in (400, 401))
    return ModelError(kind, message, retryable=retryable, retry_after=wait)


def _unwrapped(body: Any) -> object:
    """Gemini puts its error in a list, and the Responses API puts one in its `response`."""
    if isinstance(body, list) and body:
        body = body[0]
    for key in ("response", "error"):
        if isinstance(body, dict):
            body = body.get(key) or body
    return body


def _status_in_stream(details: Mapping[str, object]) -> int:
    code = details.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return STATUS_OF_TYPE.get(str(code)) or STATUS_OF_TYPE.get(str(details.get("type")), 500)


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    now = time.time()
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - now,
        lambda: round(seconds_of(at) - now, 2) if (at := reset_time(text, now)) else math.nan,
    )
    for read in readings:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):
                return float(min(max(seconds, 0), _LONGEST_WAIT_SECONDS))
    return None
