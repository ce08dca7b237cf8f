"""The caller's end of its session on one worker."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec
import trio

from ariadne_kit.harness.records import Worker

from ..messages import (
    PIECE_BYTES,
    SILENCE_SECONDS,
    TASK_PREFIX,
    Assignment,
    Fitness,
    HasInput,
    InputPiece,
    Needs,
    OpenSession,
    Poll,
    Reply,
    Request,
    Update,
)
from ..versions import Versions, ariadne_versions, incompatibility
from ..worker.plugin import ariadne_attempt, ariadne_request
from .dask_client import DaskClient, Listing, WorkerLostError

if TYPE_CHECKING:
    from .remote_attempt import RemoteAttempt

# A first check imports a model's library, perhaps from a slow disk.
_CHECK_SECONDS = 120


class RemoteWorker:
    """Its async methods raise WorkerLostError and SchedulerLostError."""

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
        self.record = msgspec.structs.replace(
            self.record, hostname=fitness.hostname, programs=fitness.programs
        )
        return fitness.problems

    async def keep_polling(self) -> NoReturn:
        """Hand each attempt its updates. Polling is also what keeps the session open."""
        while True:
            for update in await self.ask(Poll(), list[Update]):
                if attempt := self.attempts.get(update.run_id):
                    await attempt.hear(update)

    async def send_input(self, path: Path) -> None:
        """Unless this or an earlier batch already has."""
        name = path.name
        if name in self._inputs:
            return
        async with self._sending.setdefault(name, trio.Lock()):
            if name not in self._inputs and not await self.ask(HasInput(name), bool):
                await self._upload(path)
            self._inputs.add(name)

    async def submit(self, assignment: Assignment) -> None:
        """Until its Dask task has ended. Cancelling this withdraws the task."""
        key, data = TASK_PREFIX + assignment.request.run_id, msgspec.json.encode(assignment)
        await self._client.run_task(self.address, key, ariadne_attempt, self._session_id, data)

    async def ask(self, request: Request, answer: Any = None) -> Any:
        """`answer` is the type that the worker's must have."""
        data = await self._client.call(
            self.address,
            ariadne_request,
            self._session_id,
            msgspec.msgpack.encode(request),
            seconds=_CHECK_SECONDS if isinstance(request, OpenSession) else SILENCE_SECONDS,
        )
        try:
            reply = msgspec.msgpack.decode(data, type=Reply)
            if reply.problem:
                raise WorkerLostError(reply.problem)
            return msgspec.msgpack.decode(reply.value, type=answer)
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
