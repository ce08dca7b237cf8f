"""Writes a set-up as YAML that a person will read and edit."""

import json
import re
import textwrap
from collections.abc import Iterable

from ariadne_kit.documents import parse_yaml
from ariadne_kit.project.config import (
    CURRENT_VERSION,
    AgentConfig,
    Checks,
    ProcessSpec,
    SandboxSettings,
    Shell,
)
from ariadne_kit.project.config.programs import PROGRAMS

from .setup import EXAMPLE_AGENT, Setup, TaskDraft


def render_config(setup: Setup, tasks_directory: str) -> str:
    return f"""\
version: {CURRENT_VERSION}

{_agents(setup)}

tasks:
  directory: {_text(tasks_directory)}

# A task passes only if all of these pass after the agent has finished. `role` is tests, lint,
# types or build. If Ariadne names no tests for your runner, give its JUnit XML file as `report`.
verification:
  commands:{_commands(setup.verification, 4)}
  timeout_ms: {setup.command_timeout_ms}

execution:
  # worktree: each attempt gets a checkout of HEAD. shared: agents edit this folder.
  isolation: {setup.isolation}
  concurrency: {setup.concurrency}
  failure_mode: continue
  termination_grace_ms: 2000
  worktree:
    retention: on-failure
    # Work outside this checkout, and check a tree that holds only the result.
    private: true
    # Runs in each new worktree. To copy ignored files there, list them in .worktreeinclude.
    preparation:
      # Reuse it until a file that it read changes.
      cache: true
      commands:{_commands(setup.preparation, 8)}{_warm_up(setup.warm_up)}
      timeout_ms: {setup.command_timeout_ms}

{_sandbox(setup.sandbox)}

checks:
{textwrap.indent(_checks(setup.checks), "  ")}

benchmarking:
  # A trial gets today's AGENTS.md, CLAUDE.md and the like. `base`: those of its own commit.
  instructions: current
"""


def render_task(task: TaskDraft, attempts: int) -> str:
    lines = [f"id: {_text(task.id)}", f"name: {_text(task.name)}"]
    if task.depends_on:
        lines.append(f"dependsOn: {_list(task.depends_on)}")
    if attempts > 1:
        lines += ["retry:", f"  attempts: {attempts}", "  feedback: true"]
    if task.verify is not None:
        lines.append(f"verify:{_commands(task.verify, 2)}")
    return "\n".join([*lines, "prompt: |", textwrap.indent(task.prompt.strip(), "  "), ""])


def _sandbox(sandbox: SandboxSettings | None) -> str:
    if sandbox is None:
        return "# There is no sandbox, so agents run as you. For one, write `sandbox: {}`."
    return f"""\
# Commands see their workspace, a fresh home, and the system and your toolchains read-only.
sandbox:
  # Hosts beside the agent's provider, such as api.example.com or 127.0.0.1:5432.
  network: {_list(sandbox.network)}
  # Hosts that count as package registries, beside those that this machine uses.
  preparation_network: {_list(sandbox.preparation_network)}
  # If false, checks reach only the loopback. Tests that mock HTTP may fail behind a proxy.
  proxy_for_checks: {str(sandbox.proxy_for_checks).lower()}
  # Further paths, and names of variables. `ariadne doctor --verify` tells what is missing.
  read: {_list(sandbox.read)}
  env: {_list(sandbox.env)}
  memory_mb: {sandbox.memory_mb}
  processes: {sandbox.processes}"""


def _agents(setup: Setup) -> str:
    def entry(name: str, agent: AgentConfig) -> str:
        lines = [_agent(agent), f"timeout_ms: {setup.agent_timeout_ms}"]
        if not agent.program:
            lines.append(f"model_label: {_text(agent.model_label or 'local-agent')}")
        return f"{name}:\n" + textwrap.indent("\n".join(lines), "  ")

    if not setup.agent.program:
        return f"# The agent gets each task's prompt on stdin.\n{entry('agent', setup.agent)}"
    advice = "# Beside `program`, `model` chooses a model, and `gateway` hides your API key."
    if not setup.other_agents:
        return f"{advice}\n{entry('agent', setup.agent)}"
    entries = "\n".join(entry(str(a.program), a) for a in (setup.agent, *setup.other_agents))
    default = f"default_agent: {setup.agent.program}"
    return f"{advice}\nagents:\n{textwrap.indent(entries, '  ')}\n{default}"


def _agent(agent: AgentConfig) -> str:
    if agent.program and (gateway := agent.gateway):
        given = {"base_url": gateway.base_url, "api_key_env": gateway.api_key_env}
        keys = ", ".join(f"{key}: {_text(value)}" for key, value in given.items() if value)
        return f"program: {agent.program}\ngateway: {{{keys}}}"
    if agent.program:
        return f"program: {agent.program}"
    if agent.command is None:
        names = ("provider", "model", "base_url", "api_key_env")
        values = {key: getattr(agent.builtin, key) for key in names}
        return "\n".join(["builtin:", *(f"  {k}: {_text(v)}" for k, v in values.items() if v)])
    lines = [f"command: {_command(agent.command)}"]
    if agent == EXAMPLE_AGENT:
        lines[:0] = [
            "# This example only echoes the prompt. Replace it with your agent's command, or with:",
            *(f"# program: {name}" for name in PROGRAMS),
        ]
    return "\n".join(lines)


def _checks(checks: Checks) -> str:
    limits = {
        "max_changed_files": checks.max_changed_files,
        "max_diff_lines": checks.max_diff_lines,
    }
    return "\n".join(
        [
            f"forbidden_files: {_list(checks.forbidden_files)}",
            f"forbidden_commands: {_list(checks.forbidden_commands)}",
            *(f"{key}: {limit}" for key, limit in limits.items() if limit is not None),
        ]
    )


def _warm_up(commands: tuple[ProcessSpec, ...]) -> str:
    if not commands:
        return ""
    entries = "".join(
        f"\n  - kind: shell\n    command: |-\n{textwrap.indent(spec.display, ' ' * 6)}"
        for spec in commands
    )
    advice = "# Compiles the dependencies once for all attempts: a sandbox has no build cache."
    return textwrap.indent(f"\n{advice}\nwarm_up:{entries}", " " * 6)


def _commands(commands: tuple[ProcessSpec, ...], indent: int) -> str:
    return "".join(f"\n{' ' * indent}- {_command(spec)}" for spec in commands) or " []"


def _command(spec: ProcessSpec) -> str:
    said = "".join(
        f", {key}: {v}" for key, v in (("role", spec.role), ("runner", spec.runner)) if v
    )
    if isinstance(spec, Shell):
        return f"{{kind: shell, command: {_text(spec.command)}{said}}}"
    arguments = f", args: {_list(spec.args)}" if spec.args else ""
    return f"{{kind: exec, file: {_text(spec.file)}{arguments}{said}}}"


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(map(_text, items))}]"


def _text(text: str) -> str:
    bare = re.fullmatch(r"-{0,2}[\w./][\w./=-]*(?: [\w./=-]+)*", text)
    if bare and parse_yaml(f"[{text}]").data == [text]:
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
