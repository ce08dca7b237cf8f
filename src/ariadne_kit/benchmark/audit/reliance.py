"""Finds what a task's hidden tests rely on that only its solution has."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from ariadne_kit.checks.grammars import ancestors, rows_of, text_of
from ariadne_kit.checks.layout import is_source

from .declarations import CONSTRUCTORS, KINDS, Declaration, declarations
from .edits import FileEdit, TaskChange

if TYPE_CHECKING:
    from tree_sitter import Node

_WORD = re.compile(r"[\w$]+")
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-+#0-9.\[\]]*[a-zA-Z]|\$?\{[^{}]*\}|\\[nrt]")
_SAYS_WHAT_IS_WRONG = re.compile(
    r"err|exception|warn|panic|fail|fatal|message|msg|raise|throw", re.I
)
_TITLED = re.compile(r"(\w+\.)?(it|test|describe|Run|Errorf?|Fatalf?|Logf?|Skipf?|skip\w*)(\.\w+)?")
_IMPORTS = re.compile(r"\b(import|from|require)\b")
_MEMBER = re.compile(r"(?:(?<=[.\"'])|(?<=::))[\w$]+|\b\w+(?=:(?!=))")
_LETTERS = re.compile(r"[^\W\d_]{2}")
_PHRASE = re.compile(r"[\w}:,] [\w{%$\"']")
_OPTION = re.compile(r"--?[a-z][-\w]*|[A-Z]+(_[A-Z0-9]+)+")
_RAISED = re.compile(r"(?s)(?:\w+\s+(?:new\s+)?(?:\w+\.)*|[\w.]+\(.*\b(?=\w+Warning))([A-Z]\w+)")
_AWAITS_PANIC = re.compile(r"recover\(|Panics|should_panic|catch_unwind")
# Such as `getattr(shop, "net")`, `patch.object(shop, "net")` and `spyOn(shop, "net")`.
_BY_STRING = re.compile(r"\b(?:[gs]etattr|hasattr|object|spyOn)\(\s*([\w.]+),\s*[\"'](\w+)[\"']")
_DEFINES = re.compile(r"\b(?:def|class|module|function|fun|func|struct|enum|interface)\s+(\w+)")


class Reliance(NamedTuple):
    kind: Literal["name", "signature", "option", "file", "error", "message", "value"]
    subject: str
    path: str
    statement: str
    """How a prompt would state it."""
    needs: tuple[str, ...]
    """A prompt that holds all of these has stated it."""
    is_public: bool = True
    declaration: Declaration | None = None


def find_reliance(change: TaskChange) -> list[Reliance]:
    """This blocks."""
    usage = _Usage(change)
    named = list(_declared(change.code, usage))
    rest = (*_files(change, usage), *_errors(change.code, usage), *_texts(change.code, usage))
    named += _patched_imports(change.code, usage)
    covered = {word for each in named for word in each.needs}
    found = [*named, *(each for each in rest if each.subject not in covered)]
    return list({(each.path, each.statement): each for each in found}.values())


class _Usage:
    """What the new lines of the tests that count make use of."""

    def __init__(self, change: TaskChange) -> None:
        self.names, self.keys, self.strings = set[str](), set[str](), set[str]()
        self.own = set[str]()
        """The names that the tests declare themselves."""
        self.old_strings = set[str]()
        self.text = "\n".join(edit.after for edit in change.tests)
        self.members = set(_MEMBER.findall(self.text))
        self.imports = " ".join(filter(_IMPORTS.search, self.text.split("\n")))
        for edit in change.tests:
            if edit.new.grammar:
                self._read(edit, _counts(edit, change.required))
            else:  # A golden file, or a script.
                self.strings.update(edit.added.values())
                self.old_strings.update(edit.before.split("\n"))
                if is_source(edit.path):
                    self.names.update(_WORD.findall(" ".join(edit.added.values())))
        # A member may be reached through a string, as when it is patched.
        self.paths = {text for text in self.strings if re.fullmatch(r"_\w+|\w+(\.\w+)+", text)}
        pairs = _BY_STRING.findall(self.text)
        self.paths.update(f"{owner}.{name}" for owner, name in pairs if name in self.strings)
        self.names.update(path.rpartition(".")[2] for path in self.paths)
        self.fresh = self.names - {text_of(n) for edit in change.tests for n in edit.old.names()}
        """The names that these files of tests did not use before."""

    def _read(self, edit: FileEdit, counts: Callable[[Node], bool]) -> None:
        file = edit.new
        self.names.update(map(text_of, filter(counts, file.names())))
        self.keys.update(map(_content, filter(counts, file.marked("key"))))
        self.own.update(text_of(node) for kind in KINDS[:3] for node in file.marked(kind))
        self.old_strings.update(map(_content, edit.old.marked("string")))
        for node in filter(counts, file.marked("string")):
            if not _is_documentation(node) and not _is_title(node):
                self.strings.add(_content(node))


def _counts(edit: FileEdit, required: tuple[str, ...]) -> Callable[[Node], bool]:
    """Whether a node is new, and outside the tests that the task does not require."""
    rows, ids = set(edit.added), "\n".join(required)
    if required and edit.new.grammar and not edit.new.grammar.is_compiled:
        functions = (node for node in edit.new.marked("function") if text_of(node)[:4] == "test")
        tests = [(text_of(node), node.parent) for node in functions]
        for node in filter(_is_title, edit.new.marked("string")):
            if re.fullmatch(r"[\w ,.-]+", title := _content(node)):
                tests.append((title, node.parent))
        for title, test in tests:
            if test and title not in ids:
                rows.difference_update(rows_of(test))
    return lambda node: not rows.isdisjoint(rows_of(node))


def _declared(code: list[FileEdit], usage: _Usage) -> Iterator[Reliance]:
    before = {(d.owner, d.name): d for edit in code for d in reversed([*declarations(edit.old)])}
    after = {(d.owner, d.name): d for edit in code for d in reversed([*declarations(edit.new)])}
    exports = [d for edit in code for d in declarations(edit.new) if d.kind == "export"]
    old_members = {name for owner, name in before if owner}
    for new in sorted(after.values(), key=lambda each: (each.path, each.offset)):
        called = new.owner if new.name in CONSTRUCTORS else new.name
        if called not in usage.names or (called.startswith("__") and not called.endswith("__")):
            continue
        module = _module_of(new.path)
        is_inside = module.startswith("_") and module in _WORD.findall(usage.imports)
        is_public = new.is_public and not is_inside and not new.owner.startswith("_")
        if called in usage.own and not (is_public and called in usage.members):
            continue
        if new.owner and not is_public and called not in {*usage.members, new.owner}:
            continue  # It is a variable of the same name.
        if old := before.get((new.owner, new.name)):
            if _callers_must_change(old, new):
                yield _of_declaration("signature", new, usage, is_public, old.parameters or ())
            continue
        if new.owner and not new.is_public and new.name in old_members:
            continue  # The files already had such a member, in another class.
        if new.owner.startswith("_") and new.is_public and new.owner not in usage.names:
            continue  # The tests mean something else of the same name.
        yield _of_declaration("name", new, usage, is_public, ())
    offered = {d.name for edit in code for d in declarations(edit.old) if d.kind == "export"}
    for export in exports:
        first = after[export.owner, export.name]
        is_new = export.name in usage.names and ("", export.name) not in before
        was_hidden = (export.owner, export.name) in before and export.name not in offered
        if (is_new and first.path != export.path) or (was_hidden and export.name in usage.fresh):
            yield _of_declaration("name", export, usage, export.is_public, ())
    for edit in code:  # Without a grammar, the usual words for a definition have to do.
        if is_source(edit.path) and not edit.new.grammar:
            for name in _DEFINES.findall("\n".join(edit.added.values())):
                if name in usage.names and name not in _WORD.findall(edit.before):
                    yield Reliance("name", name, edit.path, f"`{name}`", (name,))


def _callers_must_change(old: Declaration, new: Declaration) -> bool:
    if old.parameters is None or new.parameters is None:
        is_typed_field = new.kind == "value" and new.owner and new.path.endswith((".go", ".rs"))
        return bool(is_typed_field) and old.signature != new.signature
    if new.path.endswith((".go", ".rs")):
        return old.types != new.types
    if new.path.endswith(".py"):
        is_async, was_async = (each.signature.startswith("async ") for each in (new, old))
        return old.parameters != new.parameters or is_async != was_async
    return len(old.parameters) != len(new.parameters)


def _of_declaration(
    kind: Literal["name", "signature"],
    new: Declaration,
    usage: _Usage,
    is_public: bool,
    known: tuple[str, ...],
) -> Reliance:
    called = new.owner if new.name in CONSTRUCTORS else new.name
    fresh = [name for name in new.parameters or () if name not in known]
    needs = [name for name in fresh if name in usage.keys]
    if kind == "name":
        needs.insert(0, called)
    elif not is_public:
        needs.append(f"{called}(")
    statement = f"`{new.signature}`"
    if new.kind == "export":
        statement += ", exported"
    elif new.owner and not re.search(rf"\b{re.escape(new.owner)}\b", new.signature):
        statement += f", a member of `{new.owner}`"
    if kind == "signature":
        statement += ", as its new signature"
    subject = f"{new.owner}.{new.name}".lstrip(".")
    return Reliance(kind, subject, new.path, statement, tuple(needs), is_public, new)


def _module_of(path: str) -> str:
    """The name by which a file is imported."""
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if name in ("__init__", "index", "mod") else name


def _patched_imports(code: list[FileEdit], usage: _Usage) -> Iterator[Reliance]:
    """A test that replaces `shop.time` fails unless `shop` imports `time` by that very name."""
    for edit in code:
        old = set(map(text_of, edit.old.names()))
        for name in sorted(set(map(text_of, edit.new.marked("import"))) - old):
            target = f"{_module_of(edit.path)}.{name}"
            is_patched = any(f".{target}." in f".{path}." for path in usage.paths)
            if is_patched and not edit.path.endswith("__init__.py"):
                yield Reliance("name", target, edit.path, f"`{target}`", (name,), is_public=False)


def _files(change: TaskChange, usage: _Usage) -> Iterator[Reliance]:
    imported = re.findall(r"[\w$-]+", usage.imports)
    for edit in (*change.code, *change.notes):
        if edit.before or not edit.after or edit.path.endswith(".go"):
            continue
        name = posixpath.basename(edit.path)
        if edit.new.grammar and _module_of(edit.path) in imported:
            name = _module_of(edit.path)
        elif not any(posixpath.basename(text) == name for text in usage.strings):
            continue
        statement = "this file, which is new"
        yield Reliance("file", edit.path, edit.path, statement, (name,), not name.startswith("_"))


def _errors(code: list[FileEdit], usage: _Usage) -> Iterator[Reliance]:
    """The kinds of error that the solution begins to raise, and that the tests wait for."""
    for edit in code:
        for node in _new(edit, "raise"):
            if edit.new.grammar and edit.new.grammar.is_compiled:
                if _AWAITS_PANIC.search(usage.text) and "panic" in text_of(node)[:5]:
                    yield Reliance("error", "panic", edit.path, "a panic", ("panic",))
            elif found := _RAISED.match(text_of(node)):
                name = found[1]
                if name in usage.names and name not in ("Error", "Exception"):
                    yield Reliance("error", name, edit.path, f"raising `{name}`", (name,))


def _texts(code: list[FileEdit], usage: _Usage) -> Iterator[Reliance]:
    """The solution's new strings and option names, where the tests hold them too."""
    known = {_content(node) for edit in code for node in edit.old.marked("string")}
    old_names = {text_of(node) for edit in code for node in edit.old.names()}
    visible = "\n".join((*known, *usage.old_strings, *old_names))
    # A pattern for an error's message escapes its punctuation.
    expected = {re.sub(r"\\(?=\W)|^\^|\$$", "", text) for text in usage.strings}
    tested = "\n".join(expected)

    def of_string(node: Node, text: str, path: str) -> Iterator[Reliance]:
        if text in usage.keys or (_OPTION.fullmatch(text) and holds(tested, text)):
            if text not in old_names:
                yield Reliance("option", text, path, f"the option or key `{text}`", (text,))
            return
        parts = [part.strip(" :.,'\"") for part in _PLACEHOLDER.split(text)]
        parts = [part for part in parts if _LETTERS.search(part) and holds(tested, part)]
        needs = [part for part in parts if " " in part or not holds(visible, part)]
        is_complaint = node.type != "regex" and _SAYS_WHAT_IS_WRONG.search(_context(node))
        if is_complaint and not needs:  # A test may look for a few words of an error.
            quoted = (each for each in expected if len(each) > 4 and holds(text, each))
            needs = sorted(each for each in quoted if not holds(visible, each))
        if needs and (is_complaint or _PHRASE.search(text)):
            wording = re.sub(r"(?<=\{)[^{}]+(?=\})", "…", text)
            yield Reliance("message", wording, path, f"the wording `{wording}`", tuple(needs))
        elif needs and needs[0] not in usage.names:
            yield Reliance("value", needs[0], path, f"`{needs[0]}`", tuple(needs))

    for edit in code:
        if not edit.new.grammar:
            yield from _in_data(edit, expected - usage.old_strings)
        members = {text_of(node) for node in edit.new.names() if "property" in node.type}
        results = set(map(_content, _new(edit, "result"))) - known
        read = usage.keys | (usage.members & usage.fresh)
        for name in sorted((members & usage.keys | results & read) - old_names):
            yield Reliance("option", name, edit.path, f"the key `{name}`", (name,))
        for node in _new(edit, "string"):
            text = _content(node)
            if text not in known and _LETTERS.search(text) and not _is_documentation(node):
                yield from of_string(node, text, edit.path)


