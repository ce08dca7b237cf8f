"""The caller's end of its session on one worker, and of each attempt that it sends there."""

import os
import secrets
from pathlib import Path
from typing import Any, Literal, NoReturn

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.agent import Usage
from ariadne_kit.attempt import AttemptRequest
from ariadne_kit.attempt.findings import Findings
from ariadne_kit.attempt.recording import finished_record, running_record
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.events import AttemptPlaced, Budget
from ariadne_kit.records.history import History
from ariadne_kit.records.run import Failure, Outage, RunRecord, Worker
from ariadne_kit.records.store import Store
from ariadne_kit.runtime import (
    CancelReason,
    Redactor,
    current_actor,
    grace_is_skipped,
    open_nursery,
)

from ..messages import (
    PIECE_BYTES,
    SILENCE_SECONDS,
    TASK_PREFIX,
    ArtifactPiece,
    Assignment,
    CancelAttempt,
    Emitted,
    Ended,
    Fitness,
    HasInput,
    InputPiece,
    Needs,
    OpenSession,
    Poll,
    Request,
    SkipGrace,
    Update,
)
from ..versions import Versions, ariadne_versions, incompatibility
from ..worker.plugin import ariadne_attempt, ariadne_request
from .assignments import assignment_for
from .dask_client import DaskClient, Listing, WorkerLostError
from .event_relay import EventRelay

# A first check imports a model's library, perhaps from a slow disk.
_CHECK_SECONDS = 120
_GRACE_POLL_SECONDS = 0.1
# After a second Ctrl-C, a worker that cannot be reached is left to end the attempt by itself.
_SKIP_ANSWER_SECONDS = 5
# Writing this much takes less time than handing it to a thread.
_SMALL_BYTES = 64 * 2**10


class RemoteWorker:
    """The caller's handle on one worker.

    Its async methods raise WorkerLostError and SchedulerLostError.
    """

    def __init__(
        self, client: DaskClient, address: str, listing: Listing, uploads: trio.Semaphore
    ) -> None:
        self.address = address
        self.listing = listing
        self.record = Worker(name=listing.name, address=address, hostname="", programs={})
        self.versions: Versions = {}
        self.attempts: dict[str, RemoteAttempt] = {}
        self._client = client
        self._session_id = secrets.token_hex(8)
        self._uploads = uploads
        self._inputs: set[str] = set()
        self._sending: dict[str, trio.Lock] = {}

    @property
    def label(self) -> str:
        return self.record.label

    async def open_session(self, needs: Needs) -> tuple[str, ...]:
        """Check the worker, and give the reasons why it cannot have attempts."""
        self.versions = await self._client.call(self.address, ariadne_versions)
        if problem := incompatibility(self.versions):
            return (problem,)
        fitness: Fitness = await self.ask(OpenSession(needs), Fitness)
        self.record = replace(self.record, hostname=fitness.hostname, programs=fitness.programs)
        return fitness.problems

    async def keep_polling(self) -> NoReturn:
        """Hand each attempt its updates. Polling is also what keeps the session open."""
        while True:
            for update in await self.ask(Poll(), list[Update]):
                if attempt := self.attempts.get(update.run_id):
                    await attempt.hear(update)

    async def send_input(self, path: Path) -> None:
        """Send the worker an input file, unless this or an earlier batch already has."""
        name = path.name
        if name in self._inputs:
            return
        async with self._sending.setdefault(name, trio.Lock()):
            if name not in self._inputs and not await self.ask(HasInput(name), bool):
                await self._upload(path)
            self._inputs.add(name)

    async def submit(self, assignment: Assignment) -> None:
        """Submit an attempt as a Dask task, and wait for its end. Cancelling this withdraws it."""
        key, data = TASK_PREFIX + assignment.request.run_id, msgspec.json.encode(assignment)
        await self._client.run_task(self.address, key, ariadne_attempt, self._session_id, data)

    async def ask(self, request: Request, answer: Any = None) -> Any:
        """Send the worker a request, and decode its reply as the type `answer`."""
        data = await self._client.call(
            self.address,
            ariadne_request,
            self._session_id,
            msgspec.msgpack.encode(request),
            seconds=_CHECK_SECONDS if isinstance(request, OpenSession) else SILENCE_SECONDS,
        )
        if isinstance(data, str):
            raise WorkerLostError(data)
        try:
            return msgspec.msgpack.decode(data, type=answer)
        except msgspec.MsgspecError as error:
            raise WorkerLostError(f"its answer cannot be read ({error})") from None

    async def _upload(self, path: Path) -> None:
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, max(size, 1), PIECE_BYTES):
                async with self._uploads:
                    data = await trio.to_thread.run_sync(file.read, PIECE_BYTES)
                    last = offset + PIECE_BYTES >= size
                    await self.ask(InputPiece(path.name, offset, data, last))


class Loss(Struct, frozen=True):
    """Why an attempt has no record from its worker."""

    code: Literal["WORKER_LOST", "WORKER_FAILED", "CLUSTER_LOST", "INTERRUPTED"]
    message: str


INTERRUPTED = Loss("INTERRUPTED", "Interrupted.")


