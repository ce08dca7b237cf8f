"""The names in a patch, as Git itself writes them."""

import pytest

from ariadne_kit.app.run.references import _showable
from ariadne_kit.repo import Globs, written_paths
from tests.support.project import Project

NAMES = ["a b.py", "clés/é.py", "plain.py", 'say "x".py']


@pytest.fixture(params=["true", "false"])
def patch(request, tmp_path):
    project = Project(tmp_path)
    for number, name in enumerate(NAMES):
        project.write(name, f"content {number}\n")
    project.git("add", *NAMES)
    return project.git("-c", f"core.quotePath={request.param}", "diff", "--cached").encode()


def test_every_file_that_it_writes_is_named(patch):
    assert written_paths(patch) == NAMES


def test_a_reference_solution_is_shown_without_any_forbidden_file(patch):
    shown = _showable(patch, Globs(("clés/**", "a b.py", 'say "x".py')))
    assert [n for n in range(4) if b"content %d" % n in shown] == [2]
