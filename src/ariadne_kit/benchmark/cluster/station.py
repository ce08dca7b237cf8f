"""One caller's session on a worker: it runs that caller's trials, and holds their news."""

import logging
import os
import shutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import trio

from ariadne_kit.agent import Usage
from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.attempt import run_attempt
from ariadne_kit.harness.batch import is_about_to_spend
from ariadne_kit.harness.events import AttemptUsage, Budget
from ariadne_kit.harness.store import Store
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

from .messages import (
    PATIENCE_SECONDS,
    PIECE_BYTES,
    ArtifactPiece,
    Assignment,
    Cancel,
    Emitted,
    Ended,
    News,
)
from .scratch import Scratch

_LISTEN_SECONDS = 2
# Events come in bursts, and a round trip costs far more than any of them.
_GATHER_SECONDS = 0.15
_OUTBOX_BYTES = 2 * PIECE_BYTES

_log = logging.getLogger("distributed.worker")


class SessionOverError(Exception):
    def __str__(self) -> str:
        return "it has ended this batch's trials"


class Station:
    """All of it runs on the background Trio thread."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._redactor = Redactor(os.environ)
        self._lease = trio.CancelScope()
        self._nursery: trio.Nursery | None = None
        self._running: dict[str, Actor] = {}
        self._seen: set[str] = set()
        self._cancelled: dict[str, CancelReason] = {}
        self._withdrawn: set[str] = set()
        self._outbox: deque[News] = deque()
        self._outbox_bytes = 0
        self._endings = 0
        self._changed = trio.lowlevel.ParkingLot()
        self.over = False

    async def serve(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Until it is closed or its caller falls silent, and then until its trials have ended."""
        async with open_nursery() as self._nursery:
            task_status.started()
            with self._lease:
                self.renew()
                await trio.sleep_forever()
            if self._running and not self.over:
                _log.warning("Ariadne is ending a batch's trials: its caller has fallen silent.")
            self.close()

    def renew(self) -> None:
        if self.over:
            raise SessionOverError
        self._lease.deadline = trio.current_time() + PATIENCE_SECONDS

    def close(self) -> None:
        self.over = True
        self._lease.cancel()
        self._changed.unpark_all()
        for root in self._running.values():
            root.cancel("supervisor")

    async def listen(self) -> list[News]:
        with trio.move_on_after(_LISTEN_SECONDS):
            while not self._outbox and not self.over:
                await self._changed.park()
        with trio.move_on_after(_GATHER_SECONDS):
            while self._outbox and not self._is_pressing():
                await self._changed.park()
        self.renew()
        news: list[News] = []
        room = _OUTBOX_BYTES
        while self._outbox and room > 0:
            news.append(self._outbox.popleft())
            room -= _size(news[-1])
            self._outbox_bytes -= _size(news[-1])
            self._endings -= isinstance(news[-1], Ended)
        self._changed.unpark_all()
        return news

    def cancel(self, order: Cancel) -> None:
        assert self._nursery
        root = self._running.get(order.run_id)
        if root and order.address:
            self._nursery.start_soon(root.cancel_address, order.address, order.reason)
        elif not order.address:
            if order.run_id not in self._seen:  # Its task is on the way, or waits for a thread.
                self._post(Ended(order.run_id))
            self._stop(order.run_id, order.reason)

    def withdraw(self, run_id: str) -> None:
        """Dask no longer wants this trial's task, most likely because its caller is dead."""
        if run_id in self._running:
            _log.warning("Ariadne is ending attempt %s: nobody waits for it any more.", run_id)
        self._withdrawn.add(run_id)
        self._stop(run_id, "supervisor")
        self._changed.unpark_all()

    def _stop(self, run_id: str, reason: CancelReason) -> None:
        self._seen.add(run_id)
        self._cancelled.setdefault(run_id, reason)
        if root := self._running.get(run_id):
            root.cancel(reason)

    async def run(self, assignment: Assignment) -> None:
        """Each trial at most once, however often Dask asks."""
        if self.over or assignment.request.run_id in self._seen:
            return
        assert self._nursery
        self._seen.add(assignment.request.run_id)
        done = trio.Event()
        await self._nursery.start(self._run, assignment, done)
        await done.wait()

    async def _run(
        self, assignment: Assignment, done: trio.Event, task_status: trio.TaskStatus[None]
    ) -> None:
        run_id = assignment.request.run_id
        folder = self._scratch.trials / run_id
        try:
            async with open_runtime(Journal(redactor=self._redactor)) as root:
                self._running[run_id] = root
                if self.over or run_id in self._cancelled:
                    root.cancel(self._cancelled.get(run_id, "supervisor"))
                task_status.started()
                await self._attempt(assignment, folder)
            ended = await self._send_folder(run_id, Store(folder).runs / run_id)
        except Exception as error:
            problem = printable(AriadneError.of(error).message).removesuffix(".")
            ended = Ended(run_id, problem=self._redactor.redact_text(problem))
        if self._is_awaited(run_id):
            self._post(ended)
        del self._running[run_id]
        done.set()
        await trio.to_thread.run_sync(shutil.rmtree, folder, True)

    async def _attempt(self, assignment: Assignment, folder: Path) -> None:
        request = assignment.request.relocated(root=folder, inputs=self._scratch.inputs)
        folder.mkdir()
        for name, data in assignment.files.items():
            path = Store(folder.resolve()).inside(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

        def forward(_: BaseEvent, entry: Entry) -> None:
            if entry.seq is not None or self._outbox_bytes < _OUTBOX_BYTES:
                self._post(Emitted(request.run_id, entry.data))

        async with open_actor(assignment.address, winds_down=True) as actor:
            meter = _Meter(actor, assignment.allowance)
            with actor.journal.listen(forward), actor.journal.listen(meter.hear):
                await run_attempt(request)

    async def _send_folder(self, run_id: str, folder: Path) -> Ended:
        """No faster than the caller takes it."""
        record = folder / "run.json"
        pieces = _pieces(run_id, folder, record)
        while some := await trio.to_thread.run_sync(_next_pieces, pieces):
            while self._outbox_bytes >= _OUTBOX_BYTES and self._is_awaited(run_id):
                await self._changed.park()
            if not self._is_awaited(run_id):
                break
            for piece in some:
                self._post(piece)
        return Ended(run_id, record=record.read_bytes())

    def _is_pressing(self) -> bool:
        """A trial's end frees a slot, and a full outbox holds trials up."""
        return self._endings > 0 or self.over or self._outbox_bytes >= PIECE_BYTES

    def _is_awaited(self, run_id: str) -> bool:
        return not self.over and run_id not in self._withdrawn

    def _post(self, news: News) -> None:
        if not self.over:
            self._outbox.append(news)
            self._outbox_bytes += _size(news)
            self._endings += isinstance(news, Ended)
            self._changed.unpark_all()


class _Meter:
    """The batch holds attempts to its budget too, but hears of a request only once it is sent."""

    def __init__(self, attempt: Actor, allowance: Budget) -> None:
        self._attempt = attempt
        self._allowance = allowance
        self._spent = Usage()

    def hear(self, event: BaseEvent, _: Entry) -> None:
        if isinstance(event, AttemptUsage):
            self._spent = event.usage
        elif is_about_to_spend(event):
            figures = (
                (self._spent.cost_usd, self._allowance.max_cost_usd),
                (self._spent.total_tokens, self._allowance.max_tokens),
            )
            if any(limit is not None and (spent or 0) >= limit for spent, limit in figures):
                self._attempt.cancel("budget")


def _size(news: News) -> int:
    return len(news.record or b"") if isinstance(news, Ended) else len(news.data)


def _pieces(run_id: str, folder: Path, record: Path) -> Iterator[ArtifactPiece]:
    for path in folder.rglob("*"):
        if path == record or path.is_symlink() or not path.is_file():
            continue
        name, status = path.relative_to(folder).as_posix(), path.stat()
        with path.open("rb") as file:
            for _ in range(0, max(status.st_size, 1), PIECE_BYTES):
                yield ArtifactPiece(run_id, name, status.st_mode & 0o666, file.read(PIECE_BYTES))


def _next_pieces(pieces: Iterator[ArtifactPiece]) -> list[ArtifactPiece]:
    some, size = [], 0
    while size < PIECE_BYTES and (piece := next(pieces, None)):
        some.append(piece)
        size += len(piece.data)
    return some
