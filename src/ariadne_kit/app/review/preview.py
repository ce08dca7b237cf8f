"""What applying results would do, or why it is refused. Nothing here changes the checkout."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec import Struct
from msgspec.structs import asdict, replace

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import CONFIG_NAME, ProcessSpec, Project, load_project
from ariadne_kit.project.masking import masked
from ariadne_kit.records.promotions import Promotion, Promotions
from ariadne_kit.repo import (
    RUN_TRAILER,
    InheritedResult,
    Preflight,
    Source,
    Target,
    inspect_source,
    result_exists,
    result_ref,
)
from ariadne_kit.runtime import Redactor
from ariadne_kit.text import counted, listed, short_id
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.json_shapes import Json, present

from ..records import Records
from .management import refusal

_MANY_FILES = 100
_MANY_LINES = 10_000
_FILTER_RISK = (
    "The Git filter {0} may be the agent's, so apply does not run it. Your own Git commands will: "
    "see `git config --get-regexp ^filter`."
)


class ApplyOrder(Struct, frozen=True):
    """What `ariadne apply` was asked for."""

    runs: tuple[str, ...]
    verify: bool = False
    branch: str | None = None
    """A branch to make, in place of moving the current one."""


class Risk(Struct, frozen=True):
    """A reason to look twice. It never stops an apply."""

    kind: str
    message: str


class PlannedCommit(NamedTuple):
    result: AttemptView
    included: tuple[InheritedResult, ...]
    """Its ancestors that neither the branch nor an earlier commit has, then the result itself."""

    @property
    def label(self) -> str:
        *ancestors, last = (each.task_id for each in self.included)
        if not ancestors:
            return last
        return f"{last} and {counted(len(ancestors), 'ancestor')} ({', '.join(ancestors)})"

    def own_record(self, record: Promotion) -> Promotion:
        """The record of an apply that this commit stopped, so that no other's history has it."""
        run_ids = tuple(each.run_id for each in self.included)
        return replace(record, run_id=self.result.run_id, included_run_ids=run_ids)


class PlannedChecks(NamedTuple):
    project: Project
    commands: tuple[ProcessSpec, ...]

    @classmethod
    def of(cls, project: Project, results: Sequence[AttemptView]) -> "PlannedChecks":
        """The project's checks, and the results' own.

        Not those of a result that another builds on, whose check may demand that a test fails.
        """
        outgrown = {ancestor.task_id for result in results for ancestor in result.ancestors}
        own = (project.tasks.get(each.task_id) for each in results if each.task_id not in outgrown)
        commands = [*project.config.verification.commands]
        for task in filter(None, own):
            commands += [spec for spec in task.verify or () if spec not in commands]
        return cls(project, tuple(commands))

    @property
    def lines(self) -> list[str]:
        redactor = Redactor(os.environ)
        return [masked(spec, redactor).display for spec in self.commands]


