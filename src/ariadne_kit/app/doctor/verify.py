"""`doctor --verify`: an ordinary attempt, with no agent."""

import shutil
from collections.abc import Iterator
from contextlib import AsyncExitStack

from msgspec.structs import replace

from ariadne_kit.attempt import AttemptRequest, run_attempt
from ariadne_kit.attempt.feedback import what_failed
from ariadne_kit.attempt.sandboxing import KEPT_OUT, sandbox_notes
from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import ProcessSpec, Project, Task
from ariadne_kit.records.locks import hold_checkout
from ariadne_kit.records.paths import HOME
from ariadne_kit.records.run import ProcessRecord, RunRecord, Verification
from ariadne_kit.records.store import Store
from ariadne_kit.repo import inspect_source
from ariadne_kit.repo.inventory import remove_idle_folders
from ariadne_kit.runtime import open_actor
from ariadne_kit.text import duration, short_command

from ..run.requests import check_request
from .findings import Finding, Status, failed, from_error, passed, warning

_NAME = "doctor"
_LOGS = f"{HOME}/cache/doctor"
_SHOWN_LINES = 15
_LINE_WIDTH = 300
_MOST_TASK_COMMANDS = 10


async def verify(project: Project) -> list[Finding]:
    """Runs under the current actor, and winds down when that is cancelled. Leaves only logs."""
    store = Store(project.root)
    task = Task(id=_NAME, name=_NAME, file=project.config_path, prompt="", verify=_checks(project))
    source = await inspect_source(project.root, [project.config_path])
    request = check_request(project, task, project.config.execution.isolation, source)
    store.prepare()
    try:
        async with AsyncExitStack() as stack:
            if request.workspace.strategy == "shared":
                await stack.enter_async_context(hold_checkout(store))
            async with open_actor(_NAME, winds_down=True):
                record = await run_attempt(request)
        _keep_logs(request, store)
    except AriadneError as error:
        return [from_error("verify.workspace", error)]
    finally:
        # It was no attempt at a task, so it has no place in the history.
        shutil.rmtree(store.runs / request.run_id, ignore_errors=True)
        await remove_idle_folders(project.root)
    # A task's own checks are often meant to fail until the task is done.
    findings = list(
        _findings(record, "fail" if project.config.verification.commands else "warning")
    )
    notes = list(sandbox_notes(request, record.sandbox, passed=False)) if record.sandbox else []
    findings += (warning("verify.sandbox", *note) for note in notes)
    for message in record.warnings:
        if not message.startswith(KEPT_OUT):
            findings.append(warning("verify.attempt", message, "Every task would meet this too."))
    return findings


def _checks(project: Project) -> tuple[ProcessSpec, ...]:
    own = (spec for task in project.tasks.values() if not task.base for spec in task.verify or ())
    return project.config.verification.commands or tuple(dict.fromkeys(own))[:_MOST_TASK_COMMANDS]


def _keep_logs(request: AttemptRequest, store: Store) -> None:
    logs = store.root / _LOGS
    shutil.rmtree(logs, ignore_errors=True)
    if request.artifacts.is_dir():
        shutil.copytree(request.artifacts, logs, dirs_exist_ok=True)


def _findings(record: RunRecord, failing_check: Status) -> Iterator[Finding]:
    # The processes below tell their own failures better.
    others = [
        f for f in record.failures if not f.code.startswith(("PREPARATION_", "VERIFICATION_"))
    ]
    for failure in others:
        if failure.category == "policy_violation":
            remedy = "Every task would fail this way. Change the command, or `checks`."
            yield failed("verify.policies", failure.message, remedy)
        else:
            yield Finding("verify.workspace", "fail", failure.message, code=failure.code)
    if not others:
        place = "this folder" if record.ran_in_checkout else "a fresh worktree of HEAD"
        confined = ", inside the sandbox" if record.sandbox else ""
        yield passed("verify.workspace", f"The commands ran in {place}{confined}.")
    rounds = record.workspace.rounds if record.workspace else None
    if rounds and rounds[0].reused:
        yield passed("verify.preparation", "Its preparation was taken from the cache.")
    for command in record.commands:
        if command.process and command.role != "agent":
            failing = failing_check if command.role == "verification" else "fail"
            finding = _process(command.role, command.number, command.process, failing)
            yield _with_tests(finding, command.check, failing) if command.check else finding


def _with_tests(finding: Finding, check: Verification, failing: Status) -> Finding:
    """Adds what the check's runner reported, or that it reported nothing."""
    if check.doubt:
        remedy = "Every task would fail this way. Mend the command, or remove its `role`."
        return Finding(finding.id, failing, f"`{check.display_command}` {check.doubt}.", remedy)
    tests = check.tests
    counts = f" Tests: {tests.counts}." if tests and (tests.passed or not tests.errors) else ""
    if finding.status == "pass" and check.weak and check.role == "tests":
        return warning(finding.id, f"{finding.message}{counts} The check is weak.", check.weak)
    named = f" {what_failed(tests)}".rstrip() if tests else ""
    return replace(finding, message=finding.message + counts + printable(named))


def _process(role: str, number: int, process: ProcessRecord, failing: Status) -> Finding:
    check, name = f"verify.{role}.{number}", f"`{short_command(process.display_command, 100)}`"
    if process.status == "passed":
        return passed(check, f"{name} passed in {duration(process.duration_ms)}.")
    streams = (process.stdout_preview, process.stderr_preview)
    lines = [line for s in streams for line in s.text.strip().splitlines()[-_SHOWN_LINES:]]
    if process.interrupted:
        remedy = "Run it again to the end."
    elif process.timed_out:
        remedy = f"Raise the {role}'s timeout_ms, or make the command quicker."
    elif role == "preparation":
        remedy = "No agent would start until this passes."
    else:
        remedy = "It fails with no agent: mend it or the preparation, unless that is the task."
    return Finding(
        check,
        "fail" if process.spawn_error else failing,
        f"{name} {process.ending}.",
        f"{remedy} Logs: {_LOGS}/{role}-{number}.*",
        output="\n".join(line[:_LINE_WIDTH] for line in lines) or None,
    )
