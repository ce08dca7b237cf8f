"""Planning, launching, watching and steering."""

import asyncio
import json
import os
import signal
import threading

import pytest

from ariadne_kit.app.run.detached import start_detached
from ariadne_kit.app.run.order import Order
from ariadne_kit.errors import AriadneError
from ariadne_kit.tui.screens import plan as launch
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.processes import alive, pids_in, wait_until
from tests.support.project import shell
from tests.support.streams import builtin, configure_agents, replay
from tests.tui.support import WAIT, release, use


def verdicts(project):
    return {e["taskId"]: e["state"] for e in project.events() if e["type"] == "task.finished"}


def test_a_planned_batch_is_watched_steered_and_outlives_the_interface(project):
    markup = r"printf '[bold]said[/] \033[2J\033]0;title\007plain\n'; echo complaint >&2"
    project.task("a-talker", f"{markup}; {WAIT}")
    project.task("b-victim", WAIT)
    project.task("c-dependent", dependsOn=["b-victim"])
    project.task("d-unchosen")
    project.write("README.md", "uncommitted\n")

    async def story(user):
        await user.sees("4 tasks", "Nothing has run yet")
        await user.press("p", "0 chosen", "a-talker")
        await user.press("a", "4 chosen")
        await user.press("x space j j space", "2 chosen, 1 needed", "[+] b-victim")
        await user.press("enter", "3 tasks to run", "uncommitted changes to README.md")
        await user.press("enter", "› Confirm", without=["Enter start"])
        await user.press("e", "Concurrency ← 4 →")
        await user.press("h j j j l", "← 3 →", "← allow →")
        await user.press("enter", "Start 3 tasks", "--concurrency=3 --allow-dirty-base")
        assert not (project.root / ".ariadne/batches").exists()
        await user.press("enter", "2 running")
        await user.press("g", "[bold]said[/] plain", without=["complaint", "title", "\x1b"])
        await user.press("e", "complaint", without=["said"])
        wait_until(lambda: pids_in(project.outside / "b-victim"))
        await user.press("j x", "Cancel b-victim?", "blocked: c-dependent")
        await user.press("enter", "Cancelled b-victim. That blocks c-dependent.")
        assert not alive(pids_in(project.outside / "b-victim"))
        await user.press("q", "Quit while work is running?")
        await user.pilot.press("enter")

    use(project, story)
    started = project.events()[0]
    assert started["plan"]["concurrency"] == 3
    assert os.getsid(started["owner"]["pid"]) == started["owner"]["pid"]
    assert alive(pids_in(project.outside / "a-talker"))

    async def come_back(user):
        await user.press("tab enter", "[bold]said[/] plain")
        release(project)
        await user.sees("1 passed", "R resume")
        await user.press("R", "2 tasks to run", "1 kept", "a-talker ✓ be kept")
        await user.press("enter", "ariadne resume", "Enter start")
        await user.press("enter", "3 passed", "A rerun all", without=["R resume"])

    use(project, come_back)
    assert verdicts(project) == {"b-victim": "succeeded", "c-dependent": "succeeded"}


def test_a_benchmark_from_elsewhere_is_attached_to_and_cancelled(project):
    project.task("slow", f"echo trial $ARIADNE_TRIAL here; {WAIT}", verify=["true"])
    process = project.fork("benchmark", "slow", "--trials", "2", "--concurrency", "2")

    async def story(user):
        await user.sees("● running benchmark: slow")
        await user.press("enter", "slow default #1", "slow default #2")
        await user.press("G", "trial 2 here")
        await user.press("ctrl+c", "Cancel the whole batch?")
        await user.press("escape", "2 running")
        await user.press("c enter", "2 interrupted", "R resume")

    use(project, story)
    assert project.finish(process).code == 130
    started, *others = project.events()
    events = [started | {"cluster": "local"}, *others]
    journal = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
    project.write(f".ariadne/batches/{started['batchId']}/events.jsonl", journal)

    async def as_if_from_a_cluster(user):
        await user.sees("R resume")
        await user.press("R", "2 trials to run", "on the cluster local")
        await user.press("e", "--cluster=local")
        await user.press("j l enter", "on this machine")

    use(project, as_if_from_a_cluster, batch_id=started["batchId"])


def test_two_agents_are_measured_and_what_is_complete_is_not_offered_for_resuming(project):
    config = json.loads(project.read("ariadne.yml"))
    project.write("ariadne.yml", json.dumps(config | {"agents": {"idle": {"command": shell(":")}}}))
    name = "a-task-whose-name-is-longer-than-a-narrow-terminal"
    project.task(name, "touch done", verify=["test -f done"])

    async def story(user):
        await user.press("p", "0 chosen")
        await user.press("m", "5 trials to run", "on this machine")
        await user.press("e", "Trials ← 5 →")
        await user.press("h h h h j j l", "--all --agent=default --agent=idle --trials=1")
        await user.press("enter", "2 trials to run")
        await user.press("enter", "Start 2 trials with default, idle?")
        await user.press("enter", "✓ measured", "A rerun all", without=["R resume"])
        await user.press("s", "default idle Pass rate 100% 0%")
        await user.resize(40, 30, "default Pass rate: 100%", "idle Pass rate: 0%")
        await user.press("escape", "… default #1", "… idle #1")
        await user.press("R", "BATCH_NOT_RESUMABLE")

    use(project, story)


