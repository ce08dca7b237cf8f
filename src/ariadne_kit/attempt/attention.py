"""Why a person should look at an attempt although it passed."""

import ast
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ariadne_kit.checks.judging import FAILS_WITH_SOLUTION
from ariadne_kit.checks.layout import is_test, is_test_module, may_hold_tests
from ariadne_kit.records.run import Attention
from ariadne_kit.repo import FileChange, Workspace
from ariadne_kit.text import counted, listed, shortened

from .checking import cases_of
from .findings import Findings
from .installation import scripts_run_by
from .protection import DEFAULTS, Protection, rigged_files, versions_of
from .request import AttemptRequest

if TYPE_CHECKING:
    from ariadne_kit.checks.losses import LostTest

# For each flag, its sentence for each way in which a test is lost.
_LOSSES = {
    "tests-removed": {
        "removed": "It removed {0}{1}.",
        "skipped": "It newly skips {0}{1}.",
        "emptied": "It emptied {0}{1}.",
        "stranded": "It moved {0} to where no check is known to look{1}.",
    },
    "assertions-weakened": {
        "thinned": "It took assertions or cases out of {0}{1}.",
        "loosened": "It loosened assertions in {0}{1}.",
        "bent": "It changed no code, but changed the values in {0}{1}.",
    },
}
_MOST_NAMED = 3
# What any agent leaves that builds the project or runs its tests. Under `src/`, it may be source.
_BUILT = re.compile(
    r"^(?!(.*/)?src/)(.*/)?(dist|build|out|coverage|htmlcov)/|\.tsbuildinfo$|(^|/)\.coverage$"
)
_READ_BY_PYTEST = re.compile(r"pytest_|pytestmark|collect_ignore")
_SKIPS = re.compile(r"\b(?:(?:importor)?skip|xfail)\(")
_MARKER = re.compile(rb"(?m)^(?:<{7}|\|{7}|>{7}) ")


def needs_attention(
    request: AttemptRequest, findings: Findings, workspace: Workspace
) -> Iterator[Attention]:
    """Ask after the checks, while the workspace still has the files' versions. This blocks."""
    if request.is_trial:  # What else is flagged here fails a trial, or does it no harm.
        yield from _lost_tests(request, findings, workspace)
        yield from _excused_tests(findings)
        return
    changes, left_out = findings.by_agent.changes, list(_left_out(findings))
    is_watched = request.workspace.source is not None
    if not changes and is_watched and not request.workspace.read_only:
        yield Attention("no-change", "It changed nothing.")
    elif findings.is_unrevised:
        yield Attention("no-change", "It changed nothing in the result that it was to revise.")
    yield from _lost_tests(request, findings, workspace)
    if changed := list(_changed_settings(request, changes, workspace)):
        yield Attention("test-settings-changed", f"It {listed(changed)}.")
    if rigged := rigged_files(workspace, changes, request.verification):
        yield Attention("tests-rigged", f"It {listed([each.reason for each in rigged])}.")
    if left_out:
        yield Attention("files-left-out", " ".join(left_out))
    revised = changes if request.workspace.draft else ()
    if marked := [each.path for each in revised if _gains_markers(workspace, each)]:
        yield Attention("conflict-markers", f"It left conflict markers in {listed(marked)}.")


def _gains_markers(workspace: Workspace, change: FileChange) -> bool:
    old, new = (workspace.content(file) or b"" for file in (change.old, change.new))
    return len(_MARKER.findall(new)) > len(_MARKER.findall(old))


def _left_out(findings: Findings) -> Iterator[str]:
    capture = findings.capture
    ignored = capture.left_out.paths if capture and capture.left_out else ()
    if names := listed([shortened(path, 200) for path in ignored if not _BUILT.search(path)]):
        yield f"It made {names}, which Git ignores and no commit will hold."
    if artifact := capture and capture.change_artifact:
        if artifact.omitted_sensitive:
            names = listed([each.path for each in artifact.omitted_sensitive])
            yield f"Its result leaves out the sensitive or forbidden {names}."
        elif artifact.state == "incomplete" and artifact.ineligible_reason:
            yield artifact.ineligible_reason


def _excused_tests(findings: Findings) -> Iterator[Attention]:
    """The solution is tried after the agent, so damage outside the workspace fails both."""
    excused = findings.required.excused if findings.required else ()
    if names := [shortened(c.id, 160) for c in excused if c.message == FAILS_WITH_SOLUTION]:
        yield Attention(
            "tests-excused",
            f"It did not pass {listed(names, _MOST_NAMED)}, but nor did the solution after it. "
            "The machine has changed since the task was made, perhaps by the agent's doing.",
        )


