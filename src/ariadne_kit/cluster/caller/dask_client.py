"""A Dask client, which needs asyncio, as seen from Trio."""

import asyncio
import concurrent.futures
import logging
import math
import operator
import os
import pkgutil
import ssl
import threading
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import dask
import trio
from dask.task_spec import Task
from distributed import Client, Security
from distributed.versions import VersionMismatchWarning
from msgspec import Struct

from ariadne_kit.errors import AriadneError, ExitCode

from ..messages import SILENCE_SECONDS
from ..versions import Versions

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 2


class SchedulerLostError(Exception):
    """The connection is gone. The text says how, worded as the end of a sentence."""


class WorkerLostError(Exception):
    """The connection is gone. The text says how, worded as the end of a sentence."""


class Listing(Struct, frozen=True):
    """A worker, as the scheduler knows it."""

    name: str
    slots: int
    is_running: bool
    """False while the worker is starting, closing, or paused for lack of memory."""


@asynccontextmanager
async def connect(address: str, security: Security | None = None) -> AsyncIterator["DaskClient"]:
    """Connect to a scheduler for the length of the block. Raises AriadneError.

    With no `security`, TLS goes by Dask's own configuration.
    """
    _silence_dask()
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dask-client", daemon=True).start()
    client = DaskClient(loop)
    try:
        await client.open(address, security)
        yield client
    finally:
        with trio.move_on_after(_CLOSE_SECONDS, shield=True), suppress(Exception):
            await client.close()
        loop.call_soon_threadsafe(loop.stop)


class DaskClient:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.versions: Versions = {}
        """The versions that the scheduler runs."""
        self._loop = loop
        self._client: Any = None
        self._scheduler_id: str | None = None

    async def open(self, address: str, security: Security | None) -> None:
        async def start() -> Any:
            client = self._client = Client(
                address,
                asynchronous=True,
                set_as_default=False,
                name="ariadne",
                security=security,
                timeout=_CONNECT_SECONDS,
            )
            await client
            # Calls open more connections, and would give up on a stalled scheduler too soon.
            client.rpc.timeout = 2 * SILENCE_SECONDS
            # Or what anyone's tasks print on this cluster would come out in the middle of our JSON.
            for topic in ("print", "warn"):
                client.subscribe_topic(topic, lambda _: None)
            return await self._client.scheduler.versions()

        if address.startswith("tls://") and not security:
            _check_tls_settings(address)
        try:
            found = await self._wait(start, 2 * _CONNECT_SECONDS)
        except Exception as error:
            raise _unreachable(address, error) from None
        python = ".".join(found["host"]["python"].split(".")[:2])
        self.versions = {"Python": python, "distributed": found["packages"]["distributed"]}

    async def close(self) -> None:
        if self._client:
            await self._wait(self._client.close)

    async def workers(self) -> dict[str, Listing]:
        """The scheduler's workers, by address. Raises SchedulerLostError."""
        try:
            identity = await self._wait(
                lambda: self._running_client().scheduler.identity(n_workers=-1), SILENCE_SECONDS
            )
        except Exception as error:
            raise SchedulerLostError(_cause(error)) from None
        self._scheduler_id = self._scheduler_id or identity["id"]
        if identity["id"] != self._scheduler_id:
            raise SchedulerLostError("it was restarted")
        return {
            address: Listing(str(worker["name"]), worker["nthreads"], worker["status"] == "running")
            for address, worker in identity["workers"].items()
        }

    async def call(
        self,
        worker: str,
        function: Callable[..., Any],
        *args: object,
        seconds: int = SILENCE_SECONDS,
    ) -> Any:
        """Call a function there, outside any slot. Raises WorkerLostError or SchedulerLostError."""

        def ask() -> Any:
            return self._running_client().run(function, *args, workers=[worker], on_error="return")

        try:
            answer = (await self._wait(ask, seconds))[worker]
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

    async def run_task(
        self, worker: str, key: str, function: Callable[..., Awaitable[None]], *args: object
    ) -> None:
        """Submit a task for that worker alone, and withdraw it on the way out. Raises as `call`."""
        # The scheduler unpickles each task and need not have Ariadne, so the function goes by name.
        # `wait_for` is there to be a coroutine function, by which Dask knows an asynchronous task.
        named = Task(None, pkgutil.resolve_name, f"{function.__module__}:{function.__name__}")

        async def submit() -> None:
            future = self._running_client().submit(
                asyncio.wait_for,
                Task(None, operator.call, named, *args),
                None,
                key=key,
                workers=[worker],
                allow_other_workers=False,
                retries=0,
            )
            try:
                # Not `await future`: Dask fetches results together, and cancelling one cancels all.
                if error := await future.exception():
                    raise RuntimeError(f"an attempt's task failed in Dask ({_cause(error)})")
                if future.cancelled():
                    raise RuntimeError("an attempt's task was cancelled in Dask")
            finally:
                future.release()

        try:
            await self._wait(submit)
        except Exception as error:
            if self._client.status != "running":
                raise SchedulerLostError("the connection was closed") from None
            raise WorkerLostError(_cause(error)) from None

    def _running_client(self) -> Any:
        if self._client.status != "running":
            raise ConnectionError("the connection was closed")
        return self._client

    async def _wait(self, begin: Callable[[], Awaitable[Any]], seconds: float = math.inf) -> Any:
        """Call and await a function on Dask's loop. Raises TimeoutError after `seconds`."""
        done, token = trio.Event(), trio.lowlevel.current_trio_token()

        async def work() -> Any:
            return await begin()

        def wake(_: object) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(done.set)

        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        future.add_done_callback(wake)
        try:
            with trio.move_on_after(seconds):
                await done.wait()
            if not done.is_set():
                raise TimeoutError(f"it gave no answer for {seconds} s")
            return future.result()
        except concurrent.futures.CancelledError:
            raise ConnectionError("the connection was closed") from None
        finally:
            future.cancel()


