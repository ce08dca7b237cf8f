"""The table of agent programs: how each is started, read, pointed at a gateway and isolated."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from ariadne_kit.documents import decode_text
from ariadne_kit.shell import parse_commands

from .schema import AgentConfig, Exec, ModelProtocol, OutputFormat, ProcessSpec


class GatewayRoute(NamedTuple):
    """A gateway as its agent sees it."""

    protocol: ModelProtocol
    url: str
    placeholder: str


class Occasion(Struct, frozen=True, kw_only=True):
    """What a program is about to be started for."""

    model: str | None
    route: GatewayRoute | None
    is_trial: bool
    """Whether the user's personal set-up must stay out."""
    workspace: Path
    folder: Path
    """A private folder for this attempt, outside the workspace."""
    environ: Mapping[str, str]
    forbidden_commands: tuple[str, ...]
    in_sandbox: bool = False
    """Whether it runs in Ariadne's sandbox. Its own must then be off."""
    may_search: bool = True
    """Whether its provider may search the web for it, which no sandbox could stop."""
    kept: Mapping[str, Any]
    """In a trial, the personal settings that say how to reach the model."""


class Additions(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]
    files: Mapping[Path, str] = {}


class PersonalSetup(Struct, frozen=True, kw_only=True):
    """Where a program keeps what its user has set up. Paths start at `folder`."""

    variable: str
    """The variable that moves it elsewhere. If that is unset, it is `folder` in the home folder."""
    folder: str
    settings: tuple[str, ...]
    kept_keys: tuple[str, ...]
    """What a trial keeps of the settings: how to reach the model, and choices about privacy."""
    logins: tuple[str, ...] = ()
    """Globs of the login files. A trial gets links, since refreshing a copy logs the user out."""
    shared: tuple[str, ...] = ()
    """Globs of what else a trial gets links to."""
    is_moved: bool = True
    """False if the program is never pointed at another folder, but given a further file."""
    influences: tuple[str, ...]
    """Globs of personal instructions, skills and hooks, and of the settings that may name more."""


class Pitfall(NamedTuple):
    """Arguments under which a run would look fine and do nothing, or fail only after it began."""

    pattern: str
    message: str
    remedy: str
    is_fatal: bool = False
    only_as_root: bool = False


