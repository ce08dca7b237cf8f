"""One run of a session, from a prompt to its result: the actor `agent/N`."""

import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import trio
from msgspec import Struct

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import (
    Leftovers,
    current_actor,
    keep_leftovers,
    open_actor,
    open_nursery,
    timestamp,
)

from ._backends import load_backend
from ._backends.exchange import ModelSettings
from ._builtin.shell import UNATTENDED
from ._calls import ApprovalHandler, Grant, Toolbox
from ._endpoint import without_keys
from ._events import AgentEvent, AgentFailed, Reporter, StatusChanged, Usage
from ._failures import ModelError
from ._history import Conversation, UserMessage
from ._loops import call_host, describe_error, from_any_thread
from ._model import ModelInUse
from ._prompt import CODING_PROMPT, describe_workspace
from ._registry import ToolRegistry
from ._stores import SessionStore
from ._tools import Policy, ToolContext
from ._turns import Turns

if TYPE_CHECKING:
    from ._backends.base import Backend

_STORE_SECONDS = 10.0
_CLOSE_SECONDS = 2.0
_TITLE_CHARACTERS = 80


class RunResult(Struct, frozen=True, kw_only=True, rename="camel"):
    session_id: str
    status: Literal["completed", "failed", "cancelled"]
    text: str
    """The final answer; empty unless the run completed."""
    turns: int
    usage: Usage
    """What the provider counted, but for a model call that was cancelled."""
    text_tool_calls: int
    """How many calls the model wrote as text, not as calls."""
    failure: AgentFailed | None


class RunSetup(Struct, frozen=True, kw_only=True):
    """Everything about a session that stays the same from run to run."""

    settings: ModelSettings
    registry: ToolRegistry
    approval_handler: ApprovalHandler | None
    store: SessionStore
    system_prompt: str | None
    max_turns: int | None
    max_total_tokens: int | None
    cwd: Path | None = None
    """None for a question that has nothing to do with a workspace."""
    policy: Policy = Policy()
    builtins: bool = True
    """If false, the agent is not told that it is a coding agent, nor of the workspace."""


def connect(settings: ModelSettings) -> "Backend":
    """Sends nothing yet. Raises AriadneError if this machine's settings rule out any request."""
    try:
        return load_backend(settings.endpoint.provider)(settings)
    except (ImportError, OSError, ValueError) as error:  # Such as from a wrong HTTPS_PROXY.
        message = f"No HTTP client could be set up: {describe_error(error)}"
        raise AriadneError("HTTP_CLIENT_UNAVAILABLE", message) from None


