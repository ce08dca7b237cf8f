"""Reads what a request used from the provider's reply, and works out what that cost."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, structs

from ._endpoint import is_loopback
from ._events import Dollars, Price, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Nobody can run these at home, so an unknown address that serves one is taken for a proxy.
_CLOSED_MODEL = re.compile(r"claude|gpt-(?!oss)|chatgpt|codex|o\d|gemini|grok")
# Ollama and LM Studio, where a local model is often given a hosted model's name to please a tool.
_LOCAL_PORTS = (11434, 1234)
# Anthropic and OpenAI charge these multiples of the input price for writing to their caches.
_CACHE_WRITE, _HOUR_CACHE_WRITE = 1.25, 2.0
_XAI_TICKS_PER_DOLLAR = 1e10


_Tokens = Annotated[int, Meta(ge=0, lt=2**53)]


class _Surcharges(Struct, frozen=True):
    """What changes a request's price, and is not in its `Usage`."""

    hour_cache_writes: int = 0
    web_searches: int = 0
    tier: dict[str, str] = {}


class Meter:
    """Counts one request from its reply, on OpenAI's two protocols, Anthropic's or Gemini's."""

    def __init__(self) -> None:
        self.model: str | None = None
        """The model that the reply names, which need not be the one that was asked for."""
        self._figures: dict[str, Any] = {}

    def feed(self, data: object) -> None:
        """Take the JSON of a streamed event or of a whole reply. Anything else is passed over."""
        for event in data if isinstance(data, list) else [data]:
            if isinstance(event, dict):
                for part in (event, event.get("response"), event.get("message")):
                    if isinstance(part, dict):
                        self._note(part)

    def _note(self, part: dict[str, Any]) -> None:
        if isinstance(model := part.get("model") or part.get("modelVersion"), str):
            self.model = model
        if tier := part.get("service_tier"):
            self._figures["service_tier"] = tier
        if isinstance(figures := part.get("usage") or part.get("usageMetadata"), dict):
            # Each figure is a total so far, but a later event may give null or 0 in its place.
            for name, value in figures.items():
                if value or self._figures.get(name) is None:
                    self._figures[name] = value

    def _figure(self, *paths: str, kind: Any = _Tokens) -> Any:
        """The first valid figure at one of these dotted paths, or None."""
        for path in paths:
            with suppress(KeyError, TypeError, msgspec.ValidationError):
                value: Any = self._figures
                for key in path.split("."):
                    value = value[key]
                return msgspec.convert(value, kind, strict=False)
        return None

    @property
    def usage(self) -> Usage:
        """The figures so far, with a cost only if the provider gave one."""
        figure = self._figure
        read, written = figure("cache_read_input_tokens"), figure("cache_creation_input_tokens")
        prompt = figure("prompt_tokens", "promptTokenCount")
        if prompt is None and (uncached := figure("input_tokens")) is not None:
            prompt = uncached + (read or 0) + (written or 0)  # Anthropic counts these apart.
        if not prompt:  # No request has no input: such a server sends zeros, and does not count.
            return Usage()
        prompt += figure("toolUsePromptTokenCount") or 0
        output = figure("completion_tokens", "output_tokens", "candidatesTokenCount")
        thoughts = figure("thoughtsTokenCount")
        if thoughts:
            output = (output or 0) + thoughts
        # Gemini and xAI leave reasoning out of the output, but not out of the total.
        if (total := figure("total_tokens", "totalTokenCount") or 0) >= prompt:
            output = max(output or 0, total - prompt)
        cost = self._reported_cost()
        return Usage(
            input_tokens=prompt,
            output_tokens=output,
            cached_tokens=figure(
                "prompt_tokens_details.cached_tokens",
                "input_tokens_details.cached_tokens",
                "cache_read_input_tokens",
                "prompt_cache_hit_tokens",
                "cachedContentTokenCount",
            ),
            cache_write_tokens=figure(
                "prompt_tokens_details.cache_write_tokens",
                "input_tokens_details.cache_write_tokens",
                "cache_creation_input_tokens",
            ),
            reasoning_tokens=figure(
                "completion_tokens_details.reasoning_tokens",
                "output_tokens_details.reasoning_tokens",
                "output_tokens_details.thinking_tokens",
                "thoughtsTokenCount",
            ),
            cost_usd=cost,
            cost_source=None if cost is None else "reported",
        )

    def _reported_cost(self) -> float | None:
        if ticks := self._figure("cost_in_usd_ticks"):
            return float(ticks / _XAI_TICKS_PER_DOLLAR)
        cost: float | None = self._figure("cost", "cost.total_cost", kind=Dollars)
        # With the user's own key for the provider behind it, OpenRouter's cost is just its fee.
        if cost is not None and self._figures.get("is_byok"):
            upstream = self._figure("cost_details.upstream_inference_cost", kind=Dollars)
            return None if upstream is None else cost + upstream
        return cost

    def priced(self, price: Price | None, *, url: str, model: str | None = None) -> Usage:
        """The usage with its cost, for a request to `url` that asked for `model`."""
        tier = {key: self._figure(key, kind=str) for key in ("service_tier", "speed")}
        surcharges = _Surcharges(
            self._figure("cache_creation.ephemeral_1h_input_tokens") or 0,
            self._figure("server_tool_use.web_search_requests") or 0,
            {key: value for key, value in tier.items() if value},
        )
        return priced(self.usage, price, model=self.model or model, url=url, extra=surcharges)


