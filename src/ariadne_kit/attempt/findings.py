"""What an attempt finds out as it goes, and the outcome that this amounts to."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ariadne_kit.checks.results import RequiredVerdict
from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.outcomes import Outcome, worst
from ariadne_kit.records.run import (
    Attention,
    Failure,
    Moment,
    ObservedCommand,
    Outage,
    PolicyResult,
    PreparationRound,
    ProcessRecord,
    SandboxRecord,
    Stage,
    Trace,
    Verification,
)
from ariadne_kit.repo import Capture, Difference, Snapshot
from ariadne_kit.runtime import Redactor, timestamp
from ariadne_kit.sandbox import Sandbox
from ariadne_kit.shell import find_forbidden
from ariadne_kit.text import short_command

from . import policies
from .agents import AgentRun
from .feedback import explain_check, explain_required
from .protection import Breach
from .request import AttemptRequest
from .sandboxing import limit_message

_NO_DIFFERENCE = Difference((), ())
_STAGES = {"preparation": "preparing", "agent": "agent_running", "verification": "verifying"}
# The category under which a failure is stored, where its outcome is enough to tell.
_CATEGORIES: dict[Outcome, str] = {
    "agent_failed": "agent_nonzero",
    "verification_failed": "verification_nonzero",
    "preparation_failed": "workspace_preparation",
    "policy_failed": "policy_violation",
    "infra_failed": "infrastructure",
    "interrupted": "user_interruption",
}


class _Problem(NamedTuple):
    """A failure, with the outcome that it would give the attempt if it were the only one."""

    outcome: Outcome
    code: str
    stage: str
    message: str
    category: str


def _problem(outcome: Outcome, code: str, stage: str, message: str, category: str = "") -> _Problem:
    return _Problem(outcome, code, stage, message, category or _CATEGORIES[outcome])


class FullDisk(NamedTuple):
    mount: Path
    by_agent: bool
    """Whether the agent's own files are what filled it."""


