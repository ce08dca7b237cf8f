"""What an attempt's requests add up to, and whether their errors are the provider's doing."""

import math
from collections import deque
from collections.abc import Awaitable, Callable

import trio

from ariadne_kit.agent import AgentFailed, Price, Usage, UsageReported, add_up
from ariadne_kit.documents import printable
from ariadne_kit.records.events import MissingFigure
from ariadne_kit.records.spending import at_least
from ariadne_kit.text import counted

from .exchange import Exchange, RelayedRequest

_NOTHING = Usage(input_tokens=0, output_tokens=0, cost_usd=0.0)
_MOST_MODELS = 32
# A model takes seconds to answer, so only a loop that does not wait for it gets this far.
_FLOOD_REQUESTS, _FLOOD_SECONDS = 30, 10
# A provider hangs up on a client that does not read.
_LONGEST_UNREAD_SECONDS = 20


class RequestLedger:
    def __init__(self, url: str, price: Price | None) -> None:
        self.requests = 0
        self.open: list[Exchange] = []
        self.usage = _NOTHING
        """Of the requests that are over. A figure is unknown if any of them left it out."""
        self.models: list[str] = []
        self.missing: MissingFigure | None = None
        """What a whole answer came without, so that no budget can count it."""
        self.answered: RelayedRequest | None = None
        """The last request that the model answered."""
        self.trouble: Exchange | None = None
        """The provider's last error, unless a request that was sent after it got through."""
        self.troubles_in_a_row = 0
        self.refusal: str | None = None
        """Why the provider found fault with the last request, if it did."""
        self.warnings: list[str] = []
        self._url, self._price = url, price
        self._known = Usage()
        self._uncounted = 0
        self._troubled_at = -math.inf
        self._accepted_at: deque[float] = deque(maxlen=_FLOOD_REQUESTS)
        self._has_flooded = False

    @property
    def so_far(self) -> Usage | None:
        """No more than has been used, with the requests in flight."""
        return at_least([self._known, *map(self._priced, self.open)])

    def admit(self, exchange: Exchange) -> None:
        self.requests += 1
        self.open.append(exchange)

    def settle(self, exchange: Exchange) -> UsageReported | None:
        self.open.remove(exchange)
        self._note_ending(exchange)
        if not exchange.may_be_billed:
            return None
        usage, model = self._priced(exchange), exchange.meter.model or exchange.call.model
        self._known = add_up([self._known, usage])
        is_counted = exchange.is_whole and usage.total_tokens is not None
        self._uncounted += not is_counted
        self.usage = Usage() if self._uncounted else Usage.sum([self.usage, usage])
        if exchange.is_whole and not exchange.failure and usage.cost_usd is None:
            self.missing = "cost" if is_counted and self.missing != "usage" else "usage"
        model = model and printable(model[:200])
        if exchange.is_accepted and model and model not in self.models:
            self.models = [*self.models, model][:_MOST_MODELS]
        return UsageReported(usage=usage, model=model)

    def close(self) -> None:
        if self._uncounted:
            self.warnings.append(
                f"{counted(self._uncounted, 'request')} to the model ended without the provider's "
                "final count, so the usage is a lower bound."
            )

    async def blame(
        self, resend: Callable[[RelayedRequest], Awaitable[Exchange]]
    ) -> AgentFailed | None:
        """The error with which the agent's requests ended, unless the agent brought it about.

        An attempt that the provider failed is run again, so an agent that is doing badly could gain
        by provoking an error. Before the model's first answer there is nothing to gain. After it, a
        request that is no turn of the same conversation is sent again, beside one that was good.
        """
        trouble, good = self.trouble, self.answered
        if not trouble or not (failure := trouble.failure):
            return None
        if good is None:
            return failure
        cause = None
        if failure.kind == "rate_limit" and self._has_flooded:
            cause = f"it sent {_FLOOD_REQUESTS} requests within {_FLOOD_SECONDS} s"
        elif trouble.unread_seconds > _LONGEST_UNREAD_SECONDS:
            cause = "it had stopped reading the reply"
        elif failure.kind == "bad_key" or trouble.call.conversation != good.conversation:
            for call, should_fail in ((trouble.call, True), (good, False), (trouble.call, True)):
                if bool((await resend(call)).failure) != should_fail:
                    return failure
            cause = "that request fails each time, while the one before it is answered"
        if cause is None:
            return failure
        self.warnings.append(f"{failure.message} This counts against the agent: {cause}.")
        return None

    def _note_ending(self, exchange: Exchange) -> None:
        failure, now = exchange.failure, trio.current_time()
        if not exchange.call.is_billed:
            return
        self.refusal = failure.message if failure and failure.kind == "other" else None
        if exchange.is_accepted:
            self._accepted_at.append(now)
        if failure and failure.kind != "other":
            self.trouble, self._troubled_at = exchange, now
            self.troubles_in_a_row += 1
            recent = [at for at in self._accepted_at if now - at < _FLOOD_SECONDS]
            self._has_flooded |= len(recent) + len(self.open) >= _FLOOD_REQUESTS
        elif exchange.status and exchange.began >= self._troubled_at:
            self.trouble, self.troubles_in_a_row = None, 0
        if exchange.is_whole and not failure:
            self.answered = exchange.call

    def _priced(self, exchange: Exchange) -> Usage:
        if not exchange.may_be_billed:
            return Usage()
        return exchange.meter.priced(self._price, url=self._url, model=exchange.call.model)
