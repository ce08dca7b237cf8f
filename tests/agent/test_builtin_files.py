import os
import subprocess
from contextlib import suppress

import psutil
import pytest

from ariadne_kit.agent import Policy
from tests.agent.support import calls
from tests.support.processes import alive, eventually


@pytest.fixture
def agent(make_agent):
    return make_agent()


async def test_no_file_tool_leaves_the_workspace(agent, workspace):
    outside = workspace.with_name("work-other")
    outside.mkdir()
    (outside / "secret").write_text("needle")
    (workspace / "folder").symlink_to(outside)
    (workspace / "file").symlink_to(outside / "secret")
    (workspace / "dangling").symlink_to(outside / "new")
    paths = ["../work-other/secret", str(outside / "secret"), "folder/secret", "file", "dangling"]
    tools = {
        "read_file": {},
        "write_file": {"content": "x"},
        "edit_file": {"old_string": "needle", "new_string": "x"},
        "list_files": {},
        "search": {"pattern": "needle"},
    }
    for name, args in tools.items():
        results = await agent.use_all(name, [{"path": path, **args} for path in paths])
        assert all("outside the workspace" in result.error for result in results)
    assert (await agent.use("search", pattern="needle")).result == "No matches."
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("secret", "needle")]


async def test_git_and_forbidden_files_are_refused_under_any_name(make_agent, workspace):
    (workspace / "alias").symlink_to(".env")
    policy = Policy(is_forbidden_file=lambda path: path == ".env")
    agent = make_agent(policy=policy, approval_handler=lambda request: "allow")
    paths = [".env", "a/../.env", "alias", ".git/hooks/pre-commit", ".ariadne/sessions/a.json"]
    results = await agent.use_all("write_file", [{"path": path, "content": ""} for path in paths])
    assert all(r.error.startswith("Refused, and not run") and not r.executed for r in results)
    assert os.listdir(workspace) == ["alias"]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\nd\n", "b", "b\nB", b"a\nb\r\nB\r\nc\nd\n"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"\xef\xbb\xbfa caf\xe9", "a ", r"\1 é ", b"\xef\xbb\xbf\\1 \xc3\xa9 caf\xe9"),
        (b"a.c abc", "a.c", "", b" abc"),
    ],
)
async def test_an_edit_changes_nothing_else(agent, workspace, before, old, new, after):
    path = workspace / "file"
    path.write_bytes(before)
    path.chmod(0o751)
    (workspace / "link").symlink_to("file")
    assert not (await agent.use("edit_file", path="link", old_string=old, new_string=new)).error
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (after, 0o751)
    assert sorted(os.listdir(workspace)) == ["file", "link"]
    assert (workspace / "link").is_symlink()


async def test_an_edit_that_is_not_exact_is_explained_and_not_made(agent, workspace):
    text = "def f():\n\treturn 1\nx = aaa\nx = 2\n"
    (workspace / "f.py").write_text(text)
    edits = [
        {"path": "f.py", "old_string": o, "new_string": "y"}
        for o in ("x =", "aa", "    return 1", "")
    ]
    twice, overlapping, inexact, empty = await agent.use_all("edit_file", edits)
    assert "first at lines 3 and 4" in twice.error
    assert "more than once" in overlapping.error
    assert inexact.error.endswith("The closest text is:\n2\t\treturn 1")
    assert "use write_file" in empty.error
    assert (workspace / "f.py").read_text() == text
    result = await agent.use("edit_file", **edits[0], replace_all=True)
    assert result.result == "Edited f.py: 2 replacements, from line 3."


async def test_writing_makes_folders_and_keeps_line_ends(agent, workspace):
    (workspace / "dos").write_bytes(b"old\r\n")
    await agent.use_all("write_file", [{"path": p, "content": "a\nb\n"} for p in ("x/y/z", "dos")])
    assert (workspace / "x/y/z").read_bytes() == b"a\nb\n"
    assert (workspace / "dos").read_bytes() == b"a\r\nb\r\n"


