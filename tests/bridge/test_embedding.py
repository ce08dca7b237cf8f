import runpy
from pathlib import Path

import trio

from ariadne_kit.agent import Usage, UsageReported, create_client
from ariadne_kit.bridge import open_bridge, open_bridge_sync, subscribe, subscribe_sync
from ariadne_kit.runtime import open_nursery, open_runtime
from ariadne_kit.solver import loads
from tests.bridge.batches import manual_samples
from tests.support.model_server import ModelServer, Reply

GRAPH = """
name: doubling
variables: {x: {}, y: {}}
relations: [{id: double, kind: equation, expr: "y = 2 * x"}]
"""


def session_of(model, folder):
    client = create_client(model="m", provider="openai", base_url=model.base_url("openai"))
    return client.create_session(cwd=folder)


def types_until(last, events):
    types = []
    while last not in types:
        types += [event.type for event in events.read(timeout=60)]
    return types


def test_a_plain_program_serves_its_solver_and_its_agent(tmp_path):
    with (
        ModelServer([Reply("Hello.")]) as model,
        open_bridge_sync() as bridge,
        subscribe_sync(bridge, since="now", output="agent") as events,
    ):
        loads(GRAPH).session().set("x", 2)
        assert types_until("solve.finished", events) == ["solve.started", "solve.finished"]
        list(session_of(model, tmp_path).run_sync("Say hello."))
        types = types_until("turn.completed", events)
    assert types.index("message.delta") < types.index("message.completed")


def test_the_manuals_program_serves_what_is_done_in_its_block(capsys):
    def work():
        with subscribe_sync(capsys.readouterr().out.strip(), since="now") as events:
            loads(GRAPH).session().set("x", 2)
            heard.extend(types_until("solve.finished", events))

    heard = []
    exec(manual_samples()["serve"].replace("...", "work()"), {"work": work})
    assert heard == ["solve.started", "solve.finished"]


async def test_a_trio_program_serves_its_agent_and_a_client_cancels_the_run(tmp_path):
    async def cancel_at_the_first_word(events):
        delta = await anext(events)
        assert delta.time == delta["time"]
        assert await events.cancel("/".join(delta.actor.split("/")[:2]))

    with ModelServer([Reply("Hello.", ending="hang")]) as model:
        async with (
            open_bridge() as bridge,
            subscribe(bridge, types="message.delta") as events,
            open_nursery() as nursery,
        ):
            nursery.start_soon(cancel_at_the_first_word, events)
            result = await session_of(model, tmp_path).complete("Say hello.")
    assert result.status == "cancelled"


async def test_the_example_subscriber_cancels_a_task_that_spends_too_much(tmp_path):
    example = Path(__file__).parents[2] / "examples/subscriber.py"
    follow = runpy.run_path(str(example))["follow"]
    async with open_runtime() as root, open_nursery() as nursery, open_bridge("0") as bridge:
        bridge.write(f"{tmp_path}/live.json")
        for name, tokens in (("frugal", 100), ("lavish", 60_000)):
            attempt = root.spawn(f"batch/{name}/1", trio.sleep_forever)
            for _ in range(2):
                attempt.emit(UsageReported(usage=Usage(input_tokens=tokens)))
        nursery.start_soon(trio.to_thread.run_sync, follow, tmp_path / "live.json")
        assert (await root.receive()).actor.address == "batch/lavish/1"
        assert [actor.address for actor in root.children] == ["batch/frugal/1"]
