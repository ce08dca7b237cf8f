"""What has been done with results: applied, discarded or revised, and housekeeping."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, final

from msgspec.structs import replace

from ariadne_kit.checks.results import CaseCounts
from ariadne_kit.documents import (
    Record,
    VersionError,
    encode_record,
    printable,
    read_versioned,
    write_atomic,
)
from ariadne_kit.repo import Conflict
from ariadne_kit.runtime import Owner, timestamp

from .outcomes import Outcome
from .paths import HOME, new_id
from .typescript import adapt

if TYPE_CHECKING:
    from ariadne_kit.repo.branches import Branches, Gains, Undoing

PROMOTION_VERSION = 2
ACTION_VERSION = 1
_MOST_CONFLICTS = 1_000
PROMOTIONS = f"{HOME}/promotions"
ACTIONS = f"{HOME}/actions"

ActionKind = Literal["patch-export", "workspace-cleanup", "prune"]
PromotionKind = Literal["apply", "discard", "revise"]
PromotionState = Literal[
    "unapplied", "applied", "reverted", "discarded", "revised", "not-applicable",
]  # fmt: skip
PromotionStatus = Literal[
    "validating", "preflighting", "applying",
    "succeeded", "conflicted", "discarded", "interrupted", "failed",
]  # fmt: skip


class PromotionStep(Record, frozen=True, kw_only=True):
    status: str | None = None
    at: str | None = None


class PromotionFailure(Record, frozen=True, kw_only=True):
    category: str
    code: str
    message: str
    target_modified: bool
    rollback_attempted: bool
    rollback_succeeded: bool | None = None
    manual_recovery_required: bool
    recovery_commands: tuple[str, ...]


class Discarded(Record, frozen=True, kw_only=True):
    result_ref: str | None = None
    result_revision: str | None = None
    workspace_id: str | None = None


class PromotionCommit(Record, frozen=True, kw_only=True):
    """One of the commits of an apply: a result that was named, with its unapplied ancestors."""

    commit: str
    run_id: str
    included_run_ids: tuple[str, ...]


class PromotionVerification(Record, frozen=True, kw_only=True):
    """The checks that `apply --verify` ran on the tree that it was about to land."""

    run_id: str
    """Of the attempt that runs them, whose own record is removed when it ends."""
    tree: str
    outcome: Outcome | None = None
    """None until they have ended."""
    checks: tuple[str, ...] = ()
    tests: CaseCounts | None = None
    failure: str | None = None
    evidence: str | None = None
    """The failing tests and the end of the failing commands' output, as Markdown."""
    logs: str | None = None
    """A folder, from the project root."""
    blamed_run_id: str | None = None
    """The result without which no check failed. `tree` then ends with that result."""


class Promotion(Record, frozen=True, kw_only=True):
    schema_version: int
    promotion_id: str
    kind: PromotionKind
    status: PromotionStatus
    run_id: str
    included_run_ids: tuple[str, ...]
    repository_id: str | None = None
    target_branch: str | None = None
    pre_apply_revision: str | None = None
    post_apply_revision: str | None = None
    promotion_commit: str | None = None
    """Known, and recorded, before the branch moves to it."""
    commits: tuple[PromotionCommit, ...] = ()
    """Oldest first, so the last is `promotion_commit`. The first release made only that one."""
    new_branch: bool = False
    """Whether the apply makes `target_branch`, and so leaves the checkout alone."""
    verification: PromotionVerification | None = None
    revised_as: str | None = None
    """Of a `revise`: the attempt whose result takes the place of those included."""
    strategy: str | None = None
    conflict_paths: tuple[str, ...]
    conflicts: tuple[Conflict, ...] | None = None
    conflicts_artifact: str | None = None
    """A JSON list of all conflicts, where there were too many for the two lists above."""
    failure: PromotionFailure | None = None
    discard: Discarded | None = None
    owner: Owner | None = None
    lifecycle: tuple[PromotionStep, ...] = ()
    error: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    completed_at: str | None = None

    @property
    def is_finished(self) -> bool:
        return self.status not in ("validating", "preflighting", "applying")

    def commit_of(self, run_id: str) -> str | None:
        """The commit that holds this result. None if the branch already had its change."""
        if not self.commits:
            return self.promotion_commit
        return next((c.commit for c in self.commits if run_id in c.included_run_ids), None)


