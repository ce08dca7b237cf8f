"""Reads the expression language.

It looks like Python but has its own parser: nothing can be executed, decimals are read exactly,
every limit is ours, and `lambda` is an ordinary name.
"""

import functools
import math
import re
from fractions import Fraction
from typing import NamedTuple, NoReturn

from ariadne_kit.errors import closest

from ._errors import GraphError, quote
from ._numbers import Exact, tidy
from ._operators import OPERATORS
from ._tree import ONE, READINGS, ZERO, Node, call, const, height, var

MAX_LENGTH = 200_000
MAX_DEPTH = 100
MAX_DIGITS = 400
KEYWORDS = frozenset({"and", "or", "not", "if", "else", "in", "True", "False"})
NUMBER = r"(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
ARITY = {name: each.arity for name, each in OPERATORS.items() if each.arity}
ARITY |= dict.fromkeys(READINGS, (1, 1))
_OF_MANY = ("sum", "prod", "min", "max")
_FUNCTIONS = sorted({*ARITY, *_OF_MANY, "interp", "len"})
_MAX_LOOPS = 8

_UNPADDED_NUMBER = re.compile(rf"(?!0[0-9]){NUMBER}")
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>{NUMBER})|(?P<name>[^\W\d]\w*)|(?P<string>'[^'\\]*'|"[^"\\]*")"""
    r"|(?P<symbol>\*\*|//|[<>=!]=|\S))"
)
_CONDITION, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 10)
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "in", "not")
_BINDING = {
    "if": _CONDITION,
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(_COMPARISONS, _COMPARE),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
    "**": _POWER,
}
_HINTS = {
    "^": "write a power as **",
    ".": "attribute access is not part of the language",
    "[": "only an array takes an index, as in u[i, j], and only 'in' and interp take a list",
    ":": "a relation takes no slices; write sum(u[i] for i in range(2, 5))",
    "for": "a 'for' goes inside sum(), or in the relation's own key 'for'",
    ",": "write numbers without commas, as 1000 or 1.5",
    "=": "compare with ==; only an equation has a single =",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    "'": "a string must be closed, and cannot hold a backslash",
    '"': "a string must be closed, and cannot hold a backslash",
}


class _Token(NamedTuple):
    kind: str
    text: str
    column: int


def read_number(text: str) -> Exact | None:
    """The exact value of a match of `NUMBER`, or None if no float could hold it."""
    if len(text) > MAX_DIGITS:
        return None
    if text.isdigit() and len(text) < 300:
        return int(text)
    if not text.lower().partition("e")[0].strip("+-0._"):
        return 0
    return tidy(Fraction(text)) if 0 < abs(float(text)) < math.inf else None


@functools.lru_cache(1_024)
def is_plain_number(text: str) -> bool:
    """Whether the parser accepts this text as a number."""
    if len(text) > MAX_DIGITS or not _UNPADDED_NUMBER.fullmatch(text):
        return False
    return 0 < float(text) < math.inf or read_number(text) is not None


def parse(text: str) -> Node:
    """The tree of an expression. Raises `GraphError`."""
    parser = _Parser(text)
    return parser.finish(parser.expression())


def parse_loops(text: str) -> list[Node]:
    """The clauses of a relation's `for`, which lacks its first word. Raises `GraphError`."""
    parser = _Parser(text)
    parser.accept("for")
    return list(parser.finish(call("list", *parser.loops())).args)


def parse_equation(text: str, max_length: int = MAX_LENGTH) -> Node:
    """The tree of `left - right`. Raises `GraphError`."""
    parser = _Parser(text, max_length)
    left = parser.side()
    if not (parser.accept("=") or parser.accept("==")):
        if parser.token.kind == "end" or parser.token.text in _BINDING:
            parser.fail("an equation is two numeric expressions joined by =")
        parser.unexpected()
    right = parser.side()
    if parser.token.text == "=":
        parser.fail("an equation has exactly one =")
    if parser.token.text in _BINDING:
        parser.fail("an equation is numeric; write a condition as 'y = a if x > 0 else b'")
    terms = left.args if left.op == "+" else (left,)
    return parser.finish(call("+", *terms, call("neg", right)))


