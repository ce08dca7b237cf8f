import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/together.py"


def test_a_subscriber_sees_batch_turn_and_solver_events_and_cancels_one_trial():
    *events, verdict = subprocess.check_output([sys.executable, EXAMPLE], text=True).splitlines()
    rows = [line.split() for line in events]
    assert (rows[0][0], rows[-1][0]) == ("batch.started", "batch.finished")
    assert [row[0] for row in rows].count("solve.finished") == 3
    assert [row[0] for row in rows].count("turn.completed") == 1 + 3 + 3
    outcomes = [row[2] for row in rows if row[0] == "attempt.finished"]
    assert outcomes == ["interrupted", "passed", "passed"]
    assert verdict == "Pass rate 100%: 2 trials scored, 1 unscored."
