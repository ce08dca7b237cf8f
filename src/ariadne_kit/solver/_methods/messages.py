"""What passes between a solve and its workers, as msgspec messages. It needs no numpy."""

import hashlib
import operator
from array import array
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import chain, repeat
from typing import TypeAlias

import msgspec
from msgspec import Struct

from .._numbers import Number, Precise, Real, is_exact, mp, tidy
from .._shapes import EquationShape, Leaf, split_tree
from .._tree import Node
from .._variables import Domain
from .problem import MAX_BOXES, Problem, Roots

Wire: TypeAlias = float | str
"""A float as itself; a fraction as `top/bottom` and a wide number as `digits^exponent`, in hex.

Text begins with an apostrophe.
"""


def to_wire(value: Real) -> Wire:
    if type(value) is float:
        return value
    if isinstance(value, str):
        return f"'{value}"
    if is_exact(value):
        return f"{value.numerator:x}/{value.denominator:x}"
    negative, digits, exponent, _ = (value.wide if type(value) is Precise else value)._mpf_
    return f"{'-' * negative}{int(digits):x}^{exponent:x}{'!' * (type(value) is Precise)}"


def from_wire(value: Wire) -> Real:
    if isinstance(value, float):
        return value
    if value[0] == "'":
        return value[1:]
    if "/" in value:
        return tidy(Fraction(*(int(part, 16) for part in value.split("/"))))
    wide = mp().mpf(tuple(int(part, 16) for part in value.rstrip("!").split("^")))
    return Precise(wide) if value.endswith("!") else wide


class Family(Struct):
    """The equations of one shape."""

    tree: Node
    rows: bytes
    """Their places in the block, as 32-bit integers."""
    leaves: bytes
    """For each in turn, the places of its leaves in the block's `leaves`."""
    by_column: bool = False
    """Whether `leaves` has the first leaf of them all, then the second, and so on."""


class Allowed(Struct):
    """A `Domain`."""

    bounds: tuple[Wire | None, Wire | None]
    nonzero: bool
    integer: bool
    choices: list[Wire] | None
    guess: float | None

    def domain(self) -> Domain:
        low, high = (None if bound is None else from_wire(bound) for bound in self.bounds)
        choices = None if self.choices is None else frozenset(map(from_wire, self.choices))
        return Domain(low, high, self.nonzero, self.integer, choices, self.guess)


class Block(Struct):
    """Equations to be solved together, whatever the values of their inputs."""

    families: list[Family]
    leaves: list[str]
    """The unknowns, and after them the inputs and the numbers as they were written."""
    domains: list[Allowed]
    domain_of: bytes
    """For each unknown, its place in `domains`."""
    tolerance: float


class Question(Struct):
    """A block with values for its inputs."""

    key: bytes
    block: bytes
    """Encoded; empty where the worker is expected to have kept it under `key`."""
    inputs: dict[str, Wire] = {}

    def values(self) -> dict[str, Real]:
        return {name: from_wire(value) for name, value in self.inputs.items()}

    def given(self, inputs: Mapping[str, Number]) -> "Question":
        return Question(self.key, self.block, {n: to_wire(value) for n, value in inputs.items()})


class _Places(dict[str, int]):
    def __missing__(self, leaf: str) -> int:
        self[leaf] = place = len(self)
        return place


def pose(
    equations: Iterable[tuple[EquationShape, Sequence[str]]],
    unknowns: Sequence[str],
    domains: Sequence[Domain],
    tolerance: float,
    indexed: Sequence[tuple[EquationShape, Sequence[Leaf], int]] = (),
) -> Question:
    """The block of these shapes and leaves, as yet without inputs.

    Each of `indexed` stands for many equations of a square block, and ends with their number.
    """
    members: dict[EquationShape, tuple[list[int], list[Sequence[str]]]] = {}
    for row, (shape, leaves) in enumerate(equations):
        if shape not in members:
            members[shape] = [], []
        rows, lists = members[shape]
        rows.append(row)
        lists.append(leaves)
    places = _Places(zip(unknowns, range(len(unknowns)), strict=True))
    families = [
        Family(shape.tree, _packed(rows), _packed(map(places.__getitem__, chain(*lists))))
        for shape, (rows, lists) in members.items()
    ]
    start, listed = sum(len(rows) for rows, _ in members.values()), list(unknowns)
    counting = _packed(range(len(unknowns))) if indexed else b""

    def packed(leaf: Leaf, count: int) -> bytes:
        if isinstance(leaf, str):
            return _packed([places[leaf]]) * count
        # But for its two ends, a column is often a run of the unknowns, which needs no looking up.
        first = places[leaf[1]] if count > 2 else 0
        if count <= 2 or leaf[1:-1] != listed[first : first + count - 2]:
            return _packed(map(places.__getitem__, leaf))
        run = counting[4 * first : 4 * (first + count - 2)]
        return packed(leaf[0], 1) + run + packed(leaf[-1], 1)

    for shape, columns, count in indexed:
        joined = b"".join(packed(leaf, count) for leaf in columns)
        families.append(
            Family(shape.tree, counting[4 * start : 4 * (start + count)], joined, by_column=True)
        )
        start += count
    # Variables that are declared alike share one domain.
    is_one = bool(domains) and all(map(operator.is_, domains, repeat(domains[0])))
    distinct = {0: domains[0]} if is_one else dict(zip(map(id, domains), domains, strict=True))
    order = {identity: place for place, identity in enumerate(distinct)}
    domain_of = (
        bytes(4 * len(domains)) if is_one else _packed(map(order.__getitem__, map(id, domains)))
    )
    block = Block(families, list(places), [*map(_allowed, distinct.values())], domain_of, tolerance)
    data = msgspec.msgpack.encode(block)
    return Question(hashlib.sha256(data).digest(), data)


