"""The supervised tree: every actor has an address, and cancelling one ends exactly its subtree."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from typing import Any, final

import trio
from msgspec import Struct

from ._events import ActorStarted, ActorStopped, CancelReason
from ._journal import AnyEvent, Journal

_MAILBOX_SIZE = 256


class Message(Struct, frozen=True, tag=True):
    """The base of what actors send each other."""


class Stopped(Message, frozen=True):
    """Tells a supervisor that a child it spawned has ended, with its result or its crash."""

    actor: "Actor"
    result: Any
    error: Exception | None


@final
class Actor:
    """One node of the tree. Get one from `open_runtime`, `open_actor` or `Actor.spawn`."""

    def __init__(self, name: str, parent: "Actor | None", journal: Journal) -> None:
        self.address: str = f"{parent.address}/{name}" if parent and parent.address else name
        self.parent = parent
        self.root: Actor = parent.root if parent else self
        self.journal = journal
        self.children: list[Actor] = []
        self.cancel_reason: CancelReason | None = parent.cancel_reason if parent else None
        self.cancel_pending: Callable[[str, CancelReason], bool] | None = None
        """Set by a supervisor to hear of cancellations below it; says if it knew the address."""
        self._trio_token = trio.lowlevel.current_trio_token()
        self._scopes: dict[trio.CancelScope, float] = {}
        """Each block that a cancel ends, and how many seconds afterwards."""
        self._nursery: trio.Nursery | None = None
        self._names: Counter[str] = Counter()
        self._gone = trio.Event()
        if parent:
            parent.children.append(self)
            self.emit(ActorStarted())

    def __repr__(self) -> str:
        return f"<Actor {self.address or '(root)'}>"

    def emit(self, event: AnyEvent) -> AnyEvent:
        """Put an event on the journal under this address, and return it stamped."""
        return self.journal.append(event, self.address)

    def next_name(self, kind: str) -> str:
        """A name for a child: `kind/1`, then `kind/2`, and so on."""
        self._names[kind] += 1
        return f"{kind}/{self._names[kind]}"

    def walk(self) -> Iterator["Actor"]:
        """This actor and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def spawn(
        self, name: str, run: Callable[..., Awaitable[Any]], *args: Any, winds_down: bool = False
    ) -> "Actor":
        """Start `run(*args)` as a child. However it ends, this actor receives `Stopped`.

        See `open_actor` for `winds_down`.
        """
        if self._nursery is None:
            raise RuntimeError("spawn needs an actor from open_runtime or open_actor")
        child = Actor(name, self, self.journal)

        async def supervised() -> None:
            result, error = None, None
            try:
                async with child._running(winds_down):
                    result = await run(*args)
            except Exception as crash:
                error = crash
            await self.send(Stopped(child, result, error))

        self._nursery.start_soon(supervised, name=child.address)
        return child

    def stand_in(self, name: str) -> "Actor":
        """A child that only represents an actor of another process, until `stand_down`."""
        return Actor(name, self, self.journal)

    def stand_down(self, stopped: ActorStopped) -> None:
        """Leave the tree, as the actor that this one stands in for has."""
        assert self.parent
        self.parent.children.remove(self)
        self.emit(stopped)
        self._gone.set()

    @cached_property
    def _mailbox(self) -> tuple[trio.MemorySendChannel[Any], trio.MemoryReceiveChannel[Any]]:
        sender, receiver = trio.open_memory_channel[Any](_MAILBOX_SIZE)
        return sender, receiver

    async def send(self, message: Message) -> None:
        """Put a message in this actor's mailbox, waiting while it is full."""
        await self._mailbox[0].send(message)

    def send_nowait(self, message: Message) -> None:
        """Put a message in this actor's mailbox. Raises `trio.WouldBlock` if it is full."""
        self._mailbox[0].send_nowait(message)

    async def receive(self) -> Message:
        """Wait for this actor's next message."""
        message: Message = await self._mailbox[1].receive()
        return message

    def cancel(self, reason: CancelReason = "user") -> None:
        """Begin to end this subtree. Children opened from now on start out cancelled."""
        for actor in self.walk():
            actor.cancel_reason = actor.cancel_reason or reason
            for scope, seconds in actor._scopes.items():
                _end_within(scope, seconds)

    async def cancel_address(self, address: str, reason: CancelReason = "user") -> bool:
        """End everything at or below `address`, and wait until it is gone.

        The address may be a prefix that has no actor of its own. Returns whether anything, running
        or pending, was there.
        """
        actors = [actor for actor in self.walk() if actor.parent]
        targets = [actor for actor in actors if is_within(actor.address, address)]
        claims = [
            actor.cancel_pending(address, reason)
            for actor in actors
            if actor.cancel_pending and actor not in targets and is_within(address, actor.address)
        ]
        for actor in targets:
            actor.cancel(reason)
        for actor in targets:
            await actor._gone.wait()
        return bool(targets) or any(claims)

    def interruptible(self) -> AbstractContextManager[trio.CancelScope]:
        """A block that ends early when this actor is cancelled, after which the actor goes on."""
        return self._ended_by_cancel(after=0)

    @contextmanager
    def _ended_by_cancel(self, after: float) -> Iterator[trio.CancelScope]:
        with trio.CancelScope() as scope:
            if self.cancel_reason:
                _end_within(scope, after)
            self._scopes[scope] = after
            try:
                yield scope
            finally:
                del self._scopes[scope]

    @asynccontextmanager
    async def _running(self, winds_down: bool) -> AsyncIterator[None]:
        with self._as_current():
            async with open_nursery() as self._nursery:
                with nullcontext() if winds_down else self.interruptible():
                    yield
                for child in self.children:
                    child.cancel("supervisor")
                self._nursery.cancel_scope.cancel()

    @contextmanager
    def _as_current(self) -> Iterator["Actor"]:
        """It leaves the tree when the block ends."""
        outer = _current.set(self)
        crash: Exception | None = None
        unwound = False
        try:
            yield self
        except Exception as error:
            crash = error
            raise
        except BaseException:
            unwound = True
            raise
        finally:
            self._leave(crash, unwound)
            _current.reset(outer)

    def _leave(self, crash: Exception | None, unwound: bool) -> None:
        if self.parent:
            self.parent.children.remove(self)
            if crash:
                self.emit(ActorStopped(status="crashed", error=f"{type(crash).__name__}: {crash}"))
            elif self.cancel_reason or unwound:
                self.emit(ActorStopped(status="cancelled", reason=self.cancel_reason))
            else:
                self.emit(ActorStopped(status="finished"))
        self._gone.set()


