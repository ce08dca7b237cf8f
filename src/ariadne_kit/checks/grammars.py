"""The one reader of source code: it parses a file, and marks in it what the callers look for.

Nothing of tree-sitter is imported, and no query is compiled, until a file is asked for a mark.
"""

from __future__ import annotations

import importlib
import posixpath
import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query


class Grammar(NamedTuple):
    loader: str
    """The module of its parser, and the function there that gives the language."""
    queries: tuple[str, ...]
    """Each mark is in one of them. The first is for the audit and the mutants:

    - `function`, `type`, `value`, `attribute`, `export`: the name in a declaration of that kind
    - `body`: the code of a function, whose declarations are local
    - `key`: a name by which a caller passes or reads an option
    - `result`: a key of a value that the code makes without declaring a type for it
    - `import`: a name that a Python module takes from another
    - `raise`, `statement`, `operator`: just those

    The second has `string`, `comment` and `module`, which is what a file imports. The third is for
    reading tests:

    - `test`: a function or a call that declares one
    - `call`: a call or a statement that could be an assertion, going by its name
    - `list`: a literal that could be a table of cases
    - `binding`: what gives a name a value, or changes a member
    """
    no_statement: str = ""
    """What takes the place of a statement that is left out."""
    is_compiled: bool = False
    """Whether a test that is wrong about a type keeps all the tests beside it from running."""


