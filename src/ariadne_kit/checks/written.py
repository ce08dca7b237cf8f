"""The tests that are written in source files, as far as it takes to tell what a change did to them.

In a language without a grammar, a test reaches from its declaration to the next one.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from .assertions import Claim, assertions_in, words_in
from .grammars import ParsedFile, ancestors, attributes_of, text_of
from .layout import is_test_module

if TYPE_CHECKING:
    from tree_sitter import Node


class _Language(NamedTuple):
    suffixes: str
    skip: str
    """Found in a test, or in the opening of a block around it."""
    skip_all: str = "(?!)"
    """Found anywhere in the file."""
    declaration: str = "(?!)"
    """Only where there is no grammar. Its last group is the test's name."""


_LANGUAGES = (
    _Language(
        "py",
        r"\b(?:mark|pytest|unittest)\.(?:skip|xfail|importorskip)\w*|@skip\w*|\b[sS]kipTest\b"
        r"|\bexpectedFailure\b|^class (?!Test|\w*(?:Mixin|Base))\w+(?:\(object\))?:"
        r"|^if (?:False|0):|\bparametrize\(\s*\"\",\s*\[\s*\]",
        r"^pytestmark\b[^=]*= *(?:\[[^\]]*|.*)\b(?:skip|xfail)\w*|\ballow_module_level\b"
        r"|\b__test__ *= *False|^(?:\w+ = )?(?:pytest\.)?importorskip|^raise .*SkipTest"
        r"|^def load_tests\b",
    ),
    _Language(
        "[cm]?[jt]sx?",
        r"\b(?:it|test|describe|suite|context|this|t)(?:\.\w+)*\.(?:skip|todo|fixme|runIf)\w*"
        r"|\b(?:it|test)(?:\.\w+)*\.fail\w*|^x(?:it|test|describe|context)\b|^if \(false\)"
        r"|\b(?:it|test|describe|suite)\(\s*\"\",\s*\{[^{}]*\b(?:skip|todo):(?! *false)",
        r"\b(?:it|test|describe|suite|context)(?:\.\w+)*\.only\b|^\s*f(?:it|describe)\(",
    ),
    _Language("go", r"(?:\b(?:tt?|tb|f)|\.T\(\))\.Skip(?:f|Now)?\("),
    _Language("rs", r"#\[ignore\b"),
    _Language(
        "java|kt|scala|groovy|cs|swift|php|c|cc|cpp|dart",
        r"@Disabled|@Ignore|\[Ignore|\bSkip *=|markTestSkipped|XCTSkip|GTEST_SKIP|DISABLED_",
        declaration=r"(?:@\w*Test\b|\[(?:Fact|Theory|Test))(?s:.*?)\b(?:void|fun|Task) +`?([\w ]+)"
        r"|[\w ]*\b(?:function|func|void) (test\w*)|(?:TEST\w*|test)\(([^{]*)",
    ),
    _Language(
        r"\w+",
        r"^(?:skip|pending|xit|xdescribe|xcontext|@tag :skip)\b",
        declaration=r"(?:def |function )?(test_\w+)\b(?! *=)"
        r"|(?:x?it|@?test|specify) +[\"'](.*)[\"']",
    ),
)
_COMMENT = re.compile(r"(?<![^\s;{])(?:#(?!\[)|//).*|(?s:/\*\s.*?\*/|/\*\*.*?\*/)")
# The lines above a declaration that belong to it: annotations, and the opening of its group.
_LEAD_IN = r"^(?:(?:[@\[]|x?(?:describe|context)\b).*\n)*?"
_BLOCKS = ("block", "statement_block", "declaration_list")
# A condition under which a test is not even compiled, and so not reported.
_GATE = re.compile(r"(?m)^//go:build .*|^#\[cfg(?:\((?!test\))|_attr.*\bignore\b).*")
_RUST_MACRO = re.compile(rb"\b[\w:]+! *\{(?=\s*#!?\[)")
_RUST_TEST = re.compile(r"#\[(?:\w+::)*\w*test\b")
# What may be a skip under another name. It counts once the checks report the test as skipped.
_HINT = re.compile(r"(?im)^@[\w.]+|^.*(?:skip|xfail|todo|pending).*")
_NO_SET_UP = re.compile(r"(?m)^(?:@|(?:const )?\w+ = |import |from ).*")


@dataclass(eq=False)
class WrittenTest:
    path: str
    name: str
    """Empty for a file that declares no tests, and so is one itself."""
    words: Counter[str]
    skipped: int = 0
    """0 if it always runs, 1 if it is skipped on a condition, and 2 if it is skipped."""
    is_empty: bool = False
    gates: frozenset[str] = frozenset()
    hints: frozenset[str] = frozenset()
    assertions: list[Claim] = field(default_factory=list)


class FileOfTests(NamedTuple):
    tests: list[WrittenTest]
    rest: WrittenTest
    """What lies outside them, such as helpers and tables of cases."""


class _Declaration(NamedTuple):
    name: str
    start: int
    end: int
    around: str
    """The openings of the blocks that hold the test, without strings."""
    is_empty: bool


