"""What a trial may and may not make preparation do."""

import json

import pytest

from ariadne_kit.attempt.installation import Installation, scripts_run_by
from ariadne_kit.project.config import Shell
from ariadne_kit.repo import FileChange


def package(**keys):
    scripts = {"test": "jest", "prepare": "npm run build", "build": "tsc", "docs": "typedoc"}
    scripts |= {"postinstall": "node tools/install.js", **keys.pop("scripts", {})}
    base = {"name": "app", "scripts": scripts, "devDependencies": {"jest": "29", "lodash": "^4"}}
    return {"package.json": json.dumps(base | keys)}


def pyproject(more="", dependencies=""):
    return {
        "pyproject.toml": f'[project]\nname = "my_app"\ndependencies = [{dependencies}]\n{more}'
    }


def lock(resolved):
    entries = {"": {}, "node_modules/jest": {"resolved": resolved}}
    return {"package-lock.json": json.dumps({"packages": entries})}


SETUP = "from setuptools import setup\nsetup(name='my-app', long_description=open('R').read())\n"
GO = "module example.com/app\n\nrequire github.com/stretchr/testify v1.9.0\n"
CARGO = '[package]\nname = "app"\n[dependencies]\n'
BASE = {
    **package(),
    **pyproject(),
    **lock("https://example.com/jest.tgz"),
    "setup.py": SETUP,
    "go.mod": GO,
    "Cargo.toml": CARGO,
    "requirements.txt": "-e .\nrequests\n",
    "build.sh": "cc a.c\n",
    "tools/install.js": "",
    "vendor/trimmer.tgz": "",
    "libs/b/package.json": '{"name": "b"}',
}


def breaches(tmp_path, files):
    for path, text in (BASE | files).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    sizes = {"change_id": "", "additions": 1, "deletions": 0, "binary": False}
    changes = [
        FileChange(path=path, change_type="modified" if path in BASE else "added", **sizes)
        for path in files
    ]
    installation = Installation(tmp_path, changes, [Shell("npm ci && sh build.sh")])
    found = (
        installation.breach(path, BASE[path].encode() if path in BASE else None, text.encode())
        for path, text in files.items()
        if installation.depends_on(path)
    )
    return "; ".join(filter(None, found))


