import hashlib
import json
import shlex

import pytest

from ariadne_kit.errors import AriadneError
from ariadne_kit.repo.objects import result_exists
from tests.repo.support import attempt, files_in, make_repository, sh

EVERY_KIND = r"""
printf '\0\1\377' > image.bin; mv a.txt renamed.txt; chmod +x b.txt; ln -s b.txt link; rm gone
printf '\377\376\n' > "$(printf 'caf\351')"; printf 'pw hunter22\r\nno newline' > 'with space'
rm turned; ln -s b.txt turned
"""
EVERY_KIND_BASE = "seq 100 > a.txt; echo b > b.txt; echo g > gone; echo t > turned"


@pytest.mark.parametrize("prepare", [None, "echo p > prepared"])
async def test_every_kind_of_change_survives_in_the_commit_and_the_patch(tmp_path, prepare):
    root = make_repository(tmp_path / "root", EVERY_KIND_BASE)
    done = await attempt(root, EVERY_KIND, prepare=prepare)
    changes = {each.path: each for each in done.artifact.changes}
    assert {path: each.change_type for path, each in changes.items()} == {
        "b.txt": "mode-changed",
        r"caf\xe9": "added",
        "gone": "deleted",
        "image.bin": "added",
        "link": "added",
        "renamed.txt": "renamed",
        "turned": "symlink-changed",
        "with space": "added",
    }
    assert changes["image.bin"].binary
    assert changes["renamed.txt"].original_path == "a.txt"
    assert done.artifact.applicable
    assert result_exists(root, done.run_id, done.revision)

    tree = sh(root, f"git rev-parse {done.revision}^{{tree}}")
    sh(tmp_path, "git clone -q root by-hand; git clone -q root by-patch")
    assert sh(tmp_path / "by-hand", f"{EVERY_KIND}\ngit add -A; git write-tree") == tree
    patch = root / done.artifact.patch_artifact
    assert sh(tmp_path / "by-patch", f"git apply --index {patch}; git write-tree") == tree

    diff = changes["with space"].diff
    shown = (root / diff.artifact).read_bytes()
    assert b"pw [REDACTED]" in shown
    assert hashlib.sha256(shown).hexdigest() == diff.sha256
    manifest = json.loads((root / done.artifact.manifest_artifact).read_bytes())
    assert manifest["resultRef"] == f"refs/ariadne/results/{done.run_id}"


async def test_no_change_gives_no_result(root):
    done = await attempt(root, "touch a.txt")
    assert (done.artifact.state, done.artifact.applicable, done.revision) == ("empty", False, None)
    assert sh(root, "git for-each-ref refs/ariadne") == ""


async def test_sensitive_and_forbidden_files_are_omitted(root):
    done = await attempt(
        root, "echo s > .env; echo l > uv.lock; echo ok > ok", forbidden=("*.lock",)
    )
    assert [each.path for each in done.artifact.omitted_sensitive] == [".env", "uv.lock"]
    assert files_in(root, done.revision) == ["a.txt", "b.txt", "ok"]
    assert not done.artifact.applicable


async def test_preparation_stays_out_of_the_result(root):
    done = await attempt(
        root,
        "touch node_modules/cache; rm scrap; echo last >> a.txt",
        prepare="mkdir node_modules; touch node_modules/x scrap kept; (echo 0; seq 100) > a.txt",
    )
    assert files_in(root, done.revision) == ["a.txt", "b.txt"]
    assert sh(root, f"git show {done.revision}:a.txt") == sh(root, "seq 100; echo last")
    assert "leaves out changes to node_modules/cache" in done.warnings


async def test_lines_that_both_preparation_and_the_agent_edit_are_kept_with_a_warning(root):
    done = await attempt(root, "echo agent > b.txt", prepare="echo prepared > b.txt")
    assert sh(root, f"git show {done.revision}:b.txt") == "agent"
    assert "same lines of b.txt" in done.warnings


