"""A conversation with the agent, which shares nothing with any other."""

import asyncio
import math
import queue
import secrets
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, NoReturn, cast, final

import trio

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import open_nursery

from ._calls import Grant
from ._events import AgentEvent, Usage
from ._history import Conversation, SessionState
from ._loops import beside_asyncio, call_host, in_background
from ._run import Run, RunResult, RunSetup


@final
class Session:
    """Made by `Client.create_session`. It does one run at a time, under Trio or asyncio."""

    def __init__(self, setup: RunSetup, session_id: str | None) -> None:
        self.last_result: RunResult | None = None
        """How the latest run ended, unless a Trio scope around it was cancelled."""
        self._setup = setup
        self._is_named = self._may_be_stored = session_id is not None
        fresh_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
        self._conversation = Conversation.new(session_id or fresh_id)
        self._granted: set[Grant] = set()
        self._busy = threading.Lock()
        self._run: Run | None = None

    @property
    def id(self) -> str:
        return self._conversation.session_id

    @property
    def usage(self) -> Usage:
        """What all its finished runs used."""
        return self._conversation.usage or Usage()

    def run(self, prompt: str) -> AbstractAsyncContextManager[AsyncIterator[AgentEvent]]:
        """Start a run and give its events. Leaving the block cancels it, and waits for its end.

        The run does not wait for its reader. A failure is an `error` event, not an exception.
        """
        return _RunBlock(self._running(prompt))

    @asynccontextmanager
    async def _running(self, prompt: str) -> AsyncIterator[AsyncIterator[AgentEvent]]:
        start = self._in_nursery if trio.lowlevel.in_trio_task() else self._beside_asyncio
        with self._one_run(prompt) as run:
            await self._load_if_stored()
            async with start(run) as events:
                yield events

    @asynccontextmanager
    async def _in_nursery(self, run: Run) -> AsyncIterator[AsyncIterator[AgentEvent]]:
        sender, receiver = trio.open_memory_channel[AgentEvent](math.inf)

        async def perform() -> None:
            with sender:
                await self._perform(run, sender.send_nowait)

        leaving: Exception | None = None
        async with open_nursery() as nursery:
            nursery.start_soon(perform)
            try:
                yield receiver
            except Exception as error:  # Raised below, once the run has wound down.
                leaving = error
            finally:
                run.cancel()
        if leaving:
            raise leaving

    @asynccontextmanager
    async def _beside_asyncio(self, run: Run) -> AsyncIterator[AsyncIterator[AgentEvent]]:
        events = _AsyncioEvents()
        async with beside_asyncio(partial(self._perform, run, events.send), run.cancel) as outcome:
            outcome.add_done_callback(lambda _: events.send(None))
            yield events
        outcome.result()

    async def complete(self, prompt: str) -> RunResult:
        """Do a run, for those who want only its result. Cancelling the task cancels the run."""
        with self._one_run(prompt) as run:
            await self._load_if_stored()
            if trio.lowlevel.in_trio_task():
                return await self._perform(run, None)
            async with beside_asyncio(partial(self._perform, run, None), run.cancel) as outcome:
                return await asyncio.shield(outcome)

    def run_sync(self, prompt: str) -> Generator[AgentEvent, None, None]:
        """`run` without an event loop. Closing the generator, or Ctrl-C, cancels the run."""
        events = self._running_in_background(prompt)
        next(events)  # The run begins now, so that it can be cancelled before it is read.
        return cast(Generator[AgentEvent, None, None], events)

    def _running_in_background(self, prompt: str) -> Generator[AgentEvent | None, None, None]:
        events: queue.SimpleQueue[AgentEvent | None] = queue.SimpleQueue()
        busy = ExitStack()
        run = busy.enter_context(self._one_run(prompt))

        async def perform() -> None:
            # Free when the run ends, even if its reader has stopped but still holds the generator.
            with busy:
                await self._load_if_stored()
                await self._perform(run, events.put)

        call = in_background(perform)
        call.future.add_done_callback(lambda _: events.put(None))
        try:
            yield None
            yield from iter(events.get, None)
        finally:
            # At exit the background thread no longer runs; the wardens end what is left.
            if not sys.is_finalizing():
                run.cancel()
                call.result()

    def cancel(self) -> None:
        """Begin to end the current run, if there is one. Works from any thread."""
        if run := self._run:
            run.cancel()

    def snapshot(self) -> SessionState:
        """The conversation as plain JSON data. It holds no keys and no approvals."""
        return self._conversation.to_state()

    def restore(self, state: SessionState) -> None:
        """Continue from a snapshot, under its id unless this session was given one of its own.

        Calls that were under way get an error result. Raises AriadneError if `state` is not a
        snapshot, or during a run.
        """
        with self._exclusively():
            self._adopt(state)

    async def summarize(self) -> str:
        """The store's summary of this session, or else the start of its first prompt."""
        summarize = getattr(self._setup.store, "summarize", None)
        if summarize is None:
            return self._conversation.title
        return str(await call_host(summarize, self.id, self.snapshot()))

    async def clear(self) -> None:
        """Forget the conversation and its approvals, here and in the store."""
        with self._exclusively():
            await call_host(self._setup.store.clear, self.id)
            self._conversation = Conversation.new(self.id)
            self._granted.clear()

    async def _perform(
        self, run: Run, listener: Callable[[AgentEvent], object] | None
    ) -> RunResult:
        self.last_result = await run.perform(self._conversation, listener)
        return self.last_result

    async def _load_if_stored(self, *, required: bool = False) -> None:
        """If the store knows this session's id, continue that conversation."""
        if not self._may_be_stored:
            return
        state = await call_host(self._setup.store.load, self.id)
        if state is not None:
            self._adopt(state)
        elif required:
            message = f"There is no session {self.id!r}."
            raise AriadneError("SESSION_NOT_FOUND", message, exit_code=ExitCode.NOT_FOUND)
        self._may_be_stored = False

    def _adopt(self, state: SessionState) -> None:
        conversation = Conversation.from_state(state)
        if self._is_named:
            conversation.session_id = self.id
        self._conversation = conversation
        self._may_be_stored = False

    @contextmanager
    def _one_run(self, prompt: str) -> Iterator[Run]:
        if not isinstance(prompt, str) or not prompt.strip():
            raise AriadneError("AGENT_PROMPT_EMPTY", "The prompt must be text, and not empty.")
        with self._exclusively():
            self.last_result = None
            self._run = Run(self._setup, self._granted, prompt)
            try:
                yield self._run
            finally:
                self._run = None

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise AriadneError(
                "SESSION_BUSY",
                f"Session {self.id} is in the middle of a run.",
                correction="Wait for it or cancel it; for runs side by side, use a session each.",
            )
        try:
            yield
        finally:
            self._busy.release()


class _AsyncioEvents:
    """Carries events from the agent's thread to the asyncio loop on which it was made."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[AgentEvent | None] = asyncio.Queue()

    def send(self, event: AgentEvent | None) -> None:
        """None is the end. Works from any thread."""
        self._loop.call_soon_threadsafe(self._queue.put_nowait, event)

    def __aiter__(self) -> "_AsyncioEvents":
        return self

    async def __anext__(self) -> AgentEvent:
        if (event := await self._queue.get()) is None:
            self._queue.put_nowait(None)  # For whoever reads on after the end.
            raise StopAsyncIteration
        return event


class _RunBlock:
    """A run's `async with` block, which explains itself to those who loop over it instead."""

    def __init__(self, block: AbstractAsyncContextManager[AsyncIterator[AgentEvent]]) -> None:
        self._block = block

    async def __aenter__(self) -> AsyncIterator[AgentEvent]:
        return await self._block.__aenter__()

    async def __aexit__(self, *failure: Any) -> bool | None:
        return await self._block.__aexit__(*failure)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "write `async with session.run(prompt) as events:` and loop over the events, "
            "or without an event loop `for event in session.run_sync(prompt):`"
        )

    __aiter__ = __iter__
