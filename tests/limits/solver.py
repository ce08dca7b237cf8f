"""The solver's limits that take long to reach."""

import os
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest
import trio

import ariadnet as an
from ariadne_kit.runtime import open_worker_pool
from tests.solver.support import endless_block, graph_of, kinds, solve
from tests.solver.test_pool import listening
from tests.support.processes import alive, eventually
from tests.support.workers import call


@pytest.mark.limit("Solver: searches of one solve (`settings.timeout`)")
def test_a_search_ends_after_15_seconds():
    began = time.monotonic()
    solution = solve(f"z = 2*k; {endless_block()}", {"k": 2})
    assert time.monotonic() - began >= 15
    assert (solution.known, kinds(solution)) == ({"z": 4, "k": 2}, ["timeout"])
    assert "within the solve's 15 s" in solution.issues[0].message


@pytest.mark.limit("Solver: searches of one solve (`settings.timeout`)")
def test_branches_that_multiply_do_not_outlast_it():
    solution = solve("sin(9*" * 40 + "x" + ")" * 40 + " = 0.5")
    assert (solution.known, [issue.proved for issue in solution.issues]) == ({}, [False])
    assert solve("x**2 + exp(x) = 1", x={"choices": range(100_000)})["x"] == 0


@pytest.mark.limit("Solver: worker processes", seconds=150, mib=2048)
async def test_blocks_wait_for_a_worker():
    share = min(max(len(os.sched_getaffinity(0)), 2), 16)
    blocks = (endless_block().replace("*h", f"*h{n}_") for n in range(share + 1))
    graph = graph_of(";".join(blocks), settings=an.Settings(timeout=3_000))

    def started():
        return [e for e in events if e.type == "solve.block" and e.status == "started"]

    async def until(count):
        with trio.fail_after(120):
            while len(started()) < count:
                await trio.sleep(0.1)
        await trio.sleep(2)

    async with listening() as events, trio.open_nursery() as nursery:
        nursery.start_soon(graph.session().set_async, "k", 2)
        await until(share)
        assert len(started()) == share
        for _ in range(4):
            nursery.start_soon(graph.session().set_async, "k", 2)
        await until(4 * share)
        assert len(started()) == 4 * share
        assert max(Counter(event.solve_id for event in started()).values()) == share
        nursery.cancel_scope.cancel()
    await eventually(lambda: not alive([event.pid for event in started()]))


@pytest.mark.limit("Solver: worker processes")
async def test_an_idle_worker_retires(mock_clock):
    mock_clock.rate = 1
    async with open_worker_pool("solver", size=1) as pool:
        pid = await call(pool, "os:getpid")
        mock_clock.jump(290)
        await trio.sleep(0.5)
        assert alive([pid])
        mock_clock.jump(80)  # The pool looks every 75 s.
        await eventually(lambda: not alive([pid]))


@pytest.mark.limit("Solver: minimising a conflict's inputs")
@pytest.mark.parametrize(("count", "proved"), [(20, True), (2_000, False)])
def test_a_conflict_among_many_inputs(count, proved):
    links = ";".join(f"x{i + 1} = x{i} + k{i}" for i in range(count))
    given = {"x0": 0, f"x{count}": -1, **{f"k{i}": 1 for i in range(count)}}
    (issue,) = solve(links, given, settings=an.Settings(timeout=3_000)).issues
    assert (issue.kind, set(issue.inputs), issue.proved) == ("conflict", set(given), proved)


@pytest.mark.limit("Solver: `missing_for`")
def test_the_search_for_a_first_set_ends_too():
    session = graph_of("t = " + "+".join(f"x{i}" for i in range(5_000))).session()
    options = session.missing_for("t")
    assert (options, options.truncated) == ([("t",)], True)


@pytest.mark.limit("Solver: waiting for a locked SQLite store")
def test_a_locked_store(tmp_path):
    toolkit = an.Toolkit(graph_of("y = x"), an.SQLiteStore(tmp_path / "s.db"))
    with closing(sqlite3.connect(tmp_path / "s.db")) as rival:
        rival.execute("BEGIN IMMEDIATE")
        began = time.monotonic()
        assert "database is locked" in toolkit.call("set_values", {"values": {"x": 1}})["error"]
        assert time.monotonic() - began > 29
    assert toolkit.call("get_state")["known"] == {}
