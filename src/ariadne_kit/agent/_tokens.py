"""Estimates sizes in tokens, since no one tokenizer fits every model."""

import msgspec

from ._backends import Request

BYTES_PER_TOKEN = 4


def tokens(value: object) -> int:
    return len(msgspec.json.encode(value)) // BYTES_PER_TOKEN


def request_tokens(request: Request) -> int:
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    return tokens((request.system, tools, request.messages))
