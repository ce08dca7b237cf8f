"""What a page shows of each attempt: as much of its logs, transcript and diff as there is room for.

A record may be damaged, or written by an agent, so files are opened only through the store.
"""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.run import PolicyResult
from ariadne_kit.records.store import Store
from ariadne_kit.records.transcript import TRANSCRIPT_NAME, Step
from ariadne_kit.text import plain, shortened, without_middle
from ariadne_kit.views.attempt import AttemptView, CommandView, Printed
from ariadne_kit.views.batch import AttemptSummary, BatchView
from ariadne_kit.views.checks import CAUSES
from ariadne_kit.views.diffs import LONGEST_LINE, FileView

PAGE_BUDGET = 8 * 2**20
"""Bytes, for the details of all the attempts on one page."""
MOST_PASSED_IN_FULL = 200
_LEAST_ROOM, _MOST_ROOM, ROOM_ALONE = 24 * 2**10, 512 * 2**10, 4 * 2**20
# About what the markup of a transcript's step, and of a changed file, adds to the page.
_STEP_COST, _FILE_COST = 200, 300
_LEAST_STEP, _LEAST_LOG = 400, 512
_MOST_EVIDENCE = 20


class LogExcerpt(NamedTuple):
    name: str
    path: str
    size: int
    head: str
    left_out: int
    tail: str
    is_stored: bool
    """False if the full log was looked for and is gone."""


class Transcript(NamedTuple):
    path: str
    head: list[Step]
    left_out: int
    tail: list[Step]


