"""Finds out what a project is made with, and which agents are installed. Writes nothing."""

import os
import re
import shlex
import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import CONFIG_NAME, AgentConfig, SandboxSettings, Shell
from ariadne_kit.project.config.programs import PROGRAMS
from ariadne_kit.repo import Source, inspect_source
from ariadne_kit.runtime import Command, run_program

from .node import detect_node
from .python import detect_python
from .sandbox import detect_sandbox
from .toolchain import Folder, ProposedCheck, Toolchain, command

_FORMATTER_SETTINGS = ("package.json", ".pre-commit-config.yaml")
_TESTING = ("check", "test")


class Detection(Struct, frozen=True, kw_only=True):
    root: Path
    source: Source | None
    """None outside Git."""
    toolchains: tuple[Toolchain, ...]
    """The one most likely to hold the project's tests comes first."""
    agents: dict[str, AgentConfig]
    uses_prettier: bool
    sandbox: SandboxSettings | str = "It was not tried."
    """What the project needs in one, or else why there can be none here."""

    @property
    def can_use_worktrees(self) -> bool:
        return self.source is not None and self.source.head is not None


async def detect(root: Path) -> Detection:
    """Raises AriadneError in a mere subfolder of a project that is already set up."""
    root = root.resolve()
    source = await inspect_source(root, [CONFIG_NAME])
    folder = Folder(root, frozenset() if source is None else await _ignored_names(root))
    detectors = (detect_python, _detect_rust, _detect_go, detect_node, _detect_make)
    toolchains = [
        _described(found, folder) for detector in detectors if (found := detector(folder))
    ]
    toolchains.sort(key=lambda found: _rank(found, folder))
    if not folder.find("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod"):
        _refuse_subfolder(root)
    installed = [program for program in PROGRAMS.values() if shutil.which(program.name)]
    return Detection(
        root=root,
        source=source,
        toolchains=tuple(toolchains),
        sandbox=await detect_sandbox(folder),
        uses_prettier=any("prettier" in folder.read(path) for path in _FORMATTER_SETTINGS),
        agents={program.title: AgentConfig(program=program.name) for program in installed},
    )


def _described(toolchain: Toolchain, folder: Folder) -> Toolchain:
    def each(checks: tuple[ProposedCheck, ...]) -> tuple[ProposedCheck, ...]:
        return tuple(ProposedCheck(c.name, folder.described(c.command)) for c in checks)

    in_place = toolchain.checks_in_place
    return replace(
        toolchain, checks=each(toolchain.checks), checks_in_place=in_place and each(in_place)
    )


def _rank(toolchain: Toolchain, folder: Folder) -> tuple[bool, bool, bool]:
    has_tests = any(check.name in _TESTING for check in toolchain.checks)
    # A few test scripts do not make a Python project of one in another language.
    incidental = toolchain.name.startswith("Python") and not folder.find(
        "pyproject.toml", "setup.*", "Pipfile", "requirements*.txt"
    )
    return not has_tests, not toolchain.checks, incidental


async def _ignored_names(root: Path) -> frozenset[str]:
    names = b"".join(os.fsencode(f"./{name}\0") for name in os.listdir(root))
    answer = await run_program(
        Command(argv=("git", "check-ignore", "-z", "--stdin"), cwd=root, stdin=names)
    )
    return frozenset(name[2:] for name in os.fsdecode(answer.stdout).split("\0") if name)


def _refuse_subfolder(root: Path) -> None:
    for folder in (root, *root.parents):
        if (folder / CONFIG_NAME).is_file():
            if folder == root:
                return
            raise AriadneError(
                "INIT_INSIDE_PROJECT",
                "This folder is inside a project that is already set up.",
                source=str(folder / CONFIG_NAME),
                correction=f"Run Ariadne from the project root: cd {shlex.quote(str(folder))}",
            )
        if (folder / ".git").exists():
            return


def _detect_rust(folder: Folder) -> Toolchain | None:
    if not folder.has("Cargo.toml"):
        return None
    members = ["--workspace"] if "[workspace]" in folder.read("Cargo.toml") else []
    locked = ["--locked"] if folder.has("Cargo.lock") else []
    return Toolchain(
        name="Rust (cargo)",
        preparation=(command("cargo", "fetch", *locked),),
        checks=(
            ProposedCheck("test", command("cargo", "test", *members)),
            ProposedCheck("build", command("cargo", "build", *members)),
        ),
    )


# Compiles and vets a test that imports all that the project does. It leaves out the project's own
# packages, because trials of earlier commits get the same cache, and could find the fix in it.
_GO_WARM_UP = """\
d=$(mktemp -d); trap 'rm -r $d' EXIT; echo package warm > $d/warm_test.go
GOCACHE=$d go list -e -deps -test -f '{{if or .Standard (and .Module .Module.Version
  (not .Module.Replace))}}import _ "{{.ImportPath}}"{{end}}' %s |
  grep -Ev '["/](internal|vendor)["/]|\\[' >> $d/warm_test.go
go test -exec=true $d/warm_test.go && go vet $d/warm_test.go"""


def _detect_go(folder: Folder) -> Toolchain | None:
    uses = re.findall(r"^\s*(?:use\s+)?(\.(?:/\S*)?)\s*(?://.*)?$", folder.read("go.work"), re.M)
    modules = [each.rstrip("/") for each in uses] or (["."] if folder.has("go.mod") else [])
    if not modules:
        return None
    has_sums = any(folder.has(f"{module}/go.sum") for module in modules)
    downloads = has_sums and not folder.has("vendor")
    packages = [f"{module}/..." for module in modules]
    return Toolchain(
        name="Go",
        preparation=(command("go", "mod", "download"),) if downloads else (),
        warm_up=(Shell(_GO_WARM_UP % " ".join(packages)),),
        checks=tuple(ProposedCheck(n, command("go", n, *packages)) for n in ("test", "vet")),
    )


def _detect_make(folder: Folder) -> Toolchain | None:
    makefiles = folder.find("GNUmakefile", "makefile", "Makefile")
    if not makefiles:
        return None
    rules = re.findall(r"^([\w. -]+):(?!:?=)", folder.read(makefiles[0]), re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    names = [name for name in (*_TESTING, "lint", "build") if name in targets]
    checks = tuple(ProposedCheck(name, command("make", name)) for name in names)
    return Toolchain(name="Make", checks=checks or (ProposedCheck("build", command("make")),))
