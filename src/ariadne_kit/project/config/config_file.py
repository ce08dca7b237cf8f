"""Turns the configuration file into a `Config`."""

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

from msgspec.structs import replace

from ariadne_kit.documents import Document
from ariadne_kit.errors import AriadneError
from ariadne_kit.repo import Globs

from . import versions
from .check_keys import refuse_bad_checks, refuse_check_keys
from .extending import extend_agents
from .names import ID_PATTERN, ID_RULE, is_plain_relative, links_outside, relative_to_root
from .programs import PROGRAMS, AgentProgram, program_in
from .sandbox_keys import execution_with
from .schema import (
    DEFAULT_AGENT,
    AgentConfig,
    Benchmarking,
    Builtin,
    Checks,
    Config,
    Execution,
    Gateway,
    Judge,
    ModelProtocol,
    SandboxSettings,
    Section,
    Tasks,
    VerificationConfig,
)

_TYPOGRAPHY = re.compile(r"^[\u2018\u201c]|\xa0| [\u2013\u2014](?=\w)")

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_OWN_VARIABLE = re.compile(r"ARIADNE_(TASK_\w+|BATCH_ID|RUN_ID|AGENT|ATTEMPT|TRIAL)")


class _ConfigFile(Section, frozen=True):
    version: int | None = None
    agent: AgentConfig | None = None
    agents: dict[str, AgentConfig] = {}  # noqa: RUF012 (msgspec copies it)
    default_agent: str | None = None
    tasks: Tasks = Tasks()
    verification: VerificationConfig = VerificationConfig()
    execution: Execution = Execution()
    checks: Checks = Checks()
    benchmarking: Benchmarking = Benchmarking()
    sandbox: SandboxSettings | None = None


def read_config(document: Document, root: Path) -> Config:
    if not isinstance(document.data, dict):
        raise document.error(
            (),
            f"The configuration is {'empty' if document.data is None else 'not a mapping'}.",
            code="ROOT_INVALID",
            expected="keys such as `version:` and `agent:`",
            correction="Run `ariadne init` to write one.",
        )
    version = versions.read_version(document)
    versions.refuse_newer_keys(document, versions.CONFIG_KEYS, version)
    versions.adapt_commands(document, version)
    extend_agents(document)
    file = document.convert(_ConfigFile)
    _check_patterns(document, ("checks", "forbidden_files"), file.checks.forbidden_files)
    _check_patterns(document, ("checks", "protected_files"), file.checks.protected_files or ())
    preparation = file.execution.worktree.preparation
    place = ("execution", "worktree", "preparation")
    _check_patterns(document, (*place, "inputs"), preparation.inputs)
    for key in ("forbidden_files", "forbidden_commands", "protected_files"):
        _refuse_typography(document, key)
    refuse_bad_checks(document, ("verification", "commands"), file.verification.commands)
    for key, specs in (("commands", preparation.commands), ("warm_up", preparation.warm_up)):
        for index in range(len(specs)):
            refuse_check_keys(document, (*place, key, index))
    if file.benchmarking.judge is not None:
        _check_runnable(document, ("benchmarking", "judge"), file.benchmarking.judge)
    return Config(
        source_version=version,
        agents=_agents(document, file, root),
        default_agent=file.default_agent,
        tasks=Tasks(_tasks_directory(document, root, file.tasks.directory)),
        verification=file.verification,
        execution=execution_with(document, file.sandbox, file.execution),
        sandbox=file.sandbox,
        checks=file.checks,
        benchmarking=file.benchmarking,
    )


def _agents(document: Document, file: _ConfigFile, root: Path) -> dict[str, AgentConfig]:
    declared: dict[str, tuple[tuple[str, ...], AgentConfig]] = {}
    if file.agent is not None:
        declared[DEFAULT_AGENT] = (("agent",), file.agent)
    for name, agent in file.agents.items():
        path = ("agents", name)
        if not ID_PATTERN.fullmatch(name):
            raise document.error(
                path, "This cannot be an agent's name.", expected=ID_RULE, correction="Rename it."
            )
        if name in declared:
            raise document.error(
                path,
                f"`agent` is already named {DEFAULT_AGENT!r}.",
                correction="Give this agent another name.",
            )
        declared[name] = (path, agent)
    if not declared:
        raise document.error(
            ("agent",),
            "The configuration has no agent.",
            expected="`agent`, or at least one entry in `agents`",
            correction="Add `agent: {command: {kind: exec, file: YOUR_AGENT}}`.",
        )
    if file.default_agent not in (None, *declared):
        raise document.error(
            ("default_agent",),
            "There is no agent of this name.",
            expected=f"one of {', '.join(declared)}",
            correction="Name one of `agents`.",
        )
    for place, agent in declared.values():
        _check_variables(document, (*place, "env"), agent.env or {})
    return {
        name: replace(
            _agent(document, name, path, agent),
            env=agent.env or None,
            files=_files(document, (*path, "files"), agent.files or {}, root) or None,
        )
        for name, (path, agent) in declared.items()
    }


