"""Puts a running batch's records back when they are deleted under it, as by `git clean -x`."""

from contextlib import suppress

from ariadne_kit.documents import write_atomic
from ariadne_kit.harness.batch import BATCH_ADDRESS
from ariadne_kit.harness.batch_record import record_of
from ariadne_kit.harness.events import BatchWarning
from ariadne_kit.harness.state import BatchState
from ariadne_kit.harness.store import HOME, Store
from ariadne_kit.runtime import Journal

from .live import LIVE_NAME


class Safekeeping:
    def __init__(self, store: Store, state: BatchState, journal: Journal) -> None:
        self._store = store
        self._state = state
        self._journal = journal
        self._live_path = store.batches / state.batch_id / LIVE_NAME
        self._live = self._live_path.read_bytes() if self._live_path.exists() else None

    def restore_after(self, task_id: str) -> None:
        with suppress(OSError):  # The attempt's own record has met the same trouble, and says so.
            if not self._journal.restore():
                return
            message = (
                f"Records in {HOME}/ were deleted while {task_id} ran, as `git clean -x` and "
                "`git stash --all` do. This batch's journal is restored; earlier attempts' "
                "records and logs may be gone. Worktree isolation keeps an agent away from them."
            )
            self._journal.append(BatchWarning(message=message), BATCH_ADDRESS)
            self._store.prepare()
            self._store.write_batch(record_of(self._state))
            if self._live:
                write_atomic(self._live_path, self._live, sync=False, mode=0o600)
