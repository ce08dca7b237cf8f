"""Ariadne inside a Dask worker: the two functions that a caller has Dask run, and their plugin."""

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

from ariadne_kit.repo.git import Git
from ariadne_kit.repo.shadow import personal_settings
from ariadne_kit.runtime import BackgroundCall, skip_grace, warm_up

from ..messages import (
    TASK_PREFIX,
    Assignment,
    CancelAttempt,
    CloseSession,
    Fitness,
    HasInput,
    InputPiece,
    OpenSession,
    Poll,
    Request,
    SkipGrace,
)
from .fitness import check
from .session import SessionOverError, WorkerSession, problem_of
from .storage import Storage

_PLUGIN = "ariadne"
# Dask's own wait for a closing worker's threads.
_TEARDOWN_SECONDS = 30

Result = TypeVar("Result")


async def ariadne_request(session_id: str, request: bytes, dask_worker: Worker) -> bytes | str:
    """Answer one request from the caller.

    A failure is returned as text, because Dask would log an exception together with the
    arguments of the call.
    """
    try:
        if _PLUGIN not in dask_worker.plugins:
            await dask_worker.plugin_add(AriadnePlugin(dask_worker), _PLUGIN)
        plugin: Any = dask_worker.plugins[_PLUGIN]
        decoded = msgspec.msgpack.decode(request, type=Request)
        value = await _in_background(plugin.answer, session_id, decoded)
    except Exception as error:
        return problem_of(error)
    return msgspec.msgpack.encode(value)


async def ariadne_attempt(session_id: str, assignment: bytes) -> None:
    """The Dask task. It holds one of the worker's slots for as long as the attempt runs.

    It is a coroutine because Dask profiles a task's thread a hundred times a second, even while it
    waits. A worker that was restarted at the same address knows no such session, so runs nothing.
    """
    plugin = get_worker().plugins.get(_PLUGIN)
    if isinstance(plugin, AriadnePlugin) and (session := plugin.sessions.get(session_id)):
        await _in_background(session.run, msgspec.json.decode(assignment, type=Assignment))


class AriadnePlugin(WorkerPlugin):
    """Ariadne's part of a Dask worker. It outlives batches, so their inputs are sent once."""

    def __init__(self, worker: Worker) -> None:
        self.sessions: dict[str, WorkerSession] = {}
        self._slots = worker.state.nthreads
        # Beside the worker's folder, which Dask removes without regard for what is in it.
        self._storage = Storage(Path(worker.local_directory).parent)
        self._closing = False
        logging.getLogger("distributed.worker").addFilter(_is_worth_logging)
        _restore_environment(worker)

    async def answer(self, session_id: str, request: Request) -> object:
        if isinstance(request, OpenSession):
            return await self._open_session(session_id, request)
        if not (session := self.sessions.get(session_id)):
            raise SessionOverError
        session.renew()
        match request:
            case Poll():
                return await session.poll()
            case HasInput():
                return self._storage.has(request.name)
            case InputPiece():
                await trio.to_thread.run_sync(self._storage.receive, session_id, request)
            case CancelAttempt():
                session.cancel(request)
            case SkipGrace():
                skip_grace(lasting=False)
            case CloseSession():
                session.close()
        return None

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        """End an attempt when Dask releases its task.

        Dask cannot stop a running task, but it does say that nobody waits for it any more.
        """
        if (start, finish) == ("executing", "released") and str(key).startswith(TASK_PREFIX):
            BackgroundCall(self._withdraw, key.removeprefix(TASK_PREFIX))

    async def teardown(self, worker: Worker) -> None:
        """Close the sessions, since the worker was told to stop or has lost its scheduler."""
        await _in_background(self._close)

    async def _open_session(self, session_id: str, request: OpenSession) -> Fitness:
        fitness = await check(request.needs)
        if self._closing:
            raise SessionOverError
        if not fitness.problems:
            warm_up(self._slots)
            started = trio.Event()
            settings = await personal_settings(Git(self._storage.path))
            BackgroundCall(self._serve, session_id, WorkerSession(self._storage, settings), started)
            await started.wait()
        return fitness

    async def _serve(self, session_id: str, session: WorkerSession, started: trio.Event) -> None:
        self.sessions[session_id] = session
        try:
            async with trio.open_nursery() as nursery:
                await nursery.start(session.serve)
                started.set()
                await self._storage.clear_abandoned()
        finally:
            del self.sessions[session_id]
        if not self.sessions:
            self._storage.trim()

    async def _withdraw(self, run_id: str) -> None:
        for session in self.sessions.values():
            session.withdraw(run_id)

    async def _close(self) -> None:
        self._closing = True
        for session in self.sessions.values():
            session.close()
        with trio.move_on_after(_TEARDOWN_SECONDS):
            while self.sessions:
                await trio.sleep(0.05)
            await self._storage.close()


async def _in_background(function: Callable[..., Awaitable[Result]], *args: Any) -> Result:
    return await asyncio.wrap_future(BackgroundCall(function, *args).future)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Leave out Dask's log line for each request, since the caller sends one every few seconds."""
    return record.args != (ariadne_request.__name__,)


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
