"""`run.json`: all that is known about one attempt. Paths are relative to the project root."""

import os
import platform
import sys
from typing import Any, Literal, NamedTuple

from ariadne_kit.agent import Usage
from ariadne_kit.checks.results import CaseCounts, NamedResults, RequiredVerdict
from ariadne_kit.documents import Record
from ariadne_kit.project.config import CheckRole
from ariadne_kit.repo import ChangeArtifact, FileChange, LeftOut, Source, WorkspaceRecord
from ariadne_kit.runtime import Owner, Preview

from .outcomes import AttemptStatus, Outcome, RunStatus

RUN_VERSION = 5
# Only a record with `shortened` has this, so that older releases refuse it and read all others.
SHORTENED_RUN_VERSION = 6

# A `control` is made without the change, to see whose fault a failure with it is.
PreparationPurpose = Literal["agent", "check", "control", "reference"]
ProcessStatus = Literal["passed", "failed", "timeout", "interrupted", "spawn-failed", "skipped"]
Role = Literal["preparation", "agent", "verification"]
Recheck = Literal["rerun", "reference", "earlier"]


class Environment(Record, frozen=True, kw_only=True):
    python: str | None = None
    node: str | None = None
    """Only in the TypeScript tool's records."""
    platform: str
    release: str
    arch: str

    @classmethod
    def current(cls) -> "Environment":
        system = os.uname()
        return cls(
            python=platform.python_version(),
            platform=sys.platform,
            release=system.release,
            arch=system.machine,
        )

    def __str__(self) -> str:
        language = f"Python {self.python}" if self.python else f"Node {self.node}"
        return f"{language} on {self.platform} {self.release} ({self.arch})"


class Worker(Record, frozen=True, kw_only=True):
    """The member of a cluster that an attempt ran on."""

    name: str
    address: str
    hostname: str
    programs: dict[str, str]
    """The version of each program that the trials use, where it can be asked for one."""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.hostname})" if self.hostname else self.name


class RepositoryInfo(Record, frozen=True, kw_only=True):
    head: str | None = None
    branch: str | None = None
    detached: bool | None = None


class ProjectInfo(Record, frozen=True, kw_only=True):
    root: str
    config_path: str | None = None
    repository: RepositoryInfo | None = None

    @classmethod
    def of(cls, config_path: str, source: Source | None) -> "ProjectInfo":
        if source is None:
            return cls(root=".", config_path=config_path)
        repository = RepositoryInfo(
            head=source.head, branch=source.branch, detached=source.detached
        )
        return cls(root=".", config_path=config_path, repository=repository)


class Stage(Record, frozen=True, kw_only=True):
    stage: str
    at: str
    task_id: str | None = None
    detail: str | None = None


class Failure(Record, frozen=True, kw_only=True):
    category: str
    code: str
    stage: str
    message: str
    source: str | None = None
    task_id: str | None = None
    details: dict[str, Any] | None = None


class Cleanup(Record, frozen=True, kw_only=True):
    attempted: bool
    graceful_signal: str | None = None
    graceful_succeeded: bool | None = None
    force_signal: str | None = None
    force_succeeded: bool | None = None
    error: str | None = None
    limitation: str | None = None
    descendants: int | None = None
    """How many processes the command left behind."""
    containment: str | None = None


class ProcessRecord(Record, frozen=True, kw_only=True):
    kind: str
    executable: str
    args: tuple[str, ...]
    display_command: str
    cwd: str
    provided_environment_keys: tuple[str, ...]
    started_at: str
    completed_at: str
    duration_ms: int
    exit_code: int | None
    signal: str | None
    timed_out: bool
    interrupted: bool
    spawn_error: str | None = None
    stdout_artifact: str
    stderr_artifact: str
    stdout_preview: Preview
    stderr_preview: Preview
    cleanup: Cleanup
    redaction_applied: bool

    @property
    def status(self) -> ProcessStatus:
        if self.spawn_error:
            return "spawn-failed"
        if self.interrupted:
            return "interrupted"
        if self.timed_out:
            return "timeout"
        return "passed" if self.exit_code == 0 else "failed"

    @property
    def ending(self) -> str:
        """How it ended, to follow the command's name in a sentence."""
        if self.spawn_error:
            return f"could not start: {self.spawn_error}"
        if self.interrupted:
            return "was interrupted"
        if self.timed_out:
            return f"timed out after {self.duration_ms / 1000:.1f} s"
        return f"was ended by {self.signal}" if self.signal else f"exited with {self.exit_code}"


