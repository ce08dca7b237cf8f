"""A run with a gateway, tests by name, a cached preparation and a flag opens with all of them."""

import json
import shutil
from pathlib import Path

import msgspec

from ariadne_kit.attempt.checking import cases_of
from ariadne_kit.records.batch import record_of
from ariadne_kit.records.history import History
from ariadne_kit.records.store import Store
from tests.promises.test_stored import holds


def test_a_metered_run_opens_whole(tmp_path):
    shutil.copytree(Path(__file__).with_name("metered"), tmp_path / ".ariadne")
    history = History(Store(tmp_path))
    (batch,), (failed, flagged) = history.batches(), history.runs()
    for record in (batch, failed, flagged):
        stored = json.loads((tmp_path / record.artifacts.manifest).read_bytes())
        assert holds(json.loads(msgspec.json.encode(record)), stored)
    state = history.state(batch.batch_id)
    assert (record_of(state).tasks, state.tokens, state.cost_usd) == (batch.tasks, 3030, 0.006)
    assert [(c.id, c.status) for c in cases_of(tmp_path, failed.result.verification[0])] == [
        ("test_calc.py::test_answer", "failed"),
        ("test_calc.py::test_kind", "passed"),
    ]
    assert failed.workspace.rounds[0].reused
    assert flagged.result.attention[0].code == "tests-removed"
