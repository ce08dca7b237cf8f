"""The last commit, installed outside the checkout and used by someone who is not root and has no
Git identity. It needs the package index, so `nox -s installed` runs it."""

import json
import os
import pty
import select
import shutil
import subprocess
import tempfile
import termios
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(900)

ROOT = Path(__file__).parents[1]
NOBODY = 65534
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
# A Python under root's home, as pyenv installs it, is closed to other users.
PYTHON = shutil.which("python3", path=os.defpath if AS_USER else None)
GRAPH = "variables: {a: {}, b: {}}\nrelations:\n  - {id: twice, kind: equation, expr: a = 2 * b}\n"


class Newcomer:
    def __init__(self, folder):
        self.bin, self.home = folder / "venv/bin", folder / "home"
        self.demo = self.home / "demo"
        self.home.mkdir()
        if AS_USER:
            os.chown(self.home, NOBODY, NOBODY)

    def start(self, *argv, cwd=None, **streams):
        env = {"PATH": f"{self.bin}:{os.defpath}", "HOME": str(self.home), "TERM": "xterm"}
        return subprocess.Popen(argv, cwd=cwd or self.home, env=env, **AS_USER, **streams)

    def run(self, *argv, cwd=None):
        with self.start(*argv, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
            out = process.stdout.read()
        assert process.returncode == 0, out
        return out


@pytest.fixture(scope="module", params=["wheel", "git"])
def newcomer(request):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        subprocess.run([PYTHON, "-m", "venv", folder / "venv"], check=True)
        pip, source = [folder / "venv/bin/pip", "--quiet"], f"git+{ROOT.as_uri()}"
        if request.param == "wheel":
            subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, source], check=True)
            (source,) = folder.glob("*.whl")
        subprocess.run([*pip, "install", "ariadne", source], check=True)
        newcomer = Newcomer(folder)
        assert "more reliable" in newcomer.run("ariadne", "demo", newcomer.demo)
        yield newcomer


def test_it_is_typed_and_lives_beside_the_graphql_library(newcomer):
    code = "import ariadne, ariadnet, ariadne_kit; ariadne.gql; print(ariadne_kit.__path__[0])"
    packages = Path(newcomer.run("python", "-c", code).strip()).parent
    assert packages.is_relative_to(newcomer.bin.parent)
    assert all((packages / name / "py.typed").exists() for name in ("ariadne_kit", "ariadnet"))


def test_a_report_is_written_and_a_result_applied(newcomer):
    newcomer.run("ariadne", "report", cwd=newcomer.demo)
    assert "<style" in (newcomer.demo / ".ariadne/latest-report.html").read_text()
    listed = newcomer.run("ariadne", "list", "--unapplied", "--json", cwd=newcomer.demo)
    newcomer.run("ariadne", "apply", json.loads(listed)[0]["run_id"], cwd=newcomer.demo)
    assert json.loads(newcomer.run("ariadne", "list", "--applied", "--json", cwd=newcomer.demo))


def test_the_tui_opens_and_quits(newcomer):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process, screen = newcomer.start("ariadne", "tui", cwd=newcomer.demo, **streams), b""
    try:
        while b"Needs attention" not in screen:
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 65536)
        os.write(ours, b"q")
        while process.poll() is None:
            if select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 65536)
    finally:
        process.kill()
    assert process.returncode == 0


def test_the_solver_answers_over_mcp(newcomer):
    (newcomer.home / "graph.yaml").write_text(GRAPH)
    client = """if True:
        import mcp, trio
        async def main():
            server = mcp.StdioServerParameters(command="ariadnet", args=["mcp", "graph.yaml"])
            async with mcp.Client(server) as client:
                result = await client.call_tool("set_values", {"values": {"a": 6}})
                print(result.structured_content["known"]["b"])
        trio.run(main)
    """
    assert newcomer.run("python", "-c", client) == "3\n"
