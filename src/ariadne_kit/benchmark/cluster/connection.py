"""A Dask client, which needs asyncio, as seen from Trio."""

import asyncio
import concurrent.futures
import logging
import operator
import pkgutil
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import trio
from dask.task_spec import Task
from distributed import Client, Security
from distributed.versions import VersionMismatchWarning
from msgspec import Struct

from ariadne_kit.errors import AriadneError, ExitCode

from . import outpost
from .messages import PATIENCE_SECONDS

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 2

Result = TypeVar("Result")


class SchedulerLostError(Exception):
    """Its text says how, as the end of a sentence."""


class WorkerLostError(Exception):
    """Its text says how, as the end of a sentence."""


class Listed(Struct, frozen=True):
    """A worker, as the scheduler knows it."""

    name: str
    slots: int
    status: str


@asynccontextmanager
async def connect(address: str, security: Security | None = None) -> AsyncIterator["Connection"]:
    """Raises AriadneError. With no `security`, TLS goes by Dask's own configuration."""
    _silence_dask()
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dask-client", daemon=True).start()
    connection = Connection(loop)
    try:
        await connection.open(address, security)
        yield connection
    finally:
        with trio.move_on_after(_CLOSE_SECONDS, shield=True), suppress(Exception):
            await connection.close()
        loop.call_soon_threadsafe(loop.stop)


class Connection:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._client: Any = None
        self._scheduler_id: str | None = None

    async def open(self, address: str, security: Security | None) -> None:
        async def start() -> None:
            settings = security or Security()
            if address.startswith("tls://") and not _has_certificate(settings):
                raise _no_certificate(address)
            self._client = Client(
                address,
                asynchronous=True,
                set_as_default=False,
                name="ariadne",
                security=settings,
                timeout=_CONNECT_SECONDS,
            )
            await self._client

        try:
            await self._wait(start(), 2 * _CONNECT_SECONDS)
        except AriadneError:
            raise
        except Exception as error:
            raise AriadneError(
                "CLUSTER_UNREACHABLE",
                f"No Dask scheduler could be reached at {address}: {_cause(error)}.",
                correction="Check that `dask scheduler` is running, and compare this address, "
                "tcp:// or tls:// included, with the one that it prints.",
                exit_code=ExitCode.UNFINISHED,
            ) from None

    async def close(self) -> None:
        async def close() -> None:
            if self._client:
                await self._client.close()

        await self._wait(close(), None)

    async def workers(self) -> dict[str, Listed]:
        """By address. Raises SchedulerLostError."""

        async def ask() -> Any:
            return await self._running_client().scheduler.identity(n_workers=-1)

        try:
            identity = await self._wait(ask(), PATIENCE_SECONDS)
        except Exception as error:
            raise SchedulerLostError(_cause(error)) from None
        self._scheduler_id = self._scheduler_id or identity["id"]
        if identity["id"] != self._scheduler_id:
            raise SchedulerLostError("it was restarted")
        return {
            address: Listed(str(worker["name"]), worker["nthreads"], worker["status"])
            for address, worker in identity["workers"].items()
        }

    async def call(
        self,
        worker: str,
        function: Callable[..., Any],
        *args: object,
        seconds: int = PATIENCE_SECONDS,
    ) -> Any:
        """Call one of `outpost`'s functions. Raises WorkerLostError or SchedulerLostError."""

        async def ask() -> Any:
            client = self._running_client()
            return await client.run(function, *args, workers=[worker], on_error="return")

        try:
            answer = (await self._wait(ask(), seconds))[worker]
        except TimeoutError as error:
            raise WorkerLostError(_cause(error)) from None
        except Exception as error:
            raise SchedulerLostError(_cause(error)) from None
        # The scheduler passes on only the text of what failed before the function could run.
        if isinstance(answer, Exception) and "No module named 'ariadne_kit" in str(answer):
            raise WorkerLostError("its Python does not have Ariadne, or has an older one")
        if isinstance(answer, BaseException):
            raise WorkerLostError(_cause(answer))
        return answer

    async def run_trial(self, worker: str, run_id: str, session: str, assignment: bytes) -> None:
        """Submit a trial's task, and withdraw it on the way out. Raises WorkerLostError."""

        async def submit() -> None:
            # By name, so that the scheduler, which unpickles each task, need not have Ariadne.
            name = f"{outpost.__name__}:{outpost.ariadne_trial.__name__}"
            future = self._running_client().submit(
                operator.call,
                Task(None, pkgutil.resolve_name, name),
                session,
                assignment,
                key=outpost.TASK_PREFIX + run_id,
                workers=[worker],
                allow_other_workers=False,
                retries=0,
            )
            # Not `await future`: Dask fetches results together, and cancelling one cancels all.
            ended = asyncio.Event()
            future.add_done_callback(lambda _: self._loop.call_soon_threadsafe(ended.set))
            try:
                await ended.wait()
                if future.status in ("error", "cancelled"):
                    raise WorkerLostError(f"Dask reports a trial's task as {future.status}")
            finally:
                future.release()

        try:
            await self._wait(submit(), None)
        except Exception as error:
            if self._client.status != "running":
                raise SchedulerLostError("the connection was closed") from None
            raise WorkerLostError(_cause(error)) from None

    def _running_client(self) -> Any:
        if self._client.status != "running":
            raise ConnectionError("the connection was closed")
        return self._client

    async def _wait(self, work: Coroutine[Any, Any, Result], seconds: int | None) -> Result:
        """Raises TimeoutError. Time for which this process was suspended does not count."""
        done, token = trio.Event(), trio.lowlevel.current_trio_token()

        def wake(_: object) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(done.set)

        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        future.add_done_callback(wake)
        try:
            if seconds is None:
                await done.wait()
            for _ in range(seconds or 0):
                with trio.move_on_after(1):
                    await done.wait()
                    break
            if not done.is_set():
                raise TimeoutError(f"it gave no answer for {seconds} s")
            return future.result()
        except concurrent.futures.CancelledError:
            raise ConnectionError("the connection was closed") from None
        finally:
            future.cancel()


def _has_certificate(security: Security) -> bool:
    settings = security.get_tls_config_for_role("client")
    return bool(settings["ca_file"] and settings["cert"])


def _no_certificate(address: str) -> AriadneError:
    return AriadneError(
        "CLUSTER_TLS_MISSING",
        f"{address} needs a certificate, and Dask's configuration names none for a client.",
        correction="Under distributed.comm.tls in ~/.config/dask/distributed.yaml, "
        "set ca-file, client.cert and client.key.",
    )


def _cause(error: BaseException) -> str:
    """Dask wraps the telling error in one that lists objects and addresses."""
    while inner := error.__cause__:
        error = inner
    name = type(error).__name__
    if name in ("CommClosedError", "StreamClosedError", "KeyError", "CancelledError"):
        return "the connection was closed"
    text = (error.strerror if isinstance(error, OSError) else None) or str(error) or name
    return text.strip().removesuffix(".")


def _silence_dask() -> None:
    """What it would log on this side, with tracebacks, is reported in Ariadne's words instead."""
    warnings.simplefilter("ignore", VersionMismatchWarning)
    for name in ("distributed", "tornado", "tornado.application", "asyncio"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
