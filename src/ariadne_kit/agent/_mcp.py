"""The tools of an MCP server, on stdio or streamable HTTP."""

import importlib
import math
import os
import re
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, final

import msgspec
import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import (
    BackgroundCall,
    Command,
    Process,
    SpawnError,
    open_nursery,
    open_process,
)

from ._callbacks import describe_error
from ._history import clip
from ._tools import Tool, ToolContext, ToolError, ToolMetadata, ToolOutput, foreign_tool

if TYPE_CHECKING:
    import mcp
    import mcp_types

_CONNECT_SECONDS = 60.0
_CALL_MS = 600_000
_FAREWELL_SECONDS = 1.0
_MESSAGE_BYTES = 64 * 2**20
_INSTRUCTIONS_CHARACTERS = 16_000
_STDERR_BYTES = 1_000


@final
class McpTools:
    """A server's tools, which work while this is open. Enter it with `async with` or, for
    `run_sync`, with `with`. A server on stdio ends with the block, or with this process."""

    def __init__(
        self,
        server: str | Sequence[str],
        *,
        prefix: str = "",
        cwd: str | os.PathLike[str] = ".",
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        requires_approval: bool = False,
        timeout_ms: int = _CALL_MS,
    ) -> None:
        """`server` is a URL, or a command as a list or a line. `env` is its whole environment.

        Entering raises AriadneError if the server cannot be reached.
        """
        is_url = isinstance(server, str) and re.match("https?://", server) is not None
        self._url = str(server) if is_url else None
        self._server = server
        self._label = server if isinstance(server, str) else shlex.join(server)
        self._cwd, self._env, self._headers = cwd, env, dict(headers or {})
        self._prefix = prefix
        self._requires_approval = requires_approval
        self._timeout_ms = timeout_ms
        self._stderr = bytearray()
        self._is_open = False

    async def __aenter__(self) -> list[Tool]:
        self._block = self._open()
        return await self._block.__aenter__()

    async def __aexit__(self, *failure: Any) -> bool | None:
        return await self._block.__aexit__(*failure)

    def __enter__(self) -> list[Tool]:
        ready: Future[list[Tool]] = Future()

        async def hold_open() -> None:
            try:
                async with self._open() as tools:
                    ready.set_result(tools)
                    await trio.sleep_forever()
            except AriadneError as error:
                ready.set_exception(error)

        self._holder = BackgroundCall(hold_open)
        try:
            return ready.result()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *failure: object) -> None:
        self._holder.cancel()
        with suppress(InterruptedError):
            self._holder.result()

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[list[Tool]]:
        # The connection has a task of its own: when it breaks, calls fail but the host goes on.
        closing = trio.Event()
        async with open_nursery() as nursery:
            tools = await nursery.start(self._serve, closing)
            try:
                yield tools
            finally:
                closing.set()

    async def _serve(self, closing: trio.Event, task_status: trio.TaskStatus[list[Tool]]) -> None:
        library = await trio.to_thread.run_sync(importlib.import_module, "mcp")
        started = False
        problem = f"it did not answer within {_CONNECT_SECONDS:g} s"
        with trio.move_on_after(_CONNECT_SECONDS) as clock:
            try:
                async with library.Client(self._transport()) as client:
                    tools = [self._adapt(client, remote) for remote in await _list_tools(client)]
                    clock.deadline = math.inf
                    started = self._is_open = True
                    task_status.started(tools)
                    await closing.wait()
                    clock.deadline = trio.current_time() + 2 * _FAREWELL_SECONDS
            except SpawnError as error:
                problem = str(error.strerror)
            except Exception as error:
                problem = describe_error(error)
            finally:
                self._is_open = False
        if not started:
            said = self._stderr.decode(errors="replace").strip()
            raise AriadneError(
                "MCP_SERVER_UNAVAILABLE",
                f"Cannot use the MCP server: {problem}." + (f" It said:\n{said}" if said else ""),
                source=self._label,
                correction="Check its command or address.",
            )

    def _transport(self) -> AbstractAsyncContextManager[Any]:
        if self._url:
            return _over_http(self._url, self._headers)
        argv = shlex.split(self._server) if isinstance(self._server, str) else self._server
        if not argv:
            raise ValueError("its command is empty")
        return _over_stdio(Command(argv, self._cwd, self._env), self._stderr)

    def _adapt(self, client: "mcp.Client", remote: "mcp_types.Tool") -> Tool:
        loop = trio.lowlevel.current_trio_token()

        async def execute(args: dict[str, Any], context: ToolContext) -> ToolOutput:
            async def report(progress: float, total: float | None, message: str | None) -> None:
                context.observe("progress", message or f"{progress:g} of {total or '?'}")

            if not self._is_open:
                raise ToolError("The connection to this tool's MCP server is closed.")
            if trio.lowlevel.current_trio_token() is not loop:
                raise ToolError(
                    "Open MCP tools with `async with` for run, and `with` for run_sync."
                )
            return _output(await client.call_tool(remote.name, args, progress_callback=report))

        hints = remote.annotations
        read_only = bool(hints and hints.read_only_hint)
        metadata = ToolMetadata(
            side_effects="read" if read_only else "write",
            permission_tier="readonly" if read_only else "mutating",
            concurrent_safe=read_only,
            idempotent=read_only or bool(hints and hints.idempotent_hint),
            requires_approval=self._requires_approval,
            streaming=True,
            timeout_ms=self._timeout_ms,
            category="mcp",
        )
        return foreign_tool(
            self._prefix + remote.name,
            remote.description or remote.title or remote.name,
            remote.input_schema,
            execute,
            metadata,
            clip(client.instructions or "", _INSTRUCTIONS_CHARACTERS),
        )


