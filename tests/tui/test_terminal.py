"""Sizes, colours, character sets, and streams that are no terminal."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest

from tests.support.project import ARIADNE
from tests.tui.support import use


def colours(user):
    styles = (segment.style for strip in user.strips for segment in strip if segment.style)
    return {c for s in styles for c in (s.color, s.bgcolor) if c and not c.is_default}


@pytest.mark.limit("TUI: least terminal")
def test_every_size_shows_what_matters_in_ascii_and_without_colour(project):
    project.configure()
    project.task("edit", "echo 日本語 >> README.md; seq 5000")
    assert project.run().code == 0
    (project.root / ".ariadne/batches/20200101T000000000Z-0000000000").mkdir()
    project.write(".ariadne/batches/20200101T000000000Z-0000000000/batch.json", "{")

    async def story(user):
        def places():
            rows = user.screen.splitlines()
            return [next(n for n, r in enumerate(rows) if t in r) for t in ("Needs att", "Batch ")]

        await user.sees("+ passed edit", "Status + passed", "1 warning")
        beside, detail = places()
        assert beside == detail
        await user.resize(60, 30, "Needs attention", "Status + passed")
        assert places()[0] < places()[1]
        await user.resize(39, 12, "This terminal is 39x12")
        await user.resize(40, 11, "This terminal is 40x11")
        await user.resize(40, 12, "Needs attention", "+ passed edit", "? help")
        tour = [
            ("w", "The record is damaged"),
            ("escape question_mark", "What needs your attention"),
            ("escape enter", "Enter attempts"),
            ("enter", "Steps"),
            ("o", "4999 5000"),
            ("pageup", "4992 4993"),
            ("g", "1 2 3"),
            ("d", "2 + ??????"),
            ("escape v", "It cannot be applied."),
        ]
        for keys, text in tour:
            await user.press(keys, text, "? help")
            assert user.screen.isascii()
            assert not colours(user)

    use(project, story, size=(100, 30), ascii=True, color=False)


def test_it_starts_without_the_libraries_of_reports_and_statistics():
    code = "import sys, ariadne_kit.tui; print({'jinja2', 'numpy', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([ARIADNE[0], "-c", code], text=True) == "set()\n"


def test_a_broken_configuration_is_explained_and_noticed_when_mended(project):
    project.task("one")
    project.write("ariadne.yml", "version: 5\nagnet: {}\n")

    async def story(user):
        await user.sees("Press p for the details.")
        assert colours(user)
        await user.press("p", "ariadne.yml:2", "agnet")
        project.configure()
        await user.sees("0 chosen", "one")
        project.task("two")
        await user.press("r", "two")

    use(project, story)


@pytest.mark.parametrize("flags", [(), ("--json",), ("--quiet",)])
def test_redirected_it_exits_2_without_escapes(project, flags):
    finished = project.inline("tui", *flags)
    assert finished.code == 2
    assert "\x1b" not in finished.out + finished.err
    assert ("neither --json nor --quiet" if flags else "needs a terminal") in finished.err


def test_on_a_terminal_no_color_holds_and_a_signal_restores_the_screen(project):
    project.task("one")
    ours, theirs = pty.openpty()
    env = project.env | {"TERM": "xterm-256color", "NO_COLOR": "1", "LC_ALL": "C"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([*ARIADNE, "tui"], cwd=project.root, env=env, **streams)
    written = b""
    try:
        for awaited in (b"Running now", b"\x1b[?1049l"):
            while awaited not in written:
                assert select.select([ours], [], [], 60)[0], written
                written += os.read(ours, 65536)
            if awaited == b"Running now":
                process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert written.isascii()
    codes = {int(n) for sgr in re.findall(rb"\x1b\[([\d;]+)m", written) for n in sgr.split(b";")}
    assert not codes & {*range(30, 39), *range(40, 49), *range(90, 108)}
