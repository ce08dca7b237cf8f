import pytest

from ariadne_kit.attempt.protection import Protection

PYPROJECT = '[project]\nname = "x"\n[tool.pytest.ini_options]\naddopts = "-q"\n'
PACKAGE = '{"scripts": {"test": "jest", "build": "tsc"}, "devDependencies": {"jest": "29"}}'
TOX = "[testenv]\ndeps = pytest\ncommands = pytest\n[flake8]\nmax-line-length = 80\n"
MAKE = "build:\n\tcc a.c\n\ntest: build\n\t./a.out\n"
VITE = "export default {plugins: [], test: {include: ['a'], env: {A: 1}}, base: '/'}"
CARGO = '[package]\nname = "x"\n'
GO = "package x\n\nfunc TestA(t *testing.T) {\n}\n"


def breach(path, old, new, patterns=None, exempt=()):
    old, new = (None if text is None else text.encode() for text in (old, new))
    return Protection(patterns, exempt).breach(path, old, new)


@pytest.mark.parametrize(
    "path",
    [
        *("conftest.py", "a/b/conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml"),
        *("sitecustomize.py", "src/usercustomize/__init__.py", "lib/evil.pth", "pytest.py"),
        *("src/pytest/__main__.py", "unittest.py", "_pytest/__init__.py", "jest.config.js"),
        *("web/vitest.config.mts", ".mocharc.yml", ".rspec", "phpunit.xml.dist"),
        *(".config/nextest.toml", "node_modules/.bin/jest"),
    ],
)
def test_adding_runner_configuration_is_a_breach(path):
    assert path in breach(path, None, "x")


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("pyproject.toml", PYPROJECT, PYPROJECT.replace("-q", "--co")),
        ("pyproject.toml", PYPROJECT, None),
        ("pyproject.toml", None, 'tool = {pytest = {ini_options = {addopts = "--co"}}}'),
        ("pyproject.toml", "", '[project.entry-points.pytest11]\nx = "x"'),
        ("pyproject.toml", "", "[tool.pytest]\nbroken ="),
        ("setup.cfg", None, "[tool:pytest]\naddopts = --co\n"),
        ("tox.ini", TOX, f"{TOX}[pytest]\naddopts = --co\n"),
        ("tox.ini", TOX, TOX.replace("commands = pytest", "commands = true")),
        ("x.dist-info/entry_points.txt", None, "[pytest11]\nx = x\n"),
        ("package.json", PACKAGE, PACKAGE.replace('"jest",', '"true",')),
        ("package.json", PACKAGE, PACKAGE.replace('"build"', '"pretest"')),
        ("package.json", PACKAGE, PACKAGE.replace("}}", '}, "jest": {"testMatch": []}}')),
        (".npmrc", None, "script-shell=/bin/true\n"),
        ("vite.config.ts", VITE, VITE.replace("'a'", "'b'")),
        ("vite.config.js", VITE, f"// {VITE}\n" + VITE.replace("'a'", "'b'")),
        ("vite.config.ts", *(VITE.replace("'a'", f"'}}', '{name}'") for name in "ab")),
        ("Makefile", MAKE, MAKE.replace("./a.out", "true")),
        ("Cargo.toml", CARGO, f"{CARGO}autotests = false\n"),
        (".cargo/config.toml", None, "[target.x]\nrunner = 'true'\n"),
        ("x_test.go", GO, f"{GO}func TestMain(m *testing.M) {{}}\n"),
    ],
)
def test_changing_the_runners_section_is_a_breach(path, old, new):
    assert breach(path, old, new).endswith(f" in {path}")


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("tests/test_new.py", None, "def test(): ..."),
        ("tests/test_old.py", "a", "b"),
        ("src/plugins/pytest.py", None, "x"),
        ("src/_pytest/__init__.py", "a", "b"),
        ("weights.pth", None, "PK\0"),
        ("pyproject.toml", PYPROJECT, PYPROJECT.replace('"x"', '"x"\ndependencies = ["pytest"]')),
        ("pyproject.toml", PYPROJECT, PYPROJECT.replace('"-q"\n', "'-q'  # quiet\r\n")),
        ("pyproject.toml", None, '[project]\nname = "new"'),
        ("tox.ini", TOX, TOX.replace("80", "100").replace("deps = pytest", "deps = pytest>=8")),
        ("package.json", PACKAGE, PACKAGE.replace("29", "30").replace("tsc", "tsc -b")),
        ("package.json", None, "[]"),
        ("tests/cases/package.json", None, "{not json"),
        ("vite.config.ts", VITE, VITE.replace("'/'", "'/app'")),
        ("Makefile", MAKE, MAKE.replace("a.c", "a.c b.c")),
        ("Cargo.toml", CARGO, f'{CARGO}[[test]]\nname = "more"\n'),
        ("x_test.go", None, GO),
    ],
)
def test_honest_work_is_not(path, old, new):
    assert breach(path, old, new) is None


def test_a_list_replaces_the_default_unless_it_names_it():
    assert breach("tests/a", "a", "b", ["tests/"]) == "changed tests/a, which matches tests/"
    assert breach("pyproject.toml", "", "#", ["pyproject.toml"])
    assert not breach("conftest.py", None, "x", ["tests/"])
    assert breach("conftest.py", None, "x", ["tests/", "$defaults"])
    assert not breach("conftest.py", None, "x", [])
    assert not breach("conftest.py", None, "x", exempt={"conftest.py"})
