"""Works out the command and the variables with which an agent's program is started."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import trio

from ariadne_kit.checks.manifests import toml_data
from ariadne_kit.documents import decode_text, write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import AgentConfig, Exec, ProcessSpec
from ariadne_kit.project.config.programs import (
    GatewayRoute,
    Occasion,
    PersonalSetup,
    as_toml,
    program_in,
    with_arguments,
)
from ariadne_kit.runtime import Command, Confinement, run_program, temporary_folder
from ariadne_kit.text import plain, shortened

from ..commands import Commands

# Gemini CLI takes seconds of CPU to answer, and the machine may be busy with trials.
_VERSION_SECONDS = 60
# Group 1 is a string, which is kept. The rest are comments, and commas before a closing bracket.
_BEYOND_JSON = r'("(?:\\.|[^"\\])*")|//.*|/\*(?s:.*?)\*/', r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])'
_BASE_URL = re.compile(r'(?i)base_?url": "([^"]+)')
_NAMES_A_PROVIDER = re.compile(r"\w+_(BASE_URL|API_BASE)")


class AgentStart(NamedTuple):
    command: ProcessSpec
    variables: dict[str, str]
    providers: tuple[str, ...]
    """The hosts and the addresses at which it reaches its model by itself."""


def launch(agent: AgentConfig, commands: Commands, route: GatewayRoute | None) -> AgentStart:
    """A user's own `command` is changed only as far as the gateway and the sandbox need."""
    assert agent.command is not None
    command, (program, _) = agent.command, program_in(agent.command)
    environ, sandbox = commands.environment("agent"), commands.sandbox
    providers = [url for name, url in environ.items() if _NAMES_A_PROVIDER.fullmatch(name)]
    if program is None:
        return AgentStart(command, {}, () if route else tuple(providers))
    variables = dict(program.variables) if agent.output == program.output else {}
    is_direct = isinstance(command, Exec) and program_in(Exec(command.file))[0] is program
    is_adapted = agent.program or (
        is_direct and not program.gateway_needs_model and (route or sandbox.is_closed)
    )
    is_trial = bool(agent.program and commands.request.is_trial)
    personal, kept = program.personal, {}
    folder = commands.workspace.side_folder() / program.name
    if sandbox.is_closed:  # Its home is fresh, and has the login in the usual place.
        folder = commands.workspace.side_folder() / "home" / personal.folder
        real = Path(os.environ.get(personal.variable) or Path.home() / personal.folder)
        kept = _furnish(folder, real, personal, partial(_for_sandbox, has_gateway=bool(route)))
        if not personal.is_moved:
            folder = commands.workspace.side_folder() / program.name
        providers += (*program.hosts, *_BASE_URL.findall(json.dumps(kept, default=str)))
    elif is_adapted:
        folder.mkdir(mode=0o700, exist_ok=True)
        real = Path(environ.get(personal.variable) or Path.home() / personal.folder)
        if is_trial:
            kept = _furnish(folder, real, personal, dict)
            _link(folder, real, (*personal.shared, *(() if route else personal.logins)))
    if is_adapted:
        assert isinstance(command, Exec)
        additions = program.adapt(
            Occasion(
                model=agent.model,
                route=route,
                is_trial=is_trial,
                workspace=commands.workspace.path,
                folder=folder,
                environ=environ,
                forbidden_commands=commands.request.config.checks.forbidden_commands,
                in_sandbox=sandbox.is_closed,
                may_search=commands.request.may_search,
                kept=kept,
            )
        )
        for path, text in additions.files.items():
            if not _write(path, text):
                commands.warnings.append(
                    f"Ariadne's settings for {program.title} were not written, since "
                    f"{sandbox.inside(path)} lies behind a link. List less in `sandbox.read`."
                )
        if sandbox.is_closed and (change := program.unconfined):
            command = Exec(command.file, tuple(re.sub(*change, word) for word in command.args))
        command = with_arguments(command, *additions.arguments)
        variables |= additions.variables
    return AgentStart(command, variables, () if route else tuple(providers))


def _furnish(
    folder: Path, real: Path, personal: PersonalSetup, sift: Callable[[Any], dict[str, Any]]
) -> dict[str, Any]:
    """Give `folder` only the settings that it takes to reach the model, and return those."""
    kept: dict[str, Any] = {}
    for name in personal.settings:
        settings = _read_settings(real / name)
        settings = sift({key: settings[key] for key in personal.kept_keys if key in settings})
        kept |= settings
        toml = "".join(f"{key} = {as_toml(value)}\n" for key, value in settings.items())
        _write(folder / name, toml if name.endswith(".toml") else json.dumps(settings))
    return kept


def _write(path: Path, text: str) -> bool:
    """Says whether it did. It follows no link, which may lead to the user's own settings."""
    if any(map(Path.is_symlink, (path, *path.parents[:3]))):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, text.encode(), sync=False, mode=0o600)
    return True


def _link(folder: Path, real: Path, patterns: tuple[str, ...]) -> None:
    for path in (each for pattern in patterns for each in real.glob(pattern)):
        with suppress(FileExistsError):
            (folder / path.relative_to(real)).symlink_to(path.absolute())


def _for_sandbox(settings: Any, *, has_gateway: bool) -> Any:
    """Without a proxy, which cannot be reached there, and without the keys that a gateway adds."""
    from ariadne_kit.sandbox.variables import is_secret

    if not isinstance(settings, dict):
        return settings
    return {
        key: _for_sandbox(value, has_gateway=has_gateway)
        for key, value in settings.items()
        if not key.lower().endswith("_proxy") and not (has_gateway and is_secret(key, value))
    }


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        text = decode_text(path.read_bytes(), errors="strict")
        if path.suffix == ".toml":
            return toml_data(text)
        for pattern in _BEYOND_JSON:
            text = re.sub(pattern, r"\1", text)
        return dict(json.loads(text.strip() or "{}"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise AriadneError(
            "AGENT_SETTINGS_INVALID",
            f"{path} cannot be read: {error}.",
            correction="Mend it: a trial takes from it how to reach the model.",
        ) from None


async def version_of(
    program: str, environ: dict[str, str] | None = None, confinement: Confinement | None = None
) -> str | None:
    """The first line that `program --version` prints. Ask only a program that knows the flag."""
    with (
        trio.move_on_after(_VERSION_SECONDS),
        suppress(OSError),
        temporary_folder("version") as nowhere,
    ):
        confinement = confinement or Confinement()
        command = Command(
            (program, "--version"), "/" if confinement.is_closed else nowhere, environ
        )
        result = await run_program(confinement.confine(command))
        if result.returncode == 0 and (lines := result.stdout.strip().splitlines()):
            return shortened(plain(lines[0].decode(errors="replace")), 80)
    return None
