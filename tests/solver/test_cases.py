"""Graph files whose expected values were computed independently, with mpmath at 50 digits."""

from pathlib import Path

import pytest

import ariadnet as an
from tests.solver.support import EXAMPLES

FILES = [
    *sorted((Path(__file__).parent / "cases").glob("*.yaml")),
    *sorted(EXAMPLES.glob("*.yaml")),
]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_file_passes_its_own_tests(path):
    report = an.check(an.load(path))
    assert report.tests
    assert (report.failures, report.warnings) == ((), ())
