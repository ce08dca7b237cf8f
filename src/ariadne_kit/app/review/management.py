"""One command at a time may change results, and each begins by settling a killed `apply`."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from ariadne_kit.documents import encode_record, write_atomic
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.paths import ID_PATTERN, new_id
from ariadne_kit.records.promotions import (
    PROMOTION_VERSION,
    Promotion,
    PromotionFailure,
    PromotionKind,
    Promotions,
    PromotionStatus,
    PromotionStep,
)
from ariadne_kit.records.store import Store
from ariadne_kit.repo import remove_tree
from ariadne_kit.repo.inventory import find_workspace, remove_stale_workspaces, remove_workspace
from ariadne_kit.repo.locks import lock_repository
from ariadne_kit.repo.target import Target
from ariadne_kit.runtime import Owner, lock_file, timestamp
from ariadne_kit.text import listed

from ..records import Records

_HOLDER = ".ariadne/locks/management.json"
_BUSY = "MANAGEMENT_LOCKED"
# How long the `git` of a holder that was killed may take to end.
_SWEEP_SECONDS = 10


class _Holder(msgspec.Struct):
    pid: int
    hostname: str | None = None
    identity: str | None = None


def refusal(code: str, message: str, correction: str | None = None) -> AriadneError:
    return AriadneError(code, message, correction=correction, exit_code=ExitCode.PROMOTION)


@asynccontextmanager
async def managing(root: Path) -> AsyncIterator[Promotions]:
    """Hold the management lock, and give the promotion records as they stand under it."""
    async with _lock(root):
        promotions = Promotions(root)
        await _settle_all(root, promotions)
        yield promotions


async def withdraw_offers(root: Path, promotion: Promotion) -> None:
    """Bring up to date the stored reports that offered the results which `promotion` decided."""
    from ..reports import refresh_reports  # The templates are slow to import.

    await trio.to_thread.run_sync(refresh_reports, Records(root), promotion.included_run_ids)


async def note_revision(root: Path, revised: Sequence[str], run_id: str) -> None:
    """Record that a result takes the place of these, and of their other revisions.

    It needs no lock, since it changes no record and no ref.
    """
    promotions = Promotions(root)
    others = (p.revised_as for each in revised for p in promotions.of(each) if p.revised_as)
    record = replace(
        new_promotion("revise", revised[-1], "succeeded"),
        included_run_ids=tuple(dict.fromkeys([*revised, *others])),
        revised_as=run_id,
    )
    promotions.save(record)
    await withdraw_offers(root, record)


async def recover(root: Path) -> list[str]:
    """Settle each `apply` that was killed, and say of each whether it took effect."""
    if not (root / _HOLDER).exists() and not Promotions(root).unfinished():
        return []
    try:
        async with _lock(root):
            return await _settle_all(root, Promotions(root))
    except AriadneError as error:
        # If the lock is held, that apply is still running.
        return [] if error.code == _BUSY else [f"An apply is unfinished. {error.message}"]


@asynccontextmanager
async def _lock(root: Path) -> AsyncIterator[None]:
    busy = refusal(
        _BUSY,
        "Another Ariadne command is applying, discarding, exporting or cleaning up results.",
        "Try again when it has finished.",
    )
    holder = root / _HOLDER
    if _is_held(holder):
        raise busy
    holder.parent.mkdir(parents=True, exist_ok=True)
    async with lock_repository(root, wait=_SWEEP_SECONDS if holder.exists() else 0, busy=busy):
        write_atomic(holder, encode_record(Owner.current()), sync=False)
        with holder.open("rb") as file:
            lock_file(file.fileno(), wait=True)  # See `is_abandoned`.
            try:
                yield
            finally:
                holder.unlink(missing_ok=True)


def is_abandoned(root: Path, record: Promotion) -> bool:
    """Whether the process that began an unfinished promotion has died."""
    return record.owner is None or not record.owner.is_alive(root / _HOLDER)


def _is_held(path: Path) -> bool:
    """The TypeScript tool locks with this file alone."""
    try:
        holder = msgspec.json.decode(path.read_bytes(), type=_Holder)
    except (OSError, ValueError, msgspec.MsgspecError):
        return False
    here = socket.gethostname()
    # One of ours on another machine cannot be checked, but holds the real lock while it lives.
    if holder.identity is not None and holder.hostname != here:
        return False
    return Owner(holder.pid, holder.hostname or here, "", holder.identity).is_alive()


def new_promotion(kind: PromotionKind, run_id: str, status: PromotionStatus) -> Promotion:
    draft = Promotion(
        schema_version=PROMOTION_VERSION,
        promotion_id=new_id(),
        kind=kind,
        status=status,
        run_id=run_id,
        included_run_ids=(run_id,),
        conflict_paths=(),
        conflicts=(),
        owner=Owner.current(),
        created_at=timestamp(),
    )
    return advance(draft, status)


def advance(record: Promotion, status: PromotionStatus) -> Promotion:
    now = timestamp()
    steps = (*record.lifecycle, PromotionStep(status=status, at=now))
    record = replace(record, status=status, lifecycle=steps, updated_at=now)
    return replace(record, completed_at=now) if record.is_finished else record


def failed(
    record: Promotion, status: PromotionStatus, error: AriadneError, *, rolled_back: bool = False
) -> Promotion:
    """The record of an apply that left the branch and the checkout as they were."""
    categories = {"conflicted": "promotion_conflict", "interrupted": "user_interruption"}
    failure = PromotionFailure(
        category=categories.get(status, "workspace_management"),
        code=error.code,
        message=error.message,
        target_modified=False,
        rollback_attempted=rolled_back,
        rollback_succeeded=True if rolled_back else None,
        manual_recovery_required=False,
        recovery_commands=(),
    )
    return replace(advance(record, status), failure=failure, error=error.message)


async def _settle_all(root: Path, promotions: Promotions) -> list[str]:
    notices = []
    for record in promotions.unfinished():
        await forget_verification(root, record)
        settled = await settle(await Target.open(root), record)
        promotions.save(settled)
        notices.append(
            settled.error
            or f"The apply of {record.run_id} was interrupted, but is complete: "
            f"{record.target_branch} has commit {(record.promotion_commit or '')[:12]}."
        )
    return notices


async def forget_verification(root: Path, record: Promotion) -> None:
    """The attempt that ran an apply's checks is no agent's, so it stays out of the history."""
    if record.verification and ID_PATTERN.fullmatch(run_id := record.verification.run_id):
        await remove_stale_workspaces(root)
        if workspace := find_workspace(root, f"ws-{run_id}"):
            await remove_workspace(root, workspace, forget=True)
        await trio.to_thread.run_sync(remove_tree, Store(root).runs / run_id)


async def settle(target: Target, record: Promotion, cause: AriadneError | None = None) -> Promotion:
    """Finish the record of an apply that stopped early, and undo what it did to the files.

    The branch moves last and in one step, so it alone says whether the apply took effect. If the
    files cannot be put back the record stays unfinished, and the next command tries again.
    """
    head, commit = record.pre_apply_revision, record.promotion_commit
    if commit and await target.is_kept(commit):
        done = advance(record, "succeeded")
        return replace(done, post_apply_revision=commit, failure=None, error=None)
    what = f"failed ({cause.message})" if cause else "was interrupted"
    branch = record.target_branch or "The branch"
    fate = f"{branch} was not made" if record.new_branch else f"{branch} is untouched"
    message = f"The apply of {record.run_id} {what}. It was not applied: {fate}."
    if head and commit and not record.new_branch and await target.has_commit(commit):
        try:
            edited = await target.restore(head, commit)
        except AriadneError as error:
            return _stuck(record, f"{message} Its files could not be put back: {error.message}")
        if edited:
            message += f" Files with other edits were left as they are: {listed(edited)}."
    stopped = refusal(cause.code if cause else "PROMOTION_INTERRUPTED", message)
    return failed(record, "failed" if cause else "interrupted", stopped, rolled_back=bool(commit))


def _stuck(record: Promotion, message: str) -> Promotion:
    retry = f"ariadne status {record.run_id}"
    failure = PromotionFailure(
        category="workspace_management",
        code="PROMOTION_CONFLICT_RECOVERY_REQUIRED",
        message=message,
        target_modified=True,
        rollback_attempted=True,
        rollback_succeeded=False,
        manual_recovery_required=True,
        recovery_commands=("git status", retry),
    )
    return replace(record, failure=failure, error=f"{message}\nPut that right, then run `{retry}`.")
