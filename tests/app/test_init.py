import json
import os

import pytest
from hypothesis import given, settings, strategies as st
from msgspec.structs import replace

from ariadne_kit.app.doctor import examine
from ariadne_kit.app.init.detect import detect
from ariadne_kit.app.init.proposal import propose, write_proposal
from ariadne_kit.app.init.render import render_config
from ariadne_kit.app.init.setup import Setup, TaskDraft, default_setup
from ariadne_kit.app.init.toolchain import read_command
from ariadne_kit.documents import parse_yaml
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Checks, Exec, Shell, load_project
from tests.repo.support import make_repository, sh

PIP = ".venv/bin/python -m pip install --quiet"
PYTEST = {"tests/test_a.py": "def test_a(): pass"}
UNITTEST = "import unittest\nclass A(unittest.TestCase): pass"
POETRY = "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_IN_PROJECT=true poetry"
ALL = "--frozen --all-packages"
UV_WORKSPACE = {
    "pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']",
    "libs/a/pyproject.toml": "",
    "uv.lock": 'name = "pytest"',
}
MEMBERS = {
    "libs/a/package.json": json.dumps(
        {"name": "a", "dependencies": {"z": "*"}, "scripts": {"test": "jest", "build": "tsc"}}
    ),
    "libs/z/package.json": '{"name": "z", "main": "dist/z.js", "scripts": {"build": "tsc"}}',
}


def package(dependencies=None, **scripts):
    return {"package.json": json.dumps({"scripts": scripts, "dependencies": dependencies})}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


async def initialise(root, **changes):
    detection = await detect(root)
    return write_proposal(propose(detection, replace(default_setup(detection), **changes)))


@pytest.mark.parametrize(
    ("files", "installation", "verification"),
    [
        (
            {"pyproject.toml": "[dependency-groups]\ntests = ['pytest']", **PYTEST}
            | {"uv.lock": 'name = "pytest"'},
            "uv sync --frozen --group tests",
            "uv run --no-sync --frozen --group tests python -m pytest",
        ),
        (
            {"pyproject.toml": "", "poetry.lock": "", **PYTEST},
            f"{POETRY} install",
            f"{POETRY} run python -m pytest",
        ),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ntest = []\ndev = ['pytest']"}
            | PYTEST
            | package(lint="eslint"),
            f"{PIP} -e '.[dev]' pytest",
            ".venv/bin/python -m pytest",
        ),
        (
            {"setup.py": "setup(extras_require={'testing': ['pytest']})", **PYTEST},
            f"{PIP} -e '.[testing]' pytest",
            ".venv/bin/python -m pytest",
        ),
        (
            {"requirements.txt": "", "requirements-dev.txt": "", "requirements-docs.txt": ""}
            | {"test_a.py": UNITTEST},
            f"{PIP} -r requirements.txt -r requirements-dev.txt",
            ".venv/bin/python -m unittest discover",
        ),
        (
            {"src/a.py": "", "tests/test_a.py": UNITTEST},
            None,
            "env PYTHONPATH=src python3 -m unittest discover -s tests",
        ),
        (package(test="jest", lint="a") | {"package-lock.json": ""}, "npm ci", "npm test"),
        (package(test="jest") | PYTEST, None, "npm test"),
        (
            package(check="tsc && npm test", test="jest") | {"pnpm-lock.yaml": ""},
            "pnpm install --frozen-lockfile",
            "pnpm run check",
        ),
        (package(check="tsc", test="jest"), None, "npm run check; npm test"),
        (
            package({"a": "1"}, test='echo "Error: no test specified"', build="tsc")
            | {"package-lock.json": "", ".gitignore": "package-lock.json"},
            "npm install --no-package-lock",
            "npm run build",
        ),
        ({"package.json": "{broken", "Makefile": "A := 1\nall test: a\n"}, None, "make test"),
        (
            {"Cargo.toml": "[workspace]", "Cargo.lock": "", "Makefile": "test:"},
            "cargo fetch --locked",
            "cargo test --workspace",
        ),
        ({"go.mod": "", "go.sum": ""}, "go mod download", "go test ./..."),
        ({"go.work": "go 1.22\nuse (\n\t.\n\t./cli // it\n)"}, None, "go test ./... ./cli/..."),
        (
            {"test_a.py": UNITTEST, "tests/test_b.py": UNITTEST},
            f"{PIP} pytest",
            ".venv/bin/python -m pytest",
        ),
        (UV_WORKSPACE | PYTEST, f"uv sync {ALL}", f"uv run --no-sync {ALL} python -m pytest"),
        (
            UV_WORKSPACE | PYTEST | {"libs/a/tests/test_a.py": ""},
            f"uv sync {ALL}",
            f"uv run --no-sync {ALL} python -m pytest --ignore=libs/a; "
            f"uv run --no-sync {ALL} --directory libs/a python -m pytest",
        ),
        (
            MEMBERS | {"package.json": '{"workspaces": ["libs/*"]}', "package-lock.json": ""},
            "npm ci",
            "npm run build --workspace=libs/z --workspace=libs/a"
            " && npm run test --workspaces --if-present",
        ),
        (
            MEMBERS
            | {"package.json": "{}", "pnpm-workspace.yaml": "packages: [libs/*, '!libs/z']"},
            "pnpm install --no-lockfile",
            "pnpm --recursive run test",
        ),
        (package() | {"test/a.js": "require('node:test')"}, None, "node --test"),
        (
            package(test="mocha", build="tsc") | {"test/a.js": "require('../dist/a')"},
            None,
            "npm run build && npm test",
        ),
        ({"README.md": ""}, None, ""),
    ],
)
async def test_a_project_gets_its_own_commands(tmp_path, files, installation, verification):
    await initialise(make_repository(write(tmp_path, files), ""))
    config = load_project(tmp_path).config
    preparation = [spec.display for spec in config.execution.worktree.preparation.commands]
    warms_up = ["go list" in spec.display for spec in config.execution.worktree.preparation.warm_up]
    assert warms_up == ([True] if config.sandbox and verification.startswith("go ") else [])
    assert preparation[-1:] == ([installation] if installation else [])
    assert "; ".join(spec.display for spec in config.verification.commands) == verification
    assert (config.execution.isolation, config.checks.max_changed_files) == ("worktree", 25)
    assert config.execution.worktree.private and config.execution.worktree.preparation.cache
    assert not verification or config.verification.commands[-1].role in ("tests", "build")


