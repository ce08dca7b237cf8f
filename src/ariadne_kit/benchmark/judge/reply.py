"""Reads a judge's reply, and holds it to the protocol."""

import re
from collections.abc import Iterator

import msgspec

from .judgement import JudgeFailure, Reply

REPLY_LIMIT = 64 * 2**10

# Possessive, since a model may fill its whole reply with blank lines or backticks.
_OPENING = re.compile(r"^[ \t]*+(`{3,}+)[ \t]*+(?:json)?", re.MULTILINE | re.IGNORECASE)


def failure(code: str, message: str) -> JudgeFailure:
    return JudgeFailure(f"BENCHMARK_JUDGE_{code}", message)


def read_reply(output: bytes) -> Reply | JudgeFailure:
    """A JSON object, bare or in the reply's only code fence."""
    if len(output) > REPLY_LIMIT:
        return failure("OUTPUT_OVERSIZED", f"The judge's reply is over {REPLY_LIMIT:,} bytes.")
    text = output.decode("utf-8-sig", errors="replace").strip()
    if not text.startswith("{") and len(blocks := list(_fenced(text))) == 1:
        text = blocks[0]
    try:
        reply = msgspec.convert(msgspec.json.decode(text), Reply)
    except msgspec.ValidationError as error:
        return failure("RESPONSE_INVALID", f"The judge's reply is not valid: {error}.")
    except (msgspec.DecodeError, RecursionError) as error:
        return failure("JSON_MALFORMED", f"The judge's reply is not one JSON object: {error}.")
    return _problem(reply) or reply


def _fenced(text: str) -> Iterator[str]:
    position = 0
    while opening := _OPENING.search(text, position):
        fence = re.compile(rf"(?<!`){opening[1]}`*+[ \t\r]*+$", re.MULTILINE)
        if not (closing_fence := fence.search(text, opening.end())):
            return
        yield text[opening.end() : closing_fence.start()]
        position = closing_fence.end()


def _problem(reply: Reply) -> JudgeFailure | None:
    if not 0 <= reply.score <= 100:
        return failure("RESPONSE_INVALID", f"The judge's score, {reply.score}, is not 0 to 100.")
    if not reply.evidence or not all(text.strip() for text in (reply.reason, *reply.evidence)):
        return failure("RESPONSE_INVALID", "The judge's reason or evidence is empty.")
    lower, upper = reply.score // 10 * 10, (reply.score + 9) // 10 * 10
    if (reply.lower_anchor, reply.upper_anchor) != (lower, upper):
        return failure(
            "INTERVAL_INVALID",
            f"The judge's score of {reply.score} has the anchors {lower} and {upper}, "
            f"not {reply.lower_anchor} and {reply.upper_anchor}.",
        )
    return None
