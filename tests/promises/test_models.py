"""A graph with arrays, a condition and converted units opens, and so does a session on it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import ariadnet

SAMPLES = Path(__file__).with_name("models")


def test_a_models_session_opens_with_its_values(tmp_path):
    with closing(sqlite3.connect(tmp_path / "sessions.db")) as database:
        database.executescript((SAMPLES / "sessions.sql").read_text())
    store = ariadnet.SQLiteStore(tmp_path / "sessions.db")
    toolkit = ariadnet.Toolkit(ariadnet.load(SAMPLES / "graph.yaml"), store=store)
    known = toolkit.call("get_state", {}, session_id="kept")["known"]
    assert (known["run_time"], known["pumps"]) == (20, 6)
    assert (known["readings"], known["mean"]) == ([8, 4, 2, 1], 375)
