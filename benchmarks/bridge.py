"""The bridge under load: completeness, memory, the delay that it causes, and fan-out.

The subscribers use the `websockets` library, in one other process. Run with --help for options.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
import psutil
import trio
import trio_websocket
from websockets.asyncio.client import connect

from ariadne_kit.bridge import open_bridge
from ariadne_kit.runtime import Event, Journal, open_runtime

SUBSCRIBERS = 50
EVENTS_A_SECOND = 500
TICK_SECONDS = 0.005
FAN_OUT_EVENTS = 5000
FAN_OUT_ROUNDS = 3
MIB = 2**20


class Sample(Event, frozen=True, kw_only=True, tag="sample"):
    # Enough that a minute of them overflows the socket buffers of one who never reads.
    text: str = "x" * 300


class Numbered(msgspec.Struct):
    seq: int


async def run_subscribers(link, readers, idlers, total):
    """Prints a line when all are connected, and then how many got every event in order."""
    decode = msgspec.json.Decoder(list[Numbered]).decode

    async def read(socket):
        seq = 0
        async for frame in socket:
            for event in decode(frame):
                if event.seq != (seq := seq + 1):
                    return False
            if seq >= total:
                return True
        return False

    options = {"proxy": None, "ping_interval": None, "open_timeout": 60}
    sockets = await asyncio.gather(*(connect(link, **options) for _ in range(readers + idlers)))
    for idler in sockets[readers:]:
        idler.transport.pause_reading()
    print("ready", flush=True)
    print(sum(await asyncio.gather(*map(read, sockets[:readers]))), flush=True)


@asynccontextmanager
async def subscribers(link, readers, idlers, total):
    """Gives a function that waits until the readers are done, and counts the complete ones."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__, "--subscribe"], **pipes) as process:

        async def line():
            return await trio.to_thread.run_sync(process.stdout.readline, abandon_on_cancel=True)

        async def complete():
            return int(await line())

        try:
            print(json.dumps([link, readers, idlers, total]), file=process.stdin, flush=True)
            assert await line() == "ready\n"
            yield complete
        finally:
            process.kill()


@asynccontextmanager
async def journal_on_disk():
    with tempfile.TemporaryDirectory() as folder:
        async with open_runtime(Journal(Path(folder) / "events.jsonl")) as root:
            yield root


@contextmanager
def delays_of_an_actor(root):
    """How late an actor on the bridge's loop wakes up, as a batch's scheduler would.

    Only new records are kept, so that measuring takes no memory.
    """
    delays = [0.0]

    async def tick():
        while True:
            due = trio.current_time() + TICK_SECONDS
            await trio.sleep_until(due)
            if (delay := trio.current_time() - due) > delays[-1]:
                delays.append(delay)

    actor = root.spawn("scheduler", tick)
    try:
        yield delays
    finally:
        actor.cancel()


async def emit_steadily(root, total):
    """Until the journal has `total` events. Returns the resident memory at each second."""
    memory, began, process = [], trio.current_time(), psutil.Process()
    while root.journal.last_seq < total:
        await trio.sleep_until(began + root.journal.last_seq / EVENTS_A_SECOND)
        if root.emit(Sample()).seq % EVENTS_A_SECOND == 0:
            memory.append(process.memory_info().rss)
    return memory


