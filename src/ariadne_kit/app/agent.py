"""Makes the session of `ariadne agent` from its flags, the saved sessions and `ariadne.yml`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, cast

import msgspec
from msgspec import Struct, structs

from ariadne_kit import agent as sdk
from ariadne_kit.attempt.agents.readiness import graph_tools, mcp_servers
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import (
    CONFIG_NAME,
    DEFAULT_AGENT,
    AgentConfig,
    Builtin,
    Config,
    load_config,
)
from ariadne_kit.runtime import run_in_background

_CHOICE_KEY = "commandLine"


class ModelChoice(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Settings of `create_client` that are saved with a session, so `--resume` needs no flags."""

    model: str | None = None
    provider: Literal["openai", "anthropic"] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    context_window: int | None = None
    thinking: str | None = None
    api: Literal["chat", "responses"] | None = None
    max_output_tokens: int | None = None
    extra_body: dict[str, Any] | None = None
    price: sdk.Price | None = None

    def over(self, base: "ModelChoice") -> "ModelChoice":
        """`base` with these choices. What was chosen for one server or model stays with it."""
        if self.provider not in (None, base.provider):
            base = ModelChoice(base.model)
        elif self.base_url not in (None, base.base_url):
            base = ModelChoice(base.model, base.provider)
        elif self.model not in (None, base.model):
            base = structs.replace(base, price=None)
        given = {name: value for name, value in structs.asdict(self).items() if value is not None}
        return structs.replace(base, **given)


class Choices(Struct, frozen=True, kw_only=True):
    model: ModelChoice
    agent: str | None
    config: str | None
    read_only: bool
    confirm: bool
    mcp: Sequence[str]
    graphs: Sequence[Path]
    max_turns: int | None
    max_tokens: int | None


class _Store:
    """The workspace store, keeping the choice of model with each session."""

    def __init__(self, files: sdk.WorkspaceSessionStore, choice: ModelChoice) -> None:
        self.load, self.clear, self.append_event = files.load, files.clear, files.append_event
        self._files = files
        self._choice = {_CHOICE_KEY: msgspec.to_builtins(choice)}

    async def save(self, session_id: str, state: sdk.SessionState) -> None:
        await self._files.save(session_id, cast(sdk.SessionState, {**state, **self._choice}))


def prepare_session(
    choices: Choices,
    files: sdk.WorkspaceSessionStore,
    session_id: str | None,
    approve: Callable[[sdk.ApprovalRequired], sdk.Decision],
) -> tuple[AbstractContextManager[sdk.Session], str]:
    """Check the choices, and give the session, not yet opened, with words for its model."""
    config = _load_config(choices)
    agent = _configured_agent(config, choices.agent)
    builtin = agent.builtin if agent else None
    saved = run_in_background(files.load, session_id) if session_id else None
    choice = _choose_model(choices, agent, saved)
    registry = sdk.create_tool_registry()
    settings = structs.asdict(choice)
    settings["thinking"] = _thinking(choice.thinking)
    client = sdk.create_client(
        **settings,
        max_turns=choices.max_turns or (builtin.max_turns if builtin else sdk.DEFAULT_TURNS),
        max_total_tokens=choices.max_tokens,
        tool_registry=registry,
        approval_handler=approve,
        session_store=_Store(files, choice),
    )
    if client.key_problem:
        correction = "Set the key, or give the address of a local server with --base-url."
        raise AriadneError("AGENT_KEY_MISSING", client.key_problem, correction=correction)
    policy = _policy(config, choices.read_only)

    @contextmanager
    def open_session() -> Iterator[sdk.Session]:
        with ExitStack() as stack:
            _add_tools(registry, structs.replace(choices, model=choice), builtin, stack)
            session = client.create_session(session_id=session_id, policy=policy)
            stack.enter_context(files.lock(session.id))
            # Loaded again, now that nobody else can be adding to it.
            if session_id and (saved := run_in_background(files.load, session_id)) is not None:
                session.restore(saved)
            yield session

    place = f" at {choice.base_url}" if choice.base_url else ""
    return open_session(), f"{choice.model}{place}{', read-only' if choices.read_only else ''}"


