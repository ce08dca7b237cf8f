"""What a reader is shown of an attempt's checks and files."""

from types import SimpleNamespace

from ariadne_kit.attempt.attention import _left_out
from ariadne_kit.checks.results import Case
from ariadne_kit.text import short_command
from ariadne_kit.views.checks import _unbuilt

TRACEBACK = """\
.venv/lib/python3.11/site-packages/_pytest/python.py:617: in _importtestmodule
    mod = import_path(self.path, mode=importmode, root=self.config.rootpath)
%s:14: in <module>
    import shop
E     File "./shop/api.py", line 351
E       )(
E       ^
E   SyntaxError: invalid syntax
"""


def test_files_that_one_mistake_kept_from_loading_share_a_line_that_gives_its_place():
    errors = [Case(id=name, status="failed", message=TRACEBACK % name) for name in ("a.py", "b.py")]
    compiled = Case(id="c", status="failed", message="c.go:1: first\n2\n3\n4\n5")
    python, go = _unbuilt([*errors, compiled])
    assert "a.py" in python.name and "b.py" in python.name
    assert python.message.startswith('E     File "./shop/api.py", line 351')
    assert go.message == compiled.message


def test_a_long_command_loses_its_variables_before_its_program():
    line = "env -u VIRTUAL_ENV POETRY_VIRTUALENVS_IN_PROJECT=true poetry run pytest"
    assert short_command(line, 40) == "env … poetry run pytest"
    assert short_command(line, 80) == line


def test_ignored_files_need_attention_unless_a_build_made_them():
    def flagged(*paths):
        capture = SimpleNamespace(left_out=SimpleNamespace(paths=paths), change_artifact=None)
        return " ".join(_left_out(SimpleNamespace(capture=capture)))

    built = ("packages/core/dist/index.mjs", "build/lib/a.py", "coverage/lcov.info", ".coverage")
    assert not flagged(*built)
    assert flagged(*built, "lib/a.js", "src/build/b.py").startswith("It made lib/a.js")
    assert "src/build/b.py" in flagged("src/build/b.py")