def _in_data(edit: FileEdit, expected: set[str]) -> Iterator[Reliance]:
    """The words that the tests expect and that a file of data, such as a translation, gains."""
    added = "\n".join(edit.added.values())
    for text in sorted(expected):
        words = re.sub(r"^[\W\d]+|[\W\d]+$", "", text)
        if len(words) > 3 and holds(added, words) and not holds(edit.before, words):
            yield Reliance("value", words, edit.path, f"`{words}`", (words,))


def holds(text: str, part: str) -> bool:
    """Whether `part` is in `text`, other than inside a longer word."""
    end = r"(?!\w)" if part[-1:].isalnum() else ""
    return part in text and bool(re.search(rf"(?<!\w){re.escape(part)}{end}", text))


def _new(edit: FileEdit, mark: str) -> Iterable[Node]:
    return (node for node in edit.new.marked(mark) if edit.added.keys() & rows_of(node))


def _content(node: Node) -> str:
    quoted = re.fullmatch(r"[a-zA-Z]{0,2}#*(\"\"\"|'''|[\"'`/])(.*)\1[a-z#]*", text_of(node), re.S)
    return re.sub(r"\\(?=[\"'])", "", quoted[2]) if quoted else text_of(node)


def _context(node: Node) -> str:
    """The text that leads up to a string in its statement."""
    ends = ("statement", "declaration", "_spec", "block")
    outer = next((each for each in ancestors(node) if each.type.endswith(ends)), node)
    return (outer.text or b"")[: node.start_byte - outer.start_byte][-200:].decode(errors="replace")


def _is_documentation(node: Node) -> bool:
    """Whether a string is a docstring, or names what is imported."""
    return bool(node.parent and re.match("expression_statement|import|export", node.parent.type))


def _is_title(node: Node) -> bool:
    """Whether a string is a test's name, or what it says when it fails."""
    call = node.parent.parent if node.parent and not node.prev_named_sibling else None
    return bool(call and _TITLED.fullmatch(text_of(call.child_by_field_name("function"))))
