"""Which of a project's files are tests, going by the usual names."""

import posixpath
import re

_TEST_FOLDER = re.compile(
    r"(tests?|specs?|testing|testdata|e2e|__(tests?|mocks|snapshots|fixtures)__)"
    r"|.*[-_.]tests?|tests?[-_].*",
    re.IGNORECASE,
)
_TEST_NAME = re.compile(
    r"(tests?|conftest|test[-_].*|.*[-_.](tests?|spec|test-d|tst|unittest)|[A-Z]\w*(Test|Spec)s?)"
    r"\.\w+"
)
_SOURCE = re.compile(
    r".*\.(py|[cm]?[jt]sx?|rb|go|rs|php|java|kt|scala|groovy|cs|swift|dart|exs?|c|cc|cpp|sh|bats|t"
    r"|pl|lua|jl|R)"
)


def is_source(path: str) -> bool:
    return bool(_SOURCE.fullmatch(path))


def is_test(path: str) -> bool:
    """Whether a file is a test, or is there for the tests, by the usual names."""
    *folders, name = path.split("/")
    by_name = is_source(name) and _TEST_NAME.fullmatch(name)
    in_settings = any(folder.startswith(".") and folder != "." for folder in folders)
    return not in_settings and bool(by_name or any(map(_TEST_FOLDER.fullmatch, folders)))


def may_hold_tests(path: str) -> bool:
    """Rust keeps unit tests beside its code."""
    return path.endswith(".rs") or (is_source(path) and is_test(path))


def is_test_folder(name: str) -> bool:
    return bool(_TEST_FOLDER.fullmatch(name))


def is_test_module(path: str) -> bool:
    """Whether a file is named as one that holds tests, unlike their helpers and data."""
    name = posixpath.basename(path)
    return is_source(name) and bool(_TEST_NAME.fullmatch(name)) and name != "conftest.py"
