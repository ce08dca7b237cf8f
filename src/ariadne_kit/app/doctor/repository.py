"""Whether Git and the record folders are ready for a run."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Project
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.repo import Source, inspect_source
from ariadne_kit.repo.inventory import list_workspaces
from ariadne_kit.repo.support import check_worktree_support
from ariadne_kit.runtime import Command, run_program
from ariadne_kit.text import counted, listed

from ..review.management import is_abandoned
from .commands import programs_of
from .findings import Finding, failed, from_error, passed, warning

_PROBE_SECONDS = 20
_FIND_EDITABLE = """
import importlib.metadata as m, json, pathlib
for d in m.distributions():
    origin = json.loads(d.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable") and (origin["url"] + "/").startswith(
        pathlib.Path.cwd().as_uri() + "/"
    ):
        print(d.metadata["Name"])
"""


async def check_repository(project: Project) -> list[Finding]:
    config = project.config
    isolated = config.execution.isolation == "worktree"
    try:
        source = await inspect_source(project.root, [project.config_path])
    except AriadneError as error:
        return [from_error("repository.git", error)]
    findings = [_git(project, source)]
    try:
        pointers = config.execution.worktree.lfs == "pointers"
        await check_worktree_support(project.root, lfs_pointers=pointers)
        findings.append(passed("worktree.capability", "Worktrees can be made."))
    except AriadneError as error:
        if isolated or (source and source.head):
            findings.append(
                from_error("worktree.capability", error, "fail" if isolated else "warning")
            )
        else:
            findings.append(passed("worktree.capability", "Shared isolation needs no worktrees."))
    if source is not None:
        findings.append(_cleanliness(source, isolated))
    if isolated:
        findings += await _imports(project)
    return findings


def _git(project: Project, source: Source | None) -> Finding:
    check, limits = "repository.git", project.config.checks
    if source is not None:
        state = f"at {source.head[:12]}" if source.head else "with no commit yet"
        return passed(check, f"A Git repository, {state}.")
    remedy = "Run `git init` and commit." if shutil.which("git") else "Install Git."
    if limits.max_changed_files is not None or limits.max_diff_lines is not None:
        return failed(check, "The limits on changed files and lines need Git.", remedy)
    return warning(check, "This is not a Git repository, so changes cannot be shown.", remedy)


def _cleanliness(source: Source, isolated: bool) -> Finding:
    check, paths = "worktree.source-clean", source.dirty_paths
    if not paths:
        return passed(check, "The checkout is clean.")
    if not isolated:
        return passed(
            check, f"Shared isolation works on {counted(len(paths), 'uncommitted file')}."
        )
    return warning(
        check,
        f"Worktrees start from HEAD, without the uncommitted changes to {listed(paths)}.",
        "Commit or stash them, or run with --allow-dirty-base.",
    )


async def _imports(project: Project) -> list[Finding]:
    """Tests run by a Python that has this checkout installed may never see the worktree's code."""
    if not any((project.root / name).exists() for name in ("pyproject.toml", "setup.py")):
        return []
    specs = [*project.config.verification.commands]
    specs += [spec for task in project.tasks.values() for spec in task.verify or ()]
    commands = (programs_of(spec) for spec in set(specs) if "PYTHONPATH" not in spec.display)
    pythons = {python for words in commands if words and (python := _outside_python(words[0]))}
    for python in sorted(pythons):
        probe = Command((python, "-c", _FIND_EDITABLE), project.root, timeout=_PROBE_SECONDS)
        try:
            names = (await run_program(probe)).stdout.decode(errors="replace").split()
        except (OSError, trio.TooSlowError):
            continue
        if names:
            message = (
                f"{python} imports {names[0]} from this checkout, so tests in a worktree "
                "can pass whatever the agent did there."
            )
            remedy = "Make an environment in preparation, and verify with its .venv/bin/python."
            return [warning("worktree.imports", message, remedy)]
    return []


def _outside_python(program: str) -> str | None:
    in_workspace = "/" in program and not os.path.isabs(program)
    path = None if in_workspace else shutil.which(program)
    if path is None or not re.fullmatch(r"python[\d.]*|pytest", os.path.basename(path)):
        return None
    return str(Path(path).with_name("python3")) if path.endswith("pytest") else path


def check_folders(root: Path) -> Iterator[Finding]:
    for name in ("runs", "batches", "worktrees"):
        folder = root / ".ariadne" / name
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        check = f"{name}.writable"
        if os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK):
            yield passed(check, f".ariadne/{name} can be written.", str(folder))
        else:
            remedy = f"Make {nearest} a folder that you can write to."
            yield failed(check, f".ariadne/{name} cannot be written.", remedy)


def check_leftovers(root: Path) -> list[Finding]:
    return [_worktrees(root), _promotions(root)]


def _worktrees(root: Path) -> Finding:
    check = "worktrees.stale"
    stale = [workspace for workspace in list_workspaces(root) if workspace.state == "stale"]
    if not stale:
        return passed(check, "No worktree is left from a process that died.")
    message = f"A process that died left {counted(len(stale), 'worktree')}."
    return warning(check, message, "Run `ariadne worktree clean`.")


def _promotions(root: Path) -> Finding:
    check = "promotion.incomplete"
    cut_short = [record for record in Promotions(root).unfinished() if is_abandoned(root, record)]
    if not cut_short:
        return passed(check, "No apply or discard was cut short.")
    first = cut_short[0]
    message = f"`ariadne {first.kind}` of {first.run_id} was cut short."
    return warning(check, message, f"Run `ariadne status {first.run_id}`, which settles it.")
