"""Python projects. Each worktree gets an environment of its own, with itself installed in it.

An environment shared with the main checkout would import that checkout's code, and so pass
whatever the agent did.
"""

import glob
import re
import tomllib
from typing import Any

from ariadne_kit.checks.manifests import ini_sections, table_at
from ariadne_kit.project.config import ProcessSpec, Shell

from .toolchain import Folder, ProposedCheck, Toolchain, command

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
_TEST_GROUPS = ("test", "tests", "testing", "dev", "develop", "development")
_TEST_FILES = (
    "test*/**/test*.py", "test*/**/*_test.py", "test*.py", "*_test.py",
    "[!.]*/test*.py", "[!.]*/test*/test*.py", "src/**/test_*.py",
)  # fmt: skip
_SAMPLED_TESTS = 50
_VENV_PYTHON = ".venv/bin/python"
# Each tool would otherwise install into whichever environment is active.
_LOCKED = {
    "poetry.lock": ("poetry", "POETRY_VIRTUALENVS_IN_PROJECT=true", ("install",)),
    "pdm.lock": ("pdm", "PDM_VENV_IN_PROJECT=true", ("sync",)),
    "Pipfile.lock": ("pipenv", "PIPENV_VENV_IN_PROJECT=1", ("sync", "--dev")),
}


def detect_python(folder: Folder) -> Toolchain | None:
    tests = folder.find(*_TEST_FILES)
    if not (tests or folder.find(*_MANIFESTS, "requirements*.txt")):
        return None
    project = _Project(folder, tests)
    if folder.has("uv.lock") or project.members:
        return _with_uv(project)
    for lock, (tool, setting, install) in _LOCKED.items():
        if folder.has(lock):
            own = ("env", "-u", "VIRTUAL_ENV", "-u", "CONDA_PREFIX", setting, tool)
            extra = project.test_set(project.extras) if tool == "poetry" else None
            return Toolchain(
                name=f"Python ({tool})",
                preparation=(command(*own, *install, *(["--extras", extra] if extra else [])),),
                checks=project.checks(*own, "run", "python"),
                checks_in_place=project.checks(tool, "run", "python"),
            )
    return _with_pip(project)


class _Project:
    def __init__(self, folder: Folder, tests: list[str]) -> None:
        self.folder = folder
        self._pyproject = pyproject = folder.table("pyproject.toml", tomllib.loads)
        workspace = table_at(pyproject, "tool/uv/workspace")
        excluded = folder.members(workspace.get("exclude"), "pyproject.toml")
        listed = folder.members(workspace.get("members"), "pyproject.toml")
        self.members = [member for member in listed if member not in excluded]
        """The folders of a uv workspace's packages."""
        self.groups = table_at(pyproject, "dependency-groups")
        self.extras = table_at(pyproject, "project/optional-dependencies") or self._legacy_extras()
        self._tests_of: dict[str, list[str]] = {}
        for member in self.members:
            own = folder.table(f"{member}/pyproject.toml", tomllib.loads)
            self.groups = table_at(own, "dependency-groups") | self.groups
            self.extras = table_at(own, "project/optional-dependencies") | self.extras
            if found := folder.find(*(f"{glob.escape(member)}/{each}" for each in _TEST_FILES)):
                self._tests_of[member] = found
        in_members = [path for found in self._tests_of.values() for path in found]
        self._own_tests = [path for path in tests if path not in in_members]
        self._tests = [*self._own_tests, *in_members]
        self.uses_pytest = bool(in_members) or (bool(tests) and self._needs_pytest())

    @property
    def installable(self) -> bool:
        declared = table_at(self._pyproject, "project") or table_at(self._pyproject, "build-system")
        return bool(declared) or self.folder.has("setup.py")

    def test_set(self, sets: dict[str, Any]) -> str | None:
        """The extra or dependency group that the tests need."""
        names = [name for name in _TEST_GROUPS if name in sets]
        with_pytest = [name for name in [*names, *sets] if "pytest" in str(sets[name])]
        return next(iter(with_pytest or names), None)

    def checks(self, *python: str) -> tuple[ProposedCheck, ...]:
        if not self._tests:
            return ()
        return (ProposedCheck("test", command(*python, *self._runner())),)

    def member_checks(self, *uv_run: str) -> tuple[ProposedCheck, ...]:
        """One for each member that has tests, unless the root has settings for running them all.

        Members' test modules often share names, and one pytest cannot import both.
        """
        is_central = table_at(self._pyproject, "tool/pytest") or self.folder.has("pytest.ini")
        if is_central or not self._tests_of:
            return self.checks(*uv_run, "python")
        pytest = ("python", "-m", "pytest")
        ignoring = (f"--ignore={member}" for member in self._tests_of)
        commands = [command(*uv_run, *pytest, *ignoring)] if self._own_tests else []
        commands += [command(*uv_run, "--directory", each, *pytest) for each in self._tests_of]
        names = ["test", *(f"test-{number}" for number in range(2, len(commands) + 1))]
        return tuple(map(ProposedCheck, names, commands))

    def _runner(self) -> tuple[str, ...]:
        if self.folder.has("manage.py") and not self.uses_pytest:
            return ("manage.py", "test")
        if self.uses_pytest:
            return ("-m", "pytest")
        start = self._start_of(self._tests[0])
        return ("-m", "unittest", "discover", *(("-s", start) if start else ()))

    def _start_of(self, test: str) -> str | None:
        """The folder from which unittest finds a test, unless it does so from the root."""
        top, slash, _ = test.partition("/")
        return top if slash and not self.folder.has(f"{top}/__init__.py") else None

    def _needs_pytest(self) -> bool:
        if self.folder.find("conftest.py", "test*/conftest.py", "pytest.ini"):
            return True
        settings = self.folder.find(*_MANIFESTS, "tox.ini", "*requirements*.txt")
        if any("pytest" in self.folder.read(path) for path in settings):
            return True
        samples = [self.folder.read(path) for path in self._tests[:_SAMPLED_TESTS]]
        pytest_style = re.compile(r"^(async )?def test|^(import|from) pytest", re.MULTILINE)
        # unittest would find nothing in other layouts, and before Python 3.12 it then passes.
        discoverable = all(
            path.rpartition("/")[2].startswith("test")
            and (path.count("/") < 2 or self.folder.has(f"{path.rpartition('/')[0]}/__init__.py"))
            for path in self._tests
        )
        return (
            any(pytest_style.search(sample) for sample in samples)
            or not any("TestCase" in sample for sample in samples)
            or not discoverable
            or len(set(map(self._start_of, self._tests))) > 1
        )

    def _legacy_extras(self) -> dict[str, Any]:
        declared = self.folder.read("setup.py").partition("extras_require")[2]
        in_code = re.findall(r"""["']?(\w+)["']?\s*[:=]\s*(\[[^\]]*\]|\w+)""", declared)
        sections = self.folder.table("setup.cfg", ini_sections)
        return dict(sections.get("options.extras_require", in_code))


