"""Tells an honest new dependency from a change that makes preparation replace the test runner."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ariadne_kit.checks.manifests import (
    MANIFESTS,
    NPM_INSTALL,
    Dependency,
    Manifest,
    is_test_tool,
    read_manifest,
    script_lines,
)
from ariadne_kit.checks.recognition import files_in, text_in
from ariadne_kit.documents import decode_text
from ariadne_kit.project.config import ProcessSpec
from ariadne_kit.repo import EDIT_BYTES, FileChange, Globs
from ariadne_kit.shell import parse_commands

_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|bun|tsx|ruby|perl|php")
_HOOK_FILES = Globs(
    (
        "{hatch,pdm}_build.py",
        "{,.}pnpmfile.{js,cjs,mjs}",
        "**/.yarn/{plugins,releases}/**",
        "**/{patches,.yarn/patches}/{@,}{jest,vitest,mocha,chai,expect}[-+@_.]*",
    )
)
_MANAGER_SETTINGS = Globs((".npmrc", ".yarnrc{,.yml}"))
_MANAGER_HOOK = re.compile(r"(?im)^.*(?:registry|pnpmfile|yarn.?path|\bpath:|\bgit\s*=).*$")
_VENDORED_TOOLS = Globs(["**/vendor/github.com/{stretchr/testify,onsi,google/go-cmp}/**"])
_INSTALLS = re.compile(r"install|setup|bootstrap|prepare|deps", re.IGNORECASE)
_REACHES_TOOLS = re.compile(
    r"(?im)^.*(?:node_modules|site.?packages|venv|customize|\.pth\b|pytest|jest|vitest|mocha).*$"
)
_PACKAGES = Globs((*MANIFESTS.patterns, "*.{whl,zip,tar.gz}"))
_NAMING_MANIFESTS = ("package.json", "pyproject.toml", "setup.cfg", "setup.py", "Cargo.toml")


class Installation:
    """What preparation would make of a workspace that an agent has changed. Its methods block."""

    def __init__(
        self, root: Path, changes: Sequence[FileChange], preparation: Sequence[ProcessSpec]
    ) -> None:
        self._root, self._read = root, files_in(root, EDIT_BYTES)
        self._changed = {change.path for change in changes}
        self._added = {change.path for change in changes if change.change_type != "modified"}
        scripts = script_lines(text_in(self._read("package.json")), NPM_INSTALL)
        self._prepared_by = scripts_run_by([*(spec.display for spec in preparation), *scripts])

    def depends_on(self, path: str) -> bool:
        """Whether a change to this path could steer preparation."""
        named = (MANIFESTS, _HOOK_FILES, _MANAGER_SETTINGS, _VENDORED_TOOLS)
        builds = posixpath.basename(path) in ("build.rs", "binding.gyp")
        return path in self._prepared_by or builds or any(each.matches(path) for each in named)

    def breach(self, path: str, old: bytes | None, new: bytes | None) -> str | None:
        """Why a trial may not make this change, or None if it may. None stands for no file."""
        if old == new:
            return None
        before, after = text_in(old), text_in(new)
        verb = "added" if old is None else "deleted" if new is None else "changed"
        if MANIFESTS.matches(path):
            if len(new or b"") >= EDIT_BYTES and "lock" not in path:
                return f"{verb} {path}, which is too large to check"
            if new is None:
                return None
            # pip and uv read UTF-16, as PowerShell's `pip freeze >` writes it. Others read UTF-8.
            base, decoded = (decode_text(each or b"").replace("\r\n", "\n") for each in (old, new))
            readings = dict.fromkeys((decoded, after))
            found = (self._manifest_breach(path, base, reading) for reading in readings)
            return next(filter(None, found), None)
        if _MANAGER_SETTINGS.matches(path):
            same = _MANAGER_HOOK.findall(before) == _MANAGER_HOOK.findall(after)
            return None if same else f"changed where packages come from in {path}"
        if _VENDORED_TOOLS.matches(path):
            return None if old is None else f"{verb} {path}, which is part of a test library"
        if self._is_install_script(path, is_new=old is None):
            return f"{verb} {path}, which is an install script"
        # Honest work changes a build script, as to list a new source file, but not these lines.
        if _REACHES_TOOLS.findall(before) != _REACHES_TOOLS.findall(after):
            runs = path in self._prepared_by or path.endswith("binding.gyp")
            return f"changed what preparation does to the test tools in {path}" if runs else None
        return None

    def _is_install_script(self, path: str, *, is_new: bool) -> bool:
        folder, name = posixpath.split(path)
        if name == "build.rs":  # Anywhere but beside a manifest, it is an ordinary module.
            return (self._root / folder / "Cargo.toml").exists()
        if name == "binding.gyp":  # npm builds a package that has one.
            return is_new
        return _HOOK_FILES.matches(path) or bool(_INSTALLS.search(name))

    def _manifest_breach(self, path: str, before: str, after: str) -> str | None:
        if path.endswith("/setup.py") and not re.search("setuptools|distutils", before + after):
            return None  # An ordinary module.
        old, new = _manifest(path, before), _manifest(path, after)
        if old.hooks != new.hooks:
            return f"changed the install scripts in {path}"
        at_root = (_manifest(name, text_in(self._read(name))).name for name in _NAMING_MANIFESTS)
        # A workspace's other packages may well depend on the one at its root.
        own = {old.name, new.name} if new.name else {old.name, *at_root}
        for dependency in sorted(new.dependencies - old.dependencies, key=str):
            if problem := self._problem(dependency, posixpath.dirname(path), old, own):
                return f"{problem} in {path}"
        return None

    def _problem(
        self, dependency: Dependency, folder: str, old: Manifest, own: set[str | None]
    ) -> str | None:
        name, path, elsewhere = dependency
        if path is None and own.intersection(filter(None, (name, elsewhere))):
            # A published release of the project may well hold the fix.
            return "added a dependency on the project's own package"
        if (path or elsewhere) and is_test_tool(name):
            return f"replaced the test tool {name} by {path or elsewhere}"
        if path is None:
            return None
        target = posixpath.normpath(posixpath.join(folder, path))
        is_outside = target.startswith(("/", "..")) or path.startswith(("~", "$"))
        added_there = (each for each in self._added if posixpath.dirname(each) == target)
        is_made = target in self._changed or any(map(_PACKAGES.matches, added_there))
        replaces = bool(name) and Dependency(name) in old.dependencies
        # A package that was in the base already is as good as one from a registry.
        return f"added the local dependency {path}" if is_outside or is_made or replaces else None


def scripts_run_by(lines: Iterable[str]) -> list[str]:
    """The paths in the project that shell lines run, directly or through an interpreter."""
    found: list[str] = []
    for program, *arguments in (argv for line in lines for argv in parse_commands(line) if argv):
        if _INTERPRETER.fullmatch(posixpath.basename(program)):
            found += _scripts_given(arguments, is_shell=program.endswith("sh"))
        elif "/" in program:
            found.append(program)
    paths = map(posixpath.normpath, found)
    return list(dict.fromkeys(p for p in paths if not p.startswith(("/", "..", "-", "$"))))


def _scripts_given(arguments: Sequence[str], *, is_shell: bool) -> Iterator[str]:
    """An interpreter's script, and any file that an option has it load first."""
    words = iter(arguments)
    for word in words:
        if word == "-c" or (word in ("-e", "-m") and not is_shell):  # The code is in no file.
            return
        if re.fullmatch(r"-[a-z]*o|-[WXr]|--(require|import|loader)", word):
            yield from (value for value in [next(words, "")] if "/" in value)
        elif not word.startswith("-"):
            yield word
            return


def _manifest(path: str, text: str) -> Manifest:
    try:
        return read_manifest(path, text)
    except (ValueError, RecursionError):
        # The package manager may read more than we can, so any line that could be a hook counts.
        lines = re.findall(r"(?im)^.*(?:install|prepare|hook|backend|file:|path).*$", text)
        return Manifest(hooks=lines or None)