class Verification(Record, frozen=True, kw_only=True):
    display_command: str
    command: ProcessRecord | None = None
    status: Literal["passed", "failed", "skipped"]
    """The verdict on it, which its exit code alone does not always decide."""
    skip_reason: str | None = None
    role: CheckRole | None = None
    """What it checks, if that is known."""
    tests: NamedResults | None = None
    failure: CheckRole | None = None
    """What failed in it, if that is known. Tests that do not compile or load are `build`."""
    doubt: str | None = None
    """Why it failed in spite of an exit code of 0, to follow the command's name in a sentence."""
    weak: str | None = None
    """Why its verdict rests on an exit code alone, as a sentence."""
    purpose: Recheck | None = None
    """Of a recheck: to see if a failure repeats, to try the reference, or superseded."""

    @classmethod
    def of(cls, display: str, process: ProcessRecord | None) -> "Verification":
        """No process means that the command is forbidden."""
        if process is None:
            return cls(display_command=display, status="skipped", skip_reason="It is forbidden.")
        passed = process.status == "passed"
        return cls(
            display_command=display, command=process, status="passed" if passed else "failed"
        )


class ObservedCommand(Record, frozen=True, kw_only=True):
    source: str
    representation: str
    confidence: Literal["executed", "reported", "blocked"]
    """`reported` is only command-like text in the output; `blocked` was never started."""
    broken_rules: tuple[str, ...] | None = None
    """Found before secrets were hidden in `representation`, and before it was shortened."""


class Moment(Record, frozen=True, kw_only=True):
    """A snapshot of the workspace: when it was taken and, under Git, the id of its tree."""

    at: str | None = None
    tree: str | None = None


class Trace(Record, frozen=True, kw_only=True):
    baseline: Moment | None = None
    """Absent, like `preparation_changes`, if preparation ran: what it does is never compared."""
    post_preparation: Moment | None = None
    post_agent: Moment | None = None
    final: Moment | None = None
    """The last snapshot. One follows verification only if a policy needs it."""
    preparation_changes: tuple[FileChange, ...] | None = None
    preexisting_changes: tuple[str, ...]
    more_preexisting_changes: int = 0
    agent_changes: tuple[FileChange, ...]
    verification_changes: tuple[FileChange, ...]
    task_changes: tuple[FileChange, ...]
    forbidden_file_changes: tuple[FileChange, ...]
    left_out: LeftOut | None = None
    diff_artifact: str | None = None
    diff_line_count: int
    observed_commands: tuple[ObservedCommand, ...]


class PolicyResult(Record, frozen=True, kw_only=True):
    rule_id: str
    outcome: Literal["pass", "fail", "warning", "not-applicable"]
    penalty: int
    summary: str
    evidence: dict[str, Any]


class Deduction(Record, frozen=True, kw_only=True):
    rule_id: str
    penalty: int


class Score(Record, frozen=True, kw_only=True):
    value: int
    minimum: int
    maximum: int
    basis: str
    deductions: tuple[Deduction, ...]


class Outage(Record, frozen=True, kw_only=True):
    """Why an attempt is `infra_failed`.

    A `limit` or an `outage` pauses the agent, `credentials` or a full `disk` stop it, and a lost
    `machine` is no reason to wait.
    """

    kind: Literal["limit", "outage", "credentials", "disk", "machine"]
    message: str
    reset_at: str | None = None


class Attention(Record, frozen=True):
    """A reason for a person to look at an attempt that passed. It changes no outcome."""

    code: str
    message: str


