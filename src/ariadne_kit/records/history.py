"""Finds and reads records. Reading never writes."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from ariadne_kit.documents import VersionError, read_versioned
from ariadne_kit.errors import AriadneError, ExitCode

from . import typescript
from .attempt_result import AttemptResult
from .batch import BATCH_VERSION, BatchRecord, record_of
from .events import AttemptStarted
from .journal import close_abandoned, fold_journal
from .locks import owner_lives
from .paths import JOURNAL_NAME, whole_run_artifact
from .run import SHORTENED_RUN_VERSION, RunRecord
from .state import BatchState
from .store import Store

_NAMES_A_RUN = re.compile(r"latest|.*/.*|[0-9a-f]{8,10}|\d{8}T[-0-9a-fZ]*")

Kind = Literal["run", "batch"]
Stored = TypeVar("Stored", RunRecord, BatchRecord)

_VERSIONS: dict[type, tuple[int, int]] = {
    RunRecord: (4, SHORTENED_RUN_VERSION),
    BatchRecord: (2, BATCH_VERSION),
}


class History:
    """`warn` hears of each record that a listing has to pass over."""

    def __init__(self, store: Store, warn: Callable[[str], None] = lambda _: None) -> None:
        self.store = store
        self._warn = warn

    def ids(self, kind: Kind) -> list[str]:
        """The ids of all batches or all attempts, newest first."""
        try:
            names = os.listdir(self._folder(kind))
        except FileNotFoundError:
            return []
        return sorted((name for name in names if "." not in name), reverse=True)

    def find(self, kind: Kind, name: str) -> str:
        """The id meant by an id, a unique start or end of one, a record's path, or `latest`."""
        folder = self._folder(kind)
        if "/" in name:
            path = self.store.inside(name)
            if folder in path.parents:
                name = path.relative_to(folder).parts[0]
        if name and not set(name) & set("./") and (folder / name).is_dir():
            return name
        ids = self.ids(kind)
        if name == "latest":
            found = list(islice((i for i in ids if self._is_recorded(kind, i)), 1))
        else:
            found = [i for i in ids if name and (i.startswith(name) or i.endswith(name))]
        if len(found) == 1:
            return found[0]
        listing = "ariadne list --batches" if kind == "batch" else "ariadne list"
        if found:
            code, message = "AMBIGUOUS", f"{name!r} fits {len(found)} ids: {', '.join(found[:3])}"
        else:
            code = "NOT_FOUND"
            message = f"No {kind} is called {name!r}." if ids else f"No {kind} is recorded here."
        raise AriadneError(
            f"{kind.upper()}_{code}",
            message,
            correction=f"See `{listing}`." if ids else "Start one with `ariadne run`.",
            exit_code=ExitCode.NOT_FOUND,
        )

    def named_run(self, name: str) -> RunRecord:
        """The newest attempt of the task with this id, or else the run that `find` gives."""
        # Tasks come first: one called `b` must not be taken for the end of some other task's run.
        runs = () if _NAMES_A_RUN.fullmatch(name) else self.runs(whole=False)
        newest = next((each for each in runs if each.task_id.lower() == name.lower()), None)
        return self.whole(newest) if newest else self.run(self.find("run", name))

    def run(self, run_id: str, *, whole: bool = True) -> RunRecord:
        """Raises AriadneError. A record whose owner died reads as `abandoned`.

        Without `whole` it is small, as for a row of a listing, but its lists may be `shortened`.
        """
        record = self._read(self.store.runs / run_id / "run.json", RunRecord)
        record = self.whole(record) if whole else record
        batch = self.store.batches / (record.batch_id or run_id)
        if record.status == "running" and not owner_lives(batch, record.owner):
            summary = replace(record.summary, status="abandoned")
            return replace(record, status="abandoned", summary=summary)
        return record

    def whole(self, record: RunRecord) -> RunRecord:
        """The record with nothing left out. Raises AriadneError."""
        if record.shortened is None:
            return record
        path = self.store.root / whole_run_artifact(record.run_id, record.task_id)
        return self._read(path, RunRecord, if_missing="RECORD_UNREADABLE")

    def batch(self, batch_id: str) -> BatchRecord:
        """Raises AriadneError. Until a batch has finished, its journal is the only truth."""
        path = self.store.batches / batch_id / "batch.json"
        if not self.has_journal(batch_id):
            record = self._read(path, BatchRecord)
            if record.status == "running" and not owner_lives(path.parent, record.owner):
                return replace(record, status="abandoned", batch_status="abandoned")
            return record
        try:
            if (record := self._read(path, BatchRecord)).status != "running":
                return record
        except VersionError:
            raise
        except AriadneError as error:
            if path.exists():
                self._warn(f"{error.source}: {error.message} Using the batch's journal instead.")
        return record_of(self.state(batch_id))

    def has_journal(self, batch_id: str) -> bool:
        """Whether a batch has a journal. The TypeScript tool's batches have none."""
        path = self.store.batches / batch_id / JOURNAL_NAME
        return path.exists() and path.stat().st_size > 0

    def state(self, batch_id: str) -> BatchState:
        """The fold of a batch's journal, brought to an end if its owner has died."""
        folder = self.store.batches / batch_id
        state = fold_journal(folder)
        if not state.finished and not owner_lives(folder, state.started.owner):
            state = fold_journal(folder)  # It may have finished between the read and the check.
            if not state.finished:
                close_abandoned(state, self._unannounced_result)
        return state

    def resumed_as(self, batch_id: str) -> str | None:
        """The newest batch that has already continued this one, directly or through others."""
        line = [batch_id]
        for later in sorted(each for each in self.ids("batch") if each > batch_id):
            with suppress(AriadneError):
                relation = self.batch(later).relation
                if relation and relation.kind == "resume" and relation.source_batch_id in line:
                    line.append(later)
        return line[-1] if len(line) > 1 else None

    def runs(self, *, whole: bool = True) -> Iterator[RunRecord]:
        """Newest first, and read only as far as they are taken. See `run` for `whole`."""
        return self._each("run", lambda run_id: self.run(run_id, whole=whole))

    def batches(self) -> Iterator[BatchRecord]:
        return self._each("batch", self.batch)

    def _each(self, kind: Kind, read: Callable[[str], Stored]) -> Iterator[Stored]:
        for record_id in self.ids(kind):
            try:
                yield read(record_id)
            except AriadneError as error:
                # A crash between making the folder and writing the record lost nothing.
                if error.code != "RECORD_MISSING":
                    self._warn(f"Skipped {error.source}: {error.message}")

    def _unannounced_result(self, started: AttemptStarted) -> AttemptResult | None:
        with suppress(AriadneError):
            if (record := self.run(started.run_id)).result:
                return AttemptResult.of(record)
        return None

    def _is_recorded(self, kind: Kind, record_id: str) -> bool:
        manifest = self._folder(kind) / record_id / f"{kind}.json"
        return manifest.exists() or self.has_journal(record_id)

    def _folder(self, kind: Kind) -> Path:
        return self.store.runs if kind == "run" else self.store.batches

    def _read(self, path: Path, shape: type[Stored], if_missing: str = "RECORD_MISSING") -> Stored:
        def problem(code: str, message: str) -> AriadneError:
            source = self.store.relative(path)
            return AriadneError(code, message, source=source, exit_code=ExitCode.NOT_FOUND)

        def adapt(fields: dict[str, Any]) -> Stored:
            """Only the TypeScript tool's records are forgiven for not fitting."""
            environment = fields.get("environment")
            is_ours = isinstance(environment, dict) and "python" in environment
            return msgspec.convert(fields, shape) if is_ours else typescript.adapt(fields, shape)

        oldest, newest = _VERSIONS[shape]
        try:
            return read_versioned(path.read_bytes(), shape, newest, oldest=oldest, adapt=adapt)
        except VersionError as error:
            error.source = self.store.relative(path)
            raise
        except (FileNotFoundError, NotADirectoryError):
            raise problem(if_missing, "The record does not exist.") from None
        except (OSError, ValueError) as error:
            raise problem("RECORD_UNREADABLE", f"The record is damaged: {error}.") from None