def _load_config(choices: Choices) -> Config | None:
    if choices.config or choices.agent or os.path.lexists(CONFIG_NAME):
        return load_config(Path(), choices.config)[1]
    return None


def _configured_agent(config: Config | None, name: str | None) -> AgentConfig | None:
    agents = config.agents if config else {}
    builtins = {name: agent for name, agent in agents.items() if agent.builtin}
    if name is None:
        only = next(iter(builtins.values())) if len(builtins) == 1 else None
        return builtins.get(DEFAULT_AGENT, only)
    if name not in builtins:
        raise AriadneError(
            "AGENT_NOT_FOUND",
            f"The configuration has no built-in agent named {name!r}.",
            expected=", ".join(builtins) or None,
            correction=None if builtins else "Give an agent a `builtin` section, or use --model.",
        )
    return builtins[name]


def _choose_model(choices: Choices, agent: AgentConfig | None, saved: object) -> ModelChoice:
    base = ModelChoice()
    if agent and (builtin := agent.builtin):
        keys: dict[str, Any] = structs.asdict(builtin) | {"price": agent.price}
        keys["thinking"] = str(builtin.thinking) if builtin.thinking else None
        base = ModelChoice(*(keys[name] for name in ModelChoice.__struct_fields__))
    if isinstance(saved, dict) and not choices.agent:
        with suppress(KeyError, msgspec.ValidationError):
            base = msgspec.convert(saved[_CHOICE_KEY], ModelChoice)
    choice = choices.model.over(base)
    if not choice.model:
        raise AriadneError(
            "AGENT_MODEL_MISSING",
            "No model is chosen.",
            correction=(
                "Pass --model claude-sonnet-4-6, or for Ollama --model qwen2.5-coder:32b "
                "--base-url http://localhost:11434/v1, or --agent NAME for an agent that has "
                f"`builtin` in {CONFIG_NAME}."
            ),
        )
    return choice


def _thinking(text: str | None) -> int | Literal["adaptive"] | None:
    if text is None:
        return None
    if text == "adaptive":
        return "adaptive"
    if text.isdecimal():
        return int(text)
    expected = "adaptive, or a number of tokens"
    raise AriadneError("USAGE", "--thinking is not valid.", value=text, expected=expected)


def _policy(config: Config | None, read_only: bool) -> sdk.Policy:
    if config is None:
        return sdk.Policy(read_only=read_only)
    from ariadne_kit.repo import Globs

    globs = config.checks.forbidden_files
    return sdk.Policy(
        forbidden_commands=config.checks.forbidden_commands,
        is_forbidden_file=Globs(globs).matches if globs else None,
        read_only=read_only,
        grace=config.execution.termination_grace_ms / 1000,
    )


def _add_tools(
    registry: sdk.ToolRegistry, choices: Choices, builtin: Builtin | None, stack: ExitStack
) -> None:
    registry.register(*graph_tools([*(builtin.graphs if builtin else ()), *choices.graphs], Path()))
    env = sdk.without_keys(os.environ, choices.model.api_key_env)
    for server in mcp_servers(builtin, Path(), env) if builtin else ():
        registry.register(*stack.enter_context(server))
    for number, address in enumerate(choices.mcp, 1):
        for tool in stack.enter_context(sdk.open_mcp_tools(address, env=env)):
            taken = tool.name in registry
            registry.register(tool.replace(name=f"mcp{number}_{tool.name}") if taken else tool)
    if choices.confirm:
        changers = [tool for tool in registry if not tool.metadata.is_read_only]
        registry.register(
            *(tool.replace(requires_approval=True) for tool in changers), replace=True
        )
