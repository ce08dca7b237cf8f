"""One attempt as every front end tells it: its verdict, its commands and its changes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from ariadne_kit.agent import Usage
from ariadne_kit.documents import VersionError, read_versioned
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.causes import cause_of
from ariadne_kit.records.history import History
from ariadne_kit.records.paths import artifacts_folder
from ariadne_kit.records.promotions import Promotion, Promotions, PromotionState
from ariadne_kit.records.run import (
    AttemptCommand,
    Attention as Attention,
    PreparationRound,
    RunRecord,
)
from ariadne_kit.records.spending import describe, table_note
from ariadne_kit.records.transcript import Step as Step, read_transcript, steps_of
from ariadne_kit.repo import CHANGE_ARTIFACT_VERSION, ChangeArtifact, InheritedResult
from ariadne_kit.runtime import Preview
from ariadne_kit.text import (
    command_line,
    duration,
    plain,
    status_words,
    unit_name,
    without_middle,
)

from .checks import CAUSES, case_lines, describe_check, describe_required
from .diffs import Changes, DiffSection, FileView, read_sections
from .landing import ResultView

if TYPE_CHECKING:
    from ariadne_kit.benchmark.judge import Judgement

FULL_SCORE = 100
_LAST_WORDS_CHARACTERS, _LAST_LINES = 4_000, 12
ROLES = {"preparation": "prepare", "agent": "agent", "verification": "verify"}
"""How each role is called on a screen and in an actor's address, in the order of running."""


class CommandName(NamedTuple):
    """Tells one of an attempt's commands from the others, also while it runs."""

    role: str
    number: int

    @property
    def label(self) -> str:
        """Such as `agent` or `verify 1`."""
        return f"{ROLES[self.role]} {self.number}" if self.number else ROLES[self.role]


AGENT = CommandName("agent", 0)


class Printed(NamedTuple):
    """What a command wrote to one of its streams: the log's path, and the log's two ends."""

    stream: Literal["stdout", "stderr"]
    path: str
    preview: Preview


class ReferenceDiff(NamedTuple):
    sections: list[DiffSection]
    is_cut: bool
    path: str


class CommandView:
    def __init__(self, command: AttemptCommand, *, has_transcript: bool) -> None:
        process, check = command.process, command.check
        self.name = CommandName(command.role, command.number)
        self.line, self.status, self.ran = command.line, command.status, process is not None
        if (
            process and process.kind == "exec" and "'\"'\"'" in self.line
        ):  # An older record's quoting.
            self.line = command_line((process.executable, *process.args))
        self.took = duration(process.duration_ms) if process else None
        self.ending = process.ending if process else (check and check.skip_reason) or ""
        """How it ended, such as `exited with 1`, or else why it was skipped."""
        self.outcome = describe_check(check) if check else ""
        """What a check found, such as `2 failed, 40 passed`."""
        self.is_recheck = bool(check and check.purpose)
        """Whether it is a further run of a check, which is no verdict by itself."""
        self.is_transcribed = has_transcript and self.name == AGENT
        self.streams: list[Printed] = []
        self.output: list[Printed] = []
        """Those of its `streams` that are not empty, and that no transcript tells better."""
        if process:
            self.streams = [
                Printed("stdout", process.stdout_artifact, process.stdout_preview),
                Printed("stderr", process.stderr_artifact, process.stderr_preview),
            ]
            told = ("stdout", "stderr") if process.kind == "builtin" else ("stdout",)
            self.output = [
                each
                for each in self.streams
                if each.preview.text and not (self.is_transcribed and each.stream in told)
            ]

    @property
    def went_wrong(self) -> bool:
        return self.ran and self.status != "passed" and not self.is_recheck


def shown_score(score: float | None, *, passed: bool) -> str | None:
    """A policy score to show. Beside work that did not pass, a full one would read as a grade."""
    return None if score is None or (score == FULL_SCORE and not passed) else f"{score:g}"


