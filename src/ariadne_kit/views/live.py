"""What batches are doing now: the reducer's state of their tasks, beside their live actors."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ariadne_kit.bridge import BridgeError, Endpoint, Selection
from ariadne_kit.documents import Record
from ariadne_kit.records.batch import record_of
from ariadne_kit.records.events import Phase, task_address
from ariadne_kit.records.history import History
from ariadne_kit.records.journal import is_running, selected_events
from ariadne_kit.records.outcomes import BatchStatus, TaskState
from ariadne_kit.records.paths import LIVE_NAME
from ariadne_kit.records.state import BatchState, UnitState

from .progress import Wait

_TREE_EVENTS = Selection(types=("actor.*", "process.started", "process.exited"))


class LiveActor(Record, frozen=True, kw_only=True):
    address: str
    parent: str | None
    started_at: str
    pid: int | None = None
    command: str | None = None
    exited: bool = False
    """Its command is over, and it is keeping or ending what that left running."""


class TaskActivity(Record, frozen=True, kw_only=True):
    """One task, by one agent, in one trial."""

    task_id: str
    agent: str
    trial: int
    state: TaskState
    address: str
    """The address of the attempt that is running, or else of the task."""
    run_id: str | None
    attempt: int | None
    phase: Phase | None
    waiting_for: str | None
    worker: str | None = None
    """On a cluster: where it runs, and so whose process ids its actors have."""


class Activity(Record, frozen=True, kw_only=True):
    batch_id: str
    status: BatchStatus
    pid: int
    started_at: str
    updated_at: str
    url: str | None
    """The address of its bridge, without the token."""
    stopping: str | None
    counts: dict[TaskState, int]
    tasks: tuple[TaskActivity, ...]
    actors: tuple[LiveActor, ...]
    """In the order of a tree: each is followed by those below it."""


def activity_of(history: History, batch_id: str) -> Activity:
    """Raises AriadneError. A batch that is over has no actors, whatever its journal left open."""
    folder = history.store.batches / batch_id
    state = history.state(batch_id)
    running = not state.finished and is_running(folder)
    return Activity(
        batch_id=batch_id,
        status="running" if running else record_of(state).batch_status,
        pid=state.started.owner.pid,
        started_at=state.started.time,
        updated_at=state.updated_at,
        url=_bridge_url(folder) if running else None,
        stopping=state.stopping.message if state.stopping else None,
        counts={name: count for name, count in state.counts.items() if count},
        tasks=tuple(_task_activity(state, unit) for unit in state.units),
        actors=_live_actors(folder) if running else (),
    )


def _bridge_url(folder: Path) -> str | None:
    with suppress(BridgeError):
        return Endpoint.read(folder / LIVE_NAME).url
    return None


def _task_activity(state: BatchState, unit: UnitState) -> TaskActivity:
    attempt, wait = unit.running, Wait.of(state, unit)
    return TaskActivity(
        task_id=unit.task.id,
        agent=unit.spec.agent,
        trial=unit.spec.trial,
        state=unit.state,
        address=attempt.actor if attempt else task_address(unit.task.id),
        run_id=attempt.run_id if attempt else None,
        attempt=attempt.attempt if attempt else None,
        phase=unit.phase,
        worker=unit.worker,
        waiting_for=wait.awaited if wait else None,
    )


def _live_actors(folder: Path) -> tuple[LiveActor, ...]:
    actors: dict[str, LiveActor] = {}
    with selected_events(folder, _TREE_EVENTS) as events:
        for event in events:
            address = event.actor
            if event.type == "actor.started":
                parent = _nearest_above(address, actors)
                actors[address] = LiveActor(
                    address=address, parent=parent, started_at=event["time"]
                )
            elif event.type == "actor.stopped":
                actors.pop(address, None)
            elif event.type == "process.started" and address in actors:
                actors[address] = replace(
                    actors[address], pid=event["pid"], command=event["command"]
                )
            elif event.type == "process.exited" and address in actors:
                actors[address] = replace(actors[address], exited=True)

    ages = {address: age for age, address in enumerate(actors)}

    def lineage(actor: LiveActor) -> list[int]:
        above = actors.get(actor.parent or "")
        return [*(lineage(above) if above else ()), ages[actor.address]]

    return tuple(sorted(actors.values(), key=lineage))


def _nearest_above(address: str, actors: dict[str, LiveActor]) -> str | None:
    """A name may have several segments, such as `verify/1`."""
    while address := address.rpartition("/")[0]:
        if address in actors:
            return address
    return None
