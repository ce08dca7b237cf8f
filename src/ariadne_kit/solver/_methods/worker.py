"""What runs in a worker process. It imports every heavy library before any deadline starts."""

import gc

import sympy  # noqa: F401
from msgspec.structs import replace

from .._clock import Clock
from .._numbers import TooLarge, store
from . import newton, sparse  # noqa: F401
from .joint import solve
from .problem import Point, Problem, Roots

# The collector need not walk those libraries, or a large block, again and again.
gc.freeze()
gc.set_threshold(100_000)


def solve_block(problem: Problem) -> Roots:
    roots = solve(problem, Clock(), inline=False)
    stored = (_stored(point) for point in roots.points)
    return replace(roots, points=[point for point in stored if point is not None])


def _stored(point: Point) -> Point | None:
    try:
        return {name: store(value) for name, value in point.items()}
    except TooLarge:
        return None
