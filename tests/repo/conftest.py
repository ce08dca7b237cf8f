import pytest

from tests.repo.support import make_repository


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")


@pytest.fixture
def root(tmp_path):
    return make_repository(tmp_path / "my projéct")
