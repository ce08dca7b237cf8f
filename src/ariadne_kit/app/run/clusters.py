"""Runs a benchmark's trials on a Dask cluster, which is imported only then."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec.structs import replace

from ariadne_kit.cluster.caller.assignments import refuse_secrets
from ariadne_kit.cluster.messages import Needs
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import MAX_CONCURRENCY, Exec

from .launch import Launch

if TYPE_CHECKING:
    from ariadne_kit.cluster.caller.cluster import Cluster

LOCAL = "local"


def cluster_concurrency(address: str | None, asked: int | None) -> int | None:
    """Unless one was asked for, the only limit is the cluster's slots, however they change."""
    if address is None or asked is not None:
        return asked
    return min(os.cpu_count() or 1, MAX_CONCURRENCY) if address == LOCAL else MAX_CONCURRENCY


def resumed_concurrency(earlier: int, was_on: str | None, goes_on: str | None) -> int | None:
    """The earlier batch's, in the same kind of place: what suits a cluster swamps one machine."""
    same_kind = was_on == goes_on or {was_on, goes_on}.isdisjoint({None, LOCAL})
    return earlier if same_kind else cluster_concurrency(goes_on, None)


def on_cluster(launch: Launch, address: str | None) -> Launch:
    """Raises AriadneError if that cannot be. This connects to nothing."""
    if address is None:
        return launch
    if launch.kind != "trials":
        raise AriadneError(
            "USAGE",
            "--cluster is for a benchmark with --trials: only a trial can do without the checkout.",
            correction="Leave out --cluster.",
        )
    if address != LOCAL and not _is_address(address):
        raise AriadneError(
            "USAGE",
            "--cluster is not the address of a Dask scheduler.",
            value=address,
            expected="tcp://HOST:PORT, tls://HOST:PORT or local",
        )
    if not find_spec("distributed"):
        raise AriadneError(
            "CLUSTER_EXTRA_MISSING",
            "--cluster needs Dask, which comes with Ariadne's extra `cluster`.",
            correction="In your clone of Ariadne, run `pip install '.[cluster]'` with the pip "
            "that installed it, or `pipx install --force '.[cluster]'`.",
        )
    return replace(launch, cluster=address)


@asynccontextmanager
async def join_cluster(launch: Launch, warn: Callable[[str], None]) -> AsyncIterator["Cluster"]:
    """Raises AriadneError if it cannot be reached, or has workers and none of them will do."""
    try:
        from ariadne_kit.cluster.caller.cluster import open_cluster
    except ValueError as error:  # Dask reads its configuration as it is imported.
        raise AriadneError(
            "CLUSTER_CONFIG_INVALID",
            str(error),
            correction="Correct that file, or move it out of Dask's folders.",
        ) from None

    assert launch.cluster
    needs = _needs(launch)
    if _is_exposed(launch.cluster):
        warn(
            f"{launch.cluster} is not encrypted, and whoever can reach it can read the repository "
            "and run code on its workers. Use tls:// unless the network is yours alone."
        )
    slots = min(launch.plan.concurrency, len(launch.units))
    async with open_cluster(launch.cluster, needs, slots) as cluster:
        yield cluster


def _needs(launch: Launch) -> Needs:
    from ..doctor.commands import programs_of, script_of

    config, tasks = launch.project.config, launch.project.tasks
    agents = {name: config.agents[name] for name in launch.agents}
    commands = [spec for agent in agents.values() for spec in agent.commands]
    commands += config.execution.worktree.preparation.commands
    checks = [tasks[task_id].verify for task_id in launch.plan.order]
    used = commands + [spec for own in checks for spec in config.checks_for(own)]
    refuse_secrets(agents.values(), dict.fromkeys([*used, *config.verification.commands]))
    programs, files = set(), set()
    for spec in set(used):
        if words := programs_of(spec):
            # A relative path is in the workspace, which travels.
            if "/" not in words[0] or os.path.isabs(words[0]):
                programs.add(words[0])
            script = script_of(words, literal=isinstance(spec, Exec))
            if script and os.path.isabs(script):
                files.add(script)
    files.update(
        graph
        for agent in agents.values()
        for graph in (agent.builtin.graphs if agent.builtin else ())
        if os.path.isabs(graph)
    )
    return Needs(
        programs=tuple(sorted(programs)),
        files=tuple(sorted(files)),
        agents=agents,
        sandbox=config.sandbox,
        root=str(launch.project.root),
    )


def _is_address(address: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(address)
        whole = address == f"{parts.scheme}://{parts.netloc}" and "@" not in address
        return whole and parts.scheme in ("tcp", "tls") and bool(parts.hostname and parts.port)
    return False


def _is_exposed(address: str) -> bool:
    parts = urlsplit(address)
    if parts.scheme != "tcp":
        return False
    with suppress(ValueError):
        return not ip_address(parts.hostname or "").is_loopback
    return parts.hostname != "localhost"
