"""The caller's end of its session on one worker."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec
import trio

from ariadne_kit.harness.records import Worker

from .checks import Versions, incompatibility
from .connection import Connection, Listed, WorkerLostError
from .messages import (
    PATIENCE_SECONDS,
    PIECE_BYTES,
    Assignment,
    Enlist,
    Fitness,
    InputPiece,
    Listen,
    Needs,
    News,
    Offer,
    Order,
    Reply,
)
from .outpost import ariadne_order, ariadne_versions

if TYPE_CHECKING:
    from .trial import Trial

# A first check imports a model's library, perhaps from a slow disk.
_CHECK_SECONDS = 120


class Member:
    """Its async methods raise WorkerLostError and SchedulerLostError."""

    def __init__(
        self, connection: Connection, address: str, listed: Listed, uploads: trio.Semaphore
    ) -> None:
        self.listed = listed
        self.worker = Worker(name=listed.name, address=address, hostname="", programs={})
        self.versions: Versions = {}
        self.trials: dict[str, Trial] = {}
        self.retired = False
        """It finishes what it has, and gets nothing more."""
        self._connection = connection
        self._session = secrets.token_hex(8)
        self._uploads = uploads
        self._inputs: set[str] = set()
        self._sending: dict[str, trio.Lock] = {}

    @property
    def slots(self) -> int:
        is_open = self.listed.status == "running" and not self.retired
        return self.listed.slots if is_open else len(self.trials)

    async def enlist(self, needs: Needs) -> tuple[str, ...]:
        """Check the worker, and give the reasons why it cannot have trials."""
        self.versions = await self._connection.call(self.worker.address, ariadne_versions)
        if problem := incompatibility(self.versions):
            return (problem,)
        fitness: Fitness = await self.order(Enlist(needs), Fitness)
        self.worker = msgspec.structs.replace(
            self.worker, hostname=fitness.hostname, programs=fitness.programs
        )
        return fitness.problems

    async def follow(self) -> NoReturn:
        """Hand each trial its news. Asking is also what keeps the session open."""
        while True:
            for news in await self.order(Listen(), list[News]):
                if trial := self.trials.get(news.run_id):
                    await trial.hear(news)

    async def supply(self, path: Path) -> None:
        """Send an input, unless this or an earlier batch already has."""
        name = path.name
        if name in self._inputs:
            return
        async with self._sending.setdefault(name, trio.Lock()):
            if name not in self._inputs and not await self.order(Offer(name), bool):
                await self._upload(path)
            self._inputs.add(name)

    async def submit(self, assignment: Assignment) -> None:
        run_id, data = assignment.request.run_id, msgspec.json.encode(assignment)
        await self._connection.run_trial(self.worker.address, run_id, self._session, data)

    async def order(self, order: Order, answer: Any = None) -> Any:
        """`answer` is the type that the worker's must have."""
        data = await self._connection.call(
            self.worker.address,
            ariadne_order,
            self._session,
            msgspec.msgpack.encode(order),
            seconds=_CHECK_SECONDS if isinstance(order, Enlist) else PATIENCE_SECONDS,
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
                    await self.order(InputPiece(path.name, offset, data, last))
