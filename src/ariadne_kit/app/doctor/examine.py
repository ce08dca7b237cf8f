"""Runs every check, in the order that a run would meet the problems."""

import platform
import shutil
import sys
from pathlib import Path

from msgspec.structs import replace

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import (
    DEFAULT_AGENT,
    AgentConfig,
    Config,
    Judge,
    Project,
    SandboxSettings,
    load_config,
    load_project,
)
from ariadne_kit.text import counted, listed

from .agents import check_builtin, check_program, check_setup
from .commands import CommandChecker, programs_of
from .findings import Finding, Report, from_error, passed, warning
from .repository import check_folders, check_leftovers, check_repository

_NODE_PROGRAMS = ("node", "npm", "npx", "pnpm", "yarn")


async def examine(root: Path, config: str | None = None) -> Report:
    """Starts no agent and writes nothing."""
    root = root.resolve()
    findings = [passed("runtime.python", f"Python {platform.python_version()}.", sys.executable)]
    try:
        config_path, loaded = load_config(root, config)
    except AriadneError as error:
        return Report.of([*findings, from_error("config.load", error)])
    findings += [*_node(loaded), passed("config.load", f"{config_path} is valid.")]
    try:
        project = load_project(root, config)
        findings += [_compatibility(project), *_tasks(project)]
    except AriadneError as error:
        project = Project(root=root, config_path=config_path, config=loaded, tasks={})
        findings.append(from_error(_task_check(error), error))
    findings += await _commands(project)
    findings.append(_verification(project))
    findings += await check_repository(project)
    if loaded.sandbox:
        findings += await _sandbox(project, loaded.sandbox)
    findings += [*check_folders(root), *check_leftovers(root)]
    findings.append(_concurrency(project))
    return Report.of(findings)


def _node(config: Config) -> list[Finding]:
    specs = (*config.verification.commands, *config.execution.worktree.preparation.commands)
    if not any((words := programs_of(spec)) and words[0] in _NODE_PROGRAMS for spec in specs):
        return []
    if path := shutil.which("node"):
        return [passed("runtime.node", "Node is installed.", path)]
    return [warning("runtime.node", "The commands need Node.", "Install it.")]


def _compatibility(project: Project) -> Finding:
    check = "config.compatibility"
    if project.warnings:
        return warning(check, " ".join(project.warnings), "It still works as it is.")
    return passed(check, f"Version {project.config.source_version} is supported.")


def _tasks(project: Project) -> list[Finding]:
    count, folder = counted(len(project.tasks), "task"), project.config.tasks.directory
    return [
        passed("tasks.load", f"{count} in {folder}."),
        passed("tasks.duplicates", "Task ids are unique."),
        passed("workflow.graph", "Every dependency exists, and there is no cycle."),
    ]


def _task_check(error: AriadneError) -> str:
    if error.code == "TASK_ID_DUPLICATE":
        return "tasks.duplicates"
    return "workflow.graph" if error.code.startswith("TASK_DEPENDENCY") else "tasks.load"


async def _commands(project: Project) -> list[Finding]:
    config, checker = project.config, CommandChecker(project)
    findings = []
    for name, agent in config.agents.items():
        prefix = "agent" if name == DEFAULT_AGENT else f"agents.{name}"
        findings += await _agent(prefix, agent, project, checker)
    if judge := config.benchmarking.judge:
        # Only `benchmark` starts the judge, and never in a worktree.
        shared = replace(config, execution=replace(config.execution, isolation="shared"))
        in_place = CommandChecker(replace(project, config=shared))
        findings += map(_softened, await _agent("benchmarking.judge", judge, project, in_place))
    if config.execution.isolation == "worktree":
        for number, spec in enumerate(config.execution.worktree.preparation.commands, start=1):
            findings += await checker.check(
                f"worktree.preparation.{number}", spec, first=number == 1
            )
    for number, spec in enumerate(config.verification.commands, start=1):
        findings += await checker.check(f"verification.{number}", spec)
    for task in project.tasks.values():
        for number, spec in enumerate(task.verify or (), start=1):
            for finding in await checker.check(f"task.{task.id}.verification.{number}", spec):
                # A task's script may come from its agent, a dependency or its hidden files.
                findings.append(_softened(finding) if finding.id.endswith(".script") else finding)
    return findings


async def _agent(
    prefix: str, agent: AgentConfig | Judge, project: Project, checker: CommandChecker
) -> list[Finding]:
    findings = []
    if agent.command is not None:
        findings += await checker.check(prefix, agent.command)
        if isinstance(agent, AgentConfig):
            findings += await check_program(prefix, agent)
    if isinstance(agent, AgentConfig):
        findings += check_setup(prefix, agent, project)
    if agent.builtin is not None:
        findings += check_builtin(prefix, agent.builtin, project.root)
        for name, server in agent.builtin.mcp_servers.items():
            if server.command is not None:
                findings += await checker.check(f"{prefix}.mcp.{name}", server.command)
    return findings


def _softened(finding: Finding) -> Finding:
    return replace(finding, status="warning") if finding.status == "fail" else finding


def _verification(project: Project) -> Finding:
    check, config = "verification.configured", project.config
    unchecked = [task.id for task in project.tasks.values() if not config.checks_for(task.verify)]
    if not unchecked:
        return passed(check, "No task is without verification.")
    return warning(
        check,
        f"Nothing verifies {listed(unchecked)}: an agent that exits 0 passes.",
        "Add your test command to verification.commands, or to the task's `verify`.",
    )


def _concurrency(project: Project) -> Finding:
    check, execution = "workflow.concurrency", project.config.execution
    readers = sum(task.workspace_mode == "read-only" for task in project.tasks.values())
    if execution.concurrency > 1 and execution.isolation == "shared" and readers < 2:
        return warning(
            check,
            f"Concurrency is {execution.concurrency}, but in a shared folder only read-only "
            "tasks overlap.",
            "Set execution.isolation to worktree.",
        )
    return passed(check, f"Up to {counted(execution.concurrency, 'task')} at a time.")


async def _sandbox(project: Project, settings: SandboxSettings) -> list[Finding]:
    """Whether the sandbox starts, and what it will keep from commands that may need it."""
    from ariadne_kit.attempt.sandboxing import shared_sandbox_error
    from ariadne_kit.sandbox.readiness import key_problem

    from ..run.sandboxes import registries_needed, require_sandbox

    try:
        await require_sandbox(project)
    except AriadneError as error:
        return [from_error("sandbox.start", error)]
    findings = [passed("sandbox.start", "A sandbox starts, with bubblewrap.")]
    if project.config.execution.isolation == "shared":
        findings.append(from_error("sandbox.isolation", shared_sandbox_error(project.config_path)))
    for name, agent in project.config.agents.items():
        if problem := key_problem(name, agent, settings):
            findings.append(from_error(f"agents.{name}.sandbox", problem))
    if needing := await registries_needed(project, list(project.tasks.values())):
        findings.append(warning("sandbox.dependencies", *needing))
    return findings
