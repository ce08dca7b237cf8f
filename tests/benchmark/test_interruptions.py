"""Kills, outages and broken set-up: nothing finished is lost, and no failure gets a second roll."""

import re
from xml.etree import ElementTree

from tests.benchmark.scripted import BOTH, Bench, agents_of
from tests.support.processes import wait_until
from tests.support.project import shell
from tests.support.streams import replay


def test_killed_after_three_of_six_trials_exactly_three_more_run(tmp_path):
    bench = Bench(tmp_path)
    hang = '[ $ARIADNE_TRIAL != 4 ] || [ -f "$OUTSIDE/go" ] || sleep 100'
    bench.task("t", f"{hang}; [ $ARIADNE_TRIAL = 2 ] || touch done")
    gates = ("--min-pass-rate=0.9", "--junit=junit.xml")
    process = bench.start("benchmark", "t", "--trials=6", "--agent=a", *gates)
    wait_until(lambda: len(bench.began) == 4)
    process.kill()
    bench.finish(process)
    killed = bench.ariadne("report", "--json")
    assert (agents_of(killed)["a"]["scored"], agents_of(killed)["a"]["unscored"]) == (3, 3)
    (bench.outside / "go").touch()
    resumed = bench.ariadne("resume", "--json")
    assert bench.began[4:] == ["t a 4", "t a 5", "t a 6"]
    assert agents_of(resumed)["a"]["tasks"] == [
        {"id": "t", "passes": 5, "scored": 6, "unscored": 0}
    ]
    assert resumed.code == 17
    assert ElementTree.parse(bench.root / "junit.xml").getroot().get("tests") == "7"
    twice = bench.ariadne("resume", killed.json["batch"]["batchId"])
    assert (twice.code, "already resumed" in twice.err, len(bench.began)) == (3, True, 7)


def test_resume_reruns_only_the_trial_that_an_outage_left_unscored(tmp_path):
    bench = Bench(tmp_path, execution={"max_pause_ms": 0})
    outage = '[ -f "$OUTSIDE/up" ] || exit 75; touch done'
    bench.task("t", f"case $ARIADNE_TRIAL in 1) touch done;; 2) exit 1;; 3) {outage};; esac")
    first = bench.benchmark("t", "--trials=3", "--agent=a", "--min-pass-rate=0.6")
    agent = agents_of(first)["a"]
    assert (agent["passRate"], agent["unscoredOutcomes"]) == (0.5, {"infra_failed": 1})
    assert (first.code, first.json["gates"][0]["status"]) == (18, "undecided")
    assert agent["passHatK"]["3"] is None
    (bench.outside / "up").touch()
    resumed = bench.ariadne("resume")
    assert (resumed.code, bench.began) == (0, ["t a 1", "t a 2", "t a 3", "t a 3"])
    assert "a passes t 67% of the time" in resumed.out


def test_a_usage_limit_is_waited_out_and_costs_no_trial(tmp_path):
    bench = Bench(tmp_path)
    limited = """echo "You've hit your session limit"; touch "$OUTSIDE/met"; exit 1"""
    bench.task("t", f'[ -f "$OUTSIDE/met" ] || {{ {limited}; }}; touch done')
    finished = bench.benchmark("t", "--trials=2", "--agent=a")
    agent = agents_of(finished)["a"]
    assert (finished.code, agent["passes"], agent["scored"], agent["lostAttempts"]) == (0, 2, 2, 1)
    assert "Paused agent a" in finished.err


def test_set_up_that_fails_in_one_arm_is_shown_and_withholds_the_verdict(tmp_path):
    broken = shell('[ "$ARIADNE_AGENT" = a ] || [ "$ARIADNE_TASK_ID" = t0 ]')
    bench = Bench(tmp_path, execution={"worktree": {"preparation": {"commands": [broken]}}})
    for number in range(6):
        bench.task(f"t{number}", "[ $ARIADNE_AGENT = b ] || touch done")
    finished = bench.benchmark(
        "--all", "--trials=1", *BOTH, "--concurrency=4", "--fail-on-regression"
    )
    b = agents_of(finished)["b"]
    assert (b["scored"], b["unscoredOutcomes"]) == (1, {"preparation_failed": 5})
    assert b["lostAttempts"] == 15  # Each was rerun twice.
    [comparison] = finished.json["reliability"]["comparisons"]
    assert (finished.code, comparison["verdict"], comparison["withheld"]) == (
        18,
        "inconclusive",
        True,
    )
    summary = bench.read(finished.json["batch"]["manifestPath"].replace("batch.json", "summary.md"))
    assert "Unscored (b, 5 trials): Preparation" in summary


def test_a_budget_stops_it_and_cost_per_success_counts_the_failures(tmp_path):
    bench = Bench(tmp_path, agent={"output": "claude"})
    working = replay("claude-ok")
    bench.task("t", f"case $ARIADNE_TRIAL in 1) {working}; touch done;; 2) {working};; esac")
    stopped = bench.benchmark("t", "--trials=3", "--agent=a", "--max-cost=0.000001")
    first = agents_of(stopped)["a"]
    assert (stopped.code, first["passes"], first["unscoredOutcomes"]) == (18, 1, {"not_run": 2})
    cost = first["costUsdPerSuccess"]
    assert cost == first["costUsd"] > 0
    whole = agents_of(bench.ariadne("resume", "--json"))["a"]  # The third trial reports no cost.
    assert (whole["costUsdPerSuccess"], whole["costUsdPerSuccessAtLeast"]) == (None, 2 * cost)
    assert whole["costIsLowerBound"] and "costIsLowerBound" not in first
    assert re.search(r"Cost reported in all +at least \$", bench.inline("report").out)