class ApplyPreview(Struct, frozen=True, kw_only=True):
    order: ApplyOrder
    commits: tuple[PlannedCommit, ...]
    """In the order in which they would be made."""
    source: Source
    branch: str
    head: str
    preflight: Preflight
    conflict: AriadneError | None
    checks: PlannedChecks | None
    """What `--verify` would run."""
    risks: tuple[Risk, ...]
    flagged: tuple[AttemptView, ...]
    """The included results that need attention."""
    skipped_filters: tuple[str, ...] = ()
    """The Git filters that an agent may have set up, and that `apply` therefore does not run."""
    fingerprint: str
    """Changes whenever the commits that `apply` would make do."""

    @property
    def result(self) -> AttemptView:
        return self.commits[-1].result

    @property
    def included(self) -> tuple[InheritedResult, ...]:
        return tuple(each for commit in self.commits for each in commit.included)

    def without(self, culprit: InheritedResult) -> tuple[str, ...]:
        """The named runs, but for the one that holds `culprit` and those that build on it."""
        return tuple(
            result.run_id
            for result, included in self.commits
            if culprit not in included
            if all(each.task_id != culprit.task_id for each in result.ancestors)
        )

    @property
    def without_conflicting(self) -> tuple[str, ...]:
        return self.without(self.preflight.conflicting) if self.preflight.conflicting else ()

    @property
    def destination(self) -> str:
        return f"the new branch {self.branch}" if self.order.branch else self.branch

    @property
    def was_checked(self) -> bool:
        """Whether the branch would hold the very files that a result's own checks saw."""
        is_unmerged = bool(self.preflight.unmerged) and self.preflight.unmerged[-1]
        return is_unmerged and self.result.checks_saw_only_result

    @property
    def attention_json(self) -> list[Json]:
        return [
            {"runId": each.run_id, "taskId": each.task_id, **asdict(flag)}
            for each in self.flagged
            for flag in each.attention
        ]

    def to_json(self) -> Json:
        return present(
            kind="apply-preview",
            runId=self.result.run_id,
            includedRunIds=[each.run_id for each in self.included],
            commits=[
                {"runId": result.run_id, "includedRunIds": [each.run_id for each in included]}
                for result, included in self.commits
            ],
            targetBranch=self.branch,
            preApplyRevision=self.head,
            changes=self.preflight.changes,
            conflictPaths=[each.path for each in self.preflight.conflicts],
            conflicts=self.preflight.conflicts,
            risks=self.risks,
            attention=self.attention_json,
            fingerprint=self.fingerprint,
            error=self.conflict and self.conflict.to_json(),
        )


async def preview_apply(root: Path, order: ApplyOrder) -> ApplyPreview:
    """Raises AriadneError where `apply` would refuse. A conflict is part of the preview."""
    records = Records.open(folder=root)
    named = {result.run_id: result for result in map(records.attempt, order.runs)}
    results, promotions = list(named.values()), records.promotions
    own = [_own_result(result) for result in results]
    skipped = tuple(name for result in results for name in _changed_filters(records, result))
    configs = [result.record.project.config_path or CONFIG_NAME for result in results]
    source = await inspect_source(root, [CONFIG_NAME, *configs], without_filters=skipped)
    if source is None:
        raise _other_repository(results[0])
    target = await Target.open(root)
    _check_idle(target, promotions, order)
    for result, its in zip(results, own, strict=True):
        # The id is a hash of the repository's path, so a project that was moved has another.
        made_in = result.record.workspace.repository_id if result.record.workspace else None
        if made_in != source.repository_id and not await target.has_commit(its.result_revision):
            raise _other_repository(result)
        await _check_unapplied(target, result, promotions)
    branch, head = await _check_target(target, source, order)
    commits = await _plan_commits(records, target, head, named)
    included = [each for commit in commits for each in commit.included]
    await trio.to_thread.run_sync(_check_refs, root, included)
    views = [view for each in included if (view := records.find_attempt(each.run_id))]
    await _check_one_version(records, target, head, views)
    preflight = await target.preflight(head, included)
    if preflight.in_the_way and order.branch is None:
        raise refusal(
            "PROMOTION_TARGET_DIRTY",
            f"The result would overwrite untracked files: {listed(preflight.in_the_way)}.",
            "Move them out of the way.",
        )
    skipped = tuple(sorted({*skipped, *await target.new_filters(preflight.changes)}))
    parts = [branch, head, preflight.tree or "", *(each.result_revision for each in included)]
    conflict = await _explain_conflict(target, source, commits, preflight, views)
    return ApplyPreview(
        order=ApplyOrder(tuple(named), order.verify, order.branch),
        commits=commits,
        source=source,
        branch=branch,
        head=head,
        preflight=preflight,
        conflict=conflict,
        checks=_plan_checks(root, configs[-1], results) if order.verify else None,
        risks=(
            *_content_risks(preflight),
            *(Risk("filter", _FILTER_RISK.format(printable(name))) for name in skipped),
            *(() if order.verify else _combination_risks(commits, preflight)),
            *_history_risks(promotions, views),
        ),
        flagged=tuple(view for view in views if view.attention),
        skipped_filters=skipped,
        fingerprint=hashlib.sha256("\0".join(parts).encode()).hexdigest(),
    )


