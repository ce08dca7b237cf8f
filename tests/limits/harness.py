"""The limits of running tasks and of reading YAML, at their true values."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import nullcontext

import pytest
import trio
import trio.testing

from ariadne_kit.app.run.batch import run_batch
from ariadne_kit.app.run.bridge import BridgeOptions
from ariadne_kit.app.run.launch import launch_workflow
from ariadne_kit.documents import parse_yaml
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.locks import hold_checkout
from ariadne_kit.records.store import Store
from ariadne_kit.repo import administration as _administration
from ariadne_kit.runtime import Event, Journal, _warden, _wardens
from tests.support.processes import alive, pids_in, wait_until
from tests.support.project import Project, shell

MIB = 2**20


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    return project


def refusal(project):
    with pytest.raises(AriadneError) as caught:
        load_project(project.root)
    return caught.value


async def run_here(project):
    """The first task's attempts, from a batch in this process."""
    launch = launch_workflow(load_project(project.root), [], Overrides())
    state, _ = await run_batch(
        launch, bridge=BridgeOptions(enabled=False), watch=lambda *_: nullcontext(), warn=print
    )
    return state.units[0].attempts


@pytest.mark.limit("Concurrency", seconds=150, mib=2048)
def test_256_attempts_run_at_once_and_257_are_refused(project):
    # Each waits at a closed gate, which opens only once all have arrived.
    os.mkfifo(gate := project.outside / "gate")
    wait = 'exec 3< "$OUTSIDE/gate"; echo $$ >> "$OUTSIDE/pids"; exec cat <&3'
    project.configure(agent={"command": shell(wait)}, isolation="worktree", concurrency=256)
    for number in range(256):
        project.task(f"t{number}")
    with open(gate, "r+b", buffering=0):
        process = project.start("run", "--json", "--quiet")
        wait_until(lambda: len(pids_in(project.outside / "pids")) == 256, 120)
    assert project.finish(process).json["summary"]["succeeded"] == 256
    assert "from 1 to 256" in project.run("--concurrency", "257").err
    project.configure(concurrency=257)
    assert refusal(project).field == "execution.concurrency"


@pytest.mark.limit("Tries of a task / delay between them")
def test_ten_tries_are_made_and_more_are_refused(project):
    project.task("a", "false", retry={"attempts": 10})
    assert project.run().tasks["a"]["attempts"] == 10
    project.task("a", retry={"attempts": 11})
    assert refusal(project).field == "retry.attempts"
    project.task("a", retry={"delayMs": 3_600_001})
    assert refusal(project).field == "retry.delayMs"


@pytest.mark.limit("Any timeout / the grace period")
def test_the_longest_timeout_and_grace_period_work(project):
    project.task("a", timeoutMs=86_400_000)
    project.configure(agent={"timeout_ms": 86_400_000}, termination_grace_ms=30_000)
    assert project.run().code == 0
    project.configure(agent={"timeout_ms": 86_400_001})
    assert refusal(project).field == "agent.timeout_ms"
    project.configure(termination_grace_ms=30_001)
    assert refusal(project).field == "execution.termination_grace_ms"


@pytest.mark.limit("One stream of a command's output, on disk")
@pytest.mark.limit("Its preview in a record")
def test_two_gigabytes_of_output_keep_their_two_ends(project):
    project.task("a", "echo first; yes | head -c 2000000000; echo last")
    agent = project.record(project.run().tasks["a"])["results"][0]["agent"]
    log = (project.root / agent["stdoutArtifact"]).read_bytes()
    start, _, end = log.partition(b" bytes of output left out here]\n")
    assert 16 * MIB - 1024 < len(log) <= 16 * MIB and len(end) == 256 * 1024
    assert start.startswith(b"first\n") and end.endswith(b"last\n")
    preview = agent["stdoutPreview"]
    assert (preview["head"], preview["tail"]) == (log[:4096].decode(), log[-12288:].decode())


@pytest.mark.limit("The prompt in `ARIADNE_TASK_PROMPT`")
def test_the_longest_prompt_that_fits_a_variable_and_one_byte_more(project):
    longest = 128 * 1024 - len("ARIADNE_TASK_PROMPT=\0")
    script = 'cmp - "$ARIADNE_TASK_PROMPT_FILE" && echo ${#ARIADNE_TASK_PROMPT}'
    project.configure(agent={"command": shell(script + ' > "$OUTSIDE/$ARIADNE_TASK_ID"')})
    for name, size in (("fits", longest), ("over", longest + 1), ("most", 16 * MIB - 100)):
        project.task(name, "x" * size)
    assert project.run().code == 0
    lengths = {path.name: int(path.read_text()) for path in project.outside.iterdir()}
    assert lengths == {"fits": longest, "over": 0, "most": 0}


@pytest.mark.limit("Output quoted in retry feedback")
def test_feedback_quotes_the_ends_of_four_commands(project):
    project.configure(agent={"command": shell('cat > "$OUTSIDE/prompt"')})
    flood = "head -c 1000000 /dev/zero | tr '\\0' '\\{0}'"
    checks = [f"{flood.format(o)}; {flood.format(o)} >&2; false" for o in range(101, 106)]
    project.task("a", verify=checks, retry={"attempts": 2, "feedback": True})
    project.run()
    lines = (project.outside / "prompt").read_text().splitlines()
    assert [line for line in lines if len(line) > 500] == [c * 4000 for c in "AABBCCDD"]


@pytest.mark.limit("Events kept outside a batch")
def test_large_events_leave_memory_at_sixteen_mebibytes():
    class Said(Event, frozen=True, kw_only=True, tag="said"):
        text: str

    journal = Journal()
    for _ in range(2000):
        journal.append(Said(text="x" * (MIB - 200)), "")
    assert journal.cursor(1984)
    with pytest.raises(AriadneError, match="the oldest is 1985"):
        journal.cursor(1983)