class AttemptDetails:
    """An attempt with about `room` bytes of its files."""

    def __init__(self, attempt: AttemptView, room: int) -> None:
        self.attempt = attempt
        self.transcript = _read_steps(attempt, room // 3)
        share = room // (3 if self.transcript else 2)
        # A command that failed gets four times the room of one that passed.
        weights = {each: 4 if each.went_wrong else 1 for each in attempt.commands}
        total = max(sum(weight * len(each.output) for each, weight in weights.items()), 1)
        self.logs: dict[CommandView, list[LogExcerpt]] = {
            command: [
                _read_log(attempt.store, printed, max(_LEAST_LOG, share * weight // total))
                for printed in command.output
            ]
            for command, weight in weights.items()
        }
        edits = attempt.edits or ()
        shown = edits[: share // _FILE_COST // 2]
        self.files: list[FileView] = attempt.read_diffs(shown, share, LONGEST_LINE)
        self.more_files = len(edits) - len(shown)
        self.prompt = attempt.prompt and without_middle(attempt.prompt, room // 4)
        self.reference = attempt.read_reference(share) if attempt.trial else None
        self.policies = [(policy, _evidence_lines(policy)) for policy in attempt.policies]


class AttemptCard(Struct):
    """An attempt on a page: a heading, and its details if they can be read and have room."""

    known: AttemptSummary | AttemptView
    failures: Sequence[str]
    details: AttemptDetails | None = None
    problem: str = ""
    """Why its record cannot be read."""
    cause: str | None = None

    @classmethod
    def of(cls, attempt: AttemptView, room: int) -> "AttemptCard":
        failures = list(dict.fromkeys(failure.message for failure in attempt.failures))
        return cls(attempt, failures, AttemptDetails(attempt, room), cause=attempt.cause)


class Evidence:
    """Shares a page's budget among its attempts. Whoever asks first is served first."""

    def __init__(self, batch: BatchView) -> None:
        self._batch = batch
        self._left = PAGE_BUDGET
        self._passed_left = MOST_PASSED_IN_FULL
        outcomes = [attempt.outcome for task in batch.record.tasks for attempt in task.attempts]
        failed = len(outcomes) - outcomes.count("passed")
        in_full = failed + min(len(outcomes) - failed, MOST_PASSED_IN_FULL)
        self._room_if_failed, self._room_if_passed = (
            min(max(PAGE_BUDGET // (count + 1), _LEAST_ROOM), _MOST_ROOM)
            for count in (failed, in_full)
        )
        self.abridged = 0
        """How many attempts the budget has not reached so far."""

    def card(self, attempt: AttemptSummary | AttemptResult) -> AttemptCard:
        known = attempt if isinstance(attempt, AttemptSummary) else AttemptSummary(attempt)
        failures = [shortened(known.failure, 300)] if known.failure else []
        card = AttemptCard(known, failures)
        if isinstance(attempt, AttemptResult) and attempt.cause:
            card.cause = CAUSES[attempt.cause]
        passed = known.verdict == "passed"
        self._passed_left -= passed
        if self._left <= 0 or (passed and self._passed_left < 0):
            self.abridged += 1
            return card
        room = self._room_if_passed if passed else self._room_if_failed
        try:
            whole = AttemptCard.of(self._batch.attempt(known.run_id), room)
        except AriadneError as error:
            card.problem = error.message
        else:
            card.failures, card.details = whole.failures or failures, whole.details
            card.cause = whole.cause
        return card

    def spend(self, html: Markup) -> Markup:
        """Charge what was rendered to the page's budget, and give it back."""
        self._left -= len(html.encode(errors="replace"))
        return html


def _read_log(store: Store, printed: Printed, room: int) -> LogExcerpt:
    """At most `room` bytes of a log: its start, and mostly its end, which explains failures."""
    name, path, preview = printed
    head_room = room // 4
    tail_room = room - head_room
    head, tail, size = preview.head.encode(), preview.tail.encode(), preview.bytes
    # Hiding a secret changes a log's length, so a size alone does not say that some is missing.
    is_whole, is_stored = preview.text == preview.head + preview.tail, True
    if is_whole:
        whole = head + tail
        head, tail, size = whole[:head_room], whole[head_room:], len(whole)
    elif file := store.open_artifact(path):
        with file:
            stored = os.fstat(file.fileno()).st_size
            head = file.read(head_room)
            file.seek(max(len(head), stored - tail_room))
            tail = file.read(tail_room)
        size = stored if stored <= room else max(size, stored)
    else:
        is_stored = False
    head, tail = head[:head_room], tail[-tail_room:]
    if size <= len(head) + len(tail):
        return LogExcerpt(name, path, size, _readable(head + tail), 0, "", is_stored)
    head, tail = head[: head.rfind(b"\n") + 1] or head, tail[tail.find(b"\n") + 1 :] or tail
    left_out = size - len(head) - len(tail)
    return LogExcerpt(name, path, size, _readable(head), left_out, _readable(tail), is_stored)


def _read_steps(attempt: AttemptView, room: int) -> Transcript | None:
    """A transcript's first steps and its last, in about `room` bytes. None if it has none."""
    path = f"{attempt.folder}/{TRANSCRIPT_NAME}"
    if not (file := attempt.store.open_artifact(path)):
        return None
    file.close()
    if not (steps := attempt.read_transcript()):
        return None
    most = max(_LEAST_STEP, room // len(steps) - _STEP_COST)

    def fitting(candidates: Iterable[Step], room: int) -> list[Step]:
        kept = []
        for step in candidates:
            text, output = (
                without_middle(step.text, max(most, room // 4)),
                without_middle(step.output, most),
            )
            if (room := room - _STEP_COST - len(text) - len(output)) < 0:
                break
            kept.append(replace(step, text=text, output=output))
        return kept

    if len(whole := fitting(steps, room)) == len(steps):
        return Transcript(path, whole, 0, [])
    head = fitting(steps, room // 3)
    tail = fitting(reversed(steps[len(head) :]), room - room // 3)[::-1]
    return Transcript(path, head, len(steps) - len(head) - len(tail), tail)


def _readable(data: bytes) -> str:
    text = data.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return plain(text).strip("\n")


def _evidence_lines(policy: PolicyResult) -> list[str]:
    """A broken policy's evidence as lines. The summary of one that passed says it all."""

    def told(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key}: {each}" for key, each in value.items())
        return str(value)

    lines: list[str] = []
    for key, value in policy.evidence.items() if policy.outcome != "pass" else ():
        values = value if isinstance(value, list | tuple) else [value]
        shown = [shortened(told(each), 300) for each in values[:_MOST_EVIDENCE]]
        if len(values) > _MOST_EVIDENCE:
            shown.append(f"and {len(values) - _MOST_EVIDENCE:,} more")
        if any(isinstance(each, dict) for each in values):
            lines += shown
        else:
            lines.append(f"{key}: {', '.join(shown)}")
    return lines