class Findings:
    def __init__(
        self, request: AttemptRequest, observed: Sequence[ObservedCommand], redactor: Redactor
    ) -> None:
        self._request = request
        self._observed = observed
        self.redactor = redactor
        self._errors: list[_Problem] = []
        self._moments: list[Moment] = []
        self.began = time.monotonic()
        self.lifecycle: list[Stage] = []
        self.preparation: list[ProcessRecord] = []
        self.preparation_rounds: list[PreparationRound] = []
        self.excused_preparation = 0
        """How many of preparation's processes, from the first, do not decide the outcome."""
        self.agent = _earlier_agent(request, redactor)
        self.verification: list[Verification] = []
        self.required: RequiredVerdict | None = None
        self.rechecks: list[Verification] = []
        self.by_agent = self.by_verification = _NO_DIFFERENCE
        self.capture: Capture | None = None
        self.breaches: list[Breach] | None = None
        """None where no files are protected."""
        self.is_unrevised = False
        """Whether the agent left the work that it was to revise just as it was."""
        self.attention: list[Attention] = []
        self.full_disk: FullDisk | None = None
        self.sandbox: SandboxRecord | None = None
        self._limit: _Problem | None = None
        self.cut_short = False
        """A cancel came between commands, and a step was left out."""
        self.warnings: list[str] = []
        self.policies: tuple[PolicyResult, ...] = ()
        self.failures: tuple[Failure, ...] = ()
        self.outcome: Outcome = "passed"
        self.reach("created")

    def reach(self, stage: str) -> None:
        self.lifecycle.append(Stage(stage=stage, at=timestamp(), task_id=self._request.task.id))

    def noted(self, snapshot: Snapshot) -> Snapshot:
        self._moments.append(Moment(at=timestamp(), tree=snapshot.tree))
        return snapshot

    def note_error(self, crash: Exception) -> None:
        error, stage = AriadneError.of(crash), self.lifecycle[-1].stage
        message = printable(" ".join(filter(None, (error.message, error.correction))))
        if stage in ("workspace_creating", "preparing") and error.exit_code != ExitCode.INTERNAL:
            self._errors.append(_problem("preparation_failed", error.code, stage, message))
            return
        category = "trace_collection" if error is crash else "internal"
        if isinstance(crash, OSError):
            category = "persistence"
        self._errors.append(_problem("internal_failed", error.code, stage, message, category))

    def note_sandbox(self, sandbox: Sandbox, *, cancelled: bool) -> None:
        checks = (check.command for check in self.verification)
        processes = (*self.preparation, self.agent.process if self.agent else None, *checks)
        failed = [each for each in processes if each and each.status in ("failed", "spawn-failed")]
        record = self.sandbox = sandbox.record(failed)
        if not record or not record.passed_limit or cancelled:
            return
        kind, role = record.passed_limit.kind, record.passed_limit.role
        outcome: Outcome = "verification_failed"
        if role == "agent":
            outcome = "agent_failed"
        elif role == "preparation" and not self.capture:  # A later one is of the agent's change.
            outcome = "preparation_failed"
        code = "MEMORY_LIMIT" if kind == "memory" else "PROCESS_LIMIT"
        self._limit = _problem(outcome, code, _STAGES[role], limit_message(record))

    def blame(self, outcome: Outcome, code: str, message: str) -> None:
        """Note a failure at the present stage that no command's own ending shows."""
        self._errors.append(_problem(outcome, code, self.lifecycle[-1].stage, printable(message)))

    def skip_verification(self, commands: Sequence[str]) -> None:
        reason = next((problem.message for problem in self._problems()), "A command is forbidden.")
        self.verification += (
            Verification(display_command=command, status="skipped", skip_reason=reason)
            for command in commands
        )

    def settle(self) -> Outcome:
        """Evaluate the policies, and settle the outcome."""
        request = self._request
        self.reach("evaluating_policy")
        # Commands were checked as they were seen, so the rules are now only to be shown.
        rules = map(self.redactor.redact_text, request.config.checks.forbidden_commands)
        checks = replace(request.config.checks, forbidden_commands=tuple(rules))
        self.policies = policies.evaluate(
            checks, self.trace(), read_only=request.workspace.read_only, breaches=self.breaches
        )
        self.reach("scoring")
        if self.agent and self.agent.never_served and not self.by_agent.changes:
            self.agent = replace(self.agent, outage=self.agent.never_served)
        problems = self._with_full_disk(self._with_limit(list(self._problems())))
        self.outcome = worst(problem.outcome for problem in problems)
        problems.sort(key=lambda problem: problem.outcome != self.outcome)
        self.failures = tuple(
            Failure(
                category=problem.category,
                code=problem.code,
                stage=problem.stage,
                message=self.redactor.redact_text(problem.message),
                task_id=request.task.id,
            )
            for problem in problems
        )
        self.warnings += (p.summary for p in self.policies if p.outcome == "warning")
        return self.outcome

    @property
    def outage(self) -> Outage | None:
        if self.outcome != "infra_failed":
            return None
        if self.failures and self.failures[0].code == "DISK_FULL":
            return Outage(kind="disk", message=self.failures[0].message)
        return self.agent.outage if self.agent else None

    def trace(self) -> Trace:
        changes, source = self.by_agent.changes, self._request.workspace.source
        shared = self._request.workspace.strategy == "shared"
        forbidden = (*self.by_agent.forbidden, *self.by_verification.forbidden)
        paths = {change.path for change in forbidden}
        protected = (each.change for each in self.breaches or () if each.change.path not in paths)
        before, after, *_ = [*self._moments, None, None]
        return Trace(
            baseline=None if self.preparation_rounds else before,
            post_preparation=before,
            post_agent=after,
            final=self._moments[-1] if self._moments else None,
            preparation_changes=None if self.preparation_rounds else (),
            preexisting_changes=source.dirty_paths if source and shared else (),
            more_preexisting_changes=source.more_dirty_paths if source and shared else 0,
            agent_changes=changes,
            verification_changes=self.by_verification.changes,
            task_changes=changes,
            forbidden_file_changes=(*forbidden, *protected),
            left_out=self.capture.left_out if self.capture else None,
            diff_artifact=self.capture.diff_artifact if self.capture else None,
            diff_line_count=sum(change.additions + change.deletions for change in changes),
            observed_commands=(*self._observed, *(self.agent.commands if self.agent else ())),
        )

    def _with_limit(self, problems: list[_Problem]) -> list[_Problem]:
        """A sandbox that was ended explains how each of its commands ended."""
        if not self._limit:
            return problems
        outcome = self._limit.outcome
        return [
            p if p.outcome == "policy_failed" else p._replace(outcome=outcome) for p in problems
        ]

    def _with_full_disk(self, problems: list[_Problem]) -> list[_Problem]:
        """A full disk explains any failure, except a broken policy."""
        outcomes = {problem.outcome for problem in problems}
        if not self.full_disk or not outcomes or "interrupted" in outcomes:
            return problems
        mount, stage = printable(str(self.full_disk.mount)), problems[0].stage
        if self.full_disk.by_agent:
            message = f"The agent filled the disk at {mount}."
            cause = _problem("agent_failed", "AGENT_FILLED_DISK", stage, message)
        elif "policy_failed" in outcomes:
            return problems
        else:
            message = f"The disk at {mount} is full. Free some space there, and resume."
            cause = _problem("infra_failed", "DISK_FULL", stage, message)
        return [cause, *(problem._replace(outcome=cause.outcome) for problem in problems)]

    def _problems(self) -> Iterator[_Problem]:
        yield from filter(None, (self._limit, *self._errors))
        if self.cut_short:
            yield _problem("interrupted", "INTERRUPTED", "created", "Interrupted.")
        violations = [policy for policy in self.policies if policy.outcome == "fail"]
        # An agent that had already failed gets no second try from a later preparation that fails.
        if not (self.agent and (violations or self.agent.process.status != "passed")):
            for process in self.preparation[self.excused_preparation :]:
                yield from _process_problems("preparation", process)
        if self.agent and not self.agent.outage:
            yield from _agent_problems(self.agent)
        elif self.agent and self.agent.outage and not violations:
            # With a violation it is a verdict: another try in the same tree would not see it.
            message = self.agent.outage.message
            yield _problem("infra_failed", "AGENT_UNAVAILABLE", "agent_running", message)
        yield from _check_problems(self.verification, self.required)
        for policy in violations:
            message = f"{policy.rule_id}: {policy.summary}"
            yield _problem("policy_failed", "POLICY_FAILED", "evaluating_policy", message)