_PYTHON = """
(function_definition name: (_) @function body: (_) @body)
(class_definition name: (_) @type)
(assignment left: [(identifier) @value (pattern_list (identifier) @value)])
(assignment left: (attribute object: (identifier) @_self attribute: (_) @attribute)
  (#eq? @_self "self"))
(import_from_statement name: [(dotted_name) @export (aliased_import alias: (_) @export)])
(keyword_argument name: (_) @key)
(keyword_argument value: (string) @key)
(pair key: (string) @key)
(subscript subscript: (string) @key)
(raise_statement) @raise
((call function: (_) @_called) @raise (#match? @_called "^(warnings[.])?warn$"))
(call function: (_) @_made arguments: (_ (keyword_argument name: (_) @result))
  (#match? @_made "^dict$|SimpleNamespace$"))
(module (_ name: [(dotted_name . (_) @import) (aliased_import alias: (_) @import)]))
[(block (_) @statement) (module (_) @statement)]
(comparison_operator operators: _ @operator)
"""
_PYTHON_TEXT = """
(string) @string
[(comment) @comment (expression_statement . (string) @comment .)]
[(import_statement name: (_) @module) (import_from_statement [name: (_) (wildcard_import)] @module)]
(call function: (_) @_called arguments: (_ . (string (string_content) @module))
  (#match? @_called "import_module$"))
"""
_PYTHON_TESTS = """
((function_definition name: (_) @_name) @test (#match? @_name "^test"))
[(assert_statement) @call (raise_statement) @call (expression_statement (call) @call)
 (expression_statement (await (call) @call)) (with_item [(call) @call (as_pattern . (call) @call)])]
[(list) (tuple) (dictionary)] @list
[(assignment) (aliased_import) (import_from_statement) (for_statement)] @binding
"""
_JAVASCRIPT = """
[(function_declaration name: (_) @function) (generator_function_declaration name: (_) @function)
 (method_definition name: (_) @function) (class_declaration name: (_) @type)
 (variable_declarator name: (identifier) @value)]
(_ parameters: (_) body: (_) @body)
(arrow_function body: (_) @body)
(assignment_expression left: (member_expression property: (_) @attribute) @_target
  (#match? @_target "^(this|exports|module[.]exports|\\\\w+[.]prototype)[.]\\\\w+$"))
(assignment_expression left: (_) @_target
  right: (object [(shorthand_property_identifier) @export (pair key: (_) @export)])
  (#eq? @_target "module.exports"))
(export_specifier (identifier) @export .)
(export_statement declaration: [(_ name: (_) @export) (_ (variable_declarator name: (_) @export))])
(return_statement (object [(pair key: (_) @result) (shorthand_property_identifier) @result]))
[(pair key: (_) @key) (shorthand_property_identifier) @key]
(pair value: (string) @key)
(throw_statement) @raise
[(statement_block (_) @statement) (program (expression_statement) @statement)
 (switch_case body: (_) @statement) (switch_default body: (_) @statement)]
(binary_expression operator: _ @operator)
"""
_JAVASCRIPT_TEXT = """
[(string) (template_string) (regex)] @string
(comment) @comment
(_ source: (string (string_fragment) @module))
(call_expression function: (_) @_called arguments: (_ . (string (string_fragment) @module))
  (#match? @_called "^(import|require)"))
"""
_JAVASCRIPT_TESTS = r"""
((call_expression function: (_) @_called) @test
  (#match? @_called "^([xf]?it|x?test|specify|(Deno|s{0,3}t)[.]test)\\b")
  (#not-match? @_called "[.](describe|before|after|use|step|extend|set)"))
[(expression_statement (_) @call) (return_statement (_) @call) (throw_statement) @call
 (arrow_function body: (call_expression) @call)]
(array) @list
[(assignment_expression) (variable_declarator) (import_statement) (for_in_statement)] @binding
"""
_TYPESCRIPT = f"""{_JAVASCRIPT}
[(interface_declaration name: (_) @type) (type_alias_declaration name: (_) @type)
 (enum_declaration name: (_) @type) (abstract_class_declaration name: (_) @type)
 (public_field_definition name: (_) @value) (property_signature name: (_) @value)
 (enum_body name: (_) @value) (enum_assignment name: (_) @value)]
"""
_GO = """
[(function_declaration name: (_) @function) (method_declaration name: (_) @function)
 (method_elem name: (_) @function) (type_spec name: (_) @type) (type_alias name: (_) @type)
 (var_spec (identifier) @value) (const_spec (identifier) @value)
 (field_declaration (field_identifier) @value)
 (short_var_declaration left: (_ (identifier) @value)) (range_clause left: (_ (identifier) @value))]
(_ parameters: (_) body: (_) @body)
((call_expression function: (_) @_called) @raise (#eq? @_called "panic"))
(statement_list (_) @statement)
(binary_expression operator: _ @operator)
"""
_GO_TEXT = """
[(interpreted_string_literal) (raw_string_literal)] @string
(comment) @comment
(import_spec path: (_) @module)
"""
_GO_TESTS = """
([(function_declaration name: (_) @_name) (method_declaration name: (_) @_name)] @test
  (#match? @_name "^(Test|Fuzz|Example)([^a-z]|$)") (#not-eq? @_name "TestMain"))
(expression_statement (call_expression) @call)
(composite_literal type: [(slice_type) (array_type) (implicit_length_array_type) (map_type)]
  body: (_) @list)
"""
_RUST = """
(function_item name: (_) @function body: (_) @body)
[(function_signature_item name: (_) @function) (macro_definition name: (_) @function)
 (struct_item name: (_) @type) (enum_item name: (_) @type) (trait_item name: (_) @type)
 (type_item name: (_) @type) (const_item name: (_) @value) (static_item name: (_) @value)
 (field_declaration name: (_) @value) (enum_variant name: (_) @value)
 (let_declaration pattern: (identifier) @value)]
(function_item (visibility_modifier) @_open name: (_) @export (#eq? @_open "pub"))
(use_declaration (visibility_modifier) argument: [(scoped_identifier name: (_) @export)
  (use_as_clause alias: (_) @export) (scoped_use_list list: (_ (identifier) @export))])
((macro_invocation macro: (_) @_called) @raise (#match? @_called "^(panic|assert)$"))
(block (_) @statement)
(binary_expression operator: _ @operator)
"""
_RUST_TEXT = """
[(string_literal) (raw_string_literal)] @string
[(line_comment) (block_comment)] @comment
[(scoped_identifier name: (_) @module) (scoped_use_list list: (_ (identifier) @module))
 (token_tree "::" . (identifier) @module)]
"""
_RUST_TESTS = """
(function_item) @test
[(macro_invocation) @call (expression_statement (call_expression) @call) (attribute_item) @call
 (block (call_expression) @call)]
(array_expression) @list
[(source_file (macro_definition) @binding) (declaration_list (macro_definition) @binding)]
"""
_SCRIPT = (_JAVASCRIPT_TEXT, _JAVASCRIPT_TESTS)
_GRAMMARS = {
    r"py": Grammar("tree_sitter_python.language", (_PYTHON, _PYTHON_TEXT, _PYTHON_TESTS), "pass"),
    r"[cm]?jsx?": Grammar(
        "tree_sitter_javascript.language",
        (f"{_JAVASCRIPT} (field_definition property: (_) @value)", *_SCRIPT),
        no_statement=";",
    ),
    r"[cm]?ts": Grammar("tree_sitter_typescript.language_typescript", (_TYPESCRIPT, *_SCRIPT), ";"),
    r"tsx": Grammar("tree_sitter_typescript.language_tsx", (_TYPESCRIPT, *_SCRIPT), ";"),
    r"go": Grammar("tree_sitter_go.language", (_GO, _GO_TEXT, _GO_TESTS), is_compiled=True),
    r"rs": Grammar("tree_sitter_rust.language", (_RUST, _RUST_TEXT, _RUST_TESTS), is_compiled=True),
}
_ABOVE_DECLARATION = re.compile("comment|^attribute_item|decorator")
_RUST_TEST = re.compile(r"#\[(?:(?:\w+::)*\w*test\b|cfg\((?:all\()?test\b)")


