"""Configuration as it may be stored and shown: with the secrets in its commands hidden."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from ariadne_kit.runtime import Redactor

from .config import AgentConfig, Config, Exec, McpServer, ProcessSpec, Shell

# A redactor passes over short values, which would match all over a log. Here the name is enough.
_SURELY_SECRET = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASS|PAT)$|(APIKEY|PASSWORD|PASSWD)$", re.I)


@lru_cache(64)  # Every attempt shows the same few commands, several times over.
def masked(spec: ProcessSpec, redactor: Redactor) -> ProcessSpec:
    if isinstance(spec, Exec):
        file, *args = redactor.redact_arguments(spec.argv)
        shown = tuple(_masked_line(argument, redactor) for argument in args)
        return msgspec.structs.replace(spec, file=file, args=shown)
    return msgspec.structs.replace(spec, command=_masked_line(spec.command, redactor))


def masked_headers(headers: dict[str, str]) -> dict[str, str]:
    """The headers as a record may show them.

    Any header may be a credential, so only a value that names a variable is shown.
    """
    return {
        name: value if re.fullmatch(r"(\w+ )?\$\{\w+\}", value) else "[REDACTED]"
        for name, value in headers.items()
    }


def masked_variables(env: dict[str, str], redactor: Redactor) -> dict[str, str]:
    """An agent's `env`, without the values that are secret by their look or by their name."""
    by_name = Redactor(env)
    return {
        name: "[REDACTED]"
        if value and _SURELY_SECRET.search(name)
        else redactor.redact_text(by_name.redact_text(value))
        for name, value in env.items()
    }


def masked_config(config: Config, redactor: Redactor) -> dict[str, Any]:
    def mask(value: Any) -> Any:
        if isinstance(value, str):
            return redactor.redact_text(value)
        if isinstance(value, int):
            return value
        if isinstance(value, Exec | Shell):
            return msgspec.to_builtins(masked(value, redactor))
        if isinstance(value, AgentConfig) and (value.env or value.files):
            others = msgspec.structs.replace(value, env=None, files=None)
            own = {"env": masked_variables(value.env or {}, redactor), "files": value.files}
            return mask(others) | {key: item for key, item in own.items() if item}
        if isinstance(value, McpServer) and value.headers:
            value = msgspec.structs.replace(value, headers=masked_headers(value.headers))
        if isinstance(value, msgspec.Struct):
            value = msgspec.structs.asdict(value)
        if isinstance(value, dict):
            absent = (None, msgspec.UNSET)
            return {key: mask(item) for key, item in value.items() if item not in absent}
        if isinstance(value, tuple | list):
            return [mask(item) for item in value]
        return value

    fields: dict[str, Any] = mask(config)
    fields["sourceVersion"] = fields.pop("source_version")
    return fields


def _masked_line(line: str, redactor: Redactor) -> str:
    pieces = re.split(r"(\s+)", redactor.redact_text(line))
    if len(pieces) > 1:
        pieces[::2] = redactor.redact_arguments(pieces[::2])
    return "".join(pieces)
