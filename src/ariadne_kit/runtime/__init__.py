"""The actor runtime: one supervised tree, one journal, and processes that never outlive either.

Actors (`_actors`) emit events into a journal (`_journal`). A watcher (`_watcher`) is the actor
that runs one command; it rests on `open_process` (`_process`), which rests on a warden process
(`_warden`). This package knows nothing of Git, models or equations.
"""

from ._actors import (
    Actor,
    Message,
    Stopped,
    current_actor,
    is_within,
    open_actor,
    open_nursery,
    open_runtime,
)
from ._background import BackgroundCall, publish, run_in_background
from ._events import (
    EVENT_TYPES,
    ActorStarted,
    ActorStopped,
    BaseEvent,
    CancelReason,
    Event,
    ProcessExited,
    ProcessOutput,
    ProcessStarted,
    ProcessSwept,
    TransientEvent,
    seconds_of,
    timestamp,
)
from ._journal import Cursor, Entry, Journal
from ._log import OutputLog, Preview
from ._owner import Owner
from ._process import (
    Command,
    Process,
    ProgramResult,
    SpawnError,
    Sweep,
    open_process,
    run_program,
)
from ._redaction import Redactor
from ._wardens import adopt_orphans, held_by_commands, skip_grace, warm_up
from ._watcher import CommandResult, Leftovers, keep_leftovers, run_command
from ._workers import WorkerError, WorkerPool, open_worker_pool

__all__ = [
    "EVENT_TYPES",
    "Actor",
    "ActorStarted",
    "ActorStopped",
    "BackgroundCall",
    "BaseEvent",
    "CancelReason",
    "Command",
    "CommandResult",
    "Cursor",
    "Entry",
    "Event",
    "Journal",
    "Leftovers",
    "Message",
    "OutputLog",
    "Owner",
    "Preview",
    "Process",
    "ProcessExited",
    "ProcessOutput",
    "ProcessStarted",
    "ProcessSwept",
    "ProgramResult",
    "Redactor",
    "SpawnError",
    "Stopped",
    "Sweep",
    "TransientEvent",
    "WorkerError",
    "WorkerPool",
    "adopt_orphans",
    "current_actor",
    "held_by_commands",
    "is_within",
    "keep_leftovers",
    "open_actor",
    "open_nursery",
    "open_process",
    "open_runtime",
    "open_worker_pool",
    "publish",
    "run_command",
    "run_in_background",
    "run_program",
    "seconds_of",
    "skip_grace",
    "timestamp",
    "warm_up",
]
