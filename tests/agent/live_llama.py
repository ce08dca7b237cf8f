"""The SDK against a real `llama-server`. Not part of the usual run: see the `llama` nox session."""

import os
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from ariadne_kit.agent import create_client, create_tool_registry
from tests.agent.support import calls
from tests.support.model_server import ModelServer, Reply
from tests.support.processes import wait_until

pytestmark = pytest.mark.timeout(600)
CONTEXT = 2048


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = ["llama-server", "--model", os.environ["ARIADNE_TEST_GGUF"], "--jinja"]
    argv += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(CONTEXT)]
    argv += ["--parallel", "1", "--threads", "1"]
    if template := os.environ.get("ARIADNE_TEST_CHAT_TEMPLATE"):
        argv += ["--chat-template-file", template]
    log = tmp_path_factory.mktemp("llama") / "log"
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready():
        assert server.poll() is None, log.read_text()
        with suppress(OSError), direct.open(f"{url}/health"):
            return True
        return False

    with log.open("w") as output, subprocess.Popen(argv, stdout=output, stderr=output) as server:
        try:
            wait_until(is_ready, seconds=300)
            yield f"{url}/v1"
        finally:
            server.kill()


async def test_a_tool_call_is_completed(address, provider, workspace):
    (workspace / "a.txt").write_text("The password is swordfish.\n")
    tools = create_tool_registry([create_tool_registry().get("read_file")], builtins=False)
    options = {"model": "local", "provider": provider, "tool_registry": tools, "system_prompt": ""}
    client = create_client(
        **options, base_url=address, max_output_tokens=80, extra_body={"temperature": 0}
    )
    session = client.create_session(workspace)
    session.restore(await worked_examples(options, workspace))
    async with session.run("Read the file a.txt") as stream:
        events = [event async for event in stream]
    print(*(event for event in events if event.type != "message.delta"), sep="\n")
    [result] = [event for event in events if event.type == "tool.result"]
    assert (result.name, result.result) == ("read_file", "1\tThe password is swordfish.")
    assert session.last_result.status == "completed"
    first, second = (event.usage for event in events if event.type == "usage")
    assert second.input_tokens > first.input_tokens > 0


async def worked_examples(options, workspace):
    """A tiny model calls a tool only once it has seen that done, so a script does it twice."""
    with ModelServer() as server:
        client = create_client(**options, base_url=server.base_url(options["provider"]))
        session = client.create_session(workspace)
        for name, text in (("b.txt", "The sky is blue."), ("notes.md", "Buy milk.")):
            (workspace / name).write_text(text)
            server.script += [calls(("read_file", {"path": name})), Reply(f"It says: {text}")]
            await session.complete(f"Read the file {name}")
    return session.snapshot()


async def test_an_overflow_is_recognised(address, provider):
    client = create_client(model="local", provider=provider, base_url=address)
    failure = (await client.ask("word " * 2 * CONTEXT)).failure
    assert "Nothing can be compacted" in failure.message