class TaskInfo(Record, frozen=True, kw_only=True):
    id: str
    name: str
    file: str
    prompt_sha256: str
    prompt_length: int
    prompt: str | None = None
    """With secrets hidden, and without its middle if it is very long. Older records lack it."""
    metadata: dict[str, Any] | None = None


class Regraded(Record, frozen=True, kw_only=True):
    """The earlier attempt whose saved patch this one checked, in the place of running an agent."""

    run_id: str
    outcome: Outcome
    duration_ms: int


class TaskResult(Record, frozen=True, kw_only=True):
    task: TaskInfo
    status: AttemptStatus
    outcome: Outcome
    started_at: str
    completed_at: str
    duration_ms: int
    lifecycle: tuple[Stage, ...]
    agent: ProcessRecord | None = None
    verification: tuple[Verification, ...]
    required: RequiredVerdict | None = None
    """None if the task names no required tests, or its checks did not run to their end."""
    rechecks: tuple[Verification, ...] = ()
    """The further runs of its checks, in their order. None of them is a verdict by itself."""
    trace: Trace | None = None
    policies: tuple[PolicyResult, ...]
    score: Score
    benchmark: dict[str, Any] | None = None
    failures: tuple[Failure, ...]
    """The gravest first."""
    transcript_artifact: str | None = None
    usage: Usage | None = None
    """None if no model was used. A figure that is not known is None."""
    partial_usage: Usage | None = None
    """A lower bound, where a figure of `usage` is not known."""
    outage: Outage | None = None
    agent_version: str | None = None
    """The version of the agent's program, if it is one that tells."""
    models: tuple[str, ...] = ()
    """Those that really answered, in the order in which they first did."""
    regraded: Regraded | None = None
    """With this, `agent`, `usage` and the transcript are that earlier attempt's."""
    attention: tuple[Attention, ...] = ()

    @property
    def test_counts(self) -> CaseCounts | None:
        """Of all its checks. None if they named no tests."""
        if not (named := [check.tests for check in self.verification if check.tests]):
            return None
        return CaseCounts(
            passed=sum(each.passed for each in named),
            failed=sum(each.failed for each in named),
            skipped=sum(each.skipped for each in named),
        )

    @property
    def weak_check(self) -> str | None:
        """Why its verdict rests on an exit code. A script beside named tests does not count."""
        weak = (c.weak for c in self.verification if c.role == "tests" or not self.test_counts)
        return next(filter(None, weak), None)


class RunSummary(Record, frozen=True, kw_only=True):
    total: int
    passed: int
    failed: int
    interrupted: int
    status: RunStatus
    outcome: Outcome | None = None


class Artifacts(Record, frozen=True, kw_only=True):
    manifest: str
    report: str | None = None
    journal: str | None = None


class WorkflowLink(Record, frozen=True, kw_only=True):
    batch_id: str
    plan_id: str
    task_id: str
    attempt: int
    agent: str | None = None
    model_label: str | None = None
    trial: int | None = None


class PreparationRound(Record, frozen=True, kw_only=True):
    """One time that a workspace was prepared."""

    purpose: PreparationPurpose
    reused: bool
    """Whether it came from the cache, so that no command ran."""
    first_process: int | None = None
    """The number, from 1, of its first command among all of the attempt's preparation."""
    cause: str | None = None
    """Why an earlier preparation would not do, such as `package.json changed`."""
    cause_path: str | None = None
    not_cached: str | None = None
    """Why it was not kept for other attempts, although the cache is on."""


class PreparedWorkspace(WorkspaceRecord, frozen=True, kw_only=True):
    preparation: tuple[ProcessRecord, ...]
    rounds: tuple[PreparationRound, ...] | None = None


class RefusedHost(Record, frozen=True, kw_only=True):
    host: str
    """As an entry of `sandbox.network` would name it."""
    role: Role


class PassedLimit(Record, frozen=True, kw_only=True):
    kind: Literal["memory", "processes"]
    role: Role
    """Whose turn it was."""


