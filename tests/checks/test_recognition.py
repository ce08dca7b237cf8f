"""What a command is seen to run."""

import json

import pytest

from ariadne_kit.checks.recognition import recognise, tests_only as only_the_tests
from ariadne_kit.project.config import Exec, Shell

SCRIPTS = {
    "test": "npm run lint && vitest run",
    "lint": "eslint . && prettier -c src",
    "types": "tsc --noEmit",
    "build": "node scripts/make.js",
    "preunit": "npm run build",
    "unit": "cross-env A=1 c8 --reporter lcov mocha",
    "all": "npm run unit && npm run types && jest",
    "loop": "npm run loop",
}
READ = {
    "package.json": json.dumps({"scripts": SCRIPTS}).encode(),
    "web/package.json": b'{"scripts": {"test": "xo && node --import tsx --test"}}',
    "Makefile": b"check: lint\n\t@go test ./...\nlint:\n\tgolangci-lint run\n",
    "ci.sh": b"#!/bin/sh\nset -e\ncargo +stable test\n",
}.get
BIN = 'export PATH="$PWD/node_modules/.bin:$PATH"'


@pytest.mark.parametrize(
    ("line", "role", "runners"),
    [
        (".venv/bin/pytest -q", "tests", "pytest"),
        ("A=1 env -u B uv run --frozen --with pytest python -m unittest", "tests", "unittest"),
        ("python -I -m pytest", "tests", "pytest"),
        ("poetry run coverage run -m pytest", "tests", "pytest"),
        ("python3 manage.py test", "tests", "unittest"),
        ("ruff check . && pytest | tee log", "tests", "pytest"),
        ("npm test", "tests", "vitest"),
        ("yarn all", "tests", "mocha jest"),
        ("cd web && pnpm test", "tests", "node"),
        ("npm --prefix web run test", "tests", "node"),
        ("npx jest@29", "tests", "jest"),
        ("pnpm vitest", "tests", "vitest"),
        ("pnpm -r test", "tests", ""),
        ("make check", "tests", "go"),
        ("./ci.sh", "tests", "cargo"),
        ("./gradlew clean test", "tests", ""),
        ("npm run lint", "lint", ""),
        ("go vet ./...", "lint", ""),
        ("node scripts/lint.js", "lint", ""),
        ("python lint.py sample", None, ""),
        ("uv run mypy src", "types", ""),
        ("npm run types", "types", ""),
        ("npx tsc", "build", ""),
        ("npm run build", "build", ""),
        ("pip install pytest", None, ""),
        ("echo pytest", None, ""),
        ("ruff check . && ./other", None, ""),
        ("npm run loop", None, ""),
    ],
)
def test_a_command_is_recognised(line, role, runners):
    found = recognise(Shell(line), READ)
    assert (found.role, " ".join(found.runners)) == (role, runners)


def test_what_a_command_says_of_itself_comes_first():
    assert recognise(Shell("pytest --flake8", role="lint"), READ).role == "lint"
    assert recognise(Exec("./other", runner="jest"), READ).runners == ("jest",)
    assert recognise(Exec("mvn", ("test",), report="*.xml"), READ).runners == ("junit",)


@pytest.mark.parametrize(
    ("line", "tests"),
    [
        ("ruff check . && mypy && pytest -k 'a && b'", "pytest -k 'a && b'"),
        ("cmake . && pytest a && pytest b", "cmake . && { pytest a; pytest b; }"),
        ("npm test -- -t x", f"({BIN} && vitest run -t x)"),
        ("npm run all", f"({BIN} && {{ npm run unit; jest; }})"),
        ("make check", "make --assume-old=lint check"),
        ("npm run unit", None),
        ("npm run lint", None),
        ("ruff check . || pytest", None),
    ],
)
def test_the_tests_are_taken_out_of_a_chain(line, tests):
    assert only_the_tests(Shell(line), READ) == Shell(tests or line)


def test_scripts_are_read_as_an_editor_on_windows_saves_them():
    def read(path):
        return b"\xef\xbb\xbf" + (READ(path) or b"").replace(b"\n", b"\r\n")

    assert recognise(Shell("npm test"), read).runners == ("vitest",)
    assert only_the_tests(Shell("npm test"), read) == only_the_tests(Shell("npm test"), READ)