class Action(Record, frozen=True, kw_only=True):
    schema_version: int
    action_id: str
    kind: ActionKind
    status: Literal["succeeded", "partial", "failed"]
    run_ids: tuple[str, ...] = ()
    batch_ids: tuple[str, ...] = ()
    workspace_ids: tuple[str, ...] = ()
    output_path: str | None = None
    errors: tuple[str, ...] = ()
    owner: Owner
    completed_at: str


@final
class Promotions:
    """A project's promotion records, read once. There is one for each command a person gave."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / PROMOTIONS
        self._records: dict[str, Promotion] = {}
        self._by_run: dict[str, dict[str, Promotion]] = {}
        self._undoings: dict[tuple[str, str], Undoing | None] = {}
        self._undone_parts: dict[tuple[str, str], dict[str, str | None]] = {}
        self.warnings: list[str] = []
        for path in sorted(self._folder.glob("*.json")):
            try:
                self._remember(_decode(path.read_bytes()))
            except (OSError, ValueError, VersionError) as error:
                problem = error.message if isinstance(error, VersionError) else error
                self.warnings.append(f"Skipped {PROMOTIONS}/{printable(path.name)}: {problem}")

    def all(self) -> list[Promotion]:
        """Every promotion, oldest first."""
        return list(self._records.values())

    def of(self, run_id: str) -> list[Promotion]:
        """Those that name the run or took it along as an ancestor, oldest first."""
        return list(self._by_run.get(run_id, {}).values())

    def unfinished(self) -> list[Promotion]:
        """Those that are under way, or whose process was killed."""
        return [record for record in self._records.values() if not record.is_finished]

    @cached_property
    def branches(self) -> "Branches":
        """What Git holds now, which no record can say."""
        from ariadne_kit.repo.branches import Branches

        starts = (record.pre_apply_revision for record in self._records.values())
        return Branches(self._root, list(filter(None, starts)))

    def application(self, run_id: str) -> Promotion | None:
        """The apply that landed a result, unless the user has undone that since."""
        return None if self.undoing(run_id) else self.last_application(run_id)

    def last_application(self, run_id: str) -> Promotion | None:
        applied = (p for p in self.of(run_id) if p.kind == "apply" and p.status == "succeeded")
        return next(reversed(list(applied)), None)

    def undoing(self, run_id: str) -> "Undoing | None":
        """How its last apply was undone, if it was. This asks Git, and blocks."""
        if not (applied := self.last_application(run_id)):
            return None
        commit, start = applied.commit_of(run_id), applied.pre_apply_revision
        if (key := (run_id, applied.promotion_id)) not in self._undoings and commit and start:
            branch = applied.target_branch or ""
            self._undoings[key] = self.branches.undoing(run_id, commit, branch, start)
        return self._undoings.get(key)

    def undone_parts(self, run_id: str) -> dict[str, str | None]:
        """As `Branches.undone_parts`, if it is applied. This asks Git, and blocks."""
        if not (applied := self.application(run_id)):
            return {}
        commit, start = applied.commit_of(run_id), applied.pre_apply_revision
        if (key := (run_id, applied.promotion_id)) not in self._undone_parts and commit and start:
            branch = applied.target_branch or ""
            self._undone_parts[key] = self.branches.undone_parts(run_id, commit, branch, start)
        return self._undone_parts.get(key, {})

    def is_lost(self, run_id: str) -> bool:
        """Whether it was applied, and is no longer found although no commit takes it back."""
        return (undoing := self.undoing(run_id)) is not None and not undoing.revert

    def gains_since(self, start: str | None) -> "Gains":
        """What HEAD has gained, without the results that were undone by hand."""
        from ariadne_kit.repo.branches import gains_since

        gains = gains_since(self._root, start)
        return gains._replace(applied=frozenset(filterfalse(self.undoing, gains.applied)))

    def is_blamed(self, run_id: str) -> bool:
        """Whether the last `apply --verify` that judged it found the checks to fail with it."""
        verdicts = (p.verification for p in reversed(self.of(run_id)) if p.verification)
        last = next((each for each in verdicts if each.outcome), None)
        return last is not None and last.blamed_run_id == run_id

    def discarding(self, run_id: str) -> Promotion | None:
        discarded = (p for p in self.of(run_id) if p.status == "discarded" and p.run_id == run_id)
        return next(discarded, None)

    def successor(self, run_id: str) -> str | None:
        """The revision that stands in its place: one that was applied, or else the newest."""
        revisions = [p.revised_as for p in reversed(self.of(run_id)) if p.revised_as]
        standing = [each for each in revisions if not self.discarding(each)]
        return next(filter(self.application, standing), next(iter(standing), None))

    def state(self, run_id: str, *, applicable: bool) -> PromotionState:
        if self.application(run_id):
            return "applied"
        if self.discarding(run_id):
            return "discarded"
        if self.successor(run_id):
            return "revised"
        if (undoing := self.undoing(run_id)) and undoing.revert:
            return "reverted"
        return "unapplied" if applicable else "not-applicable"

    def save(self, record: Promotion) -> None:
        """Write the record so that it survives a power cut."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if record.conflicts and len(record.conflicts) > _MOST_CONFLICTS:
            # Every listing reads every promotion. The artifact goes when its attempt is pruned.
            artifact = f"{HOME}/runs/{record.run_id}/conflicts-{record.promotion_id}.json"
            write_atomic(self._root / artifact, encode_record(record.conflicts))
            record = replace(
                record,
                conflicts=record.conflicts[:_MOST_CONFLICTS],
                conflict_paths=record.conflict_paths[:_MOST_CONFLICTS],
                conflicts_artifact=artifact,
            )
        write_atomic(self._path(record), encode_record(record))
        self._remember(record)

    def delete(self, records: Iterable[Promotion]) -> None:
        for record in records:
            self._path(record).unlink(missing_ok=True)
            del self._records[record.promotion_id]
            for run_id in {record.run_id, *record.included_run_ids}:
                del self._by_run[run_id][record.promotion_id]

    def _path(self, record: Promotion) -> Path:
        return self._folder / f"{os.path.basename(record.promotion_id)}.json"

    def _remember(self, record: Promotion) -> None:
        self._records[record.promotion_id] = record
        for run_id in (record.run_id, *record.included_run_ids):
            self._by_run.setdefault(run_id, {})[record.promotion_id] = record


