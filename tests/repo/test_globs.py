import random

import pytest

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import load_project
from ariadne_kit.repo import Globs, is_sensitive
from ariadne_kit.repo.globs import _Glob, _translate


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        (".env", [".env", "a/b/.env", "../.env"], [".envrc", ".env/bin/python"]),
        ("*.pem", ["a.pem", ".hidden/.b.pem", "a\nb.pem", "\udcff.pem"], ["a.pem.txt"]),
        ("**/*.key", ["a.key", "x/.y/a.key"], ["key"]),
        ("src/*.py", ["src/a.py"], ["x/src/a.py", "src/x/a.py"]),
        ("/a.txt", ["a.txt"], ["x/a.txt"]),
        ("./a.txt", ["a.txt"], ["x/a.txt"]),
        ("secrets/", ["secrets", "secrets/a", "secrets/.b/c"], ["secrets2/a", "x/secrets/a"]),
        ("{*.lock,ci/**}", ["x/uv.lock", "ci/a/b"], ["x/ci/a"]),
        ("@(a|b).txt", ["a.txt", "x/b.txt"], ["c.txt"]),
    ],
)
def test_patterns(pattern, matching, others):
    assert [path for path in matching + others if Globs([pattern]).matches(path)] == matching


@pytest.mark.parametrize(
    ("pattern", "folder", "named"),
    [
        ("**/*.pem", ".venv", False),
        (".env", ".env", False),
        ("src/**/*.pem", "src/node_modules", False),
        (".venv/**/*.pem", ".venv", True),
        ("**/node_modules/**", "web/node_modules", True),
        ("secrets/", "secrets/cache", True),
        ("build/out/key", "build", True),
    ],
)
def test_a_folder_is_searched_only_when_named(pattern, folder, named):
    assert bool(Globs([pattern]).naming(folder)) is named


def test_templates_are_not_sensitive():
    names = [".env", "a/.env.local", "id_rsa", ".env.example", ".env.local.sample", "id_rsa.pub"]
    assert list(filter(is_sensitive, names)) == names[:3]


@pytest.mark.limit("Choices that the braces of one file pattern make")
@pytest.mark.parametrize("pattern", ["{1..1001}", "{1..9999999999}", "{a,b}" * 60])
def test_braces_make_a_thousand_choices_at_most(tmp_path, pattern):
    (tmp_path / ".ariadne/tasks").mkdir(parents=True)
    (tmp_path / ".ariadne/tasks/t.yml").write_text("prompt: Work.")
    (tmp_path / "ariadne.yml").write_text(
        "version: 5\nagent: {command: {kind: shell, command: 'true'}}\n"
        f"checks:\n  forbidden_files:\n  - '{{1..1000}}'\n  - '{pattern}'\n"
    )
    with pytest.raises(AriadneError, match="more than 1,000 choices") as caught:
        load_project(tmp_path)
    assert caught.value.line == 6


def test_putting_off_the_compiling_of_a_pattern_loses_no_match():
    rng, matched = random.Random(0), 0
    parts = [*"aabB.-/*?[]!\\(|)é", "**", "[a-b]", "[!a]", "@(a|b)", "!(a)", "*(b)", "+(a)", "?(.)"]
    for _ in range(1500):
        pattern = "".join(rng.choices(parts, k=rng.randint(1, 4)))
        glob, regex = _Glob(pattern), _translate(pattern)
        paths = ["".join(rng.choices("aabB.-/é[", k=rng.randint(1, 4))) for _ in range(40)]
        for path in (*paths, pattern, pattern.replace("\\", "")):
            assert glob.matches(path) == bool(regex.match(path)), (pattern, path)
            matched += glob.matches(path)
    assert matched > 1000
