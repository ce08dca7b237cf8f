"""The tools of an MCP server, on stdio or streamable HTTP."""

import importlib
import math
import os
import re
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, final

import msgspec
import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import (
    Command,
    Confinement,
    Process,
    SpawnError,
    held_open,
    open_nursery,
    open_process,
)
from ariadne_kit.text import without_middle

from ._definitions import foreign_tool
from ._endpoint import client_options, without_keys, without_secrets
from ._loops import describe_error, entered_under_trio, under_trio
from ._tools import Tool, ToolContext, ToolError, ToolMetadata, ToolOutput

if TYPE_CHECKING:
    import mcp
    import mcp_types

_CALL_MS = 600_000
_RELIST_SECONDS = 10.0
_INSTRUCTIONS_CHARACTERS = 16_000
_CONNECT_SECONDS = 60.0
_FAREWELL_SECONDS = 1.0
_MESSAGE_BYTES = 64 * 2**20


@final
class McpTools:
    """A server's tools, which work while this is open. Enter it with `async with` or, for
    `run_sync`, with `with`. A server on stdio ends with the block, or with this process."""

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        prefix: str = "",
        cwd: str | os.PathLike[str] = ".",
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        requires_approval: bool = False,
        timeout_ms: int = _CALL_MS,
    ) -> None:
        """`server` is a URL, or a command as a list or a line. `env` is its whole environment:
        by default ours, without the providers' keys.

        Entering raises AriadneError if the server cannot be reached.
        """
        is_url = isinstance(server, str) and re.match("https?://", server) is not None
        self._url = str(server) if is_url else None
        self._server = server if isinstance(server, str) else [os.fspath(word) for word in server]
        self._env = without_keys(os.environ) if env is None else env
        self._cwd, self._headers = cwd, dict(headers or {})
        self._prefix = prefix
        self._requires_approval = requires_approval
        self._timeout_ms = timeout_ms
        self._process: Process | None = None
        self._confinement = Confinement()
        self._is_open = self._is_stale = False
        self._listing = trio.Lock()

    async def __aenter__(self) -> list[Tool]:
        self._block = entered_under_trio(self._open())
        return await self._block.__aenter__()

    async def __aexit__(self, *failure: Any) -> bool | None:
        return await self._block.__aexit__(*failure)

    def __enter__(self) -> list[Tool]:
        self._held = held_open(self._open())
        return self._held.__enter__()

    def __exit__(self, *failure: Any) -> bool | None:
        return self._held.__exit__(*failure)

    @property
    def _label(self) -> str:
        if self._url:
            return without_secrets(self._url)
        return self._server if isinstance(self._server, str) else shlex.join(self._server)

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
                # A call that has had its effect must not read as failed for its result's shape.
                client = library.Client(
                    self._transport(), validate_tool_results=False, message_handler=self._hear
                )
                async with client, open_nursery() as nursery:
                    self._client, self._loop = client, trio.lowlevel.current_trio_token()
                    await nursery.start(self._listen)
                    self._first_tools = self._latest = await self._list()
                    clock.deadline = math.inf
                    started = self._is_open = True
                    task_status.started(list(self._first_tools))
                    await closing.wait()
                    nursery.cancel_scope.cancel()
                    clock.deadline = trio.current_time() + 2 * _FAREWELL_SECONDS
            except SpawnError as error:
                problem = str(error.strerror)
            except Exception as error:
                problem = describe_error(error)
            finally:
                self._is_open = False
        if not started:
            said = self._process and self._process.last_words.decode(errors="replace").strip()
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
        return _over_stdio(self._confinement.confine(Command(argv, self._cwd, self._env)), self)

    async def _hear(self, message: object) -> None:
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            self._is_stale = True

    async def _listen(self, task_status: trio.TaskStatus[None]) -> None:
        """Since the protocol of July 2026, a server announces changes only to those who ask."""
        from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
        from mcp.shared.exceptions import MCPError

        abilities, changes = self._client.server_capabilities.tools, None
        with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
            if abilities and abilities.list_changed:
                async with self._client.listen(tools_list_changed=True) as changes:
                    task_status.started()
                    async for _ in changes:
                        self._is_stale = True
        if changes is None:
            task_status.started()

    async def _current_tools(self) -> Sequence[Tool]:
        """The tools as of now. If the server cannot say, the last list stands."""
        if self._is_open and trio.lowlevel.current_trio_token() is self._loop:
            async with self._listing:
                if self._is_stale:
                    with suppress(Exception), trio.move_on_after(_RELIST_SECONDS):
                        self._latest = await self._list()
        return self._latest

    async def _list(self) -> Sequence[Tool]:
        self._is_stale = False
        try:
            remotes = await _list_tools(self._client)
        except trio.Cancelled:
            self._is_stale = True
            raise
        tools: dict[str, Tool] = {}
        for remote in remotes:
            tool = msgspec.structs.replace(self._adapt(self._client, remote), _source=self)
            while tool.name in tools:  # `a.b` and `a_b` are one name to a provider.
                tool = tool.replace(name=f"{tool.name}_{len(tools)}")
            tools[tool.name] = tool
        return list(tools.values())

    def _adapt(self, client: "mcp.Client", remote: "mcp_types.Tool") -> Tool:
        from mcp.shared.exceptions import ConnectionClosedError

        @under_trio
        async def execute(args: dict[str, Any], context: ToolContext) -> ToolOutput:
            async def report(progress: float, total: float | None, message: str | None) -> None:
                context.observe("progress", message or f"{progress:g} of {total or '?'}")

            if not self._is_open:
                raise ToolError("The connection to this tool's MCP server is closed.")
            if trio.lowlevel.current_trio_token() is not self._loop:
                raise ToolError(
                    "Open MCP tools with `async with` for run, and `with` for run_sync."
                )
            try:
                return _output(await client.call_tool(remote.name, args, progress_callback=report))
            except ConnectionClosedError as error:  # As a ConnectionError, a safe call is repeated.
                raise ConnectionError(f"the MCP server did not answer: {error}") from None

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
            without_middle(client.instructions or "", _INSTRUCTIONS_CHARACTERS),
        )


