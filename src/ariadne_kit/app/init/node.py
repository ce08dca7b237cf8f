"""Node projects."""

import json
import re
from graphlib import CycleError, TopologicalSorter
from itertools import starmap
from typing import Any

from ariadne_kit.checks.manifests import npm_scripts, table_at, yaml_data
from ariadne_kit.project.config import ProcessSpec, Shell

from .toolchain import Folder, ProposedCheck, Toolchain, command

_SCRIPTS = ("check", "test", "typecheck", "lint", "build")
_PNPM_WORKSPACE = "pnpm-workspace.yaml"
_BUILT = re.compile(r"""(from|require\(|import\()\s*["']\.[./]*/(dist|build)\b""")
_SAMPLED_TESTS = 50
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_FROM_LOCK = {"npm": ("ci",)}
_WITHOUT_LOCK = {
    "npm": "--no-package-lock",
    "pnpm": "--no-lockfile",
    "yarn": "--no-lockfile",
    "bun": "--no-save",
}


def detect_node(folder: Folder) -> Toolchain | None:
    if not folder.has("package.json"):
        return None
    package = folder.table("package.json", json.loads)
    locked = [manager for lock, manager in _LOCKS.items() if folder.has(lock)]
    declared = str(package.get("packageManager")).partition("@")[0]
    usual = "pnpm" if folder.has(_PNPM_WORKSPACE) else "npm"
    manager = declared if declared in _WITHOUT_LOCK else next(iter(locked), usual)
    members = {
        path: folder.table(f"{path}/package.json", json.loads)
        for path in folder.members(_workspace_patterns(folder, package), "package.json")
    }
    scripts = _real_scripts(package)
    commands: dict[str, ProcessSpec] = {}
    for name in _SCRIPTS:
        if name in scripts:
            commands[name] = _run(manager, name, scripts[name])
        elif name != "check" and any(name in _real_scripts(each) for each in members.values()):
            commands[name] = _run_in_members(folder, manager, name, members)
        elif name == "test" and (tests := _tests_without_script(folder, manager, package)):
            commands[name] = tests
    if {"test", "build"} <= commands.keys() and _tests_need_build(folder, package, members):
        commands["test"] = Shell(f"{commands['build'].display} && {commands['test'].display}")
    has_both = list(commands)[:2] == ["check", "test"]
    return Toolchain(
        name=f"Node ({manager})",
        preparation=_install(folder, package, manager, locked=manager in locked),
        checks=tuple(starmap(ProposedCheck, commands.items())),
        needed=2 if has_both and _is_static(scripts["check"]) else 1,
    )


def _real_scripts(package: dict[str, Any]) -> dict[str, str]:
    """Without the `test` that `npm init` writes, which always fails."""
    scripts = npm_scripts(package).items()
    return {name: line for name, line in scripts if line and "no test specified" not in line}


def _workspace_patterns(folder: Folder, package: dict[str, Any]) -> object:
    declared = folder.table(_PNPM_WORKSPACE, yaml_data) or package.get("workspaces")
    return declared.get("packages") if isinstance(declared, dict) else declared


def _run_in_members(
    folder: Folder, manager: str, name: str, members: dict[str, dict[str, Any]]
) -> ProcessSpec:
    having = [path for path, package in members.items() if name in _real_scripts(package)]
    # A member whose script only says that it has no tests would fail them all.
    takes_all = len(having) == sum(name in npm_scripts(each) for each in members.values())
    if manager == "pnpm":
        chosen = [] if takes_all else [f"--filter=./{path}" for path in having]
        return command("pnpm", "--recursive", *chosen, "run", name)
    if manager == "bun":
        return command("bun", "run", *(f"--filter=./{path}" for path in having), name)
    if manager == "yarn" and folder.has(".yarnrc.yml"):
        return command("yarn", "workspaces", "foreach", "--all", "--topological", "run", name)
    # npm goes in the order that it is given, and it also runs the scripts of a Yarn 1 workspace.
    if name == "build" or not takes_all:
        paths = (path for path in _dependencies_first(members) if path in having)
        return command("npm", "run", name, *(f"--workspace={path}" for path in paths))
    return command("npm", "run", name, "--workspaces", "--if-present")


def _dependencies_first(members: dict[str, dict[str, Any]]) -> list[str]:
    paths = {str(package.get("name")): path for path, package in members.items()}
    needs = {
        path: [paths[name] for name in _dependencies(package) if name in paths]
        for path, package in members.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        return list(members)


def _dependencies(package: dict[str, Any]) -> list[str]:
    groups = ("dependencies", "devDependencies", "peerDependencies")
    return [name for group in groups for name in table_at(package, group)]


def _tests_without_script(
    folder: Folder, manager: str, package: dict[str, Any]
) -> ProcessSpec | None:
    scripts = npm_scripts(package)
    if name := next((name for name in ("test:unit", "tests", "unit") if name in scripts), None):
        return _run(manager, name, scripts[name])
    for runner, *arguments in (("vitest", "run"), ("jest",), ("mocha",)):
        if runner in _dependencies(package):
            return command(f"node_modules/.bin/{runner}", *arguments)
    if any("node:test" in folder.read(path) for path in _test_files(folder)):
        return command("node", "--test")
    return None


def _tests_need_build(
    folder: Folder, package: dict[str, Any], members: dict[str, dict[str, Any]]
) -> bool:
    """Whether the tests load what a build makes, which a fresh checkout does not have."""
    scripts = npm_scripts(package)
    if re.search(r"build|\btsc\b(?!.*--noEmit)", f"{scripts.get('pretest')} {scripts.get('test')}"):
        return False
    if any(_BUILT.search(folder.read(path)) for path in _test_files(folder)):
        return True
    used = {name for each in (package, *members.values()) for name in _dependencies(each)}
    entries = (
        json.dumps([each.get("main"), each.get("exports")])
        for each in members.values()
        if str(each.get("name")) in used and "build" in npm_scripts(each)
    )
    return any(re.search(r'"(\./)?(dist|build|lib|out)/', entry) for entry in entries)


def _test_files(folder: Folder) -> list[str]:
    return folder.find("test*/**/*.*[jt]s", "*test.*[jt]s", "src/**/*.test.*[jt]s")[:_SAMPLED_TESTS]


def _is_static(script: str) -> bool:
    """In many projects `check` only lints and checks types, and so says nothing of behaviour."""
    lints = re.search(r"tsc|lint|type|prettier|format|biome|-check|check:", script)
    return bool(lints) and not re.search(r"test|jest|mocha", script)


def _install(
    folder: Folder, package: dict[str, Any], manager: str, *, locked: bool
) -> tuple[ProcessSpec, ...]:
    if manager == "yarn" and folder.has(".yarnrc.yml"):
        return (command("yarn", "install", *(["--immutable"] if locked else [])),)
    if locked:
        return (command(manager, *_FROM_LOCK.get(manager, ("install", "--frozen-lockfile"))),)
    if _dependencies(package) or package.get("workspaces") or folder.has(_PNPM_WORKSPACE):
        return (command(manager, "install", _WITHOUT_LOCK[manager]),)
    return ()


def _run(manager: str, name: str, script: str) -> ProcessSpec:
    # `bun test` is Bun's own runner, and `yarn check` is not the script either.
    words = (manager, name) if name == "test" and manager != "bun" else (manager, "run", name)
    watches = "react-scripts test" in script or "craco test" in script
    return command("env", "CI=true", *words) if watches else command(*words)