class _Parser:
    def __init__(self, text: str, max_length: int = MAX_LENGTH) -> None:
        if not isinstance(text, str):
            raise GraphError(f"an expression is a string, not {quote(text)}")
        if len(text) > max_length:
            raise GraphError(f"the expression is longer than {MAX_LENGTH:,} characters")
        self._text = text
        self._matches = _TOKEN.finditer(text.rstrip())
        self._depth = 0
        self.token = _Token("start", "", 0)
        self._advance()

    def _advance(self) -> _Token:
        taken, match = self.token, next(self._matches, None)
        if match is None:
            self.token = _Token("end", "", len(self._text) + 1)
        else:
            kind = match.lastgroup or ""
            self.token = _Token(kind, match[kind], match.start(kind) + 1)
        return taken

    def accept(self, text: str) -> bool:
        found = self.token.text == text
        if found:
            self._advance()
        return found

    def _expect(self, text: str) -> None:
        if not self.accept(text):
            self.unexpected(f"expected {text!r}")

    def fail(self, problem: str, token: _Token | None = None) -> NoReturn:
        column = (token or self.token).column
        raise GraphError(f"{problem} (column {column} of {quote(self._text)})")

    def unexpected(self, hint: str | None = None) -> NoReturn:
        token = self.token
        if token.kind == "end":
            self.fail(f"the expression ends too early: {hint or 'expected a value'}")
        if hint is None and (token.kind in ("name", "number") or token.text == "("):
            hint = "an operator is missing; write a product with *"
        hint = _HINTS.get(token.text, hint)
        self.fail(f"unexpected {quote(token.text)}" + (f": {hint}" if hint else ""))

    def finish(self, node: Node) -> Node:
        if self.token.kind != "end":
            self.unexpected()
        if len(self._text) > MAX_DEPTH:
            self._limit_depth(height(node))
        return node

    def _limit_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            self.fail(f"the expression is nested more than {MAX_DEPTH} deep")

    def expression(self, floor: int = 0) -> Node:
        """Everything that binds more tightly than `floor`."""
        outer = self._depth
        self._depth += 1
        self._limit_depth(self._depth)
        node = self._operand(floor)
        chained = 0
        while (binding := _BINDING.get(self.token.text, 0)) > floor:
            chained += 1
            self._limit_depth(chained)
            node = self._continue(node, binding)
        self._depth = outer
        return node

    def side(self) -> Node:
        """One side of an equation."""
        node = self.expression(_COMPARE)
        return self._continue(node, _CONDITION) if self.token.text == "if" else node

    def loops(self) -> list[Node]:
        """`i in range(9) for j in range(i) if j > 2`. A variable may still be called `for`."""
        clauses = [self._loop()]
        while self.token.text in ("for", "if"):
            if len(clauses) == _MAX_LOOPS:
                self.fail(f"there are more than {_MAX_LOOPS} 'for' and 'if' clauses in a row")
            is_loop = self._advance().text == "for"
            clauses.append(self._loop() if is_loop else call("where", self.expression(_CONDITION)))
        return clauses

    def _loop(self) -> Node:
        index = self._advance()
        named = index.kind == "name" and index.text not in KEYWORDS
        if not (named and self.accept("in") and self.accept("range") and self.accept("(")):
            self.fail("a loop is written 'i in range(10)'; for two, join them with 'for'")
        ends = self._items(")")
        if not 1 <= len(ends) <= 3:
            self.fail(f"range takes 1 to 3 arguments, not {len(ends)}")
        ends = [ZERO, *ends] if len(ends) == 1 else ends
        return Node("for", (*ends, ONE)[:3], index.text)

    def _continue(self, left: Node, binding: int) -> Node:
        if binding == _COMPARE:
            return self._comparison(left)
        if self.token.text in ("+", "-"):
            return self._series(left, "+", "-", "neg", binding)
        if self.token.text in ("*", "/"):
            return self._series(left, "*", "/", "inv", binding)
        op = self._advance().text
        if op == "if":
            condition = self.expression(_CONDITION)
            self._expect("else")
            return call("if", condition, left, self.expression())
        if op in ("and", "or"):
            parts = [left, self.expression(binding)]
            while self.accept(op):
                parts.append(self.expression(binding))
            return call(op, *parts)
        return call(op, left, self.expression(_SIGN if op == "**" else binding))

    def _series(self, first: Node, op: str, opposite: str, wrapper: str, binding: int) -> Node:
        parts = [first]
        while self.token.text in (op, opposite):
            plain = self._advance().text == op
            part = self.expression(binding)
            parts.append(part if plain else call(wrapper, part))
        return call(op, *parts)

    def _comparison(self, first: Node) -> Node:
        parts, operators = [first], list[str]()
        while self.token.text in _COMPARISONS:
            op = self._advance().text
            if op == "not":
                self._expect("in")
            if op in ("in", "not"):
                return self._membership(parts, operators, negated=op == "not")
            operators.append(op)
            parts.append(self.expression(_COMPARE))
        return Node("compare", tuple(parts), tuple(operators))

    def _membership(self, parts: list[Node], operators: list[str], *, negated: bool) -> Node:
        closer = {"[": "]", "(": ")"}.get(self.token.text)
        if closer is None:
            self.fail("'in' takes a list, such as ['a', 'b']")
        self._advance()
        test = call("in", parts[-1], *self._items(closer))
        if operators or self.token.text in _COMPARISONS:
            self.fail("'in' cannot be chained with a comparison; join them with 'and'")
        return call("not", test) if negated else test

    def _items(self, closer: str) -> list[Node]:
        items = []
        while not self.accept(closer):
            items.append(self.expression())
            if not self.accept(","):
                self._expect(closer)
                break
        return items

    def _more_items(self, closer: str) -> list[Node]:
        if self.accept(","):
            return self._items(closer)
        self._expect(closer)
        return []

    def _operand(self, floor: int) -> Node:
        token = self.token
        if token.kind == "number":
            return self._number()
        if token.kind == "string":
            return const(self._advance().text[1:-1])
        if token.kind == "name" and token.text not in KEYWORDS:
            self._advance()
            if self.accept("["):
                return Node("index", (self.expression(), *self._more_items("]")), token.text)
            return self._call(token) if self.accept("(") else var(token.text)
        if token.text in ("True", "False"):
            return const(self._advance().text == "True")
        if floor <= _NOT and self.accept("not"):
            return call("not", self.expression(_AND))
        if self.accept("-"):
            return call("neg", self.expression(_SIGN))
        if self.accept("+"):
            return self.expression(_SIGN)
        if token.text in KEYWORDS:
            self.unexpected("it is a keyword, so it cannot be a name")
        if not self.accept("("):
            self.unexpected("expected a value")
        inner = self.expression()
        self._expect(")")
        return inner

    def _number(self) -> Node:
        text = self.token.text
        if text[0] == "0" and text[1:2].isdigit():
            self.fail(f"{quote(text)} has a leading zero: {_HINTS[',']}")
        value = read_number(text)
        if value is None:
            self.fail(f"the number {quote(text)} is out of range")
        self._advance()
        return const(value)

    def _call(self, token: _Token) -> Node:
        name = token.text
        if name not in _FUNCTIONS:
            guess = "log" if name == "ln" else closest(name, _FUNCTIONS)
            hint = f"did you mean {guess!r}?" if guess else f"there are {', '.join(_FUNCTIONS)}"
            self.fail(f"unknown function {quote(name)}; {hint}", token)
        args = [] if self.token.text == ")" else [self.expression()]
        if name == "interp":
            return self._interpolation(args)
        if args and name in _OF_MANY and self.accept("for"):
            node = Node("over", (*args, *self.loops()), name)
            self._expect(")")
            return node
        args += self._more_items(")")
        if [arg.op for arg in args] == ["var"] and name in (*_OF_MANY, "len"):
            return call(name, *args) if name == "len" else Node("over", tuple(args), name)
        if name not in ARITY:
            loop = "" if name == "len" else f", or a loop: {name}(u[i] for i in range(10))"
            self.fail(f"{name} takes the name of an array{loop}", token)
        least, most = ARITY[name]
        if not least <= len(args) <= most:
            count = {least: f"{least}", math.inf: f"{least} or more"}.get(
                most, f"{least} or {most}"
            )
            self.fail(f"{name} takes {count} argument{'s' * (most > 1)}, not {len(args)}", token)
        if name == "log" and len(args) == 2:
            return call("*", call("log", args[0]), call("inv", call("log", args[1])))
        return call(name, *args)

    def _interpolation(self, args: list[Node]) -> Node:
        while self.accept(",") and self.token.text != ")":
            args.append(call("list", *self._items("]")) if self.accept("[") else self.expression())
        if len(args) != 3 or not all(arg.op in ("list", "var") for arg in args[1:]):
            self.fail("interp takes a value and two lists or arrays: interp(x, [0, 1], [5, 7])")
        self._expect(")")
        return call("interp", *args)