def grammar_of(path: str) -> Grammar | None:
    ending = posixpath.splitext(path)[1][1:]
    return next((each for name, each in _GRAMMARS.items() if re.fullmatch(name, ending)), None)


class ParsedFile:
    """One version of a file. In a language without a grammar, nothing is marked."""

    def __init__(self, path: str, content: bytes, *, without_unit_tests: bool = False) -> None:
        """With `without_unit_tests`, nothing is marked in those that Rust keeps beside its code."""
        self.path, self.content, self.grammar = path, content, grammar_of(path)
        self._hides_tests = without_unit_tests and path.endswith(".rs") and "src" in path.split("/")
        self._captures: dict[str, dict[str, list[Node]]] = {}

    def marked(self, mark: str) -> list[Node]:
        """In the order of the file."""
        queries = self.grammar.queries if self.grammar else ()
        query = next((each for each in queries if re.search(rf"@{mark}\b", each)), None)
        if not (query and self.grammar and self._root):
            return []
        if query not in self._captures:
            from tree_sitter import QueryCursor

            cursor = QueryCursor(_compiled(self.grammar.loader, query))
            self._captures[query] = cursor.captures(self._root)
        nodes = sorted(set(self._captures[query].get(mark, ())), key=lambda node: node.byte_range)
        return [node for node in nodes if not (self._hides_tests and is_in_rust_test(node))]

    def names(self) -> Iterator[Node]:
        """Every identifier. Comments and strings hold none."""
        waiting = [self._root] if self._root else []
        while waiting:
            node = waiting.pop()
            if "identifier" in node.type and not node.child_count:
                yield node
            waiting += node.named_children

    def is_local(self, node: Node) -> bool:
        return any(each in self._bodies for each in ancestors(node))

    def code(self, start: int = 0, end: int | None = None) -> str:
        """The text between these offsets, without comments."""
        return self._code[start:end].replace(b"\0", b"").decode(errors="replace")

    def bare(self, start: int = 0, end: int | None = None) -> str:
        """The same, with every string as `""`."""
        return self._bare[start:end].replace(b"\0", b"").decode(errors="replace")

    @cached_property
    def _root(self) -> Node | None:
        if not self.grammar:
            return None
        from tree_sitter import Parser

        return Parser(_language(self.grammar.loader)).parse(self.content).root_node

    @cached_property
    def _bodies(self) -> set[Node]:
        return set(self.marked("body"))

    @cached_property
    def _code(self) -> bytearray:
        return _blanked(self.content, self.marked("comment"), b"")

    @cached_property
    def _bare(self) -> bytearray:
        strings = (node for node in self.marked("string") if self._code[node.start_byte])
        return _blanked(self._code, list(strings)[::-1], b'""')


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def ancestors(node: Node) -> Iterator[Node]:
    """From its parent outwards."""
    while parent := node.parent:
        yield (node := parent)


def rows_of(node: Node) -> range:
    return range(node.start_point[0], node.end_point[0] + 1)


def attributes_of(node: Node) -> list[Node]:
    """The decorators of a declaration in Python, or its attributes in Rust, from the first."""
    found: list[Node] = []
    while (above := node.prev_named_sibling) and _ABOVE_DECLARATION.search(above.type):
        found += [] if "comment" in above.type else [above]
        node = above
    return found[::-1]


def is_in_rust_test(node: Node) -> bool:
    """Whether it lies in a test, or in what is only compiled for tests."""
    attributes = (each for outer in ancestors(node) for each in attributes_of(outer))
    return any(_RUST_TEST.match(text_of(each)) for each in attributes)


def _blanked(content: bytes | bytearray, nodes: list[Node], stand_in: bytes) -> bytearray:
    """Zeros fill the gaps, so that every offset stays what it was."""
    left = bytearray(content)
    for start, end in (node.byte_range for node in nodes):
        left[start:end] = stand_in.ljust(end - start, b"\0")[: end - start]
    return left


@cache
def _language(loader: str) -> Language:
    from tree_sitter import Language

    module, function = loader.split(".")
    return Language(getattr(importlib.import_module(module), function)())


@cache
def _compiled(loader: str, query: str) -> Query:
    from tree_sitter import Query

    return Query(_language(loader), query)
