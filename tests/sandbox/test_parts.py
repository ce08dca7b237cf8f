"""The sandbox's settings, its view of a machine, and what is said where there can be none."""

import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
import yaml

from ariadne_kit.app.init.detect import detect
from ariadne_kit.app.init.proposal import propose
from ariadne_kit.app.init.setup import default_setup
from ariadne_kit.app.run.sandboxes import registries_needed
from ariadne_kit.errors import AriadneError
from ariadne_kit.gateway.exchange import without_web_tools
from ariadne_kit.project.config import (
    AgentConfig,
    Exec,
    SandboxSettings,
    Shell,
    load_config,
    load_project,
)
from ariadne_kit.project.config.hosts import PUBLIC_REGISTRIES, admitting
from ariadne_kit.sandbox import bubblewrap
from ariadne_kit.sandbox.bubblewrap import probe
from ariadne_kit.sandbox.hints import Hints
from ariadne_kit.sandbox.readiness import key_problem
from ariadne_kit.sandbox.registries import Registries
from ariadne_kit.sandbox.variables import admitted
from ariadne_kit.sandbox.view import ShownFiles, project_folders
from tests.support.sandbox import SandboxedProject, require_sandbox


def lay(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def configured(folder, text):
    lay(folder, {"ariadne.yml": f"version: 5\nagent: {{program: codex}}\n{text}\n"})
    return load_config(folder)[1]


def test_a_sandbox_implies_private_worktrees_and_a_cache(tmp_path):
    execution = configured(tmp_path, "sandbox: {memoryMb: null}").execution
    worktree = execution.worktree
    assert (execution.isolation, worktree.private, worktree.preparation.cache) == (
        "worktree",
        True,
        True,
    )
    uncached = configured(
        tmp_path, "sandbox: {}\nexecution: {worktree: {preparation: {cache: false}}}"
    )
    assert uncached.execution.worktree.preparation.cache is False


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("sandbox:", "Write `sandbox: {}`"),
        ("sandbox: {network: ['https://API.example.com:8443/v1']}", "Write api.example.com:8443."),
        ("sandbox: {network: ['*']}", "This is not a host."),
        ("sandbox: {network: [localhost]}", "Write it as 127.0.0.1:PORT."),
        ("sandbox: {env: [A=hunter2]}", "without `$` or a value"),
        ("sandbox: {}\nexecution: {worktree: {private: false}}", "every worktree is private"),
    ],
)
def test_a_mistake_in_its_settings_is_explained(tmp_path, text, said):
    with pytest.raises(AriadneError) as raised:
        configured(tmp_path, text)
    assert said in str(raised.value) and raised.value.line and "hunter2" not in str(raised.value)


def test_an_entry_admits_its_host_on_the_webs_ports_or_on_its_own():
    entries = ["API.example.com", "*.example.org", "db.example.com:5432", "[::1]:8000"]
    allowed = [
        ("api.example.com", 443),
        ("a.b.example.org", 80),
        ("db.example.com", 5432),
        ("::1", 8000),
    ]
    refused = [
        ("api.example.com", 22),
        ("example.org", 443),
        ("badexample.org", 443),
        ("db.example.com", 443),
    ]
    assert all(admitting(entries, *each) for each in allowed)
    assert not any(admitting(entries, *each) for each in refused)


def test_toolchains_are_shown_and_the_folders_beside_them_are_not(tmp_path):
    home, project = tmp_path / "home", tmp_path / "conda/src/project"
    shown = [
        *("home/.pyenv/versions/3/lib/os.py", "home/.nvm/versions/node/v22/bin/node"),
        *("home/.rustup/toolchains/a", "home/.cargo/bin/cargo", "home/.local/share/uv/python/a"),
        *("home/work/bin/tool", "home/.local/share/agent/1.0", "home/npm/node_modules/dep/a.js"),
        *("go/bin/go", "go/pkg/tool/compile", "conda/bin/conda", "conda/conda-meta/history"),
        "home/npm/node_modules/cli/bin.js",
    ]
    hidden = [
        *("home/.cargo/credentials.toml", "home/work/checkout/fix.py", "home/.local/share/keys"),
        *("home/npm/notes", "home/.ssh/id", "conda/src/project/fix.py", "conda/src/.git/config"),
        "conda/src/project/.venv/bin/python",
    ]
    lay(tmp_path, dict.fromkeys([*shown, *hidden], ""))
    (home / ".local/bin").mkdir()
    (home / ".local/bin/agent").symlink_to("../share/agent/1.0")
    (home / ".local/bin/cli").symlink_to(home / "npm/node_modules/cli/bin.js")
    folders = (
        "home",
        "home/work/bin",
        "home/.local/bin",
        "go/bin",
        "conda/bin",
        project / ".venv/bin",
    )
    environ = {
        "HOME": str(home),
        "PATH": ":".join([*(str(tmp_path / f) for f in folders), "/tmp", "."]),
    }
    view = ShownFiles(environ, project_folders(project))
    assert [name for name in (*shown, *hidden) if view.shows(tmp_path / name)] == shown


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("~/a/run.sh --fast", ["a/run.sh"]),
        ('sh "$HOME/a/run.sh" ~/a/key', ["a/run.sh"]),
        ("python3 -W ignore ${HOME}/a/own.py", ["a/own.py", "venv/lib/python3/x.py"]),
        ("python3 -m pytest ~/a/own.py", []),
        ("python3 main.py ~/a/key", []),
    ],
)
def test_a_script_in_the_home_folder_is_shown_with_its_interpreter(tmp_path, line, shown):
    files = dict.fromkeys(("a/run.sh", "a/key", "venv/bin/python", "venv/lib/python3/x.py"), "")
    lay(tmp_path, files | {"a/own.py": f"#!{tmp_path}/venv/bin/python -u\n"})
    view = ShownFiles({"HOME": str(tmp_path), "PATH": ""}, ())
    view.show_program(Shell(line), from_project=True)
    names = ("a/run.sh", "a/key", "a/own.py", "venv/lib/python3/x.py")
    assert [name for name in names if view.shows(tmp_path / name)] == shown
    assert all(Path(name) in view.in_home for name in shown[:1])


