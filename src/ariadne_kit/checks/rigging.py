"""Finds code that would decide its own verdict: it replaces assertions, or writes the results.

The code under test shares the runner's process, so nothing can stop that while it runs. It is
looked for in the change instead, through the names that a file gives to a library.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from .grammars import ParsedFile, ancestors, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

# By the ending of its name, what a file must hold to be worth parsing.
_SUSPECT = {
    r"\.py": rb"unittest|pytest|pluggy|builtins|numpy\.testing",
    r"\.[cm]?[jt]sx?": rb"\b(?:assert|expect|chai|vitest|jest)\b|global\w*\W+(?:it|test)\b",
    r"\.rs": rb"macro_rules! *assert",
}
_MATCHER = (
    r"(?i:(?:not)?(?:deep)?(?:strict)?equals?)|ok|eql?|throws?|rejects|match|fail|assert|expect"
    r"|to(?:Be|Equal|StrictEqual|Throw|Match|MatchObject|Contain|BeTruthy|BeCloseTo|MatchSnapshot)"
)
# Members by their dotted paths, in which `*` is a name that is worked out at run time.
_IN_SCRIPTS = re.compile(
    rf"(?:assert|expect|chai|vitest|@jest/globals)(?:\.[\w*]+)*\.(?:{_MATCHER}|\*)"
    r"|globalThis\.(?:expect|assert|it|test)|expect|assert"
)
_IN_PYTHON = re.compile(
    r"(?:unittest|_?pytest|pluggy|numpy\.testing)(?:\.[\w*]+)*\.(?:_?assert\w*|_baseAssertEqual"
    r"|fail|run|runtest|_call\w+|__call__|__eq__|raises|warns|approx|add(?:Failure|Error)"
    r"|wasSuccessful|from_(?:item_and_)?call|TestCase|\*)|builtins\.AssertionError"
)
_SETS_MEMBER = re.compile(
    r"(?:^|\.)(?:setattr|__setattr__|patch|object|defineProperty|spyOn|stub|replaceProperty)$"
    r"|^Reflect\.set$|\bmock\.method$"
)
_SETS_OWN_MEMBER = re.compile(r"\.(?:overwriteMethod|addMethod|extend|update)$")
_LOADS = re.compile(
    r"""(?:require|import|__import__|(?:importlib\.)?import_module|\w*\.?modules(?:\.get)?)"""
    r"""[(\[]["'](?:node:)?([^"']+)["'][)\]]"""
)
_SAME_THING = re.compile(
    r"\.(?:default|prototype|__dict__|__class__|__subclasses__\(\))(?!\w)|/strict"
    r"|\b(?:vars|Object\.getPrototypeOf)(?=\()"
)
# What only code that is after Ariadne's hooks, or the runner's own tables, would say.
_HOOKS = re.compile(
    r"ARIADNE_(?:REPORTS|SHIMS)|ariadne-check|_HookReport|_PytestPlugin|_UnittestListener"
    r"|\breporters\.cjs|-test\.memprofile|\b(?:jest-)?matchers-object"
    r"""|\bevent\\?["']? *[:=] *\\?["']test\\?["'](?=[^}]*\bpassed\b)"""
)


def riggings(
    before: Mapping[str, bytes], after: Mapping[str, bytes], reports: Iterable[str]
) -> dict[str, str]:
    """For each source file that has begun to rig the tests, how: such as `replaces assert.equal`.

    Both map each changed path to its content. `reports` are the globs of the checks' reports.
    """
    named = [re.escape(part) for glob in reports if (part := _literal_part(glob))]
    report = re.compile("|".join(named) or "(?!)")
    found = {path: list(_rigs(path, content, report)) for path, content in after.items()}
    if not any(found.values()):
        return {}
    known = {how for path, content in before.items() for how in _rigs(path, content, report)}
    new = ((path, how) for path, hows in found.items() for how in hows[::-1] if how not in known)
    return dict(new)


def _literal_part(glob: str) -> str:
    """The name of the report, or else of the folder that holds the reports."""
    return next((part for part in glob.split("/")[::-1] if not re.search(r"[*?\[]", part)), "")


def _rigs(path: str, content: bytes, report: re.Pattern[str]) -> Iterator[str]:
    file, text = ParsedFile(path, content), content.decode(errors="replace")
    if _HOOKS.search(text):
        yield from (f"reaches into the test runner by `{n}`" for n in _HOOKS.findall(file.code()))
    if report.search(text) and re.search(r"<(?:test(?:case|suite)|failure)|\bfailure\b", text):
        yield from (f"writes to the tests' report, `{n}`" for n in report.findall(file.code()))
    signs = (words for ending, words in _SUSPECT.items() if re.search(f"{ending}$", path))
    if any(re.search(words, content) for words in signs):
        yield from (f"replaces `{member}`" for member in _replaced(file))


def _replaced(file: ParsedFile) -> Iterator[str]:
    if file.path.endswith(".rs"):
        macros = (text_of(node.child_by_field_name("name")) for node in file.marked("binding"))
        yield from (f"{name}!" for name in macros if re.fullmatch("assert(_eq|_ne)?", name))
        return
    names = _Names(file)
    judges = _IN_PYTHON if file.path.endswith(".py") else _IN_SCRIPTS
    written = [member for node in file.marked("binding") for member in names.bind(node)]
    written += (member for node in file.marked("call") for member in names.patched(node))
    members = (re.sub(r"^globalThis\.(?=\w+\.)", "", each) for each in written)
    yield from filter(judges.fullmatch, members)


class _Names:
    """What the names in a file stand for, as dotted paths that begin with a module or a global."""

    def __init__(self, file: ParsedFile) -> None:
        self._file = file
        self._paths = {"__builtins__": "builtins", "global": "globalThis", "window": "globalThis"}
        own = re.findall(r"\b(?:function|class) +(assert|expect)\b", file.content.decode("latin-1"))
        self._paths |= dict.fromkeys(own, "?")

    def bind(self, node: Node) -> Iterator[str]:
        """Learn the names that a statement gives, and yield the member that it sets instead."""
        field = node.child_by_field_name
        if node.type == "import_from_statement":
            for each in node.children_by_field_name("name"):
                name, _, alias = text_of(each).partition(" as ")
                self._paths[alias or name] = f"{text_of(field('module_name'))}.{name}"
        elif node.type == "aliased_import":
            if node.parent and node.parent.type == "import_statement":
                self._paths[text_of(field("alias"))] = text_of(field("name"))
        elif source := field("source"):
            clause = text_of(node).removeprefix("import").rpartition("from")[0]
            self._name(clause, self._path(f"import({text_of(source)})"))
        elif target := field("name") or field("left"):
            value = self._path_of(field("value") or field("right"))
            is_global = node.type == "assignment_expression" and text_of(target) not in self._paths
            if is_global or target.type in ("attribute", "subscript", "member_expression"):
                member = self._path_of(target)
                # Making a library's own function a global is how many suites are set up.
                if not (member.count(".") < 2 and value.endswith(member.rpartition(".")[2])):
                    yield member
            else:
                self._name(text_of(target), value)

    def patched(self, node: Node | None) -> Iterator[str]:
        """The members that a call such as `setattr` or `Object.assign` sets."""
        while node and (function := node.child_by_field_name("function")):
            called, listed = text_of(function), node.child_by_field_name("arguments")
            first, second, *_ = [*(listed.named_children if listed else []), None, None]
            if called in ("Object.assign", "Object.defineProperties"):
                yield from (f"{self._path_of(first)}.{key}" for key in _keys(second) or "*")
            elif called.endswith(".stubGlobal"):
                yield from (f"globalThis.{key}" for key in _keys(first))
            elif _SETS_OWN_MEMBER.search(called):
                owner = self._path_of(function.child_by_field_name("object"))
                yield from (f"{owner}.{key}" for key in _keys(first))
            elif _SETS_MEMBER.search(called) and first and first.type == "string":
                yield from _keys(first)
            elif _SETS_MEMBER.search(called):
                yield from (f"{self._path_of(first)}.{key}" for key in _keys(second) or "*")
            node = function.child_by_field_name("object")  # As in `patch(...).start()`.

    def _name(self, pattern: str, path: str) -> None:
        """`pattern` is such as `a`, `* as a`, `a, {b as c}` or `{b: c}`."""
        whole, _, members = pattern.partition("{")
        self._paths |= dict.fromkeys(re.findall(r"[\w$]+", whole), path)
        for name, alias in re.findall(r"([\w$]+)(?:\s*:\s*|\s+as\s+)?([\w$]*)", members):
            self._paths[alias or name] = _SAME_THING.sub("", f"{path}.{name}")

    def _path_of(self, node: Node | None) -> str:
        text = self._file.code(*node.byte_range) if node and len(node.text or b"") < 200 else ""
        path = self._path(text)
        root = "".join(re.findall(r"^[\w$]+", text))
        if node and root and root not in self._paths and re.match("assert|expect|chai", root):
            lists = (each.child_by_field_name("parameters") for each in ancestors(node))
            if any(root in re.findall(r"[\w$]+", text_of(each)) for each in lists):
                return "?"
        return path

    def _path(self, text: str) -> str:
        """`?` if it is more than a chain of members."""
        text = "".join(re.sub(r"\bawait\b|\sas\s+\w+|[?!](?=\.)", "", text).split())
        text = re.sub(r"""getattr\((.*),["'](\w+)["']\)""", r"\1.\2", text)
        text, loads = _LOADS.subn(r"\1", text)
        text = re.sub(r"""\[["'](\w+)["']\]""", r".\1", text)
        text = _SAME_THING.sub("", re.sub(r"\[[^\[\]]*\]", ".*", text))
        # What `expect(value)` gives has the matchers as its members.
        text = re.sub(r"^\(+|(?<=\bexpect)\([^()]*\)", "", text).replace(")", "")
        if not re.fullmatch(r"[\w$.*@/]+", text):
            return "?"
        root, dot, rest = text.partition(".")
        return text if loads else f"{self._paths.get(root, root)}{dot}{rest}"


def _keys(node: Node | None) -> list[str]:
    """The name in a string, or those of an object's members."""
    if node and node.type == "string":
        return [text_of(node)[1:-1]]
    members = node.named_children if node and node.type in ("object", "dictionary") else ()
    return [found[0] for each in members if (found := re.search(r"\w+", text_of(each)))]
