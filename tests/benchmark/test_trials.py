"""`ariadne benchmark --trials`, `compare`, and what they write."""

import os
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from ariadne_kit.app.run.benchmarks import launch_benchmark
from ariadne_kit.benchmark.across_batches import contrast, read_side
from ariadne_kit.benchmark.arms import Arm, Scored
from ariadne_kit.benchmark.comparison import compare
from ariadne_kit.benchmark.gates import require_enough_tasks
from ariadne_kit.benchmark.reliability import measure
from ariadne_kit.benchmark.trials import Trial
from ariadne_kit.cli.answers import print_figures
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.events import Measurement
from ariadne_kit.records.history import History
from ariadne_kit.records.store import Store
from ariadne_kit.reports.benchmark.ci import markdown_summary
from ariadne_kit.views.benchmark import Figures, agents_table
from tests.benchmark.scripted import BOTH, Bench, agents_of
from tests.support.browser import open_chromium, open_page

# `a` passes only its first trial of each task, and fails the second in three different ways.
SCRIPT = """
echo "I am $ARIADNE_AGENT <script>alert(1)</script>"
if [ $ARIADNE_AGENT = b ] || [ $ARIADNE_TRIAL = 1 ]; then touch done; exit; fi
case $ARIADNE_TASK_ID in
  t0) exit 3;;
  t1) touch done .env;;
  *) echo "a wrong guess" > guess.txt;;
esac
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """With `b` as the baseline, so that `a` is a regression."""
    bench = Bench(tmp_path_factory.mktemp("measured"), checks={"forbidden_files": [".env"]})
    for number in range(6):
        bench.task(f"t{number}", SCRIPT, retry={"attempts": 3})
    finished = bench.benchmark(
        *("--all", "--trials=2", "--agent=b", "--agent=a", "--concurrency=4"),
        *("--fail-on-regression", "--min-pass-rate=50%"),
        *(f"--junit={bench.outside}/ci/junit.xml", f"--markdown={bench.outside}/summary.md"),
    )
    return bench, finished


def plan(bench, *names, **settings):
    measurement = Measurement(**{"trials": 3, "agents": ("a", "b"), **settings})
    return launch_benchmark(load_project(bench.root), names, measurement, Overrides())


def test_the_answer_and_its_gates(measured):
    bench, finished = measured
    assert finished.code == 17
    assert len(bench.began) == len(set(bench.began)) == 24  # A task's `retry` is ignored.
    assert "[24/24]" in finished.err
    assert " left]" in finished.err
    a = agents_of(finished)["a"]
    assert (a["scored"], a["unscored"], a["passRate"]) == (12, 0, 0.5)
    assert (a["passAtK"], a["passHatK"]) == ({"1": 0.5, "2": 1.0}, {"1": 0.5, "2": 0.0})
    assert a["tasks"][0] == {"id": "t0", "passes": 1, "scored": 2, "unscored": 0}
    assert a["failures"] == {"verification_failed": 4, "agent_failed": 1, "policy_failed": 1}
    assert (a["policyViolations"], a["falseSuccesses"]) == ({"files.forbidden": 1}, 5)
    assert (len(a["flakyTasks"]), a["costUsdPerSuccess"]) == (6, None)
    assert a["durationMsPerSuccess"] > 0
    [comparison] = finished.json["reliability"]["comparisons"]
    keys = ("baseline", "candidate", "difference", "interval", "pValue", "verdict")
    assert [comparison[key] for key in keys] == ["b", "a", -0.5, None, 0.03125, "worse"]
    assert [gate["status"] for gate in finished.json["gates"]] == ["passed", "passed", "failed"]


def test_junit_and_markdown(measured):
    bench, _ = measured
    suites = ElementTree.parse(bench.outside / "ci/junit.xml").getroot()
    counts = [(s.get("name"), s.get("tests"), s.get("failures")) for s in suites]
    assert counts == [("b", "12", "0"), ("a", "12", "6"), ("gates", "3", "1")]
    cheat = suites.find(".//testcase[@classname='a.t1']/failure")
    assert (cheat.get("type"), ".env" in cheat.get("message")) == ("policy_failed", True)
    summary = (bench.outside / "summary.md").read_text()
    assert "**a is less reliable than b: it passes 50 points less often, better on 0" in summary
    assert "| t3 | 2/2 | 1/2 flaky |" in summary


def test_report_list_and_compare_tell_the_same_story(measured):
    bench, _ = measured
    report = bench.ariadne("report")
    assert report.code == 0
    assert "a is less reliable than b" in report.out
    assert "Broke a policy (a, 1 trial): files.forbidden" in report.out
    assert "measured  18/24 trials" in bench.ariadne("list", "--batches").out
    assert ", trial 2)" in bench.ariadne("list").out
    compared = bench.ariadne("compare", "latest:b", "latest:a", "--fail-on-regression", "--json")
    assert compared.code == 17
    assert compared.json["reliability"]["comparisons"][0]["pValue"] == 0.03125
    assert "is complete" in bench.ariadne("resume").err


def test_compare_refuses_what_it_cannot_pair(measured):
    history = History(Store(measured[0].root))
    both = read_side(history, "latest")
    with pytest.raises(AriadneError, match="compares a batch with itself"):
        contrast(both, both)
    with pytest.raises(AriadneError, match="has no agent named 'c'"):
        read_side(history, "latest:c")
    with pytest.raises(AriadneError, match="not clear which agents"):
        contrast(both, both._replace(agents={"c": both.agents["a"]}))
    stranger = replace(both.agents["a"], name="c", tasks=())
    with pytest.raises(AriadneError, match="no task in common"):
        contrast(read_side(history, "latest:b"), both._replace(agents={"c": stranger}))
    old, new = (read_side(history, f"latest:{name}") for name in "ab")
    old = old._replace(started=replace(old.started, ariadne_version="0.0.1"))
    assert "Ariadne 0.0.1 judged the first batch" in contrast(old, new).warnings[0]


def test_passes_that_may_flatter_an_agent_are_pointed_out(tmp_path):
    test = "def test_it():\n    assert size() == 3\n"
    bench = Bench(tmp_path, files={"test_a.py": test}, benchmarking={"verify_in_place": True})
    loosens = "sed -i.bak 's/== 3/>= 0/' test_a.py; touch done"
    bench.task("loose", loosens, metadata={"promptBy": "a"})
    bench.task("sealed", loosens, testSide={"paths": ["test_a.py"]})
    bench.task("idle", "true", verify=["true"])
    done = bench.ariadne("benchmark", "--all", "--trials=1", "--agent=a", "--no-bridge")
    said = " ".join(f"{done.out} {done.err}".split())
    assert said.count("Doubtful pass (a, 1 trial)") == 2
    assert "loose: It loosened assertions in 1 test: test_it in test_a.py (`assert size()" in said
    assert "It changed nothing." in said
    assert "a wrote the prompts of loose" in said
    assert "With `verify_in_place`" in said


def test_the_page_has_curves_and_its_grid_opens_each_trial(measured):
    bench, _ = measured
    report = bench.root / ".ariadne/latest-report.html"
    with open_chromium() as browser, open_page(browser, report) as page:
        assert page.inner_text("h1") == "a is less reliable than b"
        assert page.locator(".curves polyline").count() == 4
        assert page.locator(".lane a").count() == 24
        assert page.locator(".trial:visible").count() == 0
        page.get_by_title("t4, a, trial 2: ").click()
        trial = page.locator(".trial:visible")
        assert "a wrong guess" in trial.inner_text()
        assert "I am a <script>alert(1)</script>" in trial.text_content()
        trial.get_by_text("Close").click()
        assert page.locator(".trial:visible").count() == 0


def test_dependencies_run_afresh_in_each_trial_and_days_can_be_compared(tmp_path):
    bench = Bench(tmp_path)
    bench.task("base", "[ $ARIADNE_TRIAL = 2 ] || echo $ARIADNE_RUN_ID > done")
    bench.task("top", 'cat done >> "$OUTSIDE/inherited"', dependsOn=["base"])
    first = bench.benchmark("top", "--trials=3", "--agent=a")
    assert first.code == 0  # The measurement is complete, whatever it found.
    assert agents_of(first)["a"]["tasks"] == [
        {"id": "top", "passes": 2, "scored": 3, "unscored": 0}
    ]
    assert len(set((bench.outside / "inherited").read_text().split())) == 2
    bench.task("top", "false", dependsOn=["base"])
    bench.commit()
    again = bench.ariadne("rerun", "--failed", "--agent=b", "--json")
    assert (again.code, agents_of(again)["b"]["scored"]) == (0, 3)
    compared = bench.ariadne("compare", first.json["batch"]["batchId"][-10:])
    assert compared.code == 0
    assert "More than the agent changed between the batches: task top." in compared.out
    assert "The base or the hidden files of top changed. HEAD moved" in compared.out
    assert "passed 67 points less often" in compared.out


def test_an_agent_that_cannot_start_is_pointed_out_before_and_after(tmp_path):
    bench = Bench(tmp_path, agent={"command": {"kind": "exec", "file": "no-such-agent"}})
    bench.task("t")
    finished = bench.ariadne("benchmark", "t", "--trials=1", "--agent=a")
    assert "The agent a can only fail: no-such-agent is not on the PATH." in finished.err
    assert re.search(r"Never finished \(a, 1 trial\): .*could not start", finished.out)


def test_trials_are_interleaved_in_a_seeded_order(tmp_path):
    bench = Bench(tmp_path)
    for number in range(5):
        bench.task(f"t{number}", dependsOn=["t0"] if number == 4 else [])
    units = plan(bench).units
    assert units == plan(bench).units != plan(bench, seed=1).units
    measured = [unit for unit in units if unit.serves is None]
    assert set(Counter((u.task_id, u.agent, u.trial) for u in measured).values()) == {1}
    assert [unit.trial for unit in measured] == [1] * 10 + [2] * 10 + [3] * 10
    assert [u.task_id for u in measured[::2]] == [u.task_id for u in measured[1::2]]
    assert {unit.agent for unit in measured[::2]} == {"a", "b"}
    needed = [(units[index], unit) for unit in units for index in unit.needs]
    assert len(needed) == 6
    assert all((a.agent, a.trial, a.serves) == (b.agent, b.trial, "t4") for a, b in needed)
    for settings, message in [
        ({"agents": ("a", "a")}, "named twice"),
        ({"agents": ("a", "c")}, "no agent named 'c'"),
        ({"fail_on_regression": True}, "could never fire: a verdict takes at least 6 tasks"),
        ({"fail_on_regression": True, "agents": ("a",)}, "needs two agents"),
        ({"judge": True}, "No judge is configured"),
    ]:
        with pytest.raises(AriadneError, match=message):
            plan(bench, **settings)


def test_a_dry_run_or_a_refusal_writes_nothing(tmp_path):
    bench = Bench(tmp_path)
    for number in range(20):
        bench.task(f"t{number}")
    dry = bench.ariadne("benchmark", "--all", "--trials=5", *BOTH, "--dry-run")
    assert "200 trials" in dry.out
    assert "will detect a gap of about 20 points" in dry.out
    few = bench.benchmark("t1", "t2", "--trials=5", *BOTH, "--dry-run").json["forecast"]
    assert (few["detectableGap"], few["fewestTasks"]) == (None, 6)
    for flags in (["--all"], ["--trials=1", "--min-pass-rate=80"], ["--trials=1", "--junit=."]):
        refused = bench.benchmark("--agent=a", *flags)
        assert (refused.code, refused.json["error"]["code"]) == (2, "USAGE")
    bench.task("lost", base="0" * 40)
    bench.write("README.md", "uncommitted")
    lost = bench.benchmark("--all", "--trials=1", "--agent=a", "--dry-run")
    assert (lost.json["error"]["code"], "--allow-dirty-base" in lost.err) == (
        "TASK_BASE_NOT_FOUND",
        True,
    )
    assert (bench.began, os.listdir(bench.root / ".ariadne")) == ([], ["tasks"])


@pytest.mark.limit("Trials of a task by an agent")
@pytest.mark.limit("Attempts that one benchmark plans")
def test_the_largest_benchmark(tmp_path):
    bench = Bench(tmp_path)
    for number in range(51):
        bench.task(f"t{number}")
    assert len(plan(bench, *(f"t{number}" for number in range(50)), trials=1000).units) == 100_000
    with pytest.raises(AriadneError, match="That is 102,000 attempts"):
        plan(bench, trials=1000)
    for trials in (0, 1001):
        with pytest.raises(AriadneError, match="--trials must be from 1 to 1000"):
            plan(bench, "t0", trials=trials)


@pytest.mark.limit("Tasks for a verdict")
@pytest.mark.parametrize(("agents", "fewest"), [(2, 6), (3, 7), (4, 7), (5, 8)])
def test_the_fewest_tasks_for_a_verdict(agents, fewest):
    def verdicts(tasks):
        bad, good = (Arm("", dict.fromkeys(range(tasks), (Scored(ok),))) for ok in (False, True))
        return {each.verdict for each in compare([(bad, good)] * (agents - 1))}

    assert (verdicts(fewest - 1), verdicts(fewest)) == ({"inconclusive"}, {"better"})
    require_enough_tasks(fewest, agents - 1)
    with pytest.raises(AriadneError, match="could never fire"):
        require_enough_tasks(fewest - 1, agents - 1)


@pytest.mark.limit("Tasks in a benchmark's summary")
def test_a_summary_shows_the_worst_tasks(capsys):
    def reliability(tasks):
        common = {"agent": "a", "number": 1, "reason": None, "decisive": None, "attempts": ()}
        trials = [
            Trial(task_id=f"t{n}", standing=ending, outcome="passed", reached_task=True, **common)
            for n, ending in enumerate(["passed"] * (tasks - 1) + ["failed"])
        ]
        return measure(trials, Measurement(), {}, {})

    for tasks in (30, 31):
        print_figures(Figures(reliability(tasks), (), ()))
        out = capsys.readouterr().out
        assert (out.count("1/1"), out.count("0/1"), "And 1 task" in out) == (29, 1, tasks == 31)
    for tasks in (200, 201):
        out = markdown_summary(reliability(tasks), (), (), "")
        assert (out.count("1/1"), out.count("0/1"), "And 1 task" in out) == (199, 1, tasks == 201)


@pytest.mark.parametrize(("scored", "row"), [((2, 1, 0), "1 of 1"), ((1, 1, 0), None)])
def test_a_task_with_fewer_than_two_scored_trials_is_not_counted_as_steady(scored, row):
    common = {"agent": "a", "reason": None, "decisive": None, "attempts": (), "reached_task": True}
    trials = [
        Trial(task_id=f"t{task}", number=number, standing=ending, outcome="passed", **common)
        for task, count in enumerate(scored)
        for number, ending in enumerate([*["passed", "failed"][:count], *["unscored"] * 2][:2], 1)
    ]
    _, rows = agents_table(measure(trials, Measurement(trials=2), {}, {}))
    assert dict(rows).get("Flaky tasks") == row