@pytest.mark.parametrize(
    ("said", "missed"),
    [
        ("ModuleNotFoundError: No module named 'helper'", "home/agent"),
        ("Error: Cannot find module './helper'", "home/agent"),
        ("No module named 'edited.cli'", "home/source"),
        ("No module named 'searched'", "home/lib"),
        ("cat: '{}/my data/a.csv': No such file", "my data/a.csv"),
        ("No module named 'answer'", None),
        ("No module named 'nowhere'", None),
    ],
)
def test_a_trials_hint_names_where_a_module_is_but_not_the_project(tmp_path, said, missed):
    home, project = tmp_path / "home", tmp_path / "project"
    lay(tmp_path, dict.fromkeys(("my data/a.csv", "project/src/answer.py"), ""))
    empty = ("agent/helper.py", "source/edited/cli.py", "lib/searched.py", "venv/bin/python")
    own = {
        "agent/main.py": f"#!{home}/venv/bin/python\n",
        "venv/lib/python3/site-packages/a.pth": f"{home}/source\n{project}/src\n",
    }
    lay(home, dict.fromkeys(empty, "") | own)
    environ = {"HOME": str(home), "PATH": "", "PYTHONPATH": f"{home}/lib"}
    view = ShownFiles(environ, [project])
    view.show_program(Exec(f"{home}/agent/main.py"), from_project=True)
    output = SimpleNamespace(text=said.format(tmp_path))
    failed = SimpleNamespace(
        provided_environment_keys=(),
        display_command="agent",
        spawn_error=None,
        stderr_preview=output,
        stdout_preview=output,
    )
    hints = Hints([failed], view, Registries(environ, home), environ)
    assert hints.paths(tmp_path / "fresh", is_trial=True) == (f"{tmp_path}/{missed}",) * bool(
        missed
    )


def test_registries_come_from_the_settings_and_their_secrets_stay_outside(tmp_path):
    files = {
        ".npmrc": "\ufeffregistry=https://npm.corp.test/\r\n//npm.corp.test/:_authToken=hunter2\r\n"
        "https-proxy=http://proxy.corp.test\r\n; registry=https://old.test\r\n",
        ".config/pip/pip.conf": "[global]\nextra-index-url =\n  https://me:hunter2@py.corp.test:8443/s\n"
        "  file:///srv/wheels\ncert = /srv/ca.pem\n",
    }
    lay(tmp_path, files)
    environ = {
        "GOPROXY": "https://me:hunter2@go.corp.test,direct",
        "NPM_CONFIG_CACHE": "/x",
        "CARGO_REGISTRY_TOKEN": "hunter2",
        "AWS_PROFILE": "mine",
    }
    found = Registries(environ, tmp_path)
    assert {h for h in found.hosts if ".test" in h} == {
        "npm.corp.test",
        "py.corp.test:8443",
        "go.corp.test",
    }
    assert found.settings[".npmrc"].split() == ["registry=https://npm.corp.test/"]
    assert "hunter2" not in str(found.settings)
    assert {Path("/srv/wheels"), Path("/srv/ca.pem")} <= set(found.paths)
    assert admitted(environ, ()) == {"GOPROXY": "https://go.corp.test,direct"}
    assert admitted(environ, ["GO*"]) == {"GOPROXY": environ["GOPROXY"]}


def test_the_gateway_takes_out_the_tools_that_reach_the_web_from_the_provider():
    own = [
        {"type": "function", "name": "web_search"},
        {"name": "Bash"},
        {"functionDeclarations": []},
    ]
    theirs = [{"type": "web_search"}, {"type": "web_fetch_20250910"}, {"googleSearch": {}}]
    asked = json.dumps({"model": "m", "tools": [*own, *theirs], "web_search_options": {}})
    assert json.loads(without_web_tools(asked.encode())) == {"model": "m", "tools": own}
    assert without_web_tools(b'{ "tools": [] }') == b'{ "tools": [] }'


