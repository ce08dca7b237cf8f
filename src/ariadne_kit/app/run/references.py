"""Keeps each task's reference solution for the reports, and tries it where no trial passed."""

import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from ariadne_kit.attempt import AttemptRequest
from ariadne_kit.documents import write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Project
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.events import ReferenceTried
from ariadne_kit.records.state import BatchState, UnitState
from ariadne_kit.records.store import Store
from ariadne_kit.repo import Globs, is_sensitive, remove_tree, unquoted
from ariadne_kit.runtime import Redactor, current_actor, open_actor, open_nursery

from .requests import lone_request
from .sealing import Sealer

Runner = Callable[[AttemptRequest], Awaitable[AttemptResult]]

# One failure could be a flaky test, and would then excuse every agent.
_TRIES = 2
_MOST_BYTES = 2**20
_GIT_HEADER = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_BEFORE_LAST_NAME = re.compile(rb' (?="?b/)')
_PLAIN_HEADER = re.compile(rb"^--- (?:a/)?([^\t\r\n]+).*\n\+\+\+ (?:b/)?([^\t\r\n]+)", re.MULTILINE)


def keep_references(project: Project, state: BatchState) -> None:
    """Copy the solutions beside the batch, since a task may be mended or removed. This blocks."""
    store, redactor = Store(project.root), Redactor(os.environ)
    forbidden = Globs(project.config.checks.forbidden_files)
    for task in (project.tasks[task_id] for task_id in state.started.plan.order):
        if not task.solution:
            continue
        with suppress(OSError):  # A report does without it.
            shown = redactor.redact(
                _showable((project.root / task.solution).read_bytes(), forbidden)
            )
            path = store.reference_diff(state.batch_id, task.id)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(path, shown, sync=False, mode=0o600)


def _showable(patch: bytes, forbidden: Globs) -> bytes:
    """In Git's form, without the content of binary, forbidden and sensitive files."""

    def with_git_header(found: re.Match[bytes]) -> bytes:
        name = found[1] if found[2] == b"/dev/null" else found[2]
        return b"diff --git a/%s b/%s\n%s" % (name, name, found[0])

    if not _GIT_HEADER.search(patch):
        patch = _PLAIN_HEADER.sub(with_git_header, patch)
    pieces = []
    for piece in _GIT_HEADER.split(patch)[1:]:
        header = piece.partition(b"\n")[0]
        path = unquoted(_BEFORE_LAST_NAME.split(header)[-1].strip()).removeprefix("b/")
        is_withheld = is_sensitive(path) or forbidden.matches(path) or len(piece) > _MOST_BYTES
        pieces.append(header + b"\n" if is_withheld else piece.partition(b"GIT binary patch\n")[0])
    return b"".join(pieces)


async def try_references(sealer: Sealer, state: BatchState, run: Runner) -> None:
    """Run as the batch's actor, once its trials are over. Each verdict goes on the journal."""
    from ariadne_kit.benchmark.trials import awaiting_reference  # A plain run has no trials.

    waiting = iter(awaiting_reference(sealer.project, state))

    async def work() -> None:
        for unit in waiting:
            if tried := await _try(sealer, state, unit, run):
                current_actor().emit(tried)

    async with open_nursery() as nursery:
        for _ in range(state.concurrency):
            nursery.start_soon(work)


async def _try(
    sealer: Sealer, state: BatchState, unit: UnitState, run: Runner
) -> ReferenceTried | None:
    """None if it was cancelled."""
    project, batch = sealer.project, current_actor()
    store, task = Store(project.root), project.tasks[unit.task.id]
    chain = (project.tasks[each.task.id] for each in (*state.ancestors(unit), unit))
    solutions = [(each.id, project.root / each.solution) for each in chain if each.solution]
    serves = project.tasks.get(unit.spec.serves or "")
    logs = store.batches / state.batch_id / "references" / task.id

    for _ in range(_TRIES):
        if batch.cancel_reason:
            return None
        async with open_actor(batch.next_name(f"{task.id}/reference"), winds_down=True):
            try:
                request = await lone_request(
                    sealer, task, agent=None, after=solutions, serves=serves
                )
                result = await run(request)
                await trio.to_thread.run_sync(request.keep_only_logs, logs)
            except (AriadneError, OSError) as error:
                return ReferenceTried(task_id=task.id, failure=AriadneError.of(error).message)
        if result.outcome == "interrupted":
            return None
        if result.outcome == "passed":
            await trio.to_thread.run_sync(remove_tree, logs)
            return ReferenceTried(task_id=task.id, failure=None)
    return ReferenceTried(task_id=task.id, failure=result.failure, logs=store.relative(logs))
