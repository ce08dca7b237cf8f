"""The real supervisor, reducer and scheduler, with attempts that only pass time on a mock clock."""

import itertools
from dataclasses import dataclass

import pytest
import trio
import trio.testing
from hypothesis import given, settings, strategies as st
from msgspec.structs import replace

from ariadne_kit.agent import Usage
from ariadne_kit.batch.supervisor import supervise
from ariadne_kit.errors import ExitCode
from ariadne_kit.project.config import AgentConfig, Config, Exec, Execution, Project, Retry, Task
from ariadne_kit.project.plan import Overrides, make_plan, workflow_units
from ariadne_kit.records import events as ev
from ariadne_kit.records.batch import batch_status, exit_code, record_of
from ariadne_kit.records.journal import close_abandoned, decode_event, unrecorded_result
from ariadne_kit.records.run import Environment, Outage
from ariadne_kit.records.state import UNFINISHED, BatchState
from ariadne_kit.runtime import Journal, Owner, current_actor, open_runtime, timestamp

RESULTS = {
    "pass": {"outcome": "passed"},
    "fail": {"outcome": "verification_failed", "retry_eligible": True},
    "policy": {"outcome": "policy_failed"},
    "writes": {"outcome": "policy_failed", "failed_policies": ("workspace.read-only",)},
    "setup": {"outcome": "preparation_failed"},
    "outage": {"outcome": "infra_failed", "outage": Outage(kind="outage", message="Down.")},
    "limit": {
        "outcome": "infra_failed",
        "outage": Outage(kind="limit", message="Limit.", reset_at=timestamp(500)),
    },
    "key": {"outcome": "infra_failed", "outage": Outage(kind="credentials", message="Bad key.")},
}


@dataclass
class Simulation:
    state: BatchState
    log: list
    lines: list

    @property
    def states(self):
        return {unit.task.id: unit.state for unit in self.state.units}

    def starts(self):
        return [(e.task_id, now) for now, e in self.log if isinstance(e, ev.AttemptStarted)]


def task(name, *needs, read_only=False, **retry):
    mode = "read-only" if read_only else "mutable"
    return Task(
        id=name, name=name, file=name, prompt="p", depends_on=needs, workspace_mode=mode,
        retry=Retry(**retry),
    )  # fmt: skip


def simulate(tasks, scripts=None, cancels=(), started=None, **overrides):
    """A script lists (what happens, seconds) for each try; after it, tries pass in a second."""
    config = Config(agents={"default": AgentConfig(command=Exec("true"))})
    project = Project(
        root=None, config_path="ariadne.yml", config=config, tasks={t.id: t for t in tasks},
        warnings=(),
    )  # fmt: skip
    plan = make_plan(project, list(project.tasks), Overrides(**overrides))
    first = ev.BatchStarted(
        batch_id="b", ariadne_version="0", environment=Environment.current(),
        owner=Owner.current(), config_path="ariadne.yml", fingerprints={}, plan=plan,
        units=workflow_units(plan), max_pause_ms=1_000_000,
    )  # fmt: skip

    async def main():
        zero = trio.current_time()

        def clock():
            return round(trio.current_time() - zero, 3)

        async def attempt(unit, event):
            script = (scripts or {}).get(event.task_id, [])
            what, seconds = ([*script[event.attempt - 1 :], ("pass", 1)])[0]
            with current_actor().interruptible():
                await trio.sleep(seconds)
                if what == "crash":
                    raise RuntimeError("a bug")
                result = unrecorded_result(event, "passed", "failed", what)
                usage = Usage(input_tokens=9, output_tokens=1)
                return replace(result, usage=usage, **RESULTS[what])
            return unrecorded_result(event, "interrupted", "interrupted", "Interrupted.")

        async def cancel(at, address):
            await trio.sleep(at)
            await root.cancel_address(address)

        async with open_runtime() as root, trio.open_nursery() as nursery:
            run = Simulation(None, [], [])

            def note(event, entry):
                run.log.append((clock(), event))
                run.lines.append(entry.data)

            with root.journal.listen(note):
                run.state = BatchState(root.emit(replace(first, **started or {})))
                with root.journal.listen(lambda event, _: run.state.apply(event)):
                    for at, address in cancels:
                        nursery.start_soon(cancel, at, address)
                    with trio.fail_after(10_000_000):
                        await supervise(run.state, attempt, clock)
            nursery.cancel_scope.cancel()
        return run

    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


