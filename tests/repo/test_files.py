"""The quick ways of listing, watching and removing files give what the plain ones would."""

import os
import random

import pytest

from ariadne_kit.repo import Recipe
from ariadne_kit.repo.checkout import checkout_at
from ariadne_kit.repo.files import remove_large_tree
from ariadne_kit.repo.preparation import Circumstances, PreparationWatch
from ariadne_kit.repo.shadow import Shadow
from ariadne_kit.repo.survey import survey
from tests.repo.support import make_repository, sh


async def test_a_listing_made_from_another_is_the_one_that_git_gives(tmp_path):
    root, rng = make_repository(tmp_path / "project"), random.Random(0)
    shadow = Shadow(tmp_path / "shadow", root, "")
    await shadow.borrow(checkout_at(root), None)

    def random_tree():
        """Few names, so that what is a file in one tree is often a folder in the next."""
        blobs = sh(root, "git rev-parse HEAD:a.txt HEAD:b.txt").split()
        names, modes = ["a", "a.b", "\udcff"], ["100644", "100755", "120000", "160000"]
        paths = ("/".join(rng.choices(names, k=rng.randint(1, 3))) for _ in range(rng.randrange(9)))
        lines = "".join(f"{rng.choice(modes)} {rng.choice(blobs)}\t{path}\n" for path in paths)
        (tmp_path / "entries").write_bytes(os.fsencode(lines))
        script = "git read-tree --empty; git update-index --index-info < ../entries; git write-tree"
        return sh(root, script)

    trees = [random_tree() for _ in range(12)]
    for tree in trees:
        entries = (each.split(None, 3) for each in sh(root, f"git ls-tree -rz {tree}").split("\0"))
        expected = {each[3]: f"{each[0]} {each[2]}" for each in entries if each}
        assert [each.path for each in shadow.entries(tree)] == list(expected)
        assert [shadow.listing(start, tree) for start in trees] == [expected] * len(trees)


@pytest.mark.parametrize("beside", [False, True])
def test_a_watch_sees_what_was_read_listed_and_made(tmp_path, beside):
    top = tmp_path / "trial" / "workspace"
    make_repository(top, "mkdir seen unseen; for f in read edited gone idle; do echo 1 > $f; done")
    sh(top, "mkdir used cached; echo 1 | tee seen/a unseen/a used/a cached/a; cat idle; ls unseen")
    files = dict.fromkeys(("read", "edited", "gone", "idle", "seen/a", "unseen/a"), "100644 1")
    files |= dict.fromkeys(("used", "cached"), "160000 1")
    sh(top, "for f in fresh fresh-and-read; do echo 1 > $f; done")
    known = {path: mark for path, mark in survey(top, beside=False).items() if "fresh" in path}
    files |= dict.fromkeys(known, "100644 1")

    watch = PreparationWatch(top, top / ".git/index", top.parent, known, beside=beside)
    if not watch._sees_reads:
        pytest.skip("this file system keeps no access times")
    sh(top, "cat read used/a; ls seen; echo 2 > edited; rm gone; mkdir env cached/__pycache__")
    sh(top, "touch env/made; cat fresh-and-read")
    watch.look()
    sh(top, "cat idle; touch env/warm")
    seen = watch.finish(Recipe(), files, Circumstances({}, {}), "")

    assert seen.inputs.read == {"read", "fresh-and-read", "edited", "gone", "used"}
    assert seen.inputs.listed == {"seen/"}
    assert seen.outputs == ["cached/__pycache__/", "edited", "env/", "env/made", "env/warm", "gone"]


def test_removing_a_large_tree_leaves_what_its_links_lead_to(tmp_path):
    script = """mkdir -p kept tree/flat; touch kept/file; cd tree; ln -s ../kept link
    ln -s ../../kept flat/link; (cd flat; seq 1200 | xargs touch; chmod 500 .)
    for n in $(seq 20); do mkdir -p deep/$n; ln -s ../../../kept deep/$n/link; done"""
    sh(tmp_path, script)
    remove_large_tree(tmp_path / "tree")
    assert sh(tmp_path, "find . | sort").split() == [".", "./kept", "./kept/file"]


async def test_a_listing_reaches_folders_nested_deeper_than_python_can_recurse(tmp_path):
    root, path = make_repository(tmp_path / "project"), "d/" * 1500 + "file"
    shadow = Shadow(tmp_path / "shadow", root, "")
    await shadow.borrow(checkout_at(root), None)
    start, blob = sh(root, "git rev-parse HEAD^{tree} HEAD:a.txt").split()
    tree = sh(root, f"git update-index --add --cacheinfo 100644,{blob},{path}; git write-tree")
    assert shadow.listing(start, tree)[path] == f"100644 {blob}"