def _earlier_agent(request: AttemptRequest, redactor: Redactor) -> AgentRun | None:
    """In a regrade, the run of the patch's agent, with its commands held to today's rules."""
    earlier = request.regrades
    if not (earlier and (result := earlier.result) and result.agent and result.trace):
        return None
    rules = [redactor.redact_text(rule) for rule in request.config.checks.forbidden_commands]

    def copied(path: str) -> str:
        return path.replace(earlier.run_id, request.run_id)

    def held_to_rules(command: ObservedCommand) -> ObservedCommand:
        # The stored line may be shortened, so a rule that the whole line broke still counts.
        broken = {*(command.broken_rules or ()), *find_forbidden(command.representation, rules)}
        return replace(command, broken_rules=tuple(rule for rule in rules if rule in broken))

    commands = (c for c in result.trace.observed_commands if c.source.startswith("agent"))
    return AgentRun(
        process=replace(
            result.agent,
            stdout_artifact=copied(result.agent.stdout_artifact),
            stderr_artifact=copied(result.agent.stderr_artifact),
        ),
        commands=tuple(map(held_to_rules, commands)),
        usage=result.usage,
        partial_usage=result.partial_usage,
        transcript_artifact=result.transcript_artifact and copied(result.transcript_artifact),
        version=result.agent_version,
        models=result.models,
    )


def _agent_problems(run: AgentRun) -> Iterator[_Problem]:
    problems = list(_process_problems("agent", run.process))
    if run.failure and run.process.status in ("passed", "failed"):
        # Also at exit code 0, which may be that of a pipe's last command.
        code = "AGENT_NONZERO" if run.process.status == "failed" else "AGENT_REPORTED_FAILURE"
        message = f"The agent failed: {run.failure}"
        yield _problem("agent_failed", code, "agent_running", message)
        problems = [problem for problem in problems if problem.code != code]
    yield from problems


def _check_problems(
    checks: Sequence[Verification], required: RequiredVerdict | None
) -> Iterator[_Problem]:
    if required and required.unmet:
        message = explain_required(required, checks)
        yield _problem("verification_failed", "REQUIRED_TESTS_FAILED", "verifying", message)
    for check in checks:
        if not (process := check.command):
            continue
        by_process = _process_problems("verification", process)
        yield from (problem for problem in by_process if problem.code != "VERIFICATION_NONZERO")
        is_own = (process.status == "failed" or check.doubt) and not (required and check.tests)
        if check.status == "failed" and is_own:
            code = "VERIFICATION_UNPROVEN" if check.doubt else "VERIFICATION_NONZERO"
            yield _problem("verification_failed", code, "verifying", explain_check(check, process))


def _process_problems(role: str, process: ProcessRecord) -> Iterator[_Problem]:
    stage = _STAGES[role]
    command = short_command(process.display_command, 80)
    name = "The agent" if role == "agent" else f"{role.capitalize()} `{command}`"
    outcome: Outcome = "agent_failed" if role == "agent" else "verification_failed"
    match process.status:
        case "passed":
            category, code = f"{role}_nonzero", None
        case "interrupted":
            outcome, category, code = "interrupted", "user_interruption", "INTERRUPTED"
        case "spawn-failed":
            category, code = f"{role}_spawn", "SPAWN_FAILED"
        case "timeout":
            outcome, category, code = "timeout", f"{role}_timeout", "TIMEOUT"
        case _:
            category, code = f"{role}_nonzero", "NONZERO"
    if role == "preparation" and outcome != "interrupted":
        outcome, category = "preparation_failed", "workspace_preparation"
    if code:
        message = f"{name} {process.ending}."
        yield _problem(outcome, f"{role.upper()}_{code}", stage, message, category)
    if process.cleanup.error:
        message = f"{name} could not be cleaned up. {process.cleanup.error}"
        yield _problem(outcome, f"{role.upper()}_CLEANUP_UNCONFIRMED", stage, message, category)