def _decode(data: bytes) -> Promotion:
    def from_typescript(fields: dict[str, Any]) -> Promotion:
        return adapt({"startedAt": "", **fields}, Promotion)

    return read_versioned(data, Promotion, PROMOTION_VERSION, what="It", adapt=from_typescript)


def record_action(
    root: Path,
    kind: ActionKind,
    *,
    run_ids: Sequence[str] = (),
    batch_ids: Sequence[str] = (),
    workspace_ids: Sequence[str] = (),
    output_path: str | None = None,
    errors: Sequence[str] = (),
) -> None:
    """Record an export, clean-up or prune. The ids name what it succeeded on."""
    any_done = run_ids or batch_ids or workspace_ids
    action = Action(
        schema_version=ACTION_VERSION,
        action_id=new_id(),
        kind=kind,
        status="succeeded" if not errors else "partial" if any_done else "failed",
        run_ids=tuple(run_ids),
        batch_ids=tuple(batch_ids),
        workspace_ids=tuple(workspace_ids),
        output_path=output_path,
        errors=tuple(errors),
        owner=Owner.current(),
        completed_at=timestamp(),
    )
    folder = root / ACTIONS
    folder.mkdir(parents=True, exist_ok=True)
    write_atomic(folder / f"{action.action_id}.json", encode_record(action))
