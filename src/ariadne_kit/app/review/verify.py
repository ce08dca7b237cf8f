"""`apply --verify`: runs the checks on what is about to land, as an attempt without an agent."""

import shutil
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.attempt import AttemptRequest, run_attempt
from ariadne_kit.attempt.feedback import evidence_of
from ariadne_kit.project.config import Task
from ariadne_kit.records.paths import HOME
from ariadne_kit.records.promotions import Promotion, Promotions, PromotionVerification
from ariadne_kit.runtime import open_actor
from ariadne_kit.text import without_middle

from ..run.requests import check_request
from ..run.sandboxes import require_sandbox
from .management import advance, forget_verification
from .preview import ApplyPreview

Runtime = Callable[[], AbstractAsyncContextManager[object]]
"""Opens the actor tree that the checks run in, through which a front end follows or stops them."""

_NAME = "apply-verify"
# Every listing reads every promotion.
_EVIDENCE_CHARACTERS = 6_000


async def verify(
    preview: ApplyPreview, record: Promotion, promotions: Promotions, runtime: Runtime
) -> Promotion:
    """The record with its verification. If this is killed, the next command settles the record."""
    checks, tree = preview.checks, preview.preflight.tree
    assert checks is not None and tree is not None
    root = checks.project.root
    await require_sandbox(checks.project)
    task = Task(id=_NAME, name=_NAME, file="", prompt="", verify=checks.commands)
    request = check_request(checks.project, task, "worktree", preview.source, preview.included)
    found = PromotionVerification(run_id=request.run_id, tree=tree)
    record = replace(advance(record, "validating"), verification=found)
    promotions.save(record)
    result = None
    async with runtime(), open_actor(_NAME, winds_down=True):
        result = (await run_attempt(request)).result
    assert result is not None
    # Beside a result, so that they go when it is pruned.
    logs = f"{HOME}/runs/{record.run_id}/verify-{record.promotion_id}"
    await trio.to_thread.run_sync(_move_logs, request, root / logs)
    await forget_verification(root, record)
    found = replace(
        found,
        outcome=result.outcome,
        checks=tuple(check.display_command for check in result.verification),
        tests=result.test_counts,
        failure=" ".join(failure.message for failure in result.failures) or None,
        evidence=without_middle(evidence_of(result), _EVIDENCE_CHARACTERS) or None,
        logs=logs,
    )
    return replace(record, verification=found)


def _move_logs(request: AttemptRequest, folder: Path) -> None:
    folder.mkdir(parents=True)
    for log in request.artifacts.glob("*.log"):
        shutil.move(log, folder)