class AttemptView:
    """What a record says, with the gaps of a running, abandoned or older attempt filled in."""

    def __init__(self, history: History, record: RunRecord, promotions: Promotions) -> None:
        self.store, self.record, self._promotions = history.store, record, promotions
        self._history = history
        result, link, workspace = record.result, record.workflow, record.workspace
        trace = result.trace if result else None
        self.run_id, self.task_id = record.run_id, record.task_id
        self.folder = artifacts_folder(self.run_id, self.task_id)
        self.task_name = result.task.name if result else record.task_id
        self.metadata = (result and result.task.metadata) or {}
        self.batch_id = link.batch_id if link else None
        self.number = link.attempt if link else 1
        self.agent = link.agent if link else None
        self.model = link.model_label if link else None
        self.trial = link.trial if link and workspace and workspace.strategy == "sealed" else None
        self.worker = record.worker.label if record.worker else None
        self.started_at, self.manifest = record.started_at, record.artifacts.manifest
        self.took = None if record.duration_ms is None else duration(record.duration_ms)
        self.status = "passed" if record.status == "completed" else record.status
        self.verdict: str = result.outcome if result else record.status
        """Its outcome, or else `running` or `abandoned`."""
        self.cause = CAUSES[cause] if result and (cause := cause_of(result)) else None
        """Why it failed, in a few words."""
        self.prompt = result.task.prompt if result else None
        """With secrets hidden. None until it has ended, and in older records."""
        self.regraded = result.regraded if result else None
        self.stages = result.lifecycle if result else record.lifecycle
        self.has_ended = result is not None
        self.failures = [*record.failures]
        self.failures += (
            f for f in (result.failures if result else ()) if f not in record.failures
        )
        score = result.score.value if result else None
        self.policy_score = shown_score(score, passed=self.verdict == "passed")
        policies = result.policies if result else ()
        self.policies = [policy for policy in policies if policy.outcome != "not-applicable"]
        self.violations = sum(policy.outcome == "fail" for policy in policies)
        self.test_counts = result.test_counts.counts if result and result.test_counts else None
        self.required_tests = describe_required(result) if result else None
        self.failing_tests, self.more_tests = case_lines(result) if result else ([], None)
        weak = result.weak_check if result else None
        self.weak_check = weak and f"The check is weak. {weak}"
        self.agent_version = result.agent_version if result else None
        self.models_used = ", ".join(result.models) if result else ""
        self.edits: Changes | None = trace.task_changes if trace else None
        """All that it changed, forbidden files included. None if that was never measured."""
        self.edits_by_checks: Changes = trace.verification_changes if trace else ()
        self.diff_artifact = trace.diff_artifact if trace else None
        observed = trace.observed_commands if trace else ()
        self.agent_commands = [each for each in observed if each.source == "agent-tool"]
        self.attention = result.attention if result else ()
        self.revises = workspace.revises if workspace else ()
        """The attempts whose work it took over, oldest first."""
        self.ancestors = workspace.inherited_results if workspace else ()
        is_kept = workspace is not None and workspace.state == "retained"
        self.kept_workspace = workspace.workspace_path if workspace and is_kept else None
        rounds = workspace.rounds if workspace else None
        self.preparation = " ".join(map(_told, rounds)) if rounds else None
        """Each time that its workspace was prepared, and why."""

    @cached_property
    def _spending(self) -> tuple[Usage | None, Usage | None]:
        """A killed attempt left no result, but its batch's journal has what it spent until then."""
        if self.verdict == "abandoned" and self.batch_id:
            with suppress(AriadneError):
                tasks = self._history.batch(self.batch_id).tasks
                for own in (a for t in tasks for a in t.attempts if a.run_id == self.run_id):
                    return own.usage, own.partial_usage
        result = self.record.result
        return (result.usage, result.partial_usage) if result else (None, None)

    @property
    def usage(self) -> Usage | None:
        return self._spending[0]

    @property
    def partial_usage(self) -> Usage | None:
        return self._spending[1]

    @property
    def spent(self) -> str | None:
        usage, partial = self._spending
        return describe(usage, partial) + table_note(usage) if usage else None

    @cached_property
    def whole(self) -> "AttemptView":
        """The same attempt with every entry of its lists, which a listing may have cut short."""
        return AttemptView(self._history, self._history.whole(self.record), self._promotions)

    @property
    def label(self) -> str:
        """Such as `lint`, `lint try 2` or `lint (codex, trial 3)`."""
        if self.trial or self.number == 1:
            return unit_name(self.task_id, self.agent, self.trial)
        return f"{self.task_id} try {self.number}"

    @property
    def sandbox(self) -> str | None:
        """The one that it had, with the figures that move scores."""
        if not (sandbox := self.record.sandbox):
            return None
        memory = f"{sandbox.memory_mb} MB" if sandbox.memory_mb else "any memory"
        processes = f"{sandbox.processes or 'any number of'} processes"
        return f"{sandbox.kind}, with {memory} and {processes}, {sandbox.concurrency} at once"

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.record.compatibility_warnings, *self.record.warnings]
        if self.record.result and self.record.result.benchmark and not self.judgement:
            warnings.append("The judge's result is damaged, or needs a newer Ariadne.")
        return warnings

    @property
    def policy_summary(self) -> str:
        if self.policy_score is None or not self.policies:
            return "No policy was broken" if self.policies else "No policy is set"
        return f"Policy score {self.policy_score} of {FULL_SCORE}"

    @cached_property
    def commands(self) -> list[CommandView]:
        told = bool(self.record.result and self.record.result.transcript_artifact)
        return [CommandView(command, has_transcript=told) for command in self.record.commands]

    @property
    def checks(self) -> list[CommandView]:
        return [c for c in self.commands if c.name.role == "verification" and not c.is_recheck]

    def read_transcript(self) -> list[Step]:
        """What the agent has said and done. Empty for an agent that only prints text."""
        return steps_of(read_transcript(self.store.root, self.record))

    @cached_property
    def last_words(self) -> str | None:
        """The agent's last message, or the last lines of one that only prints text. This blocks."""
        if not (result := self.record.result) or not (agent := result.agent):
            return None
        if result.transcript_artifact:
            said = (
                step.text for step in reversed(self.read_transcript()) if step.kind == "message"
            )
            return without_middle(next(filter(None, said), ""), _LAST_WORDS_CHARACTERS) or None
        streams = (
            plain(each.text).strip() for each in (agent.stdout_preview, agent.stderr_preview)
        )
        lines = next(filter(None, streams), "")[-_LAST_WORDS_CHARACTERS:].splitlines()
        return "\n".join(lines[-_LAST_LINES:]) or None

    def read_reference(self, room: int) -> ReferenceDiff | None:
        """About `room` bytes of the task's solution, as it was when the trial ran. This blocks."""
        batch_id = self.batch_id
        if not batch_id or not (file := self.store.open_reference(batch_id, self.task_id)):
            return None
        with file:
            sections = list(read_sections(file, (), room).values())
            is_cut = file.tell() < os.fstat(file.fileno()).st_size or any(s.cut for s in sections)
        path = self.store.relative(self.store.reference_diff(batch_id, self.task_id))
        return ReferenceDiff(sections, is_cut, path)

    @cached_property
    def judgement(self) -> "Judgement | None":
        if self.record.result and self.record.result.benchmark:
            from ariadne_kit.benchmark.judge import read_judgement

            with suppress(AriadneError):
                return read_judgement(self.record.result.benchmark)
        return None

    @cached_property
    def artifact(self) -> ChangeArtifact | None:
        """Its result. None in the shared checkout, or if it ended before its capture."""
        if self.record.change_artifact or self.status != "abandoned":
            return self.record.change_artifact
        # It may have been killed after its capture, while it was being verified.
        manifest = self.store.root / self.folder / "changes.json"
        with suppress(OSError, ValueError, VersionError):
            return read_versioned(manifest.read_bytes(), ChangeArtifact, CHANGE_ARTIFACT_VERSION)
        return None

    @property
    def revision(self) -> str | None:
        return self.artifact.result_revision if self.artifact else None

    @property
    def as_inherited(self) -> InheritedResult:
        """Its result, as another attempt or an apply takes it."""
        revision = self.revision or ""
        return InheritedResult(task_id=self.task_id, run_id=self.run_id, result_revision=revision)

    @property
    def changes(self) -> Changes:
        """What there is to review: its result, or what it did to the shared checkout."""
        return self.artifact.changes if self.artifact else self.edits or ()

    @property
    def omissions(self) -> list[str]:
        """A sentence for each changed file that its result leaves out."""
        omitted = self.artifact.omitted_sensitive if self.artifact else ()
        return [f"{each.path} is left out: it {each.reason}." for each in omitted]

    def read_diffs(self, changes: Changes, room: int, longest_line: int) -> list[FileView]:
        """Each of `changes` with its lines, in about `room` bytes in all. This blocks."""

        missing: set[str] = set()

        def read(artifact: str | None, paths: Sequence[str]) -> dict[str, DiffSection]:
            if not paths or (file := self.store.open_artifact(artifact)) is None:
                missing.update(paths)
                return {}
            with file:
                return read_sections(file, set(paths), room, longest_line)

        # A file's diff is either in an artifact of its own, or in the attempt's whole diff.
        apart = {c.path: c.diff.artifact for c in changes if c.diff and c.diff.artifact}
        sections = read(self.diff_artifact, [c.path for c in changes if c.path not in apart])
        room -= sum(section.cost for section in sections.values())
        for path, artifact in apart.items():
            if section := next(iter(read(artifact, [path]).values()), None):
                sections[path], room = section, room - section.cost
        trace = self.record.result.trace if self.record.result else None
        withheld = {c.path: "is forbidden" for c in (trace.forbidden_file_changes if trace else ())}
        if self.artifact:
            withheld |= {each.path: each.reason for each in self.artifact.omitted_sensitive}

        def absence(path: str) -> str:
            if path in withheld:
                return f"Not shown: it {withheld[path]}."
            if path in missing:
                return "The stored diff is missing."
            return "Not shown: it may hold secrets, or the diff is too long."

        return [FileView(each, sections.get(each.path), absence(each.path)) for each in changes]

    @property
    def ineligible_reason(self) -> str | None:
        """Why it could never be applied, if so."""
        artifact = self.artifact
        if self.status == "running":
            return "The attempt is still running."
        if not self.has_ended:
            return "Ariadne ended before the attempt did."
        if artifact is None:
            if self.record.ran_in_checkout:
                return "It ran in the shared checkout, so its changes were made to your files."
            return "The attempt ended before its changes were captured."
        if self.verdict != "passed":
            return f"The attempt did not pass: {status_words(self.verdict)}."
        if not artifact.applicable:
            return artifact.ineligible_reason or "Its record says that it cannot be applied."
        return None if artifact.result_revision else "A trial leaves a patch, but no commit."

    @property
    def checks_saw_only_result(self) -> bool:
        """False if they also saw new files that Git ignores, as outside a private worktree."""
        trace = self.record.result.trace if self.record.result else None
        is_private = bool(self.record.workspace and self.record.workspace.private)
        return is_private or not (trace and trace.left_out)

    @property
    def applicable(self) -> bool:
        return self.ineligible_reason is None

    @cached_property
    def landing(self) -> ResultView:
        """What has become of its result, and what can still be done with it."""
        has_worked = self.has_ended and self.record.workspace is not None
        return ResultView(
            self._promotions,
            self.as_inherited,
            self.ancestors,
            applicable=self.applicable,
            revisable=has_worked and not self.trial,
            is_flagged=bool(self.attention) and not self.trial,
        )

    @property
    def promotion(self) -> PromotionState:
        """Its result's state, as programs read it under this name."""
        return self.landing.state

    @property
    def promotions(self) -> list[Promotion]:
        """Each `apply`, `discard` and `revise` that named it or took it along, oldest first."""
        return self._promotions.of(self.run_id)


def _told(prepared: PreparationRound) -> str:
    purposes = {
        "agent": "",
        "check": " again for the checks",
        "control": " without the change",
        "reference": " for the reference solution",
    }
    words = f"{'Taken from the cache' if prepared.reused else 'Run'}{purposes[prepared.purpose]}"
    words += f", because {prepared.cause}." if prepared.cause else "."
    return f"{words} Not cached: {prepared.not_cached}." if prepared.not_cached else words
