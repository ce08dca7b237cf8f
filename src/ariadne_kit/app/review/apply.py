"""Lands results, each with its unapplied ancestors as one commit, all of them or none."""

import shlex
import textwrap
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config.schema import DEFAULT_AGENT
from ariadne_kit.records.locks import hold_checkout
from ariadne_kit.records.promotions import Promotion, PromotionCommit, Promotions
from ariadne_kit.records.store import Store
from ariadne_kit.repo.branches import RUN_TRAILER
from ariadne_kit.repo.target import Target
from ariadne_kit.runtime import open_runtime
from ariadne_kit.text import counted, plain, shortened
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.diffs import summarise
from ariadne_kit.views.landing import NextStep

from ..records import Records
from .management import (
    advance,
    failed,
    forget_verification,
    managing,
    new_promotion,
    refusal,
    settle,
    withdraw_offers,
)
from .plan import ApplyOrder, PlannedCommit
from .preview import ApplyPreview, preview_apply

if TYPE_CHECKING:
    from .verify import Checker, Runtime

_STRATEGY = "preflight-squash-cherry-pick"
# Past this the record stays unfinished, and the next command settles it.
_ROLLBACK_SECONDS = 60
_ANONYMOUS = (
    "Git does not know your name and address, so the commit is by Ariadne. To make it yours, "
    "set user.name and user.email, and run `git commit --amend --reset-author --no-edit`."
)


class Applied(Struct, frozen=True):
    promotion: Promotion
    """Has no `promotion_commit` when the branch already had every change."""
    preview: ApplyPreview
    warnings: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        commit, commits = self.promotion.promotion_commit, self.preview.commits
        what = counted(len(commits), "result") if commits[1:] else commits[0].label
        if commit is None:
            return f"{self.preview.source.branch or 'HEAD'} already has every change of {what}."
        where = self.preview.destination
        return f"Applied {what} to {where}{', now at' if commits[1:] else ' as'} {commit[:12]}."

    @property
    def verified(self) -> str | None:
        if (found := self.promotion.verification) is None:
            return None
        tests = f" (tests: {found.tests.counts})" if found.tests else ""
        return f"Verified first: {counted(len(found.checks), 'check')} passed{tests}."

    @property
    def next_steps(self) -> list[NextStep]:
        if not self.promotion.new_branch:
            return []
        name = shlex.quote(self.preview.branch)
        return [NextStep("Then open a pull request", f"git push -u origin {name}")]


class ApplyFailed(AriadneError):
    """An apply that got as far as having a record: a conflict, a failed check or a Git error."""

    def __init__(self, promotion: Promotion, correction: str | None = None) -> None:
        assert promotion.failure is not None and promotion.error is not None
        super().__init__(
            promotion.failure.code,
            promotion.error,
            correction=correction,
            exit_code=ExitCode.INTERRUPTED
            if promotion.status == "interrupted"
            else ExitCode.PROMOTION,
        )
        self.promotion = promotion


async def apply_results(
    root: Path,
    order: ApplyOrder,
    *,
    fingerprint: str | None = None,
    runtime: "Runtime" = open_runtime,
    tell: Callable[[str], None] = lambda _: None,
) -> Applied:
    """Raises AriadneError, and then the branch and the checkout are as they were.

    With the `fingerprint` of a preview, it lands exactly what that preview showed, or nothing.
    `tell` hears of each further run of the checks, which looks for the result to blame.
    """
    in_checkout = _alone_in_checkout(root) if order.branch is None else nullcontext()
    async with managing(root) as promotions, in_checkout:
        preview = await _preview(root, order, fingerprint)
        record = replace(
            new_promotion("apply", preview.result.run_id, "preflighting"),
            included_run_ids=tuple(each.run_id for each in preview.included),
            repository_id=preview.source.repository_id,
            target_branch=preview.branch,
            pre_apply_revision=preview.head,
            strategy=_STRATEGY,
        )
        if conflict := preview.conflict:
            conflicts = preview.preflight.conflicts
            paths = tuple(each.path for each in conflicts)
            culprit = preview.preflight.conflicting
            commit = next(each for each in preview.commits if culprit in each.included)
            record = replace(commit.own_record(record), conflicts=conflicts, conflict_paths=paths)
            record = failed(record, "conflicted", conflict)
            promotions.save(record)
            raise ApplyFailed(record, conflict.correction)
        if preview.preflight.changes:
            record = replace(record, new_branch=order.branch is not None)
            if order.verify:
                from .verify import Checker  # Only this needs all that an attempt does.

                record = await _verified(root, Checker(preview, record, promotions, runtime, tell))
            applied = await _commit_and_land(root, preview, record, promotions)
        else:
            record = replace(advance(record, "succeeded"), post_apply_revision=preview.head)
            promotions.save(record := replace(record, target_branch=preview.source.branch))
            applied = Applied(record, preview)
    await withdraw_offers(root, applied.promotion)
    return applied


async def _preview(root: Path, order: ApplyOrder, fingerprint: str | None) -> ApplyPreview:
    preview = await preview_apply(root, order)
    if fingerprint not in (None, preview.fingerprint):
        raise refusal(
            "PROMOTION_PREVIEW_STALE",
            "The branch or the result has changed since the preview.",
            "Preview it again.",
        )
    return preview