open_mcp_tools = McpTools


async def _list_tools(client: "mcp.Client") -> list["mcp_types.Tool"]:
    tools: dict[str, mcp_types.Tool] = {}
    cursors: list[str | None] = [None]
    while True:
        page = await client.list_tools(cursor=cursors[-1], cache_mode="bypass")
        tools |= {tool.name: tool for tool in page.tools}
        if page.next_cursor in cursors:  # None, or a loop. An empty string is not the end.
            break
        cursors.append(page.next_cursor)
    # One that runs only as a task would refuse every call of ours.
    return [t for t in tools.values() if not t.execution or t.execution.task_support != "required"]


def _output(result: "mcp_types.CallToolResult") -> ToolOutput:
    parts = [text for block in result.content if (text := _text_of(block))]
    if result.structured_content is not None and not _says(parts, result.structured_content):
        parts.append(msgspec.json.encode(result.structured_content).decode())
    return ToolOutput("\n".join(parts), is_error=result.is_error)


def _says(texts: list[str], structured: object) -> bool:
    """Whether the text repeats the structured result, as the protocol advises servers to do."""
    values: list[object] = list(texts)
    for index, text in enumerate(texts):
        with suppress(msgspec.DecodeError, RecursionError):
            values[index] = msgspec.json.decode(text)
    # The Python library wraps what is not an object, and gives a text for each item of a list.
    wrapped = [{"result": value} for value in (*values, *texts, values, texts) if texts]
    return structured in values or structured in wrapped


def _text_of(block: "mcp_types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[A link to {block.name}: {block.uri}]"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[{block.resource.uri} is binary, and not shown.]")
    return f"[Content of the type {block.mime_type} is not shown.]"


@asynccontextmanager
async def _over_http(url: str, headers: Mapping[str, str]) -> AsyncIterator[Any]:
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    timeout = httpx2.Timeout(_CONNECT_SECONDS, read=None)  # Each call has a timeout of its own.
    options = await trio.to_thread.run_sync(client_options, url)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, **options) as http,
        streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _over_stdio(command: Command, owner: McpTools) -> AsyncIterator[Any]:
    """Start the server under a warden. The library's transport would orphan it if we died."""
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp_types import jsonrpc_message_adapter

    to_client, incoming = anyio.create_memory_object_stream[Any]()
    outgoing, from_client = anyio.create_memory_object_stream[Any]()

    async def read(process: Process) -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            unread = bytearray()
            async for chunk in process.stdout:
                unread += chunk
                *lines, unread = unread.split(b"\n") if b"\n" in chunk else [unread]
                if max(map(len, (*lines, unread))) > _MESSAGE_BYTES:
                    return
                for line in lines:
                    with suppress(ValueError):  # Servers print banners.
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await to_client.send(SessionMessage(message))

    async def write(process: Process) -> None:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for item in from_client:
                line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send_all(line.encode() + b"\n")
        to_client.close()

    with incoming, outgoing, from_client, to_client:
        async with open_process(command) as process, open_nursery() as nursery:
            owner._process = process
            for task in (read, write, Process.keep_last_words):
                nursery.start_soon(task, process)
            try:
                yield incoming, outgoing
            finally:
                process.stdin.close()  # The protocol's way of asking it to exit.
                with trio.move_on_after(_FAREWELL_SECONDS):
                    await process.wait()
                nursery.cancel_scope.cancel()
