"""Ariadne inside a Dask worker: the three functions that Dask calls there, and a plugin."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import psutil
import trio
from distributed import Worker, WorkerPlugin, get_worker

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import BackgroundCall, Redactor, run_in_background, skip_grace, warm_up

from .checks import Versions, examine, versions
from .messages import (
    Assignment,
    Cancel,
    Enlist,
    Fitness,
    Hurry,
    InputPiece,
    Leave,
    Listen,
    Offer,
    Order,
    Reply,
)
from .scratch import Scratch
from .station import SessionOverError, Station

TASK_PREFIX = "ariadne-trial-"
_PLUGIN = "ariadne"
# Dask's own wait for a closing worker's threads.
_TEARDOWN_SECONDS = 30

Result = TypeVar("Result")


def ariadne_versions() -> Versions:
    """The first call, whose name and kind of answer must never change."""
    return versions()


async def ariadne_order(session: str, order: bytes, dask_worker: Worker) -> bytes:
    """A failure is an answer: Dask would log an exception together with its arguments."""
    try:
        if _PLUGIN not in dask_worker.plugins:
            await dask_worker.plugin_add(Outpost(dask_worker), _PLUGIN)
        obey = _outpost(dask_worker).obey
        value = await _in_background(obey, session, msgspec.msgpack.decode(order, type=Order))
        problem = None
    except SessionOverError as error:
        value, problem = None, str(error)
    except Exception as error:
        message = printable(AriadneError.of(error).message).removesuffix(".")
        value, problem = None, Redactor(os.environ).redact_text(message)
    return msgspec.msgpack.encode(Reply(msgspec.Raw(msgspec.msgpack.encode(value)), problem))


def ariadne_trial(session: str, assignment: bytes) -> None:
    """The Dask task. It holds one of the worker's threads for as long as the trial runs.

    A worker that was restarted at the same address knows no such session, so runs nothing.
    """
    worker = get_worker()
    if _PLUGIN in worker.plugins and (station := _outpost(worker).stations.get(session)):
        run_in_background(station.run, msgspec.json.decode(assignment, type=Assignment))


class Outpost(WorkerPlugin):
    """Outlives batches, so that their inputs do."""

    def __init__(self, worker: Worker) -> None:
        self.stations: dict[str, Station] = {}
        self._slots = worker.state.nthreads
        # Beside the worker's folder, which Dask removes without regard for what is in it.
        self._scratch = Scratch(Path(worker.local_directory).parent)
        self._closing = False
        logging.getLogger("distributed.worker").addFilter(_is_worth_logging)
        _restore_environment(worker)

    async def obey(self, session: str, order: Order) -> object:
        if isinstance(order, Enlist):
            return await self._enlist(session, order)
        if not (station := self.stations.get(session)):
            raise SessionOverError
        station.renew()
        match order:
            case Listen():
                return await station.listen()
            case Offer():
                return self._scratch.has(order.name)
            case InputPiece():
                await trio.to_thread.run_sync(self._scratch.receive, session, order)
            case Cancel():
                station.cancel(order)
            case Hurry():
                skip_grace(lasting=False)
            case Leave():
                station.close()
        return None

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        """Dask cannot stop a running task, but it does say that nobody waits for it any more."""
        if (start, finish) == ("executing", "released") and str(key).startswith(TASK_PREFIX):
            BackgroundCall(self._withdraw, key.removeprefix(TASK_PREFIX))

    async def teardown(self, worker: Worker) -> None:
        """The worker is closing: it was told to, or has lost its scheduler."""
        await _in_background(self._close)

    async def _enlist(self, session: str, order: Enlist) -> Fitness:
        fitness = await examine(order.needs)
        if self._closing:
            raise SessionOverError
        if not fitness.problems:
            warm_up(self._slots)
            started = trio.Event()
            BackgroundCall(self._serve, session, started)
            await started.wait()
        return fitness

    async def _serve(self, session: str, started: trio.Event) -> None:
        station = self.stations[session] = Station(self._scratch)
        try:
            async with trio.open_nursery() as nursery:
                await nursery.start(station.serve)
                started.set()
                await self._scratch.clear_abandoned()
        finally:
            del self.stations[session]
        if not self.stations:
            self._scratch.trim()

    async def _withdraw(self, run_id: str) -> None:
        for station in self.stations.values():
            station.withdraw(run_id)

    async def _close(self) -> None:
        self._closing = True
        for station in self.stations.values():
            station.close()
        with trio.move_on_after(_TEARDOWN_SECONDS):
            while self.stations:
                await trio.sleep(0.05)
            await self._scratch.close()


def _outpost(worker: Worker) -> Outpost:
    outpost = worker.plugins[_PLUGIN]
    assert isinstance(outpost, Outpost)
    return outpost


async def _in_background(function: Callable[..., Awaitable[Result]], *args: Any) -> Result:
    return await asyncio.wrap_future(BackgroundCall(function, *args).future)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Dask logs every `Client.run`, and a caller makes one at least every few seconds."""
    return record.args != (ariadne_order.__name__,)


def _restore_environment(worker: Worker) -> None:
    """Undo what a nanny sets, such as a fixed PYTHONHASHSEED, which would hide a flaky test."""
    if not worker.nanny:
        return
    names = ("PYTHONHASHSEED", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    with suppress(psutil.Error):
        original = psutil.Process(os.getppid()).environ()
        for name in (*names, "MALLOC_TRIM_THRESHOLD_"):
            os.environ.pop(name, None)
            if name in original:
                os.environ[name] = original[name]
