"""The questions of an interactive `init`. Ctrl-C at any of them raises KeyboardInterrupt."""

from typing import TypeVar, cast

import questionary
from msgspec.structs import replace

from ariadne_kit.app.init.detect import Detection
from ariadne_kit.app.init.setup import (
    EXAMPLE_AGENT,
    EXAMPLE_TASK,
    SENSITIVE_FILES,
    Setup,
    TaskDraft,
    default_setup,
    sandboxed,
    task_for,
)
from ariadne_kit.app.init.toolchain import ProposedCheck, Toolchain, read_command
from ariadne_kit.project.config import (
    MAX_CONCURRENCY,
    AgentConfig,
    Builtin,
    Checks,
    Isolation,
    ProcessSpec,
)
from ariadne_kit.project.config.names import ID_PATTERN, ID_RULE

from .terminal import terminal

T = TypeVar("T")

_MINUTE_MS = 60_000
_DAY_MINUTES = 1440


def choose(question: str, choices: dict[str, T]) -> T:
    """The first choice is the default."""
    return choices[questionary.select(question, list(choices)).unsafe_ask()]


def confirm(question: str, *, default: bool) -> bool:
    return bool(questionary.confirm(question, default=default, auto_enter=False).unsafe_ask())


def ask_custom_setup(detection: Detection) -> Setup:
    default = default_setup(detection)
    agent = _agent(detection)
    isolation = _isolation(detection)
    isolated = isolation == "worktree"
    toolchain = _toolchain(detection)
    checks = toolchain.checks_for(prepared=isolated)
    preparation = _commands("Preparation", toolchain.preparation, None) if isolated else ()
    verification = _commands(
        "Verification", tuple(check.command for check in checks), toolchain.needed
    )
    setup = Setup(
        agent=agent,
        other_agents=tuple(a for a in detection.agents.values() if agent.program and a != agent),
        isolation=isolation,
        preparation=preparation,
        verification=verification,
        tasks=_tasks(checks, verification),
        concurrency=_number("Tasks at a time", 1, 1, MAX_CONCURRENCY),
        attempts=_number("Tries for each task (a retry is told what failed)", 1, 1, 10),
        checks=_policies(default.checks, in_git=detection.source is not None),
        agent_timeout_ms=_minutes("the agent", default.agent_timeout_ms),
        command_timeout_ms=_minutes("each other command", default.command_timeout_ms),
    )
    if isinstance(detection.sandbox, str):
        terminal.note(f"Agents will run as you. {detection.sandbox}")
    elif isolated and confirm("Run agents in a sandbox?", default=True):
        return sandboxed(setup, detection)
    return setup


def _agent(detection: Detection) -> AgentConfig:
    choices: dict[str, AgentConfig | str] = {
        **detection.agents,
        "Another command": "command",
        "The built-in agent, with a model's API": "builtin",
        "An example that only echoes the prompt": EXAMPLE_AGENT,
    }
    chosen = choose("Agent", choices)
    if isinstance(chosen, AgentConfig):
        return chosen
    if chosen == "command":
        return AgentConfig(command=read_command(_text("Command (it gets the prompt on stdin)")))
    anthropic = choose("API", {"Anthropic": True, "OpenAI, or a server like it": False})
    model = _text("Model")
    address = questionary.text(
        "Server address (empty for the provider's own)",
        validate=lambda text: (
            not text.strip() or text.startswith(("http://", "https://")) or "Start with http(s)://"
        ),
    ).unsafe_ask()
    builtin = Builtin("anthropic" if anthropic else "openai", model, address.strip() or None)
    return AgentConfig(builtin=builtin, model_label=model)


def _isolation(detection: Detection) -> Isolation:
    if not detection.can_use_worktrees:
        return "shared"
    choices: dict[str, Isolation] = {
        "In a worktree of their own; you review and apply the result": "worktree",
        "Directly in this folder": "shared",
    }
    return choose("Where do agents work?", choices)