async def _verified(root: Path, checker: "Checker") -> Promotion:
    """The record, once the checks have passed on what is still to land. Raises ApplyFailed."""
    preview = checker.preview
    try:
        await checker.require_pass()
        # The checks may have taken long, and the user may have worked in the checkout meanwhile.
        if (await preview_apply(root, preview.order)).fingerprint != preview.fingerprint:
            raise _moved(preview)
    except BaseException as error:
        record = checker.record
        stopped = refusal("PROMOTION_INTERRUPTED", "The checks were stopped. Nothing was changed.")
        cause = AriadneError.of(error) if isinstance(error, Exception) else stopped
        with trio.move_on_after(_ROLLBACK_SECONDS, shield=True):
            await forget_verification(root, record)
        is_stopped = record.verification and record.verification.outcome == "interrupted"
        cause = stopped if is_stopped else cause
        record = failed(record, "interrupted" if cause is stopped else "failed", cause)
        _save_ending(checker.promotions, record)
        if not isinstance(error, AriadneError) or error.exit_code != ExitCode.PROMOTION:
            raise
        raise ApplyFailed(record, cause.correction) from None
    return checker.record


def _moved(preview: ApplyPreview) -> AriadneError:
    return refusal(
        "PROMOTION_TARGET_MOVED",
        f"{preview.source.branch or 'HEAD'} moved while the result was checked. "
        "Nothing was changed.",
        "Try again.",
    )


@asynccontextmanager
async def _alone_in_checkout(root: Path) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(hold_checkout(Store(root)))
        except AriadneError as error:
            correction = "Try again when it has finished."
            raise refusal("PROMOTION_TARGET_BUSY", error.message, correction) from None
        yield


async def _commit_and_land(
    root: Path, preview: ApplyPreview, record: Promotion, promotions: Promotions
) -> Applied:
    target = await Target.open(root, without_filters=preview.skipped_filters)
    commits, anonymous = await _make_commits(Records(root), target, preview, record)
    commit, reason = commits[-1].commit, f"ariadne apply {record.run_id}"
    if not record.new_branch and not await target.is_at(preview.branch, preview.head):
        raise _moved(preview)
    record = replace(advance(record, "applying"), promotion_commit=commit, commits=commits)
    promotions.save(record)
    try:
        if record.new_branch:
            await target.make_branch(preview.branch, commit, reason)
        else:
            await target.land(preview.branch, preview.head, commit, reason)
    except BaseException as error:
        cause = error if isinstance(error, AriadneError) else None
        with trio.move_on_after(_ROLLBACK_SECONDS, shield=True):
            record = await settle(target, record, cause)
            _save_ending(promotions, record)
        if cause is None or not record.failure:
            raise
        raise ApplyFailed(record) from error
    record = replace(advance(record, "succeeded"), post_apply_revision=commit)
    warnings = _save_ending(promotions, record)
    return Applied(record, preview, (*warnings, _ANONYMOUS) if anonymous else warnings)


def _save_ending(promotions: Promotions, record: Promotion) -> tuple[str, ...]:
    """Returns warnings: what became of the branch must be told even when the disk is full."""
    try:
        promotions.save(record)
    except OSError as error:
        return (f"Its record is unfinished ({error.strerror}). The next command will finish it.",)
    return ()


async def _make_commits(
    records: Records, target: Target, preview: ApplyPreview, record: Promotion
) -> tuple[tuple[PromotionCommit, ...], bool]:
    """They are on no branch yet. Also says whether Ariadne had to be their author."""
    commits, preflight, anonymous = [], preview.preflight, False
    parent, parent_tree = preview.head, await target.tree_of(preview.head)
    for planned in preview.commits:
        place = preview.included.index(planned.included[-1])
        if (tree := preflight.trees[place]) == parent_tree:
            continue
        found = record.verification
        message = _message(
            records,
            planned,
            was_checked=preflight.unmerged[place] and planned.result.checks_saw_only_result,
            verified=found.checks if found and found.tree == tree else (),
        )
        (parent, anonymous), parent_tree = await target.commit(parent, tree, message), tree
        run_ids = tuple(each.run_id for each in planned.included)
        commits.append(PromotionCommit(commit=parent, run_id=run_ids[-1], included_run_ids=run_ids))
    return tuple(commits), anonymous


def _message(
    records: Records, planned: PlannedCommit, *, was_checked: bool, verified: Sequence[str]
) -> str:
    """A check is said to have passed only if it ran on this commit's very tree."""
    result = planned.result
    name = _one_line(result.task_name)
    subject = f"Apply task {name}" if name == result.task_id else name
    lines = [shortened(subject, 72), ""]
    if isinstance(description := result.metadata.get("description"), str):
        lines += [textwrap.fill(_one_line(description), 72), ""]
    lines += [f"Apply Ariadne result {result.run_id}:", ""]
    for each in planned.included:
        found = records.find_attempt(each.run_id)
        is_own = was_checked and each.run_id == result.run_id
        lines += _describe(found, was_checked=is_own) if found else [f"- {each.task_id}"]
    if verified:
        lines += ["", "Verified on this commit's tree:", *map(_passed, verified)]
    trailers = [f"{RUN_TRAILER}: {each.run_id}" for each in planned.included]
    return "\n".join([*lines, "", *trailers, ""])


def _describe(result: AttemptView, *, was_checked: bool) -> list[str]:
    title = "" if result.task_name == result.task_id else f": {_one_line(result.task_name)}"
    label = result.model
    maker = f", by {_one_line(label)}" if label and label != DEFAULT_AGENT else ""
    checks = [_passed(check.line) for check in result.checks if check.status == "passed"]
    if checks and not was_checked:
        checks = ["  Its own checks ran on a different tree."]
    return [
        f"- {result.task_id}{title}",
        f"  {summarise(result.changes)}{maker}",
        *(checks or ["  No verification ran."]),
        *(f"  Needs attention: {_one_line(flag.message)}" for flag in result.attention),
    ]


def _passed(command: str) -> str:
    return f"  Passed: {textwrap.shorten(plain(command), 200)}"


def _one_line(text: str) -> str:
    return " ".join(plain(text).split())
