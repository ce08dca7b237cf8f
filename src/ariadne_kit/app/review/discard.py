"""Lets go of a result: its ref and its worktree. Records, diffs and the patch stay."""

from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.records.promotions import Discarded, Promotion
from ariadne_kit.repo.inventory import find_workspace, remove_workspace
from ariadne_kit.repo.objects import delete_results, result_exists, stored_results
from ariadne_kit.text import listed
from ariadne_kit.views.attempt import AttemptView

from ..records import Records
from .management import managing, new_promotion, refusal, withdraw_offers
from .refusals import missing_ref


async def discard_result(root: Path, run: str) -> Promotion:
    """Discarding again is no error, and finishes a discard that was killed."""
    run_id = Records.open(folder=root).attempt(run).run_id
    async with managing(root) as promotions:
        records = Records(root)
        result = records.attempt(run_id)
        record = promotions.discarding(run_id)
        if record is None:
            await trio.to_thread.run_sync(_check, records, result)
            workspace_record = result.record.workspace
            record = replace(
                new_promotion("discard", run_id, "discarded"),
                repository_id=workspace_record.repository_id if workspace_record else None,
                discard=Discarded(
                    result_ref=result.artifact.result_ref if result.artifact else None,
                    result_revision=result.revision,
                    workspace_id=f"ws-{run_id}",
                ),
            )
            promotions.save(record)
        await delete_results(root, [run_id])
        workspace = find_workspace(root, f"ws-{run_id}")
        if workspace and not workspace.in_use:
            await remove_workspace(root, workspace)
    await withdraw_offers(root, record)
    return record


def _check(records: Records, result: AttemptView) -> None:
    root, run_id, promotions = records.root, result.run_id, records.promotions
    if result.revision is None or result.status == "running":
        workspace = find_workspace(root, f"ws-{run_id}")
        raise refusal(
            "RESULT_NOT_DISCARDABLE",
            f"{run_id} has no result to discard. {result.ineligible_reason}",
            f"To remove its worktree, use `ariadne worktree remove ws-{run_id}`."
            if workspace and workspace.state != "removed"
            else None,
        )
    if applied := promotions.application(run_id):
        commit = applied.commit_of(run_id)
        raise refusal(
            "APPLIED_RESULT_CANNOT_BE_DISCARDED",
            f"{run_id} was applied to {applied.target_branch}.",
            f"To undo that, use `git revert {commit[:12]}`." if commit else None,
        )
    if not result_exists(root, run_id, result.revision):
        raise missing_ref(run_id)
    if dependents := _dependents(records, run_id):
        names = listed([f"{each.task_id} ({each.run_id})" for each in dependents])
        raise refusal(
            "RESULT_REQUIRED_BY_DEPENDENT",
            f"Unapplied results build on {run_id}: {names}.",
            "Apply or discard those first.",
        )


def _dependents(records: Records, run_id: str) -> list[AttemptView]:
    """The results that could still be applied, and would take this one along."""
    results = map(records.find_attempt, stored_results(records.root))
    return [
        result
        for result in results
        if result
        and result.landing.state == "unapplied"
        and any(ancestor.run_id == run_id for ancestor in result.ancestors)
    ]
