"""Each provider's own words, and what they mean. A new provider needs only rows here."""

import re
from typing import Literal

Meaning = Literal[
    "usage_limit",
    "rate_limit",
    "outage",
    "bad_key",
    "refusal",
    "overflow",
    "over_the_rate",
    "stale_thinking",
    "permanent",
]

Quirk = Literal[
    "no_usage",
    "wants_reasoning",
    "no_reasoning",
    "newer_limit",
    "wants_responses",
    "no_responses",
    "tools_or_reasoning",
    "strict_order",
    "no_encrypted_reasoning",
    "no_cache_marks",
]
"""A way in which requests must differ for one server. A client keeps those that it has met."""

Stop = Literal["finished", "length", "refusal", "abandoned", "garbled", "unknown"]
"""Why a reply ended. The server gave up if `abandoned`, and could not read a call if `garbled`."""

# The reasons that providers give for the end of a reply, in lower case.
_STOPS: dict[Stop, str] = {
    "finished": r"stop|stop_sequence|end_turn|completed?|tool_calls?|tool_use|function_call"
    r"|eos|eos_token",
    "length": r"length|model_length|max_(output_)?tokens|model_context_window_exceeded|pause_turn",
    "garbled": r".*(malformed_function_call|unexpected_tool_call|malformed_tool_use)",
    "refusal": r"content_filter.*|refusal|schema_enforcement_failed|safety|recitation|blocklist"
    r"|prohibited_content|spii|sensitive|guardrail_intervened",
    "abandoned": r"error|abort(ed)?|insufficient_system_resource|network_error",
}

# What an error says, where its HTTP status would mislead or is missing. The first match counts.
_ERRORS: tuple[tuple[str, Meaning, str], ...] = (
    ("OpenAI", "usage_limit", r"insufficient_quota|billing_hard_limit|billing_not_active"),
    ("OpenAI", "usage_limit", r"usage_limit_reached|usage_not_included|credit_balance_exhausted"),
    ("OpenAI", "usage_limit", r"_(spend|usage)_limit_exceeded|out of credits|spend(ing)? cap"),
    ("Anthropic", "usage_limit", r"enforced_spend_limit_reached|credit balance is too low"),
    ("Anthropic", "usage_limit", r"reached your specified (workspace )?API usage limits"),
    ("OpenRouter", "usage_limit", r"Key limit exceeded|Insufficient credits|free-models-per-day"),
    ("Gemini", "usage_limit", r"RequestsPerDay|credits are depleted"),
    ("xAI", "usage_limit", r"used all available credits|doesn.t have any credits"),
    ("DeepSeek, Moonshot, Z.ai", "usage_limit", r"Insufficient balance|exceeded_current_quota"),
    ("LiteLLM", "usage_limit", r"budget_exceeded|Budget has been exceeded"),
    # One request is more than the account may send in a minute, so no wait would help.
    ("OpenAI, Groq", "over_the_rate", r"Request too large for .* per min"),
    ("Azure", "rate_limit", r"exceeded (the )?(\w+ )?rate limit|too_many_requests"),
    ("OpenAI", "outage", r"flex_unavailable|Flex capacity|resource_unavailable"),
    ("OpenAI", "outage", r"server_is_overloaded|slow_down"),
    ("Azure", "outage", r"no_capacity"),
    ("Gemini", "bad_key", r"API_KEY_INVALID|API key (not valid|expired)|pass a valid API key"),
    ("xAI", "bad_key", r"Incorrect API key provided"),
    ("OpenRouter", "refusal", r"requires moderation|input was flagged|'flagged_input'"),
    ("OpenAI", "refusal", r"invalid_prompt|(cyber|bio)_policy|_policy_violation"),
    ("Azure", "refusal", r"content management policy|'content_filter'"),
    ("OpenAI, vLLM, Mistral", "overflow", r"context_length_exceeded|maximum context length"),
    ("Anthropic", "overflow", r"prompt is too long"),
    ("Gemini", "overflow", r"input token count .*exceeds the maximum"),
    ("xAI", "overflow", r"maximum prompt length is"),
    ("Bedrock", "overflow", r"Input is too long for requested model"),
    ("Moonshot", "overflow", r"exceeded model token limit"),
    ("llama.cpp", "overflow", r"exceed_context_size_error"),
    ("Others", "overflow", r"exceeds? (the )?(available )?context (size|limit|window|length)"),
    ("Anthropic", "stale_thinking", r"Invalid \W?(signature|data)\W? in \W?(redacted_)?thinking"),
    ("OpenAI", "stale_thinking", r"invalid_encrypted_content|encrypted content .*could not be"),
    ("OpenAI", "stale_thinking", r"of type .reasoning. was provided without"),
    # A 500 for which the model's output or the chat template is at fault.
    ("llama.cpp", "permanent", r"Failed to parse|jinja"),
)

_REASONING = r"\breasoning(_content|_details)?\b"
# How a server that refuses a request shows what it wants instead.
_REFUSED_REQUESTS: tuple[tuple[str, Quirk, str], ...] = (
    ("Older servers", "no_usage", r"stream_options|include_usage"),
    ("OpenAI", "newer_limit", r"Use .max_completion_tokens"),
    ("OpenAI", "tools_or_reasoning", r"Function tools with reasoning_effort are not supported"),
    (
        "OpenAI",
        "wants_responses",
        r"(use|only \w+ in) (the )?(/?v1/responses|Responses API)",
    ),
    ("OpenAI", "wants_responses", r"not supported in the v1/chat/completions"),
    (
        "Azure",
        "wants_responses",
        r"chatCompletion operation does not work with the",
    ),
    ("Copilot", "wants_responses", r"not accessible via the /chat/completions"),
    ("OpenAI", "no_encrypted_reasoning", r"Encrypted content is not supported"),
    ("DeepSeek, Moonshot", "wants_reasoning", r"answered 400: .*reasoning_content"),
    (
        "Groq, Cerebras",
        "no_reasoning",
        rf"{_REASONING}.{{0,40}}(unsupported|not (supp|perm|allow))",
    ),
    ("Mistral, others", "no_reasoning", rf"(extra_forbidden|[Uu]nknown|nrecognized).*{_REASONING}"),
    ("Proxies", "no_cache_marks", r"cache_control"),
    ("Mistral", "strict_order", r"Unexpected role .user. after role .tool."),
    ("Mistral's templates", "strict_order", r"roles must alternate"),
)

# An error inside a stream that began with 200 has only its type or code to go by.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}

# An address of Azure's, and a model that OpenRouter caches only if the request is marked for it.
AZURE = re.compile(r"\.azure\.com[/?]|[?&]api-version=")
NEEDS_CACHE_MARKS = re.compile(r"~?anthropic/")

# Where an overflow's message gives the size of the window.
WINDOW = re.compile(
    r"'n_ctx': (\d+)|maximum (?:context|prompt) length is (\d+)|> (\d+) maximum|\+ \d+ > (\d+)"
    r"|Limit (\d+),|tokens allowed \(?(\d+)|(?:configured|token) limit(?: of|:) (\d+)"
    r"|with (\d+) maximum context"
)


def stop_of(reason: str) -> Stop:
    found = (stop for stop, words in _STOPS.items() if re.fullmatch(words, reason.lower()))
    return next(found, "unknown")


def meaning_of(error: str) -> Meaning | None:
    return next((meaning for _, meaning, words in _ERRORS if re.search(words, error, re.I)), None)


def quirks_shown(error: str) -> frozenset[Quirk]:
    return frozenset(quirk for _, quirk, words in _REFUSED_REQUESTS if re.search(words, error))
