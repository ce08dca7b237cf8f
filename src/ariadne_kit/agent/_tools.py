"""What a tool is: its metadata, what it is given, and what it gives back."""

import hashlib
import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, TypedDict, Unpack, final

import msgspec
from msgspec import Meta, Struct

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, closest
from ariadne_kit.runtime import Command, Confinement, Leftovers

from ._arguments import Arguments
from ._loops import call_host

SideEffects = Literal["none", "read", "write"]
PermissionTier = Literal["readonly", "mutating", "privileged"]

_NAME_CHARACTERS = 64


class ToolMetadata(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a tool may be run. The defaults assume the worst."""

    side_effects: SideEffects = "write"
    """Before a `write` call starts, the session is saved, so that a crash cannot hide it."""
    permission_tier: PermissionTier = "mutating"
    """`privileged` needs approval. A read-only policy offers only `readonly` tools."""
    concurrent_safe: bool = False
    """Neighbouring calls that all have this run at the same time."""
    idempotent: bool = False
    """A call that raises ConnectionError or TimeoutError is repeated once."""
    cancellable: bool = True
    """If false, a call that has started gets some seconds to finish when the run is cancelled."""
    streaming: bool = False
    """Whether `ToolContext.observe` emits events."""
    requires_approval: bool = False
    timeout_ms: Annotated[int, Meta(ge=0)] = 0
    """0 is no limit."""
    category: str = "plugin"
    kind: str = "tool"

    @property
    def is_read_only(self) -> bool:
        return self.permission_tier == "readonly" and self.side_effects != "write"


Metadata = ToolMetadata | Mapping[str, Any]


class MetadataFields(TypedDict, total=False):
    side_effects: SideEffects
    permission_tier: PermissionTier
    concurrent_safe: bool
    idempotent: bool
    cancellable: bool
    streaming: bool
    requires_approval: bool
    timeout_ms: int
    category: str
    kind: str


class Policy(Struct, frozen=True, kw_only=True):
    """What a session may not do. It is refused before it happens, whatever anyone approves."""

    forbidden_commands: Sequence[str] = ()
    """Rules such as `git push`, matched against every command in a shell line."""
    is_forbidden_file: Callable[[str], bool] | None = None
    """Given a path relative to the workspace, with forward slashes: may it not be changed?"""
    read_only: bool = False
    """Withhold every tool that may change something, `run_command` included."""
    env: Mapping[str, str] | None = None
    """The environment of commands; by default ours. Model keys are taken out of either."""
    grace: float = 2.0
    """Seconds between TERM and KILL when a command is ended."""
    _confinement: Confinement = Confinement()

    def __post_init__(self) -> None:
        if isinstance(self.forbidden_commands, str):
            raise TypeError("forbidden_commands is a list of rules, not one string")


class ToolError(Exception):
    """Raise this in a tool to give the model just this message as an error result."""


class Refusal(ToolError):
    """The call may not run, whoever approves."""


class ToolOutput(Struct, frozen=True):
    text: str
    is_error: bool = False
    exit_code: int | None = None


@final
class ToolContext(Struct, frozen=True, kw_only=True):
    """What a tool may know of its call. A parameter with this type hint receives it."""

    session_id: str
    call_id: str
    cwd: Path
    policy: Policy
    observe: Callable[[str, str], None]
    """`observe(kind, text)` shows progress to a person, from any thread. Needs `streaming`."""
    _env: Mapping[str, str]
    _leftovers: Leftovers
    _of_run: Context
    """Where the run is the current actor. What commands leave running lives as long as that."""

    def _command(self, argv: Sequence[str], cwd: Path | None = None, **options: Any) -> Command:
        command = Command(argv, cwd or self.cwd, self._env, **options)
        return self.policy._confinement.confine(command)


Review = Callable[[Mapping[str, Any], ToolContext], str | None]


@final
class Tool(Struct, frozen=True, kw_only=True):
    """Made by `define_tool`. Calling it calls the function that it was made from."""

    name: str
    description: str
    metadata: ToolMetadata
    _arguments: Arguments
    _function: Callable[..., Any]
    _review: Review | None = None
    """Raises Refusal, or gives the reason why these arguments need approval."""
    _command_argument: str | None = None
    _instructions: str = ""
    """For the system prompt, once for all the tools that share them."""
    _source: "ToolSource | None" = None

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The JSON Schema of the arguments."""
        return self._arguments.schema

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def replace(self, *, name: str | None = None, **fields: Unpack[MetadataFields]) -> "Tool":
        """A copy with another name or other metadata. A built-in tool keeps its guard."""
        try:
            metadata = read_metadata(self.metadata, fields)
        except ValueError as error:
            raise invalid_tool(self.name, error) from None
        return msgspec.structs.replace(self, name=valid_name(name or self.name), metadata=metadata)

    def _bind(
        self, args: Mapping[str, Any], context: ToolContext
    ) -> Callable[[], Awaitable[ToolOutput]]:
        """The call, ready to make. Raises ValueError if the arguments do not fit."""
        call = self._arguments.bind(self._function, args, context)

        async def run() -> ToolOutput:
            return _as_output(await call_host(call))

        return run


class ToolSource(Protocol):
    """Something whose list of tools may change while it is in use, as an MCP server's may."""

    _first_tools: Sequence[Tool]

    async def _current_tools(self) -> Sequence[Tool]: ...


def invalid_tool(name: str, error: Exception) -> AriadneError:
    return AriadneError("TOOL_INVALID", f"Cannot define the tool {name!r}: {error}.")


def valid_name(name: str) -> str:
    """The nearest name that providers accept, for a tool that was named by other rules."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if len(safe) <= _NAME_CHARACTERS:
        return safe
    return f"{safe[: _NAME_CHARACTERS - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def snake_cased(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): v for key, v in fields.items()}


def read_metadata(metadata: Metadata | None, fields: Mapping[str, Any]) -> ToolMetadata:
    """Raises ValueError."""
    if isinstance(metadata, ToolMetadata):
        metadata = msgspec.structs.asdict(metadata)
    given = snake_cased({**(metadata or {}), **fields})
    known = ToolMetadata.__struct_fields__
    if unknown := next((key for key in given if key not in known), None):
        twin = closest(unknown, known)
        hint = f"the nearest is {twin}" if twin else f"its metadata are {', '.join(known)}"
        raise ValueError(f"a tool has no {unknown}; {hint}")
    if isinstance(ms := given.get("timeout_ms"), float) and math.isfinite(ms):
        given["timeout_ms"] = math.ceil(ms)
    # Either way of saying that a tool changes nothing implies the other.
    if given.get("side_effects") in ("none", "read"):
        given.setdefault("permission_tier", "readonly")
    if given.get("permission_tier") == "readonly":
        given.setdefault("side_effects", "read")
    return msgspec.convert(given, ToolMetadata)


def _as_output(value: object) -> ToolOutput:
    if isinstance(value, ToolOutput):
        return value
    if isinstance(value, Mapping) and value and value.keys() <= {"result", "error"}:
        if value.get("error"):
            return ToolOutput(_as_text(value["error"]), is_error=True)
        value = value.get("result")
    return ToolOutput(_as_text(value))


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return printable(value)
    return msgspec.json.encode(value, enc_hook=_encodable).decode()


def _encodable(value: Any) -> object:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)