@pytest.mark.limit("KILL, for a process that will not die")
async def test_a_process_that_outlasts_kill_fails_its_attempt_for_good(project, monkeypatch):
    """A warden whose signals have no effect stands for a process in uninterruptible sleep."""
    script = project.outside / "warden.py"
    with open(_warden.__file__) as source:
        script.write_text(source.read().replace("for number in signals:", "for number in ():"))
    monkeypatch.setattr(_warden, "__file__", str(script))
    monkeypatch.setattr(_wardens, "_idle", [])
    project.task("a", 'sleep 50 & echo $! >> "$OUTSIDE/pids"', retry={"attempts": 2})
    try:
        (attempt,) = await run_here(project)
    finally:
        for pid in alive(pids_in(project.outside / "pids")):
            os.kill(pid, signal.SIGKILL)
    assert attempt.outcome == "agent_failed" and "could not be cleaned up" in attempt.failure
    assert attempt.duration_ms >= 5000


@pytest.mark.limit("Saving the work of a cancelled attempt", seconds=150)
def test_a_cancelled_attempt_whose_snapshot_hangs_is_still_recorded(project):
    project.git("config", "filter.slow.clean", 'echo $$ >> "$OUTSIDE/pids"; exec sleep 140')
    project.configure(isolation="worktree")
    project.write(".gitattributes", "made filter=slow\n")  # The agent's own would be overruled.
    project.commit()
    project.task("a", "echo work > made")
    process = project.start("run", "--json")
    filters = wait_until(lambda: pids_in(project.outside / "pids"))
    began = time.monotonic()
    process.send_signal(signal.SIGINT)
    run = project.finish(process)
    assert time.monotonic() - began >= 60 and (run.code, alive(filters)) == (130, [])
    record = project.record(run.tasks["a"])
    assert (record["status"], record["results"][0]["trace"]["taskChanges"]) == ("interrupted", [])
    assert (project.root / record["workspace"]["workspacePath"] / "made").exists()


@pytest.mark.limit("Removing a workspace")
def test_a_workspace_that_takes_too_long_to_remove_is_left_for_clean(project, monkeypatch):
    """A removal that blocks stands for a stuck disk."""
    clock, unstuck = trio.testing.MockClock(rate=1), threading.Event()

    def stuck(_):
        trio.from_thread.run_sync(clock.jump, 300)
        unstuck.wait()

    monkeypatch.setattr(_administration, "remove_large_tree", stuck)
    project.configure(isolation="worktree")
    project.task("a")
    (attempt,) = trio.run(run_here, project, clock=clock)
    unstuck.set()
    assert attempt.outcome == "passed" and "ariadne worktree clean" in attempt.warnings[0]
    # This process stands for the command, which would have ended by now.
    for claim in project.root.glob(".ariadne/scratch/*/owner.json"):
        claim.write_text(json.dumps({**json.loads(claim.read_text()), "identity": "another"}))
    assert project.ariadne("worktree", "clean").code == 0
    assert len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.limit("Waiting for a killed batch's processes to end")
async def test_the_lock_of_a_dead_batch_is_awaited_for_forty_seconds(project, autojump_clock):
    store = Store(project.root)
    store.prepare()
    with subprocess.Popen(["true"]) as dead:
        pass
    async with hold_checkout(store):
        lock = store.home / "locks/checkout.lock"
        lock.write_text(json.dumps({**json.loads(lock.read_text()), "pid": dead.pid}))
        with pytest.raises(AriadneError, match="CHECKOUT_BUSY"):
            async with hold_checkout(store):
                pass
    assert 40 <= trio.current_time() < 41


def read(text):
    return parse_yaml(text, source="a.yml", code_prefix="TASK").data


@pytest.mark.limit("Size of a YAML file (configuration, task, graph), also after alias expansion")
def test_yaml_of_sixteen_mebibytes():
    assert len(read("x" * (16 * MIB))) == 16 * MIB
    with pytest.raises(AriadneError, match="at most 16 MiB"):
        read("x" * (16 * MIB + 1))


@pytest.mark.limit("Nesting in a YAML file")
def test_yaml_a_hundred_levels_deep():
    assert str(read("[" * 100 + "]" * 100)).count("[") == 100
    with pytest.raises(AriadneError, match="at most 100 levels"):
        read("[" * 101 + "]" * 101)


@pytest.mark.limit("Keys and values in a YAML file")
def test_yaml_of_a_million_values():
    assert len(read("- []\n" * 999_999)) == 999_999
    with pytest.raises(AriadneError, match="too many values"):
        read("- 1\n" * 1_000_000)
    assert len(read("- &a x\n" + "- *a\n" * 100_000)) == 100_001
    with pytest.raises(AriadneError, match="aliases expand"):
        read("- &a x\n" + "- *a\n" * 100_001)


@pytest.mark.limit("Length of a number in a YAML file")
def test_a_number_of_a_thousand_digits():
    assert read("9" * 1000) == 10**1000 - 1
    for digits in (1001, 16 * MIB):
        with pytest.raises(AriadneError, match="more than 1,000 characters"):
            read("9" * digits)


@pytest.mark.limit("An ACP agent's start, until it is given the prompt", seconds=300)
@pytest.mark.timeout(280)
def test_a_program_that_does_not_speak_the_protocol_is_not_waited_for(project):
    project.configure(agent={"command": shell("cat > /dev/null"), "output": "acp"})
    project.task("a")
    process, began = project.start("run", "--json"), time.monotonic()
    process.wait(240)
    assert time.monotonic() - began >= 180
    assert "never answered" in project.finish(process).tasks["a"]["reason"]
