import pytest

from ariadne_kit.app.records import Records
from tests.support.project import Project
from tests.tui.support import release


@pytest.fixture
def project(tmp_path, monkeypatch):
    """What the TUI starts has the project's environment, and has ended when the test has."""
    project = Project(tmp_path)
    project.configure(isolation="worktree", concurrency=4)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_COLOR", raising=False)
    yield project
    release(project)
    for batch_id in Records(project.root).running():
        project.inline("cancel", batch_id)