def _check_tls_settings(address: str) -> None:
    """Refuse TLS settings that cannot work. Dask's own errors name neither setting nor file."""
    if dask.config.get("distributed.client.security-loader", None):
        return
    for name in ("ca-file", "client.cert", "client.key"):
        value = dask.config.get(f"distributed.comm.tls.{name}", None)
        # The key may be in the certificate's file, and each may be written out in the setting.
        if not value and name != "client.key":
            problem = "is not set"
        elif value and "\n" not in str(value) and not os.access(str(value), os.R_OK):
            problem = f"names {value}, which cannot be read"
        else:
            continue
        raise AriadneError(
            "CLUSTER_TLS_MISSING",
            f"{address} needs a certificate, and Dask's distributed.comm.tls.{name} {problem}.",
            correction="In a YAML file in ~/.config/dask/, give ca-file, client.cert and "
            "client.key as absolute paths, without `~`.",
        )


def _unreachable(address: str, error: Exception) -> AriadneError:
    cause = _cause(error)
    correction = (
        "Check that `dask scheduler` is running, and compare this address, tcp:// or tls:// "
        "included, with the one that it prints."
    )
    if isinstance(root := _root_of(error), ssl.SSLError):
        cause = f"TLS failed ({getattr(root, 'verify_message', None) or root.reason or cause})"
        correction = (
            "Check that the scheduler speaks TLS, and that distributed.comm.tls names the same "
            "certificates here as there, and that they have not expired."
        )
    return AriadneError(
        "CLUSTER_UNREACHABLE",
        f"No Dask scheduler could be reached at {address}: {cause}.",
        correction=correction,
        exit_code=ExitCode.UNFINISHED,
    )


def _root_of(error: BaseException) -> BaseException:
    """The error that began a chain. Dask wraps it in one that only lists objects and addresses."""
    return _root_of(error.__cause__) if error.__cause__ else error


def _cause(error: BaseException) -> str:
    error = _root_of(error)
    name = type(error).__name__
    if name in ("CommClosedError", "StreamClosedError", "KeyError", "CancelledError"):
        return "the connection was closed"
    text = (error.strerror if isinstance(error, OSError) else None) or str(error) or name
    return text.strip().removesuffix(".")


def _silence_dask() -> None:
    """Turn off Dask's logging in this process. Ariadne reports such trouble in its own words."""
    warnings.simplefilter("ignore", VersionMismatchWarning)
    # Dask gives some loggers below these a handler of their own.
    below = (
        n
        for n in list(logging.root.manager.loggerDict)
        if n.startswith(("distributed.", "tornado."))
    )
    for name in ("distributed", "tornado", "asyncio", *below):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
