"""What a source file declares, as someone who calls it sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ariadne_kit.checks.grammars import ParsedFile, ancestors, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

KINDS = ("function", "type", "value", "attribute", "export")
CONSTRUCTORS = ("__init__", "__new__", "constructor")
_RECEIVERS = ("self", "cls", "this")
_COMMENT_MARKS = re.compile(r"^\s*(/\*+|\*+/|\*|//[/!]?|#:?|[rR]?\"\"\"|''')|\*/$|\"\"\"|'''", re.M)
# Where documentation stops saying what a thing is for, and begins on details and examples.
_END_OF_SUMMARY = re.compile(r"\n\s*\n|\n\s*(?:@|:\w)|>>>|```|\b(?:[Ff]or e|E)xamples?\b|\be\.g\.")


class Declaration(NamedTuple):
    path: str
    offset: int
    kind: str
    owner: str
    """The class or type that it is a member of, if any."""
    name: str
    signature: str
    """As it is written, without its body or its value."""
    parameters: tuple[str, ...] | None
    """Their names. None unless it is a function."""
    types: str
    """The types that a function takes and gives."""
    is_public: bool
    summary: str
    """The first paragraph of its documentation."""


def declarations(file: ParsedFile) -> Iterator[Declaration]:
    """All but those that are local to a function."""
    types = {node.parent: text_of(node) for node in file.marked("type")}
    for kind in KINDS:
        for node in file.marked(kind):
            if kind == "export" and file.path.endswith(".py") and not _is_offered(file.path, node):
                continue
            if kind == "attribute" or not file.is_local(node):
                yield _describe(file, kind, node, types)


def _is_offered(path: str, imported: Node) -> bool:
    """Whether a Python package imports a name from one of its own modules, for its users."""
    source = text_of(next(n for n in ancestors(imported) if n.type == "import_from_statement"))
    package = source.split()[1].partition(".")[0]
    return path.endswith("__init__.py") and package in ("", *path.split("/"))


def _describe(
    file: ParsedFile, kind: str, node: Node, types: dict[Node | None, str]
) -> Declaration:
    name = text_of(node)
    whole, *outer = ancestors(node)
    if kind == "attribute":
        whole = outer[0]
    value = whole.child_by_field_name("value") or whole.child_by_field_name("right")
    function = value if value and re.search("function", value.type) else whole
    listed = function.child_by_field_name("parameters") or function.child_by_field_name("parameter")
    body = function.child_by_field_name("body")
    is_bare = kind == "export" or (kind == "attribute" and not listed)
    parameters = (listed.named_children or [listed]) if listed else []
    result = whole.child_by_field_name("result") or whole.child_by_field_name("return_type")
    taken = (text_of(each.child_by_field_name("type")) for each in parameters for _ in _names(each))
    return Declaration(
        path=file.path,
        offset=node.start_byte,
        kind=kind,
        owner=_owner(whole, outer, types),
        name=name,
        signature=name if is_bare else _signature(whole, body or value),
        parameters=tuple(n for p in parameters for n in _names(p)) if listed else None,
        types=f"{', '.join(taken)} -> {text_of(result)}",
        is_public=_is_public(file.path, name, whole),
        summary=_summary(whole, body),
    )


def _signature(whole: Node, content: Node | None) -> str:
    """A switch keeps its value, since a caller has to know its default."""
    text = text_of(whole)
    if whole.type == "type_spec":
        text = text.partition("{")[0]
    elif content and text_of(content).lower() not in ("true", "false"):
        text = (whole.text or b"")[: content.start_byte - whole.start_byte].decode(errors="replace")
    if whole.type.endswith("_spec"):  # In Go, the keyword may stand before a whole group.
        text = f"{whole.type.removesuffix('_spec')} {text}"
    text = " ".join(re.sub(r"\s+(#|//) .*|/\*.*?\*/", "", text).split())
    return re.sub(r"(?<=\() |,? (?=\))|\s*(=>|[=:;])$", "", text)


def _names(parameter: Node) -> list[str]:
    """Go's `a, b int` has two, and JavaScript's `{a, b}` as well."""
    named = parameter.children_by_field_name("name") or parameter.children_by_field_name("pattern")
    head = " ".join(map(text_of, named)) or re.split(r"[:=]", text_of(parameter))[0]
    names = re.findall(r"[\w$]+", re.sub(r"=[^,}]*", "", head))
    is_none = "comment" in parameter.type or parameter.type == "self_parameter"
    return [] if is_none else [name for name in names if name not in _RECEIVERS]


def _owner(whole: Node, outer: list[Node], types: dict[Node | None, str]) -> str:
    if receiver := whole.child_by_field_name("receiver"):
        return "".join(re.findall(r"(\w+)(?:\[.*\])?\s*\)$", text_of(receiver)))
    for node in outer:
        if node.type == "impl_item":
            return text_of(node.child_by_field_name("type")).partition("<")[0]
        if node in types:
            return types[node]
    return ""


def _is_public(path: str, name: str, whole: Node) -> bool:
    if path.endswith(".go"):
        return name[:1].isupper()
    if path.endswith(".rs"):
        return True  # Rust's tests outside the crate's own files can reach nothing else.
    is_hidden = name.startswith(("_", "#")) and not name.endswith("__")
    return not is_hidden and not text_of(whole).startswith(("private ", "protected "))


def _summary(whole: Node, body: Node | None) -> str:
    first = body.named_children[0] if body and body.named_children else None
    lines = [text_of(first)] if text_of(first).startswith(('"""', 'r"""', "'''")) else []
    # A comment stands before the outermost node that begins on the declaration's line.
    row = whole.start_point[0]
    node = [whole, *(n for n in ancestors(whole) if n.start_point[0] == row and n.parent)][-1]
    while (above := node.prev_named_sibling) and re.search("comment|attribute_item", above.type):
        ends_other_line = above.start_point[1] > node.start_point[1]
        if ends_other_line or above.end_point[0] < node.start_point[0] - 1:
            break
        if "comment" in above.type:
            lines.insert(0, text_of(above).rstrip("\n"))
        node = above
    text = _COMMENT_MARKS.sub("", "\n".join(lines)).strip()
    return " ".join(_END_OF_SUMMARY.split(text)[0].split()).rstrip(" ,(:")
