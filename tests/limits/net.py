"""The limits of the bridge and of clusters that take real time to reach."""

import itertools
import json
import signal
import socket
import time
from contextlib import suppress

import pytest
import trio
from websockets.exceptions import ConnectionClosed

from ariadne_kit.app.watch.following import follow_batch
from ariadne_kit.bridge import BridgeError, open_bridge, subscribe
from ariadne_kit.runtime import Event, Journal, Owner, open_nursery, open_runtime
from tests.bridge.batches import WAIT, running
from tests.bridge.support import emit, flaky_proxy, other_server, outsider, served
from tests.cluster.test_cluster import benchmark, events, project, records, stubborn
from tests.support.cluster import DaskCluster
from tests.support.processes import alive, wait_until

__all__ = ["project"]

pytestmark = pytest.mark.timeout(300)


class Began(Event, frozen=True, kw_only=True, tag="batch.started"):
    owner: Owner


class Finished(Event, frozen=True, kw_only=True, tag="batch.finished"):
    pass


@pytest.mark.limit("Time for subscribers to read the rest after `batch.finished`")
async def test_a_follower_that_is_cut_off_finishes_from_the_file(tmp_path):
    following, cut_off, received = trio.Event(), trio.Event(), []

    async def follow():
        async with follow_batch(tmp_path) as feed:
            assert feed.has_bridge
            following.set()
            await cut_off.wait()
            while some := await feed.read():
                received.extend(event.seq for event in some)

    async with open_nursery() as nursery:
        async with open_runtime(Journal(tmp_path / "events.jsonl")) as root, open_bridge() as live:
            root.journal.append(Began(owner=Owner.current()), "batch")
            live.write(tmp_path / "live.json")
            nursery.start_soon(follow)
            await following.wait()
            emit(root, 2000, "x" * 15_000)
            root.journal.append(Finished(), "batch")
            ended_at = trio.current_time()
        assert 2 <= trio.current_time() - ended_at < 10
        cut_off.set()
    assert received == list(range(1, 2003))


@pytest.mark.limit("Reconnecting by the Python client")
async def test_the_client_outlasts_25_seconds_without_its_bridge_and_gives_up_after_30():
    async def lose_the_bridge(seconds):
        back_at, first = trio.current_time() + seconds, iter([400])

        def cut_after():
            return next(first, 2**30 if trio.current_time() > back_at else 0)

        async with (
            served() as (root, endpoint),
            flaky_proxy(endpoint, cut_after) as (link, _),
            subscribe(link) as subscription,
        ):
            emit(root, 10)
            began = trio.current_time()
            if seconds < 30:
                assert len(await subscription.read()) == 10
                return
            with pytest.raises(BridgeError, match="BRIDGE_UNREACHABLE"):
                await subscription.read()
            assert 30 <= trio.current_time() - began < seconds

    async with open_nursery() as nursery:
        nursery.start_soon(lose_the_bridge, 25)
        nursery.start_soon(lose_the_bridge, 40)


@pytest.mark.limit("Answers to cancels that one subscriber has not read")
async def test_a_client_that_cancels_and_never_reads_is_closed():
    cancel = {"type": "cancel", "actor": "nothing", "id": "x" * 60_000}
    async with served() as (_, endpoint), outsider(endpoint.link, max_queue=1) as client:
        for _ in range(30):
            await client.send(cancel)
        assert len(await client.take(30)) == 30
        # The kernel's buffers take a good deal before the bridge has to hold any.
        with pytest.raises(ConnectionClosed):
            for _ in range(2000):
                await trio.to_thread.run_sync(client.socket.send, json.dumps(cancel))


@pytest.mark.limit("Waiting tasks that `ps` lists")
def test_ps_counts_the_waiting_tasks_past_twenty(project):
    for number in range(22):
        project.task(f"t{number:02}", WAIT)
    with running(project) as batch:
        shown = project.ariadne("ps").out
        assert shown.count("waiting for its turn") == 20 and "and 1 more waiting" in shown
        assert len(project.ariadne("ps", "--json").json["batches"][0]["tasks"]) == 22
        assert project.ariadne("cancel", batch.id, "--task=t21").code == 0
        shown = project.ariadne("ps").out
        assert shown.count("waiting for its turn") == 20 and "more waiting" not in shown


