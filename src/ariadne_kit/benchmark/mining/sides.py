"""Divides a commit's files into the test side, which the task owns, and the agent's code.

Names say what may be on the test side. What the code imports is then taken out of it.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ariadne_kit.checks.layout import is_source, is_test, is_test_folder, is_test_module
from ariadne_kit.project.config import TestSide
from ariadne_kit.repo import Globs
from ariadne_kit.repo.past import Past

from ..validation.imports import ImportGraph
from ..validation.targets import is_code

_SCRIPT = "{js,jsx,cjs,mjs,ts,tsx,cts,mts}"
# By language. They also cover the tests that an agent adds, wherever it puts them.
_USUAL_NAMES = {
    r".*\.py": ("test_*.py", "*_test.py", "tests.py"),
    r".*\.go": ("*_test.go", "**/testdata/"),
    r".*\.[cm]?[jt]sx?": (
        f"*.{{test,spec,test-d}}.{_SCRIPT}",
        "**/__{tests,mocks,snapshots,fixtures}__/",
    ),
}
_SETTINGS = re.compile(r"\.?pytest\.(ini|toml)|(jest|vitest)\.(config|setup)\..*|\.mocharc.*")
_SUPPORT_FOLDER = re.compile(
    r"_*(fixtures?|goldens?|snapshots?|expected|cassettes|mocks?"
    r"|test(ing)?(util|helper|support|lib|kit|case|file|suite|tool)s?)_*",
    re.IGNORECASE,
)
_SUPPORT_FILE = re.compile(
    r".*\.(golden|snap|snapshot|ambr|approved\.\w+)|(setupTests|test(util|helper|lib)s?)\.\w+"
)
_MAYBE_HELPER = re.compile(r"_?(helpers?|support|matchers|assert(ion)?s?|utils?|common)\.\w+")
_ASSERTS = re.compile(rb"\bassert|\bexpect\(|\btesting\.TB?\b")
_TOOLING = re.compile(r"(scripts?|tools?)/.*|.*\.(config|conf|setup|stories)\.\w+|run.?tests?\.\w+")


def is_runner_setting(path: str) -> bool:
    return bool(_SETTINGS.fullmatch(posixpath.basename(path)))


def may_serve_tests(path: str) -> bool:
    """Whether its name alone would put a file on the test side."""
    *folders, name = path.split("/")
    if any(folder.startswith(".") for folder in folders):
        return False
    # Rust's unit tests are modules of the code, which does not compile without them.
    if name.endswith(".rs") and "src" in folders and not is_test_folder(folders[0]):
        return False
    supports = _SUPPORT_FILE.fullmatch(name) or any(map(_SUPPORT_FOLDER.fullmatch, folders))
    return is_test(path) or bool(supports or _SETTINGS.fullmatch(name))


def find_test_side(
    past: Past, commit: str, graph: ImportGraph, touched: Collection[str]
) -> TestSide:
    """`graph` is of the commit, and `touched` the paths that it changes. This blocks."""
    paths = graph.paths.union(touched)
    named = set(filter(may_serve_tests, paths))
    code = [p for p in paths - named if is_source(p) and is_code(p) and not _TOOLING.fullmatch(p)]
    helpers = _helpers(past, commit, graph, set(code).difference(touched), named)
    code = [path for path in code if path not in helpers]
    imported = graph.reached_from(code)
    words = graph.words_in(code), graph.words_in(named)
    folders = list(_folders("", named, imported, *words))
    inside = tuple(folders)
    usual = [
        pattern
        for language, patterns in _USUAL_NAMES.items()
        if any(re.fullmatch(language, path) for path in named)
        for pattern in patterns
    ]
    by_pattern = Globs(usual).matches
    loose = {p for p in named if _is_named_for_tests(p) and not p.startswith(inside)} | helpers
    # A pattern already says `**/__tests__/`, for one.
    patterns = [literal(folder) for folder in folders if not by_pattern(f"{folder}_")] + usual
    patterns += [literal(path) for path in sorted(loose - imported) if not by_pattern(path)]
    product = [p for p in sorted(imported) if p.startswith(inside) or by_pattern(p)]
    return TestSide(paths=tuple(patterns), product=tuple(map(literal, product)))


def literal(path: str) -> str:
    """The glob for exactly this file or, with a final slash, this folder."""
    escaped = re.sub(r"([*?\[\]{}()!|\\])", r"\\\1", path)
    return escaped if "/" in escaped else f"./{escaped}"


def _is_named_for_tests(path: str) -> bool:
    name = posixpath.basename(path)
    return is_test(name) or bool(_SUPPORT_FILE.fullmatch(name) or _SETTINGS.fullmatch(name))


def _helpers(
    past: Past, commit: str, graph: ImportGraph, code: set[str], tests: set[str]
) -> set[str]:
    """Those such as `helpers.py` that lie among the code, make assertions and serve only tests."""
    found = {path for path in code if _MAYBE_HELPER.fullmatch(posixpath.basename(path))}
    if found:
        found &= graph.imported_by(tests) - graph.imported_by(graph.paths - tests - found)
    return {p for p in found if (file := past.file(commit, p)) and _ASSERTS.search(file.content)}


def _holds_test_side(
    folder: str, files: list[str], imported: set[str], by_code: set[str], by_tests: set[str]
) -> bool:
    name = folder.split("/")[-2]
    if not is_test_folder(name) and not _SUPPORT_FOLDER.fullmatch(name):
        return False
    if folder in ("test/", "tests/") or any(map(is_test_module, files)):
        return is_test_folder(name)  # A folder `mock/` that has tests of its own is code.
    is_plain = name.lower().startswith(("test", "__"))
    if any(map(is_source, files)):
        is_support = is_plain or is_test_folder(name) or name.startswith(("fixture", "mocks"))
        return is_support and not imported.intersection(files)
    return is_plain or (name not in by_code and (is_test_folder(name) or name in by_tests))


def _folders(
    parent: str, paths: Iterable[str], imported: set[str], by_code: set[str], by_tests: set[str]
) -> Iterator[str]:
    """The outermost folders of tests below `parent`.

    `imported` is what the code imports, and `by_code` and `by_tests` the names that each quotes.
    """
    children = defaultdict[str, list[str]](list)
    for path in paths:
        name, slash, _ = path.removeprefix(parent).partition("/")
        if slash:
            children[name].append(path)
    for name, held in sorted(children.items()):
        folder = f"{parent}{name}/"
        # Not those in a folder of tests further in, as in `numpy/testing/tests/`.
        own = [p for p in held if not any(map(is_test_folder, p[len(folder) :].split("/")[:-1]))]
        if _holds_test_side(folder, own, imported, by_code, by_tests):
            yield folder
        else:
            yield from _folders(folder, held, imported, by_code, by_tests)
