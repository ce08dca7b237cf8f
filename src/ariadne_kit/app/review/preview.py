"""What applying results would do, or why it is refused. Nothing here changes the checkout."""

import hashlib
from pathlib import Path

import trio
from msgspec import Struct
from msgspec.structs import asdict

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import CONFIG_NAME
from ariadne_kit.repo import InheritedResult, Source, inspect_source
from ariadne_kit.repo.target import Preflight, Target
from ariadne_kit.text import listed
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.json_shapes import Json, present

from ..records import Records
from . import refusals
from .management import refusal
from .plan import ApplyOrder, PlannedChecks, PlannedCommit, plan_checks, plan_commits
from .risks import Risk, combination_risks, content_risks, filter_risks, history_risks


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
    for result in results:
        refusals.check_applicable(result)
    skipped = tuple(name for result in results for name in _changed_filters(records, result))
    configs = [result.record.project.config_path or CONFIG_NAME for result in results]
    source = await inspect_source(root, [CONFIG_NAME, *configs], without_filters=skipped)
    if source is None:
        raise refusals.other_repository(results[0])
    target = await Target.open(root)
    refusals.check_idle(target, promotions, order)
    for result in results:
        # The id is a hash of the repository's path, so a project that was moved has another.
        made_in = result.record.workspace.repository_id if result.record.workspace else None
        if made_in != source.repository_id and not await target.has_commit(result.revision or ""):
            raise refusals.other_repository(result)
        await refusals.check_unapplied(target, result, promotions)
    branch, head = await refusals.check_target(target, source, order)
    commits = await plan_commits(records, target, head, named)
    included = [each for commit in commits for each in commit.included]
    await trio.to_thread.run_sync(refusals.check_refs, root, included)
    views = [view for each in included if (view := records.find_attempt(each.run_id))]
    await refusals.check_one_version(records, target, head, views)
    preflight = await target.preflight(head, included)
    if preflight.in_the_way and order.branch is None:
        raise refusal(
            "PROMOTION_TARGET_DIRTY",
            f"The result would overwrite untracked files: {listed(preflight.in_the_way)}.",
            "Move them out of the way.",
        )
    skipped = tuple(sorted({*skipped, *await target.new_filters(preflight.changes)}))
    parts = [branch, head, preflight.tree or "", *(each.result_revision for each in included)]
    conflict = await refusals.explain_conflict(target, source, commits, preflight, views)
    return ApplyPreview(
        order=ApplyOrder(tuple(named), order.verify, order.branch),
        commits=commits,
        source=source,
        branch=branch,
        head=head,
        preflight=preflight,
        conflict=conflict,
        checks=plan_checks(root, configs[-1], results) if order.verify else None,
        risks=(
            *content_risks(preflight),
            *filter_risks(skipped),
            *(() if order.verify else combination_risks(commits, preflight, promotions)),
            *history_risks(promotions, views),
        ),
        flagged=tuple(view for view in views if view.attention),
        skipped_filters=skipped,
        fingerprint=hashlib.sha256("\0".join(parts).encode()).hexdigest(),
    )


def _changed_filters(records: Records, result: AttemptView) -> tuple[str, ...]:
    ancestors = (records.find_attempt(each.run_id) for each in result.ancestors)
    artifacts = [each.artifact for each in (result, *ancestors) if each]  # Some may be pruned.
    return tuple(name for each in artifacts if each for name in each.changed_filters or ())
