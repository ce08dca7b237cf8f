"""What a caller and a worker say to each other: each `Request` gets one answer."""

from msgspec import Struct

from ariadne_kit.attempt import AttemptRequest
from ariadne_kit.project.config import AgentConfig, SandboxSettings
from ariadne_kit.records.events import Budget
from ariadne_kit.runtime import CancelReason

PROTOCOL_VERSION = 2
PIECE_BYTES = 2**20
SILENCE_SECONDS = 30
"""After this long without a word, a caller or a worker takes the other for lost."""
TASK_PREFIX = "ariadne-attempt-"
"""The key of an attempt's Dask task is this followed by the run id."""


class Assignment(Struct, frozen=True, kw_only=True):
    """The argument of an attempt's Dask task."""

    address: str
    request: AttemptRequest
    files: dict[str, bytes] = {}
    """The few files that an attempt reads from the project itself, by their path in it."""
    allowance: Budget = Budget()
    """What was left of the batch's budget when the attempt began."""


class Needs(Struct, frozen=True, kw_only=True):
    """What a benchmark's attempts will look for on the machine that runs them."""

    programs: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    agents: dict[str, AgentConfig] = {}
    sandbox: SandboxSettings | None = None
    root: str = "/"
    """Where the sandbox's relative paths start."""


class Fitness(Struct, frozen=True, kw_only=True):
    """A worker's answer to a batch's `Needs`."""

    hostname: str
    programs: dict[str, str]
    """The version of each needed program that can be asked for one."""
    problems: tuple[str, ...]


class Tagged(Struct, frozen=True, tag=True):
    pass


class OpenSession(Tagged, frozen=True):
    """Is answered by a `Fitness`. If that has problems, there is no session."""

    needs: Needs


class HasInput(Tagged, frozen=True):
    name: str


class InputPiece(Tagged, frozen=True):
    name: str
    offset: int
    data: bytes
    last: bool


class Poll(Tagged, frozen=True):
    """Is answered by a list of updates as soon as there are any, or an empty one before long."""


class CancelAttempt(Tagged, frozen=True):
    run_id: str
    reason: CancelReason
    address: str | None = None
    """The actor to cancel within the attempt. None cancels the whole attempt."""


class SkipGrace(Tagged, frozen=True):
    """A second Ctrl-C: kill what is being ended, without waiting out its grace period."""


class CloseSession(Tagged, frozen=True):
    """Ends a caller's session on a worker, and any attempt that still runs in it."""


Request = OpenSession | HasInput | InputPiece | Poll | CancelAttempt | SkipGrace | CloseSession


class Emitted(Tagged, frozen=True):
    """An event, as JSON, with the worker's secrets hidden."""

    run_id: str
    data: bytes


class ArtifactPiece(Tagged, frozen=True):
    """The next bytes of a file in the attempt's folder."""

    run_id: str
    path: str
    mode: int
    data: bytes


class Ended(Tagged, frozen=True):
    """The last update of an attempt. With neither field, it was cancelled before it began."""

    run_id: str
    record: bytes | None = None
    problem: str | None = None


Update = Emitted | ArtifactPiece | Ended
