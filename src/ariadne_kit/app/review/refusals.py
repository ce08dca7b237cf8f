"""Why results cannot be applied, or not to this branch, each with its remedy."""

from collections.abc import Sequence
from pathlib import Path

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.repo import InheritedResult, Source
from ariadne_kit.repo.objects import result_exists
from ariadne_kit.repo.target import Preflight, Target
from ariadne_kit.text import listed, short_id
from ariadne_kit.views.attempt import AttemptView

from ..records import Records
from .management import refusal
from .plan import ApplyOrder, PlannedCommit, application_of


def check_applicable(result: AttemptView) -> None:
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


def other_repository(result: AttemptView) -> AriadneError:
    return refusal(
        "PROMOTION_REPOSITORY_MISMATCH",
        f"{result.run_id} was made in another Git repository.",
        f"Export it with `ariadne diff {result.run_id} -o FILE`, and use `git apply`.",
    )


def check_idle(target: Target, promotions: Promotions, order: ApplyOrder) -> None:
    if order.branch is None and (operation := target.operation_in_progress()):
        raise refusal(
            f"UNOWNED_{operation.upper().replace('-', '_')}_IN_PROGRESS",
            f"A {operation} is in progress in your checkout.",
            f"Finish it, or run `git {operation} --abort`.",
        )
    for record in promotions.unfinished():
        if record.failure:
            raise refusal(record.failure.code, record.error or record.failure.message)


async def check_unapplied(target: Target, result: AttemptView, promotions: Promotions) -> None:
    if applied := await application_of(target, promotions, result.run_id):
        own = applied.commit_of(result.run_id)
        commit = (own or applied.post_apply_revision or "")[:12]
        other = promotions.branches.moved_to(own, applied.target_branch or "") if own else None
        raise refusal(
            "RESULT_ALREADY_APPLIED",
            f"{result.task_id} ({result.run_id}) was already applied to {applied.target_branch}, "
            f"at {commit}{f', which is now on {other} instead' if other else ''}.",
            f"To have it elsewhere too, use `git cherry-pick {commit}`." if own else None,
        )
    if promotions.discarding(result.run_id):
        raise refusal("RESULT_DISCARDED", f"{result.task_id} ({result.run_id}) was discarded.")


async def check_one_version(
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
            if other and other.applicable and await target.has_change(head, other.as_inherited):
                raise refusal(
                    "RESULT_REVISED",
                    f"{both}, and the branch already has the first.",
                    f"Revert that, or go on from it with `ariadne revise {short_id(run_id)}`.",
                )


async def check_target(target: Target, source: Source, order: ApplyOrder) -> tuple[str, str]:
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


def check_refs(root: Path, results: list[InheritedResult]) -> None:
    for each in results:
        if not result_exists(root, each.run_id, each.result_revision):
            raise missing_ref(each.run_id)


def missing_ref(run_id: str) -> AriadneError:
    return refusal(
        "RESULT_REF_MISSING",
        f"refs/ariadne/results/{run_id} is gone, or no longer names the result.",
        f"Its patch can still be exported with `ariadne diff {run_id} -o FILE`.",
    )


async def explain_conflict(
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
    own = (view.landing for view in views if view.run_id == culprit.run_id)
    lost = (f" {landing.since_applied}" for landing in own if landing.is_lost)
    return refusal(
        "PROMOTION_PREFLIGHT_CONFLICT",
        f"The result of {culprit.task_id} conflicts with {other} in {listed(paths, 50)}. "
        f"Nothing was changed.{next(lost, '')}",
        f"{first}{'have' if first else 'Have'} the agent resolve it with `ariadne revise {run}`, "
        f"or resolve it by hand after `ariadne diff {run} -o - | git apply --3way`.",
    )
