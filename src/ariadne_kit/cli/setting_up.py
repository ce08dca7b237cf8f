"""`ariadne init`: detect, ask, review, write, and say what comes next."""

import os
import sys
from pathlib import Path
from typing import Literal

import trio

from ariadne_kit.app.doctor import examine
from ariadne_kit.app.init.detect import Detection, detect
from ariadne_kit.app.init.proposal import InitResult, Proposal, propose, write_proposal
from ariadne_kit.app.init.setup import EXAMPLE_AGENT, Setup, default_setup, portable_setup
from ariadne_kit.app.projects import CONFIG_NAME, open_project
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.text import plain

from .commands.doctor import print_checks
from .terminal import terminal

Kind = Literal["created", "validated", "skipped"]


def set_up(*, yes: bool, custom: bool) -> int:
    interactive = sys.stdin.isatty() and sys.stdout.isatty() and not (terminal.json or yes)
    if custom and not interactive:
        raise AriadneError(
            "USAGE",
            "--custom asks questions, so it needs a terminal and excludes --yes and --json.",
            correction="Use --yes to accept what is detected, then edit ariadne.yml.",
        )
    detection = trio.run(detect, Path.cwd())
    exists = os.path.lexists(detection.root / CONFIG_NAME)
    if interactive:
        return _ask(detection, exists=exists, custom=custom)
    if exists:
        terminal.note(
            f"{CONFIG_NAME} exists, and is kept. To replace it, run `ariadne init` at a terminal."
        )
        return _finish(detection.root, "skipped", None)
    setup = default_setup(detection) if yes else portable_setup(detection)
    proposal = propose(detection, setup)
    if yes:
        _describe(detection, setup)
    else:
        terminal.note(
            "No terminal, so this is a portable example. `init --yes` detects the project."
        )
    return _finish(detection.root, "created", write_proposal(proposal))


def _ask(detection: Detection, *, exists: bool, custom: bool) -> int:
    from .init_questions import ask_custom_setup, choose, confirm

    if custom:
        action = "custom"
    elif exists:
        action = choose(
            f"{CONFIG_NAME} already exists",
            {
                "Keep it and validate it": "validate",
                "Replace it with the Default set-up": "default",
                "Replace it with a Custom set-up": "custom",
            },
        )
    else:
        _describe(detection, default_setup(detection))
        choices = {"Default: as above": "default", "Custom: choose each setting": "custom"}
        action = choose("Set-up", choices)
    if action == "validate":
        return _finish(detection.root, "validated", None)
    setup = ask_custom_setup(detection) if action == "custom" else default_setup(detection)
    proposal = propose(detection, setup)
    if exists or action == "custom":
        _review(proposal)
        question = f"Replace {CONFIG_NAME}? A backup is kept." if exists else "Write these files?"
        if not confirm(question, default=not exists):
            terminal.print("Nothing was written.")
            return ExitCode.OK
    return _finish(detection.root, "created", write_proposal(proposal))


def _describe(detection: Detection, setup: Setup) -> None:
    if detection.can_use_worktrees:
        isolation = "a Git worktree for each attempt"
    else:
        lacking = "Git repository" if detection.source is None else "commit"
        isolation = f"shared: agents edit this folder, because there is no {lacking} yet"
    sandbox = "on: commands see only their workspace, and reach only listed hosts"
    if not setup.sandbox:
        why = detection.sandbox if isinstance(detection.sandbox, str) else "It needs worktrees."
        sandbox = f"off, so agents run as you. {why}"
    rows = [
        ("Project", ", ".join(found.name for found in detection.toolchains) or "not recognised"),
        ("Agent", ", ".join(detection.agents) or "none that Ariadne knows is installed"),
        ("Isolation", isolation),
        ("Sandbox", sandbox),
        *(("Preparation", spec.display) for spec in setup.preparation),
        *(("Verification", spec.display) for spec in setup.verification),
    ]
    terminal.note("".join(f"{label + ':':<14}{text}\n" for label, text in rows))


def _review(proposal: Proposal) -> None:
    from rich.syntax import Syntax

    diff = plain(proposal.diff()) or "The new files are the same as the old."
    terminal.out.print(Syntax(diff, "diff", theme="ansi_dark", word_wrap=True))


def _finish(root: Path, kind: Kind, written: InitResult | None) -> int:
    try:
        project = open_project(None)
    except AriadneError:
        project = None  # The checks below say why.
    result = written or InitResult(configuration_validated=project is not None)
    report = trio.run(examine, root)
    if terminal.json:
        doctor = {"passed": report.passed, "errors": report.errors, "warnings": report.warnings}
        task_ids = list(project.tasks) if project else []
        terminal.print_json({"kind": kind, "result": result, "doctor": doctor, "taskIds": task_ids})
    elif not terminal.quiet:
        if written is not None:
            _list_files(written)
        print_checks(report, passes=kind == "validated")
        if project is not None:
            commands = [agent.command for agent in project.config.agents.values()]
            _next_steps(result, needs_agent=commands == [EXAMPLE_AGENT.command])
    return ExitCode.USAGE if kind == "validated" and not report.passed else ExitCode.OK


def _list_files(result: InitResult) -> None:
    if result.backup:
        terminal.print(f"Saved the old configuration as {result.backup}")
    for path in (result.config, *result.tasks.created):
        terminal.print(f"Wrote {path}")
    for path in result.tasks.skipped:
        terminal.print(f"Kept {path}")
    terminal.print()


def _next_steps(result: InitResult, *, needs_agent: bool) -> None:
    terminal.print("\nNext:")
    if needs_agent:
        terminal.print(f"  Put your agent's command in {result.config}: the example only echoes.")
    if result.tasks.created:
        terminal.print(f"  Say what you want done in {result.tasks.created[0]}.")
    terminal.print("  ariadne doctor --verify   try preparation and verification, with no agent")
    terminal.print("  ariadne run               run the tasks")
