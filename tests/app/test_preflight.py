"""What is checked of the sandbox before a batch begins."""

import shutil

import pytest
from msgspec.structs import replace

from ariadne_kit.app.run.benchmarks import launch_benchmark, rehearse
from ariadne_kit.app.run.sandboxes import ready_sandbox
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.events import Measurement, Regrading
from tests.repo.support import make_repository

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


async def test_a_dry_run_refuses_a_stranded_key_and_a_regrade_needs_no_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    root = make_repository(tmp_path / "project")
    (root / "ariadne.yml").write_text("version: 5\nagent: {program: codex}\nsandbox: {}\n")
    (root / ".ariadne/tasks").mkdir(parents=True)
    (root / ".ariadne/tasks/a.yml").write_text("prompt: p")
    launch = launch_benchmark(load_project(root), (), Measurement(trials=1), Overrides())
    with pytest.raises(AriadneError, match="OPENAI_API_KEY stays outside"):
        await rehearse(launch, print)

    regrade = Measurement(trials=1, regrade=Regrading(batch_id="earlier", head=None))
    for agent in (launch.units[0].agent, "since-removed"):
        units = (replace(launch.units[0], agent=agent),)
        assert await ready_sandbox(replace(launch, measurement=regrade, units=units)) == []
