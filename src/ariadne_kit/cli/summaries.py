"""A batch or an attempt, in words for a terminal."""

from collections.abc import Sequence

from ariadne_kit.text import counted, listed, short_id, status_words, without_middle
from ariadne_kit.views.attempt import AttemptView, Attention, Step
from ariadne_kit.views.batch import BatchView, TaskView
from ariadne_kit.views.diffs import Changes, FileView, summarise
from ariadne_kit.views.json_shapes import attempt_json, batch_json, benchmark_json
from ariadne_kit.views.landing import NextStep

from .table import format_table, print_table
from .terminal import terminal

_OUTPUT_LINES = 15
_MESSAGE_LINES = 4
_ATTENTION = "Needs attention:"
_SAID_CHARACTERS = 800
_MOST_FILES = 20
_MOST_STEPS = 30
_PROMPT_CHARACTERS = 1_200
_WIDEST_STEP = 60


def print_summary(view: BatchView | AttemptView) -> None:
    """Print a record's summary, or its JSON."""
    if isinstance(view, AttemptView):
        return terminal.print_json(attempt_json(view)) if terminal.json else _print_attempt(view)
    if terminal.json:
        return terminal.print_json(benchmark_json(view) if view.is_benchmark else batch_json(view))
    if view.has_trials:
        from .answers import print_answer  # Only a benchmark needs the statistics.

        return print_answer(view)
    print_batch(view)
    return _print_judgement(view)


def print_batch(batch: BatchView) -> None:
    print_labels(
        ("Batch", batch.batch_id),
        ("Status", "; ".join(filter(None, (status_words(batch.status), batch.attention_words)))),
        ("Duration", batch.took),
        ("Concurrency", batch.concurrency),
        ("Isolation", batch.isolation),
        ("Mean policy score", batch.policy_score),
        ("Usage", batch.spent),
        ("Plan", batch.plan_id),
    )
    if not terminal.quiet:
        terminal.print()
        header = ("Task", "Status", "Tries", "Time", "Policy score", "Result", "Run")
        rows = [_task_row(task, batch.result_of(task)) for task in batch.tasks]
        if any(counts := [task.last and task.last.test_counts for task in batch.tasks]):
            print_table((*header, "Tests"), [(*r, c) for r, c in zip(rows, counts, strict=True)])
        else:
            print_table(header, rows)
        explained = (t for t in batch.tasks if t.reason and t.verdict != "skipped")
        notes = [f"{task.label}: {task.reason}" for task in explained]
        notes += (f"[{failure.code}] {failure.message}" for failure in batch.failures)
        for words, tasks in batch.late_passes.items():
            notes.append(f"{words}: {listed([task.label for task in tasks])}.")
        for task, warning in batch.warnings:
            notes.append(f"Warning: {task.label}: {warning}" if task else f"Warning: {warning}")
        notes += batch.weak_checks
        if batch.flagged:
            notes += ["", _ATTENTION] if notes else [_ATTENTION]
        for task in batch.flagged:
            notes += _flag_lines(task.label, task.attention, batch.last_words(task))
        _print_notes(notes)
    terminal.print(f"Manifest: {batch.manifest}")


def _print_judgement(batch: BatchView) -> None:
    if (found := batch.judgement) is None:
        return
    labels = {
        "Benchmark": found.benchmark_id,
        "Candidate": found.candidate_model,
        "Judge": found.judge_model + (" (blind)" if found.blind_candidate_identity else ""),
        "Execution outcome": status_words(found.execution_outcome),
        "Raw score": found.raw_score,
        "Failure policy": found.failure_policy,
        "Effective score": found.qualification if found.score is None else found.score,
        "Reason": found.reason,
    }
    lines = [f"{label}: {value}" for label, value in labels.items() if value is not None]
    lines += (f"  - {item}" for item in found.evidence)
    if found.packet and (omitted := [f"{o.path} ({o.reason})" for o in found.packet.omissions]):
        unnamed = found.packet.more_omissions
        lines.append(f"Not shown to the judge: {listed(omitted, unnamed=unnamed)}")
    if found.failure:
        lines.append(f"[{found.failure.code}] {found.failure.message}")
    terminal.print("\n".join(["", *lines]))


def _print_attempt(attempt: AttemptView) -> None:
    result = attempt.landing.shown
    print_labels(
        ("Run", attempt.run_id),
        (
            "Task",
            attempt.label if attempt.trial else f"{attempt.task_id} (attempt {attempt.number})",
        ),
        ("Batch", attempt.batch_id),
        ("Worker", attempt.worker),
        ("Sandbox", attempt.sandbox),
        ("Status", status_words(attempt.verdict)),
        ("Cause", attempt.cause if attempt.trial else None),
        ("Checks the patch of", attempt.regraded and attempt.regraded.run_id),
        ("Duration", attempt.took),
        ("Policy score", attempt.policy_score),
        ("Judge's score", attempt.judgement and attempt.judgement.score),
        ("Agent version", attempt.agent_version),
        ("Models", attempt.models_used or None),
        ("Usage", attempt.spent),
        ("Result", None if result == "not-applicable" else status_words(result)),
        ("Note", attempt.landing.since_applied),
        ("Preparation", attempt.preparation),
        ("Workspace", attempt.kept_workspace),
    )
    if not terminal.quiet:
        _print_work(attempt)
    notes = [f"[{failure.code}] {failure.message}" for failure in attempt.failures]
    notes += filter(None, [attempt.weak_check])
    notes += attention_lines([attempt])[1:] if attempt.attention else []
    _print_notes([*notes, *(f"Warning: {warning}" for warning in attempt.warnings)])
    terminal.print(f"Manifest: {attempt.manifest}")


