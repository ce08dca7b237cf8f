"""Short jobs take turns on the cores, and a stuck one holds the others up only so long."""

import os

import trio

from ariadne_kit.runtime import _process, take_turn


async def test_calls_wait_for_a_place_but_not_for_ever(autojump_clock):
    places, began = _process._TURNS_PER_CORE * os.cpu_count(), []

    async def call(seconds):
        async with take_turn():
            began.append(trio.current_time() - start)
            await trio.sleep(seconds)

    for seconds, wait in ((1, 1), (600, _process._TURN_SECONDS), (1, 1)):
        start = trio.current_time()
        async with trio.open_nursery() as nursery:
            for _ in range(places + 1):
                nursery.start_soon(call, seconds)
        assert began[-places - 1 :] == [0] * places + [wait]
