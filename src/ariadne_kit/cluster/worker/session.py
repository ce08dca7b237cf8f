"""One caller's session on a worker: it runs that caller's attempts for as long as it is polled."""

import logging
import os
import shutil
from pathlib import Path

import trio

from ariadne_kit.attempt import run_attempt
from ariadne_kit.batch.budget import is_about_to_spend, used_up
from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.events import AttemptUsage
from ariadne_kit.records.store import Store
from ariadne_kit.runtime import (
    Actor,
    BaseEvent,
    CancelReason,
    Entry,
    Journal,
    Redactor,
    open_actor,
    open_nursery,
    open_runtime,
)

from ..messages import SILENCE_SECONDS, Assignment, CancelAttempt, Emitted, Ended, Update
from .outbox import ArtifactSender, Outbox
from .storage import Storage

_log = logging.getLogger("distributed.worker")


class SessionOverError(AriadneError):
    def __init__(self) -> None:
        super().__init__("WORKER_LOST", "it has ended this batch's trials")


def problem_of(error: Exception) -> str:
    """Word an error for the caller, as the end of a sentence and without this worker's secrets."""
    message = printable(AriadneError.of(error).message).removesuffix(".")
    return Redactor(os.environ).redact_text(message)


class WorkerSession:
    """One caller's attempts on this worker. Use it only on the background Trio thread."""

    def __init__(self, storage: Storage, git_settings: tuple[str, ...]) -> None:
        self._storage = storage
        self._git_settings = git_settings
        self._redactor = Redactor(os.environ)
        self._outbox = Outbox()
        self._lease = trio.CancelScope()
        self._nursery: trio.Nursery | None = None
        self._running: dict[str, Actor] = {}
        self._reporting: dict[str, trio.CancelScope] = {}
        """A scope for each running attempt, which is cancelled once nobody wants its result."""
        self._seen: set[str] = set()
        self._cancelled: dict[str, CancelReason] = {}

    async def serve(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Serve until closed or the caller falls silent, then wait for the attempts to end."""
        async with open_nursery() as self._nursery:
            task_status.started()
            with self._lease:
                self.renew()
                await trio.sleep_forever()
            if self._running and not self._outbox.closed:
                _log.warning("Ariadne is ending a batch's trials: its caller has fallen silent.")
            self.close()

    def renew(self) -> None:
        if self._outbox.closed:
            raise SessionOverError
        self._lease.deadline = trio.current_time() + SILENCE_SECONDS

    def close(self) -> None:
        self._outbox.close()
        self._lease.cancel()
        for run_id in self._reporting:
            self._abandon(run_id)

    async def poll(self) -> list[Update]:
        updates = await self._outbox.take()
        self.renew()
        return updates

    def cancel(self, cancel: CancelAttempt) -> None:
        assert self._nursery
        if not cancel.address:
            if cancel.run_id not in self._seen:  # Its task is on the way, or waits for a slot.
                self._outbox.post(Ended(cancel.run_id))
            self._stop(cancel.run_id, cancel.reason)
        elif root := self._running.get(cancel.run_id):
            self._nursery.start_soon(root.cancel_address, cancel.address, cancel.reason)

    def withdraw(self, run_id: str) -> None:
        """End an attempt whose task Dask no longer wants, most likely because its caller died."""
        if run_id in self._running:
            _log.warning("Ariadne is ending attempt %s: nobody waits for it any more.", run_id)
        self._abandon(run_id)

    async def run(self, assignment: Assignment) -> None:
        """Run an attempt, at most once however often Dask asks for it."""
        run_id = assignment.request.run_id
        if self._outbox.closed or run_id in self._seen:
            return
        assert self._nursery
        self._seen.add(run_id)
        self._reporting[run_id] = trio.CancelScope()
        done = trio.Event()
        self._nursery.start_soon(self._run_and_report, assignment, done)
        await done.wait()

    def _abandon(self, run_id: str) -> None:
        self._stop(run_id, "supervisor")
        if reporting := self._reporting.get(run_id):
            reporting.cancel()

    def _stop(self, run_id: str, reason: CancelReason) -> None:
        self._seen.add(run_id)
        self._cancelled.setdefault(run_id, reason)
        if root := self._running.get(run_id):
            root.cancel(reason)

    async def _run_and_report(self, assignment: Assignment, done: trio.Event) -> None:
        run_id = assignment.request.run_id
        folder = self._storage.attempts / run_id
        artifacts = ArtifactSender(self._outbox, run_id, Store(folder).runs / run_id)
        try:
            async with open_runtime(Journal(redactor=self._redactor)) as root:
                self._running[run_id] = root
                if reason := self._cancelled.get(run_id):
                    root.cancel(reason)
                await self._attempt(assignment, folder, artifacts)
            with self._reporting[run_id]:
                await artifacts.send()
                self._outbox.post(Ended(run_id, record=artifacts.record.read_bytes()))
        except Exception as error:
            self._outbox.post(Ended(run_id, problem=problem_of(error)))
        self._running.pop(run_id, None)
        del self._reporting[run_id]
        done.set()
        await trio.to_thread.run_sync(shutil.rmtree, folder, True)

    async def _attempt(
        self, assignment: Assignment, folder: Path, artifacts: ArtifactSender
    ) -> None:
        request = assignment.request.relocated(
            root=folder, inputs=self._storage.inputs, git_settings=self._git_settings
        )
        folder.mkdir()
        for name, data in assignment.files.items():
            path = Store(folder.resolve()).inside(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

        spent = 0.0, 0

        def forward(_: BaseEvent, entry: Entry) -> None:
            if entry.seq is not None or not self._outbox.is_full:
                self._outbox.post(Emitted(request.run_id, entry.data))

        def hold_to_budget(event: BaseEvent, _: Entry) -> None:
            """The batch does this too, but hears of a request only once it has been sent."""
            nonlocal spent
            if isinstance(event, AttemptUsage):
                spent = event.usage.cost_usd or 0, event.usage.total_tokens or 0
            elif is_about_to_spend(event) and used_up(assignment.allowance, *spent):
                actor.cancel("budget")

        async with open_actor(assignment.address, winds_down=True) as actor:
            with actor.journal.listen(forward), actor.journal.listen(hold_to_budget):
                async with open_nursery() as nursery:
                    nursery.start_soon(artifacts.follow_logs)
                    await run_attempt(request)
                    nursery.cancel_scope.cancel()