def _toolchain(detection: Detection) -> Toolchain:
    if len(detection.toolchains) > 1:
        return choose("Toolchain", {found.name: found for found in detection.toolchains})
    return next(iter(detection.toolchains), Toolchain(name="none", checks=()))


def _commands(
    purpose: str, detected: tuple[ProcessSpec, ...], ticked: int | None
) -> tuple[ProcessSpec, ...]:
    chosen = _tick(f"{purpose} commands", {spec.display: spec for spec in detected}, ticked)
    while line := _text(f"Add a {purpose.lower()} command (empty to go on)", required=False):
        chosen.append(read_command(line))
    return tuple(chosen)


def _tasks(
    checks: tuple[ProposedCheck, ...], verification: tuple[ProcessSpec, ...]
) -> tuple[TaskDraft, ...]:
    offered = {
        f"{check.name}: make `{check.command.display}` pass": replace(
            task_for(check), verify=None if verification == (check.command,) else (check.command,)
        )
        for check in checks
    }
    tasks = _tick("Tasks", offered, 1)
    while prompt := _text("Add a task: its prompt (empty to go on)", required=False):
        task_id = _task_id({task.id.lower() for task in tasks})
        tasks.append(TaskDraft(id=task_id, name=task_id, prompt=prompt))
    # Only earlier tasks are offered, so no answer can make a cycle.
    for index, task in enumerate(tasks):
        earlier = {other.id: other.id for other in tasks[:index]}
        tasks[index] = replace(task, depends_on=tuple(_tick(f"{task.id} runs after", earlier, 0)))
    return tuple(tasks) or (EXAMPLE_TASK,)


def _task_id(taken: set[str]) -> str:
    def judge(text: str) -> bool | str:
        if text.lower() in taken:
            return "Another task has this id"
        return bool(ID_PATTERN.fullmatch(text)) or f"Use {ID_RULE}"

    return cast(str, questionary.text("Its id", validate=judge).unsafe_ask())


def _policies(default: Checks, *, in_git: bool) -> Checks:
    files = _tick(
        "Files that agents may not change", {glob: glob for glob in SENSITIVE_FILES}, None
    )
    rules = ("rm -rf $outside", "git push", "git reset --hard", "sudo")
    commands = _tick("Forbidden commands", {rule: rule for rule in rules}, 1)
    checks = Checks(forbidden_files=tuple(files), forbidden_commands=tuple(commands))
    if not in_git or not confirm("Limit the size of a change?", default=True):
        return checks
    return replace(
        checks,
        max_changed_files=_number("Most changed files", default.max_changed_files, 0, 10**6),
        max_diff_lines=_number("Most changed lines", default.max_diff_lines, 0, 10**9),
    )


def _minutes(subject: str, default_ms: int) -> int:
    minutes = _number(f"Minutes allowed for {subject}", default_ms // _MINUTE_MS, 1, _DAY_MINUTES)
    return minutes * _MINUTE_MS


def _number(question: str, default: int | None, low: int, high: int) -> int:
    def judge(text: str) -> bool | str:
        digits = text.strip() or str(default)
        fits = digits.isdecimal() and len(digits) < 12 and low <= int(digits) <= high
        return fits or f"Enter a whole number from {low} to {high}"

    answer = questionary.text(f"{question} [{default}]", validate=judge).unsafe_ask()
    return int(answer.strip() or str(default))


def _text(question: str, *, required: bool = True) -> str:
    prompt = questionary.text(question, validate=lambda text: bool(text.strip()) or not required)
    return cast(str, prompt.unsafe_ask()).strip()


def _tick(question: str, choices: dict[str, T], ticked: int | None) -> list[T]:
    """The first `ticked` choices start selected; None selects them all."""
    if not choices:
        return []
    selected = list(choices)[:ticked]
    boxes = [questionary.Choice(title, checked=title in selected) for title in choices]
    prompt = questionary.checkbox(question, boxes, instruction="(Space to select, Enter to go on)")
    return [choices[title] for title in prompt.unsafe_ask()]