def _check_variables(document: Document, path: tuple[str, ...], env: dict[str, str]) -> None:
    for name, value in env.items():
        if not _VARIABLE.fullmatch(name):
            message, remedy = "This is not the name of a variable.", "Use letters, digits and `_`."
        elif _OWN_VARIABLE.fullmatch(name):
            message, remedy = "Ariadne sets this variable itself.", "Remove it."
        elif "\0" in value:
            message, remedy = "A variable cannot hold a NUL character.", "Remove that."
        else:
            continue
        raise document.error((*path, name), message, correction=remedy, is_secret=True)


def _files(
    document: Document, path: tuple[str, ...], files: dict[str, str | None], root: Path
) -> dict[str, str | None]:
    """With plain paths. A later entry overrules an earlier one, so a folder precedes its files."""
    found = {}
    for written, source in files.items():
        place, key = posixpath.normpath(written), (*path, written)
        if not is_plain_relative(written) or {".", ".git", ".ariadne"} & {
            *place.lower().split("/")
        }:
            raise document.error(
                key,
                "Nothing can be laid at this path.",
                expected="a path below the project root, outside .git and .ariadne",
                correction="Write the path in the workspace first, as in `AGENTS.md: new.md`.",
            )
        found[place] = source and relative_to_root(root, source)
        if source and (found[place] in (None, ".") or links_outside(root, source)):
            raise document.error(
                key,
                "The source is not inside the project.",
                correction="Copy it into the project, as to .ariadne/setups/.",
            )
    return dict(sorted(found.items()))


def _agent(document: Document, name: str, path: tuple[str, ...], agent: AgentConfig) -> AgentConfig:
    command = agent.command
    if agent.program is None:
        _check_runnable(document, path, agent)
        _refuse_keys(document, path, ("model", "args"), "This key goes only with `program`.")
    elif agent.program not in PROGRAMS:
        raise document.error(
            (*path, "program"),
            "Ariadne does not know this program.",
            expected=f"one of {', '.join(PROGRAMS)}",
            correction="For any other, use `command`, with `output: acp` if it speaks that.",
        )
    else:
        message = "This key cannot be used together with `program`."
        _refuse_keys(document, path, ("command", "builtin", "output"), message)
        command = PROGRAMS[agent.program].command(*agent.args)
    program, arguments = program_in(command) if command else (None, "")
    # The programs print plain text unless they are asked for more.
    output = program.output if program and re.search(program.asks_for_output, arguments) else "text"
    return replace(
        agent,
        command=command,
        model_label=agent.model_label or agent.model or name,
        output=agent.output or output,
        gateway=agent.gateway and _gateway(document, path, agent, program),
    )


def _gateway(
    document: Document, path: tuple[str, ...], agent: AgentConfig, program: AgentProgram | None
) -> Gateway:
    assert agent.gateway is not None
    if agent.builtin:
        message = "The built-in agent needs no gateway: it counts its requests, and hides its key."
        _refuse_keys(document, path, ("gateway",), message)
    _check_endpoint(document, (*path, "gateway"), agent.gateway)
    spoken = program.protocols if program else get_args(ModelProtocol)
    protocol = agent.gateway.protocol or (spoken[0] if len(spoken) == 1 else None)
    if protocol not in spoken:
        raise document.error(
            (*path, "gateway", "protocol"),
            "The agent does not speak this." if protocol else "The key 'protocol' is missing.",
            expected=" or ".join(spoken),
            correction="Name the API that the agent and its provider share.",
        )
    if agent.program and program and program.gateway_needs_model and not agent.model:
        raise document.error(
            (*path, "model"),
            f"Behind a gateway, {program.title} needs a `model`.",
            correction="Add one, such as `model: anthropic/claude-sonnet-4-6`.",
        )
    return replace(agent.gateway, protocol=protocol)


def _refuse_keys(
    document: Document, path: tuple[str, ...], keys: tuple[str, ...], message: str
) -> None:
    for key in keys:
        if document.get(*path, key) is not None:
            raise document.error((*path, key), message, correction="Remove it.")


