"""Runs an attempt's checks again, alone, when something besides its change may have decided them.

That is a port held by a sibling, which is another attempt on this machine, or a suspension. The
second result replaces the first only with evidence of the cause: otherwise a flaky change would
get two chances whenever a sibling happened to serve something.
"""

import re
from collections.abc import Awaitable, Callable, Sequence

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from ariadne_kit.records.run import Verification
from ariadne_kit.runtime import current_actor, open_nursery
from ariadne_kit.text import listed

from .findings import Findings
from .machine import Suspension
from .ports import Holder, held_ports
from .request import AttemptRequest

_POLL_SECONDS = 0.1
_IN_USE = re.compile(r"EADDRINUSE|AddrInUse|(address|port)\b.{0,30}\bin use", re.IGNORECASE)


class _Sighting(Struct):
    """What was measured during one run of an attempt's checks."""

    own_ports: set[int] = set()
    siblings: set[Holder] = set()
    overlapped: set[str] = set()
    """The run ids of the siblings whose checks ran at the same time."""
    was_suspended: bool = False


class _Turns(Struct):
    """The attempts of this process that are at their checks."""

    running: dict[str, _Sighting] = {}
    waiting: set[str] = set()
    door: trio.Lock = field(default_factory=trio.Lock)
    """Everyone passes through it to begin. Whoever must be alone keeps it shut."""
    one_at_a_time: bool = False
    """Set once two attempts have wanted one port, since the later ones will too."""


_turns: trio.lowlevel.RunVar[_Turns | None] = trio.lowlevel.RunVar("turns")


async def check_beyond_doubt(
    request: AttemptRequest,
    findings: Findings,
    check: Callable[[], Awaitable[None]],
    start_afresh: Callable[[], Awaitable[object]],
) -> None:
    """`check` puts its results in `findings`. `start_afresh` undoes what it did to the files."""
    if (turns := _turns.get(None)) is None:
        _turns.set(turns := _Turns())
    if request.config.sandbox:  # It has ports of its own, so it has no siblings to mind.
        turns = _Turns()
    first = await _take_turn(turns, request, check, alone=turns.one_at_a_time)
    results, required = findings.verification, findings.required
    failed = any(each.status == "failed" for each in results)
    # A port can be held too briefly to be seen. The output then only says where to look.
    complained = bool(first.siblings or first.overlapped) and _complains_of_a_port(results)
    by_suspension = failed and first.was_suspended
    # Tests that could not start their own server may have passed against a sibling's.
    borrowed = any(
        complained or (holder.run_id in first.overlapped and not first.own_ports)
        for holder in first.siblings
    )
    in_doubt = by_suspension or (failed and (complained or first.siblings)) or borrowed
    if not in_doubt or current_actor().cancel_reason:
        return

    async def check_again() -> None:
        if await start_afresh():
            await check()

    second = await _take_turn(turns, request, check_again, alone=True, after=first.siblings)
    contested = sorted(second.own_ports & {holder.port for holder in first.siblings})
    if current_actor().cancel_reason or findings.verification is results:
        findings.cut_short |= bool(current_actor().cancel_reason)
    elif contested or complained or by_suspension:
        turns.one_at_a_time |= bool(contested)
        cause = "Ariadne was suspended" if by_suspension else "a port was already in use"
        if contested:
            cause = f"another attempt held port {listed([str(port) for port in contested])}"
        findings.warnings.append(f"Its checks were run again, alone, because {cause}.")
    else:
        superseded = {each.command for each in results if each.command}
        findings.rechecks = [
            *(each for each in findings.rechecks if each.command not in superseded),
            *(replace(each, purpose="rerun") for each in findings.verification),
        ]
        findings.verification, findings.required = results, required


async def _take_turn(
    turns: _Turns,
    request: AttemptRequest,
    check: Callable[[], Awaitable[None]],
    *,
    alone: bool,
    after: set[Holder] | None = None,
) -> _Sighting:
    """Run `check` once the ports in `after` are free. A cancel ends the wait, and `check` too."""
    holds_door = False
    turns.waiting.add(request.run_id)
    try:
        with current_actor().interruptible():
            with trio.move_on_after(_longest_hold(request)):
                # A sibling that is itself waiting would keep its port for as long as we do.
                while after and {h.run_id for h in after & await held_ports()} - turns.waiting:
                    await trio.sleep(_POLL_SECONDS)
            await turns.door.acquire()
            holds_door = True
            while alone and turns.running:
                await trio.sleep(_POLL_SECONDS)
        turns.waiting.discard(request.run_id)
        if holds_door and not alone:
            turns.door.release()
            holds_door = False
        return await _watched(turns, request, check)
    finally:
        turns.waiting.discard(request.run_id)
        if holds_door:
            turns.door.release()


async def _watched(
    turns: _Turns, request: AttemptRequest, check: Callable[[], Awaitable[None]]
) -> _Sighting:
    seen, suspension = _Sighting(overlapped=set(turns.running)), Suspension()
    for other in turns.running.values():
        other.overlapped.add(request.run_id)

    async def keep_looking() -> None:
        while True:
            for holder in await held_ports():
                if holder.run_id == request.run_id:
                    seen.own_ports.add(holder.port)
                elif holder.batch_id == request.batch_id or holder.run_id in seen.overlapped:
                    seen.siblings.add(holder)
            await trio.sleep(_POLL_SECONDS)

    turns.running[request.run_id] = seen
    try:
        async with open_nursery() as nursery:
            if not request.config.sandbox:
                nursery.start_soon(keep_looking)
            await check()
            nursery.cancel_scope.cancel()
    finally:
        del turns.running[request.run_id]
    seen.was_suspended = bool(suspension.seconds)
    return seen


def _longest_hold(request: AttemptRequest) -> float:
    """About how long a sibling can run: its agent, and then its checks."""
    agent_ms = max((agent.timeout_ms for agent in request.config.agents.values()), default=0)
    return (agent_ms + request.config.verification.timeout_ms) / 1000


def _complains_of_a_port(results: Sequence[Verification]) -> bool:
    processes = (each.command for each in results if each.command)
    said = [stream.text for p in processes for stream in (p.stdout_preview, p.stderr_preview)]
    said += (case.message or "" for each in results if each.tests for case in each.tests.failures)
    return any(map(_IN_USE.search, said))
