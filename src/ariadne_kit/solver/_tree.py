"""The expression tree, and the rewriting that needs no arithmetic."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    _Payload = Any
else:
    # What msgspec is to decode. A tree that goes to a worker has positions for names and numbers.
    _Payload = int | bool | str | tuple[str, ...] | None


class Node(msgspec.Struct, frozen=True, gc=False, cache_hash=True, array_like=True):
    """One operation.

    Sums and products take any number of arguments, with `neg` and `inv` for `-` and `/`, so a
    long formula is wide, not deep. `value` is a literal (`const`), a name (`var`), or the
    operators of a comparison (`compare`). An `undefined` has no value, for the reason in `value`.

    Until a relation is written out, its tree may also hold `index` (an array's subscripts), `at` (a
    loop index), `over` (a sum or the like, with its `for` and `where` clauses) and `interp`.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: _Payload = None


def const(value: object) -> Node:
    return Node("const", (), value)


def var(name: object) -> Node:
    return Node("var", (), name)


def minus(a: Node, b: Node) -> Node:
    return call("+", a, call("neg", b))


def call(op: str, *args: Node) -> Node:
    return Node(op, args)


ZERO, ONE = const(0), const(1)
LOGIC = frozenset({"compare", "in", "not", "and", "or", "if", "undefined"})
READINGS = ("absolute", "relative", "cycles", "radians")
"""The functions that say how a unit is to be read. Converting units takes them out of a tree."""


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


def substitute(node: Node, tree_of: Callable[[Any], Node]) -> Node:
    """The tree with each variable replaced by the tree for its name or position."""
    if node.op == "var":
        return tree_of(node.value)
    return Node(node.op, tuple([substitute(arg, tree_of) for arg in node.args]), node.value)


def replace(node: Node, trees: Mapping[str, Node]) -> Node:
    """The tree with these variables replaced by these trees."""
    return substitute(node, lambda name: trees.get(name) or var(name))


def swap(node: Node, parts: Mapping[Node, Node]) -> Node:
    """The tree with these parts of it replaced by others."""
    if node in parts:
        return parts[node]
    return Node(node.op, tuple(swap(arg, parts) for arg in node.args), node.value)
