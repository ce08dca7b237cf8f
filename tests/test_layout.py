"""The rules that hold for the whole source. `lint-imports` holds the order of the packages."""

import ast
import graphlib
import os
import re
import subprocess
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
PUBLIC_PACKAGES = ("runtime", "solver", "agent", "bridge")

# Programs were written against each of these classes, or against the events that name it, so
# neither twin can be renamed. Each is listed with the packages that define it.
RELEASED_TWINS = {
    "Relation": ["records", "solver"],
    "Session": ["agent", "solver"],
    "SessionState": ["agent", "solver"],
    "SessionStore": ["agent", "solver"],
}


@pytest.fixture(scope="module")
def modules():
    """Each module's name, with its file and its syntax tree."""
    found = {}
    for path in (SOURCE / "ariadne_kit").rglob("*.py"):
        name = ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
        found[name] = path, ast.parse(path.read_bytes())
    return found


def imports_of(name, modules):
    """The modules that one imports anywhere: inside functions and under TYPE_CHECKING too."""
    path, tree = modules[name]
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in modules else base


def test_no_modules_import_each_other_in_a_circle(modules):
    graph = {name: set(imports_of(name, modules)) & modules.keys() - {name} for name in modules}
    assert "ariadne_kit.app.records" in graph["ariadne_kit.cli.commands.report"]  # A lazy one.
    graphlib.TopologicalSorter(graph).prepare()  # Its CycleError names the circle.


def test_only_the_public_packages_mark_modules_as_private(modules):
    private = [name for name in modules if re.search(r"\._(?!_)", name)]
    assert [name for name in private if name.split(".")[1] not in PUBLIC_PACKAGES] == []


def test_no_two_classes_have_one_name(modules):
    homes = defaultdict(list)
    for name, (_, tree) in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name.split(".")[1])
    twins = {name: sorted(packages) for name, packages in homes.items() if packages[1:]}
    assert twins == RELEASED_TWINS


def test_readers_leave_the_stored_shape_of_an_attempt_to_records_and_views(modules):
    """Such as that `results` holds at most one item, and that preparation is under `workspace`."""
    readers = [
        path
        for package in ("cli", "tui", "reports")
        for path in (SOURCE / "ariadne_kit" / package).rglob("*")
        if path.suffix in (".py", ".html")
    ]
    stored = re.compile(r"\.record\.(results?|workspace|workflow|change_artifact)\b")
    assert [path.name for path in readers if stored.search(path.read_text())] == []


def test_pygit2_is_loaded_only_by_the_module_that_spares_it_the_certificates(modules):
    # An import at the top of a file would fail the tests of start-up, so those are for types.
    direct = [
        name
        for name, (_, tree) in modules.items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom)
        and re.match(r"(import|from) pygit2", ast.unparse(node))
    ]
    assert direct == []


def test_the_tests_that_run_only_on_request_can_still_be_imported(tmp_path):
    tests = SOURCE.parent / "tests"
    files = [*tests.glob("limits/*.py"), *tests.rglob("live_*.py")]
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *files]
    variables = os.environ | {"ARIADNE_TEST_NODE_MODULES": str(tmp_path)}
    done = subprocess.run(command, cwd=tests.parent, env=variables, capture_output=True, text=True)
    assert len(files) > 10 and done.returncode == 0, done.stdout[-3000:]
