import os
import signal
import subprocess
import sys

import pytest
import trio

from ariadne_kit.runtime import (
    Command,
    SpawnError,
    _wardens,
    keep_leftovers,
    open_process,
    open_runtime,
    run_command,
    run_program,
)
from tests.support.processes import STUBBORN_TREE, TREE_SIZE, alive, eventually, pids_in, wait_until


def tree(pids, then, **options):
    return Command(["sh", "-c", STUBBORN_TREE + then, "sh", str(pids)], grace=0.2, **options)


async def run(command, name="command", **options):
    out, err = bytearray(), bytearray()
    result = await run_command(name, command, stdout=out.extend, stderr=err.extend, **options)
    return result, bytes(out), bytes(err)


async def test_input_output_environment_and_exit_code(tmp_path):
    script = 'cat; echo "$GREETING" >&2; pwd; exit 7'
    env = {"PATH": os.defpath, "GREETING": "héllo"}
    result, out, err = await run(Command(["sh", "-c", script], tmp_path, env, b"x" * 2**20))
    assert (result.exit_code, result.succeeded) == (7, False)
    assert out == b"x" * 2**20 + bytes(tmp_path) + b"\n"
    assert err == "héllo\n".encode()


async def test_a_command_need_not_read_its_input():
    result, _, _ = await run(Command(["true"], stdin=b"x" * 2**20))
    assert result.succeeded


async def test_programs_are_found_on_the_commands_own_path(tmp_path):
    (tmp_path / "tool").write_text("echo no shebang")
    (tmp_path / "tool").chmod(0o755)
    assert (await run(Command(["tool"], env={"PATH": str(tmp_path)})))[1] == b"no shebang\n"


async def test_failing_to_start_names_the_cause(tmp_path):
    result, _, _ = await run(Command(["no-such-program"]))
    assert result.spawn_error == "no-such-program: not found on PATH"
    with pytest.raises(SpawnError, match="gone: No such file or directory"):
        await run_program(Command(["true"], tmp_path / "gone"))
    assert "null byte" in (await run(Command(["echo", "a\0b"])))[0].spawn_error


async def test_a_command_inherits_no_descriptors_or_ignored_signals():
    script = "ls /proc/$$/fd; grep SigIgn /proc/$$/status"
    *fds, _, ignored = (await run_program(Command(["sh", "-c", script]))).stdout.split()
    assert fds == [b"0", b"1", b"2"]
    assert int(ignored, 16) & 0x7FFFFFFF == 0


async def test_a_normal_exit_ends_all_descendants_and_counts_them(tmp_path):
    result, out, _ = await run(tree(tmp_path / "pids", "echo done"))
    assert (result.exit_code, out) == (0, b"done\n")
    assert result.sweep.descendants >= TREE_SIZE - 1
    assert result.sweep.forced and result.sweep.confirmed
    assert alive(pids_in(tmp_path / "pids")) == []


async def test_a_timeout_is_graceful_first():
    script = "trap 'echo cleaned up; exit 3' TERM; sleep 100 & wait"
    result, out, _ = await run(Command(["sh", "-c", script], timeout=1, grace=60))
    assert (result.timed_out, result.exit_code, out) == (True, 3, b"cleaned up\n")
    assert not result.sweep.forced


async def test_cancelling_one_address_leaves_its_sibling_whole(tmp_path):
    async with open_runtime() as root:
        for name in ("a", "ab"):
            root.spawn(name, run, tree(tmp_path / name, "sleep 100"), winds_down=True)
            await eventually(lambda name=name: len(pids_in(tmp_path / name)) == TREE_SIZE)
        assert await root.cancel_address("a")
        assert alive(pids_in(tmp_path / "a")) == []
        assert len(alive(pids_in(tmp_path / "ab"))) == TREE_SIZE
        result, _, _ = (await root.receive()).result
        assert (result.interrupted, result.signal) == (True, "SIGTERM")
    assert alive(pids_in(tmp_path / "ab")) == []


