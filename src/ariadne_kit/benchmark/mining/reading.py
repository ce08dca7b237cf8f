"""Reads a candidate out of Git, into the draft of a task."""

from collections.abc import Iterable
from itertools import accumulate

import trio

from ariadne_kit.project.config import Project
from ariadne_kit.project.fingerprints import digest
from ariadne_kit.repo import Past, PastFile
from ariadne_kit.text import size

from ..audit import FileEdit, TaskChange
from ..validation import TaskFault
from .changes import Candidate, changed_lines
from .drafts import Draft, task_id_for
from .prompts import title_of

MOST_FILES = 200
MOST_LINES = 5_000
MOST_BYTES = 16 * 2**20


async def draft_task(project: Project, past: Past, candidate: Candidate) -> Draft:
    """Nothing is run or written. Raises TaskFault and AriadneError."""
    base, commit = candidate.base, candidate.commit
    if (files := len(candidate.solution) + len(candidate.tests)) > MOST_FILES:
        raise TaskFault("too-large", f"It changes {files:,} files; the limit is {MOST_FILES}.")
    if await trio.to_thread.run_sync(_is_too_heavy, past, candidate):
        raise TaskFault("too-large", f"The files that it changes are over {size(MOST_BYTES)}.")
    tests = await trio.to_thread.run_sync(_read, past, commit, candidate.tests)
    if not tests:
        raise TaskFault("no-tests", "It only deletes tests.")
    patches = {path: await past.patch(base, commit, [path]) for path in candidate.code}
    added = {path: tuple(changed_lines(patch, "+")) for path, patch in patches.items()}
    removed = list(changed_lines(b"".join(patches.values()), "-"))
    if (lines := len(removed) + sum(map(len, added.values()))) > MOST_LINES:
        limit = f"the limit is {MOST_LINES:,}"
        raise TaskFault("too-large", f"It changes {lines:,} lines of code; {limit}.")
    test_lines = list(changed_lines(await past.patch(base, commit, list(tests)), "+"))
    edits = await trio.to_thread.run_sync(change_of, past, candidate)
    title = await trio.to_thread.run_sync(title_of, candidate.message, edits)
    change = digest(ascii((added, removed, test_lines)))[:16]
    solution = await past.patch(base, commit, candidate.solution)
    return Draft(
        id=task_id_for(candidate, title),
        project=project,
        candidate=candidate,
        title=title,
        patch=solution,
        change=change,
        hidden=tests,
    )


def change_of(past: Past, candidate: Candidate) -> TaskChange:
    """This blocks."""

    def edits(paths: Iterable[str]) -> list[FileEdit]:
        commits = (candidate.base, candidate.commit)
        files = {
            path: [past.file(each, path) or PastFile(b"") for each in commits] for path in paths
        }
        return [FileEdit(path, old.content, new.content) for path, (old, new) in files.items()]

    notes = (path for path in candidate.solution if path not in candidate.code)
    return TaskChange(edits(candidate.code), edits(notes), edits(candidate.tests))


def _is_too_heavy(past: Past, candidate: Candidate) -> bool:
    """Whether the files, before or after, are too much to hold in memory and to commit."""
    for commit in (candidate.commit, candidate.base):
        files = (past.file(commit, path) for path in (*candidate.tests, *candidate.solution))
        if any(total > MOST_BYTES for total in accumulate(len(f.content) for f in files if f)):
            return True
    return False


def _read(past: Past, commit: str, paths: Iterable[str]) -> dict[str, PastFile]:
    return {path: file for path in paths if (file := past.file(commit, path))}