_current: ContextVar[Actor | None] = ContextVar("actor", default=None)
_default_root: trio.lowlevel.RunVar[Actor] = trio.lowlevel.RunVar("default_root")


def _end_within(scope: trio.CancelScope, seconds: float) -> None:
    if seconds:
        scope.deadline = min(scope.deadline, trio.current_time() + seconds)
    else:
        scope.cancel()


def is_within(address: str, ancestor: str) -> bool:
    """Whether `address` is `ancestor` or below it. Whole segments only: `a/bc` is not in `a/b`."""
    return address == ancestor or address.startswith(ancestor + "/")


def current_actor() -> Actor:
    """The calling task's actor. Outside any, a root with a journal in memory, one per Trio run."""
    actor = _current.get()
    if actor and actor._trio_token is trio.lowlevel.current_trio_token():
        return actor
    try:
        return _default_root.get()
    except LookupError:
        root = Actor("", None, Journal())
        _default_root.set(root)
        return root


@asynccontextmanager
async def open_runtime(journal: Journal | None = None) -> AsyncIterator[Actor]:
    """Start a tree of its own and give its root. The journal is closed on the way out."""
    root = Actor("", None, journal or Journal())
    try:
        async with root._running(winds_down=True):
            yield root
    finally:
        root.journal.close()


@asynccontextmanager
async def open_actor(name: str, *, winds_down: bool = False) -> AsyncIterator[Actor]:
    """Run the block as a child of the current actor. Its own children end with it.

    Cancelling the actor ends the block, and the code after it goes on. An actor that `winds_down`
    has something to finish first, such as a record: only its `interruptible` blocks and its
    children are ended for it.
    """
    parent = current_actor()
    actor = Actor(name, parent, parent.journal)
    async with actor._running(winds_down):
        yield actor


def limit_winding_down(seconds: float) -> AbstractContextManager[trio.CancelScope]:
    """A block that may go on for this long after the current actor is cancelled."""
    return current_actor()._ended_by_cancel(after=seconds)


def open_leaf(name: str) -> AbstractContextManager[Actor]:
    """As `open_actor`, for one that winds down and spawns nothing, and so needs no nursery."""
    parent = current_actor()
    return Actor(name, parent, parent.journal)._as_current()


@asynccontextmanager
async def open_nursery() -> AsyncIterator[trio.Nursery]:
    """A Trio nursery that raises a lone exception as itself, not inside a group."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        lone = group.exceptions[0]
    else:
        return
    raise lone
