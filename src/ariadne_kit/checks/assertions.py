"""The assertions in a file of tests, the cases in its tables, and how much each one demands."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from .grammars import ParsedFile, ancestors, is_in_rust_test, text_of
from .layout import is_test

if TYPE_CHECKING:
    from tree_sitter import Node

# What any test says, and so tells nothing of which test it is.
_USUAL_WORD = re.compile(
    r"self|t|def|fn|func|function|async|await|const|let|var|None|True|true|pass|return|exit|and"
    r"|assert(?:[A-Z]\w*|_eq|_ne)?|expect|require|to[A-Z]\w*|testing|T|it|test"
)
# The name at the start of a call or a statement, and the names that make it an assertion.
_CALLED = re.compile(r"(?:await\s+|#\[|(?:raise|throw)\s+(?:new\s+)?)?([\w.:$]+)")
_ASSERTS = re.compile(
    r"(?:^|[._:])(?:assert|check|verify|expect)|^require\.|^should_panic|\.should\b"
    r"|^(?:pytest\.)?(?:raises|warns|deprecated_call)$"
    r"|^(?:s{0,3}t|s|suite)\.(?i:not|deep|strict|doesNot)*"
    r"(?i:ok|is|not|eq|equals?|same|true|false|truthy|falsy|match|throws?|rejects|has|nil|noerror)$"
)
# These fail outright, so what they demand is that the `if` around them does not hold.
_FAILS = re.compile(r"(?:^|\.)fail$|^AssertionError$|^\w+\.(?:Error|Fatal|Fail)(?:f|Now)?$|^panic$")
_OPPOSITES = {"==": "!=", "===": "!==", "<": ">=", ">": "<=", "&&": "||", "and": "or"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_OPERATOR = re.compile(r"[=!]==?|[<>]=?|&&|\|\||\b(?:and|or)\b")

# What an assertion says of a value: not this, exactly this, nearly this, or something about it.
_DENIES = re.compile(
    r"!=|\bis not\b|(?i:not\.?(?:to\.?)?(?:be\(|deep|strict|eq|same|is\())|_ne\b|IsNot"
)
_EQUALS = re.compile(
    r"==|\bis\b|(?i:equal)|_eq\b|\.(?:eql?|same|toBe)\(|Is\(|Snapshot|None|Nil|Null"
)
_ROUGHLY = re.compile(
    r"approx|Almost|[cC]loseTo|InDelta|\bANY\b|expect\.any|Containing|MatchObject"
)
_PARTLY = re.compile(
    r"\s[<>]=?\s|\bin\b|In\(|(?i:contain|match|regex|include|with\(|instance|greater|less)"
    r"|Has(?:Pre|Suf)fix|Length|\blen\("
)
# To equal one of these demands no more than to be true or false.
_EMPTY_VALUE = re.compile(r"(?i:\b(?:true|false)\b)|\[\]|\{\}")
_EXPECTS_ERROR = re.compile(r"(?i:raises|warns|throws?|rejects)\w*\(|should_panic")
_ALWAYS = re.compile(r"(?:\bor|\|\|) *(?:[Tt]rue|1)\b|\b(?:[Tt]rue) *(?:or\b|\|\|)")
_NUMBER = r"\s*(\d+(?:\.\d+)?(?:e-?\d+)?)\b"
# The larger the first kind of number is, the more passes. With the second it is the other way.
_SLACK = re.compile(rf"(?:\b(?:rel|abs|delta|\w*tol|epsilon)\s*=|\s<=?|Less\w*\((?:.*,)?){_NUMBER}")
_DEMAND = re.compile(
    rf"(?:\b(?:places|decimal)\s*=|\s>=?|Greater\w*\((?:.*,)?|toBeCloseTo\(.*,){_NUMBER}"
)
# What stands before a table of cases, or before its name.
_GOES_THROUGH = (
    r"(?:\b(?:in|of|range)\s+(?:&|self\.|enumerate\()?|\beach\(\s*|parametrize\(\s*\"\",\s*)"
)
# What is passed to the code under test, as opposed to the assertion.
_INPUT = re.compile(r"\b(?!assert|to[A-Z]|\w*[eE]qual|same)\w+[(\[]([^()\[\]]*)[)\]]")
# Such a name is the project's own, and does not tell how much it demands.
_OWN_HELPER = re.compile(r"(?:self\.)?_?(?:assert_(?!eq$|ne$)|check|verify|expect\w)")
_LITERAL = re.compile(
    r"""(["'`])(?:\\.|(?!\1)[^\\])*+\1|\b\d[\w.]*|\b(?i:true|false)\b""", re.DOTALL
)


@dataclass(eq=False)
class Claim:
    """An assertion, or a case in a table."""

    text: str
    bare: str = ""
    """What it demands, without strings. Empty where that cannot be told, as for a helper's call."""
    is_case: bool = False
    """Whether it is a row in a table of cases."""
    holder: str = ""
    """The name of the function that it stands in."""
    guards: int = 0
    """How many conditions and handlers of errors stand around it, and so may let it off."""

    @cached_property
    def key(self) -> tuple[object, ...]:
        """The same however it is laid out."""
        return (self.guards, *re.findall(r"\w+|[^\s\w,;'\"`()\\]", self.text))

    @cached_property
    def words(self) -> Counter[str]:
        return words_in(self.text)

    @cached_property
    def literals(self) -> Counter[str]:
        """The words of its strings and numbers."""
        found = (each[0] for each in _LITERAL.finditer(self.text))
        return Counter(re.findall(r"\w+", " ".join(found)))

    def is_looser_than(self, old: Claim) -> bool:
        if not (self.bare and old.bare):
            return False
        now, then = ((each._strictness(), each._conditions()) for each in (self, old))
        if now != then:
            return now < then
        slack, demand = (
            zip(*(map(float, pattern.findall(each.bare)) for each in (self, old)), strict=False)
            for pattern in (_SLACK, _DEMAND)
        )
        return any(a > b for a, b in slack) or any(a < b for a, b in demand)

    def expects_otherwise(self, old: Claim) -> bool:
        """Whether it asks the same of the same input, but for a string or a number."""

        def question(text: str) -> list[str]:
            return re.findall(r"\w+", " ".join([_LITERAL.sub("", text), *_INPUT.findall(text)]))

        return bool(old.literals - self.literals) and question(self.text) == question(old.text)

    def _conditions(self) -> int:
        """Each `and` demands more, and each `or` or guard less."""
        more, less = (len(re.findall(p, self.bare)) for p in (r"&&|\band\b", r"\s\|\|\s|\bor\b"))
        return more - less - self.guards

    def _strictness(self) -> int:
        """3 for one value, 2 for a range of them, 1 for nearly any, and 0 if it cannot fail."""
        bare = self.bare
        if found := _EXPECTS_ERROR.search(bare):
            rest, removed = bare[found.end() :], 1
            while removed:  # What is left are its own arguments, without those of the code it runs.
                rest, removed = re.subn(r"\([^()]*\)", "", rest)
            is_python = re.match("(?i)raises|warns", found[0])
            if re.search("match|Regex" if is_python else '""', found[0] + rest):
                return 3
            return 2 if re.search(r"\b(?!(?:Base)?Exception\b|Error\b)[A-Z]\w+", rest) else 1
        sides = [part.split() for part in re.split(r"===?|,|\)\.to\w+\(", self.text)]
        tautology = len(sides) == 2 and words_in(str(sides[0])) == words_in(str(sides[1]))
        if _ALWAYS.search(bare) or all(map(str.isdigit, self.words)):
            return 0
        if tautology and not self.literals:
            return 0
        if _ROUGHLY.search(bare):
            return 2
        if _EQUALS.search(bare) and not _DENIES.search(bare) and not _EMPTY_VALUE.search(bare[-9:]):
            return 3
        return 2 if _PARTLY.search(bare) else 1


def words_in(code: str) -> Counter[str]:
    return Counter(word for word in re.findall(r"\w+", code) if not _USUAL_WORD.fullmatch(word))


def assertions_in(file: ParsedFile) -> Iterator[tuple[int, Claim]]:
    """Each with its offset."""
    is_mixed = file.path.endswith(".rs") and not is_test(file.path)
    calls, lists = (
        [node for node in file.marked(mark) if not is_mixed or is_in_rust_test(node)]
        for mark in ("call", "list")
    )
    called = {
        node: found[1] for node in calls if (found := _CALLED.match(file.bare(*node.byte_range)))
    }
    plain = [node for node, name in called.items() if _ASSERTS.search(name) or _FAILS.search(name)]
    # A call of one of the file's own functions that asserts is an assertion too.
    helpers = set(map(_holder, plain))
    for node, name in called.items():
        start, end = node.byte_range
        if node.type == "assert_statement":  # Without its message.
            end = next(each for each in node.named_children if each.type != "comment").end_byte
        if _FAILS.search(name):
            yield start, _of_failure(file, node)
        elif _OWN_HELPER.match(name) or name.removeprefix("self.") in helpers:
            yield start, _assertion(node, file.code(start, end))
        elif _ASSERTS.search(name):
            yield start, _assertion(node, file.code(start, end), file.bare(start, end))
    yield from _cases(file, lists)


def _assertion(node: Node, text: str, bare: str = "", *, is_case: bool = False) -> Claim:
    return Claim(text, bare, is_case, _holder(node), 0 if is_case else _guards(node))


def _holder(node: Node) -> str:
    functions = (each for each in ancestors(node) if re.search("function|method", each.type))
    return next(filter(None, (text_of(each.child_by_field_name("name")) for each in functions)), "")


def _of_failure(file: ParsedFile, node: Node) -> Claim:
    guard = next((each for each in ancestors(node) if each.child_by_field_name("condition")), None)
    if not guard or not (condition := guard.child_by_field_name("condition")):
        return _assertion(node, file.code(*node.byte_range).partition("(")[0])
    span = (guard.start_byte, condition.end_byte)
    wanted = _OPERATOR.sub(lambda found: _OPPOSITES[found[0]], file.bare(*condition.byte_range))
    if not _OPERATOR.search(wanted):  # Such as `if equal(a, b)`, which demands that they differ.
        wanted = wanted if re.match(r"\(?(?:!|not\b)", wanted) else f"{wanted} != true"
    return _assertion(guard, file.code(*span), wanted)


def _guards(node: Node) -> int:
    count = 0
    for outer in ancestors(node):
        if outer.type == "try_statement":
            handlers = (
                each for each in outer.children if each.type.startswith(("except", "catch"))
            )
            count += any(node.end_byte <= handler.start_byte for handler in handlers)
        elif outer.type == "with_statement":
            count += "suppress(" in text_of(outer.named_children[0])
        elif outer.type in ("if_statement", "if_expression"):
            count += not outer.child_by_field_name("alternative")
    return count


def _cases(file: ParsedFile, lists: list[Node]) -> Iterator[tuple[int, Claim]]:
    """The rows of each literal that a loop or a parametrised test goes through."""
    whole = file.bare()
    names = {
        *re.findall(rf"{_GOES_THROUGH}(\w+)", whole),
        *re.findall(r"(\w+)\.(?:forEach|iter)\b", whole),
    }
    reached = 0
    for node in sorted(lists, key=lambda node: (node.start_byte, -node.end_byte)):
        if node.start_byte < reached:
            continue
        literal = node.parent if node.type == "literal_value" and node.parent else node
        before = file.bare(max(literal.start_byte - 200, 0), literal.start_byte)
        named = re.search(r"(\w+)(?:: [^=\n]*)?\s*:?=\s*&?$", before)
        is_looped = file.bare(node.end_byte, node.end_byte + 20).lstrip().startswith(".forEach")
        reached = node.end_byte
        if is_looped or re.search(rf"{_GOES_THROUGH}$", before) or (named and named[1] in names):
            for row in (each for each in node.named_children if "comment" not in each.type):
                yield row.start_byte, _assertion(row, file.code(*row.byte_range), is_case=True)
