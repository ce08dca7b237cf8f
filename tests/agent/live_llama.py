"""The SDK against a real `llama-server`. Not part of the usual run: see the `llama` nox session."""

import os
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from ariadne_kit.agent import create_client, create_tool_registry, define_tool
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


async def test_a_tool_call_is_completed(address, provider):
    # A model of 135M parameters manages this only with a short schema and a fixed prompt.
    read_file = define_tool(
        lambda args: {"a.txt": "The password is swordfish."}[os.path.basename(args["path"])],
        name="read_file",
        description="Read a file",
        schema={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    )
    client = create_client(
        model="local",
        provider=provider,
        base_url=address,
        tool_registry=create_tool_registry([read_file], builtins=False),
        system_prompt="",
        max_turns=2,
        max_output_tokens=80,
        extra_body={"temperature": 0},
    )
    session = client.create_session("/tmp")
    async with session.run("Read the file a.txt") as stream:
        events = [event async for event in stream if event.type != "message.delta"]
    results = [event.result for event in events if event.type == "tool.result"]
    assert results == ["The password is swordfish."], events
    assert "swordfish" in session.last_result.text, events
    assert session.last_result.text_tool_calls == 0
    first, second = (event.usage for event in events if event.type == "usage")
    assert second.input_tokens > first.input_tokens > 0


async def test_an_overflow_is_recognised(address, provider):
    client = create_client(model="local", provider=provider, base_url=address)
    failure = (await client.ask("word " * 2 * CONTEXT)).failure
    assert "Nothing can be compacted" in failure.message