@pytest.mark.limit("Connecting to a cluster's scheduler")
def test_a_scheduler_that_is_not_there_is_tried_for_ten_seconds(project):
    project.task("t")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address, began = f"tcp://127.0.0.1:{unused.getsockname()[1]}", time.monotonic()
        ended = project.ariadne("benchmark", "t", "--trials=1", f"--cluster={address}")
    assert ended.code == 18 and "[CLUSTER_UNREACHABLE]" in ended.err and "refused" in ended.err
    assert time.monotonic() - began >= 10


@pytest.mark.limit("Checking a worker", seconds=200)
def test_a_check_that_hangs_costs_a_version_or_that_worker(project, tmp_path):
    (tmp_path / "hangs").mkdir()
    (tmp_path / "hangs/pygit2.py").write_text("import time; time.sleep(1000)")
    (tmp_path / "make").write_text('#!/bin/sh\n[ "$1" != --version ] || sleep 1000\n')
    (tmp_path / "make").chmod(0o700)
    project.task("t", verify=[str(tmp_path / "make")])
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers("sound")
        cluster.add_workers("stuck", env={"PYTHONPATH": str(tmp_path / "hangs")})
        caller = benchmark(project, cluster, "--trials=1")
        _, said = caller.communicate(timeout=180)
    assert caller.returncode == 0
    assert "Worker stuck gets no trials: it gave no answer for 120 s." in said
    assert list(records(project)[0]["worker"]["programs"]) == ["git"]


@pytest.mark.limit("Silence between a cluster's caller and a worker or the scheduler", seconds=200)
def test_a_stall_is_borne_until_it_has_lasted_thirty_seconds(project, tmp_path):
    prompt, started = stubborn(project, "tree")
    project.task("t", prompt)
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers("only", slots=1)
        caller = benchmark(project, cluster, "--trials=1")
        pids = started()

        cluster.scheduler.send_signal(signal.SIGSTOP)
        time.sleep(22)
        cluster.scheduler.send_signal(signal.SIGCONT)
        time.sleep(3)
        assert alive(pids) == pids and not events(project, "attempt.finished")

        cluster.workers["only"].send_signal(signal.SIGSTOP)
        wait_until(lambda: events(project, "task.retrying"))
        cluster.workers["only"].send_signal(signal.SIGCONT)
        wait_until(lambda: not alive(pids))
        assert "no answer for 30 s" in records(project)[0]["failures"][0]["message"]

        pids = started()
        cluster.scheduler.send_signal(signal.SIGSTOP)
        ended = project.finish(caller)
        wait_until(lambda: not alive(pids))
    assert ended.code == 18 and "[CLUSTER_LOST]" in ended.err
    assert [record["summary"]["outcome"] for record in records(project)] == ["infra_failed"] * 2


@pytest.mark.limit("Silence between a cluster's caller and a worker or the scheduler", seconds=120)
def test_a_second_ctrl_c_does_not_wait_out_the_silence(project, tmp_path):
    prompt, started = stubborn(project, "tree")
    project.task("t", prompt)
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers("only", slots=1)
        caller = benchmark(project, cluster, "--trials=1")
        pids = started()
        cluster.scheduler.send_signal(signal.SIGSTOP)
        caller.send_signal(signal.SIGINT)
        wait_until(lambda: events(project, "batch.stopping"))
        caller.send_signal(signal.SIGINT)
        assert project.finish(caller).code == 130
        assert records(project)[0]["summary"]["outcome"] == "interrupted"
        wait_until(lambda: not alive(pids))


@pytest.mark.limit("A frame that the Python client takes")
async def test_the_client_hangs_up_on_a_frame_that_never_ends():
    sent = itertools.count()

    def flood(connection):
        with suppress(ConnectionClosed):
            connection.send(" " * 2**20 for _ in sent)

    with other_server(flood, {"ariadne-since": "0"}) as link:
        async with subscribe(link, patience=0) as subscription:
            with pytest.raises(BridgeError, match="BRIDGE_UNREACHABLE"):
                await subscription.read()
    assert 256 < next(sent) < 512
