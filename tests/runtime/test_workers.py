import os
import signal

import pytest
import trio

from ariadne_kit.runtime import WorkerError, open_runtime, open_worker_pool
from tests.support.processes import alive, eventually
from tests.support.workers import call


async def test_a_worker_stays_warm_through_errors_and_stray_output():
    async with open_runtime() as root, open_worker_pool("pool", size=2) as pool:
        pid = await call(pool, "os:getpid")
        with pytest.raises(WorkerError, match="ValueError: "):
            await call(pool, "math:sqrt", -1)
        assert await call(pool, "builtins:print", "noise" * 100_000) is None
        assert await call(pool, "builtins:str", "x" * 2**20) == "x" * 2**20
        assert await call(pool, "os:getpid") == pid != os.getpid()
        assert [actor.address for actor in root.walk()] == ["", "pool", "pool/worker/1"]
    assert not alive([pid])


async def test_a_stuck_or_crashed_worker_is_replaced():
    pids = []
    async with open_worker_pool("pool", size=1) as pool:
        with pytest.raises(trio.TooSlowError):
            await call(pool, "time:sleep", 600, timeout=0.05, on_start=pids.append)
        with pytest.raises(WorkerError, match="exited with status 3"):
            await call(pool, "os:_exit", 3, on_start=pids.append)
        assert await call(pool, "os:getpid") not in pids
        await eventually(lambda: not alive(pids))


async def test_calls_run_side_by_side_and_a_cancel_ends_only_its_own():
    pids = []
    async with open_worker_pool("pool", size=2) as pool:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: call(pool, "time:sleep", 600, on_start=pids.append))
            await eventually(lambda: pids)
            other = await call(pool, "os:getpid")
            nursery.cancel_scope.cancel()
        await eventually(lambda: not alive(pids))
        assert await call(pool, "os:getpid") == other


async def test_a_worker_that_dies_while_idle_costs_no_call():
    async with open_runtime() as root, open_worker_pool("pool", size=1) as pool:
        pid = await call(pool, "os:getpid")
        os.kill(pid, signal.SIGKILL)
        await eventually(lambda: len(list(root.walk())) == 2)
        assert await call(pool, "os:getpid") != pid


async def test_an_idle_worker_retires():
    async with open_worker_pool("pool", size=1, idle_seconds=0.05) as pool:
        pid = await call(pool, "os:getpid")
        await eventually(lambda: not alive([pid]))


async def test_a_worker_that_cannot_start_says_why():
    async with open_worker_pool("pool", size=1, preload=["no_such_module"]) as pool:
        with pytest.raises(WorkerError, match="No module named 'no_such_module'"):
            await call(pool, "os:getpid")
