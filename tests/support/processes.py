"""Commands that are hard to end, and ways to see what is left of them."""

import time
from contextlib import suppress
from pathlib import Path

import psutil
import trio

# Each member writes its id to the file named by $1, then stays for as long as it is allowed to.
STUBBORN_TREE = r"""
stay="echo \$\$ >> '$1'; exec sleep 100"
sh -c "$stay" &
sh -c "trap '' TERM; $stay" &
sh -c "echo \$\$ >> '$1'; kill -STOP \$\$; sleep 100" &
(setsid sh -c "$stay" &) >/dev/null 2>&1
(env -i setsid /bin/sh -c "trap '' TERM; $stay" &)
timeout 100 sh -c "$stay" &
until [ "$(cat "$1" 2>/dev/null | wc -l)" -ge 6 ]; do sleep 0.01; done
echo $$ >> "$1"
"""
TREE_SIZE = 7


def pids_in(path):
    path = Path(path)
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def alive(pids):
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def wait_until(condition, seconds=60):
    """For what another process does, which no mock clock can hurry."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


async def eventually(condition, seconds=60):
    with trio.fail_after(seconds):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value
