"""What runs in a worker process. It imports every heavy library before any deadline starts."""

import gc
from collections import OrderedDict
from contextlib import suppress

import msgspec
import numpy as np

from .._clock import Clock, OutOfTime
from .._numbers import TooLarge, mp, store
from . import sparse  # noqa: F401
from .branches import solve_branches
from .direct import solve_once
from .groebner import solve_polynomial
from .joint import EXACT_UNKNOWNS, solve
from .messages import (
    AlgebraRequest,
    AnyRequest,
    ConcludeRequest,
    PruneRequest,
    Question,
    Unfinished,
    WorkerReply,
    to_wire,
)
from .problem import Roots
from .program import MAX_DENSE, Array, Program
from .pruning import unpacked
from .recurrence import MAX_UNKNOWNS, solve_recurrence
from .search import Search, is_conclusive
from .system import System

mp()
# The collector need not walk those libraries, or a large block, again and again.
gc.freeze()
gc.set_threshold(100_000)

# A longer linear grid is solved in floats, since exact fractions would take seconds.
_EXACT_GRID = 2_000
_KEPT_BLOCKS = 64
_KEPT_BYTES = 16 * 2**20
"""Of the blocks as they were sent; compiled, each takes some twenty times that."""

_decoder = msgspec.msgpack.Decoder(AnyRequest)
_programs: OrderedDict[bytes, tuple[Program, int]] = OrderedDict()
_searches: dict[bytes, Search] = {}


def respond(message: bytes) -> bytes:
    """The encoded reply to an encoded request. It has no roots if the time ran out."""
    request: AnyRequest = _decoder.decode(message)
    program = _program(request.question)
    reply = WorkerReply(needs_block=program is None)
    if program is not None:
        with suppress(OutOfTime), np.errstate(all="ignore"):
            reply = _carry_out(request, program, Clock(request.seconds))
    return msgspec.msgpack.encode(reply)


def _program(question: Question) -> Program | None:
    if question.key not in _programs:
        if not question.block:
            return None
        _programs[question.key] = Program(question.block), len(question.block)
    _programs.move_to_end(question.key)
    while len(_programs) > 1 and (
        len(_programs) > _KEPT_BLOCKS or sum(size for _, size in _programs.values()) > _KEPT_BYTES
    ):
        _programs.popitem(last=False)
    return _programs[question.key][0]


def _carry_out(request: AnyRequest, program: Program, clock: Clock) -> WorkerReply:
    question = request.question
    if isinstance(request, PruneRequest):
        pruner = _search(question, program).pruner
        assert pruner is not None
        boxes = unpacked([request.boxes], program.shape[1])
        return WorkerReply(progress=pruner.run(boxes, request.seconds))
    if isinstance(request, ConcludeRequest):
        return _reply(_search(question, program).conclude(request.progress, clock))
    if isinstance(request, AlgebraRequest):
        problem = program.problem(question.values())
        exact = solve_polynomial(problem, clock)
        return _reply(exact) if exact and is_conclusive(exact, problem, clock) else WorkerReply()
    if (reply := _solve_large(program, question, clock)) is not None:
        return reply
    method = solve_branches if program.has_branches else solve
    return _reply(method(program.problem(question.values()), clock, inline=False))


def _solve_large(program: Program, question: Question, clock: Clock) -> WorkerReply | None:
    """In arrays, starting with one Newton solve. None leaves it to the methods that use trees."""
    rows, count = program.shape
    if rows != count or count <= EXACT_UNKNOWNS or program.has_conditions:
        return None
    if program.is_linear and not (program.is_indexed and count > _EXACT_GRID):
        return None
    system = System(program, question.values())
    x, proved = solve_once(system)
    if x is not None and not system.satisfied_by(x, program.tolerance):
        x, proved = None, False
    if x is not None and proved and system.admits(x):
        return _checked(Roots([], "certified"), x)
    if program.is_linear:
        return None
    if not proved and count <= MAX_UNKNOWNS:
        # A root that is in hand must not be lost to a proof that takes too long.
        with suppress(OutOfTime):
            allowed = clock if x is None else Clock(clock.remaining / 2)
            if chain := solve_recurrence(system.problem, allowed):
                return _reply(chain)
    if x is None:
        return None
    roots = Roots([dict(zip(program.names, x.tolist(), strict=True))], "certified")
    if not proved:
        roots = Search(system).begin(question, roots.points, clock)
    if count > MAX_DENSE and [len(point) for point in roots.points] == [count]:
        x = np.array([*roots.points[0].values()])
        if system.admits(x) and system.satisfied_by(x, program.tolerance):
            return _checked(roots, x)
    return _reply(roots)


def _search(question: Question, program: Program) -> Search:
    """The last one is kept, since its slices come one after another."""
    key = question.key + msgspec.msgpack.encode(question.inputs)
    if key not in _searches:
        _searches.clear()
        _searches[key] = Search(System(program, question.values()))
    return _searches[key]


def _checked(roots: Roots, x: Array) -> WorkerReply:
    """One root that has passed the check here, in arrays, so that the caller need not repeat it."""
    return WorkerReply(Roots([], roots.method, roots.extent), checked=(x + 0.0).tolist())


def _reply(roots: Roots) -> WorkerReply:
    points = []
    for point in roots.points:
        with suppress(TooLarge):
            points.append({name: to_wire(store(value)) for name, value in point.items()})
    sent = Roots(points, roots.method, roots.extent, roots.contradiction, roots.undefined)
    return WorkerReply(sent, roots.sequel if isinstance(roots, Unfinished) else None)
