"""Reasons to look twice at an apply that nothing refuses."""

from collections.abc import Sequence

from msgspec import Struct

from ariadne_kit.documents import printable
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.repo.target import Preflight
from ariadne_kit.text import counted, listed, short_id
from ariadne_kit.views.attempt import AttemptView

from .plan import PlannedCommit

_MANY_FILES = 100
_MANY_LINES = 10_000
_FILTER_RISK = (
    "The Git filter {0} may be the agent's, so apply does not run it. Your own Git commands will: "
    "see `git config --get-regexp ^filter`."
)


class Risk(Struct, frozen=True):
    """A reason to look twice. It never stops an apply."""

    kind: str
    message: str


def filter_risks(skipped: Sequence[str]) -> list[Risk]:
    return [Risk("filter", _FILTER_RISK.format(printable(name))) for name in skipped]


def content_risks(preflight: Preflight) -> list[Risk]:
    changes = preflight.changes
    both_sides = [(c.path, {c.old.mode, c.new.mode}) for c in changes if c.old and c.new]
    groups = {
        ("binary", "Binary files"): [c.path for c in changes if c.binary],
        ("symlink", "Symbolic links"): [
            c.path for c in changes if c.kind == "symlink" or c.change_type == "symlink-changed"
        ],
        ("mode", "File modes"): [path for path, m in both_sides if m == {"100644", "100755"}],
        ("submodule", "Submodules"): [c.path for c in changes if c.kind == "submodule"],
    }
    risks = [
        Risk(kind, f"{label} change: {listed(paths)}.")
        for (kind, label), paths in groups.items()
        if paths
    ]
    lines = sum(change.additions + change.deletions for change in changes)
    if len(changes) > _MANY_FILES or lines > _MANY_LINES:
        size = f"{counted(len(changes), 'file')} and {counted(lines, 'line')}"
        risks.append(Risk("large", f"The change is large: {size}."))
    return risks


def combination_risks(
    commits: Sequence[PlannedCommit], preflight: Preflight, promotions: Promotions
) -> list[Risk]:
    """Those of landing without the checks."""
    included = (each for commit in commits for each in commit.included)
    if blamed := [each.task_id for each in included if promotions.is_blamed(each.run_id)]:
        message = f"Under `apply --verify`, the checks failed once {listed(blamed)} was added."
        return [Risk("failed-verification", message)]
    if not preflight.tree or preflight.unmerged[-1]:
        return []
    why = "The results passed apart" if commits[1:] else "The branch has moved since the task ran"
    return [Risk("advanced-branch", f"{why}, so the combination was not verified.")]


def history_risks(promotions: Promotions, results: Sequence[AttemptView]) -> list[Risk]:
    risks = []
    for result in results:
        name = result.task_id
        if any(p.status == "conflicted" and p.run_id == result.run_id for p in result.promotions):
            risks.append(Risk("earlier-conflict", f"An earlier apply of {name} conflicted."))
        if promotions.undoing(result.run_id):
            kind = "not-found" if result.landing.is_lost else "reverted"
            risks.append(Risk(kind, f"{name} is not new. {result.landing.since_applied}"))
        if not result.applicable:
            message = f"Only part of {name} is included. {result.ineligible_reason}"
            risks.append(Risk("partial-ancestor", message))
        if later := promotions.successor(result.run_id):
            risks.append(Risk("revised", f"{name} has a newer revision, {short_id(later)}."))
    return risks