def _with_uv(project: _Project) -> Toolchain:
    options = ["--frozen"] if project.folder.has("uv.lock") else []
    if project.members:
        options.append("--all-packages")
    group, extra = project.test_set(project.groups), project.test_set(project.extras)
    if group not in (None, "dev"):
        options += ["--group", str(group)]
    if extra is not None:
        options += ["--extra", extra]
    unlocked = project.uses_pytest and 'name = "pytest"' not in project.folder.read("uv.lock")
    added = ("--with", "pytest") if unlocked else ()
    # A new checkout has new file times, for which `uv run` would build a cached project again.
    checks = project.member_checks("uv", "run", "--no-sync", *options, *added)
    fetch_pytest = command("uv", "run", "--no-sync", *options, *added, "python", "-V")
    return Toolchain(
        name="Python (uv)",
        preparation=(command("uv", "sync", *options),),
        sandbox_preparation=(fetch_pytest,) if unlocked else (),
        checks=checks,
        checks_in_place=project.member_checks("uv", "run", *options, *added),
        needed=max(len(checks), 1),
    )


def _with_pip(project: _Project) -> Toolchain:
    folder = project.folder
    wanted = [word for path in _requirement_files(folder) for word in ("-r", path)]
    if project.installable:
        extra = project.test_set(project.extras)
        wanted += ["-e", f".[{extra}]" if extra else "."]
    if group := project.test_set(project.groups):
        wanted += ["--group", group]
    if project.uses_pytest:
        wanted.append("pytest")
    from_source = ("env", "PYTHONPATH=src") if folder.has("src") else ()
    ambient = _VENV_PYTHON if (folder.root / _VENV_PYTHON).exists() else "python3"
    if not wanted:
        return Toolchain(name="Python", checks=project.checks(*from_source, "python3"))
    install = (_VENV_PYTHON, "-m", "pip", "install", "--quiet")
    preparation: list[ProcessSpec] = [Shell("python3 -m venv .venv && echo '*' > .venv/.gitignore")]
    if group:
        preparation.append(command(*install, "pip>=25.1"))  # The first with --group.
    return Toolchain(
        name="Python (pip)",
        preparation=(*preparation, command(*install, *wanted)),
        checks=project.checks(*(() if project.installable else from_source), _VENV_PYTHON),
        checks_in_place=project.checks(*from_source, ambient),
    )


def _requirement_files(folder: Folder) -> list[str]:
    """What the code needs, and the narrowest file for its tests."""
    shapes = ("requirements[-_/]{}.txt", "{}[-_]requirements.txt", "{}/requirements.txt")
    candidates = folder.find("*requirements*.txt", "requirements/*.txt", "test*/requirements.txt")
    for_tests = (
        path
        for name in _TEST_GROUPS
        for path in candidates
        if any(re.fullmatch(shape.format(name), path) for shape in shapes)
    )
    return [*folder.find("requirements.txt"), *filter(None, [next(for_tests, None)])]
