"""The one way in to a project's records, for the commands and the TUI. Reading never writes."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import CONFIG_NAME
from ariadne_kit.records.batch import BatchRecord, record_of
from ariadne_kit.records.history import History
from ariadne_kit.records.journal import is_running
from ariadne_kit.records.paths import JOURNAL_NAME
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.records.store import Store
from ariadne_kit.repo import InheritedResult
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.batch import BatchView
from ariadne_kit.views.live import Activity, activity_of
from ariadne_kit.views.logs import AttemptLogs

Warn = Callable[[str], None]

_WATCHED = ("batches", "runs", "promotions", "actions", "worktrees")


class Records:
    """What was applied or discarded is read once, so make a new one to see later decisions.

    A name is an id, a unique start or end of one, a record's path, or `latest`. A record that is
    asked for by name raises AriadneError if it cannot be read; a list skips it, and tells `warn`.
    """

    def __init__(self, root: Path, warn: Warn = lambda _: None) -> None:
        self.root, self.store, self.warn = root, Store(root), warn
        self.history = History(self.store, warn)

    @classmethod
    def open(cls, warn: Warn = lambda _: None, folder: Path | None = None) -> "Records":
        """The records of the project whose root is `folder`, by default the current one."""
        return cls(Store.find(folder or Path.cwd()).root, warn)

    @cached_property
    def promotions(self) -> Promotions:
        promotions = Promotions(self.root)
        for warning in promotions.warnings:
            self.warn(warning)
        return promotions

    def batch_id(self, name: str) -> str:
        return self.history.find("batch", name)

    def batch(self, name: str) -> BatchView:
        batch_id = self.batch_id(name)
        # Only the journal knows of the attempts that are under way.
        if is_running(self.store.batches / batch_id):
            state = self.history.state(batch_id)
            if not state.finished:
                running = {u.index: u.running for u in state.running.values() if u.running}
                return BatchView(self.history, record_of(state), self.promotions, running)
        return self.view_of(self.history.batch(batch_id))

    def view_of(self, record: BatchRecord) -> BatchView:
        return BatchView(self.history, record, self.promotions)

    def batches(self) -> Iterator[BatchView]:
        """Newest first, and read only as far as they are taken."""
        return map(self.view_of, self.history.batches())

    def latest(self) -> BatchView | AttemptView:
        """The newest batch, or the newest attempt in a project that has only attempts."""
        if not self.history.ids("batch") and self.history.ids("run"):
            return self.attempt("latest")
        return self.batch("latest")

    def attempt(self, name: str) -> AttemptView:
        """A task's id also names an attempt: its newest."""
        return AttemptView(self.history, self.history.named_run(name), self.promotions)

    def find_attempt(self, run_id: str) -> AttemptView | None:
        """None if its record is missing or cannot be read."""
        with suppress(AriadneError):
            return AttemptView(self.history, self.history.run(run_id), self.promotions)
        return None

    def as_revised(self, result: InheritedResult) -> InheritedResult:
        """The revision that has taken an unapplied result's place, or else that result."""
        run_id = self.promotions.successor(result.run_id)
        if run_id is None or self.promotions.application(result.run_id):
            return result
        # A revision that was pruned has no commit to take along, but the branch may have it.
        found = self.find_attempt(run_id)
        revision = (found and found.revision) or result.result_revision
        return InheritedResult(task_id=result.task_id, run_id=run_id, result_revision=revision)

    def attempts(self) -> Iterator[AttemptView]:
        """Newest first, for the rows of a list. Ask one for its `whole` to count its files."""
        runs = self.history.runs(whole=False)
        return (AttemptView(self.history, run, self.promotions) for run in runs)

    def results(self, promotion: str | None = None) -> list[AttemptView]:
        """The attempts that left a result, newest first: all, or those in one state."""
        results = (attempt for attempt in self.attempts() if attempt.artifact)
        return [result.whole for result in results if promotion in (None, result.landing.state)]

    def tries_of(self, attempt: AttemptView) -> list[AttemptView]:
        """Every try of the attempt's task in its batch, oldest first."""
        with suppress(AriadneError):
            for task in self.history.batch(attempt.batch_id).tasks if attempt.batch_id else ():
                run_ids = [each.run_id for each in task.attempts]
                if attempt.run_id in run_ids:
                    return [found for each in run_ids if (found := self.find_attempt(each))]
        return [attempt]

    def logs(self, run_id: str, task_id: str) -> AttemptLogs:
        return AttemptLogs(self.history, run_id, task_id)

    def running(self) -> list[str]:
        """The ids of the batches that are running, newest first."""
        return [name for name in self.history.ids("batch") if is_running(self.store.batches / name)]

    def activities(self, name: str | None) -> list[Activity]:
        """What one batch is doing, or with no name, each that is running."""
        if name is not None:
            return [activity_of(self.history, self.batch_id(name))]
        found = []
        for batch_id in self.running():
            try:
                found.append(activity_of(self.history, batch_id))
            except AriadneError as error:
                self.warn(f"Skipped {error.source}: {error.message}")
        return found

    def revision(self, running: list[str], config: str | None) -> Hashable:
        """A value that differs whenever the records or the configuration may have changed."""
        paths = [self.store.home / name for name in _WATCHED]
        paths += (self.store.batches / batch_id / JOURNAL_NAME for batch_id in running)
        return tuple(map(_changed_at, [*paths, self.root / (config or CONFIG_NAME)]))

    def journal_folder(self, name: str) -> Path:
        """Where a batch keeps its journal, for following or steering it."""
        batch_id = self.batch_id(name)
        if not self.history.has_journal(batch_id):
            raise AriadneError(
                "RECORD_MISSING",
                f"Batch {batch_id} has no journal of events.",
                correction=f"See `ariadne report {batch_id}`.",
                exit_code=ExitCode.NOT_FOUND,
            )
        return self.store.batches / batch_id


def _changed_at(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None
