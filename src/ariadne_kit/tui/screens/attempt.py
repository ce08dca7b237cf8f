"""One try of one task: why it ended as it did, and all that its commands printed."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from ariadne_kit.text import ago, shortened
from ariadne_kit.views.attempt import AGENT, AttemptView
from ariadne_kit.views.logs import Stream

from ..descriptions import attention_lines
from ..look import (
    BLANK,
    Line,
    badge,
    change_lines,
    command_line,
    dotted,
    facts,
    heading,
    marked,
    styled,
)
from ..output import Choice, Output, OutputReader, tabs
from ..page import Keys, Offers, ReadingPage, key
from .diff import DiffPage
from .plan import REVISE_KEY, ask_to_revise
from .result import ResultPage

NEXT_PROCESS = "The next process: preparation, agent, verification"
STREAM_KEYS = (
    key("o", "stream('stdout')", "stdout", "Its standard output"),
    key("e", "stream('stderr')", "stderr", "Its standard error"),
    key("t", "transcript", "transcript", "What the agent said and did"),
)
_SUMMARY = "summary"
_FAILURE_LINES = 12


class Examined(NamedTuple):
    result: AttemptView
    attempts: Sequence[str]
    output: Output
    is_summary: bool


class AttemptPage(ReadingPage[Examined]):
    about = "One try of one task: a summary, then the output of each of its processes."
    BINDINGS: ClassVar[Keys] = [
        key("tab,right", "process(1)", "process", NEXT_PROCESS),
        key("shift+tab,left", "process(-1)", "", "The previous process"),
        *STREAM_KEYS,
        key("left_square_bracket", "step(-1)", "earlier", "The task's previous attempt"),
        key("right_square_bracket", "step(1)", "later", "The task's next attempt"),
        key("enter,v", "review", "review", "Review its changes, to apply or discard them"),
        key("d", "diff", "diff", "Its diff"),
        REVISE_KEY,
    ]
    crumb = "Attempt"

    def __init__(self, run_id: str, choice: Choice | None = None) -> None:
        """With no `choice`, it opens at the summary."""
        super().__init__()
        self.run_id, self.choice = run_id, choice
        self.reader = OutputReader(verbose=self.bench.settings.verbose)

    def is_stale(self) -> bool:
        is_running = self.loaded is not None and self.loaded.result.status == "running"
        return is_running or super().is_stale()

    def read(self) -> Examined:
        records, run_id, choice = self.bench.records, self.run_id, self.choice
        result = records.attempt(run_id)
        failed = next((command.name for command in result.commands if command.went_wrong), AGENT)
        output = self.reader.read(records.logs(run_id, result.task_id), choice or Choice(failed))
        attempts = [each.run_id for each in records.tries_of(result)]
        return Examined(result, attempts, output, choice is None)

    def show(self, loaded: Examined) -> None:
        run, output = loaded.result, loaded.output
        self.crumb = run.label
        count = f" of {len(loaded.attempts)}" if loaded.attempts[1:] else ""
        headline = dotted(badge(run.verdict), f"attempt {run.number}{count}", run.took, run.spent)
        self.summary.show([Line(headline)])
        labels = [_SUMMARY, *(process.label for process in output.processes)]
        most = max(2, self.app.size.width // 16)
        if loaded.is_summary:
            self.pager.caption = tabs(labels, _SUMMARY, most)
            self.pager.show(attempt_lines(run), run.run_id)
            return
        self.pager.caption = tabs(labels, output.process.label, most) + output.stream_label
        lines: Sequence[Line | str] = output.shown
        if ran := next((c for c in run.commands if c.name == output.process and c.ran), None):
            kept = ran.streams[output.stream == "stderr"].preview
            if not output.lines and kept.text:  # The log is gone, but the record has its ends.
                lines = kept.text.splitlines()
            ending = marked(ran.status, (f"It {ran.ending}.", "dim"))
            lines = [command_line(ran.line, "dim"), *lines, BLANK, ending]
        self.pager.show(lines, (run.run_id, output.process, output.stream), tails=True)

    def cautions(self) -> Sequence[str]:
        return self.loaded.result.warnings if self.loaded else ()

    def offers(self) -> Offers:
        result, attempts = self.current.result, self.current.attempts
        return {
            "step(-1)": result.run_id != attempts[0],
            "step(1)": result.run_id != attempts[-1],
            "transcript": self.current.output.has_transcript,
            "review": result.changes or result.landing.state == "unapplied",
            "diff": result.changes,
            "revise": result.landing.can_be_revised,
        }

    def _choose(self, choice: Choice | None) -> None:
        self.choice = choice
        self.reload()

    def action_process(self, step: int) -> None:
        stops = [None, *self.current.output.processes]
        now = self.choice and (self.choice.process or self.current.output.process)
        process = stops[((stops.index(now) if now in stops else 0) + step) % len(stops)]
        self._choose(process and Choice(process))

    def action_stream(self, stream: Stream) -> None:
        process = self.choice.process if self.choice else None
        self._choose(Choice(process or self.current.output.process, stream))

    def action_transcript(self) -> None:
        self._choose(Choice(AGENT, "transcript"))

    def action_step(self, step: int) -> None:
        attempts = self.current.attempts
        self.run_id = attempts[attempts.index(self.current.result.run_id) + step]
        self.reload()

    def action_review(self) -> None:
        self.open(ResultPage(self.run_id))

    def action_revise(self) -> None:
        ask_to_revise(self, self.run_id)

    def action_diff(self) -> None:
        self.open(DiffPage(self.current.result))


def attempt_lines(run: AttemptView) -> list[Line]:
    """First why it failed, then what ran, what changed, and where the records are."""
    lines = [marked("failed", (failure.message, "bold")) for failure in run.failures]
    lines += attention_lines(run.attention, run.last_words) if run.attention else []
    lines += (marked("warning", warning) for warning in run.warnings)
    if run.status == "abandoned":
        lines.append(marked("warning", "No active runtime is attached: Ariadne ended first."))
    if run.has_ended:
        lines += heading("Steps")
        for command in run.commands:
            took = (f"  {command.took or 'skipped'}  {command.line}", "dim")
            found = command.outcome and f"  {command.outcome}"
            lines.append(marked(command.status, styled(command.name.label, took, found)))
            if command.went_wrong:
                printed = "".join(each.preview.text for each in command.output)
                tail = printed.strip().splitlines()[-_FAILURE_LINES:]
                lines += (Line(line, lead=("  │ ", "dim")) for line in tail)
        if run.failing_tests or run.required_tests:
            lines += heading(run.required_tests or "Tests that did not pass")
        for test in run.failing_tests:
            said = (f"  {test.words}  {shortened(test.message, 120)}", "dim")
            lines.append(marked(test.status, styled(test.name, said)))
        lines += (Line(note) for note in (run.more_tests, run.weak_check) if note)
        lines += heading(run.policy_summary)
        for policy in run.policies:
            words = styled(policy.rule_id, "  ", (policy.summary, "dim"))
            lines.append(marked(policy.outcome, words))
    if run.edits is not None:
        lines += change_lines(run.edits)
    if run.agent_commands:
        lines += heading("The agent's commands")
    for observed in run.agent_commands:
        note = "  refused" if observed.confidence == "blocked" else ""
        lines.append(command_line(styled(observed.representation, (note, "red"))))
    lines += heading("Record")
    lines += facts(
        ("Agent", run.model or run.agent),
        ("Version", run.agent_version),
        ("Models", run.models_used or None),
        ("Worker", run.worker),
        ("Usage", run.spent),
        ("Started", ago(run.started_at)),
        ("Id", run.run_id),
        ("Preparation", run.preparation),
        ("Workspace", run.kept_workspace),
    )
    return lines[1:] if lines[0] == BLANK else lines
