"""Sends one solve's heavy blocks to the worker pool, which all solves in this process share."""

import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import msgspec
import trio

from ariadne_kit.runtime import (
    BackgroundCall,
    WorkerError,
    WorkerPool,
    open_nursery,
    open_worker_pool,
    publish,
)

from ._clock import Clock
from ._events import SolveBlock
from ._methods.messages import (
    AlgebraRequest,
    AnyRequest,
    ConcludeRequest,
    Progress,
    PruneRequest,
    Sequel,
    SolveRequest,
    WorkerReply,
    from_wire,
)
from ._methods.problem import Roots
from ._steps import Errand, Outcome

Key = TypeVar("Key")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_SIDE_BY_SIDE = min(max(_CORES, 2), 16)
# Well above what one solve takes, so that a busy session leaves workers for the others.
POOL_SIZE = 4 * _SIDE_BY_SIDE
_WORKER = f"{__package__}._methods.worker"
_POLL_SECONDS = 0.02
_CANCEL_SECONDS = 2.0
# A search through boxes goes out in slices this long, so that any worker can take the next.
_SLICE_SECONDS = 0.3
# Of a long search's time, the part for boxes. The rest is for Newton's method in what is left.
_PRUNING_SHARE = 0.85
_ALGEBRA_SHARE = 0.4
_SMALL_BLOCK_BYTES = 20_000
_NEEDS_BLOCK = msgspec.msgpack.encode(WorkerReply(needs_block=True))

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


async def _ask(
    pool: WorkerPool,
    request: AnyRequest,
    timeout: float,
    on_start: Callable[[int], object] = lambda pid: None,
    *,
    kept: bool = False,
) -> WorkerReply:
    """With `kept`, a large block is left out unless the worker turns out not to have it."""
    first, encode = request, msgspec.msgpack.encode
    if kept and len(request.question.block) > _SMALL_BLOCK_BYTES:
        bare = msgspec.structs.replace(request.question, block=b"")
        first = msgspec.structs.replace(request, question=bare)
    answer = await pool.send(
        f"{_WORKER}:respond",
        encode(first),
        timeout=timeout,
        on_start=on_start,
        follow_up=lambda answer: encode(request) if answer == _NEEDS_BLOCK else None,
    )
    return msgspec.msgpack.decode(answer, type=WorkerReply)


