import os
from contextlib import ExitStack

import pytest

from tests.agent.support import Agent
from tests.support.model_server import PROVIDERS, ModelServer


@pytest.fixture(autouse=True)
def no_model_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path.resolve() / "work"
    folder.mkdir()
    return folder


@pytest.fixture
def make_agent(workspace):
    """An agent in `workspace` whose model gives these answers."""
    with ExitStack() as stack:

        def make(*script, **options):
            server = stack.enter_context(ModelServer(script))
            return Agent(server, workspace, **options)

        yield make
