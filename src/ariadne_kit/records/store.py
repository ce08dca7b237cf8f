"""Where records live under `.ariadne/`, and how they are written."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct, json
from msgspec.structs import replace

from ariadne_kit.documents import encode_record, write_atomic
from ariadne_kit.errors import AriadneError
from ariadne_kit.repo import RECORD_FOLDERS

from .batch import BatchRecord
from .outcomes import run_status
from .paths import HOME, whole_run_artifact
from .run import SHORTENED_RUN_VERSION, RunRecord, Shortened

_POINTER_VERSION = 1
_LARGEST_RUN_BYTES = 2**20
_KEPT_ENTRIES = 50
_TELLING_BYTES = 4096
_IGNORE = "\n".join(
    [
        "# Ariadne's records stay on this machine. Tasks are meant to be committed.",
        "/.gitignore",
        *(f"{folder.removeprefix(HOME)}/" for folder in sorted(RECORD_FOLDERS)),
        "/latest.json",
        "/latest-report.html\n",
    ]
)


def _in_pieces(batch: BatchRecord) -> Iterator[bytes]:
    """As `encode_record` gives it, without holding thousands of trials in memory twice over."""
    head, key, tail = encode_record(replace(batch, tasks=())).partition(b'\n  "tasks": [')
    yield head + key
    for number, task in enumerate(batch.tasks):
        lines = b"\n" + encode_record(task).rstrip()
        yield (b"," if number else b"") + lines.replace(b"\n", b"\n    ")
    yield (b"\n  " if batch.tasks else b"") + tail


def _first_entries(value: Any, pointer: str, lengths: dict[str, int]) -> Any:
    """`value` with every list and mapping in it cut short. `lengths` is told what each held."""

    def inner(key: object, item: object) -> Any:
        step = str(key).replace("~", "~0").replace("/", "~1")
        return _first_entries(item, f"{pointer}/{step}", lengths)

    if isinstance(value, Struct):
        names = zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
        return replace(value, **{name: inner(key, getattr(value, name)) for name, key in names})
    if not isinstance(value, dict | list | tuple) or not value:
        return value
    if len(value) > _KEPT_ENTRIES:
        lengths[pointer] = len(value)
    if isinstance(value, dict):
        return {key: inner(key, item) for key, item in islice(value.items(), _KEPT_ENTRIES)}
    return tuple(inner(index, item) for index, item in enumerate(value[:_KEPT_ENTRIES]))


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = root / HOME
        self.runs = self.home / "runs"
        self.batches = self.home / "batches"

    @classmethod
    def find(cls, folder: Path) -> "Store":
        """The store of the project whose root is `folder`. Writes nothing."""
        folder = folder.resolve()

        def is_root(candidate: Path) -> bool:
            return (candidate / HOME).is_dir() or (candidate / "ariadne.yml").exists()

        if is_root(folder):
            return cls(folder)
        above = next(filter(is_root, folder.parents), None)
        raise AriadneError(
            "CONFIG_NOT_FOUND",
            "This folder is not the root of an Ariadne project.",
            source=str(folder),
            correction=f"Run the command in {above}." if above else "Run `ariadne init` first.",
        )

    def prepare(self) -> None:
        """Make the folders for records, hidden from Git."""
        self.home.mkdir(exist_ok=True)
        if not (ignore := self.home / ".gitignore").exists():
            write_atomic(ignore, _IGNORE.encode(), sync=False)
        for name in ("runs", "batches", "locks"):
            (self.home / name).mkdir(exist_ok=True)

    def inside(self, path: str | Path) -> Path:
        """A path that the user gave, which must stay in the project."""
        resolved = (self.root / path).resolve()
        if not resolved.is_relative_to(self.root):
            raise AriadneError(
                "PATH_OUTSIDE_ROOT",
                "The path is outside the project.",
                value=str(path),
                correction=f"Choose a path inside {self.root}.",
            )
        return resolved

    def output(self, path: str | Path, own: bytes) -> Path:
        """Where the user wants a file written: in the project, and over nothing that it needs.

        `own` is a pattern for the start of an earlier file of the same kind, which may be replaced.
        """
        target = self.inside(path)
        in_git = ".git" in target.relative_to(self.root).parts
        if in_git or target.suffix.lower() in (".yml", ".yaml") or target.is_dir():
            raise AriadneError(
                "USAGE",
                "--output must name a file that is neither Git's nor a configuration or task.",
                value=str(path),
            )
        if target.is_file():
            with target.open("rb") as file:
                start = file.read(_TELLING_BYTES)
            if start and not re.search(own, start):
                raise AriadneError(
                    "OUTPUT_EXISTS",
                    "--output names a file that this command did not write, so it is left alone.",
                    value=str(path),
                    correction="Choose another path, or remove that file first.",
                )
        return target

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def open_artifact(self, path: str | None) -> BinaryIO | None:
        """None unless it is a regular file among the records of attempts, with links followed."""
        return self._open_under(self.runs, self.root / (path or ""))

    def reference_diff(self, batch_id: str, task_id: str) -> Path:
        """Where a benchmark keeps a task's reference solution, as it may be shown."""
        return self.batches / batch_id / "solutions" / f"{task_id}.diff"

    def open_reference(self, batch_id: str, task_id: str) -> BinaryIO | None:
        return self._open_under(self.batches, self.reference_diff(batch_id, task_id))

    def _open_under(self, folder: Path, path: Path) -> BinaryIO | None:
        try:
            if path.is_file() and (resolved := path.resolve()).is_relative_to(folder.resolve()):
                return resolved.open("rb")
        except (OSError, ValueError, RuntimeError):
            pass
        return None

    def write_run(self, record: RunRecord) -> None:
        """A large record goes to an artifact, and `run.json` gets a shortened copy.

        Only a finished attempt's record is worth waiting for the disk.
        """
        path, sync = self.runs / record.run_id / "run.json", record.status != "running"
        path.parent.mkdir(parents=True, exist_ok=True)
        if len(whole := json.encode(record)) > _LARGEST_RUN_BYTES:
            artifact, lengths = whole_run_artifact(record.run_id, record.task_id), dict[str, int]()
            (self.root / artifact).parent.mkdir(parents=True, exist_ok=True)
            write_atomic(self.root / artifact, whole, sync=sync)
            record = replace(
                _first_entries(record, "", lengths),
                schema_version=SHORTENED_RUN_VERSION,
                shortened=Shortened(whole_artifact=artifact, lengths=lengths),
            )
        write_atomic(path, encode_record(record), sync=sync)

    def write_batch(self, record: BatchRecord) -> None:
        path = self.batches / record.batch_id / "batch.json"
        write_atomic(path, _in_pieces(record), sync=record.status != "running")
        if record.status != "running":
            self._point_at(record)

    def _point_at(self, batch: BatchRecord) -> None:
        def write(folder: Path, **fields: str) -> None:
            pointer = {"schemaVersion": _POINTER_VERSION, **fields}
            write_atomic(folder / "latest.json", encode_record(pointer), sync=False)

        for folder, prefix in ((self.batches, ""), (self.home, f"{HOME}/batches/")):
            write(
                folder,
                kind="batch",
                batchId=batch.batch_id,
                manifest=f"{prefix}{batch.batch_id}/batch.json",
                status=batch.status,
                batchStatus=batch.batch_status,
                outcome=batch.outcome,
                updatedAt=batch.updated_at,
            )
        # An attempt without a score has no final record to point at.
        attempts = [a for task in batch.tasks for a in task.attempts if a.score is not None]
        if last := max(attempts, key=lambda attempt: attempt.completed_at, default=None):
            write(
                self.runs,
                runId=last.run_id,
                manifest=f"{last.run_id}/run.json",
                status=run_status(last.outcome),
                updatedAt=last.completed_at,
            )
