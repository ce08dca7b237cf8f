"""The actor runtime: one supervised tree, one journal, and processes that never outlive either.

Actors (`_actors`) emit events into a journal (`_journal`). A watcher (`_watcher`) is the actor
that runs one command; it rests on `open_process` (`_process`), which rests on a warden process
(`_warden`). This package knows nothing of Git, models or equations.

Only `__all__` is public. The other names are for Ariadne's own packages, and may change.
"""

from ._actors import (
    Actor,
    Message,
    Stopped,
    current_actor,
    is_within as is_within,
    limit_winding_down as limit_winding_down,
    open_actor,
    open_nursery as open_nursery,
    open_runtime,
)
from ._background import (
    BackgroundCall as BackgroundCall,
    held_open as held_open,
    hold as hold,
    publish,
    run_in_background as run_in_background,
)
from ._clock import AwakeClock as AwakeClock
from ._confinement import (
    HOLDER_SCRIPTS as HOLDER_SCRIPTS,
    Confinement as Confinement,
    HolderLink as HolderLink,
    base_python as base_python,
    open_holder as open_holder,
)
from ._descriptors import (
    allow_open_files as allow_open_files,
    lock_file as lock_file,
    unlock_file as unlock_file,
)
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
    seconds_of as seconds_of,
    timestamp as timestamp,
)
from ._journal import Cursor, Entry, Journal
from ._log import OutputLog as OutputLog, Preview as Preview
from ._owner import (
    HeldFolder as HeldFolder,
    Owner as Owner,
    abandoned_folders as abandoned_folders,
    temporary_folder as temporary_folder,
)
from ._process import (
    Command,
    Dialogue as Dialogue,
    PlacedCommand as PlacedCommand,
    Process as Process,
    ProgramResult as ProgramResult,
    SpawnError as SpawnError,
    Sweep,
    open_process as open_process,
    run_program as run_program,
    take_turn as take_turn,
)
from ._redaction import (
    Redactor as Redactor,
    Trim as Trim,
    fit_fields as fit_fields,
    names_a_secret as names_a_secret,
)
from ._wardens import (
    WardenLink as WardenLink,
    adopt_orphans as adopt_orphans,
    dismiss_idle_wardens as dismiss_idle_wardens,
    grace_is_skipped as grace_is_skipped,
    held_by_commands as held_by_commands,
    skip_grace as skip_grace,
    warm_up as warm_up,
)
from ._watcher import (
    CommandResult,
    Leftovers as Leftovers,
    keep_leftovers as keep_leftovers,
    run_command,
)
from ._workers import (
    WorkerError as WorkerError,
    WorkerPool as WorkerPool,
    open_worker_pool as open_worker_pool,
)

__all__ = [
    "EVENT_TYPES",
    "Actor",
    "ActorStarted",
    "ActorStopped",
    "BaseEvent",
    "CancelReason",
    "Command",
    "CommandResult",
    "Cursor",
    "Entry",
    "Event",
    "Journal",
    "Message",
    "ProcessExited",
    "ProcessOutput",
    "ProcessStarted",
    "ProcessSwept",
    "Stopped",
    "Sweep",
    "TransientEvent",
    "current_actor",
    "open_actor",
    "open_runtime",
    "publish",
    "run_command",
]
