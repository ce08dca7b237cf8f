import sys
from pathlib import Path

import trio
import trio.testing

from ariadne_kit.agent import create_client, create_tool_registry
from tests.support.model_server import Call, Reply
from tests.support.processes import wait_until

DONE = Reply("Done.")
BARE_SERVER = [sys.executable, "-S", Path(__file__).with_name("bare_mcp_server.py")]


def calls(*pairs):
    return Reply(calls=[Call(*pair) for pair in pairs])


def shell(command, **args):
    return calls(("run_command", {"command": command, **args}))


async def takes(seconds, clock, work, *, once):
    """`work`'s result, which must come just `seconds` after `once` holds, on a stopped clock."""
    results = []

    async def do():
        results.append(await work())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(do)
        await trio.to_thread.run_sync(wait_until, once)
        await trio.testing.wait_all_tasks_blocked(0.05)
        clock.jump(seconds - 0.01)
        await trio.testing.wait_all_tasks_blocked(0.05)
        assert not results
        clock.jump(0.02)
        await trio.to_thread.run_sync(wait_until, lambda: results)
    return results[0]


class Agent:
    def __init__(self, server, workspace, provider="openai", tools=(), policy=None, **options):
        self.server = server
        self.requests = server.requests
        self.client = create_client(
            model="scripted",
            provider=provider,
            base_url=server.base_url(provider),
            tool_registry=create_tool_registry(tools),
            **{"max_retries": 0, **options},
        )
        self.session = self.client.create_session(workspace, policy=policy)
        self.events = []

    async def run(self, prompt="Do it."):
        async with self.session.run(prompt) as events:
            self.events = [event async for event in events]
        return self.session.last_result

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    @property
    def results(self):
        """In the order of the calls."""
        by_id = {event.id: event for event in self.of("tool.result")}
        return [by_id[call.id] for call in self.of("tool.call")]

    @property
    def streamed(self):
        return "".join(event.delta for event in self.of("message.delta"))

    @property
    def warnings(self):
        return "\n".join(event.message for event in self.of("warning"))

    async def use(self, name, **args):
        """The result of one call, which the model makes."""
        [result] = await self.use_all(name, [args])
        return result

    async def use_all(self, name, each):
        self.server.script += [calls(*((name, args) for args in each)), DONE]
        assert (await self.run()).status == "completed"
        return self.results
