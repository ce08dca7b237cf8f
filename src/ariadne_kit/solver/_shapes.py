"""An equation as a shape and its leaves, which are the names and numbers written in it.

`2*a - b = 1` and `3*x - y = z` have one shape. It is parsed once, however many equations share it,
and a worker evaluates them all as one array expression.
"""

import functools
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias, final

from ._errors import GraphError
from ._numbers import Exact, Real, tidy
from ._operators import OPERATORS
from ._parser import (
    KEYWORDS,
    MAX_DIGITS,
    MAX_LENGTH,
    is_plain_number,
    parse_equation,
    read_number,
)
from ._tree import Node, call, const, minus, substitute, var, walk

# A run of letters, digits and points that calls no function, with the sign of any exponent. It is
# loose so as to be quick: `split` leaves a text to the parser unless each is a name or a number.
_LEAF = re.compile(r"([\w.][\w.]*+(?:[-+](?<=[0-9.][eE].)[0-9]++|)(?!\s*+\())")
_ASCII_LEAF = re.compile(_LEAF.pattern, re.ASCII)
_CACHED_SHAPES = 4_096
_CACHED_LEAVES = 200

Leaf: TypeAlias = str | list[str]
"""One leaf of many equations: the same in all, or a list with one for each."""


@final
class EquationShape:
    """A tree that should be zero, whose variables are positions in a list of leaves."""

    def __init__(self, tree: Node) -> None:
        nodes = list(walk(tree))
        self.tree = tree
        self.size = len(nodes)
        self.functions = frozenset(node.op for node in nodes if node.args) - {"neg", "inv"}
        self.is_arithmetic = all(node.op == "var" or node.op in OPERATORS for node in nodes)
        """Whether it holds no condition, text, boolean or index."""
        self.has_branches = not self.is_arithmetic or "sign" in self.functions
        self.powers = [
            [leaf.value for leaf in walk(node) if leaf.op == "var"]
            for node in nodes
            if node.op in ("**", "exp")
        ]
        """The leaves of each part that can be huge."""

    @functools.cached_property
    def has_steps(self) -> bool:
        """Whether it holds a condition, or a function that jumps."""
        return self.has_branches or any(OPERATORS[name].jumps for name in self.functions)

    @functools.cached_property
    def as_equation(self) -> "EquationShape":
        """For the shape of a function, which lists its output and then its expression."""
        return EquationShape(minus(*self.tree.args[:2]))


def is_number(leaf: str) -> bool:
    return leaf[0] <= "9"


def split(text: str) -> tuple[EquationShape, Sequence[str], tuple[str, ...]]:
    """An equation's shape, its leaves, and the distinct names among them. Raises `GraphError`."""
    if isinstance(text, str) and len(text) <= MAX_LENGTH:
        parts = (_ASCII_LEAF if text.isascii() else _LEAF).split(text)
        # One object for each name keeps a large model small, and quick to walk.
        leaves: Sequence[str] = tuple(map(sys.intern, parts[1::2]))
        shape = _shape(tuple(parts[::2]))
        names: dict[str, None] = {}
        for leaf in leaves:
            if leaf.isidentifier():
                names[leaf] = None
            elif not is_plain_number(leaf):
                shape = None
        if shape is not None and KEYWORDS.isdisjoint(names):
            return shape, leaves, tuple(names)
    # The text has a sum or a condition, or else is at fault, and the parser says where.
    shape, leaves = split_tree(parse_equation(text))
    return shape, leaves, tuple(dict.fromkeys(leaf for leaf in leaves if not is_number(leaf)))


@functools.lru_cache(_CACHED_SHAPES)
def _shape(gaps: tuple[str, ...]) -> EquationShape | None:
    text = "".join(f"{gap} _{index} " for index, gap in enumerate(gaps[:-1])) + gaps[-1]
    try:
        tree = parse_equation(text, max_length=len(text))
        return EquationShape(substitute(tree, lambda name: var(int(name[1:]))))
    except (GraphError, ValueError):
        return None


def split_tree(
    tree: Node, constants: dict[tuple[Real, bool], str] | None = None
) -> tuple[EquationShape, list[str]]:
    """The same from a tree. With `constants`, all but small whole numbers get a name there."""
    leaves: list[str] = []

    def leaf(text: str) -> Node:
        leaves.append(text)
        return var(len(leaves) - 1)

    def numbered(node: Node) -> Node:
        if node.op == "var":
            return leaf(node.value)
        if node.op != "const" or isinstance(node.value, str | bool):
            return Node(node.op, tuple(map(numbered, node.args)), node.value)
        if constants is None or (type(node.value) is int and 0 <= node.value < 2**53):
            return number_as_leaves(node.value, leaf)
        key = node.value, isinstance(node.value, float)
        return leaf(constants.setdefault(key, f"@{len(constants)}"))

    return as_shape(numbered(tree), len(leaves)), leaves


_of_tree = functools.lru_cache(_CACHED_SHAPES)(EquationShape)


def as_shape(tree: Node, leaves: int) -> EquationShape:
    """The shape of a tree whose variables are already positions."""
    return _of_tree(tree) if leaves <= _CACHED_LEAVES else EquationShape(tree)


def number_as_leaves(value: Exact, leaf: Callable[[str], Node]) -> Node:
    """A tree for an exact number, whose leaves are written as the parser would read them."""
    top, bottom = value.numerator, value.denominator
    if bottom == 1:
        return leaf(str(top))
    places = bottom.bit_length()
    digits, rest = divmod(top * 10**places, bottom)
    if rest:
        return call("*", leaf(str(top)), call("inv", leaf(str(bottom))))
    short = str(digits).rstrip("0")
    return leaf(f"{short}e{len(str(digits)) - len(short) - places}")


def filled(tree: Node, leaves: Sequence[str], special: Mapping[str, Node]) -> Node:
    """A shape's tree with its leaves put back. `special` has the names that are not variables."""
    if tree.op != "var":
        return Node(tree.op, tuple([filled(arg, leaves, special) for arg in tree.args]), tree.value)
    leaf = leaves[tree.value]
    if leaf in special:
        return special[leaf]
    return _literal(leaf) if is_number(leaf) else var(leaf)


@functools.lru_cache(_CACHED_SHAPES)
def _literal(text: str) -> Node:
    return const(tidy(Fraction(text)) if len(text) > MAX_DIGITS else read_number(text))
