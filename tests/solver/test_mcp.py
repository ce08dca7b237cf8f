import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import trio
from mcp import Client, MCPError, StdioServerParameters

import ariadnet as an
from ariadnet.mcp_server import create_server
from tests.solver.support import EXAMPLES, as_yaml, endless_block
from tests.support.processes import alive, eventually

ARIADNET = str(Path(sys.executable).with_name("ariadnet"))
ELECTRICAL = str(EXAMPLES / "electrical.yaml")
TOOLS = [
    "set_values",
    "unset_values",
    "get_state",
    "missing_for",
    "explain",
    "sweep",
    "describe_graph",
]
TYPESCRIPT = os.environ.get("ARIADNE_TEST_MCP_CLIENTS")

pytestmark = pytest.mark.filterwarnings("ignore:Async generator:ResourceWarning")


@contextmanager
def http_server(graph):
    argv = [ARIADNET, "mcp", graph, "--transport", "streamable-http", "--port", "0", "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        try:
            text = b""
            while not text.rstrip().endswith(b"}"):
                line = server.stdout.readline()
                assert line
                text += line
            yield json.loads(text)["url"]
        finally:
            server.terminate()


@contextmanager
def served(transport, graph):
    if transport == "stdio":
        yield StdioServerParameters(command=ARIADNET, args=["mcp", graph])
    else:
        with http_server(graph) as url:
            yield url


async def test_an_embedded_server_keeps_sessions_apart_in_its_store():
    store, graph = an.InMemoryStore(), an.load(ELECTRICAL)
    async with Client(create_server(graph, store=store)) as client:
        assert client.instructions == an.Toolkit(graph).system_prompt()
        tools = (await client.list_tools()).tools
        assert [
            tool.name for tool in tools if "session" in tool.input_schema["properties"]
        ] == TOOLS
        result = await client.call_tool("set_values", {"values": {"V": 12, "R": 6}, "session": "a"})
        assert json.loads(result.content[0].text) == result.structured_content
        assert (await client.call_tool("get_state", {})).structured_content["known"] == {}
        swept = await client.call_tool("sweep", {"name": "R", "values": [3, 4], "session": "a"})
        assert [row["known"]["I"] for row in swept.structured_content["rows"]] == [4, 3]
        assert (await client.call_tool("explain", {"name": "Vx"})).is_error
        with pytest.raises(MCPError, match="unknown tool 'solve'; the tools are set_") as caught:
            await client.call_tool("solve", {})
        assert caught.value.code == -32602
        assert [tool.name for tool in tools if tool.annotations.destructive_hint] == TOOLS[:2]
        described = (await client.call_tool("describe_graph", {})).structured_content
    assert described["variables"]["V"]["unit"] == "volt"
    assert set(store.load("a").values) == {"V", "R"}


@pytest.mark.parametrize(("transport", "mode"), [("stdio", "legacy"), ("http", "auto")])
async def test_a_heavy_solve_delays_nobody_and_a_cancel_stops_its_worker(transport, mode, tmp_path):
    graph = tmp_path / "heavy.yaml"
    endless = endless_block().replace("**100*", "**100*k*")
    graph.write_text(as_yaml(f"y = 2*x; k = 2*on; sin(u) + v**3 = w; u**3 + exp(v) = 2;{endless}"))

    with served(transport, str(graph)) as server:
        async with Client(server, mode=mode) as client:

            async def set_values(session, **values):
                result = await client.call_tool(
                    "set_values", {"values": values, "session": session}
                )
                return result.structured_content

            assert "u" in (await set_values("a", on=0, w=1))["known"]
            (parent,) = (p for p in psutil.Process().children() if str(graph) in p.cmdline())
            (worker,) = (p for p in parent.children(recursive=True) if "-P" in p.cmdline())
            idle = worker.cpu_times().user
            async with trio.open_nursery() as nursery:
                nursery.start_soon(lambda: set_values("a", on=1))
                await eventually(lambda: worker.cpu_times().user > idle + 0.1)
                assert (await set_values("b", on=0, x=2))["known"]["y"] == 4
                assert alive([worker.pid])
                nursery.cancel_scope.cancel()
            await eventually(lambda: not alive([worker.pid]))
            state = await client.call_tool("get_state", {"session": "a"})
            assert state.structured_content["known"]["on"] == 0


@pytest.mark.limit("Solver: a request to the MCP server over HTTP")
def test_http_is_on_loopback_and_refuses_a_foreign_page_or_a_huge_request():
    def status(size=0, **headers):
        client = {"name": "test", "version": "1"}
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
        headers |= {"Content-Type": "application/json", "Accept": "*/*"}
        with closing(HTTPConnection(address.netloc)) as connection:
            with suppress(ConnectionError):  # A refusal may come before all is sent.
                connection.request("POST", address.path, body.ljust(size), headers)
            return connection.getresponse().status

    with http_server(ELECTRICAL) as url:
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1"
        assert (status(Origin="http://elsewhere.example"), status(Host="elsewhere")) == (403, 421)
        assert (status(4 * 2**20), status(4 * 2**20 + 1)) == (200, 413)


@pytest.mark.skipif(not TYPESCRIPT, reason="run `nox -s mcp_typescript`")
@pytest.mark.parametrize("package", ["client", "sdk"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_typescript_client(transport, package):
    script = Path(__file__).with_name("client.mjs")
    with served(transport, ELECTRICAL) as server:
        target = [server] if transport == "http" else [server.command, *server.args]
        argv = ["node", script, TYPESCRIPT, f"@modelcontextprotocol/{package}", *target]
        seen = json.loads(subprocess.check_output(argv, timeout=60))
    assert "set_values" in seen.pop("instructions")
    assert seen == {"tools": TOOLS, "known": {"V": 12, "I": 2, "R": 6, "P": 24}, "refused": True}