def pose_trees(problem: Problem) -> Question:
    """The same for folded trees."""
    constants: dict[tuple[Real, bool], str] = {}
    equations = [split_tree(tree, constants) for tree in problem.equations]
    unknowns = problem.unknowns
    question = pose(equations, list(unknowns), list(unknowns.values()), problem.tolerance)
    return question.given({name: value for (value, _), name in constants.items()})


def _packed(numbers: Iterable[int]) -> bytes:
    return array("i", list(numbers)).tobytes()


def _allowed(domain: Domain) -> Allowed:
    low, high = (None if bound is None else to_wire(bound) for bound in (domain.low, domain.high))
    choices = None if domain.choices is None else [to_wire(each) for each in sorted(domain.choices)]
    return Allowed((low, high), domain.nonzero, domain.integer, choices, domain.guess)


class Progress(Struct):
    """Parts of a search through boxes. Each item is an array of floats, as its bytes."""

    open: list[bytes] = []
    """Boxes that are yet to be looked at."""
    roots: list[bytes] = []
    """Tiny boxes that are proved to hold one root each."""
    unsettled: list[bytes] = []
    """Boxes that could be neither ruled out nor proved, and are too small to split."""
    seeds: list[bytes] = []
    """Points that are likely to lead to roots."""
    confirmed: bytes = b""
    """The roots that were known before the search, which stand whatever becomes of it."""

    def is_worth_going_on(self, unknowns: int) -> bool:
        most = max(sum(map(len, boxes)) for boxes in (self.roots, self.unsettled))
        return bool(self.open) and most < MAX_BOXES * 16 * unknowns

    def add(self, other: "Progress") -> None:
        self.open += other.open
        self.roots += other.roots
        self.unsettled += other.unsettled
        self.seeds += other.seeds


class BlockRequest(Struct, tag=True):
    question: Question
    seconds: float


class SolveRequest(BlockRequest):
    """All that can be done in a short while."""


class AlgebraRequest(BlockRequest):
    """A longer try at a Gröbner basis."""


class PruneRequest(BlockRequest):
    boxes: bytes


class ConcludeRequest(BlockRequest):
    progress: Progress


AnyRequest: TypeAlias = SolveRequest | AlgebraRequest | PruneRequest | ConcludeRequest


class Sequel(Struct):
    """What more time could do for a block whose roots are only found."""

    question: Question
    """The part of the block that is at issue."""
    progress: Progress
    unknowns: list[str]
    algebra: bool

    def with_proved(self, first: Roots) -> Roots:
        """`first` and the other roots in the boxes, for when no worker could refine those."""
        count, points = len(self.unknowns), list(first.points)
        ends = array("d", b"".join(self.progress.roots)).tolist()
        known = array("d", self.progress.confirmed).tolist()
        listed = [known[at : at + count] for at in range(0, len(known), count)]
        for at in range(0, len(ends), 2 * count):
            box = [(ends[i], ends[i + count]) for i in range(at, at + count)]
            # A root on the border of two boxes is proved from each side.
            reach = [(low / 2 + high / 2, 4 * (high - low)) for low, high in box]
            if not any(
                all(abs(x - middle) <= far for x, (middle, far) in zip(root, reach, strict=True))
                for root in listed
            ):
                listed.append([middle for middle, _ in reach])
                points.append(dict(zip(self.unknowns, listed[-1], strict=True)))
        return msgspec.structs.replace(first, points=points)


class Unfinished(Roots, frozen=True, kw_only=True):
    """The roots found so far."""

    sequel: Sequel


class WorkerReply(Struct):
    roots: Roots | None = None
    """Its values are `Wire`s."""
    sequel: Sequel | None = None
    progress: Progress | None = None
    needs_block: bool = False
    checked: list[float] = []
    """In the place of the points of `roots`: one checked root, in the order of the unknowns."""