def _check_runnable(document: Document, path: tuple[str, ...], entry: AgentConfig | Judge) -> None:
    _check_one_of(document, path, "command", "builtin")
    refuse_check_keys(document, (*path, "command"))
    if entry.builtin is not None:
        _check_builtin(document, (*path, "builtin"), entry.builtin)


def _check_one_of(document: Document, path: tuple[str, ...], usual: str, other: str) -> None:
    given = [key for key in (usual, other) if document.get(*path, key) is not None]
    if not given:
        raise document.error(
            (*path, usual),
            f"The key {usual!r} is missing.",
            expected=f"`{usual}` or `{other}`",
            correction="Add one of the two.",
        )
    if len(given) == 2:
        raise document.error(
            (*path, other),
            f"`{usual}` and `{other}` cannot be used together.",
            correction="Keep one of the two.",
        )


def _check_endpoint(document: Document, path: tuple[str, ...], entry: Builtin | Gateway) -> None:
    if entry.api_key_env and not _VARIABLE.fullmatch(entry.api_key_env):
        raise document.error(
            (*path, "api_key_env"),
            "This is not the name of an environment variable.",
            correction="Write a name such as OPENAI_API_KEY: not the key, and no `$`.",
            is_secret=True,  # It may well be the key itself.
        )
    _check_url(document, (*path, "base_url"), entry.base_url)


def _check_builtin(document: Document, path: tuple[str, ...], builtin: Builtin) -> None:
    _check_endpoint(document, path, builtin)
    for name, server in builtin.mcp_servers.items():
        _check_one_of(document, (*path, "mcp_servers", name), "command", "url")
        _check_url(document, (*path, "mcp_servers", name, "url"), server.url)
        if server.headers and server.command:
            message = "Only a server with a `url` has headers."
            raise document.error((*path, "mcp_servers", name, "headers"), message, is_secret=True)
    if builtin.api and builtin.provider != "openai":
        raise document.error(
            (*path, "api"), "Only the openai provider has a choice of API.", correction="Remove it."
        )
    if builtin.thinking and builtin.provider != "anthropic":
        raise document.error(
            (*path, "thinking"),
            "Only the anthropic provider has `thinking`.",
            correction="For others, write `extra_body: {reasoning_effort: high}`.",
        )
    limit = builtin.max_output_tokens
    if isinstance(builtin.thinking, int) and limit and limit <= builtin.thinking:
        raise document.error(
            (*path, "max_output_tokens"),
            "The limit includes the thinking, so it must be above `thinking`.",
        )


def _check_url(document: Document, path: tuple[str, ...], url: str | None) -> None:
    with suppress(ValueError):  # Its port is not a number, or its brackets do not match.
        if url is None or (
            re.fullmatch(r"(?i)https?://[^\s/]\S*", url) and urlsplit(url).port != 0
        ):
            return
    raise document.error(
        path, "This is not a web address.", correction="Start it with http:// or https://."
    )


def _check_patterns(document: Document, path: tuple[str, ...], patterns: tuple[str, ...]) -> None:
    for index, pattern in enumerate(patterns):
        if pattern.startswith("!") or not is_plain_relative(pattern):
            raise document.error(
                (*path, index),
                "This pattern cannot be used.",
                code="FORBIDDEN_PATTERN_INVALID",
                expected="a glob that is not absolute, has no `..` and does not start with `!`",
                correction="Write it from the project root, such as `secrets/` or `**/*.pem`.",
            )
        try:
            Globs([pattern]).check()
        except AriadneError as error:
            raise document.error(
                (*path, index), error.message, code=error.code, correction=error.correction
            ) from None


def _refuse_typography(document: Document, key: str) -> None:
    """Refuse a rule with typographic characters, as one pasted from a web page may have.

    Such a rule would match nothing, and nobody would notice.
    """
    for index, rule in enumerate(document.get("checks", key) or ()):
        if found := _TYPOGRAPHY.search(rule):
            raise document.error(
                ("checks", key, index),
                f"This holds the typographic character U+{ord(found[0][-1]):04X}.",
                correction="Type its quotes, dashes and spaces again as plain ones.",
            )


def _tasks_directory(document: Document, root: Path, directory: str) -> str:
    relative = relative_to_root(root, directory)
    if relative is not None and not links_outside(root, relative):
        return relative
    raise document.error(
        ("tasks", "directory"),
        f"The tasks folder {'is' if relative is None else 'links to a place'} outside the project.",
        code="PATH_OUTSIDE_ROOT" if relative is None else "SYMLINK_OUTSIDE_ROOT",
        correction=f"Keep the tasks in a folder under {root}.",
    )
