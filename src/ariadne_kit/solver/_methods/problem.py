"""What a method is given, and what it answers."""

from enum import Enum

import msgspec

from .._numbers import Number, Real
from .._tree import Node
from .._variables import Domain

Point = dict[str, Real]
INLINE_NODES = 3_000
"""Joint equations of a greater size in all are left to a worker."""
MAX_ROOTS = 64
"""The most that a search looks for, and that an issue lists of one unknown."""
MAX_BOXES = 512
"""A search ends once it has this many roots, or this many boxes that it cannot settle."""
FEW_CONTENDERS = 16
"""Of a `max` or `min`. With more, its slopes and its bounds cost too much to solve it whole."""


def is_wide_extreme(node: Node) -> bool:
    return node.op in ("max", "min") and len(node.args) > FEW_CONTENDERS


class Problem(msgspec.Struct, frozen=True):
    equations: tuple[Node, ...]
    """Trees that should be zero."""
    unknowns: dict[str, Domain]
    known: dict[str, Number]
    tolerance: float


class Extent(Enum):
    """How much of the set of roots a list holds."""

    ALL = "all"
    FOUND = "found"
    """Those that a search found. There may be others."""
    FIRST = "first"
    """The first of too many to list."""
    SAMPLES = "samples"
    """A few points from a whole range of roots."""


class Roots(msgspec.Struct, frozen=True):
    points: list[Point]
    """A point leaves out the unknowns that the equations do not determine."""
    method: str
    extent: Extent = Extent.ALL
    contradiction: bool = False
    """Whether there are no points because the equations disagree with each other."""
    undefined: str = ""
    """Why there are none, if an equation has no value whatever the unknowns are."""
    checked: bool = False
    """Whether a worker has already held the points against the domains and the equations."""

    @property
    def is_free(self) -> bool:
        return self.points == [{}]


FREE = Roots([{}], "elimination")


class NeedsWorker(Exception):
    """The cost of going on is not known to be small."""
