import trio
import trio.testing

from ariadne_kit.errors import AriadneError
from ariadne_kit.repo.locks import hold_lock

BUSY = AriadneError("BUSY", "Held.")


async def test_waiters_of_one_process_take_turns_without_a_pause(tmp_path, autojump_clock):
    turns = []

    async def take(wait):
        try:
            async with hold_lock(tmp_path / "lock", wait=wait, busy=BUSY):
                turns.append((wait, trio.current_time()))
                await trio.sleep(10)
        except AriadneError:
            turns.append((wait, f"refused at {trio.current_time():.0f}"))

    async with trio.open_nursery() as nursery:
        for wait in (0, 0, 60, 15, 61):
            nursery.start_soon(take, wait)
            await trio.testing.wait_all_tasks_blocked()
    assert turns == [(0, 0), (0, "refused at 0"), (60, 10), (15, "refused at 15"), (61, 20)]
