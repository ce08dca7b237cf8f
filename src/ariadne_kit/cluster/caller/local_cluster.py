"""`--cluster local`: a Dask cluster on this machine, for as long as one batch runs.

It is a command like any other, so that Ctrl-C misses it and it dies with its caller.
"""

import asyncio
import logging
import math
import pickle
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import dask
import trio
from distributed import LocalCluster, Security

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import Command, open_nursery, open_process

from ..worker.storage import ClusterFolder

_SLOTS_PER_WORKER = 8
_START_SECONDS = 120
_REMOVAL_SECONDS = 60
_LOOPBACK = "127.0.0.1"


@asynccontextmanager
async def start_local(slots: int) -> AsyncIterator[tuple[str, Security]]:
    """Start a cluster on this machine, and give its address and the only key to it.

    Other users of this machine therefore cannot connect.
    """
    security = await trio.to_thread.run_sync(Security.temporary)
    async with _scratch_folder() as folder:
        argv = [sys.executable, "-X", "utf8", "-P", "-m", __name__, str(slots), str(folder)]
        command = Command(argv, grace=0.1)
        async with open_process(command) as process, open_nursery() as nursery:
            nursery.start_soon(process.keep_last_words)
            address = b""
            with trio.move_on_after(_START_SECONDS), suppress(trio.BrokenResourceError):
                await process.stdin.send_all(pickle.dumps(security))
                address = await process.stdout.receive_some()
            if not address.startswith(b"tls://"):
                raise AriadneError(
                    "CLUSTER_UNREACHABLE",
                    f"The local cluster did not start. {process.last_line}".strip(),
                    correction="Leave out --cluster to run the trials without Dask.",
                    exit_code=ExitCode.UNFINISHED,
                )
            yield address.decode().strip(), security
            nursery.cancel_scope.cancel()


@asynccontextmanager
async def _scratch_folder() -> AsyncIterator[Path]:
    """Workers keep the source and the hidden tests there, and are ended too fast to remove them."""
    folder = ClusterFolder("ariadne-cluster-")
    try:
        await folder.clear_abandoned()
        yield folder.path
    finally:
        with trio.move_on_after(_REMOVAL_SECONDS, shield=True):
            await folder.close()


async def _serve(slots: int, folder: str, security: Security) -> None:
    workers = math.ceil(slots / _SLOTS_PER_WORKER)
    # Dask always opens ports for its web pages, which the key does not guard: leave them empty.
    dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    dask.config.set({"temporary-directory": folder})
    async with LocalCluster(
        asynchronous=True,
        n_workers=workers,
        threads_per_worker=math.ceil(slots / workers),
        memory_limit=0,
        host=_LOOPBACK,
        security=security,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
        silence_logs=logging.ERROR,
    ) as cluster:
        print(cluster.scheduler_address, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), sys.argv[2], pickle.load(sys.stdin.buffer)))