def priced(
    usage: Usage,
    price: Price | None,
    *,
    model: str | None = None,
    url: str | None = None,
    summed: bool = False,
    extra: _Surcharges = _Surcharges(),  # noqa: B008
) -> Usage:
    """`usage` with the cost that was reported, or else by `price`, or else by the price table.

    Without a `url`, the model is taken to be at its maker's. Set `summed` for the total of many
    requests, whose size says nothing of whether any one of them reached a long-context rate.
    """
    if usage.cost_usd is not None:
        return structs.replace(usage, cost_source=usage.cost_source or "reported")
    if usage.input_tokens is None or usage.output_tokens is None:
        return usage
    read = min(usage.cached_tokens or 0, usage.input_tokens)
    written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
    for_an_hour = min(extra.hour_cache_writes, written)
    if price:
        write_units = (written - for_an_hour) * _CACHE_WRITE + for_an_hour * _HOUR_CACHE_WRITE
        stated = price.cache_write
        millionths = (
            (usage.input_tokens - read - written) * price.input
            + read * (price.input if price.cached is None else price.cached)
            + (write_units * price.input if stated is None else written * stated)
            + usage.output_tokens * price.output
        )
        return structs.replace(usage, cost_usd=millionths / 1e6, cost_source="price")
    if not (model and (listing := _listing(model, url))):
        return usage

    import genai_prices
    from genai_prices.types import ModelPrice, TieredPrices

    entry, notes = listing
    rates = entry.get_prices(datetime.now(UTC), extra.tier)
    tiered = {key: rate for key, rate in vars(rates).items() if isinstance(rate, TieredPrices)}
    starts = [tier.start for rate in tiered.values() for tier in rate.tiers]
    if summed and any(usage.input_tokens > start for start in starts):
        rates = ModelPrice(**vars(rates) | {key: rate.base for key, rate in tiered.items()})
        notes += " at short-context rates"
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=for_an_hour,
        output_tokens=usage.output_tokens,
        web_searches=extra.web_searches,
    )
    return structs.replace(
        usage,
        cost_usd=float(rates.calc_price(counts)["total_price"]),
        cost_source=f"genai-prices {genai_prices.__version__}{notes}",
    )


def has_price(model: str | None, url: str | None = None) -> bool:
    """Whether requests will have a cost without a `price`. With no `model`, whether any may.

    The first call may load the table, which takes a third of a second: keep it off the loop.
    """
    if url and urlsplit(url).hostname == "openrouter.ai":  # It reports the cost of each request.
        return True
    return _listing(model or "gpt-5", url if model else None) is not None


def _listing(model: str, url: str | None) -> "tuple[ModelInfo, str] | None":
    """The table's entry for a model at an address, and what was assumed in order to find it."""
    address = urlsplit(url or "")
    bare = model.lower().rpartition("/")[2]  # Proxies put the maker first: `anthropic/claude-…`.
    is_closed = _CLOSED_MODEL.match(bare) and address.port not in _LOCAL_PORTS
    if not is_closed and (url is None or is_loopback(address.hostname or "")):
        return None

    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    with suppress(LookupError):
        host = None
        with suppress(LookupError):
            host = table.find_provider(None, None, url)
        if host:
            return table.find_provider_model(model.removeprefix("models/"), host, None, None)[1], ""
        if is_closed:
            maker, entry = table.find_provider_model(bare, None, None, None)
            return entry, f" assuming {maker.name}'s list price" if url else ""
    return None
