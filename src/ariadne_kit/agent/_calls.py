"""Takes a turn's tool calls from the model's request, through approval, to their results.

Each call is an actor.
"""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import get_args

import msgspec
import trio
from msgspec import Struct, structs

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, closest
from ariadne_kit.runtime import current_actor, open_actor, open_nursery
from ariadne_kit.text import without_middle

from ._events import (
    ApprovalRequired,
    ApprovalResolved,
    Decision,
    Observation,
    Reporter,
    ToolCalled,
    ToolFinished,
)
from ._history import Conversation, ToolMessage, ToolUse, interruption_notice
from ._loops import call_host, describe_error, from_any_thread
from ._registry import up_to_date
from ._tools import Refusal, Tool, ToolContext, ToolError, ToolOutput

_RESULT_CHARACTERS = 30_000
_UNCANCELLABLE_SECONDS = 10.0
_CONCURRENT_CALLS = 16

Invocation = Callable[[], Awaitable[ToolOutput]]
ApprovalHandler = Callable[..., Decision | Awaitable[Decision]]
"""Async or not. It is given the `approval.required` event, or else
`(command, denial)` if its first parameter is named `command`."""

Grant = tuple[str, str | None]
"""What `always` allows: a tool's name and, where the guard objected, the exact command."""


def _bound(handler: ApprovalHandler, request: ApprovalRequired) -> Callable[[], object]:
    names: list[str] = []
    with suppress(ValueError):  # Not every callable has a signature.
        parameters = inspect.signature(handler).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if names[:1] != ["command"]:
        return partial(handler, request)
    return partial(handler, **dict(zip(names, (request.command, request.denial), strict=False)))


class Toolbox(Struct, kw_only=True):
    """What the calls of one run share."""

    registered: Sequence[Tool]
    tools: Mapping[str, Tool] = {}
    context: ToolContext
    approval_handler: ApprovalHandler | None
    granted: set[Grant]
    reporter: Reporter
    conversation: Conversation
    save: Callable[[], Awaitable[None]]
    _one_at_a_time: trio.StrictFIFOLock = msgspec.field(default_factory=trio.StrictFIFOLock)

    @property
    def offered(self) -> list[Tool]:
        read_only = self.context.policy.read_only
        return [tool for tool in self.tools.values() if tool.metadata.is_read_only or not read_only]

    async def refresh(self) -> None:
        """Settle which tools there are for the next turn."""
        self.tools = await up_to_date(self.registered)

    async def run(self, uses: Sequence[ToolUse]) -> None:
        """Make the calls. However this ends, each gets both its events and a result."""
        turn = current_actor()
        calls = [_Call(use, turn.next_name("tool"), self) for use in uses]
        slots = trio.CapacityLimiter(_CONCURRENT_CALLS)
        try:
            for group in _groups(calls):
                for call in group:
                    call.announce()
                async with open_nursery() as nursery:
                    for call in group:
                        nursery.start_soon(call.run, slots)
        finally:
            for call in calls:
                call.finish()
            self.conversation.close_open_calls()

    async def allows(self, request: ApprovalRequired, grant: Grant) -> bool:
        async with self._one_at_a_time:
            if grant in self.granted:
                return True
            decision = await self._decide(self.reporter.emit(request))
            self.reporter.emit(
                ApprovalResolved(command=request.command, decision=decision, id=request.id)
            )
            if decision == "always":
                self.granted.add(grant)
            return decision != "deny"

    async def _decide(self, request: ApprovalRequired) -> Decision:
        if self.approval_handler is None:
            return "deny"
        try:
            decision: Decision = await call_host(_bound(self.approval_handler, request))
        except Exception as error:
            problem = f"raised {describe_error(error)}"
        else:
            if decision in get_args(Decision):
                return decision
            problem = f"returned {decision!r}, not allow, always or deny"
        self.reporter.warn(f"The call is denied, because the approval handler {problem}.")
        return "deny"


def _groups(calls: Sequence["_Call"]) -> Iterator[list["_Call"]]:
    """The calls that may run together: only neighbours, so that a read sees an earlier write."""
    for safe, run in groupby(calls, lambda c: bool(c.tool and c.tool.metadata.concurrent_safe)):
        neighbours = list(run)
        yield from [neighbours] if safe else ([call] for call in neighbours)


