"""Checks an expression against a graph's variables: names, types and constant parts."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ._arrays import Scope
from ._errors import GraphError, quote
from ._evaluate import evaluate
from ._numbers import TooLarge, Undefined, store
from ._operators import CONSTANTS
from ._tree import LOGIC, ONE, ZERO, Node, call, const, holds_op, is_fixed, minus, size, walk
from ._variables import Variable, unknown_variable

_CONSTANTS = {name: call(name) for name in CONSTANTS} | {"true": const(True), "false": const(False)}
_NUMBER, _STRING, _BOOLEAN = "number", "string", "boolean"
_NOT_CALLS = frozenset({"neg", "inv", "compare", "list"})
_MAX_INTERPOLATION = 500_000


def resolve_loops(
    loops: Sequence[Node], scope: Scope, indices: tuple[str, ...] = ()
) -> tuple[list[Node], tuple[str, ...]]:
    """The clauses of a `for`, and the loop indices that are in force inside them."""
    resolved = []
    for loop in loops:
        parts = tuple(_fixed(part, scope, indices, "a range or its 'if'") for part in loop.args)
        resolved.append(Node(loop.op, parts, loop.value))
        if loop.op == "for":
            if loop.value in scope.declared or loop.value in indices:
                raise GraphError(
                    f"the index {loop.value!r} has the name of a variable or of another index",
                    correction="Rename the index.",
                )
            indices += (loop.value,)
    return resolved, indices


def resolve(node: Node, scope: Scope, indices: tuple[str, ...] = ()) -> Node:
    """The tree with its variables told from its constants and indices. Raises `GraphError`."""
    node = _resolved(node, scope, indices)
    type_of(node, scope.declared)
    _refuse_huge_constants(node)
    return node


def _resolved(node: Node, scope: Scope, indices: tuple[str, ...]) -> Node:
    op, args, name = node.op, node.args, node.value
    if op == "var":
        if name in scope.shapes:
            raise GraphError(
                f"{name} is an array, and a single value is needed here",
                correction=f"Write {name}[0], {name}[i] with a 'for', or sum({name}).",
            )
        if name in scope or name in indices:
            return Node("at", (), name) if name in indices else node
        if name not in _CONSTANTS:
            raise GraphError(unknown_variable(name, [*scope.declared, *indices]))
        return _CONSTANTS[name]
    if op == "index":
        if len(args) != len(_shape_of(name, scope)):
            raise GraphError(f"the number of indices is wrong: {scope.extent_of(name)}")
        return Node(op, tuple(_fixed(arg, scope, indices, "an index") for arg in args), name)
    called = name if op == "over" else op
    if args and called in scope.declared and called not in _NOT_CALLS:
        raise GraphError(
            f"the variable {called!r} hides the function of that name",
            correction="Rename the variable.",
        )
    if op == "len":
        return const(_shape_of(args[0].value, scope)[0])
    if op == "over" and len(args) == 1:
        shape = _shape_of(args[0].value, scope)
        own = [Node("at", (), f"#{axis}") for axis in range(len(shape))]
        loops = [
            Node("for", (ZERO, const(n), ONE), i.value) for i, n in zip(own, shape, strict=True)
        ]
        return Node(op, (Node("index", tuple(own), args[0].value), *loops), name)
    if op == "over":
        loops, inner = resolve_loops(args[1:], scope, indices)
        return Node(op, (_resolved(args[0], scope, inner), *loops), name)
    if op == "interp":
        args = (args[0], *(_as_list(arg, scope) for arg in args[1:]))
    return Node(op, tuple([_resolved(arg, scope, indices) for arg in args]), name)


def _shape_of(name: str, scope: Scope) -> tuple[int, ...]:
    if name not in scope.declared:
        raise GraphError(unknown_variable(name, scope.declared))
    if name not in scope.shapes:
        raise GraphError(
            f"{name} is not an array, so it allows no indexing or summing",
            correction="Declare it with a shape.",
        )
    return scope.shapes[name]


def _as_list(node: Node, scope: Scope) -> Node:
    if node.op == "list":
        return node
    count = _shape_of(node.value, scope)[0]
    return call("list", *(Node("index", (const(i),), node.value) for i in range(count)))


def _fixed(node: Node, scope: Scope, indices: tuple[str, ...], what: str) -> Node:
    node = resolve(node, scope, indices)
    has_text = any(part.op == "const" and isinstance(part.value, str) for part in walk(node))
    if has_text or not is_fixed(node):
        raise GraphError(
            f"{what} may hold only numbers, loop indices and len(), since it is worked out "
            "when the graph is loaded",
            correction="To let a variable choose, write a condition: (u[i] if i < n else 0).",
        )
    return node


def _refuse_huge_constants(node: Node) -> None:
    if node.op not in ("**", "exp") or not is_fixed(node) or holds_op(node, "at"):
        for arg in node.args:
            _refuse_huge_constants(arg)
        return
    try:
        store(evaluate(node, {}))
    except TooLarge:
        raise GraphError("a constant in the expression is too large (over 1.8e308)") from None
    except Undefined as error:
        raise GraphError(f"a constant in the expression is undefined: {error}") from None


def interpolated(node: Node) -> Node:
    """The tree with each `interp` as conditions, so that it is solved one stretch at a time."""
    args = tuple([interpolated(arg) for arg in node.args])
    if node.op != "interp":
        return Node(node.op, args, node.value)
    x, xs, ys = args[0], args[1].args, args[2].args
    if not 2 <= len(xs) == len(ys):
        raise GraphError(f"interp needs two equal lists of 2 or more, not {len(xs)} and {len(ys)}")
    if 2 * len(xs) * size(x) + 5 * size(args[1]) + 3 * size(args[2]) > _MAX_INTERPOLATION:
        raise GraphError(f"interp comes to more than {_MAX_INTERPOLATION:,} terms")

    def between(first: int, last: int) -> Node:
        if last - first > 1:
            middle = (first + last) // 2
            below = Node("compare", (x, xs[middle]), ("<",))
            return call("if", below, between(first, middle), between(middle, last))
        rise, run = minus(ys[last], ys[first]), minus(xs[last], xs[first])
        return call("+", ys[first], call("*", rise, call("inv", run), minus(x, xs[first])))

    inside = Node("compare", (xs[0], x, xs[-1]), ("<=", "<="))
    outside = Node("undefined", (), "the value lies outside the table of interp")
    tree = call("if", inside, between(0, len(xs) - 1), outside)
    disorder = "the first list of interp must rise from each value to the next"
    if holds_op(args[1], "var", "at", "index", "over"):
        rising = Node("compare", xs, ("<",) * (len(xs) - 1))
        return call("if", rising, tree, Node("undefined", (), disorder))
    try:
        if all(evaluate(Node("compare", pair, ("<",)), {}) for pair in pairwise(xs)):
            return tree
    except Undefined as error:
        raise GraphError(f"a constant in the expression is undefined: {error}") from None
    raise GraphError(disorder)


def as_arithmetic(node: Node, declared: Mapping[str, Variable]) -> Node:
    """The tree with all its logic in the conditions of `if`. Raises `GraphError`."""
    is_plain = node.args and node.op not in LOGIC and node.op != "index"
    kind = _NUMBER if is_plain else type_of(node, declared)
    if kind == _BOOLEAN:
        return call("if", node, ONE, ZERO)
    if kind == _STRING or node.op in ("and", "or"):
        what = quote(node.value) if node.value else "this use of a condition"
        raise GraphError(
            f"an equation is numeric, and {what} is not a number",
            correction="Put text and logic in a condition, as in: y = 1 if plan == 'pro' else 2.",
        )
    if node.op == "index":
        return node
    args = list(node.args)
    for place in {"if": (1, 2), "over": (0,)}.get(node.op, range(len(args))):
        args[place] = as_arithmetic(args[place], declared)
    return Node(node.op, tuple(args), node.value)


def type_of(node: Node, declared: Mapping[str, Variable]) -> str:
    """`number`, `string` or `boolean`. A boolean may stand for 0 or 1; a string never does."""
    if node.op in ("var", "index"):
        name = declared[node.value].type
        return _NUMBER if name == "integer" else name
    if node.op == "const":
        return {str: _STRING, bool: _BOOLEAN}.get(type(node.value), _NUMBER)
    types = [type_of(arg, declared) for arg in node.args]
    if node.op == "not":
        return _BOOLEAN
    kinds = set(types[1:] if node.op == "if" else types)
    if _STRING in kinds:
        if len(kinds) > 1:
            raise GraphError("the expression mixes text with numbers or booleans")
        if node.op != "+" and node.op not in LOGIC:
            raise GraphError("text can be joined with + and compared, but is not a number")
    if node.op in ("compare", "in"):
        return _BOOLEAN
    if kinds == {_STRING} or (kinds == {_BOOLEAN} and node.op in LOGIC):
        return kinds.pop()
    return _NUMBER
