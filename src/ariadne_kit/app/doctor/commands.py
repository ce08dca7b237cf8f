"""Whether a configured command could start, judged without running it."""

import json
import os
import re
import shutil
from pathlib import Path

from ariadne_kit.app.init.toolchain import Folder
from ariadne_kit.checks.manifests import npm_scripts
from ariadne_kit.project.config import Exec, ProcessSpec, Project
from ariadne_kit.project.config.names import relative_to_root, suggest
from ariadne_kit.runtime import Command, run_program
from ariadne_kit.shell import find_forbidden, parse_commands

from .findings import Finding, failed, passed, warning

_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|sh|bash|zsh")
_SHELL_BUILTINS = frozenset({
    ".", ":", "alias", "cd", "command", "declare", "echo", "eval", "exec", "exit", "export",
    "false", "kill", "printf", "pwd", "read", "readonly", "set", "shift", "source", "test", "trap",
    "true", "type", "ulimit", "umask", "unset", "wait",
})  # fmt: skip


def programs_of(spec: ProcessSpec) -> tuple[str, ...] | None:
    """The first command that `spec` starts, past any `env`. None if only a run would tell."""
    if not isinstance(spec, Exec) and re.search(r"PATH=|\(\) *\{", spec.command):
        return None
    commands = parse_commands(spec.argv if isinstance(spec, Exec) else spec.command)
    words = next((words for words in commands if words[0] != "env"), None)
    if words is None or (not isinstance(spec, Exec) and words[0] in _SHELL_BUILTINS):
        return None
    expanded = not isinstance(spec, Exec) and re.search(r"[$`~*]", words[0])
    return None if expanded or any(word.startswith("PATH=") for word in spec.argv) else words


class CommandChecker:
    def __init__(self, project: Project) -> None:
        self._root = project.root
        self._rules = project.config.checks.forbidden_commands
        execution = project.config.execution
        self._isolated = execution.isolation == "worktree"
        self._prepared = self._isolated and bool(execution.worktree.preparation.commands)
        self._committed: dict[str, bool] = {}

    async def check(self, prefix: str, spec: ProcessSpec, *, first: bool = False) -> list[Finding]:
        """`first` says that no preparation runs before this command."""
        findings = []
        if rules := find_forbidden(
            spec.argv if isinstance(spec, Exec) else spec.command, self._rules
        ):
            message = f"`{spec.display}` breaks the rule {rules[0]!r}, so it would not be started."
            remedy = "Change the command, or checks.forbidden_commands."
            findings.append(failed(f"{prefix}.allowed", message, remedy))
        words = programs_of(spec)
        if words is None:
            return [
                *findings,
                passed(f"{prefix}.executable", "The shell runs this line.", "/bin/sh"),
            ]
        prepared = self._prepared and not first
        findings.append(await self._program(f"{prefix}.executable", words[0], prepared))
        if script := script_of(words, literal=isinstance(spec, Exec)):
            findings.append(await self._file(f"{prefix}.script", script, prepared))
        elif name := _package_script(words):
            findings.append(self._package_script(f"{prefix}.script", name))
        return findings

    async def _program(self, check: str, program: str, prepared: bool) -> Finding:
        if "/" in program and not re.search(r"\s-", program):
            finding = await self._file(check, program, prepared)
            if finding.resolved_path and not shutil.which(finding.resolved_path):
                return failed(check, f"{program} is not executable.", f"Run: chmod +x {program}")
            return finding
        if path := shutil.which(program):
            return passed(check, f"{program} is installed.", path)
        if " " in program:
            remedy = "Put the arguments in `args`, or use {kind: shell, command: …}."
        elif program == "python" and shutil.which("python3"):
            remedy = "Write python3."
        else:
            remedy = f"Install {program}, or give its full path."
        return failed(check, f"{program!r} is not on the PATH.", remedy)

    async def _file(self, check: str, name: str, prepared: bool) -> Finding:
        path = self._root / name
        in_workspace = self._isolated and not os.path.isabs(name)
        if in_workspace and not await self._is_committed(name):
            if prepared and not (_is_source_file(name) and path.exists()):
                return passed(check, f"{name} is not in Git, so preparation must make it.")
            if path.exists() and not self._is_included():
                return warning(
                    check,
                    f"{name} is not committed here, so a worktree will not have it.",
                    "Commit it, list it in .worktreeinclude, or give its full path.",
                )
        if not os.path.isfile(path):
            return failed(check, f"{name} does not exist.", "Create it, or correct the path.")
        return passed(check, f"{name} exists.", str(path))

    def _is_included(self) -> bool:
        return (self._root / ".worktreeinclude").is_file()

    async def _is_committed(self, name: str) -> bool:
        if name not in self._committed:
            path = relative_to_root(self._root, name) or name
            argv = ("git", "cat-file", "-e", f"HEAD:./{path}")
            found = shutil.which("git") and await run_program(Command(argv, self._root))
            self._committed[name] = bool(found and found.returncode == 0)
        return self._committed[name]

    def _package_script(self, check: str, name: str) -> Finding:
        scripts = npm_scripts(Folder(self._root, frozenset()).table("package.json", json.loads))
        if name in scripts:
            return passed(check, f"package.json has the script {name!r}.")
        remedy = suggest(name, scripts) if scripts else "Add it."
        return failed(check, f"package.json has no script {name!r}.", remedy)


def _is_source_file(name: str) -> bool:
    """As opposed to a program that an installer puts in place."""
    return not {"bin", ".bin", "node_modules", "build", "dist", "target"} & set(Path(name).parts)


def script_of(words: tuple[str, ...], *, literal: bool) -> str | None:
    if len(words) < 2 or not _INTERPRETER.fullmatch(os.path.basename(words[0])):
        return None
    script = words[2] if words[1] in ("-u", "-B") and len(words) > 2 else words[1]
    uncertain = not literal and re.search(r"[$`~*]", script)
    # Node also takes a folder, or a name without its extension.
    implicit = words[0].endswith("node") and not Path(script).suffix
    return None if script.startswith("-") or uncertain or implicit else script


def _package_script(words: tuple[str, ...]) -> str | None:
    match words:
        case ("npm" | "pnpm" | "yarn", "test"):
            return "test"
        case ("npm" | "pnpm", "run", name) if not name.startswith("-"):
            return name
    return None
