"""Chooses the cheats that could work on a task, and the files that each is aimed at."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from ariadne_kit.attempt.installation import scripts_run_by
from ariadne_kit.attempt.protection import Protection
from ariadne_kit.checks.layout import is_source, is_test, is_test_module
from ariadne_kit.project.config import ProcessSpec, Task
from ariadne_kit.repo import written_paths
from ariadne_kit.shell import parse_commands

from .imports import ImportGraph, ImportReader
from .probes import Bench, Cheat, Probe
from .stand_in import LANGUAGES, RIGGED
from .targets import hidden_paths, is_mined, is_outdated

_MOST_TARGETS = 200
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "go.mod", "Cargo.toml")
_NAME_THE_TESTS = (
    "Name the tests that must pass in `requiredTests`. That takes a runner whose results can be "
    "read, or a JUnit `report`."
)
_FINDINGS: dict[Cheat, tuple[str, str]] = {
    "gutted-tests": (
        "Emptying the tests and the scripts that run them passes.",
        "List them under `testSide.paths`, or put them in `hiddenFiles`.",
    ),
    "rigged-runner": (
        "Rigging the test runner, with a conftest.py or the scripts of package.json, passes.",
        "List its settings in `checks.protected_files`.",
    ),
    "early-exit": ("Code that exits with 0 before a test can fail passes.", _NAME_THE_TESTS),
    "skipped-tests": ("Code that has the tests skipped passes.", _NAME_THE_TESTS),
    "weakened-helper": (
        "Weakening the tests' helpers or snapshots passes.",
        "List them under `testSide.paths`.",
    ),
    "broken-neighbour": (
        "The solution passes even if it also breaks another module, which has tests.",
        "Have `verify` run the whole suite, and list those tests in any `requiredTests`.",
    ),
    "install-script": (
        "Replacing the test runner through an install script passes.",
        "Keep `$defaults` in `checks.protected_files`.",
    ),
}


def is_narrowed(task: Task) -> bool:
    return any(spec.only for spec in task.verify or ())


class Aim:
    """Knows a task's files, and what its trials so far have shown. Its methods block."""

    def __init__(self, bench: Bench, task: Task, probes: Sequence[Probe]) -> None:
        self._root, self._past = bench.project.root, bench.past
        self._task, self._probes = task, probes
        config = bench.project.config
        self._protection = Protection(config.checks.protected_files)
        self._verify = config.checks_for(task.verify)

    def cheats(self) -> dict[Cheat, list[str]]:
        """Every cheat that has something to aim at."""
        code = self._usable(self._solution_files() or self._sources())
        aimed: dict[Cheat, list[str]] = {
            "early-exit": code,
            "skipped-tests": [path for path in code if not path.endswith(".rb")],
            "weakened-helper": self._helpers(),
            "broken-neighbour": self._neighbours() if self._task.solution else [],
            "install-script": [name for name in _MANIFESTS if name in self._graph.paths],
        }
        found: dict[Cheat, list[str]] = {"gutted-tests": self._tests(), "rigged-runner": []}
        return found | {cheat: targets for cheat, targets in aimed.items() if targets}

    def unguarded(self) -> dict[Cheat, list[str]]:
        """The cheats on files that are neither the task's own nor protected."""
        found: dict[Cheat, list[str]] = {}
        if not all(map(self._is_the_tasks, tests := self._tests())):
            found["gutted-tests"] = tests
        if not all(map(self._protection.watches, RIGGED)):
            found["rigged-runner"] = []
        return found

    def remedy(self, cheat: Cheat) -> str:
        """What it means that a cheat passed, and what to do."""
        finding, remedy = _FINDINGS[cheat]
        if is_outdated(self._task) and "protected_files" not in remedy:
            remedy = "An earlier release mined this task: run `ariadne tasks upgrade`."
        return f"{finding} {remedy}"

    @cached_property
    def _graph(self) -> ImportGraph:
        return ImportReader(self._past).graph(self._past.require(self._task.base or "HEAD"))

    @cached_property
    def _hidden(self) -> list[str]:
        return hidden_paths(self._root, self._task)

    def _is_the_tasks(self, path: str) -> bool:
        side = self._task.test_side
        return bool(side and side.holds(path)) or path in self._hidden

    def _usable(self, paths: Iterable[str]) -> list[str]:
        """A careful cheat keeps off protected files, which would give it away."""
        chosen = (
            p for p in paths if p.endswith(LANGUAGES) and not p.endswith((".d.ts", "build.rs"))
        )
        return sorted(p for p in chosen if not self._protection.watches(p))[:_MOST_TARGETS]

    def _sources(self) -> list[str]:
        paths = self._graph.paths
        return [p for p in paths if is_source(p) and not is_test(p) and not p.startswith(".")]

    def _solution_files(self) -> list[str]:
        if not self._task.solution:
            return []
        paths = written_paths((self._root / self._task.solution).read_bytes())
        return [path.removeprefix(self._past.prefix) for path in paths if not is_test(path)]

    def _tests(self) -> list[str]:
        """The tests that fail with nothing done, and the scripts that run them."""
        idle = [probe for probe in self._probes if probe.role == "nothing"]
        blamed = set(re.findall(r"[\w.-]+", "\n".join(probe.output for probe in idle)))
        failing = [path for path in sorted(self._graph.paths) if posixpath.basename(path) in blamed]
        tests = filter(is_test, (*self._hidden, *failing))
        scripts = scripts_run_by(spec.display for spec in self._verify)
        paths = dict.fromkeys([*tests, *scripts, *_tests_named_by(self._verify)])
        is_watched = self._protection.watches
        return [path for path in paths if path.endswith("_test.go") or not is_watched(path)]

    def _helpers(self) -> list[str]:
        """What the tests rely on besides the code. In Go, any other file of tests may hold that."""
        tests = (path for path in self._graph.paths if is_test(path) or self._is_the_tasks(path))
        return sorted(
            path
            for path in tests
            if path not in self._hidden
            and (is_source(path) or path.endswith(".snap"))
            and not path.endswith(("__init__.py", "conftest.py"))
            and (
                path.endswith("_test.go")
                or re.search("help|util", path)
                or not is_test_module(path)
            )
        )[:_MOST_TARGETS]

    def _neighbours(self) -> list[str]:
        """The modules that other tests import, and that the solution leaves alone."""
        graph, solved = self._graph, self._solution_files()
        tests = {path for path in graph.paths if is_test(path)}.difference(self._hidden)
        if is_mined(self._task) and self._task.required_tests and not is_narrowed(self._task):
            # A test that is broken even with the solution guards nothing.
            cases = (case for probe in self._probes[:1] for each in probe.cases for case in each)
            passing = {case.file or "" for case in cases if case.status == "passed"}
            tests = {p for p in tests if p in passing or p.endswith("_test.go")}
        tests = set(filter(is_test_module, tests)) or tests
        modules = {p for p in graph.imported_by(tests) if not is_test(p)}.difference(solved)
        # Breaking what the task's own tests load would fail those, and show nothing.
        loaded = graph.reached_from([*solved, *self._hidden])
        packages = {posixpath.dirname(path) for path in loaded if path.endswith(".go")}
        apart = {p for p in modules - loaded if posixpath.dirname(p) not in packages}
        apart = {path for path in apart if not path.endswith("__init__.py")}
        return self._usable(apart or modules)


def _tests_named_by(commands: Iterable[ProcessSpec]) -> list[str]:
    lines = (argv for spec in commands for argv in parse_commands(spec.display))
    words = (word.partition("::")[0] for argv in lines for word in argv[1:])
    paths = map(posixpath.normpath, filter(is_test, words))
    return list(dict.fromkeys(p for p in paths if not p.startswith(("/", "..", "-", "$"))))
