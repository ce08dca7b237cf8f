"""Which worker gets the next attempt, and so how many the cluster can take."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ariadne_kit.records.outcomes import UNSCORED, Outcome

if TYPE_CHECKING:
    from .remote import RemoteWorker

# More than one, so that a failed attempt's rerun is placed before its worker is tried again.
PAUSE_PER_FAILURE = 4
_MAYBE_THE_MACHINES_FAULT: tuple[Outcome, ...] = ("preparation_failed", "internal_failed")


@dataclass
class _Standing:
    failures: int = 0
    """How many attempts in a row have failed in a way that may be the machine's fault."""
    paused_until: int = 0
    """The pause is counted in attempts placed, since no time suits both short and long trials."""
    retired: bool = False


class Placement:
    """Chooses a worker for each attempt, and passes over those that keep failing.

    A broken worker frees its slots soonest, and left alone would use up every trial's reruns.
    So one whose attempts fail before the agent is passed over while others are doing better. If
    the fault is the project's, all fail alike, and none is.
    """

    def __init__(self, workers: Collection["RemoteWorker"]) -> None:
        """`workers` is a live view of those that have a session."""
        self._workers = workers
        self._standings: defaultdict[str, _Standing] = defaultdict(_Standing)
        self._placed = 0

    def slots(self) -> dict["RemoteWorker", int]:
        """How many slots each worker offers.

        A worker that is to get no new attempts offers only those that it is using.
        """
        willing = [w for w in self._workers if w.listing.is_running and not self._of(w).retired]
        fewest = min((self._of(worker).failures for worker in willing), default=0)
        slots = {worker: len(worker.attempts) for worker in self._workers}
        for worker in willing:
            standing = self._of(worker)
            if standing.failures == fewest or standing.paused_until <= self._placed:
                slots[worker] = worker.listing.slots
        return slots

    def place(self) -> "RemoteWorker | None":
        """The worker with the largest share of its slots free, if any is."""
        loads = {w: len(w.attempts) / n for w, n in self.slots().items() if len(w.attempts) < n}
        self._placed += bool(loads)
        return min(loads, key=loads.__getitem__, default=None)

    def note(self, worker: "RemoteWorker", outcome: Outcome) -> bool:
        """Note how an attempt ended, and say whether it begins a run of failures."""
        standing = self._of(worker)
        if outcome in _MAYBE_THE_MACHINES_FAULT:
            standing.failures += 1
            standing.paused_until = self._placed + PAUSE_PER_FAILURE * standing.failures
            return standing.failures == 1
        if outcome not in UNSCORED:
            standing.failures = 0
        return False

    def retire(self, worker: "RemoteWorker") -> bool:
        """Give a worker no more attempts, for as long as it stays in the cluster.

        Returns False if it had already been retired.
        """
        was_retired, self._of(worker).retired = self._of(worker).retired, True
        return not was_retired

    def keep_only(self, addresses: Collection[str]) -> None:
        """Forget the failures of workers that have left, since they may come back repaired."""
        for address in self._standings.keys() - addresses:
            del self._standings[address]

    def _of(self, worker: "RemoteWorker") -> _Standing:
        return self._standings[worker.address]