def fold(lines):
    first, *rest = filter(None, map(decode_event, lines))
    state = BatchState(first)
    for event in rest:
        state.apply(event)
    return state


@st.composite
def scenarios(draw):
    names = [f"t{number}" for number in range(draw(st.integers(1, 8)))]
    tasks = [
        task(
            name,
            *(draw(st.sets(st.sampled_from(names[:index]), max_size=3)) if index else ()),
            read_only=draw(st.booleans()),
            attempts=draw(st.integers(1, 3)),
            delay_ms=draw(st.sampled_from([0, 1500])),
        )
        for index, name in enumerate(names)
    ]
    step = st.tuples(st.sampled_from(["pass", "fail", "crash", *RESULTS]), st.integers(1, 4))
    addresses = ["batch", *(f"batch/{name}{n}" for name in names for n in ("", "/1"))]
    return {
        "tasks": tasks,
        "scripts": {name: draw(st.lists(step, max_size=3)) for name in names},
        "cancels": draw(
            st.lists(st.tuples(st.integers(0, 9), st.sampled_from(addresses)), max_size=2)
        ),
        "concurrency": draw(st.integers(1, 4)),
        "isolation": draw(st.sampled_from(["shared", "worktree"])),
        "failure_mode": draw(st.sampled_from(["continue", "fail-fast"])),
    }


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(scenarios())
def test_the_rules_hold_on_any_graph_with_any_failures_and_cancellations(scenario):
    run = simulate(**scenario)
    units = run.state.units
    running, verdicts, cancelled, last = set(), {}, set(), {}
    stopped, paused_until = False, 0
    for now, event in run.log:
        match event:
            case ev.AttemptStarted(unit=index):
                assert not stopped and index not in verdicts and event.task_id not in cancelled
                assert all(verdicts.get(need) == "succeeded" for need in units[index].spec.needs)
                assert index not in running and timestamp(now) >= str(paused_until)
                assert index not in last or last[index].retry_eligible or last[index].outage
                running.add(index)
                assert len(running) <= scenario["concurrency"]
                assert len(running) == 1 or not any(units[i].spec.exclusive for i in running)
            case ev.AttemptFinished(unit=index):
                running.remove(index)
                last[index] = event.result
            case ev.TaskFinished(unit=index):
                assert index not in running
                assert index not in verdicts or "PARALLEL_SAFETY" in event.reason
                verdicts[index] = event.state
            case ev.TaskCancelled():
                cancelled.add(event.task_id)
            case ev.AgentPaused():
                paused_until = event.until
            case ev.BatchStopping() | ev.AgentStopped():
                stopped = True
    assert not running and len(verdicts) == len(units)
    for unit in units:
        needs = [units[index].state for index in unit.spec.needs]
        assert sum(a.outage is None for a in unit.attempts) <= unit.task.retry.attempts
        assert unit.state != "blocked" or set(needs) - {"succeeded", "skipped"}
        assert unit.state != "skipped" or stopped
        assert unit.state != "succeeded" or set(needs) <= {"succeeded"}
        assert unit.state != "succeeded" or unit.attempts[-1].outcome == "passed"
    everything_passed = all(unit.state == "succeeded" for unit in units)
    assert exit_code(run.state) != ExitCode.OK or everything_passed
    assert record_of(fold(run.lines)).tasks == record_of(run.state).tasks


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(scenarios())
def test_a_journal_cut_off_anywhere_folds_to_an_end(scenario):
    lines = simulate(**scenario).lines
    for length in range(1, len(lines)):
        state = fold(lines[:length])
        passed = [u.index for u in state.units if u.state == "succeeded" and not u.spoiled_by]
        close_abandoned(state, lambda started: None)
        assert batch_status(state) == "abandoned"
        assert not any(unit.state in UNFINISHED for unit in state.units)
        assert all(state.units[index].state == "succeeded" for index in passed)