async def test_the_files_do_not_fail_a_projects_format_check(tmp_path):
    result = await initialise(write(tmp_path, package(check="prettier --check .")))
    for path in (result.config, result.task):
        assert (tmp_path / path).read_text().startswith("# prettier-ignore\n---\n")


async def test_without_git_nothing_needs_git(tmp_path):
    await initialise(write(tmp_path, {"pyproject.toml": "[project]", **PYTEST}))
    config = load_project(tmp_path).config
    assert (config.execution.isolation, config.checks.max_diff_lines) == ("shared", None)
    assert config.verification.commands == (
        Exec("python3", ("-m", "pytest"), "pytest", role="tests"),
    )


@pytest.mark.parametrize("agent", ["codex", "claude"])
async def test_an_installed_agent_gets_flags_that_work(tmp_path, monkeypatch, agent):
    write(tmp_path, {f"bin/{agent}": "", "project/Makefile": "test:"})
    (tmp_path / "bin" / agent).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    await initialise(tmp_path / "project")
    project = load_project(tmp_path / "project")
    assert project.config.agents["default"].output == agent
    assert "`make test`" in project.tasks["test"].prompt
    statuses = {check.id: check.status for check in (await examine(project.root)).checks}
    assert statuses["agent.flags"] == "pass"


async def test_replacing_keeps_a_backup_the_tasks_and_the_users_gitignore(tmp_path):
    old = "agent: {command: mine}\ntasks: {directory: work}\n"
    files = {"ariadne.yml": old, "work/a.yml": "id: Example\nprompt: p", ".gitignore": "x\n"}
    make_repository(write(tmp_path, files), "")
    (tmp_path / "ariadne.yml").chmod(0o600)
    result = await initialise(tmp_path)
    assert (tmp_path / result.backup).read_text() == old
    assert (tmp_path / result.backup).stat().st_mode & 0o777 == 0o600
    assert (result.tasks.created, result.tasks.skipped) == ((), ("work/a.yml",))
    assert load_project(tmp_path).config.source_version == 5
    assert sh(tmp_path, "git status --porcelain") == "M ariadne.yml"


async def test_a_proposal_that_would_break_existing_tasks_writes_nothing(tmp_path):
    old = "version: 3\nagent: {command: {kind: exec, file: a}}\ntasks: {directory: work}\n"
    write(tmp_path, {"ariadne.yml": old, "work/a.yml": "prompt: p\nparallelSafe: true"})
    with pytest.raises(AriadneError, match="workspaceMode"):
        await initialise(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["ariadne.yml", "work"]
    assert (tmp_path / "ariadne.yml").read_text() == old


async def test_a_subfolder_is_refused_unless_it_is_a_project(tmp_path):
    write(tmp_path, {"ariadne.yml": "", "src/a.py": "", "web/package.json": "{}"})
    with pytest.raises(AriadneError, match="INIT_INSIDE_PROJECT"):
        await detect(tmp_path / "src")
    assert (await detect(tmp_path / "web")).toolchains[0].name == "Node (npm)"


async def test_custom_tasks_keep_their_dependencies_and_retries(tmp_path):
    first = TaskDraft(id="true", name="007", prompt="a: b\n# c", verify=(Shell("a | b"),))
    second = TaskDraft(id="b", name="b", prompt="p", depends_on=("true",))
    await initialise(tmp_path, tasks=(first, second), attempts=3)
    one, two = load_project(tmp_path).tasks.values()
    assert (one.name, one.prompt, one.verify) == (first.name, first.prompt, first.verify)
    assert (two.depends_on, two.retry.attempts, two.retry.feedback) == (("true",), 3, True)


def test_a_typed_command_gets_a_shell_only_if_it_needs_one():
    assert read_command(" a 'b c' ") == Exec("a", ("b c",))
    assert [read_command(line) for line in ("a && b", "A=1 b")] == [Shell("a && b"), Shell("A=1 b")]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text("-.1e a:,#'\"\\\n*é😀") | st.sampled_from(["null", "-", "--"]), min_size=1))
def test_any_argument_survives_being_written(arguments):
    text = render_config(Setup(checks=Checks(), verification=(Exec("a", tuple(arguments)),)), "t")
    assert parse_yaml(text).get("verification", "commands", 0, "args") == arguments
