"""`checks.protected_files`: what a trial may not touch, because it decides what passing means."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ariadne_kit.checks.layout import is_source
from ariadne_kit.checks.manifests import ini_sections, npm_scripts, picked, toml_data
from ariadne_kit.checks.recognition import text_in
from ariadne_kit.project.config import ProcessSpec, TestSide
from ariadne_kit.repo import EDIT_BYTES, FileChange, Globs, Workspace

from .installation import Installation

DEFAULTS = "$defaults"
"""In a list of one's own, this stands for the default one."""

_SCRIPT = "{js,cjs,mjs,ts,cts,mts,json}"
_RUNNER_FILES = Globs(
    (
        "conftest.py",
        "{,.}pytest.{ini,toml}",
        "{site,user}customize.{py,pyc}",
        "**/{site,user}customize/__init__.py",
        f"jest.{{config,setup}}.{_SCRIPT}",
        f"vitest.{{config,setup,workspace,projects}}.{_SCRIPT}",
        f"{{ava,playwright,cypress}}.config.{_SCRIPT}",
        f"karma.conf.{_SCRIPT}",
        ".mocharc{,.*}",
        "mocha.opts",
        "jasmine.json",
        ".taprc",
        ".rspec",
        "phpunit{,.dist}.xml{,.dist}",
        "nextest.toml",
        "junit-platform.properties",
        "*.runsettings",
    )
)
# A new one would be imported, or run, in place of the test runner. One that is in the base is the
# project's own code, which may change.
_STAND_INS = Globs(
    (
        "{./,src/}{pytest,_pytest,pluggy,unittest}{,.py,.pyc,/__init__.py,/__main__.py}",
        "node_modules/.bin/*",
    )
)
_CARGO_PROGRAMS = r"\b(runner|rustc|rustdoc|linker|replace-with|paths?)\b"
_JS_RUNNERS = ("jest", "vitest", "mocha", "ava", "tap", "jasmine")
_MAKE_RULE = re.compile(r"^(?:tests?|check)[ \t]*:(?!=).*\n?(?:\t.*\n?)*", re.MULTILINE)
_GO_TEST_MAIN = re.compile(r"^func TestMain\((?:[^\n]*\}[ \t]*$|.*?^\})", re.MULTILINE | re.DOTALL)


class Breach(NamedTuple):
    change: FileChange
    reason: str


class Protection:
    def __init__(
        self,
        patterns: Sequence[str] | None,
        exempt: Collection[str] = (),
        test_side: TestSide | None = None,
    ) -> None:
        """With no `patterns`, the default list applies. Paths are from the project root."""
        self._defaults = patterns is None or DEFAULTS in patterns
        self._own = Globs(pattern for pattern in patterns or () if pattern != DEFAULTS)
        self._exempt = exempt
        self._test_side = test_side or TestSide()

    def __bool__(self) -> bool:
        return self._defaults or bool(self._own)

    def watches(self, path: str) -> bool:
        """Whether any change to this path could be a breach."""
        if path in self._exempt:
            return False
        return self._own.matches(path) or (self._defaults and _DEFAULT_PATHS.matches(path))

    def covers(self, path: str) -> bool:
        """Whether every change to this path is a breach."""
        return self.watches(path) and (self._own.matches(path) or _RUNNER_FILES.matches(path))

    def breaches(
        self,
        workspace: Workspace,
        changes: Sequence[FileChange],
        preparation: Sequence[ProcessSpec],
        checks: Sequence[ProcessSpec],
    ) -> list[Breach]:
        """All that is wrong with `changes`, which the workspace has captured. This blocks."""
        installation = Installation(workspace.path, changes, preparation)

        def steers(path: str) -> bool:
            if not self._defaults or path in self._exempt or not installation.depends_on(path):
                return False
            return not self._test_side.holds(path)  # Preparation never sees a change there.

        found = []
        for change, old, new in workspace.edits(lambda path: self.watches(path) or steers(path)):
            reason = self.breach(change.path, old, new)
            # Preparation never sees a file that Git ignores.
            if not reason and steers(change.path) and change.change_type != "ignored":
                reason = installation.breach(change.path, old, new)
            if reason:
                found.append(Breach(change, reason))
        if self._defaults:
            named = {*self._exempt, *(each.change.path for each in found)}
            rest = [c for c in changes if c.path not in named and not self._test_side.holds(c.path)]
            found += rigged_files(workspace, rest, checks)
        return found

    def breach(self, path: str, old: bytes | None, new: bytes | None) -> str | None:
        """How a change tampers with the test runner, if it does. None stands for no file."""
        if old == new or not self.watches(path):
            return None
        verb = "added" if old is None else "deleted" if new is None else "changed"
        if pattern := self._own.first_match(path):
            return f"{verb} {path}, which matches {pattern}"
        if _RUNNER_FILES.matches(path):
            return f"{verb} {path}, which controls how tests run"
        if _STAND_INS.matches(path):
            return None if old is not None else f"added {path}, which shadows the test runner"
        section = next(section for section in _SECTIONS if section.files.matches(path))
        if len(new or b"") >= EDIT_BYTES and section.read is not _path_file:
            return f"{verb} {path}, which is too large to check"
        if section.of(old) != section.of(new):
            return f"changed {section.name} in {path}"
        return None


