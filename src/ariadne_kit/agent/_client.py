"""The way in: a client holds a model's settings, and makes sessions."""

import importlib
import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, final

from msgspec import structs

from ariadne_kit.errors import AriadneError

from ._backends.exchange import ModelSettings
from ._builtin import BUILTIN_TOOLS
from ._calls import ApprovalHandler
from ._costs import has_price
from ._endpoint import Provider, find_endpoint
from ._events import Price
from ._registry import ToolRegistry, create_tool_registry
from ._run import RunResult, RunSetup, connect
from ._session import Session
from ._stores import InMemorySessionStore, SessionStore
from ._tools import Policy, Tool

DEFAULT_TURNS = 100
# No protocol says how large a model's window is until it overflows.
_USUAL_WINDOW = {"anthropic": 200_000, "openai": 128_000}
_LEAST_THINKING = 1024


@final
class Client:
    """Made by `create_client`. It holds no connection, and can be used from any thread."""

    def __init__(self, setup: RunSetup) -> None:
        self._setup = setup

    @property
    def key_problem(self) -> str | None:
        """Why every run would fail with `bad_key`, where that is known without a request."""
        return self._setup.settings.endpoint.key_problem

    @property
    def knows_cost(self) -> bool:
        """Whether runs are expected to have a cost: from `price`, the table or the provider."""
        settings = self._setup.settings
        return bool(settings.price) or has_price(settings.model, settings.endpoint.url)

    def create_session(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        session_id: str | None = None,
        policy: Policy | None = None,
        tool_registry: Iterable[Tool] | None = None,
        builtins: bool = True,
        approval_handler: ApprovalHandler | None = None,
        session_store: SessionStore | None = None,
        system_prompt: str | None = None,
    ) -> Session:
        """A session whose workspace is `cwd`. What is given here overrides the client's.

        If the store has `session_id`, the first run continues that conversation.
        """
        if not os.path.isdir(cwd):
            message = "The workspace is not a folder."
            raise AriadneError("AGENT_WORKSPACE_MISSING", message, source=os.fspath(cwd))
        _require("session_id", session_id, isinstance(session_id, str | None), "text")
        _require("policy", policy, isinstance(policy, Policy | None), "a Policy")
        setup = structs.replace(self._setup, cwd=Path(cwd).resolve(), policy=policy or Policy())
        if not builtins:
            setup = structs.replace(setup, builtins=False)
            tool_registry = setup.registry if tool_registry is None else tool_registry
        setup = _with_parts(setup, tool_registry, approval_handler, session_store, system_prompt)
        return Session(setup, session_id)

    async def resume_session(
        self, session_id: str, cwd: str | os.PathLike[str] = ".", *, policy: Policy | None = None
    ) -> Session:
        """Load a session from the client's store. Raises AriadneError if it is not there."""
        session = self.create_session(cwd, session_id=session_id, policy=policy)
        await session._load_if_stored(required=True)
        return session

    async def ask(self, prompt: str, *, system: str | None = None) -> RunResult:
        """One question, with no tools, no workspace and no record."""
        setup = structs.replace(
            self._setup,
            registry=ToolRegistry(),
            store=InMemorySessionStore(),
            system_prompt=system or "",
        )
        return await Session(setup, None).complete(prompt)