async def test_reading_is_paged_and_bounded(agent, workspace):
    (workspace / "many").write_text("".join(f"line {n}\r\n" for n in range(1, 5001)))
    (workspace / "wide").write_text("x" * 3_000_000 + "\nnext")
    (workspace / "empty").touch()
    each = [{"path": "many"}, {"path": "many", "offset": 4999, "limit": 1}]
    each += [{"path": "many", "offset": 6000}, {"path": "wide"}, {"path": "empty"}]
    page, one, past, wide, empty = (r.result for r in await agent.use_all("read_file", each))
    *lines, notice = page.split("\n")
    assert lines == [f"{n}\tline {n}" for n in range(1, len(lines) + 1)]
    assert notice == f"[There is more: continue with offset={len(lines) + 1}.]"
    assert one == "4999\tline 4999\n[There is more: continue with offset=5000.]"
    assert past == "many has only 5,000 lines."
    assert wide == f"1\t{'x' * 2000} [The rest of this line is left out.]\n2\tnext"
    assert empty == "[The file is empty.]"


async def test_what_is_not_text_is_named(agent, workspace):
    (workspace / "image").write_bytes(b"\x89PNG\0")
    os.mkfifo(workspace / "pipe")
    (workspace / "loop").symlink_to("loop")
    expected = {
        "image": "is binary",
        "pipe": "not a regular file",
        ".": "is a folder",
        "imgae": "does not exist. Did you mean image?",
        "no/such": "no/such: No such file",
        "loop": "symbolic links",
        "a\0b": "NUL",
    }
    results = await agent.use_all("read_file", [{"path": path} for path in expected])
    for result, text in zip(results, expected.values(), strict=True):
        assert text in result.error
    assert (await agent.use("search", pattern="PNG")).result == "No matches."


async def test_listing_and_searching_follow_what_git_ignores(agent, workspace):
    for name in ("src/a.py", "src/deep/b.py", "src/c.txt", "build/d.py", "inner/e.py", "gone.py"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(b"one\r\nNeedle two\r\n")
    (workspace / ".gitignore").write_text("build/\n")
    subprocess.run(
        "git init -q; git init -q inner; git add gone.py; rm gone.py", shell=True, cwd=workspace
    )
    each = [{}, {"glob": "*.py"}, {"path": "src", "glob": "deep/*"}, {"path": "build"}]
    assert [result.result.split() for result in await agent.use_all("list_files", each)] == [
        [".gitignore", "inner/e.py", "src/a.py", "src/c.txt", "src/deep/b.py"],
        ["inner/e.py", "src/a.py", "src/deep/b.py"],
        ["src/deep/b.py"],
        ["build/d.py"],
    ]
    found = await agent.use("search", pattern="^needle.*o$", glob="src/*.py", ignore_case=True)
    assert found.result == "src/a.py:2:Needle two"
    assert "not a valid regular expression" in (await agent.use("search", pattern="(")).error


async def test_an_edit_of_repetitive_text_is_not_quadratic(agent, workspace):
    """With a regular expression it takes longer than any test may."""
    (workspace / "rows").write_bytes(b"0\r\n" * 500_000 + b"1\r\n")
    edit = {"path": "rows", "old_string": "0\n" * 30_000 + "1", "new_string": "2\n2"}
    assert (await agent.use("edit_file", **edit)).result.endswith("from line 470001.")
    assert (workspace / "rows").read_bytes() == b"0\r\n" * 470_000 + b"2\r\n2\r\n"


async def test_a_pattern_that_never_ends_does_not_hold_up_the_program(agent, workspace):
    (workspace / "file").write_text("a" * 100 + "!")
    agent.server.script.append(calls(("search", {"pattern": "(a+)+$"})))
    async with agent.session.run("Search."):
        searcher = await eventually(lambda: _searchers(workspace))
    assert agent.session.last_result.status == "cancelled"
    assert alive(searcher) == []


def _searchers(workspace):
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.cwd() == str(workspace) and "grep.py" in " ".join(child.cmdline()):
                found.append(child.pid)
    return found