class AgentProgram(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    arguments: tuple[str, ...]
    """With these it edits files and runs commands unattended, and reports what it does."""
    output: OutputFormat
    asks_for_output: str
    """Matches the arguments of a command that has `output`, and not plain text."""
    protocols: tuple[ModelProtocol, ...]
    """The protocols in which it can talk to a gateway. The first is the default."""
    hosts: tuple[str, ...]
    """Where it reaches its provider without a gateway, unless its own settings say otherwise."""
    personal: PersonalSetup
    adapt: Callable[[Occasion], Additions]
    pitfalls: tuple[Pitfall, ...] = ()
    variables: Mapping[str, str] = {}
    """These make it report more, so a `command` that starts it gets them too."""
    gateway_needs_model: bool = False
    own_variables: str = ""
    """Matches those that it reads. In a sandbox it gets them, unless they hold secrets."""
    token_variables: tuple[str, ...] = ()
    """These hold a subscription's long-lived token, which it gets in a sandbox."""
    login: tuple[str, ...] = ()
    """The files of a subscription's login, from the home folder. A sandbox shares them in place."""
    unconfined: tuple[str, str] | None = None
    """A pattern for an argument, and what takes its place so that its own sandbox is off."""
    chatter: tuple[str, ...] = ()
    """Hosts that it tries unasked, and works without."""

    def login_files(self, environ: Mapping[str, str]) -> dict[str, Path]:
        """Where those of `login` that exist really are."""
        folder, moved = self.personal.folder, environ.get(self.personal.variable)
        files = {
            name: Path(moved, Path(name).relative_to(folder))
            if moved and Path(name).is_relative_to(folder)
            else Path.home() / name
            for name in self.login
        }
        return {name: file for name, file in files.items() if os.path.isfile(file)}

    def command(self, *extra: str) -> Exec:
        return with_arguments(Exec(self.name, self.arguments), *extra)


def with_arguments(command: Exec, *extra: str) -> Exec:
    """`command` with more options, which go before a last `-`."""
    ending = command.args[-1:] if command.args[-1:] == ("-",) else ()
    return Exec(command.file, (*command.args[: len(command.args) - len(ending)], *extra, *ending))


def as_toml(value: object) -> str:
    """A value on one line of TOML."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_toml(k)} = {as_toml(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _model_flag(occasion: Occasion) -> list[str]:
    return ["--model", occasion.model] if occasion.model else []


def _adapt_codex(occasion: Occasion) -> Additions:
    settings: dict[str, object] = {}
    variables = {}
    if route := occasion.route:  # Codex pays no heed to OPENAI_BASE_URL.
        provider = {"name": "Ariadne", "base_url": route.url, "env_key": "OPENAI_API_KEY"}
        settings |= {"model_provider": "ariadne", "model_providers.ariadne": provider}
    if occasion.is_trial:
        variables["CODEX_HOME"] = str(occasion.folder)
        # It looks for these outside its own folder.
        if skills := sorted(Path.home().glob(".agents/skills/*/SKILL.md")):
            settings["skills.config"] = [{"path": str(path), "enabled": False} for path in skills]
    if not occasion.may_search:
        settings["web_search"] = "disabled"
    options = (
        word for key, value in settings.items() for word in ("-c", f"{key}={as_toml(value)}")
    )
    return Additions([*_model_flag(occasion), *options], variables)


def _adapt_claude(occasion: Occasion) -> Additions:
    """The arguments and variables that Claude Code needs on this occasion.

    Unlike the other programs it keeps the user's settings folder in a trial, because it finds a
    login in the keychain by that folder's name.
    """
    arguments, settings = _model_flag(occasion), dict(occasion.kept)
    variables = {}
    if occasion.is_trial:
        arguments += ["--setting-sources", "project", "--strict-mcp-config"]
        if (occasion.workspace / ".mcp.json").is_file():
            arguments.append("--mcp-config=.mcp.json")
        variables["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"
        if occasion.workspace.is_relative_to(home := Path.home().resolve()):
            # It takes the instructions in every folder above the workspace for the project's.
            names = ("CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/**")
            settings["claudeMdExcludes"] = [f"{home}/{name}" for name in names]
    if route := occasion.route:  # Variables in the user's settings would win over the process's.
        others = ("USE_BEDROCK", "USE_VERTEX", "USE_FOUNDRY")
        settings["env"] = {
            **settings.get("env", {}),
            **{f"CLAUDE_CODE_{name}": "" for name in others},
            "ANTHROPIC_AUTH_TOKEN": "",
            "ANTHROPIC_BASE_URL": route.url,
            "ANTHROPIC_API_KEY": route.placeholder,
        }
    if occasion.in_sandbox:
        settings["sandbox"] = {"enabled": False}
    if not occasion.may_search:
        settings["permissions"] = {"deny": ["WebSearch"]}
    if not settings:
        return Additions(arguments, variables)
    file = occasion.folder / "settings.json"
    return Additions([*arguments, "--settings", str(file)], variables, {file: json.dumps(settings)})


def _adapt_gemini(occasion: Occasion) -> Additions:
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    if occasion.route:  # A login in the user's settings would win, and so would a relaunch.
        variables |= {
            "GEMINI_CLI_AUTH_OVERRIDE": "gemini-api-key",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
    if occasion.is_trial:
        variables["GEMINI_CLI_HOME"] = str(occasion.folder)
    if occasion.in_sandbox:
        variables["GEMINI_SANDBOX"] = "false"
    if occasion.may_search:
        return Additions(_model_flag(occasion), variables)
    # The provider fetches pages for it too.
    settings = {**occasion.kept, "tools": {"exclude": ["google_web_search", "web_fetch"]}}
    file = occasion.folder / ".gemini/settings.json"
    return Additions(_model_flag(occasion), variables, {file: json.dumps(settings)})


def _adapt_opencode(occasion: Occasion) -> Additions:
    settings: dict[str, Any] = {}
    with suppress(ValueError, TypeError):
        settings |= json.loads(occasion.environ.get("OPENCODE_CONFIG_CONTENT", ""))
    variables: dict[str, str] = {}
    # By default it runs commands unasked, and takes a refusal for the end of its work.
    settings["experimental"] = {**settings.get("experimental", {}), "continue_loop_on_deny": True}
    # A sub-agent's question never reaches the client, so it would wait for ever.
    unasked = {
        "bash": {f"{rule} *": "deny" for rule in occasion.forbidden_commands},
        "read": {"*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"},
        "external_directory": "allow",
        "doom_loop": "allow",
    }
    permissions = {"build": {"bash": "ask"}, "general": unasked, "explore": unasked}
    agents = {name: {"permission": rules} for name, rules in permissions.items()}
    settings["agent"] = agents | settings.get("agent", {})
    if not occasion.may_search:
        settings["permission"] = {"websearch": "deny", "codesearch": "deny"}
    if occasion.model:
        settings["model"] = occasion.model
    if (route := occasion.route) and occasion.model:
        named = occasion.model if "/" in occasion.model else f"gateway/{occasion.model}"
        provider, _, model = named.partition("/")
        package, path = {
            "openai": ("openai" if provider == "openai" else "openai-compatible", ""),
            "anthropic": ("anthropic", "/v1"),
            "gemini": ("google", "/v1beta"),
        }[route.protocol]
        options = {"baseURL": route.url + path, "apiKey": route.placeholder}
        entry = {"npm": f"@ai-sdk/{package}", "options": options, "models": {model: {}}}
        settings |= {"model": named, "provider": {provider: entry}, "enabled_providers": [provider]}
    if occasion.is_trial:  # The second is where it looks for `.claude`, `.agents` and `.opencode`.
        variables |= dict.fromkeys(("XDG_CONFIG_HOME", "OPENCODE_TEST_HOME"), str(occasion.folder))
    return Additions([], {**variables, "OPENCODE_CONFIG_CONTENT": json.dumps(settings)})


def _without(pattern: str) -> str:
    return rf"^(?!.*(?:{pattern}))"


_EDITS_NOTHING = "unless its own settings say otherwise: it would edit nothing and still exit 0."
_SKIPS_PERMISSIONS = r"--dangerously-skip-permissions|bypassPermissions"
_CLAUDE_PERMISSIONS = "--permission-mode acceptEdits --allowedTools Bash"

_CODEX = AgentProgram(
    name="codex",
    title="Codex",
    arguments=("exec", "--json", "--sandbox", "workspace-write", "--skip-git-repo-check", "-"),
    output="codex",
    asks_for_output=r"--(experimental-)?json\b",
    protocols=("openai",),
    hosts=("api.openai.com", "chatgpt.com", "auth.openai.com"),
    personal=PersonalSetup(
        variable="CODEX_HOME",
        folder=".codex",
        settings=("config.toml",),
        kept_keys=(
            *("model", "model_provider", "model_providers", "openai_base_url", "chatgpt_base_url"),
            *("forced_login_method", "forced_chatgpt_workspace_id", "analytics", "feedback"),
        ),
        logins=("auth.json", ".env"),
        influences=(
            "AGENTS*.md",
            "hooks.json",
            "skills/[!.]*",
            "../.agents/skills/*",
            "config.toml",
        ),
    ),
    adapt=_adapt_codex,
    own_variables=r"OPENAI_\w+",
    token_variables=("CODEX_ACCESS_TOKEN",),
    login=(".codex/auth.json",),
    chatter=("github.com", "api.github.com", "chatgpt.com", "ab.chatgpt.com"),
    # Where its own sandbox cannot start, it exits with 0 and has edited nothing.
    unconfined=(r"^(--sandbox=)?workspace-write$", r"\1danger-full-access"),
    pitfalls=(
        Pitfall(
            _without(r"(?<!\S)e(xec)?(?!\S)"),
            "Without `exec`, codex waits for a person.",
            "Use `codex exec … -`.",
            is_fatal=True,
        ),
        Pitfall(
            r"--full-auto\b",
            "Current versions of codex reject --full-auto.",
            "Use `--sandbox workspace-write` in its place.",
        ),
        Pitfall(
            _without(r"workspace-write|danger-full-access|--dangerously-bypass|--yolo"),
            f"codex is read-only {_EDITS_NOTHING}",
            "Add `--sandbox workspace-write`.",
        ),
    ),
)
_CLAUDE = AgentProgram(
    name="claude",
    title="Claude Code",
    arguments=("-p", "--output-format", "stream-json", "--verbose", *_CLAUDE_PERMISSIONS.split()),
    output="claude",
    asks_for_output=r"--output-format[ =](stream-)?json\b",
    protocols=("anthropic",),
    hosts=("api.anthropic.com", "claude.ai", "platform.claude.com"),
    personal=PersonalSetup(
        variable="CLAUDE_CONFIG_DIR",
        folder=".claude",
        settings=("settings.json",),
        kept_keys=("model", "env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"),
        is_moved=False,
        influences=(
            *("CLAUDE.md", "rules/*", "skills/*", "agents/*"),
            *("settings.json", ".claude.json", "../.claude.json"),
        ),
    ),
    adapt=_adapt_claude,
    own_variables=r"(ANTHROPIC|CLAUDE_CODE|DISABLE)_\w+",
    token_variables=("CLAUDE_CODE_OAUTH_TOKEN",),
    login=(".claude/.credentials.json",),
    variables={"CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": "1"},
    pitfalls=(
        Pitfall(
            _without(r"(?<!\S)(-p|--print)(?!\S)"),
            "Without -p, claude may wait for a person.",
            "Add `-p`.",
        ),
        Pitfall(
            _without("--verbose") + r".*--output-format[ =]stream-json",
            "claude refuses stream-json without --verbose.",
            "Add `--verbose`.",
            is_fatal=True,
        ),
        Pitfall(
            _SKIPS_PERMISSIONS,
            "claude refuses to skip permissions when it runs as root.",
            f"Use `{_CLAUDE_PERMISSIONS}`.",
            only_as_root=True,
        ),
        Pitfall(
            _without(
                rf"{_SKIPS_PERMISSIONS}|acceptEdits|--permission-mode[ =]auto"
                r"|--allowed-?[tT]ools.*\b(Edit|Write)\b"
            ),
            f"claude is denied every edit {_EDITS_NOTHING}",
            f"Add `{_CLAUDE_PERMISSIONS}`.",
        ),
    ),
)
_GEMINI = AgentProgram(
    name="gemini",
    title="Gemini CLI",
    arguments=("--acp",),
    output="acp",
    asks_for_output=r"--(experimental-)?acp\b",
    protocols=("gemini",),
    hosts=(
        *("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"),
        "oauth2.googleapis.com",
    ),
    personal=PersonalSetup(
        variable="GEMINI_CLI_HOME",
        folder="",
        settings=(".gemini/settings.json",),
        kept_keys=("model", "security", "privacy"),
        logins=(".env", ".gemini/.env", ".gemini/*cred*.json", ".gemini/google_accounts.json"),
        influences=(
            ".gemini/GEMINI.md",
            ".gemini/skills/*",
            ".gemini/extensions/*",
            ".gemini/settings.json",
        ),
    ),
    adapt=_adapt_gemini,
    own_variables=r"GEMINI_MODEL|GOOGLE_(GEMINI|CLOUD|GENAI)_\w+",
    login=(".gemini/oauth_creds.json", ".gemini/google_accounts.json"),
    chatter=("play.googleapis.com",),
    pitfalls=(
        Pitfall(
            _without(r"acp\b|--yolo|(?<!\S)-y\b|--approval-mode[ =](yolo|auto_edit)"),
            f"gemini is denied every edit {_EDITS_NOTHING}",
            "Use `program: gemini` in place of the command.",
        ),
    ),
)
_OPENCODE = AgentProgram(
    name="opencode",
    title="opencode",
    arguments=("acp",),
    output="acp",
    asks_for_output=r"^acp\b",
    protocols=("openai", "anthropic", "gemini"),
    hosts=("opencode.ai", "models.dev", *_CODEX.hosts, *_CLAUDE.hosts, *_GEMINI.hosts),
    personal=PersonalSetup(
        variable="XDG_CONFIG_HOME",
        folder=".config",
        settings=("opencode/config.json", "opencode/opencode.json", "opencode/opencode.jsonc"),
        kept_keys=("model", "small_model", "provider", "enabled_providers", "disabled_providers"),
        shared=("*",),  # The commands that it runs look for their own settings in that folder too.
        influences=(
            *("opencode/AGENTS.md", "opencode/agent*/*", "opencode/plugin*/*", "opencode/skill*/*"),
            "opencode/opencode.json*",
        ),
    ),
    adapt=_adapt_opencode,
    own_variables=r"OPENCODE_(DISABLE_\w+|CONFIG_CONTENT)",
    login=(".local/share/opencode/auth.json",),
    chatter=("registry.npmjs.org", "github.com", "api.github.com"),
    gateway_needs_model=True,
)

PROGRAMS = {program.name: program for program in (_CODEX, _CLAUDE, _GEMINI, _OPENCODE)}
_EXECUTABLE = re.compile(rf"(?:.*/)?({'|'.join(PROGRAMS)})(?:-code|-cli|-ai)?(?:@.*|\.\w+)?")
_SETTINGS_FILE = re.compile(r"(settings|config|\.claude|opencode)\.\w+")
# The keys with which such a file adds instructions, hooks, plugins or MCP servers.
_ADDING_KEY = re.compile(
    r'"(hooks|mcp|mcpServers|enabledPlugins|plugin|instructions)"\s*:\s*[{\[]\s*"'
    r"|^\s*\[*(mcp_servers|hooks|\w*instructions\w*)\b",
    re.MULTILINE,
)


def program_in(command: ProcessSpec) -> tuple[AgentProgram | None, str]:
    """The program that `command` starts, if it is in the table, and its arguments on one line."""
    if any(name in command.display for name in PROGRAMS):
        for words in parse_commands(command.argv):
            if match := _EXECUTABLE.fullmatch(words[0]):
                return PROGRAMS[match[1]], " ".join(" ".join(words[1:]).split())
    return None, ""


def executable_of(agent: AgentConfig) -> str | None:
    """The known program that an agent starts directly, which can be asked for its version."""
    file = agent.command.file if isinstance(agent.command, Exec) else ""
    # A relative path leads into the workspace, to whatever the agent has left there.
    is_installed = "/" not in file or os.path.isabs(file)
    return file if is_installed and _EXECUTABLE.fullmatch(file) else None


def version_number(text: str | None) -> str | None:
    """The version in what a program says of itself, such as `codex-cli 0.50.0`."""
    found = re.search(r"\d+\.\d+[\w.+-]*", text or "")
    return found[0] if found else None


def personal_influences(agent: AgentConfig) -> tuple[str, ...]:
    """The user's own files that would steer a `command` in a trial. A `program` is kept from them.

    A wrapper script is known only by its `output`.
    """
    program, _ = program_in(agent.command) if agent.command else (None, "")
    program = program or PROGRAMS.get(agent.output or "")
    if program is None or agent.program:
        return ()
    environ, personal = {**os.environ, **(agent.env or {})}, program.personal
    home = Path(environ.get("HOME") or Path.home())
    folder, found = Path(environ.get(personal.variable) or home / personal.folder), []
    for pattern in personal.influences:
        for path in sorted(folder.glob(pattern)):
            with suppress(OSError):
                is_settings = _SETTINGS_FILE.fullmatch(path.name)
                if not is_settings or _ADDING_KEY.search(decode_text(path.read_bytes())):
                    found.append(os.path.normpath(path).replace(f"{home}/", "~/", 1))
    return tuple(found)