def print_next(steps: Sequence[NextStep], report: str | None = None) -> None:
    """Print the report's path and the next steps on stderr, each ready to paste into a shell."""
    lines = [f"Report: {report}"] if report else []
    width = max((n for step in steps if (n := len(step.command)) <= _WIDEST_STEP), default=0)
    if steps:
        lines += ["Next:", *(f"  {command:<{width}}  # {why}" for why, command in steps)]
    if lines:
        terminal.note("\n".join(["", *lines]))


def print_changes(changes: Changes, most: int | None = None) -> None:
    rows = [
        (f"  {c.change_type}", "binary" if c.binary else f"+{c.additions} -{c.deletions}", label)
        for c in changes[:most]
        for label in [FileView(c).label]
    ]
    if rows:
        terminal.print(format_table(None, rows))
    if rest := len(changes) - len(rows):
        terminal.print(f"  and {counted(rest, 'more file')}; --verbose shows all")
    terminal.print(summarise(changes))


def attention_lines(attempts: Sequence[AttemptView]) -> list[str]:
    flags = (_flag_lines(each.task_id, each.attention, each.last_words) for each in attempts)
    return ["", _ATTENTION, *(line for lines in flags for line in lines)]


def _flag_lines(label: str, flags: Sequence[Attention], last_words: str | None) -> list[str]:
    lines = [f"  {label}: {flag.message}" for flag in flags]
    said = without_middle(last_words or "", _SAID_CHARACTERS).splitlines()
    return [*lines, *(["    The agent said:"] if said else []), *(f"    | {s}" for s in said)]


def print_labels(*pairs: tuple[str, object]) -> None:
    terminal.print("\n".join(f"{label}: {value}" for label, value in pairs if value is not None))


def _print_notes(notes: Sequence[str]) -> None:
    terminal.print("\n".join(["", *notes, ""] if notes else []))


def _print_work(attempt: AttemptView) -> None:
    """What ran, what changed, what the agent said, and what the commands that failed printed."""
    if attempt.trial and attempt.prompt:  # A mined task's id hardly says what was asked.
        asked = (
            attempt.prompt
            if terminal.verbose
            else without_middle(attempt.prompt, _PROMPT_CHARACTERS)
        )
        terminal.print("\n".join(["\nPrompt:", *(f"  | {line}" for line in asked.splitlines())]))
    steps = [
        (c.name.label, status_words(c.status), c.took, c.line + (c.outcome and f"  ({c.outcome})"))
        for c in attempt.commands
    ]
    steps += (
        ("policy", status_words(policy.outcome), None, f"{policy.rule_id}: {policy.summary}")
        for policy in attempt.policies
    )
    if steps:
        terminal.print()
        print_table(("Step", "Status", "Time", "What"), steps)
    _print_tests(attempt)
    if attempt.edits:
        terminal.print("\nChanged:")
        print_changes(attempt.edits, None if terminal.verbose else _MOST_FILES)
    _print_transcript(attempt.read_transcript())
    for command in attempt.commands:
        for printed in command.output if command.went_wrong or terminal.verbose else ():
            if lines := printed.preview.text.strip("\n").splitlines()[-_OUTPUT_LINES:]:
                terminal.print(f"\nThe end of {printed.path}:")
                terminal.print("\n".join(f"  | {line[:400]}" for line in lines))


def _print_tests(attempt: AttemptView) -> None:
    shown = attempt.failing_tests[: None if terminal.verbose else _MOST_FILES]
    lines = []
    for test in shown:
        said = test.message.splitlines()[: None if terminal.verbose else _MESSAGE_LINES]
        lines += [f"  {test.words}: {test.name}", *(f"    | {line}" for line in said)]
    if rest := len(attempt.failing_tests) - len(shown):
        lines.append(f"  and {counted(rest, 'more test')}; --verbose shows them")
    if lines or attempt.required_tests:
        title = attempt.required_tests or "Tests that did not pass:"
        terminal.print("\n".join(["", title, *lines, *filter(None, [attempt.more_tests])]))


def _print_transcript(steps: Sequence[Step]) -> None:
    """Print a transcript's end; with --verbose, all of it and what each call returned."""
    if not terminal.verbose:
        steps = [step for step in steps if step.kind != "reasoning"]
    shown = steps if terminal.verbose else steps[-_MOST_STEPS:]
    if not shown:
        return
    left_out = f" (the last {len(shown)} of {len(steps)} steps; --verbose shows all)"
    terminal.print(f"\nTranscript{left_out if len(shown) < len(steps) else ''}:")
    for step in shown:
        lines = step.headline.splitlines()
        if terminal.verbose:
            lines += (f"  | {line}" for line in step.output.splitlines())
        elif len(lines) > _OUTPUT_LINES:
            lines[_OUTPUT_LINES - 2 : -1] = ["…"]
        terminal.print("\n".join(f"  {line}" for line in lines))


def _task_row(task: TaskView, result: str | None) -> tuple[object, ...]:
    return (
        task.label,
        status_words(task.verdict),
        len(task.attempts),
        task.took,
        task.last and task.last.policy_score,
        result and status_words(result),
        task.last and short_id(task.last.run_id),
    )
