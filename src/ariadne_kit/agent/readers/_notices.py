"""Recognises the words in which agents say that their provider has failed them."""

import re

from ariadne_kit.text import plain

from .._events import AgentFailed, FailureKind, kind_of_status
from .._quirks import meaning_of
from .._resets import reset_time

_STATUS = (
    r"(?:API Error:(?: Request rejected)? \(?|unexpected status "
    r"|exceeded retry limit, last status: )(?P<status>[45]\d\d)\b"
)
_LIBRARY = r"(?:openai|anthropic|litellm)\.(?:\w+\.)?"
# Waiting does not lift these.
_OWN_LIMITS = r"turn|step|iteration|context|retry|output|tool|time|budget|cost"
# Only wording that a provider or an agent uses: "rate limit" alone may well be a test's subject.
_WORDINGS: dict[FailureKind, str] = {
    "usage_limit": (
        rf"you(?:['’]ve| have) (?:hit|reached|exceeded) your "
        rf"(?:(?!{_OWN_LIMITS})[\w.-]+ ){{0,3}}limit"
        r"|you['’]re out of (?:extra )?usage|you exceeded your current quota"
        r"|(?:claude (?:ai )?)?(?:usage|session|weekly|opus weekly|\d+-hour) limit reached"
        r"|(?:your )?credit balance is too low|quota exceeded\. check your plan"
        r"|your workspace is out of credits|you hit your spend cap|to use codex with your chatgpt"
        r"|you have exhausted your (?:daily quota|capacity) on this model"
    ),
    "bad_key": (
        r"invalid api key ·|not logged in ·|failed to authenticate\. api error"
        r"|oauth token (?:has expired|revoked)|incorrect api key provided"
        r"|your access token could not be refreshed|missing environment variable: `"
        r"|internal error: (?:invalid (?:api key|x-api-key)|unauthorized)|api key not valid\."
        rf"|{_LIBRARY}AuthenticationError:"
    ),
    "rate_limit": (
        r"api error: (?:rate limit|server is temporarily limiting)|rate limit reached for \S+ "
        r"|rate limit exceeded: "
        r"|(?:your )?requests to .{1,200} have exceeded (?:the )?(?:\w+ )?rate limit"
        r"|internal error: (?:rate limit|too many requests)|resource has been exhausted \("
        rf"|{_LIBRARY}RateLimitError:"
    ),
    "outage": (
        r"we['’]re currently experiencing high demand|stream disconnected before completion"
        r"|selected model is at capacity|connection failed: error sending request"
        r"|api error: (?:connection error|unable to connect|request timed out|overloaded"
        r"|repeated 529)|(?:flex|policy-restricted) capacity (?:is )?unavailable"
        r"|internal error: (?:overloaded|cannot connect to api|service unavailable)"
        rf"|{_LIBRARY}(?:InternalServer|Overloaded|APIConnection|ServiceUnavailable)Error:"
    ),
}
_NOTICES = {kind: re.compile(words, re.I) for kind, words in _WORDINGS.items()}
_STATUS_NOTICE = re.compile(_STATUS, re.I)

_DECORATION = re.compile(r"\W*(?:\d{4}-[\dT:.Z -]+\W*)?(?:(?:error|fatal)\b\W*)*", re.I)
_AFTERWORD = re.compile(
    r"tokens used\b.*|[\d,]+|warning: no last agent message.*"
    r"|\W*(?:/\w+ |please |try again|(?:your limit will |it )?resets? |upgrade |visit |switch ).*",
    re.I,
)
_TEST_SUMMARY = re.compile(
    r"\b\d+ (?:failed|failing|passed|errors?)\b|^FAIL|^not ok |test result: |AssertionError"
)
_LONGEST_NOTICE = 2_000
_LAST_LINES = 5


def failure_of(message: str) -> AgentFailed:
    """Classify what an agent itself gave as its reason for failing."""
    text = message[:_LONGEST_NOTICE]
    kinds = [kind for kind, notice in _NOTICES.items() if notice.search(text)]
    # An agent passes on its provider's own words, whose status may suggest a passing trouble.
    if meaning_of(text) == "usage_limit":
        kinds.insert(0, "usage_limit")
    if (status := _STATUS_NOTICE.search(text)) and "usage_limit" not in kinds:
        kinds.insert(0, kind_of_status(int(status["status"])))
    kind = kinds[0] if kinds else "other"
    reset_at = reset_time(text) if kind in ("usage_limit", "rate_limit") else None
    return AgentFailed(message=message, kind=kind, reset_at=reset_at)


def failure_in_output(*streams: str) -> AgentFailed | None:
    """The provider's failure, if that is the last word of an agent that failed in plain text.

    The notice must begin its line and end its stream, and no stream may end as a test run does.
    """
    endings = [_ending(stream) for stream in streams]
    if any(_TEST_SUMMARY.search(ending) for ending in endings):
        return None
    for ending in endings:
        decoration = _DECORATION.match(ending)
        text = ending[decoration.end() if decoration else 0 :]
        is_notice = any(notice.match(text) for notice in (*_NOTICES.values(), _STATUS_NOTICE))
        if is_notice and (failure := failure_of(text)).kind != "other":
            return failure
    return None


def _ending(stream: str) -> str:
    """The last line that says something of its own, with the advice that follows it."""
    lines = [text for line in stream.splitlines() if (text := plain(line).strip())][-_LAST_LINES:]
    own = [index for index, line in enumerate(lines) if not _AFTERWORD.fullmatch(line)]
    return " ".join(lines[own[-1] :])[:_LONGEST_NOTICE] if own else ""
