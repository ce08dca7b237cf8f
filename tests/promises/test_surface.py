from pathlib import Path

from tests.promises.surface import surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_the_public_surface_is_the_pinned_one():
    today = surface()
    assert not sorted(PINNED - today), "This would break programs written against a release."
    assert not sorted(today - PINNED), (
        "If it is meant to be public for good, add it to surface.txt."
    )