def test_an_attempt_that_was_lost_on_a_worker_may_have_spent_unheard():
    lines = simulate([task("a")]).lines
    state = fold(lines[: 1 + next(n for n, line in enumerate(lines) if b"attempt.started" in line)])
    (run_id,) = state.running
    state.apply(ev.AttemptPlaced(task_id="a", run_id=run_id, worker="one"))
    close_abandoned(state, lambda _: None)
    assert state.tokens_unknown and record_of(state).summary.usage == Usage()


def test_a_mutable_task_waits_for_an_idle_tree_and_is_not_overtaken():
    tasks = [task("a", read_only=True), task("b"), task("c", read_only=True)]
    tasks.append(task("d", read_only=True))
    assert simulate(tasks, concurrency=4).starts() == [("a", 0), ("b", 1), ("c", 2), ("d", 2)]
    assert {at for _, at in simulate(tasks, concurrency=4, isolation="worktree").starts()} == {0}


@pytest.mark.limit("Tries of a task / delay between them")
def test_exponential_delays_hold_no_slot_and_stop_growing_at_an_hour():
    flaky = task("a", attempts=4, delay_ms=1_000_000, backoff="exponential")
    run = simulate([flaky, task("b")], {"a": [("fail", 1)] * 3})
    assert run.starts() == [("a", 0), ("b", 1), ("a", 1001), ("a", 3002), ("a", 6603)]
    assert batch_status(run.state) == "succeeded_with_warnings"


def test_fail_fast_lets_running_tasks_finish_and_drops_pending_retries():
    tasks = [task("a"), task("b"), task("c", attempts=2, delay_ms=9000), task("d", "a")]
    run = simulate(
        [*tasks, task("e", "b")],
        {"a": [("fail", 2)], "b": [("pass", 5)], "c": [("fail", 1)]},
        concurrency=3, isolation="worktree", failure_mode="fail-fast",
    )  # fmt: skip
    assert list(run.states.values()) == ["failed", "succeeded", "failed", "blocked", "skipped"]


def test_a_pending_task_can_be_cancelled_without_stopping_even_a_fail_fast_batch():
    tasks = [task("a"), task("b"), task("c", "b"), task("d")]
    run = simulate(tasks, cancels=[(0.5, "batch/b")], failure_mode="fail-fast")
    assert list(run.states.values()) == ["succeeded", "interrupted", "blocked", "succeeded"]


def test_cancelling_a_task_that_waits_to_be_retried_wakes_the_batch():
    tasks = [task("a", attempts=2, delay_ms=20_000), task("b", "a")]
    run = simulate(tasks, {"a": [("fail", 1)]}, cancels=[(2, "batch/a")])
    assert run.states == {"a": "interrupted", "b": "blocked"}
    assert max(now for now, _ in run.log) < 3


def test_one_attempts_bug_is_its_own():
    run = simulate([task("a", attempts=3), task("b")], {"a": [("crash", 1)]})
    assert run.states == {"a": "failed", "b": "succeeded"}
    assert run.state.units[0].reason == "RuntimeError: a bug"
    assert exit_code(run.state) == ExitCode.INTERNAL


def test_a_read_only_task_that_writes_fails_all_that_overlapped_it():
    tasks = [task(name, read_only=True) for name in "abc"] + [task("d", "b"), task("e")]
    run = simulate(tasks, {"a": [("writes", 2)], "c": [("pass", 3)]}, concurrency=3)
    assert list(run.states.values()) == ["failed", "failed", "failed", "blocked", "succeeded"]


