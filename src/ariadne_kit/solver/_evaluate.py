"""The value of a tree, and what is left of it when only some names are known."""

import operator
from collections.abc import Mapping
from itertools import pairwise

from . import _numbers as numbers
from ._numbers import Precise, Real, Undefined, is_exact, settle
from ._operators import OPERATORS
from ._tree import LOGIC, ZERO, Node, const, occurrences, walk

MAX_STRING = 10_000
# Rounded values this close compare as equal, so that noise cannot trip `I <= 16`.
_ROUNDING = 1e-12

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def evaluate(node: Node, values: Mapping[str, Real], tolerance: float = 0.0) -> Real:
    """The value of a well-typed tree. Raises `Undefined`. `==` allows for `tolerance`."""
    op = node.op
    if op == "var" or op == "at":
        value = values[node.value]
        return value.wide if type(value) is Precise else value
    if op == "const":
        return node.value
    if op not in LOGIC:
        return apply(op, [evaluate(arg, values, tolerance) for arg in node.args])
    if op == "undefined":
        raise Undefined(node.value)
    if op == "if":
        condition, yes, no = node.args
        return evaluate(yes if evaluate(condition, values, tolerance) else no, values, tolerance)
    if op in ("and", "or"):
        for arg in node.args:
            result = evaluate(arg, values, tolerance)
            if bool(result) == (op == "or"):
                break
        return result
    if op == "compare":
        pairs = pairwise(evaluate(arg, values, tolerance) for arg in node.args)
        return all(compare(a, o, b, tolerance) for o, (a, b) in zip(node.value, pairs, strict=True))
    args = [evaluate(arg, values, tolerance) for arg in node.args]
    if op == "not":
        return not args[0]
    return any(compare(args[0], "==", item, tolerance) for item in args[1:])


def apply(op: str, args: list[Real]) -> Real:
    if op == "*":
        return numbers.multiply(args)
    if op != "+":
        return OPERATORS[op].exact(*args)
    if not isinstance(args[0], str):
        return numbers.add(args)
    if sum(map(len, args)) > MAX_STRING:
        raise Undefined(f"the string is longer than {MAX_STRING:,} characters")
    return "".join(args)


def compare(a: Real, op: str, b: Real, tolerance: float = 0.0) -> bool:
    if isinstance(a, str) or isinstance(b, str) or (isinstance(a, int) and isinstance(b, int)):
        equal = a == b
    elif is_exact(a) and is_exact(b):
        equal = a == b or (op in ("==", "!=") and numbers.close(a, b, tolerance))
    else:
        a, b = settle(a), settle(b)
        equal = numbers.close(a, b, max(tolerance, _ROUNDING))
    if op in ("==", "!="):
        return bool(equal) == (op == "==")
    return op in ("<=", ">=") if equal else bool(_ORDERINGS[op](a, b))


def has_conditions(node: Node) -> bool:
    return any(part.op in ("if", "undefined") for part in walk(node))


def decide(node: Node, values: Mapping[str, Real], assumed: Mapping[Node, bool] = {}) -> Node:
    """The tree without the branches that these values, or assumed conditions, rule out."""
    if node.op == "if":
        try:
            truth = (
                assumed[node.args[0]] if node.args[0] in assumed else truth_of(node.args[0], values)
            )
        except Undefined as error:
            return Node("undefined", (), str(error))
        if truth is not None:
            return decide(node.args[1 if truth else 2], values, assumed)
    if not node.args:
        return node
    return Node(node.op, tuple([decide(arg, values, assumed) for arg in node.args]), node.value)


def truth_of(condition: Node, values: Mapping[str, Real]) -> bool | None:
    """None if it takes a value that is missing. Raises `Undefined`."""
    if condition.op in ("and", "or"):
        decisive, truths = condition.op == "or", []
        for part in condition.args:
            truths.append(truth_of(part, values))
            if truths[-1] is decisive:
                return decisive
        return None if None in truths else not decisive
    known = all(name in values for name in occurrences(condition))
    return bool(evaluate(condition, values)) if known else None


def fold(node: Node, values: Mapping[str, Real]) -> Node:
    """A numeric tree with its known parts worked out. A product with a zero in it is zero."""
    op = node.op
    if op == "var":
        return const(evaluate(node, values)) if node.value in values else node
    if op == "const":
        return node
    args = [fold(arg, values) for arg in node.args]
    known = [arg.value for arg in args if arg.op == "const"]
    if len(known) == len(args):
        return const(apply(op, known))
    if op in ("+", "*") and known:
        args = [arg for arg in args if arg.op != "const"]
        constant = apply(op, known) if len(known) > 1 else known[0]
        if op == "*" and not constant:
            return ZERO
        if constant != (0 if op == "+" else 1):
            args.insert(0, const(constant))
        if len(args) == 1:
            return args[0]
    return Node(op, tuple(args))
