"""A configuration with set-ups, a gateway, named checks and a sandbox keeps its meaning."""

import shutil
from pathlib import Path

from ariadne_kit.project.config import load_project


def test_the_configuration_opens_whole(tmp_path):
    shutil.copytree(Path(__file__).with_name("set_ups"), tmp_path, dirs_exist_ok=True)
    config = load_project(tmp_path, need_tasks=False).config
    guided, sandbox, worktree = config.agents["guided"], config.sandbox, config.execution.worktree
    assert (guided.program, guided.model) == ("claude", "claude-sonnet-4-6")
    assert (guided.gateway.api_key_env, config.agents["other"].output) == ("TEAM_KEY", "acp")
    assert guided.env == {"MAX_THINKING_TOKENS": "4000"}
    assert guided.files == {"CLAUDE.md": "guide.md", ".claude/skills": None}
    pytest, maven, ruff = config.verification.commands
    assert (pytest.only, maven.report, ruff.role) == (
        ("test_calc.py",),
        "target/TEST-*.xml",
        "lint",
    )
    assert (worktree.private, worktree.preparation.inputs) == (True, ("schema/*.sql",))
    assert (sandbox.network, sandbox.memory_mb) == (("api.example.com",), 2048)
    assert not sandbox.proxy_for_checks and config.benchmarking.instructions == "current"
