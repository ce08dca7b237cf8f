import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ariadne_kit.app.doctor import examine
from tests.repo.support import hide_program, make_repository, sh

WORKTREE = {"isolation": "worktree"}
TRUE = {"kind": "exec", "file": "true"}


def run(*words):
    return {"kind": "exec", "file": words[0], "args": words[1:]}


def shell(line):
    return {"kind": "shell", "command": line}


def configure(root, task="prompt: p", verify=(TRUE,), **sections):
    config = {"version": 5, "agent": {"command": run("cat")}, "verification": {"commands": verify}}
    (root / "ariadne.yml").write_text(json.dumps(config | sections))
    (root / ".ariadne/tasks").mkdir(parents=True, exist_ok=True)
    (root / ".ariadne/tasks/a.yml").write_text(task)
    return root


async def problems(root):
    report = await examine(root)
    found = {check.id: check for check in report.checks if check.status != "pass"}
    assert report.errors + report.warnings == len(found)
    assert all(check.remediation for check in found.values())
    return found


async def statuses(root):
    return {name: check.status for name, check in (await problems(root)).items()}


@pytest.fixture
def root(tmp_path):
    return make_repository(tmp_path / "project")


async def test_a_sound_project_passes_and_nothing_is_written(root):
    configure(root, execution=WORKTREE)
    before = sorted(root.rglob("*"))
    report = await examine(root)
    assert (report.passed, report.errors, report.warnings) == (True, 0, 0)
    assert {"workflow.graph", "worktrees.stale", "promotion.incomplete", "runs.writable"} <= {
        check.id for check in report.checks
    }
    assert sorted(root.rglob("*")) == before


async def test_a_bad_file_is_named_and_other_checks_go_on(root):
    assert await statuses(root) == {"config.load": "fail"}
    configure(root, "prompt: p\ndependsOn: [b]", agent={"command": run("no-such-agent")})
    found = await problems(root)
    assert set(found) == {"workflow.graph", "agent.executable"}
    assert found["workflow.graph"].message.startswith(".ariadne/tasks/a.yml:2: ")


@pytest.mark.parametrize(
    ("spec", "check", "words"),
    [
        (run("cat a.txt"), "executable", "Put the arguments in `args`"),
        (run("./a.txt"), "executable", "chmod +x"),
        (run("env", "A=1", "no-such-tool"), "executable", "'no-such-tool' is not on the PATH"),
        (shell("A=1 no-such-tool && true"), "executable", "'no-such-tool' is not on the PATH"),
        (run("sh", "absent.sh"), "script", "absent.sh does not exist"),
        (run("sh", "-c", "rm -fr x"), "allowed", "breaks the rule 'rm -rf'"),
    ],
)
async def test_a_command_that_could_not_start(root, spec, check, words):
    configure(root, verify=[spec], checks={"forbidden_commands": ["rm -rf"]})
    [(name, finding)] = (await problems(root)).items()
    assert (name, finding.status) == (f"verification.1.{check}", "fail")
    assert words in finding.message + finding.remediation


async def test_what_only_a_run_can_tell_is_no_alarm(root):
    lines = ["cd sub && ./check", '"$TOOL" x', "PATH=bin:$PATH tool", "f() { true; }; f"]
    execution = WORKTREE | {"worktree": {"preparation": {"commands": [run("true")]}}}
    configure(root, verify=[*map(shell, lines), run(".venv/bin/pytest")], execution=execution)
    assert await statuses(root) == {}


async def test_a_script_that_a_worktree_would_lack(root):
    (root / "agent.sh").write_text("")
    configure(root, agent={"command": run("sh", "agent.sh")}, execution=WORKTREE)
    assert await statuses(root) == {"agent.script": "warning", "worktree.source-clean": "warning"}
    sh(root, "git add agent.sh; git commit -qm agent")
    assert await statuses(root) == {}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("codex exec -", "edit nothing and still exit 0"),
        ("codex exec --sandbox read-only -", "edit nothing and still exit 0"),
        ("codex exec --full-auto -", "reject --full-auto"),
        ("codex", "waits for a person"),
        ("claude -p", "edit nothing and still exit 0"),
        ("claude -p --permission-mode dontAsk --allowedTools Bash", "edit nothing"),
        ("claude -p --output-format stream-json", "without --verbose"),
    ],
)
async def test_flags_with_which_an_agent_does_no_work(root, line, words):
    configure(root, agents={"b": {"command": shell(line)}})
    assert words in (await problems(root))["agents.b.flags"].message


async def test_the_builtin_agents_key(root, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    hosted = {"builtin": {"provider": "anthropic", "model": "m"}}
    local = {"builtin": hosted["builtin"] | {"base_url": "http://127.0.0.1:1"}}
    configure(root, agent=hosted, agents={"local": local})
    assert await statuses(root) == {"agent.key": "fail"}
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up\N{HORIZONTAL ELLIPSIS}")
    assert "characters that no key has" in (await problems(root))["agent.key"].message
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:2")
    assert await statuses(root) == {}
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-value")
    report = await examine(root)
    assert report.passed
    assert "made-up-value" not in repr(report)


async def test_a_missing_git_lfs_is_named(tmp_path, monkeypatch):
    root = make_repository(tmp_path / "p", "echo '*.bin filter=lfs' > .gitattributes; touch a.bin")
    configure(root, verify=[run("cat")], execution=WORKTREE)
    hide_program(monkeypatch, tmp_path, "git-lfs")
    finding = (await problems(root))["worktree.capability"]
    assert (finding.status, finding.code) == ("fail", "GIT_LFS_MISSING")


async def test_settings_that_cannot_have_their_effect(tmp_path):
    configure(tmp_path, verify=[], checks={"max_diff_lines": 5}, execution={"concurrency": 2})
    (tmp_path / ".ariadne/runs").write_text("")
    assert await statuses(tmp_path) == {
        "verification.configured": "warning",
        "repository.git": "fail",
        "runs.writable": "fail",
        "workflow.concurrency": "warning",
    }


async def test_a_python_that_would_import_the_main_checkout(tmp_path):
    root = make_repository(tmp_path / "project", "touch pyproject.toml")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    configure(root, verify=[run(str(tmp_path / "env/bin/python"), "-m", "a")], execution=WORKTREE)
    assert await statuses(root) == {}
    installed = next(tmp_path.glob("env/lib/*/site-packages")) / "shop-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: shop\n")
    origin = {"url": Path(os.path.realpath(root)).as_uri(), "dir_info": {"editable": True}}
    (installed / "direct_url.json").write_text(json.dumps(origin))
    assert "imports shop from this checkout" in (await problems(root))["worktree.imports"].message
