"""A supervised pool of warm Python processes, for CPU work that must be killable.

Each worker is an actor that owns one process. A call that times out, is cancelled or crashes costs
that worker and nothing else. Workers start by exec: a fork would inherit the wardens' lifelines.
"""

import importlib
import math
import os
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import final

import msgspec
import trio

from ._actors import Actor, Stopped, open_actor, open_nursery
from ._events import CancelReason, ProcessStarted
from ._process import Command, Process, open_process

# Long enough to import scipy without bytecode, on a machine that is busy.
_START_SECONDS = 120.0
_HEADER_BYTES = 8
_BOOT = "import sys; from ariadne_kit.runtime._workers import serve; serve(sys.argv[1:])"
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class WorkerError(Exception):
    """The function raised, or its process could not start or died."""


class _Worker:
    def __init__(self) -> None:
        self.actor: Actor | None = None
        self.process: Process | None = None
        self.settled = trio.Event()
        """Set once it is ready, or has failed to start."""
        self.gone = trio.Event()
        self.fate = "was stopped"
        self._started: Process | None = None
        self.idle_since = trio.current_time()

    async def run(self, command: Command) -> None:
        async with open_process(command) as process, open_nursery() as nursery:
            assert self.actor is not None
            self._started = process
            self.actor.emit(ProcessStarted(pid=process.pid, command="python worker"))
            nursery.start_soon(process.keep_last_words)
            with trio.fail_after(_START_SECONDS):
                ready = await _receive(process.stdout) is not None
            if ready:
                self.process = process
                self.settled.set()
            code = await process.wait()
            self.fate = (
                f"exited with status {code}" if code >= 0 else f"was killed by signal {-code}"
            )
            nursery.cancel_scope.deadline = trio.current_time() + 0.1

    async def exchange(self, request: bytes) -> bytes:
        reply = None
        if self.process is not None:
            try:
                await self.process.stdin.send_all(_frame(request))
                reply = await _receive(self.process.stdout)
            except (trio.BrokenResourceError, trio.ClosedResourceError):
                pass
        if reply is None:
            await self.gone.wait()
            last_line = self._started and self._started.last_line
            ending = f"the worker process {self.fate}"
            raise WorkerError(f"{ending}: {last_line}" if last_line else ending)
        return reply


@final
class WorkerPool:
    """Get one from `open_worker_pool`. Workers start when needed, and retire when long idle."""

    def __init__(self, actor: Actor, command: Command, size: int, idle_seconds: float) -> None:
        self._actor = actor
        self._command = command
        self._slots = trio.Semaphore(size)
        self._idle_seconds = idle_seconds
        self._workers: dict[Actor, _Worker] = {}
        self._idle: list[_Worker] = []

    async def send(
        self,
        function: str,
        message: bytes,
        *,
        timeout: float = math.inf,
        on_start: Callable[[int], object] = lambda pid: None,
        follow_up: Callable[[bytes], bytes | None] = lambda answer: None,
    ) -> bytes:
        """Run `"module:function"`, a function from bytes to bytes, in a worker.

        `timeout` counts from `on_start`, when a worker is ready for it. Raises `trio.TooSlowError`
        or `WorkerError`. A timeout or a cancellation kills the worker, and another takes its place.
        The worker that was used last is asked first, so it may still hold what it was sent.
        Given its answer, `follow_up` may return a second message, which waits for no other worker.
        """

        async def ask(message: bytes) -> tuple[str | None, bytes]:
            reply = await worker.exchange(msgspec.msgpack.encode((function, message)))
            return msgspec.msgpack.decode(reply, type=tuple[str | None, bytes])

        async with self._slots:
            worker = await self._acquire()
            try:
                if worker.process is not None:
                    on_start(worker.process.pid)
                with trio.fail_after(timeout):
                    failure, answer = await ask(message)
                    if failure is None and (second := follow_up(answer)):
                        failure, answer = await ask(second)
            except BaseException as error:
                self._retire(worker, "timeout" if isinstance(error, trio.TooSlowError) else "user")
                if worker.process is not None and not self._actor.cancel_reason:
                    self._idle.insert(0, self._start())
                raise
            self._release(worker)
        if failure is not None:
            raise WorkerError(failure)
        return answer

    async def _acquire(self) -> _Worker:
        ready = [worker for worker in self._idle if worker.settled.is_set()] or self._idle
        worker = ready[-1] if ready else self._start()
        if ready:
            self._idle.remove(worker)
        try:
            await worker.settled.wait()
        except BaseException:
            self._release(worker)
            raise
        return worker

    def _release(self, worker: _Worker) -> None:
        if not worker.gone.is_set():
            worker.idle_since = trio.current_time()
            self._idle.append(worker)

    def _start(self) -> _Worker:
        worker = _Worker()
        name = self._actor.next_name("worker")
        worker.actor = self._actor.spawn(name, worker.run, self._command)
        self._workers[worker.actor] = worker
        return worker

    def _retire(self, worker: _Worker, reason: CancelReason) -> None:
        if worker in self._idle:
            self._idle.remove(worker)
        if worker.actor is not None:
            worker.actor.cancel(reason)

    async def _supervise(self) -> None:
        while True:
            with trio.move_on_after(self._idle_seconds / 4):
                message = await self._actor.receive()
                assert isinstance(message, Stopped)
                worker = self._workers.pop(message.actor)
                if message.error is not None:
                    worker.fate = f"could not start ({message.error or 'it took too long'})"
                self._retire(worker, "supervisor")
                worker.settled.set()
                worker.gone.set()
            for worker in list(self._idle):
                if trio.current_time() - worker.idle_since > self._idle_seconds:
                    self._retire(worker, "supervisor")


@asynccontextmanager
async def open_worker_pool(
    name: str, *, size: int, preload: Sequence[str] = (), idle_seconds: float = 300.0
) -> AsyncIterator[WorkerPool]:
    """A child actor with up to `size` workers, each of which first imports `preload`."""
    # A worker finds the modules that we would, and none that merely lie in its directory.
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)
    env = {**os.environ, **_ONE_THREAD, "PYTHONPATH": path, "PYTHONHASHSEED": "0"}
    command = Command([sys.executable, "-P", "-c", _BOOT, *preload], "/", env, grace=0.1)
    async with open_actor(name) as actor, open_nursery() as nursery:
        pool = WorkerPool(actor, command, size, idle_seconds)
        nursery.start_soon(pool._supervise)
        yield pool
        nursery.cancel_scope.cancel()


def _frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(_HEADER_BYTES) + payload


async def _receive(stream: trio.abc.ReceiveStream) -> bytes | None:
    """The one frame that is on its way, or None if the stream ends first."""
    data = bytearray()
    while len(data) < _HEADER_BYTES + int.from_bytes(data[:_HEADER_BYTES]):
        chunk = await stream.receive_some()
        if not chunk:
            return None
        data += chunk
    return bytes(data[_HEADER_BYTES:])


def serve(preload: Sequence[str]) -> None:
    """The worker process: answers calls until its input closes."""
    import pkgutil

    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A stray `print` or `input` must not touch the frames.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for module in preload:
        importlib.import_module(module)
    reply = b""
    while True:
        replies.write(_frame(reply))
        replies.flush()
        header = requests.read(_HEADER_BYTES)
        if not header:
            return
        request = requests.read(int.from_bytes(header))
        try:
            function, message = msgspec.msgpack.decode(request, type=tuple[str, bytes])
            reply = msgspec.msgpack.encode((None, pkgutil.resolve_name(function)(message)))
        except Exception as error:
            failure = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
            reply = msgspec.msgpack.encode((failure, b""))