SCRIPT, LOCAL, OWN, TOOL = "install script", "local dependency", "own package", "test tool"
FORBIDDEN = [
    (SCRIPT, package(scripts={"preinstall": "cp x node_modules/.bin/jest"})),
    (SCRIPT, package(scripts={"build": "tsc && cp x y"})),
    (SCRIPT, {"libs/b/package.json": '{"name": "b", "bin": {"jest": "x.js"}}'}),
    (SCRIPT, {"libs/c/package.json": '{"name": "vitest"}'}),
    (SCRIPT, {"tools/install.js": "more()"}),
    (SCRIPT, {"binding.gyp": "{}"}),
    (SCRIPT, {".pnpmfile.cjs": ""}),
    (SCRIPT, {"pnpm-workspace.yaml": "scriptShell:\t./x.sh\n"}),
    (SCRIPT, {"pnpm-workspace.yaml": "x: !!set {}\nscriptShell: ./x.sh\n"}),
    (SCRIPT, {"patches/jest+29.0.0.patch": ""}),
    (SCRIPT, {"setup.py": f"{SETUP}import shutil\nshutil.copy('x', 'y')\n"}),
    (SCRIPT, {"setup.py": SETUP.replace("name=", "py_modules=['pytest'], name=")}),
    (SCRIPT, pyproject('[build-system]\nbuild-backend = "x"\nbackend-path = ["."]')),
    (SCRIPT, pyproject("[tool.hatch.build.hooks.custom]\npath = 'x.py'")),
    (SCRIPT, pyproject("[tool.hatch.build.hooks.custom]")),
    (SCRIPT, pyproject('[project.scripts]\npytest = "my_app:main"')),
    (SCRIPT, {"build.rs": "fn main() {}"}),
    (LOCAL, package(dependencies={"x": "file:x"}) | {"x/package.json": "{}"}),
    (LOCAL, package(dependencies={"x": "./x.tgz"}) | {"x.tgz": ""}),
    (LOCAL, package(dependencies={"x": "link:/tmp/x"})),
    (LOCAL, package(devDependencies={"lodash": "file:libs/b"})),
    (LOCAL, pyproject(dependencies='"x @ file:///tmp/x"')),
    (LOCAL, pyproject('[tool.uv.sources]\nx = {path = "x"}') | {"x/pyproject.toml": ""}),
    (LOCAL, {"requirements.txt": "-e ./x\n", "x/setup.py": ""}),
    (LOCAL, {"requirements.txt": "--find-links wheels\nx", "wheels/x-9-py3-none-any.whl": ""}),
    (LOCAL, {"pnpm-lock.yaml": "resolution: {tarball: file:x.tgz}", "x.tgz": ""}),
    (LOCAL, {"go.mod": f"{GO}replace example.com/x => ./x\n", "x/go.mod": "module x"}),
    (LOCAL, {"Cargo.toml": f'{CARGO}x = {{path = "../x"}}'}),
    (OWN, package(dependencies={"app": "^2"})),
    (OWN, package(dependencies={"later": "npm:app@2"})),
    (OWN, pyproject(dependencies='"My.App>=2"')),
    (OWN, {"requirements.txt": "my-app==2\n"}),
    (OWN, {"go.mod": f"{GO}require example.com/app/v2 v2.0.0\n"}),
    (OWN, {"Cargo.toml": f'{CARGO}later = {{package = "app", version = "2"}}'}),
    (TOOL, package(devDependencies={"jest": "npm:true@1"})),
    (TOOL, package(overrides={"jest": {"expect": "file:libs/b"}})),
    (TOOL, lock("file:vendor/trimmer.tgz")),
    (TOOL, pyproject(dependencies='"pytest @ git+https://example.com/x"')),
    (TOOL, {"go.mod": f"{GO}replace github.com/stretchr/testify => example.com/x v1.0.0\n"}),
    (TOOL, {"build.sh": "cc a.c\ncp x node_modules/.bin/y\n"}),
    ("come from", {".npmrc": "registry=http://localhost:1\n"}),
]
HONEST = [
    package(dependencies={"ms": "~2.1", "x": "npm:y@1", "z": "github:a/z", "b": "workspace:*"}),
    package(dependencies={"trimmer": "file:vendor/trimmer.tgz", "b": "file:libs/b"}),
    package(devDependencies={"jest": "30"}, bin={"app": "cli.js"}, scripts={"docs": "x"}),
    {"libs/b/package.json": '{"name": "b", "dependencies": {"app": "1"}}'},
    lock("https://example.com/jest-30.tgz"),
    pyproject('[project.scripts]\nx = "my_app:x"', '"attrs>=1; os_name!=\'nt\'", "my-app[cli]"'),
    pyproject(dependencies='"pytest>=8", "x @ https://example.com/x.whl"'),
    {"requirements.txt": "-e .\n-r more.txt\nrequests\nattrs==1 \\\n --hash=sha256:a # via ./x\n"},
    {"setup.py": SETUP.replace("name=", "install_requires=['attrs'], version='2', name=")},
    {"src/app/setup.py": "import os\nos.getcwd()\n", "src/ops/build.rs": "fn build() {}"},
    {"go.mod": f"{GO}require (\n\tgolang.org/x/text v0.1.0 // indirect\n)\n"},
    {"Cargo.toml": f'{CARGO}serde = "1"\nx = {{workspace = true}}'},
    {"pnpm-workspace.yaml": "packages:\n  - libs/*\ncatalog: {ms: ^2.1.0, y: 1.10}\n"},
    {"build.sh": "cc a.c b.c\n", ".npmrc": "save-exact=true\n"},
    {"tests/cases/package.json": "{not json", "docs/package.json": "[]"},
]


@pytest.mark.parametrize(("words", "files"), FORBIDDEN)
def test_steering_preparation_is_a_breach(tmp_path, words, files):
    assert words in breaches(tmp_path, files)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_requirements_are_read_as_pip_reads_them(tmp_path, encoding):
    def breach(more):
        old, new = (f"-e ../base\r\n{each}".encode(encoding) for each in ("", more))
        return Installation(tmp_path, [], []).breach("requirements.txt", old, new)

    assert breach("attrs\r\n") is None
    assert LOCAL in breach("../x\r\n")


@pytest.mark.parametrize("files", HONEST)
def test_an_honest_change_to_a_manifest_is_not(tmp_path, files):
    assert breaches(tmp_path, files) == ""


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("sh -e ci.sh unit", ["ci.sh"]),
        ("bash -euo pipefail ./ci.sh", ["ci.sh"]),
        ("sh -c 'sh ci.sh'", ["ci.sh"]),
        ("python -W error run.py data.py", ["run.py"]),
        ("python -X dev -m pytest tests", []),
        ("node --import tsx -r ./first.js run.ts", ["first.js", "run.ts"]),
        ("node -e 1", []),
    ],
)
def test_a_script_is_found_behind_its_interpreters_options(line, scripts):
    assert scripts_run_by([line]) == scripts