async def _plan_commits(
    records: Records, target: Target, head: str, named: dict[str, AttemptView]
) -> tuple[PlannedCommit, ...]:
    """One for each named result: in the order given, but after those that it builds on."""
    commits: list[PlannedCommit] = []
    placed: set[str] = set()

    async def place(result: AttemptView) -> None:
        placed.add(result.run_id)
        ancestors = [a if a.run_id in named else records.as_revised(a) for a in result.ancestors]
        for ancestor in ancestors:
            if ancestor.run_id in named and ancestor.run_id not in placed:
                await place(named[ancestor.run_id])
        along = [
            ancestor
            for ancestor in ancestors
            if ancestor.run_id not in placed
            and await _still_needed(target, head, ancestor, records.promotions)
        ]
        placed.update(ancestor.run_id for ancestor in along)
        commits.append(PlannedCommit(result, (*along, _own_result(result))))

    for result in named.values():
        if result.run_id not in placed:
            await place(result)
    return tuple(commits)


def _plan_checks(root: Path, config: str, results: Sequence[AttemptView]) -> PlannedChecks:
    project = load_project(root, config, need_tasks=False)
    if not (checks := PlannedChecks.of(project, results)).commands:
        raise refusal(
            "PROMOTION_NO_CHECKS",
            "There are no checks to verify with. Nothing was changed.",
            f"Add `verification.commands` to {project.config_path}, or leave out --verify.",
        )
    return checks


async def _explain_conflict(
    target: Target,
    source: Source,
    commits: Sequence[PlannedCommit],
    preflight: Preflight,
    views: Sequence[AttemptView],
) -> AriadneError | None:
    if (culprit := preflight.conflicting) is None or source.head is None:
        return None
    paths = [each.path for each in preflight.conflicts]
    at = next(place for place, commit in enumerate(commits) if culprit in commit.included)
    earlier = [each for commit in commits[:at] for each in commit.included]
    seen = {a.task_id for view in views if view.run_id == culprit.run_id for a in view.ancestors}
    needed = [each for each in earlier if each.task_id in seen]
    alone = await target.preflight(source.head, [*needed, *commits[at].included])
    other, first = source.branch or "HEAD", ""
    if alone.conflicting != culprit:
        unseen = {each.run_id for each in earlier if each not in needed}
        rivals = [view for view in views if view.run_id in unseen]
        touching = [v for v in rivals if any(change.path in paths for change in v.changes)]
        other = f"that of {listed([view.task_id for view in touching or rivals])}"
        first = "Apply the others without it. Then "
    run = short_id(culprit.run_id)
    return refusal(
        "PROMOTION_PREFLIGHT_CONFLICT",
        f"The result of {culprit.task_id} conflicts with {other} in {listed(paths, 50)}. "
        "Nothing was changed.",
        f"{first}{'have' if first else 'Have'} the agent resolve it with `ariadne revise {run}`, "
        f"or resolve it by hand after `ariadne diff {run} -o - | git apply --3way`.",
    )


def _changed_filters(records: Records, result: AttemptView) -> tuple[str, ...]:
    artifacts = [result.artifact]
    for ancestor in result.ancestors:
        with suppress(AriadneError):  # It may have been pruned.
            artifacts.append(records.attempt(ancestor.run_id).artifact)
    return tuple(name for each in artifacts if each for name in each.changed_filters or ())


