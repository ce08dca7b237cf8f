"""States, figures and times, in the words that a report uses for them."""

import shlex
from datetime import UTC, datetime

from ariadne_kit.agent import Usage

from ..spending import dollars

_TONES = {
    "good": "passed pass succeeded completed applied scored",
    "bad": "failed fail policy_failed verification_failed agent_failed timeout spawn-failed "
    "preparation_failed internal_failed partially_failed conflicted disqualified",
    "warn": "blocked interrupted incomplete abandoned infra_failed warning succeeded_with_warnings",
    "live": "running retry_wait unapplied",
}
_TONE_OF = {word: name for name, words in _TONES.items() for word in words.split()}
_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "succeeded": "passed",
    "policy_failed": "broke a policy",
    "infra_failed": "agent unavailable",
    "internal_failed": "internal error",
    "timeout": "timed out",
    "spawn-failed": "could not start",
    "retry_wait": "waiting to retry",
    "unapplied": "not yet applied",
}


def tone(state: str) -> str:
    """The style class of any state, status or outcome."""
    return _TONE_OF.get(state, "idle")


def words(state: str) -> str:
    return _WORDS.get(state) or state.replace("_", " ").replace("-", " ")


def number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.1f}".removesuffix(".0")


def tokens(usage: Usage | None, partial: Usage | None = None) -> str:
    if usage and usage.total_tokens is not None:
        return number(usage.total_tokens)
    return f"at least {partial.total_tokens:,}" if partial and partial.total_tokens else "unknown"


def cost(usage: Usage | None, partial: Usage | None = None) -> str:
    if usage and usage.cost_usd is not None:
        return dollars(usage.cost_usd)
    known = round(partial.cost_usd or 0, 4) if partial else 0
    return f"at least {dollars(known)}" if known else "unknown"


def size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} B"


def seconds(stamp: str | None) -> float | None:
    """None for a time that is missing or damaged."""
    try:
        return datetime.fromisoformat(stamp or "").timestamp()
    except ValueError:
        return None


def moment(stamp: str | None) -> str:
    if (at := seconds(stamp)) is None:
        return "an unknown time"
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def short_id(record_id: str) -> str:
    """As it is typed in a command."""
    return shlex.quote(record_id[-10:])