class SandboxRecord(Record, frozen=True, kw_only=True):
    """The sandbox that an attempt had. What it allowed is in the record's `config`."""

    kind: str
    memory_mb: int | None
    processes: int | None
    concurrency: int
    """How many attempts its batch ran at once, at most."""
    refused: tuple[RefusedHost, ...] = ()
    passed_limit: PassedLimit | None = None
    unseen_paths: tuple[str, ...] = ()
    """Those that a failed command spoke of, and that exist only outside."""
    unseen_variables: tuple[str, ...] = ()
    stumbled_on_proxy: bool = False
    """A check that failed spoke of the proxy's address."""
    uv_was_offline: bool = False
    """A command failed because uv may use only its cache, so no host was asked or refused."""


class Shortened(Record, frozen=True, kw_only=True):
    """Says that a large record's long lists and mappings hold only their first entries."""

    whole_artifact: str
    """The same record with nothing left out."""
    lengths: dict[str, int]
    """The true length of each one that was cut, by its JSON Pointer."""


class AttemptCommand(NamedTuple):
    """A command that an attempt ran, or a check that it skipped."""

    role: Role
    number: int
    """Its place among the commands of its role, from 1. The agent's is 0."""
    line: str
    process: ProcessRecord | None
    """None if it was skipped."""
    check: Verification | None = None

    @property
    def status(self) -> ProcessStatus:
        """A check's verdict outranks the exit code of its process."""
        if self.process is None:
            return "skipped"
        if self.check and self.process.status in ("passed", "failed"):
            return self.check.status
        return self.process.status


class RunRecord(Record, frozen=True, kw_only=True):
    schema_version: int
    run_id: str
    status: RunStatus
    started_at: str
    updated_at: str
    completed_at: str | None = None
    duration_ms: int | None = None
    ariadne_version: str
    environment: Environment
    owner: Owner
    worker: Worker | None = None
    """None if it ran on the owner's machine."""
    project: ProjectInfo
    config: dict[str, Any] | None = None
    compatibility_warnings: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    lifecycle: tuple[Stage, ...]
    results: tuple[TaskResult, ...]
    """Empty while the attempt runs, and then its one result."""
    summary: RunSummary
    failures: tuple[Failure, ...]
    artifacts: Artifacts
    workflow: WorkflowLink | None = None
    workspace: PreparedWorkspace | None = None
    sandbox: SandboxRecord | None = None
    """None if it had none."""
    change_artifact: ChangeArtifact | None = None
    shortened: Shortened | None = None
    """Only as it is stored and listed. `History.run` gives the whole record."""

    @property
    def result(self) -> TaskResult | None:
        return self.results[0] if self.results else None

    @property
    def ran_in_checkout(self) -> bool:
        return self.workspace is None or self.workspace.strategy == "shared"

    @property
    def batch_id(self) -> str | None:
        return self.workflow.batch_id if self.workflow else None

    @property
    def task_id(self) -> str:
        if self.workflow:
            return self.workflow.task_id
        return self.result.task.id if self.result else ""

    @property
    def commands(self) -> list[AttemptCommand]:
        """The preparation, the agent and the checks, in the order in which they ran."""
        prepared = self.workspace.preparation if self.workspace else ()
        commands = [
            AttemptCommand("preparation", number, process.display_command, process)
            for number, process in enumerate(prepared, 1)
        ]
        if (result := self.result) is None:
            return commands
        if result.agent:
            commands.append(AttemptCommand("agent", 0, result.agent.display_command, result.agent))
        earlier = [check for check in result.rechecks if check.purpose == "earlier"]
        later = [check for check in result.rechecks if check.purpose != "earlier"]
        return commands + [
            AttemptCommand("verification", number, check.display_command, check.command, check)
            for number, check in enumerate((*earlier, *result.verification, *later), 1)
        ]

    @property
    def processes(self) -> list[ProcessRecord]:
        """The processes of its `commands`, without the checks that were skipped."""
        return [command.process for command in self.commands if command.process]
