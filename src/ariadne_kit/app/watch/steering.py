"""Cancelling part or all of a batch that another process runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from ariadne_kit.bridge import BridgeError, Endpoint, cancel_actor
from ariadne_kit.errors import AriadneError, ExitCode, closest
from ariadne_kit.records.events import BATCH_ADDRESS, task_address
from ariadne_kit.records.journal import fold_journal, has_finished, is_running, owner_of
from ariadne_kit.records.paths import LIVE_NAME
from ariadne_kit.records.state import UNFINISHED, BatchState
from ariadne_kit.runtime import Owner

# For the batch to write down what a cancel did, once the actors are gone.
_RECORDING_SECONDS = 10
_POLL_SECONDS = 0.02


class Cancellation(NamedTuple):
    address: str
    target: str
    """What was cancelled, in words."""
    blocked: Sequence[str] = ()
    """The tasks that can no longer run."""


async def cancel(folder: Path, address: str = BATCH_ADDRESS) -> Cancellation:
    """End an address in the batch whose records are in `folder`, and wait until it is gone.

    Raises AriadneError if nothing is there, or the batch cannot be reached.
    """
    endpoint = _endpoint_of(folder)
    try:
        found = await cancel_actor(endpoint, address)
    except BridgeError:
        _running_owner(folder)  # If it has just ended, that is the clearer error.
        raise
    if not found:
        raise AriadneError(
            "ACTOR_NOT_FOUND",
            f"Nothing is running or waiting at {address!r}.",
            correction="`ariadne ps` shows the addresses.",
            exit_code=ExitCode.NOT_FOUND,
        )
    if address == BATCH_ADDRESS:
        with trio.move_on_after(_RECORDING_SECONDS):
            while is_running(folder):
                await trio.sleep(_POLL_SECONDS)
    return Cancellation(address, f"batch {folder.name}" if address == BATCH_ADDRESS else address)


async def cancel_task(folder: Path, name: str) -> Cancellation:
    """Cancel a task, by all agents and in all trials."""
    _running_owner(folder)
    before = fold_journal(folder)
    task_id = _unfinished_task(before, name)
    await cancel(folder, task_address(task_id))
    with trio.move_on_after(_RECORDING_SECONDS):
        while _is_unfinished(after := fold_journal(folder), task_id):
            await trio.sleep(_POLL_SECONDS)
    stopped = {unit.index for unit in after.units if unit.task.id == task_id}
    blocked: dict[str, None] = {}
    for unit in after.units:
        if unit.state == "blocked" and stopped.intersection(unit.spec.needs):
            stopped.add(unit.index)
            blocked[unit.task.id] = None
    return Cancellation(task_address(task_id), f"task {task_id}", list(blocked))


def _is_unfinished(state: BatchState, task_id: str) -> bool:
    return any(unit.task.id == task_id and unit.state in UNFINISHED for unit in state.units)


def _unfinished_task(state: BatchState, name: str) -> str:
    units = [unit for unit in state.units if unit.task.id.lower() == name.lower()]
    if not units:
        guess = closest(name, state.started.plan.included_tasks)
        raise AriadneError(
            "TASK_NOT_FOUND",
            f"Batch {state.batch_id} has no task {name!r}.",
            correction=f"Did you mean {guess!r}?" if guess else "`ariadne ps` shows its tasks.",
            exit_code=ExitCode.NOT_FOUND,
        )
    if not _is_unfinished(state, task_id := units[0].task.id):
        verdicts = ", ".join(dict.fromkeys(unit.state for unit in units))
        raise AriadneError(
            "TASK_NOT_RUNNING",
            f"Task {task_id} has already ended: {verdicts}.",
            exit_code=ExitCode.NOT_FOUND,
        )
    return task_id


def _running_owner(folder: Path) -> Owner:
    owner = owner_of(folder)
    if has_finished(folder) or owner is None:
        message, correction = "is not running.", "`ariadne ps` shows the batches that are."
    elif not is_running(folder):
        message = f"is not running: its process, {owner.pid}, ended before it did."
        correction = f"`ariadne report {folder.name}` says how to go on."
    else:
        return owner
    raise AriadneError(
        "BATCH_NOT_RUNNING",
        f"Batch {folder.name} {message}",
        correction=correction,
        exit_code=ExitCode.NOT_FOUND,
    )


def _endpoint_of(folder: Path) -> Endpoint:
    owner = _running_owner(folder)
    if not owner.is_here:
        message, correction = f"runs on {owner.hostname}.", "Run this command there."
    elif not (folder / LIVE_NAME).exists():
        _running_owner(folder)
        message = "runs without a bridge."
        correction = f"Interrupt the whole batch with `kill -INT {owner.pid}`."
    else:
        return Endpoint.read(folder / LIVE_NAME)
    raise BridgeError(
        "BRIDGE_NOT_FOUND",
        f"Batch {folder.name} {message}",
        correction=correction,
        exit_code=ExitCode.NOT_FOUND,
    )
