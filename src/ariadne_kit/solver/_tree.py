"""The expression tree, and the rewriting that needs no arithmetic."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec


class Node(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """One operation.

    Sums and products take any number of arguments, with `neg` and `inv` for `-` and `/`, so a
    long formula is wide, not deep. `value` is a literal (`const`), a name (`var`), or the
    operators of a comparison (`compare`). An `undefined` has no value, for the reason in `value`.

    Until a relation is written out, its tree may also hold `index` (an array's subscripts), `at` (a
    loop index), `over` (a sum or the like, with its `for` and `where` clauses) and `interp`.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None


def const(value: object) -> Node:
    return Node("const", (), value)


def call(op: str, *args: Node) -> Node:
    return Node(op, args)


ZERO, ONE = const(0), const(1)
LOGIC = frozenset({"compare", "in", "not", "and", "or", "if", "undefined"})
READINGS = ("absolute", "relative", "cycles", "radians")
"""The functions that say how a unit is to be read. Converting units takes them out of a tree."""
Flat = tuple[list[str], list[int], list[Any]]
"""The operation, number of arguments and value of each node, arguments first."""


def walk(node: Node) -> Iterator[Node]:
    """Every node, left to right."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        if node.args:
            stack.extend(node.args[::-1])


def holds_op(node: Node, *ops: str) -> bool:
    return any(part.op in ops for part in walk(node))


def is_fixed(node: Node) -> bool:
    """Whether it holds no variable, so that its value follows from the loop indices."""
    return not holds_op(node, "var", "index", "over", "interp", *READINGS)


def occurrences(node: Node) -> list[str]:
    """The variables in a tree, once for each time they appear."""
    names, stack = [], [node]
    while stack:
        node = stack.pop()
        if node.args:
            stack += node.args[::-1]
        elif node.op == "var":
            names.append(node.value)
    return names


def names_in(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(occurrences(node)))


def declared_in(node: Node) -> tuple[str, ...]:
    """The variables and arrays in a tree that is not yet written out."""
    return tuple(dict.fromkeys(part.value for part in walk(node) if part.op in ("var", "index")))


def size(node: Node) -> int:
    return sum(1 for _ in walk(node))


def height(node: Node) -> int:
    level, count = [node], 0
    while level:
        level, count = [arg for part in level for arg in part.args], count + 1
    return count


def replace(node: Node, trees: Mapping[str, Node]) -> Node:
    """The tree with these variables replaced by these trees."""
    if node.op == "var":
        return trees.get(node.value, node)
    if not node.args:
        return node
    return Node(node.op, tuple([replace(arg, trees) for arg in node.args]), node.value)


def swap(node: Node, parts: Mapping[Node, Node]) -> Node:
    """The tree with these parts of it replaced by others."""
    if node in parts:
        return parts[node]
    return Node(node.op, tuple(swap(arg, parts) for arg in node.args), node.value)


def flatten(trees: Iterable[Node]) -> Flat:
    nodes, stack = [], list(trees)
    while stack:
        nodes.append(node := stack.pop())
        stack += node.args
    nodes.reverse()
    return [n.op for n in nodes], [len(n.args) for n in nodes], [n.value for n in nodes]


def unflatten(flat: Flat) -> tuple[Node, ...]:
    stack: list[Node] = []
    for op, count, value in zip(*flat, strict=True):
        if count:
            value = tuple(value) if op == "compare" else value
            stack[-count:] = [Node(op, tuple(stack[-count:]), value)]
        else:
            stack.append(Node(op, (), value))
    return tuple(stack)