open_mcp_tools = McpTools


async def _list_tools(client: "mcp.Client") -> list["mcp_types.Tool"]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _output(result: "mcp_types.CallToolResult") -> ToolOutput:
    parts = [
        getattr(getattr(block, "resource", block), "text", None)
        or f"[{block.type} {getattr(block, 'uri', 'content')}, not shown]"
        for block in result.content
        if getattr(block, "text", None) != ""
    ]
    if not parts and result.structured_content is not None:
        parts = [msgspec.json.encode(result.structured_content).decode()]
    return ToolOutput("\n".join(parts), is_error=bool(result.is_error))


@asynccontextmanager
async def _over_http(url: str, headers: Mapping[str, str]) -> AsyncIterator[Any]:
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    timeout = httpx2.Timeout(_CONNECT_SECONDS, read=None)  # Each call has its own.
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout) as http,
        streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


@asynccontextmanager
async def _over_stdio(command: Command, stderr: bytearray) -> AsyncIterator[Any]:
    """The library's own transport would leave the server running if we were killed."""
    import anyio

    to_client, incoming = anyio.create_memory_object_stream[Any]()
    outgoing, from_client = anyio.create_memory_object_stream[Any]()

    async def read(process: Process) -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            async for message in _Messages(process.stdout):
                await to_client.send(message)

    async def write(process: Process) -> None:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for item in from_client:
                line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send_all(line.encode() + b"\n")
        to_client.close()

    async def keep_last_words(process: Process) -> None:
        async for chunk in process.stderr:
            stderr[:] = (stderr + chunk)[-_STDERR_BYTES:]

    with incoming, outgoing, from_client:
        async with open_process(command) as process, open_nursery() as nursery:
            for task in (read, write, keep_last_words):
                nursery.start_soon(task, process)
            try:
                yield incoming, outgoing
            finally:
                process.stdin.close()  # The protocol's way of asking it to exit.
                with trio.move_on_after(_FAREWELL_SECONDS):
                    await process.wait()
                nursery.cancel_scope.cancel()


class _Messages:
    """A stream's JSON-RPC lines. Others are skipped, since servers print banners."""

    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream
        self._buffer = bytearray()

    def __aiter__(self) -> "_Messages":
        return self

    async def __anext__(self) -> object:
        from mcp.shared.message import SessionMessage
        from mcp_types import jsonrpc_message_adapter

        while True:
            line = await self._line()
            with suppress(ValueError):
                return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))

    async def _line(self) -> bytes:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            chunk = await self._stream.receive_some()
            if not chunk or searched > _MESSAGE_BYTES:
                raise StopAsyncIteration
            self._buffer += chunk
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return line