class Run:
    def __init__(self, setup: RunSetup, granted: set[Grant], prompt: str) -> None:
        self._setup = setup
        self._granted = granted
        self._prompt = printable(prompt)
        self._cancelled = False
        self._cancel_actor: Callable[[str], None] | None = None
        self._model: ModelInUse | None = None
        self._turns: Turns | None = None
        self._saving = trio.Lock()

    def cancel(self) -> None:
        """Safe from any thread, and before the run has begun."""
        self._cancelled = True
        if cancel_actor := self._cancel_actor:
            cancel_actor("user")

    async def perform(
        self, conversation: Conversation, listener: Callable[[AgentEvent], object] | None
    ) -> RunResult:
        self._conversation = conversation
        self._reporter = Reporter(conversation.session_id)
        self._reporter.listeners += [listener] if listener else []
        failure = None
        name = current_actor().next_name("agent")
        async with open_actor(name, winds_down=True) as actor, self._logging_events():
            self._cancel_actor = from_any_thread(actor.cancel)
            if self._cancelled:
                actor.cancel("user")
            try:
                with actor.interruptible():
                    await self._converse()
            except ModelError as error:
                failure = self._reporter.emit(error.to_event())
            except trio.Cancelled:
                actor.cancel("supervisor")
                raise
            finally:
                self._reporter.turn = None
                if actor.cancel_reason and not failure and self._answer is None:
                    self._reporter.emit(
                        StatusChanged(status="cancelled", detail=actor.cancel_reason)
                    )
                await self._record_the_end()
        ended: Literal["completed", "cancelled"] = (
            "cancelled" if self._answer is None else "completed"
        )
        return RunResult(
            session_id=conversation.session_id,
            status="failed" if failure else ended,
            text=self._answer or "",
            turns=self._turns.taken if self._turns else 0,
            usage=Usage.sum(self._model.usages if self._model else ()),
            text_tool_calls=self._model.text_tool_calls if self._model else 0,
            failure=failure,
        )

    @property
    def _answer(self) -> str | None:
        return self._turns.answer if self._turns else None

    async def _converse(self) -> None:
        setup, conversation = self._setup, self._conversation
        if problem := setup.settings.endpoint.key_problem:
            raise ModelError("bad_key", problem)
        conversation.messages.append(UserMessage(self._prompt))
        conversation.title = (
            conversation.title or " ".join(self._prompt.split())[:_TITLE_CHARACTERS]
        )
        await self._save()
        system = await self._system_prompt()
        backend = await trio.to_thread.run_sync(self._connect, abandon_on_cancel=True)
        try:
            async with keep_leftovers() as leftovers:
                self._model = ModelInUse(backend, self._reporter, setup.max_total_tokens)
                self._turns = Turns(self._model, self._toolbox(leftovers), system, setup.max_turns)
                await self._turns.run()
        finally:
            with trio.move_on_after(_CLOSE_SECONDS, shield=True):
                await backend.aclose()

    def _connect(self) -> "Backend":
        try:
            return connect(self._setup.settings)
        except AriadneError as error:
            raise ModelError("other", error.message) from None

    async def _system_prompt(self) -> str:
        setup = self._setup
        parts = [setup.system_prompt, *dict.fromkeys(tool._instructions for tool in setup.registry)]
        if setup.builtins and setup.system_prompt is None:
            parts[0] = CODING_PROMPT
        if setup.builtins and setup.cwd:
            warnings: list[str] = []
            describe = partial(describe_workspace, setup.cwd, setup.policy, warnings.append)
            parts.append(await trio.to_thread.run_sync(describe))
            for warning in warnings:
                self._reporter.warn(warning)
        return printable("\n\n".join(filter(None, parts)))

    def _toolbox(self, leftovers: Leftovers) -> Toolbox:
        setup = self._setup
        env = os.environ if setup.policy.env is None else setup.policy.env
        return Toolbox(
            registered=list(setup.registry),
            context=ToolContext(
                session_id=self._conversation.session_id,
                call_id="",
                cwd=setup.cwd or Path(),
                policy=setup.policy,
                observe=lambda kind, text: None,
                _env=without_keys(env, setup.settings.endpoint.key_source) | UNATTENDED,
                _leftovers=leftovers,
                _of_run=copy_context(),
            ),
            approval_handler=setup.approval_handler,
            granted=self._granted,
            reporter=self._reporter,
            conversation=self._conversation,
            save=self._save,
        )

    async def _record_the_end(self) -> None:
        conversation = self._conversation
        earlier = [conversation.usage] if conversation.usage else []
        if usages := earlier + (self._model.usages if self._model else []):
            conversation.usage = Usage.sum(usages)
        if conversation.messages:
            await self._save()

    async def _save(self) -> None:
        """Save the session. A cancel waits, because an abandoned save could undo a later one."""
        conversation = self._conversation
        with trio.move_on_after(_STORE_SECONDS, shield=True) as clock:
            async with self._saving:
                conversation.updated_at = timestamp()
                await self._tell_store("save", conversation.to_state())
        if clock.cancelled_caught:
            self._warn_of_store("save", f"it took over {_STORE_SECONDS:g} s")

    async def _tell_store(self, method: str, value: object) -> None:
        try:
            await call_host(
                getattr(self._setup.store, method), self._conversation.session_id, value
            )
        except Exception as error:
            self._warn_of_store(method, describe_error(error))

    def _warn_of_store(self, method: str, problem: str) -> None:
        lost = "this run may not be saved" if method == "save" else "its log lacks events"
        self._reporter.warn_once(method, f"The session store failed, so {lost}: {problem}")

    @asynccontextmanager
    async def _logging_events(self) -> AsyncIterator[None]:
        """Feeds the store's `append_event` from the side, so that a slow one delays nothing."""
        if getattr(self._setup.store, "append_event", None) is None:
            yield
            return
        sender, receiver = trio.open_memory_channel[AgentEvent](math.inf)
        draining = trio.CancelScope(shield=True)

        async def feed() -> None:
            with draining:
                async for event in receiver:
                    await self._tell_store("append_event", event)

        async with open_nursery() as nursery:
            nursery.start_soon(feed)
            self._reporter.listeners.append(sender.send_nowait)
            try:
                yield
            finally:
                self._reporter.listeners.remove(sender.send_nowait)
                sender.close()
                draining.deadline = trio.current_time() + _STORE_SECONDS
