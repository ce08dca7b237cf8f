import asyncio
import os
import signal
import threading
from contextlib import asynccontextmanager

import pytest
import trio

import ariadnet as an
from ariadne_kit.runtime import open_runtime
from tests.solver.support import endless_block, graph_of, kinds
from tests.support.processes import alive, eventually

SEARCHED = "sin(x) + y**3 = 1; x**3 + exp(y) = 2"


@asynccontextmanager
async def listening():
    events = []
    async with open_runtime() as root:
        with root.journal.listen(lambda event, entry: events.append(event)):
            yield events


async def busy_worker(events):
    started = await eventually(lambda: [e for e in events if e.type == "solve.block"])
    return started[0].pid


def heavy(extra="z = 2*k", timeout=100):
    return graph_of(f"{endless_block()}; {extra}", settings=an.Settings(timeout=timeout)).session()


async def test_a_stuck_block_times_out_and_the_others_stand():
    async with listening() as events:
        solution = await heavy("z = 2*k; u*u = z; u**3 = -8", timeout=0.5).update_async({"k": 2})
    assert (solution.known, kinds(solution)) == ({"k": 2, "z": 4, "u": -2}, ["timeout"])
    assert [(e.type, getattr(e, "status", None)) for e in events] == [
        ("solve.started", None),
        ("solve.block", "started"),
        ("solve.block", "timeout"),
        ("solve.finished", "finished"),
    ]
    await eventually(lambda: not alive([events[1].pid]))


async def test_a_crashed_worker_costs_only_its_block():
    async def kill_the_endless_one():
        (event,) = await eventually(lambda: [e for e in events if getattr(e, "equations", 0) > 2])
        os.kill(event.pid, signal.SIGKILL)

    async with listening() as events, trio.open_nursery() as nursery:
        nursery.start_soon(kill_the_endless_one)
        solution = await heavy(SEARCHED).update_async({"k": 2})
    (issue,) = solution.issues
    assert (issue.kind, "killed by signal 9" in issue.message) == ("error", True)
    assert solution["x"] == pytest.approx(-1.1331394090692752)


async def test_cancelling_the_task_stops_the_worker_and_leaves_the_session_as_it_was():
    graph = graph_of("z = 2*k;" + endless_block().replace("**100*", "**100*k*"))
    session = graph.session()
    before = await session.set_async("k", 0)
    async with listening() as events:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(session.set_async, "k", 2)
            pid = await busy_worker(events)
            nursery.cancel_scope.cancel()
        await eventually(lambda: not alive([pid]) and events[-1].type == "solve.finished")
    assert events[-1].status == "cancelled"
    assert session.solution is before
    assert session.update({}).known == before.known


def test_cancel_from_another_thread():
    waiting = threading.Event()

    def slow(x):
        waiting.set()
        assert cancelled.wait(60)
        return x

    def cancel():
        waiting.wait(60)
        session.cancel()
        cancelled.set()

    cancelled = threading.Event()
    session = an.Graph(
        map(an.Variable, "xy"), [an.Function("f", "y", fn=slow, inputs=["x"])]
    ).session()
    threading.Thread(target=cancel).start()
    with pytest.raises(an.SolveCancelled):
        session.set("x", 1)
    assert session.asserted == {}
    assert session.set("x", 2)["y"] == 2


async def test_the_plain_api_works_inside_trio():
    assert "x" in graph_of(SEARCHED).session().solution


def test_both_apis_work_inside_asyncio():
    async def main():
        return graph_of(SEARCHED).session().solution, await graph_of(
            SEARCHED
        ).session().update_async({})

    plain, awaited = asyncio.run(main())
    assert plain.known == awaited.known != {}