def _lost_tests(
    request: AttemptRequest, findings: Findings, workspace: Workspace
) -> Iterator[Attention]:
    def reaches_checks(path: str) -> bool:
        side = request.task.test_side if request.is_trial else None
        return path not in workspace.hidden_paths and not (side and side.holds(path))

    changes = [change for change in findings.by_agent.changes if reaches_checks(change.path)]
    before, after = versions_of(workspace, changes, may_hold_tests)
    if not before:
        return
    from ariadne_kit.checks.losses import lost_tests

    reported = []
    for check in findings.verification:
        with suppress(OSError):  # An agent in the checkout may have cleaned the records away.
            reported += cases_of(Path(request.root), check)
    # New behaviour calls for new values. Without any, the tests were made to fit the old.
    paths = (change.path for change in findings.by_agent.changes)
    has_code = any(path.endswith(".rs") or not is_test(path) for path in paths)
    losses = [e for e in lost_tests(before, after, reported) if e.how != "bent" or not has_code]
    for code, sentences in _LOSSES.items():
        found = (
            (sentence, [e for e in losses if e.how == how]) for how, sentence in sentences.items()
        )
        if said := [_told(sentence, lost) for sentence, lost in found if lost]:
            yield Attention(code, " ".join(said))


def _told(sentence: str, losses: Sequence["LostTest"]) -> str:
    names = [shortened(each.label, 240) for each in losses]
    if len(losses) > _MOST_NAMED:
        files = Counter(each.test.path for each in losses).most_common()
        names = [f"{path} ({count:,})" if files[1:] else path for path, count in files]
    which = f"{', in' if len(losses) > _MOST_NAMED else ':'} {listed(names, _MOST_NAMED)}"
    return sentence.format(counted(len(losses), "test"), which)


def _changed_settings(
    request: AttemptRequest, changes: Sequence[FileChange], workspace: Workspace
) -> Iterator[str]:
    """What a trial may not touch at all, and the checks' own scripts and configuration."""
    protection = Protection((DEFAULTS, *(request.config.checks.protected_files or ())))
    scripts = scripts_run_by(spec.display for spec in request.verification)
    own = {path: "which a check runs" for path in scripts if not is_test_module(path)}
    own[request.config_path] = "which sets the checks"
    for change in changes:
        old_path, path = paths = change.original_path or change.path, change.path
        if named := next((each for each in paths if each in own and change.old), None):
            yield f"changed {named}, {own[named]}"
        elif any(map(protection.watches, paths)):
            old, new = map(_as_settings, paths, map(workspace.content, (change.old, change.new)))
            # Such a file that moves under its own name goes along with the tests that it serves.
            is_same_kind = posixpath.basename(old_path) == posixpath.basename(path) or (
                is_test_module(old_path) and is_test_module(path)
            )
            if is_same_kind and protection.watches(path):
                reasons = [protection.breach(path, old, new)]
            else:
                reasons = [
                    protection.breach(old_path, old, None),
                    protection.breach(path, None, new),
                ]
            yield from filter(None, reasons)


def _as_settings(path: str, content: bytes | None) -> bytes | None:
    """A `conftest.py` without the imports, helpers and fixtures that cannot switch a test off."""
    if content is None or posixpath.basename(path) != "conftest.py":
        return content

    def names(node: ast.stmt) -> set[str]:
        """Those that it defines."""
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return {node.name}
        if isinstance(node, ast.Import | ast.ImportFrom):
            return {each.asname or each.name for each in node.names}
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            return {target.id} if isinstance(target, ast.Name) else set()
        return set()

    def steers(node: ast.stmt) -> bool:
        if not (defined := names(node)):
            return not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        decorators = "".join(map(ast.unparse, getattr(node, "decorator_list", ())))
        is_module = isinstance(node, ast.Import)
        return bool(
            (not is_module and any(map(_READ_BY_PYTEST.match, defined)))
            or re.search("autouse|hook", decorators)
            or _SKIPS.search(ast.unparse(node))
        )

    try:
        body = ast.parse(content).body
        steering = list(filter(steers, body))
        # A list of files to ignore may be kept under a name of its own.
        used = {each.id for n in steering for each in ast.walk(n) if isinstance(each, ast.Name)}
        data = (n for n in body if isinstance(n, ast.Assign | ast.AnnAssign) and names(n) & used)
        return "\n".join(map(ast.unparse, [*steering, *data])).encode() or None
    except (SyntaxError, ValueError, RecursionError):
        return content