def test_a_key_that_would_stay_outside_is_an_error_unless_there_is_a_login(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "OPENAI_API_KEY": "dummy"})
    agent = AgentConfig(command=Exec("codex"))
    assert (
        "the key in OPENAI_API_KEY stays outside"
        in key_problem("a", agent, SandboxSettings()).message
    )
    assert not key_problem("a", agent, SandboxSettings(env=("OPENAI_API_KEY",)))
    lay(tmp_path, {".codex/auth.json": "{}"})
    assert not key_problem("a", agent, SandboxSettings())


async def test_the_tasks_whose_solution_adds_a_dependency_are_named(tmp_path):
    manifest = '{\n"version": "%s",\n"dependencies": {\n%s"old": "1"\n}\n}\n'
    project = SandboxedProject(tmp_path, files={"package.json": manifest % (1, "")})
    for name, change in {"adds": (1, '"left-pad": "1",\n'), "bumps": (2, "")}.items():
        project.write("package.json", manifest % change)
        project.write(f".ariadne/tasks/{name}.patch", project.git("diff") + "\n")
        project.task(name, solution=f"{name}.patch", base="HEAD")
    project.write("package.json", manifest % (1, '"left-pad": "1",\n'))
    project.git("add", "package.json")
    project.write("package.json", manifest % (1, '"left-pad": "1",\n"more": "1",\n'))
    project.write(".ariadne/tasks/next.patch", project.git("diff") + "\n")
    project.task("next", solution="next.patch", base="HEAD", dependsOn=["adds"])
    loaded = load_project(project.root)
    said, _ = await registries_needed(loaded, list(loaded.tasks.values()))
    assert "adds a dependency in adds (left-pad), next (more), and" in said
    project.configure(sandbox={"network": [PUBLIC_REGISTRIES[2]]})
    assert not await registries_needed(load_project(project.root), list(loaded.tasks.values()))


def test_without_bubblewrap_init_says_so_and_nothing_runs_in_its_place(tmp_path):
    project = SandboxedProject(tmp_path)
    (tools := tmp_path / "bin").mkdir()
    for name in ("git", "sh", "cat"):
        (tools / name).symlink_to(shutil.which(name))
    project.env["PATH"] = str(tools)
    project.task("work", 'echo > "$OUTSIDE/ran"', solution="fix.patch")
    project.write(".ariadne/tasks/fix.patch", "")
    for command in (["run"], ["benchmark", "work", "--trials", "1"], ["tasks", "validate"]):
        done = project.ariadne(*command)
        assert done.code == 4 and "[SANDBOX_UNAVAILABLE]" in done.err, done.err
    assert not (project.outside / "ran").exists() and not project.records()
    (project.root / "ariadne.yml").unlink()
    said = " ".join(project.ariadne("init", "--yes").err.split())
    assert "Sandbox: off, so agents run as you. The sandbox cannot start" in said
    assert "sandbox" not in yaml.safe_load(project.read("ariadne.yml"))


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, bubblewrap is not looked for.")
async def test_a_refusal_of_the_kernel_and_another_system_are_explained(tmp_path, monkeypatch):
    refusal = "bwrap: setting up uid map: Permission denied"
    lay(tmp_path, {"bwrap": f"#!/bin/sh\necho '{refusal}' >&2; exit 1", "switch": "1\n"})
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(bubblewrap, "_SWITCHES", {tmp_path / "switch": ("1", bubblewrap._APPARMOR)})
    with pytest.raises(AriadneError, match=refusal) as raised:
        await probe()
    assert (
        f"profile bwrap {tmp_path}/bwrap flags=(unconfined) {{ userns, }}"
        in raised.value.correction
    )
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(AriadneError, match="Ariadne has none for macOS"):
        await probe()


def test_init_turns_it_on_with_the_projects_hosts_and_a_gateway(tmp_path, monkeypatch):
    require_sandbox()
    lock = '{"resolved": "https://npm.corp.test/a.tgz",\n"funding": {"url": "https://no.test"}}'
    manifests = {"package.json": '{"devDependencies": {"nock": "14"}}', "go.mod": "module m\n"}
    project = SandboxedProject(tmp_path, files={**manifests, "package-lock.json": lock})
    lay(tmp_path, {"bin/claude": ""})
    path = f"{tmp_path}/bin:{os.path.dirname(shutil.which('bwrap'))}:/usr/bin:/bin"
    monkeypatch.setattr(
        os, "environ", {"HOME": str(project.home), "PATH": path, "ANTHROPIC_API_KEY": "dummy"}
    )
    detection = trio.run(detect, project.root)
    config = yaml.safe_load(propose(detection, default_setup(detection)).config)
    assert config["sandbox"]["preparation_network"] == ["npm.corp.test", "storage.googleapis.com"]
    assert config["sandbox"]["proxy_for_checks"] is False
    assert config.get("agent", config.get("agents", {}).get("claude"))["gateway"] == {}