async def test_a_plain_trio_cancel_sweeps_too(tmp_path):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run, tree(tmp_path / "pids", "sleep 100"))
        await eventually(lambda: len(pids_in(tmp_path / "pids")) == TREE_SIZE)
        nursery.cancel_scope.cancel()
    assert alive(pids_in(tmp_path / "pids")) == []


async def test_leftovers_live_until_their_block_ends(tmp_path):
    async with keep_leftovers() as leftovers:
        result, out, _ = await run(tree(tmp_path / "pids", "echo up"), leftovers=leftovers)
        assert (result.succeeded, out) == (True, b"up\n")
        assert (await run(Command(["no-such-program"]), leftovers=leftovers))[0].spawn_error
        assert (await run(Command(["true"]), leftovers=leftovers))[0].succeeded
        assert len(alive(pids_in(tmp_path / "pids"))) == TREE_SIZE - 1
    assert alive(pids_in(tmp_path / "pids")) == []


async def test_signalling_its_own_group_hits_only_the_command():
    result, _, _ = await run(Command(["sh", "-c", "kill -TERM 0"]))
    assert result.signal == "SIGTERM"


async def test_a_command_that_stops_its_warden_still_times_out():
    script = "sleep 0.2; kill -STOP $PPID; sleep 100"
    result, _, _ = await run(Command(["sh", "-c", script], timeout=1))
    assert result.timed_out and result.sweep.confirmed


async def test_pipes_of_an_open_process():
    async with open_process(Command(["cat"])) as process:
        await process.stdin.send_all(b"ping")
        assert await process.stdout.receive_some() == b"ping"
    assert process.returncode == -signal.SIGTERM


async def test_without_subreapers_the_session_and_seen_descendants_are_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(_wardens, "_idle", [])
    monkeypatch.setattr(_wardens, "_MAX_IDLE", 0)
    monkeypatch.setattr(_wardens.WardenLink, "arguments", ("best-effort",))
    script = "trap '' TERM; sleep 100 & echo $! > pids; setsid sleep 100 & echo $! >> pids; wait"
    result, _, _ = await run(Command(["sh", "-c", script], tmp_path, timeout=1, grace=0.1))
    assert result.sweep.containment == "best-effort"
    assert len(pids_in(tmp_path / "pids")) == 2
    assert alive(pids_in(tmp_path / "pids")) == []


HOST = """
import sys, trio
from ariadne_kit.runtime import Command, adopt_orphans, run_command
adopt_orphans()
command = Command(["sh", "-c", sys.argv[1], "sh", sys.argv[2]], grace=0.2)
print(trio.run(lambda: run_command("c", command, stdout=len, stderr=len)).sweep.confirmed)
"""


def test_nothing_survives_the_death_of_the_caller(tmp_path):
    pids = tmp_path / "pids"
    with subprocess.Popen([sys.executable, "-c", HOST, STUBBORN_TREE + "sleep 100", pids]) as host:
        wait_until(lambda: len(pids_in(pids)) == TREE_SIZE)
        host.kill()
    wait_until(lambda: not alive(pids_in(pids)), seconds=20)


def test_nothing_survives_a_command_killing_its_warden(tmp_path):
    script = STUBBORN_TREE + "kill -KILL $PPID; sleep 100"
    output = subprocess.check_output([sys.executable, "-c", HOST, script, tmp_path / "pids"])
    assert output == b"True\n"
    assert alive(pids_in(tmp_path / "pids")) == []


def test_nor_a_command_that_kills_its_warden_before_its_start_is_told(tmp_path):
    loses_replies = """
from ariadne_kit.runtime._wardens import WardenLink
def read(link):
    if link._socket.recv(65536):
        raise BlockingIOError
    return b""
WardenLink._read = read
"""
    host = loses_replies + HOST.replace("sweep.confirmed", "spawn_error")
    script = STUBBORN_TREE + "kill -KILL $PPID; sleep 100"
    output = subprocess.check_output([sys.executable, "-c", host, script, tmp_path / "pids"])
    assert b"its warden process was killed" in output
    assert len(pids_in(tmp_path / "pids")) == TREE_SIZE
    assert alive(pids_in(tmp_path / "pids")) == []
