"""The ids of batches and attempts, and where their files live."""

import os
import re

from ariadne_kit.runtime import timestamp

HOME = ".ariadne"
VALIDATIONS = f"{HOME}/cache/validations"
JOURNAL_NAME = "events.jsonl"
LIVE_NAME = "live.json"
ID_PATTERN = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{10}")

_last_id = ""


def new_id() -> str:
    """An id that sorts by time, and after every other that this process has made."""
    global _last_id
    moment = re.sub(r"[-:.]", "", timestamp())
    suffix = int.from_bytes(os.urandom(5)) >> 1
    if _last_id.startswith(moment):
        suffix = int(_last_id[-10:], 16) + 1 + (suffix >> 8)
    _last_id = f"{moment}-{suffix:010x}"
    return _last_id


def artifacts_folder(run_id: str, task_id: str) -> str:
    """Where an attempt keeps its logs, transcript and diffs, from the project root."""
    return f"{HOME}/runs/{run_id}/artifacts/{task_id}"


def whole_run_artifact(run_id: str, task_id: str) -> str:
    """Where a record that is too large for `run.json` is kept."""
    return f"{artifacts_folder(run_id, task_id)}/run.whole.json"


def run_manifest(run_id: str) -> str:
    return f"{HOME}/runs/{run_id}/run.json"