def create_client(
    *,
    model: str,
    provider: Provider | None = None,
    api: Literal["chat", "responses"] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    api_key_env: str | None = None,
    environ: Mapping[str, str] | None = None,
    tool_registry: Iterable[Tool] | None = None,
    builtins: bool = True,
    approval_handler: ApprovalHandler | None = None,
    session_store: SessionStore | None = None,
    system_prompt: str | None = None,
    max_turns: int | None = DEFAULT_TURNS,
    max_total_tokens: int | None = None,
    max_output_tokens: int | None = None,
    context_window: int | None = None,
    thinking: int | Literal["adaptive"] | None = None,
    extra_body: Mapping[str, Any] | None = None,
    max_retries: int = 4,
    read_timeout: float = 600.0,
    price: Price | None = None,
) -> Client:
    """Make a client, which sends nothing until a run. Raises AriadneError if a setting is wrong.

    `provider` is `openai` for any compatible server, which is the default except for a `claude`
    model with no `base_url`. Keys are looked up in `environ`, by default the process's own. The
    limits on turns and total tokens apply to each run, and None lifts them. `thinking` is
    Anthropic's: a budget in tokens, or `adaptive`. `extra_body` is laid over every request.
    With no `api`, it is Chat Completions, and the Responses API for a model that refuses that.

    With `builtins` false, the model gets only the tools that you list, and neither the coding
    prompt nor a word of the workspace.
    """
    _require("model", model, isinstance(model, str) and bool(model.strip()), "a model's name")
    counts = {
        "max_turns": max_turns,
        "max_total_tokens": max_total_tokens,
        "max_output_tokens": max_output_tokens,
        "context_window": context_window,
        "thinking": None if thinking == "adaptive" else thinking,
    }
    for name, count in counts.items():
        _require(name, count, count is None or (type(count) is int and count > 0), "1 or more")
    _require("max_retries", max_retries, type(max_retries) is int and max_retries >= 0, "0 or more")
    is_time = isinstance(read_timeout, int | float) and read_timeout > 0
    _require("read_timeout", read_timeout, is_time, "seconds, above 0")
    _require("extra_body", extra_body, _is_json(extra_body or {}), "a mapping of JSON data")
    _require("price", price, isinstance(price, Price | None), "a Price")
    provider = provider or (
        "anthropic" if model.startswith("claude") and not (base_url or api) else "openai"
    )
    environ = os.environ if environ is None else environ
    endpoint = find_endpoint(provider, base_url, api_key, api_key_env, environ)
    _require("api", api, api in (None, "chat", "responses"), "chat or responses")
    _require("api", api, api is None or provider == "openai", "the openai provider")
    can_think = thinking is None or provider == "anthropic"
    _require("thinking", thinking, can_think, "the anthropic provider; for others, use extra_body")
    if isinstance(thinking, int):
        fits = _LEAST_THINKING <= thinking < (max_output_tokens or math.inf)
        _require("thinking", thinking, fits, f"{_LEAST_THINKING} or more, below max_output_tokens")
    settings = ModelSettings(
        endpoint=endpoint,
        model=model,
        api=api,
        context_window=context_window or _USUAL_WINDOW[provider],
        max_output_tokens=max_output_tokens,
        thinking=thinking,
        extra_body=dict(extra_body or {}),
        max_retries=max_retries,
        read_timeout=read_timeout,
        price=price,
    )
    setup = RunSetup(
        settings=settings,
        registry=create_tool_registry(builtins=builtins),
        approval_handler=None,
        store=InMemorySessionStore(),
        system_prompt=None,
        builtins=builtins,
        max_turns=max_turns,
        max_total_tokens=max_total_tokens,
    )
    return Client(_with_parts(setup, tool_registry, approval_handler, session_store, system_prompt))


create_aricode = create_ariadne = create_client


def preload(client: Client, *, mcp: bool = False) -> None:
    """Import now what a run would import in a thread, where it would slow the rest of a program.

    Raises AriadneError if no run could reach its model, so that none is blamed for that.
    """
    connect(client._setup.settings)
    for module in ("httpcore2", "wcmatch.glob", *(["mcp"] if mcp else [])):
        importlib.import_module(module)


def _with_parts(
    setup: RunSetup,
    registry: Iterable[Tool] | None,
    handler: ApprovalHandler | None,
    store: SessionStore | None,
    prompt: str | None,
) -> RunSetup:
    """`setup` with the parts that are given. A wrong one fails here, not in the middle of a run."""
    if not isinstance(registry, ToolRegistry | None):
        registry = create_tool_registry(registry, builtins=setup.builtins)
    elif registry and not setup.builtins:
        registry = create_tool_registry(
            (tool for tool in registry if tool not in BUILTIN_TOOLS), builtins=False
        )
    _require("approval_handler", handler, handler is None or callable(handler), "a function")
    has_methods = all(callable(getattr(store, name, None)) for name in ("load", "save"))
    is_store = store is None or (has_methods and not isinstance(store, type))
    _require("session_store", store, is_store, "an instance with the methods load, save and clear")
    _require("system_prompt", prompt, isinstance(prompt, str | None), "text")
    given = {
        "registry": registry,
        "approval_handler": handler,
        "store": store,
        "system_prompt": prompt,
    }
    return structs.replace(setup, **{key: part for key, part in given.items() if part is not None})


def _is_json(body: Mapping[str, Any]) -> bool:
    try:
        json.dumps({**body}, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _require(name: str, value: object, holds: bool, expected: str) -> None:
    if not holds:
        raise AriadneError(
            "AGENT_SETTING_INVALID",
            f"The setting {name} is not valid.",
            value=repr(value),
            expected=expected,
        )