async def test_a_diamond_layers_each_ancestor_once(root):
    a = await attempt(root, "echo a >> a.txt", task="a")
    b = await attempt(root, "echo b >> a.txt", task="b", inherited=(a.result,))
    c = await attempt(root, "echo c > c", task="c", inherited=(a.result,))
    d = await attempt(
        root, "tail -n 3 a.txt | cat - c > d", inherited=(a.result, b.result, c.result)
    )
    assert sh(root, f"git show {d.revision}:d").split() == ["100", "a", "b", "c"]
    assert d.changes == {"d": "added"}


async def test_conflicting_ancestors_are_both_named(root):
    first = await attempt(root, "echo 0 > b.txt", task="first")
    seen = (first.result,)
    left = await attempt(root, "echo 1 > b.txt", task="left", inherited=seen)
    bystander = await attempt(root, "touch other", task="bystander")
    right = await attempt(root, "echo 2 > b.txt", task="right", inherited=seen)
    with pytest.raises(AriadneError) as caught:
        await attempt(root, "true", inherited=(*seen, left.result, bystander.result, right.result))
    assert caught.value.message == "The results of left and right conflict in b.txt."


async def test_the_users_settings_cannot_break_it(root, tmp_path, monkeypatch):
    other = make_repository(tmp_path / "other", "touch other")
    sh(tmp_path, r"mkdir hooks; printf '#!/bin/sh\nexit 1' > hooks/post-checkout; chmod +x hooks/*")
    sh(tmp_path, "cp hooks/post-checkout hooks/reference-transaction")
    (tmp_path / "settings").write_text(
        f"[core]\nautocrlf=true\nsafecrlf=true\nhooksPath={tmp_path}/hooks\nignoreStat=true\n"
        "splitIndex=true\nuntrackedCache=true\n[diff]\nnoprefix=true\nexternal=false\ncontext=0\n"
        "[color]\nui=always\n[commit]\ngpgsign=true\n[user]\nuseConfigOnly=true\n"
        "[status]\nshowUntrackedFiles=no\nbranch=true\nshowStash=true\n"
        f'[hook "log"]\ncommand=touch {tmp_path}/hooked\nevent=reference-transaction\n'
        "event=post-index-change\nevent=post-checkout\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    done = await attempt(root, r"printf 'x\r\n' >> a.txt; echo n > new")
    assert [(each.path, each.additions) for each in done.artifact.changes] == [
        ("a.txt", 1),
        ("new", 1),
    ]
    assert not (tmp_path / "hooked").exists()
    assert "GIT_DIR" not in done.workspace.environment({"GIT_DIR": "x"})
    sh(root, f"git apply {done.artifact.patch_artifact}; test -f new")


async def test_awkward_names_survive_a_merge_and_a_transplant(root):
    names = ["back\\slash", ":(top)x", "-rf", "star*", "new\nline", "tab\t", 'q"', "dot.", "aux"]
    left = await attempt(root, "\n".join(f"echo x > {shlex.quote(f'./{n}')}" for n in names))
    right = await attempt(root, "mkdir d\\\\e; echo y > d\\\\e/f", prepare="touch p")
    both = await attempt(
        root, "echo z > z", prepare="touch p", inherited=(left.result, right.result)
    )
    assert set(files_in(root, both.revision)) == {*names, "d\\e/f", "a.txt", "b.txt", "z"}
    assert all(change.diff for change in left.artifact.changes)


async def test_a_header_that_straddles_two_blocks_of_the_patch_is_found(root):
    header = len((await attempt(root, "echo > a")).shown)
    done = await attempt(root, f"printf '%{2**20 - header - 5}s\\n' '' > a; echo z > z")
    patch = (root / done.artifact.patch_artifact).read_bytes()
    assert patch.index(b"diff --git a/z") == 2**20 - 5
    assert [each.diff.bytes for each in done.artifact.changes] == [2**20 - 5, header + 1]