def _own_result(result: AttemptView) -> InheritedResult:
    if not result.applicable or result.revision is None:
        raise refusal(
            "RESULT_NOT_APPLICABLE",
            f"{result.task_id} ({result.run_id}) cannot be applied. {result.ineligible_reason}",
            f"To take its work by hand, use `ariadne diff {result.run_id} -o FILE` and `git apply`."
            if result.revision
            else f"See what the agent said with `ariadne status {short_id(result.run_id)}`."
            if result.attention
            else None,
        )
    return InheritedResult(
        task_id=result.task_id, run_id=result.run_id, result_revision=result.revision
    )


def _other_repository(result: AttemptView) -> AriadneError:
    return refusal(
        "PROMOTION_REPOSITORY_MISMATCH",
        f"{result.run_id} was made in another Git repository.",
        f"Export it with `ariadne diff {result.run_id} -o FILE`, and use `git apply`.",
    )


def _check_idle(target: Target, promotions: Promotions, order: ApplyOrder) -> None:
    if order.branch is None and (operation := target.operation_in_progress()):
        raise refusal(
            f"UNOWNED_{operation.upper().replace('-', '_')}_IN_PROGRESS",
            f"A {operation} is in progress in your checkout.",
            f"Finish it, or run `git {operation} --abort`.",
        )
    for record in promotions.unfinished():
        if record.failure:
            raise refusal(record.failure.code, record.error or record.failure.message)


async def _application(target: Target, promotions: Promotions, run_id: str) -> Promotion | None:
    """The apply that holds a result. One to a new branch is undone by deleting that branch."""
    applied = promotions.application(run_id)
    if applied and applied.new_branch and not await target.is_kept(applied.promotion_commit or ""):
        return None
    return applied


async def _check_unapplied(target: Target, result: AttemptView, promotions: Promotions) -> None:
    if applied := await _application(target, promotions, result.run_id):
        own = applied.commit_of(result.run_id)
        commit = (own or applied.post_apply_revision or "")[:12]
        raise refusal(
            "RESULT_ALREADY_APPLIED",
            f"{result.task_id} ({result.run_id}) was already applied to {applied.target_branch}, "
            f"at {commit}.",
            f"To have it elsewhere too, use `git cherry-pick {commit}`." if own else None,
        )
    if promotions.discarding(result.run_id):
        raise refusal("RESULT_DISCARDED", f"{result.task_id} ({result.run_id}) was discarded.")


async def _check_one_version(
    records: Records, target: Target, head: str, results: Sequence[AttemptView]
) -> None:
    """A revision holds the whole change, so on top of another version it could undo nothing."""
    promotions, included = records.promotions, {result.run_id for result in results}
    for result in results:
        for run_id in filter(None, (*result.revises, promotions.successor(result.run_id))):
            both = (
                f"{short_id(run_id)} and {short_id(result.run_id)} are two versions of one result"
            )
            if run_id in included:
                raise refusal("RESULT_REVISED", f"{both}.", "Name only one of them.")
            other = records.find_attempt(run_id) if promotions.application(run_id) else None
            if other and other.applicable and await target.has_change(head, _own_result(other)):
                raise refusal(
                    "RESULT_REVISED",
                    f"{both}, and the branch already has the first.",
                    f"Revert that, or go on from it with `ariadne revise {short_id(run_id)}`.",
                )


async def _check_target(target: Target, source: Source, order: ApplyOrder) -> tuple[str, str]:
    """The branch that is to have the commits, and the commit that they go on top of."""
    if order.branch is not None:
        if not await target.is_branch_name(order.branch):
            raise AriadneError("USAGE", "Git allows no branch of this name.", value=order.branch)
        if other := await target.branch_in_the_way(order.branch):
            raise refusal(
                "PROMOTION_BRANCH_EXISTS",
                f"There is already a branch {printable(other)}.",
                "Choose another name. To add to a branch, switch to it and leave out --branch.",
            )
    elif source.dirty_paths:
        raise refusal(
            "PROMOTION_TARGET_DIRTY",
            f"Your checkout has uncommitted changes: {listed(source.dirty_paths)}.",
            "Commit, stash or remove them, or apply to a new branch with --branch NAME.",
        )
    branch = order.branch or source.branch
    if branch is None or source.head is None:
        raise refusal(
            "PROMOTION_NAMED_BRANCH_REQUIRED",
            "HEAD is detached." if source.detached else f"{source.branch} has no commit yet.",
            "Switch to a branch with `git switch NAME`, or make one with `git switch -c NAME`.",
        )
    return branch, source.head