class _LongSearch:
    """Spreads a block's open boxes over the workers, beside one more try at its algebra."""

    def __init__(
        self, pool: WorkerPool, sequel: Sequel, seconds: float, workers: Callable[[], int]
    ) -> None:
        self._pool, self._sequel, self._seconds, self._workers = pool, sequel, seconds, workers
        self._progress = sequel.progress
        self._deadline = trio.current_time() + seconds
        self._busy = 0
        self._changed = trio.Event()
        self._exact: Roots | None = None

    async def run(self, first: Roots) -> Roots:
        """`first` has the roots that a short search found."""
        sequel, progress = self._sequel, self._progress
        has_boxes = bool(progress.open)
        with trio.move_on_at(self._deadline), suppress(WorkerError, trio.TooSlowError):
            await self._spread(has_boxes)
            if self._exact is None and has_boxes:
                request = ConcludeRequest(sequel.question, self._remaining, progress)
                if roots := (await _ask(self._pool, request, self._remaining)).roots:
                    return roots
        return self._exact or sequel.with_proved(first)

    @property
    def _remaining(self) -> float:
        return max(0.0, self._deadline - trio.current_time())

    async def _spread(self, has_boxes: bool) -> None:
        progress, count, out = self._progress, len(self._sequel.unknowns), list[bytes]()
        end = self._deadline - (1 - _PRUNING_SHARE) * self._seconds
        with trio.move_on_at(end):
            async with open_nursery() as nursery:
                if self._sequel.algebra:
                    self._busy += 1
                    share = _ALGEBRA_SHARE if has_boxes else _PRUNING_SHARE
                    nursery.start_soon(self._try_algebra, 0.9 * share * self._seconds)
                while self._exact is None:
                    seconds = min(_SLICE_SECONDS, (end - trio.current_time()) / 2)
                    going = seconds > 0.02 and progress.is_worth_going_on(count)
                    if going and self._busy < self._workers():
                        self._busy += 1
                        # It takes all the boxes, but for the share of any other idle worker.
                        idle = max(1, self._workers() - self._busy + 1)
                        taken = math.ceil(len(progress.open) / idle)
                        out.append(boxes := b"".join(progress.open[-taken:]))
                        del progress.open[-taken:]
                        nursery.start_soon(self._prune, boxes, seconds, out)
                        continue
                    settled = has_boxes and not (progress.open or out or progress.unsettled)
                    if settled or not self._busy:
                        break
                    self._changed = trio.Event()
                    await self._changed.wait()
                nursery.cancel_scope.cancel()
        # Boxes that never came back are still open.
        progress.open += out

    async def _prune(self, boxes: bytes, seconds: float, out: list[bytes]) -> None:
        request = PruneRequest(self._sequel.question, seconds, boxes)
        self._progress.add(
            (await _ask(self._pool, request, math.inf)).progress or Progress([boxes])
        )
        out.remove(boxes)
        self._busy -= 1
        self._changed.set()

    async def _try_algebra(self, seconds: float) -> None:
        request = AlgebraRequest(self._sequel.question, seconds)
        with suppress(trio.TooSlowError, WorkerError):
            self._exact = (await _ask(self._pool, request, seconds + _SLICE_SECONDS)).roots
        self._busy -= 1
        self._changed.set()


@dataclass(eq=False)
class _Job(Generic[Key]):
    key: Key
    errand: Errand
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

    def submit(self, key: Key, errand: Errand) -> None:
        self._waiting.append(_Job(key, errand))
        self._launch()

    def _launch(self) -> None:
        while self._waiting and len(self._running) < self._limit and self._clock.remaining > 0:
            job = self._waiting.popleft()
            job.allowed = self._clock.remaining
            call = self._running[job] = BackgroundCall(self._run, _shared_pool(), job)
            call.future.add_done_callback(lambda _, job=job: self._news.put((job, None)))  # type: ignore[misc]

    async def _run(self, pool: WorkerPool, job: _Job[Key]) -> Roots:
        def started(pid: int) -> None:
            if job.pid is None:
                self._news.put((job, time.monotonic()))
            job.pid = pid

        errand = job.errand
        request = SolveRequest(errand.question, job.allowed)
        reply = await _ask(pool, request, job.allowed, started, kept=errand.was_sent)
        if reply.roots is None:
            raise trio.TooSlowError
        roots = reply.roots
        if reply.sequel is not None and errand.share:
            sequel = reply.sequel
            sequel.question.block = sequel.question.block or errand.question.block
            # The blocks that are waiting for a worker need their turns too.
            turns = 1 + math.ceil(len(self._waiting) / self._limit)
            seconds = self._clock.remaining * errand.share / turns
            roots = await _LongSearch(pool, sequel, seconds, self._spare_workers).run(roots)
        if reply.checked:
            point = dict(zip(errand.step.unknowns, reply.checked, strict=True))
            return msgspec.structs.replace(roots, points=[point], checked=True)
        points = [{name: from_wire(wire) for name, wire in each.items()} for each in roots.points]
        return msgspec.structs.replace(roots, points=points)

    def _spare_workers(self) -> int:
        """How many workers one job may use at this moment."""
        return max(1, min(self._limit, _SIDE_BY_SIDE) // max(1, len(self._running)))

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
        relations = job.errand.step.relations
        first, count = relations[0], len(relations)
        publish(
            SolveBlock(
                solve_id=self._clock.id, status=status, relation=first, equations=count, pid=job.pid
            )
        )
