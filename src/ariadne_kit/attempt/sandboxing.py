"""Gives an attempt its sandbox, and words what the sandbox stopped."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config.hosts import PUBLIC_REGISTRIES
from ariadne_kit.project.config.programs import program_in
from ariadne_kit.records.run import SandboxRecord
from ariadne_kit.repo import Workspace
from ariadne_kit.runtime import Redactor
from ariadne_kit.sandbox import Sandbox
from ariadne_kit.text import listed

from .request import AttemptRequest

KEPT_OUT = "The sandbox kept "
"""How each warning about that begins."""
_MOST = 10
_HOLDS_THE_FIX = " A registry may have a newer release of this project, with the fix."
_RUNS_CONTAINERS = ("docker.sock", "podman.sock", "containerd.sock")
_WHOSE = {"preparation": "preparation", "agent": "the agent", "verification": "the checks"}


def sandbox_for(request: AttemptRequest, workspace: Workspace, redactor: Redactor) -> Sandbox:
    if request.config.sandbox is None:
        return Sandbox()
    from ariadne_kit.repo.outside import OutsideWorkspace
    from ariadne_kit.sandbox.confinement import BubblewrapSandbox, SandboxOrder

    if not isinstance(workspace, OutsideWorkspace):
        raise shared_sandbox_error(request.config_path)
    seal, root = request.workspace.seal, Path(request.origin or request.root)
    order = SandboxOrder(
        config=request.config,
        root=root,
        private=(root, Path(request.root), *([Path(seal.folder).parent] if seal else ())),
        agent=request.agent,
        checks=request.verification,
        is_trial=request.is_trial,
        concurrency=request.concurrency,
    )
    return BubblewrapSandbox(order, workspace, redactor)


def shared_sandbox_error(config_path: str) -> AriadneError:
    return AriadneError(
        "SANDBOX_NEEDS_WORKTREE",
        "With shared isolation agents work in the project's folder, which a sandbox hides.",
        source=config_path,
        correction="Use worktree isolation, or remove `sandbox`.",
        exit_code=ExitCode.REPOSITORY,
    )


def limit_message(sandbox: SandboxRecord) -> str:
    assert sandbox.passed_limit is not None
    limit, whose = sandbox.passed_limit, _WHOSE[sandbox.passed_limit.role]
    size, key = f"{sandbox.memory_mb} MB of memory", "memory_mb"
    if limit.kind == "processes":
        size, key = f"{sandbox.processes} processes", "processes"
    return f"The sandbox was ended: {whose} passed its limit of {size} (`sandbox.{key}`)."


def sandbox_notes(
    request: AttemptRequest, sandbox: SandboxRecord, *, passed: bool
) -> Iterator[tuple[str, str]]:
    """What the sandbox kept from the attempt, each with the setting that would let it through."""
    command = request.agent.command if request.agent else None
    program = program_in(command)[0] if command else None
    chatter = program.chatter if program and passed else ()
    for role, whose in _WHOSE.items():
        hosts = sorted(each.host for each in sandbox.refused if each.role == role)
        if hosts := [host for host in hosts if role != "agent" or host not in chatter]:
            key = "preparation_network" if role == "preparation" else "network"
            text = f"{KEPT_OUT}{whose} from {listed(hosts, _MOST)}."
            if (
                request.is_trial
                and key == "network"
                and not set(PUBLIC_REGISTRIES).isdisjoint(hosts)
            ):
                text += _HOLDS_THE_FIX
            if role == "verification" and not passed:
                text += " If the tests only mock that, set `sandbox.proxy_for_checks` to false."
            yield text, _line(key, hosts[:_MOST])
    if sandbox.stumbled_on_proxy:
        yield (
            f"{KEPT_OUT}the checks behind its proxy, and one that failed speaks of that.",
            "If its tests mock HTTP, add under `sandbox`: proxy_for_checks: false",
        )
    if sandbox.uv_was_offline:
        yield (
            f"{KEPT_OUT}uv from its registry, and a command failed for want of a package.",
            "Install that in preparation, or list the registry in `sandbox.network`."
            + (_HOLDS_THE_FIX if request.is_trial else ""),
        )
    for key, names in (("read", sandbox.unseen_paths), ("env", sandbox.unseen_variables)):
        if names:
            text = f"{KEPT_OUT}out {listed(names, _MOST)}, which a command that failed may need."
            if any(name.endswith(_RUNS_CONTAINERS) for name in names):
                text += " Whoever can start containers can leave the sandbox."
            yield text, _line(key, names)


def _line(key: str, entries: Sequence[str]) -> str:
    return f"To allow that, add under `sandbox`: {key}: {json.dumps(entries, ensure_ascii=False)}"