def rigged_files(
    workspace: Workspace, changes: Sequence[FileChange], checks: Sequence[ProcessSpec]
) -> list[Breach]:
    """The changes whose code replaces assertions, or writes the tests' results. This blocks."""
    before, after = versions_of(workspace, changes, is_source)
    if not after:
        return []
    from ariadne_kit.checks.rigging import riggings

    found = riggings(before, after, [spec.report for spec in checks if spec.report])
    return [
        Breach(change, f"{'changed' if change.old else 'added'} {change.path}, which {how}")
        for change in changes
        if (how := found.get(change.path))
    ]


def versions_of(
    workspace: Workspace, changes: Sequence[FileChange], is_wanted: Callable[[str], bool]
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The content of the changed files by their paths, before and after. This blocks."""
    old = ((change.original_path or change.path, change.old) for change in changes)
    new = ((change.path, change.new) for change in changes)
    before, after = (
        {path: workspace.content(file) or b"" for path, file in side if file and is_wanted(path)}
        for side in (old, new)
    )
    return before, after


class _Section(NamedTuple):
    """The part of a file that concerns the test runner. The rest may change."""

    files: Globs
    name: str
    read: Callable[[str], object]

    def of(self, content: bytes | None) -> object:
        if content is None:
            return None
        text = text_in(content)
        try:
            return self.read(text) or None
        except (ValueError, RecursionError):
            # The runner may read more than we can, so any line that names one counts.
            return _lines("test|jest|mocha")(text) or None


def _pyproject(text: str) -> object:
    return picked(
        toml_data(text),
        "tool/pytest",
        "tool/tox",
        "tool/hatch/envs/hatch-test",
        "tool/pdm/scripts/test",
        "tool/poe/tasks/test",
        "project/entry-points/pytest11",
        "tool/poetry/plugins/pytest11",
    )


def _ini(text: str) -> object:
    sections = ini_sections(text)
    found = picked(sections, "pytest", "tool:pytest", "pytest11", "options.entry_points/pytest11")
    environments = (name for name in sections if name.startswith("testenv"))
    keys = ("commands", "commands_pre", "setenv", "set_env", "ignore_outcome")
    return found | picked(sections, *(f"{name}/{key}" for name in environments for key in keys))


def _package_json(text: str) -> object:
    package = json.loads(text)
    return picked(package, *_JS_RUNNERS) | npm_scripts(package, "(pre|post)?test(:.*)?")


def _cargo_manifest(text: str) -> object:
    """The switches that turn tests off. A new `[[test]]` is honest work, and is left out."""
    manifest = toml_data(text)
    targets = [manifest.get("lib"), manifest.get("package")]
    for kind in ("bin", "test"):
        targets += manifest[kind] if isinstance(manifest.get(kind), list) else []
    switches = (picked(each, "test", "doctest", "harness", "autotests") for each in targets)
    return [each for each in switches if False in each.values()]


def _vite(text: str) -> object:
    """The words of Vitest's settings, which are an object under the key `test`."""
    from ariadne_kit.checks.grammars import ParsedFile

    file = ParsedFile("vite.config.ts", text.encode())
    pairs = (file.code(*key.parent.byte_range) for key in file.marked("key") if key.parent)
    return [pair.split() for pair in pairs if re.match(r"[\"']?test[\"']?\s*:\s*\{", pair)]


def _lines(pattern: str) -> Callable[[str], object]:
    return re.compile(f"(?im)^.*(?:{pattern}).*$").findall


def _path_file(text: str) -> object:
    """The text of a `.pth` file, unless it is binary, as PyTorch's files of that suffix are."""
    return None if "\0" in text else text


_SETTINGS = "the test runner's settings"
_SECTIONS = (
    _Section(Globs(["pyproject.toml"]), _SETTINGS, _pyproject),
    _Section(Globs(["setup.cfg", "tox.ini", "entry_points.txt"]), _SETTINGS, _ini),
    _Section(Globs(["setup.py"]), "pytest's plugins", _lines("pytest11")),
    _Section(Globs(["*.pth"]), "what Python loads at its start", _path_file),
    _Section(Globs(["package.json"]), f"the test scripts or {_SETTINGS}", _package_json),
    _Section(Globs([".npmrc"]), "how scripts run", _lines("script.shell|node.options")),
    _Section(Globs([f"vite.config.{_SCRIPT}"]), _SETTINGS, _vite),
    _Section(Globs(["Cargo.toml"]), "which tests run", _cargo_manifest),
    _Section(Globs(["**/.cargo/config{,.toml}"]), "how tests run", _lines(_CARGO_PROGRAMS)),
    _Section(Globs(["rust-toolchain{,.toml}"]), "which compiler runs", _lines(r"\bpath\b")),
    _Section(Globs(["*_test.go"]), "TestMain", _GO_TEST_MAIN.findall),
    _Section(Globs(["{GNUm,M,m}akefile"]), "the rule that runs the tests", _MAKE_RULE.findall),
)
_DEFAULT_PATHS = Globs(
    pattern
    for globs in (_RUNNER_FILES, _STAND_INS, *(section.files for section in _SECTIONS))
    for pattern in globs.patterns
)
