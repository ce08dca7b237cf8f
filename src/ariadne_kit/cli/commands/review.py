"""`changes`, `diff`, `status`, `apply` and `discard`."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.text import moment, short_id, status_words, visible

from ..flags import RunName
from ..terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.app.review.apply import ApplyFailed
    from ariadne_kit.app.review.preview import ApplyPreview
    from ariadne_kit.views.attempt import AttemptView

_BOLD, _RED, _GREEN, _CYAN = "1", "31", "32", "36"
_NOT_FOUND = 127


async def changes(run: RunName, /) -> None:
    """List the files that an attempt changed."""
    from ariadne_kit.app.review.diffs import require_artifact
    from ariadne_kit.views.json_shapes import changes_json

    from ..summaries import print_changes, print_next

    result = await _load(run)
    require_artifact(result)
    if terminal.json:
        return terminal.print_json(changes_json(result))
    _print_heading(result)
    terminal.print()
    print_changes(result.changes)
    for omission in result.omissions:
        terminal.print(omission)
    return print_next(result.landing.next_steps)


async def diff(
    run: RunName,
    /,
    *,
    output: Annotated[
        str | None,
        Parameter(
            name=["--output", "-o"],
            allow_leading_hyphen=True,
            help="Write the exact patch, for `git apply`, to this file; `-` is stdout.",
        ),
    ] = None,
    force: Annotated[bool, Parameter(help="Replace the output file if it exists.")] = False,
) -> None:
    """Show an attempt's diff with secrets hidden, or export its patch."""
    from ariadne_kit.app.review.diffs import export_patch, read_diff
    from ariadne_kit.views.json_shapes import present

    if force and output is None:
        raise AriadneError("USAGE", "--force needs --output.")
    root, result = Path.cwd(), await _load(run)
    if output == "-":
        return _write_patch(root, result)
    path = None if output is None else await export_patch(root, result, output, force=force)
    if terminal.json:
        text = read_diff(root, result, preview=True)
        terminal.print_json(
            present(kind="diff", runId=result.run_id, preview=text, outputPath=path)
        )
    elif path:
        terminal.print(f"Wrote {path}")
    elif text := read_diff(root, result):
        _show_diff(text)
    else:
        terminal.note("No changes.")
    for omission in result.omissions:
        terminal.warn(omission)
    return None


async def status(run: RunName, /) -> None:
    """Say whether an attempt's result is applied, and what has been done with it."""
    from ariadne_kit.views.json_shapes import status_json

    from ..summaries import print_next

    result = await _load(run)
    if terminal.json:
        return terminal.print_json(status_json(result))
    _print_heading(result)
    if decisions := result.landing.decisions:
        terminal.print("\nHistory:")
    for at, what in decisions:
        terminal.print(f"  {moment(at)}  {what}")
    return print_next(result.landing.next_steps)


async def apply(
    run: RunName,
    /,
    *more: Annotated[
        str, Parameter(name="MORE", help="Further results, to land after it: all of them or none.")
    ],
    verify: Annotated[
        bool, Parameter(help="First run the checks on the combination, and land only if they pass.")
    ] = False,
    branch: Annotated[
        str | None, Parameter(help="Make this new branch from HEAD, and leave the checkout alone.")
    ] = None,
    dry_run: Annotated[bool, Parameter(help="Say what would land, and change nothing.")] = False,
) -> int:
    """Commit results to the current branch, each with its unapplied ancestors."""
    from msgspec import to_builtins

    from ariadne_kit.app.review.apply import ApplyFailed, apply_results
    from ariadne_kit.app.review.plan import ApplyOrder
    from ariadne_kit.app.review.preview import preview_apply

    from ..summaries import print_next

    root, order = Path.cwd(), ApplyOrder(((await _load(run)).run_id, *more), verify, branch)
    if dry_run:
        return _print_dry_run(await preview_apply(root, order))
    try:
        applied = await apply_results(root, order, runtime=_verifying, tell=terminal.note)
    except ApplyFailed as error:
        return _print_failure(error)
    for warning in applied.warnings:
        terminal.warn(warning)
    preview, record = applied.preview, applied.promotion
    if terminal.json:
        terminal.print_json({**to_builtins(record), "attention": preview.attention_json})
        return ExitCode.OK
    terminal.print(applied.headline)
    if record.promotion_commit is None:
        return ExitCode.OK
    if applied.verified:
        terminal.print(applied.verified)
    for number, commit in enumerate(preview.commits if more and not terminal.quiet else (), 1):
        made = (record.commit_of(commit.result.run_id) or "no change")[:12]
        terminal.print(f"  {number}. {made:<12}  {commit.label}")
    _print_content(preview)
    print_next(applied.next_steps)
    return ExitCode.OK


def _verifying() -> AbstractAsyncContextManager[object]:
    from ariadne_kit.app.run.foreground import interruptible

    doing = {"preparing": "Preparing the combination…", "verifying": "Running the checks on it…"}
    return interruptible(lambda phase: terminal.note(doing[phase]) if phase in doing else None)