async def _still_needed(
    target: Target, head: str, ancestor: InheritedResult, promotions: Promotions
) -> bool:
    name, trailer = f"{ancestor.task_id} ({ancestor.run_id})", f"{RUN_TRAILER}: {ancestor.run_id}"
    if promotions.discarding(ancestor.run_id):
        raise refusal(
            "DEPENDENCY_RESULT_DISCARDED",
            f"The result builds on that of {name}, which was discarded.",
            "Run the task again.",
        )
    if promotions.state(ancestor.run_id, applicable=True) == "reverted":
        run = short_id(ancestor.run_id)
        raise refusal(
            "DEPENDENCY_RESULT_REVERTED",
            f"The result builds on that of {name}, which was applied and then reverted.",
            f'To bring that back, name {run} too. To mend it: `ariadne revise {run} "COMMENT"`.',
        )
    applied = promotions.application(ancestor.run_id)
    if applied is None:
        is_pruned = not await target.has_commit(result_ref(ancestor.run_id))
        return not (is_pruned and await target.mentions(head, trailer))
    commit = applied.commit_of(ancestor.run_id) or applied.post_apply_revision
    commit = commit or ancestor.result_revision
    # After a rebase the commit is another, and after a squash so is its message.
    if (
        await target.contains(head, commit)
        or await target.mentions(head, trailer)
        or await target.has_change(head, ancestor)
    ):
        return False
    if not await _application(target, promotions, ancestor.run_id):
        return True
    raise refusal(
        "DEPENDENCY_PROMOTION_NOT_ON_TARGET",
        f"The result builds on that of {name}, which was applied to {applied.target_branch} "
        "but is not in the history of this branch.",
        f"Bring it here with `git cherry-pick {commit[:12]}`, or switch to a branch that has it.",
    )


def _check_refs(root: Path, results: list[InheritedResult]) -> None:
    for each in results:
        if not result_exists(root, each.run_id, each.result_revision):
            raise missing_ref(each.run_id)


def missing_ref(run_id: str) -> AriadneError:
    return refusal(
        "RESULT_REF_MISSING",
        f"refs/ariadne/results/{run_id} is gone, or no longer names the result.",
        f"Its patch can still be exported with `ariadne diff {run_id} -o FILE`.",
    )


def _content_risks(preflight: Preflight) -> list[Risk]:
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


def _combination_risks(commits: Sequence[PlannedCommit], preflight: Preflight) -> list[Risk]:
    if not preflight.tree or preflight.unmerged[-1]:
        return []
    why = "The results passed apart" if commits[1:] else "The branch has moved since the task ran"
    return [Risk("advanced-branch", f"{why}, so the combination was not verified.")]


def _history_risks(promotions: Promotions, results: Sequence[AttemptView]) -> list[Risk]:
    risks = []
    for result in results:
        name = result.task_id
        if any(p.status == "conflicted" and p.run_id == result.run_id for p in result.promotions):
            risks.append(Risk("earlier-conflict", f"An earlier apply of {name} conflicted."))
        if result.promotion == "reverted":
            risks.append(Risk("reverted", f"{name} was applied before, and {result.undoing}."))
        if not result.applicable:
            message = f"Only part of {name} is included. {result.ineligible_reason}"
            risks.append(Risk("partial-ancestor", message))
        if later := promotions.successor(result.run_id):
            risks.append(Risk("revised", f"{name} has a newer revision, {short_id(later)}."))
    return risks
