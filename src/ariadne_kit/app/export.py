"""`ariadne export`: attempts as ATIF, one document for each."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ariadne_kit.documents import encode_record, write_atomic
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import load_project
from ariadne_kit.records.run import RunRecord
from ariadne_kit.records.transcript import read_transcript
from ariadne_kit.reports import atif
from ariadne_kit.runtime import Redactor

from .records import Records


class Exporter:
    def __init__(self, records: Records) -> None:
        self._records, self._history = records, records.history

    def batch_named(self, name: str) -> str | None:
        """Its id, or None if `name` is rather that of an attempt."""
        attempt = None
        with suppress(AriadneError):
            attempt = self._history.named_run(name)
        if attempt and attempt.task_id == name:  # A short name may also be the end of a batch's id.
            return None
        try:
            return self._records.batch_id(name)
        except AriadneError:
            if attempt:
                return None
            raise

    def document(self, name: str) -> dict[str, Any]:
        record = self._history.named_run(name)
        if not (record.result and record.result.agent):
            raise _nothing_to_export(f"Attempt {record.run_id} is unfinished, or ran no agent.")
        return self._trajectory(record)

    def write_attempt(self, name: str, output: Path) -> Path:
        document = self.document(name)
        return _write(
            output / f"{document['session_id']}.json" if output.is_dir() else output, document
        )

    def write_batch(self, batch_id: str, folder: Path | None) -> list[Path]:
        folder = folder or self._records.store.batches / batch_id / "atif"
        paths = [
            _write(folder / f"{record.run_id}.json", self._trajectory(record))
            for record in self._with_agents(batch_id)
        ]
        if not paths:
            raise _nothing_to_export(f"No agent has finished an attempt in batch {batch_id}.")
        return paths

    def _with_agents(self, batch_id: str) -> Iterator[RunRecord]:
        for task in self._records.batch(batch_id).record.tasks:
            for attempt in task.attempts:
                view = self._records.find_attempt(attempt.run_id)
                if view is None:
                    self._records.warn(f"Skipped {attempt.run_id}: its record cannot be read.")
                elif view.record.result and view.record.result.agent:
                    yield view.record

    def _trajectory(self, record: RunRecord) -> dict[str, Any]:
        assert record.result
        task = record.result.task
        prompt = self._prompts.get(task.prompt_sha256, task.prompt)
        return atif.trajectory(record, read_transcript(self._records.root, record), prompt)

    @cached_property
    def _prompts(self) -> dict[str, str]:
        """Today's prompts by their hashes: a record cuts a long one, and an old record has none."""
        with suppress(AriadneError):
            prompts = (task.prompt for task in load_project(self._records.root).tasks.values())
            redact = Redactor(os.environ).redact_text
            return {hashlib.sha256(each.encode()).hexdigest(): redact(each) for each in prompts}
        return {}


def _write(path: Path, document: dict[str, Any]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, encode_record(document), sync=False, mode=0o600)
    return path


def _nothing_to_export(message: str) -> AriadneError:
    return AriadneError(
        "EXPORT_EMPTY", message, correction="See `ariadne list`.", exit_code=ExitCode.NOT_FOUND
    )