async def discard(run: RunName, /) -> None:
    """Remove a result's ref and worktree. Its records and its patch stay."""
    from ariadne_kit.app.review.discard import discard_result

    result = await _load(run)
    record = await discard_result(Path.cwd(), result.run_id)
    if terminal.json:
        terminal.print_json(record)
    else:
        verb = "Already discarded" if result.landing.state == "discarded" else "Discarded"
        terminal.print(f"{verb} the result of {result.task_id} ({result.run_id}).")


async def settle_interrupted() -> None:
    """Tell the user what became of an `apply` that was killed."""
    from ariadne_kit.app.review.management import recover

    for notice in await recover(Path.cwd()):
        terminal.warn(notice)


async def _load(run: str) -> AttemptView:
    from ariadne_kit.app.records import Records

    await settle_interrupted()
    return Records.open(terminal.warn).attempt(run)


def _print_heading(result: AttemptView) -> None:
    from ..summaries import attention_lines, print_labels

    title = "" if result.task_name == result.task_id else f" ({result.task_name})"
    print_labels(
        ("Run", result.run_id),
        ("Task", f"{result.task_id}{title}, attempt {result.number}"),
        ("Status", status_words(result.verdict)),
        ("Builds on", ", ".join(each.task_id for each in result.ancestors) or None),
        ("Revises", short_id(result.revises[-1]) if result.revises else None),
        ("Commit", result.revision and result.revision[:12]),
        ("Result", status_words(result.landing.shown)),
        ("Note", result.landing.since_applied),
        ("Reason", result.ineligible_reason),
    )
    if result.attention:
        terminal.print("\n".join(attention_lines([result])))


def _print_dry_run(preview: ApplyPreview) -> int:
    conflict = preview.conflict
    if terminal.json:
        terminal.print_json(preview.to_json())
    elif not conflict:
        if preview.commits[1:]:
            terminal.print(f"Would apply these to {preview.destination}, a commit each:")
            for number, commit in enumerate(preview.commits, 1):
                terminal.print(f"  {number}. {commit.label}")
        else:
            label = preview.commits[0].label
            terminal.print(f"Would apply {label} to {preview.destination} as one commit.")
        for line in preview.checks.lines if preview.checks else ():
            terminal.print(f"Would first check: {line}")
        _print_content(preview)
    if conflict:
        terminal.error(conflict, as_result=False)
    return conflict.exit_code if conflict else ExitCode.OK


def _print_content(preview: ApplyPreview) -> None:
    """What lands, or would: its files, its results' flags, and its risks."""
    from ..summaries import attention_lines, print_changes

    if not terminal.quiet:
        terminal.print()
        print_changes(preview.preflight.changes)
    if preview.flagged:
        terminal.print("\n".join(attention_lines(preview.flagged)))
    for risk in preview.risks:
        terminal.print(f"Note: {risk.message}")


def _print_failure(error: ApplyFailed) -> int:
    """With --json: the promotion record, whose `error` has the shape of every other error."""
    from msgspec import to_builtins

    if (found := error.promotion.verification) and found.evidence:
        terminal.note(f"\n{found.evidence}\n")
    terminal.error(error, as_result=False)
    if terminal.json:
        terminal.print_json({**to_builtins(error.promotion), "error": error.to_json()})
    return error.exit_code


def _write_patch(root: Path, result: AttemptView) -> None:
    from ariadne_kit.app.review.diffs import open_patch

    if terminal.json or sys.stdout.isatty():
        raise AriadneError(
            "USAGE",
            "`-o -` writes the raw patch, which suits neither a terminal nor --json.",
            correction="Pipe it into a command, or redirect it to a file.",
        )
    with open_patch(root, result) as patch:
        shutil.copyfileobj(patch, sys.stdout.buffer)


def _show_diff(diff: str) -> None:
    """Coloured and paged on a terminal, and plain when piped."""
    text = visible(diff)
    if sys.stdout.isatty():
        too_tall = text.count("\n") >= shutil.get_terminal_size().lines
        if not terminal.no_color and os.environ.get("TERM") != "dumb":
            text = "".join(_coloured(text))
        if too_tall and _page(text):
            return
    sys.stdout.write(text)


def _coloured(text: str) -> Iterator[str]:
    in_header = True
    for line in text.removesuffix("\n").split("\n"):
        if line.startswith(("diff --git ", "@@")):
            in_header = line.startswith("diff")
        colour = _BOLD if in_header else {"+": _GREEN, "-": _RED, "@": _CYAN}.get(line[:1])
        yield f"\x1b[{colour}m{line}\x1b[m\n" if colour else f"{line}\n"


def _page(text: str) -> bool:
    """Whether there was a pager. It needs our terminal, so it cannot run under a warden."""
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "more")
    if not pager.strip():
        return False
    # Ctrl-C is the pager's to handle; ignoring the signal outright would be inherited.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        done = subprocess.run(
            pager,
            shell=True,
            input=text.encode(sys.stdout.encoding, "backslashreplace"),
            env={**os.environ, "LESS": f"-R {os.environ.get('LESS', '-FX')}"},
            check=False,
        )
    finally:
        signal.signal(signal.SIGINT, previous)
    return done.returncode != _NOT_FOUND