class _Call:
    def __init__(self, use: ToolUse, actor_name: str, box: Toolbox) -> None:
        self.tool = box.tools.get(use.name)
        self._use = use
        self._actor_name = actor_name
        self._box = box
        self._output: ToolOutput | None = None
        self._announced = self._started = self._finished = False

    @property
    def _command(self) -> str | None:
        argument = self.tool and self.tool._command_argument
        command = self._use.args.get(argument) if argument else None
        return command if isinstance(command, str) else None

    def announce(self) -> None:
        if not self._announced:
            self._announced = True
            use = self._use
            # A copy: a listener that changes it must not change what was approved and runs.
            args = msgspec.json.decode(msgspec.json.encode(use.args))
            event = ToolCalled(id=use.id, name=use.name, args=args, command=self._command)
            self._box.reporter.emit(event)

    async def run(self, slots: trio.CapacityLimiter) -> None:
        async with slots, open_actor(self._actor_name, winds_down=True) as actor:
            try:
                with actor.interruptible():
                    await self._perform()
            except Exception as error:
                self._output = _failure(error)
            finally:
                self.finish()

    def finish(self) -> None:
        if self._finished:
            return
        self.announce()
        self._finished = True
        output = self._output or ToolOutput(interruption_notice(started=self._started), True)
        text = without_middle(printable(output.text), _RESULT_CHARACTERS) or "[No output.]"
        self._box.conversation.messages.append(ToolMessage(self._use.id, text, output.is_error))
        self._box.reporter.emit(
            ToolFinished(
                id=self._use.id,
                name=self._use.name,
                result=text,
                error=text if output.is_error else None,
                executed=self._started,
                exit_code=output.exit_code,
            )
        )

    async def _perform(self) -> None:
        box, tool = self._box, self._offered_tool()
        observe = from_any_thread(self._observe)
        context = structs.replace(box.context, call_id=self._use.id, observe=observe)
        if self._use.malformed:
            raise ToolError(f"The arguments were not used: {self._use.malformed}")
        try:
            invoke = tool._bind(self._use.args, context)
        except ValueError as error:
            raise ToolError(f"Invalid arguments for {tool.name}: {error}.") from None
        await self._get_permission(tool, context)
        box.conversation.started_calls.append(self._use.id)
        if tool.metadata.side_effects == "write":
            await box.save()
        await trio.lowlevel.checkpoint_if_cancelled()
        self._started = True
        if tool.metadata.cancellable:
            await self._execute(tool, invoke)
        else:
            await _shielded(lambda: self._execute(tool, invoke))

    def _offered_tool(self) -> Tool:
        names = [tool.name for tool in self._box.offered]
        if self.tool is None:
            twin = closest(self._use.name, names)
            hint = f"Did you mean {twin}?" if twin else f"The tools are: {', '.join(names)}."
            raise ToolError(
                f"Unknown tool {self._use.name!r}. {hint if names else 'There are none.'}"
            )
        if self.tool.name not in names:
            raise Refusal(f"This session is read-only, and {self.tool.name} may change things.")
        return self.tool

    async def _get_permission(self, tool: Tool, context: ToolContext) -> None:
        args, metadata = self._use.args, tool.metadata
        objection = await call_host(tool._review, args, context) if tool._review else None
        if not (
            objection or metadata.requires_approval or metadata.permission_tier == "privileged"
        ):
            return
        command = self._command or f"{tool.name} {msgspec.json.encode(args).decode()}"
        denial = objection or f"the tool {tool.name} always needs approval"
        request = ApprovalRequired(command=command, denial=denial, id=self._use.id, name=tool.name)
        if not await self._box.allows(request, (tool.name, objection and command)):
            raise ToolError(f"Denied, and not run: {denial}, and it was not approved.")

    async def _execute(self, tool: Tool, invoke: Invocation) -> None:
        timeout_ms = tool.metadata.timeout_ms
        with trio.move_on_after(timeout_ms / 1000 or math.inf):
            try:
                self._output = await invoke()
            except (ConnectionError, TimeoutError) as error:
                if not tool.metadata.idempotent:
                    raise
                self._box.reporter.warn(f"Repeating {tool.name} after {describe_error(error)}.")
                self._output = await invoke()
            except SystemExit as stop:  # As from argparse inside a tool.
                raise ToolError(f"{tool.name} tried to exit with {stop.code!r}.") from None
            except asyncio.CancelledError:  # From a tool's own asyncio.run, not from our cancel.
                raise ToolError(f"{tool.name} was cancelled from within.") from None
            return
        raise ToolError(f"{tool.name} timed out after {timeout_ms} ms. It may have had an effect.")

    def _observe(self, kind: object, text: object) -> None:
        if self.tool and self.tool.metadata.streaming and not self._finished:
            self._box.reporter.emit(Observation(kind=str(kind), text=printable(str(text))))


async def _shielded(work: Callable[[], Awaitable[None]]) -> None:
    """Run `work`; once cancelled, let it go on until a deadline."""
    shield = trio.CancelScope(shield=True)

    async def start_the_clock_when_cancelled() -> None:
        try:
            await trio.sleep_forever()
        finally:
            shield.deadline = trio.current_time() + _UNCANCELLABLE_SECONDS

    async with open_nursery() as nursery:
        nursery.start_soon(start_the_clock_when_cancelled)
        with shield:
            await work()
        nursery.cancel_scope.cancel()


def _failure(error: Exception) -> ToolOutput:
    if isinstance(error, Refusal):
        return ToolOutput(f"Refused, and not run: {error}", is_error=True)
    is_for_the_model = isinstance(error, ToolError | AriadneError)
    return ToolOutput(str(error) if is_for_the_model else describe_error(error), is_error=True)
