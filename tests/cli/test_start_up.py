"""What a command imports as it starts, which is most of what a short one costs."""

import json
import subprocess

import pytest

from tests.support.project import ARIADNE, Project, shell

# Each of these belongs to another command, or to a feature that a plain run does not use.
UNUSED_BY_RUN = """
    anthropic openai httpx mcp numpy scipy sympy pint distributed tree_sitter wsproto statistics
    textual rich prompt_toolkit questionary docstring_parser cyclopts.completion.install pygit2
    ariadne_kit.solver ariadne_kit.cluster ariadne_kit.tui ariadne_kit.reports.benchmark
    ariadne_kit.views.benchmark ariadne_kit.benchmark.mining ariadne_kit.benchmark.judge
    ariadne_kit.app.review.apply ariadne_kit.app.review.prune ariadne_kit.app.init
    tarfile tomllib configparser csv ariadne_kit.repo.isolated ariadne_kit.repo.branches
"""


def imports_of(project, *arguments):
    command = [ARIADNE[0], "-X", "importtime", *ARIADNE[1:], *arguments]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


@pytest.mark.parametrize("command", [[], ["run"], ["list"], ["init"]])
def test_help_imports_only_the_command_line(tmp_path, command):
    modules = imports_of(Project(tmp_path, git=False), *command, "--help")
    ours = {name.split(".")[1] for name in modules if name.startswith("ariadne_kit.")}
    assert ours == {"cli", "errors", "text"}
    assert not modules & {"trio", "msgspec", "yaml"}


def test_a_plain_run_imports_nothing_of_the_other_commands(tmp_path):
    project = Project(tmp_path, git=False)
    project.task("a", verify=["true"])
    (project.root / ".ariadne/promotions").mkdir()  # So it looks for an apply that was killed.
    modules = imports_of(project, "run")
    assert "ariadne_kit.app.review.management" in modules
    assert modules & set(UNUSED_BY_RUN.split()) == set()


def test_a_benchmark_needs_neither_numpy_nor_the_sdk_nor_any_certificate(tmp_path):
    project = Project(tmp_path)
    agents = {name: {"command": shell("touch done")} for name in ("old", "new")}
    config = {"version": 5, "agents": agents, "verification": {"commands": [shell("ls done")]}}
    project.write("ariadne.yml", json.dumps(config))
    project.task("a")
    project.env |= dict.fromkeys(("SSL_CERT_FILE", "SSL_CERT_DIR"), str(tmp_path / "none"))
    modules = imports_of(project, "benchmark", "a", "--trials=1", "--agent=old", "--agent=new")
    assert {"pygit2", "ariadne_kit.benchmark.resources"} <= modules
    assert not modules & {"numpy", "anyio", "ariadne_kit.agent._run"}
    assert not modules & {"ariadne_kit.repo.worktree", "ariadne_kit.benchmark.judge.calling"}