def test_an_outage_backs_off_uses_no_retry_and_has_a_limit():
    run = simulate([task("a"), task("b")], {"a": [("outage", 1)] * 3})
    assert run.starts() == [("a", 0), ("a", 2), ("a", 5), ("a", 10), ("b", 11)]
    run = simulate([task("a"), task("b")], {"a": [("outage", 1)] * 99})
    assert run.states == {"a": "failed", "b": "skipped"}
    assert run.starts()[-1][1] <= 1001 and exit_code(run.state) == ExitCode.UNFINISHED


@pytest.mark.limit("One pause for a limit or outage without a reset time")
@pytest.mark.limit("Waiting for one agent's provider")
def test_pauses_stop_doubling_at_five_minutes_and_end_after_six_hours():
    patience = {"max_pause_ms": Execution().max_pause_ms}
    run = simulate([task("a")], {"a": [("outage", 0)] * 999}, started=patience)
    times = [now for _, now in run.starts()]
    pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert pauses[:10] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300] and max(pauses) == 300
    assert 6 * 3600 - 300 < times[-1] <= 6 * 3600
    assert exit_code(run.state) == ExitCode.UNFINISHED


def test_a_limit_is_waited_out_and_a_bad_key_is_not():
    assert simulate([task("a")], {"a": [("limit", 1)]}).starts() == [("a", 0), ("a", 500)]
    assert simulate([task("a"), task("b")], {"a": [("key", 1)]}).starts() == [("a", 0)]


def test_a_trial_is_one_try_and_an_unscored_one_is_rerun_twice():
    scripts = {"a": [("fail", 1)], "b": [("setup", 1), ("limit", 1), *[("setup", 1)] * 9]}
    run = simulate([task("a", attempts=5), task("b")], scripts, started={"kind": "trials"})
    assert [len(unit.attempts) for unit in run.state.units] == [1, 4]


def test_a_budget_stops_new_work():
    run = simulate(list(map(task, "abcd")), started={"budget": ev.Budget(max_tokens=20)})
    assert list(run.states.values()) == ["succeeded", "succeeded", "skipped", "skipped"]
    assert (batch_status(run.state), exit_code(run.state)) == ("incomplete", ExitCode.UNFINISHED)


def test_a_deadline_lets_running_work_end_and_starts_nothing():
    started = {"budget": ev.Budget(deadline=timestamp(30))}
    run = simulate([task("a"), task("b", "a"), task("c")], {"a": [("pass", 60)]}, started=started)
    assert run.states == {"a": "succeeded", "b": "skipped", "c": "skipped"}
    assert (batch_status(run.state), exit_code(run.state)) == ("incomplete", ExitCode.UNFINISHED)

    paused = simulate([task("a")], {"a": [("limit", 1)]}, started=started)
    assert paused.log[-1][0] == 30 and paused.state.stopping.reason == "deadline"

    in_time = simulate([task("a")], {"a": [("pass", 60)]}, started=started)
    assert batch_status(in_time.state) == "succeeded"


def test_a_long_chain_is_blocked_without_recursion():
    names = [f"t{number:04}" for number in range(3000)]
    chain = [task(names[0]), *(task(b, a) for a, b in itertools.pairwise(names))]
    record = record_of(simulate(chain, {names[0]: [("policy", 1)]}).state)
    assert record.summary.blocked == 2999 and record.tasks[-1].final_outcome == "policy_failed"


def test_an_attempt_finishes_only_once_its_start_is_on_the_disk(monkeypatch):
    synced = []

    async def sync(journal):
        synced.append(journal.last_seq)

    monkeypatch.setattr(Journal, "sync", sync)
    tasks = [task("a", read_only=True), task("b", read_only=True), task("c", "b", read_only=True)]
    run = simulate(tasks, {"b": [("pass", 2)]}, concurrency=2)
    starts = {e.task_id: e.seq for _, e in run.log if isinstance(e, ev.AttemptStarted)}
    ends = {e.task_id: e.seq for _, e in run.log if isinstance(e, ev.AttemptFinished)}
    assert all(any(starts[name] <= seq < ends[name] for seq in synced) for name in "abc")
    # The sync at the end of `a` has already covered the start of `b`.
    assert not any(ends["a"] < seq < ends["b"] for seq in synced)