def test_a_slow_start_does_not_keep_anyone_from_quitting(project, monkeypatch):
    project.task("one")
    released = threading.Event()
    monkeypatch.setattr(launch, "start_detached", lambda *_: released.wait(100))

    async def story(user):
        await user.press("p", "0 chosen")
        await user.press("enter", "1 task to run")
        await user.press("enter", "Enter start")
        await user.press("enter", "It goes on if you quit")
        await user.pilot.press("q")
        while user.pilot.app.return_code is None:
            await asyncio.sleep(0.05)

    try:
        use(project, story)
    finally:
        released.set()


def test_agents_show_their_transcript_and_never_zero_for_unknown(project):
    replies = [Reply("Let me look.", [Call("run_command", {"command": "cat README.md"})])]
    with ModelServer([*replies, Reply("Half a thought", ending="hang")]) as server:
        configure_agents(project, isolation="worktree", concurrency=3)
        config = json.loads(project.read("ariadne.yml"))
        project.write("ariadne.yml", json.dumps(config | {"agent": builtin(server)}))
        project.task("a", "Look around.")
        project.task("b", f"{replay('claude-ok')}; {WAIT}", agent="claude")
        project.task("c", replay("codex-ok"), agent="codex")

        async def story(user):
            await user.sees("3 tasks")
            await user.press("p", "0 chosen")
            await user.press("a enter", "3 tasks to run")
            await user.press("enter enter", "c cancel all")
            await user.press("g", "Let me look.", "$ cat README.md", "│ hello", "≥ 110 tokens")
            await user.press("j", "Editing.", "$ echo fixed >> a.txt", "$0.0017")
            await user.press("o", '"type":"result"')
            await user.press("j", "passed c", "cost unknown", without=["$0.00 "])
            await user.press("enter", "The agent's commands", "cost unknown")
            await user.press("t", "[agent] transcript")
            await user.press("escape c enter", "2 interrupted", "A rerun all")

        use(project, story)


def test_failures_are_rerun_after_a_preview(project):
    project.task("good")
    project.task("shaky", verify=['echo "missing file" >&2; test -e "$OUTSIDE/fixed"'])
    project.task("later", dependsOn=["shaky"])
    assert project.run().code == 12

    async def story(user):
        await user.press("h", "Batches: all (1)")
        await user.press("f f", "failed, not rerun (1)")
        await user.press("tab", "Attempts: all (2)")
        await user.press("f f", "Attempts: failed (1)")
        await user.press("enter", "Steps", "│ missing file")
        await user.press("tab", "[agent] verify 1 stdout", "Nothing on stdout.")
        await user.press("tab", "[verify 1] stderr", "It exited with 1.")
        await user.press("b b enter", "partially failed", "f rerun failed")
        await user.press("R", "Resume")
        for key, extent in (("F", "2 tasks"), ("A", "3 tasks"), ("B", "1 task"), ("f", "1 task")):
            await user.press("escape", "A rerun all")
            await user.press(key, f"{extent} to run")
        await user.press("enter", "--failed", "Enter start")
        (project.outside / "fixed").touch()
        project.task("shaky", verify=['test -e "$OUTSIDE/fixed"'])
        await user.press("enter", "The plan has just changed.")
        await user.press("enter", "✓ passed · ✓ 1 passed")
        await user.press("escape", "0 Failed batches", "rerun: shaky")

    use(project, story)


def test_a_batch_whose_process_dies_is_shown_as_abandoned(project):
    project.task("slow", WAIT)
    process = project.fork("run", "--no-bridge")
    wait_until(lambda: pids_in(project.outside / "slow"))

    async def story(user):
        await user.sees("1 running", "1 warning")
        await user.press("w", "no bridge in reach")
        await user.press("escape x enter", "runs without a bridge", "BRIDGE_NOT_FOUND")
        process.send_signal(signal.SIGKILL)
        project.finish(process)
        await user.press("escape", "abandoned", "No active runtime is attached", "R resume")

    use(project, story, batch_id=project.events()[0]["batchId"])


def test_a_detached_launch_refuses_as_the_command_does(project):
    project.task("one")
    project.write("msgspec.py", "raise SystemExit('a module of the project was imported')")
    with pytest.raises(AriadneError) as refusal:
        start_detached(project.root, Order(command="run"))
    assert refusal.value.code == "DIRTY_WORKTREE_BASE"
    assert "msgspec.py" in refusal.value.message
    assert "--allow-dirty-base" in refusal.value.correction
    assert refusal.value.exit_code == 4

    flags = {"allow_dirty_base": True, "failure_mode": "fail-fast", "agent": "default"}
    order = Order(command="run", tasks=("one",), config="ariadne.yml", **flags)
    started = start_detached(project.root, order)
    journal = project.read(f".ariadne/batches/{started.batch_id}/events.jsonl")
    plan = json.loads(journal.partition("\n")[0])["plan"]
    assert plan["planId"] == order.plan(project.root).plan.plan_id
