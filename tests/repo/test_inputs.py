"""Which new source files call for preparing again."""

import pytest

from ariadne_kit.repo.inputs import Inputs

PATHS = "package.json go.go src/app/__init__.py src/app/a.py src/ui/a.ts tools/run.js web/go.mod"
FILES = dict.fromkeys(PATHS.split(), "")
WALKED = "src/ src/app/"
VENV = ".venv/ .venv/pyvenv.cfg src/app.egg-info/SOURCES.txt src/app/_version.py ../tmp/x uv.lock"


@pytest.mark.parametrize(
    ("read", "listed", "made", "noticed", "passed_over"),
    [
        pytest.param(
            "tools/run.js",
            "",
            "node_modules/ .husky/_/h",
            "gulpfile.js any.js web/any.js patches/a.js src/index.ts src/.x/a.ts src/ui/a.json "
            "src/ui/generate.ts tools/deep/b.ts",
            "src/b.ts src/ui/b.tsx src/ui/new/index.ts src/app/b.py b.go web/b.go "
            ".ariadne/tasks/a.yml .ariadne/.gitignore",
            id="npm ci",
        ),
        pytest.param(
            "src/app/__init__.py",
            WALKED,
            VENV,
            "hatch_build.py src/other/__init__.py",
            "src/app/b.py src/app/sub/__init__.py",
            id="an editable install",
        ),
        pytest.param(
            "src/app/__init__.py",
            WALKED,
            f"{VENV} .venv/site-packages/app/__init__.py",
            "src/app/b.py src/other/b.py",
            "tools/b.py",
            id="an install that copies",
        ),
        pytest.param("", WALKED, "build/Makefile", "src/app/b.c", "src/ui/b.c", id="cmake"),
        pytest.param("", WALKED, "../tmp/Makefile", "src/app/b.c", "", id="cmake elsewhere"),
        pytest.param("", WALKED, f"{VENV} index.txt", "src/app/b.py", "", id="a list of modules"),
        pytest.param("go.go src/ui/a.ts", "", "bin/x", "b.go src/app/b.ts", "", id="a compiler"),
    ],
)
def test_a_new_source_file_counts_only_if_it_could_be_taken_up(
    read, listed, made, noticed, passed_over
):
    read, listed = frozenset(["package.json", *read.split()]), frozenset(listed.split())
    inputs = Inputs(FILES, read, listed, frozenset({"ui.generate"}), (), "", {})
    inputs = inputs.having_made(made.split())
    paths = f"{noticed} {passed_over}".split()
    assert [path for path in paths if inputs.changed_file(FILES | {path: ""})] == noticed.split()