def read_tests(path: str, content: bytes) -> FileOfTests:
    language = next(each for each in _LANGUAGES if re.search(rf"\.({each.suffixes})$", path))
    file = ParsedFile(path, content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n"))
    if not file.grammar:
        lines = _unindented(_COMMENT.sub("", file.code()))
        file = ParsedFile(path, lines.encode())
    elif path.endswith(".rs"):  # The grammar does not look into a macro, which may hold tests.
        file = ParsedFile(path, _RUST_MACRO.sub(b"mod opened {", file.content))
    declared = list(_parsed(file) if file.grammar else _matched(file, language))
    of_file = _level(language.skip_all, file.bare())
    gaps = list(_between(declared))
    # A skip outside the tests, as in their set-up, may reach any of them.
    set_up = _NO_SET_UP.sub("", _unindented("".join(file.bare(*gap) for gap in gaps)))
    constraints = (
        _GATE.findall(file.content.decode(errors="replace")) if path.endswith(".go") else []
    )
    tests, shared = [], _hints(set_up)
    for name, start, end, around, is_empty in declared:
        own = _unindented(file.code(start, end))
        context = _unindented(f"{around}\n{file.bare(start, end)}")
        skipped = max(of_file, _level(language.skip, context))
        gates = frozenset([*constraints, *_GATE.findall(f"{_unindented(around)}\n{own}")])
        hints = _hints(context.replace(name, "", 1)) | (frozenset() if skipped else shared)
        words = words_in(own.replace(name, "", 1))
        tests.append(WrittenTest(path, name or "a test", words, skipped, is_empty, gates, hints))
    rest = WrittenTest(path, "", words_in(" ".join(file.code(*gap) for gap in gaps)), of_file)
    starts = [each.start for each in declared]
    for offset, assertion in assertions_in(file):
        before = reversed(range(bisect_right(starts, offset)))
        owner = next((tests[at] for at in before if offset < declared[at].end), rest)
        owner.assertions.append(assertion)
    if path.endswith(".py"):  # A function replaces an earlier one of its name.
        places = ((each.name, each.around) for each in declared)
        tests = list(dict(zip(places, tests, strict=True)).values())
    # In these languages a helper is not named as tests are. In others it cannot be told from one.
    is_one = is_test_module(path) or language is _LANGUAGES[-1]
    if not tests and is_one and file.code().strip() and not path.endswith((".go", ".rs")):
        rest.is_empty = set(rest.words) <= {"0"}
        return FileOfTests([rest], WrittenTest(path, "", Counter()))
    return FileOfTests(tests, rest)


def _parsed(file: ParsedFile) -> Iterator[_Declaration]:
    for node in file.marked("test"):
        start = (attributes_of(node) or [node])[0].start_byte
        name, body = text_of(node.child_by_field_name("name")), node.child_by_field_name("body")
        if arguments := node.child_by_field_name("arguments"):
            given = arguments.named_children
            if not given or (node.parent and node.parent.type == "call_expression"):
                continue  # In `it.each(table)(title, body)`, the outer call is the test.
            name = text_of(given[0])[1:-1] if "string" in given[0].type else ""
            body = next(filter(None, (each.child_by_field_name("body") for each in given)), None)
        elif file.path.endswith(".rs") and not _RUST_TEST.search(file.code(start, node.start_byte)):
            continue
        around = "\n".join(_opening(file, each) for each in ancestors(node) if each.type in _BLOCKS)
        is_empty = _is_empty(file, body) if body else False
        yield _Declaration(name, start, node.end_byte, around, is_empty)


def _opening(file: ParsedFile, block: Node) -> str:
    """The statement that a block belongs to, up to where the block begins."""
    statement = block
    for outer in ancestors(block):
        if outer.type in _BLOCKS or not outer.parent:
            break
        statement = outer
    return file.bare((attributes_of(statement) or [statement])[0].start_byte, block.start_byte)


def _is_empty(file: ParsedFile, body: Node) -> bool:
    """Whether it says nothing, or always returns before its last statement."""
    lists = (each for each in body.named_children if each.type == "statement_list")
    parts = (file.code(*each.byte_range) for each in next(lists, body).named_children)
    # In JavaScript, functions that are declared after a return still count.
    statements = [each for each in parts if each and not re.match(r"(async )?function\b", each)]
    returns_early = any(re.fullmatch(r"return( None)?;?", each) for each in statements[:-1])
    return returns_early or all(map(str.isdigit, words_in(file.code(*body.byte_range))))


def _matched(file: ParsedFile, language: _Language) -> Iterator[_Declaration]:
    found = list(re.finditer(f"(?m){_LEAD_IN}(?:{language.declaration})".encode(), file.content))
    ends = [*(each.start() for each in found[1:]), len(file.content)]
    for each, end in zip(found, ends, strict=False):
        name = each[each.lastindex or 0].decode(errors="replace").strip()
        body = re.split(r"[{\n]", file.code(each.end(), end), maxsplit=1)[-1]
        is_empty = all(word.isdigit() or word == "end" for word in words_in(body))
        yield _Declaration(name, each.start(), end, file.code(0, found[0].start()), is_empty)


def _between(declared: list[_Declaration]) -> Iterator[tuple[int, int | None]]:
    """The offsets of all that lies outside the tests."""
    reached = 0
    for each in declared:
        yield reached, max(reached, each.start)
        reached = max(reached, each.end)
    yield reached, None


def _level(pattern: str, code: str) -> int:
    found = re.findall(pattern, code, re.MULTILINE)
    return max((1 if re.search("(?i)if$|unless|importor", f) else 2 for f in found), default=0)


def _hints(code: str) -> frozenset[str]:
    return frozenset("".join(each.split()) for each in _HINT.findall(code))


def _unindented(code: str) -> str:
    return re.sub(r"(?m)^\s+", "", code)