class RemoteAttempt:
    """An attempt that runs on a worker. Make it from within the attempt's actor.

    If it seems to end in more than one way, only the first counts.
    """

    def __init__(self, request: AttemptRequest, redactor: Redactor) -> None:
        self.request = request
        self.ending: RunRecord | Loss | OSError | None = None
        self._redactor = redactor
        self._actor = current_actor()
        self._store = Store(Path(request.root))
        self._findings = Findings(request, (), redactor)
        self._running = running_record(request, self._findings, redactor)
        self._relay = EventRelay(self._actor, self._cancel)
        self._cancels, self._cancels_to_send = trio.open_memory_channel[Request](float("inf"))
        self._until_ended = trio.CancelScope()
        self._may_have_begun = False

    async def run_on(self, worker: RemoteWorker, allowance: Budget) -> None:
        """Run the attempt on a worker, until it has ended.

        It raises what a `RemoteWorker` does, perhaps in an exception group.
        """
        request = self.request
        self._running = replace(self._running, worker=worker.record)
        self._store.write_run(self._running)
        self._actor.emit(
            AttemptPlaced(task_id=request.task.id, run_id=request.run_id, worker=worker.label)
        )
        assignment = assignment_for(request, self._actor.address, self._redactor)
        assignment = replace(assignment, allowance=allowance)
        with self._until_ended:
            with self._actor.interruptible():
                for path in assignment.request.inputs:
                    await worker.send_input(path)
            if self._actor.cancel_reason:
                self.end(INTERRUPTED)
                return
            self._may_have_begun = True
            await self._follow(worker, assignment)

    async def hear(self, update: Update) -> None:
        if self.ending:
            return
        match update:
            case Emitted():
                self._relay.hear(update.data)
            case ArtifactPiece():
                try:
                    if len(update.data) <= _SMALL_BYTES:
                        self._save(update)
                    else:
                        await trio.to_thread.run_sync(self._save, update)
                except OSError as error:
                    self.end(error)
            case Ended():
                self.end(self._ending_of(update))

    def end(self, ending: RunRecord | Loss | OSError) -> None:
        self.ending = self.ending or ending
        self._until_ended.cancel()

    async def record(self) -> AttemptResult:
        """Store the attempt's record. As with a local attempt, it is on disk when this returns."""
        self._relay.close()
        assert self.ending
        if isinstance(self.ending, OSError):
            raise self.ending
        ours = self._running
        if isinstance(self.ending, Loss):
            record = self._record_of(self.ending)
        else:
            record = await trio.to_thread.run_sync(History(self._store).whole, self.ending)
            record = replace(record, owner=ours.owner, config=ours.config, worker=ours.worker)
        await trio.to_thread.run_sync(self._store.write_run, record)
        return AttemptResult.of(record)

    async def _follow(self, worker: RemoteWorker, assignment: Assignment) -> None:
        skipped = trio.Event()

        async def send_cancels() -> None:
            async for cancel in self._cancels_to_send:
                await worker.ask(cancel)
                if isinstance(cancel, SkipGrace):
                    skipped.set()

        async with open_nursery() as nursery:
            nursery.start_soon(worker.submit, assignment)
            nursery.start_soon(send_cancels)
            with self._actor.interruptible():
                await trio.sleep_forever()
            self._cancel(self._actor.cancel_reason or "supervisor")
            while not grace_is_skipped():
                await trio.sleep(_GRACE_POLL_SECONDS)
            self._cancels.send_nowait(SkipGrace())
            with trio.move_on_after(_SKIP_ANSWER_SECONDS):
                await skipped.wait()
            if not skipped.is_set():
                self.end(INTERRUPTED)

    def _cancel(self, reason: CancelReason, address: str | None = None) -> None:
        self._cancels.send_nowait(CancelAttempt(self.request.run_id, reason, address))

    def _save(self, piece: ArtifactPiece) -> None:
        if os.path.isabs(piece.path) or ".." in piece.path.split("/"):
            return
        path = self._store.runs / self.request.run_id / piece.path
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, piece.mode), "ab") as file:
            file.write(piece.data)

    def _ending_of(self, ended: Ended) -> RunRecord | Loss:
        problem = ended.problem
        if ended.record:
            try:
                return msgspec.json.decode(ended.record, type=RunRecord)
            except msgspec.MsgspecError as error:
                problem = f"its record cannot be read ({error})"
        if problem is None:
            self._may_have_begun = False
            return INTERRUPTED
        assert self._running.worker
        return Loss("WORKER_FAILED", f"Worker {self._running.worker.label} failed: {problem}.")

    def _record_of(self, loss: Loss) -> RunRecord:
        findings, cancelled = self._findings, loss is INTERRUPTED
        findings.outcome = "interrupted" if cancelled else "infra_failed"
        failure = Failure(
            category="user_interruption" if cancelled else "infrastructure",
            code=loss.code,
            stage="agent_running" if self._relay.agent_began else "created",
            message=loss.message,
            task_id=self.request.task.id,
        )
        findings.failures = (failure,)
        record = finished_record(self._running, self.request, findings, None)
        assert record.result is not None
        result = replace(
            record.result,
            trace=None,
            # Word that the agent had begun may have been lost with the worker.
            usage=Usage() if self._may_have_begun and self.request.agent else None,
            partial_usage=self._relay.spent,
            outage=None if cancelled else Outage(kind="machine", message=loss.message),
        )
        return replace(record, results=(result,))
