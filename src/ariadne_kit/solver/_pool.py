"""Sends one solve's heavy blocks to the worker pool, which all solves in this process share."""

import os
import queue
import threading
import time
from collections import deque
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import trio

from ariadne_kit.runtime import BackgroundCall, WorkerError, WorkerPool, open_worker_pool, publish

from ._clock import Clock
from ._events import SolveBlock
from ._methods.problem import Problem, Roots
from ._steps import Outcome

Key = TypeVar("Key")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_SIDE_BY_SIDE = min(max(_CORES, 2), 16)
# Well above what one solve takes, so that a busy session leaves workers for the others.
POOL_SIZE = 4 * _SIDE_BY_SIDE
_WORKER = f"{__package__}._methods.worker"
_POLL_SECONDS = 0.02
_CANCEL_SECONDS = 2.0

_starting = threading.Lock()
_pool: tuple[int, WorkerPool] | None = None


def _shared_pool() -> WorkerPool:
    global _pool
    with _starting:
        if _pool is None or _pool[0] != os.getpid():
            ready: Future[WorkerPool] = Future()

            async def host() -> None:
                async with open_worker_pool("solver", size=POOL_SIZE, preload=[_WORKER]) as pool:
                    ready.set_result(pool)
                    await trio.sleep_forever()

            call = BackgroundCall(host)
            call.future.add_done_callback(_forget_pool)
            either: list[Future[Any]] = [ready, call.future]
            wait(either, return_when="FIRST_COMPLETED")
            if not ready.done():
                call.result()
            _pool = os.getpid(), ready.result()
        return _pool[1]


def _forget_pool(_: object) -> None:
    global _pool
    _pool = None


@dataclass(eq=False)
class _Job(Generic[Key]):
    key: Key
    problem: Problem
    relations: tuple[str, ...]
    allowed: float = 0.0
    pid: int | None = None


class Jobs(Generic[Key]):
    """Used from the solving thread only."""

    def __init__(self, clock: Clock, workers: int | None) -> None:
        self._clock = clock
        self._limit = min(workers or _SIDE_BY_SIDE, POOL_SIZE // 2)
        self._may_widen = workers is None
        self._waiting: deque[_Job[Key]] = deque()
        self._running: dict[_Job[Key], BackgroundCall[Roots]] = {}
        self._news: queue.SimpleQueue[tuple[_Job[Key], float | None]] = queue.SimpleQueue()
        """A job with the moment that a worker took it, or with None once it has ended."""

    @property
    def unfinished(self) -> bool:
        return bool(self._waiting or self._running)

    def submit(self, key: Key, problem: Problem, relations: tuple[str, ...]) -> None:
        self._waiting.append(_Job(key, problem, relations))
        self._launch()

    def _launch(self) -> None:
        while self._waiting and len(self._running) < self._limit and self._clock.remaining > 0:
            job = self._waiting.popleft()
            job.allowed = self._clock.remaining
            call = self._running[job] = BackgroundCall(self._run, _shared_pool(), job)
            call.future.add_done_callback(lambda _, job=job: self._news.put((job, None)))  # type: ignore[misc]

    async def _run(self, pool: WorkerPool, job: _Job[Key]) -> Roots:
        def started(pid: int) -> None:
            job.pid = pid
            self._news.put((job, time.monotonic()))

        function = f"{_WORKER}:solve_block"
        roots: Roots = await pool.call(function, job.problem, timeout=job.allowed, on_start=started)
        return roots

    def next_result(self) -> tuple[Key, Roots | Outcome]:
        """Waits for any job. Raises `SolveCancelled`."""
        patience = time.monotonic() + self._clock.timeout / 3
        while True:
            self._clock.check_cancelled()
            self._launch()
            if not self._running:
                return self._waiting.popleft().key, Outcome(issue="timeout", retry=True)
            try:
                job, started = self._news.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if self._may_widen and time.monotonic() > patience:
                    # Stuck blocks must not use up the time of those queued behind them.
                    self._limit, self._may_widen = min(2 * self._limit, POOL_SIZE // 2), False
                continue
            if started is None:
                result = self._collect(job)
                self._launch()
                return job.key, result
            # The wait for a worker is given back.
            self._clock.deadline = max(self._clock.deadline, started + job.allowed)
            self._announce(job, "started")

    def _collect(self, job: _Job[Key]) -> Roots | Outcome:
        try:
            roots = self._running.pop(job).result()
        except trio.TooSlowError:
            self._announce(job, "timeout")
            return Outcome(issue="timeout", retry=job.allowed < self._clock.timeout / 2)
        except (WorkerError, InterruptedError) as error:
            self._announce(job, "crashed")
            return Outcome(issue="error", detail=str(error), retry=True)
        self._announce(job, "finished")
        return roots

    def close(self) -> None:
        """Stops whatever is still running."""
        for job, call in self._running.items():
            call.cancel()
            self._announce(job, "cancelled")
        wait([call.future for call in self._running.values()], _CANCEL_SECONDS)

    def _announce(
        self,
        job: _Job[Key],
        status: Literal["started", "finished", "timeout", "crashed", "cancelled"],
    ) -> None:
        first, count = job.relations[0], len(job.relations)
        publish(
            SolveBlock(
                solve_id=self._clock.id, status=status, relation=first, equations=count, pid=job.pid
            )
        )