async def steady_load(seconds):
    async with journal_on_disk() as root:
        with delays_of_an_actor(root) as unwatched:
            await emit_steadily(root, 5 * EVENTS_A_SECOND)

    total, readers = seconds * EVENTS_A_SECOND, SUBSCRIBERS - 1
    async with journal_on_disk() as root, open_bridge() as bridge:
        with delays_of_an_actor(root) as watched:
            async with subscribers(bridge.link, readers, 1, total) as complete:
                began, cpu = time.monotonic(), time.process_time()
                memory = await emit_steadily(root, total)
                got_all = await complete()
                took, cpu = time.monotonic() - began, time.process_time() - cpu
        with delays_of_an_actor(root) as catching_up:
            async with subscribers(bridge.link, SUBSCRIBERS, 0, total) as complete:
                caught_up = await complete()

    # By then the journal's ring of recent events is full.
    settled = memory[min(5, len(memory) - 1) :]
    print(f"{SUBSCRIBERS} subscribers, one of which never reads: {total:,} events in {took:.1f} s")
    print(f"  the server used {cpu / took:.0%} of a core")
    return [
        report("complete and in order", f"{got_all} of {readers}", "all", got_all == readers),
        report(
            "peak memory / memory after 5 s",
            f"{max(settled) / settled[0]:.3f} ({max(settled) / MIB:.1f} MiB)",
            "flat, under 1.05",
            max(settled) / settled[0] < 1.05,
        ),
        report_delay("worst scheduling delay", watched, unwatched),
        report(
            f"{SUBSCRIBERS} more join late, at once; complete",
            f"{caught_up} of {SUBSCRIBERS}",
            "all",
            caught_up == SUBSCRIBERS,
        ),
        report_delay("worst delay while they catch up", catching_up, unwatched),
    ]


@asynccontextmanager
async def one_event_per_frame(root):
    """The baseline: the same library, journal and cursors, without the batching."""

    async def serve(request):
        socket, cursor = await request.accept(), root.journal.cursor()
        with suppress(trio_websocket.ConnectionClosed):
            while entries := await cursor.read():
                for entry in entries:
                    await socket.send_message(f"[{entry.data.decode()}]")

    async with trio.open_nursery() as nursery:
        start = partial(trio_websocket.serve_websocket, serve, "127.0.0.1", 0, None)
        server = await nursery.start(start)
        yield f"ws://127.0.0.1:{server.port}/"
        nursery.cancel_scope.cancel()


@asynccontextmanager
async def the_bridge(root):
    async with open_bridge() as bridge:
        yield bridge.link


async def fan_out_rates(server):
    """Events that reach every subscriber, per second and per second of the server's CPU."""
    async with (
        journal_on_disk() as root,
        server(root) as link,
        subscribers(link, SUBSCRIBERS, 0, FAN_OUT_EVENTS) as complete,
    ):
        began, cpu = time.monotonic(), time.process_time()
        for _ in range(FAN_OUT_EVENTS):
            root.emit(Sample())
            await trio.lowlevel.checkpoint()
        assert await complete() == SUBSCRIBERS
        took, cpu = time.monotonic() - began, time.process_time() - cpu
    return FAN_OUT_EVENTS / took, FAN_OUT_EVENTS / cpu


async def fan_out():
    rounds = [
        (*await fan_out_rates(the_bridge), *await fan_out_rates(one_event_per_frame))
        for _ in range(FAN_OUT_ROUNDS)
    ]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    ours, baseline = medians[:2], medians[2:]
    print(f"Fan-out to {SUBSCRIBERS} subscribers, against one event per frame (medians)")
    return [
        report(name, f"{a / b:.1f}x ({a:,.0f} against {b:,.0f})", "at least 10x", a / b >= 10)
        for name, a, b in zip(("events a second", "per CPU second"), ours, baseline, strict=True)
    ]


def report_delay(name, delays, unwatched):
    worst, baseline = max(delays) * 1000, max(unwatched) * 1000
    figure = f"{worst:.0f} ms, {worst / baseline:.1f}x the {baseline:.0f} ms with no bridge"
    return report(name, figure, "under 100 ms", worst < 100)


def report(name, figure, target, is_met):
    print(f"  {name}: {figure} (target: {target}){'' if is_met else '  MISSED'}", flush=True)
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of steady load (default: 60)")
    parser.add_argument("--subscribe", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.subscribe:
        asyncio.run(run_subscribers(*json.loads(input())))
    else:
        sys.exit(not all([*trio.run(steady_load, arguments.seconds), *trio.run(fan_out)]))
