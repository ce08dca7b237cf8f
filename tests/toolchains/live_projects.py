"""Ordinary projects, from `init --yes` with no edit but the agent."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.project import Finished, Project
from tests.support.sandbox import SandboxedProject, require_sandbox

MODULES = Path(os.environ["ARIADNE_TEST_NODE_MODULES"])
BUILD = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'


def uv_member(name):
    return {
        f"libs/{name}/pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n{BUILD}',
        f"libs/{name}/src/{name}/__init__.py": "PRICE = 100\n",
        f"libs/{name}/tests/test_price.py": f"import {name}\n"
        f"def test_price(): assert {name}.PRICE == 100\n",
    }


def node_workspace(version):
    builds = {"build": "mkdir -p dist && cp price.js dist"}
    till = {"name": "till", "version": "1.0.0", "main": "dist/price.js", "scripts": builds}
    shop = {"name": "shop", "dependencies": {"till": version}, "scripts": {"test": "node --test"}}
    return {
        ".gitignore": "node_modules\ndist\n",
        "libs/till/package.json": json.dumps(till),
        "libs/till/price.js": "module.exports = 100;\n",
        "libs/shop/package.json": json.dumps(shop),
        "libs/shop/a.test.js": 'require("node:test")("price", () => '
        'require("assert").equal(require("till"), 100));\n',
    }


PROJECTS = {
    "uv": (
        uv_member("till")
        | uv_member("shop")
        | {
            ".gitignore": "__pycache__\n",
            "pyproject.toml": '[project]\nname = "top"\nversion = "1"\n'
            '[dependency-groups]\ndev = ["pytest"]\n[tool.uv.workspace]\nmembers = ["libs/*"]\n',
        },
        "uv lock",
        "libs/till/src/till/__init__.py",
        "libs/till/tests/test_price.py::test_price",
    ),
    "npm": (
        node_workspace("*") | {"package.json": '{"workspaces": ["libs/*"]}'},
        "npm install --no-audit",
        "libs/till/price.js",
        "libs/shop/a.test.js::price",
    ),
    "pnpm": (
        node_workspace("workspace:*")
        | {"package.json": "{}", "pnpm-workspace.yaml": "packages: [libs/*]\n"},
        "pnpm install",
        "libs/till/price.js",
        "libs/shop/a.test.js::price",
    ),
    "go": (
        {
            "go.work": "go 1.21\n\nuse ./till\n",
            "till/go.mod": "module example.com/till\n\ngo 1.21\n",
            "till/price.go": "package till\n\nvar Price = 100\n",
            "till/price_test.go": 'package till\nimport "testing"\n'
            "func TestPrice(t *testing.T) { if Price != 100 { t.Fail() } }\n",
        },
        "true",
        "till/price.go",
        "example.com/till::TestPrice",
    ),
    "cargo": (
        {
            ".gitignore": "target\n",
            "Cargo.toml": '[workspace]\nmembers = ["till"]\nresolver = "2"\n',
            "till/Cargo.toml": '[package]\nname = "till"\nversion = "0.1.0"\nedition = "2021"\n',
            "till/src/lib.rs": "pub const PRICE: i32 = 100;\n",
            "till/tests/it.rs": "#[test] fn price() { assert_eq!(till::PRICE, 100); }\n",
        },
        "cargo generate-lockfile",
        "till/src/lib.rs",
        "till/tests/it.rs::price",
    ),
}


def start_from_init(project):
    """The agent is a shell, so that a prompt is a script."""
    (project.root / "ariadne.yml").unlink()
    assert project.ariadne("init", "--yes").code == 0
    config = project.read("ariadne.yml")
    agent = "  command: {kind: exec, file: sh}"
    project.write("ariadne.yml", re.sub(r"(?m)^  command: .*", agent, config, count=1))


@pytest.mark.timeout(600)
@pytest.mark.parametrize("kind", PROJECTS)
def test_a_workspace_passes_as_it_is_and_names_the_test_that_a_change_breaks(tmp_path, kind):
    files, lock, source, test = PROJECTS[kind]
    project = Project(tmp_path, files=files)
    project.env["PATH"] += f":{MODULES}/.bin"
    subprocess.run(lock, shell=True, cwd=project.root, env=project.env, check=True)
    project.commit()
    start_from_init(project)
    project.task("idle", "true")
    project.task("breaks", f"sed -i.old s/100/99/ {source} && rm {source}.old")
    tasks = project.run("idle", "breaks").tasks
    (idle,), (breaks,) = (project.record(tasks[name])["results"] for name in ("idle", "breaks"))
    assert (idle["outcome"], breaks["outcome"]) == ("passed", "verification_failed")
    assert not any("weak" in check for check in idle["verification"])
    assert breaks["failures"][0]["message"].endswith(f"1 test failed: {test}.")


@pytest.mark.timeout(600)
def test_gos_warm_up_leaves_only_the_projects_own_packages_to_compile(tmp_path):
    require_sandbox()
    files = {
        "go.mod": "module example.com/m\n\ngo 1.21\n\nrequire example.com/tax v1.0.0\n",
        "vendor/modules.txt": "# example.com/tax v1.0.0\n## explicit; go 1.21\nexample.com/tax\n",
        "vendor/example.com/tax/tax.go": "package tax\n\nvar Rate = 20\n",
        "m.go": 'package m\n\nimport "example.com/tax"\n\nvar Rate = tax.Rate\n',
        "m_test.go": 'package m\n\nimport (\n"container/ring"\n"testing"\n)\n\n'
        "func TestRate(t *testing.T) { ring.New(Rate) }\n",
    }
    project = SandboxedProject(tmp_path, files=files)
    start_from_init(project)
    # With -n, Go only prints the commands that it would run.
    listing = r"go test -n ./... 2>&1 | sed -n 's/.*compile .* -p \([^ ]*\) .*/\1/p'"

    for name, is_reused in (("first", False), ("second", True)):
        project.task(name, f"{listing}; echo COLD; GOCACHE=$(mktemp -d) {listing}")
        running = project.start("run", "--json", name)
        out, err = running.communicate()  # Compiling may take longer than `run` would wait.
        record = project.record(Finished(running.returncode, out, err).tasks[name])
        (result,) = record["results"]
        assert (result["outcome"], record.get("warnings", [])) == ("passed", [])
        assert record["workspace"]["rounds"][0].get("reused", False) == is_reused
        warm, cold = map(str.split, project.read(result["agent"]["stdoutArtifact"]).split("COLD"))
        assert set(warm) == {"example.com/m", "main"}
        assert {"example.com/m", "example.com/tax", "container/ring"} <= set(cold)
